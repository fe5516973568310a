/* What the lines around an OOM message tell of the job. */
#ifndef IMPORT_PASTED_CLUES_H
#define IMPORT_PASTED_CLUES_H

#include "model/log.h"

/* Takes what one more line tells. */
void clues_read(struct clues *clues, const char *line);
/* Takes what a frame tells, as "PATH in FUNCTION", or the line of code that it stopped at. A
 * traceback is given from the inside out, and a frame after its code. */
void clues_read_frame(struct clues *clues, const char *frame);

#endif
