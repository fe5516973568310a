/* Size matching. Parameters, their gradients and each kind of optimizer state have the same shapes,
 * so among lasting blocks that no stack explains, whole copies of the gradients' sizes stand out.
 * The first copy is the parameters, unless stacks found those; further ones are state. */
#include "analysis/describe/inferred/categories/size_set.h"

enum {
    FEWEST_TENSORS = 4, /* in a set whose copies could not be chance */
    WHOLE_PERCENT = 90, /* of a set's bytes, for a copy to count: a few tensors may lack state */
    MOST_COPIES = 8,    /* weights, gradients, three kinds of state, and room for averaged models */
};

struct matcher {
    struct labeller *labeller;
    struct size_set shapes;    /* one copy */
    struct size_set stateless; /* less the state that stacks have found */
    bool lacks_gradients;      /* they are kept in place, so one copy is theirs */
    bool steps_in_backward;    /* so that no gradient is kept */
    bool is_guess;             /* the shapes come from temporaries */
    struct state_copies state; /* that the optimizers still lack, at the parameters' precision */
    block_list group;          /* the candidates born in one gap between passes */
    block_list parameters;     /* found by stacks or here, and live when last asked */
    size_t blocks_seen;        /* how far the trace's blocks have been searched for those */
};

static bool is_known_weight(const struct block *block)
{
    return block_is_weight(block) && block->rule != RULE_parameter_sizes && !block->weak;
}

/* FSDP's hooks free the gradients of the gathered weights, which are not those of the shards. */
static bool has_parameter_shape(const struct passes *passes, const struct block *gradient)
{
    const struct pass *pass =
        passes->traits & TRAIT_COLLECTIVE ? pass_at(&passes->list, gradient->alloc_event) : NULL;

    return !pass || gradient->free_event > pass->last;
}

/* For each size, the most gradients that were live at once, or the most that one pass made. */
static void find_gradient_sizes(struct matcher *matcher)
{
    const struct passes *passes = matcher->labeller->passes;
    const struct trace *trace = passes->trace;
    struct size_set live = {0}, in_pass = {0};
    const struct pass *pass = NULL;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->alloc_event == EVENT_BEFORE && block->free_event != EVENT_BEFORE &&
            block->category == CATEGORY_GRADIENTS) {
            size_set_add(&live, block->requested_bytes, 1);
            size_set_add(&matcher->shapes, block->requested_bytes, 1);
        }
    for (int32_t event = 0; event < (int32_t)trace->events.count; event++) {
        const struct block *born = block_born_at(trace, event);
        const struct block *block = born ? born : block_freed_at(trace, event);
        if (!block || block->category != CATEGORY_GRADIENTS || !has_parameter_shape(passes, block))
            continue;
        int64_t bytes = block->requested_bytes, count = size_set_add(&live, bytes, born ? 1 : -1);
        if (born && (!pass || event > pass->last)) {
            pass = pass_at(&passes->list, event);
            size_set_release(&in_pass);
        }
        if (born && larger(count, size_set_add(&in_pass, bytes, 1)) >
                        size_set_count(&matcher->shapes, bytes))
            size_set_add(&matcher->shapes, bytes, 1);
    }
    size_set_release(&live);
    size_set_release(&in_pass);
}

/* Gradients that are never freed are added to from a temporary of their size, once in each backward
 * pass. If a size is three times as frequent among the lasting blocks as among those temporaries,
 * the lasting blocks are three copies of the shapes. The sizes vote on that number. */
