/* The ledger: a tree in which nvidia-smi's figure for one GPU, at one moment, is divided without
 * remainder. No row is negative. A row that no source can fill is left out, and if that is a
 * parent, its children move up. */
#ifndef ANALYSIS_LEDGER_LEDGER_H
#define ANALYSIS_LEDGER_LEDGER_H

#include "analysis/align/align.h"

/* From sure to unsure. */
enum evidence { EVIDENCE_MEASURED, EVIDENCE_DERIVED, EVIDENCE_ESTIMATED };

enum item {
    ITEM_GPU_USED,
    ITEM_PROCESS,
    ITEM_RESERVED,
    ITEM_ALLOCATED,
    ITEM_CATEGORY,
    ITEM_ROUNDING,
    ITEM_PENDING_FREE,
    ITEM_CACHED,
    ITEM_RELEASABLE,
    ITEM_FRAGMENTED,
    ITEM_PRIVATE_POOLS,
    ITEM_OUTSIDE_ALLOCATOR,
    ITEM_FOREIGN,
    ITEM_CONTEXT,
    ITEM_OTHER_PROCESSES,
    ITEM_UNLISTED,
    ITEM_UNEXPLAINED, /* outside the allocator or in other processes: nothing tells which */
    ITEM_COUNT
};

/* Why a row that the sources should give is missing. */
enum disagreement {
    DISAGREEMENT_NONE,
    DISAGREEMENT_ALLOCATED_ABOVE_RESERVED,
    DISAGREEMENT_JOB_ABOVE_SAMPLES,   /* nvidia-smi never shows as much as the job recorded */
    DISAGREEMENT_PROCESSES_ABOVE_GPU, /* nvidia-smi's processes add up to more than the GPU */
    DISAGREEMENT_MESSAGE_PARTS,       /* the parts of an OOM message exceed its whole */
};

struct ledger_row {
    enum item item;
    int category;  /* of ITEM_CATEGORY */
    int64_t bytes; /* NO_VALUE only for a category that the recording cannot reveal */
    enum evidence evidence;
    const char *process; /* NULL on a GPU's own rows */
    const char *program; /* of ITEM_PROCESS, if nvidia-smi names it */
    bool has_number;     /* of ITEM_PROCESS: its name is its rank or pid, and not that of a file */
    int depth, parent;   /* the parent's place among the rows, which is earlier; -1 for none */
    bool of_peer;        /* it belongs to another process than the one in focus */
};

/* Those in ITEM_OTHER_PROCESSES. `count` is NO_VALUE if no source lists them. */
struct other_processes {
    int64_t count, largest_pid, largest_bytes;
    const char *largest_program;
};

struct ledger {
    struct focus focus;
    const char *gpu;
    bool gpu_is_logged; /* else its name is only that of the process's device */
    int64_t total_bytes;
    int64_t time_ns; /* from the run's start; else NO_VALUE */
    /* Of a GPU in focus: its log. */
    int64_t samples, span_ns, lowest_bytes, highest_bytes, last_bytes;
    VEC(struct ledger_row) rows;
    struct other_processes other;
    enum disagreement disagreement;
    int64_t disagreement_bytes;
};

/* Other recorded processes on its GPU stand at the same time or, for WHEN_END, each at its own
 * end. It needs no history. */
struct ledger ledger_of_allocator(const struct alignment *alignment,
                                  const struct allocator *allocator, const struct moment *moment,
                                  struct when when);
/* For a focus that is no allocator. Fails if it has no such moment. */
int ledger_of_other(const struct alignment *alignment, struct focus focus, struct when when,
                    struct ledger *out, struct error *err);
void ledger_release(struct ledger *ledger);
/* Gives each allocator its outside_allocator_bytes and other_processes_bytes. */
void ledger_fill_allocators(struct alignment *alignment);

/* The row of the process in focus, or of the GPU; NULL or NO_VALUE if there is none. */
const struct ledger_row *ledger_find(const struct ledger *ledger, enum item item);
int64_t ledger_bytes(const struct ledger *ledger, enum item item);

/* "python", for a process that nvidia-smi names by its path. */
const char *ledger_program_name(const char *path);

/* For scripts. */
const char *ledger_item_name(const struct ledger_row *row, const struct user_rules *rules);
const char *ledger_evidence_name(enum evidence evidence);

#endif
