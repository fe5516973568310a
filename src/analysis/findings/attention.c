/* Attention written out as softmax(q @ k) @ v makes matrices of tokens by tokens in each layer, and
 * keeps them for backward. A fused kernel makes none.
 */
#include "analysis/findings/detectors.h"

/* A smaller share does not pay for the change of kernel. */
#define LEAST_BYTES (64 * MIB)
enum { LEAST_PERCENT = 5 };

void detect_attention(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct schedule *schedule = &trace->description.schedule;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct block *first = NULL;
    int64_t bytes = 0, count = 0;

    TENSORS_BETWEEN (tensor, schedule, -NEVER, schedule->peak) {
        if (!(tensor->roles & IS_SCORES) || tensor->dies <= schedule->peak)
            continue;
        bytes += tensor->bytes;
        examination_blame(examination, &trace->blocks.items[tensor->block]);
        if (tensor->op == OP_SOFTMAX && !(tensor->doubted & IS_SCORES) && !count++)
            first = &trace->blocks.items[tensor->block];
    }
    if (!first || bytes < LEAST_BYTES || bytes < peak->bytes.requested / 100 * LEAST_PERCENT)
        return;
    const struct modules *modules = &trace->modules;

    examination_report(
        examination, "unfused", bytes,
        FIGURES(NUMBER("count", count), NAME("shape", block_kind(trace, first)->name.shape),
                NAME("module", modules->are_recorded && block_module(trace, first)
                                   ? modules->list.items[block_module(trace, first)].pattern
                                   : NULL),
                NAME("line", place_of_block(examination->places, first)->label)))
        ->event = peak->event;
}
