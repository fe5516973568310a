/* The line reader of all that nvidia-smi prints. One file may hold several of its formats, with
 * the date lines of a shell loop and its own error messages between them. */
#include <ctype.h>
#include <string.h>

#include "import/csv.h"
#include "import/line_reader.h"
#include "import/smi/figures.h"
#include "import/smi/formats.h"
#include "import/smi/table.h"

struct smi_reader {
    struct source *source;
    struct smi_table *table;
    struct smi_box *box;
    struct smi_listing *listing;
    struct smi_xml *xml;
    struct written_time date; /* of a date line, until other text comes between */
    const char *failure;      /* the first that nvidia-smi reported */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct smi_reader *reader = xcalloc(1, sizeof *reader);

    *reader = (struct smi_reader){.source = source,
                                  .table = smi_table_open(source, options),
                                  .box = smi_box_open(source),
                                  .listing = smi_listing_open(source),
                                  .xml = smi_xml_open(source),
                                  .date = written_time_absent};
    return reader;
}

/* A line that holds a date and nothing but decoration, or that ends in the date which the boxed
 * table starts with. */
static bool take_date(struct smi_reader *reader, const struct line *line)
{
    static const char decoration[] = " \t=-#*[]>";
    enum { CTIME_LENGTH = 24, MAX_LENGTH = 48 };
    const char *start = line->text + strspn(line->text, decoration);
    const char *end = line->text + line->length;
    char text[MAX_LENGTH + 1] = "";

    while (end > start && strchr(decoration, end[-1]))
        end--;
    if (end - start > CTIME_LENGTH && end[-5] == ' ' && end[-8] == ':' && end[-11] == ':' &&
        isupper((unsigned char)end[-CTIME_LENGTH]))
        start = end - CTIME_LENGTH;
    if (end - start > MAX_LENGTH || !line->ended)
        return false;
    memcpy(text, start, (size_t)(end - start));
    struct written_time date = timestamp_parse(text);
    if (date.form == TIME_UNREADABLE || date.form == TIME_ELAPSED)
        return false;
    reader->date = date;
    smi_table_dated(reader->table, text);
    return true;
}

static void note_failure(struct smi_reader *reader, const char *text)
{
    static const char *const starts[] = {
        "Failed to initialize NVML",      "NVIDIA-SMI has failed", "NVIDIA-SMI couldn't find",
        "Unable to determine the device", "No devices were found", "Field \""};

    for (size_t i = 0; i < COUNT_OF(starts) && !reader->failure; i++)
        if (*text == *starts[i] && starts_with(text, starts[i]))
            reader->failure = intern_string(&reader->source->log.strings, text);
}

static bool take(void *state, struct line *line)
{
    struct smi_reader *reader = state;

    if (smi_xml_take(reader->xml, line))
        return true;
    if (!line->text[strspn(line->text, " \t,;\"`=-")]) /* an empty row, a rule or a code fence */
        return false;
    if (smi_table_take(reader->table, line, &reader->date))
        return true;
    if (smi_listing_take(reader->listing, line))
        return true;
    if (take_date(reader, line))
        return false;
    if (smi_box_take(reader->box, line,
                     reader->date.form == TIME_DATED ? reader->date.stamp : stamp_missing)) {
        if (!strchr(line->text, '|')) /* a border, which the date stands above */
            return false;
        reader->date = written_time_absent;
        return true;
    }
    if (line->text[0] != '#')
        reader->date = written_time_absent;
    note_failure(reader, line->text);
    smi_table_passed_over(reader->table, line);
    return false;
}

static bool take_familiar(void *state, const struct line *line)
{
    struct smi_reader *reader = state;

    return smi_table_take_repeat(reader->table, line, &reader->date);
}

static int explain_absence(const struct smi_reader *reader, struct error *err)
{
    const struct log *log = &reader->source->log;

    if (log->gpu_samples.count)
        return error_not_recording(err, NOTE_NO_GPU_FIGURE
                                   ", as where it shares the host's (unified memory) or is divided "
                                   "by MIG; log its processes with '" SMI_LOG_APPS "'");
    if (log->process_samples.count)
        return error_not_recording(
            err, "nvidia-smi gave no memory figure for any process, as on Windows, in WSL or on an "
                 "idle GPU; log the whole GPU with '" SMI_LOG_GPUS "'");
    if (reader->failure)
        return error_not_recording(err, "nvidia-smi failed with '%.200s'; mend that and log again",
                                   reader->failure);
    if (log->gpus.count)
        return error_not_recording(err, "this output of nvidia-smi ends before, or leaves out, the "
                                        "memory; log with '" SMI_LOG_GPUS "'");
    return 0;
}

static int close_reader(void *state, struct error *err)
{
    struct smi_reader *reader = state;

    smi_box_close(reader->box);
    smi_listing_close(reader->listing);
    smi_xml_close(reader->xml);
    int rc = smi_table_close(reader->table, err);
    if (rc == 0 && !log_has_memory_data(&reader->source->log))
        rc = explain_absence(reader, err);
    free(reader);
    return rc;
}

const struct line_reader smi_line_reader = {open_reader, take, close_reader, take_familiar};
