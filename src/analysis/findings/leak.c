/* A leak is a stack that, turn after turn of a loop, adds blocks that are still there when the loop
 * ends. loops.h has the loops: the job's steps, and the passes of each evaluation or generation.
 *
 * Warm-up and lazily made state add in one or two turns. Blocks that vary in shape are replaced,
 * not kept. A queue, or a list emptied each epoch, also lets old blocks go.
 *
 * A tensor that torch.cat() keeps extending leaks too: each turn replaces it with a larger one.
 *
 * Between periodic dumps any number of turns may be missing, and all that they added looks like one
 * turn's. Growth per turn is given only where enough turns were seen whole. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"
#include "analysis/findings/loops.h"

/* Per step. Less is a list of losses or metrics, which never fills a GPU. */
#define LEAST_STEP_BYTES (16 * KIB)
/* Per pass. An evaluation ends, and has good reason to keep its labels and predictions. */
#define LEAST_PASS_BYTES MIB
/* A pile that is freed when its evaluation ends counts only from this share of the peak on. */
enum { LEAST_PASSING_PERCENT = 10 };

/* What one stack added in one turn. */
struct addition {
    int32_t turn;
    struct block_sum blocks;
};

typedef VEC(struct addition) addition_list; /* by turn */

/* What became of the blocks that one stack made in a loop, and that outlived their turn. */
struct fate {
    addition_list kept;     /* to the loop's end */
    addition_list replaced; /* in the next turn */
    int64_t released_bytes; /* later than that, but within the loop */
    int32_t last_release;
    bool leaks_kept, leaks_replaced;
};

struct leak_search {
    const struct trace *trace;
    const struct loop *loop;
    bool is_of_steps;
    int64_t least_bytes;
    int32_t teardown;          /* later frees come after the loop */
    int32_t last_turn;         /* the last that ran to its end */
    int32_t last_trained_turn; /* the same, among steps with a backward; else 0 */
    int64_t *forward_bytes;    /* by turn: all that its forward passes asked for */
    VEC(struct fate) fates;
    struct map fate_of_stack;
    struct arena arena;
};

struct leak {
    int64_t bytes_per_turn; /* NO_VALUE if it grew in turns that were not recorded */
    int64_t total_bytes;
    int32_t first_turn, last_turn;
    const struct block *example;
    int64_t example_bytes; /* what that block added */
    bool is_replaced;
};

/* Those of one loop. */
struct leaks {
    enum loop_kind kind;
    struct leak worst;
    int64_t bytes_per_turn, bytes_per_minute, total_bytes;
    size_t count;
    bool is_let_go; /* after the loop, while the job went on */
};

static const struct turn *turn_of(const struct leak_search *search, int32_t number)
{
    return &search->loop->turns.items[number - 1];
}

static int32_t last_allocation(const struct trace *trace, int32_t until_event)
{
    while (until_event > 0 && trace->events.items[until_event].action != ACTION_ALLOC)
        until_event--;
    return until_event;
}

static bool grows_by_design(const struct leak_search *search, const struct block *block)
{
    return (block->category == CATEGORY_KV_CACHE && search->loop->kind != LOOP_OF_GENERATIONS) ||
           (block->category == CATEGORY_OPTIMIZER_STATE && block->phase == PHASE_OPTIMIZER);
}

static void add_block(struct leak_search *search, addition_list *list, const struct block *block,
                      int32_t turn)
{
    if (!list->count || VEC_LAST(list)->turn != turn)
        ARENA_PUSH(&search->arena, list, (struct addition){.turn = turn});
    block_sum_add(&VEC_LAST(list)->blocks, block);
}

static void follow_block(struct leak_search *search, const struct block *block, int32_t number)
{
    const struct turn *own = turn_of(search, number);

    if (block->phase == PHASE_FORWARD)
        search->forward_bytes[number] += block->requested_bytes;
    if (number > search->last_turn ||
        block->free_event <= smaller(own->last_event, search->teardown))
        return;
    struct fate *fate =
        VEC_FOR_KEY(&search->fates, &search->fate_of_stack, block->stack, (struct fate){0});
    bool outlives_next =
        own < VEC_LAST(&search->loop->turns) && block->free_event > own[1].last_event;
    bool is_warm_up =
        number == 1 && search->is_of_steps && search->trace->digest.history == HISTORY_WHOLE;

    if (block->free_event > own->last_event && (number == search->last_turn || !outlives_next))
        add_block(search, &fate->replaced, block, number);
    if (block->free_event > search->teardown) {
        if (!is_warm_up)
            add_block(search, &fate->kept, block, number);
    } else if (outlives_next) {
        fate->released_bytes += block->requested_bytes;
        fate->last_release = (int32_t)larger(fate->last_release, block->free_event);
    }
}

