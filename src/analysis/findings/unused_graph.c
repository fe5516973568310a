/* A forward pass that kept its activations for a backward pass that never began.
 *
 * Under no_grad() a pass also leaves blocks behind: its outputs, autocast's copies of the weights
 * and a KV cache. The first are few, and the others are recognised and left out. */
#include "analysis/findings/detectors.h"

/* A graph saves a tensor or more for each layer, and much of all that its pass makes. Under
 * no_grad() a few outputs stay, and nearly everything is dropped on the way. */
#define LEAST_GRAPH_BYTES MIB
enum { LEAST_BLOCKS = 8, LEAST_PERCENT = 20 };
/* A KV cache is blocks of one size. The logits beside it are less than the rest of 100%. */
enum { UNIFORM_PERCENT = 90 };

/* What one forward pass left behind. */
struct graph {
    int32_t first_event, last_event;
    /* The next backward or OOM. Blocks that live to see it may have been meant for a backward. */
    int64_t deadline;
    int64_t made_bytes, kept_bytes, kept_blocks;
    int64_t common_size, common_bytes; /* the size that accounts for the most of `kept_bytes` */
    bool is_open;                      /* the trace ends with its graph still live */
    const struct block *largest;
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

/* Those that are not for training. A dump may be taken before a pass's backward, so if no earlier
 * pass shows that the job trains, a graph that is still there proves nothing either way. */
static void list_passes(struct examination *examination, graph_list *passes)
{
    const struct trace *trace = examination->trace;
    const struct oom *ooms = trace->digest.ooms.items;
    int64_t sibling_us = sibling_oom_time(trace);
    bool trains = trace->digest.ooms.count > 0;

    VEC_EACH (const struct pass, pass, &trace->description.passes) {
        trains |= pass->is_differentiated;
        if (pass->phase == PHASE_FORWARD && pass->purpose == PURPOSE_TRAINING && !trains)
            examination_cannot_tell(examination);
        if (pass->phase != PHASE_FORWARD || pass->purpose == PURPOSE_TRAINING)
            continue;
        int64_t deadline = pass->next_backward == EVENT_NEVER ? INT64_MAX : pass->next_backward;
        VEC_BISECT(next, &trace->digest.ooms, ooms[next].event >= pass->first);
        if (next < trace->digest.ooms.count)
            deadline = smaller(deadline, ooms[next].event);
        /* A model that is split over devices may show as several passes on each. Any of those
         * after the last backward pass may have been cut off by the other device's OOM. */
        if (known(sibling_us) && deadline == INT64_MAX &&
            trace->events.items[pass->first].time_us <= sibling_us)
            deadline = pass->first;
        VEC_PUSH(passes, (struct graph){pass->first, pass->end, .deadline = deadline});
    }
}

static void keep(struct graph *pass, const struct block *block, int64_t count_of_its_size)
{
    pass->kept_bytes += block->requested_bytes;
    pass->kept_blocks++;
    if (count_of_its_size * block->requested_bytes > pass->common_bytes) {
        pass->common_size = block->requested_bytes;
        pass->common_bytes = count_of_its_size * block->requested_bytes;
    }
    if (!pass->largest || block->requested_bytes > pass->largest->requested_bytes)
        pass->largest = block;
    pass->is_open = pass->largest->free_event == EVENT_NEVER;
}

static bool is_left_behind(const struct graph *pass, const struct block *block)
{
    return block->free_event > pass->last_event && block->free_event < pass->deadline &&
           !block->pool && !category_is_kept(block->category) &&
           block->category != CATEGORY_KV_CACHE;
}

static void measure_pass(const struct trace *trace, const struct map *weight_copies,
                         struct graph *pass)
{
    struct map counts = {0};

    BLOCKS_BETWEEN (block, trace, pass->first_event, pass->last_event) {
        pass->made_bytes += block->requested_bytes;
        if (!is_left_behind(pass, block))
            continue;
        const int64_t *copies = map_find(weight_copies, (uint64_t)block->requested_bytes);
        int64_t count = ++*map_at(&counts, (uint64_t)block->requested_bytes, 0);
        if (!copies || count > *copies)
            keep(pass, block, count - (copies ? *copies : 0));
    }
    map_release(&counts);
}

static bool is_uniform(const struct graph *pass)
{
    return pass->common_bytes * 100 >= pass->kept_bytes * UNIFORM_PERCENT;
}

/* Whether two passes left a KV cache that no rule recognised: the same number of equal blocks,
 * which are larger in the second by the new tokens. */
static bool is_cache_step(const struct graph *before, const struct graph *after)
{
    return is_uniform(after) && before->common_size && after->common_size > before->common_size &&
           after->common_bytes / after->common_size == before->common_bytes / before->common_size;
}

static bool kept_a_graph(const graph_list *passes, size_t index)
{
    const struct graph *pass = &passes->items[index];

    if (pass->kept_blocks < LEAST_BLOCKS || pass->kept_bytes < LEAST_GRAPH_BYTES ||
        pass->kept_bytes * 100 < pass->made_bytes * LEAST_PERCENT)
        return false;
    return !(index > 0 && is_cache_step(pass - 1, pass)) &&
           !(index + 1 < passes->count && is_cache_step(pass, pass + 1));
}

/* The passes that kept a graph. */
struct tally {
    const struct graph *worst;
    size_t count, open_count;
    int64_t open_bytes;
};

static void add_to_tally(struct examination *examination, struct tally *tally,
                         const struct graph *pass)
{
    BLOCKS_BETWEEN (block, examination->trace, pass->first_event, pass->last_event)
        if (is_left_behind(pass, block))
            examination_blame(examination, block);
    if (!tally->count++ || pass->kept_bytes > tally->worst->kept_bytes)
        tally->worst = pass;
    tally->open_count += pass->is_open;
    tally->open_bytes += pass->is_open ? pass->kept_bytes : 0;
}

static void report_graphs(struct examination *examination, const struct tally *tally)
{
    const struct graph *worst = tally->worst;
    const struct place *caller = block_origin(examination->trace, worst->largest)->caller;
    const char *variant = tally->open_count > 1 ? "piling_up" : "dropped";
    struct finding *finding = examination_report(
        examination, variant, larger(worst->kept_bytes, tally->open_bytes),
        FIGURES(
            NAME("line",
                 (caller ? caller : place_of_block(examination->places, worst->largest))->label),
            NAME("code", caller ? caller->code : NULL), NUMBER("passes", tally->count),
            NUMBER("kept_bytes", worst->kept_bytes), NUMBER("open_graphs", tally->open_count),
            NUMBER("open_bytes", tally->open_bytes)));

    finding->event = worst->last_event;
}

void detect_unused_graph(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    struct tally tally = {0};
    graph_list passes = {0};
    struct map weight_copies = {0}; /* how many weights have 16-bit copies of each size */

    list_passes(examination, &passes);
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->category == CATEGORY_PARAMETERS)
            ++*map_at(&weight_copies, (uint64_t)block->requested_bytes / 2, 0);
    VEC_EACH (struct graph, pass, &passes)
        measure_pass(trace, &weight_copies, pass);
    for (size_t i = 0; i < passes.count; i++)
        if (kept_a_graph(&passes, i))
            add_to_tally(examination, &tally, &passes.items[i]);
    if (tally.worst)
        report_graphs(examination, &tally);
    map_release(&weight_copies);
    VEC_RELEASE(&passes);
}
