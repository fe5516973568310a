#include "report/memory_limit.h"

#include "analysis/findings/failures.h"
#include "report/findings/findings.h"

/* A context with cuBLAS and cuDNN loaded, on the generous side. */
#define ASSUMED_OVERHEAD_BYTES GIB

static int take_off_overhead(int64_t measured_bytes, struct result *result,
                             struct memory_limit *limit, struct error *err)
{
    int64_t overhead_bytes = known(measured_bytes) ? measured_bytes : ASSUMED_OVERHEAD_BYTES;

    if (overhead_bytes >= limit->gpu_bytes)
        return error_set(
            err, "a GPU of %s has no room left after %s for the CUDA context and other libraries",
            SIZE_TEXT(limit->gpu_bytes), SIZE_TEXT(overhead_bytes));
    limit->limits.device_bytes = limit->gpu_bytes - overhead_bytes;
    limit->note = result_printf(
        result, "Of the GPU's %s, %s is set aside for the CUDA context and other libraries, %s.",
        SIZE_TEXT(limit->gpu_bytes), SIZE_TEXT(overhead_bytes),
        known(measured_bytes) ? "as measured"
                              : "by assumption: an nvidia-smi log beside the snapshot measures it");
    return 0;
}

static const char *describe_own_limit(const struct allocator *allocator, struct limits limits,
                                      struct result *result)
{
    int64_t bytes = limits_bytes(limits);
    const char *source = bytes != limits.cap_bytes     ? "what the GPU had left for the allocator"
                         : known(allocator->cap_bytes) ? "the job's memory fraction"
                                                       : "the highest cap that its OOMs allow";

    if (!known(bytes))
        return NULL;
    return result_printf(result, "The limit of %s is the recorded one: %s.", SIZE_TEXT(bytes),
                         source);
}

int memory_limit_resolve(const struct request *request, const struct allocator *allocator,
                         int64_t outside_bytes, struct result *result, struct memory_limit *out,
                         struct error *err)
{
    *out = (struct memory_limit){limits_none, request->limit_bytes || request->gpu_memory_bytes,
                                 request->gpu_memory_bytes ? request->gpu_memory_bytes
                                                           : allocator->gpu_total_bytes,
                                 NULL, NULL};
    if (request->limit_bytes)
        out->limits.cap_bytes = request->limit_bytes;
    if (request->gpu_memory_bytes && take_off_overhead(outside_bytes, result, out, err) < 0)
        return -1;
    if (!out->was_given) {
        out->limits = failures_limits(allocator);
        out->note = describe_own_limit(allocator, out->limits, result);
        out->hint = "--limit or --gpu-memory sets another.";
    }
    return 0;
}

int memory_limit_select(struct subject *subject, const struct selection *selection,
                        const struct allocator **out, struct error *err)
{
    if (subject_select_history(subject, selection, out, err) < 0)
        return -1;
    /* A ring of one entry, PyTorch's old default, holds a history in name only. */
    if ((*out)->history != HISTORY_WHOLE &&
        ((*out)->history != HISTORY_PARTIAL || (*out)->trace->event_count <= 1))
        return error_set(err,
                         "'%s' has no history of requests to replay; call "
                         "torch.cuda.memory._record_memory_history() when the job starts, or run "
                         "it under 'gpumem-analyze record'",
                         subject->run.name);
    /* After a fatal OOM the question is that failure, and nothing is said to fit. */
    if ((*out)->peak_is_lost && failures_last(*out).oom.fatal != 1)
        return error_set(
            err,
            "the history of '%s' reaches %s of tensors and lacks the job's peak of %s; "
            "record that step, with 'gpumem-analyze record' and a larger --max-entries",
            subject->run.name, SIZE_TEXT((*out)->history_peak_bytes),
            SIZE_TEXT((*out)->peak.allocated));
    return 0;
}

const char *verdict_words(const struct estimate *estimate)
{
    static const char *const words[] = {NULL, "OOM", "may fit", "tight", "fits"};

    return words[estimate_verdict(estimate)];
}

void memory_limit_warn_of_faults(const struct trace *trace, struct result *result)
{
    const struct finding *leak = digest_finding(&trace->digest, FINDING_LEAK);

    if (leak)
        result_add_headline(
            result,
            "The job leaks %s, so it will outgrow any limit. These figures hold only "
            "for the steps recorded: mend the leak first.",
            finding_words(leak, "rate", result));
    if (digest_finding(&trace->digest, FINDING_UNUSED_GRAPH))
        result_add_headline(result, "First try torch.no_grad(): a forward pass keeps activations "
                                    "that no backward pass uses.");
}
