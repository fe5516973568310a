/* Reads files and derives their traces on several threads, for one consumer that takes them in
 * order. No more files are held than there are threads, however many wait. */
#ifndef PIPELINE_READERS_H
#define PIPELINE_READERS_H

#include "import/import.h"
#include "pipeline/inputs.h"
#include "store/store.h"

enum task_stage { TASK_WAITING, TASK_READ, TASK_LABELLED, TASK_DERIVED };

struct task {
    const struct input *input;
    int64_t stored_hash;    /* of the run's file of this name; else NO_VALUE */
    bool stored_is_current; /* it was read by this release, with these flags */

    /* Valid from TASK_READ, but for the snapshot's names and labels (TASK_LABELLED) and its digests
     * (TASK_DERIVED). */
    struct recording recording;
    bool only_hashed; /* the hash alone settles it: unchanged, or to be refused */
    struct error *failure;

    /* Private. */
    struct readers *readers;
    enum task_stage stage;
    struct block_batch *batch; /* waits for the consumer */
    int64_t batched_device;
    size_t batched_blocks;
};

/* Borrows the tasks. `progress`, if not NULL, is called by the consumer's thread as it waits. */
struct readers *readers_start(struct task *tasks, size_t count, int threads,
                              const char *smi_columns,
                              void (*progress)(const char *file, long long done, long long total));
/* Blocks of a snapshot that is still being read, which the caller frees; NULL once it is read. */
struct block_batch *readers_next_batch(struct readers *readers, struct task *task);
void readers_wait(struct readers *readers, struct task *task, enum task_stage stage);
/* Releases the oldest task's recording, which lets another file be read. */
void readers_consume(struct readers *readers);
/* Abandons the tasks not begun, and releases all. */
void readers_stop(struct readers *readers);

#endif
