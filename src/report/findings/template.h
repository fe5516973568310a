/* Sentences with holes for a finding's figures.
 *
 *   {name}        the figure; a size if its name ends in "bytes", seconds if in "_ns"
 *   {name=value}  nothing, but it counts as missing unless the figure has that value
 *   [one|other]   the first choice that misses no figure; nothing if each misses one */
#ifndef REPORT_FINDINGS_TEMPLATE_H
#define REPORT_FINDINGS_TEMPLATE_H

#include "base/text.h"
#include "model/diagnosis.h"

/* Appends to `out`. Outside brackets a missing figure reads "-", and the result is false. Besides
 * its figures, a finding has `bytes` and `likewise`. */
bool template_fill(const char *template, const struct finding *finding, struct text *out);

#endif
