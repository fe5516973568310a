#include "analysis/predict/plan/search.h"

#include <string.h>

#include "analysis/predict/simulate.h"

/* The margins cover nine in ten of the errors measured in docs/plan.md, in percent. */
enum { ALLOCATED_MARGIN = 2, RESERVED_MARGIN = 5, PRECISION_MARGIN = 3 };

/* A job of which only a lower bound is known is as likely to have died before half way as after. */
enum { UNSEEN_MARGIN = 100 };

void planner_init(struct planner *planner, const struct trace *trace, struct limits limits,
                  int64_t gpus)
{
    const struct segment_event *oom = workload_fatal_oom(trace);

    *planner = (struct planner){trace, .limits = limits, .gpus = gpus};
    if (oom)
        planner->fatal_limit_bytes =
            trace->digest.moments[MOMENT_OOM].bytes.reserved + oom->size_bytes;
    schedule_of_trace(trace, false, &planner->schedule);
    schedule_of_trace(trace, true, &planner->brief);
}

void planner_release(struct planner *planner)
{
    schedule_release(&planner->schedule);
    schedule_release(&planner->brief);
}

static int64_t percent_of(int64_t bytes, int64_t percent)
{
    return bytes / 100 * percent;
}

/* Widens the estimate's range by one leaning, and for the likeliest also gives its figures. */
static void replay(const struct planner *planner, int lean, struct estimate *estimate)
{
    struct schedule changed;
    struct workload workload;

    recipe_apply(&estimate->recipe, lean, &planner->schedule, &changed);
    enum phase phase = schedule_play(&changed, &workload).phase;
    struct simulation result = simulate(&workload, &changed.conf, limits_none, NULL);
    estimate->low_bytes = smaller(estimate->low_bytes, result.peak_allocated_bytes);
    estimate->high_bytes = larger(estimate->high_bytes, result.peak_reserved_bytes);
    if (!lean) {
        int64_t limit_bytes = limits_bytes(planner->limits);
        estimate->allocated_bytes = result.peak_allocated_bytes;
        estimate->reserved_bytes = result.peak_reserved_bytes;
        estimate->peak_phase = phase;
        if (!changed.conf.expandable)
            estimate->high_bytes =
                larger(estimate->high_bytes,
                       simulate_reversed(workload, &changed.conf, limits_none).peak_reserved_bytes);
        /* A cap is tested against a whole request, even where fewer pages would be mapped. */
        bool is_clear = result.peak_reserved_bytes <= limit_bytes &&
                        !(changed.conf.expandable && known(planner->limits.cap_bytes));
        if (known(limit_bytes))
            estimate->fit =
                is_clear || (result.peak_requested_bytes <= limit_bytes &&
                             simulate(&workload, &changed.conf, planner->limits, NULL).survived)
                    ? FIT_TIGHT
                    : FIT_NO;
    }
    workload_release(&workload);
    schedule_release(&changed);
}

static void take_measured(const struct planner *planner, struct estimate *estimate)
{
    const struct digest *digest = &planner->trace->digest;

    estimate->is_measured = true;
    estimate->allocated_bytes = estimate->low_bytes = digest->peak.allocated;
    estimate->reserved_bytes = digest->peak.reserved;
    estimate->high_bytes = planner->may_lack_peak ? NO_VALUE : digest->peak.reserved;
    estimate->peak_phase = (enum phase)larger(digest->moments[MOMENT_PEAK].phase, PHASE_UNKNOWN);
    if (estimate->fit && digest->peak.reserved <= limits_bytes(planner->limits))
        estimate->fit = FIT_YES;
}

static struct estimate without_figures(const struct schedule *schedule, const struct recipe *recipe)
{
    struct estimate estimate = {*recipe, .allocated_bytes = NO_VALUE, .reserved_bytes = NO_VALUE,
                                .low_bytes = NO_VALUE, .high_bytes = NO_VALUE};

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (recipe->values[kind])
            estimate.obstacles[kind] = change_table[kind]->obstacle(schedule, recipe->values[kind]);
    return estimate;
}

