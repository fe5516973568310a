#include "import/pattern.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/units.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define SIGNS "{*?"

/* The gaps and numbers in these lines are shorter. That bounds the work on a long line. */
enum { MOST_SKIPPED_BYTES = 400, MOST_DIGITS = 24, MOST_WORD_BYTES = 63 };

static const char *take_digits(const char *text, double *number)
{
    for (int count = 0; count < MOST_DIGITS && isdigit((unsigned char)*text); count++)
        *number = *number * 10 + (*text++ - '0');
    return text;
}

/* What follows the unit that `text` starts with; `text` if there is none. */
static const char *take_unit(const char *text, int64_t *unit_bytes)
{
    const char *word = text + (*text == ' ');
    size_t length = strspn(word, "BGKMTbeikstyg");

    *unit_bytes =
        length && !isalpha((unsigned char)word[length]) ? logged_unit_bytes(word, length) : 0;
    return *unit_bytes ? word + length : text;
}

/* "1,024 bytes", "-4.44GiB", or the "31.44" of "31.44/47.38 GiB". NULL if there is no number. */
static const char *take_figure(const char *text, bool cut, struct matched_figure *figure)
{
    bool is_negative = *text == '-';
    const char *start = text + is_negative;

    *figure = (struct matched_figure){.last_digit = 1};
    text = take_digits(start, &figure->number);
    while (*text == ',' && text > start && text - start < MOST_DIGITS &&
           strspn(text + 1, DIGITS) == 3)
        text = take_digits(text + 1, &figure->number);
    /* None of them writes "12,5", which must not be taken for 12. */
    if (text == start || isdigit((unsigned char)text[*text == ',']) || (cut && !*text))
        return NULL;
    if (*text == '.' && isdigit((unsigned char)text[1])) {
        start = text + 1;
        text = take_digits(start, &figure->number);
        figure->number /= pow(10, (double)(text - start));
        figure->last_digit = pow(10, (double)(start - text));
    }
    figure->number *= is_negative ? -1 : 1;
    if (text[*text == ' '] != '/')
        return take_unit(text, &figure->unit_bytes);
    start = strchr(text, '/') + 1;
    start += strspn(start, BLANKS);
    take_unit(start + strspn(start, DIGITS "."), &figure->unit_bytes);
    return text;
}

/* What follows the words that `*pattern` starts with, which it passes; NULL if `text` has others.
 */
static const char *take_words(const char *text, const char **pattern)
{
    for (; !strchr(SIGNS, **pattern); ++*pattern)
        if (**pattern == ' ')
            text += strspn(text, BLANKS);
        else if (*text++ != **pattern)
            return NULL;
    return text;
}

static const char *skip(const char *text, const char *pattern)
{
    for (int skipped = 0; *text && skipped < MOST_SKIPPED_BYTES; skipped++, text++) {
        struct matched_figure figure;
        const char *words = pattern;
        if (*pattern == '{' ? take_figure(text, false, &figure) && figure.unit_bytes
                            : *text == *pattern && take_words(text, &words))
            return text;
    }
    return NULL;
}

static bool matches(const char *text, const char *pattern, bool cut, struct match *out)
{
    bool is_enough = false;

    out->start = text;
    out->letters = 0;
    while (text && *pattern) {
        out->end = text;
        if (*pattern == '?') {
            is_enough = true;
            pattern++;
        } else if (*pattern == '*') {
            text = skip(text, ++pattern);
        } else if (*pattern == '{') {
            text = take_figure(text + strspn(text, BLANKS), cut, &out->figures[pattern[1] - 'A']);
            out->letters |= (uint64_t)(text != NULL) << (pattern[1] - 'A');
            pattern += strlen("{a}");
        } else {
            text = take_words(text, &pattern);
        }
    }
    out->end = text ? text : out->end;
    return text || is_enough;
}

bool pattern_find(const char *text, const char *pattern, bool cut, struct match *out)
{
    char word[MOST_WORD_BYTES + 1];

    if (*pattern == '^')
        return matches(text + strspn(text, BLANKS), pattern + 1, cut, out);
    size_t length = (size_t)smaller((int64_t)strcspn(pattern, " " SIGNS), MOST_WORD_BYTES);
    memcpy(word, pattern, length);
    word[length] = '\0';
    for (; (text = strstr(text, word)); text++)
        if (matches(text, pattern, cut, out))
            return true;
    return false;
}

enum { SIEVED_BYTES = sizeof(uint32_t) };

static size_t mark_of(const char *letters)
{
    uint32_t word;

    memcpy(&word, letters, sizeof word);
    return (word * 2654435761U) >> 21;
}

void sieve_add(struct sieve *sieve, size_t row, const char *pattern)
{
    const char *words[2] = {NULL, NULL};
    size_t lengths[2] = {SIEVED_BYTES - 1, SIEVED_BYTES - 1};

    for (const char *at = pattern; *at && *at != '?';) {
        size_t length = strcspn(at, " ^" SIGNS), shorter = lengths[1] < lengths[0];
        if (length > lengths[shorter])
            words[shorter] = at, lengths[shorter] = length;
        at += length ? length : *at == '{' ? strlen("{a}") : 1;
    }
    if (!words[0]) {
        sieve->always |= sieve_bit(row);
        return;
    }
    sieve->marks[mark_of(words[0] + lengths[0] - SIEVED_BYTES)][0] |= sieve_bit(row);
    sieve->marks[mark_of(words[words[1] != NULL])][1] |= sieve_bit(row);
}

uint64_t sieve_rows(const struct sieve *sieve, const char *text)
{
    uint64_t first = 0, second = 0;

    for (size_t at = 0, length = strlen(text); at + SIEVED_BYTES <= length; at++) {
        const uint64_t *marks = sieve->marks[mark_of(text + at)];
        first |= marks[0];
        second |= marks[1];
    }
    return (first & second) | sieve->always;
}

int64_t match_signed_figure(const struct match *match, char letter, int64_t bare_unit)
{
    const struct matched_figure *figure = &match->figures[letter - 'A'];

    if (!(match->letters >> (letter - 'A') & 1))
        return NO_VALUE;
    int64_t size =
        size_of(fabs(figure->number), figure->unit_bytes ? figure->unit_bytes : bare_unit);
    return known(size) && figure->number < 0 ? -size : size;
}

int64_t match_figure(const struct match *match, char letter, int64_t bare_unit)
{
    int64_t figure = match_signed_figure(match, letter, bare_unit);

    return figure < 0 ? NO_VALUE : figure;
}

bool match_is_whole(const struct match *match, char letter)
{
    return match->letters >> (letter - 'A') & 1 && match->figures[letter - 'A'].last_digit == 1;
}

int64_t match_precision(const struct match *match, int64_t bare_unit)
{
    int64_t precision = 1;

    for (const struct matched_figure *figure = match->figures; figure <= &match->figures['z' - 'A'];
         figure++)
        if (match->letters >> (figure - match->figures) & 1)
            precision =
                larger(precision, size_of(figure->last_digit,
                                          figure->unit_bytes ? figure->unit_bytes : bare_unit));
    return precision;
}
