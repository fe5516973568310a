/* What the readers of monitors share. */
#ifndef IMPORT_MONITORS_MONITORS_H
#define IMPORT_MONITORS_MONITORS_H

#include "model/run.h"

/* Adds a sample of the GPU with that index, in a new poll if the GPU came up in the last one.
 * Counts it as damaged instead, and gives NULL, unless its figures make sense. */
struct gpu_sample *monitor_add_sample(struct source *source, const char *kind,
                                      struct logged_gpu gpu, int64_t used_bytes);

#endif
