/* The library that the CUDA driver loads into a job, as CUDA_INJECTION64_PATH tells it to.
 *
 * CUPTI serves one client per process, and the job comes first: this library holds no subscription,
 * and stops for good when the Python module sees torch.profiler coming. It does not link with CUPTI
 * either, so that it can use the copy that the job brought along. */
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "record/host.h"
#include "record/inject/dump_writer.h"
#include "record/inject/thread.h"

#define EXPORTED __attribute__((visibility("default")))

enum { FLUSH_PERIOD_MS = 100, BUFFER_BYTES = 256 << 10, OLDEST_CUPTI_VERSION = 17 /* 11.6 */ };

EXPORTED int InitializeInjection(void);
/* Completes the dump, or keeps it from starting. True the first time. */
EXPORTED int gpumem_cupti_stop(const char *reason);
/* Around the start of the recorder's own use of PyTorch's profiler, which wants no GPU records but
 * claims them. Taking back follows if lending returned true. */
EXPORTED int gpumem_cupti_lend(void);
EXPORTED void gpumem_cupti_take_back(void);

#define EACH_CUPTI_FUNCTION(apply)                                                                 \
    apply(GetVersion) apply(GetResultString) apply(GetTimestamp) apply(Subscribe)                  \
        apply(Unsubscribe) apply(ActivityRegisterCallbacks) apply(ActivityEnable)                  \
            apply(ActivityDisable) apply(ActivityFlushAll) apply(ActivityGetNextRecord)            \
                apply(ActivityGetNumDroppedRecords) apply(ActivityRegisterTimestampCallback)
#define DECLARE(name) __typeof__(cupti##name) *name;
#define LOOK_UP(name) complete &= (*(void **)&cupti.name = dlsym(library, "cupti" #name)) != NULL;

static struct {
    EACH_CUPTI_FUNCTION(DECLARE)
} cupti;

static const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_MEMORY2,
                                           CUPTI_ACTIVITY_KIND_MEMORY_POOL};
/* What PyTorch's profiler turns on even when it watches only the CPU. */
static const CUpti_ActivityKind profilers_kinds[] = {
    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER,
    CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, CUPTI_ACTIVITY_KIND_OVERHEAD};
static int64_t shift_ns; /* from CUPTI's clock to the epoch */
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static atomic_int owner; /* the pid while recording; a forked child has another */
static atomic_bool was_started, was_stopped;

static int find_loaded_cupti(struct dl_phdr_info *object, size_t size, void *path)
{
    const char *slash = strrchr(object->dlpi_name, '/');

    (void)size;
    if (!slash || strncmp(slash + 1, "libcupti", strlen("libcupti")) != 0)
        return 0;
    *(const char **)path = object->dlpi_name;
    return 1;
}

static bool load_cupti(void)
{
    const char *paths[] = {NULL, getenv("GPUMEM_RECORD_CUPTI"), CUPTI_FOLDER "/" CUPTI_SONAME,
                           CUPTI_SONAME};
    void *library = NULL;
    bool complete = true;

    dl_iterate_phdr(find_loaded_cupti, &paths[0]);
    for (size_t i = 0; !library && i < sizeof paths / sizeof *paths; i++)
        if (paths[i])
            library = dlopen(paths[i], RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        dump_writer_warn("no CUPTI dump: %s; add its folder to LD_LIBRARY_PATH", dlerror());
        return false;
    }
    EACH_CUPTI_FUNCTION(LOOK_UP)
    uint32_t version = 0;
    if (complete && cupti.GetVersion(&version) == CUPTI_SUCCESS && version >= OLDEST_CUPTI_VERSION)
        return true;
    dump_writer_warn("no CUPTI dump: it needs the CUPTI of CUDA 11.6 or later");
    return false;
}

static bool succeeded(CUptiResult result)
{
    const char *name = "unknown error";

    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        dump_writer_warn("no CUPTI dump: a profiler or debugger is using CUPTI");
    } else if (result != CUPTI_SUCCESS) {
        cupti.GetResultString(result, &name);
        dump_writer_warn("no CUPTI dump: CUPTI answers %s", name);
    }
    return result == CUPTI_SUCCESS;
}

static void CUPTIAPI ignore_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                     const void *details)
{
    (void)data, (void)domain, (void)id, (void)details;
}

