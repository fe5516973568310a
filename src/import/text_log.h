/* The inside of the text log importer. */
#ifndef IMPORT_TEXT_LOG_H
#define IMPORT_TEXT_LOG_H

#include "import/line_reader.h"

/* Offers the lines to the readers. Gives up if none takes one of the first `patience_bytes`. */
int text_log_read(struct stream *stream, const struct import_options *options,
                  int64_t patience_bytes, struct source *source, struct error *err);

#endif
