/* A run's sources put together: one clock, and each GPU, process and allocator once.
 * It needs the traces' digests but not their histories, and borrows from the run. */
#ifndef ANALYSIS_ALIGN_ALIGN_H
#define ANALYSIS_ALIGN_ALIGN_H

#include "analysis/replay/moment.h"
#include "model/run.h"

/* A physical GPU that a log sampled. */
struct gpu_row {
    const char *gpu; /* unique within the run */
    const char *host, *name, *uuid;
    int64_t index;
    int64_t samples, peak_used_bytes, total_bytes;
    const struct gpu *state; /* what the ledger needs of it */
};

/* A process on one GPU. */
struct process_row {
    const char *process; /* unique within the run, and the same on each of its GPUs */
    const char *host, *name, *gpu;
    int64_t pid, rank;
    int64_t samples, peak_used_bytes, peak_cuda_bytes;
    int64_t peak_pinned_bytes, peak_managed_bytes; /* by CUPTI, of the whole process */
    const struct device_process *device_process;   /* NULL if only nvidia-smi shows it */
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
    VEC(struct message_ref) messages;            /* in order */
    const struct device_process *device_process; /* what the ledger needs of it */
};

/* How one source's times were put on the run's clock. */
struct source_clock {
    int64_t utc_offset_s; /* the zone found for local times */
    int64_t shift_ns;     /* add to a written time; NO_VALUE if the source was left unjoined */
    const char *evidence;
};

/* One decision of the join, for the reader to check. */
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
    int64_t start_us;                /* Unix epoch: the run's earliest time; else NO_VALUE */
    VEC(struct source_clock) clocks; /* parallel to the run's sources */
    VEC(struct gpu_row) gpus;
    VEC(struct process_row) processes;
    VEC(struct allocator) allocators; /* by rank, process and device */
    VEC(struct inference) inferences;
    struct align_state *state; /* see parts.h */
    struct arena arena;
};

/* Fails only on a wrong override. The caller releases `out` either way. */
int align_run(const struct run *run, struct alignment *out, struct error *err);
void alignment_release(struct alignment *alignment);

/* What a ledger or a chart is about. One of the three is set: the last if nothing was recorded
 * inside a process, the second if CUPTI was but not PyTorch. */
struct focus {
    const struct allocator *allocator;
    const struct process_row *process;
    const struct gpu_row *gpu;
};

typedef VEC(struct focus) focus_list;

static inline const char *focus_gpu(struct focus focus)
{
    return focus.allocator ? focus.allocator->gpu
           : focus.process ? focus.process->gpu
                           : focus.gpu->gpu;
}

/* The processes that have no allocator but a CUPTI record, then the GPUs that none of those is on;
 * each the fullest first. `rank` and `device` (for a GPU, its index) may be NO_VALUE. */
focus_list align_other_foci(const struct alignment *alignment, int64_t rank, int64_t device);

/* The `subject` of the inferences about its GPU and pid, to compare by address; or NULL. */
const char *align_inference_subject(struct focus focus);

/* The file that most of nvidia-smi's figures for it come from; NULL if there is none. */
const char *align_main_log(const struct alignment *alignment, struct focus focus);

/* The time that WHEN_TIME or WHEN_PEAK_GPU_USED names, on the clock of the allocator's trace. */
int align_trace_time(const struct alignment *alignment, const struct allocator *allocator,
                     struct when when, int64_t *time_us, struct error *err);
/* A moment of an allocator that has no trace. With WHEN_EACH, each category's own maximum. */
int align_moment(const struct alignment *alignment, const struct allocator *allocator,
                 struct when when, struct moment *out, struct error *err);

#endif
