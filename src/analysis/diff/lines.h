/* What each source line holds at a moment, and how that differs between two moments. */
#ifndef ANALYSIS_DIFF_LINES_H
#define ANALYSIS_DIFF_LINES_H

#include "analysis/diff/sites.h"
#include "analysis/rollup/rollup.h"

/* It outlasts the history that it was taken from. Zeroed, it is empty. */
struct inventory {
    struct sites sites;
    struct rollup lines; /* by plain line; with names, then by line and by pattern */
    bool has_names;
};

/* The requested bytes just after `event`. Needs the history, derived. */
void inventory_take(const struct trace *trace, int64_t event, const struct user_rules *rules,
                    struct inventory *out);
void inventory_release(struct inventory *inventory);

struct line_change {
    const struct place *place;       /* as it is afterwards, if it holds anything then */
    int64_t before_line, after_line; /* NO_VALUE where that recording never ran it */
    int64_t before_bytes, after_bytes;
    int64_t category_deltas[MAX_CATEGORIES];
    bool has_module; /* for a change by module: it is not that of the blocks without one */
    int category;    /* the one that changed most */
};

typedef VEC(struct line_change) line_changes;

/* Every line that holds something on either side, the largest change first. The changes borrow from
 * the inventories. */
line_changes inventory_compare(struct inventory *before, struct inventory *after);
/* The same by the modules' patterns, which stand as the labels of places. Empty unless both sides
 * have recorded names: the lines that stand for modules in stacks are compared as lines. */
line_changes inventory_compare_modules(const struct inventory *before,
                                       const struct inventory *after);

#endif
