#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

enum { BINARY_UNITS = 5 }; /* they come first in `units`, and each kind is in order */

static const struct unit units[] = {
    {"B", 1},     {"KiB", KIB},    {"MiB", MIB},       {"GiB", GIB},          {"TiB", 1024 * GIB},
    {"kB", 1000}, {"MB", 1000000}, {"GB", 1000000000}, {"TB", 1000000000000},
};

static const struct unit *preferred_unit;

const struct unit *unit_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(units[i].name, name, length) == 0)
            return &units[i];
    return NULL;
}

const struct unit *unit_for(int64_t bytes)
{
    size_t i = 0;

    while (i + 1 < BINARY_UNITS && fabs((double)bytes) >= (double)units[i + 1].bytes)
        i++;
    return &units[i];
}

int64_t logged_unit_bytes(const char *word, size_t length)
{
    if (length == 3 && memcmp(word, "MiB", 3) == 0) /* every cell of a long log */
        return MIB;
    if (length == 5 && strncasecmp(word, "bytes", 5) == 0)
        return 1;
    const struct unit *unit = length == 2 ? unit_named((const char[]){word[0], 'i', word[1]}, 3)
                                          : unit_named(word, length);
    return unit ? unit->bytes : 0;
}

int64_t size_of(double number, int64_t unit_bytes)
{
    number *= (double)unit_bytes;
    return unit_bytes && number <= (double)MAX_SIZE_BYTES ? llround(number) : NO_VALUE;
}

bool size_parse(const char *text, int64_t *bytes)
{
    char *end;
    size_t digits = strspn(text, "0123456789.");
    double number = strtod(text, &end);

    if (!digits || end != text + digits)
        return false;
    end += strspn(end, " ");
    const struct unit *unit = *end ? unit_named(end, strlen(end)) : &units[0];
    if (!unit || (unit->bytes == 1 && number != floor(number)) ||
        !known(size_of(number, unit->bytes)))
        return false;
    *bytes = size_of(number, unit->bytes);
    return true;
}

bool integer_parse(const char *text, int64_t *value)
{
    char *end;

    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || isspace((unsigned char)*text) || !known(number))
        return false;
    *value = number;
    return true;
}

void size_set_unit(const struct unit *unit)
{
    preferred_unit = unit;
}

/* The preferred unit or, for a size that it would show as 0.00, the next of its kind below it. */
static const struct unit *unit_shown(int64_t bytes)
{
    const struct unit *unit = preferred_unit ? preferred_unit : unit_for(bytes);

    while (bytes && fabs((double)bytes) * 100 < (double)unit->bytes)
        unit = unit == &units[BINARY_UNITS] ? units : unit - 1;
    return unit;
}

/* At least two significant digits. */
static int decimals_of(int64_t bytes, const struct unit *unit)
{
    double number = fabs((double)bytes) / (double)unit->bytes;

    return unit->bytes == 1 || !bytes ? 0 : number >= 100 ? 1 : number >= 0.1 ? 2 : 3;
}

int64_t size_round_up(int64_t bytes)
{
    const struct unit *unit = unit_shown(bytes);
    double digit = (double)unit->bytes / pow(10, decimals_of(bytes, unit));

    return known(bytes) ? larger(bytes, (int64_t)(ceil((double)bytes / digit - 1e-9) * digit))
                        : bytes;
}

struct size_text size_format(int64_t bytes)
{
    return size_format_in(bytes, unit_shown(bytes));
}

struct size_text size_format_in(int64_t bytes, const struct unit *unit)
{
    struct size_text size = {"-"};

    if (known(bytes))
        snprintf(size.text, sizeof size.text, "%.*f %s", decimals_of(bytes, unit),
                 (double)bytes / (double)unit->bytes, unit->name);
    return size;
}
