/* {"schema": 1, "TABLE": [{column: value}, ...], ...}, with a row on each line. */
#include "render/render.h"
#include "render/writer.h"

static void put_table(struct writer *writer, const struct table *table)
{
    size_t rows = table_row_count(table);

    writer_puts(writer, ",\n");
    writer_string(writer, table->name);
    writer_puts(writer, ": [");
    for (size_t row = 0; row < rows; row++) {
        const char *separator = "";
        writer_puts(writer, row ? ",\n  {" : "\n  {");
        for (size_t column = 0; column < table->columns.count; column++) {
            if (table->columns.items[column].hints & (FOR_PEOPLE | HIDES_ROW))
                continue;
            writer_puts(writer, separator);
            writer_string(writer, table->columns.items[column].name);
            writer_puts(writer, ": ");
            writer_cell(writer, table, row, column);
            separator = ", ";
        }
        writer_puts(writer, "}");
    }
    writer_puts(writer, rows ? "\n]" : "]");
}

static void put_tables(struct writer *writer, const struct result *result,
                       const struct render_options *options)
{
    VEC_EACH (struct table *const, table, &result->tables)
        if (render_admits(options, *table))
            put_table(writer, *table);
}

static void put_parts(struct writer *writer, const struct result *result,
                      const struct render_options *options)
{
    writer_puts(writer, ",\n\"parts\": [");
    VEC_EACH (struct result *const, part, &result->parts) {
        writer_puts(writer, part == result->parts.items ? "\n" : ",\n");
        writer_puts(writer, "{\"command\": ");
        writer_string(writer, (*part)->command);
        writer_puts(writer, ", \"run\": ");
        if ((*part)->run)
            writer_string(writer, (*part)->run);
        else
            writer_puts(writer, "null");
        put_tables(writer, *part, options);
        writer_puts(writer, "}");
    }
    writer_puts(writer, "\n]");
}

int render_json(const struct result *result, const struct render_options *options, FILE *out,
                struct error *err)
{
    struct writer writer = {.out = out, .spell = spell_json, .null = "null"};

    (void)err;
    writer_puts(&writer, "{\"schema\": 1");
    put_tables(&writer, result, options);
    if (result->parts.count)
        put_parts(&writer, result, options);
    writer_puts(&writer, "}\n");
    writer_end(&writer);
    return 0;
}
