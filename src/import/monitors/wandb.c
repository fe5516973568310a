/* The system metrics of Weights & Biases, as CSV from a panel or from run.history(stream="events"):
 * a row for each time, and a column for each run and GPU. Despite its name, memoryAllocatedBytes is
 * NVML's used memory of the whole GPU, also under "gpu.process". A panel's export gives the mean of
 * each stretch of time, with its highest beside it as __MAX; that one is read where it has a
 * figure. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "import/csv.h"
#include "import/line_reader.h"
#include "import/monitors/monitors.h"
#include "import/smi/figures.h"
#include "import/timestamp.h"

#define METRIC ".memoryAllocatedBytes"

/* Each column is compared with the others, and each of the first lines searched for a header. */
enum { MAX_GPU_COLUMNS = 1024, HEADER_LINES = 100 };

/* One GPU has up to four columns. The best comes last: the process's mean and highest, then the
 * system's. */
enum { CHOICES = 4 };

struct gpu_column {
    size_t at[CHOICES];    /* SIZE_MAX where there is no such column */
    struct logged_gpu gpu; /* its host is the run's name and the node's label, where these vary */
    int64_t last_bytes;
};

struct wandb_reader {
    struct source *source;
    struct csv_row row;
    char separator;
    size_t cells, time_at;
    VEC(struct gpu_column) columns;
    bool was_there;
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct wandb_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    return reader;
}

/* "run-a - system/gpu.0.memoryAllocatedBytes__MAX", "system.gpu.process.1.memory...Bytes/l:node2"
 */
static void add_column(struct wandb_reader *reader, size_t at, char *name)
{
    char *metric = strcasestr(name, METRIC), *index = metric,
         *run_end = strcasestr(name, " - system");
    struct gpu_column column = {{SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}, logged_gpu_missing, 0};
    struct text host = {0};

    if (!metric || strcasestr(metric, "__MIN"))
        return;
    const char *label = metric + strlen(METRIC), *highest = strcasestr(label, "__MAX");
    int choice = 2 * !strcasestr(name, "gpu.process.") + (highest != NULL);

    column.at[choice] = at;
    text_append(&host, name, run_end ? (size_t)(run_end - name) : 0);
    if (starts_with(label, "/l:"))
        text_printf(&host, "%s%.*s", host.length ? " " : "",
                    (int)(highest ? highest - label - 3 : (ptrdiff_t)strlen(label + 3)), label + 3);
    column.gpu.host = host.length ? intern_string(&reader->source->log.strings, host.bytes) : NULL;
    text_release(&host);
    while (index > name && index[-1] != '.')
        index--;
    *metric = '\0';
    if (!known(column.gpu.index = smi_id(index)))
        return;
    VEC_EACH (struct gpu_column, other, &reader->columns)
        if (other->gpu.index == column.gpu.index && other->gpu.host == column.gpu.host) {
            other->at[choice] = other->at[choice] == SIZE_MAX ? at : other->at[choice];
            return;
        }
    if (reader->columns.count < MAX_GPU_COLUMNS)
        VEC_PUSH(&reader->columns, column);
    else
        source_add_note(reader->source, "only the first %d GPUs are read", MAX_GPU_COLUMNS);
}

static void read_header(struct wandb_reader *reader, const char *text)
{
    /* The best first. */
    static const char *const times[] = {"_timestamp", "Wall Time", "_runtime",
                                        "Relative Time (Process)", "Relative Time (Wall)"};
    size_t best = COUNT_OF(times);
    bool one_host = true;

    reader->separator = csv_separator(text);
    csv_split(&reader->row, text, reader->separator);
    reader->cells = reader->row.cells.count;
    for (const char *end = text + strlen(text); end > text && end[-1] == reader->separator; end--)
        reader->cells++; /* a column without a name, as pandas writes its index */
    reader->time_at = SIZE_MAX;
    reader->columns.count = 0;
    for (size_t at = 0; at < reader->row.cells.count; at++) {
        for (size_t i = 0; i < best; i++)
            if (strcasecmp(reader->row.cells.items[at], times[i]) == 0) {
                reader->time_at = at;
                best = i;
            }
        add_column(reader, at, reader->row.cells.items[at]);
    }
    VEC_EACH (const struct gpu_column, column, &reader->columns)
        one_host &= column->gpu.host == reader->columns.items[0].gpu.host;
    VEC_EACH (struct gpu_column, column, &reader->columns)
        column->gpu.host = one_host ? NULL : column->gpu.host;
}

/* A GPU's cell is empty at times when only other metrics were sampled. */
static bool read_row(struct wandb_reader *reader, const struct line *line)
{
    bool any = false;

    csv_split(&reader->row, line->text, reader->separator);
    struct written_time time = timestamp_parse(csv_cell(&reader->row, reader->time_at));
    VEC_EACH (struct gpu_column, column, &reader->columns) {
        struct csv_number number;
        int choice = CHOICES - 1;

        while (choice >= 0 && !csv_number(csv_cell(&reader->row, column->at[choice]), &number))
            choice--;
        if (choice < 0)
            continue;
        bool may_be_cut = !line->ended && column->at[choice] + 1 == reader->row.cells.count &&
                          line->text[line->length - 1] != '"' &&
                          number.value < (double)column->last_bytes / 2;
        bool is_sound = !*number.rest && !number.doubtful_mark && !may_be_cut &&
                        number.value <= (double)MAX_SIZE_BYTES &&
                        reader->row.cells.count <= reader->cells;
        struct gpu_sample *sample = monitor_add_sample(reader->source, "wandb", column->gpu,
                                                       is_sound ? llround(number.value) : NO_VALUE);
        if (sample && time.form != TIME_YEAR_LAST)
            sample->time = time.stamp;
        column->last_bytes = sample ? sample->used_bytes : column->last_bytes;
        any = true;
    }
    return any;
}

static bool take(void *state, struct line *line)
{
    struct wandb_reader *reader = state;
    const char *text = line->text;

    if (line->number <= HEADER_LINES &&
        (strcasestr(text, "system/gpu.") || strcasestr(text, "system.gpu."))) {
        reader->was_there = true;
        if (*text != '{')
            read_header(reader, text);
        return true;
    }
    return reader->columns.count && read_row(reader, line);
}

static int close_reader(void *state, struct error *err)
{
    struct wandb_reader *reader = state;
    bool was_there = reader->was_there;

    csv_release(&reader->row);
    VEC_RELEASE(&reader->columns);
    free(reader);
    return was_there ? error_not_recording(
                           err, "these W&B metrics are not a CSV with figures under "
                                "gpu.N.memoryAllocatedBytes (memoryAllocated is a percentage of an "
                                "unstated total); export the panel 'GPU Memory Allocated (Bytes)'")
                     : 0;
}

const struct line_reader wandb_line_reader = {open_reader, take, close_reader, NULL};
