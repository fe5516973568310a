/* Gives each GPU and process a short name that no other in the run has. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/text.h"

struct naming {
    const char **name;
    const char *qualifier; /* put before it where that tells it from another */
};

typedef VEC(struct naming) naming_list;

static void make_unique(struct arena *arena, const naming_list *namings)
{
    /* By name: the key of its only qualifier, or NO_VALUE if it has several. */
    struct map qualifiers = {0};
    struct map given = {0};

    VEC_EACH (const struct naming, naming, namings) {
        int64_t *only = map_at(&qualifiers, hash_string(*naming->name), key_of(naming->qualifier));
        *only = *only == key_of(naming->qualifier) ? *only : NO_VALUE;
    }
    VEC_EACH (const struct naming, naming, namings) {
        const char *name = *naming->name;
        if (!known(*map_at(&qualifiers, hash_string(name), 0)) &&
            !same_string(name, naming->qualifier))
            name = arena_printf(arena, "%s/%s", naming->qualifier, name);
        int64_t times = ++*map_at(&given, hash_string(name), 0);
        *naming->name = times > 1 ? arena_printf(arena, "%s #%lld", name, (long long)times) : name;
    }
    map_release(&qualifiers);
    map_release(&given);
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
        ARENA_PUSH(&state->scratch, &namings, (struct naming){&row->gpu, gpu->machine});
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

void names_give_processes(struct align_state *state)
{
    naming_list namings = {0};

    VEC_EACH_POINTER (struct process, process, &state->processes) {
        int64_t pid = process->listed ? process->listed->pid : process->pid;
        const char *place = process->listed ? process->listed->gpu->machine : process->file;
        process->name = known(process->rank)
                            ? arena_printf(state->arena, "rank %lld", (long long)process->rank)
                        : known(pid) ? arena_printf(state->arena, "pid %lld", (long long)pid)
                                     : process->file;
        ARENA_PUSH(&state->scratch, &namings,
                   (struct naming){&process->name, process->host ? process->host : place});
    }
    make_unique(state->arena, &namings);
}
