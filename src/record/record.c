/* PENDING: not built yet. */
#include "record/record.h"

int record_job(const struct record_options *options, int *wait_status, struct error *err)
{
    (void)options, (void)wait_status;
    return error_set(err, "not built yet");
}
