/* The lines in which trainers print PyTorch's counters. Each becomes a reading, as a
 * memory_summary() table does. */
#include <string.h>

#include "base/text.h"
#include "import/line_reader.h"
#include "import/pasted/speaker.h"
#include "import/pattern.h"

#define MEGATRON_FIGURES "| allocated: {a} | max allocated: {A}? | *: {r} | max *: {R}"
#define YOLO_FIGURES "/{E} {r}G {x} *: {p}%"

/* {a} and {r} are allocated and reserved memory, {A} and {R} their peaks, and {n} the retries so
 * far. The first row that fits a line is taken. */
static const struct wording {
    const char *kind, *pattern;
    int64_t unit_bytes; /* of a bare number */
    const char *banner; /* must have stood on an earlier line */
    bool is_redrawn;    /* a progress bar: all its states up to a full one are one reading */
} wordings[] = {
    /* DeepSpeed 0.19: see_memory_usage(), the throughput timer, and the timers' breakdown */
    {"deepspeed", .pattern = "MA {a} Max_MA {A}? CA {r} Max_CA {R}"},
    {"deepspeed", .pattern = "MemAllocated={a}, MaxMemAllocated={A}"},
    {"deepspeed", .pattern =
                      "mem_allocated: {a} | max_mem_allocated: {A}? | cache_allocated: {r} | "
                      "max_cache_allocated: {R}"},
    /* Megatron-Core 0.20: report_memory(). Old releases say "cached", and forks count in GB. */
    {"megatron", "memory (MB) " MEGATRON_FIGURES, .unit_bytes = MIB},
    {"megatron", "memory (GB) " MEGATRON_FIGURES, .unit_bytes = GIB},
    /* torchtitan of August 2026: the most that was reserved since its last line */
    {"torchtitan", .pattern = "memory: {R}({p}%)"},
    {"torchtitan", .pattern = "memory usage for model: {R}({p}%)"},
    {"torchtitan", .pattern = "- {n} CUDA memory allocation retries"},
    /* torchvision's MetricLogger and its many copies, Detectron2 0.6, and MMEngine or MMCV */
    {"metric-logger", "data: {x} max mem: {A}", .unit_bytes = MIB},
    {"detectron2", "max_mem: {A}M", .unit_bytes = MIB},
    {"mmengine", "data_time: {x}*memory: {A}", .unit_bytes = MIB},
    /* Ultralytics 8.4 counts in GiB. The releases that have these banners count in 10^9 bytes. */
    {"ultralytics", YOLO_FIGURES, 1000000000, "YOLOv5 ", true},
    {"ultralytics", YOLO_FIGURES, 1000000000, "Ultralytics YOLOv8", true},
    {"ultralytics", YOLO_FIGURES, GIB, NULL, true},
};

/* Ranks that print at once run their lines together. */
enum { MAX_REPORTS_IN_LINE = 1024, BANNER_LINES = 200 };

struct trainer_reader {
    struct source *source;
    struct sieve sieve;
    struct log own; /* apart until the end, as the reader of summaries works on the source's */
    const char *kinds[COUNT_OF(wordings)];
    bool has_banner[COUNT_OF(wordings)];
    int64_t bar_percent; /* of the last reading, if that is a progress bar's */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct trainer_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    reader->bar_percent = NO_VALUE;
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        sieve_add(&reader->sieve, i, wordings[i].pattern);
    return reader;
}

static void add_reading(struct trainer_reader *reader, const struct wording *wording,
                        const struct match *match, struct speaker speaker)
{
    int64_t unit_bytes = wording->unit_bytes, percent = match_figure(match, 'p', 1);
    bool goes_on =
        wording->is_redrawn && known(reader->bar_percent) &&
        (percent > reader->bar_percent || (percent == reader->bar_percent && percent < 100));
    struct reading *reading =
        goes_on ? VEC_LAST(&reader->own.readings) : log_add_reading(&reader->own);
    int64_t peak_bytes = match_figure(match, 'R', unit_bytes);

    reader->bar_percent = wording->is_redrawn ? percent : NO_VALUE;
    reader->kinds[wording - wordings] = wording->kind;
    reading->kind = READING_SUMMARY;
    reading->time = speaker.time;
    reading->rank = speaker.rank;
    reading->pid = speaker.pid;
    reading->retries = match_figure(match, 'n', 1);
    reading->precision_bytes = match_precision(match, unit_bytes);
    reading->allocated_bytes = match_figure(match, 'a', unit_bytes);
    reading->peak_allocated_bytes = match_figure(match, 'A', unit_bytes);
    reading->reserved_bytes = match_figure(match, 'r', unit_bytes);
    /* DeepSpeed rounds the reserved peak to whole GiB, so it may lie below what it includes. */
    if (known(peak_bytes) || wording->is_redrawn)
        reading->peak_reserved_bytes =
            larger(larger(peak_bytes, reading->peak_reserved_bytes),
                   larger(reading->reserved_bytes, reading->peak_allocated_bytes));
}

static bool take(void *state, struct line *line)
{
    struct trainer_reader *reader = state;
    uint64_t rows = sieve_rows(&reader->sieve, line->text);
    int found = 0;

    for (size_t row = 0; row < COUNT_OF(wordings) && !found; row++) {
        const struct wording *wording = &wordings[row];
        struct match match;
        if (wording->banner && !reader->has_banner[row]) {
            reader->has_banner[row] =
                line->number <= BANNER_LINES && strstr(line->text, wording->banner);
            continue;
        }
        for (const char *rest = line->text;
             rows & sieve_bit(row) && found < MAX_REPORTS_IN_LINE &&
             pattern_find(rest, wording->pattern, !line->ended, &match);
             rest = match.end, found++)
            /* A job on the CPU prints the same lines, with 0. */
            if (!wording->unit_bytes || larger(match_figure(&match, 'r', wording->unit_bytes),
                                               match_figure(&match, 'A', wording->unit_bytes)) > 0)
                add_reading(reader, wording, &match,
                            speaker_of(rest, (size_t)(match.start - rest)));
    }
    return found;
}

static int close_reader(void *state, struct error *err)
{
    struct trainer_reader *reader = state;

    (void)err;
    VEC_EACH (const struct reading, reading, &reader->own.readings)
        VEC_PUSH(&reader->source->log.readings, *reading);
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        if (reader->kinds[i])
            source_add_kind(reader->source, reader->kinds[i]);
    log_release(&reader->own);
    free(reader);
    return 0;
}

const struct line_reader trainer_line_reader = {open_reader, take, close_reader, NULL};
