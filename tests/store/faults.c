/* Linked into a copy of the program, this stands between it, its libraries and the system, and
 * makes one thing go wrong. $GPUMEM_FAULT is "KIND N", where N counts calls from 0:
 *
 *   memory   that allocation fails
 *   full     that write fails for lack of space, and so does each later one that makes a file grow
 *   broken   that write fails with an I/O error
 *   locks    every lock fails with the errno N
 *   signalS  the signal S arrives before that write
 *
 * If the fault's turn never comes, the program ends with FAULT_NOT_REACHED. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "faults.h"

static char kind[16];
static long turn;
static atomic_long calls;

__attribute__((constructor)) static void choose_fault(void)
{
    const char *fault = getenv("GPUMEM_FAULT");

    if (fault) {
        snprintf(kind, sizeof kind, "%.*s", (int)strcspn(fault, " "), fault);
        turn = strtol(fault + strlen(kind), NULL, 10);
    }
    unsetenv("GPUMEM_FAULT"); /* the program may start itself again */
}

__attribute__((destructor)) static void tell_if_not_reached(void)
{
    if (*kind && strcmp(kind, "locks") != 0 && calls <= turn)
        _exit(FAULT_NOT_REACHED);
}

static int fail_with(int cause)
{
    errno = cause;
    return -1;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    struct stat status;

    if (!strncmp(kind, "signal", 6) && calls++ == turn)
        raise((int)strtol(kind + 6, NULL, 10));
    if (!strcmp(kind, "broken") && calls++ == turn)
        return fail_with(EIO);
    if (!strcmp(kind, "full")) {
        long call = calls++;
        if (call == turn || (call > turn && fstat(fd, &status) == 0 && offset >= status.st_size))
            return fail_with(ENOSPC);
    }
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fcntl64(int fd, int cmd, ...)
{
    va_list rest;

    va_start(rest, cmd);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (!strcmp(kind, "locks") && cmd != F_GETFD && cmd != F_SETFD)
        return fail_with((int)turn);
    return (int)syscall(SYS_fcntl, fd, cmd, argument);
}

int fcntl(int fd, int cmd, ...) __attribute__((alias("fcntl64")));

#if CAN_FAIL_ALLOCATIONS
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

static int is_refused(void)
{
    return *kind == 'm' && calls++ == turn && fail_with(ENOMEM);
}

void *malloc(size_t size)
{
    return is_refused() ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return is_refused() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return is_refused() ? NULL : __libc_realloc(ptr, size);
}
#endif
