/* The findings about OOMs. The figures of a death are all that its advice is chosen by. */
#include <string.h>

#include "analysis/findings/detectors.h"
#include "analysis/findings/ranks.h"
#include "analysis/predict/remedy.h"
#include "analysis/predict/serving/servers.h"
#include "base/text.h"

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
    if (failure->facts.maturity == MATURITY_LEAKING ||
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
    if (model_bytes * 4 > failure->verdict.need_bytes * 3)
        return "model";
    if (bytes[CATEGORY_KV_CACHE] > larger(bytes[CATEGORY_ACTIVATIONS], 0))
        return "kv_cache";
    /* Checkpointing saves only what is kept for a backward pass. */
    return larger(bytes[CATEGORY_ACTIVATIONS], 0) * 10 > failure->verdict.need_bytes ? "activations"
                                                                                     : "batch";
}

static const char *property_of(const struct run *run, const char *key)
{
    VEC_EACH (const struct source, source, &run->sources)
        VEC_EACH (const struct property, property, &source->log.properties)
            if (same_string(property->key, key) && property->value)
                return property->value;
    return "";
}

/* Whether expandable segments are on, or could be. */
static const char *expandable_state(const struct failure *failure, const char *in_use)
{
    if (same_string(failure->clues.platform, "windows"))
        return "unsupported";
    if (failure->clues.expandable)
        return failure->clues.expandable;
    return strstr(in_use, EXPANDABLE_CONF) ? "on" : "off";
}

/* Whether spreading the job over GPUs is advice that its user may be able to follow. */
static bool may_have_peers(const struct alignment *alignment, const struct allocator *allocator,
                           const struct failure *failure)
{
    int64_t capacity_bytes = failure->facts.capacity_bytes;

    return known(allocator->rank) || allocator->device > 0 || alignment->allocators.count > 1 ||
           (!same_string(failure->clues.platform, "windows") &&
            (known(capacity_bytes) ? capacity_bytes > LONE_GPU_BYTES : !failure->clues.backend));
}

/* How much less of the GPU a server should take, for a request to find room beside it. */
static int64_t share_to_cut(const struct oom_facts *facts)
{
    enum { LEAST_HUNDREDTHS = 5, SPARE_HUNDREDTHS = 2, MOST_HUNDREDTHS = 40 };
    int64_t lacking_bytes = larger(known_difference(facts->request_bytes, facts->free_bytes), 0);
    int64_t hundredths =
        facts->capacity_bytes > 0 ? lacking_bytes * 100 / facts->capacity_bytes : 0;

    return hundredths > MOST_HUNDREDTHS
               ? NO_VALUE
               : larger(hundredths + SPARE_HUNDREDTHS, LEAST_HUNDREDTHS) * (WHOLE_SHARE / 100);
}

