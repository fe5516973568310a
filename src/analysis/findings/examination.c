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

static const struct finding_figure *figures_copy(struct arena *arena,
                                                 const struct finding_figure *figures)
{
    size_t count = 0;

    while (figures && figures[count].name)
        count++;
    struct finding_figure *copy = arena_alloc(arena, (count + 1) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = (struct finding_figure){figures[i].name, figures[i].number,
                                          arena_strdup(arena, figures[i].text)};
    return copy;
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
                              .figures = figures_copy(examination->arena, figures)};

    finding_set_owner(&finding, examination->allocator);
    if (focus && !examination->allocator) {
        finding.process = focus->process->name;
        finding.rank = focus->process->rank;
        finding.device = focus->allocator.device;
    }
    return VEC_PUSH(examination->findings, finding);
}
