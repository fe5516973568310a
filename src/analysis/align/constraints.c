#include "analysis/align/constraints.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

static bool gpu_is_named(const struct gpu *gpu, const char *name)
{
    const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    size_t host_length = slash ? (size_t)(slash - name) : 0;
    int64_t index;

    if (strcasecmp(name, gpu->row.gpu) == 0)
        return true;
    if (slash &&
        (strlen(gpu->machine) != host_length || strncmp(gpu->machine, name, host_length) != 0))
        return false;
    if (integer_parse(last, &index))
        return index == gpu->row.index;
    size_t length = strlen(last), bus_length = gpu->bus_id ? strlen(gpu->bus_id) : 0;
    size_t common = length < bus_length ? length : bus_length;
    return (gpu->row.uuid && length > 4 && strncasecmp(gpu->row.uuid, last, length) == 0) ||
           (common >= strlen("00:00.0") &&
            strcasecmp(gpu->bus_id + bus_length - common, last + length - common) == 0);
}

static bool gpu_may_be_on(const struct gpu *gpu, const char *host)
{
    VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
        if (hosts_may_equal(logged->origin->host, host))
            return true;
    return false;
}

static int find_given_gpu(const struct align_state *state, const struct device_process *recorded,
                          const char *name, struct constraints *constraints, struct error *err)
{
    int found = 0;

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        if (gpu_is_named(gpu, name) &&
            (strchr(name, '/') || gpu_may_be_on(gpu, recorded->process->host))) {
            constraints->gpu = gpu;
            found++;
        }
    constraints->gpu_evidence = "given by --gpu-map";
    if (found == 1)
        return 0;
    return error_misuse(
        err, "--gpu-map names '%s', and %s; `summary --table=gpus` lists them", name,
        found ? "several GPUs fit, so write HOST/INDEX or a UUID" : "no log shows such a GPU");
}

struct gpu_lookups gpu_lookups_make(struct align_state *state)
{
    struct gpu_lookups gpus = {{.arena = &state->scratch}, {.arena = &state->scratch}};

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        const char *host = gpu->log_series.items[0]->origin->host;
        VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
            host = same_string(host, logged->origin->host) ? host : NULL;
        gpu->position = gpus.by_host.all.count;
        lookup_add(&gpus.by_host, key_of(host), gpu);
        if (gpu->row.uuid)
            lookup_add(&gpus.by_uuid, key_of(gpu->row.uuid), gpu);
    }
    return gpus;
}

static void find_stated_gpu(const struct gpu_lookups *gpus, const struct device_process *recorded,
                            struct constraints *constraints)
{
    const struct logged_gpu *stated = recorded->stated_gpu;
    item_list found = lookup_find(&gpus->by_uuid, key_of(stated->uuid));

    if (stated->uuid && found.count) {
        constraints->gpu = found.items[0];
        constraints->gpu_evidence = "the same UUID";
        return;
    }
    for (size_t i = 0; stated->bus_id && i < constraints->candidates.count; i++) {
        struct gpu *gpu = constraints->candidates.items[i];
        if (!(stated->uuid && gpu->row.uuid) && same_string(stated->bus_id, gpu->bus_id) &&
            gpu_may_be_on(gpu, recorded->process->host)) {
            constraints->gpu = gpu;
            constraints->gpu_evidence = "the same bus id";
        }
    }
}

int constraints_find(const struct align_state *state, const struct gpu_lookups *gpus,
                     const struct device_process *recorded, struct constraints *constraints,
                     struct error *err)
{
    const struct process *process = recorded->process;
    struct who who = {process->file, NULL, process->rank, recorded->allocator.device};
    const struct override *mapped = override_for(&state->overrides, GPU_MAP, who);
    const struct override *pid = override_for(&state->overrides, PID_MAP, who);

    *constraints =
        (struct constraints){.candidates = lookup_find(&gpus->by_host, key_of(process->host)),
                             .no_gpu = mapped && !known(mapped->number),
                             .no_smi_process = pid && !known(pid->number),
                             .given_pid = pid ? pid->number : NO_VALUE,
                             .own_pid = process->pid};
    if (known(process->pid)) {
        int64_t shown =
            hosts_property(state, "nvidia_smi_pid", process->host, process->pid, NO_VALUE);
        constraints->own_pid = known(shown) ? shown : process->pid;
    }
    if (mapped && !constraints->no_gpu)
        return find_given_gpu(state, recorded, mapped->value, constraints, err);
    if (recorded->stated_gpu)
        find_stated_gpu(gpus, recorded, constraints);
    return 0;
}

bool constraints_allow(const struct device_process *recorded, const struct constraints *constraints,
                       const struct gpu *gpu)
{
    const struct logged_gpu *stated = recorded->stated_gpu;
    int64_t total_gap = known_difference(gpu->row.total_bytes, recorded->allocator.gpu_total_bytes);

    if (constraints->no_gpu || constraints->gpu)
        return gpu == constraints->gpu;
    /* A process sees only its MIG instance or its share of a virtual GPU, so its total may be less
     * than the GPU's but not more. A tenth is allowed for what ECC and the driver take. */
    if (known(total_gap) && llabs(total_gap) > gpu->row.total_bytes / 10 &&
        (total_gap < 0 || !device_process_is_timed(recorded)))
        return false;
    /* And an instance has a UUID of its own. */
    if (stated && stated->uuid && gpu->row.uuid &&
        total_gap <= larger(gpu->row.total_bytes, 0) / 10)
        return false;
    return gpu_may_be_on(gpu, recorded->process->host);
}
