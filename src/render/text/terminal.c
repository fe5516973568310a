#include "render/text/terminal.h"

#include <ctype.h>
#include <string.h>
#include <wchar.h>

/* Gives the columns of the character at `text` and its length in bytes. */
static size_t character_width(const char *text, size_t *length)
{
    mbstate_t state = {0};
    wchar_t character;

    for (*length = 1; (text[*length] & 0xc0) == 0x80;)
        ++*length;
    if (*length == 1 || mbrtowc(&character, text, *length, &state) != *length)
        return 1;
    int width = wcwidth(character);
    return width < 0 ? 1 : (size_t)width;
}

size_t terminal_measure(const char *text, size_t length)
{
    size_t width = 0;

    for (size_t at = 0, step; at < length; at += step)
        width += character_width(text + at, &step);
    return width;
}

static bool starts_with_unit(const char *text)
{
    return unit_named(text, strspn(text, "BKMGTik")) != NULL;
}

/* Of the `quoted command` at the start of `text`, with its backquotes; else 0. */
static size_t quoted_length(const char *text)
{
    const char *end = *text == '`' ? strchr(text + 1, '`') : NULL;

    return end ? (size_t)(end + 1 - text) : 0;
}

size_t terminal_fit(const char *text, size_t width)
{
    size_t used = 0, at = 0, word_end = 0, part_end = 0, command_end = 0;

    for (size_t step; text[at]; at += step) {
        size_t command = at < command_end ? 0 : quoted_length(text + at);
        if (command && terminal_measure(text + at, command) <= width)
            command_end = at + command;
        if (text[at] == ' ' && at && at >= command_end && text[at - 1] != ' ' &&
            !(isdigit((unsigned char)text[at - 1]) && starts_with_unit(text + at + 1)))
            word_end = at;
        if (at > 1 && strchr("-_/", text[at - 1]) && isalnum((unsigned char)text[at - 2]))
            part_end = at;
        used += character_width(text + at, &step);
        if (used > width && at)
            return word_end ? word_end : part_end ? part_end : at;
    }
    return at;
}

void terminal_append(struct terminal *terminal, const char *text, size_t length)
{
    for (; length && terminal->spaces; terminal->spaces--)
        text_append(&terminal->line, " ", 1);
    text_append(&terminal->line, text, length);
}

void terminal_puts(struct terminal *terminal, const char *text)
{
    terminal_append(terminal, text, strlen(text));
}

void terminal_repeat(struct terminal *terminal, const char *text, size_t times)
{
    while (times--)
        terminal_puts(terminal, text);
}

/* The nearest step of the 6x6x6 cube, which more terminals have than 24-bit colour. */
static unsigned cube_level(uint32_t channel)
{
    channel &= 0xff;
    return channel < 48 ? 0 : channel < 115 ? 1 : (channel - 35) / 40;
}

void terminal_colour(struct terminal *terminal, uint32_t colour)
{
    if (terminal->options->colour)
        text_printf(&terminal->line, "\033[38;5;%um",
                    16 + 36 * cube_level(colour >> 16) + 6 * cube_level(colour >> 8) +
                        cube_level(colour));
}

void terminal_bold(struct terminal *terminal)
{
    if (terminal->options->colour)
        text_puts(&terminal->line, "\033[1m");
}

void terminal_plain(struct terminal *terminal)
{
    if (terminal->options->colour)
        text_puts(&terminal->line, "\033[0m");
}

void terminal_end_line(struct terminal *terminal)
{
    text_puts(&terminal->line, "\n");
    fwrite(terminal->line.bytes, 1, terminal->line.length, terminal->out);
    text_clear(&terminal->line);
    terminal->spaces = 0;
    terminal->started = true;
}

void terminal_gap(struct terminal *terminal)
{
    if (terminal->started)
        terminal_end_line(terminal);
}

void terminal_paragraph(struct terminal *terminal, const char *lead, const char *text, bool bold)
{
    size_t indent = terminal_measure(lead, strlen(lead));
    size_t width = terminal->width > 2 * indent ? terminal->width - indent : terminal->width / 2;
    struct text clean = {0};

    view_append_line(&clean, text);
    terminal_puts(terminal, lead);
    for (const char *rest = text_string(&clean);; terminal->spaces = indent) {
        size_t length = terminal_fit(rest, width);
        if (bold)
            terminal_bold(terminal);
        terminal_append(terminal, rest, length);
        if (bold)
            terminal_plain(terminal);
        terminal_end_line(terminal);
        rest += length + strspn(rest + length, " ");
        if (!*rest)
            break;
    }
    text_release(&clean);
}
