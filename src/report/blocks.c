#include "report/blocks.h"

#include <inttypes.h>

#include "report/caveats.h"
#include "report/labels.h"

const char *blocks_moment_text(const struct request *request, const struct allocator *allocator,
                               const struct moment *moment, struct result *result)
{
    enum when_kind kind = request->selection.at.kind;
    const char *name = kind == WHEN_STEP ? "the step's peak" : named_moment_label(kind);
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
        const char *text = caveat_text(caveat, result);
        if (result->strings.entries.count == known_strings)
            continue;
        if (caveat->kind == CAVEAT_UNUSED_USER_RULE)
            VEC_PUSH(&result->warnings, text);
        else
            VEC_PUSH(&result->notes, text);
    }
}
