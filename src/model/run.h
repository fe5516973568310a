/* A run: the files recorded around one job, and the facts read from them. */
#ifndef MODEL_RUN_H
#define MODEL_RUN_H

#include "model/log.h"
#include "model/snapshot.h"

/* How the note of a skipped file starts if no reader knows it, and that of a log if its memory.used
 * is N/A throughout. Stores keep them. */
#define NOTE_UNKNOWN_FILE "not a recording of GPU memory"
#define NOTE_NO_GPU_FIGURE "nvidia-smi gave no figure for the GPU's memory (N/A)"

/* One file. Its strings are interned in its log. */
struct source {
    int64_t id;       /* in the store */
    const char *file; /* relative to the folder that was named; unique within the run */
    const char *kind; /* such as "snapshot" or "nvidia-smi-csv"; several are joined by "+" */
    int64_t skipped;
    const char *note; /* why it was skipped, or what a reader assumed or left out */
    int64_t damaged_records;
    int64_t size_bytes, hash; /* of the file as it lay on disk */
    const char *read_with;    /* the release and the flags that shaped the reading */
    int64_t snapshot_id;      /* of the process that it is a dump of; else NO_VALUE */
    struct log log;
};

/* What the user says instead of letting alignment infer it, as typed; NULL where nothing. */
struct overrides {
    const char *utc_offset, *clock_shift, *gpu_map, *pid_map;
};

/* What the user says of a run, such as the commit that it ran. */
struct tag {
    const char *key, *value;
};

typedef VEC(struct tag) tag_list;

struct run {
    int64_t id; /* in the store */
    const char *name;
    struct overrides overrides;
    tag_list tags;                    /* each key once */
    VEC(struct source) sources;       /* by file */
    VEC(struct snapshot *) snapshots; /* by rank, then file */
    struct intern strings;
};

void source_init(struct source *source, const char *file);
/* Adds a kind, unless the source has it. */
void source_add_kind(struct source *source, const char *kind);
bool source_has_kind(const struct source *source, const char *kind);
/* Whether one of AMD's tools sampled its GPUs. */
bool run_has_amd_log(const struct run *run);
/* Adds a clause to the note, unless it is there. */
void source_add_note(struct source *source, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes over each of `newer` that is not NULL. */
void overrides_apply(struct overrides *overrides, const struct overrides *newer);
struct overrides overrides_copy(const struct overrides *overrides, struct intern *strings);

/* NULL if the run has no such tag. */
const char *run_tag(const struct run *run, const char *key);
/* Copies the strings. Returns whether that changed the run. */
bool run_set_tag(struct run *run, struct tag tag);

/* The first value that any of its files gives that key of `struct property`; else NULL. */
const char *run_property(const struct run *run, const char *key);
/* PYTORCH_CUDA_ALLOC_CONF, by the trace if there is one that has it, else by any file; else NULL.
 */
const char *run_allocator_conf(const struct run *run, const struct trace *trace);

void run_release(struct run *run);

/* The N of the last "rankN", "rank_N" or "rank-N" in a path; else NO_VALUE. */
int64_t rank_in_path(const char *path);

#endif
