/* From a trace to its schedule. Steps repeat themselves, so a long trace gives only its opening
 * steps, in which the cache settles, and the one that holds its peak. */
#include "analysis/predict/plan/stages.h"
#include "analysis/replay/moment.h"
#include "base/text.h"
#include "model/snapshot.h"

/* The state appears in the first step, is first held during the second, and the third shows what
 * that did to the cache. Further steps are kept while a replay stays at a few milliseconds. */
enum { OPENING_STEPS = 3, MOST_OPENING_STEPS = 32, OPENING_EVENTS = 45000 };
/* Without gradients a forward pass holds a handful of tensors; with them, some for each layer. */
enum { LEAST_SAVED_TENSORS = 16 };

/* The events that are kept: from `first` to `last`, but for those in the gap, which may be empty.
 */
struct window {
    int64_t first, gap_first, gap_last, last;
};

static bool keeps(const struct window *window, int64_t event)
{
    return event >= window->first && event <= window->last &&
           (event < window->gap_first || event > window->gap_last);
}

static bool has_backward(const struct trace *trace)
{
    VEC_EACH (const struct span, span, &trace->spans)
        if (span->phase == PHASE_BACKWARD)
            return true;
    return false;
}

static size_t count_activations(const struct trace *trace, int64_t born_from, int64_t born_to,
                                int64_t live_at)
{
    size_t count = 0;

    VEC_EACH (const struct block, block, &trace->blocks)
        count += block->category == CATEGORY_ACTIVATIONS && block->alloc_event >= born_from &&
                 block->alloc_event <= born_to && block_is_live(block, live_at);
    return count;
}

/* Whether the recording ends within a step of training. */
static bool find_cut(const struct trace *trace, uint32_t uses, struct cut *cut)
{
    const struct segment_event *oom = workload_fatal_oom(trace);
    int64_t last_event = oom ? oom->event : trace->event_count - 1;
    const struct span *span = span_at_event(trace, last_event);

    *cut = (struct cut){.time = (double)last_event, .refused_bytes = oom ? oom->size_bytes : 0};
    if (!span || !span->step || (size_t)span->step != trace->digest.steps.count)
        return false;
    int64_t first_event = VEC_LAST(&trace->digest.steps)->first_event;
    bool holds_graph =
        count_activations(trace, first_event, last_event, last_event) >= LEAST_SAVED_TENSORS;
    cut->step_first = (double)first_event;
    cut->phase = span->phase;
    if (has_backward(trace))
        return oom || (holds_graph && span->phase != PHASE_BETWEEN);
    return span->step == 1 && holds_graph && !(uses & USES_GENERATE);
}

static struct window choose_window(const struct trace *trace, bool is_brief, bool is_cut)
{
    const struct step *steps = trace->digest.steps.items;
    int64_t count = (int64_t)trace->digest.steps.count, end = trace->event_count - 1;
    int64_t peak_event = trace->digest.moments[MOMENT_PEAK].event, first = 0, fullest = 0;
    struct window window = {EVENT_BEFORE, end + 1, end, end};

    if (count < 2)
        return window;
    /* A change would miss the part of a forward pass that is older than the trace. */
    if (count > 1 + is_cut && trace->digest.history == HISTORY_PARTIAL &&
        count_activations(trace, EVENT_BEFORE, EVENT_BEFORE, EVENT_BEFORE))
        window.first = steps[++first].first_event;
    while (fullest + 1 < count && (fullest < 1 || steps[fullest + 1].first_event <= peak_event))
        fullest++;
    int64_t tail_first = steps[is_cut ? count - 2 : fullest].first_event;
    int64_t tail_last =
        is_cut || peak_event > steps[fullest].last_event || workload_fatal_oom(trace)
            ? end
            : steps[fullest].last_event;
    if (is_brief)
        return (struct window){tail_first, end + 1, end, tail_last};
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

/* 0 for a type that is no floating point. */
static uint8_t width_of(const char *type)
{
    if (same_string(type, "float16") || same_string(type, "bfloat16"))
        return 2;
    return same_string(type, "float32") ? 4 : 0;
}

static void apply_name(const struct tensor_kind *kind, struct tensor *tensor,
                       struct job_facts *facts)
{
    const struct name *name = &kind->name;
    const int64_t *sizes = kind->shape.sizes;
    int rank = kind->shape.rank;

