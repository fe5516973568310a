/* The samples of a log. SQLite takes longer to insert a row than a reader takes to parse one, so a
 * long log is stored a stretch at a time: in each, the samples that differ only in their figures
 * share the row of the first, and a JSON list beside it says how each differs. format2.sql
 * describes those lists, and the views internal_*_samples expand them. */
#include <string.h>

#include "base/text.h"
#include "store/rows.h"

/* Long enough that rows cost nothing, short enough that the lists stay in the processor's cache. */
enum { STRETCH_SAMPLES = 8192, MAX_FIGURES = 5 };

#define ROW struct gpu_sample
static const struct row_type gpu_samples =
    ROW_TYPE("fact_gpu_samples", STAMP, INTEGER(gpu), INTEGER(poll), INTEGER(used_bytes),
             INTEGER(total_bytes), INTEGER(reserved_bytes), INTEGER(free_bytes),
             INTEGER(utilization_percent), TEXT(instance));
#undef ROW

#define ROW struct process_sample
static const struct row_type process_samples =
    ROW_TYPE("fact_process_samples", STAMP, INTEGER(gpu), INTEGER(poll), INTEGER(pid),
             INTEGER(used_bytes), TEXT(name), TEXT(type));
#undef ROW

struct series_row {
    const char *changes;
};

#define ROW struct series_row
static const struct row_type gpu_series = ROW_TYPE("fact_gpu_series", TEXT(changes));
static const struct row_type process_series = ROW_TYPE("fact_process_series", TEXT(changes));
#undef ROW

union sample {
    struct stamp time;
    struct gpu_sample gpu;
    struct process_sample process;
};

/* A sample divided into what its series shares, and its own figures in whole units. */
struct divided {
    union sample shared;
    int64_t figures[MAX_FIGURES];
};

struct series {
    union sample first;
    int64_t position, figures[MAX_FIGURES]; /* of the first */
    struct text changes;
};

/* Leaves the remainder in place. */
static inline int64_t take_units(int64_t *figure, int64_t unit)
{
    int64_t units = known(*figure) ? *figure / unit : 0;

    *figure -= units * unit;
    return units;
}

/* Gives the number of figures. */
static size_t divide(struct divided *sample, bool of_gpu)
{
    union sample *shared = &sample->shared;
    int64_t *figures = sample->figures;

    figures[0] = take_units(&shared->time.ns, larger(shared->time.resolution_ns, 1));
    figures[1] = take_units(of_gpu ? &shared->gpu.poll : &shared->process.poll, 1);
    figures[2] = take_units(of_gpu ? &shared->gpu.used_bytes : &shared->process.used_bytes, MIB);
    if (!of_gpu)
        return 3;
    figures[3] = take_units(&shared->gpu.utilization_percent, 1);
    figures[4] = take_units(&shared->gpu.free_bytes, MIB);
    return 5;
}

/* printf would take longer than all the rest of an ingest. */
static char *put_number(char *at, int64_t number)
{
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    char digits[20];
    size_t count = 0;

    if (number < 0)
        *at++ = '-';
    do
        digits[count++] = (char)('0' + rest % 10);
    while (rest /= 10);
    while (count)
        *at++ = digits[--count];
    return at;
}

static void add_change(struct series *series, int64_t position, const int64_t *figures,
                       size_t count)
{
    enum { NUMBER_BYTES = 21, PUNCTUATION_BYTES = 4 };
    char change[(MAX_FIGURES + 1) * NUMBER_BYTES + PUNCTUATION_BYTES], *at = change;

    *at++ = series->changes.length ? ',' : '[';
    *at++ = '[';
    at = put_number(at, position - series->position);
    for (size_t i = 0; i < count; i++) {
        *at++ = ',';
        at = put_number(at, (int64_t)((uint64_t)figures[i] - (uint64_t)series->figures[i]));
    }
    *at++ = ']';
    text_append(&series->changes, change, (size_t)(at - change));
}

