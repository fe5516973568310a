/* What the user, a manifest or a profiler settles about a tenant before any curve is compared. */
#ifndef ANALYSIS_ALIGN_CONSTRAINTS_H
#define ANALYSIS_ALIGN_CONSTRAINTS_H

#include "analysis/align/align_state.h"

struct terms {
    const struct card *card;
    const char *card_evidence;
    bool no_card, no_listing;
    int64_t given_pid, own_pid;
};

/* Fails if --gpu-map names no GPU, or several. */
int terms_find(const struct parts *parts, const struct tenant *tenant, struct terms *terms,
               struct error *err);
/* Whether the tenant may be on the card. */
bool terms_allow(const struct parts *parts, const struct tenant *tenant, const struct terms *terms,
                 const struct card *card);

#endif
