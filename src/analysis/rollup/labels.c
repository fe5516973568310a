#include "analysis/rollup/labels.h"

struct block_naming naming_of(const struct trace *trace, struct places *places,
                              const struct block *block)
{
    const struct name *name = &block_kind(trace, block)->name;
    uint32_t number = block_module(trace, block);
    const char *module = trace->modules.list.items[number].name;

    return (struct block_naming){number ? module : NULL,
                                 modules_layer_of(&trace->modules, number),
                                 operator_of_block(trace, block),
                                 tensor_of_block(places, block, module),
                                 name->shape,
                                 name->dtype,
                                 name->maker};
}

struct labels labels_of(const struct trace *trace)
{
    struct places *places = places_new(trace, NULL);
    struct labels labels = {0};
    struct intern seen = {0};
    uint32_t number = 0;

    VEC_RESERVE(&labels.of_block, trace->blocks.count);
    VEC_EACH (const struct block, block, &trace->blocks) {
        int64_t padding_bytes = block->size_bytes - block->requested_bytes;
        uint64_t key[] = {
            (uint64_t)padding_bytes << 16 | block->pool,
            (uint64_t)block->stack << 32 | (uint64_t)block->rule << 16 |
                (uint64_t)block->category << 8 | (uint64_t)block->phase << 1 | block->weak,
            (uint64_t)(block_kind(trace, block) - trace->description.kinds.items) << 32 |
                block_module(trace, block),
        };
        number = intern_after(&seen, number, key, sizeof key);
        VEC_PUSH(&labels.of_block, number);
        if (number < labels.distinct.count)
            continue;
        struct rule_info rule = *block_rule(trace, block);
        const char *line = intern_string(&labels.strings, place_of_block(places, block)->label);
        struct block_naming naming = naming_of(trace, places, block);
        naming.op = intern_string(&labels.strings, naming.op);
        naming.tensor = intern_string(&labels.strings, naming.tensor);
        VEC_PUSH(&labels.distinct, (struct label){category_name(NULL, block->category), rule.detail,
                                                  rule.name, phase_name(block->phase), line,
                                                  block->weak, padding_bytes, block->pool, naming});
    }
    places_free(places);
    intern_release(&seen);
    return labels;
}

void labels_release(struct labels *labels)
{
    VEC_RELEASE(&labels->distinct);
    VEC_RELEASE(&labels->of_block);
    intern_release(&labels->strings);
}
