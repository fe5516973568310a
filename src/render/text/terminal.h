/* Lines of a given width, with colour where the terminal has it. All text here is clean UTF-8. */
#ifndef RENDER_TEXT_TERMINAL_H
#define RENDER_TEXT_TERMINAL_H

#include "render/view.h"

struct terminal {
    FILE *out;
    const struct render_options *options;
    size_t width;
    struct text line;
    size_t spaces; /* owed before the next text, so that no line ends in them */
    bool started;
};

/* In columns. */
size_t terminal_measure(const char *text, size_t length);
/* The bytes of `text` that make a line of at most `width` columns, broken after a word, else after
 * a part of a long name, and not within a `command` or before a unit. Only empty text gives 0. */
size_t terminal_fit(const char *text, size_t width);

void terminal_append(struct terminal *terminal, const char *text, size_t length);
void terminal_puts(struct terminal *terminal, const char *text);
void terminal_repeat(struct terminal *terminal, const char *text, size_t times);
/* Each of these two holds until terminal_plain. */
void terminal_colour(struct terminal *terminal, uint32_t colour);
void terminal_bold(struct terminal *terminal);
void terminal_plain(struct terminal *terminal);
void terminal_end_line(struct terminal *terminal);
/* A blank line, unless nothing was written yet. */
void terminal_gap(struct terminal *terminal);
/* Cleans and wraps `text`. `lead` starts the first line and indents the others. */
void terminal_paragraph(struct terminal *terminal, const char *lead, const char *text, bool bold);

static inline const char *terminal_glyph(const struct terminal *terminal, const char *unicode,
                                         const char *ascii)
{
    return terminal->options->ascii ? ascii : unicode;
}

/* The first `rows` rows, and the sums. */
void terminal_grid(struct terminal *terminal, const struct view *view, size_t rows);
void terminal_charts(struct terminal *terminal, const struct view *view);

#endif
