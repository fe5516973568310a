/* Tables and findings as markup, readable without the script. */
#include <math.h>

#include "render/html/page.h"
#include "render/palette.h"

enum { MOST_ROWS = 2000, UNSCROLLED_ROWS = 60, DEEPEST_INDENT = 12, UNBROKEN_BYTES = 36 };

struct grid {
    struct page *page;
    const struct view *view;
    size_t rows;
    struct text cell;
};

static void put_swatch(struct page *page, uint32_t colour)
{
    fprintf(page->out, "<i class=swatch style=\"background:#%06x\"></i>", colour);
}

static double sum_of_parts(const struct view *view, size_t row)
{
    double sum = 0;

    VEC_EACH (const struct view_column, column, &view->columns)
        if (column->about->hints & IS_PART)
            sum += fmax(0, view_number(view, row, column));
    return sum;
}

static void put_stack(struct grid *grid, size_t row, double largest)
{
    const struct view *view = grid->view;
    struct page *page = grid->page;

    /* The rank or device after a run's name tells its rows apart. */
    fputs("<span>", page->out);
    for (const struct view_column *column = view->columns.items; !column_is_size(column->about);
         column++) {
        view_cell(view, row, column, &grid->cell);
        if (column > view->columns.items || view_is_figure(column))
            page_words(page, column > view->columns.items ? ", " : "", column->title, " ");
        page_words(page, "", grid->cell.bytes, "");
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

static void put_stacks(struct grid *grid)
{
    const struct view *view = grid->view;
    struct page *page = grid->page;
    double largest = 0;

    for (size_t row = 0; row < grid->rows; row++)
        largest = fmax(largest, sum_of_parts(view, row));
    if (largest == 0)
        return;
    fputs("<div class=legend>", page->out);
    VEC_EACH (const struct view_column, column, &view->columns) {
        if (!(column->about->hints & IS_PART && column->largest > 0))
            continue;
        fputs("<span>", page->out);
        put_swatch(page, palette_column(page->options->rules, view->table, column->index));
        page_words(page, "", column->title, "</span>");
    }
    fprintf(page->out, "</div>\n<div class=\"stacks%s\">\n",
            grid->rows > UNSCROLLED_ROWS ? " long" : "");
    for (size_t row = 0; row < grid->rows; row++)
        if (sum_of_parts(view, row) > 0)
            put_stack(grid, row, largest);
    fputs("</div>\n", page->out);
}

static void put_bar(struct grid *grid, size_t row, const struct view_column *column)
{
    double value = view_number(grid->view, row, column);
    double scale = 100 / (column->highest - column->lowest);
    double zero = fabs(column->lowest) * scale, length = fabs(value) * scale;

    fputs("<td class=bar>", grid->page->out);
    if (row < grid->view->rows && length > 0)
        fprintf(grid->page->out,
                "<i style=\"margin-left:%.2f%%;width:%.2f%%;background:#%06x\"></i>",
                value < 0 ? zero - length : zero, length,
                palette_row(grid->page->options->rules, grid->view->table, row));
}

static void put_row(struct grid *grid, size_t row)
{
    const struct view *view = grid->view;
    FILE *out = grid->page->out;
    size_t depth = view_depth(view, row);

    fputs(row == view->rows                   ? "<tr class=sum>"
          : view_depth(view, row + 1) > depth ? "<tr class=branch>"
                                              : "<tr>",
          out);
    VEC_EACH (const struct view_column, column, &view->columns) {
        view_cell(view, row, column, &grid->cell);
        fputs(view_is_figure(column)               ? "<td class=figure"
              : grid->cell.length > UNBROKEN_BYTES ? "<td class=words"
                                                   : "<td",
              out);
        if (depth && column == view->columns.items)
            fprintf(out, " style=\"padding-left:%.1fem\"",
                    0.5 + 1.2 * (double)smaller((int64_t)depth, DEEPEST_INDENT));
        page_words(grid->page, ">", grid->cell.bytes, "");
        if (view_has_bar(view, column))
            put_bar(grid, row, column);
    }
    fputs("\n", out);
}

void page_grid(struct page *page, const struct view *view)
{
    struct grid grid = {page, view, .rows = (size_t)smaller((int64_t)view->rows, MOST_ROWS)};

    if (view_column_hinted(view, IS_PART))
        put_stacks(&grid);
    fprintf(page->out, "<div class=\"grid%s\"><table><thead%s><tr>",
            grid.rows > UNSCROLLED_ROWS ? " long" : "", view_has_titles(view) ? "" : " hidden");
    VEC_EACH (const struct view_column, column, &view->columns)
        page_words(page, view_is_figure(column) ? "<th class=figure>" : "<th>", column->title,
                   view_has_bar(view, column) ? "<th>" : "");
    fputs("<tbody>\n", page->out);
    for (size_t row = 0; row < grid.rows; row++)
        put_row(&grid, row);
    if (view->has_sums)
        put_row(&grid, view->rows);
    fputs("</table></div>\n", page->out);
    if (grid.rows < view->rows)
        fprintf(page->out, "<p class=note>The first %zu of %zu rows; CSV has them all.</p>\n",
                grid.rows, view->rows);
    text_release(&grid.cell);
}

void page_prose(struct page *page, const struct view *view)
{
    struct text cell = {0};

    fputs("<ul class=prose>\n", page->out);
    for (size_t row = 0; row < view->rows; row++) {
        fputs("<li>", page->out);
        VEC_EACH (const struct view_column, column, &view->columns) {
            if (table_cell_is_null(view->table, row, column->index))
                continue;
            fputs("<p>", page->out);
            if (column > view->columns.items && *column->title)
                page_words(page, "<b>", column->title, ":</b> ");
            view_cell(view, row, column, &cell);
            page_sentence(page, "", cell.bytes, "</p>\n");
        }
    }
    fputs("</ul>\n", page->out);
    text_release(&cell);
}
