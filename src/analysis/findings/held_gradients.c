/* Gradients that an optimizer step has used, and that are still live at the next forward's peak. */
#include "analysis/findings/detectors.h"
#include "analysis/replay/replay.h"

/* A smaller saving is lost in the rounding of segments, and not worth an edit. */
#define LEAST_SAVING_BYTES (16 * MIB)
enum { LEAST_PERCENT = 2 };

/* Whether an optimizer step has ended before the event, and no backward pass has begun since.
 * `*next` is the first pass that may be that step, and moves on as the events asked about do. */
static bool are_spent_at(const pass_list *passes, size_t *next, int64_t event)
{
    for (; *next < passes->count; ++*next)
        if (passes->items[*next].phase == PHASE_OPTIMIZER &&
            event < passes->items[*next].next_backward)
            return passes->items[*next].last < event;
    return false;
}

/* The peak if gradients were dropped after each optimizer step, and so absent until backward. */
static int64_t peak_without_them(const struct trace *trace)
{
    int64_t peak_bytes = 0;
    struct replay replay;
    size_t next = 0;

    for (replay_begin(&replay, trace); replay_advance(&replay);) {
        bool are_spent = are_spent_at(&trace->description.passes, &next, replay.event);
        int64_t spent_bytes = are_spent ? replay.category_bytes[CATEGORY_GRADIENTS] : 0;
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

    if (!is_notable(held_bytes, peak->bytes.requested) ||
        !are_spent_at(&trace->description.passes, &(size_t){0}, peak->event))
        return;
    int64_t saving_bytes = peak->bytes.requested - peak_without_them(trace);
    if (!is_notable(saving_bytes, peak->bytes.requested))
        return;
    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->category == CATEGORY_GRADIENTS && block_is_live(block, peak->event))
            examination_blame(examination, block);
    examination_report(examination, "held", held_bytes,
                       FIGURES(NUMBER("saving_bytes", saving_bytes)))
        ->event = peak->event;
}
