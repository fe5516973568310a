/* All that the sources show of one focus over time, on one clock and thinned. */
#ifndef ANALYSIS_TIMELINE_CHART_H
#define ANALYSIS_TIMELINE_CHART_H

#include "analysis/align/align.h"
#include "analysis/align/curve.h"

enum sampled { SAMPLED_CUDA, SAMPLED_PROCESS, SAMPLED_GPU, SAMPLED_KINDS };

/* One reading of one source: the other sources' figures are NO_VALUE. */
struct chart_point {
    int64_t time_ns;  /* from the run's start; NO_VALUE without times */
    int64_t epoch_us; /* NO_VALUE unless the clock is known to count from there */
    int64_t position; /* of the event, reading or sample */
    int64_t event, step, phase;
    enum { MARK_NONE, MARK_PEAK, MARK_OOM } mark;
    int64_t refused_bytes; /* the request that failed at an OOM */
    struct counters bytes;
    const int64_t *category_bytes; /* one for each category, or NULL */
    int64_t sampled_bytes[SAMPLED_KINDS];
    int64_t step_end_bytes; /* allocated, by the log of steps */
    bool is_aside;          /* of a log, long before or after what was recorded inside the job */
};

struct chart_step {
    int64_t number,
        job_number; /* the second by the log of steps, which counts from the job's start */
    int64_t start_ns, duration_ns;
    struct counters peak, end;
    int64_t peak_gpu_used_bytes;
};

struct chart {
    const char *process; /* in focus; for a GPU, its largest process, or NULL */
    bool has_times;
    int64_t readings;         /* before thinning */
    int64_t aside_peak_bytes; /* of the GPU, if it is higher there than in the rest */
    int64_t whole_step;       /* the step that has all its events, though others do not */
    int64_t epoch_shift_ns;   /* from a logged step's time to the chart's; NO_VALUE without times */
    bool log_has_more;        /* the log of steps has some that the trace has lost */
    bool lacks_logs;          /* its logs have no clock in common with it */
    VEC(struct chart_point) points; /* in order */
    VEC(struct chart_step) steps;
    /* The time of every event of its trace; NULL without a trace or times. */
    const struct point *events;
    struct arena arena;
};

/* At most about `budget` points. A trace's history must be loaded. `rules` may be NULL. */
void chart_draw(const struct alignment *alignment, struct focus focus,
                const struct user_rules *rules, int64_t budget, struct chart *out);
void chart_release(struct chart *chart);

#endif
