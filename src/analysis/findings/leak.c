/* A leak is a stack that, step after step, adds blocks that are still there when the job ends.
 *
 * Warm-up and lazily made state add in one or two steps. Blocks that vary in shape are replaced,
 * not kept. A queue, or a list emptied each epoch, also lets old blocks go.
 *
 * A tensor that torch.cat() keeps extending leaks too: each step replaces it with a larger one.
 *
 * Between periodic dumps any number of steps may be missing, and all that they added looks like one
 * step's. Growth per step is given only where enough steps were seen whole. */
#include "analysis/findings/detectors.h"
#include "base/spread.h"

/* Per step. Less is a list of losses or metrics, which no job lives to regret. */
#define LEAST_LEAK_BYTES (16 * KIB)

/* Varying shapes hardly ever give three equal rises in a row, and give seven unequal ones about
 * once in 40,000 tries (8 factorial). */
enum { LEAST_EQUAL_RISES = 3, LEAST_UNEQUAL_RISES = 7 };

/* What one stack added in one step. */
struct addition {
    uint32_t stack;
    int32_t step;
    int64_t bytes;
    const struct block *largest;
};

typedef VEC(struct addition) addition_list;

/* Blocks of a stack that lasted beyond the next step, and then went. */
struct turnover {
    int64_t bytes;
    int32_t last_event;
};

struct leak_search {
    const struct trace *trace;
    int32_t teardown;           /* later frees are the job's teardown */
    int32_t last_step;          /* the last that ran to its end */
    int32_t last_trained_step;  /* the same, among those with a backward */
    addition_list additions;    /* by stack, then step */
    addition_list handovers;    /* likewise: what a step leaves and the next one frees */
    struct turnover *turnovers; /* by stack */
    int64_t *forward_bytes;     /* by step: all that its forward passes asked for */
};

struct leak {
    int64_t bytes_per_step; /* NO_VALUE if it grew in steps that were not recorded */
    int64_t bytes_per_minute, total_bytes;
    int32_t first_step, last_step;
    const struct block *example;
    bool is_replaced;
};

struct leaks {
    struct leak worst;
    int64_t bytes_per_step, bytes_per_minute, total_bytes;
    size_t count;
};

/* Whether one stack's additions, by step, are a leak. */
typedef bool leak_test(const struct leak_search *search, const struct addition *additions,
                       size_t count, struct leak *leak);

static void find_teardown(struct leak_search *search)
{
    const struct trace *trace = search->trace;
    const struct step *last = VEC_LAST(&trace->digest.steps);
    bool died = trace->digest.ooms.count && VEC_LAST(&trace->digest.ooms)->fatal;

    search->teardown = (int32_t)last->last_event;
    while (search->teardown > 0 && trace->events.items[search->teardown].action != ACTION_ALLOC)
        search->teardown--;
    search->last_step = (int32_t)last->number - died;
    VEC_EACH (const struct span, span, &trace->spans)
        if (span->phase == PHASE_BACKWARD && span->step && span->step <= search->last_step)
            search->last_trained_step = span->step;
}

static bool grows_by_design(const struct block *block)
{
    return block->category == CATEGORY_KV_CACHE ||
           (block->category == CATEGORY_OPTIMIZER_STATE && block->phase == PHASE_OPTIMIZER);
}

static int compare_additions(const void *left, const void *right)
{
    const struct addition *a = left, *b = right;

    if (a->stack != b->stack)
        return COMPARE(a->stack, b->stack);
    return a->step != b->step ? COMPARE(a->step, b->step) : COMPARE(a->largest, b->largest);
}

static void merge_additions(addition_list *additions)
{
    size_t kept = 0;

    VEC_SORT(additions, compare_additions);
    VEC_EACH (const struct addition, next, additions) {
        struct addition *last = kept ? &additions->items[kept - 1] : NULL;
        if (!last || last->stack != next->stack || last->step != next->step) {
            additions->items[kept++] = *next;
            continue;
        }
        last->bytes += next->bytes;
        if (next->bytes > last->largest->requested_bytes)
            last->largest = next->largest;
    }
    additions->count = kept;

    kept = 0;
    VEC_EACH (const struct addition, addition, additions)
        if (addition->bytes >= LEAST_LEAK_BYTES)
            additions->items[kept++] = *addition;
    additions->count = kept;
}

