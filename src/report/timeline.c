/* `timeline`: all sources on one clock, and each step's figures. */
#include "analysis/timeline/chart.h"
#include "base/text.h"
#include "report/alarms.h"
#include "report/findings/findings.h"
#include "report/history/history.h"
#include "report/labels.h"
#include "report/step_tables.h"
#include "report/summary/summary.h"

enum { DEFAULT_POINTS = 2000 };

struct sheets {
    const struct request *request;
    size_t charts;
    struct table *timeline;
    struct step_tables steps;
    const struct user_rules *rules;
    const char *series, *gpu, *process; /* whose rows are being added */
    const struct allocator *allocator;  /* may be NULL */
    int64_t rank, device, limit_bytes;
    bool by_time, has_course; /* the second: some chart has more than one moment */
    int64_t readings, rows, left_out, whole_step;
};

static void add_tables(struct sheets *sheets, const struct chart *first, struct result *result)
{
    bool is_stacked = false;

    VEC_EACH (const struct chart_point, point, &first->points)
        is_stacked |= point->category_bytes != NULL;
    sheets->by_time = first->has_times || !first->points.count;
    const struct column leading[] = {
        {"series", "", COLUMN_TEXT, IS_GROUP},
        {"time_s", "seconds", COLUMN_REAL, sheets->by_time ? IS_AXIS : FOR_SCRIPTS},
        {"position", is_stacked ? "event" : "sample", COLUMN_INTEGER,
         sheets->by_time ? FOR_SCRIPTS : IS_AXIS},
        {"time_us", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"gpu", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"event", NULL, COLUMN_INTEGER, FOR_SCRIPTS | IS_EVENT},
        {"step", NULL, COLUMN_INTEGER, IS_BAND | HIDE_IF_EMPTY},
        {"phase", NULL, COLUMN_TEXT, IS_BAND | HIDE_IF_EMPTY},
        {"mark", NULL, COLUMN_TEXT, IS_MARK | HIDE_IF_EMPTY},
    };
    const struct column trailing[] = {
        {"requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
        {"allocated_bytes", NULL, COLUMN_BYTES, is_stacked ? FOR_SCRIPTS : IS_LINE | HIDE_IF_EMPTY},
        {"reserved_bytes", NULL, COLUMN_BYTES, IS_LINE | HIDE_IF_EMPTY},
        {"cuda_bytes", "CUPTI", COLUMN_BYTES, IS_LINE | IS_SAMPLED | HIDE_IF_EMPTY},
        {"process_used_bytes", "nvidia-smi: process", COLUMN_BYTES,
         IS_LINE | IS_SAMPLED | HIDE_IF_EMPTY},
        {"gpu_used_bytes", "nvidia-smi: GPU", COLUMN_BYTES, IS_LINE | IS_SAMPLED | HIDE_IF_EMPTY},
        {"limit_bytes", NULL, COLUMN_BYTES, IS_LINE | IS_LIMIT | HIDE_IF_EMPTY},
        {"refused_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS | IS_REFUSED},
        {"step_end_bytes", "after each step", COLUMN_BYTES, IS_LINE | IS_SAMPLED | HIDE_IF_EMPTY},
        {"finding", NULL, COLUMN_TEXT, FOR_PEOPLE | IS_MARK | HIDE_IF_EMPTY},
        {"aside", NULL, COLUMN_BOOLEAN, HIDES_ROW},
    };

    sheets->timeline = result_add_table(result, "timeline", NULL, leading, COUNT_OF(leading));
    sheets->timeline->layout = LAYOUT_SERIES;
    for (int category = 0; category < category_count(sheets->rules); category++)
        table_add_column(sheets->timeline,
                         (struct column){result_printf(result, "%s_bytes",
                                                       category_name(sheets->rules, category)),
                                         NULL, COLUMN_BYTES, IS_PART | HIDE_IF_EMPTY});
    for (size_t i = 0; i < COUNT_OF(trailing); i++)
        table_add_column(sheets->timeline, trailing[i]);
}

static const char *finding_at(const struct sheets *sheets, int64_t event)
{
    const struct allocator *allocator = sheets->allocator;

    if (known(event))
        VEC_EACH (const struct finding, finding, &allocator->trace->digest.findings)
            if (finding->event == event && alarms_is_grave(finding) &&
                finding->kind != FINDING_UNUSED_MODEL) /* it is there at every moment */
                return finding_words(finding, "title", sheets->timeline->result);
    return NULL;
}

static void put_point(const struct sheets *sheets, const struct chart_point *point)
{
    static const char *const marks[] = {[MARK_PEAK] = "peak", [MARK_OOM] = "OOM"};
    struct table *table = sheets->timeline;

    table_put_text(table, sheets->series);
    table_put_seconds(table, point->time_ns);
    table_put(table, sheets->by_time ? NO_VALUE : point->position, point->epoch_us, sheets->gpu,
              sheets->process, sheets->rank);
    table_put(table, sheets->device, point->event, point->step, phase_name(point->phase),
              marks[point->mark]);
    for (int category = 0; category < category_count(sheets->rules); category++)
        table_put_integer(table,
                          point->category_bytes ? point->category_bytes[category] : NO_VALUE);
    table_put(table, point->bytes.requested, point->bytes.allocated, point->bytes.reserved);
    for (int kind = 0; kind < SAMPLED_KINDS; kind++)
        table_put_integer(table, point->sampled_bytes[kind]);
    table_put(table, known(point->bytes.reserved) ? sheets->limit_bytes : NO_VALUE,
              point->refused_bytes, point->step_end_bytes, finding_at(sheets, point->event),
              point->is_aside);
}

static void add_headline(struct focus focus, const struct chart *chart, struct result *result)
{
    static const char *const names[] = {"CUDA allocations peak",
                                        "nvidia-smi's figure for the process peaks",
                                        "nvidia-smi's figure peaks"};
    const struct chart_point *peak = NULL;
    int64_t most = NO_VALUE;
    const char *what = "Tensors peak";

    for (int kind = SAMPLED_KINDS; kind >= 0 && !peak; kind--) {
        VEC_EACH (const struct chart_point, point, &chart->points) {
            int64_t bytes = kind < SAMPLED_KINDS
                                ? point->sampled_bytes[kind]
                                : larger(point->bytes.allocated, point->bytes.requested);
            peak = bytes > most ? point : peak;
            most = larger(most, bytes);
        }
        what = kind < SAMPLED_KINDS ? names[kind] : what;
    }
    VEC_EACH (const struct chart_point, point, &chart->points)
        if (point->mark == MARK_PEAK) {
            peak = point;
            most = point->bytes.allocated;
        }
    if (!peak)
        return;
    if (focus.allocator && focus.allocator->peak_is_lost)
        result_add_headline(result, "%s.", lost_peak_words(focus.allocator, result));
    if (focus.allocator && peak_may_be_missed(focus.allocator, (struct when){WHEN_PEAK, 0}) &&
        known(larger(peak->bytes.allocated, peak->bytes.requested)))
        what = "In the recorded part, tensors peak";
    result_add_headline(
        result, "%s at %s on %s%s%s.", what, SIZE_TEXT(most), gpu_label(focus),
        known(peak->time_ns)
            ? result_printf(result, ", %s into the run", duration_words(result, peak->time_ns))
            : "",
        known(peak->step)
            ? result_printf(result, " (%s)",
                            place_label(focus.allocator, peak->step, peak->phase, result))
            : "");
}

static void set_limit(struct sheets *sheets, struct result *result)
{
    struct table *table = sheets->timeline;
    struct column *column = &table->columns.items[table_column_hinted(table, IS_LIMIT)];
    struct ceiling ceiling = alarms_ceiling(sheets->allocator, result);

    sheets->limit_bytes = ceiling.bytes;
    if (!known(ceiling.bytes))
        return;
    if (!column->title)
        table_add_note(table, "PyTorch could reserve no more than %s.", ceiling.words);
    column->title = !column->title || column->title == ceiling.name ? ceiling.name : "limit";
}

/* Gives whether the page now has the trace's events, and so needs only the marked ones as rows. */
static bool attach_blocks(const struct sheets *sheets, const struct chart *chart,
                          struct result *result)
{
    const struct allocator *allocator = sheets->allocator;
    enum target target = sheets->request->target;

    if (!allocator || !allocator->trace || allocator->history == HISTORY_NONE)
        return false;
    if (target == TARGET_PERFETTO)
        history_attach_slices(sheets->request, allocator, chart, sheets->series, result);
    if (target != TARGET_PAGE || result->attachments.count == MOST_HISTORIES)
        return false;
    history_attach(sheets->request, allocator, chart, sheets->series,
                   (size_t)smaller((int64_t)sheets->charts, MOST_HISTORIES), result);
    return true;
}

static void add_chart(struct sheets *sheets, struct focus focus, const struct chart *chart,
                      struct result *result)
{
    bool is_first = !sheets->rows;

    if (!chart->points.count || (sheets->by_time && !chart->has_times)) {
        sheets->left_out++;
        return;
    }
    sheets->gpu = focus_gpu(focus);
    sheets->process = chart->process;
    sheets->series = chart->process ? result_printf(result, "%s on %s", chart->process, sheets->gpu)
                                    : sheets->gpu;
    sheets->allocator = focus.allocator;
    sheets->limit_bytes = NO_VALUE;
    if (focus.allocator)
        set_limit(sheets, result);
    sheets->rank = focus.allocator ? focus.allocator->rank : NO_VALUE;
    sheets->device = focus.allocator ? focus.allocator->device : NO_VALUE;
    bool is_attached = attach_blocks(sheets, chart, result);
    int64_t unlisted = 0;

    VEC_EACH (const struct chart_point, point, &chart->points) {
        bool is_spared = is_attached && known(point->event);
        unlisted += is_spared;
        if (is_spared ? point->mark || !point->event || finding_at(sheets, point->event)
                      : sheets->by_time || point->position != INT64_MAX)
            put_point(sheets, point);
    }
    step_tables_put(sheets->steps, chart, focus.allocator);
    const struct chart_point *first = chart->points.items, *last = VEC_LAST(&chart->points);
    sheets->has_course |= first->time_ns != last->time_ns || first->position != last->position;
    sheets->readings += chart->readings;
    sheets->rows += (int64_t)chart->points.count;
    if (is_attached) /* the history says for itself where it is thinned */
        sheets->rows += sheets->allocator->events - unlisted;
    if (!is_first)
        return;
    sheets->whole_step = is_attached ? NO_VALUE : chart->whole_step;
    add_headline(focus, chart, result);
    if (known(chart->aside_peak_bytes))
        table_add_note(
            sheets->timeline,
            "Outside the stretch that is drawn, %s reaches %s; CSV and JSON have the whole log.",
            sheets->gpu, SIZE_TEXT(chart->aside_peak_bytes));
    if (chart->lacks_logs)
        table_add_note(
            sheets->timeline,
            "nvidia-smi's figures are not drawn: they have no clock in common with this.");
}

/* An allocator that was only seen once has nothing to draw, but its logs may. */
static void fall_back_on_gpus(const struct alignment *alignment, focus_list *focuses)
{
    const struct allocator *allocator = focuses->count ? focuses->items[0].allocator : NULL;

    if (!allocator || allocator->history != HISTORY_NONE)
        return;
    size_t count = 0;
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
        if (gpu->samples > 1) {
            focuses->count = count++;
            VEC_PUSH(focuses, (struct focus){.gpu = gpu});
        }
}

int report_timeline(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    struct sheets sheets = {request, .rules = subject->rules};
    int64_t points = request->points         ? request->points
                     : request->usual_points ? request->usual_points
                                             : DEFAULT_POINTS;
    focus_list focuses = {0};
    int rc = summary_choose_focuses(request, true, &focuses, err);

    fall_back_on_gpus(&subject->alignment, &focuses);
    sheets.charts = focuses.count;
    for (size_t i = 0; i < focuses.count && !rc; i++) {
        struct chart chart;
        const struct allocator *allocator = focuses.items[i].allocator;
        if (allocator && allocator->trace && allocator->history != HISTORY_NONE &&
            (rc = subject_need_history(subject, allocator->trace, err)) < 0)
            break;
        chart_draw(&subject->alignment, focuses.items[i], subject->rules, points, &chart);
        if (!sheets.timeline) {
            add_tables(&sheets, &chart, result);
            sheets.steps = step_tables_add(allocator, focuses.count > 1, result);
        }
        add_chart(&sheets, focuses.items[i], &chart, result);
        chart_release(&chart);
    }
    VEC_RELEASE(&focuses);
    if (rc < 0)
        return -1;
    if (!sheets.has_course)
        return error_set(err,
                         "run '%s' shows one moment only; `summary` explains it, and "
                         "`gpumem-analyze record` records a timeline",
                         subject->run.name);
    if (sheets.rows < sheets.readings)
        table_add_detail(sheets.timeline, "Thinned from %lld readings to %lld, with every peak%s.",
                         (long long)sheets.readings, (long long)sheets.rows,
                         known(sheets.whole_step) ? result_printf(result, " and all of step %lld",
                                                                  (long long)sheets.whole_step)
                                                  : "")
            ->hint = "--points sets how many.";
    if (sheets.left_out)
        table_add_note(sheets.timeline, "Left out for lack of times: %lld more.",
                       (long long)sheets.left_out);
    if (sheets.charts == 1 && subject->alignment.allocators.count > 1 && !request->per_rank)
        result_add_note(result, "This is one of %zu ranks or devices.",
                        subject->alignment.allocators.count)
            ->hint = "--rank and --device pick another, and --per-rank draws all.";
    return 0;
}
