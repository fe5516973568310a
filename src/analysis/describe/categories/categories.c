/* Gives every block a category. */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/describe/categories/rules.h"
#include "analysis/describe/stages.h"

/* Facts come before rules: a block that the job held as a parameter, a gradient or the like has
 * that category, and the later searches read it as they read their own results. */
static void label_by_name(const struct passes *passes, struct block *block)
{
    const struct tensor_kind *kind = block_kind(passes->trace, block);
    enum category category =
        kind->known ? role_category((enum role)kind->name.role) : CATEGORY_UNKNOWN;
    enum rule_number rule =
        kind->known == KNOWN_INFERRED ? RULE_like_named_blocks : RULE_recorded_name;

    /* Gathered weights have a rule that says more. */
    if (category == CATEGORY_PARAMETERS &&
        (passes->facts[block->stack].traits & TRAIT_GATHERS_WEIGHTS))
        category = CATEGORY_UNKNOWN;
    rule_label_as(block, category == CATEGORY_UNKNOWN ? RULE_none : rule, category);
}

static rule_search *const searches[] = {
    label_workspaces,         label_framework_buffers, label_passing_gradients,
    label_by_lifetime,        label_growing_caches,    label_decoding_caches,
    label_like_traced_blocks, label_copies_of_weights, label_leftover_workspaces,
    label_framework_sizes,    label_job_shape,         label_lasting_blocks,
    label_plain_code,         take_back_implausible,
};

/* Before any search: the job named it so, set-up code made it, or it is there from start to end. */
static bool may_be_weight(const struct passes *passes, const struct block *block)
{
    const struct stack_facts *facts = &passes->facts[block->stack];

    return block->category == CATEGORY_PARAMETERS ||
           (facts->traits & (TRAIT_MOVES_WEIGHTS | TRAIT_GATHERS_WEIGHTS)) ||
           facts->phase == PHASE_SETUP ||
           (block->alloc_event < passes->first_event && block->free_event == EVENT_NEVER &&
            !(facts->traits & TRAIT_OPTIMIZER));
}

static void apply_rules(struct trace *trace, const struct passes *passes)
{
    struct labeller labeller = {.trace = trace, .passes = passes};

    VEC_EACH (struct block, block, &trace->blocks) {
        label_by_name(passes, block);
        if (may_be_weight(passes, block))
            ++*map_at(&labeller.weight_sizes, (uint64_t)block->requested_bytes, 0);
    }
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        searches[i](&labeller);
        VEC_KEEP(struct lifetime, left, &labeller.unlabelled, block_is_unlabelled(left->block));
    }
    arena_release(&labeller.arena);
    VEC_RELEASE(&labeller.unlabelled);
    map_release(&labeller.weight_sizes);
}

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

/* Labels the blocks that have a matching frame and no earlier rule of the user's. */
static void apply_user_rule(struct trace *trace, const struct user_rule *rule, size_t index)
{
    const struct stacks *stacks = &trace->snapshot->stacks;
    bool *frames = xcalloc(stacks_frame_count(stacks) + 1, sizeof *frames); /* that match */
    bool *matching = xcalloc(stacks_count(stacks) + 1, sizeof *matching), is_used = false;

    for (uint32_t frame = 0; frame < stacks_frame_count(stacks); frame++)
        frames[frame] = pattern_matches(rule->pattern, stacks_frame(stacks, frame));
    for (uint32_t number = 0; number < stacks_count(stacks); number++)
        for (size_t i = 0; i < stacks_get(stacks, number).depth; i++)
            matching[number] |= frames[stacks_get(stacks, number).frames[i]];
    VEC_EACH (struct block, block, &trace->blocks)
        if (matching[block->stack] && block->rule < RULE_user) {
            rule_label_as(block, RULE_user, (enum category)rule->category);
            block->rule += index;
            is_used = true;
        }
    if (!is_used)
        VEC_PUSH(&trace->digest.caveats, (struct caveat){CAVEAT_UNUSED_USER_RULE, rule});
    free(frames);
    free(matching);
}

void categories_describe_rules(struct description *description)
{
    for (const struct rule *rule = rule_table; rule <= &rule_table[RULE_user]; rule++)
        VEC_PUSH(&description->rules, (struct rule_info){rule->name, rule->detail, rule->evidence});
}

void categorise_trace(struct trace *trace, struct passes *passes, const struct user_rules *rules)
{
    trace->digest.caveats.count = 0;
    apply_rules(trace, passes);
    steps_derive(trace, passes);
    purposes_infer(passes);
    /* The user's rules come last, so that they change no block but those that they match. */
    for (size_t i = 0; rules && i < rules->rules.count; i++)
        apply_user_rule(trace, &rules->rules.items[i], i);
    caveats_add(trace, passes);
}
