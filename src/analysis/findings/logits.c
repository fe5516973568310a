/* A language model's logits are tokens by vocabulary, and its loss makes several more of that
 * shape: a 32-bit copy, the log-softmax, and their gradients. A loss in chunks makes none of them
 * whole.
 *
 * The logits are the last result of a linear module in the forward pass before the peak, outside
 * the layers, in a pass that also looks up an embedding or takes a cross entropy. */
#include <string.h>

#include "analysis/findings/detectors.h"
#include "analysis/replay/moment.h"

#define LEAST_BYTES (256 * MIB) /* a toy's logits may be most of its memory, and trouble nobody */
enum { LEAST_PERCENT = 20 };
/* A loss that leaves out the last token of each sequence makes slightly smaller copies. */
enum { SHIFT_PERCENT = 2 };

struct head {
    const struct block *logits;
    bool has_embedding, has_loss;
};

static bool is_linear(const struct trace *trace, const struct block *block)
{
    const char *type = trace->modules.list.items[block_module(trace, block)].type;

    return same_string(type, "linear") || same_string(type, "Linear") ||
           (trace->modules.are_recorded && type && ends_with(type, "Linear"));
}

static struct head find_head(const struct trace *trace, const struct span *forward)
{
    struct head head = {0};

    for (int32_t event = forward->first_event; event <= forward->last_event; event++) {
        if (trace->events.items[event].action != ACTION_ALLOC)
            continue;
        const struct block *block = &trace->blocks.items[trace->events.items[event].index];
        if (known(modules_layer_of(&trace->modules, block_module(trace, block))))
            head.logits = NULL;
        else if (is_linear(trace, block))
            head.logits = block;
        head.has_embedding |= block_origin(trace, block)->op == OP_EMBEDDING;
        head.has_loss |= block_origin(trace, block)->op == OP_LOSS;
    }
    return head;
}

static bool is_about(int64_t bytes, int64_t whole)
{
    return bytes <= whole && bytes >= whole - whole / 100 * SHIFT_PERCENT;
}

void detect_logits(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct span *span = span_at_event(trace, peak->event);
    int64_t bytes = 0, copies = 0;

    examination_needs_modules(examination);
    while (span && span > trace->spans.items && span->phase != PHASE_FORWARD)
        span--;
    if (!span || span->phase != PHASE_FORWARD)
        return;
    struct head head = find_head(trace, span);
    if (!head.logits || !(head.has_loss || head.has_embedding))
        return;
    int64_t size = head.logits->requested_bytes;

    /* What is made in a layer's backward is none of them, whatever its size. */
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block_is_live(block, peak->event) &&
            (block->category == CATEGORY_ACTIVATIONS || block->category == CATEGORY_TEMPORARIES) &&
            block->alloc_event >= head.logits->alloc_event &&
            (is_about(block->requested_bytes, size) ||
             is_about(block->requested_bytes, 2 * size)) &&
            !known(modules_layer_of(&trace->modules, block_module(trace, block)))) {
            bytes += block->requested_bytes;
            copies++;
        }
    if (bytes < LEAST_BYTES || bytes < peak->bytes.requested / 100 * LEAST_PERCENT)
        return;
    bool trains = span < VEC_LAST(&trace->spans) && span[1].phase == PHASE_BACKWARD;

    examination_report(
        examination, trains || head.has_loss ? "loss" : "inference", bytes,
        FIGURES(NUMBER("percent", bytes * 100 / peak->bytes.requested), NUMBER("copies", copies),
                NAME("shape", block_kind(trace, head.logits)->name.shape),
                NAME("line", place_of_block(examination_places(examination), head.logits)->label)))
        ->event = peak->event;
}
