/* Merges dumps by appending each one's new events to one growing trace per device. */
#include "analysis/replay/dumps.h"
#include "analysis/replay/reserved.h"
#include "base/text.h"

/* One trace on its way into another, whose stacks and pools have other numbers. */
struct transfer {
    const struct trace *from;
    struct trace *to, *past;
    const uint32_t *stacks, *names;
    int64_t earlier_dumps, new_dumps;
};

static uint32_t *copy_stacks(const struct stacks *from, struct stacks *to)
{
    uint32_t *frames = xcalloc(stacks_frame_count(from), sizeof *frames);
    uint32_t *numbers = xcalloc(stacks_count(from), sizeof *numbers);
    VEC(uint32_t) list = {0};

    for (uint32_t frame = 0; frame < stacks_frame_count(from); frame++)
        frames[frame] = stacks_add_frame(to, *stacks_frame(from, frame));
    for (uint32_t number = 0; number < stacks_count(from); number++) {
        struct stack stack = stacks_get(from, number);
        for (list.count = 0; list.count < stack.depth;) {
            uint32_t frame = frames[stack.frames[list.count]];
            VEC_PUSH(&list, frame);
        }
        numbers[number] = stacks_add(to, list.items, list.count);
    }
    VEC_RELEASE(&list);
    free(frames);
    return numbers;
}

/* The recorder numbers a process's modules once, so the longer list holds the other. */
static uint32_t *copy_names(const struct names *from, struct names *to)
{
    uint32_t *numbers = xcalloc(names_count(from), sizeof *numbers);
    struct intern *strings = &to->strings;

    if (from->modules.count >= to->modules.count) {
        to->modules.count = 0;
        VEC_EACH (const struct named_module, module, &from->modules) {
            struct named_module copy = *module;
            copy.name = intern_string(strings, copy.name);
            copy.type = intern_string(strings, copy.type);
            copy.input_shape = intern_string(strings, copy.input_shape);
            copy.output_shape = intern_string(strings, copy.output_shape);
            VEC_PUSH(&to->modules, copy);
        }
    }
    for (uint32_t number = 0; number < names_count(from); number++) {
        struct name name = *names_get(from, number);
        for (int i = 0; i < NAME_OPERANDS; i++)
            name.operands[i] = numbers[name.operands[i]];
        numbers[number] = names_add(to, name);
    }
    VEC_EACH (const struct source_line, line, &from->lines)
        VEC_PUSH(&to->lines, (struct source_line){intern_string(strings, line->file), line->line,
                                                  intern_string(strings, line->text)});
    names_finish(to); /* which sorts the lines, so that one that both had stands twice in a row */
    VEC_KEEP(struct source_line, line, &to->lines,
             line == to->lines.items || line[-1].file != line->file || line[-1].line != line->line);
    return numbers;
}

/* Copies the new dump's names to the same blocks in the merged trace, where its events stand
 * `shift` later. A name that is there stays, as it may say what made the block, unless the new one
 * has a role: the recorder may have learnt only since then what the block is for. */
static void name_blocks(const struct transfer *transfer, int64_t shift)
{
    struct trace *to = transfer->to;
    const struct names *names = &to->snapshot->names;

    trace_reopen(to);
    VEC_EACH (const struct block, block, &transfer->from->blocks) {
        int32_t event = block->alloc_event >= 0 ? block->alloc_event : block->free_event;
        if (!block->name || event < 0)
            continue;
        const int64_t *live = event == EVENT_NEVER ? map_find(&to->live, block->address) : NULL;
        const struct event *at = event == EVENT_NEVER ? NULL : &to->events.items[event + shift];
        if (at ? !action_is_about_block(at->action) : !live)
            continue;
        struct block *same = &to->blocks.items[at ? at->index : *live];
        uint32_t name = transfer->names[block->name];
        bool has_role = role_category((enum role)names_get(names, name)->role) != CATEGORY_UNKNOWN;
        if (!same->name || has_role)
            same->name = name;
    }
    map_release(&to->live);
}

