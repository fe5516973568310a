/* A search starts from the strongest recipe and takes back what it can spare, so its cost grows
 * with the number of changes and not with that of their combinations. */
#include "analysis/predict/plan/search.h"

/* Where the batch size is not known, it is not divided by more than this. */
enum { BLIND_DIVISOR = 4, BLIND_BURDEN = 4 };
/* The largest batch or length is sought in whole samples or in so many tokens. If the job's own is
 * not known, it is sought in these parts of it. */
enum { LENGTH_GRAIN = 32, UNKNOWN_SIZE_PARTS = 8 };

static bool can_divide(const struct planner *planner, enum change_kind kind, double value)
{
    return change_keeps_sample(&planner->schedule.job, kind, value, KNOWN_INFERRED, BLIND_DIVISOR);
}

/* Quantizing a job that trains its weights takes adapters too. A smaller batch takes the place of
 * accumulation. */
static void put_change(const struct planner *planner, struct recipe *recipe, enum change_kind kind,
                       double value)
{
    recipe->values[kind] = value;
    if (recipe_obstacle(recipe, kind, &planner->schedule) == OBSTACLE_NOT_FROZEN)
        recipe->values[CHANGE_lora] = change_table[CHANGE_lora].number.usual;
    if (recipe->values[CHANGE_batch])
        recipe->values[CHANGE_accumulate] = 0;
}

bool plan_offers(const struct planner *planner, enum change_kind kind, double value)
{
    struct recipe alone = {0};

    put_change(planner, &alone, kind, value);
    return value >= change_table[kind].number.least && can_divide(planner, kind, value) &&
           (kind != CHANGE_shard || value <= (double)planner->gpus) &&
           !recipe_is_blocked(&alone, &planner->schedule);
}

struct recipe recipe_usual(const struct planner *planner, enum change_kind kind, int variant)
{
    const struct change *change = &change_table[kind];
    struct recipe recipe = {0};

    put_change(planner, &recipe, kind, change->number.most ? change->number.usual : variant + 1);
    if (kind == CHANGE_shard)
        recipe.values[kind] =
            planner->gpus > 1
                ? (double)planner->gpus
                : fmax(change->number.usual, 2 * (double)planner->schedule.job.shards.value);
    else if (change->number.rate && !plan_offers(planner, kind, recipe.values[kind]))
        recipe.values[kind] = change->number.first;
    return recipe;
}

/* Drops the changes that take under 1% off the requested peak. */
static struct recipe without_idle(const struct planner *planner, struct recipe recipe)
{
    int64_t bytes = plan_requested(planner, &recipe).requested_bytes;

    for (enum change_kind kind = 0; kind < CHANGE_allocator; kind++) {
        struct recipe fewer = recipe;
        fewer.values[kind] = 0;
        if (recipe.values[kind] && !(kind == CHANGE_eval_batch && planner->may_evaluate) &&
            !recipe_is_blocked(&fewer, &planner->schedule) &&
            plan_requested(planner, &fewer).requested_bytes <= bytes + bytes / 100)
            recipe = fewer;
    }
    return recipe;
}

/* Those with figures come first. */
static int compare_peaks(const void *left, const void *right)
{
    const struct prospect *a = left, *b = right;
    int64_t first = a->estimate.allocated_bytes, second = b->estimate.allocated_bytes;

    if (known(first) != known(second))
        return known(first) ? -1 : 1;
    return first != second ? COMPARE(first, second) : recipe_compare(&a->recipe, &b->recipe);
}

void plan_list(const struct planner *planner, prospect_list *out)
{
    size_t first = out->count;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        for (int variant = 0; variant < larger(change_variant_count(kind), 1); variant++) {
            struct recipe recipe = recipe_usual(planner, kind, variant);
            if (!recipe_count(&recipe) || kind == CHANGE_cache)
                continue;
            struct prospect prospect = {recipe, .estimate = estimate_missing};
            prospect.obstacles[kind] = recipe_obstacle(&recipe, kind, &planner->schedule);
            if (!prospect.obstacles[kind] && !can_divide(planner, kind, recipe.values[kind]))
                prospect.obstacles[kind] = OBSTACLE_SMALL_BATCH;
            VEC_PUSH(out, prospect.obstacles[kind] ? prospect : plan_estimate(planner, &recipe));
        }
    qsort(out->items + first, out->count - first, sizeof *out->items, compare_peaks);
}

