#include "analysis/timeline/chart.h"

#include "analysis/align/align_state.h"
#include "analysis/replay/replay.h"
#include "analysis/timeline/thinning.h"

/* Shares of the budget of points. The allocator's curve has the detail, so a sampled figure gets an
 * eighth; and of that an eighth goes to each side, before and after the job, to show its level. */
enum { SAMPLED_SHARE = 8, ASIDE_SHARE = 8 };

enum { LANDMARK_SAMPLES = 3 }; /* the first of each part, and the two beside the trace's peak */

struct drawing {
    struct chart *chart;
    const struct device_process *recorded;
    int64_t clock, start_ns;
    int64_t peak_ns;       /* of the trace, once that is drawn; else NO_VALUE */
    struct interval shown; /* samples outside it are aside */
    int categories;
};

static struct chart_point *add_point(const struct drawing *drawing, int64_t time_ns,
                                     int64_t position)
{
    bool is_timed = drawing->chart->has_times && known(time_ns);

    return VEC_PUSH(
        &drawing->chart->points,
        (struct chart_point){
            .time_ns = is_timed ? time_ns - drawing->start_ns : NO_VALUE,
            .epoch_us = is_timed && drawing->clock == RUN_CLOCK ? time_ns / MICROSECOND : NO_VALUE,
            .position = position,
            .event = NO_VALUE,
            .step = NO_VALUE,
            .phase = PHASE_UNKNOWN,
            .refused_bytes = NO_VALUE,
            .step_end_bytes = NO_VALUE,
            .bytes = no_counters,
            .sampled_bytes = {NO_VALUE, NO_VALUE, NO_VALUE}});
}

/* A category is NO_VALUE where `revealed` is, as the recording cannot tell it. */
static const int64_t *copy_categories(const struct drawing *drawing, const int64_t *bytes,
                                      const int64_t *revealed, int count)
{
    int64_t *copy = arena_alloc(&drawing->chart->arena, (size_t)drawing->categories * sizeof *copy);

    for (int category = 0; category < drawing->categories; category++)
        copy[category] = category < count && known(revealed[category]) ? bytes[category] : NO_VALUE;
    return copy;
}

static void *new_array(const struct drawing *drawing, size_t count, size_t item_size)
{
    return arena_alloc(&drawing->chart->arena, count * item_size);
}

/* The requested and the reserved bytes, at times from the run's start. */
static struct thinning thinning_of_trace(const struct drawing *drawing, const struct trace *trace)
{
    const struct device_process *recorded = drawing->recorded;
    struct point *points = new_array(drawing, trace->events.count, sizeof *points);
    int64_t *reserved = new_array(drawing, trace->events.count, sizeof *reserved);
    int64_t time_ns = recorded->reserved.start_ns;
    struct replay replay;

    for (replay_begin(&replay, trace); replay_advance(&replay);) {
        int64_t own_ns =
            known_sum(time_from_us(trace->events.items[replay.event].time_us), recorded->shift_ns);
        /* Event times may be missing, or run backward by a little. */
        time_ns = smaller(larger(own_ns, time_ns), recorded->reserved.end_ns);
        points[replay.event] =
            (struct point){known_difference(time_ns, drawing->start_ns), replay.bytes.requested};
        reserved[replay.event] = replay.bytes.reserved;
    }
    return (struct thinning){points, reserved,
                             new_array(drawing, trace->events.count, sizeof(bool))};
}

/* 1 if the event was not kept before; else 0. */
static int keep(const struct trace *trace, bool *keeps, int64_t event)
{
    bool is_new = event >= 0 && event < trace->event_count && !keeps[event];

    if (is_new)
        keeps[event] = true;
    return is_new;
}

/* Peaks, findings and OOMs always; the edges of steps, and then of phases, if all have room. Gives
 * how many it keeps. */
static int64_t keep_landmarks(const struct trace *trace, int64_t room, bool *keeps)
{
    const struct digest *digest = &trace->digest;
    size_t stride = digest->ooms.count / (size_t)larger(room / 2, 1) + 1;
    int64_t kept = keep(trace, keeps, 0);

    for (int moment = 0; moment < NAMED_MOMENTS; moment++)
        kept += keep(trace, keeps, digest->moments[moment].event);
    VEC_EACH (const struct finding, finding, &digest->findings)
        kept += keep(trace, keeps, finding->event);
    for (size_t i = 0; i < digest->ooms.count; i += stride)
        kept += keep(trace, keeps, digest->ooms.items[i].event);
    room -= kept;
    if (2 * (int64_t)digest->steps.count > room)
        return kept;
    VEC_EACH (const struct step, step, &digest->steps)
        kept += keep(trace, keeps, step->first_event) + keep(trace, keeps, step->last_event);
    if ((int64_t)(digest->steps.count + trace->spans.count) <= room)
        VEC_EACH (const struct span, span, &trace->spans)
            kept += keep(trace, keeps, span->first_event);
    return kept;
}

