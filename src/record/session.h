/* What the parts of one `record` share. */
#ifndef RECORD_SESSION_H
#define RECORD_SESSION_H

#include "base/arena.h"
#include "record/host.h"
#include "record/record.h"

enum { DEFAULT_INTERVAL_MS = 100 }; /* between the readings of nvidia-smi */

struct session {
    const struct record_options *options;
    struct host_name host;
    long utc_offset_s;
    const char *folder; /* absolute, as the job may change its own */
    struct arena arena;
};

void session_tell(const struct session *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* FOLDER/KIND-HOST-PID.ENDING, with our own pid. */
const char *session_path(struct session *session, const char *kind, const char *ending);

#endif
