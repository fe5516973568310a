/* What the log of steps shows of a job that outlasted its history: a leak that is too slow for the
 * trace, and a spike that the trace has lost. The log names no line of code. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"

/* A leak is this much a step, or has reached this much in all. */
#define LEAST_STEP_BYTES MIB
#define LEAST_TOTAL_BYTES (64 * MIB)
#define LEAST_EXCESS_BYTES (256 * MIB)

/* The lines of the job's main kind of step, and two of their figures as series. */
struct series_of_steps {
    VEC(const struct logged_step *) steps;
    size_series allocated, inputs;
};

static struct series_of_steps series_of(struct examination *examination, enum step_kind kind)
{
    struct series_of_steps series = {0};

    VEC_EACH_POINTER (const struct logged_step, step, &examination->allocator->logged_steps) {
        if (step->kind != kind)
            continue;
        ARENA_PUSH(&examination->scratch, &series.steps, step);
        ARENA_PUSH(&examination->scratch, &series.allocated, step->allocated_bytes);
        ARENA_PUSH(&examination->scratch, &series.inputs, larger(step->input_elements, 0));
    }
    return series;
}

void detect_logged_leak(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    enum step_kind kind = step_log_kind(allocator);
    struct series_of_steps series = series_of(examination, kind);
    size_t count = series.steps.count;
    struct growth growth, of_inputs;
    /* A KV cache grows from call to call by design, and what is held grows with the inputs. */
    bool is_explained = (kind == STEP_OF_MODEL &&
                         allocator->trace->digest.category_peak_bytes[CATEGORY_KV_CACHE] > 0) ||
                        course_grows(series.inputs.items, count, 1, &of_inputs);

    if (!is_explained && course_grows(series.allocated.items, count, 1, &growth)) {
        const struct logged_step *first = series.steps.items[growth.first];
        const struct logged_step *last = *VEC_LAST(&series.steps);
        int64_t total_bytes = growth.rise_bytes * (int64_t)(count - 1 - growth.first);
        int64_t step_bytes = total_bytes / larger(last->number - first->number, 1);

        if (step_bytes >= LEAST_STEP_BYTES || total_bytes >= LEAST_TOTAL_BYTES)
            examination_report(examination, "logged", step_bytes,
                               FIGURES(NAME("turn", kind == STEP_OF_MODEL ? "pass" : "step"),
                                       NUMBER("first_step", first->number),
                                       NUMBER("last_step", last->number),
                                       NUMBER("total_bytes", total_bytes)));
    }
}

/* The log has only the highest peak so far, so a step's own peak shows only where it set a record.
 * That it was the only such step shows in the inputs. */
void detect_logged_spike(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    struct series_of_steps series = series_of(examination, STEP_OF_OPTIMIZER);
    bool trace_lacks_it = allocator->peak_is_lost ||
                          allocator->trace->digest.undecided_findings & INT64_C(1) << FINDING_SPIKE;
    struct spike spike;

    /* The first step is no usual one, so there must be two before it. */
    if (series.steps.count && trace_lacks_it &&
        course_spikes(series.inputs.items, series.inputs.count, 1, &spike) && spike.at >= 2) {
        const struct logged_step *step = series.steps.items[spike.at];
        int64_t usual_bytes = series.steps.items[spike.at - 1]->peak_allocated_bytes;
        int64_t excess_bytes = known_difference(step->peak_allocated_bytes, usual_bytes);

        if (excess_bytes >= LEAST_EXCESS_BYTES && excess_bytes > usual_bytes / 5 &&
            !is_clearly_above(allocator->peak.allocated, step->peak_allocated_bytes))
            examination_report(
                examination, "logged", excess_bytes,
                FIGURES(NUMBER("step", step->number), NUMBER("is_whole", 1),
                        NUMBER("peak_bytes", step->peak_allocated_bytes),
                        NUMBER("usual_bytes", usual_bytes), NAME("shape", step->inputs),
                        NAME("usual_shape", series.steps.items[spike.usual_at]->inputs)));
    }
}
