/* What the join is made of, and its stages. Only analysis/ledger includes this.
 *
 * The logs give channels, which are grouped into GPUs (GPUs) and their nvidia-smi processes
 * (nvidia-smi's processes). Snapshots, CUPTI, summaries and messages give device processes (a
 * recorded process on one device), each of an process (the process). Matching links a device
 * process to a GPU and to a nvidia-smi process. All of them live in the join's arena and never
 * move. */
#ifndef ANALYSIS_ALIGN_ALIGN_STATE_H
#define ANALYSIS_ALIGN_ALIGN_STATE_H

#include "analysis/align/align.h"
#include "analysis/align/curve.h"
#include "analysis/align/overrides.h"

/* From FIRST_PRIVATE_CLOCK on, each clock is that of one file's records of one kind of stamp. */
enum { RUN_CLOCK, LOCAL_CLOCK, FIRST_PRIVATE_CLOCK };

enum { STAMP_KINDS = STAMP_RELATIVE + 1, READING_KINDS = READING_TIMELINE + 1 };

/* A CUDA context and its kernels take at least the first, and rarely more than the second. */
#define SMALLEST_CONTEXT_BYTES (100 * MIB)
#define LARGE_CONTEXT_BYTES (1536 * MIB)

/* Where a source was written. */
struct origin {
    const char *host;
    bool stated; /* by a manifest or the file, and not just the name of its folder */
    int64_t pid;
};

enum channel_kind {
    CHANNEL_GPU,     /* memory.used */
    CHANNEL_LISTED,  /* the sum of the processes in each poll */
    CHANNEL_PROCESS, /* its samples have the times of CHANNEL_LISTED's */
};

/* One figure, as one file sampled it. Polls without times stand a second apart. */
struct channel {
    enum channel_kind kind;
    size_t source;
    int64_t logged_gpu, pid;
    enum clock_kind stamps;
    int64_t zone_s; /* where the text stated it */
    const char *name, *type;
    int64_t peak_bytes, total_bytes;
    int64_t source_samples; /* of its whole file, which ranks the files of one GPU */
    int64_t last_poll;
    bool of_instances;  /* the sum of MIG instances */
    bool by_level_only; /* its times cannot place it, but its levels may be compared */
    bool unjoined;      /* at the user's word */
    struct series series;
};

typedef VEC(struct channel *) channel_list;

/* The channels of one figure, put together. */
struct sampled_figure {
    struct series series;
    const struct channel *main; /* NULL if there is no sample */
    int64_t samples, peak_bytes;
};

struct smi_process {
    struct gpu *gpu;
    int64_t pid;
    const char *name, *type;
    struct sampled_figure used;
    struct process *process;
    struct device_process *device_process; /* NULL if nothing else recorded it */
};

struct gpu {
    struct gpu_row row;
    const char *bus_id;
    const char *machine; /* the same for all the GPUs that logs show on one host */
    const char *merged_by;
    struct gpu *merged_into;
    channel_list channels;
    struct sampled_figure used, listed;
    VEC(struct smi_process *) smi_processes;
    VEC(struct device_process *) device_processes;
};

struct process {
    const char *name, *host, *file;
    int64_t rank, pid;
    const struct snapshot *snapshot;
    const char *machine; /* with listed_pid: who it is to nvidia-smi */
    int64_t listed_pid;
    int64_t peak_pinned_bytes, peak_managed_bytes;
};

/* One piece of device memory, as CUPTI saw it. */
struct cuda_allocation {
    uint64_t address;
    int64_t size_bytes;
    int64_t from_ns, to_ns; /* INT64_MAX if it was never released */
};

/* What CUPTI saw of one process on one device. */
struct cuda_use {
    size_t source;
    int64_t pid, device;
    enum clock_kind stamps;
    VEC(struct cuda_allocation) allocations; /* outside pools, by time */
    struct curve pools, total;
    struct device_process *device_process;
    int64_t peak_pinned_bytes, peak_managed_bytes; /* of the process */
};

enum link {
    LINK_NONE,
    LINK_BY_TIME,
    LINK_BY_LEVEL, /* no common clock: the highest sample is taken to show the highest level */
};

typedef VEC(const struct reading *) reading_list;

struct interval {
    int64_t from_ns, to_ns;
};

struct device_process {
    struct process *process;
    size_t source;
    struct allocator allocator; /* without `has_allocator`, only its names and device */
    bool has_allocator;
    reading_list readings[READING_KINDS];
    VEC(struct interval) profiler_steps;
    const struct logged_gpu *stated_gpu;
    struct cuda_use *cuda;

    int64_t clock, shift_ns; /* the curves' clock, and what puts an allocator's time on it */
    bool has_held;
    struct curve reserved, foreign, held; /* the last is the sum of the others */
    int64_t untimed_foreign_bytes;        /* where the allocator's moments have no times */
    int64_t foreign_until_ns;             /* if CUPTI stopped before the job */

