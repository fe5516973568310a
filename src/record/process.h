/* Other processes of this host, as /proc shows them. */
#ifndef RECORD_PROCESS_H
#define RECORD_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

/* A pid alone may come to mean another process. */
struct process_id {
    pid_t pid;
    int64_t start_ticks;
};

typedef VEC(struct process_id) process_ids;

/* Its `start_ticks` is 0 if there is no such process. */
struct process_id process_identify(pid_t pid);
bool process_is_running(struct process_id process);
/* Only if it is running. */
void process_signal(struct process_id process, int number);
/* A process counts as its own descendant. */
bool process_descends_from(pid_t pid, pid_t ancestor);
/* Appends the descendants of `ancestor` that are in our own process group. */
void process_list_family(pid_t ancestor, process_ids *family);

#endif
