#include "base/interrupt.h"

#include <assert.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"

enum { MOST_DRAFTS = 2 }; /* an output file, and the workbook that is copied into it */

static _Atomic(const char *) drafts[MOST_DRAFTS];
static atomic_int deferrals, pending;

void interrupt_remove_drafts(void)
{
    for (size_t i = 0; i < MOST_DRAFTS; i++) {
        const char *path = drafts[i];
        if (path)
            unlink(path);
    }
}

static void on_signal(int number)
{
    pending = number;
    if (deferrals)
        return;
    interrupt_remove_drafts();
    signal(number, SIG_DFL);
    raise(number);
}

void interrupt_install(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, theirs;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &theirs) == 0 && theirs.sa_handler != SIG_IGN)
            sigaction(numbers[i], &ours, NULL);
}

void interrupt_defer(bool deferred)
{
    deferrals += deferred ? 1 : -1;
    if (pending)
        on_signal(pending);
}

bool interrupt_is_pending(void)
{
    return pending;
}

static void replace_draft(const char *old, const char *new)
{
    size_t i = 0;

    while (i < MOST_DRAFTS && drafts[i] != old)
        i++;
    assert(i < MOST_DRAFTS);
    drafts[i] = new;
}

void interrupt_note_draft(const char *path)
{
    replace_draft(NULL, path);
}

void interrupt_forget_draft(const char *path)
{
    replace_draft(path, NULL);
}