/* Drops the additions that are too small to count, and gives the sizes of the rest. */
static size_series notable_sizes(struct leak_search *search, addition_list *list)
{
    size_series sizes = {0};

    VEC_KEEP(const struct addition, each, list, each->blocks.bytes >= search->least_bytes);
    VEC_EACH (const struct addition, each, list)
        ARENA_PUSH(&search->arena, &sizes, each->blocks.bytes);
    return sizes;
}

/* The last three additions must be evenly spaced, and the next not overdue. In the last pass of an
 * evaluation even temporaries count as added, so that takes one more. */
static bool piles_up(struct leak_search *search, struct fate *fate, struct leak *leak)
{
    size_series sizes = notable_sizes(search, &fate->kept);

    if (sizes.count < (size_t)LEAK_STEPS + !search->is_of_steps)
        return false;
    const struct addition *last = VEC_LAST(&fate->kept);
    const struct block *example = last[-1].blocks.largest;
    int32_t period = last->turn - last[-1].turn;
    int32_t end_turn = search->last_trained_turn ? search->last_trained_turn : search->last_turn;
    /* The snapshot may have been taken before the last turn reached the leaking line. */
    int32_t due_turn = last->turn + period + (sizes.count > LEAK_STEPS);
    int64_t median = spread_of(sizes.items, sizes.count).median;
    bool still_releases = fate->last_release > example->alloc_event;

    *leak = (struct leak){median / period, .first_turn = fate->kept.items->turn,
                          .last_turn = last->turn, .example = example,
                          .example_bytes = example->requested_bytes};
    VEC_EACH (const int64_t, bytes, &sizes)
        leak->total_bytes += *bytes;
    return last[-1].turn - last[-2].turn == period && due_turn > end_turn &&
           fate->released_bytes < (still_releases ? median : leak->total_bytes) / 2;
}

/* It must rise in every turn until the loop ends, and not only when the batches do. Without
 * training, what a model itself extends is a cache or a sequence being generated. */
static bool keeps_growing(struct leak_search *search, addition_list *replaced, struct leak *leak)
{
    size_series sizes = notable_sizes(search, replaced);
    struct growth growth;

    if (!sizes.count || !course_grows(sizes.items, sizes.count, search->least_bytes, &growth))
        return false;
    const struct addition *first = replaced->items, *last = VEC_LAST(replaced);
    bool in_model = last->blocks.largest->phase == PHASE_FORWARD;
    int32_t end_turn = search->is_of_steps ? search->last_trained_turn
                       : in_model          ? 0
                                           : search->last_turn;
    int32_t rises_by_itself = 0;

    for (const struct addition *next = first + 1; next <= last; next++) {
        const int64_t *forward_bytes = &search->forward_bytes[next->turn];
        int64_t rise = next->blocks.bytes - next[-1].blocks.bytes;

        if (rise < search->least_bytes || next->turn != next[-1].turn + 1)
            return false;
        rises_by_itself += forward_bytes[0] - forward_bytes[-1] <= (in_model ? rise : 0);
    }
    *leak = (struct leak){growth.rise_bytes,
                          .total_bytes = last->blocks.bytes - first->blocks.bytes,
                          .first_turn = first->turn + 1,
                          .last_turn = last->turn,
                          .example = last->blocks.largest,
                          .example_bytes = last->blocks.bytes - last[-1].blocks.bytes,
                          .is_replaced = true};
    return end_turn && last->turn + 1 >= end_turn && rises_by_itself > 1;
}

/* Whether events are missing in that turn, or between it and the one before. */
static bool follows_gap(const struct trace *trace, const struct turn *turn)
{
    VEC_EACH (const struct gap, gap, &trace->gaps)
        if (gap->first_event <= turn->last_event && gap->last_event >= turn->first_event - 1)
            return true;
    return false;
}

