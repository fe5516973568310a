/* Why each forward pass ran. Autograd shows which were for training, and stacks show a library's
 * evaluation or generation. Of the other passes without gradients, one that comes in most training
 * steps is a teacher's or a reference model's, and the rest are evaluations. */
#include "analysis/describe/passes/passes.h"

/* With gradients a forward pass leaves some tensors for each layer. Without, it leaves its outputs
 * and, if it never returned, the locals of the modules that it was in. */
enum { LEAST_SAVED_TENSORS = 8, LEAST_SAVED_IF_CUT_SHORT = 16 };

/* Whether the trace ends, or the job dies, with the pass's graph still there for a backward pass.
 */
static bool leaves_graph(const struct passes *passes, const struct pass *pass)
{
    int kept = 0;

    if (pass->next_backward != EVENT_NEVER)
        return false;
    BLOCKS_BETWEEN (block, passes->trace, pass->first, pass->last)
        kept += block->category == CATEGORY_ACTIVATIONS && passes_leave(passes, block);
    return kept >= (pass->is_cut_short ? LEAST_SAVED_IF_CUT_SHORT : LEAST_SAVED_TENSORS);
}

/* A graph that is left may be an evaluation's that lacks no_grad(). It is taken for training if its
 * caller has run no more often than in one training step, or if no two steps show otherwise. */
static bool awaits_backward(const struct passes *passes, const struct pass *pass)
{
    int64_t steps = (int64_t)passes->trace->digest.steps.count;
    int64_t trained = *map_find(&passes->trained, pass->caller);
    int64_t in_a_step =
        trained ? 1 + (trained - 1) / larger(steps - 1, 1) : !passes->has_backward || steps < 2;
    /* A job that dies before any backward pass may call its model many times in a step. */
    bool died_early = !passes->has_backward && passes_end_in_oom(passes);

    return (died_early || *map_find(&passes->trailing, pass->caller) <= in_a_step) &&
           leaves_graph(passes, pass);
}

bool purposes_await_backward(const struct passes *passes)
{
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase == PHASE_FORWARD && awaits_backward(passes, pass))
            return true;
    return false;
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
    BLOCKS_BETWEEN (block, passes->trace, pass->first, pass->last)
        if (block->category == CATEGORY_KV_CACHE && !passes->has_backward)
            return PURPOSE_GENERATION;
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
