/* Steps and spans, as people would count them.
 *
 * A round is the passes up to an optimizer step or, where the trace shows none, up to a backward
 * pass; without any backward pass, each forward pass is one. A step is a round, or the rounds that
 * alternate in one iteration, as a GAN's do. It begins with the loading of its batch. */
#include "analysis/describe/passes/passes.h"

struct step_round {
    size_t first_pass;
    uint32_t caller; /* of its first forward pass that was differentiated */
    bool is_complete;
};

typedef VEC(struct step_round) round_list;

static enum phase closing_phase(const struct passes *passes)
{
    /* An optimizer that allocates only its state shows in the first step alone. */
    size_t steps = 0, backward_since = 0, backward_before = 0;

    VEC_EACH (const struct pass, pass, &passes->list) {
        backward_since += pass->phase == PHASE_BACKWARD;
        if (pass->phase == PHASE_OPTIMIZER && backward_since) {
            steps++;
            backward_before += backward_since;
            backward_since = 0;
        }
    }
    if (steps && (passes->has_annotated_steps || steps > 1 || backward_since <= backward_before))
        return PHASE_OPTIMIZER;
    return passes->has_backward ? PHASE_BACKWARD : PHASE_FORWARD;
}

static void find_rounds(const struct passes *passes, round_list *rounds)
{
    enum phase closing = closing_phase(passes);

    for (size_t i = 0; i < passes->list.count; i++) {
        const struct pass *pass = &passes->list.items[i];
        /* Older DeepSpeed steps once during set-up, to make the optimizer's state. */
        if (!rounds->count && pass->phase == PHASE_OPTIMIZER && passes->has_backward &&
            passes->is_whole)
            continue;
        if (!rounds->count || (VEC_LAST(rounds)->is_complete &&
                               (pass->phase == PHASE_FORWARD || closing == PHASE_OPTIMIZER)))
            VEC_PUSH(rounds, (struct step_round){.first_pass = i});
        struct step_round *round = VEC_LAST(rounds);
        if (!round->caller && pass->is_differentiated)
            round->caller = pass->caller;
        round->is_complete |= pass->phase == closing;
    }
}

static bool alternates(const round_list *rounds, size_t opening, size_t index)
{
    const struct step_round *all = rounds->items;
    uint32_t caller = all[index].caller;

    if (!caller || !all[opening].caller || caller == all[opening].caller || index != opening + 1)
        return false;
    return (index + 1 < rounds->count && all[index + 1].caller == all[opening].caller) ||
           (index >= 2 && all[index - 2].caller == caller);
}

/* Forward passes after the last step are an evaluation, unless they are a step cut short. */
static bool is_evaluation(const struct passes *passes, const round_list *rounds, size_t index)
{
    const struct step_round *round = &rounds->items[index];

    if (round->is_complete || index == 0)
        return false;
    for (size_t i = round->first_pass; i < passes->list.count; i++) {
        const struct pass *pass = &passes->list.items[i];
        if (pass->phase != PHASE_FORWARD || pass->caller == round[-1].caller)
            return false;
    }
    return true;
}

static int32_t start_of_round(const struct passes *passes, const struct step_round *round)
{
    const struct pass *pass = &passes->list.items[round->first_pass];
    int32_t start = pass->first, floor = round->first_pass ? pass[-1].last + 1 : 0;

    for (int32_t event = start - 1; event >= floor; event--) {
        const struct block *block = block_born_at(passes->trace, event);
        if (block && block->category == CATEGORY_INPUTS)
            start = event;
        else if (block && block->category != CATEGORY_TEMPORARIES)
            break;
    }
    /* The segment that a block needs is reserved just before it. */
    while (start > floor && !action_is_about_block(passes->trace->events.items[start - 1].action))
        start--;
    return start;
}

/* Gives the events after the last span, up to `last`, to the phase and to the step that is open.
 * What comes before all passes and steps of a whole trace is its set-up. */
