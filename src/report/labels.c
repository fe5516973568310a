#include "report/labels.h"

#include <inttypes.h>

const char *allocator_label(const struct allocator *allocator, struct result *result)
{
    if (known(allocator->rank) && allocator->device > 0)
        return result_printf(result, "rank %" PRId64 ", device %" PRId64, allocator->rank,
                             allocator->device);
    if (known(allocator->rank))
        return result_printf(result, "rank %" PRId64, allocator->rank);
    if (known(allocator->device))
        return result_printf(result, "device %" PRId64, allocator->device);
    return result_printf(result, "%s", allocator->process);
}

const char *run_label(const struct subject *subject, const struct allocator *allocator,
                      struct result *result)
{
    if (!allocator || subject->alignment.allocators.count == 1)
        return subject->run.name;
    return result_printf(result, "%s, %s", subject->run.name, allocator_label(allocator, result));
}

const char *named_moment_label(enum when_kind kind)
{
    static const char *const labels[WHEN_EACH + 1] = {
        [WHEN_PEAK] = "the peak",
        [WHEN_PEAK_ALLOCATED] = "the peak of allocated memory",
        [WHEN_PEAK_RESERVED] = "the peak of reserved memory",
        [WHEN_PEAK_GPU_USED] = "the GPU's peak",
        [WHEN_END] = "the end",
        [WHEN_OOM] = "the OOM",
    };

    return labels[kind];
}