static bool is_handed_over(const struct leak_search *search, const struct block *block)
{
    const struct step *own = &search->trace->digest.steps.items[block->step - 1];

    if (block->step > search->last_step || block->free_event <= own->last_event)
        return false;
    return block->step == search->last_step || block->free_event <= own[1].last_event;
}

static void gather(struct leak_search *search)
{
    const struct digest *digest = &search->trace->digest;
    int32_t first_step = digest->history == HISTORY_WHOLE ? 2 : 1;

    VEC_EACH (const struct block, block, &search->trace->blocks) {
        if (block->step < 1 || grows_by_design(block))
            continue;
        struct addition addition = {block->stack, block->step, block->requested_bytes, block};
        if (block->phase == PHASE_FORWARD)
            search->forward_bytes[block->step] += block->requested_bytes;
        if (is_handed_over(search, block))
            VEC_PUSH(&search->handovers, addition);
        if (block->free_event > search->teardown) {
            if (block->step >= first_step && block->step <= search->last_step)
                VEC_PUSH(&search->additions, addition);
        } else if ((size_t)block->step < digest->steps.count &&
                   block->free_event > digest->steps.items[block->step].last_event) {
            struct turnover *turnover = &search->turnovers[block->stack];
            turnover->bytes += block->requested_bytes;
            turnover->last_event = (int32_t)larger(turnover->last_event, block->free_event);
        }
    }
    merge_additions(&search->additions);
    merge_additions(&search->handovers);
}

static int64_t median_bytes(const struct addition *additions, size_t count)
{
    int64_t *sizes = xcalloc(count, sizeof *sizes);

    for (size_t i = 0; i < count; i++)
        sizes[i] = additions[i].bytes;
    int64_t median = spread_of(sizes, count).median;
    free(sizes);
    return median;
}

/* The last three additions must be evenly spaced, and the next not overdue. */
static bool piles_up(const struct leak_search *search, const struct addition *additions,
                     size_t count, struct leak *leak)
{
    if (count < LEAK_STEPS)
        return false;
    const struct addition *last = &additions[count - 1];
    const struct turnover *turnover = &search->turnovers[last->stack];
    int32_t period = last->step - last[-1].step;
    int32_t end_step = search->last_trained_step ? search->last_trained_step : search->last_step;
    /* The snapshot may have been taken before the last step reached the leaking line. */
    int32_t due_step = last->step + period + (count > LEAK_STEPS);
    if (last[-1].step - last[-2].step != period || due_step <= end_step)
        return false;

    *leak = (struct leak){
        .first_step = additions[0].step, .last_step = last->step, .example = last[-1].largest};
    for (size_t i = 0; i < count; i++)
        leak->total_bytes += additions[i].bytes;
    int64_t median = median_bytes(additions, count);
    bool still_releases = turnover->last_event > last[-1].largest->alloc_event;
    leak->bytes_per_step = median / period;
    return turnover->bytes < (still_releases ? median : leak->total_bytes) / 2;
}

/* It must rise in every step until training ends, and not only when the batches do. In inference
 * that would be a sequence being generated. */
static bool keeps_growing(const struct leak_search *search, const struct addition *handovers,
                          size_t count, struct leak *leak)
{
    const struct addition *last = &handovers[count - 1];
    int64_t first_rise = count > 1 ? handovers[1].bytes - handovers->bytes : 0;
    bool is_even = true;
    int32_t rises = last->step - handovers->step, rises_with_batch = 0;

    if (!search->last_trained_step || last->step + 1 < search->last_trained_step ||
        (size_t)rises != count - 1)
        return false;
    for (const struct addition *next = handovers + 1; next <= last; next++) {
        int64_t rise = next->bytes - next[-1].bytes;
        int64_t forward_rise =
            search->forward_bytes[next->step] - search->forward_bytes[next->step - 1];

        if (rise < LEAST_LEAK_BYTES)
            return false;
        /* What follows a step's update counts toward the next step, or toward the last again. */
        is_even &= rise == first_rise || (next == last && rise == 2 * first_rise);
        rises_with_batch += forward_rise > (last->largest->phase == PHASE_FORWARD ? rise : 0);
    }
    if (rises < (is_even ? LEAST_EQUAL_RISES : LEAST_UNEQUAL_RISES) ||
        rises_with_batch >= rises - 1)
        return false;
    int64_t grown_bytes = last->bytes - handovers->bytes;
    *leak = (struct leak){.bytes_per_step = is_even ? first_rise : grown_bytes / rises,
                          .total_bytes = grown_bytes,
                          .first_step = handovers->step + 1,
                          .last_step = last->step,
                          .example = last->largest,
                          .is_replaced = true};
    return true;
}