static void guess_shapes_from_temporaries(struct matcher *matcher)
{
    const struct passes *passes = matcher->labeller->passes;
    const struct pass *longest = NULL;
    struct size_set made = {0};
    int64_t votes[MOST_COPIES + 1] = {0}, copies = 1;

    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase == PHASE_BACKWARD &&
            (!longest || pass->last - pass->first > longest->last - longest->first))
            longest = pass;
    if (!longest)
        return;
    struct size_set lasting = size_set_of(&matcher->group);
    BLOCKS_BETWEEN (block, passes->trace, longest->first, longest->last) {
        uint32_t traits = passes->facts[block->stack].traits;
        matcher->steps_in_backward |= traits & TRAIT_OPTIMIZER;
        if (!(traits & TRAIT_HOOK))
            size_set_add(&made, block->requested_bytes, 1);
    }
    VEC_EACH (const struct size_count, size, &lasting.sizes) {
        int64_t times = size_set_count(&made, size->bytes);
        if (times && size->count % times == 0 && size->count / times <= MOST_COPIES)
            votes[size->count / times]++;
    }
    for (int64_t candidate = 2; candidate <= MOST_COPIES; candidate++)
        if (votes[candidate] >= larger(votes[copies], 2))
            copies = candidate;
    VEC_EACH (const struct size_count, size, &lasting.sizes)
        if (votes[copies])
            size_set_add(&matcher->shapes, size->bytes,
                         smaller(size->count / copies, size_set_count(&made, size->bytes)));
    /* What explains less than half of the blocks is chance: a framework's master weights, say. */
    if (matcher->shapes.bytes * copies * 2 < lasting.bytes)
        size_set_release(&matcher->shapes);
    matcher->is_guess = true;
    size_set_release(&made);
    size_set_release(&lasting);
}

/* Labels the blocks that make up `wanted`, each size times `halves` / 2, and takes them out of the
 * group. */
static bool take_copy(struct matcher *matcher, const struct size_set *wanted, int halves,
                      bool only_whole, enum rule_number rule)
{
    struct size_set taken = {0};
    block_list chosen = {0};
    int64_t found_bytes = 0;

    for (size_t i = 0; i < matcher->group.count; i++) {
        struct block *block = matcher->group.items[i];
        int64_t bytes = block->requested_bytes * 2 / halves;
        /* Autograd leaves no Python frame on a gradient; an average of the weights has some. */
        bool is_excluded = rule == RULE_gradient_sizes &&
                           (matcher->labeller->passes->facts[block->stack].traits & TRAIT_PYTHON);
        if (!is_excluded && size_set_add(&taken, bytes, 1) <= size_set_count(wanted, bytes)) {
            VEC_PUSH(&chosen, block);
            found_bytes += bytes;
        }
    }
    bool is_whole = found_bytes >= wanted->bytes / 100 * WHOLE_PERCENT &&
                    (int64_t)chosen.count * 2 >= wanted->tensors;
    /* State whose sizes match every single parameter is no coincidence. */
    bool is_exact = rule == RULE_state_sizes && (int64_t)chosen.count == wanted->tensors;
    bool is_enough = chosen.count && (is_whole || !only_whole);
    for (size_t i = 0; is_enough && i < chosen.count; i++) {
        rule_label(chosen.items[i], rule);
        chosen.items[i]->weak = matcher->is_guess || (chosen.items[i]->weak && !is_exact);
        if (rule != RULE_parameter_sizes)
            continue;
        ARENA_PUSH(&matcher->labeller->arena, &matcher->parameters, chosen.items[i]);
        matcher->labeller->matched_weight_bytes += chosen.items[i]->requested_bytes;
    }
    VEC_KEEP(struct block *, block, &matcher->group, block_is_unlabelled(*block));
    size_set_release(&taken);
    VEC_RELEASE(&chosen);
    return is_enough;
}

static void update_parameters(struct matcher *matcher, int32_t event)
{
    struct trace *trace = matcher->labeller->trace;

    for (; matcher->blocks_seen < trace->blocks.count; matcher->blocks_seen++) {
        struct block *block = &trace->blocks.items[matcher->blocks_seen];
        if (block->alloc_event >= event)
            break;
        if (is_known_weight(block) && block->alloc_event != EVENT_BEFORE)
            ARENA_PUSH(&matcher->labeller->arena, &matcher->parameters, block);
    }
    VEC_KEEP(struct block *, block, &matcher->parameters, (*block)->free_event >= event);
}

