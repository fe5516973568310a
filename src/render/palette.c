#include "render/palette.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* The seven largest categories take Okabe and Ito's colours, and the rest Paul Tol's: both sets
 * were made for colour-blind readers. */
static const uint32_t builtin_colours[BUILTIN_CATEGORIES] = {
    [CATEGORY_PARAMETERS] = 0x0072b2,      [CATEGORY_GRADIENTS] = 0xe69f00,
    [CATEGORY_OPTIMIZER_STATE] = 0x009e73, [CATEGORY_ACTIVATIONS] = 0x56b4e9,
    [CATEGORY_INPUTS] = 0xf0e442,          [CATEGORY_TEMPORARIES] = 0xd55e00,
    [CATEGORY_KV_CACHE] = 0xcc79a7,        [CATEGORY_COMMUNICATION] = 0xaa4499,
    [CATEGORY_WORKSPACE] = 0xddcc77,       [CATEGORY_UNKNOWN] = 0xaaaaaa,
};
static const uint32_t further_colours[] = {0x44aa99, 0xcc6677, 0x999933, 0x882255, 0x117733};

static const struct {
    const char *name;
    uint32_t colour;
} measures[] = {
    {"reserved", 0x858585},  {"gpu_used", 0xcc3388},  {"process", 0x339944}, {"cuda", 0x8866dd},
    {"allocated", 0x4477aa}, {"requested", 0x999933}, {"limit", 0xe03c31},
};

static uint32_t palette_category(int category)
{
    if (category < BUILTIN_CATEGORIES)
        return builtin_colours[category];
    return further_colours[(size_t)(category - BUILTIN_CATEGORIES) % COUNT_OF(further_colours)];
}

uint32_t palette_named(const struct user_rules *rules, const char *name)
{
    int category = name ? category_named(rules, name) : -1;

    return category < 0 ? COLOUR_PLAIN : palette_category(category);
}

uint32_t palette_column(const struct user_rules *rules, const struct table *table, size_t column)
{
    const char *name = table->columns.items[column].name;
    size_t length = strlen(name) - (ends_with(name, "_bytes") ? strlen("_bytes") : 0);
    char stem[128];

    snprintf(stem, sizeof stem, "%.*s", (int)length, name);
    int category = category_named(rules, stem);
    if (category >= 0)
        return palette_category(category);
    for (size_t i = 0; i < COUNT_OF(measures); i++)
        if (strstr(stem, measures[i].name))
            return measures[i].colour;
    return further_colours[column % COUNT_OF(further_colours)];
}

uint32_t palette_row(const struct user_rules *rules, const struct table *table, size_t row)
{
    int naming = table_column_hinted(table, NAMES_CATEGORY);

    return palette_named(rules, naming < 0 ? NULL : table_cell(table, row, (size_t)naming).text);
}
