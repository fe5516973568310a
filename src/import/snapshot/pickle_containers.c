/* What the lists and dicts of a snapshot's pickle are. One is pushed empty and filled later, so
 * what lies under it on the stack tells its role at once. A frame dict or trace entry is consumed
 * when its items are set, a list of frames when they are appended, and only their numbers stay in
 * the memo. */
#include "import/snapshot/pickle_machine.h"

static int select_trace(struct machine *machine, int64_t device)
{
    if (machine->trace && machine->trace->device == device)
        return 0;
    return builder_trace(&machine->builder, device, &machine->trace, machine->err);
}

/* The device whose trace a new item would belong to; else -1. */
static inline int64_t receiving_device(const struct machine *machine)
{
    if (under_mark(machine).type == VALUE_TRACE)
        return under_mark(machine).as;
    return top(machine).type == VALUE_TRACE ? top(machine).as : -1;
}

static bool next_is_trace(const struct machine *machine)
{
    return under_mark(machine).type == VALUE_TRACES || top(machine).type == VALUE_TRACES;
}

/* PyTorch never lists an entry twice, but a script that rearranges a snapshot may. */
static int repeat_entries(struct machine *machine, int64_t from, int64_t first, int64_t count,
                          int64_t to)
{
    const struct trace *source = snapshot_trace(machine->builder.snapshot, from);

    if (builder_spend(&machine->builder, (size_t)count * sizeof(struct block), machine->err) < 0)
        return -1;
    for (int64_t event = first; event < first + count; event++) {
        struct trace_entry entry = trace_entry_at(source, (size_t)event);
        if (select_trace(machine, to) < 0)
            return -1;
        if (known(entry.pool))
            entry.pool = larger(trace_pool(machine->trace, source->pools.items[entry.pool]), 0);
        if (builder_append(&machine->builder, machine->trace, &entry, machine->err) < 0)
            return -1;
    }
    return 0;
}

int pickle_recall_rare(struct machine *machine, struct value value)
{
    int rc = 0;

    if (value.type == VALUE_BOXED) {
        value = machine->builder.values.containers.items[value.as].items[0];
    } else if (value.type == VALUE_ENTRY && receiving_device(machine) >= 0) {
        rc = repeat_entries(machine, value.as % SNAPSHOT_MAX_DEVICES,
                            value.as / SNAPSHOT_MAX_DEVICES, 1, receiving_device(machine));
    } else if (value.type == VALUE_TRACE && next_is_trace(machine)) {
        int64_t count = 0;
        VEC_EACH (struct trace *, trace, &machine->builder.snapshot->traces)
            count = (*trace)->device == value.as ? (*trace)->event_count : count;
        if (count)
            rc = repeat_entries(machine, value.as, 0, count, machine->devices);
        value = (struct value){VALUE_TRACE, 0, machine->devices++};
    } else if (value.type == VALUE_LIST || value.type == VALUE_STACK) {
        machine->devices += next_is_trace(machine); /* a shared empty list; append checks that */
    }
    VEC_PUSH(&machine->stack, value);
    return rc;
}

void pickle_open_list(struct machine *machine)
{
    struct value key = top(machine);
    bool at_top_level = machine->mark_count <= 1 && under_mark(machine).type != VALUE_LIST;

    if (value_is_word(key, WORD_frames) || value_is_word(key, WORD_cpp_frames))
        push(machine, VALUE_STACK, STACK_EMPTY);
    else if (value_is_word(key, WORD_device_traces) && at_top_level)
        push(machine, VALUE_TRACES, 0);
    else if (next_is_trace(machine))
        push(machine, VALUE_TRACE, machine->devices++);
    else
        push(machine, VALUE_LIST, value_new_container(&machine->builder.values, VALUE_LIST).as);
}

int pickle_open_dict(struct machine *machine)
{
    int64_t device = receiving_device(machine);
    int swept =
        machine->trace && machine->trace->device == device ? pickle_sweep_entries(machine) : 0;

    if (swept)
        return swept < 0 ? -1 : 0;
    if (device >= 0)
        push(machine, VALUE_OPEN_ENTRY, device);
    else if (top(machine).type == VALUE_STACK || under_mark(machine).type == VALUE_STACK)
        push(machine, VALUE_OPEN_FRAME, 0);
    else
        push(machine, VALUE_DICT, value_new_container(&machine->builder.values, VALUE_DICT).as);
    return 0;
}

/* A container of one item is written without a mark, so marks do not show all the nesting. */
static int note_depth(struct machine *machine, struct value container, struct items items)
{
    for (const struct value *item = items.values; item < items.values + items.count; item++) {
        if (item->type != VALUE_LIST && item->type != VALUE_DICT)
            continue;
        while (machine->depths.count < machine->builder.values.containers.count)
            VEC_PUSH(&machine->depths, 0);
        uint8_t *depths = machine->depths.items;
        depths[container.as] = (uint8_t)larger(depths[container.as], depths[item->as] + 1);
        if (depths[container.as] >= MAX_NESTING)
            return too_deep(machine);
    }
    return 0;
}

int pickle_set_items(struct machine *machine, struct items items)
{
    if (!above_mark(machine) || items.count % 2)
        return damaged(machine);
    struct value *dict = VEC_LAST(&machine->stack);
    if (dict->type == VALUE_OPEN_ENTRY) {
        if (select_trace(machine, dict->as) < 0)
            return -1;
        become(machine, dict, VALUE_ENTRY, entry_number(machine->trace));
        return builder_entry(&machine->builder, machine->trace, items, machine->err);
    }
    if (dict->type == VALUE_DICT && note_depth(machine, *dict, items) < 0)
        return -1;
    if (dict->type == VALUE_OPEN_FRAME)
        become(machine, dict, VALUE_FRAME, builder_frame(&machine->builder, items));
    else if (dict->type == VALUE_DICT)
        value_extend(&machine->builder.values, *dict, items);
    else
        return damaged(machine);
    return builder_spend(&machine->builder, 0, machine->err);
}

static bool is_consumed(const struct machine *machine, uint32_t list_type, struct value item)
{
    if (list_type == VALUE_TRACE)
        return item.type == VALUE_ENTRY;
    return item.type == VALUE_TRACE || (item.type == VALUE_STACK && item.as == STACK_EMPTY) ||
           (item.type == VALUE_LIST &&
            !value_items(&machine->builder.values, item, VALUE_LIST).count);
}

int pickle_append(struct machine *machine, struct items items)
{
    if (!above_mark(machine))
        return damaged(machine);
    struct value *list = VEC_LAST(&machine->stack);
    if (list->type == VALUE_STACK) {
        uint32_t stack;
        if (builder_stack(&machine->builder, (uint32_t)list->as, items, &stack, machine->err) < 0)
            return -1;
        become(machine, list, VALUE_STACK, stack);
    } else if (list->type == VALUE_LIST) {
        value_extend(&machine->builder.values, *list, items);
        return note_depth(machine, *list, items);
    } else if (list->type == VALUE_TRACE || list->type == VALUE_TRACES) {
        for (size_t i = 0; i < items.count; i++)
            if (!is_consumed(machine, list->type, items.values[i]))
                return error_set(machine->err, "'device_traces' is not lists of trace entries");
    } else {
        return damaged(machine);
    }
    return 0;
}

int pickle_make_tuple(struct machine *machine, struct items items)
{
    struct value tuple = value_new_filled(&machine->builder.values, VALUE_LIST, items);
    int rc = note_depth(machine, tuple, items);

    VEC_PUSH(&machine->stack, tuple);
    return rc;
}
