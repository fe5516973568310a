/* What is wrong that no one trace shows: memory held by others, contexts in the wrong place, and
 * uneven ranks. */
#include "analysis/findings/inquiry.h"
#include "analysis/findings/spread.h"
#include "base/text.h"

#define WORTH_TELLING_BYTES GIB

/* A tenth of what is in use, and either a lot in itself or a twentieth of the GPU. */
static bool is_much(const struct ledger *ledger, int64_t bytes, int64_t whole)
{
    return bytes >= whole / 10 && (bytes >= WORTH_TELLING_BYTES ||
                                   (ledger->total_bytes > 0 && bytes >= ledger->total_bytes / 20 &&
                                    bytes >= WORTH_TELLING_BYTES / 4));
}

static const char *describe_others(const struct inquiry *inquiry, int64_t bytes)
{
    const struct ledger *ledger = inquiry->ledger;
    const char *program = ledger->largest_other_program;

    if (ledger->other_count <= 0)
        return arena_printf(inquiry->arena, "%s of %s was in use without this job.",
                            SIZE_TEXT(bytes), ledger->gpu);
    const char *who = arena_printf(inquiry->arena, "pid %lld%s%s%s",
                                   (long long)ledger->largest_other_pid, program ? " (" : "",
                                   program ? ledger_program_name(program) : "", program ? ")" : "");
    if (ledger->other_count == 1)
        return arena_printf(inquiry->arena, "Another process, %s, holds %s of the GPU.", who,
                            SIZE_TEXT(bytes));
    return arena_printf(inquiry->arena,
                        "%lld other processes hold %s of the GPU; the largest is %s, with %s.",
                        (long long)ledger->other_count, SIZE_TEXT(bytes), who,
                        SIZE_TEXT(ledger->largest_other_bytes));
}

static void find_other_processes(const struct inquiry *inquiry)
{
    const struct ledger *ledger = inquiry->ledger;
    int64_t others = ledger_bytes(ledger, ITEM_OTHER_PROCESSES),
            unlisted = ledger_bytes(ledger, ITEM_UNLISTED);
    int64_t whole = larger(ledger_bytes(ledger, ITEM_GPU_USED),
                           known_sum(ledger_bytes(ledger, ITEM_PROCESS), others));
    int64_t unexplained = ledger_bytes(ledger, ITEM_UNEXPLAINED);

    if (inquiry->device_process && is_much(ledger, others, whole))
        inquiry_report(inquiry, inquiry->device_process, "other_processes", others,
                       describe_others(inquiry, others),
                       "Stop what is not needed (`nvidia-smi` lists it), or choose a free GPU with "
                       "CUDA_VISIBLE_DEVICES.");
    else if (unlisted >= WORTH_TELLING_BYTES && is_much(ledger, unlisted, whole))
        inquiry_report(
            inquiry, inquiry->device_process, "other_processes", unlisted,
            arena_printf(inquiry->arena,
                         "%s of %s belongs to no listed process: to another container, a desktop, "
                         "or a job that did not end cleanly.",
                         SIZE_TEXT(unlisted), ledger->gpu),
            "On the host, `sudo fuser -v /dev/nvidia*` names every process that has the GPU open.");
    else if (unexplained >= 2 * LARGE_CONTEXT_BYTES && is_much(ledger, unexplained, whole))
        inquiry_report(
            inquiry, inquiry->device_process, "other_processes", unexplained,
            arena_printf(inquiry->arena,
                         "%s of the GPU is not PyTorch's in this process, which is more than a "
                         "CUDA context takes.",
                         SIZE_TEXT(unexplained)),
            "Run `nvidia-smi` beside the job: it shows whether another process holds it.");
}

