/* The state of the pickle reader: a stack of values with marks in it, and the memo. */
#ifndef IMPORT_SNAPSHOT_PICKLE_MACHINE_H
#define IMPORT_SNAPSHOT_PICKLE_MACHINE_H

#include "import/snapshot/builder.h"

enum {
    VALUE_TRACE = VALUE_READERS_OWN, /* one device's list; `as` is the device */
    VALUE_ENTRY,      /* consumed; `as` is its event times the device limit, plus its device */
    VALUE_OPEN_ENTRY, /* not filled yet; `as` is the device */
    VALUE_OPEN_FRAME,
    VALUE_BOXED, /* only in the memo: a number, as the one item of a container */
};

enum { MEMO_TYPE_BITS = 4, MAX_NESTING = 200 };
enum { LOOKAHEAD_BYTES = 16 }; /* an opcode and its fixed argument */

_Static_assert(VALUE_BOXED < 1 << MEMO_TYPE_BITS, "a memo slot must hold any type");

struct known_list {
    uint32_t stack, next;
};

/* The lists of frames that were swept, as written. Each step writes the same ones in the same
 * order, so the next is tried first as the one that followed the last before. */
struct known_lists {
    struct intern texts;
    VEC(struct known_list) lists; /* by the texts' numbers */
    uint32_t last;
};

struct machine {
    struct builder builder;
    struct stream *stream;
    value_list stack;
    size_t marks[MAX_NESTING + 1]; /* marks[0] is the floor of the stack */
    size_t mark_count;
    VEC(uint8_t) depths; /* of the containers, by their numbers; 0 or absent for a flat one */
    VEC(uint64_t) memo;  /* `as`, then the type in the low bits */
    struct trace *trace; /* the last one used */
    int64_t devices;
    struct known_lists known;
    struct error *err;
};

static inline int damaged(struct machine *machine)
{
    return error_set(machine->err, "the pickle is damaged");
}

static inline int too_deep(struct machine *machine)
{
    return error_set(machine->err, "the pickle is nested more than %d deep", MAX_NESTING);
}

static inline void push(struct machine *machine, uint32_t type, int64_t as)
{
    VEC_PUSH(&machine->stack, (struct value){type, 0, as});
}

static inline size_t above_mark(const struct machine *machine)
{
    return machine->stack.count - machine->marks[machine->mark_count];
}

static inline struct value top(const struct machine *machine)
{
    return above_mark(machine) ? *VEC_LAST(&machine->stack) : (struct value){0};
}

/* The container that the items above the innermost mark are meant for. */
static inline struct value under_mark(const struct machine *machine)
{
    size_t mark = machine->marks[machine->mark_count];

    return mark ? machine->stack.items[mark - 1] : (struct value){0};
}

static inline uint64_t memo_slot(struct value value)
{
    return (uint64_t)value.as << MEMO_TYPE_BITS | value.type;
}

static inline struct value memo_value(uint64_t slot, size_t index)
{
    return (struct value){slot % (1 << MEMO_TYPE_BITS), (uint32_t)index + 1,
                          (int64_t)(slot >> MEMO_TYPE_BITS)};
}

static inline void become(struct machine *machine, struct value *value, uint32_t type, int64_t as)
{
    value->type = type;
    value->as = as;
    if (value->memo)
        machine->memo.items[value->memo - 1] = memo_slot(*value);
}

/* pickle_containers.c. Those that take items work on the container now on top of the stack. */
/* Pushes a value from the memo that is neither a string nor a frame. */
int pickle_recall_rare(struct machine *machine, struct value value);
void pickle_open_list(struct machine *machine);
int pickle_open_dict(struct machine *machine);
int pickle_set_items(struct machine *machine, struct items items);
int pickle_append(struct machine *machine, struct items items);
int pickle_make_tuple(struct machine *machine, struct items items);

/* pickle_entries.c. With the cursor just past an EMPTY_DICT that begins an entry of the machine's
 * trace, reads and pushes whole entries for as long as they are plain. Returns how many, or -1. */
int pickle_sweep_entries(struct machine *machine);

/* Due at the end, and whenever a slot of the memo is given another value. */
void pickle_forget_lists(struct machine *machine);

static inline int64_t entry_number(const struct trace *trace)
{
    return trace->event_count * SNAPSHOT_MAX_DEVICES + trace->device;
}

#endif
