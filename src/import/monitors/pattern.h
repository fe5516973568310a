/* Figures that programs print between fixed words. */
#ifndef IMPORT_MONITORS_PATTERN_H
#define IMPORT_MONITORS_PATTERN_H

#include "model/run.h"

/* The figure in the first place where `text` has the pattern: words, then '#', then any more words,
 * as in "weights take #;". It must start a word. '#' is a number, which is multiplied by its unit,
 * or else by `bare_unit`. MB and GB are powers of 1024, as all of these programs mean them.
 *
 * NO_VALUE if there is none, or if the text was `cut` where more digits may have followed.
 * `last_digit`, if not NULL, is raised to what the number's last digit is worth. */
int64_t pattern_figure(const char *text, const char *pattern, int64_t bare_unit, bool cut,
                       int64_t *last_digit);

/* Adds a sample of the GPU with that index, in a new poll if the GPU came up in the last one.
 * Counts it as damaged instead, and gives NULL, unless its figures make sense. */
struct gpu_sample *monitor_add_sample(struct source *source, const char *kind,
                                      struct logged_gpu gpu, int64_t used_bytes);

#endif
