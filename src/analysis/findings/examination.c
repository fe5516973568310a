/* What detectors call: for what they are given, and to report what they find. */
#include "analysis/findings/detectors.h"

void examination_cannot_tell(struct examination *examination)
{
    examination->trace->digest.undecided_findings |= INT64_C(1) << examination->kind;
}

void examination_needs_modules(struct examination *examination)
{
    enum layers_caveat caveat = examination->trace->modules.caveat;

    if (caveat == LAYERS_COMPILED || caveat == LAYERS_NO_MODULES)
        examination_cannot_tell(examination);
}

void examination_blame(struct examination *examination, int64_t block)
{
    if (examination->blamed && block != NO_BLOCK)
        examination->blamed[block] |= 1U << examination->kind;
}

struct places *examination_places(struct examination *examination)
{
    if (!examination->places)
        examination->places = places_new(examination->trace, examination->rules);
    return examination->places;
}

const struct workload *examination_workload(struct examination *examination)
{
    if (!examination->has_workload)
        workload_of_trace(examination->trace, &examination->workload);
    examination->has_workload = true;
    return &examination->workload;
}

void finding_set_owner(struct finding *finding, const struct allocator *allocator)
{
    finding->process = allocator ? allocator->process : NULL;
    finding->rank = allocator ? allocator->rank : NO_VALUE;
    finding->device = allocator ? allocator->device : NO_VALUE;
}

struct finding *examination_report(struct examination *examination, const char *variant,
                                   int64_t bytes, const struct finding_figure *figures)
{
    const struct device_process *focus = examination->focus;
    struct finding finding = {.kind = examination->kind,
                              .variant = variant,
                              .bytes = bytes,
                              .event = NO_VALUE,
                              .time_us = NO_VALUE,
                              .figures = figures_join(examination->arena, figures, NULL)};

    finding_set_owner(&finding, examination->allocator);
    if (focus && !examination->allocator) {
        finding.process = focus->process->name;
        finding.rank = focus->process->rank;
        finding.device = focus->allocator.device;
    }
    return VEC_PUSH(examination->findings, finding);
}

void examination_keep_largest(struct examination *examination, size_t first, size_t most)
{
    finding_list *findings = examination->findings;

    if (findings->count - first <= most)
        return;
    for (size_t i = first + 1; i < findings->count; i++)
        if (findings->items[i].bytes > findings->items[first].bytes)
            findings->items[first] = findings->items[i];
    findings->items[first].likewise = (int64_t)(findings->count - first - 1);
    findings->count = first + 1;
}
