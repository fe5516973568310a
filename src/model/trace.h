/* One PyTorch allocator: what one process did on one device, and its state at the dump.
 *
 * Events are known by their position. Each event about a block points at it, and the block points
 * back. The parts marked "history" are large: they are loaded on demand and dropped again, while
 * the rest stays with the run. Fields marked "derived" are filled in by analysis/derive.h. */
#ifndef MODEL_TRACE_H
#define MODEL_TRACE_H

#include <stdbool.h>

#include "base/map.h"
#include "base/units.h"
#include "model/digest.h"
#include "model/modules.h"
#include "model/step.h"

enum action {
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_UNMAP,
    ACTION_OOM,
    ACTION_SNAPSHOT,
    ACTION_OTHER, /* its name is in a note with the key "action" */
    ACTION_COUNT
};

/* So that `alloc_event <= event && event < done_event` means "live after this event". */
enum { EVENT_BEFORE = -1, EVENT_NEVER = INT32_MAX };

struct event {
    int64_t time_us;     /* Unix epoch; NO_VALUE before PyTorch 2.2 */
    uint32_t index;      /* into `blocks` up to ACTION_FREE_COMPLETED, else `segment_events` */
    uint32_t stack : 28; /* with context="alloc", a free repeats its allocation's */
    uint32_t action : 4;
};

/* One allocation, from birth to death. */
struct block {
    uint64_t address;
    uint64_t stream;
    int64_t requested_bytes;
    int64_t size_bytes;  /* derived: with rounding and any unsplit tail */
    int32_t alloc_event; /* EVENT_BEFORE if older than the trace */
    int32_t free_event;  /* free_requested; EVENT_BEFORE if it was pending when the trace began */
    int32_t done_event;  /* free_completed. Where a trace has one of the two, both name it */
    uint32_t stack;      /* of the allocation; for older blocks, from the final segments */
    uint32_t name;       /* as recorded, into the snapshot's names; block_kind says more */
    int32_t step;        /* derived: the step of its birth, from 1; 0 outside any */
    uint16_t pool;       /* into `pools`: recorded from PyTorch 2.12, else derived */
    uint16_t rule;       /* derived: see block_rule */
    uint8_t category;    /* derived */
    uint8_t phase;       /* derived: of its birth */
    bool weak;           /* derived: the category rests on weak evidence */
    bool pool_recorded;
};

/* Any event that is not about a block: segments, OOMs and markers. */
struct segment_event {
    int64_t event, action, time_us, stack;
    uint64_t address, stream;
    int64_t size_bytes;
    int64_t pool;              /* as recorded; else NO_VALUE */
    int64_t device_free_bytes; /* of an OOM */
};

/* An event's further keys, such as user_metadata and compile_context, where they say something. */
struct event_note {
    int64_t event;
    const char *key, *value;
};

enum block_state { BLOCK_INACTIVE, BLOCK_ALLOCATED, BLOCK_PENDING_FREE };

/* The state at a dump. `dump` counts back: 0 is the last, which ends the trace. */
struct dumped_segment {
    int64_t dump;
    uint64_t address, stream;
    int64_t size_bytes, pool, is_large, is_expandable, stack;
};

struct dumped_block {
    int64_t dump;
    uint64_t address, stream;
    int64_t size_bytes, requested_bytes, state, stack;
};

/* One end of a record_function range, such as "Optimizer.step#AdamW.step". */
struct annotation {
    int64_t time_us, is_end;
    const char *name;
    int64_t device; /* as written: one that holds no memory has no trace, so the first keeps it */
};

struct pool_id {
    int64_t first, second;
};

/* Events from `first_event` to `last_event` were not recorded: they stand for the net change
 * between two dumps whose traces do not meet. */
struct gap {
    int64_t first_event, last_event;
};

/* Events from `first_event` to `last_event` belong to one phase. Spans are in order and do not
 * overlap; a recompute splits the backward around it. Events outside all are PHASE_UNKNOWN. */
struct span {
    int32_t first_event, last_event;
    int32_t step; /* 0 outside any */
    int32_t pass; /* from 1, shared by the spans of one forward, backward or optimizer step */
    enum phase phase;
};

