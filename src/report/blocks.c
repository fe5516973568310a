#include "report/blocks.h"

#include <inttypes.h>

#include "analysis/attribution/attribution.h"
#include "base/text.h"

int blocks_parse_rows(const struct request *request, size_t *out, struct error *err)
{
    int64_t rows = 0;

    if (!request->rows)
        return 0;
    if (!same_string(request->rows, "all") && (!integer_parse(request->rows, &rows) || rows < 0))
        return error_misuse(err, "--rows: '%s' is no number of rows; give one, or 'all'",
                            request->rows);
    *out = rows ? (size_t)rows : SIZE_MAX;
    return 0;
}

int blocks_moment(const struct request *request, const struct allocator *allocator,
                  struct moment *out, struct error *err)
{
    if (request->selection.at.kind == WHEN_EACH)
        return error_misuse(err, "--at=each is no one moment; it is for `table` only");
    return subject_moment(request->subjects[0], allocator, request->selection.at, out, err);
}

const char *blocks_moment_text(const struct request *request, const struct allocator *allocator,
                               const struct moment *moment, struct result *result)
{
    static const char *const names[WHEN_EACH] = {
        [WHEN_PEAK] = "the peak",
        [WHEN_PEAK_ALLOCATED] = "the peak of allocated memory",
        [WHEN_PEAK_RESERVED] = "the peak of reserved memory",
        [WHEN_PEAK_GPU_USED] = "the GPU's peak",
        [WHEN_END] = "the end",
        [WHEN_OOM] = "the OOM",
        [WHEN_STEP] = "the step's peak",
    };
    const char *name = names[request->selection.at.kind];
    struct arena arena = {0};

    if (allocator->history == HISTORY_NONE)
        return "at the dump";
    if (!name)
        name = arena_printf(&arena, "event %" PRId64, moment->event);
    const char *place = moment_place(&arena, moment, (enum history)allocator->history);
    const char *text = place ? result_printf(result, "at %s (%s)", name, place)
                             : result_printf(result, "at %s", name);
    arena_release(&arena);
    return text;
}

void blocks_add_caveats(const struct trace *trace, struct result *result)
{
    VEC_EACH (const struct caveat, caveat, &trace->digest.caveats) {
        size_t known_strings = result->strings.entries.count;
        const char *text = result_printf(result, "%s", caveat->text);
        if (result->strings.entries.count == known_strings)
            continue;
        if (caveat->category == CAVEAT_ON_USER_RULES)
            VEC_PUSH(&result->warnings, text);
        else
            VEC_PUSH(&result->notes, text);
    }
}
