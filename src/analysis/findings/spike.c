/* One step that sets the job's peak, far above the steps that are like it, and what differed in it.
 *
 * Steps are alike if the same code began them. The first is left out, as it searches for algorithms
 * and lacks the optimizer's state. So is a generation, whose first pass always stands out. */
#include "analysis/findings/course.h"
#include "analysis/findings/detectors.h"
#include "analysis/replay/moment.h"

#define LEAST_EXCESS_BYTES (256 * MIB)
enum { LARGER_INPUTS_PERCENT = 125 };

typedef VEC(const struct step *) step_list;

static const struct pass *first_forward(const struct trace *trace, const struct step *step)
{
    const pass_list *passes = &trace->description.passes;

    for (size_t i = passes_begun(passes, (int32_t)step->first_event - 1);
         i < passes->count && passes->items[i].first <= step->last_event; i++)
        if (passes->items[i].phase == PHASE_FORWARD)
            return &passes->items[i];
    return NULL;
}

static step_list steps_like(const struct trace *trace, const struct pass *model)
{
    step_list steps = {0};
    int64_t lowest_bytes = NO_VALUE;

    VEC_EACH (const struct step, step, &trace->digest.steps) {
        const struct pass *pass = first_forward(trace, step);

        if (step->number == 1 || (pass && pass->caller != model->caller))
            continue;
        /* The recording may end before the last step has reached its peak. */
        if (step == VEC_LAST(&trace->digest.steps) && step->peak.allocated < lowest_bytes)
            continue;
        lowest_bytes = smaller(lowest_bytes, step->peak.allocated);
        VEC_PUSH(&steps, step);
    }
    return steps;
}

/* What a step did until its peak. */
struct profile {
    struct moment peak;
    int64_t input_bytes;
    const struct block *largest_input;
    bool *has_stack; /* by stack: whether it made a block anywhere in the step */
};

static struct profile profile_of(const struct trace *trace, const struct step *step)
{
    struct profile profile = {moment_at_event(trace, step->peak_event),
                              .has_stack =
                                  xcalloc(stacks_count(&trace->snapshot->stacks), sizeof(bool))};

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (block->step != step->number)
            continue;
        profile.has_stack[block->stack] = true;
        if (block->category != CATEGORY_INPUTS || block->alloc_event > step->peak_event)
            continue;
        profile.input_bytes += block->requested_bytes;
        if (!profile.largest_input ||
            block->requested_bytes > profile.largest_input->requested_bytes)
            profile.largest_input = block;
    }
    return profile;
}

static const char *input_shape(const struct trace *trace, const struct profile *profile)
{
    return profile->largest_input ? block_kind(trace, profile->largest_input)->name.shape : NULL;
}

/* The bytes at the step's peak from code that the usual step does not run, and their largest. */
static int64_t bytes_of_other_code(const struct trace *trace, const struct step *step,
                                   const struct profile *usual, const struct block **largest)
{
    int64_t bytes = 0;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->step == step->number && block_is_live(block, step->peak_event) &&
            !usual->has_stack[block->stack]) {
            bytes += block->requested_bytes;
            if (!*largest || block->requested_bytes > (*largest)->requested_bytes)
                *largest = block;
        }
    return bytes;
}

static void report_spike(struct examination *examination, const struct step *step,
                         const struct step *usual_step)
{
    const struct trace *trace = examination->trace;
    struct profile tall = profile_of(trace, step), usual = profile_of(trace, usual_step);
    int64_t excess_bytes = step->peak.allocated - usual_step->peak.allocated, most_bytes = 0;
    const struct block *example = NULL;
    int64_t code_bytes = bytes_of_other_code(trace, step, &usual, &example);
    bool by_inputs = usual.input_bytes &&
                     tall.input_bytes >= usual.input_bytes / 100 * LARGER_INPUTS_PERCENT &&
                     tall.input_bytes > usual.input_bytes;
    bool by_code = !by_inputs && example && code_bytes > excess_bytes / 2;
    const struct place *own = by_code ? block_origin(trace, example)->own_line : NULL;
    const char *category = NULL, *line = NULL;

    for (int i = 0; i < category_count(examination->rules); i++) {
        int64_t bytes = known_difference(tall.peak.category_bytes[i], usual.peak.category_bytes[i]);

        if (bytes > most_bytes && i != CATEGORY_UNKNOWN) {
            most_bytes = bytes;
            category = category_words(category_name(examination->rules, i));
        }
    }
    if (by_code)
        line = (own ? own : place_of_block(examination->places, example))->label;
    examination_report(
        examination,
        by_inputs ? "inputs"
        : by_code ? "code"
                  : "sizes",
        excess_bytes,
        FIGURES(NUMBER("step", step->number), NUMBER("usual_step", usual_step->number),
                NUMBER("is_whole", trace->digest.history == HISTORY_WHOLE),
                NUMBER("peak_bytes", step->peak.allocated),
                NUMBER("usual_bytes", usual_step->peak.allocated),
                NAME("inputs_factor",
                     by_inputs ? arena_printf(examination->arena, "%.3g",
                                              (double)tall.input_bytes / (double)usual.input_bytes)
                               : NULL),
                NAME("shape", input_shape(trace, &tall)),
                NAME("usual_shape", input_shape(trace, &usual)), NAME("category", category),
                NUMBER("category_bytes", most_bytes), NUMBER("code_bytes", code_bytes),
                NAME("line", line), NAME("code", own ? own->code : NULL)))
        ->event = step->peak_event;
    free(tall.has_stack);
    free(usual.has_stack);
}

void detect_spike(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct step *fullest = NULL;
    VEC(int64_t) bytes = {0};
    struct spike spike;

    VEC_EACH (const struct step, step, &trace->digest.steps)
        if (step->number > 1 && (!fullest || step->peak.allocated > fullest->peak.allocated))
            fullest = step;
    const struct pass *first = fullest ? first_forward(trace, fullest) : NULL;
    step_list steps = first ? steps_like(trace, first) : (step_list){0};
    const struct pass *at_peak = pass_at(&trace->description.passes, (int32_t)peak->event);

    VEC_EACH_POINTER (const struct step, step, &steps)
        VEC_PUSH(&bytes, step->peak.allocated);
    if (steps.count < SPIKE_LEAST_VALUES || first->purpose == PURPOSE_GENERATION)
        examination_cannot_tell(examination);
    /* An evaluation between two steps counts toward the first, and is no oddity of that step. */
    else if (peak->step == fullest->number &&
             !(pass_is(at_peak, PHASE_FORWARD) && at_peak->purpose >= PURPOSE_EVALUATION &&
               first->purpose < PURPOSE_EVALUATION) &&
             course_spikes(bytes.items, bytes.count, LEAST_EXCESS_BYTES, &spike))
        report_spike(examination, steps.items[spike.at], steps.items[spike.usual_at]);
    VEC_RELEASE(&steps);
    VEC_RELEASE(&bytes);
}
