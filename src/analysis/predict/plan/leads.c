#include "analysis/predict/plan/leads.h"

#include "analysis/predict/plan/search.h"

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
    struct recipe recipe;
    int64_t requested_bytes;
};

static int by_requested(const void *left, const void *right)
{
    return COMPARE(((const struct candidate *)left)->requested_bytes,
                   ((const struct candidate *)right)->requested_bytes);
}

static void add_saving(const struct planner *planner, struct candidate candidate, int64_t now_bytes,
                       int64_t least_bytes, struct arena *arena, lead_list *out)
{
    /* A replay of the allocator costs most, and can only add to the requested bytes. */
    if (candidate.requested_bytes + least_bytes > now_bytes)
        return;
    int64_t bytes = plan_allocated(planner, &candidate.recipe);

    if (bytes + least_bytes > now_bytes)
        return;
    struct lead *lead = VEC_PUSH(out, lead_of(&candidate.recipe, arena));
    lead->peak_bytes = bytes;
    lead->saving_bytes = now_bytes - bytes;
}

void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out)
{
    int64_t least_bytes =
        larger(LEAST_SAVING_BYTES, trace->digest.peak.allocated / 100 * LEAST_PERCENT);
    struct candidate alone[CHANGE_COUNT], together = {0};
    struct planner planner;
    size_t count = 0;

    if (trace->digest.peak.requested < LEAST_SAVING_BYTES || !trace->digest.steps.count)
        return;
    planner_init(&planner, trace, limits_none, 1);
    int64_t now_bytes = plan_allocated(&planner, &together.recipe);
    bool is_in_evaluation = plan_requested(&planner, &together.recipe).is_in_evaluation;

    for (enum change_kind kind = 0; kind < CHANGE_allocator; kind++) {
        struct recipe recipe = recipe_usual(&planner, kind, 0);
        if (recipe_changes_training(&recipe) || !plan_offers(&planner, kind, recipe.values[kind]))
            continue;
        together.recipe.values[kind] = recipe.values[kind];
        alone[count++] =
            (struct candidate){recipe, plan_requested(&planner, &recipe).requested_bytes};
    }
    qsort(alone, count, sizeof *alone, by_requested);
    for (size_t i = 0; i < count && out->count < MOST_LEADS - 1; i++)
        add_saving(&planner, alone[i], now_bytes, least_bytes, arena, out);
    /* All together are worth a mention if they save as much again beyond the best alone. */
    least_bytes += out->count ? out->items[0].saving_bytes : 0;
    if (!is_in_evaluation && count > 1 &&
        plan_requested(&planner, &together.recipe).requested_bytes + least_bytes <= now_bytes) {
        recipe_drop_idle(&planner, &together.recipe);
        together.requested_bytes = plan_requested(&planner, &together.recipe).requested_bytes;
        add_saving(&planner, together, now_bytes, least_bytes, arena, out);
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
