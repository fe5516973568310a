/* A table as cells. A total becomes a formula, with its value cached, wherever its terms are on
 * the sheet and add up to it exactly. */
#include <math.h>
#include <string.h>

#include "render/xlsx/book.h"

enum {
    SPARE_ROWS = 64, /* for the titles, sums and notes */
    MOST_TERMS = 200,
    MEASURED_ROWS = 2000,
    WIDEST_COLUMN = 70,
    NOTE_WIDTH = 110,
};

/* A spreadsheet's numbers are doubles. */
#define LARGEST_EXACT 0x1p53

struct sum {
    struct text formula;
    size_t terms;
    double value;
    size_t first_row, first_column, last_row, last_column;
};

static void append_reference(struct text *text, size_t row, size_t column)
{
    char name[LXW_MAX_CELL_NAME_LENGTH];

    lxw_rowcol_to_cell(name, (lxw_row_t)row + 1, (lxw_col_t)column);
    text_puts(text, name);
}

static void add_term(const struct view *view, struct sum *sum, size_t row, size_t column)
{
    if (!sum->terms++)
        sum->first_row = row, sum->first_column = column;
    sum->last_row = row, sum->last_column = column;
    double value = view_number(view, row, &view->columns.items[column]);
    sum->value += isnan(value) ? 0 : value;
    if (sum->terms > MOST_TERMS)
        return;
    text_puts(&sum->formula, sum->terms > 1 ? "," : "=SUM(");
    append_reference(&sum->formula, row, column);
}

/* False if the terms do not make `value`, or are too many to list. */
static bool finish_formula(struct sum *sum, double value)
{
    size_t span = sum->last_row - sum->first_row + sum->last_column - sum->first_column + 1;

    if (!sum->terms || sum->value != value || (sum->terms != span && sum->terms > MOST_TERMS))
        return false;
    if (sum->terms == span && span > 1) {
        text_clear(&sum->formula);
        text_puts(&sum->formula, "=SUM(");
        append_reference(&sum->formula, sum->first_row, sum->first_column);
        text_puts(&sum->formula, ":");
        append_reference(&sum->formula, sum->last_row, sum->last_column);
    }
    text_puts(&sum->formula, ")");
    return true;
}

/* The terms of a cell: the rows above a sum, a row's parts, or a branch's children. */
static void find_terms(const struct table_sheet *page, size_t row, size_t column, struct sum *sum)
{
    const struct view *view = &page->view;
    unsigned hints = view->columns.items[column].about->hints;
    size_t depth = view_depth(view, row);

    if (row == view->rows) {
        for (size_t term = 0; term < page->rows; term++)
            if (view_depth(view, term) == 0)
                add_term(view, sum, term, column);
    } else if (hints & IS_TOTAL) {
        for (size_t term = 0; term < page->columns; term++)
            if (view->columns.items[term].about->hints & IS_PART)
                add_term(view, sum, row, term);
    } else if (hints & HAS_BAR) {
        for (size_t term = row + 1; term < page->rows && view_depth(view, term) > depth; term++)
            if (view_depth(view, term) == depth + 1)
                add_term(view, sum, term, column);
    }
}

static enum style style_of(const struct table_sheet *page, const struct column *column)
{
    if (column_is_size(column))
        return page->unit->bytes == 1         ? STYLE_BYTES
               : column->type == COLUMN_DELTA ? STYLE_DELTA
                                              : STYLE_SIZE;
    if (column_is_real(column))
        return column->type == COLUMN_PERCENT ? STYLE_PERCENT : STYLE_REAL;
    return column->type == COLUMN_TEXT ? STYLE_TEXT : STYLE_INTEGER;
}

static void put_number(struct table_sheet *page, size_t row, size_t column, lxw_row_t at,
                       lxw_format *format)
{
    const struct view_column *shown = &page->view.columns.items[column];
    double value = view_number(&page->view, row, shown);
    double scale = column_is_size(shown->about)           ? (double)page->unit->bytes
                   : shown->about->type == COLUMN_PERCENT ? 100
                                                          : 1;
    struct sum sum = {0};

    find_terms(page, row, column, &sum);
    if (finish_formula(&sum, value))
        worksheet_write_formula_num(page->sheet, at, (lxw_col_t)column, sum.formula.bytes, format,
                                    value / scale);
    else
        worksheet_write_number(page->sheet, at, (lxw_col_t)column, value / scale, format);
    text_release(&sum.formula);
}

static void put_cell(struct table_sheet *page, size_t row, size_t column, bool wraps)
{
    const struct view *view = &page->view;
    const struct view_column *shown = &view->columns.items[column];
    enum column_type type = shown->about->type;
    bool is_sum = row == view->rows;
    lxw_row_t at = (lxw_row_t)(is_sum ? page->rows : row) + 1;
    lxw_format **styles = is_sum ? page->book->sum_styles : page->book->styles;
    int64_t indent = column ? 0 : smaller((int64_t)view_depth(view, row), INDENTS);
    lxw_format *format = styles[indent  ? STYLE_INDENTED + indent - 1
                                : wraps ? STYLE_WRAPPED
                                        : style_of(page, shown->about)];
    double value = view_number(view, row, shown);

    if (!is_sum && table_cell_is_null(view->table, row, shown->index))
        return;
    if (isnan(value) || type == COLUMN_ADDRESS ||
        (type == COLUMN_INTEGER && fabs(value) >= LARGEST_EXACT)) {
        book_put_text(page->book, page->sheet, at, (lxw_col_t)column, view_cell(view, row, shown),
                      format);
    } else if (type == COLUMN_BOOLEAN) {
        worksheet_write_boolean(page->sheet, at, (lxw_col_t)column, value != 0, format);
    } else {
        put_number(page, row, column, at, format);
    }
}

