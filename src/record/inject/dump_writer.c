#include "record/inject/dump_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "record/host.h"

enum { MAX_LINE_BYTES = 1024, MAX_TEXT_BYTES = 512, MAX_FILE_BYTES = 1 << 30 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char manifest[PATH_MAX], path[PATH_MAX + 128];
    struct host_name host;
    int64_t clock_shift_ns, file_bytes;
    bool has_memory_record, has_ended;
    size_t length;
    char pending[64 << 10];
} dump;

static bool append_to(const char *path, int flags, const char *bytes, size_t length)
{
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666);
    ssize_t written = 0;

    if (file < 0)
        return false;
    for (; length && (written = write(file, bytes, length)) > 0; length -= (size_t)written)
        bytes += written;
    return close(file) == 0 && !length;
}

/* Leaves only what may stand in a line of the dump and in a JSON string. */
static const char *make_plain(char *text)
{
    for (char *at = text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            *at = '?';
    return text;
}

static void tell_manifest(const char *event, const char *key, const char *value)
{
    char line[MAX_LINE_BYTES];
    int length = snprintf(
        line, sizeof line,
        "{\"event\":\"%s\",\"host\":\"%s\",\"pid\":%d,\"time_us\":%" PRId64 ",\"%s\":\"%s\"}\n",
        event, dump.host.text, (int)getpid(), host_time_ns(CLOCK_REALTIME) / 1000, key, value);

    if (length < (int)sizeof line)
        append_to(dump.manifest, 0, line, (size_t)length);
}

void dump_writer_warn(const char *format, ...)
{
    char message[MAX_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tell_manifest("warning", "message", make_plain(message));
}

static void write_pending(void)
{
    if (!dump.has_memory_record || !dump.length || dump.has_ended)
        return;
    /* A process that called exec keeps its pid, and starts its dump again. */
    if (!append_to(dump.path, dump.file_bytes ? 0 : O_CREAT | O_TRUNC, dump.pending, dump.length)) {
        dump_writer_warn("cannot write the CUPTI dump: %s", strerror(errno));
        dump.has_ended = true;
    } else if (!dump.file_bytes) {
        tell_manifest("cupti", "file", strrchr(dump.path, '/') + 1);
    }
    dump.file_bytes += (int64_t)dump.length;
    dump.length = 0;
}

/* Adds to the current line. */
__attribute__((format(printf, 1, 2))) static void put(const char *format, ...)
{
    size_t room = sizeof dump.pending - dump.length;
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(dump.pending + dump.length, room, format, arguments);
    va_end(arguments);
    if (length > 0 && (size_t)length < room)
        dump.length += (size_t)length;
}

static void put_if(bool is_known, uint64_t value)
{
    if (is_known)
        put(" %" PRIu64, value);
    else
        put(" -");
}

static void end_line(const char *text)
{
    char copy[MAX_TEXT_BYTES];

    if (text && *text) {
        snprintf(copy, sizeof copy, "%s", text);
        put(" %s", make_plain(copy));
    }
    put("\n");
    if (sizeof dump.pending - dump.length < MAX_LINE_BYTES)
        write_pending();
}

static void put_start(const char *word, uint64_t timestamp, uint32_t device, uint32_t correlation)
{
    dump.has_memory_record = true;
    put("%s %" PRId64 " %" PRIu32 " %" PRIu32, word, (int64_t)timestamp + dump.clock_shift_ns,
        device, correlation);
}

/* The later versions of these three records only add members at the end. */
static void put_memory(const CUpti_ActivityMemory3 *memory)
{
    bool is_release = memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
    CUpti_ActivityMemoryPoolType pool = memory->memoryPoolConfig.memoryPoolType;
    bool is_local = pool == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;

    put_start(is_release ? "free" : "alloc", memory->timestamp, memory->deviceId,
              memory->correlationId);
    put(" %d %" PRIu64 " %" PRIu64, (int)memory->memoryKind, memory->address, memory->bytes);
    put_if(memory->contextId != UINT32_MAX, memory->contextId);
    put_if(memory->streamId != UINT32_MAX, memory->streamId);
    put(" %d %d", memory->isAsync != 0, (int)pool);
    put_if(pool != CUPTI_ACTIVITY_MEMORY_POOL_TYPE_INVALID, memory->memoryPoolConfig.address);
    put_if(is_local, memory->memoryPoolConfig.pool.size);
    put_if(is_local, memory->memoryPoolConfig.utilizedSize);
    put_if(is_local, memory->memoryPoolConfig.releaseThreshold);
    end_line(memory->name);
}

static void put_pool(const CUpti_ActivityMemoryPool2 *pool)
{
    static const char *const words[] = {NULL, "pool_created", "pool_destroyed", "pool_trimmed"};
    unsigned operation = pool->memoryPoolOperationType;
    bool is_local = pool->memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;

    if (operation == 0 || operation >= sizeof words / sizeof *words)
        return;
    put_start(words[operation], pool->timestamp, pool->deviceId, pool->correlationId);
    put(" - - - - - - %d %" PRIu64, (int)pool->memoryPoolType, pool->address);
    put_if(is_local, pool->size);
    put_if(is_local, pool->utilizedSize);
    put_if(is_local, pool->releaseThreshold);
    end_line(NULL);
}

static void put_device(const CUpti_ActivityDevice4 *device)
{
    if (!device->isCudaVisible)
        return;
    put("device %" PRIu32 " %" PRIu64 " GPU", device->id, device->globalMemorySize);
    for (int i = 0; i < (int)sizeof device->uuid.bytes; i++)
        put("%s%02x", i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
            (unsigned char)device->uuid.bytes[i]);
    end_line(device->name);
}

static void put_end(const char *reason)
{
    put("end %" PRId64, host_time_ns(CLOCK_REALTIME));
    end_line(reason);
    write_pending();
    dump.has_ended = true;
}

bool dump_writer_open(void)
{
    const char *manifest = getenv("GPUMEM_RECORD_MANIFEST");
    const char *slash = manifest ? strrchr(manifest, '/') : NULL;

    if (!slash)
        return false;
    dump.host = host_name();
    snprintf(dump.manifest, sizeof dump.manifest, "%s", manifest);
    snprintf(dump.path, sizeof dump.path, "%.*s/cupti-%s-%d.log", (int)(slash - manifest), manifest,
             dump.host.text, (int)getpid());
    return true;
}

void dump_writer_begin(uint32_t cupti_version, int64_t clock_shift_ns)
{
    dump.clock_shift_ns = clock_shift_ns;
    put("gpumem-cupti-dump 1\nprocess %d %" PRIu32, (int)getpid(), cupti_version);
    end_line(dump.host.text);
}

void dump_writer_add(const CUpti_Activity *record)
{
    pthread_mutex_lock(&lock);
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY2)
        put_memory((const CUpti_ActivityMemory3 *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY_POOL)
        put_pool((const CUpti_ActivityMemoryPool2 *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE)
        put_device((const CUpti_ActivityDevice4 *)record);
    pthread_mutex_unlock(&lock);
}

void dump_writer_add_dropped(size_t count)
{
    pthread_mutex_lock(&lock);
    put("dropped %zu", count);
    end_line(NULL);
    pthread_mutex_unlock(&lock);
}

bool dump_writer_flush(void)
{
    pthread_mutex_lock(&lock);
    write_pending();
    if (dump.file_bytes >= MAX_FILE_BYTES && !dump.has_ended) {
        dump_writer_warn("the CUPTI dump has reached 1 GiB, and ends there");
        put_end("limit");
    }
    bool goes_on = !dump.has_ended;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

void dump_writer_end(const char *reason)
{
    pthread_mutex_lock(&lock);
    put_end(reason);
    pthread_mutex_unlock(&lock);
}
