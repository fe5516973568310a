#include "render/html/page.h"

enum { UNFOLDED_ROWS = 24, MOST_RUNS_IN_TITLE = 3 };

/* Text leaves it out, and it is too long to read before the tables that text shows. Bars of
 * categories are taken in at a glance, however many. */
static bool is_appendix(const struct table *table)
{
    return table->layout == LAYOUT_NONE && table_row_count(table) > UNFOLDED_ROWS &&
           (table_column_hinted(table, IS_PART) < 0 || table_column_hinted(table, IS_DEPTH) >= 0);
}

static void put_table(struct page *page, const struct result *result, const struct table *table)
{
    struct view view;

    view_open(&view, table, page->options);
    /* Not the view's title: a unit stands in the columns, where a copy takes it along. */
    const char *title = same_string(table->title, result->title) ? NULL : table->title;
    /* What text cuts short would take long to lay out, and many pages to print. */
    bool folded = is_appendix(table) ? !page->options->only_table
                                     : table->terminal_rows && table != result->tables.items[0] &&
                                           (view.rows > UNFOLDED_ROWS || result->attachments.count);
    if (folded) {
        page_words(page, "<details class=rows><summary>", title ? title : "Every row", "");
        fprintf(page->out, " <span>%zu row%s</span></summary>", view.rows,
                view.rows > 1 ? "s" : "");
    } else if (title) {
        page_words(page, "<h3>", title, "</h3>\n");
    }
    if (table->layout == LAYOUT_SERIES)
        page_charts(page, &view);
    else if (table->layout == LAYOUT_PROSE)
        page_prose(page, &view);
    else
        page_grid(page, &view);
    for (const char **note = view.notes; *note; note++)
        page_sentence(page, "<p class=note>", *note, "</p>\n");
    if (folded)
        fputs("</details>\n", page->out);
    view_close(&view);
}

static bool is_shown(const struct page *page, const struct table *table)
{
    return view_has_rows(table) && (page->options->only_table ? render_admits(page->options, table)
                                                              : table->layout != LAYOUT_DATA);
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
    VEC_EACH_POINTER (struct result, attachment, &result->attachments)
        if (!attachment->title)
            page_tensors(page, attachment);
    for (int appendix = 0; appendix < 2; appendix++)
        VEC_EACH_POINTER (struct table, table, &result->tables)
            if (is_appendix(table) == appendix && is_shown(page, table))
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
        if (starts_run(result, i) && runs++ < MOST_RUNS_IN_TITLE)
            text_printf(title, "%s%s", runs > 1 ? ", " : ": ", result->parts.items[i]->run);
    if (runs > MOST_RUNS_IN_TITLE)
        text_puts(title, " and more");
    if (!runs && result->command)
        text_printf(title, ": %s", result->command);
    return runs;
}

static void put_part(struct page *page, const struct result *part, size_t number,
                     const struct result *compared)
{
    bool is_folded = part->prominence == PART_FOLDED && !page->options->only_table;

    fprintf(page->out, "<section id=part%zu%s>", number,
            part->prominence == PART_STAND_IN && page->histories.count ? " class=stand-in" : "");
    page_words(page, is_folded ? "<details class=part><summary><h2>" : "<h2>", part->title,
               is_folded ? "</h2></summary>\n" : "</h2>\n");
    put_result(page, part, compared);
    fputs(is_folded ? "</details></section>\n" : "</section>\n", page->out);
}

static void put_contents(struct page *page, const struct result *result, bool several_runs)
{
    fputs("<nav>", page->out);
    for (size_t i = 0; i < result->parts.count; i++) {
        const struct result *part = result->parts.items[i];
        bool is_of_run = several_runs && part->run;
        if (is_of_run ? !starts_run(result, i) : part->prominence == PART_STAND_IN)
            continue;
        fprintf(page->out, "<a href=\"#%s%zu\">", is_of_run ? "run" : "part", i + 1);
        page_words(page, "", is_of_run ? part->run : part->title, "</a>");
    }
    fputs("</nav>", page->out);
}

/* Of several runs, each is folded under its name and the sentence that opens its summary. Their
 * charts follow the diff's headline or, where there is no diff, are folded too. */
static void put_parts(struct page *page, const struct result *result, bool several_runs)
{
    bool to_compare = page_can_compare(result, page->options);

    for (size_t i = 0; i < result->parts.count; i++) {
        const struct result *part = result->parts.items[i];
        bool is_diff = same_string(part->command, "diff"), is_last = i + 1 == result->parts.count;
        if (to_compare && part->run) {
            fputs("<details class=run><summary><b>All timelines</b> <span>on one scale</span>"
                  "</summary>\n",
                  page->out);
            page_compare(page, result);
            fputs("</details>\n", page->out);
        }
        if (several_runs && starts_run(result, i)) {
            fprintf(page->out, "<details class=run id=run%zu%s>", i + 1,
                    page->options->only_table ? " open" : "");
            page_words(page, "<summary><b>", part->run, "</b> ");
            page_sentence(page, "<span>", part->headlines.count ? part->headlines.items[0] : "",
                          "</span></summary>\n");
        }
        put_part(page, part, i + 1, to_compare && is_diff ? result : NULL);
        to_compare &= !is_diff && !part->run;
        if (several_runs && part->run && (is_last || starts_run(result, i + 1)))
            fputs("</details>\n", page->out);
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
    page_words(&page, "<header><h1>", title.bytes, "</h1>\n");
    if (result->parts.count)
        put_contents(&page, result, runs > 1);
    fputs("</header>\n", out);
    put_parts(&page, result, runs > 1);
    put_result(&page, result, NULL);
    fputs("<footer>Made by " PACKAGE_STRING ".", out);
    if (page.has_chart)
        page_words(&page,
                   "<details><summary>Charts use dygraphs, under the MIT licence.</summary><pre>",
                   page_licence, "</pre></details>");
    fputs("</footer>\n</main>\n", out);
    for (size_t i = 0; i < page.histories.count; i++)
        page_history(&page, page.histories.items[i], i);
    if (page.has_chart)
        fprintf(out, "<script>\n%s</script>\n", page_dygraphs);
    fprintf(out, "<script>\n%s</script>\n</html>\n", page_script);
    text_release(&title);
    VEC_RELEASE(&page.histories);
    arena_release(&page.arena);
    return 0;
}
