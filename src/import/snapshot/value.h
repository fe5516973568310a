/* Python's data, as the pickle and JSON readers both produce it.
 *
 * The bulk of a snapshot never becomes a tree: a reader turns each frame list into a stack number
 * and hands each trace entry to the builder at once. Only the small rest (segments, annotations,
 * settings) is kept in containers until the end. */
#ifndef IMPORT_SNAPSHOT_VALUE_H
#define IMPORT_SNAPSHOT_VALUE_H

#include "base/intern.h"
#include "model/trace.h"

enum value_type {
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,   /* the bits of a double */
    VALUE_STRING, /* the number of an interned string */
    VALUE_PAIR,   /* the number of two interned integers: a pool id */
    VALUE_LIST,   /* a container's number */
    VALUE_DICT,   /* likewise; keys and values alternate */
    VALUE_FRAME,  /* a frame's number */
    VALUE_STACK,  /* a stack's number */
    VALUE_TRACES, /* `device_traces`, already consumed */
    VALUE_READERS_OWN
};

struct value {
    uint32_t type;
    uint32_t memo; /* for the pickle reader: its slot there, plus 1 */
    int64_t as;
};

/* These strings are interned first, so a string's number says which word it is. The actions come
 * first, as in enum action. */
/* clang-format off */
#define SNAPSHOT_WORDS(WORD) \
    WORD(action) WORD(addr) WORD(size) WORD(stream) WORD(time_us) WORD(frames) WORD(cpp_frames) \
    WORD(pool_id) WORD(gpumem_name) WORD(device_free) WORD(filename) WORD(line) WORD(name) \
    WORD(gpumem_names) WORD(version) WORD(modules) WORD(names) WORD(lines) WORD(fx_node_name) \
    WORD(segments) WORD(device_traces) WORD(allocator_settings) WORD(external_annotations) \
    WORD(device) WORD(address) WORD(total_size) WORD(segment_type) WORD(segment_pool_id) \
    WORD(is_expandable) WORD(blocks) WORD(state) WORD(requested_size) WORD(history) \
    WORD(real_size) WORD(stage) WORD(host_segments) WORD(host_traces) \
    WORD(fx_node_op) WORD(fx_original_trace) WORD(job)
/* clang-format on */

#define WORD_NUMBER(word) WORD_##word,
enum word {
    LAST_ACTION_WORD = ACTION_OTHER - 1,
    SNAPSHOT_WORDS(WORD_NUMBER) WORD_EMPTY,
    WORD_NOT_APPLICABLE
};

struct items {
    const struct value *values;
    size_t count;
};

typedef VEC(struct value) value_list;

struct values {
    struct intern strings, pairs;
    VEC(value_list) containers;
};

void values_init(struct values *values);
void values_release(struct values *values);

struct value value_new_string(struct values *values, const void *bytes, size_t length);
struct value value_new_container(struct values *values, enum value_type type);
/* A container that takes no more items, or a pair if they are two integers. */
struct value value_new_filled(struct values *values, enum value_type type, struct items items);
void value_extend(struct values *values, struct value container, struct items items);

/* Valid until that container is extended; empty for anything but a container of that type. */
struct items value_items(const struct values *values, struct value value, enum value_type type);
/* NULL unless it is a string. */
const char *value_string(const struct values *values, struct value value);
/* From a pair, or a list of two integers. */
bool value_pair(const struct values *values, struct value value, struct pool_id *pair);
/* VALUE_NONE if the key is absent. */
struct value value_member(struct items members, enum word key);

static inline bool value_is_word(struct value value, enum word word)
{
    return value.type == VALUE_STRING && value.as == word;
}

#endif
