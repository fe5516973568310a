#include "model/category.h"

#include <string.h>

static const char *const builtin_names[BUILTIN_CATEGORIES] = {
    "parameters",  "gradients", "optimizer_state", "activations", "inputs",
    "temporaries", "kv_cache",  "communication",   "workspace",   "unknown",
};

void user_rules_release(struct user_rules *rules)
{
    VEC_RELEASE(&rules->rules);
    VEC_RELEASE(&rules->new_categories);
    arena_release(&rules->arena);
}

int category_count(const struct user_rules *rules)
{
    return BUILTIN_CATEGORIES + (rules ? (int)rules->new_categories.count : 0);
}

const char *category_name(const struct user_rules *rules, int category)
{
    if (category < BUILTIN_CATEGORIES)
        return builtin_names[category];
    return rules->new_categories.items[category - BUILTIN_CATEGORIES];
}

const char *category_words(const char *name)
{
    return strcmp(name, "optimizer_state") == 0 ? "optimizer state"
           : strcmp(name, "kv_cache") == 0      ? "KV cache"
                                                : name;
}

int category_named(const struct user_rules *rules, const char *name)
{
    size_t length = strcspn(name, "/");

    for (int category = 0; category < category_count(rules); category++) {
        const char *candidate = category_name(rules, category);
        if (strlen(candidate) == length && strncmp(candidate, name, length) == 0)
            return category;
    }
    return -1;
}

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {
        NULL, "setup", "forward", "backward", "recompute", "optimizer", "between",
    };

    return names[phase];
}
