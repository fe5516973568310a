/* Finds each recorded process among nvidia-smi's, or failing that its GPU.
 *
 * Every pair that nothing rules out is an offer, and the best offers are taken first: what the user
 * said, then an equal pid, then curves that step together, then levels that are merely plausible.
 * A process has one pid on all its GPUs, and no two have the same. */
#include "analysis/align/similarity.h"
#include "analysis/align/constraints.h"
#include "base/text.h"

enum ground { GROUND_GIVEN, GROUND_PID, GROUND_STEPS, GROUND_LEVEL };

struct offer {
    struct tenant *tenant;
    struct card *card;
    struct listing *listing; /* NULL for an offer of the GPU alone */
    enum ground ground;
    enum link link;
    int64_t cost, level_bytes;
    struct likeness likeness;
    size_t order;
    bool has_rival;
};

typedef VEC(struct offer) offer_list;

/* The sample is taken to show the tenant's highest level or, if it is below that, its last. */
static bool compare_levels(struct offer *offer, const struct gauge *gauge)
{
    const struct curve *held = &offer->tenant->held;

    offer->level_bytes =
        gauge->peak_bytes >= held->peak_bytes ? held->peak_bytes : curve_final(held);
    offer->cost = gauge->peak_bytes - offer->level_bytes;
    offer->link = LINK_BY_LEVEL;
    return offer->cost >= 0 && offer->level_bytes > 0;
}

/* Fills in how the two compare. False if they cannot be compared, or contradict each other. */
static bool compare(struct parts *parts, struct offer *offer, const struct gauge *gauge)
{
    struct tenant *tenant = offer->tenant;

    if (!gauge->main || gauge->main->unjoined || !tenant->has_held)
        return false;
    if (tenant_is_timed(tenant) && tenant->clock == gauge->series.clock) {
        offer->likeness = likeness_of(&gauge->series, 0, &tenant->held);
        offer->cost = likeness_cost(&offer->likeness);
        offer->link = LINK_BY_TIME;
        if (likeness_is_possible(&offer->likeness))
            return true;
        if (offer->likeness.samples && !offer->listing && !tenant->conflict)
            tenant->conflict = parts_source(parts, gauge->main->source)->file;
        if (offer->likeness.samples || gauge->series.points.count > 1)
            return false;
    } else if (tenant_is_timed(tenant) && tenant->clock == RUN_CLOCK &&
               !gauge->main->by_level_only) {
        return false;
    }
    offer->ground = offer->ground == GROUND_STEPS ? GROUND_LEVEL : offer->ground;
    return compare_levels(offer, gauge);
}

/* Among equals, the usual way to lay out a job: rank N on the Nth GPU, cuda:N on GPU N. */
static int64_t layout_cost(const struct tenant *tenant, const struct card *card, size_t position)
{
    int64_t rank = tenant->owner->rank;

    return (known(rank) && rank != (int64_t)position ? 2 * KIB : 0) +
           (card->gpu.index != tenant->allocator.device ? KIB : 0);
}

static void make_offers(struct parts *parts, struct tenant *tenant, const struct terms *terms,
                        bool of_listings, offer_list *offers)
{
    for (size_t position = 0; position < parts->cards.count; position++) {
        struct card *card = parts->cards.items[position];
        size_t count = !of_listings ? 1 : terms->no_listing ? 0 : card->listings.count;
        if (!terms_allow(parts, tenant, terms, card))
            continue;
        for (size_t i = 0; i < count; i++) {
            struct listing *listing = of_listings ? card->listings.items[i] : NULL;
            struct offer offer = {tenant, card, listing, GROUND_STEPS, .order = offers->count};
            if (listing && !may_equal(terms->given_pid, listing->pid))
                continue;
            if (listing ? known(terms->given_pid) : terms->card != NULL)
                offer.ground = GROUND_GIVEN;
            else if (listing && listing->pid == terms->own_pid)
                offer.ground = GROUND_PID;
            else if (listing && same_string(listing->type, "G"))
                continue;
            if (!compare(parts, &offer, listing ? &listing->used : &card->used)) {
                if (offer.ground != GROUND_GIVEN)
                    continue;
                offer.link = offer.likeness.samples ? LINK_BY_TIME : LINK_NONE;
                offer.cost = MAX_SIZE_BYTES;
            }
            offer.cost += layout_cost(tenant, card, position);
            VEC_PUSH(offers, offer);
        }
    }
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;

    if (a->ground != b->ground)
        return COMPARE(a->ground, b->ground);
    return a->cost != b->cost ? COMPARE(a->cost, b->cost) : COMPARE(a->order, b->order);
}