static void add_span(struct trace *trace, int32_t last, enum phase phase, int32_t pass)
{
    const struct digest *digest = &trace->digest;
    int32_t first = trace->spans.count ? VEC_LAST(&trace->spans)->last_event + 1 : 0;
    bool in_step = digest->steps.count && VEC_LAST(&digest->steps)->last_event >= first;
    bool is_setup = !first && !pass && !in_step && digest->history == HISTORY_WHOLE;

    if (first <= last)
        VEC_PUSH(&trace->spans,
                 (struct span){first, last, in_step ? (int32_t)digest->steps.count : 0, pass,
                               is_setup ? PHASE_SETUP : phase});
}

/* Ends the step that is open, and begins the next unless only an evaluation is left. False if the
 * open step would have no events, and so goes on. */
static bool begin_step(struct trace *trace, int32_t start, bool only_evaluates)
{
    struct digest *digest = &trace->digest;
    struct step step = {.number = (int64_t)digest->steps.count + 1,
                        .first_event = start,
                        .last_event = (int64_t)trace->events.count - 1};

    if (digest->steps.count && start <= VEC_LAST(&digest->steps)->first_event)
        return false;
    add_span(trace, start - 1, PHASE_BETWEEN, 0);
    if (digest->steps.count)
        VEC_LAST(&digest->steps)->last_event = start - 1;
    if (!only_evaluates && start <= step.last_event)
        VEC_PUSH(&digest->steps, step);
    return true;
}

static void add_spans_of_pass(struct trace *trace, const struct passes *passes, struct pass *pass)
{
    const pass_list *recomputes = &passes->recomputes;
    int32_t number = (int32_t)(pass - passes->list.items) + 1;
    bool leads_to_backward = pass->phase == PHASE_FORWARD &&
                             pass->next_backward < pass->next_forward &&
                             pass[1].phase == PHASE_BACKWARD;

    add_span(trace, pass->first - 1, PHASE_BETWEEN, 0);
    for (size_t i = passes_begun(recomputes, pass->first - 1);
         i < recomputes->count && recomputes->items[i].first <= pass->last; i++) {
        add_span(trace, recomputes->items[i].first - 1, pass->phase, number);
        add_span(trace, recomputes->items[i].last, PHASE_RECOMPUTE, number);
    }
    /* To people, the loss is part of the forward pass. */
    pass->end = leads_to_backward ? pass->next_backward - 1 : pass->last;
    add_span(trace, pass->end, pass->phase, number);
    pass->step = trace->spans.count ? VEC_LAST(&trace->spans)->step : 0;
}

void steps_derive(struct trace *trace, struct passes *passes)
{
    round_list rounds = {0};
    size_t round = 0, opening = 0, span = 0;

    trace->spans.count = trace->digest.steps.count = 0;
    find_rounds(passes, &rounds);
    for (size_t i = 0; i < passes->list.count; i++) {
        if (round < rounds.count && rounds.items[round].first_pass == i) {
            if (!alternates(&rounds, opening, round) &&
                begin_step(trace, start_of_round(passes, &rounds.items[round]),
                           is_evaluation(passes, &rounds, round)))
                opening = round;
            round++;
        }
        add_spans_of_pass(trace, passes, &passes->list.items[i]);
    }
    if (passes->list.count)
        add_span(trace, (int32_t)trace->events.count - 1, PHASE_BETWEEN, 0);
    VEC_EACH (struct block, block, &trace->blocks) {
        bool has_span = block->alloc_event != EVENT_BEFORE && trace->spans.count;
        while (has_span && trace->spans.items[span].last_event < block->alloc_event)
            span++;
        block->phase = (uint8_t)(has_span ? trace->spans.items[span].phase : PHASE_UNKNOWN);
        block->step = has_span ? trace->spans.items[span].step : 0;
    }
    VEC_RELEASE(&rounds);
}
