#include "analysis/rollup/places.h"

struct places {
    const struct trace *trace;
    const struct user_rules *rules;
    struct intern made; /* names, and the places of blocks without a line */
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
    intern_release(&places->made);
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
    return intern_string(&places->made, places->scratch.bytes);
}

static const char *label_without_line(struct places *places, const struct block *block,
                                      bool by_name)
{
    const struct tensor_kind *kind = block_kind(places->trace, block);
    uint32_t number = by_name && kind->known ? block_module(places->trace, block) : NO_MODULE;
    const char *module = number ? places->trace->modules.list.items[number].pattern : NULL;
    bool is_held = module && kind->name.role != ROLE_NONE && kind->name.role != ROLE_SCRATCH;
    const char *tensor = is_held ? tensor_of_block(places, block, module) : NULL;
    const char *phase = block->phase ? phase_name(block->phase) : NULL;

    text_clear(&places->scratch);
    if (tensor)
        text_printf(&places->scratch, "(%s)", tensor);
    else if (module)
        text_printf(&places->scratch, "(%s in %s)", phase ? phase : "made", module);
    else
        text_printf(&places->scratch, "(%s: %s)", phase ? phase : "no stack",
                    category_name(places->rules, block->category));
    return intern_string(&places->made, places->scratch.bytes);
}

const struct place *place_of_block_by(struct places *places, const struct block *block,
                                      bool by_name)
{
    const struct place *line = block_origin(places->trace, block)->line;
    struct place place;

    if (line)
        return line;
    memset(&place, 0, sizeof place); /* its padding too, so that it is kept only once */
    place.line = NO_VALUE;
    place.label = label_without_line(places, block, by_name);
    return (const void *)intern_span(&places->made, (const char *)&place, sizeof place);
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
        out->places[out->count++] = *place_of_block(places, block);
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
