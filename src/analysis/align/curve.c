#include "analysis/align/curve.h"

#include "base/spread.h"

/* From days before a relative clock starts to the year 2096: two such times add up in 63 bits. */
#define EARLIEST_NS (-1000000 * SECOND)
#define LATEST_NS (4000000000 * SECOND)
/* Two tables saved a day apart do not speak for the day between them. */
#define LONGEST_PERIOD_NS (60 * SECOND)

enum { PERIOD_PROBES = 101 }; /* gaps whose median is the period: enough to ignore pauses */

int64_t time_checked(int64_t time_ns)
{
    return time_ns >= EARLIEST_NS && time_ns <= LATEST_NS ? time_ns : NO_VALUE;
}

int64_t time_from_us(int64_t time_us)
{
    bool fits = time_us >= EARLIEST_NS / MICROSECOND && time_us <= LATEST_NS / MICROSECOND;

    return fits ? time_us * MICROSECOND : NO_VALUE;
}

int compare_keys(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

size_t points_until(const point_list *points, int64_t time_ns)
{
    VEC_BISECT(later, points, points->items[later].time_ns > time_ns);
    return later;
}

void points_shift(point_list *points, int64_t shift_ns)
{
    VEC_EACH (struct point, point, points)
        point->time_ns += shift_ns;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->bytes, b->bytes);
}

void points_sort(point_list *points)
{
    for (size_t i = 1; i < points->count; i++)
        if (points->items[i].time_ns < points->items[i - 1].time_ns) {
            VEC_SORT(points, compare_points);
            return;
        }
}

struct curve curve_flat(int64_t bytes)
{
    return (struct curve){
        .initial_bytes = bytes, .peak_bytes = bytes, .start_ns = NO_VALUE, .end_ns = NO_VALUE};
}

void curve_add(struct curve *curve, int64_t time_ns, int64_t bytes)
{
    if (bytes == curve_final(curve))
        return;
    if (curve->points.count)
        time_ns = larger(time_ns, VEC_LAST(&curve->points)->time_ns);
    VEC_PUSH(&curve->points, (struct point){known(time_ns) ? time_ns : 0, bytes});
    curve->peak_bytes = larger(curve->peak_bytes, bytes);
}

static int64_t level_after(const struct curve *curve, size_t count)
{
    return count ? curve->points.items[count - 1].bytes : curve->initial_bytes;
}

int64_t curve_at(const struct curve *curve, int64_t time_ns)
{
    return level_after(curve, points_until(&curve->points, time_ns));
}

int64_t curve_final(const struct curve *curve)
{
    return level_after(curve, curve->points.count);
}

struct byte_range curve_range(const struct curve *curve, int64_t from_ns, int64_t to_ns)
{
    size_t next = points_until(&curve->points, from_ns);
    struct byte_range range = {level_after(curve, next), level_after(curve, next)};

    for (; next < curve->points.count && curve->points.items[next].time_ns <= to_ns; next++) {
        range.low = smaller(range.low, curve->points.items[next].bytes);
        range.high = larger(range.high, curve->points.items[next].bytes);
    }
    return range;
}

struct curve curve_sum(const struct curve *a, const struct curve *b)
{
    struct curve sum = curve_flat(a->initial_bytes + b->initial_bytes);
    size_t i = 0, j = 0;

    sum.start_ns = a->start_ns;
    sum.end_ns = a->end_ns;
    while (i < a->points.count || j < b->points.count) {
        bool from_a =
            j == b->points.count ||
            (i < a->points.count && a->points.items[i].time_ns <= b->points.items[j].time_ns);
        int64_t time_ns = from_a ? a->points.items[i++].time_ns : b->points.items[j++].time_ns;
        curve_add(&sum, time_ns, level_after(a, i) + level_after(b, j));
    }
    return sum;
}

void curve_shift(struct curve *curve, int64_t shift_ns)
{
    points_shift(&curve->points, shift_ns);
    curve->start_ns = known_sum(curve->start_ns, shift_ns);
    curve->end_ns = known_sum(curve->end_ns, shift_ns);
}

void series_finish(struct series *series)
{
    int64_t gaps[PERIOD_PROBES];
    size_t count = 0, stride = series->points.count / PERIOD_PROBES + 1;

    points_sort(&series->points);
    for (size_t i = 1; i < series->points.count; i += stride)
        gaps[count++] = series->points.items[i].time_ns - series->points.items[i - 1].time_ns;
    series->period_ns =
        smaller(larger(spread_of(gaps, count).median, series->resolution_ns), LONGEST_PERIOD_NS);
}

int64_t series_reach_ns(const struct series *series)
{
    return 2 * series->period_ns + series->resolution_ns + 10 * SAMPLE_GUARD_NS;
}

const struct point *series_nearest(const struct series *series, int64_t time_ns)
{
    const struct point *points = series->points.items;
    size_t next = points_until(&series->points, time_ns);

    if (!series->points.count)
        return NULL;
    if (next == series->points.count ||
        (next && time_ns - points[next - 1].time_ns <= points[next].time_ns - time_ns))
        next--;
    return &points[next];
}

/* The time between samples at this point, as a logger may slow down during a long job. Of the two
 * gaps beside it the shorter counts, since the longer may be a pause. */
static int64_t period_around(const struct series *series, const struct point *point)
{
    int64_t before_ns =
        point > series->points.items ? point->time_ns - point[-1].time_ns : NO_VALUE;
    int64_t after_ns =
        point < VEC_LAST(&series->points) ? point[1].time_ns - point->time_ns : NO_VALUE;

    return smaller(larger(smaller(before_ns, after_ns), 0), LONGEST_PERIOD_NS);
}

const struct point *series_near(const struct series *series, int64_t time_ns)
{
    const struct point *point = series_nearest(series, time_ns);

    if (!point)
        return NULL;
    int64_t reach_ns = larger(series_reach_ns(series), period_around(series, point));
    return llabs(point->time_ns - time_ns) <= reach_ns ? point : NULL;
}

const struct point *series_exactly_at(const struct series *series, int64_t time_ns)
{
    const struct point *point = series_near(series, time_ns);

    return point && point->time_ns == time_ns ? point : NULL;
}

const struct point *series_peak(const struct series *series)
{
    const struct point *peak = NULL;

    VEC_EACH (const struct point, point, &series->points)
        if (!peak || point->bytes > peak->bytes)
            peak = point;
    return peak;
}

struct byte_range series_range(const struct series *series, int64_t from_ns, int64_t to_ns)
{
    struct byte_range range = {NO_VALUE, NO_VALUE};
    const struct point *points = series->points.items;

    for (size_t i = points_until(&series->points, from_ns - 1);
         i < series->points.count && points[i].time_ns <= to_ns; i++)
        range = (struct byte_range){smaller(range.low, points[i].bytes),
                                    larger(range.high, points[i].bytes)};
    return range;
}

struct byte_range series_window(const struct series *series, int64_t time_ns,
                                const struct curve *curve)
{
    return curve_range(curve, time_ns - SAMPLE_GUARD_NS,
                       time_ns + series->resolution_ns + SAMPLE_GUARD_NS);
}
