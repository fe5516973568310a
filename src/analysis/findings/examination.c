/* What detectors call: for what they are given, and to report what they find. */
#include "analysis/findings/detectors.h"

void examination_cannot_tell(struct examination *examination)
{
    examination->trace->digest.undecided_findings |= INT64_C(1) << examination->kind;
}

void examination_blame(struct examination *examination, const struct block *block)
{
    if (examination->blamed)
        examination->blamed[block - examination->trace->blocks.items] |= 1U << examination->kind;
}

const char *examination_line(const struct examination *examination, const struct block *block)
{
    return place_of_block(examination->places, block)->label;
}

struct finding *examination_report(struct examination *examination, const char *variant,
                                   int64_t bytes, const struct finding_figure *figures)
{
    struct finding finding = {.kind = examination->kind,
                              .variant = variant,
                              .bytes = bytes,
                              .event = NO_VALUE,
                              .time_us = NO_VALUE,
                              .figures = figures_join(examination->arena, figures, NULL)};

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
