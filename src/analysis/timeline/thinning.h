/* Picks the points that draw a long curve, whose figure holds from each point to the next. Of each
 * of some stretches it keeps the highest, the lowest and the last, so that no peak is lost and a
 * level holds where it should; and then where the curve falls from them, so that a short spike is
 * not drawn as a plateau. A stretch is short both on the axis and in points, so that the curve can
 * be drawn over either. */
#ifndef ANALYSIS_TIMELINE_THINNING_H
#define ANALYSIS_TIMELINE_THINNING_H

#include "analysis/align/curve.h"

struct thinning {
    const struct point *points;
    /* A second figure at each point, whose peaks are kept too; may be NULL. */
    const int64_t *others;
    bool *keeps; /* by point */
};

/* Keeps at most `budget` (6 or more) of the points from `first` to before `end`, beside those that
 * are kept already. The axis is that of their times, or else of their positions. */
void thinning_pick(const struct thinning *thinning, size_t first, size_t end, bool by_time,
                   int64_t budget);

#endif
