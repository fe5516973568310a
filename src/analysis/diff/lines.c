#include "analysis/diff/lines.h"

#include <string.h>

#include "base/text.h"

static const struct site *site_of(const struct sites *sites, const struct stacks *stacks,
                                  uint32_t number, const struct place *place)
{
    struct stack stack = stacks_get(stacks, number);

    for (size_t i = 0; place->file && i < stack.depth; i++) {
        const struct site *site = sites->of_frame[stack.frames[i]];

        if (site && site->line == place->line &&
            same_string(path_base(site->file), path_base(place->file)))
            return site;
    }
    return NULL;
}

static struct holding holding_for(struct sites *sites, const struct stacks *stacks,
                                  const struct block *block, const struct place *place)
{
    struct holding holding = {*place, site_of(sites, stacks, block->stack, place), {0}};

    holding.place.file = intern_string(&sites->strings, place->file);
    holding.place.function = intern_string(&sites->strings, place->function);
    holding.place.label = intern_string(&sites->strings, place->label);
    return holding;
}

void inventory_take(const struct trace *trace, int64_t event, const struct user_rules *rules,
                    struct inventory *out)
{
    struct places *places = places_new(trace, rules);
    struct map by_place = {0};

    *out = (struct inventory){0};
    sites_collect(trace, &out->sites);
    VEC_EACH (const struct block, block, &trace->blocks) {
        if (!block_is_live(block, event))
            continue;
        const struct place *place = place_of_block(places, block);
        size_t index = (size_t)*map_at(&by_place, (uintptr_t)place, (int64_t)out->holdings.count);

        while (index >= out->holdings.count)
            VEC_PUSH(&out->holdings,
                     holding_for(&out->sites, &trace->snapshot->stacks, block, place));
        out->holdings.items[index].category_bytes[block->category] += block->requested_bytes;
    }
    map_release(&by_place);
    places_free(places);
}

void inventory_release(struct inventory *inventory)
{
    sites_release(&inventory->sites);
    VEC_RELEASE(&inventory->holdings);
}

/* Twins share a number, and so do equal labels of what is no line. */
static uint32_t number_of(struct intern *keys, const struct holding *holding, bool is_after)
{
    const struct site *site = holding->site;

    if (!site)
        return intern_bytes(keys, holding->place.label, strlen(holding->place.label));
    uintptr_t key[] = {0, (uintptr_t)(is_after && site->twin ? site->twin : site)};

    return intern_bytes(keys, key, sizeof key);
}

static void add_holding(line_changes *changes, struct intern *keys, const struct holding *holding,
                        bool is_after)
{
    uint32_t number = number_of(keys, holding, is_after);
    const struct site *site = holding->site;
    int64_t own = site ? site->line : NO_VALUE;
    int64_t other = site && site->twin ? site->twin->line : NO_VALUE;

    while (number >= changes->count)
        VEC_PUSH(changes, (struct line_change){.before_line = is_after ? other : own,
                                               .after_line = is_after ? own : other});
    struct line_change *change = &changes->items[number];

    change->place = &holding->place;
    for (int category = 0; category < MAX_CATEGORIES; category++) {
        int64_t bytes = holding->category_bytes[category];

        *(is_after ? &change->after_bytes : &change->before_bytes) += bytes;
        change->category_deltas[category] += is_after ? bytes : -bytes;
    }
}

static int largest_change_first(const void *a, const void *b)
{
    const struct line_change *x = a, *y = b;
    int64_t of_x = llabs(x->after_bytes - x->before_bytes);
    int64_t of_y = llabs(y->after_bytes - y->before_bytes);

    if (of_x != of_y)
        return COMPARE(of_y, of_x);
    if (x->after_bytes != y->after_bytes)
        return COMPARE(y->after_bytes, x->after_bytes);
    return strcmp(x->place->label, y->place->label);
}

line_changes inventory_compare(struct inventory *before, struct inventory *after)
{
    line_changes changes = {0};
    struct intern keys = {0};

    sites_match(&before->sites, &after->sites);
    VEC_EACH (const struct holding, holding, &before->holdings)
        add_holding(&changes, &keys, holding, false);
    VEC_EACH (const struct holding, holding, &after->holdings)
        add_holding(&changes, &keys, holding, true);
    VEC_EACH (struct line_change, change, &changes) {
        const int64_t *deltas = change->category_deltas;

        for (int category = 1; category < MAX_CATEGORIES; category++)
            if (llabs(deltas[category]) > llabs(deltas[change->category]))
                change->category = category;
    }
    VEC_SORT(&changes, largest_change_first);
    intern_release(&keys);
    return changes;
}
