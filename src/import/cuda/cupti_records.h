/* Puts CUPTI's memory records together from their lines.
 *
 * Since CUDA 12 a record takes up to five lines, and other processes may write between them. What
 * stands before the text of a line, such as the rank that `srun --label` adds, is its `label`,
 * given as a hash. Records are judged when the file ends, since only all of them together tell
 * whether the printer mislabelled its ids. */
#ifndef IMPORT_CUDA_CUPTI_RECORDS_H
#define IMPORT_CUDA_CUPTI_RECORDS_H

#include "base/map.h"
#include "model/run.h"

enum cupti_record_kind { CUPTI_MEMORY2, CUPTI_MEMORY_POOL, CUPTI_MEMORY };

/* The lines that may follow a record's first. */
enum cupti_part { CUPTI_IDS, CUPTI_POOL, CUPTI_POOL_SIZES, CUPTI_SOURCE };

struct cupti_records {
    struct source *source; /* set this and zero the rest */
    bool ends_in_mid_line; /* set if the file does, in a line of a record */
    VEC(struct cupti_draft) drafts;
    struct map latest_by_label; /* into `drafts` */
};

/* `text` starts at the bracket before the time. */
void cupti_records_begin(struct cupti_records *records, uint64_t label, enum cupti_record_kind kind,
                         const char *text);
/* False if no record awaits such a line. */
bool cupti_records_continue(struct cupti_records *records, uint64_t label, enum cupti_part part,
                            const char *text);
/* Adds the sound records to the source, counts the others, and releases `records`. */
void cupti_records_finish(struct cupti_records *records);

#endif