static void find_foreign(const struct inquiry *inquiry)
{
    const struct ledger *ledger = inquiry->ledger;
    int64_t foreign = ledger_bytes(ledger, ITEM_FOREIGN),
            outside = ledger_bytes(ledger, ITEM_OUTSIDE_ALLOCATOR);
    int64_t whole = known_sum(ledger_bytes(ledger, ITEM_RESERVED), larger(foreign, outside));

    if (!known(whole))
        return;
    if (foreign >= WORTH_TELLING_BYTES && is_much(ledger, foreign, whole))
        inquiry_report(
            inquiry, inquiry->device_process, "foreign", foreign,
            arena_printf(inquiry->arena,
                         "Other libraries in this process hold %s, which PyTorch neither counts "
                         "nor can reuse.",
                         SIZE_TEXT(foreign)),
            "Look for a second GPU library (CuPy, TensorFlow, JAX, DALI) and limit its pool, or "
            "for NCCL groups that are not needed.");
    else if (!known(foreign) && outside >= 2 * WORTH_TELLING_BYTES &&
             is_much(ledger, outside, whole))
        inquiry_report(
            inquiry, inquiry->device_process, "foreign", outside,
            arena_printf(
                inquiry->arena,
                "The process holds %s outside PyTorch, which is more than a CUDA context takes.",
                SIZE_TEXT(outside)),
            "Look for a second GPU library (CuPy, TensorFlow, JAX, DALI) or many NCCL "
            "groups. " RECORD_COMMAND " measures their share.");
}

/* A process that holds more on another GPU, beside one that holds more here. */
static bool is_visitor(const struct smi_process *smi_process, struct map *most_of_process,
                       int64_t most_here)
{
    int64_t bytes = smi_process->used.peak_bytes;

    return bytes >= SMALLEST_CONTEXT_BYTES && !same_string(smi_process->type, "G") &&
           *map_at(most_of_process, (uintptr_t)smi_process->process, 0) > bytes &&
           (smi_process->device_process
                ? smi_process->device_process->held.peak_bytes < SMALLEST_CONTEXT_BYTES / 4
                : smi_process->process->snapshot || most_here >= 2 * bytes);
}

/* One visitor may be a job that is spread over GPUs, unless it has no more than a context here.
 * Several are ranks that each loaded something onto the first GPU. */
static bool is_stray(const struct smi_process *visitor, struct map *most_of_process,
                     size_t visitors)
{
    int64_t bytes = visitor->used.peak_bytes;
    int64_t most = *map_at(most_of_process, (uintptr_t)visitor->process, 0);

    return visitors > 1 ||
           (bytes <= LARGE_CONTEXT_BYTES && most >= bytes + larger(bytes, LARGE_CONTEXT_BYTES / 3));
}

static void find_stray_contexts(const struct inquiry *inquiry)
{
    const struct align_state *state = inquiry->alignment->state;
    struct map most_of_process = {0};
    const struct smi_process *example = NULL;
    int64_t bytes = 0, count = 0;

    VEC_EACH (struct gpu *const, gpu, &state->gpus)
        VEC_EACH (struct smi_process *const, smi_process, &(*gpu)->smi_processes) {
            int64_t *most = map_at(&most_of_process, (uintptr_t)(*smi_process)->process, 0);
            *most = larger(*most, (*smi_process)->used.peak_bytes);
        }
    VEC_EACH (struct gpu *const, gpu, &state->gpus) {
        int64_t most_here = 0;
        size_t visitors = 0;
        VEC_EACH (struct smi_process *const, smi_process, &(*gpu)->smi_processes)
            most_here = larger(most_here, (*smi_process)->used.peak_bytes);
        VEC_EACH (struct smi_process *const, smi_process, &(*gpu)->smi_processes)
            visitors += is_visitor(*smi_process, &most_of_process, most_here);
        VEC_EACH (struct smi_process *const, each, &(*gpu)->smi_processes) {
            const struct smi_process *smi_process = *each;
            if (!is_visitor(smi_process, &most_of_process, most_here) ||
                !is_stray(smi_process, &most_of_process, visitors))
                continue;
            example = example ? example : smi_process;
            bytes += smi_process->used.peak_bytes;
            count++;
        }
    }
    map_release(&most_of_process);
    if (!example)
        return;
    const char *more =
        count == 1 ? ""
                   : arena_printf(inquiry->arena, " There are %lld such cases, with %s in all.",
                                  (long long)count, SIZE_TEXT(bytes));
    inquiry_report(inquiry, NULL, "stray_context", bytes,
                   arena_printf(inquiry->arena,
                                "On %s, %s holds %s although it works on another GPU.%s",
                                example->gpu->row.gpu, example->process->name,
                                SIZE_TEXT(example->used.peak_bytes), more),
                   "Call `torch.cuda.set_device(local_rank)` before any other CUDA call, and give "
                   "`torch.load` a map_location.");
}

