/* A sheet for each table, and one that holds the result's sentences and lists the others. */
#include "render/xlsx/book.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/interrupt.h"

enum {
    CELLS_IN_MEMORY = 500000, /* past this, rows go straight to disk and charts cache no figures */
    LINK_WIDTH = 24,
    OVERVIEW_WIDTH = 120,
};

static lxw_format *new_style(lxw_workbook *workbook, int style)
{
    static const char *const numbers[STYLE_COUNT] = {
        [STYLE_INTEGER] = "0",
        [STYLE_PERCENT] = "0.0%",
        [STYLE_BYTES] = "#,##0",
        [STYLE_SIZE] = "#,##0.00",
        [STYLE_DELTA] = "+#,##0.00;-#,##0.00;0.00",
    };
    lxw_format *format = memory_check(workbook_add_format(workbook));
    bool header = style == STYLE_TEXT_HEADER || style == STYLE_FIGURE_HEADER;

    format_set_align(format, header ? LXW_ALIGN_VERTICAL_BOTTOM : LXW_ALIGN_VERTICAL_TOP);
    if (numbers[style])
        format_set_num_format(format, numbers[style]);
    if (header || style == STYLE_WRAPPED || style == STYLE_HEADLINE || style == STYLE_NOTE)
        format_set_text_wrap(format);
    if (header || style == STYLE_TITLE)
        format_set_bold(format);
    if (header) {
        format_set_bg_color(format, 0xe8ecf1);
        format_set_bottom(format, LXW_BORDER_THIN);
    }
    if (style == STYLE_FIGURE_HEADER) {
        format_set_align(format, LXW_ALIGN_RIGHT);
        format_set_indent(format, 2); /* clear of the filter's button */
    }
    if (style == STYLE_TITLE)
        format_set_font_size(format, 13);
    if (style == STYLE_NOTE)
        format_set_font_color(format, 0x555555);
    if (style == STYLE_TEXT || style == STYLE_WRAPPED || style == STYLE_TEXT_HEADER ||
        style >= STYLE_INDENTED) {
        /* All text stands clear of a figure to its left. */
        format_set_align(format, LXW_ALIGN_LEFT);
        format_set_indent(format, (uint8_t)(1 + larger(0, style - STYLE_INDENTED + 1)));
    }
    return format;
}

static void add_styles(struct book *book)
{
    for (int style = 0; style < STYLE_COUNT; style++) {
        book->styles[style] = new_style(book->workbook, style);
        book->sum_styles[style] = new_style(book->workbook, style);
        format_set_bold(book->sum_styles[style]);
        format_set_top(book->sum_styles[style], LXW_BORDER_THIN);
    }
}

/* A run's name may not fit in a sheet's, so several runs are numbered. */
static const char *sheet_name(struct book *book, const struct result *result,
                              const struct table *table)
{
    if (result->run && book->runs.entries.count > 1)
        return arena_printf(&book->arena, "%s %u", table->name,
                            intern_bytes(&book->runs, result->run, strlen(result->run)) + 1);
    if (result->title && !result->run && strcmp(result->command, table->name) != 0)
        return arena_printf(&book->arena, "%s %s", result->command, table->name);
    return table->name;
}

static void add_table(struct book *book, const struct result *result, const struct table *table)
{
    struct table_sheet page = {.book = book,
                               .sheet = book_add_sheet(book, sheet_name(book, result, table))};
    char name[NAME_BYTES + 1];
    const char *title = table->title ? table->title : name;

    book_spell_name(name, sizeof name, table->name);
    page.title = arena_printf(&book->arena, "%s%s%s", result->run ? result->run : "",
                              result->run ? ": " : "", title);
    view_open_whole(&page.view, table, book->options);
    table_sheet_write(&page);
    VEC_PUSH(&book->entries, (struct sheet_entry){page.sheet->name, page.title});
    lxw_worksheet *charts = table_sheet_chart(&page);
    if (charts)
        VEC_PUSH(&book->entries, (struct sheet_entry){charts->name, page.title});
    view_close(&page.view);
}

static void add_tables(struct book *book, const struct result *result)
{
    const struct render_options *options = book->options;

    VEC_EACH_POINTER (struct table, table, &result->tables) {
        enum table_layout layout = table->layout;
        /* That there are no findings is worth a sheet. */
        bool wanted = table_row_count(table) || same_string(table->name, "findings") ||
                      (!result->title && table == result->tables.items[0]);
        if (options->only_table ? render_admits(options, table) : wanted && layout <= LAYOUT_NONE)
            add_table(book, result, table);
    }
    VEC_EACH (struct result *const, part, &result->parts)
        add_tables(book, *part);
}

