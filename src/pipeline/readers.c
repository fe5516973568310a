#include "pipeline/readers.h"

#include <pthread.h>
#include <time.h>

#include "analysis/derive.h"

enum { PROGRESS_STEP_NS = 100000000, THREAD_STACK_BYTES = 8 << 20 };

/* The youngest blocks are left for later, as many are still live and would be written twice. */
enum { YOUNG_BLOCKS = 8192, BATCH_BLOCKS = 8192 };

struct readers {
    struct task *tasks;
    size_t count, begun, consumed, most_held;
    const char *smi_columns;
    void (*progress)(const char *file, long long done, long long total);
    atomic_llong bytes_read;
    long long total_bytes;
    VEC(pthread_t) threads;
    pthread_mutex_t
        lock; /* guards `count`, `begun`, `consumed` and the tasks' stages and batches */
    pthread_cond_t changed;
};

/* Only when the consumer has taken the last batch, so that it sets the pace and little piles up. */
static void offer_blocks(void *context, const struct trace *trace)
{
    struct task *task = context;
    struct readers *readers = task->readers;

    pthread_mutex_lock(&readers->lock);
    bool is_wanted = !task->batch;
    pthread_mutex_unlock(&readers->lock);
    size_t first = task->batched_device == trace->device ? task->batched_blocks : 0;
    if (!is_wanted || trace->blocks.count <= first + YOUNG_BLOCKS)
        return;
    size_t count = trace->blocks.count - first - YOUNG_BLOCKS;
    count = count < BATCH_BLOCKS ? count : BATCH_BLOCKS;
    struct block_batch *batch = block_batch_copy(trace, first, count);
    task->batched_device = trace->device;
    task->batched_blocks = first + count;
    pthread_mutex_lock(&readers->lock);
    task->batch = batch;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

static int read_file(struct readers *readers, struct task *task, bool only_hash, struct error *err)
{
    struct import_options options = {readers->smi_columns, task->input->in_folder, offer_blocks,
                                     task};
    struct source *source = &task->recording.source;
    struct stream stream;

    if (stream_open(&stream, task->input->path, &readers->bytes_read, err) < 0)
        return -1;
    int rc = only_hash ? 0 : import_stream(&stream, &options, &task->recording, err);
    if (rc == 0) {
        stream_fingerprint(&stream, &source->size_bytes, &source->hash);
        rc = stream_check(&stream, err);
    }
    stream_close(&stream);
    return rc;
}

static void read_task(struct readers *readers, struct task *task)
{
    struct error err;
    int rc = 0;

    task->readers = readers;
    source_init(&task->recording.source, task->input->file);
    if (known(task->stored_hash) && task->input->size_bytes >= 0) {
        rc = read_file(readers, task, true, &err);
        task->only_hashed =
            task->stored_is_current || task->recording.source.hash != task->stored_hash;
    }
    if (rc == 0 && !task->only_hashed)
        rc = read_file(readers, task, false, &err);
    struct snapshot *snapshot = task->recording.snapshot;
    if (snapshot) {
        snapshot->file = intern_string(&snapshot->strings, task->input->file);
        snapshot->rank = rank_in_path(task->input->file);
    }
    if (rc < 0) {
        task->failure = xcalloc(1, sizeof err);
        *task->failure = err;
    }
}

static void reach(struct readers *readers, struct task *task, enum task_stage stage)
{
    pthread_mutex_lock(&readers->lock);
    task->stage = stage;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

static void *reach_labelled(void *argument)
{
    struct task *task = argument;

    reach(task->readers, task, TASK_LABELLED);
    return NULL;
}

static struct task *next_task(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    while (readers->begun < readers->count &&
           readers->begun - readers->consumed >= readers->most_held)
        pthread_cond_wait(&readers->changed, &readers->lock);
    struct task *task = readers->begun < readers->count ? &readers->tasks[readers->begun++] : NULL;
    pthread_mutex_unlock(&readers->lock);
    return task;
}

static void *work(void *context)
{
    struct readers *readers = context;

    for (struct task *task; (task = next_task(readers));) {
        read_task(readers, task);
        struct snapshot *snapshot = task->recording.snapshot;
        reach(readers, task, TASK_READ);
        const struct parallel_call tell = {reach_labelled, task};
        for (size_t i = 0; snapshot && i < snapshot->traces.count; i++)
            derive_trace_and_tell(snapshot->traces.items[i], NULL,
                                  i + 1 == snapshot->traces.count ? &tell : NULL);
        reach(readers, task, TASK_DERIVED);
    }
    return NULL;
}

struct readers *readers_start(struct task *tasks, size_t count, int threads,
                              const char *smi_columns,
                              void (*progress)(const char *file, long long done, long long total))
{
    struct readers *readers = xcalloc(1, sizeof *readers);
    pthread_attr_t attributes;
    pthread_t thread;

    readers->tasks = tasks;
    readers->count = count;
    readers->most_held = (size_t)threads;
    readers->smi_columns = smi_columns;
    readers->progress = progress;
    for (size_t i = 0; i < count; i++)
        readers->total_bytes += larger(tasks[i].input->size_bytes, 0);
    pthread_mutex_init(&readers->lock, NULL);
    pthread_cond_init(&readers->changed, NULL);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    while (readers->threads.count < (size_t)threads && readers->threads.count < count &&
           pthread_create(&thread, &attributes, work, readers) == 0)
        VEC_PUSH(&readers->threads, thread);
    pthread_attr_destroy(&attributes);
    return memory_check(readers->threads.count || !count ? readers : NULL);
}

/* Waits for the stage or, if `takes_batch`, a batch, which it returns. */
static struct block_batch *await(struct readers *readers, struct task *task, enum task_stage stage,
                                 bool takes_batch)
{
    struct block_batch *batch = NULL;

    for (bool reached = false; !reached && !batch;) {
        struct timespec until;
        if (readers->progress)
            readers->progress(task->input->file, readers->bytes_read, readers->total_bytes);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + PROGRESS_STEP_NS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + PROGRESS_STEP_NS) % 1000000000;
        pthread_mutex_lock(&readers->lock);
        if (task->stage < stage && !(takes_batch && task->batch))
            pthread_cond_timedwait(&readers->changed, &readers->lock, &until);
        reached = task->stage >= stage;
        if (takes_batch) {
            batch = task->batch;
            task->batch = NULL;
        }
        pthread_mutex_unlock(&readers->lock);
    }
    return batch;
}

struct block_batch *readers_next_batch(struct readers *readers, struct task *task)
{
    return await(readers, task, TASK_READ, true);
}

void readers_wait(struct readers *readers, struct task *task, enum task_stage stage)
{
    await(readers, task, stage, false);
}

static void release_task(struct task *task)
{
    recording_release(&task->recording);
    free(task->failure);
    free(task->batch);
    task->failure = NULL;
    task->batch = NULL;
}

void readers_consume(struct readers *readers)
{
    struct task *task = &readers->tasks[readers->consumed];

    readers_wait(readers, task, TASK_DERIVED);
    release_task(task);
    pthread_mutex_lock(&readers->lock);
    readers->consumed++;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

void readers_stop(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->count = readers->begun;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
    VEC_EACH (pthread_t, thread, &readers->threads)
        pthread_join(*thread, NULL);
    for (size_t i = readers->consumed; i < readers->begun; i++)
        release_task(&readers->tasks[i]);
    pthread_mutex_destroy(&readers->lock);
    pthread_cond_destroy(&readers->changed);
    VEC_RELEASE(&readers->threads);
    free(readers);
}
