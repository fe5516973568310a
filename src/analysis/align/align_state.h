/* The alignment's working state, and its stages. The ledger, the timeline and the findings read it.
 *
 * A job is seen from two sides. From outside, nvidia-smi's logs give log series, which are grouped
 * into GPUs and the processes listed on each (`smi_process`). From inside, snapshots, CUPTI,
 * summaries and OOM messages give processes, each with a `device_process` for every CUDA device
 * that it used. Alignment puts both sides on one clock, and links each device process to a GPU and,
 * if it can, to an smi_process. All of these live in the alignment's arena and never move. */
#ifndef ANALYSIS_ALIGN_ALIGN_STATE_H
#define ANALYSIS_ALIGN_ALIGN_STATE_H

#include "analysis/align/align.h"
#include "analysis/align/curve.h"
#include "analysis/align/lookup.h"
#include "analysis/align/overrides.h"

/* Times can be compared only if they are on one clock. RUN_CLOCK counts from the Unix epoch, as
 * snapshots do. LOCAL_CLOCK is wall-clock time in a zone that was not found. Each later number is
 * private to the records of one file that have one kind of stamp. */
enum { RUN_CLOCK, LOCAL_CLOCK, FIRST_PRIVATE_CLOCK };

enum { STAMP_KINDS = STAMP_RELATIVE + 1, READING_KINDS = READING_TIMELINE + 1 };

/* A CUDA context and its kernels take at least the first, and rarely more than the second. */
#define SMALLEST_CONTEXT_BYTES (100 * MIB)
#define LARGE_CONTEXT_BYTES (1536 * MIB)

/* One of the run's files, and where it was written. */
struct origin {
    const char *file;
    const struct log *log;
    const char *host;
    bool stated; /* the host is named by a manifest or the file, and not just by its folder */
    int64_t pid;
    bool left_out;               /* a log of nvidia-smi that --clock-shift=none leaves unjoined */
    int64_t most_samples;        /* of any of its log series */
    struct origin *same_machine; /* an earlier file that shows a GPU of this one, or NULL */
    struct source_clock *clock;  /* in the alignment */
    int64_t private_clock;       /* plus a kind of stamp: the clock of its records of that kind */
};

enum series_kind {
    SERIES_OF_GPU,         /* memory.used */
    SERIES_OF_PROCESS_SUM, /* the sum of the processes in each poll */
    SERIES_OF_PROCESS,     /* one process; its times are those of the sum */
};

/* One figure, as one file sampled it. Polls without times stand a second apart. */
struct log_series {
    enum series_kind kind;
    struct origin *origin;
    int64_t logged_gpu, pid;
    enum clock_kind stamps;
    int64_t zone_s; /* where the text stated it */
    const char *name, *type;
    int64_t peak_bytes, total_bytes;
    int64_t last_poll;
    bool of_instances; /* the sum of MIG instances */
    bool by_peak_only; /* it has no usable times, so only its peak can be compared */
    struct series series;
};

typedef VEC(struct log_series *) log_series_list;
typedef VEC(struct device_process *) device_process_list;

/* One figure of a GPU or a process, merged from all the logs that sampled it. */
struct sampled_figure {
    struct series series;
    const struct log_series *main; /* the one that it follows; NULL if there is no sample */
    int64_t samples;
    int64_t log_peak_bytes;
    int64_t peak_bytes; /* the same until the job's own time is known, and then of that time */
};

/* A process that nvidia-smi lists on one GPU. */
struct smi_process {
    struct gpu *gpu;
    int64_t pid;
    const char *name, *type;
    struct sampled_figure used;
    struct smi_process *first; /* the first with this pid on any GPU of the machine */
    struct process *process;
    struct device_process *device_process; /* NULL if nothing else recorded it */
};

