/* What terminals and editors add to a line of text. */
#ifndef IMPORT_LINE_CLEANING_H
#define IMPORT_LINE_CLEANING_H

#include "base/stream.h"

/* Drops colour codes and the byte-order marks of joined files, and makes no-break spaces plain. */
void line_clean(struct line *line);

#endif