/* What a reader zooms into: the step that holds the peak, else the peak's own pass. */
static struct span span_of_peak(const struct trace *trace)
{
    const struct span *span = span_at_event(trace, trace->digest.moments[MOMENT_PEAK].event);

    if (!span || !span->step)
        return span ? *span : (struct span){.last_event = -1};
    const struct step *step = &trace->digest.steps.items[span->step - 1];
    return (struct span){(int32_t)step->first_event, (int32_t)step->last_event, .step = span->step};
}

/* The peak's span is kept in full if that leaves the rest a third of the points, and otherwise gets
 * a third itself. */
static void thin_trace(struct chart *chart, const struct trace *trace,
                       const struct thinning *thinning, int64_t budget)
{
    if (trace->event_count > budget) {
        struct span near = span_of_peak(trace);
        int64_t near_count = near.last_event - near.first_event + 1;
        budget -= keep_landmarks(trace, budget / 3, thinning->keeps);
        bool is_whole = near_count <= budget - budget / 3;
        int64_t share = is_whole ? near_count : budget / 3;
        thinning_pick(thinning, (size_t)near.first_event, (size_t)(near.first_event + near_count),
                      false, share);
        budget -= share;
        chart->whole_step = is_whole && near.step ? near.step : NO_VALUE;
    }
    thinning_pick(thinning, 0, trace->events.count, chart->has_times, budget);
}

static void draw_trace(struct drawing *drawing, int64_t budget)
{
    const struct trace *trace = drawing->recorded->allocator.trace;
    const struct digest *digest = &trace->digest;
    struct thinning thinning = thinning_of_trace(drawing, trace);
    struct replay replay;

    thin_trace(drawing->chart, trace, &thinning, budget);
    drawing->chart->events = drawing->chart->has_times ? thinning.points : NULL;
    for (replay_begin(&replay, trace); replay_advance(&replay);) {
        if (!thinning.keeps[replay.event])
            continue;
        int64_t time_ns = known_sum(thinning.points[replay.event].time_ns, drawing->start_ns);
        const struct span *span = span_at_event(trace, replay.event);
        struct chart_point *point = add_point(drawing, time_ns, replay.event);
        point->event = replay.event;
        point->step = span && span->step ? span->step : NO_VALUE;
        point->phase = span ? span->phase : PHASE_UNKNOWN;
        point->bytes = replay.bytes;
        point->category_bytes = copy_categories(drawing, replay.category_bytes,
                                                digest->category_peak_bytes, MAX_CATEGORIES);
        VEC_BISECT(oom, &digest->ooms, digest->ooms.items[oom].event >= replay.event);
        if (oom < digest->ooms.count && digest->ooms.items[oom].event == replay.event) {
            point->mark = MARK_OOM;
            point->refused_bytes = digest->ooms.items[oom].request_bytes;
        } else if (replay.event == digest->moments[MOMENT_PEAK].event) {
            point->mark = MARK_PEAK;
            drawing->peak_ns = time_ns;
        }
    }
    drawing->chart->readings += trace->event_count;
}

static void draw_readings(const struct drawing *drawing, const reading_list *readings,
                          int64_t budget)
{
    struct point *points = new_array(drawing, readings->count, sizeof *points);
    int64_t *reserved = new_array(drawing, readings->count, sizeof *reserved);
    struct thinning thinning = {points, reserved,
                                new_array(drawing, readings->count, sizeof(bool))};

    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = readings->items[i];
        points[i] =
            (struct point){known_sum(time_checked(reading->time.ns), drawing->recorded->shift_ns),
                           larger(reading->allocated_bytes, reading->requested_bytes)};
        reserved[i] = reading->reserved_bytes;
    }
    thinning_pick(&thinning, 0, readings->count, drawing->chart->has_times, budget);
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = readings->items[i];
        if (!thinning.keeps[i] || (drawing->chart->has_times && !known(points[i].time_ns)))
            continue;
        struct chart_point *point = add_point(drawing, points[i].time_ns, (int64_t)i);
        point->step = moment_profiler_step(drawing->recorded, reading->time.ns);
        point->bytes = reading_counters(reading);
        if (reading->kind == READING_TIMELINE)
            point->category_bytes = copy_categories(drawing, reading->category_bytes,
                                                    reading->category_bytes, BUILTIN_CATEGORIES);
    }
    drawing->chart->readings += (int64_t)readings->count;
}

