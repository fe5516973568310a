/* Writes one process's CUPTI dump, in the format of docs/formats.md. Safe from any thread.
 *
 * The file is made at the first memory record, so a process that only asks whether there is a GPU
 * leaves none. No descriptor is kept open: the job may close it, or fork. */
#ifndef RECORD_INJECT_DUMP_WRITER_H
#define RECORD_INJECT_DUMP_WRITER_H

#include <stdbool.h>

#include <cupti.h>

/* False if the process does not run under `record`. */
bool dump_writer_open(void);
/* `clock_shift_ns` takes CUPTI's times to the Unix epoch. */
void dump_writer_begin(uint32_t cupti_version, int64_t clock_shift_ns);
void dump_writer_add(const CUpti_Activity *record);
void dump_writer_add_dropped(size_t count);
/* False once the dump has ended or failed. */
bool dump_writer_flush(void);
void dump_writer_end(const char *reason);

/* Has `record` tell the user. */
void dump_writer_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
