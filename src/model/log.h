/* The facts of one file that is not a snapshot, as written: nothing here is aligned or matched.
 *
 * One file may hold several kinds (a job's output with CUPTI records and an OOM message). Every
 * number is an int64_t that is NO_VALUE when the file does not give it, and every string is NULL or
 * interned in the log. The log_add functions append a record with all of it missing, for which its
 * numbers must stand before its strings; the pointer lasts until the next record of that kind.
 * Enumerations are stored by number: only append. */
#ifndef MODEL_LOG_H
#define MODEL_LOG_H

#include "base/intern.h"
#include "base/units.h"
#include "model/category.h"
#include "model/samples.h"

enum clock_kind {
    STAMP_NONE,     /* no time; records are in order */
    STAMP_EPOCH,    /* since the Unix epoch */
    STAMP_LOCAL,    /* wall-clock time in an unstated zone, counted as if it were UTC */
    STAMP_RELATIVE, /* since an unstated start */
};

struct stamp {
    int64_t clock; /* enum clock_kind */
    int64_t ns;
    int64_t resolution_ns; /* a time printed in whole seconds covers 1e9 */
    int64_t zone_s;        /* east of Greenwich, where the text stated it; `ns` is then UTC */
};

/* A GPU as this file names it. */
struct logged_gpu {
    int64_t index;      /* nvidia-smi's */
    const char *uuid;   /* "GPU-" and lower-case digits */
    const char *bus_id; /* "0000:3e:00.0" */
    const char *name, *host;
    int64_t total_bytes;
    int64_t pid, device; /* where the file says which CUDA ordinal it is, and for whom */
};

struct gpu_sample {
    struct stamp time;
    int64_t gpu;  /* into `gpus` */
    int64_t poll; /* counts up; shared by all that one invocation or loop turn printed */
    int64_t used_bytes, total_bytes, reserved_bytes, free_bytes;
    int64_t utilization_percent;
    const char *instance; /* of a MIG instance ("GI 2"), whose memory is part of its GPU's */
};

/* Without a pid: the poll listed no process on that GPU. */
struct process_sample {
    struct stamp time;
    int64_t gpu, poll; /* as above; `gpu` is NO_VALUE if the rows name none */
    int64_t pid, used_bytes;
    const char *name, *type; /* "C", "G" or "C+G" */
};

enum cuda_operation {
    CUDA_ALLOCATE,
    CUDA_RELEASE,
    CUDA_POOL_CREATED,
    CUDA_POOL_DESTROYED,
    CUDA_POOL_TRIMMED,
};

/* CUPTI's numbering. */
enum cuda_memory_kind {
    CUDA_MEMORY_UNKNOWN,
    CUDA_MEMORY_PAGEABLE,
    CUDA_MEMORY_PINNED,
    CUDA_MEMORY_DEVICE,
    CUDA_MEMORY_ARRAY,
    CUDA_MEMORY_MANAGED,
    CUDA_MEMORY_DEVICE_STATIC,
    CUDA_MEMORY_MANAGED_STATIC,
};

enum cuda_pool_type { CUDA_POOL_NONE, CUDA_POOL_LOCAL, CUDA_POOL_IMPORTED };

/* In the file's order, which need not be that of time, and with any duplicates. Mislabelled ids
 * are put right; a record of a whole lifetime becomes an allocation and a release. */
struct cuda_event {
    struct stamp time;
    int64_t operation, memory_kind;
    int64_t pid, device, context, stream, correlation;
    int64_t address, size_bytes, pc, is_async;
    /* A pool's own events give its address and size here too. */
    int64_t pool_type, pool_address, pool_size_bytes, pool_used_bytes, pool_threshold_bytes;
    const char *origin; /* the allocating library, or a variable's name */
};

/* An NVTX range or a profiler annotation. An instant has no end. */
struct logged_range {
    struct stamp time;
    int64_t end_ns, pid;
    const char *name;
};

enum reading_kind {
    READING_SUMMARY,  /* a memory_summary() table */
    READING_PROFILER, /* a [memory] event */
    READING_TIMELINE, /* a point of export_memory_timeline */
};

/* The counters of PyTorch's allocator at one time, from something other than a snapshot. */
struct reading {
    struct stamp time;
    int64_t kind;
    int64_t pid, rank, device;
    int64_t requested_bytes, allocated_bytes, active_bytes, reserved_bytes, unreleasable_bytes;
    int64_t peak_requested_bytes, peak_allocated_bytes, peak_active_bytes, peak_reserved_bytes;
    int64_t precision_bytes; /* the coarsest unit that the sizes were truncated to */
    int64_t ooms, retries;
    int64_t address, change_bytes;              /* the block that a profiler event is about */
    int64_t category_bytes[BUILTIN_CATEGORIES]; /* a timeline's own labels */
    /* What made that block, as the profiler names them: "aten::conv2d", "train.py(47): main". */
    const char *operation, *caller;
};

enum step_kind {
    STEP_OF_OPTIMIZER,
    STEP_OF_MODEL, /* a call that belongs to no optimizer's step */
};

/* The allocator's counters as a step ended, from the log that `record` keeps of the whole job. */
struct logged_step {
    int64_t kind, number; /* counted from 1 within its kind */
    int64_t time_us;      /* Unix epoch */
    int64_t pid, device;
    int64_t allocated_bytes, reserved_bytes;
    int64_t peak_allocated_bytes, peak_reserved_bytes; /* the highest so far */
    int64_t input_elements;                            /* of the first input */
    const char *inputs; /* the shapes of its largest call's first inputs: "[8, 512], [8]" */
};

