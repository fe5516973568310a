#include "report/blocks.h"

#include "analysis/findings/failures.h"
#include "report/caveats.h"
#include "report/labels.h"

int blocks_select(const struct request *request, const struct allocator **allocator,
                  struct moment *moment, struct error *err)
{
    struct subject *subject = request->subjects[0];

    if (subject_select_trace(subject, &request->selection, allocator, err) < 0 ||
        subject_moment(subject, *allocator, request->selection.at, moment, err) < 0)
        return -1;
    return subject_need_blocks(subject, (*allocator)->trace, moment->event, err);
}

struct when blocks_telling_when(const struct request *request, const struct allocator *allocator)
{
    struct failure last = failures_last(allocator);

    return last.oom.fatal == 1 && known(last.oom.event) && !request->selection.at_given
               ? (struct when){WHEN_OOM, 0}
               : request->selection.at;
}

const char *blocks_moment_text(const struct request *request, const struct allocator *allocator,
                               const struct moment *moment, struct result *result)
{
    struct when when = request->selection.at;
    const char *place = place_label(allocator, moment->step, moment->phase, result);
    const char *below = allocator->peak_is_lost && peak_may_be_missed(allocator, when)
                            ? result_printf(result, ", below the job's peak of %s",
                                            SIZE_TEXT(allocator->peak.allocated))
                            : "";

    if (allocator->history == HISTORY_NONE)
        return result_printf(result, "at the dump%s", below);
    if (when.kind == WHEN_TIME)
        when = (struct when){WHEN_EVENT, moment->event};
    const char *name =
        when.kind == WHEN_STEP ? "the step's peak" : when_label_of(allocator, when, result);
    return place ? result_printf(result, "at %s (%s)%s", name, place, below)
                 : result_printf(result, "at %s%s", name, below);
}

void blocks_add_caveats(const struct trace *trace, struct result *result)
{
    VEC_EACH (const struct caveat, caveat, &trace->digest.caveats) {
        size_t known_strings = result->strings.entries.count;
        const char *text = caveat_text(caveat, result);
        if (result->strings.entries.count == known_strings)
            continue;
        if (caveat->kind == CAVEAT_UNUSED_USER_RULE)
            VEC_PUSH(&result->warnings, text);
        else
            result_add_note(result, "%s", text)->hint = caveat_hint(caveat);
    }
}
