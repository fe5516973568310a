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
#include "base/spread.h"

/* Per step. Less is a list of losses or metrics, which no job lives to regret. */
#define LEAST_STEP_BYTES (16 * KIB)
/* Per pass. An evaluation ends, and has good reason to keep its labels and predictions. */
#define LEAST_PASS_BYTES MIB
/* What an evaluation lets go of before the job goes on must have been this much of the peak. */
enum { LEAST_PASSING_PERCENT = 10 };

/* What one stack added in one turn. */
struct addition {
    uint32_t stack;
    int32_t turn;
    int64_t bytes;
    const struct block *largest;
};

typedef VEC(struct addition) addition_list;

/* Blocks of a stack that lasted beyond the next turn, and then went. */
struct turnover {
    int64_t bytes;
    int32_t last_event;
};

enum leaking { LEAKS_NOT, LEAKS_BY_KEEPING, LEAKS_BY_REPLACING };

struct leak_search {
    const struct trace *trace;
    const struct loop *loop;
    int64_t least_bytes;
    int32_t teardown;           /* later frees come after the loop */
    int32_t last_turn;          /* the last that ran to its end */
    int32_t last_trained_turn;  /* the same, among steps with a backward; else 0 */
    addition_list additions;    /* by stack, then turn */
    addition_list handovers;    /* likewise: what a turn leaves and the next one frees */
    struct turnover *turnovers; /* by stack */
    enum leaking *leaking;      /* by stack */
    int64_t *forward_bytes;     /* by turn: all that its forward passes asked for */
};

