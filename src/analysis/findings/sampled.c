/* What a monitor's log of a GPU shows by itself: a steady climb, or one reading far above the rest.
 * Where a history was recorded, that says it better. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"

/* A climb of less is a job that is starting, or one whose cache settles. */
#define LEAST_CLIMB_NS (600 * SECOND)
#define LEAST_BYTES (256 * MIB)
#define MOST_IDLE_BYTES (2 * GIB)
#define HOUR_NS (3600 * SECOND)

/* A long log is searched for a spike in this many stretches, each at its highest. */
enum { LEAST_SAMPLES = 30, MOST_STRETCHES = 4096 };

static bool has_times(const struct gpu *gpu)
{
    return gpu_figure(gpu)->main->stamps != STAMP_NONE && !gpu_figure(gpu)->main->by_peak_only;
}

/* Below this a GPU is idle, or has only a desktop on it. */
static int64_t idle_bytes(const struct gpu *gpu)
{
    return smaller(gpu_figure(gpu)->log_peak_bytes / 4, MOST_IDLE_BYTES);
}

/* How much a line through the points rises, by least squares. */
static int64_t rise_of(const struct point *points, size_t count)
{
    double middle = (double)(count - 1) / 2, products = 0, squares = 0;

    for (size_t i = 0; i < count; i++) {
        products += ((double)i - middle) * (double)(points[i].bytes - points[0].bytes);
        squares += ((double)i - middle) * ((double)i - middle);
    }
    return count > 1 ? (int64_t)(products / squares * (double)(count - 1)) : 0;
}

void detect_sampled_growth(struct examination *examination)
{
    const struct gpu *gpu = examination->gpu;
    const point_list *points = &gpu_figure(gpu)->series.points;
    size_t start = 0, count = points->count;
    struct growth growth;

    /* A log often begins before the job, and runs on after it has died. */
    while (start < count && points->items[start].bytes < idle_bytes(gpu))
        start++;
    while (count > start &&
           points->items[count - 1].bytes < points->items[start].bytes + LEAST_BYTES)
        count--;
    int64_t *bytes = arena_alloc(&examination->scratch, (count - start) * sizeof *bytes);

    for (size_t i = start; i < count; i++)
        bytes[i - start] = points->items[i].bytes;
    if (count == start || !course_grows(bytes, count - start, 1, &growth))
        return;
    const struct point *first = &points->items[start + growth.first],
                       *last = &points->items[count - 1];
    int64_t samples = last - first,
            span_ns = has_times(gpu) ? last->time_ns - first->time_ns : NO_VALUE;
    int64_t climb_bytes = rise_of(first, (size_t)samples + 1);
    double full_ns = (double)known_difference(gpu->row.total_bytes, last->bytes) * (double)span_ns /
                     (double)larger(climb_bytes, 1);

    if (climb_bytes < LEAST_BYTES || last->bytes <= first->bytes ||
        (known(span_ns) ? span_ns < LEAST_CLIMB_NS : samples < 2 * LEAST_SAMPLES))
        return;
    bool will_fill = known(span_ns) && count == points->count &&
                     gpu->row.total_bytes >= last->bytes && full_ns < 1e4 * HOUR_NS;
    examination_report(
        examination, "sampled", climb_bytes,
        FIGURES(NAME("gpu", gpu->row.gpu), NUMBER("from_bytes", first->bytes),
                NUMBER("to_bytes", last->bytes), NUMBER("span_ns", span_ns),
                NUMBER("samples", samples + 1), NUMBER("total_bytes", gpu->row.total_bytes),
                NUMBER("hour_bytes", known(span_ns)
                                         ? size_of((double)HOUR_NS / (double)span_ns, climb_bytes)
                                         : NO_VALUE),
                NUMBER("full_ns", will_fill ? (int64_t)full_ns : NO_VALUE),
                NUMBER("has_ended", count < points->count)));
}

void detect_sampled_spike(struct examination *examination)
{
    const struct gpu *gpu = examination->gpu;
    const point_list *points = &gpu_figure(gpu)->series.points;
    size_t length = points->count / MOST_STRETCHES + 1, busy = 0;
    size_series bytes = {0};
    struct spike spike;

    /* A short job on an idle GPU is no spike. */
    VEC_EACH (const struct point, point, points) {
        if (point->bytes < idle_bytes(gpu))
            continue;
        if (busy++ % length == 0)
            ARENA_PUSH(&examination->scratch, &bytes, 0);
        *VEC_LAST(&bytes) = larger(*VEC_LAST(&bytes), point->bytes);
    }
    if (bytes.count < LEAST_SAMPLES ||
        !course_spikes(bytes.items, bytes.count, LEAST_BYTES, &spike))
        return;
    const struct point *highest = series_peak(&gpu_figure(gpu)->series);

    examination_report(
        examination, "sampled", highest->bytes - bytes.items[spike.usual_at],
        FIGURES(NAME("gpu", gpu->row.gpu), NUMBER("peak_bytes", highest->bytes),
                NUMBER("usual_bytes", bytes.items[spike.usual_at]),
                NUMBER("left_bytes", known_difference(gpu->row.total_bytes, highest->bytes)),
                NUMBER("at_ns",
                       has_times(gpu) ? highest->time_ns - points->items[0].time_ns : NO_VALUE)));
}