/* Divides the blocks into `copies` equal sets, and gives one. Equal blocks that are no weights,
 * such as two workspaces, are left out if the set's bytes then match those of the shapes. */
static struct size_set one_of(const struct size_set *present, int copies,
                              const struct size_set *shapes)
{
    struct size_set one = {0};

    VEC_EACH (const struct size_count, size, &present->sizes)
        size_set_add(&one, size->bytes, size->count / copies);
    VEC_EACH (const struct size_count, size, &present->sizes)
        if (size->count / copies == 1 && !size_set_count(shapes, size->bytes) &&
            size->bytes >= MIB && llabs(one.bytes - size->bytes - shapes->bytes) < size->bytes / 8)
            size_set_add(&one, size->bytes, -1);
    return one;
}

/* Gradients may be flattened (FSDP, DataParallel, cuDNN's RNNs), and then only their total holds.
 * If the group lacks the shapes, but has several equal sets of that total, those take over. */
static bool reshape(struct matcher *matcher)
{
    struct size_set present = size_set_of(&matcher->group);
    struct size_set lacking = size_set_less(&matcher->shapes, &present);
    int64_t total = matcher->shapes.bytes;
    bool found = false, is_present = total - lacking.bytes >= total / 100 * WHOLE_PERCENT;

    for (int copies = MOST_COPIES; copies >= 2 && !found && !is_present; copies--) {
        struct size_set one = one_of(&present, copies, &matcher->shapes);
        found = one.tensors >= FEWEST_TENSORS && size_is_near(one.bytes, total);
        size_set_release(found ? &matcher->shapes : &one);
        if (found)
            matcher->shapes = one;
    }
    matcher->is_guess |= found;
    size_set_release(&present);
    size_set_release(&lacking);
    return found;
}

/* 32-bit state of 16-bit weights, state at their own precision, and the reverse. */
static bool take_further_copies(struct matcher *matcher)
{
    bool found = false;

    for (int halves = 4; halves; halves /= 2) {
        for (int copy = 0; copy < MOST_COPIES; copy++) {
            bool is_state = halves == 4 || copy < matcher->state.most;
            /* Where optimizers differ, only some of the weights have the further state. */
            bool is_partial = halves == 2 && is_state && copy >= matcher->state.least;
            if (!take_copy(matcher, is_partial ? &matcher->stateless : &matcher->shapes, halves,
                           !is_partial, is_state ? RULE_state_sizes : RULE_copy_of_weights))
                break;
            found = true;
        }
    }
    return found;
}

static bool is_candidate(const struct lifetime *lifetime)
{
    /* A scalar that plain code makes is a running loss or a counter, not a weight. */
    if (lifetime->pass ||
        (lifetime->block->requested_bytes <= SCALAR_BYTES && lifetime->block->stack != STACK_EMPTY))
        return false;
    /* State that an optimizer replaces in each step lives through just one backward pass. */
    return lifetime_is_lasting(lifetime) ||
           (lifetime->born != PHASE_UNKNOWN && lifetime->death >= lifetime->next_backward &&
            lifetime_death_phase(lifetime) != PHASE_BACKWARD);
}

