/* The quick way through a long table. Nearly every row repeats an earlier one but for its time and
 * its figures, so it needs none of the judging in cells.c: only those cells are read, and the rest
 * is copied. A row becomes such a pattern only if this way reads it exactly as cells.c did. */
#ifndef IMPORT_SMI_REPEATS_H
#define IMPORT_SMI_REPEATS_H

#include "import/smi/cells.h"

/* Wider tables, such as --query-gpu with every field, are read the slow way. */
enum { SMI_REPEATS_MAX_COLUMNS = 64 };

struct smi_pattern {
    struct smi_row row;
    enum smi_shape shapes[SMI_FIELDS];
};

/* A zeroed one knows no row. */
struct smi_repeats {
    uint64_t columns_key;
    unsigned char
        fields[SMI_REPEATS_MAX_COLUMNS]; /* of each column; SMI_FIELDS if it is not read */
    struct map places;                   /* from the hash of a row's lasting cells to its pattern */
    VEC(struct smi_pattern) patterns;
    struct text time_text;    /* the last that was parsed, */
    struct written_time time; /* and what it meant */
};

/* Equal for columns that are read alike. */
uint64_t smi_columns_key(const struct smi_columns *columns);
/* Tells of a row that cells.c has just read from the line. */
void smi_repeats_learn(struct smi_repeats *repeats, const struct smi_layout *layout,
                       const struct line *line, const struct smi_row *row);
/* False unless the line repeats a row that was learnt under the layout's columns, which must be
 * those of the last row that was told of. Updates `layout` as cells.c would. */
bool smi_repeats_read(struct smi_repeats *repeats, struct smi_layout *layout,
                      const struct line *line, struct smi_row *row);
void smi_repeats_release(struct smi_repeats *repeats);

#endif
