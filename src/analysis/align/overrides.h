/* --utc-offset, --clock-shift, --gpu-map and --pid-map: each a list of [KEY=]VALUE. */
#ifndef ANALYSIS_ALIGN_OVERRIDES_H
#define ANALYSIS_ALIGN_OVERRIDES_H

#include "base/error.h"
#include "model/run.h"

struct override {
    const char *key; /* NULL if it is for all that no other item names */
    const char *value;
    int64_t number; /* seconds east, nanoseconds or a pid; NO_VALUE for "none" */
    bool used;
};

struct override_list {
    const char *flag;
    struct override *items;
    size_t count;
};

struct override_set {
    struct override_list utc_offset, clock_shift, gpu_map, pid_map;
};

int overrides_parse(const struct overrides *typed, struct arena *arena, struct override_set *out,
                    struct error *err);

/* The item whose key is the file, its base name, a folder above it or its host; else, with
 * `or_default`, the one without a key; else NULL. */
const struct override *override_for_file(const struct override_list *list, const char *file,
                                         const char *host, bool or_default);
/* The same for a device: "cuda:1", or "rank3" or a file, either perhaps followed by ":1". */
const struct override *override_for_device(const struct override_list *list, const char *file,
                                           int64_t rank, int64_t device);
/* Fails if an item with a key was never asked for. */
int overrides_check_used(const struct override_set *set, struct error *err);

/* "+05:30" */
const char *zone_text(struct arena *arena, int64_t offset_s);
/* The length of a file's name without the ending of a compressor. */
size_t file_stem_length(const char *file);
/* Whether `name` is the file's, perhaps before it was compressed. */
bool file_is_named(const char *file, const char *name);

#endif
