#include "analysis/findings/course.h"

/* A long series is cut into 8 to 15 stretches, and each counts with its lowest value. That floor
 * rises with a leak, whatever comes and goes above it. */
enum { LEAST_STRETCHES = 8 };
/* A job's start rises too (weights, gradients, state), but not three times by like amounts. Values
 * in random order rise seven times in a row about once in 40,000 tries (8 factorial). */
enum { LEAST_LIKE_RISES = 3, LIKE_FACTOR = 2, LEAST_UNLIKE_RISES = 7 };

static int64_t lowest_of(const int64_t *bytes, size_t count)
{
    int64_t lowest = bytes[0];

    for (size_t i = 1; i < count; i++)
        lowest = smaller(lowest, bytes[i]);
    return lowest;
}

bool course_grows(const int64_t *bytes, size_t count, int64_t least_rise_bytes, struct growth *out)
{
    size_t length = count < LEAST_STRETCHES ? 1 : count / LEAST_STRETCHES, found = 0;
    int64_t rises[2 * LEAST_STRETCHES]; /* the latest first */

    for (; (found + 2) * length <= count; found++) {
        const int64_t *stretch = bytes + count - (found + 1) * length;

        rises[found] =
            (lowest_of(stretch, length) - lowest_of(stretch - length, length)) / (int64_t)length;
        if (rises[found] < larger(least_rise_bytes, 1))
            break;
    }
    if (found < LEAST_LIKE_RISES)
        return false;
    struct spread latest = spread_of(rises, LEAST_LIKE_RISES);

    *out = (struct growth){count - (found + 1) * length, spread_of(rises, found).median};
    return found >= LEAST_UNLIKE_RISES || latest.highest <= latest.lowest * LIKE_FACTOR;
}

/* The usual range leaves out the lowest tenth of the values, and the highest twentieth or else the
 * highest one. A spike is above it by three times its width, and by a fifth of its top. */
enum { LOW_PART = 10, HIGH_PART = 20, WIDTHS = 3, LEAST_PART = 5 };

struct ranked {
    int64_t bytes;
    size_t at;
};

static int highest_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->at, b->at);
}

bool course_spikes(const int64_t *bytes, size_t count, int64_t least_excess_bytes,
                   struct spike *out)
{
    VEC(struct ranked) ranked = {0};

    if (count < SPIKE_LEAST_VALUES)
        return false;
    for (size_t at = 0; at < count; at++)
        VEC_PUSH(&ranked, (struct ranked){bytes[at], at});
    VEC_SORT(&ranked, highest_first);
    int64_t top = ranked.items[count < HIGH_PART ? 1 : count / HIGH_PART].bytes;
    int64_t width = top - ranked.items[count - 1 - count / LOW_PART].bytes;
    int64_t excess = ranked.items[0].bytes - top;

    *out = (struct spike){ranked.items[0].at, ranked.items[count / 2].at};
    VEC_RELEASE(&ranked);
    return excess >= least_excess_bytes && excess > WIDTHS * width && excess > top / LEAST_PART;
}
