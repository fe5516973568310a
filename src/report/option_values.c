#include "report/option_values.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

const char *const *option_items(struct arena *arena, const char *list, const char *separators)
{
    const char **items = arena_alloc(arena, (strlen(list) + 2) * sizeof *items);
    size_t count = 0;

    for (; *list; list += strspn(list, separators)) {
        list += strspn(list, " ");
        size_t length = strcspn(list, separators), kept = length;

        while (kept && list[kept - 1] == ' ')
            kept--;
        if (kept)
            items[count++] = arena_strndup(arena, list, kept);
        list += length;
    }
    if (!count)
        items[count++] = "";
    items[count] = NULL;
    return items;
}

int option_rows(const char *text, size_t *out, struct error *err)
{
    int64_t rows = 0;

    if (!text)
        return 0;
    if (!same_string(text, "all") && (!integer_parse(text, &rows) || rows < 0))
        return error_misuse(err, "--rows: '%s' is no number of rows; give one, or 'all'", text);
    *out = rows ? (size_t)rows : SIZE_MAX;
    return 0;
}
