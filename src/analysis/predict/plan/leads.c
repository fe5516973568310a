#include "analysis/predict/plan/leads.h"

#include "analysis/predict/plan/search.h"
#include "base/parallel.h"

enum { MOST_LEADS = 3 };
/* A saving is worth a line of a summary from this share of the peak, in percent, and this size. */
enum { LEAST_PERCENT = 10 };
#define LEAST_SAVING_BYTES (512 * MIB)

static struct lead lead_of(const struct recipe *recipe, struct arena *arena)
{
    struct text text = {0};

    recipe_format(recipe, &text);
    struct lead lead = {arena_printf(arena, "%s", text_string(&text)), .saving_bytes = NO_VALUE,
                        .limit_bytes = NO_VALUE, .fits = NO_VALUE,
                        .changes_training = recipe_changes_training(recipe)};
    text_release(&text);
    return lead;
}

struct candidate {
    const struct planner *planner;
    struct recipe recipe;
    bool is_together;
    int64_t bytes; /* of the peak: requested, and after the replay allocated */
};

static int by_bytes(const void *left, const void *right)
{
    return COMPARE(((const struct candidate *)left)->bytes,
                   ((const struct candidate *)right)->bytes);
}

static void *replay(void *argument)
{
    struct candidate *candidate = argument;

    if (candidate->is_together)
        recipe_drop_idle(candidate->planner, &candidate->recipe);
    candidate->bytes = plan_allocated(candidate->planner, &candidate->recipe);
    return NULL;
}

/* The harmless changes that promise most alone, and then all of them together. Returns how many. */
static size_t choose(const struct planner *planner, int64_t most_bytes, struct candidate *out)
{
    struct recipe together = {0};
    size_t count = 0;

    for (enum change_kind kind = 0; kind < CHANGE_allocator; kind++) {
        struct recipe recipe = recipe_usual(planner, kind, 0);
        if (recipe_changes_training(&recipe) || !plan_offers(planner, kind, recipe.values[kind]))
            continue;
        together.values[kind] = recipe.values[kind];
        out[count] = (struct candidate){planner, recipe, false,
                                        plan_requested(planner, &recipe).requested_bytes};
        count += out[count].bytes <= most_bytes;
    }
    qsort(out, count, sizeof *out, by_bytes);
    count = (size_t)smaller((int64_t)count, MOST_LEADS - 1);
    if (recipe_count(&together) > 1 &&
        !plan_requested(planner, &(struct recipe){0}).is_in_evaluation)
        out[count++] = (struct candidate){planner, together, true, 0};
    return count;
}

void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out)
{
    int64_t least_bytes =
        larger(LEAST_SAVING_BYTES, trace->digest.peak.allocated / 100 * LEAST_PERCENT);
    struct candidate candidates[CHANGE_COUNT];
    struct parallel_call calls[MOST_LEADS];
    struct planner planner;

    if (trace->digest.peak.requested < LEAST_SAVING_BYTES || !trace->digest.steps.count)
        return;
    planner_init(&planner, trace, limits_none, 1);
    int64_t now_bytes = plan_allocated(&planner, &(struct recipe){0});
    size_t count = choose(&planner, now_bytes - least_bytes, candidates);

    /* An ingest has nothing else left to do, and these replays are a tenth of its time. */
    for (size_t i = 0; i < count; i++)
        calls[i] = (struct parallel_call){replay, &candidates[i]};
    parallel_run(calls, count);
    for (const struct candidate *each = candidates; each < candidates + count; each++) {
        /* All together are worth a mention if they save as much again beyond the best alone. */
        if (now_bytes - each->bytes <
            least_bytes + (each->is_together && out->count ? out->items[0].saving_bytes : 0))
            continue;
        struct lead *lead = VEC_PUSH(out, lead_of(&each->recipe, arena));
        lead->peak_bytes = each->bytes;
        lead->saving_bytes = now_bytes - each->bytes;
    }
    planner_release(&planner);
}

void leads_to_fit(const struct trace *trace, struct limits limits, struct arena *arena,
                  lead_list *out)
{
    prospect_list found = {0};
    struct planner planner;

    planner_init(&planner, trace, limits, 1);
    plan_search(&planner, MOST_LEADS, &found);
    VEC_EACH (const struct prospect, prospect, &found) {
        if (!recipe_count(&prospect->recipe) || out->count == MOST_LEADS ||
            (out->count && prospect->estimate.fit < found.items[0].estimate.fit) ||
            (out->count && prospect->estimate.fit == FIT_NO))
            break;
        struct lead *lead = VEC_PUSH(out, lead_of(&prospect->recipe, arena));
        lead->peak_bytes = prospect->estimate.allocated_bytes;
        lead->limit_bytes = limits_bytes(limits);
        lead->fits = estimate_fits(&prospect->estimate);
    }
    planner_release(&planner);
    VEC_RELEASE(&found);
}
