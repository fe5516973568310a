/* Gradients that an optimizer step has used, and that are still live at the next forward's peak. */
#include "analysis/findings/detectors.h"
#include "analysis/replay/replay.h"

/* A smaller saving is lost in the rounding of segments, and not worth an edit. */
#define LEAST_SAVING_BYTES (16 * MIB)
enum { LEAST_PERCENT = 2 };

/* The end of the optimizer step before `event`, unless a backward lies between; else NO_VALUE. */
static int64_t update_before(const struct trace *trace, int64_t event)
{
    int64_t update = NO_VALUE;

    VEC_EACH (const struct span, span, &trace->spans) {
        if (span->first_event > event)
            break;
        if (span->phase == PHASE_OPTIMIZER)
            update = span->last_event;
        else if (span->phase == PHASE_BACKWARD)
            update = NO_VALUE;
    }
    return update < event ? update : NO_VALUE;
}

/* The peak if gradients were dropped after each optimizer step, and so absent until backward. */
static int64_t peak_without_them(const struct trace *trace)
{
    const struct span *spans = trace->spans.items;
    int64_t peak_bytes = 0, spent_from = INT64_MAX;
    size_t next = 0;
    struct replay replay;

    for (replay_begin(&replay, trace); replay_advance(&replay);) {
        for (; next < trace->spans.count && spans[next].first_event <= replay.event; next++) {
            if (spans[next].phase == PHASE_OPTIMIZER)
                spent_from = spans[next].last_event + 1;
            else if (spans[next].phase == PHASE_BACKWARD)
                spent_from = INT64_MAX;
        }
        int64_t spent_bytes =
            replay.event >= spent_from ? replay.category_bytes[CATEGORY_GRADIENTS] : 0;
        peak_bytes = larger(peak_bytes, replay.bytes.requested - spent_bytes);
    }
    return peak_bytes;
}

static bool is_notable(int64_t bytes, int64_t peak_bytes)
{
    return bytes >= LEAST_SAVING_BYTES && bytes * 100 >= peak_bytes * LEAST_PERCENT;
}

void detect_held_gradients(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    int64_t held_bytes = peak->category_bytes[CATEGORY_GRADIENTS];

    if (!is_notable(held_bytes, peak->bytes.requested) || !known(update_before(trace, peak->event)))
        return;
    int64_t saving_bytes = peak->bytes.requested - peak_without_them(trace);
    if (!is_notable(saving_bytes, peak->bytes.requested))
        return;
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->category == CATEGORY_GRADIENTS && block_is_live(block, peak->event))
            examination_blame(examination, block - trace->blocks.items);
    examination_report(examination, "held", held_bytes,
                       FIGURES(NUMBER("saving_bytes", saving_bytes)))
        ->event = peak->event;
}
