/* A hash table from any 64-bit key to a 64-bit value. A zeroed map is empty. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key;
    int64_t value;
    bool used;
};

struct map {
    struct map_slot *slots; /* walk all `slot_count` and test `used` to visit every entry */
    size_t slot_count, count;
};

/* The value's address, valid until the map next changes; NULL if the key is absent. */
int64_t *map_find(const struct map *map, uint64_t key);
/* The same, after adding the key with the value `initial` if it was absent. */
int64_t *map_at(struct map *map, uint64_t key, int64_t initial) __attribute__((returns_nonnull));
void map_remove(struct map *map, uint64_t key);
void map_release(struct map *map);

/* Groups by key: the address of the key's item in `vec`, where `places` maps keys to indices. A new
 * key appends the value given last. The arguments are evaluated more than once. */
#define VEC_FOR_KEY(vec, places, key, ...)                                                         \
    ((size_t)*map_at(places, key, (int64_t)(vec)->count) < (vec)->count                            \
         ? (void *)&(vec)->items[*map_at(places, key, 0)]                                          \
         : VEC_PUSH(vec, __VA_ARGS__))

#endif
