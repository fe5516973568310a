/* Runs the stages of the alignment, and lists what they found as its rows. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "analysis/align/peaks.h"
#include "base/text.h"

static int compare_allocators(const void *left, const void *right)
{
    const struct allocator *a = left, *b = right;
    int order = a->rank != b->rank ? COMPARE(a->rank, b->rank) : strcmp(a->process, b->process);

    return order ? order : COMPARE(a->device, b->device);
}

static int compare_processes(const void *left, const void *right)
{
    const struct process_row *a = left, *b = right;
    int order = COMPARE(known(b->rank), known(a->rank));

    order = order ? order : COMPARE(a->rank, b->rank);
    order = order ? order : COMPARE(a->pid, b->pid);
    order = order ? order : strcmp(a->process, b->process);
    return order ? order : strcmp(a->gpu, b->gpu);
}

static void add_process(struct alignment *alignment, const struct process *process,
                        const struct gpu *gpu, const struct smi_process *smi_process,
                        const struct device_process *recorded)
{
    bool has_cuda = recorded && recorded->cuda;

    ARENA_PUSH(
        &alignment->arena, &alignment->processes,
        (struct process_row){
            .process = process->name,
            .host = process->host || !gpu ? process->host : gpu->row.host,
            .name = smi_process ? smi_process->name : NULL,
            .gpu = gpu ? gpu->row.gpu : recorded->allocator.gpu,
            .pid = smi_process ? smi_process->pid : process->pid,
            .rank = process->rank,
            .samples = smi_process ? smi_process->used.samples : 0,
            .peak_used_bytes = smi_process ? smi_process->used.log_peak_bytes : NO_VALUE,
            .job_peak_used_bytes = smi_process ? smi_process->used.peak_bytes : NO_VALUE,
            .peak_cuda_bytes = has_cuda ? recorded->cuda->total.peak_bytes : NO_VALUE,
            .peak_pinned_bytes = process->cuda ? process->cuda->peak_pinned_bytes : NO_VALUE,
            .peak_managed_bytes = process->cuda ? process->cuda->peak_managed_bytes : NO_VALUE,
            .device_process = recorded});
}

/* Whether the process runs on a MIG slice. Its device's name may say so. Otherwise the sign is that
 * its capacity is far below that of its GPU, or below the sum of the processes in its OOM message,
 * which lists those of all slices. */
static bool is_on_slice(const struct device_process *recorded)
{
    const struct message_ref *ref = device_process_message(recorded);
    int64_t total_bytes = recorded->allocator.gpu_total_bytes;
    int64_t whole_bytes = recorded->gpu ? recorded->gpu->row.total_bytes : NO_VALUE;
    const char *name = recorded->stated_gpu ? recorded->stated_gpu->name : NULL;

    if (ref && !known(whole_bytes)) {
        int64_t own_bytes = larger(message_of(ref)->process_bytes, 0);
        whole_bytes = own_bytes <= total_bytes ? own_bytes : NO_VALUE;
        const struct oom_neighbour *all = ref->log->oom_neighbours.items;
        VEC_BISECT(i, &ref->log->oom_neighbours, all[i].message >= ref->index);
        for (; i < ref->log->oom_neighbours.count && all[i].message == ref->index; i++)
            whole_bytes = known_sum(whole_bytes, larger(all[i].used_bytes, 0));
    }
    return (name && strstr(name, " MIG ")) ||
           (total_bytes > 0 && known(whole_bytes) && total_bytes < whole_bytes - whole_bytes / 10);
}

/* nvidia-smi was asked for memory.used and answered N/A. A log with nothing else was skipped. */
static bool lacks_gpu_figures(const struct align_state *state)
{
    bool was_asked = false;

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        if (gpu->used.main)
            return false;
        was_asked |= gpu->log_series.items[0]->kind == SERIES_OF_GPU;
    }
    VEC_EACH (const struct source, source, &state->run->sources)
        was_asked |=
            source->skipped && source->note && starts_with(source->note, NOTE_NO_GPU_FIGURE);
    return was_asked;
}

