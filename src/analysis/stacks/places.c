#include "analysis/stacks/places.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/stacks/frames.h"

/* What stands between a model's line and the allocator, or between the user and their model. */
static const char *const plumbing_packages[] = {
    "triton/",
    "einops/",
    "opt_einsum/",
    "accelerate/",
    "lightning/",
    "lightning_fabric/",
    "lightning_utilities/",
    "pytorch_lightning/",
    "safetensors/",
    "transformers/activations.py",
    "transformers/integrations/",
    "transformers/modeling_layers.py",
    "transformers/modeling_utils.py",
    "transformers/models/auto/",
    "transformers/pytorch_utils.py",
    "transformers/utils/",
    "<frozen ",
    "<eval_with_key>",
};

struct places {
    const struct trace *trace;
    const struct stacks *stacks;
    const struct user_rules *rules;
    const char *script_folder;     /* of the job's main script, with its slash; else "" */
    const struct place **by_frame; /* NULL until asked for; likewise by_stack */
    const struct place **by_stack;
    struct place unframed[PHASE_COUNT][MAX_CATEGORIES];
    const char **operators; /* by stack; "" for none */
    struct map named;       /* by name and phase: the index of its place in `named_places` */
    VEC(struct place *) named_places;
    struct intern strings;
    struct text scratch;
    struct arena arena;
};

static const struct place plumbing; /* stands in the caches for "looked at, and no place" */

static bool is_plumbing(const char *file)
{
    for (size_t i = 0; i < COUNT_OF(plumbing_packages); i++)
        if (starts_with(file, plumbing_packages[i]))
            return true;
    return source_path_is_runtime(file);
}

/* Users know their files by the path from their script, which is the outermost `<module>` frame
 * that is not in an installed package. */
static const char *find_script_folder(struct places *places)
{
    for (uint32_t number = 0; number < stacks_count(places->stacks); number++) {
        struct stack stack = stacks_get(places->stacks, number);
        for (size_t i = stack.depth; i-- > 0;) {
            const struct frame *frame = stacks_frame(places->stacks, stack.frames[i]);
            if (!same_string(frame->function, "<module>"))
                continue;
            const char *file = source_path_short(source_path_clean(frame->file, &places->scratch));
            if (file == places->scratch.bytes && !is_plumbing(file) && path_base(file) > file + 1)
                return arena_strndup(&places->arena, file, (size_t)(path_base(file) - file));
        }
    }
    return "";
}

struct places *places_new(const struct trace *trace, const struct user_rules *rules)
{
    struct places *places = xcalloc(1, sizeof *places);

    places->stacks = &trace->snapshot->stacks;
    places->trace = trace;
    places->rules = rules;
    places->operators = xcalloc(stacks_count(places->stacks) + 1, sizeof *places->operators);
    places->by_frame = xcalloc(stacks_frame_count(places->stacks) + 1, sizeof *places->by_frame);
    places->by_stack = xcalloc(stacks_count(places->stacks) + 1, sizeof *places->by_stack);
    places->script_folder = find_script_folder(places);
    return places;
}

void places_free(struct places *places)
{
    if (!places)
        return;
    free(places->by_frame);
    free(places->by_stack);
    free(places->operators);
    map_release(&places->named);
    VEC_RELEASE(&places->named_places);
    intern_release(&places->strings);
    text_release(&places->scratch);
    arena_release(&places->arena);
    free(places);
}

static const struct place *new_place(struct places *places, uint32_t number)
{
    const struct frame *frame = stacks_frame(places->stacks, number);
    const char *file = source_path_short(source_path_clean(frame->file, &places->scratch));

    if (!frame_is_python(frame) || is_plumbing(file))
        return &plumbing;
    bool is_installed = file != places->scratch.bytes;
    if (starts_with(file, places->script_folder))
        file += strlen(places->script_folder);
    struct place *place = arena_alloc(&places->arena, sizeof *place);
    *place = (struct place){arena_strdup(&places->arena, file),
                            frame->function,
                            frame->line,
                            arena_printf(&places->arena, "%s:%" PRId64 " (%s)", path_base(file),
                                         frame->line, frame->function),
                            is_installed,
                            number};
    return place;
}

const struct place *place_of_frame(struct places *places, uint32_t frame)
{
    if (!places->by_frame[frame])
        places->by_frame[frame] = new_place(places, frame);
    return places->by_frame[frame] == &plumbing ? NULL : places->by_frame[frame];
}

const struct place *place_of_stack(struct places *places, uint32_t stack)
{
    if (!places->by_stack[stack]) {
        struct stack frames = stacks_get(places->stacks, stack);
        const struct place *place = NULL;
        for (size_t i = 0; !place && i < frames.depth; i++)
            place = place_of_frame(places, frames.frames[i]);
        places->by_stack[stack] = place ? place : &plumbing;
    }
    return places->by_stack[stack] == &plumbing ? NULL : places->by_stack[stack];
}