/* With no step in common, only a level that a context explains, or the lack of any other
 * candidate, speaks for an offer. */
static void weigh_rivals(offer_list *offers, size_t first)
{
    size_t count = offers->count - first;

    if (count < 2)
        return;
    struct offer *own = offers->items + first;
    qsort(own, count, sizeof *own, compare_offers);
    offers->count = first;
    for (size_t i = 0; i < count; i++) {
        struct offer offer = own[i];
        int64_t excess = offer.link == LINK_BY_LEVEL ? offer.cost : offer.likeness.excess_bytes;
        offer.has_rival = i || (own[1].ground == offer.ground && own[1].cost - offer.cost < MIB);
        if (offer.ground <= GROUND_PID || offer.likeness.shared_bytes ||
            excess <= 2 * LARGE_CONTEXT_BYTES)
            offers->items[offers->count++] = offer;
    }
}

static bool pid_is_taken(const struct parts *parts, const struct offer *offer)
{
    VEC_EACH (struct owner *const, owner, &parts->owners)
        if (*owner != offer->tenant->owner && (*owner)->listed_pid == offer->listing->pid &&
            same_string((*owner)->machine, offer->card->machine))
            return true;
    return false;
}

static bool is_open(const struct parts *parts, const struct offer *offer, bool may_share)
{
    const struct owner *owner = offer->tenant->owner;
    int64_t held_bytes = curve_final(&offer->tenant->held);

    if (offer->tenant->card || (offer->listing && offer->listing->tenant) ||
        (owner->machine && offer->ground != GROUND_GIVEN && offer->listing &&
         !same_string(owner->machine, offer->card->machine)))
        return false;
    VEC_EACH (struct tenant *const, other, &offer->card->tenants) {
        if ((*other)->owner == owner && offer->ground != GROUND_GIVEN)
            return false;
        held_bytes += curve_final(&(*other)->held);
    }
    if (offer->listing)
        return may_equal(owner->listed_pid, offer->listing->pid) && !pid_is_taken(parts, offer);
    return offer->ground == GROUND_GIVEN || !offer->card->tenants.count ||
           (may_share && held_bytes <= offer->card->used.peak_bytes);
}

static const char *evidence_for(struct arena *arena, const struct offer *offer)
{
    if (offer->ground == GROUND_GIVEN)
        return "given by --pid-map";
    if (offer->ground == GROUND_PID)
        return "the process recorded that pid, and nvidia-smi's figure for it fits";
    const char *others = offer->has_rival ? "; another fits about as well" : "";
    if (offer->link == LINK_BY_LEVEL)
        return arena_printf(arena, "with no common clock, its highest figure fits the job's %s%s",
                            SIZE_TEXT(offer->level_bytes), others);
    if (!offer->likeness.shared_bytes)
        return arena_printf(arena, "its figure lies nearest above the job's, which is steady%s",
                            others);
    return arena_printf(arena, "its figure follows %s of the job's changes in memory%s",
                        SIZE_TEXT(offer->likeness.shared_bytes), others);
}

static void take(struct arena *arena, const struct offer *offer)
{
    struct tenant *tenant = offer->tenant;

    tenant->card = offer->card;
    tenant->listing = offer->listing;
    tenant->link = offer->link;
    tenant->level_bytes = offer->level_bytes;
    tenant->guessed = offer->ground == GROUND_LEVEL;
    tenant->evidence = evidence_for(arena, offer);
    tenant->conflict = NULL;
    VEC_PUSH(&offer->card->tenants, tenant);
    if (offer->listing) {
        offer->listing->tenant = tenant;
        tenant->owner->machine = offer->card->machine;
        tenant->owner->listed_pid = offer->listing->pid;
    }
}

