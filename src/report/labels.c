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
