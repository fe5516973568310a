/* The `sources` table: which files were read, and what was left out. */
#include "report/reports.h"

enum { TERMINAL_ROWS = 24 }; /* one screen */

static const struct column columns[] = {
    {"run", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"file", NULL, COLUMN_TEXT, 0},
    {"kind", NULL, COLUMN_TEXT, 0},
    {"status", NULL, COLUMN_TEXT, 0},
    {"damaged_records", "damaged", COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"utc_offset_s", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"note", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

struct table *report_sources(const struct run *run, const struct alignment *alignment,
                             struct result *result)
{
    struct table *table = result_table(result, "sources");

    if (!table)
        table = result_add_table(result, "sources", "Sources", columns, COUNT_OF(columns));
    table->terminal_rows = TERMINAL_ROWS;
    if (table_row_count(table))
        table->columns.items[0].hints = 0; /* several runs */
    for (size_t i = 0; i < run->sources.count; i++) {
        const struct source *source = &run->sources.items[i];
        table_put(table, run->name, source->file, source->kind,
                  source->skipped ? "skipped" : "read", source->damaged_records,
                  alignment->clocks.items[i].utc_offset_s, source->note);
    }
    return table;
}

void report_missing_sources(const struct run *run, struct result *result)
{
    VEC_EACH (const struct source, source, &run->sources)
        if (source->skipped && source->damaged_records)
            result_warn(result, "run '%s' lacks '%s', which is %s", run->name, source->file,
                        source->note);
}
