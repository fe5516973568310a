/* Gradients that an optimizer step has used, and that are still live at the next forward's peak. */
#include "analysis/findings/detectors.h"
#include "analysis/replay/replay.h"

/* A smaller saving is lost in the rounding of segments, and not worth an edit. */
#define LEAST_SAVING_BYTES (16 * MIB)
enum { LEAST_PERCENT = 2 };

/* Whether an optimizer step has ended before the event, and no backward pass has begun since. */
static bool follows_update(const struct pass *update, int64_t event)
{
    return update->phase == PHASE_OPTIMIZER && update->last < event &&
           event < update->next_backward;
}

static bool are_spent_at(const struct trace *trace, int64_t event)
{
    VEC_EACH (const struct pass, pass, &trace->description.passes)
        if (follows_update(pass, event))
            return true;
    return false;
}

/* The peak if gradients were dropped after each optimizer step, and so absent until backward. */
static int64_t peak_without_them(const struct trace *trace)
{
    const pass_list *passes = &trace->description.passes;
    const struct pass *update = passes->items;
    int64_t peak_bytes = 0;
    struct replay replay;

    for (replay_begin(&replay, trace); replay_advance(&replay);) {
        while (update < VEC_LAST(passes) &&
               (update->phase != PHASE_OPTIMIZER || update->next_backward <= replay.event))
            update++;
        int64_t spent_bytes =
            follows_update(update, replay.event) ? replay.category_bytes[CATEGORY_GRADIENTS] : 0;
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

    if (!is_notable(held_bytes, peak->bytes.requested) || !are_spent_at(trace, peak->event))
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
