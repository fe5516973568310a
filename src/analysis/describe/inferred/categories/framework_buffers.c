/* The buffers that a framework's function is known to make (frames/known_frames.c), and the
 * gradients that pass into them. One function often makes several kinds, and only the order of its
 * lines and the ratios of their bytes tell them apart. */
#include "analysis/describe/frames/known_frames.h"
#include "analysis/describe/inferred/categories/size_set.h"

enum { LEAST_BUFFER_BYTES = 513 }; /* what is smaller is a flag, a counter or a loss's scale */

struct made {
    const struct stack_facts *facts;
    struct block *block;
};

/* The kept blocks of one function, as seen from one of its lines. */
struct view {
    struct size_set above, own;
    int64_t bytes_below, weight_bytes;
};

static int compare_made(const void *left, const void *right)
{
    const struct stack_facts *a = ((const struct made *)left)->facts,
                             *b = ((const struct made *)right)->facts;

    return a->buffers != b->buffers ? COMPARE(a->buffers, b->buffers)
                                    : COMPARE(a->buffer_line, b->buffer_line);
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

/* Labels the blocks of the line that `first` starts, and returns the end of that line. */
static const struct made *label_line(const struct made *first, const struct made *end,
                                     struct view *view)
{
    const struct known_frame *row = first->facts->buffers;
    const struct made *last = first;

    for (; last < end && !compare_made(first, last); last++)
        size_set_add(&view->own, last->block->requested_bytes, 1);
    view->bytes_below -= view->own.bytes;
    while (row && !fits(row->fit, view))
        row = known_frames_next_buffer(row);
    for (; first < last; first++) {
        if (row)
            rule_label_as(first->block, RULE_framework_buffer, row->category);
        size_set_add(&view->above, first->block->requested_bytes, 1);
    }
    if (row && row->category == CATEGORY_PARAMETERS)
        view->weight_bytes = view->own.bytes;
    size_set_release(&view->own);
    return last;
}

void label_framework_buffers(struct labeller *labeller)
{
    VEC(struct made) kept = {0};
    struct view view = {0};

    VEC_EACH_POINTER (struct block, block, &labeller->unlabelled) {
        if (block->alloc_event != EVENT_BEFORE && !labeller->passes->facts[block->stack].buffers)
            continue;
        struct lifetime lifetime = lifetime_of(labeller, block);
        const struct known_frame *row = lifetime.facts->buffers;
        if (!row || (block->requested_bytes < LEAST_BUFFER_BYTES && row->fit != KEPT_AGAIN))
            continue;
        if (row->fit == MADE_DIRECTLY)
            rule_label_as(block, RULE_framework_buffer, row->category);
        else if (lifetime.death >= lifetime.next_forward)
            VEC_PUSH(&kept, (struct made){lifetime.facts, block});
    }
    VEC_SORT(&kept, compare_made);
    for (size_t first = 0, end = 0; first < kept.count; first = end) {
        for (;
             end < kept.count && kept.items[end].facts->buffers == kept.items[first].facts->buffers;
             end++)
            view.bytes_below += kept.items[end].block->requested_bytes;
        for (const struct made *line = kept.items + first; line < kept.items + end;)
            line = label_line(line, kept.items + end, &view);
        size_set_release(&view.above);
    }
    VEC_RELEASE(&kept);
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

struct gradient_search {
    struct labeller *labeller;
    const struct pass *pass;
    block_list made; /* in that pass, at a weight's size */
    block_list held; /* such blocks that outlive their pass: later passes only add to them */
};

/* A stack that makes many more blocks of a size in one pass than there are such weights makes the
 * gradients of activations too, and which is which cannot be told. */
static void label_gradients(struct gradient_search *search)
{
    enum { TIED_PARTS = 2 }; /* a tied weight's gradient is the sum of two that die before it */
    block_list *made = &search->made;
    struct map counts = {0}, taken = {0}; /* by origin, and by size */
    size_t count = 0;

    VEC_KEEP(struct block *, block, &search->held, (*block)->free_event > search->pass->first);
    VEC_EACH_POINTER (struct block, block, &search->held)
        ++*map_at(&taken, (uint64_t)block->requested_bytes, 0);
    for (size_t i = 0; i < made->count; i++) {
        ++*map_at(&counts, stack_and_size(made->items[i]), 0);
        if (i + 1 == made->count || !is_operand(made->items[i], made->items[i + 1]))
            made->items[count++] = made->items[i];
    }
    made->count = count;
    VEC_SORT(made, compare_deaths);
    while (made->count) {
        struct block *block = made->items[--made->count];
        int64_t weights = weights_of_size(search->labeller, block->requested_bytes);
        if (*map_find(&counts, stack_and_size(block)) > weights + TIED_PARTS ||
            ++*map_at(&taken, (uint64_t)block->requested_bytes, 0) > weights)
            continue;
        if (block->free_event > search->pass->last)
            VEC_PUSH(&search->held, block);
        else
            rule_label(block, RULE_passing_gradient);
    }
    map_release(&counts);
    map_release(&taken);
}

/* These frameworks add each gradient to a flat buffer and free it at once. The weights' sizes show
 * only before they are flattened. */
void label_passing_gradients(struct labeller *labeller)
{
    struct gradient_search search = {.labeller = labeller};

    if (labeller->passes->keeps < KEEPS_FLAT_GRADIENTS ||
        labeller->trace->digest.history != HISTORY_WHOLE)
        return;
    VEC_EACH_POINTER (struct block, block, &labeller->unlabelled) {
        if (!weights_of_size(labeller, block->requested_bytes))
            continue;
        struct lifetime lifetime = lifetime_of(labeller, block);
        if (lifetime.born != PHASE_BACKWARD || !lifetime.pass ||
            (lifetime.traits & (TRAIT_HOOK | TRAIT_GATHERS_WEIGHTS)))
            continue;
        if (lifetime.pass != search.pass)
            label_gradients(&search);
        search.pass = lifetime.pass;
        VEC_PUSH(&search.made, block);
    }
    label_gradients(&search);
    VEC_RELEASE(&search.made);
    VEC_RELEASE(&search.held);
}
