#include "analysis/findings/failures.h"

#include <string.h>

#include "analysis/predict/allocator/conf.h"
#include "base/text.h"

/* How many of the trace's OOMs a message is compared with, back from the last match. It keeps
 * matching linear in a log of a job that catches thousands. */
enum { LOOKBACK = 512 };

/* A message rounds to two decimals, which is less than 1% off, and may lack a figure. */
static bool agrees(int64_t printed, int64_t exact)
{
    return !known(printed) || llabs(printed - exact) <= exact / 100 + KIB;
}

static bool describes(const struct oom_message *message, const struct oom *oom)
{
    int64_t allocated_bytes = message->allocated_bytes;

    if (!known(message->request_bytes))
        return oom->fatal;
    /* PyTorch counts the free blocks of private pools as allocated there. */
    if (!agrees(allocated_bytes, oom->allocated_bytes + larger(message->private_pool_bytes, 0)) &&
        !agrees(allocated_bytes, oom->allocated_bytes))
        return false;
    return agrees(message->request_bytes, oom->segment_bytes) ||
           agrees(message->request_bytes, oom->request_bytes) ||
           (oom->repeats > 1 && known(allocated_bytes));
}

static int64_t first_known(int64_t preferred, int64_t otherwise)
{
    return known(preferred) ? preferred : otherwise;
}

static const struct oom_message *message_of(struct message_ref ref)
{
    return &ref.log->oom_messages.items[ref.index];
}

static struct failure failure_of_oom(const struct digest *digest, const struct oom *oom)
{
    return (struct failure){.oom = oom,
                            .moment = oom == VEC_LAST(&digest->ooms) &&
                                              known(digest->moments[MOMENT_OOM].event)
                                          ? &digest->moments[MOMENT_OOM]
                                          : NULL,
                            .fatal = oom->fatal,
                            .repeats = oom->repeats,
                            .time_us = oom->time_us,
                            .step = oom->step,
                            .allocated_bytes = oom->allocated_bytes,
                            .line = oom->line,
                            .facts = verdict_facts_of_oom(digest, oom)};
}

static void take_clues(struct failure *failure, const struct oom_message *message)
{
    failure->line = failure->line ? failure->line : message->where;
    clues_add(&failure->clues, &message->clues);
}

static enum oom_cause stated_cause(const char *form)
{
    static const char *const too_large[] = {"vllm_kv_cache", "vllm_no_cache", "sglang_no_cache",
                                            "mps", "dispatched"};

    for (size_t i = 0; i < COUNT_OF(too_large); i++)
        if (same_string(form, too_large[i]))
            return CAUSE_LIVE;
    return same_string(form, "vllm_start") ? CAUSE_OUTSIDE : CAUSE_UNKNOWN;
}

/* The program tries again in another way, and an error follows if that fails too. */
static bool is_warning(const struct failure *failure)
{
    return same_string(failure->form, "warning") || same_string(failure->form, "retried");
}

static void attach(struct failure *failure, struct message_ref ref)
{
    const struct oom_message *message = message_of(ref);

    take_clues(failure, message);
    if (failure->message && known(failure->message->request_bytes) && !is_warning(failure))
        return;
    failure->message = message;
    failure->log = ref.log;
    failure->form = message->form;
    failure->facts.stated_cause = stated_cause(message->form);
    failure->facts.has_message = known(message->free_bytes) && !is_warning(failure);
    failure->facts.capacity_bytes = message->capacity_bytes;
    failure->facts.cap_bytes = message->allowed_bytes;
}

static struct failure failure_of_message(struct message_ref ref)
{
    const struct oom_message *message = message_of(ref);
    struct failure failure = {
        .fatal = message->in_traceback > 0 ? 1 : NO_VALUE,
        .repeats = 1,
        .time_us = message->time.clock == STAMP_EPOCH ? message->time.ns / 1000 : NO_VALUE,
        .step = NO_VALUE,
        .allocated_bytes = message->allocated_bytes,
        .facts = {.request_bytes = message->request_bytes,
                  .segment_bytes = message->request_bytes,
                  .active_bytes = message->allocated_bytes,
                  .reserved_bytes = message->reserved_bytes,
                  .peak_reserved_bytes = NO_VALUE,
                  .free_bytes = message->free_bytes,
                  .other_processes_bytes = NO_VALUE},
    };

    attach(&failure, ref);
    failure.fatal = is_warning(&failure) ? 0 : failure.fatal;
    return failure;
}

/* Frameworks print an error again as it travels up, and put ones that lack figures around it. */
static bool is_retold(const struct failure *earlier, const struct failure *later)
{
    if (!known(later->facts.request_bytes))
        return true;
    if (!known(earlier->facts.request_bytes))
        return earlier->fatal != 1 || same_string(earlier->form, later->form);
    if (!known(earlier->allocated_bytes))
        return agrees(earlier->facts.request_bytes, later->facts.request_bytes);
    return later->facts.request_bytes == earlier->facts.request_bytes &&
           later->allocated_bytes == earlier->allocated_bytes;
}

static void add_lone_message(failure_list *lone, struct message_ref ref)
{
    struct failure failure = failure_of_message(ref),
                   *earlier = lone->count ? VEC_LAST(lone) : NULL;

    if (lone->count && is_retold(earlier, &failure)) {
        /* The telling with the most figures stands for both. */
        bool says_more = !is_warning(&failure) &&
                         (is_warning(earlier) || (known(failure.facts.request_bytes) &&
                                                  !known(earlier->facts.request_bytes)));
        struct failure kept = says_more ? failure : *earlier;
        take_clues(&kept, says_more ? earlier->message : failure.message);
        kept.repeats = earlier->repeats + 1;
        kept.fatal = earlier->fatal == 1 || is_warning(&failure) ? earlier->fatal : failure.fatal;
        *earlier = kept;
        return;
    }
    if (lone->count)
        earlier->fatal = 0; /* the allocator lived to fail again */
    VEC_PUSH(lone, failure);
}

