#include "analysis/predict/workload.h"

#include "analysis/replay/replay.h"
#include "base/hash.h"

struct builder {
    const struct trace *trace;
    struct workload *workload;
    struct conf conf;
    uint32_t *request_of_block;
    struct map lane_numbers;
    struct replay replay;
};

static uint32_t add_request(struct builder *builder, enum demand_kind kind, struct lane lane,
                            int64_t bytes, int64_t event)
{
    struct workload *workload = builder->workload;
    const struct lane *known_lane = VEC_FOR_KEY(&workload->lanes, &builder->lane_numbers,
                                                hash_mix(lane.pool, lane.stream), lane);
    struct workload_request request = {bytes, (int32_t)event,
                                       (uint32_t)(known_lane - workload->lanes.items)};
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
    int64_t reserved_bytes = builder->replay.bytes.reserved +
                             trace->segment_events.items[events[first].index].size_bytes;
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
           reserved_bytes + wanted_bytes > trace->digest.peak.reserved;
}

/* For the run of releases that begins at `first`. */
static void add_releases(struct builder *builder, size_t first)
{
    const struct trace *trace = builder->trace;
    size_t end = first;

    while (end < trace->events.count && is_release(&trace->events.items[end]))
        end++;
    int64_t emptied_pool = 0;
    if (!served_a_request(builder, first, end))
        workload_add_demand(builder->workload, DEMAND_EMPTY, 0);
    for (size_t at = first; at < end; at++) {
        const struct segment_event *release =
            &trace->segment_events.items[trace->events.items[at].index];
        if (release->pool > 0 && release->pool != emptied_pool) {
            emptied_pool = release->pool;
            workload_add_demand(builder->workload, DEMAND_EMPTY, (uint32_t)emptied_pool);
        }
    }
}

static void add_events(struct builder *builder)
{
    const struct trace *trace = builder->trace;
    const struct segment_event *fatal = trace_fatal_oom(trace);
    struct replay *replay = &builder->replay;

    for (replay_begin(replay, trace); !builder->workload->cut_short && replay_advance(replay);) {
        const struct event *event = &trace->events.items[replay->event];

        if (replay->ended)
            workload_add_demand(builder->workload, DEMAND_FREE,
                                builder->request_of_block[replay->ended - trace->blocks.items]);
        if (event->action == ACTION_ALLOC) {
            add_block(builder, &trace->blocks.items[event->index]);
        } else if (is_release(event) && (!replay->event || !is_release(event - 1))) {
            add_releases(builder, (size_t)replay->event);
        } else if (event->action == ACTION_OOM) {
            const struct segment_event *oom = &trace->segment_events.items[event->index];
            builder->workload->cut_short = oom == fatal;
            add_request(builder, oom == fatal ? DEMAND_ALLOCATE : DEMAND_TRY,
                        (struct lane){(uint32_t)larger(oom->pool, 0), oom->stream}, oom->size_bytes,
                        oom->event);
        }
    }
}

void workload_of_trace(const struct trace *trace, struct workload *out)
{
    struct builder builder = {.trace = trace,
                              .workload = out,
                              .conf = conf_recorded(trace),
                              .request_of_block =
                                  xcalloc(trace->blocks.count + 1, sizeof(uint32_t))};

    *out = (struct workload){.oldest_first = workload_prefers_oldest(trace)};
    VEC_RESERVE(&out->requests, trace->blocks.count);
    VEC_RESERVE(&out->demands, 2 * trace->blocks.count);
    add_older_blocks(&builder);
    add_events(&builder);
    map_release(&builder.lane_numbers);
    free(builder.request_of_block);
}

void workload_release(struct workload *workload)
{
    VEC_RELEASE(&workload->demands);
    VEC_RELEASE(&workload->requests);
    VEC_RELEASE(&workload->lanes);
}

int64_t workload_peak(const struct workload *workload)
{
    int64_t live_bytes = 0, peak_bytes = 0;

    VEC_EACH (const struct demand, demand, &workload->demands) {
        if (demand->kind == DEMAND_ALLOCATE)
            live_bytes += workload->requests.items[demand->index].bytes;
        else if (demand->kind == DEMAND_FREE)
            live_bytes -= workload->requests.items[demand->index].bytes;
        peak_bytes = larger(peak_bytes, live_bytes);
    }
    return peak_bytes;
}
