/* What `plan` took for granted: each thing that the reader can check and a recording cannot. */
#include <inttypes.h>

#include "report/caveats.h"
#include "report/plan/plan.h"

static bool is_estimated(const estimate_list *estimates, enum change_kind kind)
{
    VEC_EACH (const struct estimate, estimate, estimates)
        if (estimate->recipe.values[kind] && !estimate->obstacles[kind] &&
            known(estimate->allocated_bytes))
            return true;
    return false;
}

static void note_completion(const struct planner *planner, struct table *table)
{
    const struct job_facts *facts = &planner->schedule.facts;
    bool died = workload_fatal_oom(planner->trace);
    const char *end = died ? "The job died" : "The recording ends";
    const char *optimizer = facts->optimizer_is_assumed
                                ? " It never reached its optimizer, which is taken to be Adam."
                                : "";

    if (facts->completion == COMPLETION_FIRST_STEP)
        table_add_note(table,
                       "%s in its first step, which was completed from its weights and the layers "
                       "that ran.%s",
                       end, optimizer);
    else if (facts->completion == COMPLETION_LOWER_BOUND)
        table_add_note(table,
                       "%s before it showed all that it needs, so every figure is a lower bound.%s "
                       "A recording with a smaller batch would settle it.",
                       end, optimizer);
    else if (facts->completion == COMPLETION_REPEATED && planner->trace->digest.steps.count > 1)
        table_add_note(table, "%s within step %zu, which was completed from the step before.", end,
                       planner->trace->digest.steps.count);
    else if (facts->completion == COMPLETION_REPEATED)
        table_add_note(table, "One step was recorded. A second was added, as only then is the "
                              "optimizer's state held beside the activations.");
}

static void note_layers(const struct planner *planner, struct table *table)
{
    const struct modules *modules = &planner->trace->modules;

    VEC_EACH (const struct module, module, &modules->list) {
        if (module->layer != 0)
            continue;
        table_add_note(table, "The layers are taken to be the %" PRId64 " calls like %s (%s).",
                       planner->schedule.facts.layer_count, module->name, module->type)
            ->hint = "`modules` lists them.";
        if (modules->caveat == LAYERS_VARY)
            table_add_note(table, "%s", layers_caveat_text(modules->caveat));
        return;
    }
}

void assumptions_note(const struct planner *planner, const estimate_list *estimates,
                      struct table *table)
{
    static const char *const types[] = {[PRECISION_32] = "run in 32 bits",
                                        [PRECISION_AUTOCAST] = "run under autocast",
                                        [PRECISION_16] = "have 16-bit weights"};
    const struct job_facts *facts = &planner->schedule.facts;

    note_completion(planner, table);
    if (is_estimated(estimates, CHANGE_checkpoint) || is_estimated(estimates, CHANGE_shard) ||
        is_estimated(estimates, CHANGE_lora))
        note_layers(planner, table);
    if (!facts->has_names &&
        (is_estimated(estimates, CHANGE_precision) || is_estimated(estimates, CHANGE_lora)))
        table_add_note(table,
                       "A snapshot has no types or shapes; by its sizes the job seems to %s.",
                       types[facts->precision])
            ->hint = "`record` notes them.";
    if (facts->skips_steps)
        table_add_note(table, "Of its %zu steps, the first few and the fullest were replayed.",
                       planner->trace->digest.steps.count);
    if (facts->has_private_pools)
        table_add_note(table,
                       "CUDA graphs or private pools hold memory that a change may not free.");
    if (planner->may_lack_peak)
        table_add_note(table, "The history is partial, so it may lack the job's peak.");
}
