/* The lasting blocks from before the first pass that neither stacks nor sizes explain. */
#include "analysis/categories/fallback/size_set.h"
#include "analysis/categories/rules.h"

enum { MOST_FIXED_INPUTS = 4 };

static block_list find_leftovers(struct labeller *labeller)
{
    block_list leftovers = {0};

    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct lifetime lifetime = lifetime_of(labeller, *item);
        if (block_is_unlabelled(*item) && !lifetime.before && !lifetime.pass &&
            lifetime_is_lasting(&lifetime))
            VEC_PUSH(&leftovers, *item);
    }
    return leftovers;
}

static int64_t bytes_of_rule(const struct trace *trace, enum rule rule)
{
    int64_t bytes = 0;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->rule == rule)
            bytes += block->requested_bytes;
    return bytes;
}

/* DDP's buckets hold each gradient once, and nearly all are above its first bucket's 1 MiB. */
void leftovers_search_buckets(struct labeller *labeller)
{
    if (!(labeller->passes->traits & TRAIT_DDP) ||
        labeller->trace->digest.history == HISTORY_WHOLE ||
        bytes_of_rule(labeller->trace, RULE_GRADIENT_BUCKET))
        return;
    block_list leftovers = find_leftovers(labeller);
    int64_t wanted = bytes_of_rule(labeller->trace, RULE_PARAMETER_SIZES), found = 0;
    size_t count = 0;

    VEC_EACH (struct block *, item, &leftovers) {
        if ((*item)->stack == STACK_EMPTY && (*item)->requested_bytes >= MIB) {
            found += (*item)->requested_bytes;
            leftovers.items[count++] = *item;
        }
    }
    for (size_t i = 0; i < count && llabs(found - wanted) <= wanted / 10; i++)
        rule_label(leftovers.items[i], RULE_OLDER_BUCKETS);
    VEC_RELEASE(&leftovers);
}

static bool loads_batches(struct labeller *labeller)
{
    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct lifetime lifetime = lifetime_of(labeller, *item);
        if (block_is_unlabelled(*item) && lifetime.born == PHASE_BETWEEN &&
            (*item)->requested_bytes > SCALAR_BYTES && lifetime.next_forward != EVENT_NEVER &&
            lifetime_reaches(&lifetime, lifetime.next_forward) &&
            lifetime.after->phase == PHASE_FORWARD)
            return true;
    }
    return false;
}

/* A benchmark, or training on a whole graph, uses one batch that is older than the trace. */
void leftovers_search_batch(struct labeller *labeller)
{
    if (labeller->trace->digest.history == HISTORY_WHOLE ||
        !bytes_of_rule(labeller->trace, RULE_PARAMETER_SIZES) || loads_batches(labeller))
        return;
    block_list leftovers = find_leftovers(labeller);
    size_t count = 0;

    VEC_EACH (struct block *, item, &leftovers)
        if ((*item)->stack == STACK_EMPTY && (*item)->requested_bytes >= MIB / 4)
            leftovers.items[count++] = *item;
    for (size_t i = 0; i < count && count <= MOST_FIXED_INPUTS; i++)
        rule_label(leftovers.items[i], RULE_FIXED_BATCH);
    VEC_RELEASE(&leftovers);
}

/* Whether nearly all the bytes come in pairs or triples of equal blocks, as weights do together
 * with their gradients or state. Repeated layers look the same, so this proves nothing. */
static bool may_hold_copies(const block_list *blocks)
{
    struct size_set set = {0};
    int64_t in_pairs = 0, in_triples = 0;

    VEC_EACH (struct block *const, item, blocks)
        size_set_add(&set, (*item)->requested_bytes, 1);
    VEC_EACH (const struct size_count, size, &set.sizes) {
        in_pairs += size->count % 2 ? 0 : size->count * size->bytes;
        in_triples += size->count % 3 ? 0 : size->count * size->bytes;
    }
    bool may = larger(in_pairs, in_triples) >= set.bytes - set.bytes / 10;
    size_set_release(&set);
    return may;
}

static bool has_any_stack(const struct labeller *labeller)
{
    VEC_EACH (const struct block, block, &labeller->trace->blocks)
        if (labeller->passes->facts[block->stack].traits & TRAIT_MODULE_CALL)
            return true;
    return labeller->passes->has_stacks;
}

/* Whether frameless leftovers can be taken for weights, with no gradients or state among them. */
static bool frameless_are_weights(const struct labeller *labeller, const block_list *frameless)
{
    const struct passes *passes = labeller->passes;

    if (bytes_of_rule(labeller->trace, RULE_PARAMETER_SIZES))
        return true;
    if (!has_any_stack(labeller))
        return false;
    bool only_infers = passes->list.count && !passes->has_backward && !passes->optimizer_name;
    return only_infers || !may_hold_copies(frameless);
}

void leftovers_search_weights(struct labeller *labeller)
{
    const struct trace *trace = labeller->trace;
    block_list leftovers = find_leftovers(labeller), frameless = {0}, plain = {0};
    const pass_list *passes = &labeller->passes->list;
    int32_t last_parameter = EVENT_BEFORE,
            first_pass = passes->count ? passes->items[0].first : EVENT_NEVER;

    if (!leftovers.count)
        return;
    VEC_EACH (struct block *, item, &leftovers) {
        enum phase born = lifetime_of(labeller, *item).born;
        bool has_frames = born != PHASE_UNKNOWN && (*item)->stack != STACK_EMPTY;
        VEC_PUSH(has_frames ? &plain : &frameless, *item);
    }
    VEC_EACH (const struct block, block, &trace->blocks)
        if ((block->rule == RULE_PARAMETER_SIZES || block->rule == RULE_STATE_SIZES) &&
            block->alloc_event > last_parameter && block->alloc_event < first_pass)
            last_parameter = block->alloc_event;
    /* A few blocks made after the model are a batch that is used again and again. */
    size_t count = frameless.count;
    while (count && frameless.items[count - 1]->alloc_event > last_parameter)
        count--;
    if (frameless.count - count <= MOST_FIXED_INPUTS)
        frameless.count = count;
    if (frameless.count && frameless_are_weights(labeller, &frameless))
        VEC_EACH (struct block *, item, &frameless)
            rule_label(*item, RULE_LASTING_LEFTOVER);
    /* Plain code made the weights too, if nothing else did. */
    if (plain.count > 4 * (size_t)MOST_FIXED_INPUTS && !frameless.count &&
        last_parameter == EVENT_BEFORE && !bytes_of_rule(trace, RULE_MODEL_SETUP))
        VEC_EACH (struct block *, item, &plain)
            rule_label(*item, RULE_LASTING_LEFTOVER);
    VEC_RELEASE(&leftovers);
    VEC_RELEASE(&frameless);
    VEC_RELEASE(&plain);
}
