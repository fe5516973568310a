/* From a trace's blocks to the description's schedule: which steps it keeps, their tensors, rounds
 * and layers' calls, and then what each tensor is. */
#include "analysis/describe/inferred/roles.h"
#include "analysis/describe/stages.h"

/* The state appears in the first step, is first held during the second, and the third shows what
 * that did to the cache. Further steps are kept while a replay stays at a few milliseconds. */
enum { OPENING_STEPS = 3, MOST_OPENING_STEPS = 32, OPENING_EVENTS = 45000 };

/* The events that are kept: from `first` to `last`, less those in the gap, which may be empty. */
struct window {
    int64_t first, gap_first, gap_last, last;
};

static bool keeps(const struct window *window, int64_t event)
{
    return event >= window->first && event <= window->last &&
           (event < window->gap_first || event > window->gap_last);
}

static bool has_older_activations(const struct trace *trace)
{
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->category == CATEGORY_ACTIVATIONS && block->alloc_event == EVENT_BEFORE)
            return true;
    return false;
}

static struct cut find_cut(const struct trace *trace)
{
    const struct segment_event *oom = trace_fatal_oom(trace);
    int64_t last_event = oom ? oom->event : trace->event_count - 1;
    const struct span *span = span_at_event(trace, last_event);
    const struct step *step = trace->digest.steps.count ? VEC_LAST(&trace->digest.steps) : NULL;
    struct cut cut = {false,
                      NAN,
                      NAN,
                      (double)last_event,
                      span ? span->phase : PHASE_SETUP,
                      oom ? oom->size_bytes : 0};
    bool trains = false, is_open = false, has_backward = false;

    if (!step)
        return cut;
    cut.step_first = (double)step->first_event;
    cut.before_first = step->number > 1 ? (double)step[-1].first_event : NAN;
    VEC_EACH (const struct pass, pass, &trace->description.passes) {
        bool is_training = pass->phase == PHASE_FORWARD && pass->purpose == PURPOSE_TRAINING;
        trains |= is_training;
        has_backward |= pass->phase == PHASE_BACKWARD;
        is_open = (is_training && pass->next_backward == EVENT_NEVER) ||
                  (pass->phase == PHASE_BACKWARD && pass->is_cut_short) ||
                  (is_open && pass->phase == PHASE_FORWARD);
        trains &= !(pass->first <= last_event && pass->last >= last_event && has_backward &&
                    pass->purpose == PURPOSE_EVALUATION);
    }
    /* Until there is a backward pass, each forward pass counts as a step, though all are one. */
    if (trains && !has_backward) {
        cut.step_first = (double)trace->digest.steps.items[0].first_event;
        cut.before_first = NAN;
    }
    cut.is_in_step = span && span->step == step->number && trains && (oom || is_open);
    return cut;
}

static struct window choose_window(const struct trace *trace, bool is_cut)
{
    const struct step *steps = trace->digest.steps.items;
    int64_t count = (int64_t)trace->digest.steps.count, end = trace->event_count - 1;
    int64_t peak_event = trace->digest.moments[MOMENT_PEAK].event, first = 0, fullest = 0;
    struct window window = {EVENT_BEFORE, end + 1, end, end};

    if (count < 2)
        return window;
    /* A change would miss the part of a forward pass that is older than the trace. */
    if (count > 1 + is_cut && trace->digest.history == HISTORY_PARTIAL &&
        has_older_activations(trace))
        window.first = steps[++first].first_event;
    while (fullest + 1 < count && (fullest < 1 || steps[fullest + 1].first_event <= peak_event))
        fullest++;
    int64_t tail_first = steps[is_cut ? count - 2 : fullest].first_event;
    int64_t tail_last = is_cut || peak_event > steps[fullest].last_event || trace_fatal_oom(trace)
                            ? end
                            : steps[fullest].last_event;
    int64_t opened = smaller(first + OPENING_STEPS, count);
    while (opened < smaller(count, first + MOST_OPENING_STEPS) &&
           steps[opened].last_event - steps[first].first_event < OPENING_EVENTS)
        opened++;
    if (opened < count) {
        window.gap_first = steps[opened].first_event;
        window.gap_last = tail_first - 1;
        window.last = larger(tail_last, window.gap_first - 1);
    }
    return window;
}

/* When the block's tensor is born; NAN if it has none. What was born in a part that is left out,
 * and outlives it, is born as that part ends. Of the blocks older than the trace, those that last,
 * such as weights, come first. */
