/* The rows of a digest's OOMs and findings. */
#include "store/rows.h"

#define ROW struct oom
static const struct row_type ooms =
    ROW_TYPE("derived_ooms", INTEGER(event), INTEGER(time_us), INTEGER(step), INTEGER(phase),
             INTEGER(repeats), INTEGER(fatal), INTEGER(still_growing), INTEGER(request_bytes),
             INTEGER(segment_bytes), INTEGER(allocated_bytes), INTEGER(active_bytes),
             INTEGER(reserved_bytes), INTEGER(device_free_bytes), TEXT(line),
             INTEGER(largest_free_bytes), INTEGER(pinned_bytes), INTEGER(pin_count),
             INTEGER(pin_bytes), TEXT(pin_line), TEXT(remedy_conf), INTEGER(remedy_bytes));
#undef ROW

#define ROW struct finding
static const struct row_type findings =
    ROW_TYPE("derived_findings", TEXT(kind), INTEGER(bytes), TEXT(message), TEXT(advice),
             TEXT(process), INTEGER(rank), INTEGER(device));
#undef ROW

void diagnosis_rows(struct rows *rows, enum rows_verb verb, struct digest *digest)
{
    ROWS_APPLY(rows, verb, &ooms, &digest->ooms);
    ROWS_APPLY(rows, verb, &findings, &digest->findings);
}
