/* This node's manifest: one JSON object a line, in the format of docs/formats.md.
 *
 * `record` writes the first line and the last. The job's processes append theirs as they go, so it
 * is up to date however the job or `record` ends, and `record` follows it to learn what they do. */
#ifndef RECORD_MANIFEST_H
#define RECORD_MANIFEST_H

#include "base/intern.h"
#include "record/process.h"
#include "record/session.h"

/* A process in which the Python module has started. */
struct recorded_process {
    struct process_id id; /* with `start_ticks` 0 if it is on another host */
    const char *host;
    int urgent_signal; /* asks for a dump before the process is ended; 0 if it takes none */
    bool takes_requests, has_snapshot, has_stopped;
    bool owes_answer; /* to that signal */
};

struct manifest {
    struct session *session;
    const char *path;
    FILE *file;
    int64_t touched_ms;
    VEC(struct recorded_process) processes;
    struct intern snapshots; /* their files */
    size_t cupti_dumps;
    struct intern warnings; /* distinct, as every rank tends to have the same */
};

enum manifest_state { MANIFEST_ENDED, MANIFEST_RUNNING, MANIFEST_OTHER_COMMAND };

/* Of someone else's manifest. OTHER_COMMAND is running too, on this host. */
enum manifest_state manifest_state(const struct session *session, const char *path);

int manifest_create(struct manifest *manifest, struct session *session, struct error *err);
void manifest_add_file(struct manifest *manifest, const char *path);
void manifest_add_end(struct manifest *manifest, int wait_status);
/* Reads the new lines, and shows other nodes that this one is alive. */
void manifest_follow(struct manifest *manifest);
void manifest_release(struct manifest *manifest);

#endif
