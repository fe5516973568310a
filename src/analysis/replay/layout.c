#include "analysis/replay/layout.h"

#include "analysis/replay/reserved.h"

static int compare_addresses(const void *left, const void *right)
{
    const struct block *const *a = left, *const *b = right;

    return (*a)->address != (*b)->address ? COMPARE((*a)->address, (*b)->address)
                                          : COMPARE((*a)->alloc_event, (*b)->alloc_event);
}

static void count_free(struct layout_segment *segment, uint64_t start, uint64_t end)
{
    int64_t page = segment->is_large ? LARGE_PAGE_BYTES : SMALL_SEGMENT_BYTES;

    if (start >= end)
        return;
    segment->largest_free_bytes = larger(segment->largest_free_bytes, (int64_t)(end - start));
    /* A mapped run starts on a page, and a flush unmaps the pages that lie wholly in a free block.
     */
    int64_t first = round_up((int64_t)(start - segment->address), page);
    int64_t last = (int64_t)(end - segment->address) / page * page;
    if (segment->is_expandable && last > first)
        segment->releasable_bytes += last - first;
}

static void fill_segment(struct layout *layout, const struct reserved_range *range, size_t *next)
{
    struct layout_segment segment = {
        .address = range->start,
        .stream = range->stream,
        .size_bytes = (int64_t)(range->end - range->start),
        .pool = range->pool,
        .is_large = range->is_large,
        .is_expandable = range->is_expandable,
    };
    uint64_t free_from = range->start;

    while (*next < layout->blocks.count && layout->blocks.items[*next]->address < range->start)
        ++*next;
    segment.first_block = *next;
    for (; *next < layout->blocks.count && layout->blocks.items[*next]->address < range->end;
         ++*next) {
        const struct block *block = layout->blocks.items[*next];
        count_free(&segment, free_from, block->address);
        free_from = block->address + (uint64_t)block->size_bytes;
        segment.active_bytes += block->size_bytes;
        segment.block_count++;
    }
    count_free(&segment, free_from, range->end);
    if (!segment.block_count)
        segment.releasable_bytes = segment.size_bytes;
    if (segment.pool)
        segment.releasable_bytes = 0;
    VEC_PUSH(&layout->segments, segment);
}

void layout_at(const struct trace *trace, int64_t event, struct layout *out)
{
    reserved_set reserved = {0};
    size_t next = 0;

    *out = (struct layout){0};
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block_is_live(block, event))
            VEC_PUSH(&out->blocks, block);
    VEC_SORT(&out->blocks, compare_addresses);
    reserved_at(trace, event, &reserved, NULL);
    VEC_EACH (const struct reserved_range, range, &reserved)
        fill_segment(out, range, &next);
    VEC_RELEASE(&reserved);
}

void layout_release(struct layout *layout)
{
    VEC_RELEASE(&layout->segments);
    VEC_RELEASE(&layout->blocks);
}