static void draw_messages(const struct drawing *drawing)
{
    VEC_EACH (const struct message_ref, ref, &drawing->recorded->allocator.messages) {
        const struct oom_message *message = message_of(ref);
        int64_t time_ns = known_sum(time_checked(message->time.ns), drawing->recorded->shift_ns);
        /* Without times, nothing says where among the readings a message belongs. */
        if (!known(message->allocated_bytes) ||
            (drawing->chart->has_times ? !known(time_ns) || message->time.clock != STAMP_EPOCH
                                       : device_process_readings(drawing->recorded)->count > 0))
            continue;
        struct chart_point *point = add_point(drawing, time_ns, drawing->chart->readings++);
        point->bytes.allocated = message->allocated_bytes;
        point->bytes.reserved = message->reserved_bytes;
        point->mark = MARK_OOM;
        point->refused_bytes = message->request_bytes;
    }
}

static void draw_samples(const struct drawing *drawing, const point_list *points, enum sampled kind,
                         int64_t budget)
{
    struct thinning thinning = {points->items, NULL,
                                new_array(drawing, points->count, sizeof(bool))};
    size_t first = points_until(points, drawing->shown.from_ns - 1);
    size_t end = points_until(points, drawing->shown.to_ns);
    size_t after_peak = points_until(points, drawing->peak_ns);
    int64_t each_side = budget / ASIDE_SHARE - LANDMARK_SAMPLES;
    int sides = (first > 0) + (end < points->count);

    thinning_pick(&thinning, 0, first, true, each_side);
    thinning_pick(&thinning, first, end, true,
                  budget - sides * (budget / ASIDE_SHARE) - LANDMARK_SAMPLES);
    thinning_pick(&thinning, end, points->count, true, each_side);
    /* The samples on both sides of the trace's peak are the ones that a reader compares with it. */
    if (after_peak > first && after_peak < end)
        thinning.keeps[after_peak - 1] = thinning.keeps[after_peak] = true;
    for (size_t i = 0; i < points->count; i++) {
        if (!thinning.keeps[i] && i && i != first && i != end)
            continue;
        struct chart_point *point = add_point(drawing, points->items[i].time_ns, (int64_t)i);
        point->sampled_bytes[kind] = points->items[i].bytes;
        point->is_aside = i < first || i >= end;
    }
    drawing->chart->readings += (int64_t)points->count;
}

/* CUPTI's figure holds between its records, so the stretch that is shown gets it at both ends. */
static void draw_cuda(const struct drawing *drawing, int64_t budget)
{
    const struct curve *total = &drawing->recorded->cuda->total;
    int64_t ends[] = {
        larger(total->start_ns, drawing->shown.from_ns),
        smaller(larger(total->end_ns, drawing->recorded->reserved.end_ns), drawing->shown.to_ns)};

    draw_samples(drawing, &total->points, SAMPLED_CUDA, budget - (int64_t)COUNT_OF(ends));
    for (size_t i = 0; i < COUNT_OF(ends) && drawing->chart->has_times && ends[0] <= ends[1]; i++)
        add_point(drawing, ends[i], INT64_MAX)->sampled_bytes[SAMPLED_CUDA] =
            curve_at(total, ends[i]);
}

static bool can_draw(const struct drawing *drawing, const struct sampled_figure *sampled)
{
    return sampled && sampled->main && sampled->series.clock == drawing->clock;
}

/* An hour of log would squeeze ten seconds of trace into a line, so only a margin is shown: an
 * eighth of the trace, and at least one sample. */
static struct interval stretch_to_show(const struct device_process *recorded,
                                       const struct sampled_figure *sampled)
{
    const struct curve *reserved = &recorded->reserved;
    int64_t margin_ns = (reserved->end_ns - reserved->start_ns) / 8;

    if (sampled)
        margin_ns = larger(margin_ns, 3 * sampled->series.period_ns / 2);
    return (struct interval){reserved->start_ns - margin_ns, reserved->end_ns + margin_ns};
}

