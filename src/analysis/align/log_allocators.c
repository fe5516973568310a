/* Whose a summary, a profiler's trace or an OOM message is. Each joins the allocator that it
 * can be and whose figures are nearest, and makes a new one only if there is none. */
#include "analysis/align/align_state.h"

/* What a message, or a file's readings of one kind and device, say about who wrote them. */
struct claim {
    size_t source;
    int64_t pid, rank, device;
    int64_t allocated_bytes, reserved_bytes;
    bool is_message;
    reading_list readings;
};

static int64_t distance(int64_t a, int64_t b)
{
    return known(a) && known(b) ? llabs(a - b) : 0;
}

static int64_t distance_to(const struct claim *claim, const struct tenant *tenant)
{
    const struct allocator *allocator = &tenant->allocator;
    struct counters peak = {.allocated =
                                larger(allocator->peak.allocated, allocator->end.allocated),
                            .reserved = larger(allocator->peak.reserved, allocator->end.reserved)};
    int64_t least = distance(claim->allocated_bytes, peak.allocated) +
                    distance(claim->reserved_bytes, peak.reserved);

    if (claim->is_message && allocator->trace)
        VEC_EACH (const struct oom, oom, &allocator->trace->digest.ooms)
            least = smaller(least, distance(claim->allocated_bytes, oom->allocated_bytes) +
                                       distance(claim->reserved_bytes, oom->reserved_bytes));
    /* A trace that shows no OOM is the less likely to have had one. */
    bool unlikely = claim->is_message && allocator->trace && !allocator->trace->digest.ooms.count;
    return least + (unlikely ? GIB : 0);
}

static bool may_be_from(const struct parts *parts, const struct claim *claim,
                        const struct owner *owner)
{
    return may_equal(claim->pid, owner->pid) && may_equal(claim->rank, owner->rank) &&
           hosts_may_equal(parts->origins[claim->source].host, owner->host);
}

/* A snapshot without a rank in its name must not take another rank's lines. */
static bool is_better_claimed(const struct claim *claim, const struct tenant *tenant,
                              const struct claim *claims, size_t count)
{
    bool by_rank = known(claim->rank) && !known(tenant->owner->rank);
    bool by_pid = known(claim->pid) && !known(tenant->owner->pid);

    for (const struct claim *other = claims; (by_rank || by_pid) && other < claims + count; other++)
        if (((by_rank && !may_equal(other->rank, claim->rank)) ||
             (by_pid && !may_equal(other->pid, claim->pid))) &&
            known(other->allocated_bytes) && may_equal(other->device, tenant->allocator.device) &&
            distance_to(other, tenant) < distance_to(claim, tenant))
            return true;
    return false;
}

/* For a claim about a device that no snapshot shows: its process, if only one can be. */
static struct owner *sole_owner(const struct parts *parts, const struct claim *claim)
{
    struct owner *found = NULL;

    VEC_EACH (struct owner *const, each, &parts->owners) {
        struct owner *owner = *each;
        if (!may_be_from(parts, claim, owner) || parts_tenant(parts, owner, claim->device) ||
            (known(claim->rank) && !known(owner->rank)) ||
            (known(claim->pid) && !known(owner->pid)))
            continue;
        if (found)
            return NULL;
        found = owner;
    }
    return found;
}

static bool is_named_by(const struct claim *claim, const struct tenant *tenant)
{
    return (known(claim->rank) || known(claim->pid)) && claim->device == tenant->allocator.device &&
           (!known(claim->rank) || claim->rank == tenant->owner->rank) &&
           (!known(claim->pid) || claim->pid == tenant->owner->pid);
}

static struct tenant *tenant_for(struct parts *parts, const struct claim *claim,
                                 const struct claim *claims, size_t count)
{
    struct tenant *best = NULL;

    VEC_EACH (struct tenant *const, tenant, &parts->tenants)
        if (is_named_by(claim, *tenant) && may_be_from(parts, claim, (*tenant)->owner))
            return *tenant;
    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        struct tenant *tenant = *each;
        if (may_equal(claim->device, tenant->allocator.device) &&
            may_be_from(parts, claim, tenant->owner) &&
            (!best || distance_to(claim, tenant) < distance_to(claim, best)) &&
            !is_better_claimed(claim, tenant, claims, count))
            best = tenant;
    }
    if (!best) {
        struct owner *owner = sole_owner(parts, claim);
        best = parts_add_tenant(parts, owner ? owner : parts_add_owner(parts, claim->source),
                                claim->source, claim->device);
        best->has_allocator = true;
    }
    struct owner *owner = best->owner;
    owner->pid = known(owner->pid) ? owner->pid : claim->pid;
    owner->rank = known(owner->rank) ? owner->rank : claim->rank;
    if (!known(best->allocator.device))
        best->allocator.device = claim->device;
    return best;
}

