/* A run's sources put together: one clock, and each GPU, process and allocator once.
 * It needs the traces' digests but not their histories, and borrows from the run. */
#ifndef ANALYSIS_LEDGER_JOIN_H
#define ANALYSIS_LEDGER_JOIN_H

#include "analysis/moment.h"
#include "model/run.h"

/* A physical GPU that a log sampled. */
struct gpu {
    const char *gpu; /* unique within the run */
    const char *host, *name, *uuid;
    int64_t index;
    int64_t samples, peak_used_bytes, total_bytes;
};

/* A process on one GPU. */
struct process {
    const char *process; /* unique within the run, and the same on each of its GPUs */
    const char *host, *name, *gpu;
    int64_t pid, rank;
    int64_t samples, peak_used_bytes, peak_cuda_bytes;
};

/* An OOM message, and the log that holds its neighbours. */
struct message_ref {
    const struct log *log;
    int64_t index;
};

/* PyTorch's allocator in one process and on one device, whichever sources show it. */
struct allocator {
    const char *process, *gpu; /* never NULL */
    int64_t rank, device;
    struct trace *trace; /* NULL if only summaries, messages or a profiler show it */
    int64_t history;     /* enum history */
    int64_t events, steps;
    struct counters peak, end;
    int64_t peak_gpu_used_bytes; /* of its GPU, by nvidia-smi */
    /* At its OOM if it had one, else at its peak: context and foreign memory; other processes. */
    int64_t outside_allocator_bytes, other_processes_bytes;
    int64_t gpu_total_bytes, cap_bytes;
    VEC(struct message_ref) messages; /* in order */
};

/* How one source's times were put on the run's clock. */
struct source_clock {
    int64_t utc_offset_s; /* the zone found for local times */
    int64_t shift_ns;     /* add to a written time; NO_VALUE if the source was left unjoined */
    const char *evidence;
};

struct joined {
    const struct run *run;
    int64_t start_us;                /* Unix epoch: the run's earliest time; else NO_VALUE */
    VEC(struct source_clock) clocks; /* parallel to the run's sources */
    VEC(struct gpu) gpus;
    VEC(struct process) processes;
    VEC(struct allocator) allocators; /* by rank, process and device */
    struct arena arena;
};

/* Fails only on a wrong override. The caller releases `out` either way. */
int join_run(const struct run *run, struct joined *out, struct error *err);
void joined_release(struct joined *joined);

/* The time that WHEN_TIME or WHEN_PEAK_GPU_USED names, on the clock of the allocator's trace. */
int join_trace_time(const struct joined *joined, const struct allocator *allocator,
                    struct when when, int64_t *time_us, struct error *err);
/* A moment of an allocator that has no trace. With WHEN_EACH, each category's own maximum. */
int join_moment(const struct joined *joined, const struct allocator *allocator, struct when when,
                struct moment *out, struct error *err);

#endif
