/* Bytes over time: known at every instant (a curve), or sampled (a series). */
#ifndef ANALYSIS_ALIGN_CURVE_H
#define ANALYSIS_ALIGN_CURVE_H

#include "base/units.h"
#include "base/vec.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* A sample and the allocation that it shows may be this far apart, either way. On real logs any
 * value up to 250 ms gave the same ledgers; a small one keeps more samples usable. */
#define SAMPLE_GUARD_NS (20 * MILLISECOND)
/* nvidia-smi rounds to whole MiB, and CUPTI gives sizes that are not rounded to pages. */
#define SAMPLE_SLACK_BYTES (4 * MIB)

/* Each gives NO_VALUE for a time so far out that sums of times could overflow. */
int64_t time_checked(int64_t time_ns);
int64_t time_from_us(int64_t time_us);

struct point {
    int64_t time_ns, bytes;
};

typedef VEC(struct point) point_list; /* by time */

/* For sorting items that begin with an int64_t. */
int compare_keys(const void *a, const void *b);

/* How many points lie at or before the time. */
size_t points_until(const point_list *points, int64_t time_ns);
void points_shift(point_list *points, int64_t shift_ns);
void points_sort(point_list *points);

/* Each value holds until the next. Only from `start_ns` to `end_ns` was it recorded; these are
 * NO_VALUE if there are no times. */
struct curve {
    point_list points;
    int64_t initial_bytes, peak_bytes;
    int64_t start_ns, end_ns;
};

struct byte_range {
    int64_t low, high;
};

struct curve curve_flat(int64_t bytes);
/* A time that is missing or runs backward counts as the last one. */
void curve_add(struct curve *curve, int64_t time_ns, int64_t bytes);
int64_t curve_at(const struct curve *curve, int64_t time_ns);
int64_t curve_final(const struct curve *curve);
struct byte_range curve_range(const struct curve *curve, int64_t from_ns, int64_t to_ns);
/* Its start and end are those of `a`. */
struct curve curve_sum(const struct curve *a, const struct curve *b);
void curve_shift(struct curve *curve, int64_t shift_ns);

struct series {
    point_list points;
    int64_t clock;         /* two series, or curves, can be compared in time only on one clock */
    int64_t resolution_ns; /* a sample was taken up to this long after its time */
    int64_t period_ns;     /* the usual time between samples */
};

/* Sorts the points and finds the period. */
void series_finish(struct series *series);
/* How far from a moment a sample may lie and still describe it: one missed poll, and a slow one. */
int64_t series_reach_ns(const struct series *series);
/* However far away; NULL if it is empty. */
const struct point *series_nearest(const struct series *series, int64_t time_ns);
/* NULL if none is within reach. */
const struct point *series_near(const struct series *series, int64_t time_ns);
/* NULL if it has no sample of exactly that time. */
const struct point *series_exactly_at(const struct series *series, int64_t time_ns);
/* The first of the highest; NULL if it is empty. */
const struct point *series_peak(const struct series *series);
/* Of the samples between two times; NO_VALUE if there is none. */
struct byte_range series_range(const struct series *series, int64_t from_ns, int64_t to_ns);
/* What the curve may have stood at when a sample of this time was taken. A sample is "quiet" if
 * that is one figure. */
struct byte_range series_window(const struct series *series, int64_t time_ns,
                                const struct curve *curve);

#endif
