/* What lay on a GPU beside a process's allocator, at one time. A peer is another recorded process
 * on that GPU.
 *
 * A sample is older than the moment asked for, and the allocator may have grown by gigabytes since.
 * So nothing is subtracted at the moment itself. The context's size is taken at the nearest quiet
 * sample, one around which the process's memory did not change, and carried over. */
#ifndef ANALYSIS_LEDGER_SURROUNDINGS_H
#define ANALYSIS_LEDGER_SURROUNDINGS_H

#include "analysis/align/align_state.h"
#include "analysis/ledger/ledger.h"

struct figure {
    int64_t bytes; /* NO_VALUE if no source gives it */
    enum evidence evidence;
};

struct surroundings {
    struct figure outside, foreign; /* the first includes the second */
    struct figure others, unlisted;
    struct figure unexplained;  /* instead of `outside` and `others`; without `foreign` */
    bool fills_gpu;             /* whether these, the allocator and its peers are all there is */
    enum evidence sum_evidence; /* the sum may be surer than its parts */
    bool is_from_message;
    struct other_processes other;
    int64_t peer_bytes;
    int64_t poll_ns; /* the time of the list of processes that was used; else NO_VALUE */
    enum disagreement disagreement;
    int64_t disagreement_bytes;
};

/* `time_ns` may be NO_VALUE. */
struct surroundings surroundings_of(const struct device_process *recorded, int64_t time_ns);
/* Whether `peer` is another recorded process that `others` leaves out. */
bool surroundings_has_peer(const struct surroundings *around, const struct device_process *recorded,
                           const struct device_process *peer);

/* quiet.c: what the series shows beyond all that the device processes hold, at the quiet sample
 * that best describes the time; NO_VALUE if there is none. */
struct figure quiet_excess(const struct series *series,
                           struct device_process *const *device_processes, size_t count,
                           int64_t time_ns);
/* The GPU's level before the processes came or after they left; NO_VALUE if the log has neither. */
int64_t quiet_baseline(const struct series *series, struct device_process *const *device_processes,
                       size_t count);
/* message.c: fills `around` from an OOM message. */
void surroundings_from_message(const struct device_process *recorded, const struct message_ref *ref,
                               struct surroundings *around);

static inline void other_processes_add(struct other_processes *other, int64_t pid, int64_t bytes,
                                       const char *program)
{
    other->count = larger(other->count, 0) + 1;
    if (bytes > other->largest_bytes)
        *other = (struct other_processes){other->count, pid, bytes, program};
}

#endif
