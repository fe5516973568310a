/* CUPTI's conventions, whichever tool wrote its records down. */
#ifndef IMPORT_CUDA_ACTIVITY_H
#define IMPORT_CUDA_ACTIVITY_H

#include "model/run.h"

/* As a stream, context or device. */
#define ACTIVITY_NO_ID INT64_C(4294967295)

/* CUPTI counts from the epoch on Linux, and from the boot on Windows and WSL. */
struct stamp activity_stamp(int64_t ns);
/* Adds the event to the source's log, or counts it as damaged if it lacks an essential figure or
 * has an impossible one. Numbers may be as CUPTI gives them, with the bits of unsigned ones. */
void activity_add(struct source *source, struct cuda_event event);
/* A MEMORY record: `event` is at its start, and an `end_ns` of 0 means never freed. */
void activity_add_lifetime(struct source *source, struct cuda_event event, int64_t end_ns);
/* The process of all the log's CUDA events; NO_VALUE if there are several. */
int64_t activity_only_pid(const struct log *log);

/* NO_VALUE unless it is from 0 to `most`. */
static inline int64_t activity_up_to(int64_t value, int64_t most)
{
    return value >= 0 && value <= most ? value : NO_VALUE;
}

#endif
