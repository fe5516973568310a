/* One step that sets the job's peak, far above the steps that are like it, and what differed in it.
 *
 * Steps are alike if the same code began them. The first is left out, as it searches for algorithms
 * and lacks the optimizer's state. So is a generation, whose first pass always stands out. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"
#include "analysis/replay/moment.h"

#define LEAST_EXCESS_BYTES (256 * MIB)
#define LARGER_INPUTS 1.25 /* times those of a usual step */

static const struct pass *first_forward(const struct trace *trace, const struct step *step)
{
    const pass_list *passes = &trace->description.passes;

    for (size_t i = passes_begun(passes, (int32_t)step->first_event - 1);
         i < passes->count && passes->items[i].first <= step->last_event; i++)
        if (passes->items[i].phase == PHASE_FORWARD)
            return &passes->items[i];
    return NULL;
}

/* Those that the step made until its peak. */
static struct block_sum inputs_of(const struct trace *trace, const struct step *step)
{
    struct block_sum inputs = {0};

    BLOCKS_BETWEEN (block, trace, (int32_t)step->first_event, step->peak_event)
        if (block->category == CATEGORY_INPUTS)
            block_sum_add(&inputs, block);
    return inputs;
}

/* The blocks at the step's peak from code that the usual step does not run. */
static struct block_sum of_other_code(const struct trace *trace, const struct step *step,
                                      const struct step *usual)
{
    struct block_sum sum = {0};
    struct map usual_stacks = {0};

    BLOCKS_BETWEEN (block, trace, (int32_t)usual->first_event, usual->last_event)
        map_at(&usual_stacks, block->stack, 0);
    BLOCKS_BETWEEN (block, trace, (int32_t)step->first_event, step->peak_event)
        if (block_is_live(block, step->peak_event) && !map_find(&usual_stacks, block->stack))
            block_sum_add(&sum, block);
    map_release(&usual_stacks);
    return sum;
}

static const char *shape_of(const struct trace *trace, struct block_sum inputs)
{
    return inputs.count ? block_kind(trace, inputs.largest)->name.shape : NULL;
}

static void report_spike(struct examination *examination, const struct step *step,
                         const struct step *usual)
{
    const struct trace *trace = examination->trace;
    struct moment at_peak = moment_at_event(trace, step->peak_event);
    struct moment at_usual_peak = moment_at_event(trace, usual->peak_event);
    struct block_sum inputs = inputs_of(trace, step), usual_inputs = inputs_of(trace, usual);
    struct block_sum code = of_other_code(trace, step, usual);
    int64_t excess_bytes = step->peak.allocated - usual->peak.allocated, most_bytes = 0;
    double factor = usual_inputs.bytes ? (double)inputs.bytes / (double)usual_inputs.bytes : 0;
    bool by_inputs = factor >= LARGER_INPUTS;
    bool by_code = !by_inputs && code.largest && code.bytes > excess_bytes / 2;
    const struct place *own = by_code ? block_origin(trace, code.largest)->own_line : NULL;
    const char *category = NULL, *line = NULL;

    for (int i = 0; i < category_count(examination->rules); i++) {
        int64_t bytes =
            known_difference(at_peak.category_bytes[i], at_usual_peak.category_bytes[i]);

        if (bytes > most_bytes && i != CATEGORY_UNKNOWN) {
            most_bytes = bytes;
            category = category_words(category_name(examination->rules, i));
        }
    }
    if (by_code)
        line = (own ? own : place_of_block(examination->places, code.largest))->label;
    examination_report(
        examination,
        by_inputs ? "inputs"
        : by_code ? "code"
                  : "sizes",
        excess_bytes,
        FIGURES(NUMBER("step", step->number), NUMBER("usual_step", usual->number),
                NUMBER("is_whole", trace->digest.history == HISTORY_WHOLE),
                NUMBER("peak_bytes", step->peak.allocated),
                NUMBER("usual_bytes", usual->peak.allocated),
                NAME("inputs_factor",
                     by_inputs ? arena_printf(&examination->scratch, "%.3g", factor) : NULL),
                NAME("shape", shape_of(trace, inputs)),
                NAME("usual_shape", shape_of(trace, usual_inputs)), NAME("category", category),
                NUMBER("category_bytes", most_bytes), NUMBER("code_bytes", code.bytes),
                NAME("line", line), NAME("code", own ? own->code : NULL)))
        ->event = step->peak_event;
}

void detect_spike(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct pass *at_peak = pass_at(&trace->description.passes, (int32_t)peak->event);
    const struct step *fullest = NULL;
    VEC(const struct step *) alike = {0};
    size_series bytes = {0};
    int64_t lowest_bytes = NO_VALUE;
    struct spike spike;

    VEC_EACH (const struct step, step, &trace->digest.steps)
        if (step->number > 1 && (!fullest || step->peak.allocated > fullest->peak.allocated))
            fullest = step;
    const struct pass *first = fullest ? first_forward(trace, fullest) : NULL;

    VEC_EACH (const struct step, step, &trace->digest.steps) {
        const struct pass *pass = first_forward(trace, step);

        if (!first || step->number == 1 || (pass && pass->caller != first->caller))
            continue;
        /* The recording may end before the last step has reached its peak. */
        if (step == VEC_LAST(&trace->digest.steps) && step->peak.allocated < lowest_bytes)
            continue;
        lowest_bytes = smaller(lowest_bytes, step->peak.allocated);
        ARENA_PUSH(&examination->scratch, &alike, step);
        ARENA_PUSH(&examination->scratch, &bytes, step->peak.allocated);
    }
    if (alike.count < SPIKE_LEAST_VALUES || first->purpose == PURPOSE_GENERATION)
        examination_cannot_tell(examination);
    /* An evaluation between two steps counts toward the first, and is no oddity of that step. */
    else if (peak->step == fullest->number &&
             !(pass_is(at_peak, PHASE_FORWARD) && at_peak->purpose >= PURPOSE_EVALUATION &&
               first->purpose < PURPOSE_EVALUATION) &&
             course_spikes(bytes.items, bytes.count, LEAST_EXCESS_BYTES, &spike))
        report_spike(examination, alike.items[spike.at], alike.items[spike.usual_at]);
}
