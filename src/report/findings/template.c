#include "report/findings/template.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct finding_figure *find(const struct finding_figure *figure, const char *name,
                                         size_t length)
{
    for (; figure && figure->name; figure++)
        if (strlen(figure->name) == length && memcmp(figure->name, name, length) == 0)
            return figure->text || known(figure->number) ? figure : NULL;
    return NULL;
}

/* `*at` points behind the opening brace, and is moved behind the closing one. */
static bool fill_hole(const char **at, const struct finding *finding, struct text *out)
{
    const struct finding_figure *common =
        FIGURES(NUMBER("bytes", finding->bytes),
                NUMBER("likewise", finding->likewise ? finding->likewise : NO_VALUE));
    const char *name = *at, *end = strchr(name, '}');
    size_t length = strcspn(name, "=}");
    const struct finding_figure *figure = find(finding->figures, name, length);
    char number[32];

    *at = end + 1;
    figure = figure ? figure : find(common, name, length);
    if (!figure) {
        text_puts(out, "-");
        return false;
    }
    if (ends_with(figure->name, "bytes"))
        snprintf(number, sizeof number, "%s", SIZE_TEXT(figure->number));
    else if (ends_with(figure->name, "_ns"))
        snprintf(number, sizeof number, "%.1f s", (double)figure->number / 1e9);
    else
        snprintf(number, sizeof number, "%" PRId64, figure->number);
    const char *words = figure->text ? figure->text : number, *wanted = name + length + 1;
    if (name[length] == '=')
        return strlen(words) == (size_t)(end - wanted) && memcmp(words, wanted, strlen(words)) == 0;
    text_puts(out, words);
    return true;
}

/* Up to the end of the template or of the choice. It recurses as deep as our own brackets nest. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool fill(const char **at, const struct finding *finding, struct text *out)
{
    bool is_whole = true;

    while (**at && **at != '|' && **at != ']') {
        const char *next = (*at)++;
        if (*next == '{') {
            is_whole &= fill_hole(at, finding, out);
        } else if (*next != '[') {
            text_append(out, next, 1);
        } else {
            bool is_chosen = false;
            do {
                struct text choice = {0};
                if (fill(at, finding, &choice) && !is_chosen) {
                    text_puts(out, text_string(&choice));
                    is_chosen = true;
                }
                text_release(&choice);
            } while (*(*at)++ == '|');
        }
    }
    return is_whole;
}

bool template_fill(const char *template, const struct finding *finding, struct text *out)
{
    return fill(&template, finding, out);
}
