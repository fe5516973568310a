/* Starts programs that do not outlive us, even if we are killed. */
#ifndef RECORD_CHILD_H
#define RECORD_CHILD_H

#include <sys/types.h>

/* `prepare` runs in the child, just before the program. Returns -1, with errno set, if that could
 * not be started. */
pid_t child_start(char *const *words, void (*prepare)(const void *context), const void *context);

#endif