/* Subscribing is the only way to ask. */
static bool cupti_is_free(void)
{
    CUpti_SubscriberHandle subscriber;

    return succeeded(cupti.Subscribe(&subscriber, ignore_callback, NULL)) &&
           succeeded(cupti.Unsubscribe(subscriber));
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *max_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t filled)
{
    CUpti_Activity *record = NULL;
    size_t dropped = 0;

    (void)size;
    if (owner == getpid()) {
        while (cupti.ActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS)
            dump_writer_add(record);
        if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS &&
            dropped)
            dump_writer_add_dropped(dropped);
    }
    free(buffer);
}

/* CUPTI counts from the epoch on Linux, but not under WSL. */
static int64_t clock_shift_ns(void)
{
    uint64_t timestamp = 0;

    if (cupti.GetTimestamp(&timestamp) != CUPTI_SUCCESS)
        return 0;
    int64_t shift = host_time_ns(CLOCK_REALTIME) - (int64_t)timestamp;
    return llabs(shift) > 60000 * NS_PER_MS ? shift : 0;
}

static void disable_kinds(void)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
}

static void finish(const char *reason, bool job_goes_on)
{
    if (owner != getpid())
        return;
    pthread_mutex_lock(&flushing);
    if (owner) {
        if (job_goes_on)
            disable_kinds();
        cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        dump_writer_end(reason);
        owner = 0;
    }
    pthread_mutex_unlock(&flushing);
}

static void finish_at_exit(void)
{
    finish("exit", false);
}

/* CUPTI's own periodic flush delivers only full buffers, and a killed job would leave nothing. */
static void *flush_periodically(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        host_sleep_ms(FLUSH_PERIOD_MS);
        pthread_mutex_lock(&flushing);
        if (owner)
            cupti.ActivityFlushAll(0);
        goes_on = dump_writer_flush();
        pthread_mutex_unlock(&flushing);
    }
    finish("limit", true);
    return unused;
}

static void start(void)
{
    uint32_t version = 0;

    if (!dump_writer_open() || !load_cupti() || !cupti_is_free())
        return;
    cupti.GetVersion(&version);
    shift_ns = clock_shift_ns();
    dump_writer_begin(version, shift_ns);
    if (!succeeded(cupti.ActivityRegisterCallbacks(give_buffer, take_buffer)))
        return;
    owner = getpid();
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (!succeeded(cupti.ActivityEnable(kinds[i]))) {
            finish("error", true);
            return;
        }
    }
    atexit(finish_at_exit);
    thread_start(flush_periodically);
}

int InitializeInjection(void)
{
    if (!atomic_exchange(&was_started, true) && !was_stopped)
        start();
    return 1; /* whatever happened, the job runs */
}

int gpumem_cupti_stop(const char *reason)
{
    bool is_first = !atomic_exchange(&was_stopped, true);

    finish(reason, true);
    return is_first;
}

int gpumem_cupti_lend(void)
{
    pthread_mutex_lock(&flushing);
    if (owner != getpid()) {
        pthread_mutex_unlock(&flushing);
        return 0;
    }
    disable_kinds();
    cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return 1;
}

static uint64_t CUPTIAPI timestamp(void)
{
    return (uint64_t)(host_time_ns(CLOCK_REALTIME) - shift_ns);
}

/* Each buffer must go back to whoever gave it, so nothing is recorded as the callbacks change. */
void gpumem_cupti_take_back(void)
{
    for (size_t i = 0; i < sizeof profilers_kinds / sizeof *profilers_kinds; i++)
        cupti.ActivityDisable(profilers_kinds[i]);
    cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    bool goes_on = succeeded(cupti.ActivityRegisterTimestampCallback(timestamp)) &&
                   succeeded(cupti.ActivityRegisterCallbacks(give_buffer, take_buffer));
    for (size_t i = 0; goes_on && i < sizeof kinds / sizeof *kinds; i++)
        if (kinds[i] != CUPTI_ACTIVITY_KIND_DEVICE) /* which would list the devices again */
            goes_on = succeeded(cupti.ActivityEnable(kinds[i]));
    pthread_mutex_unlock(&flushing);
    if (!goes_on)
        finish("error", true);
}
