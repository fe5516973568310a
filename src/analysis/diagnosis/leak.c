/* A leak is a stack that, step after step, adds blocks that are still there when the job ends.
 *
 * Warm-up and lazily made state add in one or two steps. Blocks that vary in shape are replaced,
 * not kept. A queue, or a list emptied each epoch, also lets old blocks go. */
#include "analysis/diagnosis/detectors.h"

/* Per step. Less is a list of losses or metrics, which no job lives to regret. */
#define LEAST_LEAK_BYTES (16 * KIB)

enum { LEAST_STEPS = 3 };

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

struct hunt {
    const struct trace *trace;
    int32_t horizon;            /* later frees are the job's teardown */
    int32_t last_step;          /* the last that ran to its end */
    int32_t last_trained_step;  /* the same, among those with a backward */
    addition_list additions;    /* by stack, then step */
    struct turnover *turnovers; /* by stack */
};

struct leak {
    int64_t bytes_per_step, total_bytes;
    int32_t first_step, last_step;
    const struct block *example;
};

static void find_horizon(struct hunt *hunt)
{
    const struct trace *trace = hunt->trace;
    const struct step *last = VEC_LAST(&trace->digest.steps);
    bool died = trace->digest.ooms.count && VEC_LAST(&trace->digest.ooms)->fatal;

    hunt->horizon = (int32_t)last->last_event;
    while (hunt->horizon > 0 && trace->events.items[hunt->horizon].action != ACTION_ALLOC)
        hunt->horizon--;
    hunt->last_step = (int32_t)last->number - died;
    VEC_EACH (const struct span, span, &trace->spans)
        if (span->phase == PHASE_BACKWARD && span->step && span->step <= hunt->last_step)
            hunt->last_trained_step = span->step;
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

static void gather(struct hunt *hunt)
{
    const struct digest *digest = &hunt->trace->digest;
    int32_t first_step = digest->history == HISTORY_WHOLE ? 2 : 1;

    VEC_EACH (const struct block, block, &hunt->trace->blocks) {
        if (block->step < 1 || grows_by_design(block))
            continue;
        if (block->free_event > hunt->horizon) {
            if (block->step >= first_step && block->step <= hunt->last_step)
                VEC_PUSH(&hunt->additions, (struct addition){block->stack, block->step,
                                                             block->requested_bytes, block});
        } else if ((size_t)block->step < digest->steps.count &&
                   block->free_event > digest->steps.items[block->step].last_event) {
            struct turnover *turnover = &hunt->turnovers[block->stack];
            turnover->bytes += block->requested_bytes;
            turnover->last_event = (int32_t)larger(turnover->last_event, block->free_event);
        }
    }
    merge_additions(&hunt->additions);
}

static int compare_bytes(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int64_t median_bytes(const struct addition *additions, size_t count)
{
    int64_t *sizes = xcalloc(count, sizeof *sizes);

    for (size_t i = 0; i < count; i++)
        sizes[i] = additions[i].bytes;
    qsort(sizes, count, sizeof *sizes, compare_bytes);
    int64_t median = sizes[(count - 1) / 2];
    free(sizes);
    return median;
}

/* `additions` are one stack's. Its last three must be evenly spaced, and the next not overdue. */
static bool is_leak(const struct hunt *hunt, const struct addition *additions, size_t count,
                    struct leak *leak)
{
    if (count < LEAST_STEPS)
        return false;
    const struct addition *last = &additions[count - 1];
    const struct turnover *turnover = &hunt->turnovers[last->stack];
    int32_t period = last->step - last[-1].step;
    int32_t end_step = hunt->last_trained_step ? hunt->last_trained_step : hunt->last_step;
    /* The snapshot may have been taken before the last step reached the leaking line. */
    int32_t due_step = last->step + period + (count > LEAST_STEPS);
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

static void report_leak(struct examination *examination, const struct leak *worst, struct leak all,
                        size_t other_stacks)
{
    const char *label = place_of_block(examination_places(examination), worst->example)->label;
    const char *source =
        other_stacks ? examination_printf(examination, "%s of it at %s, the rest from %zu other %s",
                                          SIZE_TEXT(worst->bytes_per_step), label, other_stacks,
                                          other_stacks == 1 ? "stack" : "stacks")
                     : examination_printf(examination, "made at %s", label);
    const char *advice =
        worst->example->phase == PHASE_FORWARD
            ? "Something keeps each step's outputs, or their graph. Store loss.item() or "
              "tensor.detach().cpu() in place of the tensor."
            : "Find the list, dict or closure that keeps these tensors. Drop them, or move them "
              "off the GPU with .cpu().";

    examination_report(examination, "leak", all.bytes_per_step,
                       examination_printf(examination,
                                          "Live memory grows by %s a step: %s. Steps %d to %d left "
                                          "%s that was never freed.",
                                          SIZE_TEXT(all.bytes_per_step), source, worst->first_step,
                                          worst->last_step, SIZE_TEXT(all.total_bytes)),
                       advice);
}

void detect_leak(struct examination *examination)
{
    struct hunt hunt = {.trace = examination->trace};
    struct leak worst = {0}, all = {0}, leak;
    size_t leaking_stacks = 0;

    if (hunt.trace->digest.steps.count < LEAST_STEPS)
        return;
    hunt.turnovers = xcalloc(stacks_count(&hunt.trace->snapshot->stacks), sizeof *hunt.turnovers);
    find_horizon(&hunt);
    gather(&hunt);
    for (size_t first = 0, end = 0; first < hunt.additions.count; first = end) {
        const struct addition *additions = hunt.additions.items;
        while (end < hunt.additions.count && additions[end].stack == additions[first].stack)
            end++;
        if (!is_leak(&hunt, &additions[first], end - first, &leak))
            continue;
        all.bytes_per_step += leak.bytes_per_step;
        all.total_bytes += leak.total_bytes;
        if (!leaking_stacks++ || leak.bytes_per_step > worst.bytes_per_step)
            worst = leak;
    }
    if (leaking_stacks)
        report_leak(examination, &worst, all, leaking_stacks - 1);
    VEC_RELEASE(&hunt.additions);
    free(hunt.turnovers);
}
