/* Finds where an out-of-memory message starts in a line. */
#ifndef IMPORT_PASTED_OOM_START_H
#define IMPORT_PASTED_OOM_START_H

#include "import/pasted/oom_forms.h"

/* All that backend:cudaMallocAsync says in later releases. */
#define ASYNC_WORDS "Allocation on device"

struct oom_start {
    const char *text;    /* what a person would quote: from "CUDA out of memory" on */
    const char *clauses; /* for wording_feed; NULL if it did not come from PyTorch's allocator */
    const char *rest;    /* where to look for another */
    bool headless;       /* its first words are not on this line */
    const struct oom_form *form; /* if it is one of those; it then has `figures` */
    int64_t figures[WORDING_FIGURES];
};

/* The first at or after `from`, which points into `line`. `rows` is as for oom_form_find.
 */
bool oom_start_find(uint64_t rows, const char *line, const char *from, struct oom_start *start);

/* A message of oom_forms.c that begins in `lines`, which are joined, and ends in the `last` of
 * them. */
bool oom_start_find_wrapped(uint64_t rows, const char *lines, const char *last,
                            struct oom_start *start);

/* Where the name of the exception starts, if `line` has one shortly before `message` and stands as
 * the last line of a traceback would; else NULL. */
const char *oom_start_exception(const char *line, const char *message);

#endif
