/* The only ways in which text enters a page. */
#include "render/html/page.h"
#include "render/writer.h"

static void escape_html(struct text *text, char character)
{
    text_printf(text, "&#%d;", character);
}

void page_words(struct page *page, const char *before, const char *words, const char *after)
{
    struct text escaped = {0};

    spell_escaped(&escaped, words, "&<>\"\n\t", escape_html);
    fprintf(page->out, "%s%s%s", before, escaped.bytes, after);
    text_release(&escaped);
}

void page_sentence(struct page *page, const char *before, const char *words, const char *after)
{
    struct text piece = {0};

    fputs(before, page->out);
    while (*words) {
        bool command = view_next_piece(&words, &piece);
        page_words(page, command ? "<code>" : "", piece.bytes, command ? "</code>" : "");
    }
    fputs(after, page->out);
    text_release(&piece);
}

void page_json(struct page *page, const char *before, const char *string)
{
    struct text json = {0};

    spell_json(&json, string);
    fputs(before, page->out);
    for (const char *next = json.bytes; *next; next++) {
        if (*next == '<')
            fputs("\\u003c", page->out);
        else
            fputc(*next, page->out);
    }
    text_release(&json);
}
