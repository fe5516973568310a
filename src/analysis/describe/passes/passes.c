/* Stacks give each pass as a run of events. Annotations add the optimizer steps that allocate
 * nothing, and a backward pass with no forward pass implies one. */
#include "analysis/describe/passes/passes.h"

#include <string.h>

#include "analysis/replay/moment.h"

static void find_kind_of_stacks(struct passes *passes)
{
    const struct trace *trace = passes->trace;

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (block->alloc_event == EVENT_BEFORE ||
            !(passes->facts[block->stack].traits & FAMILIAR_TRAITS))
            continue;
        passes->has_stacks = true;
        uint32_t stack = block_free_stack(trace, block);
        if (stack != STACK_EMPTY && stack != block->stack) {
            passes->has_free_stacks = true;
            return;
        }
    }
}

/* Runs of stacks. */

struct scan {
    struct passes *passes;
    struct pass open;         /* its phase is PHASE_UNKNOWN between passes */
    const struct block *root; /* the open pass's root gradient */
    int32_t oom;              /* in the open pass, with no allocation since; else -1 */
    bool in_recompute;
    bool awaits_autograd; /* a forward pass has called autograd.grad */
    /* A script may call layers one by one, with functions of torch.nn between them. Their pass
     * lasts until its first layer comes again. */
    uint32_t first_layer; /* its caller; 0 in any other pass */
    bool has_left_first_layer;
    size_t requests; /* of the open pass, besides root gradients */
};

static void close_pass(struct scan *scan)
{
    /* C++ threads other than autograd's have empty stacks too, but allocate little. */
    bool is_stray = scan->open.phase == PHASE_BACKWARD && !scan->root && scan->requests < 2 &&
                    !scan->in_recompute;

    if (scan->oom >= 0) {
        scan->open.last = scan->oom;
        scan->open.is_cut_short = true;
    }
    if (scan->open.phase != PHASE_UNKNOWN && !is_stray)
        VEC_PUSH(&scan->passes->list, scan->open);
    *scan = (struct scan){.passes = scan->passes, .oom = -1};
}

static bool continues_pass(const struct scan *scan, const struct stack_facts *facts)
{
    if (scan->awaits_autograd && facts->thread == THREAD_AUTOGRAD)
        return true;
    if (scan->first_layer && facts->is_lone_layer)
        return facts->caller != scan->first_layer || !scan->has_left_first_layer;
    if (scan->first_layer && facts->phase == PHASE_BETWEEN)
        return (facts->traits & (TRAIT_LAYER | TRAIT_LOSS)) == TRAIT_LAYER;
    return phase_of_pass(facts->phase) == scan->open.phase &&
           (!facts->caller || !scan->open.caller || facts->caller == scan->open.caller);
}

static void see_request(struct scan *scan, int32_t event, const struct stack_facts *facts,
                        const struct block *block)
{
    bool is_root = (facts->traits & TRAIT_ROOT_GRADIENT) && facts->thread != THREAD_AUTOGRAD &&
                   facts->phase == PHASE_BACKWARD;
    pass_list *recomputes = &scan->passes->recomputes;

    if (!continues_pass(scan, facts) || (is_root && scan->requests)) {
        bool is_plain = facts->phase == PHASE_BETWEEN || facts->phase == PHASE_SETUP;
        if (is_plain && facts->thread == THREAD_SIDE)
            return;
        close_pass(scan);
        if (is_plain)
            return;
        scan->open.first = event;
        scan->open.phase = phase_of_pass(facts->phase);
        scan->open.returns_gradients = facts->traits & TRAIT_GRAD_CALL;
        scan->root = is_root ? block : NULL;
        scan->first_layer = facts->is_lone_layer ? facts->caller : 0;
    }
    scan->open.last = event;
    scan->open.caller = facts->caller ? facts->caller : scan->open.caller;
    scan->has_left_first_layer |= facts->caller != scan->first_layer;
    scan->oom = block ? -1 : event;
    scan->requests += !is_root;
    if (scan->open.phase != PHASE_BACKWARD) {
        if (facts->thread != THREAD_AUTOGRAD)
            scan->awaits_autograd = facts->traits & TRAIT_GRAD_CALL;
        return;
    }
    if (facts->phase == PHASE_RECOMPUTE && !scan->in_recompute)
        VEC_PUSH(recomputes, (struct pass){.first = event, .phase = PHASE_RECOMPUTE});
    scan->in_recompute = facts->phase == PHASE_RECOMPUTE;
    if (scan->in_recompute)
        VEC_LAST(recomputes)->last = event;
}

