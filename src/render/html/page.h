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
    bool compares_runs; /* page_compare draws each run's first chart */
    struct arena arena;
};

/* `words` become text; `before` and `after` are markup. */
void page_words(struct page *page, const char *before, const char *words, const char *after);
/* The same, with each `command` set as code. */
void page_sentence(struct page *page, const char *before, const char *words, const char *after);

void page_grid(struct page *page, const struct view *view);
void page_prose(struct page *page, const struct view *view);
void page_charts(struct page *page, const struct view *view);
/* Whether several parts have charts; and the first chart of each, together and on one scale. */
bool page_can_compare(const struct result *result, const struct render_options *options);
void page_compare(struct page *page, const struct result *result);
/* These two need a HAS_BAR column. */
void page_icicle(struct page *page, const struct view *view);
void page_map(struct page *page, const struct view *view);

#endif