static int64_t moved_pool(const struct transfer *transfer, int64_t pool)
{
    return known(pool) ? larger(trace_pool(transfer->to, transfer->from->pools.items[pool]), 0)
                       : pool;
}

static void append_block_event(struct trace *trace, enum action action, const struct block *block,
                               uint32_t stack, int64_t time_us)
{
    trace_append(trace, &(struct trace_entry){action, stack, block->address, block->stream,
                                              block->requested_bytes, time_us, NO_VALUE, NO_VALUE});
}

/* Appends an event for each part of `these` that `those` lacks. */
static void append_difference(struct trace *trace, const reserved_set *these,
                              const reserved_set *those, bool is_release, int64_t time_us)
{
    reserved_set rest = {0};

    VEC_EACH (const struct reserved_range, range, these)
        VEC_PUSH(&rest, *range);
    VEC_EACH (const struct reserved_range, other, those) {
        const struct reserved_range *held = reserved_find(these, other->start);
        bool same = held && held->start == other->start && held->end == other->end;
        if (same || (other->is_expandable && (!held || held->is_expandable)))
            reserved_remove(&rest, *other);
    }
    VEC_EACH (const struct reserved_range, range, &rest) {
        enum action taken = range->is_expandable ? ACTION_SEGMENT_MAP : ACTION_SEGMENT_ALLOC;
        enum action released = range->is_expandable ? ACTION_SEGMENT_UNMAP : ACTION_SEGMENT_FREE;
        trace_append(trace,
                     &(struct trace_entry){is_release ? released : taken, STACK_EMPTY, range->start,
                                           range->stream, (int64_t)(range->end - range->start),
                                           time_us, NO_VALUE, NO_VALUE});
    }
    VEC_RELEASE(&rest);
}

static void free_blocks_gone(const struct transfer *transfer, int64_t time_us)
{
    struct trace *to = transfer->to;
    struct map kept = {0};

    VEC_EACH (const struct block, block, &transfer->from->blocks)
        if (block->alloc_event == EVENT_BEFORE)
            *map_at(&kept, block->address, 0) = block->requested_bytes;
    for (size_t i = 0; i < to->blocks.count; i++) {
        struct block block = to->blocks.items[i];
        const int64_t *size =
            block.done_event == EVENT_NEVER ? map_find(&kept, block.address) : NULL;
        if (block.done_event != EVENT_NEVER || (size && *size == block.requested_bytes))
            continue;
        if (block.free_event == EVENT_NEVER)
            append_block_event(to, ACTION_FREE_REQUESTED, &block, STACK_EMPTY, time_us);
        append_block_event(to, ACTION_FREE_COMPLETED, &block, STACK_EMPTY, time_us);
    }
    map_release(&kept);
}

/* Frees come before allocations, so that a gap never makes a peak. */
static void bridge_gap(const struct transfer *transfer)
{
    const struct trace *from = transfer->from;
    struct trace *to = transfer->to;
    int64_t first = to->event_count;
    int64_t ended = first ? VEC_LAST(&to->events)->time_us : NO_VALUE;
    int64_t resumed = from->event_count ? from->events.items[0].time_us : ended;
    reserved_set before = {0}, after = {0};

    ended = first ? ended : resumed;
    reserved_at(to, first, &before, NULL);
    reserved_at(from, EVENT_BEFORE, &after, NULL);
    free_blocks_gone(transfer, ended);
    append_difference(to, &before, &after, true, ended);
    append_difference(to, &after, &before, false, resumed);
    VEC_EACH (const struct block, block, &from->blocks) {
        if (block->alloc_event != EVENT_BEFORE || map_find(&to->live, block->address))
            continue;
        append_block_event(to, ACTION_ALLOC, block, transfer->stacks[block->stack], resumed);
        if (block->free_event == EVENT_BEFORE)
            append_block_event(to, ACTION_FREE_REQUESTED, block, STACK_EMPTY, resumed);
    }
    if (to->event_count > first)
        VEC_PUSH(&to->gaps, (struct gap){first, to->event_count - 1});
    VEC_RELEASE(&before);
    VEC_RELEASE(&after);
}

