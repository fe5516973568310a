#include "analysis/predict/remedy.h"

#include "base/parallel.h"

static const char *const candidates[] = {
    EXPANDABLE_CONF,
    "",
    "roundup_power2_divisions:4",
    "max_split_size_mb:512",
    "max_split_size_mb:128",
    "garbage_collection_threshold:0.8",
};

/* The later candidates seldom win, so findings skip them. */
enum { LIKELY_CANDIDATES = 4 };

void remedy_list(const struct workload *workload, const struct conf *in_use, struct limits limits,
                 scenario_list *out)
{
    struct scenario scenario = {
        .limits = limits, .workload = workload, .smallest_limit_bytes = NO_VALUE};
    bool has_in_use = false;
    struct error unused;

    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (conf_parse(scenario.text = candidates[i], &scenario.conf, &unused) < 0 ||
            (scenario.conf.expandable && in_use->cannot_expand) ||
            (scenario.conf.collection_threshold > 0 && !known(limits.cap_bytes)))
            continue;
        has_in_use |= scenario.in_use = conf_same(&scenario.conf, in_use);
        VEC_PUSH(out, scenario);
    }
    if (!has_in_use)
        VEC_PUSH(out, (struct scenario){NULL, *in_use, limits, true, .workload = workload});
}

static void *play(void *argument)
{
    struct scenario *scenario = argument;

    scenario->estimate =
        estimate_of(scenario->workload, &scenario->conf, scenario->limits,
                    (struct doubt){.is_lower_bound = scenario->workload->cut_short});
    scenario->smallest_limit_bytes =
        simulate_smallest_limit(scenario->workload, &scenario->conf, LIMIT_CAP);
    /* Survival is not monotonic, so the search can miss a cap that was just seen to work. */
    if (scenario->estimate.limited.survived)
        scenario->smallest_limit_bytes =
            smaller(scenario->smallest_limit_bytes, scenario->limits.cap_bytes);
    return NULL;
}

/* Each takes several replays, and they share only the workload, which none changes. */
void remedy_play(scenario_list *scenarios)
{
    VEC(struct parallel_call) calls = {0};

    VEC_EACH (struct scenario, scenario, scenarios)
        VEC_PUSH(&calls, (struct parallel_call){play, scenario});
    parallel_run(calls.items, calls.count);
    VEC_RELEASE(&calls);
}

static int64_t need_of(const struct scenario *scenario)
{
    return scenario->estimate.limited.survived ? scenario->estimate.limited.peak_reserved_bytes
                                               : scenario->smallest_limit_bytes;
}

/* Each retry stalls the GPU. Between equals, the setting in use stays. */
static bool is_better(const struct scenario *a, const struct scenario *b)
{
    if (a->estimate.limited.survived != b->estimate.limited.survived)
        return a->estimate.limited.survived;
    if (a->estimate.limited.survived && a->estimate.limited.retries != b->estimate.limited.retries)
        return a->estimate.limited.retries < b->estimate.limited.retries;
    return remedy_clearly_less(need_of(a), need_of(b)) ||
           (a->in_use && !remedy_clearly_less(need_of(b), need_of(a)));
}

/* By insertion: near ties make is_better no total order, which qsort needs. */
void remedy_rank(scenario_list *scenarios)
{
    struct scenario *all = scenarios->items;

    for (size_t next = 1; next < scenarios->count; next++) {
        struct scenario moved = all[next];
        size_t at = next;
        for (; at > 0 && is_better(&moved, &all[at - 1]); at--)
            all[at] = all[at - 1];
        all[at] = moved;
    }
}

struct remedy remedy_best(struct trace *trace, struct limits limits, enum limit_kind kind,
                          int64_t enough_bytes)
{
    struct scenario best = {.smallest_limit_bytes = NO_VALUE};
    struct conf in_use = conf_recorded(trace);
    struct workload workload;
    scenario_list all = {0};

    workload_of_trace(trace, &workload);
    remedy_list(&workload, &in_use, limits, &all);
    for (size_t i = 0; i < LIKELY_CANDIDATES && (!best.text || need_of(&best) > enough_bytes);
         i++) {
        struct scenario *next = &all.items[i];
        if (next->in_use)
            continue;
        if (kind != LIMIT_NONE)
            next->smallest_limit_bytes = simulate_smallest_limit(&workload, &next->conf, kind);
        else
            next->estimate.limited = simulate(&workload, &next->conf, limits, NULL);
        if (is_better(next, &best))
            best = *next;
    }
    VEC_RELEASE(&all);
    workload_release(&workload);
    if (best.text)
        best.text = conf_replace_placement(&trace->digest.arena,
                                           snapshot_allocator_conf(trace->snapshot), best.text);
    return (struct remedy){best.text, need_of(&best)};
}