    struct gpu *gpu;
    struct smi_process *smi_process;
    enum link link;      /* to the nvidia-smi process if it has one, else to the GPU */
    int64_t level_bytes; /* what a link by level takes it to have held */
    bool guessed;
    const char *evidence; /* for the link */
    const char *subject;  /* of the inferences about it */
    const char *conflict; /* if it has no GPU: a log that overlaps it and contradicts it */
};

struct align_state {
    struct alignment *alignment;
    const struct run *run;
    struct arena *arena;
    struct override_set overrides;
    struct origin *origins; /* parallel to the run's sources */
    VEC(const struct property *) properties;
    channel_list channels; /* by source */
    VEC(struct cuda_use *) cuda_uses;
    VEC(struct gpu *) gpus;
    VEC(struct process *) processes;
    VEC(struct device_process *) device_processes;
};

/* The stages, in order. */
void channels_gather(struct align_state *state);
void hosts_find(struct align_state *state);
void device_processes_from_snapshots(struct align_state *state);
void cuda_gather(struct align_state *state);
void cuda_join_snapshots(struct align_state *state);
void device_processes_from_logs(struct align_state *state);
void readings_finish(struct align_state *state);
void cuda_add_device_processes(struct align_state *state);
void device_processes_finish(struct align_state *state);
void clocks_place(struct align_state *state);
void gpus_identify(struct align_state *state);
void gpus_fill(struct align_state *state);
void names_give_gpus(struct align_state *state);
int match_device_processes(struct align_state *state, struct error *err);
void hosts_correct_skew(struct align_state *state);
void names_give_processes(struct align_state *state);

/* parts.c */
const struct source *state_source(const struct align_state *state, size_t source);
int64_t state_private_clock(size_t source, enum clock_kind stamps);
/* The earliest time of anything on the clock; NO_VALUE if there is nothing. */
int64_t state_clock_start(const struct align_state *state, int64_t clock);
struct process *state_add_process(struct align_state *state, size_t source);
struct device_process *state_add_device_process(struct align_state *state, struct process *process,
                                                size_t source, int64_t device);
/* NULL if the process has none on that device. */
struct device_process *state_device_process(const struct align_state *state,
                                            const struct process *process, int64_t device);
void state_infer(struct align_state *state, struct inference inference);
/* Records how a source's clock was placed, in its `source_clock` and as an inference. */
void state_infer_clock(struct align_state *state, size_t source, struct source_clock clock,
                       bool doubtful);
void state_release(struct align_state *state);

/* Whether the two can be the same: they are equal, or one is not known. */
static inline bool may_equal(int64_t a, int64_t b)
{
    return !known(a) || !known(b) || a == b;
}

static inline bool device_process_is_timed(const struct device_process *device_process)
{
    return device_process->has_held && known(device_process->held.start_ns);
}

static inline bool device_process_knows_foreign(const struct device_process *device_process)
{
    return device_process->cuda &&
           (device_process->allocator.trace || !device_process->has_allocator);
}

/* NULL for a GPU. */
static inline const struct device_process *focus_device_process(struct focus focus)
{
    return focus.allocator ? focus.allocator->device_process
           : focus.process ? focus.process->device_process
                           : NULL;
}

/* gauges.c: whether the peaks of a GPU's figure and of its processes' sum, which have no clock in
 * common, may be taken for one moment. */
bool gpu_peaks_coincide(const struct gpu *gpu);

/* hosts.c */
bool hosts_may_equal(const char *a, const char *b);
/* A property as a number; NO_VALUE if no file states it. */
int64_t hosts_property(const struct align_state *state, const char *key, const char *host,
                       int64_t pid, int64_t device);

/* device processes.c: the last message with figures, preferring one that ended the job; NULL if
 * none. */
const struct message_ref *device_process_message(const struct device_process *device_process);
/* Moves all its curves. */
void device_process_shift(struct device_process *device_process, int64_t shift_ns);

/* moments.c: a moment's time on its device process's clock; NO_VALUE if it has none. */
int64_t moment_time_ns(const struct device_process *device_process, const struct moment *moment);
/* The time that WHEN_TIME names on a clock. */
int moment_time_from_start(const struct align_state *state, int64_t clock, struct when when,
                           int64_t *time_ns, struct error *err);
/* The time of the GPU's highest sample while the device process was watched; NO_VALUE if there is
 * none. */
int64_t moment_fullest_gpu(const struct device_process *device_process);
/* For a time on the profiler's own clock, from 1; NO_VALUE outside its steps. */
int64_t moment_profiler_step(const struct device_process *device_process, int64_t time_ns);

/* readings.c: `added` is of one kind, process and device, from `log`, and not empty. */
void readings_add(struct device_process *device_process, const reading_list *added,
                  const struct log *log);
struct counters readings_peak(const reading_list *readings);
/* Those of the kind that tells most; perhaps none. */
const reading_list *device_process_readings(const struct device_process *device_process);
/* Whether its OOM message shows more than its summaries' peak, and so came after them. */
bool device_process_message_is_highest(const struct device_process *device_process);

static inline const struct oom_message *message_of(const struct message_ref *ref)
{
    return &ref->log->oom_messages.items[ref->index];
}

#endif
