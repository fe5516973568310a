/* Nearly all of a snapshot is trace entries of one plain form: keys seen before, numbers, and lists
 * of frames seen before. These are read here in one sweep each, past the machine's stack. At
 * anything else the sweep gives up with nothing changed, and the machine reads that entry.
 *
 * Up to its frames, an entry mostly has the very bytes of an earlier one, but for its numbers. So
 * that opening is remembered, and known again by one comparison. */
#include <limits.h>
#include <string.h>

#include "import/snapshot/pickle_machine.h"
#include "import/snapshot/pickle_opcodes.h"

enum { MOST_FRAMES = 256, MOST_MEMOS = 32, MOST_ENTRIES = 1000 };
enum { OPENING_WORDS = 12, MOST_OPENINGS = 16, MOST_PARTS = 6 };

/* Where a number's bytes lie, and how it is widened. */
struct number {
    uint8_t offset, field, unused_bits;
    bool is_signed;
};

struct opening {
    uint64_t bytes[OPENING_WORDS];
    uint64_t mask[OPENING_WORDS]; /* hides the numbers, and what follows */
    size_t length, number_count, memo_count;
    struct entry_fields fields;
    struct number numbers[MOST_PARTS];
    size_t blank_offset; /* of the memo's index of an "N/A", which a copied entry recalls; else 0 */
    uint64_t memo[MOST_PARTS]; /* what it memoizes after the entry itself */
};

struct sweep {
    const unsigned char *at, *last; /* from `last` on, an opcode may not be whole in the window */
    uint64_t *memo;                 /* with room for this entry's */
    size_t memo_count, memo_room;
    struct opening *openings; /* they hold for one call only, as the machine may change the memo */
    size_t opening_count;
    struct known_lists *known;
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

void pickle_forget_lists(struct machine *machine)
{
    intern_release(&machine->known.texts);
    VEC_RELEASE(&machine->known.lists);
    machine->known.last = 0;
}

/* These two read from just after a MARK to past the APPENDS, and make it the last known list. */
static inline bool read_expected_list(struct sweep *sweep)
{
    struct known_lists *known = sweep->known;

    if (!known->lists.count)
        return false;
    uint32_t next = known->lists.items[known->last].next;
    const struct interned *text = &known->texts.entries.items[next];
    if (text->length > sweep->last - sweep->at || memcmp(sweep->at, text->bytes, text->length) != 0)
        return false;
    sweep->at += text->length;
    known->last = next;
    return true;
}

static inline bool read_list(struct sweep *sweep, struct stacks *stacks)
{
    struct known_lists *known = sweep->known;
    const unsigned char *start = sweep->at;
    uint32_t frames[MOST_FRAMES];
    size_t depth = 0;

    while (!skip(sweep, OP_APPENDS)) {
        struct value frame = recall(sweep);
        if (frame.type != VALUE_FRAME || depth == MOST_FRAMES || sweep->at >= sweep->last)
            return false;
        frames[depth++] = (uint32_t)frame.as;
    }
    uint32_t number = intern_bytes(&known->texts, start, (size_t)(sweep->at - start));
    if (number == known->lists.count)
        VEC_PUSH(&known->lists, (struct known_list){stacks_add(stacks, frames, depth), number});
    known->lists.items[known->last].next = number;
    known->last = number;
    return true;
}

static inline bool read_frames(struct sweep *sweep, struct stacks *stacks, struct value *stack)
{
    *stack = (struct value){VALUE_STACK, 0, STACK_EMPTY};
    if (!memoize(sweep, *stack))
        return false;
    if (!skip(sweep, OP_MARK))
        return true;
    if (!read_expected_list(sweep) && !read_list(sweep, stacks))
        return false;
    stack->as = sweep->known->lists.items[sweep->known->last].stack;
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
    *string = value_new_string(values, bytes, length);
    return memoize(sweep, *string);
}

static inline int64_t number_at(const unsigned char *start, struct number number)
{
    const unsigned char *at = start + number.offset;
    uint64_t bits = (read_uint32(at) | (uint64_t)read_uint32(at + 4) << 32) << number.unused_bits;

    return number.is_signed ? (int64_t)bits >> number.unused_bits
                            : (int64_t)(bits >> number.unused_bits);
}

/* Of the integer whose opcode is at `at`; its offset is 0 if there is none. */
static inline struct number number_form(const unsigned char *at)
{
    if (*at == OP_LONG1 && at[1] >= 1 && at[1] <= 7)
        return (struct number){2, 0, (uint8_t)(64 - 8 * at[1]), true};
    if (*at == OP_BININT || *at == OP_BININT2 || *at == OP_BININT1)
        return (struct number){1, 0, (uint8_t)(64 - 8 * argument_bytes[*at]), *at == OP_BININT};
    return (struct number){0};
}

static inline bool read_value(struct sweep *sweep, struct builder *builder, struct value key,
                              struct value *value)
{
    const unsigned char *at = sweep->at;

