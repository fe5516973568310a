/* Tells logs from the other things in a job's folder, by a file's name and first bytes. */
#ifndef IMPORT_TEXT_SCREEN_H
#define IMPORT_TEXT_SCREEN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

bool text_screen_is_text(const char *head, size_t length);

/* Refuses code, settings and documents, which may quote a message without being a recording of it.
 * Otherwise says how much of the file is worth searching: all of a job's output, and only the
 * start of what may be a data set. `file` may be NULL. */
int text_screen(const char *file, const char *head, size_t length, int64_t *patience_bytes,
                struct error *err);

#endif
