#include "base/parallel.h"

#include <pthread.h>

enum { MOST_THREADS = 16 };

void parallel_run(const struct parallel_call *calls, size_t count)
{
    pthread_t threads[MOST_THREADS];
    size_t running = 0;

    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && running < MOST_THREADS &&
            pthread_create(&threads[running], NULL, calls[i].run, calls[i].argument) == 0)
            running++;
        else
            calls[i].run(calls[i].argument);
    }
    while (running)
        pthread_join(threads[--running], NULL);
}
