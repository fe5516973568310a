/* One HTML file that needs nothing else. Tables and sentences are plain markup; a figure is JSON
 * that the page's script draws. */
#ifndef RENDER_HTML_PAGE_H
#define RENDER_HTML_PAGE_H

#include "render/view.h"

/* Each is NULL in a build without dygraphs. */
extern const char *const page_style, *const page_script, *const page_dygraphs, *const page_licence;

struct page {
    FILE *out;
    const struct render_options *options;
    bool has_chart;
    VEC(const struct result *) histories; /* the attachments that figures refer to, by number */
    struct arena arena;
};

/* `words` become text; `before` and `after` are markup. */
void page_words(struct page *page, const char *before, const char *words, const char *after);
/* The same, with each `command` set as code. */
void page_sentence(struct page *page, const char *before, const char *words, const char *after);
/* `string` becomes a JSON string that cannot end the element which holds it. */
void page_json(struct page *page, const char *before, const char *string);

void page_grid(struct page *page, const struct view *view);
void page_prose(struct page *page, const struct view *view);

void page_charts(struct page *page, const struct view *view);
/* The blocks of an attachment that has no chart. */
void page_tensors(struct page *page, const struct result *attachment);
/* Whether several parts have charts; and the first chart of each, together and on one scale. */
bool page_can_compare(const struct result *result, const struct render_options *options);
void page_compare(struct page *page, const struct result *result);

/* The data of one of the page's `histories`. */
void page_history(struct page *page, const struct result *history, size_t number);

#endif
