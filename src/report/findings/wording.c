/* The words of every finding, as templates over its figures (see template.h). The first row that
 * has the finding's kind, and its variant or none, applies. */
#include "report/findings/findings.h"
#include "report/findings/template.h"

#define RECORD "`gpumem-analyze record -o run/ -- python train.py`"
#define RECORD_ALL                                                                                 \
    "Call torch.cuda.memory._record_memory_history() before the model is built, with no "          \
    "max_entries, or run the job under `gpumem-analyze record`."
#define SURVIVED                                                                                   \
    "The job carried on after {count} failed [{count=1}request|requests], of up to {bytes}[ at "   \
    "{line}]."
#define LEAK                                                                                       \
    "Live memory grows by {bytes} a step: [{other_stacks=0}made at {line}|{line_bytes} of it at "  \
    "{line}, the rest from {other_stacks} other [{other_stacks=1}stack|stacks]]. Steps "           \
    "{first_step} to {last_step} left {total_bytes} that was never freed."
#define GRAPH                                                                                      \
    "[{passes=1}A forward pass kept|{passes} forward passes each kept up to] {kept_bytes} of "     \
    "activations for a backward pass that never came. The largest block is from {line}."
#define NO_GRAD                                                                                    \
    "Run evaluation under `with torch.no_grad():`; model.eval() alone still builds the graph."
#define CACHE                                                                                      \
    "PyTorch reserved {reserved_bytes} but never had more than {allocated_bytes} allocated"
#define SET_CONF                                                                                   \
    "Set PYTORCH_CUDA_ALLOC_CONF={conf} to save about {saving_bytes} (estimated: {conf_bytes} "    \
    "reserved)."
#define STOP_OTHERS                                                                                \
    "Stop what is not needed (`nvidia-smi` lists it), or choose a free GPU with "                  \
    "CUDA_VISIBLE_DEVICES."
#define LARGEST_OTHER "pid {pid}[ ({program})]"
#define UNEVEN(what)                                                                               \
    "The load is uneven: {fullest} peaks at {fullest_bytes}" what                                  \
    ", against {median_bytes} for [{count=2}the other|the median].",                               \
        "In one job the fullest GPU sets the batch size: look for what only it does, such as "     \
        "gathering outputs, evaluating, or holding more layers."
#define HIGHER_PEAK                                                                                \
    "[{by_message=1}The OOM message|A memory_summary()] shows {printed_bytes} of tensors, but "    \
    "{file} never more than {recorded_bytes}: the snapshot misses that part of the job, or is of " \
    "another job.",                                                                                \
        RECORD " records all of the job, and dumps at an OOM."
#define CONTRADICTION                                                                              \
    "the trace does not lead to the final segments ([{reason=segments}its segment events differ "  \
    "from them|{reason=stray_blocks}some blocks lie in no segment|some blocks that it never "      \
    "frees are not in them]), so the file was edited or recorded with skip_actions"
#define LOG_PROCESSES                                                                              \
    "Also log `nvidia-smi --query-compute-apps=timestamp,gpu_uuid,pid,used_memory --format=csv "   \
    "-lms 200`."