static double birth_of(const struct block *block, const struct window *window)
{
    int64_t born = block->alloc_event;
    int64_t resumed = born < window->first ? window->first : window->gap_last + 1;

    if (born == EVENT_BEFORE && block->done_event > window->first)
        return EVENT_BEFORE - (double)block->done_event;
    if (born != EVENT_BEFORE && keeps(window, born))
        return (double)born;
    return born < resumed && resumed <= window->last && block->done_event >= resumed
               ? (double)resumed - 0.5
               : NAN;
}

static void add_blocks(struct trace *trace, const struct window *window, struct schedule *schedule)
{
    VEC_RESERVE(&schedule->tensors, (size_t)smaller((int64_t)trace->blocks.count, OPENING_EVENTS));
    VEC_EACH (const struct block, block, &trace->blocks) {
        double born = birth_of(block, window);
        if (block->category == CATEGORY_PARAMETERS)
            ++*map_at(&trace->description.casts, (uint64_t)block->requested_bytes / 2, 0);
        if (isnan(born))
            continue;
        struct tensor tensor = {
            block->requested_bytes,
            born,
            block->done_event == EVENT_NEVER ? NEVER : block->done_event,
            .block = (int32_t)(block - trace->blocks.items),
            .stack = block_origin(trace, block)->python_frames,
            .lane = schedule_lane(schedule, (struct lane){block->pool, block->stream}),
            .layer = NO_LAYER,
            .category = block->category < BUILTIN_CATEGORIES ? block->category : CATEGORY_UNKNOWN,
            .phase = block->phase,
            .op = (uint8_t)block_origin(trace, block)->op,
        };
        if (block->category == CATEGORY_PARAMETERS)
            tensor.layer = (int32_t)larger(
                modules_layer_of(&trace->modules, block_module(trace, block)), NO_LAYER);
        /* Those that keep their time come in order, and the others are merged in. */
        if (born >= 0 && born == block->alloc_event)
            VEC_PUSH(&schedule->tensors, tensor);
        else
            schedule_add(schedule, &tensor, tensor.bytes, born, tensor.dies);
    }
    schedule_settle(schedule);
}

/* An evaluation lasts from its first batch's loading until the next pass that is not its own. */
static void add_rounds(const struct trace *trace, const struct window *window,
                       struct schedule *schedule)
{
    const pass_list *passes = &trace->description.passes;
    double forward_first = NAN;

    VEC_EACH (const struct pass, pass, passes) {
        if (!keeps(window, pass->first))
            continue;
        if (pass->phase == PHASE_FORWARD && pass->purpose == PURPOSE_EVALUATION) {
            double last = pass < VEC_LAST(passes) ? pass[1].first - 1 : NEVER;
            TENSORS_BETWEEN (tensor, schedule, pass->first, last)
                tensor->roles |= IS_EVALUATED;
        } else if (pass->phase == PHASE_FORWARD && isnan(forward_first)) {
            forward_first = pass->first;
        } else if (pass->phase == PHASE_BACKWARD && !isnan(forward_first)) {
            VEC_PUSH(&schedule->rounds,
                     (struct round){forward_first, pass->first, pass->last, NAN, NAN, pass->step});
            forward_first = NAN;
        }
    }
    /* Without any training, the evaluation's batch is the job's. */
    if (!schedule->rounds.count && !schedule->cut.is_in_step)
        VEC_EACH (struct tensor, tensor, &schedule->tensors)
            tensor->roles &= ~(uint32_t)IS_EVALUATED;
}

/* A call's input is among the tensors that are live when it begins: the latest with the size of its
 * result, else the latest that is too large for a mask or a statistic. */
static double find_input(const struct schedule *schedule, const struct call *call, double since)
{
    const struct tensor *result = schedule_born_at(schedule, call->result);
    double latest = NAN, alike = NAN;

    TENSORS_BETWEEN (tensor, schedule, since, call->first - INSTANT) {
        if (!result || tensor->dies < call->first || is_slight(tensor->bytes, result->bytes) ||
            (tensor->roles & (IS_FIXED_TYPE | IS_WEIGHT_CAST)) ||
            (tensor->category != CATEGORY_ACTIVATIONS && tensor->category != CATEGORY_TEMPORARIES))
            continue;
        latest = tensor->born;
        alike = tensor->bytes == result->bytes ? latest : alike;
    }
    return isnan(alike) ? latest : alike;
}

