/* --utc-offset, --clock-shift, --gpu-map and --pid-map: each a list of [KEY=]VALUE. */
#ifndef ANALYSIS_ALIGN_OVERRIDES_H
#define ANALYSIS_ALIGN_OVERRIDES_H

#include "base/error.h"
#include "model/run.h"

enum override_flag { UTC_OFFSET, CLOCK_SHIFT, GPU_MAP, PID_MAP };

struct override {
    enum override_flag flag;
    const char *key; /* NULL if it is for all that no other item names */
    const char *value;
    int64_t number; /* seconds east, nanoseconds or a pid; NO_VALUE for "none" */
    bool used;
};

typedef VEC(struct override) override_list;

/* The first two flags name a file, its base name, a folder above it or its host. The maps name a
 * device: "cuda:1", or "rank3" or a file, either perhaps followed by ":1". */
struct who {
    const char *file, *host;
    int64_t rank, device;
};

/* The list lives in the arena. */
int overrides_parse(const struct overrides *typed, struct arena *arena, override_list *out,
                    struct error *err);
/* The flag's last item that names `who`; else the one without a key; else NULL. */
const struct override *override_for(const override_list *list, enum override_flag flag,
                                    struct who who);
/* Fails if an item with a key was never asked for. */
int overrides_check_used(const override_list *list, struct error *err);

/* "+05:30" */
const char *zone_text(struct arena *arena, int64_t offset_s);

#endif
