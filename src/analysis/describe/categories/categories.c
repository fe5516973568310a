#include "analysis/describe/categories/categories.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/describe/categories/rules.h"

/* Whether the glob matches the text from the start of one of its folders or names to the end. */
static bool matches_tail(const char *pattern, const char *text)
{
    for (const char *start = text;; start++) {
        if (fnmatch(pattern, start, 0) == 0)
            return true;
        if (!(start = strchr(start, '/')))
            return false;
    }
}

/* A pattern is FILE, FUNCTION, FILE:FUNCTION or FILE:LINE. */
static bool pattern_matches(const char *pattern, const struct frame *frame)
{
    struct text path = {0}, place = {0};
    const char *file = source_path_clean(frame->file, &path);
    bool matches = fnmatch(pattern, frame->function, 0) == 0 || matches_tail(pattern, file);

    if (!matches && strchr(pattern, ':')) {
        text_printf(&place, "%s:%s", file, frame->function);
        matches = matches_tail(pattern, text_string(&place));
        text_clear(&place);
        text_printf(&place, "%s:%" PRId64, file, frame->line);
        matches |= matches_tail(pattern, text_string(&place));
    }
    text_release(&path);
    text_release(&place);
    return matches;
}

/* By stack, the index of the first rule that matches any of its frames; else the rules' count. */
static size_t *match_stacks(const struct stacks *stacks, const struct user_rules *rules)
{
    size_t *by_frame = xcalloc(stacks_frame_count(stacks) + 1, sizeof *by_frame);
    size_t *by_stack = xcalloc(stacks_count(stacks) + 1, sizeof *by_stack);

    for (uint32_t frame = 0; frame < stacks_frame_count(stacks); frame++)
        while (by_frame[frame] < rules->rules.count &&
               !pattern_matches(rules->rules.items[by_frame[frame]].pattern,
                                stacks_frame(stacks, frame)))
            by_frame[frame]++;
    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack stack = stacks_get(stacks, number);
        by_stack[number] = rules->rules.count;
        for (size_t i = 0; i < stack.depth; i++)
            if (by_frame[stack.frames[i]] < by_stack[number])
                by_stack[number] = by_frame[stack.frames[i]];
    }
    free(by_frame);
    return by_stack;
}

/* They come last, so that moving some blocks changes no other block's category. */
static void apply_user_rules(struct trace *trace, const struct user_rules *rules)
{
    size_t *by_stack = match_stacks(&trace->snapshot->stacks, rules);
    bool *is_used = xcalloc(rules->rules.count, sizeof *is_used);

    VEC_EACH (struct block, block, &trace->blocks) {
        size_t index = by_stack[block->stack];
        if (index == rules->rules.count)
            continue;
        block->category = (uint8_t)rules->rules.items[index].category;
        block->rule = (uint16_t)(rule_count() + index);
        block->weak = false;
        is_used[index] = true;
    }
    for (size_t i = 0; i < rules->rules.count; i++)
        if (!is_used[i])
            VEC_PUSH(&trace->digest.caveats,
                     (struct caveat){CAVEAT_UNUSED_USER_RULE, &rules->rules.items[i]});
    free(by_stack);
    free(is_used);
}

void categorise_trace(struct trace *trace, struct passes *passes, const struct user_rules *rules)
{
    trace->digest.caveats.count = 0;
    rules_apply(trace, passes);
    steps_derive(trace, passes);
    purposes_infer(passes);
    if (rules && rules->rules.count)
        apply_user_rules(trace, rules);
    caveats_add(trace, passes);
}
