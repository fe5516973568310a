/* What to do about an OOM. */
#include <string.h>

#include "analysis/findings/findings.h"
#include "analysis/predict/remedy.h"
#include "base/text.h"
#include "report/findings/post_mortem.h"

static bool message_says(const struct post_mortem *post_mortem, const char *words)
{
    const struct oom_message *message = post_mortem->failure->message;

    return message && message->text && strstr(message->text, words);
}

static bool has_finding(const struct post_mortem *post_mortem, enum finding_kind kind)
{
    return post_mortem->allocator->trace &&
           digest_finding(&post_mortem->allocator->trace->digest, kind);
}

static int64_t category_bytes(const struct moment *moment, enum category category)
{
    return larger(moment->category_bytes[category], 0);
}

static const char *advise_less_live(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct moment *moment = post_mortem_moment(post_mortem);
    int64_t capacity_bytes = failure->facts.capacity_bytes;

    if (known(capacity_bytes) && failure->facts.request_bytes > capacity_bytes)
        return "That one tensor is larger than the GPU: check its shape for a stray broadcast, or "
               "compute it in chunks.";
    if (!known(capacity_bytes) && failure->facts.request_bytes > failure->verdict.most_limit_bytes)
        return "That one tensor is larger than all that was open to PyTorch: check its shape for a "
               "stray broadcast, and see in nvidia-smi who else holds the GPU.";
    /* How much a leak had taken before a partial history is not known. */
    if (failure->facts.maturity == MATURITY_LEAKING ||
        (post_mortem->allocator->history == HISTORY_PARTIAL &&
         has_finding(post_mortem, FINDING_LEAK)))
        return "Mend the leak first.";
    if (has_finding(post_mortem, FINDING_UNUSED_GRAPH))
        return "First run evaluation under torch.no_grad().";
    if (!moment)
        return "Lower the batch size or sequence length, checkpoint activations or use mixed "
               "precision.";
    int64_t model_bytes = category_bytes(moment, CATEGORY_PARAMETERS) +
                          category_bytes(moment, CATEGORY_GRADIENTS) +
                          category_bytes(moment, CATEGORY_OPTIMIZER_STATE);
    if (model_bytes * 4 > failure->verdict.need_bytes * 3)
        return "Most of it is the model's own state, which a smaller batch will not shrink: shard "
               "it (FSDP, ZeRO), or keep the weights or the optimizer's state in fewer bits.";
    if (category_bytes(moment, CATEGORY_KV_CACHE) > category_bytes(moment, CATEGORY_ACTIVATIONS))
        return "Decode fewer or shorter sequences at once, or quantize the KV cache.";
    return "Lower the batch size (and accumulate gradients), or checkpoint activations. "
           "`gpumem-analyze fit` finds the largest batch from two small runs.";
}

static const char *conf_in_use(const struct post_mortem *post_mortem)
{
    const struct trace *trace = post_mortem->allocator->trace;

    if (trace && snapshot_allocator_conf(trace->snapshot))
        return snapshot_allocator_conf(trace->snapshot);
    VEC_EACH (const struct source, source, &post_mortem->subject->run.sources)
        VEC_EACH (const struct property, property, &source->log.properties)
            if (same_string(property->key, "allocator_conf") && property->value)
                return property->value;
    return "";
}

static const char *conf_variable(const struct post_mortem *post_mortem)
{
    return message_says(post_mortem, "HIP ") ? "PYTORCH_HIP_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF";
}

/* Without a trace there is nothing to simulate, and the advice is what usually works. */
static const char *advise_untested_setting(const struct post_mortem *post_mortem)
{
    const char *variable = conf_variable(post_mortem);
    const char *in_use = conf_in_use(post_mortem);
    struct arena arena = {0};

    if (strstr(in_use, EXPANDABLE_CONF))
        return result_printf(post_mortem->result, "Expandable segments are on already. %s",
                             advise_less_live(post_mortem));
    if (message_says(post_mortem, "already allocated"))
        return result_printf(post_mortem->result,
                             "Try %s=max_split_size_mb:128, or from PyTorch 2.1 on " EXPANDABLE_CONF
                             ". Failing that, lower the batch size.",
                             variable);
    const char *advice =
        result_printf(post_mortem->result, "Try %s=%s. Failing that, lower the batch size.",
                      variable, conf_replace_placement(&arena, in_use, EXPANDABLE_CONF));
    arena_release(&arena);
    return advice;
}

static const char *advise_setting(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct oom *oom = failure->oom;

    if (!oom || !oom->remedy_conf)
        return advise_untested_setting(post_mortem);
    if (oom->remedy_bytes > failure->verdict.most_limit_bytes)
        return result_printf(post_mortem->result,
                             "No allocator setting gets past it in simulation. %s",
                             advise_less_live(post_mortem));
    return result_printf(
        post_mortem->result,
        "Set PYTORCH_CUDA_ALLOC_CONF=%s. In simulation that gets past this request within "
        "%s; what the job would ask for next was not recorded.",
        oom->remedy_conf, SIZE_TEXT(oom->remedy_bytes));
}

static const char *advise_without_cause(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;

    if (failure->oom && failure->verdict.bound == BOUND_UNSTATED_CAP && !failure->message)
        return result_printf(post_mortem->result,
                             "%s Add the job's log, whose error message states the cap.",
                             advise_setting(post_mortem));
    if (failure->verdict.bound == BOUND_UNSTATED_CAP)
        return "Look for set_per_process_memory_fraction() in the job, and raise it.";
    if (!known(failure->facts.request_bytes) && failure->message->in_allocator <= 0)
        return "See in nvidia-smi who holds the GPU. If it is this job's own cache, call "
               "torch.cuda.empty_cache() before that step.";
    return "Give the whole message, if there is more of it. A smaller batch is the usual cure.";
}

static const char *advise_for_live(const struct post_mortem *post_mortem)
{
    const struct oom_facts *facts = &post_mortem->failure->facts;
    const struct verdict *verdict = &post_mortem->failure->verdict;
    const char *advice = advise_less_live(post_mortem);

    if (facts->maturity == MATURITY_LEAKING)
        return advice;
    if (verdict->bound != BOUND_DEVICE && facts->free_bytes >= facts->request_bytes)
        return result_printf(
            post_mortem->result,
            "The GPU had %s free: raise set_per_process_memory_fraction(), if you may. %s",
            SIZE_TEXT(facts->free_bytes), advice);
    if (facts->maturity == MATURITY_UNKNOWN && verdict->need_bytes <= verdict->most_limit_bytes &&
        !message_says(post_mortem, "already allocated") &&
        !strstr(conf_in_use(post_mortem), EXPANDABLE_CONF))
        return result_printf(post_mortem->result,
                             "%s If the job had been running for a while, %s=" EXPANDABLE_CONF
                             " may just do.",
                             advice, conf_variable(post_mortem));
    return advice;
}

const char *post_mortem_advice(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct verdict *verdict = &failure->verdict;

    switch (verdict->cause) {
    case CAUSE_LIVE:
        return advise_for_live(post_mortem);
    case CAUSE_FRAGMENTATION:
        return advise_setting(post_mortem);
    case CAUSE_OUTSIDE:
        if (failure->facts.other_processes_bytes > verdict->outside_bytes / 2)
            return "Stop the other processes, or pick a free GPU with CUDA_VISIBLE_DEVICES.";
        return "Find its holder with nvidia-smi: another process, or a library in this one with a "
               "pool of its own (CuPy, JAX, TensorFlow, NCCL).";
    default:
        return advise_without_cause(post_mortem);
    }
}
