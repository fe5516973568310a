#include "analysis/predict/workload.h"

#include "base/hash.h"

struct builder {
    const struct trace *trace;
    struct workload *workload;
    struct conf conf;
    uint32_t *request_of_block;
    struct map lane_numbers;
    uint32_t last_lane;
    int64_t reserved_bytes, peak_reserved_bytes; /* both relative to the trace's start */
};

static int compare_lanes(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;

    return a->pool != b->pool ? COMPARE(a->pool, b->pool) : COMPARE(a->stream, b->stream);
}

static uint32_t lane_number(struct builder *builder, struct lane lane)
{
    struct workload *workload = builder->workload;
    size_t count = workload->lanes.count;

    if (count && compare_lanes(&workload->lanes.items[builder->last_lane], &lane) == 0)
        return builder->last_lane;
    builder->last_lane =
        (uint32_t)*map_at(&builder->lane_numbers, hash_mix(lane.pool, lane.stream), (int64_t)count);
    if (builder->last_lane == count)
        VEC_PUSH(&workload->lanes, lane);
    return builder->last_lane;
}

static uint32_t add_request(struct builder *builder, enum demand_kind kind, struct lane lane,
                            int64_t bytes, int64_t event)
{
    struct workload *workload = builder->workload;
    struct workload_request request = {bytes, (int32_t)event, lane_number(builder, lane)};
    uint32_t index = (uint32_t)workload->requests.count;

    VEC_PUSH(&workload->requests, request);
    workload_add_demand(workload, kind, index);
    return index;
}

static void add_block(struct builder *builder, const struct block *block)
{
    builder->request_of_block[block - builder->trace->blocks.items] =
        add_request(builder, DEMAND_ALLOCATE, (struct lane){block->pool, block->stream},
                    block->requested_bytes, block->alloc_event);
}

/* Their real order is lost. Those that last, such as weights, usually came first. */
static int compare_older_blocks(const void *left, const void *right)
{
    const struct block *a = *(const struct block *const *)left;
    const struct block *b = *(const struct block *const *)right;

    if (a->done_event != b->done_event)
        return COMPARE(b->done_event, a->done_event);
    return a->requested_bytes != b->requested_bytes
               ? COMPARE(b->requested_bytes, a->requested_bytes)
               : COMPARE(a->address, b->address);
}

static void add_older_blocks(struct builder *builder)
{
    VEC(const struct block *) older = {0};

    VEC_EACH (const struct block, block, &builder->trace->blocks)
        if (block_is_live(block, EVENT_BEFORE))
            VEC_PUSH(&older, block);
    VEC_SORT(&older, compare_older_blocks);
    VEC_EACH (const struct block *, block, &older)
        add_block(builder, *block);
    VEC_RELEASE(&older);
}

static bool is_release(const struct event *event)
{
    return event->action == ACTION_SEGMENT_FREE || event->action == ACTION_SEGMENT_UNMAP;
}

/* Whether the releases from `first` to before `end` were the allocator's own doing. They then serve
 * a request, whose stack they carry, and which without them would have gone past the limit. */
static bool served_a_request(const struct builder *builder, size_t first, size_t end)
{
    const struct trace *trace = builder->trace;
    const struct event *events = trace->events.items;

    if (end == trace->events.count || action_is_about_block(events[end].action))
        return false;
    if (events[end].action == ACTION_OOM)
        return true;
    int64_t wanted_bytes = segment_event_change(&trace->segment_events.items[events[end].index]);
    if (wanted_bytes <= 0 || events[first].stack != events[end].stack)
        return false;
    size_t next = end;
    while (next < trace->events.count && events[next].action == ACTION_SEGMENT_MAP)
        next++;
    if (next < trace->events.count && events[next].action == ACTION_ALLOC) {
        int64_t block_bytes = trace->blocks.items[events[next].index].size_bytes;
        wanted_bytes = larger(wanted_bytes, conf_segment_bytes(&builder->conf, block_bytes));
    }
    return builder->conf.collection_threshold > 0 ||
           builder->reserved_bytes + wanted_bytes > builder->peak_reserved_bytes;
}

/* Returns the last event of the run of releases that begins at `first`. */
static size_t add_releases(struct builder *builder, size_t first)
{
    const struct trace *trace = builder->trace;
    size_t end = first;

    while (end < trace->events.count && is_release(&trace->events.items[end]))
        end++;
    bool was_asked_for = !served_a_request(builder, first, end);
    int64_t emptied_pool = 0;
    if (was_asked_for)
        workload_add_demand(builder->workload, DEMAND_EMPTY, 0);
    for (size_t at = first; at < end; at++) {
        const struct segment_event *release =
            &trace->segment_events.items[trace->events.items[at].index];
        builder->reserved_bytes -= release->size_bytes;
        if (release->pool > 0 && release->pool != emptied_pool) {
            emptied_pool = release->pool;
            workload_add_demand(builder->workload, DEMAND_EMPTY, (uint32_t)emptied_pool);
        }
    }
    return end - 1;
}

