/* Between two forward passes, plain code both uses the last result and loads the next batch, and
 * one block's lifetime does not tell which it is for. The other blocks of its stack do. A line that
 * loads batches also runs where no forward pass came just before, and a line that handles results
 * also runs where none follows. */
#include "analysis/describe/categories/rules.h"

enum { PILE_GAPS = 3 }; /* a loop's last two rounds may both leave a block without leaking */

/* A call stack or, in a trace without any, a size; and what its blocks do over the whole trace. */
struct origin {
    bool loads_batches, handles_results;
    int gaps_with_kept_blocks; /* between passes, in which it made a block that is never freed */
    const struct pass *last_gap;
};

static uint64_t origin_key(const struct lifetime *lifetime)
{
    const struct block *block = lifetime->block;

    return lifetime->passes->has_stacks ? block->stack : (uint64_t)block->requested_bytes;
}

static void note(struct origin *origin, const struct lifetime *lifetime)
{
    bool follows_forward = pass_is(lifetime->before, PHASE_FORWARD);
    bool precedes_forward = pass_is(lifetime->after, PHASE_FORWARD);

    /* What came before a partial trace is not known. */
    if (lifetime->born != PHASE_BETWEEN || (!lifetime->before && !lifetime->passes->is_whole))
        return;
    if (precedes_forward && !follows_forward && lifetime->death >= lifetime->after->first)
        origin->loads_batches = true;
    origin->handles_results |= follows_forward && !precedes_forward;
    if (lifetime->before != origin->last_gap && lifetime->death == EVENT_NEVER) {
        origin->last_gap = lifetime->before;
        origin->gaps_with_kept_blocks++;
    }
}

static bool is_kept_for_backward(const struct lifetime *lifetime, const struct origin *origin,
                                 bool ends_in_graph)
{
    if (ends_in_graph && !lifetime->after)
        return passes_leave(lifetime->passes, lifetime->block);
    if (lifetime->born == PHASE_UNKNOWN)
        return lifetime_death_phase(lifetime) == PHASE_BACKWARD;
    if (!lifetime->before || lifetime->before->phase != PHASE_FORWARD)
        return lifetime->birth == EVENT_BEFORE && pass_is(lifetime->after, PHASE_BACKWARD) &&
               lifetime_death_phase(lifetime) == PHASE_BACKWARD;
    if (pass_is(lifetime->after, PHASE_BACKWARD))
        return lifetime->death >= lifetime->after->first;
    return lifetime->before->is_differentiated &&
           lifetime_death_phase(lifetime) == PHASE_BACKWARD && !origin->loads_batches;
}

static bool feeds_forward(const struct lifetime *lifetime, const struct origin *origin)
{
    if (pass_is(lifetime->before, PHASE_FORWARD) && origin->handles_results &&
        !origin->loads_batches)
        return false;
    if (lifetime->next_forward == EVENT_NEVER)
        return lifetime->death == EVENT_NEVER && origin->loads_batches;
    return lifetime->death >= lifetime->next_forward;
}

static enum rule_number rule_of(const struct lifetime *lifetime, const struct origin *origin,
                                bool ends_in_graph)
{
    bool is_plain = lifetime->born == PHASE_BETWEEN, is_kept = lifetime->death == EVENT_NEVER;

    if ((is_plain || lifetime->born == PHASE_UNKNOWN) &&
        is_kept_for_backward(lifetime, origin, ends_in_graph))
        return RULE_kept_for_backward;
    if (is_plain && is_kept && origin->gaps_with_kept_blocks >= PILE_GAPS)
        return RULE_piles_up;
    if (is_plain && feeds_forward(lifetime, origin))
        return RULE_feeds_forward;
    if (lifetime->born != PHASE_UNKNOWN)
        return !is_kept || lifetime->before ? RULE_short_lived : RULE_none;
    bool dies_in_first_forward =
        pass_is(lifetime->after, PHASE_FORWARD) &&
        pass_at(&lifetime->passes->list, lifetime->death) == lifetime->after;
    return lifetime->birth == EVENT_BEFORE && dies_in_first_forward ? RULE_short_lived : RULE_none;
}

void label_plain_code(struct labeller *labeller)
{
    VEC(struct origin) origins = {0};
    struct map places = {0};
    bool ends_in_graph = purposes_await_backward(labeller->passes);

    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled)
        note(VEC_FOR_KEY(&origins, &places, origin_key(lifetime), (struct origin){0}), lifetime);
    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled) {
        const struct origin *origin =
            VEC_FOR_KEY(&origins, &places, origin_key(lifetime), (struct origin){0});
        rule_label(lifetime->block, rule_of(lifetime, origin, ends_in_graph));
    }
    VEC_RELEASE(&origins);
    map_release(&places);
}
