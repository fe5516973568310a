/* Why a request failed, from the figures that a trace or an error message gives. */
#include "analysis/findings/failures.h"
#include "analysis/findings/findings.h"

/* The driver refuses a request with up to this much more free, as it keeps some for itself. */
#define DRIVER_SLACK_BYTES (64 * MIB)
/* What a process's own context may take without counting as foreign: most take 300 to 800 MiB. */
#define CONTEXT_BYTES GIB

/* The share of the limit beyond which better packing would only put the failure off. These are
 * judgements: a job that is still growing will ask for more at once, and a steady one will not. */
static const int64_t hopeless_percent[] = {[MATURITY_UNKNOWN] = 97,
                                           [MATURITY_GROWING] = 95,
                                           [MATURITY_STEADY] = 100,
                                           [MATURITY_LEAKING] = 0};
/* Others who hold less of the GPU than this are not what keeps the job from fitting. */
enum { NOTABLE_OUTSIDE_PERCENT = 5 };

/* PyTorch's usual message, which states a cap whenever there is one. */
static bool has_message(const struct failure *failure)
{
    return failure->message && known(failure->message->free_bytes) && !failure_is_warning(failure);
}

static void find_limit(struct failure *failure)
{
    const struct oom *oom = &failure->oom;
    int64_t device_bytes = known_sum(oom->reserved_bytes, oom->device_free_bytes);
    int64_t refused_bytes = known_sum(oom->reserved_bytes, oom->segment_bytes);
    int64_t cap_bytes = failure->cap_bytes, slack_bytes = DRIVER_SLACK_BYTES;

    /* A message's free memory is read after the failure, when others may have let go of some. */
    if (has_message(failure) && known(failure->capacity_bytes))
        slack_bytes = larger(slack_bytes, smaller(failure->capacity_bytes / 32, 8 * slack_bytes));
    bool has_room = known_difference(oom->device_free_bytes, oom->segment_bytes) > slack_bytes;
    bool is_under_cap = known_difference(cap_bytes, refused_bytes) > slack_bytes;

    failure->least_limit_bytes = failure->most_limit_bytes = NO_VALUE;
    if (known(cap_bytes) && smaller(cap_bytes, device_bytes) == cap_bytes &&
        !(has_room && is_under_cap)) {
        failure->bound = BOUND_CAP;
        failure->least_limit_bytes = failure->most_limit_bytes = cap_bytes;
    } else if (has_room && (has_message(failure) || known(cap_bytes))) {
        failure->bound = BOUND_NONE;
    } else if (has_room && known(refused_bytes)) {
        failure->bound = BOUND_UNSTATED_CAP;
        failure->most_limit_bytes = refused_bytes - 1;
        failure->least_limit_bytes =
            smaller(larger(failure->peak_reserved_bytes, oom->reserved_bytes), refused_bytes - 1);
    } else {
        failure->bound = known(device_bytes) ? BOUND_DEVICE : BOUND_UNKNOWN;
        failure->least_limit_bytes = failure->most_limit_bytes = device_bytes;
    }
}

/* Whether no better packing would have helped. */
static bool is_hopeless(const struct failure *failure, int64_t limit_bytes)
{
    const struct oom *oom = &failure->oom;

    /* The driver refused what it nearly had, and the cache could not have served it either. */
    if (has_message(failure) && limit_bytes != failure->cap_bytes &&
        oom->device_free_bytes >= oom->segment_bytes && known(oom->reserved_bytes) &&
        oom->reserved_bytes - oom->active_bytes < oom->request_bytes)
        return true;
    return failure->need_bytes * 100 > limit_bytes * hopeless_percent[failure->maturity];
}

