/* The variables that make a job load the Python module and the CUPTI library. */
#ifndef RECORD_ENVIRONMENT_H
#define RECORD_ENVIRONMENT_H

#include "base/vec.h"
#include "record/session.h"

struct environment {
    VEC(char *) assignments; /* NAME=VALUE, in the session's arena */
    bool has_python, has_cupti;
};

/* Tells the user of any part that must be left out. */
void environment_prepare(struct environment *environment, struct session *session,
                         const char *manifest_path);
/* In the job's process. */
void environment_apply(const struct environment *environment);
void environment_release(struct environment *environment);

#endif