static void add_step(const struct drawing *drawing, const struct sampled_figure *used,
                     struct chart_step step, int64_t from_ns, int64_t to_ns)
{
    int64_t shift_ns = drawing->recorded->shift_ns;

    step.start_ns = step.duration_ns = step.peak_gpu_used_bytes = NO_VALUE;
    if (drawing->chart->has_times && known(from_ns) && known(to_ns)) {
        step.start_ns = from_ns + shift_ns - drawing->start_ns;
        step.duration_ns = larger(to_ns - from_ns, 0);
        if (used)
            step.peak_gpu_used_bytes =
                series_range(&used->series, from_ns + shift_ns, to_ns + shift_ns).high;
    }
    VEC_PUSH(&drawing->chart->steps, step);
}

static void list_steps(const struct drawing *drawing, const struct sampled_figure *used)
{
    const struct device_process *recorded = drawing->recorded;
    const reading_list *readings = &recorded->readings[READING_PROFILER];
    size_t next = 0;

    if (recorded->allocator.trace) {
        VEC_EACH (const struct step, step, &recorded->allocator.trace->digest.steps)
            add_step(drawing, used,
                     (struct chart_step){step->number, job_step_number(&recorded->allocator, step),
                                         .peak = step->peak, .end = step->end},
                     time_from_us(step->start_us), time_from_us(step->end_us));
        return;
    }
    VEC_EACH (const struct interval, range, &recorded->profiler_steps) {
        struct chart_step step = {range - recorded->profiler_steps.items + 1, NO_VALUE,
                                  .peak = no_counters, .end = no_counters};
        for (; next < readings->count && readings->items[next]->time.ns <= range->to_ns; next++) {
            if (readings->items[next]->time.ns < range->from_ns)
                continue;
            step.end = reading_counters(readings->items[next]);
            step.peak = counters_larger(step.peak, step.end);
        }
        add_step(drawing, used, step, range->from_ns, range->to_ns);
    }
}

/* The log of steps spans the whole job, of which the trace may hold only the end. */
static void draw_step_log(struct drawing *drawing, int64_t budget)
{
    const struct allocator *allocator = &drawing->recorded->allocator;
    size_t count = allocator->logged_steps.count;
    struct point *points = new_array(drawing, count, sizeof *points);
    struct thinning thinning = {points, NULL, new_array(drawing, count, sizeof(bool))};

    for (size_t i = 0; i < count; i++) {
        const struct logged_step *step = allocator->logged_steps.items[i];
        points[i] = (struct point){step->time_us * MICROSECOND + drawing->recorded->shift_ns,
                                   step->allocated_bytes};
    }
    thinning_pick(&thinning, 0, count, true, budget);
    for (size_t i = 0; i < count; i++)
        if (thinning.keeps[i])
            add_point(drawing, points[i].time_ns, (int64_t)i)->step_end_bytes = points[i].bytes;
    drawing->chart->readings += (int64_t)count;
    drawing->shown.from_ns = smaller(drawing->shown.from_ns, points[0].time_ns);
    drawing->shown.to_ns = larger(drawing->shown.to_ns, points[count - 1].time_ns);
}

static void draw_allocator(struct drawing *drawing, int64_t budget)
{
    const struct device_process *recorded = drawing->recorded;
    const reading_list *labelled = &recorded->readings[READING_TIMELINE],
                       *readings = device_process_readings(recorded);
    bool has_both = labelled != readings && labelled->count && drawing->chart->has_times;

    if (recorded->allocator.trace && recorded->allocator.history != HISTORY_NONE) {
        draw_trace(drawing, budget);
        return;
    }
    draw_readings(drawing, readings, budget / (1 + has_both));
    if (has_both)
        draw_readings(drawing, labelled, budget / 2);
    draw_messages(drawing);
}

