/* Tells whose SQLite file it is. */
#include <string.h>

#include "import/cuda/database.h"
#include "import/import.h"

enum { APPLICATION_ID_OFFSET = 68, HEADER_BYTES = 100 };

static const struct profiler {
    const char *kind;
    const char *string_table; /* every one of its files has it */
    void (*read)(struct database *database, struct source *source);
    const char *without_memory;
} profilers[] = {
    {"nsight", "StringIds", nsight_read,
     "an Nsight Systems export without memory records; record with 'nsys profile "
     "--cuda-memory-usage=true COMMAND', then 'nsys export --type=sqlite REPORT.nsys-rep'"},
    {"nvprof", "StringTable", nvprof_read,
     "an nvprof profile without memory records; record with 'nvprof --track-memory-allocations on "
     "-o FILE COMMAND' or, on newer GPUs, 'nsys profile --cuda-memory-usage=true --export=sqlite "
     "COMMAND'"},
};

static bool recognises(const char *head, size_t length)
{
    static const char magic[] = "SQLite format 3";

    return length >= sizeof magic && memcmp(head, magic, sizeof magic) == 0;
}

static int read_tables(struct database *database, bool seems_a_profile, struct source *source,
                       struct error *err)
{
    const struct profiler *profiler = NULL;

    for (size_t i = 0; i < COUNT_OF(profilers) && !profiler; i++)
        if (database_has(database, profilers[i].string_table))
            profiler = &profilers[i];
    if (profiler) {
        source_add_kind(source, profiler->kind);
        profiler->read(database, source);
    }
    if (*database->failure && (profiler || seems_a_profile))
        return error_set(err, "cannot read the profiler's database: %s; copy or export it again",
                         database->failure);
    if (!profiler)
        return error_not_recording(err,
                                   "an SQLite file, but not one of Nsight Systems or nvprof; "
                                   "make one with 'nsys export --type=sqlite REPORT.nsys-rep'");
    return source->log.cuda_events.count ? 0
                                         : error_not_recording(err, "%s", profiler->without_memory);
}

static int read_database(struct stream *stream, const struct import_options *options,
                         struct recording *out, struct error *err)
{
    struct database database;
    bool seems_a_profile = false; /* decides whether damage is worth failing a run for */

    (void)options;
    if (stream->limit - stream->cursor >= HEADER_BYTES &&
        memcmp(stream->cursor + APPLICATION_ID_OFFSET, "GPMA", 4) == 0)
        return error_not_recording(err, "a gpumem-analyze store, which is added only when it is "
                                        "named, uncompressed, to 'ingest'; or read it with --db");
    for (size_t i = 0; i < COUNT_OF(profilers); i++)
        seems_a_profile |=
            memmem(stream->cursor, (size_t)(stream->limit - stream->cursor),
                   profilers[i].string_table, strlen(profilers[i].string_table)) != NULL;
    int rc = database_open(&database, stream, err);
    if (rc == 0)
        rc = read_tables(&database, seems_a_profile, &out->source, err);
    sqlite3_close(database.connection);
    return rc;
}

const struct importer nsight_importer = {recognises, read_database};
