#include "cli/terminal.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

/* Work that is over in half a second needs no progress line, and no one reads ten a second. */
enum { QUIET_MS = 500, REDRAW_MS = 100 };

static bool progress_shown;

/* In one write, as a recorded job may be printing too. */
static void print_clean(const char *before, const char *text, const char *after)
{
    struct text clean = {0};

    text_append_clean(&clean, text, false);
    fprintf(stderr, "%s%s%s", before, text_string(&clean), after);
    text_release(&clean);
}

void terminal_say(const char *format, ...)
{
    struct text message = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    terminal_clear_progress();
    print_clean(PACKAGE_NAME ": ", text_string(&message), "\n");
    text_release(&message);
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
    print_clean("\r\033[K", line, "");
    progress_shown = true;
}

void terminal_clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}
