/* The forward passes, backward passes and optimizer steps of a trace: what the rules, the steps
 * and the spans are all worked out from.
 *
 * backward() makes the gradient of the loss itself, a scalar, and frees it on return. The life of
 * this "root gradient" is the backward pass. */
#ifndef ANALYSIS_DESCRIBE_PASSES_PASSES_H
#define ANALYSIS_DESCRIBE_PASSES_PASSES_H

#include <assert.h>

#include "analysis/describe/frames/frames.h"
#include "model/snapshot.h"

enum { SCALAR_BYTES = 8 }; /* one double */

/* How many tensors the job's optimizers keep for a weight. They differ if there are several
 * optimizers, each for some of the weights. An optimizer that is not known may keep three. */
struct state_copies {
    int64_t least, most;
};

struct passes {
    const struct trace *trace;
    const struct stack_facts *facts; /* by stack */
    uint32_t traits;                 /* of all the process's stacks together */
    enum keeping keeps;              /* likewise */
    bool has_stacks;                 /* allocations have stacks, and those are PyTorch's */
    bool has_free_stacks;            /* frees have their own */
    bool has_backward, has_annotated_steps;
    bool is_whole;                    /* the trace holds the job from its start */
    pass_list list;                   /* in order, not overlapping */
    pass_list recomputes;             /* likewise; each inside a backward pass */
    struct state_copies state_copies; /* as the annotations' classes say */
    int64_t last_oom;                 /* its event; else NO_VALUE */
    int32_t first_event, last_event;  /* of all passes; with none, EVENT_NEVER and 1 less */
    int32_t last_backward_end;        /* if it has a backward pass */
    /* An event at which a step holds about the most: where the last backward pass begins, else
     * where the last forward pass ends, else the trace's last. */
    int32_t reference_event;
    /* By caller: its forward passes that were differentiated, and those after the last backward. */
    struct map trained, trailing;
};

/* Borrows the trace and the facts about its code. */
void passes_find(struct passes *passes, const struct trace *trace, const struct code *code);
void passes_release(struct passes *passes);

/* The phase of the pass in which code of this phase runs. */
static inline enum phase phase_of_pass(enum phase phase)
{
    return phase == PHASE_RECOMPUTE ? PHASE_BACKWARD : phase;
}

/* Whether an OOM came, and no pass began after it. */
static inline bool passes_end_in_oom(const struct passes *passes)
{
    return known(passes->last_oom) &&
           passes_begun(&passes->list, (int32_t)passes->last_oom) == passes->list.count;
}

/* Whether the block is there when the work ends: at the dump, or at an OOM that frees the graph. */
static inline bool passes_leave(const struct passes *passes, const struct block *block)
{
    return block->free_event == EVENT_NEVER ||
           (block->free_event > passes->last_oom && passes_end_in_oom(passes));
}

/* For a trace without stacks: adds the backward passes, known by their shape alone. */
void backward_passes_find_by_shape(struct passes *passes);

/* For a trace whose frees have no stacks: extends each pass over the frees that are its own. */
void run_ends_stretch(struct passes *passes);
/* Ends a forward pass where its model returns, among the frees from `first` to `end`. */
void run_ends_place_forward(const struct passes *passes, struct pass *pass, int32_t first,
                            int32_t end);

/* Once blocks have categories: the trace's spans and steps, and each block's phase and step. */
void steps_derive(struct trace *trace, struct passes *passes);
/* Once there are steps: says why each forward pass ran. */
void purposes_infer(struct passes *passes);
/* Once activations are labelled: whether the trace ends between a forward pass and its backward. */
bool purposes_await_backward(const struct passes *passes);

/* The block that the event frees; else NULL. */
static inline const struct block *block_freed_at(const struct trace *trace, int32_t event)
{
    const struct event *at = &trace->events.items[event];

    if (at->action != ACTION_FREE_REQUESTED && at->action != ACTION_FREE_COMPLETED)
        return NULL;
    assert(trace->blocks.items);
    const struct block *block = &trace->blocks.items[at->index];
    return block->free_event == event ? block : NULL;
}

/* The stack recorded with the block's free; STACK_EMPTY if there is none. */
static inline uint32_t block_free_stack(const struct trace *trace, const struct block *block)
{
    int32_t event = block->free_event;

    return event != EVENT_NEVER && event != EVENT_BEFORE && block_freed_at(trace, event)
               ? trace->events.items[event].stack
               : STACK_EMPTY;
}

#endif