static void see_free(struct scan *scan, int32_t event, const struct stack_facts *facts,
                     const struct block *block)
{
    if (block == scan->root) {
        scan->open.last = event;
        close_pass(scan);
    } else if (!scan->passes->has_free_stacks) {
        return;
    } else if (continues_pass(scan, facts)) {
        scan->open.last = event;
        scan->in_recompute &= facts->phase == PHASE_RECOMPUTE;
        if (scan->in_recompute && scan->oom < 0)
            VEC_LAST(&scan->passes->recomputes)->last = event;
    } else if (scan->first_layer) {
        scan->has_left_first_layer = true;
    } else if (facts->thread == THREAD_MAIN) {
        close_pass(scan);
    }
}

static void find_runs(struct passes *passes)
{
    const struct trace *trace = passes->trace;
    struct scan scan = {.passes = passes, .oom = -1};

    for (int32_t event = 0; event < (int32_t)trace->events.count; event++) {
        const struct event *at = &trace->events.items[event];
        const struct block *block;
        if (at->action == ACTION_ALLOC || (at->action == ACTION_OOM && at->stack != STACK_EMPTY))
            see_request(&scan, event, &passes->facts[at->stack], block_born_at(trace, event));
        else if (scan.open.phase == PHASE_UNKNOWN)
            continue;
        else if (at->action == ACTION_OOM)
            scan.oom = event;
        else if ((block = block_freed_at(trace, event)))
            see_free(&scan, event, &passes->facts[at->stack], block);
    }
    scan.open.is_cut_short = scan.root != NULL;
    close_pass(&scan);
}

/* Annotations. */

/* Optimizer steps with no other pass between them become one, as when a job has two optimizers.
 * Without stacks a pass between them may go unseen, so there they must also touch. */
static void add_passes(struct passes *passes, pass_list *added)
{
    pass_list *list = &passes->list;
    size_t count = 0;

    VEC_EACH (const struct pass, pass, added)
        VEC_PUSH(list, *pass);
    VEC_RELEASE(added);
    passes_sort(list);
    VEC_EACH (const struct pass, pass, list) {
        struct pass *before = count ? &list->items[count - 1] : NULL;
        if (before && before->phase == PHASE_OPTIMIZER && pass->phase == PHASE_OPTIMIZER &&
            (passes->has_stacks || pass->first <= before->last + 1)) {
            before->last = pass->last > before->last ? pass->last : before->last;
            before->is_cut_short = pass->is_cut_short;
        } else {
            list->items[count++] = *pass;
        }
    }
    list->count = count;
}

/* A step that encloses passes (a closure) starts after them; one inside a pass (a hook) is none. */
static bool fit_step(const pass_list *list, struct pass *step)
{
    size_t begun = passes_begun(list, step->last);

    if (begun && list->items[begun - 1].phase == PHASE_OPTIMIZER)
        begun--;
    if (!begun)
        return step->last >= 0;
    const struct pass *before = &list->items[begun - 1];
    if (step->first <= before->last)
        step->first = before->last + 1;
    return before->last <= step->last;
}

/* The annotation ends in the optimizer's class and method: "AdamW.step". */
static void note_optimizer(struct state_copies *all, const char *annotation)
{
    /* Muon keeps one moment for each matrix, and leaves the other weights to AdamW. */
    static const struct {
        const char *name;
        struct state_copies copies;
    } optimizers[] = {{"Muon", {1, 2}},     {"SGD.", {1, 1}},  {"Lion.", {1, 1}},
                      {"Adagrad.", {1, 1}}, {"Adam.", {2, 2}}, {"AdamW.", {2, 2}},
                      {"", {3, 3}}};
    size_t row = 0;

    while (!strstr(annotation, optimizers[row].name))
        row++;
    all->least = smaller(all->least, optimizers[row].copies.least);
    all->most = larger(all->most, optimizers[row].copies.most);
}

static void add_annotated_steps(struct passes *passes)
{
    const struct trace *trace = passes->trace;
    pass_list steps = {0};
    int32_t first = 0;
    bool has_times = trace->events.count && known(trace->events.items[0].time_us);

    VEC_EACH (const struct annotation, annotation, &trace->annotations) {
        if (!annotation->name || !starts_with(annotation->name, "Optimizer.step#"))
            continue;
        note_optimizer(&passes->state_copies, annotation->name);
        if (!has_times || !known(annotation->time_us))
            continue;
        int32_t event = (int32_t)moment_event_at_time(trace, annotation->time_us - 1) + 1;
        struct pass step = {.first = first, .last = event - 1, .phase = PHASE_OPTIMIZER};
        passes->has_annotated_steps = true;
        if (annotation->is_end && first <= event && fit_step(&passes->list, &step))
            VEC_PUSH(&steps, step);
        first = event;
    }
    if (!known(passes->state_copies.most))
        note_optimizer(&passes->state_copies, "");
    add_passes(passes, &steps);
}

/* What backward passes tell about forward passes. */

