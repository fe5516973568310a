/* Which files make which runs, from the paths that the user named. */
#ifndef PIPELINE_INPUTS_H
#define PIPELINE_INPUTS_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

struct input {
    const char *path;
    const char *file;       /* its name within the run */
    const char *stored_run; /* if `path` is another store: the run to take from it */
    size_t argument;        /* which of the paths named it */
    bool in_folder;
    long long size_bytes; /* -1 if it can be read only once */
};

struct run_inputs {
    const char *name;
    const char *path; /* the first that led to it */
    VEC(struct input) inputs;
};

struct inputs {
    VEC(struct run_inputs) runs;
    struct arena arena;
};

/* Each folder or loose file becomes a run named after it, or with `name` all become one. The file
 * at `store_path` is left out. Call this before opening that store: looking at a file drops the
 * process's locks on it. The caller releases `out` also on failure. */
int inputs_find(const char *const *paths, size_t count, const char *name, const char *store_path,
                struct inputs *out, struct error *err);
void inputs_release(struct inputs *given);

#endif
