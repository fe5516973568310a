/* The findings about OOMs. The figures of a death are all that its advice is chosen by. */
#include <string.h>

#include "analysis/findings/detectors.h"
#include "analysis/predict/remedy.h"
#include "analysis/predict/serving/servers.h"

/* Several times the largest GPU. */
#define IMPOSSIBLE_BYTES (1024 * GIB)
/* A card of up to this size is nearly always the only one in its machine. */
#define LONE_GPU_BYTES (16 * GIB)
/* In less than this, hardly any model is served. */
#define LEAST_SERVER_BYTES (3 * GIB)
/* If XLA's largest buffer is below this, the computation itself fills no GPU. */
#define SMALL_BUFFER_BYTES (32 * MIB)

/* What to shrink first; NULL if no trace shows it. */
static const char *bulk_of(const struct allocator *allocator, const struct failure *failure)
{
    const struct digest *digest = allocator->trace ? &allocator->trace->digest : NULL;
    const int64_t *bytes = failure->moment ? failure->moment->category_bytes : NULL;

    /* How much a leak had taken before a partial history is not known. */
    if (failure->maturity == MATURITY_LEAKING ||
        (digest && digest->history == HISTORY_PARTIAL && digest_finding(digest, FINDING_LEAK)))
        return "leak";
    if (digest && digest_finding(digest, FINDING_UNUSED_GRAPH))
        return "graph";
    if (!bytes)
        return NULL;
    int64_t model_bytes = larger(bytes[CATEGORY_PARAMETERS], 0) +
                          larger(bytes[CATEGORY_GRADIENTS], 0) +
                          larger(bytes[CATEGORY_OPTIMIZER_STATE], 0);
    /* Beyond three quarters, even half the batch would save only an eighth. */
    if (model_bytes * 4 > failure->need_bytes * 3)
        return "model";
    if (bytes[CATEGORY_KV_CACHE] > larger(bytes[CATEGORY_ACTIVATIONS], 0))
        return "kv_cache";
    /* Checkpointing saves only what is kept for a backward pass. */
    return larger(bytes[CATEGORY_ACTIVATIONS], 0) * 10 > failure->need_bytes ? "activations"
                                                                             : "batch";
}

/* Whether expandable segments are on, or could be. */
static const char *expandable_state(const struct clues *clues, const char *in_use)
{
    if (same_string(clues->platform, "windows"))
        return "unsupported";
    if (clues->expandable)
        return clues->expandable;
    return in_use && strstr(in_use, EXPANDABLE_CONF) ? "on" : "off";
}

/* The variable that sets the allocator of that backend. */
static const char *conf_variable_of(const char *backend)
{
    return same_string(backend, "rocm")  ? HIP_CONF_VARIABLE
           : same_string(backend, "xpu") ? "PYTORCH_ALLOC_CONF"
           : same_string(backend, "npu") ? "PYTORCH_NPU_ALLOC_CONF"
                                         : conf_variable(NULL);
}

/* Whether spreading the job over GPUs is advice that its user may be able to follow. */
static bool may_have_peers(const struct alignment *alignment, const struct allocator *allocator,
                           const struct failure *failure)
{
    if (known(allocator->rank) || allocator->device > 0 || alignment->allocators.count > 1)
        return true;
    return !same_string(failure->clues.platform, "windows") &&
           (known(failure->capacity_bytes) ? failure->capacity_bytes > LONE_GPU_BYTES
                                           : allocator->trace || !failure->clues.backend);
}

/* How much less of the GPU a server should take, for a request to find room beside it. */
static int64_t share_to_cut(const struct failure *failure)
{
    enum { LEAST_HUNDREDTHS = 5, SPARE_HUNDREDTHS = 2, MOST_HUNDREDTHS = 40 };
    int64_t lacking_bytes =
        known_difference(failure->oom.request_bytes, failure->oom.device_free_bytes);
    int64_t hundredths =
        failure->capacity_bytes > 0 ? larger(lacking_bytes, 0) * 100 / failure->capacity_bytes : 0;

    return hundredths > MOST_HUNDREDTHS
               ? NO_VALUE
               : larger(hundredths + SPARE_HUNDREDTHS, LEAST_HUNDREDTHS) * (WHOLE_SHARE / 100);
}

