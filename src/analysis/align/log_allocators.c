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

static int64_t distance_to(const struct claim *claim, const struct device_process *device_process)
{
    const struct allocator *allocator = &device_process->allocator;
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

static bool may_be_from(const struct align_state *state, const struct claim *claim,
                        const struct process *process)
{
    return may_equal(claim->pid, process->pid) && may_equal(claim->rank, process->rank) &&
           hosts_may_equal(state->origins[claim->source].host, process->host);
}

/* A snapshot without a rank in its name must not take another rank's lines. */
static bool is_better_claimed(const struct claim *claim,
                              const struct device_process *device_process,
                              const struct claim *claims, size_t count)
{
    bool by_rank = known(claim->rank) && !known(device_process->process->rank);
    bool by_pid = known(claim->pid) && !known(device_process->process->pid);

    for (const struct claim *other = claims; (by_rank || by_pid) && other < claims + count; other++)
        if (((by_rank && !may_equal(other->rank, claim->rank)) ||
             (by_pid && !may_equal(other->pid, claim->pid))) &&
            known(other->allocated_bytes) &&
            may_equal(other->device, device_process->allocator.device) &&
            distance_to(other, device_process) < distance_to(claim, device_process))
            return true;
    return false;
}

/* For a claim about a device that no snapshot shows: its process, if only one can be. */
static struct process *sole_process(const struct align_state *state, const struct claim *claim)
{
    struct process *found = NULL;

    VEC_EACH (struct process *const, each, &state->processes) {
        struct process *process = *each;
        if (!may_be_from(state, claim, process) ||
            state_device_process(state, process, claim->device) ||
            (known(claim->rank) && !known(process->rank)) ||
            (known(claim->pid) && !known(process->pid)))
            continue;
        if (found)
            return NULL;
        found = process;
    }
    return found;
}

static bool is_named_by(const struct claim *claim, const struct device_process *device_process)
{
    return (known(claim->rank) || known(claim->pid)) &&
           claim->device == device_process->allocator.device &&
           (!known(claim->rank) || claim->rank == device_process->process->rank) &&
           (!known(claim->pid) || claim->pid == device_process->process->pid);
}

static struct device_process *device_process_for(struct align_state *state,
                                                 const struct claim *claim,
                                                 const struct claim *claims, size_t count)
{
    struct device_process *best = NULL;

    VEC_EACH (struct device_process *const, device_process, &state->device_processes)
        if (is_named_by(claim, *device_process) &&
            may_be_from(state, claim, (*device_process)->process))
            return *device_process;
    VEC_EACH (struct device_process *const, each, &state->device_processes) {
        struct device_process *device_process = *each;
        if (may_equal(claim->device, device_process->allocator.device) &&
            may_be_from(state, claim, device_process->process) &&
            (!best || distance_to(claim, device_process) < distance_to(claim, best)) &&
            !is_better_claimed(claim, device_process, claims, count))
            best = device_process;
    }
    if (!best) {
        struct process *process = sole_process(state, claim);
        best = state_add_device_process(state,
                                        process ? process : state_add_process(state, claim->source),
                                        claim->source, claim->device);
        best->has_allocator = true;
    }
    struct process *process = best->process;
    process->pid = known(process->pid) ? process->pid : claim->pid;
    process->rank = known(process->rank) ? process->rank : claim->rank;
    if (!known(best->allocator.device))
        best->allocator.device = claim->device;
    return best;
}

static void infer_allocator(struct align_state *state, const struct claim *claim,
                            const struct device_process *device_process)
{
    const char *file = state_source(state, claim->source)->file;

    if (device_process->source == claim->source)
        return;
    VEC_EACH (const struct inference, said, &state->alignment->inferences)
        if (said->subject == file && said->result == device_process->process->file)
            return;
    state_infer(state,
                (struct inference){
                    file, "allocator", device_process->process->file,
                    .evidence = "the nearest in size of those that its rank and device allow"});
}

typedef VEC(struct claim) claim_list;

static int64_t rank_or_file(int64_t rank, const struct source *source)
{
    return known(rank) ? rank : rank_in_path(source->file);
}

static void claim_readings(const struct align_state *state, size_t index, int64_t kind,
                           claim_list *claims)
{
    const struct source *source = state_source(state, index);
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

static struct claim claim_of_message(const struct align_state *state, size_t source,
                                     const struct oom_message *message)
{
    return (struct claim){source,
                          message->pid,
                          rank_or_file(message->rank, state_source(state, source)),
                          message->device,
                          message->allocated_bytes,
                          message->reserved_bytes,
                          .is_message = true};
}

static void join_messages(struct align_state *state)
{
    claim_list claims = {0};
    size_t next = 0;

    for (size_t source = 0; source < state->run->sources.count; source++)
        VEC_EACH (const struct oom_message, message, &state_source(state, source)->log.oom_messages)
            VEC_PUSH(&claims, claim_of_message(state, source, message));
    for (size_t source = 0; source < state->run->sources.count; source++) {
        const struct log *log = &state_source(state, source)->log;
        for (size_t i = 0; i < log->oom_messages.count && next < claims.count; i++) {
            const struct claim *claim = &claims.items[next++];
            struct device_process *device_process =
                device_process_for(state, claim, claims.items, claims.count);
            VEC_PUSH(&device_process->allocator.messages, (struct message_ref){log, (int64_t)i});
            if (device_process->allocator.messages.count == 1)
                infer_allocator(state, claim, device_process);
        }
    }
    VEC_RELEASE(&claims);
}

void device_processes_from_logs(struct align_state *state)
{
    /* Those that say most about their process come first. */
    static const int64_t kinds[] = {READING_PROFILER, READING_SUMMARY, READING_TIMELINE};
    claim_list claims = {0};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (size_t source = 0; source < state->run->sources.count; source++)
            claim_readings(state, source, kinds[i], &claims);
    VEC_EACH (struct claim, claim, &claims) {
        /* Some trainers print a summary for every device, also for those that they never used. */
        if (claim->reserved_bytes || !state->run->snapshots.count) {
            struct device_process *device_process =
                device_process_for(state, claim, claims.items, claims.count);
            readings_add(device_process, &claim->readings,
                         &state_source(state, claim->source)->log);
            infer_allocator(state, claim, device_process);
        }
        VEC_RELEASE(&claim->readings);
    }
    VEC_RELEASE(&claims);
    join_messages(state);
}
