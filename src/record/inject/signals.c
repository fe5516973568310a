/* Holds back a fatal signal until the Python module has dumped its snapshot. Loaded by native.py.
 *
 * A Python handler would wait for the main thread, which may be in native code for good, and the
 * job would see it in signal.getsignal. So the handler is here, and only on signals that the job
 * leaves at their default. It wakes a Python thread, which dumps and calls gpumem_signals_stop. In
 * case that thread never gets the interpreter's lock, a guard thread keeps the deadlines. Either
 * way the process dies of the signal that it was sent. */
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "record/host.h"
#include "record/inject/thread.h"

enum {
    GUARD_PERIOD_MS = 200,
    START_DEADLINE_MS = 2000, /* for a dump to begin */
    DUMP_DEADLINE_MS = 25000, /* torchrun and Slurm send SIGKILL after 30 s */
    PARK_UNTIL_DUMP_MS = 100,
    PARK_DURING_DUMP_MS = 3000,
};

/* True if `dump_signal` (0 for none) is ours. */
int gpumem_signals_start(int dump_signal);
/* The signal by which another process asks for a dump before it ends this one; 0 if the job has its
 * own use for it. */
int gpumem_signals_take_urgent(void);
enum arrival { ARRIVAL_REQUEST, ARRIVAL_URGENT_REQUEST, ARRIVAL_FATAL };
/* Blocks. */
enum arrival gpumem_signals_wait(void);
void gpumem_signals_set_dumping(int is_dumping);
/* Gives the signals back, and dies of one that was held back. */
void gpumem_signals_stop(void);

static const int fatal_signals[] = {SIGTERM, SIGINT, SIGHUP};
static int request_signal, urgent_signal;
static sem_t arrivals;
static atomic_int owner, held_signal; /* a pid, and a signal; 0 for none */
static atomic_int urgent_requests;
static atomic_bool dumping;

__attribute__((constructor)) static void prepare(void)
{
    sem_init(&arrivals, 0, 0);
}

static void die_of(int number)
{
    sigset_t only;

    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

/* The job should be dead by now, so the interrupted thread does not go on. It may hold a lock that
 * the dump needs, though, so it is not kept for good. */
static void park(void)
{
    int64_t began = host_uptime_ms();

    while (host_uptime_ms() - began < (dumping ? PARK_DURING_DUMP_MS : PARK_UNTIL_DUMP_MS))
        host_sleep_ms(5);
}

static void on_signal(int number)
{
    int saved_errno = errno, none = 0;
    bool was_dumping = dumping;

    if (number == request_signal || number == urgent_signal) {
        urgent_requests += number == urgent_signal;
        sem_post(&arrivals);
    } else if (owner != getpid()) {
        die_of(number);
    } else if (atomic_compare_exchange_strong(&held_signal, &none, number)) {
        sem_post(&arrivals);
        if (!was_dumping)
            park();
    }
    errno = saved_errno;
}

/* True if the handler was `from`. */
static bool replace_handler(int number, void (*from)(int), void (*to)(int))
{
    struct sigaction before, after = {.sa_handler = to, .sa_flags = SA_RESTART | SA_ONSTACK};

    if (sigaction(number, NULL, &before) < 0 || before.sa_handler != from)
        return false;
    sigaction(number, &after, &before);
    if (before.sa_handler != from) /* the job came between the two calls */
        sigaction(number, &before, NULL);
    return before.sa_handler == from;
}

static void replace_fatal_handlers(void (*from)(int), void (*to)(int))
{
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        if (fatal_signals[i] != request_signal)
            replace_handler(fatal_signals[i], from, to);
}

static void give_back(void)
{
    owner = 0;
    replace_fatal_handlers(on_signal, SIG_DFL);
}

static void *guard(void *unused)
{
    /* A job that had a handler for a while puts back the default, not ours. */
    for (; owner && !held_signal; host_sleep_ms(GUARD_PERIOD_MS))
        replace_fatal_handlers(SIG_DFL, on_signal);
    if (held_signal) {
        int64_t began = host_uptime_ms(), active = began;

        for (int64_t now = began;
             now - active < START_DEADLINE_MS && now - began < DUMP_DEADLINE_MS;
             now = host_uptime_ms()) {
            if (dumping)
                active = now;
            host_sleep_ms(GUARD_PERIOD_MS);
        }
        die_of(held_signal);
    }
    return unused;
}

int gpumem_signals_start(int dump_signal)
{
    request_signal = dump_signal;
    owner = getpid();
    if (thread_start(guard)) {
        pthread_atfork(NULL, NULL, give_back);
        replace_fatal_handlers(SIG_DFL, on_signal);
    }
    return dump_signal && replace_handler(dump_signal, SIG_DFL, on_signal);
}

int gpumem_signals_take_urgent(void)
{
    urgent_signal = SIGRTMAX - 3; /* libraries take theirs from either end of that range */
    if (!replace_handler(urgent_signal, SIG_DFL, on_signal))
        urgent_signal = 0;
    return urgent_signal;
}

enum arrival gpumem_signals_wait(void)
{
    while (sem_wait(&arrivals) < 0)
        continue;
    if (held_signal)
        return ARRIVAL_FATAL;
    if (!urgent_requests)
        return ARRIVAL_REQUEST;
    urgent_requests--;
    return ARRIVAL_URGENT_REQUEST;
}

void gpumem_signals_set_dumping(int is_dumping)
{
    dumping = is_dumping;
}

/* The dump signal stays caught: one that comes late must not kill the job. */
void gpumem_signals_stop(void)
{
    give_back();
    if (held_signal)
        die_of(held_signal);
}
