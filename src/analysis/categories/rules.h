/* The rules that give blocks their categories. rules.c has their table; a block gets the first one
 * that applies. Most are a test of one block's lifetime; the rest search among the unlabelled
 * blocks.
 */
#ifndef ANALYSIS_CATEGORIES_RULES_H
#define ANALYSIS_CATEGORIES_RULES_H

#include "analysis/categories/categories.h"
#include "analysis/phases/passes.h"

/* In the order in which they are tried. */
enum rule {
    RULE_WORKSPACE_SIZE,
    RULE_WORKSPACE_FRAMES,
    RULE_GRADIENT_BUCKET,
    RULE_GATHERED_WEIGHTS,
    RULE_CACHE_FRAMES,
    RULE_MODEL_SETUP,
    RULE_OUTLIVES_OPTIMIZER,
    RULE_SECOND_ORDER_GRAPH,
    RULE_OUTLIVES_BACKWARD,
    RULE_FREED_BY_HOOK,
    RULE_COLLECTIVE_BUFFER,
    RULE_OUTLIVES_RECOMPUTE,
    RULE_COMPILER_SCRATCH,
    RULE_FORWARD_SCRATCH,
    RULE_BACKWARD_SCRATCH,
    RULE_OPTIMIZER_SCRATCH,
    RULE_GROWING_CACHE,
    RULE_OUTLIVES_FORWARD,
    RULE_LIKE_TRACED_BLOCKS,
    RULE_PARAMETER_SIZES,
    RULE_GRADIENT_SIZES,
    RULE_STATE_SIZES,
    RULE_COPY_OF_WEIGHTS,
    RULE_LEFTOVER_WORKSPACE,
    RULE_OLDER_BUCKETS,
    RULE_FIXED_BATCH,
    RULE_LASTING_LEFTOVER,
    RULE_KEPT_FOR_BACKWARD,
    RULE_PILES_UP,
    RULE_FEEDS_FORWARD,
    RULE_ACTIVATION_SIZES,
    RULE_SHORT_LIVED,
    RULE_NONE,
    RULE_COUNT
};

typedef VEC(struct block *) block_list;

struct twins {
    struct block *older;
    const struct block *traced;
};

struct labeller {
    struct trace *trace;
    const struct passes *passes;
    block_list unlabelled; /* the traced ones in order of birth; a search may leave labelled ones */
    struct map weight_sizes; /* the sizes that a parameter may have */
    VEC(struct twins) twins;
    struct map sites;                      /* see sites.c */
    size_t passes_begun, recomputes_begun; /* at the birth last asked about, to spare a search */
};

/* What is known of one block. */
struct lifetime {
    const struct labeller *labeller;
    const struct block *block;
    uint32_t traits;         /* of the stack that made it */
    enum phase born;         /* PHASE_BETWEEN in plain code; PHASE_UNKNOWN without evidence */
    const struct pass *pass; /* that it was born in; else NULL */
    const struct pass *before, *after; /* the nearest other passes; else NULL */
    int32_t pass_end; /* the last event of its pass; -1 if that is not in the trace */
    int32_t run_end;  /* the same, or that of its recompute run */
    int32_t next_forward, next_backward; /* their first events; else EVENT_NEVER */
};

/* A rule applies to a block that was born in one of its phases, by a stack with one of its traits,
 * and that passes its test; what a row leaves out is not asked. A row with `search` runs that
 * instead, and the rows after it that have nothing but a description are labels of that search. */
struct rule_row {
    struct rule_info info;
    enum category category;
    unsigned phases;
    uint32_t traits;
    bool (*test)(const struct lifetime *lifetime);
    void (*search)(struct labeller *labeller);
    void (*prepare)(struct labeller *labeller); /* for this row's test and later ones */
    bool is_weak;
};

extern const struct rule_row rule_table[RULE_COUNT];

struct lifetime lifetime_of(struct labeller *labeller, const struct block *block);
/* Whether it is live at the event or, for EVENT_NEVER, at the dump. */
bool lifetime_reaches(const struct lifetime *lifetime, int32_t event);
/* PHASE_BETWEEN outside passes, and PHASE_UNKNOWN if it is never freed. */
enum phase lifetime_death_phase(const struct lifetime *lifetime);
/* The stack recorded with its free; STACK_EMPTY if there is none. */
uint32_t lifetime_free_stack(const struct lifetime *lifetime);
/* Whether it stays from one step to the next, as weights do. */
bool lifetime_is_lasting(const struct lifetime *lifetime);

/* Labels every block. */
void rules_apply(struct trace *trace, const struct passes *passes);
/* Gives the block the rule's category, which the caller may then refine. */
void rule_label(struct block *block, enum rule rule);

static inline bool block_is_unlabelled(const struct block *block)
{
    return block->rule == RULE_NONE;
}

/* The searches. */
void workspaces_search_traced(struct labeller *labeller);
void workspaces_search_leftovers(struct labeller *labeller);
void caches_search_growing(struct labeller *labeller);
void twins_search(struct labeller *labeller);
/* Again at the end, as later rules label some of the traced twins. */
void twins_lend_categories(struct labeller *labeller);
void sizes_search_copies(struct labeller *labeller);
void leftovers_search_buckets(struct labeller *labeller);
void leftovers_search_batch(struct labeller *labeller);
void leftovers_search_weights(struct labeller *labeller);

/* How each line of plain code behaves over the whole trace. */
void sites_survey(struct labeller *labeller);
bool site_loads_batches(const struct lifetime *lifetime);
bool site_handles_results(const struct lifetime *lifetime);
bool site_makes_activations(const struct lifetime *lifetime);
bool site_piles_up(const struct lifetime *lifetime);

/* Once every block has a category: says what the recording cannot reveal, and what is uncertain. */
void caveats_add(struct trace *trace, const struct passes *passes);

#endif