static const struct wording {
    enum finding_kind kind;
    const char *variant, *message, *advice;
} wordings[] = {
    {FINDING_OOM_SURVIVED, "traced", SURVIVED,
     "cuDNN catches these and falls back on slower algorithms, and each empties the cache. The job "
     "is at its limit: a slightly smaller batch may run faster."},
    {FINDING_OOM_SURVIVED, "logged", SURVIVED,
     "The job is at its limit: lower the batch size a little, unless it searches for one on "
     "purpose."},
    {FINDING_LEAK, "replaced", LEAK,
     "Each step replaces a tensor with a larger one, as torch.cat() does. Collect the pieces in a "
     "list with .cpu(), and join them once."},
    {FINDING_LEAK, "outputs", LEAK,
     "Something keeps each step's outputs, or their graph. Store loss.item() or "
     "tensor.detach().cpu() in place of the tensor."},
    {FINDING_LEAK, "kept", LEAK,
     "Find the list, dict or closure that keeps these tensors. Drop them, or move them off the GPU "
     "with .cpu()."},
    {FINDING_UNUSED_GRAPH, "piling_up", GRAPH,
     NO_GRAD
     " {open_graphs} graphs ({open_bytes}) were never freed: add up loss.item(), not the loss."},
    {FINDING_UNUSED_GRAPH, "open", GRAPH,
     NO_GRAD " Ignore this if the snapshot was taken just before backward."},
    {FINDING_UNUSED_GRAPH, "dropped", GRAPH, NO_GRAD},
    {FINDING_GRADIENTS_HELD, NULL,
     "{bytes} of gradients that the optimizer had already used are still live at the peak, before "
     "the next backward pass.",
     "Call optimizer.zero_grad(set_to_none=True) right after optimizer.step(). The peak should "
     "fall by about {saving_bytes}."},
    {FINDING_CACHE, "whole", CACHE ": its cache holds blocks that later requests do not fit.",
     "[" SET_CONF
     "|No other allocator setting saves much. PyTorch frees what it can when the GPU fills; to "
     "leave room for others, call torch.cuda.set_per_process_memory_fraction().]"},
    {FINDING_CACHE, "partial", CACHE " in the recorded part.",
     "[" SET_CONF "|The cache grew before the recording began. Record from the job's start, and "
     "`gpumem-analyze whatif` finds the setting that avoids it.]"},
    {FINDING_CACHE, "counters",
     "PyTorch reserved up to {reserved_bytes}, but its tensors never took more than "
     "{allocated_bytes}.",
     "If memory is short, and it is not set yet, try "
     "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."},
    {FINDING_OTHER_PROCESSES, "estimated", "{bytes} of {gpu} was in use without this job.",
     STOP_OTHERS},
    {FINDING_OTHER_PROCESSES, "listed",
     "[{count=1}Another process, " LARGEST_OTHER
     ", holds {bytes} of the GPU|{count} other processes hold {bytes} of the GPU; the largest "
     "is " LARGEST_OTHER ", with {largest_bytes}].",
     STOP_OTHERS},
    {FINDING_OTHER_PROCESSES, "unlisted",
     "{bytes} of {gpu} belongs to no listed process: to another container, a desktop, or a job "
     "that did not end cleanly.",
     "On the host, `sudo fuser -v /dev/nvidia*` names every process that has the GPU open."},
    {FINDING_OTHER_PROCESSES, "unexplained",
     "{bytes} of the GPU is not PyTorch's in this process, which is more than a CUDA context "
     "takes.",
     "Run `nvidia-smi` beside the job: it shows whether another process holds it."},
    {FINDING_FOREIGN, "measured",
     "Other libraries in this process hold {bytes}, which PyTorch neither counts nor can reuse.",
     "Look for a second GPU library (CuPy, TensorFlow, JAX, DALI) and limit its pool, or for NCCL "
     "groups that are not needed."},
    {FINDING_FOREIGN, "with_context",
     "The process holds {bytes} outside PyTorch, which is more than a CUDA context takes.",
     "Look for a second GPU library (CuPy, TensorFlow, JAX, DALI) or many NCCL groups. " RECORD
     " measures their share."},
    {FINDING_STRAY_CONTEXT, NULL,
     "On {gpu}, {holder} holds {holder_bytes} although it works on another GPU.[{count=1}| There "
     "are {count} such cases, with {bytes} in all.]",
     "Call `torch.cuda.set_device(local_rank)` before any other CUDA call, and give `torch.load` a "
     "map_location."},
    {FINDING_IMBALANCE, "tensors", UNEVEN(" of tensors")},
    {FINDING_IMBALANCE, "gpus", UNEVEN("")},
    {FINDING_DISAGREEMENT, "final_state",
     "The snapshot's history and its final state disagree: " CONTRADICTION ".",
     "Trust the figures at the end more than the peaks. If the history was recorded with "
     "skip_actions, or the file was edited, record it again."},
    {FINDING_DISAGREEMENT, "ledger",
     "The figures disagree by {bytes}: [{reason=allocated_above_reserved}more memory is recorded "
     "as allocated than as reserved|{reason=job_above_samples}nvidia-smi never shows as much "
     "memory as the job held by its own records|{reason=processes_above_gpu}nvidia-smi's processes "
     "add up to more than its figure for the GPU|the parts that the OOM message names add up to "
     "more than its whole, as when Windows moves GPU memory to the host]. The ledger leaves out "
     "what does not add up.",
     "[{files=1}Go by the rows that are measured. If the file was edited, give the original.|Check "
     "that all files are of one job and one GPU; `--table=alignment` shows how they were joined.]"},
    {FINDING_DISAGREEMENT, "no_gpu_fits",
     "{log} covers the time of {file}, but no GPU in it shows the memory that the job held.",
     "Check that the log is of the job's host and GPU. If its clock is wrong, give --clock-shift."},
    {FINDING_DISAGREEMENT, "far_clock",
     "By its times, {log} was not written during the job, but it shows the same changes in memory: "
     "its clock is wrong, or it is of another run.",
     "If it is of another run, leave nvidia-smi's logs out with `--clock-shift=none`."},
    {FINDING_DISAGREEMENT, "higher_peak", HIGHER_PEAK},
    {FINDING_PARTIAL_HISTORY, "higher_peak", HIGHER_PEAK},
    {FINDING_PARTIAL_HISTORY, "none",
     "The snapshot has no history: it shows what was live at the dump, which may be far less than "
     "at the peak.",
     RECORD_ALL},
    {FINDING_PARTIAL_HISTORY, "partial",
     "[{gaps=0}The history started late or wrapped, with {bytes} already live|Events are missing "
     "between the dumps, in {gaps} [{gaps=1}place|places]]. Peaks are those of the recorded part; "
     "the job's own may have been higher.",
     RECORD_ALL},
    {FINDING_INCOMPLETE_LEDGER, "unjoined",
     "[{aspect=clock}{subject} is not on the job's clock: {evidence}|{aspect=gpu}No GPU that "
     "nvidia-smi shows fits the job, so the ledger leaves those figures out|No process that "
     "nvidia-smi lists fits the job, so its share of the GPU is estimated].",
     "If they are of one job, say so with `{flag}`[{aspect=clock} or `--utc-offset=ZONE`]."},
    {FINDING_INCOMPLETE_LEDGER, "unjoined_cupti",
     "CUPTI's records in {log} are not joined to {file}, so other libraries are not told from the "
     "CUDA context.",
     "Check that both are of one process; " RECORD " makes them together."},
    {FINDING_INCOMPLETE_LEDGER, "gap",
     "The nearest sample in {log} is {gap_ns} [{is_before=1}before|after] this moment, so "
     "[{figure=gpu}the GPU's own figure is left out|what lay outside PyTorch is estimated].",
     "Log for as long as the job runs; `timeline` shows which times the logs cover."},
    {FINDING_INCOMPLETE_LEDGER, "no_source",
     "They have no snapshot, no reading of nvidia-smi's and no CUPTI record.",
     "If `record` made them, its warnings say why."},
    {FINDING_INCOMPLETE_LEDGER, "only_nvidia_smi",
     "nvidia-smi cannot tell tensors from PyTorch's cache and the CUDA context; a snapshot can.",
     RECORD " records one."},
    {FINDING_INCOMPLETE_LEDGER, "no_lines",
     "Only a snapshot shows which lines hold the tensors, and what is in the cache.",
     RECORD " records one."},
    {FINDING_INCOMPLETE_LEDGER, "no_snapshot",
     "Only a snapshot shows what the tensors are and which lines made them.",
     RECORD " records one."},
    {FINDING_INCOMPLETE_LEDGER, "no_nvidia_smi",
     "nvidia-smi shows more than this: the CUDA context and other processes are not in these "
     "files.",
     RECORD " logs them beside the job."},
    {FINDING_INCOMPLETE_LEDGER, "share_estimated",
     "No log lists the processes, so this one's share is estimated from the GPU's level without "
     "it.",
     LOG_PROCESSES},
    {FINDING_INCOMPLETE_LEDGER, "share_unknown",
     "No log lists the processes, so this one's share is not known.", LOG_PROCESSES},
    {FINDING_INCOMPLETE_LEDGER, "no_gpu_figure",
     "No log has the GPU's own figure, only those of its processes.",
     "Also log `nvidia-smi --query-gpu=timestamp,uuid,memory.used,memory.total --format=csv -lms "
     "200`."},
};

static const char *filled(const char *template, const char *ending, const struct finding *finding,
                          struct result *result)
{
    struct text text = {0};

    template_fill(template, finding, &text);
    template_fill(ending, finding, &text);
    const char *words = result_printf(result, "%s", text_string(&text));
    text_release(&text);
    return words;
}

struct finding_words finding_words(const struct finding *finding, struct result *result)
{
    for (const struct wording *row = wordings; row < wordings + COUNT_OF(wordings); row++)
        if (row->kind == finding->kind &&
            (!row->variant || same_string(row->variant, finding->variant)))
            return (struct finding_words){
                filled(row->message, "[ Likewise on {likewise} other ranks or devices.]", finding,
                       result),
                filled(row->advice, "", finding, result)};
    /* Only a damaged store has a variant that no detector makes. */
    return (struct finding_words){detectors[finding->kind].name, NULL};
}

const char *contradiction_words(const struct digest *digest, struct result *result)
{
    return filled(CONTRADICTION, "",
                  &(struct finding){.figures = FIGURES(NAME("reason", digest->contradiction))},
                  result);
}