/* The annotations that two dumps share differ in time by as much as their events. */
static void append_annotations(const struct transfer *transfer, int64_t drift_us)
{
    struct trace *to = transfer->to;
    const struct trace *from = transfer->from;
    struct annotation last =
        to->annotations.count ? *VEC_LAST(&to->annotations) : (struct annotation){0};
    size_t first_new = 0;
    int64_t nearest = 1000; /* microseconds: the two may still differ so much, after the drift */

    for (size_t i = 0; last.name && i < from->annotations.count; i++) {
        const struct annotation *other = &from->annotations.items[i];
        int64_t apart = other->time_us - drift_us - last.time_us;
        bool is_same = other->is_end == last.is_end && same_string(other->name, last.name) &&
                       llabs(apart) <= nearest;
        nearest = is_same ? llabs(apart) : nearest;
        first_new = is_same || apart < 0 ? i + 1 : first_new;
    }
    for (size_t i = first_new; i < from->annotations.count; i++) {
        struct annotation annotation = from->annotations.items[i];
        annotation.name = intern_string(&to->snapshot->strings, annotation.name);
        annotation.time_us -= drift_us;
        VEC_PUSH(&to->annotations, annotation);
    }
}

/* The last `shared` events of the merged trace are the first of the new one. The new times are
 * put on the earlier dump's clock, so that they do not jump where the two meet. */
static void append_events(const struct transfer *transfer, int64_t shared)
{
    const struct trace *from = transfer->from;
    struct trace *to = transfer->to;
    struct intern *strings = &to->snapshot->strings;
    int64_t shift = to->event_count - shared;
    int64_t drift = shared ? known_difference(from->events.items[shared - 1].time_us,
                                              VEC_LAST(&to->events)->time_us)
                           : NO_VALUE;

    drift = known(drift) ? drift : 0;
    for (int64_t event = shared; event < from->event_count; event++) {
        struct trace_entry entry = trace_entry_at(from, (size_t)event);
        entry.stack = transfer->stacks[entry.stack];
        entry.pool = moved_pool(transfer, entry.pool);
        entry.time_us = known_difference(entry.time_us, drift);
        trace_append(to, &entry);
    }
    VEC_EACH (const struct event_note, note, &from->notes)
        if (note->event >= shared)
            VEC_PUSH(&to->notes,
                     (struct event_note){note->event + shift, intern_string(strings, note->key),
                                         intern_string(strings, note->value)});
    VEC_EACH (const struct gap, gap, &from->gaps)
        if (gap->first_event >= shared)
            VEC_PUSH(&to->gaps, (struct gap){gap->first_event + shift, gap->last_event + shift});
    append_annotations(transfer, drift);
}

/* Moves the dumped segments and blocks, and turns their numbering round. A trace counts its `dumps`
 * back from the last, which is 0; the chain's `past` counts them from 1 in order of arrival, so
 * that a new dump renumbers nothing. */
static void move_state(struct trace *from, struct trace *to, int64_t dumps)
{
    VEC_EACH (struct dumped_segment, segment, &from->segments) {
        segment->dump = segment->dump ? larger(dumps - segment->dump, 1) : dumps;
        VEC_PUSH(&to->segments, *segment);
    }
    VEC_EACH (struct dumped_block, block, &from->dumped_blocks) {
        block->dump = block->dump ? larger(dumps - block->dump, 1) : dumps;
        VEC_PUSH(&to->dumped_blocks, *block);
    }
    from->segments.count = from->dumped_blocks.count = 0;
}

