/* The table of `dcgmi dmon`: a header that starts with "#Entity", and then "GPU 0" and its cells.
 * Rows of MIG instances ("GPU-I 1") are passed over, as their memory is part of their GPU's. */
#include <string.h>
#include <strings.h>

#include "import/csv.h"
#include "import/line_reader.h"
#include "import/monitors/monitors.h"
#include "import/smi/figures.h"
#include "import/timestamp.h"

enum { USED, TOTAL, UTILIZATION, FIELDS };

static const char *const names[FIELDS] = {"FBUSD", "FBTTL", "GPUTL"};

struct dcgm_reader {
    struct source *source;
    struct csv_row row;
    size_t columns;    /* after the entity's; 0 until a header is met */
    size_t at[FIELDS]; /* among a row's words; 0 if there is no such column */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct dcgm_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    return reader;
}

static void read_header(struct dcgm_reader *reader, const char *names_text)
{
    csv_split_words(&reader->row, names_text, SIZE_MAX);
    reader->columns = reader->row.cells.count;
    memset(reader->at, 0, sizeof reader->at);
    for (size_t i = 0; i < reader->columns; i++)
        for (int field = 0; field < FIELDS; field++)
            if (strcasecmp(reader->row.cells.items[i], names[field]) == 0)
                reader->at[field] = i + 2;
}

/* NO_VALUE for N/A. */
static int64_t size_in(const struct dcgm_reader *reader, int field)
{
    int64_t mib = reader->at[field] ? smi_id(csv_cell(&reader->row, reader->at[field])) : NO_VALUE;

    return known(mib) && mib <= MAX_SIZE_BYTES / MIB ? mib * MIB : NO_VALUE;
}

static bool take(void *state, struct line *line)
{
    struct dcgm_reader *reader = state;
    const char *hash = strchr(line->text, '#'), *title = hash ? hash + 1 + (hash[1] == ' ') : "";

    if (strncasecmp(title, "Entity", 6) == 0 && (title[6] == ' ' || title[6] == '\t')) {
        read_header(reader, title + 6);
        return true;
    }
    const char *entity = reader->at[USED] ? strstr(line->text, "GPU") : NULL;
    if (!entity)
        return false;
    csv_split_words(&reader->row, entity, SIZE_MAX);
    struct logged_gpu gpu = logged_gpu_missing;
    gpu.index = smi_id(csv_cell(&reader->row, 1));
    if (strcmp(csv_cell(&reader->row, 0), "GPU") != 0 || !known(gpu.index))
        return false;
    if (smi_is_missing(csv_cell(&reader->row, reader->at[USED])))
        return true;
    size_t last = reader->columns + 1;
    /* Each cell is padded, so a last line that ends in a digit may have been cut. */
    bool may_be_cut = !line->ended && line->text[line->length - 1] != ' ';
    bool is_whole = reader->row.cells.count == last + 1 &&
                    !(may_be_cut && (reader->at[USED] == last || reader->at[TOTAL] == last));
    gpu.total_bytes = size_in(reader, TOTAL);
    struct gpu_sample *sample = monitor_add_sample(reader->source, "dcgmi-dmon", gpu,
                                                   is_whole ? size_in(reader, USED) : NO_VALUE);
    if (sample)
        sample->time = timestamp_leading(line->text);
    if (sample && reader->at[UTILIZATION])
        sample->utilization_percent = smi_percent(csv_cell(&reader->row, reader->at[UTILIZATION]));
    return true;
}

static int close_reader(void *state, struct error *err)
{
    struct dcgm_reader *reader = state;
    bool was_there = reader->columns;

    csv_release(&reader->row);
    free(reader);
    return was_there
               ? error_not_recording(err, "this output of dcgmi dmon has no figure under FBUSD, a "
                                          "GPU's used memory; log with 'dcgmi dmon -e 250,252'")
               : 0;
}

const struct line_reader dcgm_line_reader = {open_reader, take, close_reader, NULL};
