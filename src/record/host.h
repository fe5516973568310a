/* Shared by `record` and the libraries that it puts into a job, which link with nothing of ours. */
#ifndef RECORD_HOST_H
#define RECORD_HOST_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)

struct host_name {
    char text[sizeof((struct utsname *)0)->nodename];
};

/* Fit for a file's name and for JSON. manifest.py spells it the same way. */
static inline struct host_name host_name(void)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    struct utsname system = {0};
    struct host_name name;

    uname(&system);
    snprintf(name.text, sizeof name.text, "%s", system.nodename);
    for (char *at = name.text; *(at += strspn(at, plain));)
        *at = '_';
    return name;
}

/* This and host_sleep_ms are safe in a signal handler. */
static inline int64_t host_time_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

/* For deadlines. */
static inline int64_t host_uptime_ms(void)
{
    return host_time_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

static inline struct timespec host_duration(int64_t ms)
{
    return (struct timespec){ms / 1000, ms % 1000 * NS_PER_MS};
}

static inline void host_sleep_ms(int64_t ms)
{
    struct timespec duration = host_duration(ms);

    nanosleep(&duration, NULL);
}

#endif
