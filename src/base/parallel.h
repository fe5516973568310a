/* Work that shares nothing it changes, done at the same time. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include <stddef.h>

struct parallel_call {
    void *(*run)(void *argument);
    void *argument;
};

/* Returns when all are done. The caller's thread does the last, and any that gets no thread. */
void parallel_run(const struct parallel_call *calls, size_t count);

#endif
