/* The last rules take labels back. The others know PyTorch's ways, and a framework that is not in
 * the table of known frames has its own: it keeps flat buffers that look like inputs, gathers
 * weights that look like activations, and fills buckets that look like gradients. So the labels are
 * tested against what must hold, and those that fail become unknown:
 *
 *   - a backward pass has parameters;
 *   - gradients are at most twice their parameters, as 32-bit ones of 16-bit weights are;
 *   - inputs come and go;
 *   - the code that makes activations is not run by autograd's hooks.
 *
 * Sums are those at the trace's reference event. Recorded names are never taken back. */
#include "analysis/describe/inferred/categories/size_set.h"

enum {
    /* Shares of the live bytes, as one part in so many. */
    NOTICEABLE = 100,    /* less does not show in a table */
    MANY_INPUTS = 10,    /* masks and fixed samples are less */
    TOO_MANY_INPUTS = 4, /* a batch is less than what is computed from it */
};

struct sums {
    int64_t live, weights, lasting_inputs, largest_lasting_input;
    int64_t gradients; /* that outlive the last backward pass */
    bool loads_batches, lacks_weights;
};

static bool may_take_back(const struct block *block)
{
    return !rule_table[block->rule].is_certain;
}

static bool is_lasting_input(struct labeller *labeller, const struct block *block)
{
    struct lifetime lifetime = lifetime_of(labeller, block);

    return !lifetime.before && lifetime_is_lasting(&lifetime);
}

static struct sums add_up(struct labeller *labeller)
{
    const struct pass *last = passes_last(labeller->passes, PHASE_BACKWARD);
    int32_t event = passes_reference_event(labeller->passes);
    struct sums sums = {0};

    VEC_EACH (const struct block, block, &labeller->trace->blocks) {
        int64_t bytes = block_is_live(block, event) ? block->requested_bytes : 0;
        sums.live += bytes;
        if (block->category == CATEGORY_PARAMETERS)
            sums.weights += bytes;
        else if (block->category == CATEGORY_GRADIENTS && last && block_is_live(block, last->last))
            sums.gradients += block->requested_bytes;
        else if (block->category == CATEGORY_INPUTS && is_lasting_input(labeller, block)) {
            sums.lasting_inputs += bytes;
            sums.largest_lasting_input = larger(sums.largest_lasting_input, bytes);
        } else if (block->category == CATEGORY_INPUTS)
            sums.loads_batches |= block->requested_bytes > SCALAR_BYTES;
    }
    /* The weights of a small network may be too few to notice, but then so are its gradients.
     * Gathered weights may be on other GPUs between their uses. */
    sums.lacks_weights = last && !(labeller->passes->traits & TRAIT_GATHERS_WEIGHTS) &&
                         sums.weights < sums.live / NOTICEABLE &&
                         (!sums.gradients || sums.gradients > 2 * sums.weights);
    return sums;
}

static void check_inputs(struct labeller *labeller, const struct sums *sums)
{
    int64_t largest = sums->largest_lasting_input;
    bool is_flat_copy =
        largest > sums->live / NOTICEABLE && size_fits_gradients(largest, sums->weights);
    bool is_doubtful = sums->lacks_weights ||
                       (sums->loads_batches &&
                        (is_flat_copy || sums->lasting_inputs > sums->live / TOO_MANY_INPUTS));

    if (!is_doubtful && sums->lasting_inputs <= sums->live / MANY_INPUTS)
        return;
    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        bool is_input = block->category == CATEGORY_INPUTS;
        /* A bucket that is made just before the backward pass looks like part of the loss. */
        bool is_plain = is_input || (block->category == CATEGORY_ACTIVATIONS &&
                                     labeller->passes->facts[block->stack].phase == PHASE_BETWEEN);
        if (may_take_back(block) &&
            ((is_input && is_lasting_input(labeller, block)) ||
             (is_plain && sums->lacks_weights && block->requested_bytes > sums->live / NOTICEABLE)))
            rule_label(block, is_doubtful ? RULE_doubtful_input : RULE_resident_data);
    }
}

static void check_gradients(struct labeller *labeller, const struct sums *sums)
{
    if (!sums->lacks_weights && sums->gradients <= 2 * sums->weights + sums->live / NOTICEABLE)
        return;
    /* What autograd itself made is a gradient of something. What Python code made may not be. */
    VEC_EACH (struct block, block, &labeller->trace->blocks)
        if (block->category == CATEGORY_GRADIENTS && may_take_back(block) &&
            !weights_of_size(labeller, block->requested_bytes) &&
            (labeller->passes->facts[block->stack].traits & TRAIT_HOOK))
            rule_label(block, RULE_doubtful_gradient);
}

static bool is_of_pass(const struct block *block)
{
    return block->category == CATEGORY_ACTIVATIONS || block->category == CATEGORY_TEMPORARIES ||
           block->category == CATEGORY_GRADIENTS;
}

static void check_activations(struct labeller *labeller, const struct sums *sums)
{
    enum { IN_FORWARD = 1, IN_HOOK = 2 };
    const struct stacks *stacks = &labeller->trace->snapshot->stacks;
    const struct stack_facts *facts = labeller->passes->facts;
    bool has_hooks = false;
    uint8_t *seen = xcalloc(stacks_frame_count(stacks) + 1, 1); /* by innermost frame */

    VEC_EACH (const struct block, block, &labeller->trace->blocks) {
        const struct stack_facts *made = &facts[block->stack];
        if (!(made->traits & TRAIT_PYTHON) || !is_of_pass(block))
            continue;
        if (made->phase == PHASE_FORWARD)
            seen[made->innermost] |= IN_FORWARD;
        else if (made->phase == PHASE_BACKWARD && made->thread == THREAD_AUTOGRAD &&
                 (sums->lacks_weights || (made->traits & TRAIT_HOOK)))
            seen[made->innermost] |= IN_HOOK;
        has_hooks |= seen[made->innermost] == (IN_FORWARD | IN_HOOK);
    }
    for (struct block *block = labeller->trace->blocks.items;
         has_hooks && block <= VEC_LAST(&labeller->trace->blocks); block++)
        if ((facts[block->stack].traits & TRAIT_PYTHON) && is_of_pass(block) &&
            may_take_back(block) && seen[facts[block->stack].innermost] == (IN_FORWARD | IN_HOOK))
            rule_label(block, RULE_made_around_layers);
    free(seen);
}

/* Beside flat buffers, the few parameters that were found would pass for all of them. */
static void check_weights(struct labeller *labeller, const struct sums *sums)
{
    if (!sums->lacks_weights || sums->lasting_inputs <= sums->live / NOTICEABLE)
        return;
    VEC_EACH (struct block, block, &labeller->trace->blocks)
        if (block->category == CATEGORY_PARAMETERS && may_take_back(block))
            rule_label(block, RULE_doubtful_parameter);
}

void take_back_implausible(struct labeller *labeller)
{
    counterparts_lend_categories(labeller);
    struct sums sums = add_up(labeller);

    check_inputs(labeller, &sums);
    check_weights(labeller, &sums);
    check_gradients(labeller, &sums);
    if (labeller->passes->has_backward && !(labeller->passes->traits & TRAIT_GATHERS_WEIGHTS))
        check_activations(labeller, &sums);
}
