/* Buffered output of cells as scripts read them, fast enough for millions of rows. */
#ifndef RENDER_WRITER_H
#define RENDER_WRITER_H

#include <stdio.h>

#include "base/map.h"
#include "base/text.h"
#include "result/result.h"

/* Appends `string` as the format spells it. */
typedef void speller(struct text *text, const char *string);

/* Set the first three and zero the rest. */
struct writer {
    FILE *out;
    speller *spell;
    const char *null; /* stands for no data */
    struct text buffer;
    struct map numbers; /* a cell's address to its number in `spellings` */
    struct intern spellings;
};

void writer_puts(struct writer *writer, const char *raw);
/* `string` must stay unchanged until the writer ends: each is spelled only once. */
void writer_string(struct writer *writer, const char *string);
void writer_cell(struct writer *writer, const struct table *table, size_t row, size_t column);
void writer_end(struct writer *writer);

/* Hands each of the ASCII characters in `special` to `escape`, and cleans what lies between them
 * of controls and invalid UTF-8. */
void spell_escaped(struct text *text, const char *string, const char *special,
                   void (*escape)(struct text *text, char character));
speller spell_json;

#endif
