#include "analysis/predict/plan/operators.h"

#include "base/hash.h"
#include "base/map.h"

static uint32_t *find_python_stacks(const struct stacks *stacks, const struct place *places)
{
    uint32_t *found = xcalloc(stacks_count(stacks) + 1, sizeof *found);
    struct map first = {0};

    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack stack = stacks_get(stacks, number);
        uint64_t hash = 0;
        for (size_t i = 0; i < stack.depth; i++)
            hash = places[stack.frames[i]].label ? hash_mix(hash, stack.frames[i]) : hash;
        found[number] = (uint32_t)*map_at(&first, hash, number);
    }
    map_release(&first);
    return found;
}

void operators_init(struct operators *operators, const struct trace *trace)
{
    const struct stacks *stacks = &trace->snapshot->stacks;

    *operators = (struct operators){stacks, &trace->description, trace->description.job.uses,
                                    find_python_stacks(stacks, trace->description.places.items)};
}

void operators_release(struct operators *operators)
{
    free(operators->python_stack);
    *operators = (struct operators){0};
}

enum operator_kind operator_of(const struct operators *operators, uint32_t stack)
{
    enum operator_kind op = operators->description->origins.items[stack].op;

    return op == OP_SILU || op == OP_ROTARY ? OP_OTHER : op;
}

/* The frames outside the innermost `forward`. */
static struct stack callers_of(const struct stacks *stacks, uint32_t number)
{
    struct stack stack = stacks_get(stacks, number);

    while (stack.depth) {
        stack.depth--;
        if (same_string(stacks_frame(stacks, *stack.frames++)->function, "forward"))
            break;
    }
    return stack;
}

bool operators_share_module(const struct operators *operators, uint32_t a, uint32_t b)
{
    struct stack first = callers_of(operators->stacks, a),
                 second = callers_of(operators->stacks, b);

    if (first.depth != second.depth)
        return false;
    for (size_t i = 0; i < first.depth; i++)
        if (first.frames[i] != second.frames[i])
            return false;
    return true;
}