struct trace {
    struct snapshot *snapshot; /* its process, which has the stacks, strings and settings */
    int64_t id;                /* in the store */
    int64_t device;            /* the process's CUDA ordinal */
    int64_t event_count;
    VEC(struct segment_event) segment_events;
    VEC(struct dumped_segment) segments; /* by dump, then address */
    VEC(struct pool_id) pools;           /* 0 is the default pool */
    VEC(struct gap) gaps;
    struct digest digest; /* derived */

    /* History. */
    bool has_history;
    VEC(struct event) events;
    VEC(struct block) blocks; /* the traced ones in order of birth, older ones anywhere between */
    VEC(struct dumped_block) dumped_blocks; /* by dump, then address */
    VEC(struct annotation) annotations;
    VEC(struct event_note) notes;
    VEC(struct span) spans;         /* derived */
    struct modules modules;         /* derived */
    struct description description; /* derived */
    /* Derived: each block whose free was not recorded, by the event that took its address. */
    struct map unseen_ends;

    struct map live; /* address to block, only while the trace is being built */
};

/* An entry of `device_traces`, as a reader hands it over. */
struct trace_entry {
    enum action action;
    uint32_t stack;
    uint64_t address, stream;
    int64_t size_bytes, time_us, pool, device_free_bytes; /* all but the first may be NO_VALUE */
};

/* Building: append the entries in order and push the dumped segments and blocks, then finish. */
void trace_append(struct trace *trace, const struct trace_entry *entry);
/* Sorts the dumped state, and adds the blocks that are live in it and older than the trace. */
void trace_finish(struct trace *trace);
/* Lets a finished trace take more entries. */
void trace_reopen(struct trace *trace);
/* The pool's index, added if new; -1 past 65,535 pools. */
int64_t trace_pool(struct trace *trace, struct pool_id id);

/* The inverse of trace_append. */
struct trace_entry trace_entry_at(const struct trace *trace, size_t event);

void trace_drop_history(struct trace *trace);
void trace_release(struct trace *trace);

const char *action_name(enum action action);

static inline bool action_is_about_block(unsigned action)
{
    return action <= ACTION_FREE_COMPLETED;
}

/* NO_VALUE if there is none. */
int64_t trace_last_oom_event(const struct trace *trace);
/* The OOM that no allocation follows (the last, if several); else NULL. Needs the history. */
const struct segment_event *trace_fatal_oom(const struct trace *trace);

/* What a segment event adds to the reserved bytes: negative for a release, 0 for the rest. */
int64_t segment_event_change(const struct segment_event *event);

/* NO_MODULE until the history is derived. */
static inline uint32_t block_module(const struct trace *trace, const struct block *block)
{
    return trace->modules.of_block ? trace->modules.of_block[block - trace->blocks.items]
                                   : NO_MODULE;
}

/* These three need the history described, and a block that is the trace's own. */
static inline const struct tensor_kind *block_kind(const struct trace *trace,
                                                   const struct block *block)
{
    const uint32_t *numbers = trace->description.kind_of_block;

    return &trace->description.kinds
                .items[numbers ? numbers[block - trace->blocks.items] : block->name];
}

static inline const struct stack_origin *block_origin(const struct trace *trace,
                                                      const struct block *block)
{
    return &trace->description.origins.items[block->stack];
}

static inline const struct rule_info *block_rule(const struct trace *trace,
                                                 const struct block *block)
{
    return &trace->description.rules
                .items[smaller(block->rule, (int64_t)trace->description.rules.count - 1)];
}

/* The block that the event allocates; else NULL. */
static inline const struct block *block_born_at(const struct trace *trace, int32_t event)
{
    const struct event *at = &trace->events.items[event];

    return at->action == ACTION_ALLOC ? &trace->blocks.items[at->index] : NULL;
}

/* Walks the blocks born from the event `first` to `last`, inclusive. `break` does not end it. */
#define BLOCKS_BETWEEN(block_, trace, first, last)                                                 \
    for (int32_t block_##_event = (first); block_##_event <= (last); block_##_event++)             \
        for (const struct block *block_ = block_born_at(trace, block_##_event); block_;            \
             block_ = NULL)

/* Whether the block counts as requested and active just after `event`. */
static inline bool block_is_live(const struct block *block, int64_t event)
{
    return block->alloc_event <= event && event < block->done_event;
}

#endif
