#include "report/step_tables.h"

#include <math.h>

enum { SHOWN_STEPS = 8 };

struct step_tables step_tables_add(const struct allocator *first, bool several,
                                   struct result *result)
{
    bool is_whole = !first || first->history == HISTORY_WHOLE;
    const struct column traced[] = {
        {"process", NULL, COLUMN_TEXT, several ? 0 : FOR_SCRIPTS},
        {"step", NULL, COLUMN_INTEGER, 0},
        {"start_s", "start (s)", COLUMN_REAL, HIDE_IF_EMPTY},
        {"duration_s", "duration (s)", COLUMN_REAL, HIDE_IF_EMPTY},
        {"peak_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"peak_allocated_bytes", NULL, COLUMN_BYTES, 0},
        {"peak_reserved_bytes", NULL, COLUMN_BYTES, 0},
        {"peak_gpu_used_bytes", "peak nvidia-smi", COLUMN_BYTES, HIDE_IF_EMPTY},
        {"end_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"end_allocated_bytes", "allocated at its end", COLUMN_BYTES, 0},
        {"end_reserved_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"job_step", "job's step", COLUMN_INTEGER, is_whole ? FOR_SCRIPTS : HIDE_IF_EMPTY},
        {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
    };
    const struct column logged[] = {
        {"process", NULL, COLUMN_TEXT, several ? 0 : FOR_SCRIPTS},
        {"kind", "", COLUMN_TEXT, 0},
        {"number", "", COLUMN_INTEGER, 0},
        {"end_s", "end (s)", COLUMN_REAL, 0},
        {"allocated_bytes", "allocated then", COLUMN_BYTES, 0},
        {"reserved_bytes", NULL, COLUMN_BYTES, 0},
        {"peak_allocated_bytes", "peak so far", COLUMN_BYTES, HIDE_IF_EMPTY},
        {"peak_reserved_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"inputs", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
        {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
    };
    struct step_tables tables;

    tables.traced = result_add_table(result, "steps", "Steps", traced, COUNT_OF(traced));
    tables.logged =
        result_add_table(result, "step_log", "Steps of the whole job", logged, COUNT_OF(logged));
    return tables;
}

void table_put_seconds(struct table *table, int64_t time_ns)
{
    int64_t time_us = time_ns / 1000;

    table_put_real(table, known(time_ns) ? (double)time_us / 1e6 : NAN);
}

struct choice {
    bool *is_shown; /* by step */
    size_t count;
};

static void show(struct choice *choice, size_t step)
{
    if (choice->count < SHOWN_STEPS && !choice->is_shown[step]) {
        choice->is_shown[step] = true;
        choice->count++;
    }
}

/* The step that raised the peak most, of those not shown, and by more than 1%; else `count`. */
static size_t largest_rise(const int64_t *peaks, size_t count, const struct choice *choice)
{
    size_t found = count;
    int64_t most_bytes = 0;

    for (int64_t step = 0, highest = 0; step < (int64_t)count; step++) {
        int64_t rise = known_difference(peaks[step], highest);
        if (rise > larger(most_bytes, highest / 100) && !choice->is_shown[step]) {
            most_bytes = rise;
            found = (size_t)step;
        }
        highest = larger(highest, peaks[step]);
    }
    return found;
}

/* The steps that matter are the first and last, the highest with its neighbours, those that raised
 * the peak, and then some that are evenly spread. The caller frees the answer. */
static bool *choose_steps(const int64_t *peaks, size_t count)
{
    struct choice choice = {xcalloc(count + 1, sizeof(bool)), 0};
    size_t highest = 0;

    if (!count)
        return choice.is_shown;
    for (size_t step = 0; step < count; step++)
        highest = peaks[step] > peaks[highest] ? step : highest;
    const size_t always[] = {0, count - 1, highest, highest - (highest > 0),
                             highest + (highest + 1 < count)};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        show(&choice, always[i]);
    for (size_t step;
         choice.count < SHOWN_STEPS && (step = largest_rise(peaks, count, &choice)) < count;)
        show(&choice, step);
    for (size_t parts = SHOWN_STEPS - choice.count + 1, part = 1; part < parts; part++)
        show(&choice, count * part / parts);
    for (size_t step = 0; step < count; step++)
        show(&choice, step);
    return choice.is_shown;
}

static void note_hidden(struct table *table, size_t count)
{
    if (count > SHOWN_STEPS && !table->notes.count)
        table_add_note(table, "These are %d of %zu, with the first, the last and the highest.",
                       SHOWN_STEPS, count)
            ->hint = result_printf(table->result, "--table=%s lists all.", table->name);
}

static void put_traced(struct table *table, const struct chart *chart,
                       const struct allocator *allocator)
{
    int64_t *peaks = xcalloc(chart->steps.count + 1, sizeof *peaks);

    for (size_t i = 0; i < chart->steps.count; i++)
        peaks[i] = chart->steps.items[i].peak.allocated;
    bool *is_shown = choose_steps(peaks, chart->steps.count);
    VEC_EACH (const struct chart_step, step, &chart->steps) {
        table_put(table, chart->process, step->number);
        table_put_seconds(table, step->start_ns);
        table_put_seconds(table, step->duration_ns);
        table_put(table, step->peak.requested, step->peak.allocated, step->peak.reserved,
                  step->peak_gpu_used_bytes, step->end.requested);
        table_put(table, step->end.allocated, step->end.reserved,
                  allocator ? allocator->rank : NO_VALUE, allocator ? allocator->device : NO_VALUE,
                  step->job_number, (bool)!is_shown[step - chart->steps.items]);
    }
    note_hidden(table, chart->steps.count);
    free(is_shown);
    free(peaks);
}

static void put_logged(struct table *table, const struct chart *chart,
                       const struct allocator *allocator)
{
    const struct logged_step *const *steps = allocator->logged_steps.items;
    size_t count = allocator->logged_steps.count;
    int64_t *peaks = xcalloc(count + 1, sizeof *peaks);

    for (size_t i = 0; i < count; i++)
        peaks[i] = steps[i]->peak_allocated_bytes;
    bool *is_shown = choose_steps(peaks, count);
    for (size_t i = 0; i < count; i++) {
        const struct logged_step *step = steps[i];
        table_put(table, chart->process, step_kind_name((enum step_kind)step->kind), step->number);
        table_put_seconds(table, known_sum(step->time_us * 1000, chart->epoch_shift_ns));
        table_put(table, step->allocated_bytes, step->reserved_bytes, step->peak_allocated_bytes,
                  step->peak_reserved_bytes, step->inputs);
        table_put(table, allocator->rank, allocator->device,
                  (bool)!(is_shown[i] && chart->log_has_more));
    }
    note_hidden(table, chart->log_has_more ? count : 0);
    free(is_shown);
    free(peaks);
}

void step_tables_put(struct step_tables tables, const struct chart *chart,
                     const struct allocator *allocator)
{
    put_traced(tables.traced, chart, allocator);
    if (allocator)
        put_logged(tables.logged, chart, allocator);
}
