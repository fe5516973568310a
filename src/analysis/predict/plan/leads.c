#include "analysis/predict/plan/leads.h"

#include "analysis/predict/plan/search.h"

enum { MOST_LEADS = 3 };
/* A saving is worth a line of a summary from this share of the peak, in percent, and this size. */
enum { LEAST_PERCENT = 10 };
#define LEAST_SAVING_BYTES (512 * MIB)

static struct lead lead_of(const struct recipe *recipe, struct arena *arena)
{
    struct text text = {0};

    recipe_format(recipe, ",", &text);
    struct lead lead = {arena_printf(arena, "%s", text_string(&text)), .saving_bytes = NO_VALUE,
                        .limit_bytes = NO_VALUE, .fits = NO_VALUE,
                        .changes_training = recipe_changes_training(recipe)};
    text_release(&text);
    return lead;
}

void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out)
{
    int64_t least_bytes =
        larger(LEAST_SAVING_BYTES, trace->digest.peak.allocated / 100 * LEAST_PERCENT);
    struct recipe best = {0};
    struct planner planner;

    if (trace->digest.peak.requested < LEAST_SAVING_BYTES || !trace->digest.steps.count)
        return;
    planner_init(&planner, trace, limits_none, 1);
    int64_t now_bytes = plan_allocated(&planner, &best), best_bytes = now_bytes - least_bytes;

    for (enum change_kind kind = 0; kind < CHANGE_allocator; kind++) {
        struct recipe recipe = recipe_usual(&planner, kind, 0);
        if (recipe_changes_training(&recipe) || !plan_offers(&planner, kind, recipe.values[kind]))
            continue;
        int64_t bytes = plan_requested(&planner, &recipe).requested_bytes;
        if (bytes < best_bytes)
            best = recipe, best_bytes = bytes;
    }
    if (recipe_count(&best)) {
        struct lead *lead = VEC_PUSH(out, lead_of(&best, arena));
        lead->peak_bytes = plan_allocated(&planner, &best);
        lead->saving_bytes = now_bytes - lead->peak_bytes;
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
