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

/* A moving average of the weights is such a copy, and is kept on purpose. */
static bool copies_a_called_model(const struct modules *modules, const struct module *model)
{
    VEC_EACH (const struct module, other, &modules->list)
        if (other->parent == NO_MODULE && other->called > 0 &&
            other->parameter_count == model->parameter_count)
            return true;
    return false;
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

/* The weights at the peak of one model or, without recorded names, that one line loaded. */
struct holding {
    VEC(const struct block *) weights;
    int64_t bytes;
    bool has_module;
};

static uintptr_t holder_of(const struct trace *trace, const struct block *block)
{
    return trace->modules.are_recorded
               ? modules_model_of(&trace->modules, block_module(trace, block))
               : (uintptr_t)block_origin(trace, block)->own_line;
}

static void report_unused(struct examination *examination, const struct holding *holding,
                          const char *variant, const struct finding_figure *figures)
{
    const struct digest *digest = &examination->trace->digest;

    if (holding->bytes < larger(LEAST_BYTES, digest->peak.requested / 100 * LEAST_PERCENT))
        return;
    VEC_EACH_POINTER (const struct block, block, &holding->weights)
        examination_blame(examination, block);
    examination_report(examination, variant, holding->bytes, figures)->event =
        digest->moments[MOMENT_PEAK].event;
}

void detect_unused_model(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct modules *modules = &trace->modules;
    VEC(struct holding) holdings = {0};
    struct map by_holder = {0};
    int64_t trained_bytes = 0, trained_matrices = 0;

    if (!modules->are_recorded && !only_trains_one_model(trace)) {
        examination_cannot_tell(examination);
        return;
    }
    VEC_EACH (const struct block, block, &trace->blocks) {
        if (block->category != CATEGORY_PARAMETERS || (block->weak && !modules->are_recorded) ||
            !block_is_live(block, trace->digest.moments[MOMENT_PEAK].event))
            continue;
        struct holding *holding =
            VEC_FOR_KEY(&holdings, &by_holder, holder_of(trace, block), (struct holding){0});

        ARENA_PUSH(&examination->scratch, &holding->weights, block);
        holding->bytes += block->requested_bytes;
        if (block_module(trace, block) != NO_MODULE) {
            holding->has_module = true;
            trained_bytes += block->requested_bytes;
            trained_matrices += block->requested_bytes >= MATRIX_BYTES;
        }
    }
    int64_t matrices = modules->are_recorded ? 0 : count_modules_with_matrices(trace);

    VEC_EACH (const struct holding, holding, &holdings) {
        const struct block *weight = holding->weights.items[0];
        const struct module *model =
            &modules->list.items[modules_model_of(modules, block_module(trace, weight))];
        const struct place *line = block_origin(trace, weight)->own_line;

        if (modules->are_recorded && holding->has_module && !model->called)
            report_unused(examination, holding,
                          copies_a_called_model(modules, model) ? "copy" : "named",
                          FIGURES(NAME("model", model->name)));
        /* Not the base of adapters, which is far larger, nor a moving average of the same size. */
        else if (matrices && trained_matrices >= matrices && line && !holding->has_module &&
                 holding->weights.count >= FEWEST_TENSORS && trained_bytes > holding->bytes / 10 &&
                 llabs(holding->bytes - trained_bytes) > trained_bytes / 20)
            report_unused(examination, holding, "inferred", FIGURES(NAME("line", line->label)));
    }
    VEC_RELEASE(&holdings);
    map_release(&by_holder);
}
