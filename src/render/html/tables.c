/* Tables and findings as markup, readable without the script. */
#include <math.h>
#include <string.h>

#include "render/html/page.h"
#include "render/palette.h"

enum { MOST_ROWS = 2000, UNSCROLLED_ROWS = 60, DEEPEST_INDENT = 12, UNBROKEN_BYTES = 36 };

static int indent_of(const struct view *view, size_t row)
{
    return (int)smaller((int64_t)view_depth(view, row), DEEPEST_INDENT);
}

static double sum_of_parts(const struct view *view, size_t row)
{
    double sum = 0;

    VEC_EACH (const struct view_column, column, &view->columns)
        if (column->about->hints & IS_PART)
            sum += fmax(0, view_number(view, row, column));
    return sum;
}

static void put_stack(struct page *page, const struct view *view, size_t row, double largest)
{
    /* The rank or device after a run's name tells its rows apart. */
    fprintf(page->out, "<span style=--depth:%d>", indent_of(view, row));
    for (const struct view_column *column = view->columns.items; !column_is_size(column->about);
         column++) {
        if (column > view->columns.items || view_is_figure(column))
            page_words(page, column > view->columns.items ? ", " : "", column->title, " ");
        page_words(page, "", view_cell(view, row, column), "");
    }
    fputs("</span><div>", page->out);
    VEC_EACH (const struct view_column, column, &view->columns) {
        double bytes = view_number(view, row, column);
        if (!(column->about->hints & IS_PART && bytes > 0))
            continue;
        fprintf(page->out, "<i style=\"width:%.2f%%;background:#%06x\"", 100 * bytes / largest,
                palette_column(page->options->rules, view->table, column->index));
        page_words(page, " title=\"", column->title, ": ");
        fprintf(page->out, "%s\"></i>", SIZE_TEXT((int64_t)bytes));
    }
    fprintf(page->out, "</div><span>%s</span>\n", SIZE_TEXT((int64_t)sum_of_parts(view, row)));
}

static void put_stacks(struct page *page, const struct view *view, size_t rows)
{
    double largest = 0;

    for (size_t row = 0; row < rows; row++)
        largest = fmax(largest, sum_of_parts(view, row));
    if (largest == 0)
        return;
    fputs("<div class=legend>", page->out);
    VEC_EACH (const struct view_column, column, &view->columns) {
        if (!(column->about->hints & IS_PART && column->largest > 0))
            continue;
        fprintf(page->out, "<span><i class=swatch style=\"background:#%06x\"></i>",
                palette_column(page->options->rules, view->table, column->index));
        page_words(page, "", column->title, "</span>");
    }
    fprintf(page->out, "</div>\n<div class=\"stacks%s\">\n", rows > UNSCROLLED_ROWS ? " long" : "");
    for (size_t row = 0; row < rows; row++)
        if (sum_of_parts(view, row) > 0)
            put_stack(page, view, row, largest);
    fputs("</div>\n", page->out);
}

static void put_bar(struct page *page, const struct view *view, size_t row,
                    const struct view_column *column)
{
    double value = view_number(view, row, column);
    double scale = 100 / (column->highest - column->lowest);
    double zero = fabs(column->lowest) * scale, length = fabs(value) * scale;

    fputs("<td class=bar>", page->out);
    if (row < view->rows && length > 0)
        fprintf(page->out, "<i style=\"margin-left:%.2f%%;width:%.2f%%;background:#%06x\"></i>",
                value < 0 ? zero - length : zero, length,
                palette_row(page->options->rules, view->table, row));
}

static void put_row(struct page *page, const struct view *view, size_t row)
{
    FILE *out = page->out;
    size_t depth = view_depth(view, row);

    fputs(row == view->rows                   ? "<tr class=sum>"
          : view_depth(view, row + 1) > depth ? "<tr class=branch>"
                                              : "<tr>",
          out);
    VEC_EACH (const struct view_column, column, &view->columns) {
        const char *cell = view_cell(view, row, column);
        fputs(view_is_figure(column)          ? "<td class=figure"
              : strlen(cell) > UNBROKEN_BYTES ? "<td class=words"
                                              : "<td",
              out);
        if (depth && column == view->columns.items)
            fprintf(out, " style=--depth:%d", indent_of(view, row));
        page_words(page, ">", cell, "");
        if (view_has_bar(view, column))
            put_bar(page, view, row, column);
    }
    fputs("\n", out);
}

void page_grid(struct page *page, const struct view *view)
{
    size_t rows = (size_t)smaller((int64_t)view->rows, MOST_ROWS);

    if (view_column_hinted(view, IS_PART))
        put_stacks(page, view, rows);
    fprintf(page->out, "<div class=\"grid%s\"><table><thead%s><tr>",
            rows > UNSCROLLED_ROWS ? " long" : "",
            view_has_titles(view) || view->unit ? "" : " hidden");
    VEC_EACH (const struct view_column, column, &view->columns) {
        page_words(page, view_is_figure(column) ? "<th class=figure>" : "<th>", column->title, "");
        if (view->unit && column_is_size(column->about))
            page_words(page, " <small>(", view->unit->name, ")</small>");
        fputs(view_has_bar(view, column) ? "<th>" : "", page->out);
    }
    fputs("<tbody>\n", page->out);
    for (size_t row = 0; row < rows; row++)
        put_row(page, view, row);
    if (view->has_sums)
        put_row(page, view, view->rows);
    fputs("</table></div>\n", page->out);
    if (rows < view->rows)
        fprintf(page->out, "<p class=note>The first %zu of %zu rows; CSV has them all.</p>\n", rows,
                view->rows);
}

/* The script finds a finding's blocks by these two. */
static void put_attribute(struct page *page, const struct view *view, size_t row, const char *name)
{
    int column = table_column_named(view->table, name);

    if (column < 0 || table_cell_is_null(view->table, row, (size_t)column) ||
        view->table->columns.items[column].type != COLUMN_TEXT)
        return;
    fprintf(page->out, " data-%s=", name);
    page_words(page, "\"", table_cell(view->table, row, (size_t)column).text, "\"");
}

void page_prose(struct page *page, const struct view *view)
{
    fputs("<ul class=prose>\n", page->out);
    for (size_t row = 0; row < view->rows; row++) {
        fputs("<li", page->out);
        put_attribute(page, view, row, "kind");
        put_attribute(page, view, row, "process");
        fputs(">", page->out);
        VEC_EACH (const struct view_column, column, &view->columns) {
            if (table_cell_is_null(view->table, row, column->index))
                continue;
            if (column->about->hints & IS_CODE) {
                page_words(page, "<pre>", table_cell(view->table, row, column->index).text,
                           "</pre>\n");
                continue;
            }
            fputs("<p>", page->out);
            if (column > view->columns.items && *column->title)
                page_words(page, "<b>", column->title, ":</b> ");
            /* The cell's own text still tells our code from a user's backquotes. */
            page_sentence(page, "",
                          view_is_figure(column) ? view_cell(view, row, column)
                                                 : table_cell(view->table, row, column->index).text,
                          "</p>\n");
        }
    }
    fputs("</ul>\n", page->out);
}
