/* Memory that climbs from one printed summary to the next. Nothing says where in a step each was
 * printed, so this is weaker than a leak: it is growth, which may be one. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"

/* Summaries print whole MiB, and a few of those are a list of losses. */
#define LEAST_RISE_BYTES (16 * MIB)
/* The cache fills in a job's first steps, whatever its tensors do. */
enum { LEAST_RESERVED_READINGS = 10 };

void detect_growth(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    size_series bytes = {0};
    struct growth growth;

    if (allocator->trace)
        return;
    bool of_tensors = known(allocator->peak.allocated);
    VEC_EACH_POINTER (const struct reading, reading,
                      &allocator->device_process->readings[READING_SUMMARY]) {
        int64_t level = of_tensors ? reading->allocated_bytes
                                   : larger(reading->reserved_bytes, reading->peak_reserved_bytes);
        if (known(level))
            ARENA_PUSH(&examination->scratch, &bytes, level);
    }
    if (bytes.count >= (of_tensors ? 1 : LEAST_RESERVED_READINGS) &&
        course_grows(bytes.items, bytes.count, LEAST_RISE_BYTES, &growth)) {
        int64_t from_bytes = bytes.items[growth.first], to_bytes = *VEC_LAST(&bytes);

        examination_report(examination, of_tensors ? "summaries" : "reserved",
                           larger(to_bytes - from_bytes, 0),
                           FIGURES(NUMBER("summaries", bytes.count - growth.first),
                                   NUMBER("from_bytes", from_bytes), NUMBER("to_bytes", to_bytes),
                                   NUMBER("rise_bytes", growth.rise_bytes)));
    }
}