    if (*at == OP_LONG_BINGET || *at == OP_BINGET) {
        *value = recall(sweep);
        return value->type == VALUE_STACK || value->type == VALUE_STRING ||
               value->type == VALUE_PAIR;
    }
    if (skip(sweep, OP_EMPTY_LIST))
        return key.as == WORD_frames && read_frames(sweep, &builder->snapshot->stacks, value);
    if (*at == OP_SHORT_BINUNICODE)
        return read_string(sweep, &builder->values, value);
    if (*at == OP_BININT1 && at[2] == OP_BININT1 && at[4] == OP_TUPLE2) { /* a pool id */
        const struct value pair[] = {{VALUE_INTEGER, 0, at[1]}, {VALUE_INTEGER, 0, at[3]}};
        *value = value_new_filled(&builder->values, VALUE_LIST, (struct items){pair, 2});
        sweep->at += 5;
        return memoize(sweep, *value);
    }
    struct number number = number_form(at);
    *value = (struct value){VALUE_INTEGER, 0, number_at(at, number)};
    sweep->at += number.offset + 8 - number.unused_bits / 8;
    return number.offset;
}

/* Extends the opening that began at `start` by the member just read, whose value began at `at`.
 * False if it cannot hold that. */
static bool extend(struct opening *opening, const unsigned char *start, const unsigned char *at,
                   const unsigned char *end, bool is_memoized, struct value key, struct value value)
{
    size_t length = (size_t)(end - start);
    unsigned char *mask = (unsigned char *)opening->mask;
    bool is_repeated = entry_has_field(key) && opening->fields.types[key.as - WORD_action];

    if (value.type == VALUE_STACK || is_repeated || length > sizeof opening->bytes ||
        opening->number_count == MOST_PARTS || opening->memo_count == MOST_PARTS)
        return false;
    memcpy(opening->bytes, start, length);
    memset(mask + opening->length, UCHAR_MAX, length - opening->length);
    opening->length = length;
    entry_fields_take(&opening->fields, key, value);
    if (is_memoized)
        opening->memo[opening->memo_count++] = memo_slot(value);
    if (*at == OP_LONG_BINGET && !entry_has_field(key) &&
        value_is_word(value, WORD_NOT_APPLICABLE) && !opening->blank_offset) {
        opening->blank_offset = (size_t)(at + 1 - start);
        memset(mask + opening->blank_offset, 0, sizeof(uint32_t));
    } else if (value.type == VALUE_INTEGER) {
        struct number number = number_form(at);
        number.offset += (uint8_t)(at - start);
        number.field = (uint8_t)(key.as - WORD_action);
        memset(mask + number.offset, 0, length - number.offset);
        opening->numbers[opening->number_count++] = number;
    }
    return true;
}

static inline bool differs(const struct opening *opening, const unsigned char *at, int words)
{
    uint64_t difference = 0, word;

    for (int i = 0; i < words; i++) {
        memcpy(&word, at + i * sizeof word, sizeof word);
        difference |= (word ^ opening->bytes[i]) & opening->mask[i];
    }
    return difference;
}

static inline bool read_known_opening(struct sweep *sweep, struct entry_fields *fields)
{
    const unsigned char *start = sweep->at;
    const struct opening *opening = sweep->openings, *end = opening + sweep->opening_count;

    while (opening < end && (differs(opening, start, 1) || differs(opening, start, OPENING_WORDS)))
        opening++; /* the first word holds the action, which tells most apart */
    if (opening == end)
        return false;
    if (opening->blank_offset) {
        size_t index = read_uint32(start + opening->blank_offset);
        if (index >= sweep->memo_count ||
            !value_is_word(memo_value(sweep->memo[index], index), WORD_NOT_APPLICABLE))
            return false;
    }
    *fields = opening->fields;
    for (size_t i = 0; i < opening->number_count; i++)
        fields->as[opening->numbers[i].field] = number_at(start, opening->numbers[i]);
    memcpy(sweep->memo + sweep->memo_count, opening->memo, sizeof opening->memo);
    sweep->memo_count += opening->memo_count;
    sweep->at += opening->length;
    return true;
}

static inline bool read_entry(struct sweep *sweep, struct builder *builder, struct value entry,
                              struct entry_fields *fields)
{
    struct opening *learning = NULL;

    if (sweep->last - sweep->at < (ptrdiff_t)sizeof learning->bytes || !memoize(sweep, entry) ||
        !skip(sweep, OP_MARK))
        return false;
    const unsigned char *start = sweep->at;
    if (!read_known_opening(sweep, fields)) {
        *fields = (struct entry_fields){0};
        if (sweep->opening_count < MOST_OPENINGS)
            *(learning = &sweep->openings[sweep->opening_count]) = (struct opening){0};
    }
    for (bool is_first = true; !skip(sweep, OP_SETITEMS); is_first = false) {
        struct value key = recall(sweep), value;
        const unsigned char *at = sweep->at;
        size_t memo_count = sweep->memo_count;
        if (key.type != VALUE_STRING || at >= sweep->last ||
            !read_value(sweep, builder, key, &value) || sweep->at >= sweep->last ||
            !entry_fields_take(fields, key, value))
            return false;
        if (learning &&
            !extend(learning, start, at, sweep->at, sweep->memo_count > memo_count, key, value))
            learning = NULL;
        sweep->opening_count += learning && is_first;
    }
    return true;
}

int pickle_sweep_entries(struct machine *machine)
{
    struct stream *stream = machine->stream;
    struct opening openings[MOST_OPENINGS];
    struct sweep sweep = {.at = stream->cursor,
                          .last = stream->limit - LOOKAHEAD_BYTES,
                          .openings = openings,
                          .known = &machine->known};
    struct entry_fields fields = {0};
    int count = 0;

    if (stream->limit - stream->cursor <= LOOKAHEAD_BYTES || machine->mark_count == MAX_NESTING)
        return 0;
    do {
        struct value entry = {VALUE_ENTRY, 0, entry_number(machine->trace)};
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
