/* A run's peaks, for every command. The alignment decides each allocator's once, from all that
 * speaks of it: its history, PyTorch's own counters in a manifest or a printed summary, and an OOM
 * message. A peak is known, or else it is a lower bound.
 *
 * These are the peaks of the job as far as it got. Whether it died is a separate question. */
#ifndef ANALYSIS_ALIGN_PEAKS_H
#define ANALYSIS_ALIGN_PEAKS_H

#include "model/alignment.h"
#include "model/when.h"

struct peak {
    int64_t bytes;                     /* NO_VALUE if nothing gives a figure */
    bool is_known;                     /* else the true peak may be higher */
    const struct allocator *allocator; /* whose it is; NULL if the run shows none */
    const struct allocator *doubtful;  /* one whose own peak is not known; else NULL */
};

/* For the metrics of nvidia-smi and CUPTI, that of its process or GPU while the job ran. */
struct peak peak_of_allocator(const struct allocator *allocator, enum metric metric);
/* The highest of the allocators that `rank` and `device` admit, known only if each one's is. In a
 * run without allocators it is that of the logs, and `device` is nvidia-smi's index. */
struct peak peak_of_run(const struct alignment *alignment, int64_t rank, int64_t device,
                        enum metric metric);

/* Whether `when` asks for a peak of PyTorch's, and the history may give a lower moment instead. */
bool peak_may_be_missed(const struct allocator *allocator, struct when when);

#endif
