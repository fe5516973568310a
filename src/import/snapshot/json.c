/* A snapshot saved as JSON. Most of such a file is the same few frame lists over and over, so each
 * distinct list is parsed once, by cJSON, and then known by the hash of its text. */
#include <cJSON.h>
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "import/json_scan.h"
#include "import/snapshot/json_entries.h"

struct reader {
    struct builder builder;
    struct json_scan scan;
    struct json_memory memory;
    value_list members;         /* of the trace entry being read */
    struct entry_fields fields; /* likewise */
    struct text string;
    struct error *err;
    bool failed; /* `err` says why, and the scan is stopped */
};

static void stop(struct reader *reader)
{
    reader->failed = !reader->scan.fault || reader->failed;
    json_fail(&reader->scan, "");
}

static const char *text_of(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

static uint32_t parse_frame(struct reader *reader, const cJSON *object)
{
    const cJSON *line = cJSON_GetObjectItemCaseSensitive(object, "line");
    bool has_line = cJSON_IsNumber(line) && line->valuedouble > 0 && line->valuedouble < 1e15;
    struct frame frame = {
        .file = text_of(object, "filename"),
        .function = text_of(object, "name"),
        .line = has_line ? (int64_t)line->valuedouble : 0,
        .fx_node = text_of(object, "fx_node_name"),
        .fx_op = text_of(object, "fx_node_op"),
        .fx_trace = text_of(object, "fx_original_trace"),
    };

    return stacks_add_frame(&reader->builder.snapshot->stacks, frame);
}

static uint32_t parse_frames(struct reader *reader, struct json_span raw)
{
    cJSON *list = cJSON_ParseWithLength(raw.bytes, raw.length);
    const cJSON *object;
    value_list frames = {0};
    uint32_t stack = STACK_EMPTY;

    cJSON_ArrayForEach (object, list) {
        struct value frame = {cJSON_IsObject(object) ? VALUE_FRAME : VALUE_NONE, 0,
                              parse_frame(reader, object)};
        VEC_PUSH(&frames, frame);
    }
    if (!list)
        json_fail(&reader->scan, "the list of frames that ends here is damaged");
    else if (builder_stack(&reader->builder, STACK_EMPTY,
                           (struct items){frames.items, frames.count}, &stack, reader->err) < 0)
        stop(reader);
    VEC_RELEASE(&frames);
    cJSON_Delete(list);
    return stack;
}

static struct value read_frames(struct reader *reader)
{
    struct json_span raw = json_raw(&reader->scan);
    int64_t *stack =
        map_at(&reader->memory.stack_of_text, hash_bytes(0, raw.bytes, raw.length), -1);

    if (*stack < 0)
        *stack = parse_frames(reader, raw);
    return (struct value){VALUE_STACK, 0, *stack};
}

static struct value read_scalar(struct reader *reader)
{
    struct json_span raw = json_raw(&reader->scan);
    struct value value = {VALUE_INTEGER, 0, 0};

    if (json_string(raw, &reader->string))
        return value_new_string(&reader->builder.values, reader->string.bytes,
                                reader->string.length);
    if (json_number(raw, 0, &value.as) && !memchr(raw.bytes, '.', raw.length) &&
        !memchr(raw.bytes, 'e', raw.length))
        return value;
    if (json_is(raw, "true") || json_is(raw, "false"))
        return (struct value){VALUE_BOOLEAN, 0, raw.bytes[0] == 't'};
    if (json_is(raw, "null"))
        return (struct value){0};
    char *end;
    double real = strtod(raw.bytes, &end);
    if (end != raw.bytes + raw.length)
        json_fail(&reader->scan, "the word that ends here is no JSON value");
    if (real > -0x1p53 && real < 0x1p53 && real == (double)(int64_t)real)
        return (struct value){VALUE_INTEGER, 0, (int64_t)real}; /* as tools with doubles write it */
    value.type = VALUE_REAL;
    memcpy(&value.as, &real, sizeof real);
    return value;
}

static struct value read_value(struct reader *reader, struct value key);

static void read_members(struct reader *reader, value_list *members)
{
    struct json_span name;

    json_open(&reader->scan, '{');
    while (json_member(&reader->scan, &name)) {
        struct value key = value_new_string(&reader->builder.values, name.bytes, name.length);
        struct value value = read_value(reader, key);
        VEC_PUSH(members, key);
        VEC_PUSH(members, value);
    }
}

static int read_entry(struct reader *reader, struct trace *trace)
{
    struct builder *builder = &reader->builder;
    value_list *members = &reader->members;

    if (json_peek(&reader->scan) &&
        json_sweep_entry(reader->scan.stream, &builder->values, &reader->memory, &reader->fields))
        return builder_fields(builder, trace, &reader->fields, reader->err);
    members->count = 0;
    read_members(reader, members);
    return reader->scan.fault
               ? -1
               : builder_entry(builder, trace, (struct items){members->items, members->count},
                               reader->err);
}

static struct value read_traces(struct reader *reader)
{
    struct json_scan *scan = &reader->scan;

    json_open(scan, '[');
    for (int64_t device = 0; json_element(scan); device++) {
        struct trace *trace = NULL;
        json_open(scan, '[');
        while (json_element(scan))
            if ((!trace && builder_trace(&reader->builder, device, &trace, reader->err) < 0) ||
                read_entry(reader, trace) < 0)
                stop(reader);
    }
    return (struct value){VALUE_TRACES, 0, 0};
}

static struct value read_container(struct reader *reader, char bracket)
{
    value_list items = {0};

    if (bracket == '{') {
        read_members(reader, &items);
    } else {
        for (json_open(&reader->scan, '['); json_element(&reader->scan);) {
            struct value item = read_value(reader, (struct value){0});
            VEC_PUSH(&items, item);
        }
    }
    struct value value =
        value_new_filled(&reader->builder.values, bracket == '{' ? VALUE_DICT : VALUE_LIST,
                         (struct items){items.items, items.count});
    VEC_RELEASE(&items);
    return value;
}

static struct value read_value(struct reader *reader, struct value key)
{
    char first = json_peek(&reader->scan);

    if (first == '[' && (value_is_word(key, WORD_frames) || value_is_word(key, WORD_cpp_frames)))
        return read_frames(reader);
    if (reader->scan.depth == 1 && value_is_word(key, WORD_device_traces))
        return read_traces(reader);
    if (reader->scan.depth == 1 && value_is_word(key, WORD_host_traces)) {
        json_skip(&reader->scan);
        return (struct value){0};
    }
    return first == '[' || first == '{' ? read_container(reader, first) : read_scalar(reader);
}

static int read_json(struct stream *stream, const struct import_options *options,
                     struct recording *out, struct error *err)
{
    struct reader reader = {.scan = {.stream = stream}, .err = err};
    int rc;

    builder_init(&reader.builder, stream, options);
    struct value root = read_value(&reader, (struct value){0});
    if (json_peek(&reader.scan))
        json_fail(&reader.scan, "more follows the snapshot, and a file holds only one");
    if (reader.failed)
        rc = error_prefix(err, "at byte %" PRId64, reader.scan.fault_offset);
    else if ((rc = json_check(&reader.scan, err)) == 0)
        rc = builder_finish(&reader.builder, root, out, err);
    builder_release(&reader.builder);
    map_release(&reader.memory.stack_of_text);
    VEC_RELEASE(&reader.members);
    text_release(&reader.string);
    return rc < 0 ? builder_advise(err) : 0;
}

static const char *after_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool recognises(const char *head, size_t length)
{
    const char *first = after_spaces(head);

    if (*first == '[')
        first = after_spaces(first + 1);
    if (*first != '{' || strstr(head, "\"traceEvents\""))
        return false;
    const char *key = after_spaces(first + 1);
    if (starts_with(key, "\"segments\"")) { /* subtitles and datasets have segments too */
        const char *item = key + 10 + strspn(key + 10, ":[ \t\r\n");
        if (!*item)
            return true;
    }
    return builder_sees_snapshot(head, length);
}

const struct importer snapshot_json_importer = {recognises, read_json};
