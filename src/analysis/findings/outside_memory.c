/* Memory on the job's GPU that is not PyTorch's: other processes', and other libraries'. */
#include "analysis/findings/detectors.h"

/* A tenth of what is in use, and either a lot in itself or a twentieth of the GPU. */
static bool is_much(const struct ledger *ledger, int64_t bytes, int64_t whole)
{
    return bytes >= whole / 10 && (bytes >= NOTABLE_BYTES ||
                                   (ledger->total_bytes > 0 && bytes >= ledger->total_bytes / 20 &&
                                    bytes >= NOTABLE_BYTES / 4));
}

void detect_other_processes(struct examination *examination)
{
    const struct ledger *ledger = examination->ledger;
    int64_t others = ledger_bytes(ledger, ITEM_OTHER_PROCESSES),
            unlisted = ledger_bytes(ledger, ITEM_UNLISTED);
    int64_t whole = larger(ledger_bytes(ledger, ITEM_GPU_USED),
                           known_sum(ledger_bytes(ledger, ITEM_PROCESS), others));
    int64_t unexplained = ledger_bytes(ledger, ITEM_UNEXPLAINED);
    const struct failure *last = &examination->failure;
    const char *backend = last->clues.backend;

    /* A job that met its own cap lost nothing to them. */
    if (last->bound == BOUND_CAP && last->oom.device_free_bytes >= last->oom.segment_bytes)
        return;
    if (examination->focus && is_much(ledger, others, whole))
        examination_report(
            examination, ledger->other.count > 0 ? "listed" : "estimated", others,
            FIGURES(NAME("gpu", ledger->gpu), NAME("backend", backend),
                    NUMBER("count", ledger->other.count), NUMBER("pid", ledger->other.largest_pid),
                    NAME("program", ledger->other.largest_program
                                        ? ledger_program_name(ledger->other.largest_program)
                                        : NULL),
                    NUMBER("largest_bytes", ledger->other.largest_bytes)));
    else if (unlisted >= NOTABLE_BYTES && is_much(ledger, unlisted, whole))
        examination_report(examination, "unlisted", unlisted, FIGURES(NAME("gpu", ledger->gpu)));
    else if (unexplained >= 2 * LARGE_CONTEXT_BYTES && is_much(ledger, unexplained, whole))
        examination_report(examination, "unexplained", unexplained,
                           FIGURES(NAME("backend", backend)));
}

void detect_foreign(struct examination *examination)
{
    const struct ledger *ledger = examination->ledger;
    int64_t foreign = ledger_bytes(ledger, ITEM_FOREIGN),
            outside = ledger_bytes(ledger, ITEM_OUTSIDE_ALLOCATOR);
    int64_t whole = known_sum(ledger_bytes(ledger, ITEM_RESERVED), larger(foreign, outside));
    const char *program = examination->failure.clues.program;

    /* A server's own graphs and NCCL buffers are large, and its user cannot change them. */
    if (!known(whole) || same_string(program, "vllm") || same_string(program, "sglang"))
        return;
    if (foreign >= NOTABLE_BYTES && is_much(ledger, foreign, whole))
        examination_report(examination, "measured", foreign, NULL);
    else if (!known(foreign) && outside >= 2 * NOTABLE_BYTES && is_much(ledger, outside, whole))
        examination_report(examination, "with_context", outside, NULL);
}