struct estimate plan_estimate(const struct planner *planner, const struct recipe *recipe)
{
    struct estimate estimate = without_figures(&planner->schedule, recipe);
    enum completion completion = planner->schedule.facts.completion;
    bool is_changed = false, is_blocked = false;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        is_changed |= recipe->values[kind] && estimate.obstacles[kind] == OBSTACLE_NONE;
        is_blocked |= estimate.obstacles[kind] > OBSTACLE_IN_USE;
    }
    if (is_blocked)
        return estimate;
    replay(planner, 0, &estimate);
    if (!is_changed && completion == COMPLETION_NONE) {
        take_measured(planner, &estimate);
        return estimate;
    }
    bool guesses_types = recipe->values[CHANGE_precision] && !estimate.obstacles[CHANGE_precision];
    for (int lean = -1; guesses_types && lean <= 1; lean += 2)
        replay(planner, lean, &estimate);
    int64_t doubt = guesses_types || completion == COMPLETION_FIRST_STEP ? PRECISION_MARGIN : 0;
    estimate.low_bytes -= percent_of(estimate.low_bytes, ALLOCATED_MARGIN + doubt);
    estimate.high_bytes +=
        percent_of(estimate.high_bytes,
                   completion == COMPLETION_LOWER_BOUND ? UNSEEN_MARGIN : RESERVED_MARGIN + doubt);
    if (estimate.fit == FIT_TIGHT && estimate.high_bytes <= limits_bytes(planner->limits))
        estimate.fit = FIT_YES;
    /* The replay may get past an OOM that the job did not. */
    if (!is_changed && estimate.fit && limits_bytes(planner->limits) <= planner->fatal_limit_bytes)
        estimate.fit = FIT_NO;
    if (completion == COMPLETION_LOWER_BOUND || planner->may_lack_peak)
        estimate.high_bytes = NO_VALUE;
    return estimate;
}

/* Those with figures come first. */
static int compare_peaks(const void *left, const void *right)
{
    const struct estimate *a = left, *b = right;

    if (known(a->allocated_bytes) != known(b->allocated_bytes))
        return known(a->allocated_bytes) ? -1 : 1;
    if (a->allocated_bytes != b->allocated_bytes)
        return COMPARE(a->allocated_bytes, b->allocated_bytes);
    for (int kind = 0; kind < CHANGE_COUNT; kind++)
        if (a->recipe.values[kind] != b->recipe.values[kind])
            return !a->recipe.values[kind] ? 1
                   : !b->recipe.values[kind]
                       ? -1
                       : COMPARE(a->recipe.values[kind], b->recipe.values[kind]);
    return 0;
}

void plan_list(const struct planner *planner, estimate_list *out)
{
    const struct schedule *schedule = &planner->schedule;
    size_t first = out->count;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        for (int variant = 0; variant < larger(change_variant_count(kind), 1); variant++) {
            struct recipe recipe = recipe_usual(schedule, kind, variant);
            if (kind == CHANGE_shard && planner->gpus > 1)
                recipe.values[kind] = (double)planner->gpus;
            struct estimate estimate = without_figures(schedule, &recipe);
            if (!estimate.obstacles[kind] && !recipe_can_divide(&recipe, schedule))
                estimate.obstacles[kind] = OBSTACLE_SMALL_BATCH;
            VEC_PUSH(out, estimate.obstacles[kind] ? estimate : plan_estimate(planner, &recipe));
        }
    }
    qsort(out->items + first, out->count - first, sizeof *out->items, compare_peaks);
}

/* A search combines options: each variant of a change that applies, a number at its strongest. */
struct option_of_search {
    enum change_kind kind;
    double value;
};

typedef VEC(struct option_of_search) option_list;

struct search {
    const struct planner *planner;
    int64_t limit_bytes;
    option_list harmless, altering; /* those that leave the training as it is, and the rest */
    estimate_list *found;
};

static bool is_possible(const struct planner *planner, enum change_kind kind, double value)
{
    struct recipe alone = {0};

    alone.values[kind] = value;
    return change_table[kind]->obstacle(&planner->schedule, value) == OBSTACLE_NONE &&
           recipe_can_divide(&alone, &planner->schedule) &&
           (kind != CHANGE_shard || value <= (double)planner->gpus);
}

/* The next that a search tries; 0 after the strongest. */
static double stronger(const struct planner *planner, enum change_kind kind, double value)
{
    double next =
        value ? value * change_table[kind]->number.rate : change_table[kind]->number.first;

    if (kind == CHANGE_shard && value < (double)planner->gpus && value)
        next = fmin(next, (double)planner->gpus);
    return next >= change_table[kind]->number.least && next <= change_table[kind]->number.most &&
                   is_possible(planner, kind, next)
               ? next
               : 0;
}

