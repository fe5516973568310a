#include "analysis/profiled.h"

#include <string.h>

#include "analysis/align/align_state.h"
#include "analysis/describe/describe.h"
#include "base/text.h"

#define BACKWARD_PREFIX "autograd::engine::evaluate_function: "

/* What stands for the line of a block that no Python function made. */
static const struct place in_backward = {.line = NO_VALUE, .label = "(backward)"},
                          no_function = {.line = NO_VALUE, .label = "(no function)"};

static const reading_list *readings_of(const struct allocator *allocator)
{
    return &allocator->device_process->readings[READING_PROFILER];
}

bool profiled_has_blocks(const struct allocator *allocator)
{
    VEC_EACH_POINTER (const struct reading, reading, readings_of(allocator))
        if (reading->change_bytes > 0 && known(reading->address))
            return true;
    return false;
}

bool profiled_has_callers(const struct allocator *allocator)
{
    VEC_EACH_POINTER (const struct reading, reading, readings_of(allocator))
        if (reading->caller)
            return true;
    return false;
}

bool profiled_knows(enum dimension dimension)
{
    return dimension == BY_OP || dimension == BY_LINE || dimension == BY_FUNCTION ||
           dimension == BY_FILE || dimension == BY_STACK || dimension == BY_STEP ||
           dimension == BY_SIZE;
}

static uint32_t stack_of(const struct reading *reading, struct stacks *stacks, struct arena *arena)
{
    const char *operation = reading->operation, *caller = reading->caller;
    const char *bracket = caller ? strstr(caller, ".py(") : NULL;
    const char *function = bracket ? strstr(bracket, "): ") : NULL;
    uint32_t frames[2];
    size_t depth = 0;

    if (operation) {
        operation += starts_with(operation, BACKWARD_PREFIX) ? strlen(BACKWARD_PREFIX) : 0;
        frames[depth++] =
            stacks_add_frame(stacks, (struct frame){"", operation, .fx_op = operation});
    }
    if (function) {
        const char *file = arena_strndup(arena, caller, (size_t)(bracket - caller) + strlen(".py"));
        frames[depth++] = stacks_add_frame(
            stacks, (struct frame){file, function + strlen("): "),
                                   .line = strtoll(bracket + strlen(".py("), NULL, 10)});
    }
    return stacks_add(stacks, frames, depth);
}

/* The moment of an OOM is numbered among the messages, so it is found by its time. */
static int64_t reading_of(const reading_list *readings, const struct moment *moment)
{
    int64_t index = (int64_t)readings->count - 1;

    if (moment->event <= index &&
        readings->items[moment->event]->time.ns / MICROSECOND == moment->time_us)
        return moment->event;
    while (index && known(moment->time_us) &&
           readings->items[index]->time.ns / MICROSECOND > moment->time_us)
        index--;
    return index;
}

struct rollup profiled_rollup(const struct allocator *allocator, const struct moment *moment,
                              const enum dimension *dimensions, size_t dimension_count)
{
    const reading_list *readings = readings_of(allocator);
    int64_t event = reading_of(readings, moment);
    struct snapshot *snapshot = snapshot_new();
    struct trace *trace = snapshot_trace(snapshot, 0);
    struct block older = {.requested_bytes = readings->items[event]->allocated_bytes,
                          .alloc_event = EVENT_BEFORE,
                          .done_event = EVENT_NEVER,
                          .category = CATEGORY_UNKNOWN};
    struct map seen = {0}; /* addresses; going back, only the first event at each counts */
    struct arena arena = {0};

    for (int64_t i = event; i >= 0; i--) {
        const struct reading *reading = readings->items[i];
        struct block block = older;

        if ((*map_at(&seen, (uint64_t)reading->address, 0))++ || reading->change_bytes <= 0 ||
            reading->change_bytes > older.requested_bytes)
            continue;
        block.requested_bytes = reading->change_bytes;
        block.alloc_event = (int32_t)i;
        block.stack = stack_of(reading, &snapshot->stacks, &arena);
        block.step =
            (int32_t)larger(moment_profiler_step(allocator->device_process, reading->time.ns), 0);
        if (reading->operation && starts_with(reading->operation, BACKWARD_PREFIX))
            block.phase = PHASE_BACKWARD;
        VEC_PUSH(&trace->blocks, block);
        older.requested_bytes -= reading->change_bytes;
    }
    older.stack =
        stack_of(&(struct reading){.operation = "(before the trace)"}, &snapshot->stacks, &arena);
    if (older.requested_bytes > 0)
        VEC_PUSH(&trace->blocks, older);
    describe_excerpt(trace);
    VEC_EACH (const struct block, block, &trace->blocks)
        if (!block_origin(trace, block)->line)
            trace->description.origins.items[block->stack].line =
                block->phase == PHASE_BACKWARD ? &in_backward : &no_function;
    struct rollup rollup = rollup_take(trace, event, NULL, dimensions, dimension_count);
    map_release(&seen);
    arena_release(&arena);
    snapshot_free(snapshot);
    return rollup;
}
