/* The last lines of a log, kept as they come so that the traceback above an error can be read once
 * there is an error. */
#ifndef IMPORT_PASTED_TRACEBACK_H
#define IMPORT_PASTED_TRACEBACK_H

#include "base/stream.h"
#include "base/text.h"
#include "import/pasted/clues.h"
#include "import/pasted/speaker.h"

/* Zeroed, it is empty. */
struct traceback {
    struct text lines; /* each followed by a NUL */
};

void traceback_add(struct traceback *traceback, const struct line *line);
/* Empty before the first. */
const char *traceback_last_line(const struct traceback *traceback);
/* "train.py:41", interned: of the frames that the speaker printed last, the innermost that is the
 * user's own, or else the innermost outside PyTorch. NULL if there is none. Adds what the
 * frames tell to `clues`. */
const char *traceback_where(const struct traceback *traceback, const struct speaker *speaker,
                            struct intern *strings, struct clues *clues);
/* Adds what the last `count` lines tell, whatever they are. */
void traceback_read_clues(const struct traceback *traceback, int64_t count, struct clues *clues);
void traceback_release(struct traceback *traceback);

#endif
