#include "base/parse.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_ZONE_HOURS = 14 }; /* Kiribati's */

bool duration_parse(const char *text, double bare_unit_s, double *seconds)
{
    char *end;
    double number = strtod(text, &end);
    const char *unit = end + strspn(end, " ");
    bool is_ms = strcasecmp(unit, "ms") == 0;

    *seconds = number * (!*unit ? bare_unit_s : is_ms ? 1e-3 : 1);
    return end > text && isfinite(number) && (!*unit || is_ms || strcasecmp(unit, "s") == 0);
}

const char *zone_take(const char *text, int64_t *offset_s)
{
    int64_t sign = *text == '-' ? -1 : 1, number = 0, digits = 0;

    text += *text == '-' || *text == '+';
    for (; digits < 4 && isdigit((unsigned char)*text); digits++)
        number = 10 * number + (*text++ - '0');
    int64_t hours = digits > 2 ? number / 100 : number, minutes = digits > 2 ? number % 100 : 0;
    if (digits <= 2 && *text == ':' && strspn(text + 1, "0123456789") >= 2) {
        minutes = 10 * (text[1] - '0') + (text[2] - '0');
        text += 3;
    }
    bool exists = digits && hours <= MOST_ZONE_HOURS && minutes < 60;
    *offset_s = exists ? sign * (hours * 60 + minutes) * 60 : NO_VALUE;
    return text;
}

char **list_split(struct arena *arena, const char *list, const char *separators)
{
    char **items = arena_alloc(arena, (strlen(list) + 2) * sizeof *items), **next = items;

    for (; *list; list += strspn(list, separators)) {
        list += strspn(list, " ");
        size_t length = strcspn(list, separators), kept = length;

        while (kept && list[kept - 1] == ' ')
            kept--;
        if (kept)
            *next++ = arena_strndup(arena, list, kept);
        list += length;
    }
    if (next == items)
        *next = arena_strdup(arena, "");
    return items;
}
