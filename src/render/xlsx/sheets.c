/* Sheets and their text, within the limits of the format. */
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/interrupt.h"
#include "render/xlsx/book.h"

enum { CELL_BYTES = 32767 };

void book_spell_name(char *spelled, size_t size, const char *name)
{
    static const char *const initialisms[] = {"GPU", "OOM"};

    snprintf(spelled, size, "%s", name);
    for (char *next = spelled; *next; next++) {
        if (!isalnum((unsigned char)*next))
            *next = ' ';
        for (size_t i = 0; i < COUNT_OF(initialisms); i++)
            if ((next == spelled || next[-1] == ' ') && strncasecmp(next, initialisms[i], 3) == 0)
                memcpy(next, initialisms[i], 3);
    }
    *spelled = (char)toupper(*spelled);
}

lxw_worksheet *book_add_sheet(struct book *book, const char *name)
{
    char stem[NAME_BYTES + 1], unique[2 * NAME_BYTES];

    book_spell_name(stem, sizeof stem, name);
    snprintf(unique, sizeof unique, "%s", stem);
    for (int number = 2; workbook_get_worksheet_by_name(book->workbook, unique); number++)
        snprintf(unique, sizeof unique, "%s (%d)", stem, number);
    /* A large sheet gets a temporary file, which has a name for a moment. */
    interrupt_defer(true);
    lxw_worksheet *sheet = workbook_add_worksheet(book->workbook, unique);
    interrupt_defer(false);
    memory_check(sheet);
    worksheet_set_landscape(sheet);
    worksheet_fit_to_pages(sheet, 1, 0);
    return sheet;
}

void book_append_text(struct text *out, const char *text)
{
    struct text line = {0};

    view_append_line(&line, text);
    const char *rest = text_string(&line);

    /* The format takes "_x0041_" for the character of that number, unless its first underscore is
     * itself written in that way. */
    for (const char *at = rest; (at = strstr(at, "_x")); at++)
        if (strspn(at + 2, "0123456789abcdefABCDEF") == 4 && at[6] == '_') {
            text_printf(out, "%.*s_x005F", (int)(at - rest), rest);
            rest = at;
        }
    text_puts(out, rest);
    text_release(&line);
}

void book_put_text(struct book *book, lxw_worksheet *sheet, lxw_row_t row, lxw_col_t column,
                   const char *text, lxw_format *format)
{
    struct text *clean = &book->scratch;

    text_clear(clean);
    /* libxlsxwriter takes "<r>...</r>" for rich text of its own making, and copies it as XML. */
    text_puts(clean, starts_with(text, "<r>") ? " " : "");
    book_append_text(clean, text);
    if (clean->length > CELL_BYTES) {
        size_t end = CELL_BYTES;
        while ((clean->bytes[end] & 0xc0) == 0x80)
            end--;
        clean->bytes[end] = '\0';
    }
    worksheet_write_string(sheet, row, column, clean->bytes, format);
}

void book_put_paragraph(struct book *book, lxw_worksheet *sheet, lxw_row_t row, size_t columns,
                        double width, const char *text, enum style style)
{
    /* Merged cells do not grow with their text. */
    double lines = fmin(ceil((double)(strlen(text) + 1) / width), 25);

    worksheet_set_row(sheet, row, LXW_DEF_ROW_HEIGHT * lines + 3, NULL);
    if (columns > 1)
        worksheet_merge_range(sheet, row, 0, row, (lxw_col_t)(columns - 1), "",
                              book->styles[style]);
    book_put_text(book, sheet, row, 0, text, book->styles[style]);
}
