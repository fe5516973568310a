/* Threads of ours inside a job. */
#ifndef RECORD_INJECT_THREAD_H
#define RECORD_INJECT_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Detached, and never the one that gets a signal meant for the job. */
static inline bool thread_start(void *(*body)(void *))
{
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, body, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

#endif
