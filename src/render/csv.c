/* One table as RFC 4180 has it, but with LF line ends. */
#include <string.h>

#include "render/render.h"
#include "render/writer.h"

static void escape_csv(struct text *text, char character)
{
    text_printf(text, character == '"' ? "\"%c" : "%c", character);
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Some
 * split lines at semicolons or tabs, so those are quoted too. */
static void spell_csv(struct text *text, const char *string)
{
    const char *quote = !*string || strpbrk(string, ",;\"\n\t") ? "\"" : "";
    char first = string[strspn(string, " \n\t")];

    text_puts(text, quote);
    if (first && strchr("=+-@", first))
        text_puts(text, "'");
    spell_escaped(text, string, "\"\n\t", escape_csv);
    text_puts(text, quote);
}

static void put_line(struct writer *writer, const struct table *table, size_t line)
{
    const char *separator = "";

    for (size_t column = 0; column < table->columns.count; column++) {
        if (table->columns.items[column].hints & (FOR_PEOPLE | HIDES_ROW))
            continue;
        writer_puts(writer, separator);
        if (line)
            writer_cell(writer, table, line - 1, column);
        else
            writer_string(writer, table->columns.items[column].name);
        separator = ",";
    }
    writer_puts(writer, "\n");
}

int render_csv(const struct result *result, const struct render_options *options, FILE *out,
               struct error *err)
{
    struct writer writer = {.out = out, .spell = spell_csv, .null = ""};
    const struct table *table = render_main_table(result, options);

    (void)err;
    for (size_t line = 0; table && line <= table_row_count(table); line++)
        put_line(&writer, table, line);
    writer_end(&writer);
    return 0;
}