/* Without names, a layer from another file than the first one's may be a mere part of a head. */
static bool is_doubted(const struct modules *modules, const struct layer_call *call)
{
    const char *first = modules->list.items[modules->calls.items->module].type;

    return !modules->are_recorded &&
           strncmp(first, modules->list.items[call->module].type, strcspn(first, ":")) != 0;
}

/* Beside real layers, a repeated block of one convolution is nothing that people would checkpoint
 * or shard. The calls of a step that is cut short count too, as they were about to be
 * differentiated. */
static void add_calls(const struct trace *trace, const struct window *window,
                      struct schedule *schedule)
{
    double open_from = schedule->cut.is_in_step ? schedule->cut.step_first : NEVER;
    struct map products = {0}; /* by layer: the most in one of its calls */
    int64_t most_products = 0;
    const struct round *rounds = schedule->rounds.items;
    uint32_t round = 0;

    VEC_EACH (const struct layer_call, found, &trace->modules.calls) {
        int64_t *most = map_at(&products, (uint64_t)found->layer, 0);
        *most = larger(*most, count_products(schedule, found->first_event, found->last_event));
        most_products = larger(most_products, *most);
    }
    VEC_EACH (const struct layer_call, found, &trace->modules.calls) {
        while (round < schedule->rounds.count && rounds[round].backward_first < found->first_event)
            round++;
        struct call call = {found->first_event,   found->last_event, found->backward_first,
                            found->backward_last, .result = NAN,     .layer = found->layer};
        bool is_in_round = round < schedule->rounds.count &&
                           call.backward_last >= rounds[round].backward_first &&
                           call.backward_first <= rounds[round].backward_last;
        if (!keeps(window, found->first_event) || (!is_in_round && call.first < open_from) ||
            trace->description.passes.items[found->pass - 1].purpose != PURPOSE_TRAINING ||
            (most_products > 1 && *map_at(&products, (uint64_t)found->layer, 0) == 1 &&
             (is_in_round || found < VEC_LAST(&trace->modules.calls))))
            continue;
        const struct call *before =
            schedule->calls.count && VEC_LAST(&schedule->calls)->round == round
                ? VEC_LAST(&schedule->calls)
                : NULL;
        double since = is_in_round ? rounds[round].forward_first : open_from;
        call.round = round;
        call.is_doubted = is_doubted(&trace->modules, found);
        if (found->result >= 0)
            call.result = trace->blocks.items[found->result].alloc_event;
        if (before && !isnan(before->result) &&
            schedule_next_birth(schedule, before->last + INSTANT) >= call.first)
            call.input = before->result;
        else
            call.input = find_input(schedule, &call, before ? before->first : since);
        VEC_PUSH(&schedule->calls, call);
    }
    map_release(&products);
}

/* A loss in chunks checkpoints each chunk, so its frames do not show that the layers are
 * checkpointed. A recomputation after backward has left the loss does. */
static void infer_checkpoints(struct schedule *schedule)
{
    if (schedule->rounds.count && !schedule->cut.is_in_step &&
        job_uses(&schedule->job, USES_CHUNKED_LOSS))
        schedule->job.uses &= ~(uint32_t)USES_CHECKPOINTS;
    VEC_EACH (const struct round, round, &schedule->rounds)
        TENSORS_BETWEEN (tensor, schedule, fmax(round->backward_first, round->loss_last),
                         round->backward_last)
            schedule->job.uses |= tensor->phase == PHASE_RECOMPUTE ? USES_CHECKPOINTS : 0;
}

void tensors_describe(struct trace *trace)
{
    struct schedule *schedule = &trace->description.schedule;

    schedule->cut = find_cut(trace);
    struct window window = choose_window(trace, schedule->cut.is_in_step);

    schedule->peak = (double)trace->digest.moments[MOMENT_PEAK].event;
    if (schedule->peak < (double)window.first)
        schedule->peak = (double)trace->digest.steps.items[1].peak_event;
    add_blocks(trace, &window, schedule);
    add_rounds(trace, &window, schedule);
    tensors_take_recorded(schedule, trace);
    roles_infer_forward(schedule, trace);
    add_calls(trace, &window, schedule);
    roles_infer_weights(schedule, trace);
    roles_infer_backward(schedule, trace);
    roles_infer_growth(schedule, trace);
    infer_checkpoints(schedule);
}
