/* What `plan` took for granted: each thing that the reader can check and a recording cannot. */
#include <inttypes.h>

#include "report/caveats.h"
#include "report/plan/plan.h"

static bool is_estimated(const prospect_list *rows, enum change_kind kind)
{
    VEC_EACH (const struct prospect, row, rows)
        if (row->recipe.values[kind] && !row->obstacles[kind] &&
            known(row->estimate.allocated_bytes))
            return true;
    return false;
}

static void note_completion(const struct planner *planner, struct table *table)
{
    const struct job *seen = &planner->trace->description.schedule.job;
    const char *end = trace_fatal_oom(planner->trace) ? "The job died" : "The recording ends";
    const char *optimizer = planner->schedule.job.optimizer.known && !seen->optimizer.known &&
                                    !job_uses(seen, USES_ADAM | USES_SGD)
                                ? " It never reached its optimizer, which is taken to be Adam."
                                : "";

    if (planner->completion == COMPLETION_FIRST_STEP)
        table_add_note(table,
                       "%s in its first step, which was completed from its weights and the "
                       "layers that ran.%s",
                       end, optimizer);
    else if (planner->completion == COMPLETION_LOWER_BOUND)
        table_add_note(table,
                       "%s before it showed all that it needs, so these are lower bounds.%s Record "
                       "a run that gets through two steps to see what can be taken back.",
                       end, optimizer);
    else if (planner->completion == COMPLETION_EVALUATION)
        table_add_note(table, "The trainer is set to evaluate, so an evaluation was added.");
    else if (planner->completion == COMPLETION_REPEATED && planner->trace->digest.steps.count == 1)
        table_add_detail(table, "One step was recorded. A second was added, as only then is the "
                                "optimizer's state held beside the activations.");
}

/* Recorded names go into the line of advice. From stacks the reader must find the layers. */
static void note_layers(const struct modules *modules, int64_t count, struct table *table)
{
    VEC_EACH (const struct module, module, &modules->list) {
        if (module->layer != 0 || modules->are_recorded)
            continue;
        table_add_note(table, "The layers are taken to be the %" PRId64 " calls like %s (%s).",
                       larger(count, modules->layer_count), module->name, module->type)
            ->hint = "`modules` lists them.";
        if (modules->caveat == LAYERS_VARY)
            table_add_note(table, "%s", layers_caveat_text(modules->caveat));
        return;
    }
}

void assumptions_note(const struct planner *planner, const prospect_list *rows, struct table *table)
{
    static const char *const types[] = {[PRECISION_32] = "run in 32 bits",
                                        [PRECISION_AUTOCAST] = "run under autocast",
                                        [PRECISION_16] = "have 16-bit weights"};
    const struct job *job = &planner->schedule.job;
    bool has_private_pools = false;

    note_completion(planner, table);
    if (planner->may_evaluate)
        table_add_note(table,
                       "The trainer has data to evaluate on, so the verdicts leave room for that.");
    if (is_estimated(rows, CHANGE_checkpoint) || is_estimated(rows, CHANGE_shard))
        note_layers(&planner->trace->modules, job->layers.value, table);
    if (job->precision.known == KNOWN_INFERRED &&
        (is_estimated(rows, CHANGE_precision) || is_estimated(rows, CHANGE_lora)))
        table_add_note(table, "By its sizes the job seems to %s.", types[job->precision.value])
            ->hint = "`record` notes types and shapes, and narrows the ranges.";
    VEC_EACH (const struct lane, lane, &planner->schedule.lanes)
        has_private_pools |= lane->pool > 0;
    if (has_private_pools)
        table_add_note(table,
                       "CUDA graphs or private pools hold memory that a change may not free.");
    if (planner->may_lack_peak)
        table_add_note(table, "The history is partial, so it may lack the job's peak.");
}
