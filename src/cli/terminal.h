/* Everything that goes to standard error. Text from files is made harmless on its way. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

/* One line, after the program's name. */
void terminal_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void terminal_tell(const char *message);
void terminal_tell_waiting(const char *store_path);

/* Shown only on a terminal, and only once the work has taken a while. */
void terminal_progress(const char *file, long long done_bytes, long long total_bytes);
void terminal_clear_progress(void);

#endif