static void find_shapes(struct matcher *matcher)
{
    const struct passes *passes = matcher->labeller->passes;
    struct state_copies *state = &matcher->state;
    struct size_set traced_state = {0};
    bool has_older_gradients = false;

    find_gradient_sizes(matcher);

    bool from_gradients = matcher->shapes.tensors > 0;
    VEC_EACH (struct block, block, &matcher->labeller->trace->blocks) {
        if (is_known_weight(block) && block->alloc_event == EVENT_BEFORE)
            ARENA_PUSH(&matcher->labeller->arena, &matcher->parameters, block);
        if (block->free_event != EVENT_NEVER)
            continue;
        if (is_known_weight(block) && !from_gradients)
            size_set_add(&matcher->shapes, block->requested_bytes, 1);
        if (block->category == CATEGORY_OPTIMIZER_STATE)
            size_set_add(&traced_state, block->requested_bytes, 1);
        has_older_gradients |= block->category == CATEGORY_GRADIENTS;
    }

    if (!matcher->shapes.tensors)
        guess_shapes_from_temporaries(matcher);
    matcher->lacks_gradients =
        !from_gradients && !has_older_gradients && !matcher->steps_in_backward && !passes->is_whole;
    matcher->stateless = size_set_less(&matcher->shapes, &traced_state);
    *state = passes->state_copies;
    /* The trace may show one optimizer making its state, and begin too late for another. */
    if (state->least < state->most && traced_state.tensors)
        state->least = 0;
    else if (traced_state.bytes * 2 > matcher->shapes.bytes)
        *state = (struct state_copies){0};
    if (!from_gradients && !matcher->lacks_gradients && !passes->has_backward)
        *state = (struct state_copies){0};
    size_set_release(&traced_state);
}

/* `next` is the pass after the group's gap; NULL if there is none. */
static void match_group(struct matcher *matcher, const struct pass *next, bool is_first)
{
    const struct passes *passes = matcher->labeller->passes;
    int64_t count = (int64_t)matcher->group.count;
    bool has_older = is_first && !passes->is_whole;

    if (is_first)
        find_shapes(matcher);
    if (!count || !matcher->shapes.tensors || (!is_first && count * 2 < matcher->shapes.tensors))
        return;
    update_parameters(matcher, next ? next->first : EVENT_NEVER);
    if (has_older && !matcher->parameters.count)
        reshape(matcher);
    struct size_set live = size_set_of(&matcher->parameters);
    struct size_set missing = size_set_less(&matcher->shapes, &live);
    if (is_first || missing.bytes * 2 > matcher->shapes.bytes)
        take_copy(matcher, &missing, 2, !is_first, RULE_parameter_sizes);
    size_set_release(&live);
    size_set_release(&missing);
    if (matcher->shapes.tensors < FEWEST_TENSORS && !passes->has_annotated_steps)
        return;
    if (is_first && matcher->lacks_gradients)
        take_copy(matcher, &matcher->shapes, 2, true, RULE_gradient_sizes);
    /* Once an optimizer runs, the state that it makes has its frames. */
    if (!is_first && passes->has_stacks && passes->has_annotated_steps)
        matcher->state = (struct state_copies){0};
    if (!take_further_copies(matcher) && has_older && passes->has_annotated_steps &&
        reshape(matcher))
        take_further_copies(matcher);
}

void label_copies_of_weights(struct labeller *labeller)
{
    const pass_list *list = &labeller->passes->list;
    const struct pass *first = list->count ? list->items : NULL, *next = first;
    struct matcher matcher = {.labeller = labeller};

    if (labeller->passes->keeps >= KEEPS_FLAT_GRADIENTS) /* flat_sizes.c knows better */
        return;
    /* The older blocks lead the first group, so that they are taken for the weights where the trace
     * begins within an update that replaces its state. */
    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled)
        if (lifetime->birth == EVENT_BEFORE && is_candidate(lifetime))
            ARENA_PUSH(&labeller->arena, &matcher.group, lifetime->block);
    VEC_EACH (const struct lifetime, lifetime, &labeller->unlabelled) {
        if (lifetime->birth == EVENT_BEFORE || !is_candidate(lifetime))
            continue;
        if (lifetime->after != next) {
            match_group(&matcher, next, next == first);
            matcher.group.count = 0;
            next = lifetime->after;
        }
        ARENA_PUSH(&labeller->arena, &matcher.group, lifetime->block);
    }
    match_group(&matcher, next, next == first);
    size_set_release(&matcher.shapes);
    size_set_release(&matcher.stateless);
}
