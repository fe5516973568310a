#include "render/writer.h"

#include <inttypes.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };

static void flush(struct writer *writer)
{
    fwrite(text_string(&writer->buffer), 1, writer->buffer.length, writer->out);
    text_clear(&writer->buffer);
}

static inline void append(struct writer *writer, const char *bytes, size_t length)
{
    struct text *buffer = &writer->buffer;

    if (buffer->length + length < buffer->capacity) {
        memcpy(buffer->bytes + buffer->length, bytes, length);
        buffer->length += length;
        return;
    }
    if (buffer->length >= BUFFER_BYTES)
        flush(writer);
    text_append(buffer, bytes, length);
}

void writer_puts(struct writer *writer, const char *raw)
{
    append(writer, raw, strlen(raw));
}

void writer_string(struct writer *writer, const char *string)
{
    int64_t *number = map_at(&writer->numbers, (uintptr_t)string, -1);

    if (*number < 0) {
        struct text spelled = {0};
        writer->spell(&spelled, string);
        *number = intern_bytes(&writer->spellings, text_string(&spelled), spelled.length);
        text_release(&spelled);
    }
    const struct interned *spelling = &writer->spellings.entries.items[*number];
    append(writer, spelling->bytes, spelling->length);
}

static void put_integer(struct writer *writer, int64_t value)
{
    char buffer[24], *end = buffer + sizeof buffer;
    char *start = digits_before(end, (uint64_t)imaxabs(value), 10);

    if (value < 0)
        *--start = '-';
    append(writer, start, (size_t)(end - start));
}

static void put_address(struct writer *writer, uint64_t address)
{
    char buffer[24] = "", *start = digits_before(buffer + sizeof buffer - 1, address, 16);

    *--start = 'x';
    *--start = '0';
    writer->spell(&writer->buffer, start);
}

static void put_real(struct writer *writer, double value)
{
    char buffer[32];

    snprintf(buffer, sizeof buffer, "%.15g", value);
    if (strtod(buffer, NULL) != value)
        snprintf(buffer, sizeof buffer, "%.17g", value);
    writer_puts(writer, buffer);
}

void writer_cell(struct writer *writer, const struct table *table, size_t row, size_t column)
{
    const struct column *about = &table->columns.items[column];
    union cell cell = table_cell(table, row, column);

    if (table_cell_is_null(table, row, column))
        writer_puts(writer, writer->null);
    else if (about->type == COLUMN_TEXT)
        writer_string(writer, cell.text);
    else if (about->type == COLUMN_BOOLEAN)
        writer_puts(writer, cell.integer ? "true" : "false");
    else if (about->type == COLUMN_ADDRESS)
        put_address(writer, (uint64_t)cell.integer);
    else if (column_is_real(about))
        put_real(writer, cell.real);
    else
        put_integer(writer, cell.integer);
}

void writer_end(struct writer *writer)
{
    flush(writer);
    text_release(&writer->buffer);
    map_release(&writer->numbers);
    intern_release(&writer->spellings);
}

void spell_escaped(struct text *text, const char *string, const char *special,
                   void (*escape)(struct text *text, char character))
{
    struct text piece = {0};

    for (;;) {
        size_t length = strcspn(string, special);
        if (!string[length])
            break;
        text_clear(&piece);
        text_append(&piece, string, length);
        text_append_clean(text, piece.bytes, false);
        escape(text, string[length]);
        string += length + 1;
    }
    text_append_clean(text, string, false);
    text_release(&piece);
}

static void escape_json(struct text *text, char character)
{
    static const char characters[] = "\"\\\n\r\t", letters[] = "\"\\nrt";

    text_printf(text, "\\%c", letters[strchr(characters, character) - characters]);
}

void spell_json(struct text *text, const char *string)
{
    text_puts(text, "\"");
    spell_escaped(text, string, "\"\\\n\r\t", escape_json);
    text_puts(text, "\"");
}
