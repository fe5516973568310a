/* Ending in haste: at Ctrl-C, SIGTERM and SIGHUP, or when memory runs out.
 *
 * The drafts that are being written are removed. A store that is being written must be rolled back,
 * which neither a signal handler nor a program without memory can do. So the program starts itself
 * again, as `PROGRAM --undo SIGNAL STORE`, which stops its threads and frees its memory and locks.
 * In the end the signal ends it, so that a shell sees how it ended. */
#ifndef BASE_INTERRUPT_H
#define BASE_INTERRUPT_H

#include <stdbool.h>

#define UNDO_OPTION "--undo"

/* Leaves alone a signal that the program was started to ignore, as under nohup. */
void interrupt_install(void);

/* While deferred, a signal is only noted; it ends the program when the deferral does. */
void interrupt_defer(bool deferred);

/* The path, which is borrowed, is removed if the program is interrupted before it is forgotten. To
 * leave no gap, defer from before the file is made until it is noted. Main thread only. */
void interrupt_note_draft(const char *path);
void interrupt_forget_draft(const char *path);
/* The store that is being written, which is copied; NULL once that is over. */
void interrupt_note_store(const char *path);

/* Cleans up as above, and ends by the signal, or for 0 with status 1. Safe in a signal handler. */
_Noreturn void interrupt_abandon(int number);
/* The last step alone. */
_Noreturn void interrupt_end_by(int number);

#endif