/* One point of burden on the training outweighs all on the speed. */
enum { ALTERING_WEIGHT = 100 };

/* A variant of a change that applies to the job, with a number at its strongest. */
struct choice {
    enum change_kind kind;
    double value;
    int burden;
};

struct search {
    const struct planner *planner;
    VEC(struct choice) choices; /* the least burdensome first */
    size_t harmless;            /* so many of them, the first, leave the training as it is */
    prospect_list found;
};

/* The number that a search tries after `value`, or first if that is 0. It is 0 if none is left. */
static double stronger(const struct planner *planner, enum change_kind kind, double value)
{
    const struct change *change = &change_table[kind];
    double next = value ? value * change->number.rate : change->number.first;
    double batch = (double)planner->schedule.job.batch.value;

    /* The last step may be shorter, so as to end at one sample or at all the GPUs. */
    double last = kind == CHANGE_shard        ? (double)planner->gpus
                  : kind == CHANGE_accumulate ? batch
                                              : 0;
    while (kind == CHANGE_shard && next <= (double)planner->schedule.job.shards.value &&
           job_uses(&planner->schedule.job, USES_SHARDING))
        next *= change->number.rate;
    next = value < last ? fmin(next, last) : next;
    return next && plan_offers(planner, kind, next) ? next : 0;
}

/* A batch of unknown size may be too small to divide, so any other harmless change comes first. */
static int burden_of(const struct planner *planner, enum change_kind kind, double value)
{
    const struct variant *variant = change_variant(kind, value);

    return variant->burden * (variant->changes_training ? ALTERING_WEIGHT : 1) +
           (kind == CHANGE_accumulate && !planner->schedule.job.batch.known ? BLIND_BURDEN : 0);
}

static int by_burden(const void *left, const void *right)
{
    return COMPARE(((const struct choice *)left)->burden, ((const struct choice *)right)->burden);
}

static void list_choices(struct search *search)
{
    const struct planner *planner = search->planner;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        for (int variant = 1; variant <= larger(change_variant_count(kind), 1); variant++) {
            bool is_number = change_table[kind].number.most > 0;
            double value = !is_number && plan_offers(planner, kind, variant) ? variant : 0;
            for (double next; (next = stronger(planner, kind, value));)
                value = next;
            if (!value)
                continue;
            VEC_PUSH(&search->choices,
                     (struct choice){kind, value, burden_of(planner, kind, value)});
            search->harmless += !change_variant(kind, value)->changes_training;
        }
    VEC_SORT(&search->choices, by_burden);
}

/* Adds each harmless change that goes with the recipe, but for `without`. */
static struct recipe with_harmless(const struct search *search, struct recipe recipe,
                                   enum change_kind without)
{
    const struct choice *choices = search->choices.items;

    for (size_t i = 0; i < search->harmless; i++)
        if (choices[i].kind != without && !recipe.values[choices[i].kind])
            put_change(search->planner, &recipe, choices[i].kind, choices[i].value);
    return recipe;
}

/* Whether the recipe fits at least that well; if so, it is `*out`. */
static bool reaches(const struct planner *planner, const struct recipe *recipe,
                    enum fit_level wanted, struct prospect *out)
{
    if (recipe_is_blocked(recipe, &planner->schedule) ||
        plan_requested(planner, recipe).requested_bytes / 100 *
                (100 + (wanted >= FIT_TIGHT ? plan_doubt_percent(planner, recipe) : 0)) >
            limits_bytes(planner->limits))
        return false;
    struct prospect prospect = plan_estimate(planner, recipe);

    if (prospect.estimate.fit >= wanted)
        *out = prospect;
    return prospect.estimate.fit >= wanted;
}

/* Takes back the changes that the recipe fits without, the most burdensome first, and then takes
 * each number down. A recipe that does not fit for sure keeps all that helps, and so does one for a
 * job that is known only in part: a second OOM costs more than a slower step. */