/* False if the walk ended. */
static bool insert_stretch(struct rows *rows, struct sample_walk *walk, int64_t first, bool of_gpu)
{
    VEC(struct series) all = {0};
    struct intern keys = {0}; /* numbers the series */
    union sample sample = {0};
    int64_t position = first;

    for (; position < first + STRETCH_SAMPLES && samples_next(walk, &sample); position++) {
        struct divided divided = {.shared = sample};
        size_t count = divide(&divided, of_gpu),
               at = intern_bytes(&keys, &divided.shared, walk->size);
        if (at >= all.count) {
            VEC_PUSH(&all, (struct series){sample, .position = position});
            memcpy(all.items[at].figures, divided.figures, sizeof divided.figures);
        }
        add_change(&all.items[at], position, divided.figures, count);
    }
    VEC_EACH (struct series, series, &all) {
        text_puts(&series->changes, "]");
        rows_insert(rows, of_gpu ? &gpu_samples : &process_samples, (size_t)series->position,
                    &series->first, 1);
        rows_insert(rows, of_gpu ? &gpu_series : &process_series, (size_t)series->position,
                    &(struct series_row){series->changes.bytes}, 1);
        text_release(&series->changes);
    }
    VEC_RELEASE(&all);
    intern_release(&keys);
    return position == first + STRETCH_SAMPLES;
}

struct loading {
    struct rows *rows;
    struct log *log;
};

static void require_gpu(const struct loading *loading, int64_t gpu)
{
    if (known(gpu) && (uint64_t)gpu >= loading->log->gpus.count)
        rows_require(loading->rows, false);
}

static void load_gpu_sample(void *context, const void *item)
{
    const struct loading *loading = context;
    const struct gpu_sample *sample = item;

    require_gpu(loading, sample->gpu);
    SAMPLES_PUSH(&loading->log->gpu_samples, *sample);
}

static void load_process_sample(void *context, const void *item)
{
    const struct loading *loading = context;
    const struct process_sample *sample = item;

    require_gpu(loading, sample->gpu);
    SAMPLES_PUSH(&loading->log->process_samples, *sample);
}

#define IN_ORDER(view)                                                                             \
    "SELECT * FROM " view " WHERE row_id BETWEEN ?1 << 32 AND (?1 << 32) + 0xffffffff ORDER BY id"

static void apply(struct rows *rows, enum rows_verb verb, struct log *log, bool of_gpu)
{
    const struct row_type *type = of_gpu ? &gpu_samples : &process_samples;
    struct sample_walk walk =
        of_gpu ? SAMPLES_WALK(&log->gpu_samples) : SAMPLES_WALK(&log->process_samples);
    void (*load)(void *, const void *) = of_gpu ? load_gpu_sample : load_process_sample;
    struct loading loading = {rows, log};

    if (rows->rc < 0)
        return;
    if (verb == ROWS_INSERT && !walk.earlier->count) {
        rows_insert(rows, type, 0, walk.items, walk.count);
    } else if (verb == ROWS_INSERT) {
        for (int64_t first = 0; rows->rc == 0 && insert_stretch(rows, &walk, first, of_gpu);)
            first += STRETCH_SAMPLES;
    } else if (verb == ROWS_PACK) {
        packed_insert(rows, type, walk);
    } else if (verb == ROWS_LOAD_PACKED) {
        packed_visit(rows, type, load, &loading);
    } else if (verb == ROWS_LOAD) {
        sqlite3_stmt *select = sql_prepare(
            rows->store, rows->err,
            of_gpu ? IN_ORDER("internal_gpu_samples") : IN_ORDER("internal_process_samples"), "");
        rows->rc = select ? 0 : -1;
        rows_visit_statement(rows, type, select, load, &loading);
        sqlite3_finalize(select);
    } else {
        rows_remove(rows, type);
        rows_remove(rows, of_gpu ? &gpu_series : &process_series);
    }
}

void sample_rows(struct rows *rows, enum rows_verb verb, struct log *log)
{
    apply(rows, verb, log, true);
    apply(rows, verb, log, false);
}
