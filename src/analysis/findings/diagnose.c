#include "analysis/findings/diagnose.h"

#include "analysis/findings/detectors.h"

#define HOW_TO_RECORD                                                                              \
    "Call torch.cuda.memory._record_memory_history() before the model is built, with no "          \
    "max_entries, or run the job under `gpumem-analyze record`."

struct places *examination_places(struct examination *examination)
{
    if (!examination->places)
        examination->places = places_new(examination->trace, examination->rules);
    return examination->places;
}

const struct workload *examination_workload(struct examination *examination)
{
    if (!examination->has_workload)
        workload_of_trace(examination->trace, &examination->workload);
    examination->has_workload = true;
    return &examination->workload;
}

void examination_report(struct examination *examination, const char *kind, int64_t bytes,
                        const char *message, const char *advice)
{
    VEC_PUSH(&examination->trace->digest.findings,
             (struct finding){kind, bytes, message, advice, NULL, NO_VALUE, NO_VALUE});
}

const struct span *examination_next_span(const struct examination *examination, enum phase phase,
                                         int64_t event)
{
    VEC_EACH (const struct span, span, &examination->trace->spans)
        if (span->phase == phase && span->first_event > event)
            return span;
    return NULL;
}

static void report_missing_history(struct examination *examination)
{
    const struct counters *end = &examination->trace->digest.moments[MOMENT_END].bytes;

    if (end->reserved > 0)
        examination_report(examination, "partial_history", end->allocated,
                           "The snapshot has no history: it shows what was live at the dump, which "
                           "may be far less than at the peak.",
                           HOW_TO_RECORD);
}

static void report_partial_history(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    int64_t older_bytes = 0;

    VEC_EACH (const struct block, block, &trace->blocks)
        older_bytes += block_is_live(block, EVENT_BEFORE) ? block->requested_bytes : 0;
    const char *cause =
        trace->gaps.count
            ? examination_printf(examination, "Events are missing between the dumps, in %zu %s",
                                 trace->gaps.count, trace->gaps.count == 1 ? "place" : "places")
            : examination_printf(examination,
                                 "The history started late or wrapped, with %s already live",
                                 SIZE_TEXT(older_bytes));
    examination_report(examination, "partial_history", older_bytes,
                       examination_printf(examination,
                                          "%s. Peaks are those of the recorded part; the job's "
                                          "own may have been higher.",
                                          cause),
                       HOW_TO_RECORD);
}

static void report_contradiction(struct examination *examination)
{
    examination_report(examination, "disagreement", NO_VALUE,
                       examination_printf(examination,
                                          "The snapshot's history and its final state disagree: "
                                          "%s.",
                                          examination->trace->digest.contradiction),
                       "Trust the figures at the end more than the peaks. If the history was "
                       "recorded with skip_actions, or the file was edited, record it again.");
}

void diagnose_trace(struct trace *trace, const struct user_rules *rules)
{
    struct examination examination = {.trace = trace, .rules = rules};

    detect_ooms(&examination);
    if (trace->digest.history == HISTORY_NONE) {
        report_missing_history(&examination);
    } else {
        detect_leak(&examination);
        detect_unused_graph(&examination);
        detect_held_gradients(&examination);
        detect_idle_cache(&examination);
    }
    if (trace->digest.history == HISTORY_PARTIAL)
        report_partial_history(&examination);
    if (trace->digest.contradiction)
        report_contradiction(&examination);
    if (examination.places)
        places_free(examination.places);
    workload_release(&examination.workload);
}
