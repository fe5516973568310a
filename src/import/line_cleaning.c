#include "import/line_cleaning.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* The length of the terminal's escape sequence that `text` starts with. */
static size_t escape_length(const char *text)
{
    size_t length = 2;

    if (text[1] == '[') {
        while (text[length] >= ' ' && text[length] < '@')
            length++;
    } else if (text[1] == ']') {
        length += strcspn(text + length, "\a\033");
        length += text[length] == '\033';
    } else if (text[1] != '(') {
        return text[1] ? 2 : 1;
    }
    return length + (text[length] != '\0');
}

/* The length of a colour code at `text` whose escape character a paste has lost or spelt out. */
static size_t bare_colour_length(const char *text)
{
    static const char *const spellings[] = {"[",      "^[[",     "\xef\xbf\xbd[", "\xe2\x90\x9b[",
                                            "\\x1b[", "\\u001b["};

    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        size_t length = strlen(spellings[i]);
        if (*text != *spellings[i] || !starts_with(text, spellings[i]))
            continue;
        size_t digits = strspn(text + length, "0123456789;");
        if (digits && text[length + digits] == 'm')
            return length + digits + 1;
    }
    return 0;
}

/* Coloured text ends with one of these. Few lines have a digit before an m, which is quick to see.
 */
static bool ends_a_colour(const char *text)
{
    for (const char *letter = text; (letter = strchr(letter, 'm')); letter++)
        if (letter > text && (letter[-1] == '0' || letter[-1] == '9'))
            return strstr(text, "[0m") || strstr(text, "0;0m") || strstr(text, "[39m");
    return false;
}

void line_clean(struct line *line)
{
    bool has_bare = ends_a_colour(line->text);
    char *to = has_bare ? line->text : strpbrk(line->text, "\033\xc2\xe2\xef");

    if (!to)
        return;
    for (const char *from = to; *from;) {
        if (*from == '\033') {
            from += escape_length(from);
        } else if (has_bare && bare_colour_length(from)) {
            from += bare_colour_length(from);
        } else if (*from == '\xef' && starts_with(from, "\xef\xbb\xbf")) {
            from += 3;
        } else if ((*from == '\xc2' && from[1] == '\xa0') ||
                   (*from == '\xe2' && from[1] == '\x80' && from[2] == '\xaf')) {
            from += *from == '\xc2' ? 2 : 3;
            *to++ = ' ';
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    line->length = (size_t)(to - line->text);
}
