#include "analysis/timeline/thinning.h"

#include "analysis/align/curve.h"

enum {
    /* For each stretch: its highest, lowest and last, the other figure's highest, and two falls. */
    PICKS = 6,
    /* A fall by less than this fraction of the figure hardly shows. */
    LEAST_FALL = 32,
};

struct thinning thinning_begin(int64_t from, int64_t to, int64_t count, int64_t budget)
{
    double half = count <= budget ? 0 : (double)larger(budget / PICKS, 1) / 2;

    return (struct thinning){.from = from,
                             .per_x = half / (double)(larger(to - from, 0) + 1),
                             .per_point = half / (double)larger(count, 1),
                             .stretch = NO_VALUE};
}

static void keep(struct thinning *thinning, size_t index)
{
    VEC_PUSH(&thinning->kept, thinning->first_position + (int64_t)index);
    thinning->spare--;
}

/* Between two kept points, keeps where the curve has come half of the way down, and so on. */
static void keep_falls(struct thinning *thinning, size_t from, size_t end)
{
    const int64_t *figures = thinning->figures.items;

    while (thinning->spare > 0) {
        int64_t top = figures[from], floor = top;
        for (size_t i = from + 1; i < end; i++)
            floor = smaller(floor, figures[i]);
        if (!known(top) || top - floor <= llabs(top) / LEAST_FALL)
            return;
        while (!known(figures[from]) || figures[from] > floor + (top - floor) / 2)
            from++;
        keep(thinning, from);
    }
}

static void end_stretch(struct thinning *thinning)
{
    const int64_t *figures = thinning->figures.items;
    size_t last = thinning->figures.count - 1, highest = 1, lowest = 1;

    for (size_t i = 2; i <= last; i++) {
        highest = figures[i] > figures[highest] ? i : highest;
        lowest = smaller(figures[i], figures[lowest]) != figures[lowest] ? i : lowest;
    }
    thinning->spare += PICKS;
    keep(thinning, highest);
    keep(thinning, lowest);
    keep(thinning, last);
    if (known(thinning->other_highest))
        keep(thinning, (size_t)(thinning->other_position - thinning->first_position));
    keep_falls(thinning, highest, lowest > highest ? lowest : last);
    keep_falls(thinning, 0, lowest < highest ? lowest : highest);
}

void thinning_add(struct thinning *thinning, int64_t position, int64_t x, int64_t figure,
                  int64_t other)
{
    if (thinning->per_point == 0) {
        VEC_PUSH(&thinning->kept, position);
        return;
    }
    int64_t along = known(x) ? larger(x - thinning->from, 0) : 0;
    int64_t stretch = (int64_t)((double)along * thinning->per_x +
                                (double)thinning->added++ * thinning->per_point);

    if (stretch > thinning->stretch) {
        int64_t before = thinning->figures.count ? *VEC_LAST(&thinning->figures) : NO_VALUE;
        if (thinning->figures.count)
            end_stretch(thinning);
        thinning->stretch = stretch;
        thinning->first_position = position - 1;
        thinning->other_highest = NO_VALUE;
        thinning->figures.count = 0;
        VEC_PUSH(&thinning->figures, before);
    }
    VEC_PUSH(&thinning->figures, figure);
    if (other > thinning->other_highest) {
        thinning->other_highest = other;
        thinning->other_position = position;
    }
}

void thinning_finish(struct thinning *thinning)
{
    size_t count = 0;

    if (thinning->figures.count)
        end_stretch(thinning);
    VEC_RELEASE(&thinning->figures);
    VEC_SORT(&thinning->kept, compare_keys);
    VEC_EACH (const int64_t, position, &thinning->kept)
        if (!count || thinning->kept.items[count - 1] != *position)
            thinning->kept.items[count++] = *position;
    thinning->kept.count = count;
}
