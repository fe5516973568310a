#include "analysis/describe/inferred/categories/size_set.h"

#include <string.h>

int64_t size_set_count(const struct size_set *set, int64_t bytes)
{
    const int64_t *at = map_find(&set->index, (uint64_t)bytes);

    return at ? set->sizes.items[*at].count : 0;
}

int64_t size_set_add(struct size_set *set, int64_t bytes, int64_t count)
{
    struct size_count *size =
        VEC_FOR_KEY(&set->sizes, &set->index, (uint64_t)bytes, (struct size_count){bytes, 0});

    set->tensors += count;
    set->bytes += count * bytes;
    return size->count += count;
}

struct size_set size_set_of(const block_list *blocks)
{
    struct size_set sizes = {0};

    VEC_EACH_POINTER (struct block, block, blocks)
        size_set_add(&sizes, block->requested_bytes, 1);
    return sizes;
}

struct size_set size_set_less(const struct size_set *set, const struct size_set *other)
{
    struct size_set rest = {0};

    VEC_EACH (const struct size_count, size, &set->sizes)
        size_set_add(&rest, size->bytes,
                     larger(size->count - size_set_count(other, size->bytes), 0));
    return rest;
}

void size_set_release(struct size_set *set)
{
    VEC_RELEASE(&set->sizes);
    map_release(&set->index);
    *set = (struct size_set){0};
}

struct state_copies state_copies_of(const struct passes *passes)
{
    /* Muon keeps one moment for each matrix, and leaves the other weights to AdamW. */
    static const struct {
        const char *name; /* a part of the step's annotation */
        struct state_copies copies;
    } optimizers[] = {{"Muon", {1, 2}},     {"SGD.", {1, 1}},  {"Lion.", {1, 1}},
                      {"Adagrad.", {1, 1}}, {"Adam.", {2, 2}}, {"AdamW.", {2, 2}}};
    const struct state_copies unknown = {3, 3};
    struct state_copies all = {NO_VALUE, NO_VALUE};

    VEC_EACH (const struct annotation, annotation, &passes->trace->annotations) {
        size_t row = 0;
        if (!annotation->name || !starts_with(annotation->name, STEP_ANNOTATION))
            continue;
        while (row < COUNT_OF(optimizers) && !strstr(annotation->name, optimizers[row].name))
            row++;
        struct state_copies own = row < COUNT_OF(optimizers) ? optimizers[row].copies : unknown;
        all = (struct state_copies){smaller(all.least, own.least), larger(all.most, own.most)};
    }
    return known(all.most) ? all : unknown;
}
