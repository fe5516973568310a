/* Places one block's birth and death among the passes. */
#include "analysis/categories/rules.h"

uint32_t life_free_stack(const struct life *life)
{
    const struct trace *trace = life->labeller->trace;
    int32_t event = life->block->free_event;

    if (event == EVENT_NEVER || event == EVENT_BEFORE || !block_freed_at(trace, event))
        return STACK_EMPTY;
    return trace->events.items[event].stack;
}

static int compare_with_dumped(const void *key, const void *item)
{
    const struct block *block = key;
    const struct dumped_block *dumped = item;

    return dumped->dump ? COMPARE(0, dumped->dump) : COMPARE(block->address, dumped->address);
}

/* A stack missing from the allocation may stand with the block's free (context="alloc") or in the
 * final state (context="state"). */
static uint32_t birth_stack(const struct life *life)
{
    const struct trace *trace = life->labeller->trace;
    const struct passes *passes = life->labeller->passes;
    const struct block *block = life->block;

    if (block->stack != STACK_EMPTY || passes->has_free_stacks)
        return block->stack;
    if (passes->has_stacks)
        return block->alloc_event == EVENT_BEFORE ? life_free_stack(life) : STACK_EMPTY;
    if (block->free_event != EVENT_NEVER || !trace->dumped_blocks.count)
        return STACK_EMPTY;
    const struct dumped_block *dumped =
        bsearch(block, trace->dumped_blocks.items, trace->dumped_blocks.count, sizeof *dumped,
                compare_with_dumped);
    return dumped ? (uint32_t)dumped->stack : STACK_EMPTY;
}

static void place_among_passes(struct labeller *labeller, struct life *life)
{
    const pass_list *list = &labeller->passes->list;
    int32_t birth = life->block->alloc_event;
    size_t begun = passes_begun_near(list, birth, &labeller->passes_begun);

    if (begun < list->count) {
        const struct pass *after = life->after = &list->items[begun];
        life->next_forward = after->phase == PHASE_FORWARD ? after->first : after->next_forward;
        life->next_backward = after->phase == PHASE_BACKWARD ? after->first : after->next_backward;
    }
    if (begun && birth <= list->items[begun - 1].last) {
        life->pass = &list->items[--begun];
        life->pass_end = life->run_end = life->pass->last;
        life->born = life->pass->phase;
    }
    life->before = begun ? &list->items[begun - 1] : NULL;
}

static void place_in_recompute(struct labeller *labeller, struct life *life)
{
    const pass_list *list = &labeller->passes->recomputes;
    size_t begun = passes_begun_near(list, life->block->alloc_event, &labeller->recomputes_begun);

    if (begun && life->block->alloc_event <= list->items[begun - 1].last) {
        life->born = PHASE_RECOMPUTE;
        life->run_end = list->items[begun - 1].last;
    }
}

/* An older block may belong to the pass that the trace begins in. */
static void place_older(struct life *life, enum phase by_stack)
{
    enum phase outer = by_stack == PHASE_RECOMPUTE ? PHASE_BACKWARD : by_stack;

    life->born = by_stack;
    if (life->after && life->after->phase == outer &&
        life->block->free_event <= life->after->last) {
        life->pass_end = life->after->last;
        life->run_end = by_stack == PHASE_RECOMPUTE ? -1 : life->pass_end;
    }
}

struct life life_of(struct labeller *labeller, const struct block *block)
{
    const struct passes *passes = labeller->passes;
    struct life life = {labeller,
                        block,
                        .pass_end = -1,
                        .run_end = -1,
                        .next_forward = EVENT_NEVER,
                        .next_backward = EVENT_NEVER};
    const struct stack_facts *facts = &passes->facts[birth_stack(&life)];
    bool is_familiar = facts->traits & FAMILIAR_TRAITS;
    bool is_plain = facts->phase == PHASE_BETWEEN || facts->phase == PHASE_SETUP;

    life.traits = facts->traits;
    place_among_passes(labeller, &life);
    /* Setup code and other threads may run while a pass lasts, and are no part of it. */
    bool stack_decides =
        life.pass ? facts->phase == PHASE_SETUP || (is_plain && facts->thread == THREAD_SIDE)
                  : is_plain || !passes->has_stacks;
    if (block->alloc_event == EVENT_BEFORE)
        place_older(&life, is_familiar ? facts->phase : PHASE_UNKNOWN);
    else if (is_familiar && stack_decides)
        life.born = facts->phase;
    else if (life.born == PHASE_BACKWARD)
        place_in_recompute(labeller, &life);
    else if (!life.pass && (passes->has_stacks || passes->has_backward))
        life.born = PHASE_BETWEEN;
    return life;
}

bool life_reaches(const struct life *life, int32_t event)
{
    return life->block->free_event >= event;
}

enum phase life_death_phase(const struct life *life)
{
    if (life->block->free_event == EVENT_NEVER)
        return PHASE_UNKNOWN;
    const struct pass *pass = pass_at(&life->labeller->passes->list, life->block->free_event);
    return pass ? pass->phase : PHASE_BETWEEN;
}

bool life_is_lasting(const struct life *life)
{
    const pass_list *list = &life->labeller->passes->list;

    if (life->block->free_event == EVENT_NEVER)
        return true;
    if (!life->after || !life_reaches(life, life->after->first))
        return false;
    if (life->block->free_event > VEC_LAST(list)->last && !life->before)
        return true;
    const struct pass *backward = pass_at(list, life->next_backward);
    return backward && life_reaches(life, backward->next_backward);
}
