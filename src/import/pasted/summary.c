/* The line reader of torch.cuda.memory_summary() tables. It reads the cells between bars, so lost
 * padding, a logger's prefixes and a repr's "\n" make no difference. */
#include <string.h>

#include "import/csv.h"
#include "import/line_reader.h"
#include "import/pasted/speaker.h"
#include "import/smi/figures.h"

#define TITLE "memory summary, device ID"

struct summary_reader {
    struct source *source;
    struct text above; /* what stood before the last top border, which takes the logger's prefix */
    struct csv_row row;
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct summary_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    return reader;
}

/* The number that a cell has after a label; else NO_VALUE. */
static int64_t number_after(const char *cell, const char *label)
{
    const char *found = strstr(cell, label);

    if (!found)
        return NO_VALUE;
    found += strlen(label);
    return smi_id(found + strspn(found, " "));
}

static void start_table(struct summary_reader *reader, const struct speaker *speaker,
                        int64_t device)
{
    struct speaker logged = speaker_of(text_string(&reader->above), reader->above.length);
    struct reading *reading = log_add_reading(&reader->source->log);

    reading->kind = READING_SUMMARY;
    reading->device = device;
    reading->rank = known(speaker->rank) ? speaker->rank : logged.rank;
    reading->pid = known(speaker->pid) ? speaker->pid : logged.pid;
    reading->time = known(speaker->time.ns) ? speaker->time : logged.time;
    text_clear(&reader->above);
}

/* The speaker's last table: ranks that print at once mix their lines. */
static struct reading *table_of(struct summary_reader *reader, const struct speaker *speaker)
{
    enum { MAX_MIXED_TABLES = 256 };
    struct log *log = &reader->source->log;

    for (size_t back = 1; back <= log->readings.count && back <= MAX_MIXED_TABLES; back++) {
        struct reading *reading = &log->readings.items[log->readings.count - back];
        struct speaker own = {.rank = reading->rank, .pid = reading->pid};
        if (speaker_may_be(speaker, &own))
            return reading;
    }
    return NULL;
}

/* The two cells after a label. Their units show that they are whole. */
static void read_sizes(struct summary_reader *reader, struct reading *table, size_t label,
                       int64_t *current_bytes, int64_t *peak_bytes)
{
    const char *cells[] = {csv_cell(&reader->row, label + 1), csv_cell(&reader->row, label + 2)};

    if (known(*current_bytes)) /* the row of a table whose title was lost */
        return;
    if (!known(smi_size(cells[0])) || !known(smi_size(cells[1]))) {
        reader->source->damaged_records++;
        source_add_note(reader->source, "skipped a cut row of a memory summary");
        return;
    }
    *current_bytes = smi_size(cells[0]);
    if (peak_bytes)
        *peak_bytes = smi_size(cells[1]);
    for (size_t i = 0; peak_bytes && i < COUNT_OF(cells); i++) {
        const char *unit = cells[i] + strspn(cells[i], "0123456789 ");
        table->precision_bytes =
            larger(table->precision_bytes, logged_unit_bytes(unit, strlen(unit)));
    }
}

static void read_cell(struct summary_reader *reader, struct reading *table, size_t column)
{
    const char *cell = csv_cell(&reader->row, column);

    if (strcmp(cell, "Allocated memory") == 0)
        read_sizes(reader, table, column, &table->allocated_bytes, &table->peak_allocated_bytes);
    else if (strcmp(cell, "Active memory") == 0)
        read_sizes(reader, table, column, &table->active_bytes, &table->peak_active_bytes);
    else if (strcmp(cell, "Requested memory") == 0)
        read_sizes(reader, table, column, &table->requested_bytes, &table->peak_requested_bytes);
    else if (strcmp(cell, "GPU reserved memory") == 0)
        read_sizes(reader, table, column, &table->reserved_bytes, &table->peak_reserved_bytes);
    else if (strcmp(cell, "Non-releasable memory") == 0)
        read_sizes(reader, table, column, &table->unreleasable_bytes, NULL);
    else if (!known(table->ooms) && column + 1 < reader->row.cells.count)
        table->ooms = number_after(cell, " OOMs:");
    else if (!known(table->retries))
        table->retries = number_after(cell, " retries:");
}

static bool take(void *state, struct line *line)
{
    struct summary_reader *reader = state;
    const char *bar = strchr(line->text, '|'), *border = bar ? strstr(bar, "|=====") : NULL;

    if (!bar)
        return false;
    if (border) {
        text_clear(&reader->above);
        text_append(&reader->above, line->text, (size_t)(border - line->text));
    }
    if (!strstr(bar, " memory") && !strstr(bar, " OOMs:"))
        return false;
    const char *label = strstr(bar, TITLE);
    if (!label && !reader->source->log.readings.count)
        return false;
    struct speaker speaker = speaker_of(line->text, (size_t)(bar - line->text));
    struct reading *table = table_of(reader, &speaker);
    csv_split(&reader->row, bar + 1, '|');
    for (size_t i = 0; i < reader->row.cells.count; i++) {
        int64_t device = number_after(csv_cell(&reader->row, i), TITLE);
        if (known(device)) {
            start_table(reader, &speaker, device);
            table = VEC_LAST(&reader->source->log.readings);
        } else if (table) {
            read_cell(reader, table, i);
        }
    }
    return label && !strstr(bar, "NVIDIA-SMI");
}

static int close_reader(void *state, struct error *err)
{
    struct summary_reader *reader = state;
    struct log *log = &reader->source->log;
    size_t tables = log->readings.count;

    log->readings.count = 0;
    for (size_t i = 0; i < tables; i++)
        if (known(log->readings.items[i].allocated_bytes))
            log->readings.items[log->readings.count++] = log->readings.items[i];
    reader->source->damaged_records += (int64_t)(tables - log->readings.count);
    if (tables > log->readings.count)
        source_add_note(reader->source, "skipped a memory summary without its rows");
    if (log->readings.count)
        source_add_kind(reader->source, "memory-summary");
    text_release(&reader->above);
    csv_release(&reader->row);
    free(reader);
    if (tables && !log->readings.count)
        return error_not_recording(
            err, "its memory_summary() table ends before the allocated memory; paste all of it");
    return 0;
}

const struct line_reader memory_summary_line_reader = {open_reader, take, close_reader, NULL};
