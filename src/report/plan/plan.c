/* `plan`: what each change would save, and which recipes fit a limit. */
#include "report/plan/plan.h"

#include "analysis/predict/remedy.h"
#include "report/memory_limit.h"

enum { MOST_RECIPES = 8, ADVISED_CHANGES = 3 };

static const struct column plan_columns[] = {
    {"changes", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"recipe", "changes", COLUMN_TEXT, FOR_PEOPLE},
    {"peak_allocated_bytes", "allocated", COLUMN_BYTES, SHARES_UNIT},
    {"saving_bytes", NULL, COLUMN_DELTA, FOR_SCRIPTS},
    {"change_bytes", "difference", COLUMN_DELTA, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"peak_reserved_bytes", "reserved", COLUMN_BYTES, 0},
    {"low_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"high_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"fits", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"tight", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"fate", NULL, COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"changes_training", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"peak_phase", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"note", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column advice_columns[] = {
    {"change", NULL, COLUMN_TEXT, 0},
    {"how", NULL, COLUMN_TEXT, 0},
    {"cost", NULL, COLUMN_TEXT, 0},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const char *const phase_words[PHASE_COUNT] = {
    [PHASE_UNKNOWN] = "outside the passes",   [PHASE_SETUP] = "in the set-up",
    [PHASE_FORWARD] = "in the forward pass",  [PHASE_BACKWARD] = "in the backward pass",
    [PHASE_RECOMPUTE] = "in a recomputation", [PHASE_OPTIMIZER] = "in the optimizer step",
    [PHASE_BETWEEN] = "between the passes",
};

struct plan {
    struct result *result;
    struct planner planner;
    struct memory_limit limit;
    struct estimate recorded;
    estimate_list estimates; /* the rows */
    bool is_listing;
};

static const char *recipe_words(const struct plan *plan, const struct recipe *recipe)
{
    struct text text = {0};

    recipe_format(recipe, &text);
    return result_take(plan->result, &text);
}

/* With spaces, at which a narrow column can break it. */
static const char *spaced(const struct plan *plan, const char *text)
{
    struct text out = {0};

    for (; *text; text++)
        text_printf(&out, "%c%s", *text, *text == ',' ? " " : "");
    return result_take(plan->result, &out);
}

static const char *change_words(const struct plan *plan, enum change_kind kind, double value)
{
    struct recipe alone = {0};

    alone.values[kind] = value;
    return recipe_words(plan, &alone);
}

/* "about", or "at least" where the job's whole need is not known. */
static const char *roughly(const struct estimate *estimate)
{
    return estimate->is_measured ? "" : known(estimate->high_bytes) ? "about " : "at least ";
}

/* The change whose obstacle matters most; CHANGE_COUNT if none has one. */
static enum change_kind blocked_change(const struct estimate *estimate)
{
    enum change_kind worst = CHANGE_COUNT;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (estimate->obstacles[kind] > (worst < CHANGE_COUNT ? estimate->obstacles[worst] : 0))
            worst = kind;
    return worst;
}

static bool saves(const struct plan *plan, const struct estimate *estimate)
{
    return remedy_clearly_less(estimate->allocated_bytes, plan->recorded.allocated_bytes);
}

static const char *why_no_saving(const struct plan *plan, const struct estimate *estimate)
{
    const double *values = estimate->recipe.values;

    if (values[CHANGE_allocator] && recipe_count(&estimate->recipe) == 1)
        return remedy_clearly_less(estimate->reserved_bytes, plan->recorded.reserved_bytes)
                   ? "shrinks only the cache"
                   : "the cache wastes little";
    if (values[CHANGE_batch] > 1)
        return NULL;
    if (values[CHANGE_fused_loss] && recipe_count(&estimate->recipe) == 1 &&
        estimate->peak_phase != PHASE_OPTIMIZER)
        return "the logits are small";
    return result_printf(plan->result, "the peak is %s", phase_words[estimate->peak_phase]);
}

static const char *note_of(const struct plan *plan, const struct estimate *estimate)
{
    enum change_kind blocked = blocked_change(estimate);
    bool alters = recipe_changes_training(&estimate->recipe) && plan->planner.schedule.rounds.count;

    if (blocked < CHANGE_COUNT && recipe_count(&estimate->recipe) == 1)
        return advice_obstacle(estimate->obstacles[blocked]);
    if (blocked < CHANGE_COUNT)
        return result_printf(plan->result, "%s: %s", change_table[blocked]->name,
                             advice_obstacle(estimate->obstacles[blocked]));
    if (recipe_count(&estimate->recipe) && !saves(plan, estimate) && why_no_saving(plan, estimate))
        return why_no_saving(plan, estimate);
    if (estimate->recipe.values[CHANGE_precision] && known(estimate->high_bytes) && !estimate->fit)
        return result_printf(plan->result, "changes training; %s to %s",
                             SIZE_TEXT(estimate->low_bytes), SIZE_TEXT(estimate->high_bytes));
    return alters ? "changes training" : NULL;
}

static const char *fate_of(const struct estimate *estimate)
{
    static const char *const fates[] = {
        [FIT_NO] = "OOM", [FIT_TIGHT] = "tight", [FIT_YES] = "fits"};

    return estimate->fit >= FIT_TIGHT && !known(estimate_fits(estimate)) ? "may fit"
                                                                         : fates[estimate->fit];
}

static void add_row(const struct plan *plan, const struct estimate *estimate, struct table *table)
{
    const char *text = recipe_words(plan, &estimate->recipe);
    int64_t saving = known_difference(plan->recorded.allocated_bytes, estimate->allocated_bytes);
    int64_t fits = estimate_fits(estimate);
    bool has_figures = known(estimate->allocated_bytes);

    table_put(table, text,
              *text                   ? spaced(plan, text)
              : estimate->is_measured ? "as recorded"
                                      : "as recorded, completed",
              estimate->allocated_bytes, saving,
              *text && !estimate->fit ? known_difference(0, saving) : NO_VALUE,
              estimate->reserved_bytes, estimate->low_bytes, estimate->high_bytes);
    table_put(table, limits_bytes(plan->planner.limits), fits,
              fits == 1 ? estimate->fit == FIT_TIGHT : NO_VALUE, fate_of(estimate),
              recipe_changes_training(&estimate->recipe),
              has_figures ? phase_name(estimate->peak_phase) : NULL, note_of(plan, estimate));
    table_put(table,
              !has_figures            ? NULL
              : estimate->is_measured ? "measured"
                                      : "estimated",
              plan->is_listing && !has_figures);
}

/* One note for each reason, with the changes that it rules out. */
static void note_obstacles(const struct plan *plan, struct table *table)
{
    for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++) {
        struct text names = {0};
        VEC_EACH (const struct estimate, estimate, &plan->estimates) {
            enum change_kind kind = blocked_change(estimate);
            if (kind == CHANGE_COUNT || estimate->obstacles[kind] != obstacle)
                continue;
            const char *name = change_table[kind]->number.most || obstacle == OBSTACLE_NO_TRAINING
                                   ? change_table[kind]->name
                                   : recipe_words(plan, &estimate->recipe);
            if (!ends_with(text_string(&names), name))
                text_printf(&names, "%s%s", names.length ? ", " : "", name);
        }
        if (names.length && obstacle == OBSTACLE_IN_USE)
            table_add_note(table, "In use already: %s.", names.bytes);
        else if (names.length)
            table_add_note(table, "Left out, as %s: %s.", advice_obstacle(obstacle), names.bytes);
        text_release(&names);
    }
}

static void add_plans(const struct plan *plan)
{
    struct table *table = result_add_table(plan->result, "plans", "Estimated peaks", plan_columns,
                                           COUNT_OF(plan_columns));
    bool has_tight = false;

    VEC_EACH (const struct estimate, estimate, &plan->estimates) {
        add_row(plan, estimate, table);
        has_tight |= estimate->fit == FIT_TIGHT && known(estimate->high_bytes);
    }
    if (has_tight)
        table_add_note(table, "Tight: the replay survives, but within its own error of the limit, "
                              "or only by emptying the cache.");
    if (plan->is_listing)
        note_obstacles(plan, table);
    assumptions_note(&plan->planner, &plan->estimates, table);
    if (plan->limit.note && known(limits_bytes(plan->planner.limits)))
        table_add_note(table, "%s", plan->limit.note)->hint = plan->limit.hint;
}

/* People are told how to make the changes of the first `shown` recipes that are worth it. */
static void add_advice(const struct plan *plan, size_t shown)
{
    const struct job_facts *facts = &plan->planner.schedule.facts;
    struct table *table =
        result_add_table(plan->result, "advice", "How", advice_columns, COUNT_OF(advice_columns));
    struct map told = {0};

    table->layout = LAYOUT_PROSE;
    VEC_EACH (const struct estimate, estimate, &plan->estimates) {
        bool is_shown = shown && recipe_count(&estimate->recipe) &&
                        known(estimate->allocated_bytes) &&
                        (!plan->is_listing ||
                         (saves(plan, estimate) && (!recipe_changes_training(&estimate->recipe) ||
                                                    !plan->planner.schedule.rounds.count)));
        shown -= is_shown;
        for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
            double value = estimate->recipe.values[kind];
            const char *name = value ? change_words(plan, kind, value) : NULL;
            if (name && !estimate->obstacles[kind] && !(*map_at(&told, (uintptr_t)name, 0))++)
                table_put(table, name, advice_how(&plan->planner, kind, value, plan->result),
                          advice_cost(facts, kind, value, plan->result), !is_shown);
        }
    }
    map_release(&told);
}

static void describe_recorded(const struct plan *plan)
{
    const struct estimate *recorded = &plan->recorded;

    result_add_headline(plan->result, "The job %s %s%s allocated and %s reserved, %s.",
                        recorded->is_measured ? "peaks at" : "would need", roughly(recorded),
                        SIZE_TEXT(recorded->allocated_bytes), SIZE_TEXT(recorded->reserved_bytes),
                        phase_words[recorded->peak_phase]);
}

static void describe(const struct plan *plan, const struct estimate *estimate)
{
    static const char *const endings[] = {"", ", which does not fit in ", ", a tight fit in ",
                                          ", which fits in "};
    const char *text = recipe_words(plan, &estimate->recipe);
    enum change_kind blocked = blocked_change(estimate);
    bool is_unsure = estimate->fit >= FIT_TIGHT && !known(estimate->high_bytes);

    if (!known(estimate->allocated_bytes))
        result_add_headline(plan->result, "There is no estimate for %s, as %s.",
                            change_words(plan, blocked, estimate->recipe.values[blocked]),
                            advice_obstacle(estimate->obstacles[blocked]));
    else
        result_add_headline(plan->result, "%s%s it would need %s%s allocated%s%s.",
                            *text ? "With " : "Unchanged,", text, roughly(estimate),
                            SIZE_TEXT(estimate->allocated_bytes),
                            is_unsure ? ", and may fit in " : endings[estimate->fit],
                            estimate->fit ? SIZE_TEXT(limits_bytes(plan->planner.limits)) : "");
}

static void list_changes(struct plan *plan)
{
    plan->is_listing = true;
    plan_list(&plan->planner, &plan->estimates);
    VEC_EACH (const struct estimate, estimate, &plan->estimates) {
        if (!saves(plan, estimate) || recipe_changes_training(&estimate->recipe) ||
            (estimate->recipe.values[CHANGE_shard] && plan->planner.gpus == 1))
            continue;
        result_add_headline(
            plan->result, "Of the changes that leave the training as it is%s, %s saves most: %s.",
            plan->planner.gpus == 1 ? " on one GPU" : "", recipe_words(plan, &estimate->recipe),
            SIZE_TEXT(plan->recorded.allocated_bytes - estimate->allocated_bytes));
        break;
    }
    result_add_hint(plan->result, "--gpu-memory=SIZE searches for a recipe that fits, and "
                                  "--with=A,B tries changes together.");
}

static void search(struct plan *plan)
{
    struct size_text limit = size_format(limits_bytes(plan->planner.limits));
    const struct estimate *harmless = NULL;

    plan_search(&plan->planner, MOST_RECIPES, &plan->estimates);
    const struct estimate *best = plan->estimates.items;
    if (best->fit >= FIT_TIGHT && !recipe_count(&best->recipe)) {
        result_add_headline(plan->result, "It %s in %s as it is.",
                            !known(best->high_bytes) ? "may fit"
                            : best->fit == FIT_TIGHT ? "is a tight fit"
                                                     : "fits",
                            limit.text);
        return;
    }
    VEC_EACH (const struct estimate, estimate, &plan->estimates)
        harmless = !harmless && !recipe_changes_training(&estimate->recipe) ? estimate : harmless;
    if (best->fit >= FIT_TIGHT) {
        describe(plan, best);
        if (best != harmless)
            result_add_headline(plan->result, "No recipe that leaves the training as it is fits.");
    } else {
        result_add_headline(
            plan->result, "Nothing fits it in %s. The least is %s%s allocated, %s%s.", limit.text,
            roughly(best), SIZE_TEXT(best->allocated_bytes),
            recipe_count(&best->recipe) ? "with " : "as it is", recipe_words(plan, &best->recipe));
    }
    if (plan->planner.gpus == 1 && (best != harmless || best->fit < FIT_TIGHT) &&
        !shard_change.obstacle(&plan->planner.schedule, 2))
        result_add_hint(plan->result, "--gpus=N lets it shard the model over up to N GPUs.");
}

int report_plan(const struct request *request, struct result *result, struct error *err)
{
    struct plan plan = {.result = result};
    const struct allocator *allocator;

    if (memory_limit_select(request->subjects[0], &request->selection, &allocator, err) < 0 ||
        memory_limit_resolve(request, allocator, allocator->outside_allocator_bytes, result,
                             &plan.limit, err) < 0)
        return -1;
    /* A job that fitted its own GPU raises no question about that one. */
    bool has_limit = plan.limit.was_given || workload_fatal_oom(allocator->trace);
    planner_init(&plan.planner, allocator->trace, has_limit ? plan.limit.limits : limits_none,
                 larger(request->gpus, 1));
    plan.planner.may_lack_peak = peak_may_be_missed(allocator, (struct when){WHEN_PEAK, 0});
    plan.recorded = plan_estimate(&plan.planner, &(struct recipe){0});
    describe_recorded(&plan);
    if (request->recipes.count) {
        VEC_PUSH(&plan.estimates, plan.recorded);
        VEC_EACH (const struct recipe, recipe, &request->recipes)
            describe(&plan, VEC_PUSH(&plan.estimates, plan_estimate(&plan.planner, recipe)));
    } else if (known(limits_bytes(plan.planner.limits))) {
        search(&plan);
    } else {
        VEC_PUSH(&plan.estimates, plan.recorded);
        list_changes(&plan);
    }
    memory_limit_warn_of_faults(allocator->trace, result);
    add_plans(&plan);
    add_advice(&plan, request->recipes.count ? request->recipes.count
                      : plan.is_listing      ? ADVISED_CHANGES
                                             : plan.estimates.items[0].fit >= FIT_TIGHT &&
                                              recipe_count(&plan.estimates.items[0].recipe));
    planner_release(&plan.planner);
    VEC_RELEASE(&plan.estimates);
    return 0;
}
