/* The values that every output of nvidia-smi spells alike. */
#ifndef IMPORT_SMI_FIGURES_H
#define IMPORT_SMI_FIGURES_H

#include "model/run.h"

#define SMI_LOG_GPUS                                                                               \
    "nvidia-smi --query-gpu=timestamp,index,uuid,name,memory.used,memory.total --format=csv "      \
    "-lms 100"
#define SMI_LOG_APPS                                                                               \
    "nvidia-smi --query-compute-apps=timestamp,gpu_uuid,pid,process_name,used_memory "             \
    "--format=csv -lms 100"

enum { SMI_MAX_INDEX = 256 };

/* "[N/A]", "[Not Supported]", "-" and the like. */
bool smi_is_missing(const char *text);
/* All of `text` as a number and its unit ("1234 MiB"); else NO_VALUE. */
int64_t smi_size(const char *text);
/* All of `text` as an index or pid; else NO_VALUE. */
int64_t smi_id(const char *text);
/* The number that a percentage starts with; else NO_VALUE. */
int64_t smi_percent(const char *text);
/* The length of the PCI bus id that `text` starts with; else 0. */
size_t smi_bus_id_length(const char *text);

/* A poll number that no sample of the log has yet. */
int64_t smi_next_poll(const struct log *log);
/* Keeps the first value that a file gives for a key. */
void smi_set_property(struct log *log, const char *key, const char *value);

#endif
