#include "model/digest.h"

#include "base/units.h"

void digest_release(struct digest *digest)
{
    VEC_RELEASE(&digest->steps);
    VEC_RELEASE(&digest->leads);
    VEC_RELEASE(&digest->ooms);
    VEC_RELEASE(&digest->findings);
    VEC_RELEASE(&digest->caveats);
    arena_release(&digest->arena);
    *digest = (struct digest){0};
}

const struct step *digest_step(const struct digest *digest, int64_t number)
{
    int64_t count = (int64_t)digest->steps.count, index = number < 0 ? count + number : number - 1;

    return index >= 0 && index < count ? &digest->steps.items[index] : NULL;
}

struct moment moment_missing(void)
{
    struct moment moment = {
        .event = NO_VALUE,
        .time_us = NO_VALUE,
        .step = NO_VALUE,
        .phase = PHASE_UNKNOWN,
        .bytes = no_counters,
        .releasable_bytes = NO_VALUE,
        .fragmented_bytes = NO_VALUE,
        .private_pool_bytes = NO_VALUE,
        .largest_free_bytes = NO_VALUE,
        .weak_bytes = NO_VALUE,
    };

    for (int category = 0; category < MAX_CATEGORIES; category++)
        moment.category_bytes[category] = NO_VALUE;
    return moment;
}

const char *history_name(enum history history)
{
    return history == HISTORY_WHOLE ? "whole" : history == HISTORY_PARTIAL ? "partial" : "none";
}