static void add_leak(const struct leak_search *search, const addition_list *additions,
                     struct leak leak, struct leaks *leaks)
{
    const struct event *events = search->trace->events.items;
    int64_t span_us =
        known_difference(events[turn_of(search, leak.last_turn)->last_event].time_us,
                         events[turn_of(search, additions->items->turn)->last_event].time_us);
    int64_t grown_bytes =
        leak.total_bytes - (leak.is_replaced ? 0 : additions->items->blocks.bytes);
    size_t unseen = 0;

    VEC_EACH (const struct addition, addition, additions)
        unseen += follows_gap(search->trace, turn_of(search, addition->turn));
    /* A median is of whole turns while those are the most. A replaced tensor's rise may be a mean
     * over several, which one gap spoils. */
    if (leak.is_replaced ? unseen > 0 : unseen * 2 >= additions->count)
        leak.bytes_per_turn = NO_VALUE;
    leaks->bytes_per_turn = known_sum(leaks->bytes_per_turn, leak.bytes_per_turn);
    leaks->bytes_per_minute = known_sum(
        leaks->bytes_per_minute,
        span_us > 0 ? size_of((double)grown_bytes * 60e6 / (double)span_us, 1) : NO_VALUE);
    leaks->total_bytes += leak.total_bytes;
    if (!leaks->count++ ||
        (known(leaks->bytes_per_turn) ? leak.bytes_per_turn > leaks->worst.bytes_per_turn
                                      : leak.total_bytes > leaks->worst.total_bytes))
        leaks->worst = leak;
}

static void blame_blocks(struct examination *examination, const struct leak_search *search)
{
    VEC_EACH (const struct turn, turn, &search->loop->turns)
        BLOCKS_BETWEEN (block, search->trace, turn->first_event, turn->last_event) {
            const int64_t *index = map_find(&search->fate_of_stack, block->stack);
            const struct fate *fate = index ? &search->fates.items[*index] : &(struct fate){0};
            if (fate->leaks_replaced ? block->free_event > turn->last_event
                                     : fate->leaks_kept && block->free_event > search->teardown)
                examination_blame(examination, block);
        }
}

static struct leaks search_loop(struct examination *examination, const struct loop *loop)
{
    const struct trace *trace = examination->trace;
    const struct segment_event *death = trace_fatal_oom(trace);
    bool is_of_steps = loop->kind == LOOP_OF_STEPS;
    bool is_cut = death && death->event <= VEC_LAST(&loop->turns)->last_event;
    struct leak_search search = {trace,
                                 loop,
                                 is_of_steps,
                                 .least_bytes = is_of_steps ? LEAST_STEP_BYTES : LEAST_PASS_BYTES,
                                 .teardown = last_allocation(trace, loop->last_event),
                                 .last_turn = (int32_t)loop->turns.count - is_cut};
    struct leaks leaks = {.kind = loop->kind};
    struct leak leak;

    search.forward_bytes = arena_alloc(&search.arena, (loop->turns.count + 1) * sizeof(int64_t));
    if (is_of_steps)
        VEC_EACH (const struct pass, pass, &trace->description.passes)
            if (pass->phase == PHASE_BACKWARD && pass->step && pass->step <= search.last_turn)
                search.last_trained_turn = pass->step;
    VEC_EACH (const struct turn, turn, &loop->turns)
        BLOCKS_BETWEEN (block, trace, turn->first_event, turn->last_event)
            if (!grows_by_design(&search, block))
                follow_block(&search, block, (int32_t)(turn - loop->turns.items) + 1);
    VEC_EACH (struct fate, fate, &search.fates) {
        if ((fate->leaks_kept = piles_up(&search, fate, &leak)))
            add_leak(&search, &fate->kept, leak, &leaks);
        if ((fate->leaks_replaced = keeps_growing(&search, &fate->replaced, &leak)))
            add_leak(&search, &fate->replaced, leak, &leaks);
    }
    leaks.is_let_go =
        leaks.count && !is_of_steps &&
        leaks.worst.example->free_event < last_allocation(trace, (int32_t)trace->events.count - 1);
    if (leaks.is_let_go &&
        leaks.total_bytes < trace->digest.peak.requested / 100 * LEAST_PASSING_PERCENT)
        leaks = (struct leaks){0};
    if (leaks.count && examination->blamed)
        blame_blocks(examination, &search);
    VEC_RELEASE(&search.fates);
    map_release(&search.fate_of_stack);
    arena_release(&search.arena);
    return leaks;
}

