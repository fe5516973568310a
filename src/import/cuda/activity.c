#include "import/cuda/activity.h"

/* September 2001 on the epoch, and an uptime of 31 years. */
#define EARLIEST_EPOCH_NS INT64_C(1000000000000000000)
/* The year 2116. Differences of times below it cannot overflow. */
#define LATEST_NS (INT64_C(1) << 62)

struct stamp activity_stamp(int64_t ns)
{
    if (ns < 0 || ns > LATEST_NS)
        return stamp_missing;
    return (struct stamp){ns >= EARLIEST_EPOCH_NS ? STAMP_EPOCH : STAMP_RELATIVE, ns, 1, NO_VALUE};
}

static bool within(int64_t value, int64_t most)
{
    return value >= 0 && value <= most;
}

static bool absent_or_within(int64_t value, int64_t most)
{
    return !known(value) || within(value, most);
}

static bool is_sound(const struct cuda_event *event)
{
    if (event->time.clock == STAMP_NONE || !within(event->operation, CUDA_POOL_TRIMMED) ||
        !known(event->address) || !absent_or_within(event->device, SNAPSHOT_MAX_DEVICES - 1) ||
        !absent_or_within(event->pid, ACTIVITY_NO_ID) ||
        !absent_or_within(event->pool_type, CUDA_POOL_IMPORTED) ||
        !absent_or_within(event->pool_size_bytes, MAX_SIZE_BYTES) ||
        !absent_or_within(event->pool_used_bytes, MAX_SIZE_BYTES))
        return false;
    return event->operation >= CUDA_POOL_CREATED ||
           (within(event->size_bytes, MAX_SIZE_BYTES) &&
            within(event->memory_kind, CUDA_MEMORY_MANAGED_STATIC));
}

void activity_add(struct source *source, struct cuda_event event)
{
    if (event.operation >= CUDA_POOL_CREATED) {
        event.pool_address = event.address;
        event.pool_size_bytes = event.size_bytes;
    } else if (event.pool_type == CUDA_POOL_NONE) {
        event.pool_address = event.pool_threshold_bytes = NO_VALUE;
        event.pool_size_bytes = event.pool_used_bytes = NO_VALUE;
    }
    /* 2^64 - 1 is how a pool is told never to shrink. */
    if (known(event.pool_threshold_bytes) && event.pool_threshold_bytes < 0)
        event.pool_threshold_bytes = INT64_MAX;
    if (event.device == ACTIVITY_NO_ID)
        event.device = NO_VALUE;
    event.context = activity_up_to(event.context, ACTIVITY_NO_ID - 1);
    event.stream = activity_up_to(event.stream, ACTIVITY_NO_ID - 1);
    event.correlation = activity_up_to(event.correlation, ACTIVITY_NO_ID - 1);
    if (is_sound(&event))
        *log_add_cuda_event(&source->log) = event;
    else
        source->damaged_records++;
}

void activity_add_lifetime(struct source *source, struct cuda_event event, int64_t end_ns)
{
    size_t before = source->log.cuda_events.count;

    event.operation = end_ns == 0 || end_ns >= event.time.ns ? CUDA_ALLOCATE : NO_VALUE;
    activity_add(source, event);
    if (end_ns == 0 || source->log.cuda_events.count == before)
        return;
    event.operation = CUDA_RELEASE;
    event.time = activity_stamp(end_ns);
    event.pc = NO_VALUE;
    activity_add(source, event);
}

int64_t activity_only_pid(const struct log *log)
{
    VEC_EACH (const struct cuda_event, event, &log->cuda_events)
        if (event->pid != log->cuda_events.items[0].pid)
            return NO_VALUE;
    return log->cuda_events.count ? log->cuda_events.items[0].pid : NO_VALUE;
}