struct load {
    const char *name;
    int64_t bytes;
};

typedef VEC(struct load) load_list;

static bool find_imbalance_among(const struct inquiry *inquiry, const load_list *loads,
                                 const char *what)
{
    const struct load *fullest = loads->items;

    if (!fullest || loads->count < 2)
        return false;
    int64_t *figures = xcalloc(loads->count, sizeof *figures);

    for (size_t i = 0; i < loads->count; i++) {
        figures[i] = loads->items[i].bytes;
        fullest = figures[i] > fullest->bytes ? &loads->items[i] : fullest;
    }
    struct spread spread = spread_of(figures, loads->count);
    free(figures);
    int64_t gap = spread.highest - spread.median;
    if (gap >= WORTH_TELLING_BYTES && gap >= spread.median / 4)
        inquiry_report(
            inquiry, NULL, "imbalance", gap,
            arena_printf(inquiry->arena, "The load is uneven: %s peaks at %s%s, against %s for %s.",
                         fullest->name, SIZE_TEXT(spread.highest), what, SIZE_TEXT(spread.median),
                         spread.count == 2 ? "the other" : "the median"),
            "In one job the fullest GPU sets the batch size: look for what only it does, such as "
            "gathering outputs, evaluating, or holding more layers.");
    return true;
}

static void find_imbalance(const struct inquiry *inquiry)
{
    const struct alignment *alignment = inquiry->alignment;
    load_list loads = {0};

    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        int64_t bytes = larger(allocator->peak.allocated, allocator->end.allocated);
        bool is_alone =
            alignment->allocators.items[0].process == VEC_LAST(&alignment->allocators)->process;
        bool shares_process = (allocator > alignment->allocators.items &&
                               allocator[-1].process == allocator->process) ||
                              (allocator < VEC_LAST(&alignment->allocators) &&
                               allocator[1].process == allocator->process);
        if (bytes >= SMALLEST_CONTEXT_BYTES)
            VEC_PUSH(&loads, (struct load){!shares_process
                                               ? allocator->process
                                               : arena_printf(inquiry->arena, "cuda:%lld%s%s",
                                                              (long long)allocator->device,
                                                              is_alone ? "" : " of ",
                                                              is_alone ? "" : allocator->process),
                                           bytes});
    }
    if (!find_imbalance_among(inquiry, &loads, " of tensors") && !alignment->allocators.count) {
        VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
            if (gpu->peak_used_bytes > LARGE_CONTEXT_BYTES)
                VEC_PUSH(&loads, (struct load){gpu->gpu, gpu->peak_used_bytes});
        find_imbalance_among(inquiry, &loads, "");
    }
    VEC_RELEASE(&loads);
}

/* With a trace, diagnosis knows better; and after an OOM, it has said so. */
static void find_cache(const struct inquiry *inquiry)
{
    const struct allocator *allocator = inquiry->ledger->focus.allocator;

    if (!allocator || allocator->trace || allocator->messages.count)
        return;
    int64_t spare = known_difference(allocator->peak.reserved, allocator->peak.allocated);
    if (spare >= WORTH_TELLING_BYTES && spare >= allocator->peak.allocated / 2)
        inquiry_report(
            inquiry, inquiry->device_process, "cache", spare,
            arena_printf(inquiry->arena,
                         "PyTorch reserved up to %s, but its tensors never took more than %s.",
                         SIZE_TEXT(allocator->peak.reserved), SIZE_TEXT(allocator->peak.allocated)),
            "If memory is short, and it is not set yet, try "
            "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.");
}

void ledger_add_findings(const struct alignment *alignment, const struct ledger *ledger,
                         struct arena *arena, finding_list *findings)
{
    struct inquiry inquiry = {alignment, ledger, focus_device_process(ledger->focus), arena,
                              findings};

    find_other_processes(&inquiry);
    find_foreign(&inquiry);
    find_cache(&inquiry);
    find_stray_contexts(&inquiry);
    find_imbalance(&inquiry);
    inquiry_check_sources(&inquiry);
}
