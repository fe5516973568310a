/* A snapshot as a pickle, protocols 2 to 5. This machine only builds data: an opcode that would
 * import or call anything is refused. */
#include <inttypes.h>
#include <string.h>

#include "import/snapshot/pickle_machine.h"
#include "import/snapshot/pickle_opcodes.h"

enum {
    MEMO_MAX_SKIP = 256, /* writers number the memo in order */
    SHORTEST_TELLING_BYTES = 160,
};

static inline int memoize(struct machine *machine, size_t index)
{
    if (!above_mark(machine) || index > machine->memo.count + MEMO_MAX_SKIP || index >= UINT32_MAX)
        return damaged(machine);
    struct value *value = VEC_LAST(&machine->stack), kept = *value;
    if (kept.type == VALUE_INTEGER || kept.type == VALUE_REAL) {
        kept = value_new_container(&machine->builder.values, VALUE_LIST);
        value_extend(&machine->builder.values, kept, (struct items){value, 1});
        kept.type = VALUE_BOXED;
    }
    while (machine->memo.count < index)
        VEC_PUSH(&machine->memo, 0);
    if (index == machine->memo.count) {
        VEC_PUSH(&machine->memo, memo_slot(kept));
    } else {
        machine->memo.items[index] = memo_slot(kept);
        pickle_forget_lists(machine);
    }
    value->memo = (uint32_t)index + 1;
    return 0;
}

static inline int recall(struct machine *machine, size_t index)
{
    if (index >= machine->memo.count)
        return damaged(machine);
    struct value value = memo_value(machine->memo.items[index], index);
    if (value.type != VALUE_STRING && value.type != VALUE_FRAME)
        return pickle_recall_rare(machine, value);
    VEC_PUSH(&machine->stack, value);
    return 0;
}

/* Pops `count` items, which stay readable until the next push. */
static inline struct items pop(struct machine *machine, size_t count)
{
    machine->stack.count -= count;
    return (struct items){count ? machine->stack.items + machine->stack.count : NULL, count};
}

static inline int on_last(struct machine *machine, size_t count,
                          int (*action)(struct machine *, struct items))
{
    return above_mark(machine) < count ? damaged(machine) : action(machine, pop(machine, count));
}

static inline int on_marked(struct machine *machine, int (*action)(struct machine *, struct items))
{
    if (!machine->mark_count)
        return damaged(machine);
    struct items items = pop(machine, above_mark(machine));
    machine->mark_count--;
    return action(machine, items);
}

static inline uint64_t little_endian(const unsigned char *bytes, size_t length)
{
    uint64_t number = 0;

    for (size_t i = 0; i < length; i++)
        number |= (uint64_t)bytes[i] << 8 * i;
    return number;
}

static int mark(struct machine *machine)
{
    if (machine->mark_count == MAX_NESTING)
        return too_deep(machine);
    machine->marks[++machine->mark_count] = machine->stack.count;
    return 0;
}

static int ends_early(struct machine *machine)
{
    machine->stream->cursor = machine->stream->limit;
    return error_set(machine->err, "the pickle ends early, so it was cut short while being written "
                                   "or copied");
}

static int read_string(struct machine *machine, uint64_t length)
{
    struct stream *stream = machine->stream;

    if (length > STREAM_MAX_LINE_BYTES)
        return error_set(machine->err, "a string is longer than the limit of %d MiB",
                         STREAM_MAX_LINE_BYTES >> 20);
    if (stream_fill(stream, length) < length)
        return ends_early(machine);
    push(machine, VALUE_STRING,
         value_new_string(&machine->builder.values, stream->cursor, length).as);
    stream->cursor += length;
    return 0;
}

/* Two's complement. Addresses from 2^63 take a ninth byte, and keep their bits. */
static inline int read_long(struct machine *machine, size_t length)
{
    struct stream *stream = machine->stream;

    if (length > (size_t)(stream->limit - stream->cursor) && stream_fill(stream, length) < length)
        return ends_early(machine);
    const unsigned char *bytes = stream->cursor;
    if (length > 9 || (length == 9 && bytes[8]))
        return error_set(machine->err, "a number does not fit in 64 bits");
    uint64_t number = little_endian(bytes, length < 8 ? length : 8);
    if (length && length < 8 && bytes[length - 1] >= 0x80)
        number |= UINT64_MAX << 8 * length;
    push(machine, VALUE_INTEGER, (int64_t)number);
    stream->cursor += length;
    return 0;
}

static int refuse(struct machine *machine, unsigned char opcode)
{
    machine->stream->cursor--;
    if (opcode && strchr(OPCODES_THAT_RUN_CODE, opcode))
        return error_set(
            machine->err,
            "the pickle imports or calls Python code (opcode 0x%02x), which a snapshot "
            "never does; nothing was run",
            opcode);
    return error_set(machine->err,
                     "the pickle is damaged or holds more than plain data (opcode 0x%02x)", opcode);
}

