/* The formats that fill an smi_report. Each `take` is true if the line is the format's own, and
 * each `close` adds what is still pending to the log. */
#ifndef IMPORT_SMI_FORMATS_H
#define IMPORT_SMI_FORMATS_H

#include "base/stream.h"
#include "model/run.h"

/* The default, boxed table. `date` is that of a line above it, or missing. */
struct smi_box *smi_box_open(struct source *source);
bool smi_box_take(struct smi_box *box, const struct line *line, struct stamp date);
void smi_box_close(struct smi_box *box);

/* -q */
struct smi_listing *smi_listing_open(struct source *source);
bool smi_listing_take(struct smi_listing *listing, const struct line *line);
void smi_listing_close(struct smi_listing *listing);

/* -q -x */
struct smi_xml *smi_xml_open(struct source *source);
bool smi_xml_take(struct smi_xml *xml, const struct line *line);
void smi_xml_close(struct smi_xml *xml);
bool smi_xml_is_whole_file(const char *head, size_t length);

#endif