static void copy_state(const struct transfer *transfer, bool is_latest)
{
    int64_t newest = transfer->earlier_dumps + transfer->new_dumps - !is_latest;

    VEC_EACH (const struct dumped_segment, each, &transfer->from->segments) {
        struct dumped_segment segment = *each;
        struct trace *holder = is_latest && !each->dump ? transfer->to : transfer->past;
        segment.dump = holder == transfer->to ? 0 : newest - each->dump;
        segment.pool = moved_pool(transfer, each->pool);
        segment.stack = transfer->stacks[each->stack];
        VEC_PUSH(&holder->segments, segment);
    }
    VEC_EACH (const struct dumped_block, each, &transfer->from->dumped_blocks) {
        struct dumped_block block = *each;
        struct trace *holder = is_latest && !each->dump ? transfer->to : transfer->past;
        block.dump = holder == transfer->to ? 0 : newest - each->dump;
        block.stack = transfer->stacks[each->stack];
        VEC_PUSH(&holder->dumped_blocks, block);
    }
}

/* False if the dump has no new event, and the merged trace goes on beyond it. */
static bool add_trace(const struct transfer *transfer)
{
    struct trace *to = transfer->to;
    int64_t start = dump_overlap(to, transfer->from);
    int64_t shared = start < 0 ? 0 : to->event_count - start;

    if (shared > transfer->from->event_count) {
        copy_state(transfer, false);
        return false;
    }
    trace_reopen(to);
    if (start < 0 && to->has_history)
        bridge_gap(transfer);
    int64_t shift = to->event_count - shared;
    append_events(transfer, shared);
    move_state(to, transfer->past, transfer->earlier_dumps);
    copy_state(transfer, true);
    trace_finish(to);
    name_blocks(transfer, shift);
    return true;
}

static bool continues(const struct snapshot *merged, const struct snapshot *next)
{
    VEC_EACH_POINTER (struct trace, a, &merged->traces)
        VEC_EACH_POINTER (struct trace, b, &next->traces)
            if (a->device == b->device && (dump_overlap(a, b) >= 0 || dump_inherits_blocks(a, b)))
                return true;
    return false;
}

static void take_description(struct snapshot *merged, const struct snapshot *next)
{
    merged->file = intern_string(&merged->strings, next->file);
    merged->rank = next->rank;
    merged->settings.count = 0;
    VEC_EACH (const struct setting, setting, &next->settings)
        VEC_PUSH(&merged->settings,
                 (struct setting){intern_string(&merged->strings, setting->key),
                                  intern_string(&merged->strings, setting->value)});
}

bool dump_chain_add(struct dump_chain *chain, const struct snapshot *next)
{
    bool is_latest = false;

    if (chain->merged && !continues(chain->merged, next))
        return false;
    if (!chain->merged) {
        *chain = (struct dump_chain){snapshot_new(), snapshot_new()};
        chain->merged->dumps = 0;
    }
    uint32_t *stacks = copy_stacks(&next->stacks, &chain->merged->stacks);
    uint32_t *names = copy_names(&next->names, &chain->merged->names);
    VEC_EACH (struct trace *const, trace, &next->traces)
        is_latest |=
            add_trace(&(struct transfer){*trace, snapshot_trace(chain->merged, (*trace)->device),
                                         snapshot_trace(chain->past, (*trace)->device), stacks,
                                         names, chain->merged->dumps, next->dumps});
    free(stacks);
    free(names);
    if (is_latest)
        take_description(chain->merged, next);
    chain->merged->dumps += next->dumps;
    return true;
}

struct snapshot *dump_chain_finish(struct dump_chain *chain)
{
    struct snapshot *merged = chain->merged;

    for (size_t i = 0; merged && i < merged->traces.count; i++) {
        struct trace *trace = merged->traces.items[i];
        move_state(snapshot_trace(chain->past, trace->device), trace, merged->dumps);
        trace_reopen(trace);
        trace_finish(trace);
    }
    snapshot_free(chain->past);
    *chain = (struct dump_chain){0};
    return merged;
}
