/* The buffers that a framework's function is known to make (frames/known_frames.c), and the
 * gradients that pass into them. One function often makes several kinds, and only the order of its
 * lines and the ratios of their bytes tell them apart. */
#include "analysis/describe/frames/known_frames.h"
#include "analysis/describe/inferred/categories/size_set.h"

enum { LEAST_BUFFER_BYTES = 513 }; /* what is smaller is a flag, a counter or a loss's scale */

/* A line of such a function, and the blocks that it keeps. */
struct line {
    const struct frame_facts *maker;
    block_list kept;
};

/* The kept blocks of one function, as seen from one of its lines. */
struct view {
    struct size_set above, own;
    int64_t bytes_below, weight_bytes;
};

static int compare_lines(const void *left, const void *right)
{
    const struct frame_facts *a = ((const struct line *)left)->maker,
                             *b = ((const struct line *)right)->maker;

    return a->buffers != b->buffers ? COMPARE(a->buffers, b->buffers)
                                    : COMPARE(a->frame->line, b->frame->line);
}

static bool repeats_most(const struct size_set *own, const struct size_set *above)
{
    VEC_EACH (const struct size_count, size, &own->sizes)
        if (size->count > size_set_count(above, size->bytes))
            return false;
    return own->tensors * 2 > above->tensors && own->bytes * 2 > above->bytes;
}

static bool fits(enum fit fit, const struct view *view)
{
    int64_t own = view->own.bytes, above = view->above.bytes;

    switch (fit) {
    case KEPT_FIRST:
        return !above;
    case KEPT_LAST:
        return above && !view->bytes_below;
    case KEPT_BEFORE_LARGER:
        return view->bytes_below >= own;
    case KEPT_AS_SHARD:
        return above && own && 2 * above % own == 0;
    case KEPT_LIKE_WEIGHTS:
        return own == view->weight_bytes || own == 2 * view->weight_bytes;
    case KEPT_AGAIN:
        return repeats_most(&view->own, &view->above);
    default:
        return true;
    }
}

static void label_line(const struct line *line, struct view *view)
{
    const struct known_frame *row = line->maker->buffers, *end = row + line->maker->buffer_rows;

    while (row < end && !fits(row->fit, view))
        row++;
    VEC_EACH_POINTER (struct block, block, &line->kept) {
        if (row < end)
            rule_label_as(block, RULE_framework_buffer, row->category);
        size_set_add(&view->above, block->requested_bytes, 1);
    }
    if (row < end && row->category == CATEGORY_PARAMETERS)
        view->weight_bytes = view->own.bytes;
}

void label_framework_buffers(struct labeller *labeller)
{
    const struct stack_facts *facts = labeller->passes->facts;
    VEC(struct line) lines = {0};
    struct map places = {0}, bytes_left = {0}; /* by line, and by function */
    struct view view = {0};

    VEC_EACH (struct block, block, &labeller->trace->blocks) {
        if (block->alloc_event != EVENT_BEFORE && !facts[block->stack].buffer_maker)
            continue;
        struct lifetime lifetime = lifetime_of(labeller->passes, block);
        const struct frame_facts *maker = facts[lifetime.stack].buffer_maker;
        if (!maker || !block_is_unlabelled(block) ||
            (block->requested_bytes < LEAST_BUFFER_BYTES && maker->buffers->fit != KEPT_AGAIN))
            continue;
        if (maker->buffers->fit == MADE_DIRECTLY) {
            rule_label_as(block, RULE_framework_buffer, maker->buffers->category);
        } else if (lifetime.death >= lifetime.next_forward) {
            uint64_t key = hash_mix((uintptr_t)maker->buffers, (uint64_t)maker->frame->line);
            struct line *line = VEC_FOR_KEY(&lines, &places, key, (struct line){.maker = maker});
            ARENA_PUSH(&labeller->arena, &line->kept, block);
            *map_at(&bytes_left, (uintptr_t)maker->buffers, 0) += block->requested_bytes;
        }
    }
    VEC_SORT(&lines, compare_lines);
    VEC_EACH (struct line, line, &lines) {
        int64_t *left = map_at(&bytes_left, (uintptr_t)line->maker->buffers, 0);
        view.own = size_set_of(&line->kept);
        view.bytes_below = *left -= view.own.bytes;
        label_line(line, &view);
        if (!view.bytes_below) /* it was its function's last line */
            size_set_release(&view.above);
        size_set_release(&view.own);
    }
    VEC_RELEASE(&lines);
    map_release(&places);
    map_release(&bytes_left);
}

/* Whether the next block is a gradient that was computed from this one, which only has its size. */
static bool is_operand(const struct block *block, const struct block *next)
{
    return next->requested_bytes == block->requested_bytes &&
           next->alloc_event < block->free_event && block->free_event < next->free_event;
}

static int compare_deaths(const void *left, const void *right)
{
    return COMPARE((*(struct block *const *)left)->free_event,
                   (*(struct block *const *)right)->free_event);
}

/* A stack that makes many more blocks of a size in one pass than there are such weights makes the
 * gradients of activations too, and which is which cannot be told. `held` are the gradients that
 * outlive their pass: later passes only add to them. */
static void label_gradients(struct labeller *labeller, const struct pass *pass, block_list *held)
{
    enum { TIED_PARTS = 2 }; /* a tied weight's gradient is the sum of two that die before it */
    struct block *blocks = labeller->trace->blocks.items;
    block_list made = {0};
    struct map counts = {0}; /* by stack_and_size */

    BLOCKS_BETWEEN (block, labeller->trace, pass->first, pass->last) {
        if (!block_is_unlabelled(block) || !weights_of_size(labeller, block->requested_bytes))
            continue;
        struct lifetime lifetime = lifetime_of(labeller->passes, &blocks[block - blocks]);
        if (lifetime.born != PHASE_BACKWARD ||
            (lifetime.traits & (TRAIT_HOOK | TRAIT_GATHERS_WEIGHTS)))
            continue;
        ++*map_at(&counts, stack_and_size(block), 0);
        if (made.count && is_operand(*VEC_LAST(&made), block))
            made.count--;
        VEC_PUSH(&made, lifetime.block);
    }
    VEC_SORT(&made, compare_deaths);
    VEC_KEEP(struct block *, block, held, (*block)->free_event > pass->first);
    struct size_set taken = size_set_of(held);
    while (made.count) {
        struct block *block = made.items[--made.count];
        int64_t weights = weights_of_size(labeller, block->requested_bytes);
        if (*map_find(&counts, stack_and_size(block)) > weights + TIED_PARTS ||
            size_set_add(&taken, block->requested_bytes, 1) > weights)
            continue;
        if (block->free_event > pass->last)
            ARENA_PUSH(&labeller->arena, held, block);
        else
            rule_label(block, RULE_passing_gradient);
    }
    VEC_RELEASE(&made);
    map_release(&counts);
    size_set_release(&taken);
}

/* These frameworks add each gradient to a flat buffer and free it at once. The weights' sizes show
 * only before they are flattened. */
void label_passing_gradients(struct labeller *labeller)
{
    const struct passes *passes = labeller->passes;
    block_list held = {0};

    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase == PHASE_BACKWARD && passes->keeps >= KEEPS_FLAT_GRADIENTS &&
            passes->is_whole)
            label_gradients(labeller, pass, &held);
}
