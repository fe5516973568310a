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

extern const struct importer snapshot_pickle_importer, snapshot_json_importer;
extern const struct importer manifest_importer, recorder_dump_importer;
extern const struct importer chrome_trace_importer, memory_timeline_importer;
extern const struct importer nsight_importer;  /* any SQLite file */
extern const struct importer unsupported_importer; /* known formats that we cannot read */
extern const struct importer smi_xml_importer;
extern const struct importer text_log_importer; /* any text, through import/line_reader.h */

#endif
