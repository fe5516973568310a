/* The rows of CSV, dmon and pmon tables, kept until the file ends: only all of them together tell
 * which dates they mean, which GPU each describes and where one poll ends. */
#ifndef IMPORT_SMI_ROWS_H
#define IMPORT_SMI_ROWS_H

#include "base/error.h"
#include "import/smi/columns.h"
#include "import/timestamp.h"
#include "model/run.h"

/* Its strings are interned in the log. */
struct smi_row {
    struct written_time time;
    int64_t line;
    int64_t block;              /* counts the headers and date lines before it */
    int64_t index, maybe_index; /* the second is from a column that is only called "gpu" */
    const char *uuid, *bus_id, *gpu_name, *host;
    int64_t bytes[SMI_SIZE_FIELDS];
    int64_t utilization_percent, pid;
    const char *process_name, *process_type;
    bool of_process;
    bool maybe_cut;     /* it ends in a bare size, without a line end */
    bool borrowed_time; /* from a date line above it */
};

struct smi_rows {
    VEC(struct smi_row) all;
    const char *first_time; /* as written, for messages */
};

/* Adds the samples to the source's log. Fails if the dates can be read in two ways. */
int smi_rows_settle(struct smi_rows *rows, struct source *source, struct error *err);

#endif