static void spare(const struct search *search, struct prospect *best)
{
    const struct planner *planner = search->planner;

    if (planner->completion == COMPLETION_LOWER_BOUND)
        return;
    if (best->estimate.fit < FIT_YES) {
        struct recipe fewer = without_idle(planner, best->recipe);
        if (recipe_compare(&fewer, &best->recipe))
            reaches(planner, &fewer, best->estimate.fit, best);
        return;
    }
    for (size_t i = search->harmless; i-- > 0;) {
        const struct choice *choice = &search->choices.items[i];
        struct recipe fewer = best->recipe;
        fewer.values[choice->kind] = 0;
        if (best->recipe.values[choice->kind] == choice->value)
            reaches(planner, &fewer, FIT_YES, best);
    }
    for (enum change_kind kind = CHANGE_COUNT; kind-- > 0;) {
        struct recipe milder = best->recipe;
        double *value = &milder.values[kind];
        *value = *value ? stronger(planner, kind, 0) : 0;
        while (*value && *value != best->recipe.values[kind] &&
               !reaches(planner, &milder, FIT_YES, best))
            *value = stronger(planner, kind, *value);
    }
}

static void keep(struct search *search, const struct prospect *prospect)
{
    VEC_EACH (const struct prospect, found, &search->found)
        if (recipe_compare(&found->recipe, &prospect->recipe) == 0)
            return;
    struct prospect *kept = VEC_PUSH(&search->found, *prospect);
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (kept->recipe.values[kind])
            kept->burden += burden_of(search->planner, kind, kept->recipe.values[kind]);
}

/* Keeps the leanest form of a recipe that may fit, and returns how well it does. */
static enum fit_level try_recipe(struct search *search, struct recipe recipe, enum fit_level least)
{
    struct prospect prospect;

    if (!reaches(search->planner, &recipe, least, &prospect))
        return FIT_NO;
    spare(search, &prospect);
    keep(search, &prospect);
    return prospect.estimate.fit;
}

/* The best recipe that leaves the training as it is, and the best without each of its changes. */
static enum fit_level search_harmless(struct search *search)
{
    enum fit_level fit =
        try_recipe(search, with_harmless(search, (struct recipe){0}, CHANGE_COUNT), FIT_MAYBE);
    struct recipe best = VEC_LAST(&search->found)->recipe;

    for (enum change_kind kind = 0; fit == FIT_YES && kind < CHANGE_allocator; kind++)
        if (best.values[kind] && search->planner->completion != COMPLETION_LOWER_BOUND)
            try_recipe(search, with_harmless(search, (struct recipe){0}, kind), FIT_YES);
    return fit;
}

/* Whether two changes to the training, or one given twice, fit with the harmless ones. */
static bool try_altering(struct search *search, const struct choice *a, const struct choice *b)
{
    struct recipe recipe = {0};

    put_change(search->planner, &recipe, a->kind, a->value);
    put_change(search->planner, &recipe, b->kind, b->value);
    return try_recipe(search, with_harmless(search, recipe, CHANGE_COUNT), FIT_MAYBE) >= FIT_TIGHT;
}

/* Tries the changes to the training, the mildest first: singly, and if none fits, in pairs. */
static void search_altering(struct search *search, size_t wanted)
{
    const struct choice *all = search->choices.items;
    size_t singles = 0, pairs = 0;

    for (size_t i = search->harmless; i < search->choices.count && singles < wanted; i++)
        singles += try_altering(search, &all[i], &all[i]);
    for (size_t i = search->harmless; i < search->choices.count && !singles; i++)
        for (size_t j = search->harmless; j < i && pairs < wanted; j++)
            pairs += all[i].kind != all[j].kind && try_altering(search, &all[j], &all[i]);
}

/* Keeps the recipe that needs least, by adding each change that helps. */
static void keep_least(struct search *search, bool may_alter)
{
    struct recipe least = with_harmless(search, (struct recipe){0}, CHANGE_COUNT);
    int64_t least_bytes = plan_requested(search->planner, &least).requested_bytes;

    for (size_t i = search->harmless; may_alter && i < search->choices.count; i++) {
        const struct choice *choice = &search->choices.items[i];
        struct recipe more = least;
        put_change(search->planner, &more, choice->kind, choice->value);
        if (recipe_is_blocked(&more, &search->planner->schedule))
            continue;
        int64_t bytes = plan_requested(search->planner, &more).requested_bytes;
        if (bytes < least_bytes)
            least = more, least_bytes = bytes;
    }
    least = without_idle(search->planner, least);
    struct prospect prospect = plan_estimate(search->planner, &least);

    if (known(prospect.estimate.allocated_bytes))
        keep(search, &prospect);
}

/* Of recipes that are not sure to fit, the smaller is the better. But of those that may fit, one
 * that changes the training must be smaller by a tenth to be worth it. */
