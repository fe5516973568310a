#include "base/interrupt.h"

#include <assert.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"

enum { MOST_DRAFTS = 2 }; /* an output file, and the workbook that is copied into it */
enum { EXIT_AFTER_SIGNAL = 128 };

static _Atomic(const char *) drafts[MOST_DRAFTS];
static atomic_int deferrals, pending;
static char store[PATH_MAX];
static atomic_bool has_store;

void interrupt_end_by(int number)
{
    sigset_t fatal;

    if (!number)
        _exit(EXIT_FAILURE);
    signal(number, SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, number);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(number);
    _exit(EXIT_AFTER_SIGNAL + number);
}

void interrupt_abandon(int number)
{
    char digits[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\0'};
    sigset_t all;

    sigfillset(&all); /* a second Ctrl-C must not cut the rollback short */
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (size_t i = 0; i < MOST_DRAFTS; i++) {
        const char *path = drafts[i];
        if (path)
            unlink(path);
    }
    if (has_store)
        execl("/proc/self/exe", PACKAGE_NAME, UNDO_OPTION, digits, store, (char *)NULL);
    interrupt_end_by(number);
}

static void on_signal(int number)
{
    pending = number;
    if (!deferrals)
        interrupt_abandon(number);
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

void interrupt_note_store(const char *path)
{
    has_store = false;
    has_store = path && snprintf(store, sizeof store, "%s", path) < (int)sizeof store;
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