static void list_options(struct search *search)
{
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        for (int variant = 0; variant < larger(change_variant_count(kind), 1); variant++) {
            double value = 0;
            if (!change_table[kind]->number.most)
                value = is_possible(search->planner, kind, variant + 1) ? variant + 1 : 0;
            else
                for (double next; (next = stronger(search->planner, kind, value));)
                    value = next;
            if (value)
                VEC_PUSH(change_variant(kind, value)->changes_training ? &search->altering
                                                                       : &search->harmless,
                         (struct option_of_search){kind, value});
        }
    }
}

/* Adds the options whose bits are set. False if two are of one change, or both divide the batch. */
static bool combine(const option_list *options, unsigned bits, struct recipe *recipe)
{
    for (size_t i = 0; i < options->count; i++) {
        if (!(bits >> i & 1))
            continue;
        if (recipe->values[options->items[i].kind])
            return false;
        recipe->values[options->items[i].kind] = options->items[i].value;
    }
    return !recipe->values[CHANGE_batch] || !recipe->values[CHANGE_accumulate];
}

/* Adds each harmless option that goes with the recipe. */
static struct recipe with_all_harmless(const struct search *search, struct recipe recipe)
{
    for (size_t i = 0; i < search->harmless.count; i++) {
        struct recipe more = recipe;
        recipe = combine(&search->harmless, 1U << i, &more) ? more : recipe;
    }
    return recipe;
}

/* Whether the recipe fits at least that well; if so, it is `*out`. */
static bool reaches(const struct search *search, const struct recipe *recipe, enum fit_level wanted,
                    struct estimate *out)
{
    int64_t least_bytes = recipe_requested_peak(recipe, &search->planner->brief);

    if (least_bytes + (wanted == FIT_YES ? percent_of(least_bytes, RESERVED_MARGIN) : 0) >
        search->limit_bytes)
        return false;
    struct estimate estimate = plan_estimate(search->planner, recipe);
    if (estimate.fit >= wanted)
        *out = estimate;
    return estimate.fit >= wanted;
}

/* Takes each number down to the mildest that fits as well. */
static void weaken(const struct search *search, struct estimate *best)
{
    for (enum change_kind kind = CHANGE_COUNT; kind-- > 0;) {
        struct recipe milder = best->recipe;
        double value = best->recipe.values[kind];
        milder.values[kind] = 0;
        while (value && change_table[kind]->number.rate &&
               (milder.values[kind] = stronger(search->planner, kind, milder.values[kind])) !=
                   value &&
               !reaches(search, &milder, best->fit, best))
            continue;
    }
}

/* Whether a recipe that was found fits that well with no other changes than some of these. */
static bool is_needless(const struct search *search, const struct recipe *recipe,
                        enum fit_level level)
{
    VEC_EACH (const struct estimate, found, search->found) {
        bool is_part = found->fit >= level;
        for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
            is_part &= !found->recipe.values[kind] ||
                       (change_table[kind]->number.most
                            ? recipe->values[kind] != 0
                            : recipe->values[kind] == found->recipe.values[kind]);
        if (is_part)
            return true;
    }
    return false;
}

/* The smaller sets come first, so that their supersets need no replay. */
static void search_harmless(struct search *search)
{
    for (int size = 1; size <= (int)search->harmless.count; size++) {
        for (unsigned bits = 1; bits < 1U << search->harmless.count; bits++) {
            struct recipe recipe = {0};
            struct estimate estimate;
            if (__builtin_popcount(bits) != size || !combine(&search->harmless, bits, &recipe) ||
                is_needless(search, &recipe, FIT_YES) ||
                !reaches(search, &recipe,
                         is_needless(search, &recipe, FIT_TIGHT) ? FIT_YES : FIT_TIGHT, &estimate))
                continue;
            weaken(search, &estimate);
            VEC_PUSH(search->found, estimate);
        }
    }
}

/* Drops each harmless change that the recipe fits as well without. */
static void simplify(const struct search *search, struct estimate *best)
{
    for (size_t i = search->harmless.count; i-- > 0;) {
        struct recipe fewer = best->recipe;
        const struct option_of_search *option = &search->harmless.items[i];
        if (fewer.values[option->kind] != option->value)
            continue;
        fewer.values[option->kind] = 0;
        reaches(search, &fewer, best->fit, best);
    }
}

