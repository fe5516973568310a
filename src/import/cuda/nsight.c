/* Nsight Systems' SQLite exports: CUPTI's records, renumbered and timed from the session's start.
 */
#include "base/map.h"
#include "import/cuda/activity.h"
#include "import/cuda/database.h"

enum { NVTX_MARK = 34, NVTX_PUSH_POP = 59, NVTX_START_END = 60 };

struct nsight {
    struct database *database;
    struct source *source;
    struct intern *strings;
    int64_t session_start_ns;
    const char *host;
};

static int64_t pid_in(int64_t global_id)
{
    return known(global_id) ? (int64_t)((uint64_t)global_id >> 24 & 0xffffff) : NO_VALUE;
}

/* An export made with --ts-normalize is on the epoch already. */
static struct stamp stamp_at(const struct nsight *nsight, int64_t ns)
{
    if (activity_stamp(ns).clock == STAMP_EPOCH || !known(nsight->session_start_ns))
        return activity_stamp(ns);
    return __builtin_add_overflow(ns, nsight->session_start_ns, &ns) ? stamp_missing
                                                                     : activity_stamp(ns);
}

static void read_session(struct nsight *nsight)
{
    struct database *database = nsight->database;
    sqlite3_stmt *row = database_query(
        database, "SELECT value FROM TARGET_INFO_SYSTEM_ENV WHERE name = 'Hostname'");

    while (database_next(database, row))
        nsight->host = database_text(row, 0, nsight->strings);
    row = database_select(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs");
    while (database_next(database, row))
        nsight->session_start_ns = activity_stamp(database_integer(row, 0)).ns;
    row = database_query(database,
                         "SELECT CAST(east AS TEXT) FROM (SELECT strftime('%s', "
                         "\"localTime\") - strftime('%s', utcTime) AS east FROM "
                         "TARGET_INFO_SESSION_START_TIME) WHERE abs(east) <= 86400 LIMIT 1");
    while (database_next(database, row))
        log_add_property(&nsight->source->log,
                         (struct property){nsight->host, NO_VALUE, NO_VALUE, "utc_offset_s",
                                           database_text(row, 0, nsight->strings)});
}

static int64_t memory_kind_of(int64_t number)
{
    enum { NSIGHT_UNKNOWN = 7 };

    if (number < 0 || number > NSIGHT_UNKNOWN)
        return known(number) ? CUDA_MEMORY_UNKNOWN : NO_VALUE;
    return number == NSIGHT_UNKNOWN ? CUDA_MEMORY_UNKNOWN : CUDA_MEMORY_PAGEABLE + number;
}

/* The first five columns of both tables of events. */
#define COMMON_COLUMNS "start globalPid deviceId address correlationId "

static struct cuda_event common_part(const struct nsight *nsight, sqlite3_stmt *row)
{
    struct cuda_event event = cuda_event_missing();

    event.time = stamp_at(nsight, database_integer(row, 0));
    event.pid = pid_in(database_integer(row, 1));
    database_integers(row, 2, &event.device, &event.address, &event.correlation, NULL);
    return event;
}

static void read_allocations(struct nsight *nsight)
{
    sqlite3_stmt *row = database_select(
        nsight->database, "CUDA_GPU_MEMORY_USAGE_EVENTS",
        COMMON_COLUMNS "memoryOperationType memKind bytes contextId streamId pc "
                       "localMemoryPoolAddress importedMemoryPoolAddress localMemoryPoolSize "
                       "localMemoryPoolUtilizedSize localMemoryPoolReleaseThreshold name");

    while (database_next(nsight->database, row)) {
        struct cuda_event event = common_part(nsight, row);
        int64_t operation, kind, local, imported;

        database_integers(row, 5, &operation, &kind, &event.size_bytes, &event.context,
                          &event.stream, &event.pc, &local, &imported, &event.pool_size_bytes,
                          &event.pool_used_bytes, &event.pool_threshold_bytes, NULL);
        event.operation = operation == 0 ? CUDA_ALLOCATE : operation == 1 ? CUDA_RELEASE : NO_VALUE;
        event.memory_kind = memory_kind_of(kind);
        event.origin = database_text(row, 16, nsight->strings);
        event.pool_type = known(local) && local         ? CUDA_POOL_LOCAL
                          : known(imported) && imported ? CUDA_POOL_IMPORTED
                                                        : CUDA_POOL_NONE;
        event.pool_address = event.pool_type == CUDA_POOL_LOCAL ? local : imported;
        activity_add(nsight->source, event);
    }
}

static void read_pools(struct nsight *nsight)
{
    sqlite3_stmt *row = database_select(
        nsight->database, "CUDA_GPU_MEMORY_POOL_EVENTS",
        COMMON_COLUMNS "operationType poolType localMemoryPoolSize "
                       "localMemoryPoolUtilizedSize localMemoryPoolReleaseThreshold");

    while (database_next(nsight->database, row)) {
        struct cuda_event event = common_part(nsight, row);
        int64_t operation = database_integer(row, 5); /* 1 created, 2 destroyed, 3 trimmed */

        if (operation >= 1 && operation <= 3)
            event.operation = CUDA_POOL_CREATED + operation - 1;
        database_integers(row, 6, &event.pool_type, &event.size_bytes, &event.pool_used_bytes,
                          &event.pool_threshold_bytes, NULL);
        activity_add(nsight->source, event);
    }
}

static void read_ranges(struct nsight *nsight)
{
    struct database *database = nsight->database;
    sqlite3_stmt *names = database_query(database, "SELECT value FROM StringIds WHERE id = ?");
    sqlite3_stmt *row =
        database_select(database, "NVTX_EVENTS", "eventType start end globalTid text textId");

    while (database_next(database, row)) {
        int64_t type = database_integer(row, 0);
        struct logged_range range = {stamp_at(nsight, database_integer(row, 1)),
                                     stamp_at(nsight, database_integer(row, 2)).ns,
                                     pid_in(database_integer(row, 3)), NULL};

        if (type != NVTX_MARK && type != NVTX_PUSH_POP && type != NVTX_START_END)
            continue;
        if (!(range.name = database_text(row, 4, nsight->strings)))
            range.name =
                database_lookup(database, names, database_integer(row, 5), nsight->strings);
        if (range.name && range.time.clock != STAMP_NONE)
            *log_add_range(&nsight->source->log) = range;
    }
    sqlite3_finalize(names);
}

/* Older exports do not say which GPU is which process's ordinal, unless there is only one. */
static void read_gpus(struct nsight *nsight)
{
    struct database *database = nsight->database;
    struct log *log = &nsight->source->log;
    VEC(struct logged_gpu) gpus = {0};
    struct map by_id = {0};
    sqlite3_stmt *row =
        database_select(database, "TARGET_INFO_GPU", "id name busLocation uuid totalMemory");

    while (database_next(database, row)) {
        struct logged_gpu gpu = logged_gpu_missing;

        gpu.host = nsight->host;
        gpu.name = database_text(row, 1, nsight->strings);
        gpu.bus_id = database_text(row, 2, nsight->strings);
        gpu.uuid = database_text(row, 3, nsight->strings);
        gpu.total_bytes = activity_up_to(database_integer(row, 4), MAX_SIZE_BYTES);
        map_at(&by_id, (uint64_t)database_integer(row, 0), (int64_t)gpus.count);
        VEC_PUSH(&gpus, gpu);
    }
    row = database_select(database, "TARGET_INFO_CUDA_DEVICE", "gpuId cudaId pid");
    while (database_next(database, row)) {
        const int64_t *index = map_find(&by_id, (uint64_t)database_integer(row, 0));
        struct logged_gpu gpu = index && gpus.items ? gpus.items[*index] : logged_gpu_missing;

        gpu.device = activity_up_to(database_integer(row, 1), SNAPSHOT_MAX_DEVICES - 1);
        gpu.pid = activity_up_to(database_integer(row, 2), UINT32_MAX);
        if (index)
            log_gpu(log, gpu);
    }
    if (!log->gpus.count) {
        VEC_EACH (struct logged_gpu, gpu, &gpus) {
            gpu->device = gpus.count == 1 ? 0 : NO_VALUE;
            log_gpu(log, *gpu);
        }
    }
    VEC_RELEASE(&gpus);
    map_release(&by_id);
}

void nsight_read(struct database *database, struct source *source)
{
    struct nsight nsight = {database, source, &source->log.strings, NO_VALUE, NULL};

    read_session(&nsight);
    read_allocations(&nsight);
    read_pools(&nsight);
    if (!source->log.cuda_events.count)
        return;
    read_ranges(&nsight);
    read_gpus(&nsight);
}
