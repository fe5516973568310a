#include "cli/terminal.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

enum { QUIET_MS = 500, REDRAW_MS = 100 };

static bool progress_shown;

static void print_clean(const char *text)
{
    struct text clean = {0};

    text_append_clean(&clean, text, false);
    fputs(text_string(&clean), stderr);
    text_release(&clean);
}

void terminal_say(const char *format, ...)
{
    struct text message = {0}, line = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    terminal_clear_progress();
    /* In one write, as a recorded job may be printing too. */
    text_append_clean(&line, text_string(&message), false);
    fprintf(stderr, PACKAGE_NAME ": %s\n", text_string(&line));
    text_release(&message);
    text_release(&line);
}

void terminal_tell(const char *message)
{
    terminal_say("%s", message);
}

void terminal_tell_waiting(const char *store_path)
{
    terminal_say("waiting for another command to finish with '%s'", store_path);
}

void terminal_progress(const char *file, long long done_bytes, long long total_bytes)
{
    static long long next_ms;
    struct timespec now;
    char line[128];

    clock_gettime(CLOCK_MONOTONIC, &now);
    long long now_ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    next_ms = next_ms ? next_ms : now_ms + QUIET_MS;
    if (now_ms < next_ms || !isatty(STDERR_FILENO))
        return;
    next_ms = now_ms + REDRAW_MS;
    if (total_bytes)
        snprintf(line, sizeof line, "reading %3lld%% of %s: %.44s",
                 done_bytes < total_bytes ? done_bytes * 100 / total_bytes : 100,
                 SIZE_TEXT(total_bytes), file);
    else
        snprintf(line, sizeof line, "reading %s: %.44s", SIZE_TEXT(done_bytes), file);
    fputs("\r\033[K", stderr);
    print_clean(line);
    progress_shown = true;
}

void terminal_clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
