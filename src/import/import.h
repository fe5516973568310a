/* Reads one file of any known format, chosen by its content. Safe to call from several threads. */
#ifndef IMPORT_IMPORT_H
#define IMPORT_IMPORT_H

#include "base/stream.h"
#include "model/run.h"

enum { IMPORT_HEAD_BYTES = 64 << 10 };

struct import_options {
    const char *smi_columns; /* --smi-columns; else NULL */
    bool in_folder;          /* met while walking a folder, not named by the user */
    /* If not NULL, called every few thousand events with a trace that is still being built. */
    void (*on_growth)(void *context, const struct trace *trace);
    void *context;
};

/* What one file held. */
struct recording {
    struct source source;
    struct snapshot *snapshot; /* owned; NULL unless it is one */
};

/* `out->source` must be initialised. On failure the caller still releases `out`; the error does not
 * name the file, and its kind is ERROR_NOT_RECORDING if the file is sound but of no use. */
int import_stream(struct stream *stream, const struct import_options *options,
                  struct recording *out, struct error *err);
void recording_release(struct recording *recording);

struct importer {
    /* `head` is the first IMPORT_HEAD_BYTES or more (or all), as UTF-8 and followed by a NUL. */
    bool (*recognises)(const char *head, size_t length);
    /* Names its kind with source_add_kind. */
    int (*read)(struct stream *stream, const struct import_options *options, struct recording *out,
                struct error *err);
};

#define FILE_FORMAT(name) extern const struct importer name##_importer;
#define LINE_FORMAT(name) extern const struct line_reader name##_line_reader;
#include "import/formats.def"

#endif
