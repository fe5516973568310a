/* One line of a CSV, dmon or pmon table as a row, judged against the rows before it. */
#ifndef IMPORT_SMI_CELLS_H
#define IMPORT_SMI_CELLS_H

#include "base/stream.h"
#include "import/smi/rows.h"

/* In rising order of what a cell proves about itself. A row that lost some text falls below the
 * shapes of the one before. */
enum smi_shape { SMI_EMPTY, SMI_BARE, SMI_MARKED /* by a unit or by "GPU-" */ };

/* Zeroed but for `columns` at each header. */
struct smi_layout {
    struct smi_columns columns;
    enum smi_shape shapes[SMI_FIELDS]; /* of the last good row */
    size_t last_cell_length;
    int64_t last_bytes[SMI_SIZE_FIELDS];
};

enum smi_verdict {
    SMI_ROW,
    SMI_UNITS, /* a second line of the header, which the layout has taken in */
    SMI_NOT_A_ROW,
    SMI_AMBIGUOUS, /* a figure reads in two ways */
};

struct smi_cells {
    struct csv_row row;
    struct text time;    /* the row's date and time as written */
    const char *problem; /* why the line is not a row */
    const char *culprit; /* the cell at fault, if one is */
};

enum smi_verdict smi_cells_read(struct smi_cells *cells, struct smi_layout *layout,
                                const struct line *line, struct log *log, struct smi_row *row);
void smi_cells_release(struct smi_cells *cells);

#endif
