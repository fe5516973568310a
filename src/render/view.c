#include "render/view.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "render/writer.h"

enum { MAX_DECIMALS = 3 };

static const char *title_of(struct arena *arena, const struct column *column)
{
    if (column->title)
        return column->title;
    char *title = arena_strdup(arena, column->name);
    if (column_is_size(column) && ends_with(title, "_bytes"))
        title[strlen(title) - strlen("_bytes")] = '\0';
    for (char *underscore = title; (underscore = strchr(underscore, '_'));)
        *underscore = ' ';
    return title;
}

static int decimals_needed(double value, int least)
{
    while (least < MAX_DECIMALS && fabs(remainder(value * pow(10, least), 1)) > 1e-6)
        least++;
    return least;
}

/* False if every cell is null or 0. */
static bool survey(const struct view *view, struct view_column *column)
{
    bool is_real = column_is_real(column->about), any_text = false, any_number = false;
    double sum = 0; /* exact: sizes stay far below 2^53 */

    for (size_t row = 0; row < view->rows && !any_text; row++) {
        if (table_cell_is_null(view->table, row, column->index))
            continue;
        any_text = !view_is_figure(column);
        if (any_text)
            break;
        double value = view_number(view, row, column);
        any_number = true;
        column->largest = fmax(column->largest, fabs(value));
        column->lowest = fmin(column->lowest, value);
        column->highest = fmax(column->highest, value);
        if (is_real)
            column->decimals = decimals_needed(value, column->decimals);
        if (view_depth(view, row) == 0)
            sum += value;
    }
    bool summed = any_number && column->about->hints & IS_SUMMED;
    if (is_real)
        column->sum.real = summed ? sum : NAN;
    else
        column->sum.integer = summed ? llround(sum) : NO_VALUE;
    return any_text || column->largest > 0;
}

/* Parts are compared across a row, so they share a unit; elsewhere each size has its own. */
static void choose_unit(struct view *view, const struct unit *asked)
{
    double largest = -1;

    VEC_EACH (const struct view_column, column, &view->columns)
        if (column_is_size(column->about))
            largest = fmax(largest, column->largest);
    if (largest < 0 || !(asked || view_column_hinted(view, IS_PART | SHARES_UNIT)))
        return;
    view->unit = asked ? asked : unit_for((int64_t)fmin(largest, (double)MAX_SIZE_BYTES));
    VEC_EACH (struct view_column, column, &view->columns)
        if (column_is_size(column->about))
            column->decimals = view->unit->bytes == 1                        ? 0
                               : largest / (double)view->unit->bytes >= 1024 ? 1
                                                                             : 2;
    /* A --caption may be a sentence. */
    const char *title = view->title ? view->title : "";
    view->title = arena_printf(&view->arena,
                               !*title                 ? "%sSizes in %s"
                               : ends_with(title, ".") ? "%s Sizes are in %s."
                                                       : "%s (%s)",
                               title, view->unit->name);
}

static bool is_hidden(const struct table *table, int hiding, size_t row)
{
    return hiding >= 0 && table_cell(table, row, (size_t)hiding).integer == 1;
}

static void hide_rows(struct view *view)
{
    const struct table *table = view->table;
    int hiding = table_column_hinted(table, HIDES_ROW);

    if (hiding < 0)
        return;
    view->unhidden = *table;
    memset(&view->unhidden.cells, 0, sizeof view->unhidden.cells);
    for (size_t row = 0; row < view->rows; row++)
        for (size_t i = 0; !is_hidden(table, hiding, row) && i < table->columns.count; i++)
            VEC_PUSH(&view->unhidden.cells, table_cell(table, row, i));
    view->table = &view->unhidden;
    view->rows = table_row_count(view->table);
}

static void add_columns(struct view *view, bool for_people, enum medium medium)
{
    static const unsigned left_out[] = {
        [MEDIUM_TERMINAL] = HIDES_ROW | ONLY_IN_FILES,
        [MEDIUM_FILE] = HIDES_ROW | FOR_TERMINAL,
        [MEDIUM_PAPER] = HIDES_ROW | ONLY_IN_FILES | FOR_TERMINAL | NOT_FOR_PAPERS,
    };

    for (size_t i = 0; i < view->table->columns.count; i++) {
        struct view_column column = {.index = i, .about = &view->table->columns.items[i]};
        unsigned hints = column.about->hints;
        if (hints & left_out[medium] || for_people != !(hints & (FOR_SCRIPTS | IS_DEPTH)))
            continue;
        if (!survey(view, &column) && (hints & HIDE_IF_EMPTY || !for_people))
            continue;
        column.title = title_of(&view->arena, column.about);
        view->has_sums |= hints & IS_SUMMED && view->rows > 1;
        VEC_PUSH(&view->columns, column);
        if (!(hints & IS_LABEL))
            continue;
        struct view_column *place = view->columns.items + view->labels++;
        memmove(place + 1, place, (view->columns.count - view->labels) * sizeof column);
        *place = column;
    }
}

