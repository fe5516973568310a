/* A forward pass that kept its activations for a backward pass that never began.
 *
 * Under no_grad() a pass also leaves blocks behind: its outputs, autocast's copies of the weights
 * and a KV cache. The first are few, and the others are left out as the description names them. */
#include "analysis/findings/detectors.h"

/* A graph saves a tensor or more for each layer, and much of all that its pass makes. Under
 * no_grad() a few outputs stay, and nearly everything is dropped on the way. */
#define LEAST_GRAPH_BYTES MIB
enum { LEAST_BLOCKS = 8, LEAST_PERCENT = 20 };
/* A KV cache is blocks of one size. The logits beside it are less than the rest of 100%. */
enum { UNIFORM_PERCENT = 90 };

/* What one forward pass left behind. */
struct graph {
    const struct pass *pass;
    /* The next backward or OOM. Blocks that live to see it may have been meant for a backward. */
    int64_t deadline;
    int64_t made_bytes;
    struct block_sum kept;
    int64_t common_size, common_count; /* of the equal blocks that hold the most of what is kept */
};

typedef VEC(struct graph) graph_list;

/* The time of the process's last OOM on any other device, which ends this one's work too. */
static int64_t sibling_oom_time(const struct trace *trace)
{
    int64_t time_us = NO_VALUE;

    VEC_EACH (struct trace *const, sibling, &trace->snapshot->traces)
        VEC_EACH (const struct segment_event, event, &(*sibling)->segment_events)
            if (*sibling != trace && event->action == ACTION_OOM)
                time_us = larger(time_us, known(event->time_us) ? event->time_us : INT64_MAX);
    return time_us;
}

static int64_t deadline_of(const struct trace *trace, const struct pass *pass, int64_t sibling_us)
{
    const struct oom *ooms = trace->digest.ooms.items;
    int64_t deadline = pass->next_backward == EVENT_NEVER ? INT64_MAX : pass->next_backward;

    VEC_BISECT(next, &trace->digest.ooms, ooms[next].event >= pass->first);
    if (next < trace->digest.ooms.count)
        return smaller(deadline, ooms[next].event);
    /* A model that is split over devices may show as several passes on each. Any of those after the
     * last backward pass may have been cut off by the other device's OOM. */
    bool is_cut_off = known(sibling_us) && deadline == INT64_MAX &&
                      trace->events.items[pass->first].time_us <= sibling_us;
    return is_cut_off ? pass->first : deadline;
}

static bool is_left_behind(const struct graph *graph, const struct block *block)
{
    return block->free_event > graph->pass->end && block->free_event < graph->deadline &&
           !block->pool && !category_is_kept(block->category) &&
           block->category != CATEGORY_KV_CACHE;
}

static struct graph graph_of(const struct trace *trace, const struct pass *pass, int64_t deadline)
{
    struct graph graph = {pass, .deadline = deadline};
    struct map counts = {0}; /* by size, less the casts of weights */

    BLOCKS_BETWEEN (block, trace, pass->first, pass->end) {
        int64_t bytes = block->requested_bytes;

        graph.made_bytes += bytes;
        if (!is_left_behind(&graph, block))
            continue;
        const int64_t *casts = map_find(&trace->description.casts, (uint64_t)bytes);
        int64_t count = ++*map_at(&counts, (uint64_t)bytes, casts ? -*casts : 0);
        if (count > 0)
            block_sum_add(&graph.kept, block);
        if (count * bytes > graph.common_count * graph.common_size) {
            graph.common_size = bytes;
            graph.common_count = count;
        }
    }
    map_release(&counts);
    return graph;
}

/* Of the passes that are not for training. A dump may be taken before a pass's backward, so if no
 * earlier pass shows that the job trains, a graph that is still there proves nothing either way. */
static graph_list list_graphs(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    int64_t sibling_us = sibling_oom_time(trace);
    bool trains = trace->digest.ooms.count > 0;
    graph_list graphs = {0};

    VEC_EACH (const struct pass, pass, &trace->description.passes) {
        trains |= pass->is_differentiated;
        if (pass->phase == PHASE_FORWARD && pass->purpose != PURPOSE_TRAINING)
            ARENA_PUSH(&examination->scratch, &graphs,
                       graph_of(trace, pass, deadline_of(trace, pass, sibling_us)));
        else if (pass->phase == PHASE_FORWARD && !trains)
            examination_cannot_tell(examination);
    }
    return graphs;
}

/* Whether two passes left a KV cache that no rule recognised: the same number of equal blocks,
 * which are larger in the second by the new tokens. */
static bool is_cache_step(const struct graph *before, const struct graph *after)
{
    return after->common_count == before->common_count &&
           after->common_size > before->common_size &&
           after->common_count * after->common_size * 100 >= after->kept.bytes * UNIFORM_PERCENT;
}

static bool is_a_graph(const graph_list *graphs, const struct graph *graph)
{
    return graph->kept.count >= LEAST_BLOCKS && graph->kept.bytes >= LEAST_GRAPH_BYTES &&
           graph->kept.bytes * 100 >= graph->made_bytes * LEAST_PERCENT &&
           !(graph > graphs->items && is_cache_step(graph - 1, graph)) &&
           !(graph < VEC_LAST(graphs) && is_cache_step(graph, graph + 1));
}

void detect_unused_graph(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    graph_list graphs = list_graphs(examination);
    const struct graph *worst = NULL;
    int64_t count = 0, open_count = 0, open_bytes = 0; /* open: still live when the trace ends */

    VEC_EACH (const struct graph, graph, &graphs) {
        if (!is_a_graph(&graphs, graph))
            continue;
        bool is_open = graph->kept.largest->free_event == EVENT_NEVER;

        BLOCKS_BETWEEN (block, trace, graph->pass->first, graph->pass->end)
            if (is_left_behind(graph, block))
                examination_blame(examination, block);
        if (!count++ || graph->kept.bytes > worst->kept.bytes)
            worst = graph;
        open_count += is_open;
        open_bytes += is_open ? graph->kept.bytes : 0;
    }
    if (!worst)
        return;
    const struct place *caller = block_origin(trace, worst->kept.largest)->caller;
    const struct place *line =
        caller ? caller : place_of_block(examination->places, worst->kept.largest);

    examination_report(examination, open_count > 1 ? "piling_up" : "dropped",
                       larger(worst->kept.bytes, open_bytes),
                       FIGURES(NAME("line", line->label),
                               NAME("code", caller ? caller->code : NULL), NUMBER("passes", count),
                               NUMBER("kept_bytes", worst->kept.bytes),
                               NUMBER("open_graphs", open_count), NUMBER("open_bytes", open_bytes)))
        ->event = worst->pass->end;
}