static void infer_allocator(struct parts *parts, const struct claim *claim,
                            const struct tenant *tenant)
{
    const char *file = parts_source(parts, claim->source)->file;

    if (tenant->source == claim->source)
        return;
    VEC_EACH (const struct inference, said, &parts->joined->inferences)
        if (said->subject == file && said->result == tenant->owner->file)
            return;
    parts_infer(parts,
                (struct inference){
                    file, "allocator", tenant->owner->file,
                    .evidence = "the nearest in size of those that its rank and device allow"});
}

typedef VEC(struct claim) claim_list;

static int64_t rank_or_file(int64_t rank, const struct source *source)
{
    return known(rank) ? rank : rank_in_path(source->file);
}

static void claim_readings(const struct parts *parts, size_t index, int64_t kind,
                           claim_list *claims)
{
    const struct source *source = parts_source(parts, index);
    struct intern keys = {0};
    size_t first = claims->count;

    VEC_EACH (const struct reading, reading, &source->log.readings) {
        int64_t key[] = {reading->pid, reading->rank, reading->device};
        if (reading->kind != kind)
            continue;
        size_t at = first + intern_bytes(&keys, key, sizeof key);
        if (at >= claims->count)
            VEC_PUSH(claims,
                     (struct claim){index, reading->pid, rank_or_file(reading->rank, source),
                                    reading->device, .is_message = false});
        VEC_PUSH(&claims->items[at].readings, reading);
    }
    for (size_t i = first; i < claims->count; i++) {
        struct claim *claim = &claims->items[i];
        struct counters peak = readings_peak(&claim->readings);
        claim->allocated_bytes = known(peak.allocated) ? peak.allocated : peak.requested;
        claim->reserved_bytes = peak.reserved;
    }
    intern_release(&keys);
}

static struct claim claim_of_message(const struct parts *parts, size_t source,
                                     const struct oom_message *message)
{
    return (struct claim){source,
                          message->pid,
                          rank_or_file(message->rank, parts_source(parts, source)),
                          message->device,
                          message->allocated_bytes,
                          message->reserved_bytes,
                          .is_message = true};
}

static void join_messages(struct parts *parts)
{
    claim_list claims = {0};
    size_t next = 0;

    for (size_t source = 0; source < parts->run->sources.count; source++)
        VEC_EACH (const struct oom_message, message, &parts_source(parts, source)->log.oom_messages)
            VEC_PUSH(&claims, claim_of_message(parts, source, message));
    for (size_t source = 0; source < parts->run->sources.count; source++) {
        const struct log *log = &parts_source(parts, source)->log;
        for (size_t i = 0; i < log->oom_messages.count && next < claims.count; i++) {
            const struct claim *claim = &claims.items[next++];
            struct tenant *tenant = tenant_for(parts, claim, claims.items, claims.count);
            VEC_PUSH(&tenant->allocator.messages, (struct message_ref){log, (int64_t)i});
            if (tenant->allocator.messages.count == 1)
                infer_allocator(parts, claim, tenant);
        }
    }
    VEC_RELEASE(&claims);
}

void tenants_from_logs(struct parts *parts)
{
    /* Those that say most about their process come first. */
    static const int64_t kinds[] = {READING_PROFILER, READING_SUMMARY, READING_TIMELINE};
    claim_list claims = {0};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (size_t source = 0; source < parts->run->sources.count; source++)
            claim_readings(parts, source, kinds[i], &claims);
    VEC_EACH (struct claim, claim, &claims) {
        /* Some trainers print a summary for every device, also for those that they never used. */
        if (claim->reserved_bytes || !parts->run->snapshots.count) {
            struct tenant *tenant = tenant_for(parts, claim, claims.items, claims.count);
            readings_add(tenant, &claim->readings, &parts_source(parts, claim->source)->log);
            infer_allocator(parts, claim, tenant);
        }
        VEC_RELEASE(&claim->readings);
    }
    VEC_RELEASE(&claims);
    join_messages(parts);
}
