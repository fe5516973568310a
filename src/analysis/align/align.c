/* Runs the stages of the join, and lists what they found. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "analysis/ledger/surroundings.h"
#include "base/text.h"

static const char *gpu_name_of(struct arena *arena, const struct device_process *device_process)
{
    if (device_process->gpu)
        return device_process->gpu->row.gpu;
    return arena_printf(arena, "cuda:%lld", (long long)larger(device_process->allocator.device, 0));
}

/* At its OOM if it had one, else at its peak. */
static struct moment telling_moment(const struct alignment *alignment,
                                    const struct allocator *allocator)
{
    struct moment moment = moment_missing();
    struct error ignored;

    if (allocator->trace) {
        const struct moment *moments = allocator->trace->digest.moments;
        return moments[known(moments[MOMENT_OOM].event)    ? MOMENT_OOM
                       : known(moments[MOMENT_PEAK].event) ? MOMENT_PEAK
                                                           : MOMENT_END];
    }
    align_moment(alignment, allocator,
                 (struct when){allocator->messages.count ? WHEN_OOM : WHEN_PEAK, 0}, &moment,
                 &ignored);
    return moment;
}

static void describe_allocator(const struct alignment *alignment,
                               struct device_process *device_process)
{
    struct allocator *allocator = &device_process->allocator;
    struct moment moment = telling_moment(alignment, allocator);
    struct surroundings around =
        surroundings_of(device_process, moment_time_ns(device_process, &moment));

    allocator->outside_allocator_bytes = around.outside.bytes;
    allocator->other_processes_bytes = known_sum(around.others.bytes, around.peer_bytes);
    if (!device_process->gpu)
        return;
    allocator->peak_gpu_used_bytes = device_process->gpu->row.peak_used_bytes;
    if (!known(allocator->gpu_total_bytes))
        allocator->gpu_total_bytes = device_process->gpu->row.total_bytes;
}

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
                        const struct gpu *gpu, const char *gpu_name,
                        const struct smi_process *smi_process,
                        const struct device_process *device_process)
{
    VEC_PUSH(&alignment->processes,
             (struct process_row){.process = process->name,
                                  .host = process->host || !gpu ? process->host : gpu->row.host,
                                  .name = smi_process ? smi_process->name : NULL,
                                  .gpu = gpu_name,
                                  .pid = smi_process ? smi_process->pid : process->pid,
                                  .rank = process->rank,
                                  .samples = smi_process ? smi_process->used.samples : 0,
                                  .peak_used_bytes =
                                      smi_process ? smi_process->used.peak_bytes : NO_VALUE,
                                  .peak_cuda_bytes = device_process && device_process->cuda
                                                         ? device_process->cuda->total.peak_bytes
                                                         : NO_VALUE,
                                  .peak_pinned_bytes = process->peak_pinned_bytes,
                                  .peak_managed_bytes = process->peak_managed_bytes,
                                  .device_process = device_process});
}

static void publish(struct alignment *alignment)
{
    const struct align_state *state = alignment->state;
    int64_t start_ns = state_clock_start(state, RUN_CLOCK);

    alignment->start_us = known(start_ns) ? start_ns / MICROSECOND : NO_VALUE;
    VEC_EACH (struct device_process *const, each, &state->device_processes) {
        struct device_process *device_process = *each;
        device_process->allocator.process = device_process->process->name;
        device_process->allocator.rank = device_process->process->rank;
        device_process->allocator.gpu = gpu_name_of(&alignment->arena, device_process);
        if (!device_process->smi_process)
            add_process(alignment, device_process->process, device_process->gpu,
                        device_process->allocator.gpu, NULL, device_process);
        if (device_process->has_allocator) {
            describe_allocator(alignment, device_process);
            VEC_PUSH(&alignment->allocators, device_process->allocator);
        }
    }
    VEC_EACH (struct gpu *const, gpu, &state->gpus) {
        VEC_PUSH(&alignment->gpus, (*gpu)->row);
        VEC_EACH (struct smi_process *const, smi_process, &(*gpu)->smi_processes)
            add_process(alignment, (*smi_process)->process, *gpu, (*gpu)->row.gpu, *smi_process,
                        (*smi_process)->device_process);
    }
    VEC_SORT(&alignment->allocators, compare_allocators);
    VEC_SORT(&alignment->processes, compare_processes);
}

