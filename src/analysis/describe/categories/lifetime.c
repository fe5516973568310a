/* Places one block's birth and death among the passes. */
#include "analysis/describe/categories/rules.h"

/* A stack missing from the allocation may stand with the block's free (context="alloc") or in the
 * final state (context="state"). */
static uint32_t birth_stack(const struct passes *passes, const struct block *block)
{
    const struct trace *trace = passes->trace;

    if (block->stack != STACK_EMPTY || passes->has_free_stacks)
        return block->stack;
    if (passes->has_stacks)
        return block->alloc_event == EVENT_BEFORE ? block_free_stack(trace, block) : STACK_EMPTY;
    if (block->free_event != EVENT_NEVER)
        return STACK_EMPTY;
    const struct dumped_block *all = trace->dumped_blocks.items;
    VEC_BISECT(i, &trace->dumped_blocks, all[i].dump || all[i].address >= block->address);
    bool is_dumped =
        i < trace->dumped_blocks.count && !all[i].dump && all[i].address == block->address;
    return is_dumped ? (uint32_t)all[i].stack : STACK_EMPTY;
}

static void place_among_passes(struct lifetime *lifetime)
{
    const pass_list *list = &lifetime->passes->list;
    int32_t birth = lifetime->birth;
    size_t begun = passes_begun(list, birth);

    lifetime->pass_end = -1;
    lifetime->next_forward = lifetime->next_backward = EVENT_NEVER;
    if (begun < list->count) {
        const struct pass *after = lifetime->after = &list->items[begun];
        lifetime->next_forward = after->phase == PHASE_FORWARD ? after->first : after->next_forward;
        lifetime->next_backward =
            after->phase == PHASE_BACKWARD ? after->first : after->next_backward;
    }
    if (begun && birth <= list->items[begun - 1].last) {
        lifetime->pass = &list->items[--begun];
        lifetime->pass_end = lifetime->pass->last;
        lifetime->born = lifetime->pass->phase;
    }
    lifetime->before = begun ? &list->items[begun - 1] : NULL;
}

struct lifetime lifetime_of(const struct passes *passes, struct block *block)
{
    struct lifetime lifetime = {passes, block, block->alloc_event, block->free_event,
                                .stack = birth_stack(passes, block)};
    const struct stack_facts *facts = &passes->facts[lifetime.stack];
    bool is_familiar = facts->traits & FAMILIAR_TRAITS;
    bool is_plain = facts->phase == PHASE_BETWEEN || facts->phase == PHASE_SETUP;

    lifetime.traits = facts->traits;
    lifetime.free_stack =
        passes->has_free_stacks ? block_free_stack(passes->trace, block) : STACK_EMPTY;
    place_among_passes(&lifetime);
    /* Setup code and other threads may run while a pass lasts, and are no part of it. */
    bool stack_decides =
        lifetime.pass ? facts->phase == PHASE_SETUP || (is_plain && facts->thread == THREAD_SIDE)
                      : is_plain || !passes->has_stacks;
    if (is_familiar && (stack_decides || lifetime.birth == EVENT_BEFORE))
        lifetime.born = facts->phase;
    else if (lifetime.born == PHASE_BACKWARD &&
             (facts->phase == PHASE_RECOMPUTE || pass_at(&passes->recomputes, lifetime.birth)))
        lifetime.born = PHASE_RECOMPUTE;
    else if (!lifetime.pass && lifetime.birth != EVENT_BEFORE &&
             (passes->has_stacks || passes->has_backward))
        lifetime.born = PHASE_BETWEEN;
    /* An older block may belong to the pass that the trace begins in. */
    if (lifetime.birth == EVENT_BEFORE && pass_is(lifetime.after, phase_of_pass(lifetime.born)) &&
        lifetime.death <= lifetime.after->last)
        lifetime.pass_end = lifetime.after->last;
    return lifetime;
}

enum phase lifetime_death_phase(const struct lifetime *lifetime)
{
    if (lifetime->death == EVENT_NEVER)
        return PHASE_UNKNOWN;
    const struct pass *pass = pass_at(&lifetime->passes->list, lifetime->death);
    return pass ? pass->phase : PHASE_BETWEEN;
}

bool lifetime_is_lasting(const struct lifetime *lifetime)
{
    if (lifetime->death == EVENT_NEVER)
        return true;
    if (!lifetime->after || lifetime->death < lifetime->after->first)
        return false;
    if (lifetime->death > lifetime->passes->last_event && !lifetime->before)
        return true;
    const struct pass *backward = pass_at(&lifetime->passes->list, lifetime->next_backward);
    return backward && lifetime->death >= backward->next_backward;
}
