#include "analysis/predict/remedy.h"

static const char *const candidates[] = {
    EXPANDABLE_CONF,
    "",
    "roundup_power2_divisions:4",
    "max_split_size_mb:512",
    "max_split_size_mb:128",
    "garbage_collection_threshold:0.8",
};

/* The later candidates seldom win, and findings do not wait for them. */
enum { LIKELY_CANDIDATES = 4 };

struct search {
    const struct workload *workload;
    struct limits limits;
    enum limit_kind kind;
    int64_t (*measure)(const struct search *search, const struct conf *conf);
};

const char *remedy_candidate(size_t index)
{
    return index < COUNT_OF(candidates) ? candidates[index] : NULL;
}

static struct remedy best_of(const struct search *search, const struct conf *in_use,
                             int64_t enough_bytes)
{
    struct remedy best = {NULL, NO_VALUE};

    for (size_t i = 0; i < LIKELY_CANDIDATES && !(best.conf && best.bytes <= enough_bytes); i++) {
        struct conf conf;
        struct error unused;
        if (conf_parse(candidates[i], &conf, &unused) < 0 || conf_same(&conf, in_use))
            continue;
        int64_t bytes = search->measure(search, &conf);
        if (remedy_clearly_less(bytes, best.bytes))
            best = (struct remedy){candidates[i], bytes};
    }
    return best;
}

static int64_t measure_reserved(const struct search *search, const struct conf *conf)
{
    struct simulation result = simulate(search->workload, conf, search->limits, NULL);

    return result.survived ? result.peak_reserved_bytes : NO_VALUE;
}

static int64_t measure_limit(const struct search *search, const struct conf *conf)
{
    return simulate_smallest_limit(search->workload, conf, search->kind);
}

struct remedy remedy_least_reserved(const struct workload *workload, const struct conf *in_use,
                                    struct limits limits, int64_t enough_bytes)
{
    struct search search = {.workload = workload, .limits = limits, .measure = measure_reserved};

    return best_of(&search, in_use, enough_bytes);
}

struct remedy remedy_smallest_limit(const struct workload *workload, const struct conf *in_use,
                                    enum limit_kind kind, int64_t enough_bytes)
{
    struct search search = {.workload = workload, .kind = kind, .measure = measure_limit};

    return best_of(&search, in_use, enough_bytes);
}
