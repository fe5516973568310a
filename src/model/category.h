/* What bytes are used for, and the user's own rules about it. */
#ifndef MODEL_CATEGORY_H
#define MODEL_CATEGORY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

/* In the order of a table's columns. The user's own categories follow, from BUILTIN_CATEGORIES. */
enum category {
    CATEGORY_PARAMETERS,
    CATEGORY_GRADIENTS,
    CATEGORY_OPTIMIZER_STATE,
    CATEGORY_ACTIVATIONS,
    CATEGORY_INPUTS,
    CATEGORY_TEMPORARIES,
    CATEGORY_KV_CACHE,
    CATEGORY_COMMUNICATION,
    CATEGORY_WORKSPACE,
    CATEGORY_UNKNOWN,
    BUILTIN_CATEGORIES,
    MAX_CATEGORIES = 32
};

enum phase {
    PHASE_UNKNOWN, /* before the trace, or without evidence */
    PHASE_SETUP,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_RECOMPUTE,
    PHASE_OPTIMIZER,
    PHASE_BETWEEN, /* between passes: loading a batch, clipping, logging */
    PHASE_COUNT
};

struct user_rule {
    const char *pattern;
    int category;
    int64_t line; /* in the rules file */
};

/* The content of a --rules file. Zeroed, it has no rules. */
struct user_rules {
    VEC(struct user_rule) rules;
    VEC(const char *) new_categories;
    struct arena arena;
};

void user_rules_release(struct user_rules *rules);

/* `rules` may be NULL in each of these. */
int category_count(const struct user_rules *rules);
const char *category_name(const struct user_rules *rules, int category);
/* A category's name as a sentence has it: "optimizer state". Any other text comes back as it is. */
const char *category_words(const char *name);
/* -1 if there is none. What follows a slash is ignored. */
int category_named(const struct user_rules *rules, const char *name);

/* NULL for PHASE_UNKNOWN. */
const char *phase_name(enum phase phase);

/* Whether a job makes such blocks once, and keeps them from step to step. */
static inline bool category_is_kept(int category)
{
    return category == CATEGORY_PARAMETERS || category == CATEGORY_OPTIMIZER_STATE ||
           category == CATEGORY_COMMUNICATION || category == CATEGORY_WORKSPACE;
}

#endif