    tensor->width = width_of(name->dtype);
    tensor->roles |= name->dtype && !tensor->width ? IS_FIXED_TYPE : 0;
    tensor->roles |= name->role == ROLE_MASTER ? IS_MASTER : 0;
    facts->has_frozen_weights |= name->role == ROLE_FROZEN;
    if (name->role == ROLE_SAVED && same_string(name->op, "Softmax"))
        tensor->op = OP_SOFTMAX;
    if (name->role == ROLE_INPUT && rank > 1 && !facts->batch_size)
        facts->batch_size = sizes[0];
    else if (name->role == ROLE_SAVED && rank > 2 && sizes[0] == 1 && facts->batch_size > 1)
        tensor->roles |= IS_UNBATCHED;
    else if (name->role == ROLE_PARAMETER && rank == 2 && sizes[0] > 0 && sizes[1] > 0)
        tensor->adapter_share = 1 / (float)sizes[0] + 1 / (float)sizes[1];
}

static void add_block(const struct trace *trace, const struct block *block, double born,
                      const struct operators *operators, struct schedule *schedule)
{
    struct tensor tensor = {
        .stack = operators->python_stack[block->stack],
        .lane = schedule_lane(schedule, (struct lane){block->pool, block->stream}),
        .layer = NO_LAYER,
        .category = block->category < BUILTIN_CATEGORIES ? block->category : CATEGORY_UNKNOWN,
        .phase = block->phase,
        .op = (uint8_t)operator_of(operators, block->stack),
    };

    if (block->category == CATEGORY_PARAMETERS && trace->modules.of_block)
        tensor.layer = (int32_t)larger(
            modules_layer_of(&trace->modules, trace->modules.of_block[block - trace->blocks.items]),
            NO_LAYER);
    apply_name(block_kind(trace, block), &tensor, &schedule->facts);
    schedule->facts.has_private_pools |= block->pool > 0;
    schedule->facts.has_stacks |= block->stack != STACK_EMPTY;
    schedule_add(schedule, &tensor, block->requested_bytes, born,
                 block->done_event == EVENT_NEVER ? NEVER : block->done_event);
}

/* What was born in a part that is left out, and outlives it, is born as that part ends. Of the
 * blocks older than the trace, those that last, such as weights, come first. */
static void add_blocks(const struct trace *trace, const struct window *window,
                       const struct operators *operators, struct schedule *schedule)
{
    VEC_EACH (const struct block, block, &trace->blocks) {
        int64_t born = block->alloc_event;
        int64_t resumed = born < window->first ? window->first : window->gap_last + 1;
        if (born == EVENT_BEFORE && block->done_event > window->first)
            add_block(trace, block, EVENT_BEFORE - (double)block->done_event, operators, schedule);
        else if (born != EVENT_BEFORE && keeps(window, born))
            add_block(trace, block, (double)born, operators, schedule);
        else if (born < resumed && resumed <= window->last && block->done_event >= resumed)
            add_block(trace, block, (double)resumed - 0.5, operators, schedule);
    }
    schedule_settle(schedule);
}

static void add_rounds(const struct trace *trace, const struct window *window,
                       struct schedule *schedule)
{
    double forward_first = NAN;
    int32_t backward_pass = 0;

    VEC_EACH (const struct span, span, &trace->spans) {
        bool is_backward = span->phase == PHASE_BACKWARD || span->phase == PHASE_RECOMPUTE;
        if (!keeps(window, span->first_event))
            continue;
        schedule->facts.is_checkpointed |= span->phase == PHASE_RECOMPUTE;
        if (span->phase == PHASE_FORWARD && isnan(forward_first)) {
            forward_first = span->first_event;
        } else if (is_backward && schedule->rounds.count && span->pass == backward_pass) {
            VEC_LAST(&schedule->rounds)->backward_last = span->last_event;
        } else if (is_backward && !isnan(forward_first)) {
            VEC_PUSH(&schedule->rounds, (struct round){forward_first, span->first_event,
                                                       span->last_event, span->step});
            backward_pass = span->pass;
            forward_first = NAN;
        }
    }
}

/* Of what is live when the call begins, the latest with the size of its result, else the latest
 * that could be more than a mask or a statistic. */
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

/* `open_from` begins the step that is cut short, whose calls may yet be differentiated. */
static void add_calls(const struct trace *trace, const struct window *window, double open_from,
                      struct schedule *schedule)
{
    size_t round = 0;

