/* The lasting blocks of a framework, where the recording began after they were made. The frames of
 * the steps that were recorded give the framework's layout, and the layout says which ratios hold:
 * gradients take as many bytes as their weights or twice as many, and each kind of state as many as
 * a master copy, which is a shard of the weights in 32 bits. What fits no ratio stays unlabelled.
 */
#include <math.h>

#include "analysis/describe/inferred/categories/size_set.h"

enum {
    /* A model's matrices are made of a few widths, so one repeated size is to another as two small
     * numbers are. A cache's size comes from the memory that was left. */
    SMALL_NUMBER = 16,
    FEWEST_LAYERS = 4,  /* fewer equal blocks may be embeddings */
    MOST_RANKS = 16384, /* a shard any smaller divides the weights by chance */
    MOST_SIZES = 1000,  /* more different sizes are no framework's, and slow to compare in pairs */
};

#define LARGEST_EMBEDDING_BYTES (4 * GIB) /* 262,144 tokens of width 8,192, in 16 bits */

struct solver {
    struct labeller *labeller;
    struct size_set left;                    /* largest first */
    struct size_set found[CATEGORY_UNKNOWN]; /* by category */
    int64_t copies;                          /* a master copy and its state */
};

static void take(struct solver *solver, int64_t bytes, int64_t count, enum category category)
{
    if (count <= 0)
        return;
    size_set_add(&solver->left, bytes, -count);
    size_set_add(&solver->found[category], bytes, count);
}

static int64_t count_of(const struct solver *solver, int64_t bytes)
{
    return size_set_count(&solver->left, bytes);
}

/* 0 if none is left. */
static int64_t largest(const struct solver *solver)
{
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (size->count)
            return size->bytes;
    return 0;
}

/* Takes weights of this size with gradients of the same or twice the size, if both are there. */
static bool take_pair(struct solver *solver, int64_t bytes)
{
    int64_t gradients = count_of(solver, bytes) == 1 ? 2 * bytes : bytes;

    if (!count_of(solver, bytes) || !count_of(solver, gradients))
        return false;
    take(solver, bytes, 1, CATEGORY_PARAMETERS);
    take(solver, gradients, 1, CATEGORY_GRADIENTS);
    return true;
}

/* A step makes a 32-bit gradient for each master shard, which tells the shards from frozen weights.
 * Only flat gradients in 32 bits need none, and a step that is skipped for an overflow. */
static void take_flat_state(struct solver *solver)
{
    const struct passes *passes = solver->labeller->passes;
    struct size_set in_steps = {0};

    VEC_EACH (const struct block, block, &passes->trace->blocks)
        if (passes->has_annotated_steps && (passes->facts[block->stack].traits & TRAIT_STEP))
            size_set_add(&in_steps, block->requested_bytes, 1);
    VEC_EACH (const struct size_count, size, &solver->left.sizes) {
        bool is_shard = passes->keeps == KEEPS_FLAT_BOTH || !in_steps.tensors
                            ? size->count < 2 * solver->copies
                            : size_set_count(&in_steps, size->bytes) > 0;
        if (is_shard)
            take(solver, size->bytes, size->count - size->count % solver->copies,
                 CATEGORY_OPTIMIZER_STATE);
    }
    size_set_release(&in_steps);
}

static bool is_sharded_into_state(const struct solver *solver, int64_t bytes)
{
    VEC_EACH (const struct size_count, shard, &solver->found[CATEGORY_OPTIMIZER_STATE].sizes)
        if (2 * bytes % shard->bytes == 0 && 2 * bytes / shard->bytes <= MOST_RANKS)
            return true;
    return false;
}

