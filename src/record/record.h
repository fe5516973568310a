/* Runs a job, and records it into a folder. */
#ifndef RECORD_RECORD_H
#define RECORD_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct record_options {
    const char *folder;
    char *const *command; /* ends with NULL */
    const char *program;  /* our own argv[0] */
    const char *context, *stacks, *names;
    int64_t max_entries;
    int64_t steps, seconds, dump_signal, interval_ms; /* 0 if not given */
    void (*tell)(const char *message);                /* one line for the user, on standard error */
};

/* Fails only before the job starts. `wait_status` is the job's, as waitpid gives it. */
int record_job(const struct record_options *options, int *wait_status, struct error *err);

#endif
