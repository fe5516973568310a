/* Names for people, of what several reports mention. The result owns them. */
#ifndef REPORT_LABELS_H
#define REPORT_LABELS_H

#include "pipeline/subject.h"
#include "result/result.h"

/* "rank 3", "rank 3, device 1" or "device 0"; failing those, its process. */
const char *allocator_label(const struct allocator *allocator, struct result *result);
/* The run's name, and the allocator's if the run has several. `allocator` may be NULL. */
const char *run_label(const struct subject *subject, const struct allocator *allocator,
                      struct result *result);
/* "GPU 0", "cuda:1" or "the GPU" */
const char *gpu_label(struct focus focus);

/* A moment as it was asked for: "the peak", "step 3", "second 1.5". Not for WHEN_EACH. */
const char *when_label(struct when when, struct result *result);
/* The same in a title: "at the peak", "at the peak of the last step", "after 1.5 s". */
const char *when_title(struct when when, struct result *result);
/* The same to open a sentence: "At the peak", "When it ran out of memory". */
const char *when_opening(struct when when, struct result *result);
/* "the peak", or "the fullest recorded moment" where the peak that `when` asks for may lie outside
 * the history. Not for a snapshot without a history. */
const char *when_label_of(const struct allocator *allocator, struct when when,
                          struct result *result);
/* For an allocator whose peak is lost: "Tensors peaked at 6.83 GiB, but the history lacks that
 * moment". */
const char *lost_peak_words(const struct allocator *allocator, struct result *result);
/* Where it fell: "step 3, backward", "recorded step 1, forward", "setup"; NULL if that is not
 * known. `allocator` may be NULL. */
const char *place_label(const struct allocator *allocator, int64_t step, enum phase phase,
                        struct result *result);
/* "2.5 min" */
const char *duration_words(struct result *result, int64_t time_ns);

#endif
