/* An output file that appears whole or not at all: it is written under a draft name beside its
 * target and renamed; an interruption removes the draft. A target that is not a regular file (a
 * pipe, /dev/stdout) is written to directly. */
#ifndef BASE_OUTFILE_H
#define BASE_OUTFILE_H

#include <stdio.h>

#include "base/error.h"

struct outfile {
    FILE *file;
    char *target, *draft;
};

int outfile_open(struct outfile *out, const char *path, struct error *err);
/* Either of these ends the outfile. */
int outfile_commit(struct outfile *out, struct error *err);
void outfile_discard(struct outfile *out);

#endif
