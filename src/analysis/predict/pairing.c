/* A best common subsequence, found a window at a time: each window is solved exactly, and its first
 * half is kept. Long stretches that plainly agree skip the window. */
#include "analysis/predict/pairing.h"

/* A window spans the few hundred requests by which two runs' set-ups differ, at a cost of its
 * square. A plain stretch is about one layer, too long to agree by chance. */
enum { WINDOW = 384, PLAIN_STRETCH = 48 };

/* A pair's score: two plausible pairs beat one exact, and one does not. */
enum score { UNLIKE = 0, PLAUSIBLE = 2, EXACT = 3 };

struct side {
    const struct workload_request *requests;
    size_t count, at;
    double size;
    double paired_bytes, passed_bytes;
};

struct pairing {
    struct side small, large;
    bool has_squares;
    int64_t *partner_bytes;
    int16_t (*scores)[WINDOW + 1]; /* the best from each pair of positions to the window's end */
};

/* Most blocks are fixed or proportional to the batch; the rest lie between. */
static enum score score_of(const struct pairing *pairing, size_t small_ahead, size_t large_ahead)
{
    int64_t small = pairing->small.requests[pairing->small.at + small_ahead].bytes;
    int64_t large = pairing->large.requests[pairing->large.at + large_ahead].bytes;
    double excess = (double)large * pairing->small.size - (double)small * pairing->large.size;

    if (large == small || excess == 0 ||
        (pairing->has_squares &&
         pairing_is_square(small, large, pairing->large.size / pairing->small.size)))
        return EXACT;
    return large > small && excess < 0 ? PLAUSIBLE : UNLIKE;
}

static void pass(struct side *side, bool paired)
{
    double bytes = (double)side->requests[side->at++].bytes;

    side->passed_bytes += bytes;
    side->paired_bytes += paired ? bytes : 0;
}

static void pair_next(struct pairing *pairing)
{
    pairing->partner_bytes[pairing->large.at] = pairing->small.requests[pairing->small.at].bytes;
    pass(&pairing->small, true);
    pass(&pairing->large, true);
}

static size_t left_of(const struct side *side, size_t most)
{
    return side->count - side->at < most ? side->count - side->at : most;
}

/* Stops short of the first doubt, so that the window sees what leads up to it. */
static void pair_plain_stretch(struct pairing *pairing)
{
    size_t most = left_of(&pairing->small, left_of(&pairing->large, SIZE_MAX)), length = 0;

    while (length < most && score_of(pairing, length, length) == EXACT)
        length++;
    for (; length > PLAIN_STRETCH; length--)
        pair_next(pairing);
}

static void score_window(struct pairing *pairing, size_t rows, size_t columns)
{
    for (size_t column = 0; column <= columns; column++)
        pairing->scores[rows][column] = 0;
    for (size_t row = rows; row-- > 0;) {
        int16_t *scores = pairing->scores[row], *below = pairing->scores[row + 1];
        scores[columns] = 0;
        for (size_t column = columns; column-- > 0;)
            scores[column] = (int16_t)larger(below[column + 1] + score_of(pairing, row, column),
                                             larger(below[column], scores[column + 1]));
    }
}

static void pair_window(struct pairing *pairing)
{
    size_t rows = left_of(&pairing->small, WINDOW), columns = left_of(&pairing->large, WINDOW);
    size_t row = 0, column = 0;

    score_window(pairing, rows, columns);
    while (row < rows && column < columns && row + column < WINDOW) {
        int score = pairing->scores[row][column], gain = score_of(pairing, 0, 0);
        if (gain != UNLIKE && score == pairing->scores[row + 1][column + 1] + gain) {
            pair_next(pairing);
            row++, column++;
        } else if (score == pairing->scores[row + 1][column] &&
                   (score != pairing->scores[row][column + 1] || row <= column)) {
            pass(&pairing->small, false);
            row++;
        } else {
            pass(&pairing->large, false);
            column++;
        }
    }
}

static double share_of(const struct side *side)
{
    return side->passed_bytes > 0 ? side->paired_bytes / side->passed_bytes : 0;
}

double pairing_find(const struct workload *small, int64_t small_size, const struct workload *large,
                    int64_t large_size, bool has_squares, int64_t *partner_bytes)
{
    struct pairing pairing = {
        .small = {small->requests.items, small->requests.count, .size = (double)small_size},
        .large = {large->requests.items, large->requests.count, .size = (double)large_size},
        .has_squares = has_squares,
        .partner_bytes = partner_bytes,
        .scores = xcalloc(WINDOW + 1, sizeof *pairing.scores),
    };

    for (size_t i = 0; i < large->requests.count; i++)
        partner_bytes[i] = NO_VALUE;
    while (left_of(&pairing.small, 1) && left_of(&pairing.large, 1)) {
        pair_plain_stretch(&pairing);
        pair_window(&pairing);
    }
    free(pairing.scores);
    return fmin(share_of(&pairing.small), share_of(&pairing.large));
}