const char **view_notes(struct arena *arena, const note_list *notes,
                        const struct render_options *options)
{
    const char **shown = arena_alloc(arena, (notes->count + 1) * sizeof *shown), **next = shown;

    VEC_EACH (const struct note, note, notes) {
        const char *hint = options->medium == MEDIUM_TERMINAL ? note->hint : NULL;
        bool dangles =
            note->is_about_unlisted && (options->medium != MEDIUM_FILE || options->only_table);
        bool is_left_out = note->kind == NOTE_DETAIL
                               ? options->is_terse
                               : note->kind == NOTE_DOUBT && options->medium == MEDIUM_PAPER;
        if (options->no_notes || dangles || is_left_out || !(note->text || hint))
            continue;
        struct text words = {0};

        text_printf(&words, "%s%s", note->text ? note->text : "", note->text && hint ? " " : "");
        text_append_marked(&words, hint ? hint : "");
        *next++ = arena_strdup(arena, text_string(&words));
        text_release(&words);
    }
    *next = NULL;
    return shown;
}

static void begin(struct view *view, const struct table *table,
                  const struct render_options *options)
{
    *view = (struct view){.table = table,
                          .rows = table_row_count(table),
                          .title = table->title,
                          .depth_column = table_column_hinted(table, IS_DEPTH),
                          .cell = xcalloc(1, sizeof *view->cell)};
    view->notes = view_notes(&view->arena, &table->notes, options);
    add_columns(view, true, options->medium);
}

void view_open(struct view *view, const struct table *table, const struct render_options *options)
{
    begin(view, table, options);
    if (!options->only_table)
        hide_rows(view);
    choose_unit(view, options->unit);
    if (table->layout == LAYOUT_PROSE)
        view->title = table->title; /* its figures name the unit themselves */
}

void view_open_whole(struct view *view, const struct table *table,
                     const struct render_options *options)
{
    begin(view, table, options);
    add_columns(view, false, options->medium);
    choose_unit(view, options->unit);
}

void view_close(struct view *view)
{
    VEC_RELEASE(&view->columns);
    VEC_RELEASE(&view->unhidden.cells);
    text_release(view->cell);
    free(view->cell);
    arena_release(&view->arena);
}

bool view_has_rows(const struct table *table)
{
    int hiding = table_column_hinted(table, HIDES_ROW);

    for (size_t row = 0; row < table_row_count(table); row++)
        if (!is_hidden(table, hiding, row))
            return true;
    return false;
}

bool view_has_titles(const struct view *view)
{
    VEC_EACH (const struct view_column, column, &view->columns)
        if (*column->title)
            return true;
    return false;
}

size_t view_depth(const struct view *view, size_t row)
{
    if (view->depth_column < 0 || row >= view->rows)
        return 0;
    return (size_t)larger(0, table_cell(view->table, row, (size_t)view->depth_column).integer);
}

static union cell cell_at(const struct view *view, size_t row, const struct view_column *column)
{
    return row < view->rows ? table_cell(view->table, row, column->index) : column->sum;
}

double view_number(const struct view *view, size_t row, const struct view_column *column)
{
    union cell cell = cell_at(view, row, column);

    if (column_is_real(column->about))
        return cell.real;
    return view_is_figure(column) && known(cell.integer) ? (double)cell.integer : NAN;
}

/* What rounds to nothing has no sign. */
static void append_rounded(struct text *text, double value, int decimals, bool with_plus)
{
    bool is_nothing = round(value * pow(10, decimals)) == 0;

    text_printf(text, with_plus && !is_nothing ? "%+.*f" : "%.*f", decimals,
                is_nothing ? 0 : value);
}

static void append_size(const struct view *view, const struct view_column *column, int64_t bytes,
                        struct text *text)
{
    bool is_delta = column->about->type == COLUMN_DELTA;