/* `argument` is the opcode's fixed argument, which the cursor has passed. */
static inline int execute(struct machine *machine, unsigned char opcode,
                          const unsigned char *argument)
{
    switch (opcode) {
    case OP_BINGET:
        return recall(machine, *argument);
    case OP_LONG_BINGET:
        return recall(machine, read_uint32(argument));
    case OP_MEMOIZE:
        return memoize(machine, machine->memo.count);
    case OP_BINPUT:
        return memoize(machine, *argument);
    case OP_LONG_BINPUT:
        return memoize(machine, read_uint32(argument));
    case OP_MARK:
        return mark(machine);
    case OP_SETITEM:
        return on_last(machine, 2, pickle_set_items);
    case OP_SETITEMS:
        return on_marked(machine, pickle_set_items);
    case OP_APPEND:
        return on_last(machine, 1, pickle_append);
    case OP_APPENDS:
        return on_marked(machine, pickle_append);
    case OP_EMPTY_TUPLE:
        return on_last(machine, 0, pickle_make_tuple);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return on_last(machine, (size_t)opcode - OP_TUPLE1 + 1, pickle_make_tuple);
    case OP_TUPLE:
        return on_marked(machine, pickle_make_tuple);
    case OP_SHORT_BINUNICODE:
    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINBYTES:
    case OP_BINUNICODE:
    case OP_BINSTRING:
    case OP_BINBYTES:
    case OP_BINUNICODE8:
        return read_string(machine, little_endian(argument, argument_bytes[opcode]));
    case OP_LONG1:
        return read_long(machine, *argument);
    case OP_EMPTY_DICT:
        return pickle_open_dict(machine);
    case OP_EMPTY_LIST:
        pickle_open_list(machine);
        return 0;
    case OP_BININT:
        push(machine, VALUE_INTEGER, (int32_t)read_uint32(argument));
        return 0;
    case OP_BININT1:
        push(machine, VALUE_INTEGER, *argument);
        return 0;
    case OP_BININT2:
        push(machine, VALUE_INTEGER, argument[0] | argument[1] << 8);
        return 0;
    case OP_BINFLOAT:
        push(machine, VALUE_REAL, (int64_t)__builtin_bswap64(little_endian(argument, 8)));
        return 0;
    case OP_NONE:
        push(machine, VALUE_NONE, 0);
        return 0;
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        push(machine, VALUE_BOOLEAN, opcode == OP_NEWTRUE);
        return 0;
    case OP_PROTO:
    case OP_FRAME:
        return 0;
    default:
        return refuse(machine, opcode);
    }
}

static int run(struct machine *machine)
{
    struct stream *stream = machine->stream;

    for (;;) {
        if (stream->limit - stream->cursor < LOOKAHEAD_BYTES &&
            stream_fill(stream, LOOKAHEAD_BYTES) <= argument_bytes[*stream->cursor])
            return ends_early(machine);
        const unsigned char *at = stream->cursor;
        stream->cursor += 1 + argument_bytes[*at];
        if (*at == OP_STOP)
            break;
        if (execute(machine, *at, at + 1) < 0)
            return -1;
    }
    if (machine->mark_count || machine->stack.count != 1)
        return damaged(machine);
    if (stream_fill(stream, 1) && *stream->cursor == OP_PROTO)
        return error_set(machine->err,
                         "another pickle follows, and a file holds only one snapshot");
    return 0;
}

static int read_pickle(struct stream *stream, const struct import_options *options,
                       struct recording *out, struct error *err)
{
    struct machine machine = {.stream = stream, .err = err};
    const char *head = (const char *)stream->cursor;
    size_t length = (size_t)(stream->limit - stream->cursor);
    bool is_snapshot = builder_sees_snapshot(head, length);

    if (!is_snapshot && !memmem(head, length, "segments", 8))
        return error_not_recording(err,
                                   "a pickle, but not a PyTorch memory snapshot; record one with "
                                   "torch.cuda.memory._dump_snapshot()");
    builder_init(&machine.builder, stream, options);
    int rc = run(&machine);
    VEC_RELEASE(&machine.memo);
    VEC_RELEASE(&machine.depths);
    pickle_forget_lists(&machine);
    if (rc < 0)
        error_prefix(err, "at byte %" PRId64, stream_offset(stream));
    else
        rc = builder_finish(&machine.builder, machine.stack.items[0], out, err);
    VEC_RELEASE(&machine.stack);
    builder_release(&machine.builder);
    if (rc == 0)
        return 0;
    builder_advise(err);
    /* Datasets have segments too. A file that ends this soon was cut before it could show more. */
    if (!is_snapshot && length >= SHORTEST_TELLING_BYTES)
        err->kind = ERROR_NOT_RECORDING;
    return -1;
}

static bool recognises(const char *head, size_t length)
{
    return length >= 2 && (unsigned char)head[0] == OP_PROTO && head[1] >= 2 && head[1] <= 5;
}

const struct importer snapshot_pickle_importer = {recognises, read_pickle};
