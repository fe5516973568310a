/* Picks the points that draw a long curve: in each of some equal stretches the highest, the lowest
 * and the last, so that no peak is lost and a level holds where it should. */
#ifndef ANALYSIS_TIMELINE_THINNING_H
#define ANALYSIS_TIMELINE_THINNING_H

#include "base/units.h"
#include "base/vec.h"

enum { THINNING_FIGURES = 2, THINNING_PICKS = THINNING_FIGURES + 2 };

struct thinning {
    VEC(int64_t) kept;            /* positions; in order and each once after thinning_finish */
    int64_t from, width, stretch; /* a width of 0 keeps all */
    int64_t positions[THINNING_PICKS], figures[THINNING_PICKS];
};

/* For `count` points that lie from `from` to `to`, of which at most `budget` (4 or more) stay. */
struct thinning thinning_begin(int64_t from, int64_t to, int64_t count, int64_t budget);
/* In order of position. The peaks of `other`, which may be NO_VALUE, are kept too. */
void thinning_add(struct thinning *thinning, int64_t position, int64_t x, int64_t figure,
                  int64_t other);
void thinning_finish(struct thinning *thinning);

#endif