static const char *title_of(struct table_sheet *page, const struct view_column *column)
{
    const char *title = *column->title ? column->title : column->about->name;

    if (!column_is_size(column->about))
        return title;
    return arena_printf(&page->view.arena, "%s (%s)", strcmp(title, "bytes") != 0 ? title : "size",
                        page->unit->name);
}

/* In characters. A figure's title may take two lines. */
static double fitted_width(struct table_sheet *page, const struct view_column *column)
{
    const struct view *view = &page->view;
    const char *title = title_of(page, column), *last_word = strrchr(title, ' ');
    double width = (double)(view_is_figure(column) && last_word
                                ? larger(last_word - title, (int64_t)strlen(last_word))
                                : (int64_t)strlen(title)) +
                   5;

    if (column_is_size(column->about))
        return fmax(width, 8 + 1.4 * log10(1 + column->largest / (double)page->unit->bytes));
    for (size_t row = 0; row < page->rows; row += 1 + page->rows / MEASURED_ROWS) {
        size_t indent = column == view->columns.items ? view_depth(view, row) : 0;
        width = fmax(width, (double)strlen(view_cell(view, row, column)) + 1.5 * (double)indent +
                                (column_is_real(column->about) ? 6 : 3.5));
    }
    return width;
}

static void put_notes(struct table_sheet *page, const double *widths)
{
    struct view *view = &page->view;
    size_t columns = 0;
    double width = 0;

    for (; width < NOTE_WIDTH; columns++)
        width += columns < page->columns ? fmin(widths[columns], WIDEST_COLUMN) : LXW_DEF_COL_WIDTH;
    page->end_row++;
    if (page->rows < view->rows || page->columns < view->columns.count)
        book_put_paragraph(page->book, page->sheet, page->end_row++, columns, width,
                           arena_printf(&view->arena,
                                        "Cut to what a sheet holds: %zu of %zu rows. "
                                        "CSV has them all.",
                                        page->rows, view->rows),
                           STYLE_NOTE);
    if (!view->rows)
        book_put_paragraph(page->book, page->sheet, page->end_row++, columns, width, "None.",
                           STYLE_NOTE);
    for (const char **note = view->notes; *note; note++)
        book_put_paragraph(page->book, page->sheet, page->end_row++, columns, width, *note,
                           STYLE_NOTE);
}

static const struct unit *unit_of(const struct view *view)
{
    double largest = 0;

    VEC_EACH (const struct view_column, column, &view->columns)
        if (column_is_size(column->about))
            largest = fmax(largest, column->largest);
    /* Small sizes beside large ones would all read 0.00 in a larger unit. */
    return view->unit ? view->unit : unit_for(largest > 0 && largest < MIB ? KIB : MIB);
}

void table_sheet_write(struct table_sheet *page)
{
    const struct view *view = &page->view;
    double *widths = xcalloc(view->columns.count + 1, sizeof *widths);

    page->unit = unit_of(view);
    page->rows = (size_t)smaller((int64_t)view->rows, LXW_ROW_MAX - SPARE_ROWS);
    page->columns = (size_t)smaller((int64_t)view->columns.count, LXW_COL_MAX);
    worksheet_set_row(page->sheet, 0, 2 * LXW_DEF_ROW_HEIGHT + 2, NULL);
    for (size_t i = 0; i < page->columns; i++) {
        lxw_col_t at = (lxw_col_t)i;
        const struct view_column *column = &view->columns.items[i];
        widths[i] = fitted_width(page, column);
        worksheet_set_column(page->sheet, at, at, fmin(widths[i], WIDEST_COLUMN), NULL);
        book_put_text(
            page->book, page->sheet, 0, at, title_of(page, column),
            page->book->styles[view_is_figure(column) ? STYLE_FIGURE_HEADER : STYLE_TEXT_HEADER]);
    }
    for (size_t row = 0; row < page->rows + view->has_sums; row++)
        for (size_t i = 0; i < page->columns; i++)
            put_cell(page, row < page->rows ? row : view->rows, i, widths[i] > WIDEST_COLUMN);
    page->end_row = (lxw_row_t)(1 + page->rows + view->has_sums);
    worksheet_freeze_panes(page->sheet, 1, widths[0] < WIDEST_COLUMN);
    worksheet_repeat_rows(page->sheet, 0, 0);
    if (page->rows && page->columns)
        worksheet_autofilter(page->sheet, 0, 0, (lxw_row_t)page->rows,
                             (lxw_col_t)(page->columns - 1));
    put_notes(page, widths);
    free(widths);
}
