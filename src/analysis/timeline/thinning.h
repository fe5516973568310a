/* Picks the points that draw a long curve, whose figure holds from each point to the next. Of each
 * of some stretches it keeps the highest, the lowest and the last, so that no peak is lost and a
 * level holds where it should; and then where the curve falls from them, so that a short spike is
 * not drawn as a plateau. A stretch is short both on the axis and in points, so that the curve can
 * be drawn over either. */
#ifndef ANALYSIS_TIMELINE_THINNING_H
#define ANALYSIS_TIMELINE_THINNING_H

#include "base/units.h"
#include "base/vec.h"

struct thinning {
    VEC(int64_t) kept; /* positions; in order and each once after thinning_finish */
    int64_t from, added, stretch;
    double per_x, per_point; /* the stretches that each makes up; both 0 keep all points */
    int64_t spare;           /* how many more points the stretches so far may keep */
    /* Of the present stretch, after the last point of the one before: */
    VEC(int64_t) figures;
    int64_t first_position, other_position, other_highest;
};

/* For `count` points that lie from `from` to `to`, of which at most `budget` (6 or more) stay. */
struct thinning thinning_begin(int64_t from, int64_t to, int64_t count, int64_t budget);
/* Positions count up by one. The peaks of `other`, which may be NO_VALUE, are kept too. */
void thinning_add(struct thinning *thinning, int64_t position, int64_t x, int64_t figure,
                  int64_t other);
/* The caller releases `kept`. */
void thinning_finish(struct thinning *thinning);

#endif
