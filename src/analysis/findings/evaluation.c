/* A peak in an evaluation, which no change to the training's batch or passes would lower. */
#include "analysis/findings/detectors.h"

/* The share of the peak, in percent, that the evaluation itself must hold. */
enum { LEAST_PERCENT = 10 };

void detect_evaluation(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct schedule *schedule = &trace->description.schedule;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct tensor *last = schedule_born_at(schedule, (double)peak->event);
    int64_t bytes =
        schedule_bytes(schedule, (double)peak->event, CATEGORY_TEMPORARIES, IS_EVALUATED) +
        schedule_bytes(schedule, (double)peak->event, CATEGORY_ACTIVATIONS, IS_EVALUATED);

    /* An evaluation that leaks is to be mended, whatever its batch. */
    if (!last || !(last->roles & IS_EVALUATED) || digest_finding(&trace->digest, FINDING_LEAK) ||
        digest_finding(&trace->digest, FINDING_UNUSED_GRAPH))
        return;
    if (bytes >= peak->bytes.requested / 100 * LEAST_PERCENT)
        examination_report(examination, job_uses(&schedule->job, USES_TRAINER) ? "trainer" : "own",
                           bytes, NULL)
            ->event = peak->event;
}