static void solve_flat_weights(struct solver *solver)
{
    bool has_gradients = solver->labeller->passes->keeps == KEEPS_FLAT_BOTH;

    take_flat_state(solver);
    /* Smallest first, as the weights are never larger than their gradients. */
    for (size_t i = solver->left.sizes.count; i-- > 0;) {
        struct size_count size = solver->left.sizes.items[i];
        if (!size.count || size.count > 2 || !is_sharded_into_state(solver, size.bytes))
            continue;
        if (has_gradients)
            take_pair(solver, size.bytes);
        else
            take(solver, size.bytes, size.count, CATEGORY_PARAMETERS);
    }
    /* With the state offloaded, little but the weights is left. */
    if (!solver->found[CATEGORY_OPTIMIZER_STATE].tensors && !has_gradients &&
        count_of(solver, largest(solver)) == 1)
        take(solver, largest(solver), 1, CATEGORY_PARAMETERS);
}

/* People set a bucket to a round number of elements, and "auto" to the hidden size squared. */
static bool is_bucket_size(int64_t bytes)
{
    int64_t root = (int64_t)sqrt((double)bytes), half_root = (int64_t)sqrt((double)bytes / 2);

    return bytes % 100000 == 0 || root * root == bytes || 2 * half_root * half_root == bytes;
}

static void solve_flat_shards(struct solver *solver)
{
    take_flat_state(solver);
    int64_t masters = solver->found[CATEGORY_OPTIMIZER_STATE].bytes / solver->copies;
    bool has_pair = masters && (take_pair(solver, masters / 2) || take_pair(solver, masters));

    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (size->count == 1 && size->bytes >= MIB &&
            (is_bucket_size(size->bytes) || (has_pair && size->bytes == largest(solver) &&
                                             size->bytes * 2 > solver->left.bytes))) {
            take(solver, size->bytes, 1, CATEGORY_COMMUNICATION);
            break;
        }
    /* Offloading the state takes the gradients too. */
    if (!masters && solver->found[CATEGORY_COMMUNICATION].tensors &&
        count_of(solver, largest(solver)) == 1)
        take(solver, largest(solver), 1, CATEGORY_PARAMETERS);
}

/* Weights in blocks of their own, each with `copies` blocks of state that are `ratio` times as
 * large. The smallest size is no weight's state, so the sizes can be told apart from there up. They
 * count if the weights add up to the flat gradients. */
static bool take_tensors(struct solver *solver, int64_t gradients, int64_t ratio, int64_t copies)
{
    struct size_set weights = {0};

    for (size_t i = solver->left.sizes.count; i-- > 0;) {
        struct size_count size = solver->left.sizes.items[i];
        int64_t count =
            ratio == 1 ? size.count / (copies + 1)
                       : smaller(size.count - copies * size_set_count(&weights, size.bytes / ratio),
                                 count_of(solver, size.bytes * ratio) / copies);
        if (count > 0)
            size_set_add(&weights, size.bytes, count);
    }
    bool fits =
        size_is_near(weights.bytes, gradients) || size_is_near(weights.bytes * ratio, gradients);
    VEC_EACH (const struct size_count, size, &weights.sizes) {
        take(solver, size->bytes, fits * size->count, CATEGORY_PARAMETERS);
        take(solver, size->bytes * ratio, fits * size->count * copies, CATEGORY_OPTIMIZER_STATE);
    }
    take(solver, gradients, fits, CATEGORY_GRADIENTS);
    size_set_release(&weights);
    return fits;
}

static void solve_flat_gradients(struct solver *solver)
{
    int64_t top = largest(solver), repeated_bytes = 0;

    if (count_of(solver, top) == 1 && count_of(solver, top / 2) != 1 &&
        (take_tensors(solver, top, 2, solver->copies) ||
         take_tensors(solver, top, 1, solver->copies - 1)))
        return;
    /* Experts, and each part of an interleaved pipeline, have buffers of their own. */
    VEC_EACH (const struct size_count, size, &solver->left.sizes) {
        bool is_first = !solver->found[CATEGORY_GRADIENTS].tensors;
        if (size->count % solver->copies == 0 || size->bytes * PADDING_SHARE < top)
            continue;
        if (size->count == count_of(solver, size->bytes / 2)) {
            take(solver, size->bytes / 2, size->count, CATEGORY_PARAMETERS);
            take(solver, size->bytes, size->count, CATEGORY_GRADIENTS);
        } else if (is_first && size->count == 2) {
            take_pair(solver, size->bytes);
            break;
        }
    }
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        repeated_bytes += size->count > 1 ? size->count * size->bytes : 0;
    /* More than the state of one rank alone would be frozen weights. */
    int64_t most = 2 * solver->copies * solver->found[CATEGORY_PARAMETERS].bytes;
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (size->count > 1 && repeated_bytes <= most + most / PADDING_SHARE)
            take(solver, size->bytes, size->count, CATEGORY_OPTIMIZER_STATE);
}

