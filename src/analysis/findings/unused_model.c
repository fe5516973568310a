/* The weights of a model that is on the GPU at the peak, and that the job never calls.
 *
 * Recorded names say which models ran. Stacks do not say whose weights a call used, so there the
 * proof is by exclusion: one model ran, every pass trained it, and it has a gradient for each of
 * its modules with weights. Then it has no frozen part, and weights loaded elsewhere are not its
 * own. */
#include "analysis/findings/detectors.h"

/* Less is not worth an edit. */
#define LEAST_BYTES (16 * MIB)
enum { LEAST_PERCENT = 2, FEWEST_TENSORS = 8 /* fewer may be a table or a cache */ };

static bool is_notable(const struct trace *trace, int64_t bytes)
{
    return bytes >= LEAST_BYTES && bytes >= trace->digest.peak.requested / 100 * LEAST_PERCENT;
}

/* A moving average of the weights is such a copy, and is kept on purpose. */
static bool copies_a_called_model(const struct modules *modules, const struct module *model)
{
    VEC_EACH (const struct module, other, &modules->list)
        if (other->parent == NO_MODULE && other->called > 0 &&
            other->parameter_count == model->parameter_count)
            return true;
    return false;
}

/* The weights at the peak that belong to the model or, for NO_MODULE, that the line made. */
static void blame_weights(struct examination *examination, uint32_t model, const struct place *line)
{
    const struct trace *trace = examination->trace;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block_is_live(block, trace->digest.moments[MOMENT_PEAK].event) &&
            block->category == CATEGORY_PARAMETERS &&
            (model ? modules_model_of(&trace->modules, block_module(trace, block)) == model
                   : block_origin(trace, block)->own_line == line))
            examination_blame(examination, block);
}

static void detect_by_names(struct examination *examination, int64_t peak)
{
    const struct trace *trace = examination->trace;
    const struct modules *modules = &trace->modules;
    int64_t *bytes = xcalloc(modules->list.count, sizeof *bytes);

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block_is_live(block, peak) && block->category == CATEGORY_PARAMETERS)
            bytes[modules_model_of(modules, block_module(trace, block))] += block->requested_bytes;
    for (uint32_t number = 1; number < modules->list.count; number++) {
        const struct module *model = &modules->list.items[number];
        if (!model->called && is_notable(trace, bytes[number])) {
            blame_weights(examination, number, NULL);
            examination_report(examination,
                               copies_a_called_model(modules, model) ? "copy" : "named",
                               bytes[number], FIGURES(NAME("model", model->name)))
                ->event = peak;
        }
    }
    free(bytes);
}

static bool only_trains_one_model(const struct trace *trace)
{
    const struct modules *modules = &trace->modules;
    uint32_t model = NO_MODULE;

    VEC_EACH (const struct pass, pass, &trace->description.passes)
        if (pass->phase == PHASE_FORWARD && pass->next_backward != pass->end + 1)
            return false;
    /* A loss function is called as a model is, but has no parts. */
    for (uint32_t module = 1; module < modules->list.count; module++) {
        uint32_t outermost = modules_model_of(modules, module);
        if (outermost != module && model && outermost != model)
            return false;
        model = outermost != module ? outermost : model;
    }
    return trace->digest.history == HISTORY_WHOLE && modules->layer_count && !modules->caveat;
}

static int64_t count_modules_with_matrices(const struct trace *trace)
{
    struct map modules = {0};

    VEC_EACH (const struct tensor, tensor, &trace->description.schedule.tensors)
        if (tensor->phase == PHASE_FORWARD &&
            (tensor->op == OP_LINEAR || tensor->op == OP_CONVOLUTION ||
             tensor->op == OP_EMBEDDING) &&
            trace->modules.of_block[tensor->block])
            map_at(&modules, trace->modules.of_block[tensor->block], 0);
    int64_t count = (int64_t)modules.count;
    map_release(&modules);
    return count;
}

/* The parameters that one line of the user's made. */
struct loading {
    const struct place *line;
    int64_t bytes, tensors;
    bool has_module;
};

static void detect_by_stacks(struct examination *examination, int64_t peak)
{
    const struct trace *trace = examination->trace;
    VEC(struct loading) loadings = {0};
    struct map by_line = {0};
    int64_t trained_bytes = 0, trained_matrices = 0, matrices = count_modules_with_matrices(trace);

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (!block_is_live(block, peak) || block->category != CATEGORY_PARAMETERS || block->weak)
            continue;
        const struct place *line = block_origin(trace, block)->own_line;
        struct loading *loading =
            VEC_FOR_KEY(&loadings, &by_line, (uintptr_t)line, (struct loading){.line = line});
        loading->bytes += block->requested_bytes;
        loading->tensors++;
        if (block_module(trace, block) != NO_MODULE) {
            loading->has_module = true;
            trained_bytes += block->requested_bytes;
            trained_matrices += block->requested_bytes >= MATRIX_BYTES;
        }
    }
    /* Adapters are a few percent of their base, and a moving average is as large as its model. */
    VEC_EACH (const struct loading, loading, &loadings)
        if (matrices && trained_matrices >= matrices && loading->line && !loading->has_module &&
            loading->tensors >= FEWEST_TENSORS && is_notable(trace, loading->bytes) &&
            trained_bytes > loading->bytes / 10 &&
            llabs(loading->bytes - trained_bytes) > trained_bytes / 20) {
            blame_weights(examination, NO_MODULE, loading->line);
            examination_report(examination, "inferred", loading->bytes,
                               FIGURES(NAME("line", loading->line->label)))
                ->event = peak;
        }
    VEC_RELEASE(&loadings);
    map_release(&by_line);
}

void detect_unused_model(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    int64_t peak = trace->digest.moments[MOMENT_PEAK].event;

    if (trace->modules.are_recorded)
        detect_by_names(examination, peak);
    else if (only_trains_one_model(trace))
        detect_by_stacks(examination, peak);
    else
        examination_cannot_tell(examination);
}
