/* Segments, annotations and settings: the part of a snapshot that is read once the file has ended.
 */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "import/snapshot/builder.h"

enum { MAX_DUMPED_BLOCKS = 1 << 24, MAX_SETTINGS = 4096 };

static int64_t state_named(const char *name)
{
    if (same_string(name, "active_pending_free") || same_string(name, "active_awaiting_free"))
        return BLOCK_PENDING_FREE;
    if (same_string(name, "active_allocated"))
        return BLOCK_ALLOCATED;
    return same_string(name, "inactive") ? BLOCK_INACTIVE : NO_VALUE;
}

/* `block` comes with the address at which the previous one ended, for layouts that give none. */
static int read_block(struct builder *builder, struct items members, struct dumped_block *block,
                      struct error *err)
{
    const struct values *values = &builder->values;
    struct items history = value_items(values, value_member(members, WORD_history), VALUE_LIST);
    struct items origin = history.count ? builder_members(builder, history.values[0]) : members;
    struct value address = value_member(members, WORD_address);
    struct value requested = value_member(members, WORD_requested_size);
    uint32_t stack, name;

    if (address.type == VALUE_INTEGER)
        block->address = (uint64_t)address.as;
    if (requested.type == VALUE_NONE)
        requested = value_member(origin, WORD_real_size);
    if (builder_number(value_member(members, WORD_size), "size", MAX_SIZE_BYTES, NO_VALUE,
                       &block->size_bytes, err) < 0)
        return -1;
    const char *state = value_string(values, value_member(members, WORD_state));
    if (!known(block->state = state_named(state)))
        return error_set(err, "a block has the unknown state '%.60s'", state ? state : "");
    if (!known(block->size_bytes))
        return error_set(err, "a block has no 'size'");
    block->requested_bytes = NO_VALUE; /* a free block's request and frames are stale */
    block->stack = STACK_EMPTY;
    if (block->state == BLOCK_INACTIVE)
        return 0;
    if (builder_number(requested, "requested_size", MAX_SIZE_BYTES, block->size_bytes,
                       &block->requested_bytes, err) < 0 ||
        builder_record_stack(builder, value_member(origin, WORD_frames),
                             value_member(origin, WORD_cpp_frames), &stack, err) < 0)
        return -1;
    block->stack = stack;
    if (builder_name_number(value_member(members, WORD_gpumem_name), &name, err) < 0)
        return -1;
    if (name) {
        *map_at(&builder->dumped_names, block->address, 0) = name;
        builder->has_names = true;
    }
    return 0;
}

static int read_blocks(struct builder *builder, struct trace *trace,
                       const struct dumped_segment *segment, struct items blocks, struct error *err)
{
    struct dumped_block block = {.address = segment->address, .stream = segment->stream};

    if (trace->dumped_blocks.count + blocks.count > MAX_DUMPED_BLOCKS)
        return error_set(err, "there are more blocks than the limit of %d", MAX_DUMPED_BLOCKS);
    for (size_t i = 0; i < blocks.count; i++) {
        if (read_block(builder, builder_members(builder, blocks.values[i]), &block, err) < 0)
            return -1;
        VEC_PUSH(&trace->dumped_blocks, block);
        block.address += (uint64_t)block.size_bytes;
        if (builder_count_bytes(builder, block.size_bytes + larger(block.requested_bytes, 0), err) <
            0)
            return -1;
    }
    return 0;
}

static int read_segment(struct builder *builder, struct items members, struct error *err)
{
    const struct values *values = &builder->values;
    struct value address = value_member(members, WORD_address);
    struct value stream = value_member(members, WORD_stream);
    const char *type = value_string(values, value_member(members, WORD_segment_type));
    struct dumped_segment segment = {
        .address = (uint64_t)address.as,
        .stream = stream.type == VALUE_INTEGER ? (uint64_t)stream.as : 0,
        .is_large = !same_string(type, "small"),
        .is_expandable = value_member(members, WORD_is_expandable).as != 0,
    };
    struct trace *trace;
    int64_t device;
    uint32_t stack;

    if (builder_number(value_member(members, WORD_device), "device", INT32_MAX, 0, &device, err) <
            0 ||
        builder_number(value_member(members, WORD_total_size), "total_size", MAX_SIZE_BYTES,
                       NO_VALUE, &segment.size_bytes, err) < 0 ||
        builder_trace(builder, device, &trace, err) < 0 ||
        builder_pool(builder, trace, value_member(members, WORD_segment_pool_id), &segment.pool,
                     err) < 0 ||
        builder_record_stack(builder, value_member(members, WORD_frames), (struct value){0}, &stack,
                             err) < 0)
        return -1;
    if (address.type != VALUE_INTEGER || !known(segment.size_bytes))
        return error_set(err, "'address' or 'total_size' is missing");
    if (builder_count_bytes(builder, segment.size_bytes, err) < 0)
        return -1;
    segment.pool = larger(segment.pool, 0);
    segment.stack = stack;
    VEC_PUSH(&trace->segments, segment);
    return read_blocks(builder, trace, &segment,
                       value_items(values, value_member(members, WORD_blocks), VALUE_LIST), err);
}

