/* The rows of CSV, dmon and pmon tables on their way into the log. Only many rows together tell
 * which dates they mean and which GPU each describes, so the first wait for a survey. In a long log
 * the rest then follow in small batches, by what the survey found. */
#ifndef IMPORT_SMI_ROWS_H
#define IMPORT_SMI_ROWS_H

#include "base/error.h"
#include "base/map.h"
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

/* What a survey found. */
struct smi_survey {
    int64_t undated_block; /* its date line stands above a whole loop; else NO_VALUE */
    enum time_form usual_form;
    enum { DAYS_MONTH_FIRST, DAYS_DAY_FIRST, DAYS_ONE_DAY, DAYS_UNDECIDED } days;
    bool has_index;   /* the column called "gpu" is the index */
    size_t burst;     /* how many rows without a GPU's name make one poll; 0 for one GPU */
    int64_t burst_ns; /* and how far apart they are at most */
};

/* A zeroed one is empty. */
struct smi_rows {
    VEC(struct smi_row) waiting;
    size_t count;           /* of all that were added */
    const char *first_time; /* as written, for messages */
    bool is_surveyed, has_begun;
    struct smi_survey survey;
    /* Where the last batch left off. */
    int64_t midnights, time_of_day_ns;
    struct smi_row last_nameless, last; /* with a `line` of 0 if there was none */
    int64_t last_gpu, poll, overrun_block;
    struct map gpus, last_polls;
};

void smi_rows_add(struct smi_rows *rows, const struct smi_row *row, struct source *source);
/* Tells of a header with other columns, whose rows need a survey of their own. */
void smi_rows_change_columns(struct smi_rows *rows, struct source *source);
/* Adds what still waits to the log. Fails if the dates can be read in two ways. */
int smi_rows_finish(struct smi_rows *rows, struct source *source, struct error *err);
void smi_rows_release(struct smi_rows *rows);

#endif
