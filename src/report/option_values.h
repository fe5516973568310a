/* Values that the options of several reports take. */
#ifndef REPORT_OPTION_VALUES_H
#define REPORT_OPTION_VALUES_H

#include "base/arena.h"
#include "base/error.h"

/* The items between any of the separators, without the spaces around them, and then NULL. Empty
 * ones are dropped, but a list has at least one, which may be "". */
const char *const *option_items(struct arena *arena, const char *list, const char *separators);

/* --rows: SIZE_MAX for "all" or 0. `*out` is left alone if `text` is NULL. */
int option_rows(const char *text, size_t *out, struct error *err);

#endif
