/* Size matching. Parameters, their gradients and each kind of optimizer state have the same shapes,
 * so among lasting blocks that no stack explains, whole copies of the gradients' sizes stand out.
 * The first copy is the parameters, unless stacks found those; further ones are state. */
#include "analysis/attribution/rules.h"

#include <string.h>

#include "analysis/attribution/size_set.h"

enum {
    FEWEST_TENSORS = 4, /* in a set whose copies could not be chance */
    WHOLE_PERCENT = 90, /* of a set's bytes, for a copy to count */
    MOST_COPIES = 8,
};

struct matcher {
    struct labeller *labeller;
    struct size_set shapes; /* one copy */
    bool lacks_gradients;   /* they are kept in place, so one copy is theirs */
    bool steps_in_backward; /* so that no gradient is kept */
    bool is_guess;          /* the shapes come from temporaries */
    int state_copies;       /* that the optimizer still lacks, at the parameters' precision */
    block_list parameters;  /* those found by stacks or here, less the ones that have died */
};

/* FSDP's hooks free the gradients of the gathered weights, which are not those of the shards. */
static bool has_parameter_shape(const struct matcher *matcher, const struct block *block)
{
    return block->category == CATEGORY_GRADIENTS &&
           !(block->rule == RULE_FREED_BY_HOOK &&
             (matcher->labeller->passes->traits & TRAIT_COLLECTIVE));
}

/* For each size, the most gradients that were live at once, or the most that one pass made. */
static void find_gradient_sizes(struct matcher *matcher)
{
    const struct trace *trace = matcher->labeller->trace;
    struct size_set live = {0}, in_pass = {0};
    const struct pass *pass = NULL;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->alloc_event == EVENT_BEFORE && has_parameter_shape(matcher, block)) {
            size_set_add(&live, block->requested_bytes, 1);
            size_set_add(&matcher->shapes, block->requested_bytes, 1);
        }
    for (int32_t event = 0; event < (int32_t)trace->events.count; event++) {
        const struct block *born = block_born_at(trace, event);
        const struct block *block = born ? born : block_freed_at(trace, event);
        if (!block || !has_parameter_shape(matcher, block))
            continue;
        int64_t bytes = block->requested_bytes, count = size_set_add(&live, bytes, born ? 1 : -1);
        if (born && (!pass || event > pass->last)) {
            pass = pass_at(&matcher->labeller->passes->list, event);
            size_set_release(&in_pass);
        }
        if (born && larger(count, size_set_add(&in_pass, bytes, 1)) >
                        size_set_count(&matcher->shapes, bytes))
            size_set_add(&matcher->shapes, bytes, 1);
    }
    size_set_release(&live);
    size_set_release(&in_pass);
}

/* Gradients kept in place are added to from a temporary of their size, once in each pass. So the
 * lasting blocks are as many copies as their sizes are more frequent than such temporaries. */
static void guess_shapes_from_temporaries(struct matcher *matcher, const struct size_set *lasting)
{
    const struct passes *passes = matcher->labeller->passes;
    const struct pass *longest = NULL;
    struct size_set made = {0};
    int64_t votes[MOST_COPIES + 1] = {0}, copies = 1;

    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase == PHASE_BACKWARD &&
            (!longest || pass->last - pass->first > longest->last - longest->first))
            longest = pass;
    for (int32_t event = longest ? longest->first : 0; longest && event <= longest->last; event++) {
        const struct block *block = block_born_at(passes->trace, event);
        uint32_t traits = block ? passes->facts[block->stack].traits : 0;
        matcher->steps_in_backward |= traits & TRAIT_OPTIMIZER;
        if (block && !(traits & TRAIT_HOOK))
            size_set_add(&made, block->requested_bytes, 1);
    }
    VEC_EACH (const struct size_count, size, &lasting->sizes) {
        int64_t times = size_set_count(&made, size->bytes);
        if (times && size->count % times == 0 && size->count / times <= MOST_COPIES)
            votes[size->count / times]++;
    }
    for (int64_t candidate = 2; candidate <= MOST_COPIES; candidate++)
        if (votes[candidate] >= larger(votes[copies], 2))
            copies = candidate;
    VEC_EACH (const struct size_count, size, &lasting->sizes)
        if (votes[copies])
            size_set_add(&matcher->shapes, size->bytes,
                         smaller(size->count / copies, size_set_count(&made, size->bytes)));
    matcher->is_guess = true;
    size_set_release(&made);
}

/* Labels the blocks that make up `wanted`, each size times `halves` / 2, if enough are there. */
static bool take_copy(struct matcher *matcher, const block_list *cohort,
                      const struct size_set *wanted, int halves, int64_t least_bytes,
                      enum rule rule)
{
    struct size_set taken = {0};
    block_list chosen = {0};
    int64_t found_bytes = 0;

