/* Masks passwords, keys and tokens in command lines and in lines of source code.
 *
 * A secret is the value of a name that suggests one, the credentials in a URL, or a word with the
 * shape of a well-known token. Each becomes "***", and masking twice changes nothing more.
 *
 * This file needs only the C library, as it is also built into what `record` loads into a job. */
#ifndef BASE_SECRETS_H
#define BASE_SECRETS_H

#include <stddef.h>

/* Each function writes a string to `out`, which must have this much room. */
#define SECRETS_ROOM(length) (3 * (size_t)(length) + 1)

/* One argument of a command. `previous` is the one before it, or "". */
void secrets_mask_word(const char *previous, const char *word, char *out);
/* A command as one would type it. */
void secrets_mask_command(const char *command, char *out);
/* A line of Python, where only what stands in quotes can be a secret. */
void secrets_mask_source(const char *line, char *out);

#endif
