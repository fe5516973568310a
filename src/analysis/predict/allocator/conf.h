/* PYTORCH_CUDA_ALLOC_CONF, as far as it decides where blocks go. */
#ifndef ANALYSIS_PREDICT_ALLOCATOR_CONF_H
#define ANALYSIS_PREDICT_ALLOCATOR_CONF_H

#include "analysis/replay/reserved.h"
#include "base/error.h"
#include "model/snapshot.h"

struct conf {
    struct sizing sizing;
    int64_t max_unsplit_tail_bytes; /* max_non_split_rounding_mb */
    int64_t large_segment_bytes;    /* also the page of a large expandable segment */
    double collection_threshold;    /* 0 if off */
    double memory_fraction;         /* 0 if there is none */
    bool expandable;
    bool cannot_expand; /* of a recording: its PyTorch refused expandable segments, or would */
};

struct conf conf_default(void);
/* Accepts "" and a leading "PYTORCH_CUDA_ALLOC_CONF=". Refuses what PyTorch would, as misuse. */
int conf_parse(const char *text, struct conf *conf, struct error *err);
/* The settings in force at the dump. */
struct conf conf_recorded(const struct trace *trace);
/* The variable that its PyTorch reads; `snapshot` may be NULL. */
const char *conf_variable(const struct snapshot *snapshot);
/* Whether the two place blocks alike under one limit. */
bool conf_same(const struct conf *a, const struct conf *b);

/* `placement` after those options of `in_use` (which may be NULL) that it does not replace, such as
 * the ones for pinned memory: a line that the user can paste over their own. */
const char *conf_replace_placement(struct arena *arena, const char *in_use, const char *placement);

/* The segment that a rounded request asks the driver for. */
int64_t conf_segment_bytes(const struct conf *conf, int64_t rounded_bytes);

#endif