/* An annotation names the thread's current device, which need not be one that holds memory. */
static void read_annotation(struct builder *builder, struct items members, struct source *source)
{
    struct snapshot *snapshot = builder->snapshot;
    struct value time = value_member(members, WORD_time_us);
    struct value device = value_member(members, WORD_device);
    const char *name = builder_text(builder, value_member(members, WORD_name));
    const char *stage = value_string(&builder->values, value_member(members, WORD_stage));
    struct trace *trace = snapshot->traces.items[0];

    if (time.type != VALUE_INTEGER || time.as < 0 || !name) {
        source->damaged_records++;
        return;
    }
    VEC_EACH (struct trace *, candidate, &snapshot->traces)
        if ((*candidate)->device == device.as)
            trace = *candidate;
    VEC_PUSH(&trace->annotations,
             (struct annotation){time.as, same_string(stage, "END"),
                                 intern_string(&snapshot->strings, name),
                                 device.type == VALUE_INTEGER ? device.as : NO_VALUE});
}

static void read_settings(struct builder *builder, const char *parent, struct items members)
{
    struct snapshot *snapshot = builder->snapshot;
    struct text key = {0}, text = {0};

    for (size_t i = 0;
         i + 1 < members.count && i < MAX_SETTINGS && snapshot->settings.count < MAX_SETTINGS;
         i += 2) {
        const char *name = value_string(&builder->values, members.values[i]);
        struct value value = members.values[i + 1];
        double real;
        text_clear(&key);
        text_clear(&text);
        text_printf(&key, "%.200s%s%.200s", parent ? parent : "", parent ? "." : "",
                    name ? name : "");
        memcpy(&real, &value.as, sizeof real);
        if (value.type == VALUE_DICT && !parent)
            read_settings(builder, key.bytes, value_items(&builder->values, value, VALUE_DICT));
        else if (value.type == VALUE_STRING)
            text_printf(&text, "%.4096s", value_string(&builder->values, value));
        else if (value.type == VALUE_BOOLEAN)
            text_puts(&text, value.as ? "True" : "False");
        else if (value.type == VALUE_INTEGER)
            text_printf(&text, "%" PRId64, value.as);
        else if (value.type == VALUE_REAL)
            text_printf(&text, "%.15g", real);
        if (value.type >= VALUE_BOOLEAN && value.type <= VALUE_STRING)
            VEC_PUSH(&snapshot->settings,
                     (struct setting){intern_string(&snapshot->strings, key.bytes),
                                      intern_string(&snapshot->strings, text_string(&text))});
    }
    text_release(&key);
    text_release(&text);
}

static int compare_settings(const void *left, const void *right)
{
    const struct setting *a = left, *b = right;

    return strcmp(a->key, b->key);
}

/* Taking a snapshot leaves a marker on every visible device, used or not. */
static void drop_unused_devices(struct snapshot *snapshot)
{
    size_t kept = 0;

    for (size_t i = 0; i < snapshot->traces.count; i++) {
        struct trace *trace = snapshot->traces.items[i];
        bool used = trace->segments.count || trace->blocks.count;
        VEC_EACH (const struct segment_event, event, &trace->segment_events)
            used |= event->action != ACTION_SNAPSHOT;
        if (used) {
            snapshot->traces.items[kept++] = trace;
        } else {
            trace_release(trace);
            free(trace);
        }
    }
    snapshot->traces.count = kept;
}

int builder_finish(struct builder *builder, struct value root, struct recording *out,
                   struct error *err)
{
    const struct values *values = &builder->values;
    struct snapshot *snapshot = builder->snapshot;
    struct items top = value_items(values, root, VALUE_DICT);
    struct value listed = root.type == VALUE_LIST ? root : value_member(top, WORD_segments);
    struct items segments = value_items(values, listed, VALUE_LIST);
    struct items notes =
        value_items(values, value_member(top, WORD_external_annotations), VALUE_LIST);

    if (listed.type != VALUE_LIST)
        return error_set(err, "there is no list of 'segments' at the top");
    for (size_t i = 0; i < segments.count; i++)
        if (read_segment(builder, builder_members(builder, segments.values[i]), err) < 0)
            return error_prefix(err, "segment %zu", i);
    drop_unused_devices(snapshot);
    if (!snapshot->traces.count)
        return error_not_recording(err, "the snapshot is empty, as the process had not used a GPU; "
                                        "dump it after some work on one");
    for (size_t i = 0; i < notes.count; i++) {
        read_annotation(builder, builder_members(builder, notes.values[i]), &out->source);
        if (builder_spend(builder, 0, err) < 0)
            return -1;
    }
    read_settings(builder, NULL,
                  value_items(values, value_member(top, WORD_allocator_settings), VALUE_DICT));
    struct items names = builder_members(builder, value_member(top, WORD_gpumem_names));
    read_settings(builder, NULL, value_items(values, value_member(names, WORD_job), VALUE_DICT));
    VEC_SORT(&snapshot->settings, compare_settings);
    if (value_items(values, value_member(top, WORD_host_segments), VALUE_LIST).count)
        source_add_note(&out->source, "its pinned host memory is not GPU memory and is left out");
    VEC_EACH (struct trace *, trace, &snapshot->traces)
        trace_finish(*trace);
    if (builder_names(builder, value_member(top, WORD_gpumem_names), &out->source, err) < 0)
        return -1;
    source_add_kind(&out->source, "snapshot");
    out->snapshot = snapshot;
    builder->snapshot = NULL;
    return 0;
}
