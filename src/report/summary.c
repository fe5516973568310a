/* `summary`: where the memory went, and what to do. */
#include "report/summary.h"

static const struct column finding_columns[] = {
    {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, 0},
    {"advice", NULL, COLUMN_TEXT, 0},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
};

int report_summary(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    struct table *table = result_add_table(result, "findings", "Findings", finding_columns,
                                           COUNT_OF(finding_columns));
    finding_list findings = {0};
    int rc = report_diagnosis(subject, &request->selection, result, &findings, err);

    table->layout = LAYOUT_PROSE;
    VEC_EACH (const struct finding, finding, &findings) {
        table_put_text(table, finding->kind);
        table_put_integer(table, finding->bytes);
        table_put_text(table, finding->message);
        table_put_text(table, finding->advice);
        table_put_text(table, finding->process);
        table_put_integer(table, finding->rank);
        table_put_integer(table, finding->device);
    }
    VEC_RELEASE(&findings);
    summary_add_allocators(&subject->joined, &request->selection, result);
    result_add_table(result, "gpus", "GPUs", finding_columns, 1);
    report_sources(&subject->run, &subject->joined, result);
    return rc;
}
