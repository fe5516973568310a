#include "analysis/timeline/thinning.h"

#include <string.h>

enum {
    /* For each stretch: its highest, lowest and last, the other figure's highest, and two falls. */
    PICKS = 6,
    /* A fall by less than this fraction of the figure hardly shows. */
    LEAST_FALL = 32,
};

/* Between two kept points, keeps where the curve has come half of the way down, and so on, at most
 * `spare` times. Gives how many of those are left. */
static int64_t keep_falls(const struct thinning *thinning, size_t from, size_t end, int64_t spare)
{
    const struct point *points = thinning->points;

    for (; spare > 0; spare--) {
        int64_t top = points[from].bytes, floor = top;
        for (size_t i = from + 1; i < end; i++)
            floor = smaller(floor, points[i].bytes);
        if (!known(top) || top - floor <= llabs(top) / LEAST_FALL)
            break;
        while (!known(points[from].bytes) || points[from].bytes > floor + (top - floor) / 2)
            from++;
        thinning->keeps[from] = true;
    }
    return spare;
}

/* Keeps the picks of one stretch, of which there may be `spare`. Gives how many it leaves to the
 * next. */
static int64_t keep_stretch(const struct thinning *thinning, size_t first, size_t last,
                            bool follows_another, int64_t spare)
{
    const struct point *points = thinning->points;
    size_t highest = first, lowest = first, other = first;

    for (size_t i = first + 1; i <= last; i++) {
        highest = points[i].bytes > points[highest].bytes ? i : highest;
        lowest =
            smaller(points[i].bytes, points[lowest].bytes) != points[lowest].bytes ? i : lowest;
        other = thinning->others && thinning->others[i] > thinning->others[other] ? i : other;
    }
    bool has_other = thinning->others && known(thinning->others[other]);

    thinning->keeps[highest] = thinning->keeps[lowest] = thinning->keeps[last] = true;
    thinning->keeps[other] |= has_other;
    spare = keep_falls(thinning, highest, lowest > highest ? lowest : last, spare - 3 - has_other);
    return follows_another
               ? keep_falls(thinning, first - 1, lowest < highest ? lowest : highest, spare)
               : spare;
}

void thinning_pick(const struct thinning *thinning, size_t first, size_t end, bool by_time,
                   int64_t budget)
{
    const struct point *points = thinning->points;
    int64_t count = (int64_t)(end - first), from_ns = NO_VALUE, to_ns = NO_VALUE;

    if (count <= larger(budget, 0)) {
        memset(thinning->keeps + first, true, (size_t)count);
        return;
    }
    for (size_t i = first; by_time && i < end; i++) {
        from_ns = smaller(from_ns, points[i].time_ns);
        to_ns = larger(to_ns, points[i].time_ns);
    }
    /* Half of the stretches end because time has passed, and half because points have. */
    double half = (double)larger(budget / PICKS, 1) / 2, per_point = half / (double)count;
    double per_ns = known(from_ns) ? half / (double)(to_ns - from_ns + 1) : 0;
    int64_t stretch = NO_VALUE, spare = 0;
    size_t start = first;

    for (size_t i = first; i < end; i++) {
        double by_points = (double)(i - first) * per_point;
        double along =
            known(from_ns)
                ? (double)larger(known_difference(points[i].time_ns, from_ns), 0) * per_ns
                : by_points;
        if ((int64_t)(along + by_points) <= stretch)
            continue;
        if (i > first)
            spare = keep_stretch(thinning, start, i - 1, start > first, spare + PICKS);
        stretch = (int64_t)(along + by_points);
        start = i;
    }
    keep_stretch(thinning, start, end - 1, start > first, spare + PICKS);
}
