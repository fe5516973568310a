/* PENDING: not built yet. */
#include "analysis/ledger/join.h"

int join_run(const struct run *run, struct joined *out, struct error *err)
{
    (void)err;
    *out = (struct joined){.run = run, .start_us = NO_VALUE};
    for (size_t i = 0; i < run->sources.count; i++)
        VEC_PUSH(&out->clocks, (struct source_clock){NO_VALUE, NO_VALUE, NULL});
    VEC_EACH (struct snapshot *const, snapshot, &run->snapshots)
        VEC_EACH (struct trace *const, each, &(*snapshot)->traces) {
            struct trace *trace = *each;
            VEC_PUSH(&out->allocators,
                     (struct allocator){.process = (*snapshot)->file,
                                        .gpu = "cuda:0",
                                        .rank = (*snapshot)->rank,
                                        .device = trace->device,
                                        .trace = trace,
                                        .history = trace->digest.history,
                                        .events = trace->event_count,
                                        .steps = (int64_t)trace->digest.steps.count,
                                        .peak = trace->digest.peak,
                                        .end = trace->digest.moments[MOMENT_END].bytes,
                                        .peak_gpu_used_bytes = NO_VALUE,
                                        .outside_allocator_bytes = NO_VALUE,
                                        .other_processes_bytes = NO_VALUE,
                                        .gpu_total_bytes = NO_VALUE,
                                        .cap_bytes = NO_VALUE});
        }
    return 0;
}
void joined_release(struct joined *joined)
{
    VEC_RELEASE(&joined->clocks);
    VEC_RELEASE(&joined->allocators);
}
int join_trace_time(const struct joined *joined, const struct allocator *allocator,
                    struct when when, int64_t *time_us, struct error *err)
{
    (void)joined, (void)allocator, (void)when, (void)time_us;
    return error_set(err, "not built yet");
}
int join_moment(const struct joined *joined, const struct allocator *allocator, struct when when,
                struct moment *out, struct error *err)
{
    (void)joined, (void)allocator, (void)when, (void)out;
    return error_set(err, "not built yet");
}
