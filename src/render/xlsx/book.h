/* A workbook being written. Each sheet is written from top to bottom, which lets a large one go to
 * disk row by row. */
#ifndef RENDER_XLSX_BOOK_H
#define RENDER_XLSX_BOOK_H

#include <xlsxwriter.h>

#include "render/view.h"

enum { NAME_BYTES = 24 }; /* of a sheet's 31, which leaves room for a number */

enum style {
    STYLE_TEXT,
    STYLE_WRAPPED,
    STYLE_TITLE,
    STYLE_HEADLINE,
    STYLE_NOTE,
    STYLE_TEXT_HEADER,
    STYLE_FIGURE_HEADER,
    STYLE_INTEGER,
    STYLE_REAL,
    STYLE_PERCENT,
    STYLE_BYTES,
    STYLE_SIZE,
    STYLE_DELTA,
    STYLE_INDENTED, /* the first of INDENTS, by depth */
    INDENTS = 12,
    STYLE_COUNT = STYLE_INDENTED + INDENTS
};

struct sheet_entry {
    const char *sheet, *title;
};

struct book {
    lxw_workbook *workbook;
    const struct render_options *options;
    lxw_format *styles[STYLE_COUNT], *sum_styles[STYLE_COUNT];
    VEC(struct sheet_entry) entries; /* for the overview */
    struct intern runs;
    struct text scratch;
    struct arena arena;
};

/* A table on a sheet of its own: the titles in row 0, the view's rows from row 1. */
struct table_sheet {
    struct book *book;
    lxw_worksheet *sheet;
    struct view view;
    const char *title;       /* of the table, with its run */
    const struct unit *unit; /* of its sizes */
    size_t rows, columns;    /* as many of the view's as a sheet holds */
    lxw_row_t end_row;       /* after the sums and notes */
};

/* "gpu_changes" gives "GPU changes". */
void book_spell_name(char *spelled, size_t size, const char *name);
/* Makes `name` valid and unique. */
lxw_worksheet *book_add_sheet(struct book *book, const char *name);
/* Appends the text as one clean line, spelled so that a spreadsheet shows it unchanged. */
void book_append_text(struct text *out, const char *text);
/* Always as text, cleaned and cut to what a cell holds. */
void book_put_text(struct book *book, lxw_worksheet *sheet, lxw_row_t row, lxw_col_t column,
                   const char *text, lxw_format *format);
/* Wrapped across the first `columns`, which are `width` characters wide together. */
void book_put_paragraph(struct book *book, lxw_worksheet *sheet, lxw_row_t row, size_t columns,
                        double width, const char *text, enum style style);

bool book_is_whole(const unsigned char *zip, size_t length);

/* Needs the first four fields and fills in the rest. */
void table_sheet_write(struct table_sheet *page);
/* A series gets a further sheet for its charts, which is returned; else NULL. */
lxw_worksheet *table_sheet_chart(const struct table_sheet *page);

#endif
