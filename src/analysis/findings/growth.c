/* Memory that climbs from one printed summary to the next. Nothing says where in a step each was
 * printed, so this is weaker than a leak: it is growth, which may be one. */
#include "analysis/findings/detectors.h"

/* A job's start rises too (weights, gradients, state), but not three times by like amounts. */
enum { LEAST_RISES = 3, LIKE_FACTOR = 2 };
/* Summaries print whole MiB, and a few of those are a list of losses. */
#define LEAST_RISE_BYTES (16 * MIB)

static int64_t rise_to(const struct reading *const *reading)
{
    return known_difference(reading[0]->allocated_bytes, reading[-1]->allocated_bytes);
}

void detect_growth(struct examination *examination)
{
    const struct device_process *process = examination->allocator->device_process;
    const struct reading *const *readings = process->readings[READING_SUMMARY].items;
    size_t count = process->readings[READING_SUMMARY].count, rises = 0;
    int64_t least_bytes = NO_VALUE, most_bytes = NO_VALUE;

    if (examination->allocator->trace || count <= LEAST_RISES)
        return;
    for (; rises + 1 < count && rise_to(&readings[count - 1 - rises]) >= LEAST_RISE_BYTES; rises++)
        if (rises < LEAST_RISES) {
            least_bytes = smaller(least_bytes, rise_to(&readings[count - 1 - rises]));
            most_bytes = larger(most_bytes, rise_to(&readings[count - 1 - rises]));
        }
    if (rises < LEAST_RISES || most_bytes > least_bytes * LIKE_FACTOR)
        return;
    int64_t from_bytes = readings[count - 1 - rises]->allocated_bytes,
            to_bytes = readings[count - 1]->allocated_bytes;
    examination_report(examination, "summaries", to_bytes - from_bytes,
                       FIGURES(NUMBER("rises", rises), NUMBER("from_bytes", from_bytes),
                               NUMBER("to_bytes", to_bytes),
                               NUMBER("last_rise_bytes", rise_to(&readings[count - 1]))));
}
