/* Tells where one call of a module ends and the next begins, among allocations that follow each
 * other at one site. A stack shows lines and not calls, so this goes by the order of the lines. */
#ifndef ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_STARTS_H
#define ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_STARTS_H

#include "analysis/describe/inferred/modules/call_paths.h"

struct allocation {
    const struct block *block;
    const struct call_path *path;
    /* Bit N is set if a call at depth N begins here, although the site is the same as before. */
    uint32_t starts;
};

/* Sets bit `depth` of `starts`. All the allocations have the same site at that depth. True if all
 * the calls are of one class, even those that have no line in common. */
bool call_starts_mark(struct allocation *run, size_t count, size_t depth, bool leads_to_backward);

#endif