/* The figures of the server that failed, if its log is there, and the settings that follow. */
static const struct finding_figure *serving_figures(struct examination *examination)
{
    const struct failure *failure = &examination->failure;
    server_list servers = servers_of(examination->alignment->run, NO_VALUE, NO_VALUE);
    int64_t cut = share_to_cut(failure), share = servers.count ? servers.items[0].share : NO_VALUE;
    int64_t free_bytes = failure->oom.device_free_bytes, gpu_bytes = failure->capacity_bytes;
    bool has_room = gpu_bytes > 0 && free_bytes > larger(gpu_bytes / 20, LEAST_SERVER_BYTES);

    /* llama.cpp states the size of its cache only once it has it. */
    VEC_EACH (struct server, server, &servers)
        if (same_string(failure->clues.place, "cache") && !known(server->cache_bytes) &&
            server->device == examination->allocator->device)
            server->cache_bytes = failure->oom.request_bytes;
    const struct finding_figure *figures = figures_join(
        examination->arena, servers_figures(&servers, examination->arena),
        FIGURES(NUMBER("is_mostly_free", free_bytes > gpu_bytes / 5 * 4), NUMBER("cut_share", cut),
                NUMBER("lower_share", known(cut) && share > cut ? share - cut : NO_VALUE),
                NUMBER("free_share", has_room
                                         ? (free_bytes * 100 / gpu_bytes - 1) * (WHOLE_SHARE / 100)
                                         : NO_VALUE)));
    VEC_RELEASE(&servers);
    return figures;
}

/* The largest of those that XLA lists under its message; else one without figures. */
static struct oom_buffer largest_buffer(const struct failure *failure)
{
    struct oom_buffer largest = {.size_bytes = NO_VALUE};

    if (failure->log)
        VEC_EACH (const struct oom_buffer, buffer, &failure->log->oom_buffers)
            largest = buffer->size_bytes > largest.size_bytes ? *buffer : largest;
    return largest;
}

static void report_failure(struct examination *examination, const struct oom *oom,
                           const char *variant, int64_t bytes, const struct finding_figure *figures)
{
    struct finding *finding = examination_report(examination, variant, bytes, figures);

    finding->event = oom->event;
    finding->time_us = oom->time_us;
}

/* One of the recipes that `plan` expects to fit; else one without changes or figures. */
static struct lead lead_at(const struct allocator *allocator, size_t index)
{
    const lead_list *leads = allocator->trace ? &allocator->trace->digest.leads : NULL;

    return leads && index < leads->count && known(leads->items[index].limit_bytes) &&
                   leads->items[index].fits != 0
               ? leads->items[index]
               : (struct lead){.peak_bytes = NO_VALUE, .fits = NO_VALUE};
}

