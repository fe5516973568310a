#include "analysis/modules/call_paths.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/stacks/frames.h"
#include "base/hash.h"

/* Real models nest about ten deep. What lies deeper counts as part of the module at this depth. */
enum { MOST_HOPS = 32 };

/* Beyond the sorts of module, a frame may be one of these. */
enum { FRAME_PLAIN = SORT_COMPILED + 1, FRAME_APPLY, FRAME_DYNAMO };

/* The first row that fits a frame counts. */
static const struct {
    const char *file;     /* the start of its short path */
    const char *function; /* NULL for any */
    int role;
} frame_roles[] = {
    {"torch/_dynamo/eval_frame.py", "compile_wrapper", SORT_COMPILED},
    /* The rest of that file also wraps code that is kept from the compiler. */
    {"torch/_dynamo/eval_frame.py", NULL, FRAME_DYNAMO},
    {"torch/_inductor/", NULL, SORT_COMPILED},
    {"torch/_functorch/_aot_autograd/", NULL, SORT_COMPILED},
    {"torch/autograd/function.py", "apply", FRAME_APPLY},
    {"torch/nn/modules/container.py", "forward", SORT_SEQUENTIAL},
    {"torch/nn/modules/transformer.py", "forward", SORT_OWN},
    {"torch/nn/modules/", "forward", SORT_BUILTIN},
    {"transformers/activations.py", "forward", SORT_BUILTIN},
    {"transformers/pytorch_utils.py", "forward", SORT_BUILTIN},
    /* These wrap a model to distribute, checkpoint or cast it. */
    {"torch/", NULL, FRAME_PLAIN},
    {"accelerate/", NULL, FRAME_PLAIN},
    {"deepspeed/runtime/", NULL, FRAME_PLAIN},
    {"lightning/", NULL, FRAME_PLAIN},
    {"", "forward", SORT_OWN},
    {"", NULL, FRAME_PLAIN},
};

void call_paths_init(struct call_paths *paths, const struct trace *trace)
{
    const struct stacks *stacks = &trace->snapshot->stacks;

    *paths = (struct call_paths){.stacks = stacks, .places = places_new(trace, NULL)};
    paths->by_stack = xcalloc(stacks_count(stacks) + 1, sizeof *paths->by_stack);
    paths->roles = xcalloc(stacks_frame_count(stacks) + 1, sizeof *paths->roles);
}

void call_paths_release(struct call_paths *paths)
{
    places_free(paths->places);
    free(paths->by_stack);
    free(paths->roles);
    intern_release(&paths->sites);
    intern_release(&paths->strings);
    text_release(&paths->scratch);
    arena_release(&paths->arena);
}

static const char *short_file(struct call_paths *paths, const struct frame *frame)
{
    return source_path_short(source_path_clean(frame->file, &paths->scratch));
}

static int role_of(struct call_paths *paths, uint32_t number)
{
    if (!paths->roles[number]) {
        const struct frame *frame = stacks_frame(paths->stacks, number);
        const char *file = short_file(paths, frame);
        size_t row = frame_is_python(frame) ? 0 : COUNT_OF(frame_roles) - 1;
        while (
            !starts_with(file, frame_roles[row].file) ||
            (frame_roles[row].function && strcmp(frame_roles[row].function, frame->function) != 0))
            row++;
        paths->roles[number] = (uint8_t)(frame_roles[row].role + 1);
    }
    return paths->roles[number] - 1;
}

/* A stack names no class. PyTorch's modules are known by the function that they call, or else by
 * their file, and others by the place of their code. */
static const char *type_of(struct call_paths *paths, struct stack stack, size_t position,
                           enum module_sort sort)
{
    const struct frame *frame = stacks_frame(paths->stacks, stack.frames[position]);
    const char *file = short_file(paths, frame);

    if (sort == SORT_SEQUENTIAL)
        return "Sequential";
    if (!starts_with(file, "torch/") || sort == SORT_OWN) {
        text_printf(&paths->scratch, ":%" PRId64, frame->line);
        return intern_string(&paths->strings, path_base(paths->scratch.bytes));
    }
    const struct frame *inner = NULL;
    while (position && (!inner || !frame_is_python(inner)))
        inner = stacks_frame(paths->stacks, stack.frames[--position]);
    if (inner && same_string(short_file(paths, inner), "torch/nn/functional.py"))
        return inner->function;
    file = path_base(short_file(paths, frame));
    return intern_span(&paths->strings, file, strcspn(file, "."));
}

/* How many of the innermost frames run under torch.compile. The `forward` frames among them may be
 * those of tracing, or stand for whole graphs, so they would show false layers. */
static size_t count_compiled(struct call_paths *paths, struct stack stack)
{
    size_t outermost = 0;
    bool is_compiled = false;

    for (size_t i = 0; i < stack.depth; i++) {
        int role = role_of(paths, stack.frames[i]);
        is_compiled |= role == SORT_COMPILED;
        if (is_compiled && (role == SORT_COMPILED || role == FRAME_DYNAMO))
            outermost = i + 1;
    }
    return outermost;
}

static uint32_t site_number(struct call_paths *paths, uint64_t calling_lines, const char *file)
{
    uint64_t key[] = {calling_lines, (uintptr_t)file};

    return intern_bytes(&paths->sites, key, sizeof key);
}

static size_t find_hops(struct call_paths *paths, struct stack stack, struct hop *hops)
{
    size_t depth = 0, compiled = count_compiled(paths, stack);
    const struct place *caller = NULL;
    uint64_t lines = 0;
    bool in_function = false; /* an autograd Function, whose `forward` is no module's */

    for (size_t i = stack.depth; i-- > compiled && depth < MOST_HOPS - 1;) {
        const struct frame *frame = stacks_frame(paths->stacks, stack.frames[i]);
        const struct place *place = place_of_frame(paths->places, stack.frames[i]);
        int role = role_of(paths, stack.frames[i]);
        bool is_hop = role < SORT_COMPILED && !in_function;
        if (is_hop) {
            hops[depth++] = (struct hop){
                site_number(paths, lines, frame->file), stack.frames[i], frame->line, role, caller,
                type_of(paths, stack, i, role)};
            lines = 0;
            caller = NULL;
        }
        if (is_hop || place)
            lines = hash_mix(lines, stack.frames[i]);
        caller = place ? place : caller;
        in_function =
            role == FRAME_APPLY || (in_function && strcmp(frame->function, "forward") != 0);
    }
    if (compiled)
        hops[depth++] = (struct hop){site_number(paths, lines, NULL),
                                     stack.frames[compiled - 1],
                                     0,
                                     SORT_COMPILED,
                                     caller,
                                     "compiled code"};
    return depth;
}

const struct call_path *call_path_of(struct call_paths *paths, uint32_t stack)
{
    if (!paths->by_stack[stack]) {
        struct hop hops[MOST_HOPS];
        size_t depth = find_hops(paths, stacks_get(paths->stacks, stack), hops);
        struct call_path *path = arena_alloc(&paths->arena, sizeof *path + depth * sizeof *hops);
        path->depth = depth;
        memcpy(path->hops, hops, depth * sizeof *hops);
        paths->by_stack[stack] = path;
    }
    return paths->by_stack[stack];
}
