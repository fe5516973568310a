#include "import/csv.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/units.h"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

char *csv_trim(char *text)
{
    size_t length = strlen(text);

    while (length && is_blank(text[length - 1]))
        text[--length] = '\0';
    while (is_blank(*text))
        text++;
    return text;
}

char csv_separator(const char *header)
{
    size_t commas = 0, semicolons = 0, tabs = 0;

    for (const char *c = header; *c; c++) {
        commas += *c == ',';
        semicolons += *c == ';';
        tabs += *c == '\t';
    }
    if (tabs > commas && tabs > semicolons)
        return '\t';
    return semicolons > commas ? ';' : ',';
}

static char *start_row(struct csv_row *row, const char *line)
{
    row->cells.count = 0;
    text_clear(&row->copy);
    text_puts(&row->copy, line);
    return row->copy.bytes;
}

/* The quote that ends a quoted cell. NULL if there is none: nvidia-smi passes quotes through. */
static char *closing_quote(char *cell, char separator)
{
    char *quote = *cell == '"' ? strchr(cell + 1, '"') : NULL;

    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    if (!quote)
        return NULL;
    char after = quote[1 + strspn(quote + 1, " ")];
    return after == separator || !after ? quote : NULL;
}

static void unquote(char *cell, const char *closing)
{
    for (const char *from = cell + 1; from < closing; from += *from == '"' ? 2 : 1)
        *cell++ = *from;
    *cell = '\0';
}

void csv_split(struct csv_row *row, const char *line, char separator)
{
    for (char *cell = start_row(row, line); cell;) {
        while (*cell == ' ')
            cell++;
        char *closing = closing_quote(cell, separator);
        char *end = strchr(closing ? closing : cell, separator);
        if (end)
            *end++ = '\0';
        if (closing)
            unquote(cell, closing);
        VEC_PUSH(&row->cells, csv_trim(cell));
        cell = end;
    }
    while (row->cells.count && !**VEC_LAST(&row->cells))
        row->cells.count--;
}

void csv_split_words(struct csv_row *row, const char *line, size_t most)
{
    static const char gaps[] = " \t,";
    char *word = start_row(row, line);

    while (*(word += strspn(word, gaps))) {
        if (row->cells.count + 1 == most) {
            VEC_PUSH(&row->cells, csv_trim(word));
            return;
        }
        VEC_PUSH(&row->cells, word);
        word += strcspn(word, gaps);
        if (*word)
            *word++ = '\0';
    }
}

const char *csv_cell(const struct csv_row *row, size_t column)
{
    return column < row->cells.count ? row->cells.items[column] : "";
}

void csv_release(struct csv_row *row)
{
    VEC_RELEASE(&row->cells);
    text_release(&row->copy);
}

/* Appends the digits at `*text` to `*value`, and counts them. */
static int take_digits(const char **text, double *value)
{
    int count = 0;

    for (; isdigit((unsigned char)**text); ++*text, count++)
        *value = *value * 10 + (**text - '0');
    return count;
}

static bool starts_group(const char *text, char mark)
{
    return *text == mark && strspn(text + 1, "0123456789") == 3;
}

static bool starts_fraction(const char *text)
{
    return (*text == '.' || *text == ',') && isdigit((unsigned char)text[1]);
}

bool csv_number(const char *text, struct csv_number *number)
{
    const char *next = text;
    double digits = 0;
    int whole = take_digits(&next, &digits), decimals = 0, exponent = 0;
    char mark = *next;

    *number = (struct csv_number){0};
    if (whole && whole <= 3 && *text != '0' && mark && strchr(" ',.", mark) &&
        starts_group(next, mark)) {
        if (starts_fraction(next) && !starts_fraction(next + 4))
            number->doubtful_mark = mark;
        while (!number->doubtful_mark && starts_group(next, mark))
            next++, take_digits(&next, &digits);
    }
    if (starts_fraction(next))
        next++, decimals = take_digits(&next, &digits);
    if (next == text)
        return false;
    if (tolower((unsigned char)*next) == 'e' && (next[1] == '+' || next[1] == '-') &&
        strspn(next + 2, "0123456789") == 2) {
        char *end;
        exponent = (int)strtol(next + 1, &end, 10);
        next = end;
        number->doubtful_mark = 0;
    }
    number->last_digit = exponent == decimals ? 1 : pow(10, exponent - decimals);
    number->value = digits * number->last_digit;
    number->rest = next + strspn(next, " ");
    return isfinite(number->value);
}

bool csv_point_may_group(const struct csv_number *number, double unit_bytes, char separator)
{
    return number->doubtful_mark == '.' && separator != ',' &&
           (separator == ';' || number->value * 1000 * unit_bytes < 1024.0 * GIB);
}
