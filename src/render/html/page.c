#include "render/html/page.h"

enum { UNFOLDED_ROWS = 24 };

/* Text leaves it out, and it is too long to read before the tables that text shows. */
static bool is_appendix(const struct table *table)
{
    return table->layout == LAYOUT_NONE && table_row_count(table) > UNFOLDED_ROWS;
}

static void put_table(struct page *page, const struct result *result, const struct table *table)
{
    static void (*const writers[])(struct page *, const struct view *) = {
        [LAYOUT_PROSE] = page_prose,
        [LAYOUT_SERIES] = page_charts,
        [LAYOUT_ICICLE] = page_icicle,
        [LAYOUT_MAP] = page_map,
    };
    struct view view;

    view_open(&view, table, page->options);
    const char *title =
        table->title; /* a unit stands in the columns, where a copy takes it along */
    /* What text cuts short would take long to lay out, and many pages to print. */
    bool folded = is_appendix(table) ? !page->options->only_table
                                     : table->terminal_rows && view.rows > UNFOLDED_ROWS &&
                                           table != result->tables.items[0];
    if (title && !same_string(title, result->title))
        page_words(page, "<h3>", title, "</h3>\n");
    if (folded)
        fprintf(page->out, "<details class=rows><summary>All %zu rows</summary>", view.rows);
    (writers[table->layout] ? writers[table->layout] : page_grid)(page, &view);
    if (folded)
        fputs("</details>\n", page->out);
    for (const char **note = view.notes; *note; note++)
        page_sentence(page, "<p class=note>", *note, "</p>\n");
    view_close(&view);
}

/* The charts of the runs of `compared`, unless that is NULL, follow the headlines. */
static void put_result(struct page *page, const struct result *result,
                       const struct result *compared)
{
    VEC_EACH (const char *const, line, &result->headlines)
        page_sentence(page, line == result->headlines.items ? "<p class=lead>" : "<p>", *line,
                      "</p>\n");
    if (compared)
        page_compare(page, compared);
    for (int appendix = 0; appendix < 2; appendix++)
        VEC_EACH_POINTER (struct table, table, &result->tables)
            if (is_appendix(table) == appendix && render_admits(page->options, table) &&
                view_has_rows(table))
                put_table(page, result, table);
    for (const char **note = view_notes(&page->arena, &result->notes, page->options); *note; note++)
        page_sentence(page, "<p class=note>", *note, "</p>\n");
}

static bool starts_run(const struct result *result, size_t part)
{
    const char *run = result->parts.items[part]->run;

    return run && (!part || !same_string(run, result->parts.items[part - 1]->run));
}

/* Gives how many runs it names. */
static size_t append_title(struct text *title, const struct result *result)
{
    size_t runs = 0;

    text_puts(title, "GPU memory");
    for (size_t i = 0; i < result->parts.count; i++)
        if (starts_run(result, i))
            text_printf(title, "%s%s", runs++ ? ", " : ": ", result->parts.items[i]->run);
    if (!runs && result->command)
        text_printf(title, ": %s", result->command);
    return runs;
}

static void put_parts(struct page *page, const struct result *result, bool several_runs)
{
    fputs("<nav><div>", page->out);
    for (size_t i = 0; i < result->parts.count; i++) {
        if (several_runs && starts_run(result, i))
            page_words(page, "</div><div><b>", result->parts.items[i]->run, "</b>");
        fprintf(page->out, "<a href=\"#part%zu\">", i + 1);
        page_words(page, "", result->parts.items[i]->title, "</a>");
    }
    fputs("</div></nav>\n", page->out);
    for (size_t i = 0; i < result->parts.count; i++) {
        const struct result *part = result->parts.items[i];
        fprintf(page->out, "<section id=part%zu>", i + 1);
        page_words(page, "<h2>", part->title, "");
        if (several_runs && part->run)
            page_words(page, " <span>", part->run, "</span>");
        fputs("</h2>\n", page->out);
        put_result(page, part, !i && page->compares_runs ? result : NULL);
        fputs("</section>\n", page->out);
    }
}

int render_html(const struct result *result, const struct render_options *options, FILE *out,
                struct error *err)
{
    struct render_options in_file = *options;
    struct page page = {.out = out, .options = &in_file};
    struct text title = {0};

    if (!page_dygraphs)
        return error_set(err, "this build has no HTML, as dygraphs was missing; write an .xlsx "
                              "file, or install libjs-dygraphs and build again");
    in_file.medium = MEDIUM_FILE;
    page.compares_runs = page_can_compare(result, options);
    size_t runs = append_title(&title, result);
    fputs("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
          "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=icon href=\"data:,\">\n",
          out);
    page_words(&page, "<title>", title.bytes, "</title>\n");
    fprintf(out, "<style>\n%s</style>\n<main", page_style);
    if (options->unit)
        fprintf(out, " data-unit=%s data-unit-bytes=%lld", options->unit->name,
                (long long)options->unit->bytes);
    fputs(">\n", out);
    page_words(&page, "<h1>", title.bytes, "</h1>\n");
    if (result->parts.count)
        put_parts(&page, result, runs > 1);
    put_result(&page, result, NULL);
    fputs("<footer>Made by " PACKAGE_STRING ".", out);
    if (page.has_chart)
        page_words(&page,
                   "<details><summary>Charts use dygraphs, under the MIT licence.</summary><pre>",
                   page_licence, "</pre></details>");
    fputs("</footer>\n</main>\n", out);
    if (page.has_chart)
        fprintf(out, "<script>\n%s</script>\n", page_dygraphs);
    fprintf(out, "<script>\n%s</script>\n</html>\n", page_script);
    text_release(&title);
    arena_release(&page.arena);
    return 0;
}