static lxw_row_t put_sentences(struct book *book, lxw_worksheet *sheet, lxw_row_t row,
                               const struct result *result)
{
    const char **notes = view_notes(&book->arena, &result->notes, book->options);

    if (result->headlines.count || *notes) {
        if (result->title)
            book_put_text(book, sheet, row++, 0, view_heading(&book->arena, result),
                          book->styles[STYLE_TITLE]);
        VEC_EACH (const char *const, line, &result->headlines)
            book_put_paragraph(book, sheet, row++, 2, OVERVIEW_WIDTH, *line, STYLE_HEADLINE);
        for (const char **note = notes; *note; note++)
            book_put_paragraph(book, sheet, row++, 2, OVERVIEW_WIDTH, *note, STYLE_NOTE);
        row++;
    }
    VEC_EACH (struct result *const, part, &result->parts)
        row = put_sentences(book, sheet, row, *part);
    return row;
}

static void put_overview(struct book *book, lxw_worksheet *sheet, const struct result *result)
{
    worksheet_gridlines(sheet, LXW_HIDE_ALL_GRIDLINES);
    worksheet_set_column(sheet, 0, 0, LINK_WIDTH, NULL);
    worksheet_set_column(sheet, 1, 1, OVERVIEW_WIDTH - LINK_WIDTH, NULL);
    lxw_row_t row = put_sentences(book, sheet, 0, result);
    book_put_text(book, sheet, row++, 0, "Sheets", book->styles[STYLE_TITLE]);
    VEC_EACH (const struct sheet_entry, entry, &book->entries) {
        worksheet_write_url_opt(sheet, row, 0,
                                arena_printf(&book->arena, "internal:'%s'!A1", entry->sheet), NULL,
                                entry->sheet, NULL);
        book_put_text(book, sheet, row++, 1, entry->title, NULL);
    }
}

static bool write_book(const char *path, const char *folder, const struct result *result,
                       const struct render_options *options)
{
    struct book book = {.options = options};
    size_t cells = 0;

    VEC_EACH_POINTER (struct table, table, &result->tables)
        cells += table->cells.count;
    lxw_workbook_options how = {.constant_memory = cells > CELLS_IN_MEMORY,
                                .tmpdir = arena_strdup(&book.arena, folder)};

    book.workbook = memory_check(workbook_new_opt(path, &how));
    add_styles(&book);
    VEC_EACH (struct result *const, part, &result->parts)
        intern_string(&book.runs, (*part)->run);
    /* A report opens on its answer; a single command, on its figures. */
    lxw_worksheet *overview = result->parts.count ? book_add_sheet(&book, "summary") : NULL;
    add_tables(&book, result);
    if (!overview && (result->headlines.count || *view_notes(&book.arena, &result->notes, options)))
        overview = book_add_sheet(&book, "notes");
    if (overview)
        put_overview(&book, overview, result);
    VEC_RELEASE(&book.entries);
    intern_release(&book.runs);
    arena_release(&book.arena);
    text_release(&book.scratch);
    lxw_worksheet *sheet;
    bool rows_kept = true;
    LXW_FOREACH_WORKSHEET(sheet, book.workbook)
    {
        FILE *rows = sheet->optimize_tmpfile;
        rows_kept &= !rows || (fflush(rows) == 0 && !ferror(rows));
    }
    return workbook_close(book.workbook) == LXW_NO_ERROR && rows_kept;
}

static bool copy_out(int descriptor, FILE *out)
{
    size_t length = (size_t)lseek(descriptor, 0, SEEK_END);
    void *zip = mmap(NULL, length, PROT_READ, MAP_PRIVATE, descriptor, 0);

    if (zip == MAP_FAILED)
        return false;
    bool whole = book_is_whole(zip, length);
    if (whole)
        fwrite(zip, 1, length, out);
    munmap(zip, length);
    return whole;
}

/* libxlsxwriter writes only to a file that has a name. */
int render_xlsx(const struct result *result, const struct render_options *options, FILE *out,
                struct error *err)
{
    const char *folder = getenv("TMPDIR");
    struct render_options in_file = *options;
    struct text path = {0};
    int rc = 0;

    in_file.medium = MEDIUM_FILE;
    folder = folder && *folder ? folder : "/tmp";
    text_printf(&path, "%s/gpumem-workbook-XXXXXX", folder);
    interrupt_defer(true);
    int descriptor = mkstemp(path.bytes);
    if (descriptor >= 0)
        interrupt_note_draft(path.bytes);
    interrupt_defer(false);
    if (descriptor < 0 || !write_book(path.bytes, folder, result, &in_file) ||
        !copy_out(descriptor, out))
        rc = error_set(err,
                       "cannot write the workbook's draft in '%s'; free some space there, or set "
                       "TMPDIR to another folder",
                       folder);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(path.bytes);
        interrupt_forget_draft(path.bytes);
    }
    text_release(&path);
    return rc;
}
