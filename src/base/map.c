/* Open addressing with linear probing; removal shifts entries back, so there are no tombstones. */
#include "base/map.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"

static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_mix(key, 0) & (map->slot_count - 1);
}

static struct map_slot *probe(const struct map *map, uint64_t key)
{
    size_t slot = home_of(map, key);

    while (map->slots[slot].used && map->slots[slot].key != key)
        slot = (slot + 1) & (map->slot_count - 1);
    return &map->slots[slot];
}

static void grow(struct map *map)
{
    struct map old = *map;

    map->slot_count = old.slot_count ? old.slot_count * 2 : 16;
    map->slots = xcalloc(map->slot_count, sizeof *map->slots);
    for (size_t slot = 0; slot < old.slot_count; slot++)
        if (old.slots[slot].used)
            *probe(map, old.slots[slot].key) = old.slots[slot];
    free(old.slots);
}

int64_t *map_find(const struct map *map, uint64_t key)
{
    struct map_slot *slot = map->count ? probe(map, key) : NULL;

    return slot && slot->used ? &slot->value : NULL;
}

int64_t *map_at(struct map *map, uint64_t key, int64_t initial)
{
    if (map->count * 3 >= map->slot_count)
        grow(map);
    struct map_slot *slot = probe(map, key);
    if (!slot->used) {
        *slot = (struct map_slot){key, initial, true};
        map->count++;
    }
    return &slot->value;
}

void map_remove(struct map *map, uint64_t key)
{
    struct map_slot *found = map->count ? probe(map, key) : NULL;

    if (!found || !found->used)
        return;
    size_t mask = map->slot_count - 1, hole = (size_t)(found - map->slots);
    for (size_t next = (hole + 1) & mask; map->slots[next].used; next = (next + 1) & mask) {
        size_t from_home = (next - home_of(map, map->slots[next].key)) & mask;
        if (from_home >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].used = false;
    map->count--;
}

void map_release(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
