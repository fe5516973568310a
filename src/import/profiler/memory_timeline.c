/* What torch.profiler's export_memory_timeline writes: [times, rows of totals] or, in its raw form,
 * rows of [time, action, signed bytes, category]. Neither names its device or process. */
#include <string.h>

#include "import/cuda/activity.h"
#include "import/import.h"
#include "import/json_scan.h"

/* 2001 in microseconds, and 2001 in nanoseconds: releases differ in their unit. */
#define EARLIEST_US INT64_C(1000000000000000)
#define EARLIEST_NS (1000 * EARLIEST_US)

enum { TORCH_CATEGORIES = 8, PREEXISTING = -1, LAST_ACTION = 4 };
enum { RAW_TIME, RAW_ACTION, RAW_BYTES, RAW_CATEGORY, RAW_COLUMNS };

static const enum category our_category[TORCH_CATEGORIES] = {
    CATEGORY_PARAMETERS,  CATEGORY_OPTIMIZER_STATE, CATEGORY_INPUTS,      CATEGORY_TEMPORARIES,
    CATEGORY_ACTIVATIONS, CATEGORY_GRADIENTS,       CATEGORY_TEMPORARIES, /* "autograd detail" */
    CATEGORY_UNKNOWN};

enum layout { NOT_A_TIMELINE, TOTALS, RAW };

static const char *past(const char *text, char mark)
{
    static const char space[] = " \t\r\n";

    if (!text)
        return NULL;
    text += strspn(text, space);
    return *text == mark ? text + 1 + strspn(text + 1, space) : NULL;
}

static enum layout layout_of(const char *head)
{
    const char *first = past(past(head, '['), '[');
    int64_t row[RAW_COLUMNS] = {0};
    size_t count = 0;

    if (past(past(past(past(first, ']'), ','), '['), ']'))
        return TOTALS;
    const char *at = first;
    for (const char *next = first; next && count < RAW_COLUMNS; next = past(at, ',')) {
        size_t length = strspn(next, "+-.0123456789eE");
        if (!json_number((struct json_span){next, length}, 0, &row[count]))
            break;
        count++;
        at = next + length;
    }
    if (row[0] != PREEXISTING && row[0] < EARLIEST_US)
        return NOT_A_TIMELINE;
    if (count == RAW_COLUMNS && past(at, ']') && row[RAW_ACTION] >= 1 &&
        row[RAW_ACTION] <= LAST_ACTION)
        return RAW;
    return count == 1 || row[1] >= EARLIEST_US ? TOTALS : NOT_A_TIMELINE;
}

static bool recognises(const char *head, size_t length)
{
    (void)length;
    return layout_of(head) != NOT_A_TIMELINE;
}

static int64_t read_number(struct json_scan *scan)
{
    int64_t value = 0;

    if (!json_number(json_raw(scan), 0, &value))
        json_fail(scan, "a number is expected");
    return value;
}

static bool read_row(struct json_scan *scan, int64_t *row, size_t columns)
{
    size_t count = 0;

    json_open(scan, '[');
    for (; count < columns && json_element(scan); count++)
        row[count] = read_number(scan);
    if (count < columns || json_element(scan))
        json_fail(scan, "a row has the wrong number of columns");
    return count == columns && !scan->fault;
}

static struct stamp stamp_of(int64_t time)
{
    if (time < EARLIEST_US)
        return stamp_missing;
    if (time >= EARLIEST_NS || time > INT64_MAX / 1000)
        return activity_stamp(time);
    struct stamp stamp = activity_stamp(time * 1000);
    stamp.resolution_ns = known(stamp.ns) ? 1000 : NO_VALUE;
    return stamp;
}

static void add_point(struct source *source, int64_t time, const int64_t *totals)
{
    for (size_t i = 0; i < TORCH_CATEGORIES; i++) {
        if (totals[i] < 0 || totals[i] > MAX_SIZE_BYTES) {
            source->damaged_records++;
            return;
        }
    }
    struct reading *reading = log_add_reading(&source->log);
    reading->time = stamp_of(time);
    reading->kind = READING_TIMELINE;
    reading->precision_bytes = 1;
    reading->requested_bytes = 0;
    for (size_t i = 0; i < TORCH_CATEGORIES; i++) {
        int64_t *bytes = &reading->category_bytes[our_category[i]];
        *bytes = larger(*bytes, 0) + totals[i];
        reading->requested_bytes += totals[i];
    }
}

static void read_totals(struct json_scan *scan, struct source *source)
{
    VEC(int64_t) times = {0};
    int64_t row[1 + TORCH_CATEGORIES]; /* the first is always 0 */
    size_t count = 0;

    json_element(scan);
    json_open(scan, '[');
    while (json_element(scan))
        VEC_PUSH(&times, read_number(scan));
    json_element(scan);
    json_open(scan, '[');
    for (; json_element(scan); count++)
        if (read_row(scan, row, COUNT_OF(row)) && count < times.count)
            add_point(source, times.items[count], row + 1);
    if (count != times.count || json_element(scan))
        json_fail(scan, "the times and the rows of sizes do not pair up");
    VEC_RELEASE(&times);
}

/* Rows with one time make one point: a tensor changes category by a minus row and a plus row. */
static void read_raw(struct json_scan *scan, struct source *source)
{
    int64_t totals[TORCH_CATEGORIES] = {0}, row[RAW_COLUMNS], time = NO_VALUE;

    while (json_element(scan) && read_row(scan, row, COUNT_OF(row))) {
        if (known(time) && row[RAW_TIME] != time)
            add_point(source, time == PREEXISTING ? row[RAW_TIME] : time, totals);
        time = row[RAW_TIME];
        if ((uint64_t)row[RAW_CATEGORY] >= TORCH_CATEGORIES ||
            __builtin_add_overflow(totals[row[RAW_CATEGORY]], row[RAW_BYTES],
                                   &totals[row[RAW_CATEGORY]]))
            json_fail(scan, "a row has an impossible category or size");
    }
    add_point(source, time, totals);
}

static int read_timeline(struct stream *stream, const struct import_options *options,
                         struct recording *out, struct error *err)
{
    enum layout layout = layout_of((const char *)stream->cursor);
    struct json_scan scan = {.stream = stream};
    struct error fault;

    (void)options;
    source_add_kind(&out->source, "memory-timeline");
    json_open(&scan, '[');
    (layout == RAW ? read_raw : read_totals)(&scan, &out->source);
    bool has_points = out->source.log.readings.count;
    if (json_check(&scan, &fault) < 0) {
        /* Until a row has been read, it may be some other program's list of times. */
        error_describe(err, has_points ? ERROR_FAILURE : ERROR_NOT_RECORDING,
                       "%s; if it is a memory timeline, export it again", fault.message);
        return -1;
    }
    if (!has_points)
        return error_not_recording(err, "an empty memory timeline; name the job's GPU in "
                                        "export_memory_timeline(path, device=\"cuda:0\")");
    source_add_note(&out->source, "names no device, and is taken to be of a GPU");
    return 0;
}

const struct importer memory_timeline_importer = {recognises, read_timeline};
