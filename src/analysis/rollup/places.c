#include "analysis/rollup/places.h"

struct places {
    const struct trace *trace;
    const struct user_rules *rules;
    VEC(struct place *) unframed; /* those made for blocks without a line */
    struct map numbers;           /* from what such a label rests on, into `unframed` */
    struct intern strings;        /* its arena holds those places too */
    struct text scratch;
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
    VEC_RELEASE(&places->unframed);
    map_release(&places->numbers);
    intern_release(&places->strings);
    text_release(&places->scratch);
    free(places);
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

static const char *unframed_label(struct places *places, const struct block *block, bool by_name)
{
    struct arena *arena = &places->strings.arena;
    const char *phase = block->phase ? phase_name(block->phase) : NULL;

    if (!by_name)
        return arena_printf(arena, "(%s: %s)", phase ? phase : "no stack",
                            category_name(places->rules, block->category));
    const char *module =
        places->trace->modules.list.items[block_module(places->trace, block)].pattern;
    int64_t role = block_kind(places->trace, block)->name.role;
    const char *tensor =
        role != ROLE_NONE && role != ROLE_SCRATCH ? tensor_of_block(places, block, module) : NULL;

    return tensor ? arena_printf(arena, "(%s)", tensor)
                  : arena_printf(arena, "(%s in %s)", phase ? phase : "made", module);
}

const struct place *place_of_block_by(struct places *places, const struct block *block,
                                      bool by_name)
{
    const struct place *line = block_origin(places->trace, block)->line;
    const struct tensor_kind *kind = block_kind(places->trace, block);

    if (line)
        return line;
    by_name &= kind->known && block_module(places->trace, block) != NO_MODULE;
    uint64_t key = (by_name ? (uintptr_t)kind : block->category) * PHASE_COUNT + block->phase;
    struct place **place = VEC_FOR_KEY(&places->unframed, &places->numbers, key, NULL);

    if (!*place) {
        *place = arena_alloc(&places->strings.arena, sizeof **place);
        **place = (struct place){.line = NO_VALUE, .label = unframed_label(places, block, by_name)};
    }
    return *place;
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