/* Looks at the blocks that the backward pass frees. One from a forward pass marks that pass as
 * differentiated. For those from between passes, `earliest` gets the first birth in each gap, by
 * the index of the pass after the gap. */
static void follow_frees(struct passes *passes, const struct pass *backward, int32_t *earliest)
{
    pass_list *list = &passes->list;

    for (int32_t event = backward->first; event <= backward->last; event++) {
        const struct block *block = block_freed_at(passes->trace, event);
        if (!block || block->alloc_event >= backward->first)
            continue;
        int32_t birth = block->alloc_event;
        size_t begun = passes_begun(list, birth);
        if (begun && birth <= list->items[begun - 1].last)
            list->items[begun - 1].is_differentiated = true;
        else if (birth < earliest[begun] && (birth != EVENT_BEFORE || !passes->has_stacks))
            earliest[begun] = birth == EVENT_BEFORE ? 0 : birth;
    }
}

/* The model has returned by the time that only the loss's scalars are still to be made. */
static struct pass implied_forward(const struct passes *passes, int32_t first, int32_t backward)
{
    struct pass pass = {first, backward - 1, PHASE_FORWARD, .next_backward = backward,
                        .is_differentiated = true};
    int32_t event = pass.last;

    for (; event > first; event--) {
        const struct block *block = block_born_at(passes->trace, event);
        if (block && block->requested_bytes > SCALAR_BYTES)
            break;
    }
    if (!passes->has_stacks)
        run_ends_place_forward(passes, &pass, event + 1, backward - 1);
    return pass;
}

static void add_implied_forwards(struct passes *passes)
{
    pass_list *list = &passes->list, implied = {0};
    int32_t *earliest = xcalloc(list->count + 1, sizeof *earliest);

    for (size_t i = 0; i < list->count; i++) {
        earliest[i] = list->items[i].first;
        if (list->items[i].phase == PHASE_BACKWARD)
            follow_frees(passes, &list->items[i], earliest);
    }
    for (size_t i = 0; i < list->count; i++) {
        const struct pass *pass = &list->items[i];
        if (pass->phase != PHASE_BACKWARD)
            continue;
        if (i && list->items[i - 1].phase == PHASE_FORWARD)
            list->items[i - 1].is_differentiated = true;
        else if (earliest[i] < pass->first)
            VEC_PUSH(&implied, implied_forward(passes, earliest[i], pass->first));
    }
    free(earliest);
    add_passes(passes, &implied);
}

static void link_passes(pass_list *list)
{
    int32_t forward = EVENT_NEVER, backward = EVENT_NEVER;

    for (size_t i = list->count; i-- > 0;) {
        struct pass *pass = &list->items[i];
        pass->next_forward = forward;
        pass->next_backward = backward;
        if (pass->phase == PHASE_FORWARD)
            forward = pass->first;
        if (pass->phase == PHASE_BACKWARD)
            backward = pass->first;
    }
}

void passes_find(struct passes *passes, const struct trace *trace, const struct code *code)
{
    *passes = (struct passes){trace, code->stacks, code->traits, code->keeps,
                              .last_oom = trace_last_oom_event(trace)};
    passes->is_whole = trace->digest.history == HISTORY_WHOLE;
    passes->state_copies = (struct state_copies){NO_VALUE, NO_VALUE};
    find_kind_of_stacks(passes);
    if (passes->has_stacks)
        find_runs(passes);
    else
        backward_passes_find_by_shape(passes);
    link_passes(&passes->list);
    if (passes->has_stacks && !passes->has_free_stacks)
        run_ends_stretch(passes);
    add_annotated_steps(passes);
    add_implied_forwards(passes);
    link_passes(&passes->list);
    passes->first_event = passes->list.count ? passes->list.items[0].first : EVENT_NEVER;
    passes->last_event = passes->list.count ? VEC_LAST(&passes->list)->last : EVENT_NEVER - 1;
    passes->reference_event = (int32_t)trace->events.count - 1;
    VEC_EACH (const struct pass, pass, &passes->list)
        if (pass->phase == PHASE_BACKWARD) {
            passes->has_backward = true;
            passes->reference_event = pass->first;
            passes->last_backward_end = pass->last;
        } else if (pass->phase == PHASE_FORWARD) {
            passes->reference_event = passes->has_backward ? passes->reference_event : pass->last;
            *map_at(&passes->trained, pass->caller, 0) += pass->is_differentiated;
            *map_at(&passes->trailing, pass->caller, 0) += pass->next_backward == EVENT_NEVER;
        }
}

void passes_release(struct passes *passes)
{
    VEC_RELEASE(&passes->list);
    VEC_RELEASE(&passes->recomputes);
    map_release(&passes->trained);
    map_release(&passes->trailing);
}