static void publish(struct alignment *alignment)
{
    const struct align_state *state = alignment->state;
    int64_t start_ns = state_clock_start(state, RUN_CLOCK);

    alignment->lacks_gpu_figures = lacks_gpu_figures(state);
    alignment->start_us = known(start_ns) ? start_ns / MICROSECOND : NO_VALUE;
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        struct allocator *allocator = &recorded->allocator;
        allocator->process = recorded->process->name;
        allocator->rank = recorded->process->rank;
        allocator->gpu = recorded->gpu ? recorded->gpu->row.gpu
                                       : arena_printf(state->arena, "cuda:%lld",
                                                      (long long)larger(allocator->device, 0));
        allocator->is_mig_slice = is_on_slice(recorded);
        if (recorded->gpu && !allocator->is_mig_slice) {
            allocator->peak_gpu_used_bytes = recorded->gpu->row.job_peak_used_bytes;
            if (!known(allocator->gpu_total_bytes))
                allocator->gpu_total_bytes = recorded->gpu->row.total_bytes;
        }
        if (!recorded->smi_process)
            add_process(alignment, recorded->process, recorded->gpu, NULL, recorded);
        if (recorded->has_allocator)
            ARENA_PUSH(&alignment->arena, &alignment->allocators, *allocator);
    }
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        ARENA_PUSH(&alignment->arena, &alignment->gpus, gpu->row);
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
            add_process(alignment, smi_process->process, gpu, smi_process,
                        smi_process->device_process);
    }
    VEC_SORT(&alignment->allocators, compare_allocators);
    VEC_SORT(&alignment->processes, compare_processes);
    alignment->peak_gpu_used_bytes =
        peak_of_run(alignment, NO_VALUE, NO_VALUE, METRIC_GPU_USED).bytes;
}

static int run_stages(struct align_state *state, struct error *err)
{
    if (overrides_parse(&state->run->overrides, state->arena, &state->overrides, err) < 0)
        return -1;
    hosts_find(state);
    log_series_gather(state);
    device_processes_from_snapshots(state);
    cuda_gather(state);
    cuda_pair_with_snapshots(state);
    device_processes_from_logs(state);
    step_logs_attach(state);
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (!recorded->allocator.trace)
            readings_finish(state, recorded);
        peaks_decide(state, recorded);
    }
    cuda_add_device_processes(state);
    device_processes_finish(state);
    clocks_place(state);
    gpus_identify(state);
    gpus_merge_series(state);
    names_give_gpus(state);
    if (constraints_find(state, err) < 0 || match_device_processes(state, err) < 0 ||
        overrides_check_used(&state->overrides, err) < 0)
        return -1;
    hosts_correct_skew(state);
    job_time_limit_peaks(state);
    names_give_processes(state);
    publish(state->alignment);
    return 0;
}

int align_run(const struct run *run, struct alignment *out, struct error *err)
{
    *out = (struct alignment){.run = run, .start_us = NO_VALUE};
    struct align_state *state = out->state = arena_alloc(&out->arena, sizeof *state);
    *state = (struct align_state){out, run, &out->arena, .properties.arena = &state->scratch};
    int rc = run_stages(state, err);

    arena_release(&state->scratch);
    return rc;
}

void alignment_release(struct alignment *alignment)
{
    if (alignment->state)
        alignment_drop_samples(alignment);
    arena_release(&alignment->arena);
    *alignment = (struct alignment){0};
}

static int64_t fullness(const struct focus *focus)
{
    return focus->process
               ? focus->process->peak_cuda_bytes
               : larger(focus->gpu->peak_used_bytes, focus->gpu->state->process_sum.log_peak_bytes);
}

static int compare_fullness(const void *left, const void *right)
{
    const struct focus *a = left, *b = right;

    if (!a->process != !b->process)
        return a->process ? -1 : 1;
    if (fullness(a) != fullness(b))
        return COMPARE(fullness(b), fullness(a));
    return a->process ? COMPARE(a->process, b->process) : COMPARE(a->gpu, b->gpu);
}

focus_list align_other_focuses(const struct alignment *alignment, int64_t rank, int64_t device)
{
    focus_list list = {0};

    VEC_EACH (const struct process_row, process, &alignment->processes)
        if (process->device_process && !process->device_process->has_allocator &&
            (!known(rank) || rank == process->rank) &&
            (!known(device) || device == process->device_process->allocator.device))
            VEC_PUSH(&list, (struct focus){.process = process});
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus) {
        struct focus focus = {.gpu = gpu};
        int64_t index = known(gpu->index) ? gpu->index : gpu - alignment->gpus.items;
        bool is_shown = false;
        VEC_EACH_POINTER (struct device_process, recorded, &gpu->state->device_processes)
            is_shown |= recorded->link != LINK_NONE;
        if (!is_shown && !known(rank) && may_equal(device, index) && known(fullness(&focus)))
            VEC_PUSH(&list, focus);
    }
    VEC_SORT(&list, compare_fullness);
    return list;
}

const char *align_inference_subject(struct focus focus)
{
    return focus_device_process(focus) ? focus_device_process(focus)->subject : NULL;
}
