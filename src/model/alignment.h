/* What analysis/align makes of a run's sources: one clock, and each GPU, process and allocator
 * once, however many files show it. Strings and pointers last as long as the alignment and its run.
 * The structs that are only declared here are the analysis's own. */
#ifndef MODEL_ALIGNMENT_H
#define MODEL_ALIGNMENT_H

#include "model/metric.h"
#include "model/run.h"

/* A physical GPU that a log sampled. */
struct gpu_row {
    const char *gpu; /* unique within the run */
    const char *host, *name, *uuid;
    int64_t index;
    bool is_nameless; /* it is the only one, and no log gives its index, UUID or bus */
    int64_t samples, peak_used_bytes, total_bytes; /* of all its logs */
    int64_t job_peak_used_bytes; /* while the job ran, if anything was recorded inside one */
    const struct gpu *state;     /* what the ledger needs of it */
};

/* A process on one GPU. */
struct process_row {
    const char *process; /* unique within the run, and the same on each of its GPUs */
    const char *host, *name, *gpu;
    int64_t pid, rank;
    int64_t samples, peak_used_bytes, peak_cuda_bytes;
    int64_t job_peak_used_bytes;                   /* as for a GPU */
    int64_t peak_pinned_bytes, peak_managed_bytes; /* by CUPTI, of the whole process */
    const struct device_process *device_process;   /* NULL if only nvidia-smi shows it */
};

/* An OOM message, and the log that holds its neighbours. */
struct message_ref {
    const struct log *log;
    int64_t index;
};

/* What shows an allocator's peak of allocated bytes. */
enum peak_source { PEAK_BY_HISTORY, PEAK_BY_MANIFEST, PEAK_BY_SUMMARY, PEAK_BY_MESSAGE };

/* PyTorch's allocator in one process and on one device, whichever sources show it. */
struct allocator {
    const char *process, *gpu; /* never NULL */
    int64_t rank, device;
    struct trace *trace; /* NULL if only summaries, messages or a profiler show it */
    int64_t history;     /* enum history */
    int64_t events, steps;
    struct counters end;
    /* The highest that any source shows; analysis/align/peaks.h decides these five. */
    struct counters peak;
    bool peak_is_known[METRIC_RESERVED + 1]; /* else that figure is a lower bound, or missing */
    enum peak_source peak_source;
    int64_t history_peak_bytes;  /* the most allocated at a moment that can be broken down */
    bool peak_is_lost;           /* that is clearly below the peak */
    int64_t peak_gpu_used_bytes; /* of its GPU while the job ran, by nvidia-smi */
    bool is_mig_slice; /* its device is part of a GPU, whose other processes take none of its memory
                        */
    /* At its OOM if it had one, else at its peak: context and foreign memory; other processes. */
    int64_t outside_allocator_bytes, other_processes_bytes;
    int64_t gpu_total_bytes, cap_bytes;
    bool trace_is_complete; /* `record` noted that the trace lost no event since it began */
    VEC(const struct logged_step *) logged_steps; /* in order; only beside a trace */
    VEC(struct message_ref) messages;             /* in order */
    const struct device_process *device_process;  /* what the ledger needs of it */
};

/* Whether --rank and --device admit it; NO_VALUE admits any. A job that is not distributed is its
 * own rank 0. */
static inline bool ranks_admit(int64_t rank, int64_t device, const struct allocator *allocator)
{
    return (!known(rank) || rank == larger(allocator->rank, 0)) &&
           (!known(device) || device == allocator->device);
}

/* Whether the process never reserved memory on that device. */
static inline bool allocator_is_idle(const struct allocator *allocator)
{
    return allocator->end.reserved == 0 && allocator->peak.reserved <= 0;
}

/* How one source's times were put on the run's clock. */
struct source_clock {
    int64_t utc_offset_s; /* the zone found for local times */
    int64_t shift_ns;     /* add to a written time; NO_VALUE if it has no place on that clock */
    const char *evidence;
};

/* One decision of the alignment, for the reader to check. */
struct inference {
    const char *subject; /* a file or a process */
    const char *aspect;  /* "clock", "host", "gpu", "pid" or "allocator" */
    const char *result;  /* NULL if the data could not decide */
    const char *evidence;
    const char *override; /* the flag that would say so, or otherwise; NULL if there is none */
    bool doubtful;
};

struct alignment {
    const struct run *run;
    int64_t start_us;       /* Unix epoch: the run's earliest time; else NO_VALUE */
    bool lacks_gpu_figures; /* memory.used is N/A, as where memory is unified or divided by MIG */
    int64_t peak_gpu_used_bytes;     /* peak_of_run's, which the store keeps for its views */
    VEC(struct source_clock) clocks; /* parallel to the run's sources */
    VEC(struct gpu_row) gpus;
    VEC(struct process_row) processes;
    VEC(struct allocator) allocators; /* by rank, process and device */
    VEC(struct inference) inferences;
    struct align_state *state; /* the samples and curves behind the rows */
    struct arena arena;
};

#endif
