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

/* Where a line of code runs: IN_AUTOGRAD is in an operation of backward, and not in a hook. */
enum { IN_FORWARD = 1, IN_AUTOGRAD = 2, IN_HOOK = 4 };

struct sums {
    int64_t live, weights, lasting_inputs, largest_lasting_input;
    int64_t gradients; /* that outlive the last backward pass */
    bool loads_batches, lacks_weights;
    uint8_t *places; /* by innermost frame */
};

static bool is_lasting_input(const struct passes *passes, struct block *block)
{
    struct lifetime lifetime = lifetime_of(passes, block);

    return !lifetime.before && lifetime_is_lasting(&lifetime);
}

static uint8_t place_of(const struct stack_facts *made)
{
    if (made->phase == PHASE_BACKWARD && made->thread == THREAD_AUTOGRAD)
        return made->traits & TRAIT_HOOK ? IN_HOOK : IN_AUTOGRAD;
    return made->phase == PHASE_FORWARD ? IN_FORWARD : 0;
}

/* Whether Python code made it, for a pass. */
static bool is_of_pass(const struct stack_facts *made, const struct block *block)
{
    return (made->traits & TRAIT_PYTHON) &&
           (block->category == CATEGORY_ACTIVATIONS || block->category == CATEGORY_TEMPORARIES ||
            block->category == CATEGORY_GRADIENTS);
}

static struct sums add_up(const struct passes *passes)
{
    struct sums sums = {.places =
                            xcalloc(stacks_frame_count(&passes->trace->snapshot->stacks) + 1, 1)};

    VEC_EACH (struct block, block, &passes->trace->blocks) {
        const struct stack_facts *made = &passes->facts[block->stack];
        int64_t bytes = block_is_live(block, passes->reference_event) ? block->requested_bytes : 0;
        sums.live += bytes;
        if (is_of_pass(made, block))
            sums.places[made->innermost] |= place_of(made);
        if (block->category == CATEGORY_PARAMETERS)
            sums.weights += bytes;
        else if (block->category == CATEGORY_GRADIENTS && passes->has_backward &&
                 block_is_live(block, passes->last_backward_end))
            sums.gradients += block->requested_bytes;
        else if (block->category == CATEGORY_INPUTS && is_lasting_input(passes, block)) {
            sums.lasting_inputs += bytes;
            sums.largest_lasting_input = larger(sums.largest_lasting_input, bytes);
        } else if (block->category == CATEGORY_INPUTS)
            sums.loads_batches |= block->requested_bytes > SCALAR_BYTES;
    }
    /* The weights of a small network may be too few to notice, but then so are its gradients.
     * Gathered weights may be on other GPUs between their uses. */
    sums.lacks_weights = passes->has_backward && !(passes->traits & TRAIT_GATHERS_WEIGHTS) &&
                         sums.weights < sums.live / NOTICEABLE &&
                         (!sums.gradients || sums.gradients > 2 * sums.weights);
    return sums;
}

static enum rule_number doubt_of_lasting_inputs(const struct sums *sums)
{
    int64_t largest = sums->largest_lasting_input;
    bool is_flat_copy =
        largest > sums->live / NOTICEABLE && size_fits_gradients(largest, sums->weights);

    if (sums->lacks_weights ||
        (sums->loads_batches &&
         (is_flat_copy || sums->lasting_inputs > sums->live / TOO_MANY_INPUTS)))
        return RULE_doubtful_input;
    return sums->lasting_inputs > sums->live / MANY_INPUTS ? RULE_resident_data : RULE_none;
}

/* The rule that takes the block's label back; else RULE_none. */
static enum rule_number doubt_of(const struct labeller *labeller, const struct sums *sums,
                                 struct block *block)
{
    const struct passes *passes = labeller->passes;
    const struct stack_facts *made = &passes->facts[block->stack];
    int64_t noticeable = sums->live / NOTICEABLE;
    uint8_t places = is_of_pass(made, block) ? sums->places[made->innermost] : 0;

    /* A bucket that is made just before the backward pass looks like part of the loss. */
    if (sums->lacks_weights && block->requested_bytes > noticeable &&
        (block->category == CATEGORY_INPUTS ||
         (block->category == CATEGORY_ACTIVATIONS && made->phase == PHASE_BETWEEN)))
        return RULE_doubtful_input;
    if (block->category == CATEGORY_INPUTS && is_lasting_input(passes, block))
        return doubt_of_lasting_inputs(sums);
    /* Beside flat buffers, the few parameters that were found would pass for all of them. */
    if (block->category == CATEGORY_PARAMETERS && sums->lacks_weights &&
        sums->lasting_inputs > noticeable)
        return RULE_doubtful_parameter;
    /* What autograd itself made is a gradient of something. What Python code made may not be. */
    if (block->category == CATEGORY_GRADIENTS && (made->traits & TRAIT_HOOK) &&
        (sums->lacks_weights || sums->gradients > 2 * sums->weights + noticeable) &&
        !weights_of_size(labeller, block->requested_bytes))
        return RULE_doubtful_gradient;
    if ((places & IN_FORWARD) &&
        ((places & IN_HOOK) || ((places & IN_AUTOGRAD) && sums->lacks_weights)) &&
        passes->has_backward && !(passes->traits & TRAIT_GATHERS_WEIGHTS))
        return RULE_made_around_layers;
    return RULE_none;
}

void take_back_implausible(struct labeller *labeller)
{
    counterparts_lend_categories(labeller);
    struct sums sums = add_up(labeller->passes);

    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        enum rule_number doubt = doubt_of(labeller, &sums, block);
        if (doubt != RULE_none && !rule_table[block->rule].is_certain)
            rule_label(block, doubt);
    }
    free(sums.places);
}
