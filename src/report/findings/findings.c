/* The part of `summary` that says what went wrong. */
#include "report/findings/findings.h"

#include <string.h>

#include "analysis/findings/ranks.h"
#include "report/findings/post_mortem.h"
#include "report/findings/template.h"

static const struct column finding_columns[] = {
    {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, 0},
    {"advice", NULL, COLUMN_TEXT, 0},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"repeated", NULL, COLUMN_BOOLEAN, HIDES_ROW},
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

static void add_oom_row(struct table *table, const struct oom_row *row)
{
    table_put_text(table, row->process);
    table_put_integer(table, row->rank);
    table_put_integer(table, row->device);
    table_put_integer(table, row->step);
    table_put_integer(table, row->time_us);
    table_put_integer(table, row->request_bytes);
    table_put_integer(table, row->allocated_bytes);
    table_put_integer(table, row->reserved_bytes);
    table_put_integer(table, row->free_bytes);
    table_put_integer(table, row->capacity_bytes);
    table_put_integer(table, row->fatal);
    table_put_text(table, row->cause);
    table_put_integer(table, row->limit_bytes);
    table_put_integer(table, row->largest_free_bytes);
    table_put_integer(table, row->repeats);
    table_put_integer(table, row->event);
    table_put_text(table, row->line);
}

static struct finding_words explain_death(const struct subject *subject,
                                          const struct selection *selection,
                                          const struct finding *finding, struct table *table)
{
    const struct allocator *allocator =
        ranks_choose(&subject->alignment, selection->rank, selection->device, false);
    struct failure failure = failures_last(allocator);
    struct post_mortem post_mortem = {subject, allocator, &failure, table->result};
    struct text text = {0};

    text_puts(&text, post_mortem_message(&post_mortem));
    template_fill("[{deaths=1}| It is the first of {deaths} to run out.]", finding, &text);
    struct finding_words words = {result_printf(table->result, "%s", text.bytes),
                                  post_mortem_advice(&post_mortem)};
    text_release(&text);
    post_mortem_add_row(&post_mortem, table);
    return words;
}

void report_findings(const struct subject *subject, const struct selection *selection,
                     const struct ledger *ledger, struct result *result)
{
    struct table *table = result_add_table(result, "findings", "Findings", finding_columns,
                                           COUNT_OF(finding_columns));
    struct table *post_mortem = post_mortem_add_table(result);
    struct table *ooms =
        result_add_table(result, "ooms", "Failed requests", oom_columns, COUNT_OF(oom_columns));
    struct diagnosis diagnosis =
        diagnose_run(&subject->alignment, selection->rank, selection->device, ledger);
    struct intern messages = {0};

    table->layout = LAYOUT_PROSE;
    ooms->layout = LAYOUT_NONE;
    VEC_EACH (const struct oom_row, row, &diagnosis.ooms)
        add_oom_row(ooms, row);
    VEC_EACH (const struct finding, finding, &diagnosis.findings) {
        struct finding_words words = finding->kind == FINDING_OOM
                                         ? explain_death(subject, selection, finding, post_mortem)
                                         : finding_words(finding, result);
        size_t said = messages.entries.count;

        table_put_text(table, finding->kind_name);
        table_put_integer(table, finding->bytes);
        table_put_text(table, words.message);
        table_put_text(table, words.advice);
        table_put_text(table, finding->process);
        table_put_integer(table, finding->rank);
        table_put_integer(table, finding->device);
        table_put_integer(table,
                          intern_bytes(&messages, words.message, strlen(words.message)) < said);
    }
    intern_release(&messages);
    diagnosis_release(&diagnosis);
}
