/* Names each frame and stack by the line that its owner would recognise: their own or their
 * model's, and not PyTorch's plumbing. */
#include <inttypes.h>
#include <string.h>

#include "analysis/describe/frames/frames.h"
#include "base/hash.h"

static struct place place_of(struct trace *trace, const struct code *code, uint32_t number)
{
    const struct frame_facts *facts = &code->frames[number];
    const struct frame *frame = facts->frame;
    const char *path = facts->path, *file = facts->file;
    struct place place = {file,
                          frame->function,
                          frame->line,
                          .is_installed = facts->is_library,
                          .is_plumbing = facts->traits & TRAIT_PLUMBING,
                          .frame = number};

    if (frame->line > 0 && *path && !same_string(path, "??"))
        place.path = path;
    if (!(facts->traits & TRAIT_PYTHON))
        return place;
    place.file += starts_with(file, code->script_folder) ? strlen(code->script_folder) : 0;
    place.label = arena_printf(&trace->description.arena, "%s:%" PRId64 " (%s)", path_base(file),
                               frame->line, frame->function);
    place.code = names_source_line(&trace->snapshot->names, frame->file, frame->line);
    return place;
}

/* The operator that a frame of plumbing shows, if it is a profiler's operator, autograd's node, a
 * function of torch.nn.functional, or a module of torch.nn, which is known by its file. */
static const char *operator_name(struct trace *trace, const struct place *place)
{
    static const char node_prefix[] = "torch::autograd::generated::";
    const struct frame *frame = stacks_frame(&trace->snapshot->stacks, place->frame);
    const char *function = place->function, *base = path_base(place->file);

    if (starts_with(function, node_prefix) && strstr(function, "::apply(")) {
        function += strlen(node_prefix);
        return arena_strndup(&trace->description.arena, function, strcspn(function, ":"));
    }
    if (!*place->file && frame->fx_op)
        return frame->fx_op;
    if (starts_with(function, "aten::") || same_string(place->file, "torch/nn/functional.py"))
        return function;
    if (starts_with(place->file, "torch/nn/modules/") && same_string(function, "forward"))
        return arena_strndup(&trace->description.arena, base, strcspn(base, "."));
    return NULL;
}

static struct stack_origin origin_of(struct trace *trace, const struct code *code, uint32_t number)
{
    struct stack stack = stacks_get(&trace->snapshot->stacks, number);
    struct stack_origin origin = {0};
    bool is_outside = false; /* of the innermost `forward` */

    if (code->stacks[number].traits & TRAIT_PYTHON)
        origin.op = code->frames[code->stacks[number].innermost].op;
    for (size_t i = 0; i < stack.depth; i++) {
        const struct place *place = &trace->description.places.items[stack.frames[i]];
        if (place->label) {
            origin.python_frames = (uint32_t)hash_mix(origin.python_frames, place->frame);
            origin.module_callers =
                is_outside ? (uint32_t)hash_mix(origin.module_callers, place->frame) : 0;
            is_outside = is_outside || same_string(place->function, "forward");
        }
        if (place->is_plumbing && !origin.line) {
            origin.op_name = origin.op_name ? origin.op_name : operator_name(trace, place);
            origin.operation = origin.operation || !place->label ? origin.operation : place;
        }
        if (place->is_plumbing) {
            origin.caller = same_string(place->function, "_call_impl") ? NULL : origin.caller;
            continue;
        }
        origin.line = origin.line ? origin.line : place;
        if (!place->is_installed && !origin.caller)
            origin.caller = place;
        if (!place->is_installed && !origin.own_line && !same_string(place->function, "__init__"))
            origin.own_line = place;
    }
    return origin;
}

void places_describe(struct trace *trace, const struct code *code)
{
    for (uint32_t frame = 0; frame < stacks_frame_count(&trace->snapshot->stacks); frame++)
        VEC_PUSH(&trace->description.places, place_of(trace, code, frame));
    for (uint32_t stack = 0; stack < stacks_count(&trace->snapshot->stacks); stack++)
        VEC_PUSH(&trace->description.origins, origin_of(trace, code, stack));
}