int align_run(const struct run *run, struct alignment *out, struct error *err)
{
    *out = (struct alignment){.run = run, .start_us = NO_VALUE};
    struct align_state *state = out->state = arena_alloc(&out->arena, sizeof *state);
    *state = (struct align_state){out, run, .arena = &out->arena};
    for (size_t i = 0; i < run->sources.count; i++)
        VEC_PUSH(&out->clocks, (struct source_clock){NO_VALUE, NO_VALUE, NULL});
    if (overrides_parse(&run->overrides, &out->arena, &state->overrides, err) < 0)
        return -1;

    channels_gather(state);
    hosts_find(state);
    device_processes_from_snapshots(state);
    cuda_gather(state);
    cuda_join_snapshots(state);
    device_processes_from_logs(state);
    readings_finish(state);
    cuda_add_device_processes(state);
    device_processes_finish(state);
    clocks_place(state);
    gpus_identify(state);
    gpus_fill(state);
    names_give_gpus(state);
    if (match_device_processes(state, err) < 0 || overrides_check_used(&state->overrides, err) < 0)
        return -1;
    hosts_correct_skew(state);
    names_give_processes(state);
    publish(out);
    return 0;
}

void alignment_release(struct alignment *alignment)
{
    if (alignment->state)
        state_release(alignment->state);
    VEC_RELEASE(&alignment->clocks);
    VEC_RELEASE(&alignment->gpus);
    VEC_RELEASE(&alignment->processes);
    VEC_RELEASE(&alignment->allocators);
    VEC_RELEASE(&alignment->inferences);
    arena_release(&alignment->arena);
    *alignment = (struct alignment){0};
}

static int64_t fullness(const struct focus *focus)
{
    return focus->process
               ? focus->process->peak_cuda_bytes
               : larger(focus->gpu->peak_used_bytes, focus->gpu->state->listed.peak_bytes);
}

static int compare_foci(const void *left, const void *right)
{
    const struct focus *a = left, *b = right;

    if (!a->process != !b->process)
        return a->process ? -1 : 1;
    if (fullness(a) != fullness(b))
        return COMPARE(fullness(b), fullness(a));
    return a->process ? COMPARE(a->process, b->process) : COMPARE(a->gpu, b->gpu);
}

focus_list align_other_foci(const struct alignment *alignment, int64_t rank, int64_t device)
{
    focus_list foci = {0};

    VEC_EACH (const struct process_row, process, &alignment->processes)
        if (process->device_process && !process->device_process->has_allocator &&
            (!known(rank) || rank == process->rank) &&
            (!known(device) || device == process->device_process->allocator.device))
            VEC_PUSH(&foci, (struct focus){.process = process});
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus) {
        struct focus focus = {.gpu = gpu};
        int64_t index = known(gpu->index) ? gpu->index : gpu - alignment->gpus.items;
        bool is_shown = false;
        VEC_EACH (struct device_process *const, device_process, &gpu->state->device_processes)
            is_shown |= (*device_process)->link != LINK_NONE;
        if (!is_shown && !known(rank) && may_equal(device, index) && known(fullness(&focus)))
            VEC_PUSH(&foci, focus);
    }
    VEC_SORT(&foci, compare_foci);
    return foci;
}

const char *align_inference_subject(struct focus focus)
{
    return focus_device_process(focus) ? focus_device_process(focus)->subject : NULL;
}

const char *align_main_log(const struct alignment *alignment, struct focus focus)
{
    const struct device_process *device_process = focus_device_process(focus);
    const struct gpu *gpu = device_process ? device_process->gpu
                            : focus.gpu    ? focus.gpu->state
                                           : NULL;
    const struct channel *channel = !gpu             ? NULL
                                    : gpu->used.main ? gpu->used.main
                                                     : gpu->listed.main;

    return channel ? state_source(alignment->state, channel->source)->file : NULL;
}
