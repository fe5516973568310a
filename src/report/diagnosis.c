/* PENDING: not built yet. */
#include "report/reports.h"

int report_diagnosis(struct subject *subject, const struct selection *selection,
                     struct result *result, finding_list *findings, struct error *err)
{
    (void)subject, (void)selection, (void)findings, (void)err;
    result_add_table(result, "ooms", NULL, NULL, 0);
    return 0;
}
