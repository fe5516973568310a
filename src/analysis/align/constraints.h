/* What the user, a manifest or a profiler settles before any curves are compared. */
#ifndef ANALYSIS_ALIGN_CONSTRAINTS_H
#define ANALYSIS_ALIGN_CONSTRAINTS_H

#include "analysis/align/align_state.h"

struct constraints {
    struct gpu *gpu;
    const char *gpu_evidence;
    item_list candidates; /* the GPUs that may be on its host */
    bool no_gpu, no_smi_process;
    int64_t given_pid, own_pid;
};

/* The GPUs, by host and by UUID. */
struct gpu_lookups {
    struct lookup by_host, by_uuid;
};

struct gpu_lookups gpu_lookups_make(struct align_state *state);

/* Fails if --gpu-map names no GPU, or several. */
int constraints_find(const struct align_state *state, const struct gpu_lookups *gpus,
                     const struct device_process *recorded, struct constraints *constraints,
                     struct error *err);
/* Whether the device process may be on the GPU. */
bool constraints_allow(const struct device_process *recorded, const struct constraints *constraints,
                       const struct gpu *gpu);

#endif
