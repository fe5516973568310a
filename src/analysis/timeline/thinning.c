#include "analysis/timeline/thinning.h"

#include "analysis/align/curve.h"

enum { HIGHEST, HIGHEST_OTHER, LOWEST, LAST };

struct thinning thinning_begin(int64_t from, int64_t to, int64_t count, int64_t budget)
{
    int64_t stretches = larger(budget / THINNING_PICKS, 1);

    return (struct thinning){.from = from,
                             .width = count <= budget ? 0 : larger(to - from, 0) / stretches + 1,
                             .stretch = NO_VALUE};
}

static void end_stretch(struct thinning *thinning)
{
    for (int pick = 0; pick < THINNING_PICKS && known(thinning->stretch); pick++)
        if (pick != HIGHEST_OTHER || known(thinning->figures[pick]))
            VEC_PUSH(&thinning->kept, thinning->positions[pick]);
}

void thinning_add(struct thinning *thinning, int64_t position, int64_t x, int64_t figure,
                  int64_t other)
{
    if (!thinning->width) {
        VEC_PUSH(&thinning->kept, position);
        return;
    }
    int64_t stretch = known(x) ? larger((x - thinning->from) / thinning->width, 0) : 0;
    bool is_new = stretch > thinning->stretch;
    const int64_t figures[THINNING_PICKS] = {figure, other, known(figure) ? -figure : figure,
                                             position};

    if (is_new) {
        end_stretch(thinning);
        thinning->stretch = stretch;
    }
    for (int pick = 0; pick < THINNING_PICKS; pick++)
        if (is_new || figures[pick] > thinning->figures[pick]) {
            thinning->figures[pick] = figures[pick];
            thinning->positions[pick] = position;
        }
}

void thinning_finish(struct thinning *thinning)
{
    size_t count = 0;

    end_stretch(thinning);
    VEC_SORT(&thinning->kept, compare_keys);
    VEC_EACH (const int64_t, position, &thinning->kept)
        if (!count || thinning->kept.items[count - 1] != *position)
            thinning->kept.items[count++] = *position;
    thinning->kept.count = count;
}
