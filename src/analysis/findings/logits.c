/* A language model's logits are tokens by vocabulary, and its loss makes several more of that
 * shape: a 32-bit copy, the log-softmax, and their gradients. A loss in chunks makes none of them
 * whole. */
#include "analysis/findings/detectors.h"
#include "analysis/predict/plan/ways.h"

#define LEAST_BYTES (256 * MIB) /* a toy's logits may be most of its memory, and trouble nobody */
enum { LEAST_PERCENT = 20 };

void detect_logits(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct schedule *schedule = &trace->description.schedule;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct block *logits = NULL;
    int64_t bytes = 0, copies = 0;
    bool has_loss = false, is_evaluated = false;

    TENSORS_BETWEEN (tensor, schedule, -NEVER, schedule->peak) {
        if (!(tensor->roles & IS_LOGITS))
            continue;
        logits = tensor->roles & IS_OUTPUT ? &trace->blocks.items[tensor->block] : logits;
        is_evaluated = tensor->roles & IS_EVALUATED;
        has_loss |= tensor->op == OP_LOSS || tensor->phase == PHASE_BACKWARD;
        if (tensor->dies <= schedule->peak)
            continue;
        bytes += tensor->bytes, copies++;
        examination_blame(examination, &trace->blocks.items[tensor->block]);
    }
    /* An evaluation's logits have a finding of their own. */
    if (!logits || is_evaluated || bytes < LEAST_BYTES ||
        bytes < peak->bytes.requested / 100 * LEAST_PERCENT)
        return;
    const char *variant = !has_loss && !schedule->cut.is_in_step               ? "inference"
                          : way_for(&schedule->job, CHANGE_fused_loss, 1)->how ? "fusable"
                                                                               : "loss";

    examination_report(examination, variant, bytes,
                       FIGURES(NUMBER("percent", bytes * 100 / peak->bytes.requested),
                               NUMBER("copies", copies),
                               NAME("shape", block_kind(trace, logits)->name.shape),
                               NAME("line", place_of_block(examination->places, logits)->label)))
        ->event = peak->event;
}
