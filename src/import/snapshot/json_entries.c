#include "import/snapshot/json_entries.h"

#include <string.h>

#include "base/hash.h"

enum { MOST_LOOKAHEAD_BYTES = 32 << 10, MOST_DIGITS = 18 };

/* The window ends in a NUL, which stops every loop here. */
struct sweep {
    const unsigned char *at, *limit;
    struct values *values;
    struct json_memory *memory;
};

/* Also passes the spaces after it. */
static inline bool skip(struct sweep *sweep, unsigned char wanted)
{
    const unsigned char *at = sweep->at;

    if (*at != wanted)
        return false;
    do
        at++;
    while (*at == ' ' || *at == '\n');
    sweep->at = at;
    return true;
}

/* From its opening quote. A string is most often the one that the last entry had in its place. */
static inline bool read_string(struct sweep *sweep, uint32_t *remembered, struct value *string)
{
    const struct interned *last = &sweep->values->strings.entries.items[*remembered];
    const unsigned char *bytes = sweep->at + 1;
    size_t length = last->length;

    if (length >= (size_t)(sweep->limit - bytes) || bytes[length] != '"' ||
        memcmp(bytes, last->bytes, length) != 0) {
        length = strcspn((const char *)bytes, "\"\\");
        if (bytes[length] != '"')
            return false;
        *remembered = (uint32_t)value_new_string(sweep->values, bytes, length).as;
    }
    *string = (struct value){VALUE_STRING, 0, *remembered};
    sweep->at = bytes + length;
    return skip(sweep, '"');
}

static inline bool read_integer(struct sweep *sweep, struct value *integer)
{
    const unsigned char *first = sweep->at, *at = first;
    uint64_t number = 0;

    for (; *at >= '0' && *at <= '9'; at++)
        number = number * 10 + *at - '0';
    sweep->at = at;
    *integer = (struct value){VALUE_INTEGER, 0, (int64_t)number};
    return at > first && at - first <= MOST_DIGITS;
}

static bool read_pair(struct sweep *sweep, struct value *value)
{
    struct value pair[2];

    if (!skip(sweep, '[') || !read_integer(sweep, &pair[0]) || !skip(sweep, ',') ||
        !read_integer(sweep, &pair[1]) || !skip(sweep, ']'))
        return false;
    *value = value_new_filled(sweep->values, VALUE_LIST, (struct items){pair, COUNT_OF(pair)});
    return true;
}

/* If the text up to the first bracket was a whole list before, it is one now. */
static bool read_frames(struct sweep *sweep, struct value *stack)
{
    const unsigned char *end = memchr(sweep->at, ']', (size_t)(sweep->limit - sweep->at));
    const int64_t *seen = end ? map_find(&sweep->memory->stack_of_text,
                                         hash_bytes(0, sweep->at, (size_t)(end + 1 - sweep->at)))
                              : NULL;

    if (!seen)
        return false;
    *stack = (struct value){VALUE_STACK, 0, *seen};
    sweep->at = end;
    return skip(sweep, ']');
}

static inline bool read_value(struct sweep *sweep, struct value key, uint32_t *remembered,
                              struct value *value)
{
    if (*sweep->at == '"')
        return read_string(sweep, remembered, value);
    if (*sweep->at != '[')
        return read_integer(sweep, value);
    return value_is_word(key, WORD_pool_id)
               ? read_pair(sweep, value)
               : (value_is_word(key, WORD_frames) || value_is_word(key, WORD_cpp_frames)) &&
                     read_frames(sweep, value);
}

bool json_sweep_entry(struct stream *stream, struct values *values, struct json_memory *memory,
                      struct entry_fields *fields)
{
    stream_fill(stream, (size_t)smaller(memory->longest_bytes, MOST_LOOKAHEAD_BYTES));
    struct sweep sweep = {stream->cursor, stream->limit, values, memory};
    bool goes_on = skip(&sweep, '{');

    memset(fields->types, VALUE_NONE, sizeof fields->types);
    for (size_t place = 0; goes_on && place < REMEMBERED_STRINGS; place += 2) {
        struct value key, value;
        if (*sweep.at != '"' || !read_string(&sweep, &memory->strings[place], &key) ||
            !skip(&sweep, ':') || !read_value(&sweep, key, &memory->strings[place + 1], &value) ||
            !entry_fields_take(fields, key, value))
            return false;
        goes_on = skip(&sweep, ',');
    }
    while (*sweep.at == ' ' || *sweep.at == '\n')
        sweep.at++;
    if (goes_on || *sweep.at != '}' || sweep.at == stream->cursor)
        return false;
    memory->longest_bytes = larger(memory->longest_bytes, sweep.at + 1 - stream->cursor);
    stream->cursor = sweep.at + 1;
    return true;
}
