/* The one parser each for durations, time zones and lists. That for sizes is in units.h. */
#ifndef BASE_PARSE_H
#define BASE_PARSE_H

#include "base/arena.h"
#include "base/units.h"

/* With a sign and perhaps "s" or "ms"; a bare number counts in `bare_unit_s`. */
bool duration_parse(const char *text, double bare_unit_s, double *seconds);

/* The offset that `text` begins with ("-8", "+05:30", "0530"), in seconds east of Greenwich, or
 * NO_VALUE if no place has it. Returns what follows. */
const char *zone_take(const char *text, int64_t *offset_s);

/* The items between any of the separators, without the spaces around them, and then NULL. Empty
 * ones are dropped, but a list has at least one, which may be "". */
char **list_split(struct arena *arena, const char *list, const char *separators);

#endif
