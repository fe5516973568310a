/* What `top`, `modules` and `allocations` share. */
#ifndef REPORT_BLOCKS_H
#define REPORT_BLOCKS_H

#include "report/reports.h"

/* The allocator and the moment asked for. Its trace then has the blocks that are live then. */
int blocks_select(const struct request *request, const struct allocator **allocator,
                  struct moment *moment, struct error *err);

/* That of --at if it was given, else the OOM that ended the trace, else the peak. */
struct when blocks_telling_when(const struct request *request, const struct allocator *allocator);

/* "at the peak (step 3, backward)"; the result owns it. */
const char *blocks_moment_text(const struct request *request, const struct allocator *allocator,
                               const struct moment *moment, struct result *result);

/* The trace's caveats as notes, and those about --rules as warnings; each only once. */
void blocks_add_caveats(const struct trace *trace, struct result *result);

#endif
