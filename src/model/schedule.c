#include "model/schedule.h"

#include <string.h>

#include "base/hash.h"

#define VEC_COPY(to, from)                                                                         \
    do {                                                                                           \
        (to)->items = xcalloc((from)->count + 1, sizeof *(to)->items);                             \
        (to)->capacity = (from)->count + 1;                                                        \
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

/* Merges from the back, in place. Most changes add in order, and so need no sort. */
void schedule_settle(struct schedule *schedule)
{
    tensor_list *all = &schedule->tensors, *added = &schedule->added;
    size_t kept = 0, in_order = 1;

    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].bytes > 0)
            all->items[kept++] = all->items[i];
    all->count = kept;
    for (size_t i = kept = 0; i < added->count; i++)
        if (added->items[i].bytes > 0)
            added->items[kept++] = added->items[i];
    added->count = kept;
    while (in_order < kept && added->items[in_order - 1].born <= added->items[in_order].born)
        in_order++;
    if (in_order < kept)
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
    const struct lane *found = VEC_FOR_KEY(&schedule->lanes, &schedule->lane_numbers,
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
