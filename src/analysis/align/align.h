/* Works out what belongs to what among a run's files: their clocks, hosts, GPUs and processes. It
 * needs the traces' digests but not their histories. align_state.h describes the stages. */
#ifndef ANALYSIS_ALIGN_ALIGN_H
#define ANALYSIS_ALIGN_ALIGN_H

#include "analysis/replay/moment.h"
#include "model/alignment.h"

/* Fails only on a wrong override. The caller releases `out` either way. */
int align_run(const struct run *run, struct alignment *out, struct error *err);
void alignment_release(struct alignment *alignment);
/* Frees the samples and curves, after which there is no ledger, timeline or moment of the GPU's
 * peak. The rows and the other moments stay. */
void alignment_drop_samples(struct alignment *alignment);

/* What a ledger or a chart is about. Exactly one is set: an allocator; a process that CUPTI
 * recorded but PyTorch did not; or a GPU, if nothing was recorded inside its processes. */
struct focus {
    const struct allocator *allocator;
    const struct process_row *process;
    const struct gpu_row *gpu;
};

typedef VEC(struct focus) focus_list;

static inline const char *focus_gpu(struct focus focus)
{
    return focus.allocator ? focus.allocator->gpu
           : focus.process ? focus.process->gpu
                           : focus.gpu->gpu;
}

/* Whether its GPU is known only as the default device, or as the one GPU of a log without numbers.
 */
bool focus_gpu_needs_no_name(struct focus focus);

/* Every focus that is not an allocator: processes, then GPUs, each the fullest first. `rank` and
 * `device` (for a GPU, its index) narrow them, unless NO_VALUE. */
focus_list align_other_focuses(const struct alignment *alignment, int64_t rank, int64_t device);

/* The `subject` of the inferences about its GPU and pid, to compare by address; or NULL. */
const char *align_inference_subject(struct focus focus);

/* What the allocator's log of steps mainly counts: a job with an optimizer counts its steps. */
enum step_kind step_log_kind(const struct allocator *allocator);
/* Whether that log has steps from times that the trace lacks. */
bool step_log_has_more(const struct allocator *allocator);
/* By that log, the number of one of the trace's steps within the whole job; else NO_VALUE. */
int64_t job_step_number(const struct allocator *allocator, const struct step *step);

/* The time that WHEN_TIME or WHEN_PEAK_GPU_USED names, on the clock of the allocator's trace. */
int align_trace_time(const struct alignment *alignment, const struct allocator *allocator,
                     struct when when, int64_t *time_us, struct error *err);
/* A moment of an allocator that has no trace. With WHEN_EACH, each category's own maximum. */
int align_moment(const struct alignment *alignment, const struct allocator *allocator,
                 struct when when, struct moment *out, struct error *err);

#endif
