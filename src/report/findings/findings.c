/* The part of `summary` that says what went wrong. */
#include "report/findings/findings.h"

#include <string.h>

static const struct column finding_columns[] = {
    {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, 0},
    {"advice", NULL, COLUMN_TEXT, NOT_FOR_PAPERS},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column oom_columns[] = {
    {"process", NULL, COLUMN_TEXT, 0},
    {"rank", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"device", NULL, COLUMN_INTEGER, 0},
    {"step", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"time_us", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"request_bytes", NULL, COLUMN_BYTES, 0},
    {"allocated_bytes", NULL, COLUMN_BYTES, 0},
    {"reserved_bytes", NULL, COLUMN_BYTES, 0},
    {"free_bytes", NULL, COLUMN_BYTES, 0},
    {"capacity_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"fatal", NULL, COLUMN_BOOLEAN, 0},
    {"cause", NULL, COLUMN_TEXT, 0},
    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"largest_free_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"repeats", NULL, COLUMN_INTEGER, 0},
    {"event", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"line", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

void report_findings(const struct subject *subject, const struct selection *selection,
                     const struct ledger *ledger, struct result *result)
{
    struct table *table = result_add_table(result, "findings", "Findings", finding_columns,
                                           COUNT_OF(finding_columns));
    report_post_mortem(subject, selection, result);
    struct table *ooms =
        result_add_table(result, "ooms", "Failed requests", oom_columns, COUNT_OF(oom_columns));
    struct diagnosis diagnosis =
        diagnose_run(&subject->alignment, selection->rank, selection->device, ledger);
    struct intern messages = {0};
    bool has_footer = false;

    table->layout = LAYOUT_PROSE;
    ooms->layout = LAYOUT_NONE;
    VEC_EACH (const struct oom_row, row, &diagnosis.ooms) {
        table_put(ooms, row->process, row->rank, row->device, row->step, row->time_us);
        table_put(ooms, row->request_bytes, row->allocated_bytes, row->reserved_bytes,
                  row->free_bytes, row->capacity_bytes, row->fatal, row->cause);
        table_put(ooms, row->limit_bytes, row->largest_free_bytes, row->repeats, row->event,
                  row->line);
    }
    VEC_EACH (const struct finding, finding, &diagnosis.findings) {
        const char *message = finding_words(finding, "message", result);
        const char *footer = finding_words(finding, "footer", result);
        size_t said = messages.entries.count;

        /* How to record better is one line for people, however many findings say it. */
        if (*footer && !has_footer) {
            const char *hint = finding_words(finding, "hint", result);
            result_add_note(result, "%s", footer)->hint = *hint ? hint : NULL;
            has_footer = true;
        }
        table_put(table, finding->kind_name, finding->bytes, message,
                  finding_words(finding, "advice", result), finding->process, finding->rank,
                  finding->device,
                  *footer || intern_bytes(&messages, message, strlen(message)) < said);
    }
    intern_release(&messages);
    diagnosis_release(&diagnosis);
}