/* What a message and the lines around it tell of the job. The advice is chosen by these. Their
 * values are those of import/pasted/clues.c, or NULL where nothing tells. */
struct clues {
    const char *program, *place, *platform;
    const char *backend;    /* if it is not CUDA */
    const char *expandable; /* whether expandable segments are on, or could be */
    const char *weights;    /* what has been done to shrink them already */
};

/* An out-of-memory message, or a profiler's [OutOfMemory] event. */
struct oom_message {
    struct stamp time;
    int64_t line, pid, rank, device;
    int64_t request_bytes, capacity_bytes, free_bytes, allowed_bytes;
    int64_t allocated_bytes, reserved_bytes, private_pool_bytes;
    int64_t process_bytes; /* "this process has" */
    int64_t in_allocator;  /* 0 for "CUDA error: out of memory" and the like, without figures */
    int64_t in_traceback;  /* 1 if it stands as an exception's last line */
    const char *where;     /* the user's own line in that traceback: "train.py:41" */
    const char *text;
    const char *form; /* NULL for PyTorch's usual message; see import/pasted/oom_forms.c */
    struct clues clues;
};

/* One of the largest buffers that XLA lists under its message. */
struct oom_buffer {
    int64_t message; /* into `oom_messages` */
    int64_t size_bytes;
    const char *shape, *where, *operation; /* "f32[8,512]", "net.py:41", "jit(f)/dot_general" */
};

/* A share of a GPU's memory is counted in millionths. */
enum { WHOLE_SHARE = 1000000 };

/* An inference server on one GPU, as its last start-up states it. */
struct server {
    int64_t pid, rank, device;
    int64_t starts; /* how many the log has */
    int64_t weights_bytes, activation_bytes, graph_bytes, other_bytes;
    int64_t cache_bytes;             /* negative if the rest took more than the server's share */
    int64_t total_bytes, free_bytes; /* of the GPU, before the weights were loaded */
    int64_t share;                   /* its setting for how much of the GPU it takes */
    int64_t cache_tokens, max_length, trained_length, concurrency_hundredths;
    int64_t needed_bytes, least_share; /* of a refusal: one request's cache; the weights' share */
    int64_t model_bytes, layers, gpu_layers; /* of the whole model, where part may be on the host */
    /* Each is 1 or missing: layers differ in how many tokens they keep; the cache has fewer than 16
     * bits; its size was given outright. */
    int64_t is_uneven, is_quantized, is_fixed;
    const char *program; /* "vllm", "sglang", "llama.cpp" or "ollama" */
};

/* "Process N has X memory in use." */
struct oom_neighbour {
    int64_t message; /* into `oom_messages` */
    int64_t pid, used_bytes;
};

/* Anything else that a file states, about a host, one of its processes or one of its devices.
 * Analysis knows these keys:
 *
 *   file            the base name of a file that this host (or, with a pid, process) wrote
 *   utc_offset_s    the host's zone
 *   rank            of the process
 *   nvidia_smi_pid  the process's pid as nvidia-smi shows it, if that differs
 *   cap_bytes       the limit that a memory fraction put on the device's allocator
 *   allocator_conf  PYTORCH_CUDA_ALLOC_CONF
 *   command, torch_version, cuda_version, driver_version, python_version */
struct property {
    const char *host;
    int64_t pid, device;
    const char *key, *value;
};

struct log {
    VEC(struct logged_gpu) gpus;
    SAMPLE_LIST(struct gpu_sample) gpu_samples;
    SAMPLE_LIST(struct process_sample) process_samples;
    VEC(struct cuda_event) cuda_events;
    VEC(struct logged_range) ranges;
    VEC(struct reading) readings;
    VEC(struct logged_step) steps;
    VEC(struct oom_message) oom_messages;
    VEC(struct oom_neighbour) oom_neighbours;
    VEC(struct oom_buffer) oom_buffers;
    VEC(struct server) servers;
    VEC(struct property) properties;
    struct intern strings;
    struct intern gpu_keys; /* numbers the entries of `gpus` while a file is read */
};

extern const struct stamp stamp_missing;
extern const struct logged_gpu logged_gpu_missing;
/* For a reader that checks a record before it adds it. */
struct cuda_event cuda_event_missing(void);
struct server server_missing(void);

/* Takes those that `clues` lacks. */
void clues_add(struct clues *clues, const struct clues *more);

/* The index of the GPU with exactly these fields, added if new. Copies the strings, and spells the
 * UUID and bus id the one way. Start from logged_gpu_missing. */
int64_t log_gpu(struct log *log, struct logged_gpu gpu);

struct gpu_sample *log_add_gpu_sample(struct log *log);
struct process_sample *log_add_process_sample(struct log *log);
struct cuda_event *log_add_cuda_event(struct log *log);
struct logged_range *log_add_range(struct log *log);
struct reading *log_add_reading(struct log *log);
struct oom_message *log_add_oom_message(struct log *log);
/* Copies the strings. */
void log_add_property(struct log *log, struct property property);

/* "step" or "call". */
const char *step_kind_name(enum step_kind kind);

/* Whether any record has a figure of GPU memory, or reports running out of it. */
bool log_has_memory_data(const struct log *log);
void log_release(struct log *log);

#endif