/* A trace may leave its frees out: a block then ends at another's event, or at its free request. */
struct unseen_end {
    int32_t event;
    uint32_t block;
};

typedef VEC(struct unseen_end) unseen_ends;

static int compare_unseen_ends(const void *left, const void *right)
{
    const struct unseen_end *a = left, *b = right;

    return a->event != b->event ? COMPARE(b->event, a->event) : COMPARE(b->block, a->block);
}

/* Latest first. */
static void list_unseen_ends(const struct trace *trace, unseen_ends *ends)
{
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->done_event == block->free_event && block->done_event > block->alloc_event &&
            block->done_event != EVENT_NEVER &&
            trace->events.items[block->done_event].action != ACTION_FREE_COMPLETED)
            VEC_PUSH(ends, (struct unseen_end){block->done_event,
                                               (uint32_t)(block - trace->blocks.items)});
    VEC_SORT(ends, compare_unseen_ends);
}

static void add_events(struct builder *builder)
{
    const struct trace *trace = builder->trace;
    const struct segment_event *fatal = trace_fatal_oom(trace),
                               *others = trace->segment_events.items;
    size_t end = fatal ? (size_t)fatal->event + 1 : trace->events.count;
    unseen_ends ends = {0};

    list_unseen_ends(trace, &ends);
    for (size_t at = 0; at < end; at++) {
        const struct event *event = &trace->events.items[at];
        for (; ends.count && (size_t)VEC_LAST(&ends)->event <= at; ends.count--)
            workload_add_demand(builder->workload, DEMAND_FREE,
                                builder->request_of_block[VEC_LAST(&ends)->block]);
        if (event->action == ACTION_ALLOC)
            add_block(builder, &trace->blocks.items[event->index]);
        else if (event->action == ACTION_FREE_COMPLETED)
            workload_add_demand(builder->workload, DEMAND_FREE,
                                builder->request_of_block[event->index]);
        else if (is_release(event))
            at = add_releases(builder, at);
        else if (event->action != ACTION_FREE_REQUESTED)
            builder->reserved_bytes += segment_event_change(&others[event->index]);
        if (event->action == ACTION_OOM) {
            const struct segment_event *oom = &others[event->index];
            add_request(builder, oom == fatal ? DEMAND_ALLOCATE : DEMAND_TRY,
                        (struct lane){(uint32_t)larger(oom->pool, 0), oom->stream}, oom->size_bytes,
                        oom->event);
        }
    }
    builder->workload->cut_short = fatal != NULL;
    VEC_RELEASE(&ends);
}

static void sort_lanes(struct builder *builder)
{
    struct workload *workload = builder->workload;

    if (workload->lanes.count < 2)
        return;
    uint32_t *renumbered = xcalloc(workload->lanes.count, sizeof *renumbered);
    VEC_SORT(&workload->lanes, compare_lanes);
    VEC_EACH (const struct lane, lane, &workload->lanes)
        renumbered[*map_at(&builder->lane_numbers, hash_mix(lane->pool, lane->stream), 0)] =
            (uint32_t)(lane - workload->lanes.items);
    VEC_EACH (struct workload_request, request, &workload->requests)
        request->lane = renumbered[request->lane];
    free(renumbered);
}

void workload_of_trace(const struct trace *trace, struct workload *out)
{
    struct builder builder = {.trace = trace,
                              .workload = out,
                              .conf = conf_recorded(trace),
                              .request_of_block =
                                  xcalloc(trace->blocks.count + 1, sizeof(uint32_t))};
    int64_t reserved_bytes = 0;

    *out = (struct workload){.oldest_first = workload_prefers_oldest(trace)};
    VEC_RESERVE(&out->requests, trace->blocks.count);
    VEC_RESERVE(&out->demands, 2 * trace->blocks.count);
    VEC_EACH (const struct segment_event, event, &trace->segment_events) {
        reserved_bytes += segment_event_change(event);
        builder.peak_reserved_bytes = larger(builder.peak_reserved_bytes, reserved_bytes);
    }
    add_older_blocks(&builder);
    add_events(&builder);
    sort_lanes(&builder);
    map_release(&builder.lane_numbers);
    free(builder.request_of_block);
}

void workload_release(struct workload *workload)
{
    VEC_RELEASE(&workload->demands);
    VEC_RELEASE(&workload->requests);
    VEC_RELEASE(&workload->lanes);
}

int64_t workload_peak(const struct workload *workload, size_t *demands)
{
    int64_t live_bytes = 0, peak_bytes = 0;

    VEC_EACH (const struct demand, demand, &workload->demands) {
        if (demand->kind == DEMAND_ALLOCATE)
            live_bytes += workload->requests.items[demand->index].bytes;
        else if (demand->kind == DEMAND_FREE)
            live_bytes -= workload->requests.items[demand->index].bytes;
        if (demands && live_bytes > peak_bytes)
            *demands = (size_t)(demand - workload->demands.items) + 1;
        peak_bytes = larger(peak_bytes, live_bytes);
    }
    return peak_bytes;
}