    if (!view->unit) {
        text_printf(text, "%s%s", is_delta && bytes > 0 ? "+" : "", SIZE_TEXT(bytes));
        return;
    }
    append_rounded(text, (double)bytes / (double)view->unit->bytes, column->decimals, is_delta);
    if (view->table->layout == LAYOUT_PROSE)
        text_printf(text, " %s", view->unit->name);
}

static void append_figure(const struct view *view, const struct view_column *column,
                          union cell cell, struct text *text)
{
    switch (column->about->type) {
    case COLUMN_BYTES:
    case COLUMN_DELTA:
        append_size(view, column, cell.integer, text);
        break;
    case COLUMN_BOOLEAN:
        text_puts(text, cell.integer ? "yes" : "no");
        break;
    case COLUMN_ADDRESS:
        text_printf(text, "0x%" PRIx64, (uint64_t)cell.integer);
        break;
    case COLUMN_PERCENT:
        append_rounded(text, cell.real, 1, column->lowest < 0);
        text_puts(text, "%");
        break;
    case COLUMN_REAL:
        if (column->largest < 1e15 && (column->largest >= 0.01 || column->largest == 0))
            append_rounded(text, cell.real, column->decimals, false);
        else
            text_printf(text, "%g", cell.real);
        break;
    default:
        text_printf(text, "%" PRId64, cell.integer);
    }
}

const char *view_cell(const struct view *view, size_t row, const struct view_column *column)
{
    struct text *text = view->cell;

    text_clear(text);
    if (!isnan(view_number(view, row, column)))
        append_figure(view, column, cell_at(view, row, column), text);
    else if (row >= view->rows)
        text_puts(text, column == view->columns.items ? "total" : "");
    else if (table_cell_is_null(view->table, row, column->index))
        text_puts(text, "-");
    else if (column->about->hints & NAMES_CATEGORY)
        view_append_line(text, category_words(cell_at(view, row, column).text));
    else
        view_append_line(text, cell_at(view, row, column).text);
    return text_string(text);
}

const struct view_column *view_column_hinted(const struct view *view, unsigned hints)
{
    VEC_EACH (const struct view_column, column, &view->columns)
        if (column->about->hints & hints)
            return column;
    return NULL;
}

static void escape_as_space(struct text *text, char character)
{
    (void)character;
    text_puts(text, " ");
}

void view_append_line(struct text *text, const char *string)
{
    spell_escaped(text, string, "\n\r\t", escape_as_space);
}

bool view_next_piece(const char **words, struct text *piece)
{
    const char *end = strchrnul(*words + 1, CODE_MARK);
    bool is_code = **words == CODE_MARK && *end;
    struct text raw = {0};

    text_append(&raw, *words + is_code, (size_t)(end - *words) - is_code);
    text_clear(piece);
    view_append_line(piece, text_string(&raw));
    text_release(&raw);
    *words = end + is_code;
    return is_code;
}

const char *view_heading(struct arena *arena, const struct result *part)
{
    return part->run ? arena_printf(arena, "%s: %s", part->title, part->run) : part->title;
}

void view_write(const struct document *document, const struct result *result,
                const struct render_options *options)
{
    bool whole = !options->only_table;
    struct arena arena = {0};
    struct view view;

    if (result->title && whole)
        document->put_paragraph(document->out, PARAGRAPH_HEADING, view_heading(&arena, result));
    for (size_t i = 0; whole && i < result->headlines.count; i++)
        document->put_paragraph(document->out, i ? PARAGRAPH_PLAIN : PARAGRAPH_LEAD,
                                result->headlines.items[i]);
    VEC_EACH_POINTER (struct table, table, &result->tables) {
        if (whole ? !view_has_rows(table) || table->layout >= LAYOUT_NONE
                  : !render_admits(options, table))
            continue;
        view_open(&view, table, options);
        document->put_table(document->out, &view);
        view_close(&view);
    }
    VEC_EACH_POINTER (struct result, part, &result->parts)
        view_write(document, part, options);
    const char **notes = view_notes(&arena, &result->notes, options);
    for (size_t i = 0; whole && notes[i]; i++)
        document->put_paragraph(document->out, i ? PARAGRAPH_PLAIN : PARAGRAPH_FIRST_NOTE,
                                notes[i]);
    arena_release(&arena);
}
