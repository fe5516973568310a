/* Fills the templates of wording.txt, which explains them, with a finding's figures. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "report/findings/findings.h"
#include "report/labels.h"

static const unsigned char wording[] = {
#include "report/findings/wording.inc"
};

struct filling {
    const struct finding_figure *own, *common;
    struct result *result;
    struct text text;
};

/* Whether `name`, which ends at a sign of the template, is `word`. */
static bool is_word(const char *name, const char *word)
{
    return starts_with(name, word) && strchr("=>},", name[strlen(word)]);
}

/* NULL if it is missing. */
static const struct finding_figure *find(const struct filling *filling, const char *name)
{
    const struct finding_figure *figure = filling->own;

    while (figure && figure->name && !is_word(name, figure->name))
        figure++;
    if (!figure || !figure->name)
        for (figure = filling->common; figure->name && !is_word(name, figure->name);)
            figure++;
    return figure->name && (figure->text || known(figure->number)) ? figure : NULL;
}

static void cut_back(struct text *text, size_t length)
{
    if (text->length > length)
        text->bytes[text->length = length] = '\0';
}

static void put_grouped(struct text *text, int64_t count)
{
    int64_t group = 1;

    while (count / group >= 1000)
        group *= 1000;
    text_printf(text, "%" PRId64, count / group);
    while (group /= 1000)
        text_printf(text, ",%03" PRId64, count / group % 1000);
}

static bool fill_figure(struct filling *filling, const char *name)
{
    const struct finding_figure *figure = find(filling, name), *other;
    const char *sign = name + strcspn(name, "=>}");
    struct text *text = &filling->text;
    size_t start = text->length;
    bool is_among = false;

    if (!figure || *sign == '>')
        return figure && (other = find(filling, sign + 1)) && figure->number > other->number;
    if (figure->text)
        text_puts(text, figure->text);
    else if (ends_with(figure->name, "bytes"))
        text_puts(text, SIZE_TEXT(figure->number));
    else if (ends_with(figure->name, "_ns"))
        text_puts(text, duration_words(filling->result, figure->number));
    else if (ends_with(figure->name, "share"))
        text_printf(text, "%g", (double)figure->number / WHOLE_SHARE);
    else if (ends_with(figure->name, "_hundredths"))
        text_printf(text, "%g", (double)figure->number / 100);
    else if (ends_with(figure->name, "_tokens"))
        put_grouped(text, figure->number);
    else
        text_printf(text, "%" PRId64, figure->number);
    if (*sign == '}')
        return true;
    for (; *sign != '}'; sign += 1 + strcspn(sign + 1, ",}"))
        is_among |= is_word(sign + 1, text->bytes + start);
    cut_back(text, start);
    return is_among;
}

/* These two recurse as deep as wording.txt nests, whatever the input. */
/* NOLINTBEGIN(misc-no-recursion) */
static bool fill(struct filling *filling, const char **at);

/* `key` may end at a closing brace. False, and nothing is added, if every row misses a figure. */
static bool fill_key(struct filling *filling, const char *key)
{
    size_t length = strcspn(key, "}"), start = filling->text.length;

    for (const char *at = (const char *)wording; (at = strchr(at, '\n'));) {
        if (strncmp(++at, key, length) != 0 || at[length] != ' ')
            continue;
        at += length + 1;
        if (fill(filling, &at))
            return true;
        cut_back(&filling->text, start);
    }
    return false;
}

/* Up to the end of the row or of the choice. False if it misses a figure. */
static bool fill(struct filling *filling, const char **at)
{
    struct text *text = &filling->text;
    bool is_whole = true;

    while (**at != '|' && **at != ']' && (**at != '\n' || (*at)[1] == ' ')) {
        const char *next = (*at)++;
        size_t start = text->length;
        if (*next == '{') {
            bool is_negated = next[1] == '!';
            next += 1 + is_negated;
            *at = strchr(next, '}') + 1;
            is_whole = is_whole && is_negated != (*next == '@' ? fill_key(filling, next + 1)
                                                               : fill_figure(filling, next));
            cut_back(text, is_negated ? start : SIZE_MAX);
        } else if (*next == '[') {
            for (bool is_chosen = false; *next != ']'; next = (*at)++) {
                if (fill(filling, at) && !is_chosen)
                    is_chosen = true, start = text->length;
                cut_back(text, start);
            }
        } else if (*next != ' ' && *next != '\n') {
            text_append(text, *next == '`' ? &(char){CODE_MARK} : next, 1);
        } else if (start && text->bytes[start - 1] != ' ') {
            text_puts(text, " ");
        }
    }
    return is_whole;
}
/* NOLINTEND(misc-no-recursion) */

static const char *finish(struct filling *filling)
{
    cut_back(&filling->text, filling->text.length - ends_with(text_string(&filling->text), " "));
    return result_take(filling->result, &filling->text);
}

const char *figures_words(const char *key, const struct finding_figure *figures,
                          struct result *result)
{
    struct filling filling = {figures, &(struct finding_figure){0}, .result = result};

    fill_key(&filling, key);
    return finish(&filling);
}

const char *finding_words(const struct finding *finding, const char *part, struct result *result)
{
    struct filling filling = {
        finding->figures,
        FIGURES(NAME("variant", finding->variant), NUMBER("bytes", finding->bytes),
                NUMBER("by_record", finding->is_by_record),
                NUMBER("likewise", finding->likewise ? finding->likewise : NO_VALUE)),
        .result = result};

    fill_key(&filling, result_printf(result, "%s.%s", detectors[finding->kind].name, part));
    if (same_string(part, "message"))
        fill_key(&filling, "likewise");
    return finish(&filling);
}
