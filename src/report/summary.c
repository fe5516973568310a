/* PENDING: not built yet. */
#include "report/reports.h"

int report_summary(const struct request *request, struct result *result, struct error *err)
{
    (void)request, (void)result;
    return error_set(err, "not built yet");
}
