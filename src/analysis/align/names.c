/* Gives each GPU and process a short name that no other in the run has. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/hash.h"
#include "base/text.h"

struct naming {
    const char **name;
    const char *qualifier; /* put before it where that tells it from another */
};

typedef VEC(struct naming) naming_list;

static void make_unique(struct arena *arena, naming_list *namings)
{
    struct map first = {0}, is_contested = {0}, given = {0};

    VEC_EACH (const struct naming, naming, namings) {
        int64_t *place = map_at(&first, hash_string(*naming->name), 0);
        *place = *place ? *place : naming - namings->items + 1;
        if (!same_string(namings->items[*place - 1].qualifier, naming->qualifier))
            map_at(&is_contested, hash_string(*naming->name), 0);
    }
    VEC_EACH (const struct naming, naming, namings) {
        const char *name = *naming->name;
        if (map_find(&is_contested, hash_string(name)) && !same_string(name, naming->qualifier))
            name = arena_printf(arena, "%s/%s", naming->qualifier, name);
        int64_t times = ++*map_at(&given, hash_string(name), 0);
        *naming->name = times > 1 ? arena_printf(arena, "%s #%lld", name, (long long)times) : name;
    }
    map_release(&first);
    map_release(&is_contested);
    map_release(&given);
    VEC_RELEASE(namings);
}

static int compare_gpus(const void *left, const void *right)
{
    const struct gpu *a = *(struct gpu *const *)left, *b = *(struct gpu *const *)right;
    size_t a_length = strlen(a->machine), b_length = strlen(b->machine);
    int order = a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a->machine, b->machine);

    if (order || a->row.index != b->row.index)
        return order ? order : COMPARE(a->row.index, b->row.index);
    const struct log_series *x = a->log_series.items[0], *y = b->log_series.items[0];
    return x->origin != y->origin ? COMPARE(x->origin, y->origin)
                                  : COMPARE(x->logged_gpu, y->logged_gpu);
}

static void infer_sameness(struct align_state *state, const struct gpu *gpu)
{
    struct text files = {0};
    struct map seen = {0};

    VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
        if (!(*map_at(&seen, (uintptr_t)logged->origin, 0))++)
            text_printf(&files, "%s%s", files.length ? ", " : "", logged->origin->file);
    if (seen.count > 1)
        state_infer(state, (struct inference){arena_strdup(state->arena, files.bytes), "gpu",
                                              gpu->row.gpu, .evidence = gpu->merged_by});
    map_release(&seen);
    text_release(&files);
}

void names_give_gpus(struct align_state *state)
{
    naming_list namings = {0};

    VEC_SORT(&state->gpus, compare_gpus);
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        struct gpu_row *row = &gpu->row;
        row->gpu = known(row->index) ? arena_printf(state->arena, "GPU %lld", (long long)row->index)
                   : row->uuid       ? arena_printf(state->arena, "%.12s", row->uuid)
                   : gpu->bus_id     ? arena_printf(state->arena, "GPU %s", gpu->bus_id)
                                     : "GPU";
        row->is_nameless =
            state->gpus.count == 1 && !known(row->index) && !row->uuid && !gpu->bus_id;
        VEC_PUSH(&namings, (struct naming){&row->gpu, gpu->machine});
    }
    make_unique(state->arena, &namings);
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        infer_sameness(state, gpu);
}

bool focus_gpu_needs_no_name(struct focus focus)
{
    const struct device_process *recorded = focus_device_process(focus);

    if (!recorded)
        return focus.gpu->is_nameless;
    return recorded->gpu ? recorded->gpu->row.is_nameless : recorded->allocator.device <= 0;
}

static int64_t *process_slot(struct map *processes, const char *machine, int64_t pid)
{
    return map_at(processes, hash_mix(hash_string(machine), (uint64_t)pid), -1);
}

/* One pid on several GPUs of a machine is one process, recorded or not. */
static void link_smi_processes(struct align_state *state)
{
    struct map processes = {0};

    for (size_t i = 0; i < state->processes.count; i++)
        if (state->processes.items[i]->machine && known(state->processes.items[i]->smi_pid))
            *process_slot(&processes, state->processes.items[i]->machine,
                          state->processes.items[i]->smi_pid) = (int64_t)i;
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes) {
            int64_t *slot = process_slot(&processes, gpu->machine, smi_process->pid);
            if (*slot < 0) {
                *slot = (int64_t)state->processes.count;
                struct process *process =
                    state_add_process(state, gpu->log_series.items[0]->origin);
                process->machine = gpu->machine;
                process->pid = process->smi_pid = smi_process->pid;
            }
            smi_process->process = state->processes.items[*slot];
        }
    }
    map_release(&processes);
}

void names_give_processes(struct align_state *state)
{
    naming_list namings = {0};

    link_smi_processes(state);
    VEC_EACH_POINTER (struct process, process, &state->processes) {
        int64_t pid = known(process->smi_pid) ? process->smi_pid : process->pid;
        process->name = known(process->rank)
                            ? arena_printf(state->arena, "rank %lld", (long long)process->rank)
                        : known(pid) ? arena_printf(state->arena, "pid %lld", (long long)pid)
                                     : process->file;
        VEC_PUSH(&namings, (struct naming){&process->name, process->host      ? process->host
                                                           : process->machine ? process->machine
                                                                              : process->file});
    }
    make_unique(state->arena, &namings);
}
