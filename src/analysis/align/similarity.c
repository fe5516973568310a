#include "analysis/align/similarity.h"

/* These trade work for evidence: a zone search makes a hundred comparisons for each curve. */
enum {
    SPREAD_PROBES = 48,  /* samples taken evenly from a long overlap */
    CHANGE_PROBES = 160, /* and those taken around the curve's changes, which tell more */
    MAX_RISES = 48,      /* of a series, tried as the curve's largest step */
    SHIFTS_PER_SPAN = 9, /* odd, so that the middle is tried; each round narrows a span fourfold */
};

/* What nvidia-smi's figure moves by without any allocation, as when a few kernels are loaded. */
#define NOISE_BYTES (32 * MIB)

/* A step is shared if the two agree within an eighth, which leaves room for such kernels. */
static void count_change(struct similarity *similarity, int64_t in_series, int64_t in_curve)
{
    int64_t shared =
        (in_series > 0) == (in_curve > 0) ? smaller(llabs(in_series), llabs(in_curve)) : 0;

    similarity->shared_bytes += shared;
    similarity->missed_bytes += llabs(in_curve) - shared;
    similarity->extra_bytes += llabs(in_series) - shared;
    similarity->steps += shared && llabs(in_series - in_curve) <= SAMPLE_SLACK_BYTES + shared / 8;
}

/* The last sample before the curve next changes, but at least 1 and at most `stride` further. */
static size_t next_probe(const struct series *series, size_t index, int64_t shift_ns,
                         const struct curve *curve, size_t stride)
{
    size_t change = points_until(&curve->points,
                                 series->points.items[index].time_ns + shift_ns - SAMPLE_GUARD_NS);

    if (change == curve->points.count)
        return index + stride;
    size_t before = points_until(&series->points, curve->points.items[change].time_ns - shift_ns -
                                                      series->resolution_ns - 2 * SAMPLE_GUARD_NS);
    return before <= index + 1 ? index + 1 : before <= index + stride ? before - 1 : index + stride;
}

struct similarity similarity_of(const struct series *series, int64_t shift_ns,
                                const struct curve *curve)
{
    struct similarity similarity = {shift_ns, .excess_bytes = NO_VALUE};
    int64_t reach_ns = series_reach_ns(series), last_sampled = NO_VALUE, last_level = 0;

    if (!known(curve->start_ns) || !series->points.count ||
        VEC_LAST(&series->points)->time_ns <= curve->start_ns - shift_ns - reach_ns ||
        series->points.items[0].time_ns > curve->end_ns - shift_ns + reach_ns)
        return (struct similarity){.shift_ns = shift_ns};
    size_t i = points_until(&series->points, curve->start_ns - shift_ns - reach_ns);
    size_t end = points_until(&series->points, curve->end_ns - shift_ns + reach_ns);
    size_t stride = end > i + CHANGE_PROBES ? (end - i) / SPREAD_PROBES : 1;
    for (size_t probes = 0; i < end; probes++) {
        int64_t time_ns = series->points.items[i].time_ns + shift_ns;
        int64_t bytes = series->points.items[i].bytes;
        struct byte_range level = series_window(series, time_ns, curve);
        bool watched = time_ns - SAMPLE_GUARD_NS >= curve->start_ns &&
                       time_ns + series->resolution_ns + SAMPLE_GUARD_NS <= curve->end_ns;

        i = stride > 1 && probes < CHANGE_PROBES ? next_probe(series, i, shift_ns, curve, stride)
                                                 : i + stride;
        if (bytes + SAMPLE_SLACK_BYTES < level.low) {
            if (!watched)
                continue; /* the process had not grown yet, or has ended */
            similarity.short_samples++;
            similarity.shortfall_bytes = larger(similarity.shortfall_bytes, level.low - bytes);
        }
        similarity.samples++;
        if (level.low != level.high)
            continue;
        if (known(last_sampled))
            count_change(&similarity, bytes - last_sampled, level.low - last_level);
        if (watched || !known(similarity.excess_bytes))
            similarity.excess_bytes = smaller(similarity.excess_bytes, llabs(bytes - level.low));
        last_sampled = bytes;
        last_level = level.low;
    }
    similarity.excess_bytes = larger(similarity.excess_bytes, 0);
    return similarity;
}

int64_t similarity_cost(const struct similarity *similarity)
{
    if (!similarity->samples)
        return INT64_MAX;
    /* A context or a neighbour explains extra and excess bytes, so those only break ties. */
    return similarity->missed_bytes + similarity->shortfall_bytes - similarity->shared_bytes +
           similarity->extra_bytes / 16 + similarity->excess_bytes / 64;
}

struct similarity similarity_better(struct similarity a, struct similarity b)
{
    return similarity_cost(&b) < similarity_cost(&a) ? b : a;
}

/* One sample in eight may lie below the curve, as a slow poll is older than its time. */
bool similarity_is_possible(const struct similarity *similarity)
{
    return similarity->samples && similarity->short_samples * 8 <= similarity->samples &&
           similarity->missed_bytes <= similarity->shared_bytes + NOISE_BYTES;
}

