/* The modules that a stack passes through: its frames of `forward`, less those of wrappers. */
#ifndef ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_PATHS_H
#define ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_PATHS_H

#include "analysis/describe/modules/modules.h"

/* One module's call, as far as a stack shows it. */
struct hop {
    /* A hash of the calling lines within the module outside, and of the file of this `forward`. The
     * layers of a loop share one, and so may classes of one file in a Sequential. */
    uint64_t site;
    uint32_t frame; /* of its `forward` */
    int64_t line;   /* likewise */
    enum module_sort sort;
    const struct place *caller; /* NULL where PyTorch's own code calls it */
    const struct place *callee; /* the next Python frame inward; else NULL */
};

struct call_path {
    size_t depth;
    struct hop hops[]; /* outermost first */
};

/* Of the stack with that number. The path lasts as long as the search. */
const struct call_path *call_path_of(const struct module_search *search, uint32_t number);

struct allocation {
    const struct block *block;
    const struct call_path *path;
    /* Bit N is set if a call at depth N begins here, although the site is the same as before. */
    uint32_t starts;
};

/* Tells where one call of a module ends and the next begins, among allocations that follow each
 * other at one site. A stack shows lines and not calls, so this goes by the order of the lines.
 * Sets bit `depth` of `starts`. All the allocations have the same site at that depth. True if all
 * the calls are of one class, even those that have no line in common. */
bool call_starts_mark(struct allocation *run, size_t count, size_t depth, bool leads_to_backward);

#endif