    VEC_EACH (const struct layer_call, found, &trace->modules.calls) {
        struct call call = {found->first_event,   found->last_event, found->backward_first,
                            found->backward_last, .result = NAN,     .layer = found->layer};
        while (round < schedule->rounds.count &&
               schedule->rounds.items[round].backward_first < call.first)
            round++;
        bool is_in_round = round < schedule->rounds.count &&
                           call.backward_last >= schedule->rounds.items[round].backward_first &&
                           call.backward_first <= schedule->rounds.items[round].backward_last;
        if (!keeps(window, found->first_event) || (!is_in_round && call.first < open_from))
            continue;
        bool follows = schedule->calls.count && VEC_LAST(&schedule->calls)->round == round;
        struct call before = follows ? *VEC_LAST(&schedule->calls) : call;
        double since = follows       ? before.first
                       : is_in_round ? schedule->rounds.items[round].forward_first
                                     : open_from;
        call.round = (uint32_t)round;
        if (found->result >= 0)
            call.result = trace->blocks.items[found->result].alloc_event;
        call.input = follows && !isnan(before.result) &&
                             schedule_from(schedule, before.last + INSTANT) ==
                                 schedule_from(schedule, call.first)
                         ? before.result
                         : find_input(schedule, &call, since);
        VEC_PUSH(&schedule->calls, call);
    }
    schedule->facts.layer_count = trace->modules.layer_count;
}

static void add_empties(const struct trace *trace, const struct window *window,
                        struct schedule *schedule)
{
    struct workload workload;
    bool has_releases = false, is_due = false;

    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        has_releases |= segment_event_change(event) < 0 && keeps(window, event->event);
    if (!has_releases)
        return;
    workload_of_trace(trace, &workload);
    VEC_EACH (const struct demand, demand, &workload.demands) {
        is_due |= demand->kind == DEMAND_EMPTY;
        if (!is_due || demand->kind != DEMAND_ALLOCATE)
            continue;
        if (keeps(window, workload.requests.items[demand->index].event))
            VEC_PUSH(&schedule->empties, workload.requests.items[demand->index].event);
        is_due = false;
    }
    workload_release(&workload);
}

/* Whether the optimizer made its state in the only step, so that no pass ran beside it. */
static bool lacks_second_step(const struct trace *trace, const struct schedule *schedule)
{
    if (trace->digest.steps.count != 1 || !schedule->rounds.count)
        return false;
    TENSORS_BETWEEN (tensor, schedule, schedule->rounds.items[0].forward_first, NEVER)
        if (tensor->category == CATEGORY_OPTIMIZER_STATE)
            return true;
    return false;
}

static void complete(const struct trace *trace, const struct cut *cut, bool is_cut,
                     struct schedule *schedule)
{
    const struct step *steps = trace->digest.steps.items;
    size_t count = trace->digest.steps.count;

    if (is_cut && count == 1) {
        double end = first_step_finish(schedule, cut);
        roles_mark_backward(schedule);
        step_repeat(schedule, cut->step_first, end + 1);
        return;
    }
    roles_mark_backward(schedule);
    if (is_cut) {
        step_repeat(schedule, (double)steps[count - 2].first_event, cut->step_first);
        schedule->facts.completion = COMPLETION_REPEATED;
    } else if (cut->refused_bytes) {
        schedule_add(schedule,
                     &(struct tensor){.lane = schedule_lane(schedule, (struct lane){0}),
                                      .category = CATEGORY_TEMPORARIES,
                                      .phase = (uint8_t)(count ? cut->phase : PHASE_SETUP)},
                     cut->refused_bytes, cut->time, NEVER);
        schedule_settle(schedule);
        schedule->facts.completion = COMPLETION_LOWER_BOUND;
    } else if (lacks_second_step(trace, schedule)) {
        step_repeat(schedule, (double)steps[0].first_event, cut->time + 1);
        schedule->facts.completion = COMPLETION_REPEATED;
    }
}

void schedule_of_trace(const struct trace *trace, bool is_brief, struct schedule *out)
{
    struct operators operators;
    struct cut cut;

    operators_init(&operators, trace);
    bool is_cut = find_cut(trace, operators.uses, &cut);
    struct window window = choose_window(trace, is_brief, is_cut);

    *out = (struct schedule){
        .facts = {.uses = operators.uses,
                  .has_names = trace->snapshot->names.modules.count > 0,
                  .skips_steps = window.gap_first < trace->event_count},
        .conf = conf_recorded(trace),
        .oldest_first = workload_prefers_oldest(trace),
    };
    add_blocks(trace, &window, &operators, out);
    add_rounds(trace, &window, out);
    roles_mark_forward(out, &operators);
    add_calls(trace, &window, is_cut ? cut.step_first : NEVER, out);
    if (!is_brief)
        add_empties(trace, &window, out);
    complete(trace, &cut, is_cut, out);
    operators_release(&operators);
}