/* Goes backward, as the last message is the likeliest to be about the trace's last OOM. */
static void match_messages(const struct allocator *allocator, failure_list *traced,
                           failure_list *lone)
{
    bool *is_matched = xcalloc(allocator->messages.count + 1, sizeof *is_matched);
    size_t end = traced->count;

    for (size_t i = allocator->messages.count; i-- > 0;) {
        struct message_ref ref = allocator->messages.items[i];
        for (size_t at = end; !is_matched[i] && at > 0 && end - at < LOOKBACK; at--) {
            is_matched[i] = describes(message_of(ref), traced->items[at - 1].oom);
            if (is_matched[i]) {
                attach(&traced->items[at - 1], ref);
                /* One log may repeat another's messages, from the last one on. */
                end = traced->count - at < LOOKBACK ? traced->count : at;
            }
        }
    }
    for (size_t i = 0; i < allocator->messages.count; i++)
        if (!is_matched[i])
            add_lone_message(lone, allocator->messages.items[i]);
    free(is_matched);
}

static void append_judged(const struct allocator *allocator, failure_list *from, bool ends_list,
                          failure_list *out)
{
    VEC_EACH (struct failure, failure, from) {
        struct oom_facts *facts = &failure->facts;
        facts->capacity_bytes = first_known(facts->capacity_bytes, allocator->gpu_total_bytes);
        facts->cap_bytes = first_known(facts->cap_bytes, allocator->cap_bytes);
        if (ends_list && failure == VEC_LAST(from))
            facts->other_processes_bytes = allocator->other_processes_bytes;
        else
            failure->fatal = 0;
        failure->verdict = verdict_of(facts);
        VEC_PUSH(out, *failure);
    }
}

void failures_list(const struct allocator *allocator, failure_list *out)
{
    failure_list traced = {0}, lone = {0};

    if (allocator->trace)
        VEC_EACH (const struct oom, oom, &allocator->trace->digest.ooms)
            VEC_PUSH(&traced, failure_of_oom(&allocator->trace->digest, oom));
    match_messages(allocator, &traced, &lone);

    bool trace_ends_it = !lone.count || (traced.count && VEC_LAST(&traced)->fatal);
    append_judged(allocator, trace_ends_it ? &lone : &traced, false, out);
    append_judged(allocator, trace_ends_it ? &traced : &lone, true, out);
    VEC_RELEASE(&traced);
    VEC_RELEASE(&lone);
}

struct failure failures_last(const struct allocator *allocator)
{
    failure_list all = {0};

    failures_list(allocator, &all);
    struct failure last = all.count ? *VEC_LAST(&all) : (struct failure){0};
    VEC_RELEASE(&all);
    return last;
}

void failures_add_rows(const struct allocator *allocator, struct diagnosis *diagnosis)
{
    failure_list all = {0};

    failures_list(allocator, &all);
    VEC_EACH (const struct failure, failure, &all) {
        const struct verdict *verdict = &failure->verdict;
        struct oom_row row = {
            .process = allocator->process,
            .rank = allocator->rank,
            .device = allocator->device,
            .cause = verdict_cause_name(verdict->cause),
            .line = failure->line,
            .step = failure->step,
            .time_us = failure->time_us,
            .event = failure->oom ? failure->oom->event : NO_VALUE,
            .fatal = failure->fatal,
            .repeats = failure->repeats,
            .request_bytes = failure->facts.request_bytes,
            .allocated_bytes = failure->allocated_bytes,
            .reserved_bytes = failure->facts.reserved_bytes,
            .free_bytes = failure->facts.free_bytes,
            .capacity_bytes = failure->facts.capacity_bytes,
            .limit_bytes =
                verdict->bound == BOUND_UNSTATED_CAP ? NO_VALUE : verdict->most_limit_bytes,
            .largest_free_bytes = failure->oom ? failure->oom->largest_free_bytes : NO_VALUE,
        };
        VEC_PUSH(&diagnosis->ooms, row);
    }
    VEC_RELEASE(&all);
}

struct limits failures_limits(const struct allocator *allocator)
{
    struct limits limits =
        allocator->trace ? verdict_limits_shown(&allocator->trace->digest) : limits_none;
    int64_t room_bytes =
        known_difference(allocator->gpu_total_bytes, allocator->outside_allocator_bytes);

    limits.cap_bytes = first_known(allocator->cap_bytes, limits.cap_bytes);
    if (!known(limits.device_bytes) && known(room_bytes)) {
        /* Processes that hold more than there is are in other MIG slices. */
        if (allocator->other_processes_bytes < room_bytes)
            room_bytes -= larger(allocator->other_processes_bytes, 0);
        /* Others' use varies, and the allocator evidently had its own peak. */
        limits.device_bytes = larger(room_bytes, allocator->peak.reserved);
    }
    return limits;
}

const char *failures_backend(const struct allocator *allocator)
{
    const struct snapshot *snapshot = allocator->trace ? allocator->trace->snapshot : NULL;

    return snapshot && snapshot_is_rocm(snapshot) ? "rocm" : failures_last(allocator).clues.backend;
}

const char *failures_conf_variable(const struct allocator *allocator)
{
    const char *backend = failures_backend(allocator);

    return same_string(backend, "rocm")  ? HIP_CONF_VARIABLE
           : same_string(backend, "xpu") ? "PYTORCH_ALLOC_CONF"
           : same_string(backend, "npu") ? "PYTORCH_NPU_ALLOC_CONF"
                                         : conf_variable(NULL);
}