struct leak {
    int64_t bytes_per_turn; /* NO_VALUE if it grew in turns that were not recorded */
    int64_t bytes_per_minute, total_bytes;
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

/* Whether one stack's additions, by turn, are a leak. */
typedef bool leak_test(const struct leak_search *search, const struct addition *additions,
                       size_t count, struct leak *leak);

static bool is_of_steps(const struct leak_search *search)
{
    return search->loop->kind == LOOP_OF_STEPS;
}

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

static void find_teardown(struct leak_search *search)
{
    const struct trace *trace = search->trace;
    bool died = trace->digest.ooms.count && VEC_LAST(&trace->digest.ooms)->fatal &&
                VEC_LAST(&trace->digest.ooms)->event <= VEC_LAST(&search->loop->turns)->last_event;

    search->teardown = last_allocation(trace, search->loop->last_event);
    search->last_turn = (int32_t)search->loop->turns.count - died;
    for (size_t i = 0; is_of_steps(search) && i < trace->spans.count; i++) {
        const struct span *span = &trace->spans.items[i];
        if (span->phase == PHASE_BACKWARD && span->step && span->step <= search->last_turn)
            search->last_trained_turn = span->step;
    }
}

static bool grows_by_design(const struct leak_search *search, const struct block *block)
{
    return (block->category == CATEGORY_KV_CACHE && search->loop->kind != LOOP_OF_GENERATIONS) ||
           (block->category == CATEGORY_OPTIMIZER_STATE && block->phase == PHASE_OPTIMIZER);
}

static int compare_additions(const void *left, const void *right)
{
    const struct addition *a = left, *b = right;

    if (a->stack != b->stack)
        return COMPARE(a->stack, b->stack);
    return a->turn != b->turn ? COMPARE(a->turn, b->turn) : COMPARE(a->largest, b->largest);
}

static void merge_additions(addition_list *additions, int64_t least_bytes)
{
    size_t kept = 0;

    VEC_SORT(additions, compare_additions);
    VEC_EACH (const struct addition, next, additions) {
        struct addition *last = kept ? &additions->items[kept - 1] : NULL;
        if (!last || last->stack != next->stack || last->turn != next->turn) {
            additions->items[kept++] = *next;
            continue;
        }
        last->bytes += next->bytes;
        if (next->bytes > last->largest->requested_bytes)
            last->largest = next->largest;
    }
    additions->count = kept;
    VEC_KEEP(const struct addition, addition, additions, addition->bytes >= least_bytes);
}

static void sort_block(struct leak_search *search, const struct block *block, int32_t number)
{
    const struct turn *own = turn_of(search, number);
    struct addition addition = {block->stack, number, block->requested_bytes, block};
    bool outlives_next =
        own < VEC_LAST(&search->loop->turns) && block->free_event > own[1].last_event;
    bool is_warm_up =
        number == 1 && is_of_steps(search) && search->trace->digest.history == HISTORY_WHOLE;

    if (block->phase == PHASE_FORWARD)
        search->forward_bytes[number] += block->requested_bytes;
    if (number <= search->last_turn && block->free_event > own->last_event &&
        (number == search->last_turn || !outlives_next))
        VEC_PUSH(&search->handovers, addition);
    if (block->free_event > search->teardown) {
        if (!is_warm_up && number <= search->last_turn)
            VEC_PUSH(&search->additions, addition);
    } else if (outlives_next) {
        struct turnover *turnover = &search->turnovers[block->stack];
        turnover->bytes += block->requested_bytes;
        turnover->last_event = (int32_t)larger(turnover->last_event, block->free_event);
    }
}

static void gather(struct leak_search *search)
{
    VEC_EACH (const struct turn, turn, &search->loop->turns)
        BLOCKS_BETWEEN (block, search->trace, turn->first_event, turn->last_event)
            if (!grows_by_design(search, block))
                sort_block(search, block, (int32_t)(turn - search->loop->turns.items) + 1);
    merge_additions(&search->additions, search->least_bytes);
    merge_additions(&search->handovers, search->least_bytes);
}

/* The caller frees them. */
static int64_t *sizes_of(const struct addition *additions, size_t count)
{
    int64_t *sizes = xcalloc(count, sizeof *sizes);

    for (size_t i = 0; i < count; i++)
        sizes[i] = additions[i].bytes;
    return sizes;
}

/* The last three additions must be evenly spaced, and the next not overdue. In the last pass of an
 * evaluation even temporaries count as added, so that takes one more. */
static bool piles_up(const struct leak_search *search, const struct addition *additions,
                     size_t count, struct leak *leak)
{
    if (count < (size_t)LEAK_STEPS + !is_of_steps(search))
        return false;
    const struct addition *last = &additions[count - 1];
    const struct turnover *turnover = &search->turnovers[last->stack];
    int32_t period = last->turn - last[-1].turn;
    int32_t end_turn = search->last_trained_turn ? search->last_trained_turn : search->last_turn;
    /* The snapshot may have been taken before the last turn reached the leaking line. */
    int32_t due_turn = last->turn + period + (count > LEAK_STEPS);
    if (last[-1].turn - last[-2].turn != period || due_turn <= end_turn)
        return false;

    int64_t *sizes = sizes_of(additions, count), median = spread_of(sizes, count).median;
    bool still_releases = turnover->last_event > last[-1].largest->alloc_event;

    free(sizes);
    *leak = (struct leak){median / period, .first_turn = additions[0].turn, .last_turn = last->turn,
                          .example = last[-1].largest,
                          .example_bytes = last[-1].largest->requested_bytes};
    for (size_t i = 0; i < count; i++)
        leak->total_bytes += additions[i].bytes;
    return turnover->bytes < (still_releases ? median : leak->total_bytes) / 2;
}

/* It must rise in every turn until the loop ends, and not only when the batches do. Without
 * training, what a model itself extends is a cache or a sequence being generated. */
static bool keeps_growing(const struct leak_search *search, const struct addition *handovers,
                          size_t count, struct leak *leak)
{
    const struct addition *last = &handovers[count - 1];
    bool in_model = last->largest->phase == PHASE_FORWARD;
    int32_t end_turn = is_of_steps(search) ? search->last_trained_turn
                       : in_model          ? 0
                                           : search->last_turn;
    int32_t rises = last->turn - handovers->turn, rises_with_batch = 0;
    struct growth growth;

    if (!end_turn || last->turn + 1 < end_turn || (size_t)rises != count - 1)
        return false;
    for (const struct addition *next = handovers + 1; next <= last; next++) {
        int64_t rise = next->bytes - next[-1].bytes;

        if (rise < search->least_bytes)
            return false;
        rises_with_batch +=
            search->forward_bytes[next->turn] - search->forward_bytes[next->turn - 1] >
            (in_model ? rise : 0);
    }
    int64_t *sizes = sizes_of(handovers, count);
    bool grows =
        rises_with_batch < rises - 1 && course_grows(sizes, count, search->least_bytes, &growth);

    free(sizes);
    if (grows)
        *leak = (struct leak){growth.rise_bytes,
                              .total_bytes = last->bytes - handovers->bytes,
                              .first_turn = handovers->turn + 1,
                              .last_turn = last->turn,
                              .example = last->largest,
                              .example_bytes = last->bytes - last[-1].bytes,
                              .is_replaced = true};
    return grows;
}

/* Whether events are missing in that turn, or between it and the one before. */
static bool follows_gap(const struct leak_search *search, int32_t number)
{
    const struct turn *turn = turn_of(search, number);

    VEC_EACH (const struct gap, gap, &search->trace->gaps)
        if (gap->first_event <= turn->last_event && gap->last_event >= turn->first_event - 1)
            return true;
    return false;
}

static void allow_for_gaps(const struct leak_search *search, const struct addition *additions,
                           size_t count, struct leak *leak)
{
    const struct event *events = search->trace->events.items;
    int64_t span_us =
        known_difference(events[turn_of(search, leak->last_turn)->last_event].time_us,
                         events[turn_of(search, additions->turn)->last_event].time_us);
    int64_t grown_bytes = leak->total_bytes - (leak->is_replaced ? 0 : additions->bytes);
    size_t unseen = 0;

    for (size_t i = 0; i < count; i++)
        unseen += follows_gap(search, additions[i].turn);
    /* A median is of whole turns while those are the most. A replaced tensor's rise may be a mean
     * over several, which one gap spoils. */
    if (leak->is_replaced ? unseen > 0 : unseen * 2 >= count)
        leak->bytes_per_turn = NO_VALUE;
    leak->bytes_per_minute =
        span_us > 0 ? size_of((double)grown_bytes * 60e6 / (double)span_us, 1) : NO_VALUE;
}

static void find_leaks(const struct leak_search *search, const addition_list *list, leak_test *test,
                       struct leaks *leaks)
{
    struct leak leak;

