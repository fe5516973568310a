/* What a rule is, and what it may ask. Most rules are a test of one block's lifetime; the rest
 * search among the blocks that earlier rules (rules.def) have left unlabelled.
 *
 * "Plain code" is code outside any pass, optimizer or model set-up. An "older" block was made
 * before the trace began. */
#ifndef ANALYSIS_DESCRIBE_CATEGORIES_RULES_H
#define ANALYSIS_DESCRIBE_CATEGORIES_RULES_H

#include "analysis/describe/categories/categories.h"
#include "analysis/describe/passes/passes.h"

typedef VEC(struct block *) block_list;

/* An older block, and the traced one whose category it takes, however late that gets one. */
struct counterpart {
    struct block *older;
    const struct block *traced;
};

struct labeller {
    struct trace *trace;
    const struct passes *passes;
    block_list unlabelled;   /* the traced ones in order of birth */
    struct map weight_sizes; /* from a size to how many parameters may have it */
    VEC(struct counterpart) counterparts;
    int64_t matched_weight_bytes;          /* of the parameters that were found by their sizes */
    size_t passes_begun, recomputes_begun; /* at the birth last asked about, to spare a search */
};

/* What is known of one block. */
struct lifetime {
    const struct labeller *labeller;
    const struct passes *passes;
    const struct block *block;
    int32_t birth, death; /* its events; a block is live at the dump if `death` is EVENT_NEVER */
    const struct stack_facts *facts; /* of the stack that made it */
    uint32_t traits;                 /* likewise */
    enum phase born;         /* PHASE_BETWEEN in plain code; PHASE_UNKNOWN without evidence */
    const struct pass *pass; /* that it was born in; else NULL */
    const struct pass *before, *after; /* the nearest other passes; else NULL */
    int32_t pass_end; /* the last event of its pass; -1 if that is not in the trace */
    int32_t run_end;  /* the same, or that of its recompute run */
    int32_t next_forward, next_backward; /* their first events; else EVENT_NEVER */
};

#define IN(phase) (1U << PHASE_##phase)

/* A rule applies to a block that was born in one of its phases, by a stack with one of its traits,
 * and that passes its test; what it leaves out is not asked. A rule with `search` runs that
 * instead, and one with none of the four is a further label of the search before it. */
struct rule {
    const char *evidence; /* for people; see `struct rule_info` */
    enum category category;
    const char *detail;
    unsigned phases; /* IN(FORWARD) | ... */
    uint32_t traits;
    bool (*test)(const struct lifetime *lifetime);
    void (*search)(struct labeller *labeller);
    bool is_weak;
    bool is_certain;         /* so that plausibility.c leaves its labels alone */
    enum caveat_kind caveat; /* for when its blocks are many */
};

/* By a block's `rule`. The first stands for an unlabelled block. */
extern const struct rule *const rule_table[];

struct lifetime lifetime_of(struct labeller *labeller, const struct block *block);
/* PHASE_BETWEEN outside passes, and PHASE_UNKNOWN if it is never freed. */
enum phase lifetime_death_phase(const struct lifetime *lifetime);
/* The stack recorded with its free; STACK_EMPTY if there is none. */
uint32_t lifetime_free_stack(const struct lifetime *lifetime);
/* Whether it stays from one step to the next, as weights do. */
bool lifetime_is_lasting(const struct lifetime *lifetime);

/* Labels every block. */
void rules_apply(struct trace *trace, const struct passes *passes);
/* Gives the block the rule's category, which the caller may then refine. */
void rule_label(struct block *block, const struct rule *rule);

static inline bool block_is_unlabelled(const struct block *block)
{
    return block->rule == 0;
}

/* Whether it holds weights that stay on this GPU, unlike gathered ones. */
static inline bool block_is_weight(const struct block *block)
{
    return block->category == CATEGORY_PARAMETERS &&
           !(rule_table[block->rule]->traits & TRAIT_GATHERS_WEIGHTS);
}

static inline int64_t weights_of_size(const struct labeller *labeller, int64_t bytes)
{
    const int64_t *count = map_find(&labeller->weight_sizes, (uint64_t)bytes);

    return count ? *count : 0;
}

void counterparts_lend_categories(struct labeller *labeller);

/* Once every block has a category: says what the recording cannot reveal, and what is uncertain. */
void caveats_add(struct trace *trace, const struct passes *passes);

#endif