/* Where harmless changes fit with a margin, another is only offered if it does so alone. */
static void search_altering(struct search *search, bool is_needed)
{
    size_t before = search->found->count;

    for (int size = 1;
         size <= (is_needed ? (int)search->altering.count : 1) && search->found->count == before;
         size++) {
        for (unsigned bits = 1; bits < 1U << search->altering.count; bits++) {
            struct recipe recipe = {0};
            struct estimate estimate;
            if (__builtin_popcount(bits) != size || !combine(&search->altering, bits, &recipe))
                continue;
            struct recipe helped = with_all_harmless(search, recipe);
            if (!reaches(search, &recipe, FIT_YES, &estimate)) {
                if (!is_needed || !reaches(search, &helped, FIT_TIGHT, &estimate))
                    continue;
                simplify(search, &estimate);
            }
            weaken(search, &estimate);
            VEC_PUSH(search->found, estimate);
        }
    }
}

/* Adds the leanest of the recipes with every harmless change, less the changes that do not help. */
static void add_least(struct search *search, unsigned altering_sets)
{
    const struct schedule *brief = &search->planner->brief;
    struct recipe least = {0};
    int64_t least_bytes = INT64_MAX;

    for (unsigned bits = 0; bits < altering_sets; bits++) {
        struct recipe recipe = {0};
        if (!combine(&search->altering, bits, &recipe))
            continue;
        recipe = with_all_harmless(search, recipe);
        int64_t bytes = recipe_requested_peak(&recipe, brief);
        if (bytes < least_bytes)
            least = recipe, least_bytes = bytes;
    }
    recipe_drop_idle(&least, brief);
    VEC_EACH (const struct estimate, found, search->found)
        if (recipe_equals(&found->recipe, &least))
            return;
    VEC_PUSH(search->found, plan_estimate(search->planner, &least));
}

/* Of all its changes, or only of those that change the training. */
static int burden_of(const struct recipe *recipe, bool only_altering)
{
    int burden = 0;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        if (!recipe->values[kind])
            continue;
        const struct variant *variant = change_variant(kind, recipe->values[kind]);
        burden += variant->changes_training || !only_altering ? variant->burden : 0;
    }
    return burden;
}

static int compare_recipes(const void *left, const void *right)
{
    const struct estimate *a = left, *b = right;
    int64_t keys[][2] = {
        {a->fit < FIT_TIGHT, b->fit < FIT_TIGHT},
        {a->fit < FIT_TIGHT ? a->allocated_bytes : 0, b->fit < FIT_TIGHT ? b->allocated_bytes : 0},
        {recipe_changes_training(&a->recipe), recipe_changes_training(&b->recipe)},
        {b->fit, a->fit},
        {burden_of(&a->recipe, true), burden_of(&b->recipe, true)},
        {recipe_count(&a->recipe), recipe_count(&b->recipe)},
        {burden_of(&a->recipe, false), burden_of(&b->recipe, false)},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return COMPARE(keys[i][0], keys[i][1]);
    return compare_peaks(a, b);
}

static enum fit_level best_fit(const estimate_list *list)
{
    enum fit_level best = FIT_NO;

    VEC_EACH (const struct estimate, estimate, list)
        best = estimate->fit > best ? estimate->fit : best;
    return best;
}

void plan_search(const struct planner *planner, size_t most, estimate_list *out)
{
    struct estimate recorded = plan_estimate(planner, &(struct recipe){0});
    estimate_list found = {0};
    struct search search = {planner, limits_bytes(planner->limits), .found = &found};

    VEC_PUSH(&found, recorded);
    if (recorded.fit != FIT_YES) {
        list_options(&search);
        search_harmless(&search);
        search_altering(&search, best_fit(&found) != FIT_YES);
    }
    if (best_fit(&found) == FIT_NO) {
        add_least(&search, 1);
        add_least(&search, 1U << search.altering.count);
    }
    VEC_SORT(&found, compare_recipes);
    VEC_EACH (const struct estimate, estimate, &found)
        if ((size_t)(estimate - found.items) < most || !recipe_count(&estimate->recipe))
            VEC_PUSH(out, *estimate);
    VEC_RELEASE(&found);
    VEC_RELEASE(&search.harmless);
    VEC_RELEASE(&search.altering);
}
