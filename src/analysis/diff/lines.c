#include "analysis/diff/lines.h"

void inventory_take(const struct trace *trace, int64_t event, const struct user_rules *rules,
                    struct inventory *out)
{
    static const enum dimension levels[] = {BY_PLAIN_LINE, BY_LINE, BY_PATTERN};

    sites_collect(trace, &out->sites);
    out->has_names = trace->modules.are_recorded;
    out->lines = rollup_take(trace, event, rules, levels, out->has_names ? COUNT_OF(levels) : 1);
}

void inventory_release(struct inventory *inventory)
{
    intern_release(&inventory->sites.strings);
    rollup_release(&inventory->lines);
}

static void add_line(line_changes *changes, struct intern *keys, const struct sites *sites,
                     const struct rollup_node *line, bool is_after)
{
    const struct site *site = line->place.file ? sites->of_frame[line->place.frame] : NULL;
    /* The two sides of a line share a number, and so do equal labels of what is no line. */
    uintptr_t key[] = {0, (uintptr_t)(is_after && site && site->match ? site->match : site)};
    uint32_t number = site ? intern_bytes(keys, key, sizeof key)
                           : intern_bytes(keys, line->place.label, strlen(line->place.label));
    int64_t own = site ? site->line : NO_VALUE;
    int64_t other = site && site->match ? site->match->line : NO_VALUE;

    while (number >= changes->count)
        VEC_PUSH(changes, (struct line_change){.before_line = is_after ? other : own,
                                               .after_line = is_after ? own : other});
    struct line_change *change = &changes->items[number];

    change->place = &line->place;
    change->has_module = line->module != NO_MODULE;
    *(is_after ? &change->after_bytes : &change->before_bytes) += line->bytes;
    for (int category = 0; category < MAX_CATEGORIES; category++)
        change->category_deltas[category] += line->category_bytes[category] * (is_after ? 1 : -1);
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

static line_changes compare_level(const struct inventory *before, const struct inventory *after,
                                  enum dimension level)
{
    const struct inventory *sides[] = {before, after};
    line_changes changes = {0};
    struct intern keys = {0};

    for (int side = 0; side < 2; side++)
        VEC_EACH_POINTER (struct rollup_node, node, &sides[side]->lines.nodes)
            if (node->dimension == level)
                add_line(&changes, &keys, &sides[side]->sites, node, side);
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

line_changes inventory_compare(struct inventory *before, struct inventory *after)
{
    sites_match(&before->sites, &after->sites);
    /* Names that only one side has would pass for changes. */
    return compare_level(before, after,
                         before->has_names && after->has_names ? BY_LINE : BY_PLAIN_LINE);
}

line_changes inventory_compare_modules(const struct inventory *before,
                                       const struct inventory *after)
{
    return before->has_names && after->has_names ? compare_level(before, after, BY_PATTERN)
                                                 : (line_changes){0};
}