static void match_round(struct parts *parts, const struct terms *terms, bool of_listings)
{
    offer_list offers = {0};

    for (size_t i = 0; i < parts->tenants.count; i++) {
        size_t first = offers.count;
        if (!parts->tenants.items[i]->card)
            make_offers(parts, parts->tenants.items[i], &terms[i], of_listings, &offers);
        weigh_rivals(&offers, first);
    }
    VEC_SORT(&offers, compare_offers);
    /* Ranks share a GPU only if there is none that fits for each. */
    for (int may_share = 0; may_share <= !of_listings; may_share++)
        VEC_EACH (const struct offer, offer, &offers)
            if (is_open(parts, offer, may_share))
                take(parts->arena, offer);
    VEC_RELEASE(&offers);
}

static bool any_listing_has_figures(const struct card *card)
{
    VEC_EACH (struct listing *const, listing, &card->listings)
        if ((*listing)->used.main)
            return true;
    return false;
}

static void infer(struct parts *parts, struct tenant *tenant, const struct terms *terms)
{
    struct arena *arena = parts->arena;
    const struct owner *owner = tenant->owner;
    const struct card *card = tenant->card;
    const char *who = known(owner->rank) ? arena_printf(arena, "rank%lld", (long long)owner->rank)
                      : parts->owners.count > 1 ? owner->file
                                                : NULL;
    const char *device = who && !known(tenant->allocator.device)
                             ? who
                             : arena_printf(arena, "%s:%lld", who ? who : "cuda",
                                            (long long)larger(tenant->allocator.device, 0));
    struct inference gpu = {device, "gpu",
                            .override = arena_printf(arena, "--gpu-map=%s=INDEX", device)};
    struct inference pid = {device, "pid",
                            .override = who ? arena_printf(arena, "--pid-map=%s=PID", who)
                                            : "--pid-map=PID"};

    tenant->subject = device;
    if (!card) {
        gpu.evidence = terms->no_card ? "left out by --gpu-map" : "no GPU in the logs fits it";
        gpu.doubtful = !terms->no_card && tenant->has_held;
        parts_infer(parts, gpu);
        return;
    }
    gpu.result = card->gpu.gpu;
    gpu.evidence = terms->card       ? terms->card_evidence
                   : tenant->listing ? "nvidia-smi lists the process there"
                                     : tenant->evidence;
    gpu.doubtful = tenant->guessed && !tenant->listing;
    parts_infer(parts, gpu);
    if (!tenant->listing && !any_listing_has_figures(card))
        return;
    pid.result =
        tenant->listing ? arena_printf(arena, "pid %lld", (long long)tenant->listing->pid) : NULL;
    pid.evidence = tenant->listing     ? tenant->evidence
                   : terms->no_listing ? "left out by --pid-map"
                                       : "no process that nvidia-smi lists fits it";
    pid.doubtful = tenant->listing ? tenant->guessed : !terms->no_listing;
    parts_infer(parts, pid);
}

static int check_given_pid(const struct tenant *tenant, const struct terms *terms,
                           struct error *err)
{
    if (!known(terms->given_pid) || tenant->owner->listed_pid == terms->given_pid)
        return 0;
    return error_misuse(err,
                        "--pid-map gives '%s' the pid %lld, which no log lists or another process "
                        "has; `summary --table=processes` lists them",
                        tenant->owner->file, (long long)terms->given_pid);
}

int match_tenants(struct parts *parts, struct error *err)
{
    size_t count = parts->tenants.count;
    struct terms *terms = arena_alloc(parts->arena, (count + 1) * sizeof *terms);

    for (size_t i = 0; i < count; i++)
        if (terms_find(parts, parts->tenants.items[i], &terms[i], err) < 0)
            return -1;
    match_round(parts, terms, true);
    match_round(parts, terms, false);
    for (size_t i = 0; i < count; i++) {
        if (check_given_pid(parts->tenants.items[i], &terms[i], err) < 0)
            return -1;
        if (parts->cards.count)
            infer(parts, parts->tenants.items[i], &terms[i]);
    }
    return 0;
}
