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
    if (steps && (passes->optimizer_name || steps > 1 || backward_since <= backward_before))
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
            passes->trace->digest.history == HISTORY_WHOLE)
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

static void find_steps(struct trace *trace, const struct passes *passes)
{
    struct digest *digest = &trace->digest;
    round_list rounds = {0};
    size_t opening = 0;

    find_rounds(passes, &rounds);
    for (size_t i = 0; i < rounds.count; i++) {
        if (i && alternates(&rounds, opening, i))
            continue;
        int32_t start = start_of_round(passes, &rounds.items[i]);
        if (digest->steps.count && start <= VEC_LAST(&digest->steps)->first_event)
            continue;
        if (digest->steps.count)
            VEC_LAST(&digest->steps)->last_event = start - 1;
        if (is_evaluation(passes, &rounds, i) || start >= (int32_t)trace->events.count)
            break;
        struct step step = {.number = (int64_t)digest->steps.count + 1,
                            .first_event = start,
                            .last_event = (int64_t)trace->events.count - 1};
        VEC_PUSH(&digest->steps, step);
        opening = i;
    }
    VEC_RELEASE(&rounds);
}

struct span_writer {
    struct trace *trace;
    int32_t next_event;
    size_t step; /* the first that does not end before `next_event` */
};

/* Gives the phase to the events up to `last`, split where steps begin and end. */
static void write_span(struct span_writer *writer, int32_t last, enum phase phase, int32_t pass)
{
    struct trace *trace = writer->trace;

    while (writer->next_event <= last) {
        struct span span = {writer->next_event, last, 0, pass, phase};
        if (writer->step < trace->digest.steps.count) {
            const struct step *step = &trace->digest.steps.items[writer->step];
            bool inside = span.first_event >= step->first_event;
            int32_t boundary = (int32_t)(inside ? step->last_event : step->first_event - 1);
            span.step = inside ? (int32_t)step->number : 0;
            span.last_event = boundary < last ? boundary : last;
            writer->step += inside && boundary <= last;
        }
        if (span.step && phase == PHASE_SETUP)
            span.phase = PHASE_BETWEEN;
        VEC_PUSH(&trace->spans, span);
        writer->next_event = span.last_event + 1;
    }
}

static void find_spans(struct trace *trace, struct passes *passes)
{
    struct span_writer writer = {.trace = trace};
    int32_t last_event = (int32_t)trace->events.count - 1, number = 0;
    enum phase gap = trace->digest.history == HISTORY_WHOLE ? PHASE_SETUP : PHASE_BETWEEN;
    size_t recompute = 0;

    VEC_EACH (struct pass, pass, &passes->list) {
        bool leads_to_backward = pass->phase == PHASE_FORWARD &&
                                 pass->next_backward < pass->next_forward &&
                                 pass[1].phase == PHASE_BACKWARD;
        write_span(&writer, pass->first - 1, gap, 0);
        gap = PHASE_BETWEEN;
        number++;
        for (; recompute < passes->recomputes.count; recompute++) {
            const struct pass *inner = &passes->recomputes.items[recompute];
            if (inner->first > pass->last)
                break;
            write_span(&writer, inner->first - 1, pass->phase, number);
            write_span(&writer, inner->last, PHASE_RECOMPUTE, number);
        }
        /* To people, the loss is part of the forward pass. */
        pass->end = leads_to_backward ? pass->next_backward - 1 : pass->last;
        write_span(&writer, pass->end, pass->phase, number);
        pass->step = trace->spans.count ? VEC_LAST(&trace->spans)->step : 0;
    }
    if (number)
        write_span(&writer, last_event, PHASE_BETWEEN, 0);
}

void steps_derive(struct trace *trace, struct passes *passes)
{
    size_t at = 0;

    trace->spans.count = trace->digest.steps.count = 0;
    find_steps(trace, passes);
    find_spans(trace, passes);
    VEC_EACH (struct block, block, &trace->blocks) {
        block->phase = PHASE_UNKNOWN;
        block->step = 0;
        if (block->alloc_event == EVENT_BEFORE || !trace->spans.count)
            continue;
        while (trace->spans.items[at].last_event < block->alloc_event)
            at++;
        block->phase = (uint8_t)trace->spans.items[at].phase;
        block->step = trace->spans.items[at].step;
    }
}