static void draw_device_process(struct drawing *drawing, int64_t budget)
{
    const struct device_process *recorded = drawing->recorded;
    const struct sampled_figure *process =
        recorded->smi_process ? &recorded->smi_process->used : NULL;
    const struct sampled_figure *used = recorded->gpu ? &recorded->gpu->used : NULL;
    struct chart *chart = drawing->chart;
    bool has_cuda =
        recorded->cuda && (!recorded->has_allocator ||
                           (chart->has_times && !known(recorded->untimed_foreign_bytes) &&
                            (recorded->allocator.trace || recorded->cuda->stamps == STAMP_EPOCH)));

    process = chart->has_times && can_draw(drawing, process) ? process : NULL;
    used = chart->has_times && can_draw(drawing, used) ? used : NULL;
    chart->lacks_logs = recorded->gpu && !process && !used;
    int64_t lines = has_cuda + (process != NULL) + (used != NULL);
    int64_t each = recorded->has_allocator ? budget / SAMPLED_SHARE : budget / larger(lines, 1);
    int64_t samples = (has_cuda ? (int64_t)recorded->cuda->total.points.count + 2 : 0) +
                      (process ? (int64_t)process->series.points.count : 0) +
                      (used ? (int64_t)used->series.points.count : 0);
    int64_t rest = budget - lines * each;

    if (recorded->allocator.trace &&
        (samples <= lines * each || samples + recorded->allocator.events <= budget)) {
        each = 2 * ASIDE_SHARE * budget; /* the logs need no thinning */
        rest = budget - samples;
    }
    if (chart->has_times)
        drawing->shown = stretch_to_show(recorded, used ? used : process);
    if (chart->has_times && recorded->allocator.logged_steps.count) {
        chart->epoch_shift_ns = recorded->shift_ns - drawing->start_ns;
        chart->log_has_more = step_log_has_more(&recorded->allocator);
    }
    if (chart->log_has_more) {
        draw_step_log(drawing, rest / SAMPLED_SHARE);
        rest -= rest / SAMPLED_SHARE;
    }
    if (recorded->has_allocator)
        draw_allocator(drawing, rest);
    if (has_cuda)
        draw_cuda(drawing, each);
    if (process)
        draw_samples(drawing, &process->series.points, SAMPLED_PROCESS, each);
    if (used) {
        draw_samples(drawing, &used->series.points, SAMPLED_GPU, each);
        int64_t peak_bytes = series_peak(&used->series)->bytes;
        if (peak_bytes >
            series_range(&used->series, drawing->shown.from_ns, drawing->shown.to_ns).high)
            chart->aside_peak_bytes = peak_bytes;
    }
    list_steps(drawing, used);
}

/* Draws the GPU's own figure, and that of its largest process. */
static void draw_gpu(const struct drawing *drawing, const struct gpu *gpu, int64_t budget)
{
    const struct smi_process *largest = NULL;

    VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
        if (can_draw(drawing, &smi_process->used) &&
            (drawing->chart->has_times || !gpu->used.main) &&
            (!largest || smi_process->used.peak_bytes > largest->used.peak_bytes))
            largest = smi_process;
    budget /= largest && gpu->used.main ? 2 : 1;
    if (largest) {
        draw_samples(drawing, &largest->used.series.points, SAMPLED_PROCESS, budget);
        drawing->chart->process = largest->process->name;
    }
    draw_samples(drawing, &gpu->used.series.points, SAMPLED_GPU, budget);
}

static int compare_points(const void *left, const void *right)
{
    const struct chart_point *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(a->time_ns, b->time_ns);
    if (a->position != b->position)
        return COMPARE(a->position, b->position);
    return memcmp(a->sampled_bytes, b->sampled_bytes, sizeof a->sampled_bytes);
}

void chart_draw(const struct alignment *alignment, struct focus focus,
                const struct user_rules *rules, int64_t budget, struct chart *out)
{
    const struct device_process *recorded = focus_device_process(focus);
    struct drawing drawing = {out, recorded, .peak_ns = NO_VALUE, .shown = {-INT64_MAX, INT64_MAX},
                              .categories = category_count(rules)};

    *out = (struct chart){
        .aside_peak_bytes = NO_VALUE, .whole_step = NO_VALUE, .epoch_shift_ns = NO_VALUE};
    if (recorded) {
        out->has_times = known(recorded->reserved.start_ns);
        out->process = recorded->process->name;
        drawing.clock = recorded->clock;
    } else {
        const struct sampled_figure *sampled = gpu_figure(focus.gpu->state);
        out->has_times = sampled->main->stamps != STAMP_NONE;
        drawing.clock = sampled->series.clock;
    }
    drawing.start_ns = state_clock_start(alignment->state, drawing.clock);
    if (recorded)
        draw_device_process(&drawing, budget);
    else
        draw_gpu(&drawing, focus.gpu->state, budget);
    VEC_SORT(&out->points, compare_points);
}

void chart_release(struct chart *chart)
{
    VEC_RELEASE(&chart->points);
    VEC_RELEASE(&chart->steps);
    arena_release(&chart->arena);
}