/* The figures of the server that failed, if its log is there, and the settings that follow. */
static const struct finding_figure *serving_figures(struct examination *examination,
                                                    const struct allocator *allocator,
                                                    const struct failure *failure)
{
    const struct oom_facts *facts = &failure->facts;
    server_list servers = servers_of(examination->alignment->run, NO_VALUE, NO_VALUE);
    int64_t cut = share_to_cut(facts), share = servers.count ? servers.items[0].share : NO_VALUE;

    /* llama.cpp states the size of its cache only once it has it. */
    VEC_EACH (struct server, server, &servers)
        if (same_string(failure->clues.place, "cache") && !known(server->cache_bytes) &&
            server->device == allocator->device)
            server->cache_bytes = facts->request_bytes;
    const struct finding_figure *figures = figures_join(
        examination->arena, servers_figures(&servers, examination->arena),
        FIGURES(NUMBER("is_mostly_free", facts->free_bytes > facts->capacity_bytes / 5 * 4),
                NUMBER("cut_share", cut),
                NUMBER("lower_share", known(cut) && share > cut ? share - cut : NO_VALUE),
                NUMBER("free_share", facts->capacity_bytes > 0 &&
                                             facts->free_bytes > larger(facts->capacity_bytes / 20,
                                                                        LEAST_SERVER_BYTES)
                                         ? (facts->free_bytes * 100 / facts->capacity_bytes - 1) *
                                               (WHOLE_SHARE / 100)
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

static void place_finding(struct finding *finding, const struct allocator *allocator,
                          const struct failure *failure)
{
    finding_set_owner(finding, allocator);
    finding->event = failure->oom ? failure->oom->event : NO_VALUE;
    finding->time_us = failure->time_us;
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

static void report_death(struct examination *examination, const struct allocator *allocator,
                         size_t deaths)
{
    static const char *const bounds[] = {NULL, "device", "cap", "unstated_cap", "none"};
    static const char *const maturities[] = {NULL, "growing", "steady", "leaking"};
    const struct failure failure = failures_last(allocator);
    const struct oom_facts *facts = &failure.facts;
    const struct verdict *verdict = &failure.verdict;
    const struct snapshot *snapshot = allocator->trace ? allocator->trace->snapshot : NULL;
    const char *cause = verdict_cause_name(verdict->cause);
    const char *in_use = snapshot && snapshot_allocator_conf(snapshot)
                             ? snapshot_allocator_conf(snapshot)
                             : property_of(examination->alignment->run, "allocator_conf");
    const char *tested = failure.oom ? failure.oom->remedy_conf : NULL;
    int64_t used_bytes = known_difference(facts->capacity_bytes, facts->free_bytes);
    int64_t need_bytes = verdict->need_bytes, limit_bytes = verdict->most_limit_bytes;
    bool has_percent = verdict->bound != BOUND_UNSTATED_CAP && known(need_bytes) &&
                       need_bytes <= limit_bytes && limit_bytes > 0;
    struct lead lead = lead_at(allocator, 0), other = lead_at(allocator, 1);
    struct oom_buffer buffer = largest_buffer(&failure);
    const struct finding_figure *figures = FIGURES(
        NAME("lead", lead.changes), NUMBER("lead_bytes", lead.peak_bytes),
        NUMBER("lead_fits", lead.fits), NUMBER("lead_alters", lead.changes_training),
        NAME("other_lead", other.changes), NUMBER("other_lead_bytes", other.peak_bytes),
        NUMBER("other_lead_alters", other.changes_training),
        NUMBER("request_bytes", facts->request_bytes), NUMBER("need_bytes", need_bytes),
        NUMBER("limit_bytes", limit_bytes), NUMBER("least_limit_bytes", verdict->least_limit_bytes),
        NAME("bound", bounds[verdict->bound]),
        NUMBER("percent", has_percent ? need_bytes * 100 / limit_bytes : NO_VALUE),
        NUMBER("capacity_bytes", facts->capacity_bytes), NUMBER("free_bytes", facts->free_bytes),
        NUMBER("used_bytes", used_bytes), NUMBER("live_bytes", facts->active_bytes),
        NUMBER("outside_bytes", known(verdict->outside_bytes) ? verdict->outside_bytes
                                                              : facts->other_processes_bytes),
        NUMBER("is_impossible", facts->request_bytes >= IMPOSSIBLE_BYTES ||
                                    same_string(failure.form, "impossible_size")),
        NAME("form", failure.form), NAME("program", failure.clues.program),
        NAME("place", failure.clues.place), NAME("platform", failure.clues.platform),
        NAME("backend", failures_backend(allocator)), NAME("weights", failure.clues.weights),
        NUMBER("has_peers", may_have_peers(examination->alignment, allocator, &failure)),
        NUMBER("is_large",
               facts->capacity_bytes > 0 && facts->request_bytes >= facts->capacity_bytes / 10),
        NUMBER("is_small",
               known(buffer.size_bytes) &&
                   larger(buffer.size_bytes, facts->request_bytes) < SMALL_BUFFER_BYTES),
        NUMBER("device", larger(allocator->device, 0)), NUMBER("buffer_bytes", buffer.size_bytes),
        NAME("buffer_shape", buffer.shape), NAME("buffer_line", buffer.where),
        NAME("holder",
             facts->other_processes_bytes > verdict->outside_bytes / 2 ? "processes" : NULL),
        NAME("maturity", maturities[facts->maturity]), NAME("bulk", bulk_of(allocator, &failure)),
        NAME("line", failure.line), NUMBER("deaths", deaths),
        NUMBER("has_trace", allocator->trace != NULL),
        NUMBER("in_allocator", failure.message ? failure.message->in_allocator > 0 : NO_VALUE),
        NAME("conf_variable", failures_conf_variable(allocator)),
        NAME("expandable", expandable_state(&failure, in_use)),
        NAME("conf",
             tested ? tested : conf_replace_placement(examination->arena, in_use, EXPANDABLE_CONF)),
        NUMBER("remedy_bytes", tested ? failure.oom->remedy_bytes : NO_VALUE));

    figures = figures_join(examination->arena, figures,
                           serving_figures(examination, allocator, &failure));
    place_finding(examination_report(examination, cause ? cause : "unknown",
                                     larger(need_bytes, facts->request_bytes), figures),
                  allocator, &failure);
}

void detect_oom(struct examination *examination)
{
    int64_t rank = examination->rank, device = examination->device;
    size_t deaths = 0;

    VEC_EACH (const struct allocator, allocator, &examination->alignment->allocators)
        deaths += ranks_admit(rank, device, allocator) && failures_last(allocator).fatal;
    if (deaths)
        report_death(examination, ranks_choose(examination->alignment, rank, device, false),
                     deaths);
}

/* PyTorch counts the times that it had to empty its cache before the driver gave it memory. */
static void report_retries(struct examination *examination)
{
    const struct allocator *allocator = examination->allocator;
    int64_t retries = 0;

    VEC_EACH_POINTER (const struct reading, reading,
                      &allocator->device_process->readings[READING_SUMMARY])
        retries = larger(retries, reading->retries);
    if (retries && !allocator->messages.count && !allocator->trace)
        examination_report(examination, "counted", NO_VALUE, FIGURES(NUMBER("count", retries)));
}

void detect_oom_survived(struct examination *examination)
{
    const struct failure *largest = NULL;
    failure_list failures = {0};
    int64_t count = 0;

    failures_list(examination->allocator, &failures);
    VEC_EACH (const struct failure, failure, &failures) {
        if (failure->fatal != 0)
            continue;
        count += failure->repeats;
        if (!largest || failure->facts.request_bytes > largest->facts.request_bytes)
            largest = failure;
    }
    if (largest)
        place_finding(
            examination_report(examination,
                               largest->oom                            ? "traced"
                               : same_string(largest->form, "warning") ? "warned"
                               : same_string(largest->form, "retried") ? "retried"
                                                                       : "logged",
                               largest->facts.request_bytes,
                               FIGURES(NUMBER("count", count), NAME("line", largest->line),
                                       NAME("program", largest->clues.program))),
            examination->allocator, largest);
    else
        report_retries(examination);
    VEC_RELEASE(&failures);
}
