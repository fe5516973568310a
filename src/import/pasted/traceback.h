/* The last lines of a log, kept as they come so that the traceback above an error can be read once
 * there is an error. */
#ifndef IMPORT_PASTED_TRACEBACK_H
#define IMPORT_PASTED_TRACEBACK_H

#include "base/stream.h"
#include "base/text.h"
#include "import/pasted/speaker.h"

/* Zeroed, it is empty. */
struct traceback {
    struct text lines; /* each followed by a NUL */
};

void traceback_add(struct traceback *traceback, const struct line *line);
/* Empty before the first. */
const char *traceback_last_line(const struct traceback *traceback);
/* "train.py:41", interned: of the frames that the speaker printed last, the innermost that is the
 * user's own, or else the innermost outside PyTorch. NULL if there is none. */
const char *traceback_where(const struct traceback *traceback, const struct speaker *speaker,
                            struct intern *strings);
void traceback_release(struct traceback *traceback);

#endif
