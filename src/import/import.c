#include "import/import.h"

#include "import/unsupported.h"

static const struct importer *const importers[] = {
#define FILE_FORMAT(name) &name##_importer,
#define LINE_FORMAT(name)
#include "import/formats.def"
};

int import_stream(struct stream *stream, const struct import_options *options,
                  struct recording *out, struct error *err)
{
    stream_decode_text(stream);
    size_t length = stream_fill(stream, IMPORT_HEAD_BYTES);
    int rc = error_not_recording(err,
                                 "%s; give a PyTorch snapshot, an nvidia-smi log or a CUPTI dump, "
                                 "or make them with 'gpumem-analyze record'",
                                 length ? NOTE_UNKNOWN_FILE : "it is empty");

    for (size_t i = 0; length && i < COUNT_OF(importers); i++) {
        if (importers[i]->recognises((const char *)stream->cursor, length)) {
            rc = importers[i]->read(stream, options, out, err);
            break;
        }
    }
    if (rc < 0 && err->kind == ERROR_NOT_RECORDING)
        unsupported_explain_by_name(out->source.file, err);
    /* A failed stream explains whatever the reader made of the missing bytes. */
    return stream_check(stream, err) < 0 ? -1 : rc;
}

void recording_release(struct recording *recording)
{
    log_release(&recording->source.log);
    snapshot_free(recording->snapshot);
    recording->snapshot = NULL;
}
