#include "analysis/findings/failures.h"

#include "analysis/align/align_state.h"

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

static void take_clues(struct failure *failure, const struct oom_message *message)
{
    failure->oom.line = failure->oom.line ? failure->oom.line : message->where;
    clues_add(&failure->clues, &message->clues);
}

static void attach(struct failure *failure, const struct message_ref *ref)
{
    const struct oom_message *message = message_of(ref);

    take_clues(failure, message);
    if (failure->message && known(failure->message->request_bytes) && !failure_is_warning(failure))
        return;
    failure->message = message;
    failure->log = ref->log;
    failure->form = message->form;
    failure->capacity_bytes = message->capacity_bytes;
    failure->cap_bytes = message->allowed_bytes;
}

static struct failure failure_of_message(const struct message_ref *ref)
{
    const struct oom_message *message = message_of(ref);
    struct failure failure = {
        .oom = {.event = NO_VALUE,
                .time_us = message->time.clock == STAMP_EPOCH ? message->time.ns / 1000 : NO_VALUE,
                .step = NO_VALUE,
                .repeats = 1,
                .request_bytes = message->request_bytes,
                .segment_bytes = message->request_bytes,
                .allocated_bytes = message->allocated_bytes,
                .active_bytes = message->allocated_bytes,
                .reserved_bytes = message->reserved_bytes,
                .device_free_bytes = message->free_bytes,
                .largest_free_bytes = NO_VALUE},
        .peak_reserved_bytes = NO_VALUE};

    attach(&failure, ref);
    if (!failure_is_warning(&failure))
        failure.oom.fatal = message->in_traceback > 0 ? 1 : NO_VALUE;
    return failure;
}

/* Frameworks print an error again as it travels up, and put ones that lack figures around it. */
static bool is_retold(const struct failure *earlier, const struct failure *later)
{
    if (!known(later->oom.request_bytes))
        return true;
    if (!known(earlier->oom.request_bytes))
        return earlier->oom.fatal != 1 || same_string(earlier->form, later->form);
    if (!known(earlier->oom.allocated_bytes))
        return agrees(earlier->oom.request_bytes, later->oom.request_bytes);
    return later->oom.request_bytes == earlier->oom.request_bytes &&
           later->oom.allocated_bytes == earlier->oom.allocated_bytes;
}

static void add_lone_message(failure_list *lone, struct failure later)
{
    struct failure *earlier = lone->count ? VEC_LAST(lone) : NULL;

    if (!earlier || !is_retold(earlier, &later)) {
        VEC_PUSH(lone, later);
        return;
    }
    /* The telling with the most figures stands for both. */
    bool is_error = !failure_is_warning(&later);
    bool says_more =
        is_error && (failure_is_warning(earlier) ||
                     (known(later.oom.request_bytes) && !known(earlier->oom.request_bytes)));
    struct failure kept = says_more ? later : *earlier;

    take_clues(&kept, says_more ? earlier->message : later.message);
    kept.oom.repeats = earlier->oom.repeats + 1;
    kept.oom.fatal = is_error && earlier->oom.fatal != 1 ? later.oom.fatal : earlier->oom.fatal;
    *earlier = kept;
}

/* Goes backward, as the last message is the likeliest to be about the trace's last OOM. Returns the
 * failures that only messages show. */
static failure_list match_messages(const struct allocator *allocator, failure_list *traced)
{
    bool *is_matched = xcalloc(allocator->messages.count + 1, sizeof *is_matched);
    size_t end = traced->count;
    failure_list lone = {0};

    for (size_t i = allocator->messages.count; i-- > 0;) {
        const struct message_ref *ref = &allocator->messages.items[i];
        for (size_t at = end; !is_matched[i] && at > 0 && end - at < LOOKBACK; at--) {
            is_matched[i] = describes(message_of(ref), &traced->items[at - 1].oom);
            if (is_matched[i]) {
                attach(&traced->items[at - 1], ref);
                /* One log may repeat another's messages, from the last one on. */
                end = traced->count - at < LOOKBACK ? traced->count : at;
            }
        }
    }
    for (size_t i = 0; i < allocator->messages.count; i++)
        if (!is_matched[i])
            add_lone_message(&lone, failure_of_message(&allocator->messages.items[i]));
    free(is_matched);
    return lone;
}

failure_list failures_list(const struct allocator *allocator)
{
    failure_list traced = {0};

    if (allocator->trace)
        VEC_EACH (const struct oom, oom, &allocator->trace->digest.ooms)
            VEC_PUSH(&traced, verdict_of_oom(&allocator->trace->digest, oom));
    failure_list lone = match_messages(allocator, &traced);
    bool trace_ends_it = traced.count && VEC_LAST(&traced)->oom.fatal;
    failure_list all = trace_ends_it ? lone : traced, later = trace_ends_it ? traced : lone;

    VEC_EACH (const struct failure, failure, &later)
        VEC_PUSH(&all, *failure);
    VEC_RELEASE(&later);
    VEC_EACH (struct failure, failure, &all) {
        bool is_last = failure == VEC_LAST(&all);
        failure->oom.fatal = is_last ? failure->oom.fatal : 0; /* it lived to fail again */
        failure->other_processes_bytes = is_last ? allocator->other_processes_bytes : NO_VALUE;
        failure->capacity_bytes = first_known(failure->capacity_bytes, allocator->gpu_total_bytes);
        failure->cap_bytes = first_known(failure->cap_bytes, allocator->cap_bytes);
        verdict_reach(failure);
    }
    return all;
}

struct failure failures_last(const struct allocator *allocator)
{
    failure_list all = allocator ? failures_list(allocator) : (failure_list){0};
    struct failure last = all.count ? *VEC_LAST(&all) : (struct failure){0};

    if (allocator && allocator->trace && snapshot_is_rocm(allocator->trace->snapshot))
        last.clues.backend = "rocm";
    VEC_RELEASE(&all);
    return last;
}

void failures_add_rows(const struct allocator *allocator, struct diagnosis *diagnosis)
{
    failure_list all = failures_list(allocator);

    VEC_EACH (const struct failure, failure, &all) {
        int64_t limit_bytes =
            failure->bound == BOUND_UNSTATED_CAP ? NO_VALUE : failure->most_limit_bytes;
        VEC_PUSH(&diagnosis->ooms,
                 (struct oom_row){failure->oom, allocator->process, failure->cause, allocator->rank,
                                  allocator->device, failure->capacity_bytes, limit_bytes});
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
