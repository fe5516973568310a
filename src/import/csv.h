/* Cells and numbers of delimited text, as programs and spreadsheets write it. */
#ifndef IMPORT_CSV_H
#define IMPORT_CSV_H

#include "base/text.h"
#include "base/vec.h"

/* A zeroed row is empty. Its cells last until the next split. */
struct csv_row {
    VEC(char *) cells;
    struct text copy;
};

/* The commonest of comma, semicolon and tab in a header. */
char csv_separator(const char *header);
/* Cells lose their padding and quotes; empty ones at the end are dropped. */
void csv_split(struct csv_row *row, const char *line, char separator);
/* Splits at runs of blanks and commas. The last of `most` cells takes the rest of the line. */
void csv_split_words(struct csv_row *row, const char *line, size_t most);
/* Empty past the row's end. */
const char *csv_cell(const struct csv_row *row, size_t column);
void csv_release(struct csv_row *row);

/* Cuts the blanks off both ends, in place. */
char *csv_trim(char *text);

struct csv_number {
    double value;
    double last_digit; /* what it is worth: 0.01 in "1.25" */
    /* The mark in "1,234" or "1.234", which may also group thousands; else 0. `value` takes it
     * for the decimal mark. */
    char doubtful_mark;
    const char *rest; /* what follows the number and any blanks */
};

/* The unsigned number that `text` starts with, with either decimal mark and any grouping. */
bool csv_number(const char *text, struct csv_number *number);
/* Whether the point in a size such as "12.345" may group thousands. It does not where commas
 * separate the cells, as only locales with a decimal point write those. Nor, except among
 * semicolons, where that would make the size more than a GPU has. `separator` is 0 for a file of
 * one column. */
bool csv_point_may_group(const struct csv_number *number, double unit_bytes, char separator);

#endif