static int64_t weighed_bytes(const struct prospect *prospect)
{
    int64_t bytes = prospect->estimate.allocated_bytes;

    if (prospect->estimate.fit == FIT_MAYBE && recipe_changes_training(&prospect->recipe))
        return bytes + bytes / 10;
    return prospect->estimate.fit < FIT_TIGHT ? bytes : 0;
}

static int compare_recipes(const void *left, const void *right)
{
    const struct prospect *a = left, *b = right;
    enum fit_level first = a->estimate.fit, second = b->estimate.fit;
    int64_t keys[][2] = {
        {smaller(second, FIT_TIGHT), smaller(first, FIT_TIGHT)},
        {weighed_bytes(a), weighed_bytes(b)},
        {recipe_changes_training(&a->recipe), recipe_changes_training(&b->recipe)},
        {second, first},
        {a->burden, b->burden},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return COMPARE(keys[i][0], keys[i][1]);
    return compare_peaks(a, b);
}

void plan_search(const struct planner *planner, size_t most, prospect_list *out)
{
    struct search search = {.planner = planner};
    struct prospect recorded = plan_estimate(planner, &(struct recipe){0});

    keep(&search, &recorded);
    if (recorded.estimate.fit != FIT_YES) {
        list_choices(&search);
        /* It changes nothing in the job, so it is worth a try even where it is tight. */
        try_recipe(&search, (struct recipe){.values[CHANGE_allocator] = 1}, FIT_TIGHT);
        if (search_harmless(&search) != FIT_YES)
            search_altering(&search, most - 1);
        VEC_SORT(&search.found, compare_recipes);
    }
    if (search.found.items[0].estimate.fit < FIT_TIGHT) {
        keep_least(&search, false);
        keep_least(&search, true);
        VEC_SORT(&search.found, compare_recipes);
    }
    bool has_harmless = false;
    VEC_EACH (const struct prospect, prospect, &search.found) {
        bool is_harmless =
            recipe_count(&prospect->recipe) && !recipe_changes_training(&prospect->recipe);
        if ((size_t)(prospect - search.found.items) < most || !recipe_count(&prospect->recipe) ||
            (is_harmless && !has_harmless))
            VEC_PUSH(out, *prospect);
        has_harmless |= is_harmless;
    }
    VEC_RELEASE(&search.found);
    VEC_RELEASE(&search.choices);
}

static struct recipe with_size(const struct fact *now, struct recipe recipe, enum change_kind kind,
                               int64_t size)
{
    if (kind == CHANGE_length)
        recipe.values[CHANGE_length] = recipe.values[CHANGE_tokens] = 0;
    if (kind == CHANGE_length && now->value)
        recipe.values[CHANGE_tokens] = (double)size;
    else
        recipe.values[kind] = (double)size / (double)(now->value ? now->value : UNKNOWN_SIZE_PARTS);
    return recipe;
}

int64_t plan_largest(const struct planner *planner, const struct recipe *recipe,
                     enum change_kind kind, struct prospect *out)
{
    const struct fact *now =
        kind == CHANGE_batch ? &planner->schedule.job.batch : &planner->schedule.job.length;
    int64_t unit = now->value ? now->value : UNKNOWN_SIZE_PARTS, fits = 0, fails = 0;
    int64_t most = unit * (int64_t)change_table[kind].number.most;
    struct recipe made = with_size(now, *recipe, kind, unit);

    /* If the size cannot be changed at all, the estimate says why. */
    *out =
        plan_estimate(planner, recipe_obstacle(&made, kind, &planner->schedule) ? &made : recipe);
    for (enum change_kind each = 0; each < CHANGE_COUNT; each++)
        made.values[each] = out->obstacles[each] ? 0 : made.values[each];
    for (int64_t size = unit; known(out->estimate.allocated_bytes) && size > fits;) {
        struct recipe tried = with_size(now, made, kind, size);
        *(reaches(planner, &tried, FIT_TIGHT, out) ? &fits : &fails) = size;
        size = fails ? fits + (fails - fits) / 2 : smaller(2 * size, most);
        /* The estimate is not good to the last token. */
        size -= kind == CHANGE_length && size > 4 * LENGTH_GRAIN ? size % LENGTH_GRAIN : 0;
    }
    return now->value || !fits ? fits : NO_VALUE;
}
