/* The lasting blocks from before the first pass that neither stacks nor sizes explain. */
#include "analysis/describe/inferred/categories/size_set.h"

enum {
    MOST_FIXED_INPUTS = 4,          /* data, targets, a mask, positions; a model has more tensors */
    LEAST_BATCH_BYTES = 256 * 1024, /* a model's buffers are mostly smaller */
};

static bool is_loaded_batch(const struct lifetime *lifetime)
{
    return lifetime->born == PHASE_BETWEEN && lifetime->block->requested_bytes > SCALAR_BYTES &&
           pass_is(lifetime->after, PHASE_FORWARD) && lifetime->death >= lifetime->next_forward;
}

static bool may_be_fixed_batch(const struct block *block)
{
    return block->stack == STACK_EMPTY && block->requested_bytes >= LEAST_BATCH_BYTES;
}

/* A benchmark, or training on a whole graph, uses one batch that is older than the trace. */
static void take_fixed_batch(block_list *frameless)
{
    size_t count = 0;

    VEC_EACH_POINTER (struct block, block, frameless)
        count += may_be_fixed_batch(block);
    VEC_EACH_POINTER (struct block, block, frameless)
        if (count <= MOST_FIXED_INPUTS && may_be_fixed_batch(block))
            rule_label(block, RULE_fixed_batch);
    VEC_KEEP(struct block *, block, frameless, block_is_unlabelled(*block));
}

/* Whether nearly all the bytes come in pairs or triples of equal blocks, as weights do together
 * with their gradients or state. Repeated layers look the same, so this proves nothing. */
static bool may_hold_copies(const struct size_set *set)
{
    int64_t in_pairs = 0, in_triples = 0;

    VEC_EACH (const struct size_count, size, &set->sizes) {
        in_pairs += size->count % 2 ? 0 : size->count * size->bytes;
        in_triples += size->count % 3 ? 0 : size->count * size->bytes;
    }
    return larger(in_pairs, in_triples) >= set->bytes - set->bytes / 10;
}

/* What the labelled blocks say about those that are left. */
struct survey {
    bool has_stacks, has_weights, has_cache;
    int32_t last_of_setup; /* the birth of the last weight or state before the first pass */
};

static struct survey survey_blocks(const struct passes *passes)
{
    struct survey survey = {passes->has_stacks, .last_of_setup = EVENT_BEFORE};

    VEC_EACH (const struct block, block, &passes->trace->blocks) {
        survey.has_stacks |= passes->facts[block->stack].traits & TRAIT_MODULE_CALL;
        survey.has_weights |= block_is_weight(block);
        survey.has_cache |= block->category == CATEGORY_KV_CACHE;
        if ((block_is_weight(block) || block->category == CATEGORY_OPTIMIZER_STATE) &&
            block->alloc_event > survey.last_of_setup && block->alloc_event < passes->first_event)
            survey.last_of_setup = block->alloc_event;
    }
    return survey;
}

/* Whether blocks without frames can be taken for weights, with nothing else among them. */
static bool frameless_are_weights(const struct labeller *labeller, const struct survey *survey,
                                  const struct size_set *frameless)
{
    const struct passes *passes = labeller->passes;

    if (labeller->matched_weight_bytes)
        return !size_fits_gradients(frameless->bytes, labeller->matched_weight_bytes);
    /* A job that trains has gradients and state too, and one that decodes has a cache. */
    if (!survey->has_stacks || passes->has_backward || passes->keeps == KEEPS_PAGED_CACHE ||
        ((passes->traits & TRAIT_GENERATES) && passes->list.count && !survey->has_cache))
        return false;
    /* Without a pass nothing shows that a block lasts. It is a weight only for lack of others. */
    if (!passes->list.count)
        return !survey->has_weights && !may_hold_copies(frameless);
    /* A small network leaves too few tensors to show a graph, but its only pass has a loss. */
    if (passes->list.count == 1 && (passes->traits & TRAIT_LOSS))
        return false;
    return !purposes_await_backward(passes) &&
           (!passes->has_annotated_steps || !may_hold_copies(frameless));
}

void label_lasting_blocks(struct labeller *labeller)
{
    block_list frameless = {0}, plain = {0};
    bool loads_batches = false;

    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled) {
        bool has_frames = lifetime->born != PHASE_UNKNOWN && lifetime->block->stack != STACK_EMPTY;
        loads_batches |= is_loaded_batch(lifetime);
        if (!lifetime->before && !lifetime->pass && lifetime_is_lasting(lifetime))
            ARENA_PUSH(&labeller->arena, has_frames ? &plain : &frameless, lifetime->block);
    }
    if (!labeller->passes->is_whole && labeller->matched_weight_bytes && !loads_batches)
        take_fixed_batch(&frameless);
    if (!frameless.count && !plain.count)
        return;
    struct survey survey = survey_blocks(labeller->passes);
    /* A few blocks made after the model are a batch that is used again and again. */
    size_t count = frameless.count;
    while (count && frameless.items[count - 1]->alloc_event > survey.last_of_setup)
        count--;
    if (frameless.count - count <= MOST_FIXED_INPUTS)
        frameless.count = count;
    struct size_set sizes = size_set_of(&frameless);
    if (frameless.count && frameless_are_weights(labeller, &survey, &sizes))
        VEC_EACH_POINTER (struct block, block, &frameless)
            rule_label(block, RULE_lasting_leftover);
    /* Plain code made the weights too, if nothing else did. */
    if (plain.count > 4 * (size_t)MOST_FIXED_INPUTS && !frameless.count &&
        survey.last_of_setup == EVENT_BEFORE && !survey.has_weights)
        VEC_EACH_POINTER (struct block, block, &plain)
            rule_label(block, RULE_lasting_leftover);
    size_set_release(&sizes);
}
