/* Nearly all of a snapshot is trace entries of one plain form: keys seen before, numbers, and lists
 * of frames seen before. These are read here in one sweep each, past the machine's stack. At
 * anything else the sweep gives up with nothing changed, and the machine reads that entry. */
#include <string.h>

#include "import/snapshot/pickle_machine.h"
#include "import/snapshot/pickle_opcodes.h"

enum { MOST_FRAMES = 256, MOST_MEMOS = 32, MOST_ENTRIES = 1000 };

struct sweep {
    const unsigned char *at, *last; /* from `last` on, an opcode may not be whole in the window */
    uint64_t *memo;                 /* with room for this entry's */
    size_t memo_count, memo_room;
};

static inline bool skip(struct sweep *sweep, unsigned char opcode)
{
    return *sweep->at == opcode && (sweep->at++, true);
}

static inline bool memoize(struct sweep *sweep, struct value value)
{
    if (sweep->memo_count == sweep->memo_room || !skip(sweep, OP_MEMOIZE))
        return false;
    sweep->memo[sweep->memo_count++] = memo_slot(value);
    return true;
}

/* VALUE_NONE if no opcode here recalls anything. */
static inline struct value recall(struct sweep *sweep)
{
    size_t index = SIZE_MAX;

    if (*sweep->at == OP_LONG_BINGET) {
        index = read_uint32(sweep->at + 1);
        sweep->at += 5;
    } else if (*sweep->at == OP_BINGET) {
        index = sweep->at[1];
        sweep->at += 2;
    }
    return index < sweep->memo_count ? memo_value(sweep->memo[index], index) : (struct value){0};
}

static inline bool read_frames(struct sweep *sweep, struct stacks *stacks, struct value *stack)
{
    uint32_t frames[MOST_FRAMES];
    size_t depth = 0;

    *stack = (struct value){VALUE_STACK, 0, STACK_EMPTY};
    if (!memoize(sweep, *stack))
        return false;
    if (!skip(sweep, OP_MARK))
        return true;
    while (!skip(sweep, OP_APPENDS)) {
        struct value frame = recall(sweep);
        if (frame.type != VALUE_FRAME || depth == MOST_FRAMES || sweep->at >= sweep->last)
            return false;
        frames[depth++] = (uint32_t)frame.as;
    }
    stack->as = stacks_add(stacks, frames, depth);
    sweep->memo[sweep->memo_count - 1] = memo_slot(*stack);
    return true;
}

static inline bool read_string(struct sweep *sweep, struct values *values, struct value *string)
{
    const unsigned char *bytes = sweep->at + 2;
    size_t length = sweep->at[1];

    if (length >= (size_t)(sweep->last - sweep->at))
        return false;
    sweep->at = bytes + length;
    if (length == strlen("N/A") && memcmp(bytes, "N/A", length) == 0) /* written anew each time */
        *string = (struct value){VALUE_STRING, 0, WORD_NOT_APPLICABLE};
    else
        *string = value_new_string(values, bytes, length);
    return memoize(sweep, *string);
}

/* A small number, or a pool id made of two. */
static inline bool read_small(struct sweep *sweep, struct values *values, struct value *value)
{
    const unsigned char *at = sweep->at;

    *value = (struct value){VALUE_INTEGER, 0, at[1]};
    sweep->at += 2;
    if (at[2] != OP_BININT1 || at[4] != OP_TUPLE2)
        return true;
    const struct value pair[] = {*value, {VALUE_INTEGER, 0, at[3]}};
    *value = value_new_filled(values, VALUE_LIST, (struct items){pair, COUNT_OF(pair)});
    sweep->at += 3;
    return memoize(sweep, *value);
}

static inline bool read_value(struct sweep *sweep, struct builder *builder, struct value key,
                              struct value *value)
{
    const unsigned char *at = sweep->at;

    if (*at == OP_LONG_BINGET || *at == OP_BINGET) {
        *value = recall(sweep);
        return value->type == VALUE_STRING || value->type == VALUE_STACK ||
               value->type == VALUE_PAIR;
    }
    if (*at == OP_LONG1 && at[1] >= 1 && at[1] <= 7) {
        int unused_bits = 64 - 8 * at[1];
        uint64_t bits = (read_uint32(at + 2) | (uint64_t)read_uint32(at + 6) << 32) << unused_bits;
        *value = (struct value){VALUE_INTEGER, 0, (int64_t)bits >> unused_bits};
        sweep->at += 2 + at[1];
        return true;
    }
    if (*at == OP_BININT || *at == OP_BININT2) {
        int32_t number = *at == OP_BININT ? (int32_t)read_uint32(at + 1) : at[1] | at[2] << 8;
        *value = (struct value){VALUE_INTEGER, 0, number};
        sweep->at += 1 + argument_bytes[*at];
        return true;
    }
    if (*at == OP_BININT1)
        return read_small(sweep, &builder->values, value);
    if (*at == OP_SHORT_BINUNICODE)
        return read_string(sweep, &builder->values, value);
    return key.as == WORD_frames && skip(sweep, OP_EMPTY_LIST) &&
           read_frames(sweep, &builder->snapshot->stacks, value);
}

static inline bool read_entry(struct sweep *sweep, struct builder *builder, struct value entry,
                              struct entry_fields *fields)
{
    if (sweep->at >= sweep->last || !memoize(sweep, entry) || !skip(sweep, OP_MARK))
        return false;
    do {
        struct value key = recall(sweep), value;
        if (key.type != VALUE_STRING || sweep->at >= sweep->last ||
            !read_value(sweep, builder, key, &value) || sweep->at >= sweep->last ||
            !entry_fields_take(fields, key, value))
            return false;
    } while (!skip(sweep, OP_SETITEMS));
    return true;
}

int pickle_sweep_entries(struct machine *machine)
{
    struct stream *stream = machine->stream;
    struct sweep sweep = {.at = stream->cursor, .last = stream->limit - LOOKAHEAD_BYTES};
    struct entry_fields fields = {0};
    int count = 0;

    if (stream->limit - stream->cursor <= LOOKAHEAD_BYTES || machine->mark_count == MAX_NESTING)
        return 0;
    do {
        struct value entry = {VALUE_ENTRY, 0, entry_number(machine->trace)};
        memset(fields.types, VALUE_NONE, sizeof fields.types);
        sweep.memo_count = machine->memo.count;
        sweep.memo_room = sweep.memo_count + MOST_MEMOS;
        VEC_RESERVE(&machine->memo, sweep.memo_room);
        sweep.memo = machine->memo.items;
        if (sweep.memo_room >= UINT32_MAX || !read_entry(&sweep, &machine->builder, entry, &fields))
            break;
        machine->memo.count = sweep.memo_count;
        stream->cursor = sweep.at;
        VEC_PUSH(&machine->stack, entry);
        if (builder_fields(&machine->builder, machine->trace, &fields, machine->err) < 0)
            return -1;
    } while (++count < MOST_ENTRIES && under_mark(machine).type == VALUE_TRACE &&
             skip(&sweep, OP_EMPTY_DICT));
    return count;
}