bool similarity_is_close(const struct similarity *similarity)
{
    return similarity_is_possible(similarity) &&
           similarity->missed_bytes <= similarity->shared_bytes / 32 + NOISE_BYTES;
}

/* Where the series also moves on its own, one shared step may be chance; three are not. */
bool similarity_is_convincing(const struct similarity *similarity)
{
    return similarity_is_close(similarity) && similarity->shared_bytes >= 4 * NOISE_BYTES &&
           similarity->steps >= (similarity->extra_bytes > similarity->shared_bytes / 2 ? 3 : 1);
}

bool similarity_beats(const struct similarity *a, const struct similarity *b)
{
    if (!similarity_is_possible(a) || !similarity_is_possible(b))
        return similarity_is_possible(a);
    return similarity_cost(b) - similarity_cost(a) > NOISE_BYTES + a->shared_bytes / 64;
}

/* The time and size of the curve's largest rise while it was watched. */
static struct point largest_rise(const struct curve *curve)
{
    struct point rise = {NO_VALUE, 0};
    int64_t level = curve->initial_bytes;

    VEC_EACH (const struct point, point, &curve->points) {
        if (point->bytes - level > rise.bytes && point->time_ns >= curve->start_ns &&
            point->time_ns <= curve->end_ns)
            rise = (struct point){point->time_ns, point->bytes - level};
        level = point->bytes;
    }
    return rise;
}

/* The best of some shifts spread over a span; of equals, the middle one. */
static struct similarity best_in_span(const struct series *series, const struct curve *curve,
                                      int64_t from_ns, int64_t span_ns)
{
    struct similarity best = {0};
    int64_t first_ns = 0;

    for (int step = 0; step < SHIFTS_PER_SPAN; step++) {
        int64_t shift_ns = from_ns + span_ns * step / (SHIFTS_PER_SPAN - 1);
        struct similarity similarity = similarity_of(series, shift_ns, curve);
        if (!step || similarity_cost(&similarity) < similarity_cost(&best)) {
            best = similarity;
            first_ns = shift_ns;
        } else if (similarity_cost(&similarity) == similarity_cost(&best)) {
            best.shift_ns = first_ns + (shift_ns - first_ns) / 2;
        }
    }
    return best;
}

/* The best shift among those that put a time of the curve between sample `index` and the one
 * before. */
static struct similarity fit_rise(const struct series *series, size_t index,
                                  const struct curve *curve, int64_t time_ns)
{
    int64_t latest_ns = series->points.items[index].time_ns + series->resolution_ns;
    int64_t span_ns =
        smaller(latest_ns - series->points.items[index - 1].time_ns, series_reach_ns(series));
    struct similarity best = best_in_span(series, curve, time_ns - latest_ns, span_ns);

    while ((span_ns /= (SHIFTS_PER_SPAN - 1) / 2) > 2 * SAMPLE_GUARD_NS)
        best = best_in_span(series, curve, best.shift_ns - span_ns / 2, span_ns);
    return best;
}

static int compare_rises(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->time_ns, b->time_ns);
}

/* The rises that could hold a step of the curve, the largest first, each by the time that ends it.
 * One far above twice the curve's peak is another job's. */
static point_list candidate_rises(const struct series *series, const struct curve *curve,
                                  int64_t step_bytes)
{
    point_list rises = {0};

    for (size_t i = 1; i < series->points.count; i++) {
        const struct point *point = &series->points.items[i];
        int64_t rise = point->bytes - point[-1].bytes;
        if (rise >= step_bytes / 2 && rise <= 2 * curve->peak_bytes + 2 * GIB &&
            point->time_ns > point[-1].time_ns)
            VEC_PUSH(&rises, (struct point){point->time_ns, rise});
    }
    VEC_SORT(&rises, compare_rises);

    return rises;
}

struct similarity similarity_at_best_shift(const struct series *series, const struct curve *curve)
{
    struct similarity tried[MAX_RISES], best = {0}, none = {0};
    struct point anchor = largest_rise(curve);

    if (!known(curve->start_ns) || !known(anchor.time_ns))
        return none;
    point_list rises = candidate_rises(series, curve, anchor.bytes);
    size_t count = rises.count < MAX_RISES ? rises.count : MAX_RISES;
    for (size_t i = 0; i < count; i++) {
        size_t index = points_until(&series->points, rises.items[i].time_ns - 1);
        tried[i] = fit_rise(series, index, curve, anchor.time_ns);
        if (similarity_is_close(&tried[i]))
            best = similarity_better(best, tried[i]);
    }
    VEC_RELEASE(&rises);
    int64_t nearby_ns = curve->end_ns - curve->start_ns + series_reach_ns(series);
    for (size_t i = 0; i < count; i++)
        if (llabs(tried[i].shift_ns - best.shift_ns) > nearby_ns &&
            !similarity_beats(&best, &tried[i]))
            return none;
    return similarity_is_convincing(&best) ? best : none;
}
