/* Gives a CPU build of PyTorch an allocator's history. Preloaded, it stands in front of c10's
 * alloc_cpu and free_cpu; sitecustomize.py presents what it notes as CUDA's history. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, MOST_EVENTS = 1 << 22 };

struct event {
    int64_t address, size; /* negative for a free */
    int64_t stamp, stack;
};

struct event history[MOST_EVENTS];
int64_t history_length;
int64_t (*take_stack)(void); /* may be NULL */

void set_stamp(int64_t number);
void *alloc_cpu(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void free_cpu(void *data) __asm__("_ZN3c108free_cpuEPv");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int64_t stamp;

void set_stamp(int64_t number)
{
    stamp = number;
}

static void note(const void *data, int64_t size, int64_t stack)
{
    pthread_mutex_lock(&lock);
    if (history_length < MOST_EVENTS)
        history[history_length++] = (struct event){(intptr_t)data, size, stamp, stack};
    pthread_mutex_unlock(&lock);
}

/* The size lies in front of the data. */
void *alloc_cpu(size_t size)
{
    void *start;

    if (!size || posix_memalign(&start, ALIGNMENT, ALIGNMENT + size) != 0)
        return NULL;
    *(int64_t *)start = (int64_t)size;
    note((char *)start + ALIGNMENT, (int64_t)size, take_stack ? take_stack() : 0);
    return (char *)start + ALIGNMENT;
}

void free_cpu(void *data)
{
    if (!data)
        return;
    void *start = (char *)data - ALIGNMENT;
    note(data, -*(int64_t *)start, 0);
    free(start);
}