/* Whether events are missing in that step, or between it and the one before. */
static bool follows_gap(const struct trace *trace, int32_t number)
{
    const struct step *step = &trace->digest.steps.items[number - 1];

    VEC_EACH (const struct gap, gap, &trace->gaps)
        if (gap->first_event <= step->last_event &&
            gap->last_event >= (number > 1 ? step[-1].last_event : 0))
            return true;
    return false;
}

static void allow_for_gaps(const struct trace *trace, const struct addition *additions,
                           size_t count, struct leak *leak)
{
    const struct step *steps = trace->digest.steps.items;
    int64_t span_us =
        known_difference(steps[leak->last_step - 1].end_us, steps[additions->step - 1].end_us);
    int64_t grown_bytes = leak->total_bytes - (leak->is_replaced ? 0 : additions->bytes);
    size_t unseen = 0;

    for (size_t i = 0; i < count; i++)
        unseen += follows_gap(trace, additions[i].step);
    /* A median is of whole steps while those are the most; a replaced tensor's mean never is. */
    if (leak->is_replaced ? unseen > 0 : unseen * 2 >= count)
        leak->bytes_per_step = NO_VALUE;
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
        allow_for_gaps(search->trace, &list->items[first], end - first, &leak);
        leaks->bytes_per_step = known_sum(leaks->bytes_per_step, leak.bytes_per_step);
        leaks->bytes_per_minute = known_sum(leaks->bytes_per_minute, leak.bytes_per_minute);
        leaks->total_bytes += leak.total_bytes;
        if (!leaks->count++ ||
            (known(leaks->bytes_per_step) ? leak.bytes_per_step > leaks->worst.bytes_per_step
                                          : leak.total_bytes > leaks->worst.total_bytes))
            leaks->worst = leak;
    }
}

static void report_leaks(struct examination *examination, const struct leaks *leaks)
{
    const struct leak *worst = &leaks->worst;
    const struct place *place = place_of_block(examination_places(examination), worst->example);
    const struct place *own = block_origin(examination->trace, worst->example)->own_line;
    const char *variant = worst->is_replaced                       ? "replaced"
                          : worst->example->phase == PHASE_FORWARD ? "outputs"
                                                                   : "kept";
    struct finding *finding = examination_report(
        examination, variant, leaks->bytes_per_step,
        FIGURES(
            NAME("line", place->label), NAME("own_line", own && own != place ? own->label : NULL),
            NAME("code", own ? own->code : NULL), NUMBER("line_bytes", worst->bytes_per_step),
            NUMBER("other_stacks", leaks->count - 1), NUMBER("first_step", worst->first_step),
            NUMBER("last_step", worst->last_step), NUMBER("minute_bytes", leaks->bytes_per_minute),
            NUMBER("total_bytes", leaks->total_bytes)));

    finding->event = worst->example->alloc_event;
}

void detect_leak(struct examination *examination)
{
    struct leak_search search = {.trace = examination->trace};
    struct leaks leaks = {0};

    if (search.trace->digest.steps.count < LEAK_STEPS)
        return;
    search.turnovers =
        xcalloc(stacks_count(&search.trace->snapshot->stacks), sizeof *search.turnovers);
    search.forward_bytes =
        xcalloc(search.trace->digest.steps.count + 1, sizeof *search.forward_bytes);
    find_teardown(&search);
    gather(&search);
    find_leaks(&search, &search.additions, piles_up, &leaks);
    find_leaks(&search, &search.handovers, keeps_growing, &leaks);
    if (leaks.count)
        report_leaks(examination, &leaks);
    VEC_RELEASE(&search.additions);
    VEC_RELEASE(&search.handovers);
    free(search.turnovers);
    free(search.forward_bytes);
}