const struct place *own_place_of_stack(struct places *places, uint32_t stack)
{
    struct stack frames = stacks_get(places->stacks, stack);

    for (size_t i = 0; i < frames.depth; i++) {
        const struct place *place = place_of_frame(places, frames.frames[i]);
        if (place && !place->is_installed && strcmp(place->function, "__init__") != 0)
            return place;
    }
    return NULL;
}

const struct place *plain_place_of_block(struct places *places, const struct block *block)
{
    const struct place *place = place_of_stack(places, block->stack);
    struct place *unframed = &places->unframed[block->phase][block->category];

    if (place)
        return place;
    if (!unframed->label)
        unframed->label = arena_printf(&places->arena, "(%s: %s)",
                                       block->phase ? phase_name(block->phase) : "no stack",
                                       category_name(places->rules, block->category));
    return unframed;
}

static const struct name *name_of(const struct places *places, const struct block *block)
{
    return names_get(&places->trace->snapshot->names, block->name);
}

static const struct module *module_of(const struct places *places, const struct block *block)
{
    return &places->trace->modules.list.items[block_module(places->trace, block)];
}

const char *tensor_of_block(struct places *places, const struct block *block, const char *module)
{
    text_clear(&places->scratch);
    if (block->name == NAME_NONE ||
        !names_describe_tensor(&places->trace->snapshot->names, name_of(places, block),
                               &places->scratch))
        return NULL;
    const char *tensor = intern_string(&places->strings, text_string(&places->scratch));
    const char *own = module_of(places, block)->name;

    if (!starts_with(tensor, own) || !tensor[strlen(own)] || !strchr(".:", tensor[strlen(own)]))
        return tensor;
    tensor += strlen(own);
    text_clear(&places->scratch);
    text_printf(&places->scratch, "%s%s", module,
                *module ? tensor : tensor + strspn(tensor, ".: "));
    return intern_string(&places->strings, places->scratch.bytes);
}

const struct place *place_of_block(struct places *places, const struct block *block)
{
    const struct place *plain = plain_place_of_block(places, block);

    if (plain->file || block->name == NAME_NONE || block_module(places->trace, block) == NO_MODULE)
        return plain;
    uint64_t key = (uint64_t)block->name * PHASE_COUNT + block->phase;
    size_t index = (size_t)*map_at(&places->named, key, (int64_t)places->named_places.count);

    if (index == places->named_places.count) {
        const char *module = module_of(places, block)->pattern;
        const char *tensor = tensor_of_block(places, block, module);
        struct place *place = arena_alloc(&places->arena, sizeof *place);
        place->label = tensor
                           ? arena_printf(&places->arena, "(%s)", tensor)
                           : arena_printf(&places->arena, "(%s in %s)",
                                          block->phase ? phase_name(block->phase) : "made", module);
        VEC_PUSH(&places->named_places, place);
    }
    return places->named_places.items[index];
}

bool stack_is_in_functional(const struct stacks *stacks, uint32_t stack, const char *function)
{
    struct stack frames = stacks_get(stacks, stack);

    for (size_t i = 0; i < frames.depth; i++) {
        const struct frame *frame = stacks_frame(stacks, frames.frames[i]);
        if (strcmp(frame->function, function) == 0 && ends_with(frame->file, "functional.py"))
            return true;
    }
    return false;
}

/* The innermost of: a profiler's operator, autograd's node, a function of torch.nn.functional, and
 * a module of torch.nn, which is known by its file. */
static const char *find_operator(struct places *places, struct stack stack)
{
    static const char node_prefix[] = "torch::autograd::generated::";

    for (size_t i = 0; i < stack.depth && !place_of_frame(places, stack.frames[i]); i++) {
        const struct frame *frame = stacks_frame(places->stacks, stack.frames[i]);
        const char *file = source_path_short(source_path_clean(frame->file, &places->scratch));
        const char *function = frame->function;
        if (starts_with(function, node_prefix) && strstr(function, "::apply(")) {
            function += strlen(node_prefix);
            return intern_span(&places->strings, function, strcspn(function, ":"));
        }
        if (!*file && frame->fx_op)
            return frame->fx_op;
        if (starts_with(function, "aten::") || same_string(file, "torch/nn/functional.py"))
            return function;
        if (starts_with(file, "torch/nn/modules/") && same_string(function, "forward"))
            return intern_span(&places->strings, path_base(file), strcspn(path_base(file), "."));
    }
    return "";
}

const char *operator_of_block(struct places *places, const struct block *block)
{
    const char **found = &places->operators[block->stack];

    if (block->name != NAME_NONE && name_of(places, block)->op)
        return name_of(places, block)->op;
    if (!*found)
        *found = find_operator(places, stacks_get(places->stacks, block->stack));
    return **found ? *found : NULL;
}
