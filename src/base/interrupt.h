/* What happens at Ctrl-C, SIGTERM and SIGHUP: the one handler for them.
 *
 * It removes the drafts that are being written, and then lets the signal end the program, so that a
 * shell sees how it ended. Work that must be undone first, which no handler may do, defers that. */
#ifndef BASE_INTERRUPT_H
#define BASE_INTERRUPT_H

#include <stdbool.h>

/* Leaves alone a signal that the program was started to ignore, as under nohup. */
void interrupt_install(void);

/* While deferred, a signal is only noted. Whoever defers must poll interrupt_is_pending, undo their
 * work and stop deferring: a signal that is pending then ends the program. Calls may nest. */
void interrupt_defer(bool deferred);
bool interrupt_is_pending(void);

/* The path, which is borrowed, is removed if the program is interrupted before it is forgotten. To
 * leave no gap, defer from before the file is made until it is noted. Main thread only. */
void interrupt_note_draft(const char *path);
void interrupt_forget_draft(const char *path);
/* For a program that ends in some other haste. Safe in a signal handler. */
void interrupt_remove_drafts(void);

#endif
