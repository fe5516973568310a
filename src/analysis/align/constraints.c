/* Narrows down each device process's GPU and pid by what the user, a manifest or a profiler says.
 */
#include <string.h>
#include <strings.h>

#include "analysis/align/align_state.h"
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
        if (names_may_equal(logged->origin->host, host))
            return true;
    return false;
}

static void settle(struct align_state *state, struct constraints *constraints, struct gpu *gpu,
                   const char *evidence)
{
    constraints->gpus = (item_list){0};
    ARENA_PUSH(&state->scratch, &constraints->gpus, gpu);
    constraints->gpu_evidence = evidence;
}

static int find_given_gpu(struct align_state *state, struct device_process *recorded,
                          const char *name, struct error *err)
{
    int found = 0;

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        if (gpu_is_named(gpu, name) &&
            (strchr(name, '/') || gpu_may_be_on(gpu, recorded->process->host))) {
            settle(state, &recorded->constraints, gpu, "given by --gpu-map");
            found++;
        }
    if (found == 1)
        return 0;
    return error_misuse(
        err, "--gpu-map names '%s', and %s; `summary --table=gpus` lists them", name,
        found ? "several GPUs fit, so write HOST/INDEX or a UUID" : "no log shows such a GPU");
}

static void find_stated_gpu(struct align_state *state, const struct lookup *by_uuid,
                            struct device_process *recorded)
{
    const struct logged_gpu *stated = recorded->stated_gpu;
    item_list same_uuid = lookup_find(by_uuid, key_of(stated->uuid));

    ITEMS_EACH (struct gpu, gpu, recorded->constraints.gpus)
        if (!(stated->uuid && gpu->row.uuid) && stated->bus_id &&
            same_string(stated->bus_id, gpu->bus_id) && gpu_may_be_on(gpu, recorded->process->host))
            settle(state, &recorded->constraints, gpu, "the same bus id");
    if (stated->uuid && same_uuid.count)
        settle(state, &recorded->constraints, same_uuid.items[0], "the same UUID");
}

int constraints_find(struct align_state *state, struct error *err)
{
    struct lookup by_host = {.arena = &state->scratch}, by_uuid = {.arena = &state->scratch};

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        const char *host = gpu->log_series.items[0]->origin->host;
        VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
            host = same_string(host, logged->origin->host) ? host : NULL;
        gpu->position = by_host.all.count;
        lookup_add(&by_host, key_of(host), gpu);
        if (gpu->row.uuid)
            lookup_add(&by_uuid, key_of(gpu->row.uuid), gpu);
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        const struct process *process = recorded->process;
        struct who who = {process->file, NULL, process->rank, recorded->allocator.device};
        const struct override *mapped = override_for(&state->overrides, GPU_MAP, who);
        const struct override *pid = override_for(&state->overrides, PID_MAP, who);
        int64_t shown_pid = process_stated(state, process, "nvidia_smi_pid", NO_VALUE);

        recorded->constraints = (struct constraints){
            .gpus = mapped ? (item_list){0} : lookup_find(&by_host, key_of(process->host)),
            .no_gpu = mapped && !known(mapped->number),
            .no_smi_process = pid && !known(pid->number),
            .given_pid = pid ? pid->number : NO_VALUE,
            .own_pid = known(shown_pid) ? shown_pid : process->pid};
        if (mapped && known(mapped->number) &&
            find_given_gpu(state, recorded, mapped->value, err) < 0)
            return -1;
        if (!mapped && recorded->stated_gpu)
            find_stated_gpu(state, &by_uuid, recorded);
    }
    return 0;
}

bool constraints_allow(const struct device_process *recorded, const struct gpu *gpu)
{
    const struct logged_gpu *stated = recorded->stated_gpu;
    int64_t total_gap = known_difference(gpu->row.total_bytes, recorded->allocator.gpu_total_bytes);

    if (recorded->constraints.gpu_evidence)
        return true;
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
