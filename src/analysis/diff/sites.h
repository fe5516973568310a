/* The source lines that a process's stacks pass through, and which of them are the same line in
 * another recording, where the code may be installed elsewhere or have been edited. */
#ifndef ANALYSIS_DIFF_SITES_H
#define ANALYSIS_DIFF_SITES_H

#include "model/snapshot.h"

struct site {
    const char *file, *function; /* the file with slashes */
    int64_t line;
    /* Fingerprints, with a bit for each function that it calls and for the first size that each of
     * its stacks asked for. */
    uint64_t callees, sizes;
    const struct site *match; /* the same line in the other recording, if sites_match found it */
    bool file_is_paired;      /* with one of the other recording, by its path */
};

typedef VEC(struct site *) site_list;

/* It owns its strings, so it outlasts the history that it was made from. */
struct sites {
    site_list list;         /* by file, line and function */
    struct site **of_frame; /* by frame number; NULL for a frame without a file and line */
    struct intern strings;  /* its arena holds all of the above: release only this */
};

void sites_collect(const struct trace *trace, struct sites *out);
void sites_match(struct sites *before, struct sites *after);

#endif