static bool is_crowded_out(const struct failure *failure)
{
    const struct oom *oom = &failure->oom;
    int64_t others_bytes = larger(failure->other_processes_bytes,
                                  known_difference(failure->outside_bytes, CONTEXT_BYTES));

    if (failure->bound != BOUND_DEVICE || !known(others_bytes) || !known(oom->segment_bytes))
        return false;
    /* On a MIG slice the list of processes is the whole GPU's. */
    others_bytes = smaller(others_bytes, failure->outside_bytes);
    int64_t without_them = failure->most_limit_bytes + others_bytes;
    return others_bytes * 100 >= without_them * NOTABLE_OUTSIDE_PERCENT &&
           oom->reserved_bytes + oom->segment_bytes <= smaller(without_them, failure->cap_bytes);
}

static const char *cause_of(const struct failure *failure)
{
    /* The forms of message whose wording itself gives the cause. */
    static const char *const stated[][2] = {{"vllm_kv_cache", "live"},   {"vllm_no_cache", "live"},
                                            {"sglang_no_cache", "live"}, {"mps", "live"},
                                            {"dispatched", "live"},      {"vllm_start", "outside"}};
    int64_t gpu_bytes = failure->capacity_bytes;
    int64_t room_bytes = known_difference(gpu_bytes, larger(CONTEXT_BYTES, gpu_bytes / 10));

    for (size_t i = 0; i < COUNT_OF(stated); i++)
        if (same_string(failure->form, stated[i][0]))
            return stated[i][1];
    if (!known(failure->need_bytes) || failure->bound == BOUND_NONE)
        return NULL;
    if (is_crowded_out(failure))
        return "outside";
    /* Nothing says what is reserved, but a context and a small cache may explain all the rest. */
    if (failure->bound == BOUND_UNKNOWN)
        return known(room_bytes) && failure->need_bytes > room_bytes ? "live" : NULL;
    bool is_live = is_hopeless(failure, failure->least_limit_bytes);

    if (is_live != is_hopeless(failure, failure->most_limit_bytes))
        return NULL;
    return is_live ? "live" : "fragmentation";
}

void verdict_reach(struct failure *failure)
{
    const struct oom *oom = &failure->oom;
    int64_t outside_bytes = known_difference(
        failure->capacity_bytes, known_sum(oom->reserved_bytes, oom->device_free_bytes));

    failure->need_bytes = known_sum(oom->active_bytes, oom->request_bytes);
    failure->outside_bytes = outside_bytes < 0 ? NO_VALUE : outside_bytes;
    find_limit(failure);
    failure->cause = cause_of(failure);
}

struct failure verdict_of_oom(const struct digest *digest, const struct oom *oom)
{
    const struct moment *moment = &digest->moments[MOMENT_OOM];
    struct failure failure = {
        *oom,
        .moment = oom == VEC_LAST(&digest->ooms) && known(moment->event) ? moment : NULL,
        .peak_reserved_bytes = digest->peak.reserved,
        .capacity_bytes = NO_VALUE,
        .cap_bytes = NO_VALUE,
        .other_processes_bytes = NO_VALUE,
        .maturity = oom->still_growing ? MATURITY_GROWING : MATURITY_STEADY};

    VEC_EACH (const struct finding, leak, &digest->findings)
        if (oom->fatal && leak->kind == FINDING_LEAK &&
            finding_number(leak, "kept_bytes") >= oom->segment_bytes)
            failure.maturity = MATURITY_LEAKING;
    verdict_reach(&failure);
    return failure;
}

struct limits verdict_limits_shown(const struct digest *digest)
{
    struct limits limits = limits_none;

    /* What the GPU had is that of the last refusal, and every one bounds an unstated cap. */
    VEC_EACH (const struct oom, oom, &digest->ooms) {
        struct failure failure = verdict_of_oom(digest, oom);
        limits.device_bytes = failure.bound == BOUND_DEVICE ? failure.most_limit_bytes : NO_VALUE;
        if (failure.bound == BOUND_UNSTATED_CAP)
            limits.cap_bytes = smaller(limits.cap_bytes, failure.most_limit_bytes);
    }
    return limits;
}
