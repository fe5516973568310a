/* An excerpt of a long history, labelled, so that what is asked about the peak loads nothing else.
 * It has the blocks that are live at the peak, and the first block of each stack, by which `diff`
 * recognises source lines. */
#include "store/rows.h"

/* A history with fewer than this many times the excerpt's blocks loads about as fast. */
enum { LEAST_GAIN = 8 };

struct peak_block {
    uint64_t address, stream;
    int64_t requested_bytes, size_bytes, alloc_event, free_event, done_event, stack, step, pool;
    int64_t rule, category, phase, weak, module;
    struct name name; /* in full, as analysis may have made it */
};

#define NAME_FIELD(member, kind) FIELD("name_" #member, kind, name.member)
#define ROW struct peak_block
static const struct row_type peak_blocks = ROW_TYPE(
    "derived_peak_blocks", INTEGER(address), INTEGER(stream), INTEGER(requested_bytes),
    INTEGER(size_bytes), INTEGER(alloc_event), INTEGER(free_event), INTEGER(done_event),
    INTEGER(stack), INTEGER(step), INTEGER(pool), INTEGER(rule), INTEGER(category), INTEGER(phase),
    INTEGER(weak), INTEGER(module), NAME_FIELD(module, FIELD_INTEGER),
    NAME_FIELD(role, FIELD_INTEGER), NAME_FIELD(phase, FIELD_INTEGER),
    NAME_FIELD(tensor, FIELD_TEXT), NAME_FIELD(op, FIELD_TEXT), NAME_FIELD(shape, FIELD_TEXT),
    NAME_FIELD(dtype, FIELD_TEXT), NAME_FIELD(maker, FIELD_TEXT), NAME_FIELD(call, FIELD_TEXT),
    NAME_FIELD(operands, FIELD_LIST), NAME_FIELD(grad, FIELD_INTEGER));
#undef ROW

#define ROW struct module
static const struct row_type module_list =
    ROW_TYPE("derived_modules", TEXT(name), TEXT(label), TEXT(pattern), TEXT(type), INTEGER(parent),
             INTEGER(layer), INTEGER(parameter_count), TEXT(output_shape));
#undef ROW

struct excerpt {
    int64_t layer_count, caveat;
};

#define ROW struct excerpt
static const struct row_type excerpts =
    ROW_TYPE("derived_excerpts", INTEGER(layer_count), INTEGER(caveat));
#undef ROW

static void insert_excerpt(struct rows *rows, const struct trace *trace)
{
    const struct modules *modules = &trace->modules;
    bool *seen = xcalloc(stacks_count(&trace->snapshot->stacks) + 1, sizeof *seen);
    int64_t peak = trace->digest.moments[MOMENT_PEAK].event;
    size_t most = trace->blocks.count / LEAST_GAIN;
    VEC(struct peak_block) kept = {0};

    for (size_t i = 0; i < trace->blocks.count && kept.count <= most; i++) {
        const struct block *block = &trace->blocks.items[i];
        if (block_is_live(block, peak) || !seen[block->stack])
            VEC_PUSH(&kept,
                     (struct peak_block){block->address, block->stream, block->requested_bytes,
                                         block->size_bytes, block->alloc_event, block->free_event,
                                         block->done_event, block->stack, block->step, block->pool,
                                         block->rule, block->category, block->phase, block->weak,
                                         modules->of_block[i], block_kind(trace, block)->name});
        seen[block->stack] = true;
    }
    if (kept.count && kept.count <= most) {
        rows_insert(rows, &excerpts, 0, &(struct excerpt){modules->layer_count, modules->caveat},
                    1);
        rows_insert(rows, &module_list, 0, modules->list.items, modules->list.count);
        rows_insert(rows, &peak_blocks, 0, kept.items, kept.count);
    }
    VEC_RELEASE(&kept);
    free(seen);
}

static bool is_sound(const struct peak_block *row, const struct trace *trace)
{
    const struct snapshot *snapshot = trace->snapshot;

    for (int i = 0; i < NAME_OPERANDS; i++)
        if ((uint64_t)row->name.operands[i] >= names_count(&snapshot->names))
            return false;
    return (uint64_t)row->stack < stacks_count(&snapshot->stacks) &&
           (uint64_t)row->requested_bytes <= MAX_SIZE_BYTES &&
           (uint64_t)row->category < BUILTIN_CATEGORIES && (uint64_t)row->phase < PHASE_COUNT &&
           (uint64_t)row->module < trace->modules.list.count &&
           (uint64_t)row->name.role < ROLE_COUNT &&
           (!known(row->name.module) || (uint64_t)row->name.module < snapshot->names.modules.count);
}

static void load_blocks(struct rows *rows, struct trace *trace)
{
    VEC(struct peak_block) kept = {0};

    ROWS_APPLY(rows, ROWS_LOAD, &peak_blocks, &kept);
    trace->modules.of_block = xcalloc(kept.count + 1, sizeof *trace->modules.of_block);
    VEC_EACH (const struct peak_block, row, &kept) {
        rows_require(rows, is_sound(row, trace));
        if (rows->rc < 0)
            break;
        trace->modules.of_block[trace->blocks.count] = (uint32_t)row->module;
        VEC_PUSH(&trace->blocks,
                 (struct block){.address = row->address,
                                .stream = row->stream,
                                .requested_bytes = row->requested_bytes,
                                .size_bytes = row->size_bytes,
                                .alloc_event = (int32_t)row->alloc_event,
                                .free_event = (int32_t)row->free_event,
                                .done_event = (int32_t)row->done_event,
                                .stack = (uint32_t)row->stack,
                                .step = (int32_t)row->step,
                                .pool = (uint16_t)row->pool,
                                .rule = (uint16_t)row->rule,
                                .category = (uint8_t)row->category,
                                .phase = (uint8_t)row->phase,
                                .weak = row->weak != 0,
                                .name = names_add(&trace->snapshot->names, row->name)});
    }
    VEC_RELEASE(&kept);
}

static void load_excerpt(struct rows *rows, struct trace *trace)
{
    struct modules *modules = &trace->modules;
    size_t count;
    struct excerpt *excerpt = rows_load(rows, ROWS_LOAD, &excerpts, NULL, &count);

    if (count) {
        rows_require(rows, (uint64_t)excerpt->caveat < LAYERS_CAVEATS);
        modules->are_recorded = trace->snapshot->names.modules.count > 0;
        modules->layer_count = excerpt->layer_count;
        modules->caveat = (enum layers_caveat)excerpt->caveat;
        ROWS_APPLY(rows, ROWS_LOAD, &module_list, &modules->list);
        for (size_t i = 0; i < modules->list.count; i++) {
            const struct module *module = &modules->list.items[i];
            rows_require(rows, module->name && module->label && module->pattern &&
                                   (uint64_t)module->parent < i + !i);
        }
        load_blocks(rows, trace);
    }
    free(excerpt);
}

void excerpt_rows(struct rows *rows, enum rows_verb verb, struct trace *trace)
{
    if (verb == ROWS_INSERT) {
        insert_excerpt(rows, trace);
    } else if (verb == ROWS_LOAD) {
        load_excerpt(rows, trace);
    } else {
        rows_remove(rows, &excerpts);
        rows_remove(rows, &module_list);
        rows_remove(rows, &peak_blocks);
    }
}
