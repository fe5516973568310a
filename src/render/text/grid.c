/* Rows and trees in aligned columns. A table that is too wide first wraps its titles, then its
 * longest text, and last is split into bands of columns, so that no word is cut. */
#include <math.h>
#include <string.h>

#include "render/palette.h"
#include "render/text/terminal.h"

enum {
    GAP = 2,
    NARROWEST_TEXT = 24, /* holds a usual "file.py:123" unbroken */
    SHORTEST_BAR = 10,   /* shorter ones are left out, as they show too little */
    LONGEST_BAR = 30,
    BRANCH_WIDTH = 3,
};

struct field {
    const struct view_column *column;
    size_t width;
    bool has_bar; /* after it */
    struct text text;
    const char *rest; /* of `text`, for the row's next line */
};

struct grid {
    struct terminal *terminal;
    const struct view *view;
    size_t rows;
    size_t gap;               /* between columns */
    size_t *natural, *least;  /* widths, by column of the view */
    VEC(struct field) fields; /* of the band being written */
    const struct view_column *bar;
    size_t bar_width;
    struct arena arena;
    bool *has_sibling;     /* by row: a later row has the same parent */
    VEC(bool) open_levels; /* by depth: `has_sibling` of the row's ancestor there */
};

static size_t most(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t fewest(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t longest_word(const char *text)
{
    size_t longest = 0;

    while (*text) {
        size_t length = strcspn(text, " ");
        longest = most(longest, terminal_measure(text, length));
        text += length + strspn(text + length, " ");
    }
    return longest;
}

/* Valid until the next call. A category is put in words, also in "(no stack: optimizer_state)". */
static const char *cell_of(struct grid *grid, size_t row, const struct view_column *column)
{
    const char *cell = view_cell(grid->view, row, column), *name = strrchr(cell, ' ');

    if (table_column_hinted(grid->view->table, NAMES_CATEGORY) < 0)
        return cell;
    if (*cell != '(' || !name || !ends_with(name++, ")"))
        return category_words(cell);
    name = category_words(arena_strndup(&grid->arena, name, strlen(name) - 1));
    return arena_printf(&grid->arena, "%.*s %s)", (int)(strrchr(cell, ' ') - cell), cell, name);
}

static void measure(struct grid *grid, size_t index, struct text *text)
{
    const struct view *view = grid->view;
    const struct view_column *column = &view->columns.items[index];
    size_t cells = 1;

    for (size_t i = 0; i < grid->rows + view->has_sums; i++) {
        size_t row = i < grid->rows ? i : view->rows;
        const char *cell = cell_of(grid, row, column);
        cells = most(cells, terminal_measure(cell, strlen(cell)) +
                                (index ? 0 : BRANCH_WIDTH * view_depth(view, row)));
    }
    text_clear(text);
    view_append_line(text, column->title);
    grid->natural[index] = most(cells, terminal_measure(text->bytes, text->length));
    grid->least[index] = most(view_is_figure(column) ? cells : fewest(cells, NARROWEST_TEXT),
                              fewest(longest_word(text->bytes), NARROWEST_TEXT));
    grid->least[index] = fewest(grid->least[index], grid->terminal->width / 2 - 1);
}

static void find_siblings(struct grid *grid)
{
    VEC(size_t) latest = {0}; /* the last row at each depth of the present branch */

    grid->has_sibling = xcalloc(grid->view->rows + 1, sizeof(bool));
    for (size_t row = 0; row < grid->view->rows; row++) {
        size_t depth = view_depth(grid->view, row);
        if (depth < latest.count) {
            grid->has_sibling[latest.items[depth]] = true;
            latest.count = depth;
        }
        VEC_PUSH(&latest, row);
    }
    VEC_RELEASE(&latest);
}

/* Narrows the figures' titles, and then the widest text, until the band fits. */
static void fit_band(struct grid *grid)
{
    size_t limit = grid->terminal->width, used = 0, bar = grid->bar ? grid->gap + SHORTEST_BAR : 0;

    VEC_EACH (struct field, field, &grid->fields) {
        field->width = fewest(grid->natural[field->column - grid->view->columns.items], limit);
        used += field->width + (field == grid->fields.items ? 0 : grid->gap);
    }
    if (used + bar > limit && grid->view->table->layout == LAYOUT_TREE)
        bar = 0; /* a tree is hard to follow once its names wrap */
    while (used + bar > limit) {
        struct field *best = NULL;
        size_t best_score = 0;
        VEC_EACH (struct field, field, &grid->fields) {
            size_t score = view_is_figure(field->column) ? SIZE_MAX : field->width;
            if (field->width > grid->least[field->column - grid->view->columns.items] &&
                score > best_score)
                best = field, best_score = score;
        }
        if (!best)
            break;
        size_t cut = best_score < SIZE_MAX
                         ? 1
                         : best->width - grid->least[best->column - grid->view->columns.items];
        best->width -= cut;
        used -= cut;
    }
    grid->bar_width =
        bar && used + bar <= limit ? fewest(limit - used - grid->gap, LONGEST_BAR) : 0;
    VEC_EACH (struct field, field, &grid->fields)
        field->has_bar = grid->bar_width && field->column == grid->bar;
}

static void put_bar(struct grid *grid, size_t row)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    struct terminal *terminal = grid->terminal;
    double value = view_number(grid->view, row, grid->bar);

    if (isnan(value) || value == 0) {
        terminal->spaces += grid->bar_width;
        return;
    }
    double scale = (double)grid->bar_width / (grid->bar->highest - grid->bar->lowest);
    size_t zero = (size_t)lround(-grid->bar->lowest * scale);
    size_t room = value < 0 ? zero : grid->bar_width - zero;
    size_t length = fewest((size_t)lround(fabs(value) * scale * 8), room * 8);
    bool coarse = value < 0 || terminal->options->ascii;
    size_t whole = coarse ? (length + 4) / 8 : length / 8, part = coarse ? 0 : length % 8;
    size_t before = value < 0 ? zero - whole : zero;

    terminal->spaces += before;
    terminal_colour(terminal, palette_row(terminal->options->rules, grid->view->table, row));
    terminal_repeat(terminal, terminal_glyph(terminal, "█", "#"), whole);
    terminal_puts(terminal, eighths[part]);
    terminal_plain(terminal);
    terminal->spaces += grid->bar_width - before - whole - (part > 0);
}

/* Gives the columns taken. A deep tree shows only as many levels as leave room for a name. */
static size_t put_branches(struct grid *grid, size_t depth, size_t width, bool first_line)
{
    struct terminal *terminal = grid->terminal;
    size_t room = width > NARROWEST_TEXT ? width - NARROWEST_TEXT / 2 : width - 1;
    size_t shown = fewest(depth, room / BRANCH_WIDTH);

    for (size_t level = depth - shown + 1; level <= depth; level++) {
        bool open = grid->open_levels.items[level];
        if (level == depth && first_line)
            terminal_puts(terminal, open ? terminal_glyph(terminal, "├─", "|-")
                                         : terminal_glyph(terminal, "└─", "`-"));
        else if (open)
            terminal_puts(terminal, terminal_glyph(terminal, "│", "|"));
        terminal->spaces += level == depth && first_line ? 1 : open ? 2 : BRANCH_WIDTH;
    }
    return shown * BRANCH_WIDTH;
}

static void put_piece(struct terminal *terminal, struct field *field, size_t width)
{
    size_t length = terminal_fit(field->rest, width);
    size_t spare = width - fewest(width, terminal_measure(field->rest, length));
    bool right = view_is_figure(field->column);

    terminal->spaces += right ? spare : 0;
    terminal_append(terminal, field->rest, length);
    terminal->spaces += right ? 0 : spare;
    field->rest += length + strspn(field->rest + length, " ");
}

static size_t line_count(const char *text, size_t width)
{
    size_t count = 0;

    for (; *text; count++) {
        text += terminal_fit(text, width);
        text += strspn(text, " ");
    }
    return count;
}

static void put_titles(struct grid *grid)
{
    struct terminal *terminal = grid->terminal;
    size_t lines = 0;

    VEC_EACH (struct field, field, &grid->fields) {
        text_clear(&field->text);
        view_append_line(&field->text, field->column->title);
        field->rest = text_string(&field->text);
        lines = most(lines, line_count(field->rest, field->width));
    }
    for (; lines; lines--) {
        terminal_bold(terminal);
        VEC_EACH (struct field, field, &grid->fields) {
            if (line_count(field->rest, field->width) == lines)
                put_piece(terminal, field, field->width);
            else
                terminal->spaces += field->width;
            terminal->spaces += grid->gap;
            if (field->has_bar)
                terminal->spaces += grid->bar_width + grid->gap;
        }
        terminal_plain(terminal);
        terminal_end_line(terminal);
    }
}

static void put_row(struct grid *grid, size_t row)
{
    struct terminal *terminal = grid->terminal;
    size_t depth = fewest(view_depth(grid->view, row), grid->open_levels.count);

    grid->open_levels.count = depth;
    VEC_PUSH(&grid->open_levels, grid->has_sibling[row]);
    VEC_EACH (struct field, field, &grid->fields) {
        text_clear(&field->text);
        text_puts(&field->text, cell_of(grid, row, field->column));
        field->rest = text_string(&field->text);
    }
    for (bool first = true, more = true; more; first = false) {
        more = false;
        VEC_EACH (struct field, field, &grid->fields) {
            size_t indent =
                field == grid->fields.items ? put_branches(grid, depth, field->width, first) : 0;
            put_piece(terminal, field, field->width - indent);
            more |= *field->rest != '\0';
            terminal->spaces += grid->gap;
            if (!field->has_bar)
                continue;
            if (first && row < grid->view->rows)
                put_bar(grid, row);
            else
                terminal->spaces += grid->bar_width;
            terminal->spaces += grid->gap;
        }
        terminal_end_line(terminal);
    }
}

/* A table too wide for the terminal is cut into bands, each of which repeats these columns. */
static size_t label_count(const struct view *view)
{
    return most(view->labels, 1);
}

static void put_band(struct grid *grid, size_t first, size_t end)
{
    const struct view *view = grid->view;

    grid->bar = NULL;
    for (size_t i = 0; i < label_count(view); i++)
        VEC_PUSH(&grid->fields, (struct field){.column = &view->columns.items[i]});
    for (size_t i = first; i < end; i++) {
        VEC_PUSH(&grid->fields, (struct field){.column = &view->columns.items[i]});
        if (!grid->bar && view_has_bar(view, &view->columns.items[i]))
            grid->bar = &view->columns.items[i];
    }
    fit_band(grid);
    put_titles(grid);
    for (size_t row = 0; row < grid->rows; row++)
        put_row(grid, row);
    if (view->has_sums)
        put_row(grid, view->rows);
    VEC_EACH (struct field, field, &grid->fields)
        text_release(&field->text);
    VEC_RELEASE(&grid->fields);
}

static bool band_fits(const struct grid *grid, size_t first, size_t end, size_t gap)
{
    size_t width = 0;

    for (size_t i = 0; i < end; i++)
        width += i < label_count(grid->view) || i >= first ? gap + grid->least[i] : 0;
    return width <= gap + grid->terminal->width;
}

/* Where the band that starts at `first` ends: after the total, if not all columns fit. Its columns
 * move closer if that keeps the total beside its parts. */
static size_t plan_band(struct grid *grid, size_t first)
{
    const struct view_column *total = view_column_hinted(grid->view, IS_TOTAL);
    size_t after_total = total ? (size_t)(total - grid->view->columns.items) + 1 : 0;
    size_t count = grid->view->columns.count, end = fewest(first + 1, count);

    while (end < count && band_fits(grid, first, end + 1, GAP))
        end++;
    bool ends_at_total =
        end < count && after_total > first && band_fits(grid, first, after_total, 1);

    grid->gap = ends_at_total && end < after_total ? 1 : GAP;
    return ends_at_total ? after_total : end;
}

void terminal_grid(struct terminal *terminal, const struct view *view, size_t rows)
{
    struct grid grid = {.terminal = terminal, .view = view, .rows = rows};
    struct text text = {0};
    size_t first = label_count(view);

    if (!view->columns.count)
        return;
    grid.natural = xcalloc(view->columns.count, sizeof(size_t));
    grid.least = xcalloc(view->columns.count, sizeof(size_t));
    for (size_t i = 0; i < view->columns.count; i++)
        measure(&grid, i, &text);
    find_siblings(&grid);
    do {
        size_t end = plan_band(&grid, first);
        if (first > label_count(view))
            terminal_gap(terminal);
        put_band(&grid, first, end);
        first = end;
    } while (first < view->columns.count);
    text_release(&text);
    arena_release(&grid.arena);
    free(grid.natural);
    free(grid.least);
    free(grid.has_sibling);
    VEC_RELEASE(&grid.open_levels);
}
