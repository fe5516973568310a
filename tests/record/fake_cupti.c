/* Stands in for CUPTI. Records wait until a flush, as the real ones do. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cupti.h>

/* For the tests' jobs. */
void fake_allocate(int bytes);
void fake_make_pool(void);
int fake_is_in_use(void);

union record {
    CUpti_ActivityMemory3 memory;
    CUpti_ActivityMemoryPool2 pool;
    CUpti_ActivityDevice4 device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static union record waiting[64];
static size_t waiting_count;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static int enabled_kinds, subscribers;

/* Not on the epoch, as under WSL. */
static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void add(union record record)
{
    pthread_mutex_lock(&lock);
    if (enabled_kinds && waiting_count < sizeof waiting / sizeof *waiting)
        waiting[waiting_count++] = record;
    pthread_mutex_unlock(&lock);
}

void fake_allocate(int bytes)
{
    add((union record){
        .memory = {.kind = CUPTI_ACTIVITY_KIND_MEMORY2,
                   .memoryOperationType = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
                   .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                   .address = UINT64_C(0x7f0000000000),
                   .bytes = (uint64_t)bytes,
                   .timestamp = now_ns(),
                   .streamId = UINT32_MAX,
                   .name = "two\nlines"}});
}

void fake_make_pool(void)
{
    add((union record){
        .pool = {.kind = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
                 .memoryPoolOperationType = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_CREATED,
                 .memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL,
                 .address = 4096,
                 .size = 32 << 20,
                 .releaseThreshold = UINT64_MAX,
                 .timestamp = now_ns()}});
}

int fake_is_in_use(void)
{
    return enabled_kinds || subscribers;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
    (void)result;
    *str = "an error";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    *timestamp = now_ns();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *userdata)
{
    (void)subscriber, (void)callback, (void)userdata;
    if (getenv("FAKE_NSIGHT"))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscribers++;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    (void)subscriber;
    subscribers--;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    return funcTimestamp ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    enabled_kinds++;
    for (uint32_t id = 0; kind == CUPTI_ACTIVITY_KIND_DEVICE && id < 2; id++)
        add((union record){.device = {.kind = kind,
                                      .id = id,
                                      .globalMemorySize = UINT64_C(8) << 30,
                                      .uuid = {{(char)0xab, (char)id}},
                                      .name = "Stand-in GPU",
                                      .isCudaVisible = 1}});
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    (void)kind;
    enabled_kinds--;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    uint8_t *buffer;
    size_t size, most;

    (void)flag;
    request(&buffer, &size, &most);
    pthread_mutex_lock(&lock);
    size_t filled = waiting_count * sizeof *waiting;
    memcpy(buffer, waiting, filled);
    waiting_count = 0;
    pthread_mutex_unlock(&lock);
    complete(NULL, 0, buffer, size, filled);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;

    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    (void)context, (void)streamId;
    *dropped = 0;
    return CUPTI_SUCCESS;
}
