/* One process, as its PyTorch snapshot (or its periodic dumps, merged) shows it. */
#ifndef MODEL_SNAPSHOT_H
#define MODEL_SNAPSHOT_H

#include "model/names.h"
#include "model/stacks.h"
#include "model/trace.h"

enum { SNAPSHOT_MAX_DEVICES = 1024, ROUNDUP_SLOTS = 16 };

/* An entry of `allocator_settings`, or a fact about the job that `record` noted, such as
 * "optimizer" or "model.layers" (its facts.py lists them). Booleans read "True" and "False"; a
 * nested entry's key is dotted, as in "roundup_power2_divisions.256". */
struct setting {
    const char *key, *value;
};

/* The settings that decide the size of a block. */
struct sizing {
    int64_t max_split_bytes; /* INT64_MAX if unlimited */
    int divisions[ROUNDUP_SLOTS];
};

struct snapshot {
    int64_t id;       /* in the store */
    const char *file; /* the `file` of its source; of the last one, for periodic dumps */
    int64_t rank;     /* from the file's or its folder's name; else NO_VALUE */
    int64_t dumps;
    VEC(struct setting) settings;
    VEC(struct trace *) traces; /* by device */
    struct intern strings;      /* of the above, and of the traces' notes and annotations */
    struct stacks stacks;       /* loaded with a trace's history */
    struct names names;         /* likewise */
};

struct snapshot *snapshot_new(void);
void snapshot_free(struct snapshot *snapshot);

/* The device's trace, added if new. Traces never move. */
struct trace *snapshot_trace(struct snapshot *snapshot, int64_t device);

/* Only builds for ROCm have this setting, and the older of them read no other variable. */
#define HIP_CONF_VARIABLE "PYTORCH_HIP_ALLOC_CONF"

/* NULL if it was not recorded. */
const char *snapshot_setting(const struct snapshot *snapshot, const char *key);
/* Whether its PyTorch says that it is built for AMD's GPUs. */
static inline bool snapshot_is_rocm(const struct snapshot *snapshot)
{
    return snapshot_setting(snapshot, HIP_CONF_VARIABLE);
}
/* The text of PYTORCH_CUDA_ALLOC_CONF, under any of its names; NULL if it was not recorded. */
const char *snapshot_allocator_conf(const struct snapshot *snapshot);
struct sizing snapshot_sizing(const struct snapshot *snapshot);

/* A request as the caching allocator rounds it. */
int64_t sizing_round(const struct sizing *sizing, int64_t requested_bytes);

#endif