struct gpu {
    struct gpu_row row;
    const char *bus_id;
    const char *machine;   /* the same for all the GPUs that logs show on one host */
    const char *merged_by; /* why several logs are taken to show this one GPU */
    struct gpu *merged_into;
    size_t position; /* in `gpus`, at the stage that set it */
    log_series_list log_series;
    struct sampled_figure used, process_sum;
    VEC(struct smi_process *) smi_processes;
    VEC(struct sampled_figure *) figures; /* all of the above */
    device_process_list device_processes;
};

struct process {
    const char *name, *host, *file;
    int64_t rank, pid;
    const struct snapshot *snapshot;
    const struct smi_process *listed; /* on any of its GPUs; NULL if nvidia-smi does not list it */
    const struct cuda_use *cuda;      /* on any of its devices; NULL if CUPTI did not see it */
};

/* Device memory that CUPTI saw allocated or released, or a change in the size of a pool. */
struct cuda_change {
    int64_t time_ns;
    int64_t bytes;   /* negative for a release */
    int64_t address; /* 0 for a pool */
};

/* What CUPTI saw of one process on one device. */
struct cuda_use {
    struct origin *origin;
    int64_t pid, device;
    enum clock_kind stamps;
    VEC(struct cuda_change) changes; /* by time; in the scratch arena */
    struct curve total;
    struct device_process *device_process;
    int64_t peak_pinned_bytes, peak_managed_bytes; /* of the process */
};

/* How a device process is compared with the samples of nvidia-smi. */
enum link {
    LINK_NONE,
    LINK_BY_TIME, /* sample by sample, on a common clock */
    LINK_BY_PEAK, /* no common clock: the highest sample is taken to show `level_bytes` */
};

typedef VEC(const struct reading *) reading_list;

struct interval {
    int64_t from_ns, to_ns;
};

/* What the user, a manifest or a profiler settles before any curves are compared. */
struct constraints {
    item_list gpus;           /* those that it may be on */
    const char *gpu_evidence; /* if it is settled that it is on the only one of these */
    bool no_gpu, no_smi_process;
    int64_t given_pid, own_pid;
};

/* A recorded process on one CUDA device. */
struct device_process {
    struct process *process;
    struct origin *origin;
    struct allocator allocator; /* without `has_allocator`, only its names and device */
    bool has_allocator;
    reading_list readings[READING_KINDS];
    VEC(struct interval) profiler_steps;
    const struct logged_gpu *stated_gpu; /* the GPU that a manifest or a profiler says it is */
    struct cuda_use *cuda;

    int64_t clock, shift_ns; /* the curves' clock, and what puts an allocator's time on it */
    /* PyTorch's segments, other libraries' memory, and their sum: all that the process is known to
     * hold. nvidia-smi's figure for it is `held` plus the CUDA context. */
    struct curve reserved, foreign, held;
    bool has_held;                 /* false if no source gives a figure for these curves */
    int64_t untimed_foreign_bytes; /* stands for `foreign` if that has no clock */
    int64_t foreign_until_ns;      /* if CUPTI stopped before the job */

    struct constraints constraints; /* only until the links are made */
    struct gpu *gpu;
    struct smi_process *smi_process;
    enum link link;       /* to the smi_process if it has one, else to the GPU */
    int64_t level_bytes;  /* its own peak, or its last level if the samples lie below that */
    bool guessed;         /* only a plausible size speaks for the link */
    const char *evidence; /* for the link */
    const char *subject;  /* of the inferences about it */
    const char *conflict; /* if it has no GPU: a log that overlaps it and contradicts it */
};

struct align_state {
    struct alignment *alignment;
    const struct run *run;
    struct arena *arena;  /* the alignment's; it also holds the lists here, but no points */
    struct arena scratch; /* for what only the stages need */
    override_list overrides;
    VEC(struct origin) origins; /* parallel to the run's sources */
    struct lookup properties;   /* those that are numbers, by host */
    log_series_list log_series; /* by source */
    VEC(struct cuda_use *) cuda_uses;
    VEC(struct gpu *) gpus;
    VEC(struct process *) processes;
    device_process_list device_processes;
};

