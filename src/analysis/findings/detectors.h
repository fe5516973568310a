/* The parts of diagnose_trace. Each looks for one thing, and adds it to the trace's digest. */
#ifndef ANALYSIS_FINDINGS_DETECTORS_H
#define ANALYSIS_FINDINGS_DETECTORS_H

#include "analysis/predict/workload.h"
#include "analysis/stacks/places.h"

struct examination {
    struct trace *trace;
    const struct user_rules *rules;
    /* Private: made at first use. */
    struct places *places;
    struct workload workload;
    bool has_workload;
};

struct places *examination_places(struct examination *examination);
const struct workload *examination_workload(struct examination *examination);
/* A string that lives as long as the digest. */
#define examination_printf(examination, ...)                                                       \
    arena_printf(&(examination)->trace->digest.arena, __VA_ARGS__)
/* The strings must live as long as the digest. */
void examination_report(struct examination *examination, const char *kind, int64_t bytes,
                        const char *message, const char *advice);

/* The first span of that phase to begin after `event`; NULL if there is none. */
const struct span *examination_next_span(const struct examination *examination, enum phase phase,
                                         int64_t event);

/* First: the others read the digest's OOMs. */
void detect_ooms(struct examination *examination);
void detect_leak(struct examination *examination);
void detect_unused_graph(struct examination *examination);
void detect_held_gradients(struct examination *examination);
void detect_idle_cache(struct examination *examination);

#endif