    for (size_t first = 0, end = 0; first < list->count; first = end) {
        while (end < list->count && list->items[end].stack == list->items[first].stack)
            end++;
        if (!test(search, &list->items[first], end - first, &leak))
            continue;
        search->leaking[leak.example->stack] =
            leak.is_replaced ? LEAKS_BY_REPLACING : LEAKS_BY_KEEPING;
        allow_for_gaps(search, &list->items[first], end - first, &leak);
        leaks->bytes_per_turn = known_sum(leaks->bytes_per_turn, leak.bytes_per_turn);
        leaks->bytes_per_minute = known_sum(leaks->bytes_per_minute, leak.bytes_per_minute);
        leaks->total_bytes += leak.total_bytes;
        if (!leaks->count++ ||
            (known(leaks->bytes_per_turn) ? leak.bytes_per_turn > leaks->worst.bytes_per_turn
                                          : leak.total_bytes > leaks->worst.total_bytes))
            leaks->worst = leak;
    }
}

static void blame_blocks(struct examination *examination, const struct leak_search *search)
{
    VEC_EACH (const struct turn, turn, &search->loop->turns)
        BLOCKS_BETWEEN (block, search->trace, turn->first_event, turn->last_event) {
            enum leaking how = search->leaking[block->stack];
            if (how &&
                block->free_event > (how == LEAKS_BY_KEEPING ? search->teardown : turn->last_event))
                examination_blame(examination, block);
        }
}

static struct leaks search_loop(struct examination *examination, const struct loop *loop)
{
    const struct trace *trace = examination->trace;
    struct leak_search search = {
        trace,
        loop,
        loop->kind == LOOP_OF_STEPS ? LEAST_STEP_BYTES : LEAST_PASS_BYTES,
        .turnovers = xcalloc(stacks_count(&trace->snapshot->stacks), sizeof *search.turnovers),
        .leaking = xcalloc(stacks_count(&trace->snapshot->stacks), sizeof *search.leaking),
        .forward_bytes = xcalloc(loop->turns.count + 1, sizeof *search.forward_bytes)};
    struct leaks leaks = {.kind = loop->kind};

    find_teardown(&search);
    gather(&search);
    find_leaks(&search, &search.additions, piles_up, &leaks);
    find_leaks(&search, &search.handovers, keeps_growing, &leaks);
    leaks.is_let_go =
        leaks.count && loop->kind != LOOP_OF_STEPS &&
        leaks.worst.example->free_event < last_allocation(trace, (int32_t)trace->events.count - 1);
    if (leaks.is_let_go &&
        leaks.total_bytes < trace->digest.peak.requested / 100 * LEAST_PASSING_PERCENT)
        leaks = (struct leaks){0};
    if (leaks.count)
        blame_blocks(examination, &search);
    VEC_RELEASE(&search.additions);
    VEC_RELEASE(&search.handovers);
    free(search.turnovers);
    free(search.leaking);
    free(search.forward_bytes);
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
    struct places *places = examination->places;
    const struct place *place = place_of_block(places, worst->example);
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
    loop_list loops = loops_find(examination->trace, LEAK_STEPS);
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
    loops_release(&loops);
}