/* The stages, in the order in which they run. Each may read the run and the user's overrides. */

/* Leaves `properties` and `origins`, which every later stage needs. */
void hosts_find(struct align_state *state);
/* Leaves `log_series`, each on a private clock. */
void log_series_gather(struct align_state *state);
/* Leaves a process for each snapshot and a device process, with `reserved`, for each trace. */
void device_processes_from_snapshots(struct align_state *state);
/* Leaves `cuda_uses`, with CUPTI's times as written. */
void cuda_gather(struct align_state *state);
/* Needs the last two, and no other device process. Leaves those that CUPTI saw with `cuda`,
 * `foreign` and a pid. */
void cuda_pair_with_snapshots(struct align_state *state);
/* Needs those pids. Leaves each reading and OOM message with a device process, old or new. */
void device_processes_from_logs(struct align_state *state);
/* Needs the pids too. Leaves each trace's allocator with `logged_steps`. */
void step_logs_attach(struct align_state *state);
/* For each allocator. The first needs the readings, and leaves one without a trace with its end and
 * `reserved`. The second needs that end, and leaves the peaks. */
void readings_finish(const struct align_state *state, struct device_process *recorded);
void peaks_decide(const struct align_state *state, struct device_process *recorded);
/* Needs `reserved`. Leaves no CUPTI use without a device process; none is added after this. */
void cuda_add_device_processes(struct align_state *state);
/* Leaves each device process with `held`, its rank, its stated GPU and its limits. */
void device_processes_finish(struct align_state *state);
/* Needs `held`. Leaves each log series on RUN_CLOCK if it can be placed, and the sources' clocks.
 */
void clocks_place(struct align_state *state);
/* Needs the clocks, to compare samples. Leaves `gpus`, each with its log series and machine. */
void gpus_identify(struct align_state *state);
/* Leaves each GPU with `used`, `process_sum` and its smi_processes, which take the points out of
 * the log series. */
void gpus_merge_series(struct align_state *state);
/* Leaves the GPUs sorted and named, as --gpu-map names them. */
void names_give_gpus(struct align_state *state);
/* Needs the names. Leaves the constraints. Fails if --gpu-map names no GPU, or several. */
int constraints_find(struct align_state *state, struct error *err);
/* Needs all the above. Leaves the links, and each smi_process with a process. Fails if --pid-map
 * names nothing. */
int match_device_processes(struct align_state *state, struct error *err);
/* Needs the links, which say what ran on one machine. Leaves each machine's times corrected. */
void hosts_correct_skew(struct align_state *state);
/* Needs the links and the final times. Leaves each peak that of the job's own time. */
void job_time_limit_peaks(struct align_state *state);
/* Needs the links. Leaves each process named. */
void names_give_processes(struct align_state *state);

/* align_state.c */
/* The earliest time of anything on the clock; NO_VALUE if there is nothing. */
int64_t state_clock_start(const struct align_state *state, int64_t clock);
struct process *state_add_process(struct align_state *state, struct origin *origin);
struct device_process *state_add_device_process(struct align_state *state, struct process *process,
                                                struct origin *origin, int64_t device);
/* NULL if the process has none on that device. */
struct device_process *state_device_process(const struct align_state *state,
                                            const struct process *process, int64_t device);
/* Moves all its curves, which are then on `clock`. */
void device_process_shift(struct device_process *recorded, int64_t clock, int64_t shift_ns);
void state_infer(struct align_state *state, struct inference inference);
/* Records how a source's clock was placed, in its `source_clock` and as an inference. */
void state_infer_clock(struct align_state *state, struct origin *origin, struct source_clock clock,
                       bool doubtful);
/* The item of --clock-shift that names the file or its host; NULL if there is none. */
const struct override *state_given_shift(const struct align_state *state, const char *file,
                                         const char *host);
