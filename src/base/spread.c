#include "base/spread.h"

#include "base/vec.h"

/* Five median absolute deviations are a little over three standard ones. */
enum { ORDINARY_PERCENT = 5, ORDINARY_DEVIATIONS = 5 };

static int by_size(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

struct spread spread_of(const int64_t *figures, size_t count)
{
    struct spread spread = {0, NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE, 0};
    VEC(int64_t) sorted = {0};

    for (size_t i = 0; i < count; i++)
        if (known(figures[i]))
            VEC_PUSH(&sorted, figures[i]);
    if (!sorted.count)
        return spread;
    size_t middle = (sorted.count - 1) / 2;

    VEC_SORT(&sorted, by_size);
    int64_t lower = sorted.items[middle], upper = sorted.items[sorted.count / 2];
    spread = (struct spread){sorted.count, sorted.items[0], lower, *VEC_LAST(&sorted),
                             .middle = lower + (upper - lower) / 2};
    VEC_EACH (int64_t, figure, &sorted)
        *figure = llabs(*figure - spread.median);
    VEC_SORT(&sorted, by_size);
    spread.tolerance =
        larger(spread.median * ORDINARY_PERCENT / 100, ORDINARY_DEVIATIONS * sorted.items[middle]);
    VEC_RELEASE(&sorted);
    return spread;
}

bool spread_is_outlier(const struct spread *spread, int64_t figure)
{
    return spread->count >= 3 && known(figure) &&
           llabs(figure - spread->median) > spread->tolerance;
}
