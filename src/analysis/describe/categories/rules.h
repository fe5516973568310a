/* The rules that give blocks their categories (rules.def), and the searches that apply them. Each
 * search labels some of the blocks that the searches before it have left; only caches.c and
 * plausibility.c change a label.
 *
 * "Plain code" is code outside any pass, optimizer or model set-up. An "older" block was made
 * before the trace began. A "lasting" block stays from step to step. */
#ifndef ANALYSIS_DESCRIBE_CATEGORIES_RULES_H
#define ANALYSIS_DESCRIBE_CATEGORIES_RULES_H

#include "analysis/describe/passes/passes.h"
#include "base/hash.h"

#define RULE(name, ...) RULE_##name,
enum rule_number {
#include "analysis/describe/categories/rules.def"
};
#undef RULE

struct rule {
    const char *name;
    enum category category;
    const char *evidence, *detail; /* see `struct rule_info` */
    bool is_weak;
    bool is_certain;         /* so that plausibility.c leaves its labels alone */
    enum caveat_kind caveat; /* given when the rule has labelled enough bytes to show in a table */
};

extern const struct rule rule_table[];

typedef VEC(struct block *) block_list;

/* What is known of one block. */
struct lifetime {
    const struct passes *passes;
    struct block *block;
    int32_t birth, death;   /* its events; a block is live at the dump if `death` is EVENT_NEVER */
    uint32_t stack, traits; /* of the code that made it, even where the block's own stack is lost */
    uint32_t free_stack;    /* STACK_EMPTY unless frees have stacks of their own */
    enum phase born;        /* PHASE_BETWEEN in plain code; PHASE_UNKNOWN without evidence */
    const struct pass *pass;           /* that it was born in; else NULL */
    const struct pass *before, *after; /* the nearest other passes; else NULL */
    int32_t pass_end; /* the last event of its pass; -1 if that is not in the trace */
    int32_t next_forward, next_backward; /* their first events; else EVENT_NEVER */
};

typedef VEC(struct lifetime) lifetime_list;

struct lifetime lifetime_of(const struct passes *passes, struct block *block);
/* PHASE_BETWEEN outside passes, and PHASE_UNKNOWN if it is never freed. */
enum phase lifetime_death_phase(const struct lifetime *lifetime);
/* Whether it stays from one step to the next, as weights do. */
bool lifetime_is_lasting(const struct lifetime *lifetime);

/* An older block, and the traced one whose category it takes. That may be labelled later. */
struct counterpart {
    struct block *older;
    const struct block *traced;
};

struct labeller {
    struct trace *trace;
    const struct passes *passes;
    lifetime_list unlabelled; /* what label_by_lifetime leaves; the traced ones in order of birth */
    struct map weight_sizes;  /* from a size to how many parameters may have it */
    VEC(struct counterpart) counterparts;
    int64_t matched_weight_bytes; /* of the parameters that were found by their sizes */
    bool has_rocm_workspaces;
    struct arena arena; /* for the searches' lists */
};

/* The searches, in the order in which categories.c runs them. */
typedef void rule_search(struct labeller *labeller);
rule_search label_workspaces, label_framework_buffers, label_passing_gradients, label_by_lifetime,
    label_growing_caches, label_decoding_caches, label_like_traced_blocks, label_copies_of_weights,
    label_leftover_workspaces, label_framework_sizes, label_job_shape, label_lasting_blocks,
    label_plain_code, take_back_implausible;

/* For the rules that may give any category. */
static inline void rule_label_as(struct block *block, enum rule_number rule, enum category category)
{
    block->rule = (uint16_t)rule;
    block->category = (uint8_t)category;
    block->weak = rule_table[rule].is_weak;
}

static inline void rule_label(struct block *block, enum rule_number rule)
{
    rule_label_as(block, rule, rule_table[rule].category);
}

static inline bool block_is_unlabelled(const struct block *block)
{
    return block->rule == RULE_none;
}

/* Whether it holds weights that stay on this GPU, unlike gathered ones. */
static inline bool block_is_weight(const struct block *block)
{
    return block->category == CATEGORY_PARAMETERS && block->rule != RULE_gathered_weights;
}

/* A key for the blocks that one line makes again and again. */
static inline uint64_t stack_and_size(const struct block *block)
{
    return hash_mix(block->stack, (uint64_t)block->requested_bytes);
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
