/* The call stacks of one process, each distinct frame and stack kept once and known by number. */
#ifndef MODEL_STACKS_H
#define MODEL_STACKS_H

#include "base/intern.h"

enum {
    STACK_EMPTY = 0, /* recorded without frames, or with none */
    STACK_MAX_DEPTH = 16384,
};

/* The strings are interned: equal ones are equal pointers. */
struct frame {
    const char *file; /* as written, so possibly with backslashes; "" or "??" for C++ */
    const char *function;
    int64_t line;
    const char *fx_node, *fx_op, *fx_trace; /* what torch.fx says of the operation; usually NULL */
};

struct stack {
    const uint32_t *frames; /* frame numbers, innermost first */
    size_t depth;
};

struct stacks {
    struct intern strings, frames, lists;
};

void stacks_init(struct stacks *stacks);
void stacks_release(struct stacks *stacks);

/* Copies the frame's strings. */
uint32_t stacks_add_frame(struct stacks *stacks, struct frame frame);
uint32_t stacks_add(struct stacks *stacks, const uint32_t *frames, size_t depth);

static inline size_t stacks_count(const struct stacks *stacks)
{
    return stacks->lists.entries.count;
}

static inline size_t stacks_frame_count(const struct stacks *stacks)
{
    return stacks->frames.entries.count;
}

static inline const struct frame *stacks_frame(const struct stacks *stacks, uint32_t number)
{
    return (const void *)stacks->frames.entries.items[number].bytes;
}

static inline struct stack stacks_get(const struct stacks *stacks, uint32_t number)
{
    const struct interned *list = &stacks->lists.entries.items[number];

    return (struct stack){(const void *)list->bytes, list->length / sizeof(uint32_t)};
}

#endif