/* The clock of a file from inside the job, by --clock-shift or else by its stamps. Its evidence is
 * NULL if neither places it. */
struct source_clock state_stated_clock(const struct align_state *state, const struct origin *origin,
                                       bool on_epoch);

/* Whether two numbers or names can be the same: they are equal, or one is not known. */
static inline bool may_equal(int64_t a, int64_t b)
{
    return !known(a) || !known(b) || a == b;
}

static inline bool names_may_equal(const char *a, const char *b)
{
    return !a || !b || strcmp(a, b) == 0;
}

/* By more than a printed figure loses when it is cut to a whole unit, or than a partial history can
 * be wrong by. False if either is missing. */
static inline bool is_clearly_above(int64_t bytes, int64_t other)
{
    return known(bytes) && known(other) && bytes > other + other / 100 + MIB;
}

static inline bool device_process_is_timed(const struct device_process *device_process)
{
    return device_process->has_held && known(device_process->held.start_ns);
}

/* memory.used if a log has it, else the sum of its processes. */
static inline const struct sampled_figure *gpu_figure(const struct gpu *gpu)
{
    return gpu->used.main ? &gpu->used : &gpu->process_sum;
}

/* NULL for a GPU. */
static inline const struct device_process *focus_device_process(struct focus focus)
{
    return focus.allocator ? focus.allocator->device_process
           : focus.process ? focus.process->device_process
                           : NULL;
}

/* constraints.c: whether the device process may be on this one of its constraints' GPUs. */
bool constraints_allow(const struct device_process *recorded, const struct gpu *gpu);

/* sampled_figures.c: whether the peaks of a GPU's figure and of its processes' sum, which have no
 * clock in common, may be taken for one moment. */
bool gpu_peaks_coincide(const struct gpu *gpu);

/* hosts.c: a property as a number; NO_VALUE if no file states it. */
int64_t hosts_property(const struct align_state *state, const char *key, const char *host,
                       int64_t pid, int64_t device);
/* The same for a process, or for one of its devices. */
int64_t process_stated(const struct align_state *state, const struct process *process,
                       const char *key, int64_t device);

/* device_processes.c: the last OOM message with figures, a fatal one if any; NULL if none. */
const struct message_ref *device_process_message(const struct device_process *recorded);
/* That message's figures; no_counters if there is none. */
struct counters device_process_oom_bytes(const struct device_process *recorded);

/* moments.c: a moment's time on its device process's clock; NO_VALUE if it has none. */
int64_t moment_time_ns(const struct device_process *recorded, const struct moment *moment);
/* The time that WHEN_TIME names on a clock. */
int moment_time_from_start(const struct align_state *state, int64_t clock, struct when when,
                           int64_t *time_ns, struct error *err);
/* When the GPU was fullest while the device process was recorded; NO_VALUE without a sample. */
int64_t moment_fullest_gpu(const struct device_process *recorded);
/* For a time on the profiler's own clock, from 1; NO_VALUE outside its steps. */
int64_t moment_profiler_step(const struct device_process *recorded, int64_t time_ns);

/* readings.c: `added` is of one kind, process and device, from `log`, and not empty. */
void readings_add(struct arena *arena, struct device_process *recorded, const reading_list *added,
                  const struct log *log);
struct counters reading_counters(const struct reading *reading);
/* The peak counters that a summary prints; missing in other readings. */
struct counters reading_peaks(const struct reading *reading);
struct counters readings_peak(const reading_list *readings);
/* Those of the kind that tells most; perhaps none. */
const reading_list *device_process_readings(const struct device_process *recorded);
/* Whether its OOM message shows more than its summaries' peak, and so came after them. */
bool device_process_message_is_highest(const struct device_process *recorded);

static inline const struct oom_message *message_of(const struct message_ref *ref)
{
    return &ref->log->oom_messages.items[ref->index];
}

#endif