/* If any allocator died, the ledger is of the first that did. */
void detect_oom(struct examination *examination)
{
    static const char *const bounds[] = {NULL, "device", "cap", "unstated_cap", "none"};
    static const char *const maturities[] = {NULL, "growing", "steady", "leaking"};
    const struct allocator *allocator = examination->allocator;
    const struct failure *failure = &examination->failure;
    const struct oom *oom = &failure->oom;
    const struct clues *clues = &failure->clues;
    size_t deaths = 0;

    if (!oom->fatal)
        return;
    VEC_EACH (const struct allocator, each, &examination->alignment->allocators)
        deaths += ranks_admit(examination->rank, examination->device, each) &&
                  failures_last(each).oom.fatal;
    const char *in_use = run_allocator_conf(examination->alignment->run, allocator->trace);
    int64_t need_bytes = failure->need_bytes, limit_bytes = failure->most_limit_bytes;
    int64_t gpu_bytes = failure->capacity_bytes, others_bytes = failure->other_processes_bytes;
    bool has_percent = failure->bound != BOUND_UNSTATED_CAP && known(need_bytes) &&
                       need_bytes <= limit_bytes && limit_bytes > 0;
    struct lead lead = lead_at(allocator, 0), other = lead_at(allocator, 1);
    struct oom_buffer buffer = largest_buffer(failure);
    const struct finding_figure *figures = FIGURES(
        NAME("lead", lead.changes), NUMBER("lead_bytes", lead.peak_bytes),
        NUMBER("lead_fits", lead.fits), NUMBER("lead_alters", lead.changes_training),
        NAME("other_lead", other.changes), NUMBER("other_lead_bytes", other.peak_bytes),
        NUMBER("other_lead_alters", other.changes_training),
        NUMBER("request_bytes", oom->request_bytes), NUMBER("need_bytes", need_bytes),
        NUMBER("limit_bytes", limit_bytes), NUMBER("least_limit_bytes", failure->least_limit_bytes),
        NAME("bound", bounds[failure->bound]),
        NUMBER("percent", has_percent ? need_bytes * 100 / limit_bytes : NO_VALUE),
        NUMBER("capacity_bytes", gpu_bytes), NUMBER("free_bytes", oom->device_free_bytes),
        NUMBER("used_bytes", known_difference(gpu_bytes, oom->device_free_bytes)),
        NUMBER("live_bytes", oom->active_bytes),
        NUMBER("outside_bytes",
               known(failure->outside_bytes) ? failure->outside_bytes : others_bytes),
        NUMBER("is_impossible", oom->request_bytes >= IMPOSSIBLE_BYTES ||
                                    same_string(failure->form, "impossible_size")),
        NAME("form", failure->form), NAME("program", clues->program), NAME("place", clues->place),
        NAME("platform", clues->platform), NAME("backend", clues->backend),
        NAME("weights", clues->weights),
        NUMBER("has_peers", may_have_peers(examination->alignment, allocator, failure)),
        NUMBER("is_large", gpu_bytes > 0 && oom->request_bytes >= gpu_bytes / 10),
        NUMBER("is_small", known(buffer.size_bytes) &&
                               larger(buffer.size_bytes, oom->request_bytes) < SMALL_BUFFER_BYTES),
        NUMBER("device", larger(allocator->device, 0)), NUMBER("buffer_bytes", buffer.size_bytes),
        NAME("buffer_shape", buffer.shape), NAME("buffer_line", buffer.where),
        NAME("holder", others_bytes > larger(failure->outside_bytes / 2, 0) ? "processes" : NULL),
        NAME("maturity", maturities[failure->maturity]), NAME("bulk", bulk_of(allocator, failure)),
        NAME("line", oom->line), NUMBER("deaths", deaths),
        NUMBER("has_trace", allocator->trace != NULL),
        NUMBER("in_allocator", failure->message ? failure->message->in_allocator > 0 : NO_VALUE),
        NAME("conf_variable", conf_variable_of(clues->backend)),
        NAME("expandable", expandable_state(clues, in_use)),
        NAME("conf", oom->remedy_conf
                         ? oom->remedy_conf
                         : conf_replace_placement(examination->arena, in_use, EXPANDABLE_CONF)),
        NUMBER("remedy_bytes", oom->remedy_conf ? oom->remedy_bytes : NO_VALUE));

    report_failure(examination, oom, failure->cause ? failure->cause : "unknown",
                   larger(need_bytes, oom->request_bytes),
                   figures_join(examination->arena, figures, serving_figures(examination)));
}

void detect_oom_survived(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    failure_list failures = failures_list(allocator);
    const struct failure *largest = NULL;
    int64_t count = 0, retries = 0;

    VEC_EACH (const struct failure, failure, &failures) {
        if (failure->oom.fatal != 0)
            continue;
        count += failure->oom.repeats;
        if (!largest || failure->oom.request_bytes > largest->oom.request_bytes)
            largest = failure;
    }
    /* PyTorch counts the times that it had to empty its cache before the driver gave it memory. */
    VEC_EACH_POINTER (const struct reading, reading,
                      &allocator->device_process->readings[READING_SUMMARY])
        retries = larger(retries, reading->retries);
    if (largest)
        report_failure(examination, &largest->oom,
                       known(largest->oom.event)               ? "traced"
                       : same_string(largest->form, "warning") ? "warned"
                       : same_string(largest->form, "retried") ? "retried"
                                                               : "logged",
                       largest->oom.request_bytes,
                       FIGURES(NUMBER("count", count), NAME("line", largest->oom.line)));
    else if (retries && !failures.count && !allocator->trace)
        examination_report(examination, "counted", NO_VALUE, FIGURES(NUMBER("count", retries)));
    VEC_RELEASE(&failures);
}
