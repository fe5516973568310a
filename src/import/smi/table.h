/* nvidia-smi's outputs with a header and a row per reading: CSV, dmon and pmon. */
#ifndef IMPORT_SMI_TABLE_H
#define IMPORT_SMI_TABLE_H

#include "import/import.h"
#include "import/timestamp.h"

struct smi_table *smi_table_open(struct source *source, const struct import_options *options);
/* True for a header or a row. `date` is what a date line above says, or absent. */
bool smi_table_take(struct smi_table *table, const struct line *line,
                    const struct written_time *date);
/* The same, quickly, but only for a row that differs from an earlier one in nothing but figures. */
bool smi_table_take_repeat(struct smi_table *table, const struct line *line,
                           const struct written_time *date);
/* Tells of a date line, which starts a poll. */
void smi_table_dated(struct smi_table *table, const char *date);
/* Tells of a line with some text that no reader took, and that may be a damaged row. */
void smi_table_passed_over(struct smi_table *table, const struct line *line);
/* As a line reader's `close`. */
int smi_table_close(struct smi_table *table, struct error *err);

#endif