/* Whether its stack makes logits, or the job's own code makes a copy of them, perhaps in 32 bits.
 * The schedule has only some of the passes, so this goes by any of those. */
static bool keeps_logits(const struct trace *trace, const struct leak *leak)
{
    bool may_be_copy = leak->example->phase == PHASE_BETWEEN;

    VEC_EACH (const struct tensor, tensor, &trace->description.schedule.tensors)
        if ((tensor->roles & IS_LOGITS) && (tensor->roles & IS_OUTPUT) &&
            (trace->blocks.items[tensor->block].stack == leak->example->stack ||
             (may_be_copy &&
              (leak->example_bytes == tensor->bytes || leak->example_bytes == 2 * tensor->bytes))))
            return true;
    return false;
}

static void report_leaks(struct examination *examination, const struct leaks *leaks)
{
    static const char *const turns[] = {
        [LOOP_OF_STEPS] = "step", [LOOP_OF_PASSES] = "pass", [LOOP_OF_GENERATIONS] = "generation"};
    const struct trace *trace = examination->trace;
    const struct leak *worst = &leaks->worst;
    const struct place *place = place_of_block(examination->places, worst->example);
    const struct place *own = block_origin(trace, worst->example)->own_line;
    const struct name *name = &block_kind(trace, worst->example)->name;
    const char *variant = worst->is_replaced                       ? "replaced"
                          : worst->example->phase == PHASE_FORWARD ? "outputs"
                                                                   : "kept";
    const char *holds = worst->example->category == CATEGORY_KV_CACHE ? "kv_cache"
                        : keeps_logits(trace, worst)                  ? "logits"
                                                                      : NULL;

    examination_report(
        examination, variant, leaks->bytes_per_turn,
        FIGURES(NAME("turn", turns[leaks->kind]), NAME("line", place->label),
                NAME("own_line", own && own != place ? own->label : NULL),
                NAME("code", own ? own->code : NULL), NAME("holds", holds),
                NAME("shape", worst->is_replaced ? NULL : name->shape),
                NUMBER("line_bytes", worst->bytes_per_turn),
                NUMBER("other_stacks", leaks->count - 1), NUMBER("first_step", worst->first_turn),
                NUMBER("last_step", worst->last_turn),
                NUMBER("turns", worst->last_turn - worst->first_turn + 1),
                NUMBER("minute_bytes", leaks->bytes_per_minute),
                NUMBER("total_bytes", leaks->total_bytes),
                NUMBER("kept_bytes", leaks->is_let_go ? NO_VALUE : leaks->total_bytes),
                NUMBER("in_trainer", job_uses(&trace->description.schedule.job, USES_TRAINER))))
        ->event = worst->example->alloc_event;
}

/* Steps and passes may each have a leak, or show the same one. Then the one that saw more of it
 * stands for both. */
void detect_leak(struct examination *examination)
{
    loop_list loops = loops_find(examination->trace, LEAK_STEPS, &examination->scratch);
    struct leaks of_steps = {0}, of_passes = {0};

    VEC_EACH (const struct loop, loop, &loops) {
        struct leaks leaks = search_loop(examination, loop);

        if (loop->kind == LOOP_OF_STEPS)
            of_steps = leaks;
        else if (leaks.count && leaks.total_bytes >= of_passes.total_bytes)
            of_passes = leaks;
    }
    bool are_one = of_steps.count && of_passes.count &&
                   of_steps.worst.example->stack == of_passes.worst.example->stack;
    bool steps_saw_more = of_steps.total_bytes > of_passes.total_bytes;

    if (of_steps.count && (!are_one || steps_saw_more))
        report_leaks(examination, &of_steps);
    if (of_passes.count && !(are_one && steps_saw_more))
        report_leaks(examination, &of_passes);
}
