#include "analysis/findings/verdict.h"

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

/* A message's free memory is read after the failure, when others may have let go of some. */
static int64_t slack_bytes(const struct oom_facts *facts)
{
    if (!facts->has_message || !known(facts->capacity_bytes))
        return DRIVER_SLACK_BYTES;
    return larger(DRIVER_SLACK_BYTES, smaller(facts->capacity_bytes / 32, 8 * DRIVER_SLACK_BYTES));
}

static void find_limit(const struct oom_facts *facts, struct verdict *verdict)
{
    int64_t device_bytes = known_sum(facts->reserved_bytes, facts->free_bytes);
    int64_t refused_bytes = known_sum(facts->reserved_bytes, facts->segment_bytes);
    bool has_room = known_difference(facts->free_bytes, facts->segment_bytes) > slack_bytes(facts);
    bool is_under_cap = known_difference(facts->cap_bytes, refused_bytes) > slack_bytes(facts);

    if (known(facts->cap_bytes) && smaller(facts->cap_bytes, device_bytes) == facts->cap_bytes &&
        !(has_room && is_under_cap)) {
        verdict->bound = BOUND_CAP;
        verdict->least_limit_bytes = verdict->most_limit_bytes = facts->cap_bytes;
    } else if (has_room && (facts->has_message || known(facts->cap_bytes))) {
        verdict->bound = BOUND_NONE;
    } else if (has_room && known(refused_bytes)) {
        verdict->bound = BOUND_UNSTATED_CAP;
        verdict->most_limit_bytes = refused_bytes - 1;
        verdict->least_limit_bytes = smaller(
            larger(facts->peak_reserved_bytes, facts->reserved_bytes), verdict->most_limit_bytes);
    } else if (known(device_bytes)) {
        verdict->bound = BOUND_DEVICE;
        verdict->least_limit_bytes = verdict->most_limit_bytes = device_bytes;
    }
}

static enum oom_cause cause_under(const struct oom_facts *facts, int64_t need_bytes,
                                  int64_t limit_bytes)
{
    /* The driver refused what it nearly had, and the cache could not have served it either. */
    if (facts->has_message && limit_bytes != facts->cap_bytes &&
        facts->free_bytes >= facts->segment_bytes && known(facts->reserved_bytes) &&
        facts->reserved_bytes - facts->active_bytes < facts->request_bytes)
        return CAUSE_LIVE;
    return need_bytes * 100 > limit_bytes * hopeless_percent[facts->maturity] ? CAUSE_LIVE
                                                                              : CAUSE_FRAGMENTATION;
}

static bool is_crowded_out(const struct oom_facts *facts, const struct verdict *verdict)
{
    int64_t others_bytes = larger(facts->other_processes_bytes,
                                  known_difference(verdict->outside_bytes, CONTEXT_BYTES));

    /* On a MIG slice the list of processes is the whole GPU's. */
    others_bytes = known(others_bytes) ? smaller(others_bytes, verdict->outside_bytes) : NO_VALUE;
    if (verdict->bound != BOUND_DEVICE || !known(others_bytes) || !known(facts->segment_bytes))
        return false;
    int64_t without_them = verdict->most_limit_bytes + others_bytes;
    return others_bytes * 100 >= without_them * NOTABLE_OUTSIDE_PERCENT &&
           facts->reserved_bytes + facts->segment_bytes <= smaller(without_them, facts->cap_bytes);
}

struct verdict verdict_of(const struct oom_facts *facts)
{
    int64_t outside_bytes = known_difference(facts->capacity_bytes,
                                             known_sum(facts->reserved_bytes, facts->free_bytes));
    struct verdict verdict = {
        .need_bytes = known_sum(facts->active_bytes, facts->request_bytes),
        .least_limit_bytes = NO_VALUE,
        .most_limit_bytes = NO_VALUE,
        .outside_bytes = outside_bytes < 0 ? NO_VALUE : outside_bytes,
    };

    find_limit(facts, &verdict);
    verdict.cause = facts->stated_cause;
    if (verdict.cause || !known(verdict.need_bytes) || verdict.bound == BOUND_NONE)
        return verdict;
    if (is_crowded_out(facts, &verdict)) {
        verdict.cause = CAUSE_OUTSIDE;
    } else if (verdict.bound != BOUND_UNKNOWN) {
        verdict.cause = cause_under(facts, verdict.need_bytes, verdict.least_limit_bytes);
        if (verdict.cause != cause_under(facts, verdict.need_bytes, verdict.most_limit_bytes))
            verdict.cause = CAUSE_UNKNOWN;
    } else if (known(facts->capacity_bytes) &&
               verdict.need_bytes >
                   facts->capacity_bytes - larger(CONTEXT_BYTES, facts->capacity_bytes / 10)) {
        /* Nothing says what is reserved, but a context and a small cache explain all the rest. */
        verdict.cause = CAUSE_LIVE;
    }
    return verdict;
}

const char *verdict_cause_name(enum oom_cause cause)
{
    static const char *const names[] = {NULL, "live", "fragmentation", "outside"};

    return names[cause];
}

static enum maturity maturity_at(const struct digest *digest, const struct oom *oom)
{
    VEC_EACH (const struct finding, leak, &digest->findings)
        if (oom->fatal && leak->kind == FINDING_LEAK &&
            finding_number(leak, "kept_bytes") >= oom->segment_bytes)
            return MATURITY_LEAKING;
    return oom->still_growing ? MATURITY_GROWING : MATURITY_STEADY;
}

struct oom_facts verdict_facts_of_oom(const struct digest *digest, const struct oom *oom)
{
    return (struct oom_facts){
        .request_bytes = oom->request_bytes,
        .segment_bytes = oom->segment_bytes,
        .active_bytes = oom->active_bytes,
        .reserved_bytes = oom->reserved_bytes,
        .peak_reserved_bytes = digest->peak.reserved,
        .free_bytes = oom->device_free_bytes,
        .capacity_bytes = NO_VALUE,
        .cap_bytes = NO_VALUE,
        .other_processes_bytes = NO_VALUE,
        .maturity = maturity_at(digest, oom),
    };
}

struct limits verdict_limits_shown(const struct digest *digest)
{
    struct limits limits = limits_none;

    if (!digest->ooms.count)
        return limits;
    struct oom_facts facts = verdict_facts_of_oom(digest, VEC_LAST(&digest->ooms));
    struct verdict verdict = verdict_of(&facts);
    if (verdict.bound == BOUND_DEVICE)
        limits.device_bytes = verdict.most_limit_bytes;
    /* Every refusal bounds an unstated cap from above. */
    VEC_EACH (const struct oom, oom, &digest->ooms) {
        facts = verdict_facts_of_oom(digest, oom);
        verdict = verdict_of(&facts);
        if (verdict.bound == BOUND_UNSTATED_CAP)
            limits.cap_bytes = smaller(limits.cap_bytes, verdict.most_limit_bytes);
    }
    return limits;
}