    VEC_EACH (struct block *, item, cohort) {
        int64_t bytes = (*item)->requested_bytes * 2 / halves;
        if (block_is_unlabelled(*item) &&
            size_set_add(&taken, bytes, 1) <= size_set_count(wanted, bytes)) {
            VEC_PUSH(&chosen, *item);
            found_bytes += bytes;
        }
    }
    bool is_enough = found_bytes > 0 && found_bytes >= least_bytes &&
                     (!least_bytes || (int64_t)chosen.count * 2 >= wanted->tensors);
    for (size_t i = 0; is_enough && i < chosen.count; i++) {
        rule_label(chosen.items[i], rule);
        chosen.items[i]->weak |= matcher->is_guess;
        if (rule == RULE_PARAMETER_SIZES)
            VEC_PUSH(&matcher->parameters, chosen.items[i]);
    }
    size_set_release(&taken);
    VEC_RELEASE(&chosen);
    return is_enough;
}

/* The shapes for which no parameter is live at the event. */
static struct size_set missing_parameters(struct matcher *matcher, int32_t event)
{
    struct size_set missing = {0};
    size_t count = 0;

    VEC_EACH (const struct size_count, size, &matcher->shapes.sizes)
        size_set_add(&missing, size->bytes, size->count);
    VEC_EACH (struct block *, item, &matcher->parameters) {
        if ((*item)->free_event < event)
            continue;
        if (size_set_count(&missing, (*item)->requested_bytes))
            size_set_add(&missing, (*item)->requested_bytes, -1);
        matcher->parameters.items[count++] = *item;
    }
    matcher->parameters.count = count;
    return missing;
}

static struct size_set unlabelled_sizes(const block_list *cohort)
{
    struct size_set sizes = {0};

    VEC_EACH (struct block *const, item, cohort)
        if (block_is_unlabelled(*item))
            size_set_add(&sizes, (*item)->requested_bytes, 1);
    return sizes;
}

/* Gradients may be flattened (FSDP, DataParallel), and then only their total holds.
 * If the cohort lacks the shapes, but has several equal sets of that total, those take over. */
static void reshape(struct matcher *matcher, const block_list *cohort)
{
    struct size_set present = unlabelled_sizes(cohort);
    int64_t total = matcher->shapes.bytes, matched = 0, slack = total / 100 * (100 - WHOLE_PERCENT);

    VEC_EACH (const struct size_count, size, &matcher->shapes.sizes)
        matched += size->bytes * smaller(size->count, size_set_count(&present, size->bytes));
    for (int copies = MOST_COPIES; copies >= 2 && matched < total - slack; copies--) {
        struct size_set one = {0};
        VEC_EACH (const struct size_count, size, &present.sizes)
            if (size->count >= copies)
                size_set_add(&one, size->bytes, size->count / copies);
        if (one.tensors >= FEWEST_TENSORS && llabs(one.bytes - total) <= slack / 4) {
            size_set_release(&matcher->shapes);
            matcher->shapes = one;
            matcher->is_guess = true;
            break;
        }
        size_set_release(&one);
    }
    size_set_release(&present);
}

/* cuDNN's RNNs keep their weights in one block, but have a gradient and state for each. So those
 * shapes occur once less than the others, and add up to that block, which stands in for them. */
static void take_flat_weights(const block_list *cohort, struct size_set *missing)
{
    struct size_set present = unlabelled_sizes(cohort);
    struct block *flat = NULL;

    for (int64_t copies = 2; !flat && copies <= MOST_COPIES; copies++) {
        struct size_set scarce = {0};
        VEC_EACH (const struct size_count, size, &missing->sizes) {
            int64_t lacking = copies * size->count - size_set_count(&present, size->bytes);
            size_set_add(&scarce, size->bytes, larger(0, smaller(lacking, size->count)));
        }
        VEC_EACH (struct block *const, item, cohort)
            if ((*item)->requested_bytes == scarce.bytes && scarce.tensors >= FEWEST_TENSORS &&
                scarce.tensors < missing->tensors)
                flat = *item;
        for (size_t i = 0; flat && i < scarce.sizes.count; i++)
            size_set_add(missing, scarce.sizes.items[i].bytes, -scarce.sizes.items[i].count);
        size_set_release(&scarce);
    }
    if (flat)
        rule_label(flat, RULE_PARAMETER_SIZES);
    size_set_release(&present);
}

