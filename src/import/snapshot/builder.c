/* Stacks and trace entries: the part of a snapshot that is consumed while it streams by. */
#include "import/snapshot/builder.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define MAX_TIME_US (INT64_MAX / 2000) /* so that sums of times in nanoseconds fit */
#define MAX_TOTAL_BYTES (INT64_MAX / 8)

enum { MAX_EVENTS = 1 << 30, GROWTH_EVENTS = 8192 };
enum { SPENDING_ALLOWANCE_BYTES = 64 << 20, MOST_SPENT_PER_BYTE = 100 };

void builder_init(struct builder *builder, const struct stream *stream,
                  const struct import_options *options)
{
    *builder = (struct builder){.stream = stream, .options = options, .snapshot = snapshot_new()};
    values_init(&builder->values);
}

void builder_release(struct builder *builder)
{
    values_release(&builder->values);
    snapshot_free(builder->snapshot);
    VEC_RELEASE(&builder->frames);
    map_release(&builder->dumped_names);
}

bool builder_sees_snapshot(const char *head, size_t length)
{
    static const char *const words[] = {"device_traces", "allocator_settings",
                                        "segment_type",  "external_annotations",
                                        "active_size",   "allocated_size"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (memmem(head, length, words[i], strlen(words[i])))
            return true;
    return memmem(head, length, "total_size", 10) && memmem(head, length, "address", 7);
}

inline int builder_spend(struct builder *builder, size_t bytes, struct error *err)
{
    builder->spent += (int64_t)bytes;
    if (builder->spent > SPENDING_ALLOWANCE_BYTES &&
        builder->spent - SPENDING_ALLOWANCE_BYTES >
            MOST_SPENT_PER_BYTE * stream_offset(builder->stream))
        return error_set(err,
                         "it refers to its own data so often that it expands more than %d times",
                         MOST_SPENT_PER_BYTE);
    return 0;
}

struct items builder_members(struct builder *builder, struct value dict)
{
    struct items members = value_items(&builder->values, dict, VALUE_DICT);

    builder->spent += (int64_t)(members.count * sizeof dict);
    return members;
}

const char *builder_text(struct builder *builder, struct value string)
{
    if (string.type == VALUE_STRING)
        builder->spent += builder->values.strings.entries.items[string.as].length;
    return value_string(&builder->values, string);
}

uint32_t builder_frame(struct builder *builder, struct items members)
{
    struct value line = value_member(members, WORD_line);
    struct frame frame = {
        .file = builder_text(builder, value_member(members, WORD_filename)),
        .function = builder_text(builder, value_member(members, WORD_name)),
        .line = line.type == VALUE_INTEGER && line.as > 0 ? line.as : 0,
        .fx_node = builder_text(builder, value_member(members, WORD_fx_node_name)),
        .fx_op = builder_text(builder, value_member(members, WORD_fx_node_op)),
        .fx_trace = builder_text(builder, value_member(members, WORD_fx_original_trace)),
    };

    return stacks_add_frame(&builder->snapshot->stacks, frame);
}

static int gather_frames(struct builder *builder, struct value stack, struct items more,
                         struct error *err)
{
    if (stack.type == VALUE_STACK) {
        struct stack held = stacks_get(&builder->snapshot->stacks, (uint32_t)stack.as);
        for (size_t i = 0; i < held.depth; i++)
            VEC_PUSH(&builder->frames, held.frames[i]);
    } else if (stack.type != VALUE_NONE && stack.type != VALUE_LIST) {
        return error_set(err, "'frames' is not a list");
    }
    if (builder->frames.count + more.count > STACK_MAX_DEPTH)
        return error_set(err, "a stack is deeper than the limit of %d frames", STACK_MAX_DEPTH);
    for (size_t i = 0; i < more.count; i++) {
        struct value frame = more.values[i];
        if (frame.type == VALUE_DICT)
            frame.as = builder_frame(builder, builder_members(builder, frame));
        else if (frame.type != VALUE_FRAME)
            return error_set(err, "a frame lacks its 'filename', 'line' and 'name'");
        VEC_PUSH(&builder->frames, (uint32_t)frame.as);
        if (builder_spend(builder, 0, err) < 0)
            return -1;
    }
    return builder_spend(builder, builder->frames.count * sizeof(uint32_t), err);
}

static uint32_t gathered_stack(struct builder *builder)
{
    size_t depth = builder->frames.count;

    builder->frames.count = 0;
    return stacks_add(&builder->snapshot->stacks, builder->frames.items, depth);
}

int builder_stack(struct builder *builder, uint32_t inner, struct items frames, uint32_t *stack,
                  struct error *err)
{
    if (gather_frames(builder, (struct value){VALUE_STACK, 0, inner}, frames, err) < 0)
        return -1;
    *stack = gathered_stack(builder);
    return 0;
}

int builder_record_stack(struct builder *builder, struct value frames, struct value cpp_frames,
                         uint32_t *stack, struct error *err)
{
    const struct values *values = &builder->values;

    if (gather_frames(builder, cpp_frames, value_items(values, cpp_frames, VALUE_LIST), err) < 0 ||
        gather_frames(builder, frames, value_items(values, frames, VALUE_LIST), err) < 0)
        return -1;
    *stack = gathered_stack(builder);
    return 0;
}

int builder_number(struct value value, const char *key, int64_t highest, int64_t fallback,
                   int64_t *out, struct error *err)
{
    *out = value.type == VALUE_INTEGER ? value.as : fallback;
    if (value.type != VALUE_NONE && (value.type != VALUE_INTEGER || *out < 0 || *out > highest))
        return error_set(err, "'%s' is not a whole number from 0 to %" PRId64, key, highest);
    return 0;
}

int builder_pool(struct builder *builder, struct trace *trace, struct value value, int64_t *pool,
                 struct error *err)
{
    struct pool_id id;

    *pool = NO_VALUE;
    if (value.type == VALUE_NONE)
        return 0;
    if (!value_pair(&builder->values, value, &id))
        return error_set(err, "a pool id is not a pair of numbers");
    *pool = trace_pool(trace, id);
    builder->spent += *pool;
    return *pool < 0 ? error_set(err, "there are more pools than the limit of %d", UINT16_MAX) : 0;
}

int builder_trace(struct builder *builder, int64_t device, struct trace **trace, struct error *err)
{
    if (device >= SNAPSHOT_MAX_DEVICES)
        return error_set(err, "there are more devices than the limit of %d", SNAPSHOT_MAX_DEVICES);
    *trace = snapshot_trace(builder->snapshot, device);
    return 0;
}

/* Keeps a key that has no field of its own, if its value is text. */
static int add_note(struct builder *builder, struct trace *trace, struct value key,
                    struct value value, struct error *err)
{
    struct intern *strings = &builder->snapshot->strings;
    const char *text = builder_text(builder, value);
    struct items lines = value_items(&builder->values, value, VALUE_LIST);
    struct text joined = {0};

    for (size_t i = 0; i < lines.count && joined.length < STREAM_MAX_LINE_BYTES; i++) {
        const char *line = builder_text(builder, lines.values[i]);
        text_printf(&joined, "%s%s", i ? "\n" : "", line ? line : "");
        text = joined.bytes;
    }
    if (text)
        VEC_PUSH(&trace->notes,
                 (struct event_note){trace->event_count,
                                     intern_string(strings, builder_text(builder, key)),
                                     intern_string(strings, text)});
    text_release(&joined);
    return builder_spend(builder, lines.count, err);
}

static int read_entry(struct builder *builder, struct trace *trace,
                      const struct entry_fields *fields, struct trace_entry *entry, uint32_t *name,
                      struct error *err)
{
#define FIELD(word)                                                                                \
    ((struct value){fields->types[WORD_##word - WORD_action], 0,                                   \
                    fields->as[WORD_##word - WORD_action]})
    if (FIELD(action).type != VALUE_STRING)
        return error_set(err, "'action' is missing");
    entry->action = FIELD(action).as < ACTION_OTHER ? (enum action)FIELD(action).as : ACTION_OTHER;
    if (entry->action == ACTION_OTHER &&
        add_note(builder, trace, (struct value){VALUE_STRING, 0, WORD_action}, FIELD(action), err) <
            0)
        return -1;
    if (entry->action < ACTION_OOM &&
        (FIELD(addr).type != VALUE_INTEGER || FIELD(size).type == VALUE_NONE))
        return error_set(err, "'addr' or 'size' is missing");
    entry->pool = NO_VALUE;
    entry->address = FIELD(addr).type == VALUE_INTEGER ? (uint64_t)FIELD(addr).as : 0;
    entry->stream = FIELD(stream).type == VALUE_INTEGER ? (uint64_t)FIELD(stream).as : 0;
    /* A request that failed can be absurdly large. */
    int64_t largest = entry->action == ACTION_OOM ? MAX_TOTAL_BYTES : MAX_SIZE_BYTES;
    if (builder_number(FIELD(size), "size", largest, 0, &entry->size_bytes, err) < 0 ||
        builder_number(FIELD(time_us), "time_us", MAX_TIME_US, NO_VALUE, &entry->time_us, err) <
            0 ||
        builder_number(FIELD(device_free), "device_free", MAX_SIZE_BYTES, NO_VALUE,
                       &entry->device_free_bytes, err) < 0 ||
        (FIELD(gpumem_name).type != VALUE_NONE &&
         builder_name_number(FIELD(gpumem_name), name, err) < 0) ||
        (FIELD(pool_id).type != VALUE_NONE &&
         builder_pool(builder, trace, FIELD(pool_id), &entry->pool, err) < 0))
        return -1;
    if (FIELD(frames).type == VALUE_STACK && FIELD(cpp_frames).type == VALUE_NONE) {
        entry->stack = (uint32_t)FIELD(frames).as;
        return 0;
    }
    return builder_record_stack(builder, FIELD(frames), FIELD(cpp_frames), &entry->stack, err);
#undef FIELD
}

inline int builder_count_bytes(struct builder *builder, int64_t bytes, struct error *err)
{
    builder->total_bytes += bytes;
    if (builder->total_bytes > MAX_TOTAL_BYTES)
        return error_set(err, "its sizes add up to more than the limit of an exbibyte");
    return builder_spend(builder, 0, err);
}

inline int builder_append(struct builder *builder, struct trace *trace,
                          const struct trace_entry *entry, struct error *err)
{
    if (trace->event_count >= MAX_EVENTS)
        return error_set(err, "the trace is longer than the limit of %d events", MAX_EVENTS);
    trace_append(trace, entry);
    if (trace->event_count % GROWTH_EVENTS == 0 && builder->options->on_growth)
        builder->options->on_growth(builder->options->context, trace);
    return entry->action < ACTION_OOM ? builder_count_bytes(builder, entry->size_bytes, err) : 0;
}

static int fail_in_entry(const struct trace *trace, struct error *err)
{
    return error_prefix(err, "entry %" PRId64 " of device %" PRId64 "'s trace", trace->event_count,
                        trace->device);
}

int builder_fields(struct builder *builder, struct trace *trace, const struct entry_fields *fields,
                   struct error *err)
{
    struct trace_entry entry;
    uint32_t name = NAME_NONE;

    if (read_entry(builder, trace, fields, &entry, &name, err) < 0)
        return fail_in_entry(trace, err);
    if (builder_append(builder, trace, &entry, err) < 0)
        return -1;
    if (name && action_is_about_block(entry.action)) {
        trace->blocks.items[VEC_LAST(&trace->events)->index].name = name;
        builder->has_names = true;
    }
    return 0;
}

int builder_entry(struct builder *builder, struct trace *trace, struct items members,
                  struct error *err)
{
    struct entry_fields fields = {0};

    for (size_t i = 0; i + 1 < members.count; i += 2) {
        struct value key = members.values[i], value = members.values[i + 1];
        if (key.type == VALUE_STRING && !entry_fields_take(&fields, key, value) &&
            add_note(builder, trace, key, value, err) < 0)
            return fail_in_entry(trace, err);
    }
    return builder_fields(builder, trace, &fields, err);
}

int builder_advise(struct error *err)
{
    if (err->kind != ERROR_FAILURE)
        return -1;
    return error_set(err,
                     "%s; copy the snapshot again, or dump it again with "
                     "torch.cuda.memory._dump_snapshot()",
                     err->message);
}

int builder_name_number(struct value value, uint32_t *number, struct error *err)
{
    int64_t read;
    int rc = builder_number(value, "gpumem_name", MAX_NAME_ROWS, NAME_NONE, &read, err);

    *number = rc < 0 ? NAME_NONE : (uint32_t)read;
    return rc;
}
