/* The job's process, and the signals that reach us in its place.
 *
 * It stays in our process group and has our descriptors, signal mask and ignored signals, so that a
 * terminal or a scheduler treats it as it would without us. */
#ifndef RECORD_JOB_H
#define RECORD_JOB_H

#include <signal.h>

#include "record/environment.h"
#include "record/process.h"
#include "record/witness.h"

struct job {
    pid_t pid;
    bool has_ended;
    int wait_status;
    int dump_signal;
    sigset_t caught, passed_on, original_mask;
    struct sigaction original_on_child;
    process_ids family; /* its descendants, when a signal was last passed on */
    bool was_signalled;
    struct witness witness;
    const struct environment *environment;
    /* If set, it is called before SIGTERM, SIGINT or SIGHUP is passed on. */
    void (*before_ending)(void *context);
    void *context;
};

/* From here to job_release, signals wait for job_wait. */
void job_init(struct job *job, int dump_signal);
/* -1, with errno set, if the command could not be started. */
int job_start(struct job *job, char *const *command, const struct environment *environment);
/* Waits for one signal at most, and deals with it. True if it was the dump signal, which is left
 * to the caller. */
bool job_wait(struct job *job, int64_t timeout_ms);
/* Whether another SIGINT or SIGTERM is waiting. */
bool job_is_hurried(void);
/* Whether anything that was in `family` still runs. */
bool job_has_family(const struct job *job);
void job_release(struct job *job);

#endif
