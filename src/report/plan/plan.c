/* `plan`: what each change would save, and which recipes fit a limit. */
#include "report/plan/plan.h"

#include "analysis/align/peaks.h"
#include "analysis/predict/remedy.h"
#include "report/memory_limit.h"

enum { MOST_RECIPES = 4, ADVISED_CHANGES = 3 };

static const struct column plan_columns[] = {
    {"changes", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"recipe", "changes", COLUMN_TEXT, FOR_PEOPLE},
    {"peak_allocated_bytes", "allocated", COLUMN_BYTES, SHARES_UNIT},
    {"saving_bytes", NULL, COLUMN_DELTA, FOR_SCRIPTS},
    {"change_bytes", "difference", COLUMN_DELTA, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"peak_reserved_bytes", "reserved", COLUMN_BYTES, 0},
    {"low_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"high_bytes", "at most", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"fits", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"tight", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"verdict", NULL, COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"changes_training", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"peak_phase", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"note", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column advice_columns[] = {
    {"change", NULL, COLUMN_TEXT, 0},
    {"how", NULL, COLUMN_TEXT, IS_CODE},
    {"cost", "", COLUMN_TEXT, 0},
    {"read_from", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column limit_columns[] = {
    {"limit_bytes", NULL, COLUMN_BYTES, 0},
    {"largest_size", NULL, COLUMN_INTEGER, 0},
    {"changes", NULL, COLUMN_TEXT, 0},
    {"evidence", NULL, COLUMN_TEXT, 0},
};

struct plan {
    struct result *result;
    struct planner planner;
    struct memory_limit limit;
    struct prospect recorded;
    prospect_list rows;
    VEC(int64_t) largest; /* under --largest, for each row after the first */
    bool is_listing;
};

static const char *peak_words(struct schedule_peak peak)
{
    static const char *const words[PHASE_COUNT] = {
        [PHASE_UNKNOWN] = "outside the passes",   [PHASE_SETUP] = "in the set-up",
        [PHASE_FORWARD] = "in the forward pass",  [PHASE_BACKWARD] = "in the backward pass",
        [PHASE_RECOMPUTE] = "in a recomputation", [PHASE_OPTIMIZER] = "in the optimizer step",
        [PHASE_BETWEEN] = "between the passes",
    };

    return peak.is_in_evaluation ? "in an evaluation" : words[peak.phase];
}

/* A narrow column can break a recipe only at a space, so its separator has one. */
static const char *recipe_words(const struct plan *plan, const struct recipe *recipe,
                                const char *separator)
{
    struct text text = {0};

    recipe_format(recipe, separator, &text);
    return result_take(plan->result, &text);
}

static const char *change_words(const struct plan *plan, enum change_kind kind, double value)
{
    struct recipe alone = {0};

    alone.values[kind] = value;
    return recipe_words(plan, &alone, ",");
}

static const char *roughly(const struct estimate *estimate)
{
    return estimate->is_measured ? "" : estimate->is_lower_bound ? "at least " : "about ";
}

/* The change whose obstacle matters most; CHANGE_COUNT if none has one. */
static enum change_kind blocked_change(const struct prospect *row)
{
    enum change_kind worst = CHANGE_COUNT;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (row->obstacles[kind] > (worst < CHANGE_COUNT ? row->obstacles[worst] : 0))
            worst = kind;
    return worst;
}

static bool saves(const struct plan *plan, const struct prospect *row)
{
    return remedy_clearly_less(row->estimate.allocated_bytes,
                               plan->recorded.estimate.allocated_bytes);
}

static bool shrinks_cache(const struct plan *plan, const struct prospect *row)
{
    return row->recipe.values[CHANGE_allocator] &&
           remedy_clearly_less(row->estimate.reserved_bytes,
                               plan->recorded.estimate.reserved_bytes);
}

static bool alters(const struct plan *plan, const struct prospect *row)
{
    return recipe_changes_training(&row->recipe) && plan->planner.schedule.rounds.count;
}

static const char *note_of(const struct plan *plan, const struct prospect *row)
{
    enum change_kind blocked = blocked_change(row);
    int count = recipe_count(&row->recipe);

    if (blocked < CHANGE_COUNT && count == 1)
        return advice_obstacle(row->obstacles[blocked]);
    if (blocked < CHANGE_COUNT)
        return result_printf(plan->result, "%s: %s", change_table[blocked].name,
                             advice_obstacle(row->obstacles[blocked]));
    if (count == 1 && row->recipe.values[CHANGE_allocator])
        return shrinks_cache(plan, row) ? "shrinks only the cache" : "the cache wastes little";
    if (count && !saves(plan, row) &&
        !remedy_clearly_less(plan->recorded.estimate.allocated_bytes,
                             row->estimate.allocated_bytes))
        return result_printf(plan->result, "the peak is %s", peak_words(row->peak));
    return alters(plan, row) ? "changes training" : NULL;
}

static void add_row(const struct plan *plan, const struct prospect *row, struct table *table)
{
    const struct estimate *estimate = &row->estimate;
    const char *text = recipe_words(plan, &row->recipe, ",");
    int64_t saving =
        known_difference(plan->recorded.estimate.allocated_bytes, estimate->allocated_bytes);
    int64_t fits = estimate_fits(estimate);
    bool has_figures = known(estimate->allocated_bytes);

    table_put(table, text,
              *text                   ? recipe_words(plan, &row->recipe, ", ")
              : estimate->is_measured ? "as recorded"
                                      : "as recorded, completed",
              estimate->allocated_bytes, saving,
              *text && !estimate->fit ? known_difference(0, saving) : NO_VALUE,
              estimate->reserved_bytes, estimate->low_bytes, estimate->high_bytes);
    table_put(table, limits_bytes(plan->planner.limits), fits,
              fits == 1 ? estimate->fit == FIT_TIGHT : NO_VALUE, verdict_words(estimate),
              recipe_changes_training(&row->recipe),
              has_figures ? phase_name(row->peak.phase) : NULL, note_of(plan, row));
    table_put(table,
              !has_figures            ? NULL
              : estimate->is_measured ? "measured"
                                      : "estimated",
              plan->is_listing && *text && !saves(plan, row) && !shrinks_cache(plan, row));
}

static void add_plans(const struct plan *plan)
{
    struct table *table = result_add_table(plan->result, "plans", "Estimated peaks", plan_columns,
                                           COUNT_OF(plan_columns));
    bool has_tight = false;

    VEC_EACH (const struct prospect, row, &plan->rows) {
        add_row(plan, row, table);
        has_tight |= estimate_verdict(&row->estimate) == FIT_TIGHT;
    }
    if (has_tight)
        table_add_note(table,
                       "Tight: it fits, but PyTorch may have to empty its cache on the way.");
    assumptions_note(&plan->planner, &plan->rows, table);
    if (plan->limit.note && known(limits_bytes(plan->planner.limits)))
        table_add_detail(table, "%s", plan->limit.note)->hint = plan->limit.hint;
}

/* People are told how to make the changes of the first `shown` recipes that are worth it. */
static void add_advice(const struct plan *plan, size_t shown)
{
    const struct planner *planner = &plan->planner;
    struct table *table =
        result_add_table(plan->result, "advice", "How", advice_columns, COUNT_OF(advice_columns));
    struct map told = {0};

    table->layout = LAYOUT_PROSE;
    VEC_EACH (const struct prospect, row, &plan->rows) {
        const struct recipe *recipe = &row->recipe;
        bool is_shown =
            shown && recipe_count(recipe) && known(row->estimate.allocated_bytes) &&
            (!plan->is_listing || (saves(plan, row) && !alters(plan, row) &&
                                   (!recipe->values[CHANGE_shard] || planner->gpus > 1)));
        shown -= is_shown;
        for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
            double value = recipe->values[kind];
            const char *name = value ? change_words(plan, kind, value) : NULL;
            if (name && !row->obstacles[kind] && !(*map_at(&told, (uintptr_t)name, 0))++)
                table_put(table, name, advice_how(planner, recipe, kind, plan->result),
                          advice_cost(planner, recipe, kind, plan->result),
                          way_for(&planner->schedule.job, kind, value)->read_from, !is_shown);
        }
    }
    map_release(&told);
}

static void describe_recorded(const struct plan *plan)
{
    const struct estimate *recorded = &plan->recorded.estimate;

    /* What a job would reserve with no limit is no need: under one, PyTorch empties its cache. */
    if (recorded->is_measured)
        result_add_headline(plan->result, "The job peaks at %s allocated and %s reserved, %s.",
                            SIZE_TEXT(recorded->allocated_bytes),
                            SIZE_TEXT(recorded->reserved_bytes), peak_words(plan->recorded.peak));
    else
        result_add_headline(plan->result, "The job would need %s%s allocated, %s.",
                            roughly(recorded), SIZE_TEXT(recorded->allocated_bytes),
                            peak_words(plan->recorded.peak));
}

static void describe(const struct plan *plan, const struct prospect *row)
{
    static const char *const endings[] = {"", ", which does not fit in ", ", and may fit in ",
                                          ", a tight fit in ", ", which fits in "};
    const struct estimate *estimate = &row->estimate;
    const char *text = recipe_words(plan, &row->recipe, ",");
    enum change_kind blocked = blocked_change(row);

    if (!known(estimate->allocated_bytes))
        result_add_headline(plan->result, "There is no estimate for %s, as %s.",
                            change_words(plan, blocked, row->recipe.values[blocked]),
                            advice_obstacle(row->obstacles[blocked]));
    else
        result_add_headline(plan->result, "%s%s it would need %s%s allocated%s%s.",
                            *text ? "With " : "Unchanged,", text, roughly(estimate),
                            SIZE_TEXT(estimate->allocated_bytes),
                            endings[estimate_verdict(estimate)],
                            estimate->fit ? SIZE_TEXT(limits_bytes(plan->planner.limits)) : "");
}

static void list_changes(struct plan *plan)
{
    plan->is_listing = true;
    plan_list(&plan->planner, &plan->rows);
    VEC_EACH (const struct prospect, row, &plan->rows) {
        if (!saves(plan, row) || recipe_changes_training(&row->recipe) ||
            (row->recipe.values[CHANGE_shard] && plan->planner.gpus == 1))
            continue;
        result_add_headline(
            plan->result, "Of the changes that leave the training as it is%s, %s saves most: %s.",
            plan->planner.gpus == 1 ? " on one GPU" : "", recipe_words(plan, &row->recipe, ","),
            SIZE_TEXT(plan->recorded.estimate.allocated_bytes - row->estimate.allocated_bytes));
        break;
    }
    result_add_hint(plan->result, "--gpu-memory=SIZE searches for a recipe that fits; --with=A,B "
                                  "tries any changes, or says why not.");
}

static void search(struct plan *plan)
{
    struct size_text limit = size_format(limits_bytes(plan->planner.limits));

    plan_search(&plan->planner, MOST_RECIPES, &plan->rows);
    const struct prospect *best = plan->rows.items;
    enum fit_level verdict = estimate_verdict(&best->estimate);

    if (verdict > FIT_NO && !recipe_count(&best->recipe)) {
        result_add_headline(
            plan->result, "It %s in %s as it is.",
            verdict == FIT_TIGHT ? "is a tight fit" : verdict_words(&best->estimate), limit.text);
        return;
    }
    if (verdict > FIT_NO)
        describe(plan, best);
    else
        result_add_headline(plan->result,
                            "Of the changes that can be predicted here, none fits it in %s. The "
                            "least is %s%s allocated, %s%s.",
                            limit.text, roughly(&best->estimate),
                            SIZE_TEXT(best->estimate.allocated_bytes),
                            recipe_count(&best->recipe) ? "with " : "as it is",
                            recipe_words(plan, &best->recipe, ","));
    if (verdict > FIT_NO && alters(plan, best))
        result_add_headline(plan->result,
                            "That changes the training, as nothing milder is sure to fit.");
    if (plan->planner.gpus == 1 && (alters(plan, best) || verdict < FIT_TIGHT) &&
        !recipe_obstacle(&(struct recipe){.values[CHANGE_shard] = 1 << 16}, CHANGE_shard,
                         &plan->planner.schedule))
        result_add_hint(plan->result, "--gpus=N lets it shard the model over up to N GPUs.");
}

static void find_largest(struct plan *plan, const struct recipe *recipe, enum change_kind kind)
{
    struct size_text limit = size_format(limits_bytes(plan->planner.limits));
    const char *noun = change_table[kind].name, *base = recipe_words(plan, recipe, ",");
    const char *with = *base ? result_printf(plan->result, "With %s, the", base) : "The";
    struct prospect row;
    int64_t size = plan_largest(&plan->planner, recipe, kind, &row);
    const char *fits = row.estimate.is_lower_bound ? "may fit" : "fits";
    const char *end = estimate_verdict(&row.estimate) == FIT_TIGHT ? ", a tight fit." : ".";

    VEC_PUSH(&plan->rows, row);
    VEC_PUSH(&plan->largest, known(row.estimate.allocated_bytes) ? size : NO_VALUE);
    if (!known(row.estimate.allocated_bytes))
        describe(plan, &row);
    else if (!size)
        result_add_headline(plan->result, "%s smallest %s is not sure to fit in %s.", with, noun,
                            limit.text);
    else if (known(size))
        result_add_headline(plan->result, "%s largest %s that %s in %s is %lld%s%s", with, noun,
                            fits, limit.text, (long long)size,
                            kind == CHANGE_length ? " tokens" : "", end);
    else
        result_add_headline(plan->result,
                            "%s largest %s that %s in %s is %g times the recorded one%s", with,
                            noun, fits, limit.text, row.recipe.values[kind], end);
}

static void add_limits(const struct plan *plan)
{
    struct table *table =
        result_add_table(plan->result, "limits", "Limits", limit_columns, COUNT_OF(limit_columns));

    table->layout = LAYOUT_NONE;
    for (size_t i = 0; i < plan->largest.count; i++)
        table_put(table, limits_bytes(plan->planner.limits), plan->largest.items[i],
                  recipe_words(plan, &plan->rows.items[i + 1].recipe, ","), "estimated");
}

static int plan_job(const struct request *request, struct result *result, struct error *err)
{
    struct plan plan = {.result = result};
    const struct allocator *allocator;
    size_t advised = request->recipes.count;

    if (memory_limit_select(request->subjects[0], &request->selection, &allocator, err) < 0 ||
        memory_limit_resolve(request, allocator, allocator->outside_allocator_bytes, result,
                             &plan.limit, err) < 0)
        return -1;
    /* A job that fitted its own GPU raises no question about that one. */
    bool has_limit = plan.limit.was_given || trace_fatal_oom(allocator->trace) || request->largest;
    if (request->largest && !known(limits_bytes(plan.limit.limits)) &&
        known(plan.limit.gpu_bytes)) {
        struct request own = {.gpu_memory_bytes = plan.limit.gpu_bytes};
        if (memory_limit_resolve(&own, allocator, allocator->outside_allocator_bytes, result,
                                 &plan.limit, err) < 0)
            return -1;
    }
    if (request->largest && !known(limits_bytes(plan.limit.limits)))
        return error_misuse(
            err,
            "--largest needs a limit, which the run does not show; add --gpu-memory or --limit");
    planner_init(&plan.planner, allocator->trace, has_limit ? plan.limit.limits : limits_none,
                 larger(request->gpus, 1));
    plan.planner.may_lack_peak = peak_may_be_missed(allocator, (struct when){WHEN_PEAK, 0});
    plan.recorded = plan_estimate(&plan.planner, &(struct recipe){0});
    describe_recorded(&plan);
    if (request->largest) {
        VEC_PUSH(&plan.rows, plan.recorded);
        advised = (size_t)larger((int64_t)advised, 1);
        for (size_t i = 0; i < advised; i++)
            find_largest(&plan,
                         request->recipes.count ? &request->recipes.items[i] : &(struct recipe){0},
                         same_string(request->largest, "batch") ? CHANGE_batch : CHANGE_length);
    } else if (request->recipes.count) {
        VEC_PUSH(&plan.rows, plan.recorded);
        VEC_EACH (const struct recipe, recipe, &request->recipes)
            describe(&plan, VEC_PUSH(&plan.rows, plan_estimate(&plan.planner, recipe)));
    } else if (known(limits_bytes(plan.planner.limits))) {
        search(&plan);
        advised =
            plan.rows.items[0].estimate.fit > FIT_NO && recipe_count(&plan.rows.items[0].recipe);
    } else {
        VEC_PUSH(&plan.rows, plan.recorded);
        list_changes(&plan);
        advised = ADVISED_CHANGES;
    }
    memory_limit_warn_of_faults(allocator->trace, result);
    add_plans(&plan);
    add_advice(&plan, advised);
    add_limits(&plan);
    plan_add_servers(result);
    planner_release(&plan.planner);
    VEC_RELEASE(&plan.largest);
    VEC_RELEASE(&plan.rows);
    return 0;
}

int report_plan(const struct request *request, struct result *result, struct error *err)
{
    const struct run *run = &request->subjects[0]->run;
    server_list servers = servers_of(run, request->selection.rank, request->selection.device);
    bool is_server = servers.count && !run->snapshots.count;
    int rc =
        is_server ? plan_servers(request, &servers, result, err) : plan_job(request, result, err);

    if (is_server) {
        result_add_table(result, "plans", NULL, plan_columns, COUNT_OF(plan_columns));
        result_add_table(result, "advice", NULL, advice_columns, COUNT_OF(advice_columns));
        result_add_table(result, "limits", NULL, limit_columns, COUNT_OF(limit_columns));
    }
    VEC_RELEASE(&servers);
    return rc;
}