static bool is_like_another(const struct solver *solver, int64_t bytes)
{
    VEC_EACH (const struct size_count, other, &solver->left.sizes)
        for (int64_t times = 1; times <= SMALL_NUMBER; times++)
            if (other->bytes != bytes && other->count >= FEWEST_LAYERS &&
                bytes * times % other->bytes == 0 && bytes * times / other->bytes <= SMALL_NUMBER)
                return true;
    return false;
}

/* The cache is one block that is larger than any embedding, or equal blocks of a size unlike the
 * weights'. If none stands out so, the weights cannot be told from it either. */
static void solve_paged_cache(struct solver *solver)
{
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (size->count == 1 ? size->bytes > LARGEST_EMBEDDING_BYTES
                             : size->count >= FEWEST_LAYERS && size->bytes >= MIB &&
                                   !is_like_another(solver, size->bytes)) {
            take(solver, size->bytes, size->count, CATEGORY_KV_CACHE);
            break;
        }
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (solver->found[CATEGORY_KV_CACHE].tensors)
            take(solver, size->bytes, size->count, CATEGORY_PARAMETERS);
}

/* DDP's buckets hold each gradient once. The first may be small, and the rest are 1 MiB or more. */
static void solve_buckets(struct solver *solver)
{
    int64_t bytes = 0;

    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        bytes += size->bytes >= MIB ? size->count * size->bytes : 0;
    VEC_EACH (const struct size_count, size, &solver->left.sizes)
        if (size->bytes >= MIB && size_is_near(bytes, solver->labeller->matched_weight_bytes))
            take(solver, size->bytes, size->count, CATEGORY_COMMUNICATION);
}

static int compare_larger_first(const void *left, const void *right)
{
    return COMPARE((*(struct block *const *)right)->requested_bytes,
                   (*(struct block *const *)left)->requested_bytes);
}

static void (*const solvers[])(struct solver *) = {
    [KEEPS_BUCKETS] = solve_buckets,
    [KEEPS_PAGED_CACHE] = solve_paged_cache,
    [KEEPS_FLAT_GRADIENTS] = solve_flat_gradients,
    [KEEPS_FLAT_WEIGHTS] = solve_flat_weights,
    [KEEPS_FLAT_BOTH] = solve_flat_weights,
    [KEEPS_FLAT_SHARDS] = solve_flat_shards,
};

void label_framework_sizes(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    struct solver solver = {labeller, .copies = 1 + smaller(passes->state_copies.most, 2)};
    block_list blocks = {0};

    if (passes->keeps == KEEPS_TENSORS)
        return;
    VEC_EACH (const struct lifetime, older, &labeller->unlabelled)
        if (older->birth == EVENT_BEFORE && older->born == PHASE_UNKNOWN &&
            older->block->requested_bytes > SCALAR_BYTES && lifetime_is_lasting(older))
            ARENA_PUSH(&labeller->arena, &blocks, older->block);
    VEC_SORT(&blocks, compare_larger_first);
    solver.left = size_set_of(&blocks);
    if (solver.left.sizes.count <= MOST_SIZES)
        solvers[passes->keeps](&solver);
    labeller->matched_weight_bytes += solver.found[CATEGORY_PARAMETERS].bytes;
    for (enum category category = 0; category < CATEGORY_UNKNOWN; category++) {
        VEC_EACH_POINTER (struct block, block, &blocks)
            if (block_is_unlabelled(block) &&
                size_set_add(&solver.found[category], block->requested_bytes, -1) >= 0)
                rule_label_as(block, RULE_framework_sizes, category);
        size_set_release(&solver.found[category]);
    }
    size_set_release(&solver.left);
}
