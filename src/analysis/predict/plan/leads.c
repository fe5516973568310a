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

static int by_saving(const void *left, const void *right)
{
    const struct lead *a = left, *b = right;

    return a->saving_bytes != b->saving_bytes ? COMPARE(b->saving_bytes, a->saving_bytes)
                                              : compare_naturally(a->changes, b->changes);
}

void leads_to_savings(const struct trace *trace, struct arena *arena, lead_list *out)
{
    struct recipe together = {0};
    struct schedule schedule;

    if (trace->digest.peak.requested < LEAST_SAVING_BYTES || !trace->digest.steps.count)
        return;
    schedule_of_trace(trace, true, &schedule);
    int64_t peak_bytes = recipe_requested_peak(&(struct recipe){0}, &schedule), best_bytes = 0;
    int64_t least_bytes = larger(LEAST_SAVING_BYTES, peak_bytes / 100 * LEAST_PERCENT);
    /* The last round is for all together. The allocator saves no requested bytes. */
    for (enum change_kind kind = 0; kind <= CHANGE_allocator; kind++) {
        struct recipe recipe =
            kind < CHANGE_allocator ? recipe_usual(&schedule, kind, 0) : together;
        if (kind < CHANGE_allocator &&
            (kind == CHANGE_shard || recipe_changes_training(&recipe) ||
             !recipe_can_divide(&recipe, &schedule) ||
             change_table[kind]->obstacle(&schedule, recipe.values[kind])))
            continue;
        together.values[kind] = recipe.values[kind];
        int64_t bytes = recipe_requested_peak(&recipe, &schedule);
        if (kind == CHANGE_allocator) {
            VEC_SORT(out, by_saving);
            out->count = (size_t)smaller((int64_t)out->count, MOST_LEADS - 1);
            least_bytes += best_bytes;
        }
        best_bytes = larger(best_bytes, peak_bytes - bytes);
        if (peak_bytes - bytes < least_bytes)
            continue;
        if (kind == CHANGE_allocator)
            recipe_drop_idle(&recipe, &schedule);
        struct lead *lead = VEC_PUSH(out, lead_of(&recipe, arena));
        lead->peak_bytes = bytes;
        lead->saving_bytes = peak_bytes - bytes;
    }
    schedule_release(&schedule);
}

void leads_to_fit(const struct trace *trace, struct limits limits, struct arena *arena,
                  lead_list *out)
{
    estimate_list found = {0};
    struct planner planner;

    planner_init(&planner, trace, limits, 1);
    plan_search(&planner, MOST_LEADS, &found);
    VEC_EACH (const struct estimate, estimate, &found) {
        if (!recipe_count(&estimate->recipe) || (out->count && estimate->fit < FIT_TIGHT))
            break;
        struct lead *lead = VEC_PUSH(out, lead_of(&estimate->recipe, arena));
        lead->peak_bytes = estimate->allocated_bytes;
        lead->limit_bytes = limits_bytes(limits);
        lead->fits = estimate_fits(estimate);
    }
    planner_release(&planner);
    VEC_RELEASE(&found);
}