/* A cohort is the candidates born in one gap between passes; the first includes the older ones. */
static void match_cohort(struct matcher *matcher, const block_list *cohort, int32_t next_pass,
                         bool is_first)
{
    const struct size_set *shapes = &matcher->shapes;
    int64_t whole = shapes->bytes / 100 * WHOLE_PERCENT;

    if (!cohort->count || (!is_first && (int64_t)cohort->count * 2 < shapes->tensors))
        return;
    if (is_first && !matcher->parameters.count &&
        matcher->labeller->trace->digest.history != HISTORY_WHOLE)
        reshape(matcher, cohort);
    struct size_set missing = missing_parameters(matcher, next_pass);
    if (is_first && !matcher->parameters.count)
        take_flat_weights(cohort, &missing);
    take_copy(matcher, cohort, &missing, 2, is_first ? 0 : whole, RULE_PARAMETER_SIZES);
    size_set_release(&missing);
    if (shapes->tensors < FEWEST_TENSORS && !matcher->labeller->passes->optimizer_name)
        return;
    if (is_first && matcher->lacks_gradients)
        take_copy(matcher, cohort, shapes, 2, whole, RULE_GRADIENT_SIZES);
    /* Once an optimizer runs, the state that it makes has its frames. */
    if (!is_first && matcher->labeller->passes->has_stacks &&
        matcher->labeller->passes->optimizer_name)
        matcher->state_copies = 0;
    /* 32-bit state of 16-bit weights, state at their own precision, and the reverse. */
    for (int halves = 4; halves; halves /= 2)
        for (int copy = 0; copy < MOST_COPIES; copy++)
            if (!take_copy(matcher, cohort, shapes, halves, whole,
                           halves == 4 || copy < matcher->state_copies ? RULE_STATE_SIZES
                                                                       : RULE_COPY_OF_WEIGHTS))
                break;
}

static int state_copies_of(const char *optimizer_name)
{
    if (optimizer_name && strstr(optimizer_name, "#SGD."))
        return 1;
    if (optimizer_name && (strstr(optimizer_name, "#Adam.") || strstr(optimizer_name, "#AdamW.")))
        return 2;
    return 3;
}

static bool is_candidate(const struct life *life)
{
    if (!block_is_unlabelled(life->block) || life->pass)
        return false;
    /* State that an optimizer replaces in each step lives through just one backward pass. */
    return life_is_lasting(life) ||
           (life->born != PHASE_UNKNOWN && life_reaches(life, life->next_backward) &&
            life_death_phase(life) != PHASE_BACKWARD);
}

static void find_shapes(struct matcher *matcher, const block_list *first_cohort)
{
    struct size_set lasting = unlabelled_sizes(first_cohort);
    int64_t state_bytes = 0;
    bool has_older_gradients = false;

    find_gradient_sizes(matcher);

    bool from_gradients = matcher->shapes.tensors > 0;
    VEC_EACH (struct block, block, &matcher->labeller->trace->blocks) {
        if (block->rule == RULE_MODEL_SETUP)
            VEC_PUSH(&matcher->parameters, block);
        if (block->free_event != EVENT_NEVER)
            continue;
        if (block->rule == RULE_MODEL_SETUP && !from_gradients)
            size_set_add(&matcher->shapes, block->requested_bytes, 1);
        if (block->category == CATEGORY_OPTIMIZER_STATE)
            state_bytes += block->requested_bytes;
        has_older_gradients |= block->category == CATEGORY_GRADIENTS;
    }

    if (!matcher->shapes.tensors)
        guess_shapes_from_temporaries(matcher, &lasting);
    matcher->lacks_gradients = !from_gradients && !has_older_gradients &&
                               !matcher->steps_in_backward &&
                               matcher->labeller->trace->digest.history != HISTORY_WHOLE;
    matcher->state_copies = state_copies_of(matcher->labeller->passes->optimizer_name);
    if (state_bytes * 2 > matcher->shapes.bytes ||
        (!from_gradients && !matcher->lacks_gradients && !matcher->labeller->passes->has_backward))
        matcher->state_copies = 0;
    size_set_release(&lasting);
}

void sizes_search_copies(struct labeller *labeller)
{
    const pass_list *list = &labeller->passes->list;
    struct matcher matcher = {.labeller = labeller};
    block_list cohort = {0}, later = {0};
    const struct pass *after = NULL;

    VEC_EACH (struct block *, item, &labeller->unlabelled) {
        struct life life = life_of(labeller, *item);
        if (is_candidate(&life))
            VEC_PUSH(life.before ? &later : &cohort, *item);
    }
    if (cohort.count || later.count)
        find_shapes(&matcher, &cohort);
    match_cohort(&matcher, &cohort, list->count ? list->items[0].first : EVENT_NEVER, true);
    cohort.count = 0;
    for (size_t i = 0; i <= later.count; i++) {
        const struct pass *next = i < later.count ? life_of(labeller, later.items[i]).after : NULL;
        if (next != after || i == later.count) {
            match_cohort(&matcher, &cohort, after ? after->first : EVENT_NEVER, false);
            cohort.count = 0;
            after = next;
        }
        if (i < later.count)
            VEC_PUSH(&cohort, later.items[i]);
    }
    VEC_RELEASE(&cohort);
    VEC_RELEASE(&later);
    VEC_RELEASE(&matcher.parameters);
    size_set_release(&matcher.shapes);
}
