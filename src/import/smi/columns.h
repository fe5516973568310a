/* What the columns of an nvidia-smi table mean, from its header or a list of query fields. */
#ifndef IMPORT_SMI_COLUMNS_H
#define IMPORT_SMI_COLUMNS_H

#include <stdint.h>

#include "import/csv.h"

enum smi_field {
    SMI_USED, /* the sizes come first */
    SMI_TOTAL,
    SMI_RESERVED,
    SMI_FREE,
    SMI_DATE,
    SMI_TIME,
    SMI_INDEX,
    SMI_GPU, /* in a header written by hand: an index, a name or the utilization */
    SMI_UUID,
    SMI_BUS_ID,
    SMI_GPU_NAME,
    SMI_HOST,
    SMI_DRIVER,
    SMI_UTILIZATION,
    SMI_PID,
    SMI_PROCESS_NAME,
    SMI_PROCESS_TYPE,
    SMI_FIELDS,
    SMI_SIZE_FIELDS = SMI_FREE + 1
};

enum { SMI_NO_COLUMN = -1 };

struct smi_columns {
    const char *kind; /* the source's */
    size_t count;
    char separator; /* a blank for dmon and pmon */
    int at[SMI_FIELDS];
    int64_t unit_bytes[SMI_SIZE_FIELDS]; /* of figures that stand without one */
    bool own_words;                      /* the used memory is not under nvidia-smi's name for it */
    const char *lack;                    /* if it has no memory figures: why, and the remedy */
};

/* Each is false if the text is not what it reads, and uses `scratch` to split it. */
bool smi_columns_from_csv(const char *header, struct csv_row *scratch, struct smi_columns *out);
bool smi_columns_from_monitor(const char *header, struct csv_row *scratch, struct smi_columns *out);
/* A command line with --query-gpu= or --query-compute-apps=. */
bool smi_columns_from_command(const char *line, struct csv_row *scratch, struct smi_columns *out);

#endif
