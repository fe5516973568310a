/* The lines of each screen that `watch` drew into a file. */
#ifndef IMPORT_WATCH_H
#define IMPORT_WATCH_H

#include "base/stream.h"

struct watch;

/* `head` is followed by a NUL. */
bool watch_recognises(const char *head);
/* The caller frees it. */
struct watch *watch_new(void);
/* In place of stream_line. */
bool watch_line(struct watch *watch, struct stream *stream, struct line *line);

#endif
