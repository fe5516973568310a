/* The two nvidia-smi loops: one over the GPUs and one over their processes. */
#ifndef RECORD_LOGGERS_H
#define RECORD_LOGGERS_H

#include <sys/types.h>

#include "record/session.h"

enum { LOGGER_GPUS, LOGGER_PROCESSES, LOGGER_COUNT };

struct logger {
    const char *path; /* NULL if there is no log */
    pid_t pid;        /* 0 if it is not running */
    bool has_failed;
};

struct loggers {
    struct session *session;
    struct logger each[LOGGER_COUNT];
    int64_t interval_ms;
};

/* Returns once the logs show the GPUs without the job, or the user was told why they do not. */
void loggers_start(struct loggers *loggers, struct session *session);
/* Restarts them if the interval is another; 0 stops them. */
void loggers_set_interval(struct loggers *loggers, int64_t interval_ms);
/* Notices one that has ended by itself. */
void loggers_check(struct loggers *loggers);

#endif
