#include "model/schedule.h"

#include <string.h>

#include "base/hash.h"

/* The copy has room for what a change adds, and a zeroed item beyond its count. */
#define VEC_COPY(to, from)                                                                         \
    do {                                                                                           \
        (to)->capacity = 2 * (from)->count + 1;                                                    \
        (to)->items = xreallocarray(NULL, (to)->capacity, sizeof *(to)->items);                    \
        memset(&(to)->items[(from)->count], 0, sizeof *(to)->items);                               \
        if ((from)->count)                                                                         \
            memcpy((to)->items, (from)->items, (from)->count * sizeof *(to)->items);               \
    } while (0)

void schedule_copy(const struct schedule *schedule, struct schedule *out)
{
    *out = *schedule;
    out->lane_numbers = (struct map){0};
    memset(&out->added, 0, sizeof out->added);
    VEC_COPY(&out->tensors, &schedule->tensors);
    VEC_COPY(&out->rounds, &schedule->rounds);
    VEC_COPY(&out->calls, &schedule->calls);
    VEC_COPY(&out->lanes, &schedule->lanes);
}

void schedule_release(struct schedule *schedule)
{
    VEC_RELEASE(&schedule->tensors);
    VEC_RELEASE(&schedule->added);
    VEC_RELEASE(&schedule->rounds);
    VEC_RELEASE(&schedule->calls);
    VEC_RELEASE(&schedule->lanes);
    map_release(&schedule->lane_numbers);
}

struct tensor *schedule_add(struct schedule *schedule, const struct tensor *model, int64_t bytes,
                            double born, double dies)
{
    struct tensor tensor = *model;

    tensor.bytes = bytes;
    tensor.born = born;
    tensor.dies = dies;
    tensor.serial = (uint32_t)schedule->added.count;
    return VEC_PUSH(&schedule->added, tensor);
}

static int compare_births(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;

    return a->born != b->born ? COMPARE(a->born, b->born) : COMPARE(a->serial, b->serial);
}

static void drop_empty(tensor_list *list)
{
    size_t kept = 0;

    while (kept < list->count && list->items[kept].bytes > 0)
        kept++;
    for (size_t i = kept; i < list->count; i++)
        if (list->items[i].bytes > 0)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Merges from the back, in place. Most changes add in order, and so need no sort. */
void schedule_settle(struct schedule *schedule)
{
    tensor_list *all = &schedule->tensors, *added = &schedule->added;
    size_t in_order = 1;

    drop_empty(all);
    drop_empty(added);
    while (in_order < added->count &&
           added->items[in_order - 1].born <= added->items[in_order].born)
        in_order++;
    if (in_order < added->count)
        VEC_SORT(added, compare_births);

    size_t old = all->count;
    all->count += added->count;
    VEC_RESERVE(all, all->count + 1);
    for (size_t at = all->count; added->count;)
        all->items[--at] = old && all->items[old - 1].born > VEC_LAST(added)->born
                               ? all->items[--old]
                               : added->items[--added->count];
}

uint32_t schedule_lane(struct schedule *schedule, struct lane lane)
{
    const struct lane *found = schedule->lanes.items;

    /* Nearly every block is in the first lane. */
    if (!schedule->lane_numbers.count || found->pool != lane.pool || found->stream != lane.stream)
        found = VEC_FOR_KEY(&schedule->lanes, &schedule->lane_numbers,
                            hash_mix(lane.pool, lane.stream), lane);
    return (uint32_t)(found - schedule->lanes.items);
}

struct tensor *schedule_from(const struct schedule *schedule, double time)
{
    VEC_BISECT(index, &schedule->tensors, schedule->tensors.items[index].born >= time);
    return schedule->tensors.items + index;
}

struct tensor *schedule_born_at(const struct schedule *schedule, double time)
{
    struct tensor *tensor = schedule_from(schedule, time);

    return tensor < schedule_end(schedule) && tensor->born == time ? tensor : NULL;
}

int64_t schedule_bytes(const struct schedule *schedule, double time, enum category category,
                       uint32_t roles)
{
    int64_t bytes = 0;

    TENSORS_BETWEEN (tensor, schedule, -NEVER, time)
        if (tensor->category == category && tensor->dies > time &&
            (!roles || (tensor->roles & roles)))
            bytes += tensor->bytes;
    return bytes;
}

struct map schedule_sizes(const struct schedule *schedule, uint32_t roles)
{
    struct map sizes = {0};

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->roles & roles)
            map_at(&sizes, (uint64_t)tensor->bytes, 0);
    return sizes;
}
