/* The SQLite files of `nvprof -o`: a table for each kind of CUPTI record, in CUPTI's numbering. */
#include "base/text.h"
#include "import/cuda/activity.h"
#include "import/cuda/database.h"

enum { UUID_BYTES = 16 };

struct nvprof {
    struct database *database;
    struct source *source;
    sqlite3_stmt *names;
};

static const char *name_in(const struct nvprof *nvprof, sqlite3_stmt *row, int column)
{
    return database_lookup(nvprof->database, nvprof->names, database_integer(row, column),
                           &nvprof->source->log.strings);
}

/* The first seven columns of both tables of memory. */
#define COMMON_COLUMNS "memoryKind address bytes processId deviceId contextId name "

static struct cuda_event common_part(const struct nvprof *nvprof, sqlite3_stmt *row)
{
    struct cuda_event event = cuda_event_missing();

    database_integers(row, 0, &event.memory_kind, &event.address, &event.size_bytes, &event.pid,
                      &event.device, &event.context, NULL);
    event.origin = name_in(nvprof, row, 6);
    return event;
}

static void read_operations(const struct nvprof *nvprof)
{
    sqlite3_stmt *row = database_select(
        nvprof->database, "CUPTI_ACTIVITY_KIND_MEMORY2",
        COMMON_COLUMNS "timestamp memoryOperationType PC streamId correlationId isAsync");

    while (database_next(nvprof->database, row)) {
        struct cuda_event event = common_part(nvprof, row);
        int64_t operation = database_integer(row, 8);

        event.time = activity_stamp(database_integer(row, 7));
        event.operation = operation == 1 ? CUDA_ALLOCATE : operation == 2 ? CUDA_RELEASE : NO_VALUE;
        database_integers(row, 9, &event.pc, &event.stream, &event.correlation, &event.is_async,
                          NULL);
        activity_add(nvprof->source, event);
    }
}

static void read_lifetimes(const struct nvprof *nvprof)
{
    sqlite3_stmt *row = database_select(nvprof->database, "CUPTI_ACTIVITY_KIND_MEMORY",
                                        COMMON_COLUMNS "start end allocPC");

    while (database_next(nvprof->database, row)) {
        struct cuda_event event = common_part(nvprof, row);

        event.time = activity_stamp(database_integer(row, 7));
        event.pc = database_integer(row, 9);
        activity_add_lifetime(nvprof->source, event, database_integer(row, 8));
    }
}

static void read_devices(const struct nvprof *nvprof)
{
    struct log *log = &nvprof->source->log;
    int64_t pid = activity_only_pid(log);
    struct text uuid = {0};
    sqlite3_stmt *row = database_select(nvprof->database, "CUPTI_ACTIVITY_KIND_DEVICE",
                                        "id name globalMemorySize uuid");

    while (database_next(nvprof->database, row)) {
        const unsigned char *bytes = sqlite3_column_blob(row, 3);
        struct logged_gpu gpu = logged_gpu_missing;

        if (bytes && sqlite3_column_bytes(row, 3) == UUID_BYTES) {
            text_clear(&uuid);
            for (int i = 0; i < UUID_BYTES; i++)
                text_printf(&uuid, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
            gpu.uuid = uuid.bytes;
        }
        gpu.pid = pid;
        gpu.device = activity_up_to(database_integer(row, 0), SNAPSHOT_MAX_DEVICES - 1);
        gpu.name = name_in(nvprof, row, 1);
        gpu.total_bytes = activity_up_to(database_integer(row, 2), MAX_SIZE_BYTES);
        log_gpu(log, gpu);
    }
    text_release(&uuid);
}

void nvprof_read(struct database *database, struct source *source)
{
    struct nvprof nvprof = {
        database, source, database_query(database, "SELECT value FROM StringTable WHERE _id_ = ?")};

    /* The two tables tell of the same allocations. */
    read_operations(&nvprof);
    if (!source->log.cuda_events.count)
        read_lifetimes(&nvprof);
    read_devices(&nvprof);
    sqlite3_finalize(nvprof.names);
}
