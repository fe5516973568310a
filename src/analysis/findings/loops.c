/* Besides its steps, a job has a loop wherever it evaluates or generates with no training between.
 * A turn runs from one call of the model to the next, so it includes what is done with the output.
 */
#include "analysis/findings/loops.h"

/* Each caller's loop is searched on its own. A batch seldom goes through more models than this. */
enum { MOST_CALLERS = 8 };
/* A prompt's pass asks for many times the memory of a pass over one token. */
enum { PROMPT_FACTOR = 2 };

static bool is_inference(const struct pass *pass)
{
    return pass->phase == PHASE_FORWARD &&
           (pass->purpose == PURPOSE_EVALUATION || pass->purpose == PURPOSE_GENERATION);
}

/* The pass begins a turn, or else belongs to the latest. */
static void add_pass(const struct trace *trace, struct loop *loop, const struct pass *pass,
                     bool begins_turn, struct arena *arena)
{
    bool is_last = pass == VEC_LAST(&trace->description.passes);

    if (begins_turn && loop->turns.count)
        VEC_LAST(&loop->turns)->last_event = pass->first - 1;
    if (begins_turn || !loop->turns.count)
        ARENA_PUSH(arena, &loop->turns, (struct turn){.first_event = pass->first});
    VEC_LAST(&loop->turns)->last_event =
        (is_last ? (int32_t)trace->events.count : pass[1].first) - 1;
    loop->last_event = pass->last;
}

static int64_t bytes_besides_cache(const struct trace *trace, const struct pass *pass)
{
    int64_t bytes = 0;

    BLOCKS_BETWEEN (block, trace, pass->first, pass->last)
        bytes += block->category != CATEGORY_KV_CACHE ? block->requested_bytes : 0;
    return bytes;
}

static void add_loops_among(const struct trace *trace, const struct pass *first,
                            const struct pass *end, size_t least_turns, loop_list *loops,
                            struct arena *arena)
{
    struct loop generations = {.kind = LOOP_OF_GENERATIONS}, unbegun = {.kind = LOOP_OF_PASSES};
    loop_list by_caller = {0};
    struct map callers = {0};
    int64_t last_bytes = 0;
    size_t before = loops->count;

    for (const struct pass *pass = first; pass < end; pass++) {
        add_pass(trace, VEC_FOR_KEY(&by_caller, &callers, pass->caller, unbegun), pass, true,
                 arena);
        if (pass->purpose != PURPOSE_GENERATION)
            continue;
        int64_t bytes = bytes_besides_cache(trace, pass);
        add_pass(trace, &generations, pass, bytes >= PROMPT_FACTOR * last_bytes, arena);
        last_bytes = bytes;
    }
    VEC_EACH (const struct loop, loop, &by_caller)
        if (loop->turns.count >= least_turns && loops->count - before < MOST_CALLERS)
            ARENA_PUSH(arena, loops, *loop);
    if (generations.turns.count >= least_turns)
        ARENA_PUSH(arena, loops, generations);
    VEC_RELEASE(&by_caller);
    map_release(&callers);
}

loop_list loops_find(const struct trace *trace, size_t least_turns, struct arena *arena)
{
    const pass_list *passes = &trace->description.passes;
    struct loop steps = {.kind = LOOP_OF_STEPS};
    loop_list loops = {0};

    VEC_EACH (const struct step, step, &trace->digest.steps) {
        steps.last_event = (int32_t)step->last_event;
        ARENA_PUSH(arena, &steps.turns,
                   (struct turn){(int32_t)step->first_event, steps.last_event});
    }
    if (steps.turns.count >= least_turns)
        ARENA_PUSH(arena, &loops, steps);
    for (size_t first = 0, end; first < passes->count; first = end + 1) {
        for (end = first; end < passes->count && is_inference(&passes->items[end]);)
            end++;
        add_loops_among(trace, passes->items + first, passes->items + end, least_turns, &loops,
                        arena);
    }
    return loops;
}
