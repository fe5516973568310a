#include "analysis/rollup/places.h"

struct places {
    const struct trace *trace;
    const struct user_rules *rules;
    struct place unframed[PHASE_COUNT][MAX_CATEGORIES];
    struct map named; /* by kind and phase: the index of its place in `named_places` */
    VEC(struct place *) named_places;
    struct intern strings;
    struct text scratch;
    struct arena arena;
};

struct places *places_new(const struct trace *trace, const struct user_rules *rules)
{
    struct places *places = xcalloc(1, sizeof *places);

    places->trace = trace;
    places->rules = rules;
    return places;
}

void places_free(struct places *places)
{
    if (!places)
        return;
    map_release(&places->named);
    VEC_RELEASE(&places->named_places);
    intern_release(&places->strings);
    text_release(&places->scratch);
    arena_release(&places->arena);
    free(places);
}

const struct place *plain_place_of_block(struct places *places, const struct block *block)
{
    const struct place *place = block_origin(places->trace, block)->line;
    struct place *unframed = &places->unframed[block->phase][block->category];

    if (place)
        return place;
    if (!unframed->label)
        unframed->label = arena_printf(&places->arena, "(%s: %s)",
                                       block->phase ? phase_name(block->phase) : "no stack",
                                       category_name(places->rules, block->category));
    return unframed;
}

const char *tensor_of_block(struct places *places, const struct block *block, const char *module)
{
    const struct name *name = &block_kind(places->trace, block)->name;

    text_clear(&places->scratch);
    if (!name_describe_tensor(name, block_module(places->trace, block) ? module : "",
                              &places->scratch))
        return NULL;
    return intern_string(&places->strings, places->scratch.bytes);
}

const struct place *place_of_block(struct places *places, const struct block *block)
{
    const struct place *plain = plain_place_of_block(places, block);
    const struct tensor_kind *kind = block_kind(places->trace, block);

    if (plain->file || !kind->known || block_module(places->trace, block) == NO_MODULE)
        return plain;
    uint64_t key = (uintptr_t)kind * PHASE_COUNT + block->phase;
    size_t index = (size_t)*map_at(&places->named, key, (int64_t)places->named_places.count);

    if (index == places->named_places.count) {
        const char *module =
            places->trace->modules.list.items[block_module(places->trace, block)].pattern;
        bool is_held = kind->name.role != ROLE_NONE && kind->name.role != ROLE_SCRATCH;
        const char *tensor = is_held ? tensor_of_block(places, block, module) : NULL;
        struct place *place = arena_alloc(&places->arena, sizeof *place);
        place->label = tensor
                           ? arena_printf(&places->arena, "(%s)", tensor)
                           : arena_printf(&places->arena, "(%s in %s)",
                                          block->phase ? phase_name(block->phase) : "made", module);
        VEC_PUSH(&places->named_places, place);
    }
    return places->named_places.items[index];
}

void stack_of_block(struct places *places, const struct block *block, struct block_stack *out)
{
    const struct trace *trace = places->trace;
    struct stack stack = stacks_get(&trace->snapshot->stacks, block->stack);
    const struct place *operation = block_origin(trace, block)->operation, *inner[MOST_FRAMES];
    const char *op = operation ? operation->label : operator_of_block(trace, block);
    size_t count = 0;

    for (size_t i = 0; i < stack.depth && count < MOST_FRAMES; i++) {
        inner[count] = &trace->description.places.items[stack.frames[i]];
        count += !inner[count]->is_plumbing;
    }
    out->count = 0;
    if (!count)
        out->places[out->count++] =
            (struct place){.label = place_of_block(places, block)->label, .line = NO_VALUE};
    while (count-- > 0)
        out->places[out->count++] = *inner[count];
    if (op)
        out->places[out->count++] = (struct place){.label = op, .line = NO_VALUE};
}

const char *operator_of_block(const struct trace *trace, const struct block *block)
{
    const struct name *name = &block_kind(trace, block)->name;

    return name->op ? name->op : name->call ? name->call : block_origin(trace, block)->op_name;
}
