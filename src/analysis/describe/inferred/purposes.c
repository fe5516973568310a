/* Why each forward pass ran. Autograd shows which were for training, and stacks show a library's
 * evaluation or generation. Of the other passes without gradients, one that comes in most training
 * steps is a teacher's or a reference model's, and the rest are evaluations. */
#include "analysis/describe/passes/passes.h"

/* Without gradients a forward pass holds a handful of tensors; with them, some for each layer. */
enum { LEAST_SAVED_TENSORS = 16 };

/* Whether the trace ends, or the job dies, while the pass's graph waits for a backward pass. */
static bool awaits_backward(const struct passes *passes, const struct pass *pass)
{
    const struct pass *last = VEC_LAST(&passes->list);
    size_t kept = 0;

    if (pass->next_backward != EVENT_NEVER || !pass->step ||
        (passes->has_backward && pass->step != last->step))
        return false;
    for (int32_t event = pass->first; event <= pass->last; event++) {
        const struct block *block = block_born_at(passes->trace, event);
        kept += block && block->category == CATEGORY_ACTIVATIONS && block->free_event > last->last;
    }
    return kept >= LEAST_SAVED_TENSORS;
}

static enum purpose purpose_by_itself(const struct passes *passes, const struct pass *pass)
{
    uint32_t traits = passes->facts[passes->trace->events.items[pass->first].stack].traits;

    if (pass->is_differentiated)
        return PURPOSE_TRAINING;
    if (traits & (TRAIT_GENERATES | TRAIT_EVALUATES))
        return traits & TRAIT_GENERATES ? PURPOSE_GENERATION : PURPOSE_EVALUATION;
    if (awaits_backward(passes, pass))
        return PURPOSE_TRAINING;
    for (int32_t event = pass->first; !passes->has_backward && event <= pass->last; event++) {
        const struct block *block = block_born_at(passes->trace, event);
        if (block && block->category == CATEGORY_KV_CACHE)
            return PURPOSE_GENERATION;
    }
    return PURPOSE_REFERENCE;
}

void purposes_infer(struct passes *passes)
{
    struct map steps = {0}, last_step = {0}, trained = {0}; /* the first two by caller */

    VEC_EACH (struct pass, pass, &passes->list) {
        if (pass->phase != PHASE_FORWARD)
            continue;
        pass->purpose = purpose_by_itself(passes, pass);
        int64_t *last = map_at(&last_step, pass->caller, 0);
        if (pass->purpose == PURPOSE_TRAINING)
            map_at(&trained, (uint64_t)pass->step, 0);
        if (pass->purpose == PURPOSE_REFERENCE && pass->step > *last) {
            *last = pass->step;
            ++*map_at(&steps, pass->caller, 0);
        }
    }
    VEC_EACH (struct pass, pass, &passes->list)
        if (pass->purpose == PURPOSE_REFERENCE &&
            (!pass->step || !trained.count ||
             2 * (size_t)*map_at(&steps, pass->caller, 0) <= trained.count))
            pass->purpose = PURPOSE_EVALUATION;
    map_release(&steps);
    map_release(&last_step);
    map_release(&trained);
}
