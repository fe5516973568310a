/* What one call of nvidia-smi says in the formats that spread it over many lines (the boxed table,
 * -q and -q -x), gathered until the call's output ends. Strings are interned in the log. */
#ifndef IMPORT_SMI_REPORT_H
#define IMPORT_SMI_REPORT_H

#include "model/run.h"

struct smi_memory {
    int64_t used_bytes, total_bytes, reserved_bytes, free_bytes;
};

struct smi_device {
    struct logged_gpu gpu;
    struct smi_memory memory;
    int64_t utilization_percent;
    int64_t in_log; /* its place among the log's GPUs, once the report is flushed */
    bool has_processes;
    bool sampled;          /* its memory was reported, if only as N/A */
    bool processes_listed; /* to the end of the list */
};

/* A MIG GPU instance. It is reported again for each compute instance that shares its memory. */
struct smi_instance {
    size_t device;
    int64_t id;
    struct smi_memory memory;
};

struct smi_process {
    size_t device;
    int64_t pid, used_bytes;
    const char *name, *type;
};

struct smi_report {
    struct source *source;
    const char *kind;
    struct stamp time;
    int64_t attached_gpus;
    VEC(struct smi_device) devices;
    VEC(struct smi_instance) instances;
    VEC(struct smi_process) processes;
};

struct smi_report smi_report_new(struct source *source, const char *kind);
struct smi_device *smi_report_add_device(struct smi_report *report);
/* These two belong to the last device, until told otherwise. */
struct smi_instance *smi_report_add_instance(struct smi_report *report);
struct smi_process *smi_report_add_process(struct smi_report *report);
/* NULL for a missing value. */
const char *smi_report_string(struct smi_report *report, const char *text);
/* Sets the figure called "used", "total", "reserved" or "free", in any letter case. */
void smi_memory_set(struct smi_memory *memory, const char *name, const char *value);
/* Sets a field of the last process, by the name that -q or the XML gives it. */
void smi_report_set_process(struct smi_report *report, const char *key, const char *value);

/* Counts a damaged record of the source. */
void smi_report_damage(struct smi_report *report, const char *what);

/* Adds the report to the log as one poll, and empties it. */
void smi_report_flush(struct smi_report *report);
/* Flushes it first. */
void smi_report_release(struct smi_report *report);

#endif
