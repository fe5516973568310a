/* What the user, a manifest or a profiler settles before any curves are compared. */
#ifndef ANALYSIS_ALIGN_CONSTRAINTS_H
#define ANALYSIS_ALIGN_CONSTRAINTS_H

#include "analysis/align/align_state.h"

struct constraints {
    const struct gpu *gpu;
    const char *gpu_evidence;
    bool no_gpu, no_smi_process;
    int64_t given_pid, own_pid;
};

/* Fails if --gpu-map names no GPU, or several. */
int constraints_find(const struct align_state *state, const struct device_process *device_process,
                     struct constraints *constraints, struct error *err);
/* Whether the device process may be on the GPU. */
bool constraints_allow(const struct align_state *state, const struct device_process *device_process,
                       const struct constraints *constraints, const struct gpu *gpu);

#endif
