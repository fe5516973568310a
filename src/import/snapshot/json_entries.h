/* The quick way through the trace entries of a snapshot in JSON. */
#ifndef IMPORT_SNAPSHOT_JSON_ENTRIES_H
#define IMPORT_SNAPSHOT_JSON_ENTRIES_H

#include "import/snapshot/builder.h"

enum { REMEMBERED_STRINGS = 32 };

/* What earlier text has shown. A zeroed one knows nothing. */
struct json_memory {
    struct map stack_of_text;             /* by the hash of a list of frames */
    uint32_t strings[REMEMBERED_STRINGS]; /* the last entry's keys and values, by their places */
    /* Of an entry read so far. The window is refilled, at the cost of a copy, when it has less. */
    int64_t longest_bytes;
};

/* Reads the entry at the cursor if it is plain: whole numbers, strings without escapes, and frames
 * seen before. Otherwise returns false, and leaves the cursor. */
bool json_sweep_entry(struct stream *stream, struct values *values, struct json_memory *memory,
                      struct entry_fields *fields);

#endif
