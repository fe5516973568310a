#include "model/stacks.h"

#include <string.h>

#include "base/secrets.h"

void stacks_init(struct stacks *stacks)
{
    *stacks = (struct stacks){0};
    stacks_add(stacks, NULL, 0);
}

void stacks_release(struct stacks *stacks)
{
    intern_release(&stacks->strings);
    intern_release(&stacks->frames);
    intern_release(&stacks->lists);
}

uint32_t stacks_add_frame(struct stacks *stacks, struct frame frame)
{
    frame.file = intern_string(&stacks->strings, frame.file ? frame.file : "");
    frame.function = intern_string(&stacks->strings, frame.function ? frame.function : "");
    frame.fx_node = intern_string(&stacks->strings, frame.fx_node);
    frame.fx_op = intern_string(&stacks->strings, frame.fx_op);
    if (frame.fx_trace) { /* it quotes lines of source code */
        char *masked = xcalloc(SECRETS_ROOM(strlen(frame.fx_trace)), 1);
        secrets_mask_source(frame.fx_trace, masked);
        frame.fx_trace = intern_string(&stacks->strings, masked);
        free(masked);
    }
    return intern_bytes(&stacks->frames, &frame, sizeof frame);
}

uint32_t stacks_add(struct stacks *stacks, const uint32_t *frames, size_t depth)
{
    return intern_bytes(&stacks->lists, frames, depth * sizeof *frames);
}
