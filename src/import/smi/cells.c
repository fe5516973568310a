#include "import/smi/cells.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "import/smi/figures.h"

/* The reading of one line. */
struct attempt {
    struct smi_cells *cells;
    const struct smi_columns *columns;
    enum smi_shape shapes[SMI_FIELDS];
    const char *texts[SMI_FIELDS]; /* NULL where there is no value */
    bool ambiguous;
};

static bool refuse(struct attempt *attempt, const char *culprit, const char *problem)
{
    attempt->cells->culprit = culprit;
    attempt->cells->problem = problem;
    return false;
}

/* date -Ins and Python's logging put a comma before the fraction of a second. */
static void rejoin_time(struct csv_row *row, size_t column)
{
    char **cells = row->cells.items + column;
    size_t length = strlen(cells[0]), digits = strspn(cells[1], "0123456789");

    if (length < 3 || cells[0][length - 3] != ':' || cells[0] + length + 1 != cells[1] || !digits ||
        digits % 3)
        return;
    cells[0][length] = '.';
    memmove(cells + 1, cells + 2, (--row->cells.count - column - 1) * sizeof *cells);
}

/* Whatever a header written by hand calls it, a first column of dates is the time. */
static void adopt_time(struct smi_columns *columns, const char *first_cell)
{
    for (int field = 0; field < SMI_FIELDS; field++)
        if (columns->at[field] == 0)
            return;
    if (columns->at[SMI_TIME] == SMI_NO_COLUMN && timestamp_parse(first_cell).form == TIME_DATED)
        columns->at[SMI_TIME] = 0;
}

/* nvidia-smi does not quote a process's name, so the cells that are too many are part of it; unless
 * one is a size or a time, as where two rows are glued together. */
static void rejoin_name(struct csv_row *row, const char *line, const struct smi_columns *columns)
{
    size_t column = (size_t)columns->at[SMI_PROCESS_NAME],
           extra = row->cells.count - columns->count;
    char **cells = row->cells.items + column;

    for (size_t i = 1; i <= extra; i++)
        if (strstr(cells[i], " MiB") || strstr(cells[i], "GPU-") ||
            (strchr(cells[i], ':') && timestamp_parse(cells[i]).form != TIME_UNREADABLE))
            return;
    /* The cells lie where they did in the line, so its own characters fill the gaps. */
    memcpy(cells[0], line + (cells[0] - row->copy.bytes), (size_t)(cells[extra] - cells[0]));
    row->cells.count = columns->count;
    memmove(cells + 1, cells + extra + 1, (columns->count - column - 1) * sizeof *cells);
}

static bool split(struct attempt *attempt, struct smi_layout *layout, const char *line)
{
    const struct smi_columns *columns = attempt->columns;
    struct csv_row *row = &attempt->cells->row;

    if (columns->separator != ' ')
        csv_split(row, line, columns->separator);
    else
        csv_split_words(row, line,
                        columns->at[SMI_PROCESS_NAME] == SMI_NO_COLUMN ? SIZE_MAX : columns->count);
    if (layout->shapes[SMI_USED] == SMI_EMPTY)
        adopt_time(&layout->columns, csv_cell(row, 0));
    if (row->cells.count > columns->count && columns->at[SMI_TIME] != SMI_NO_COLUMN)
        rejoin_time(row, (size_t)columns->at[SMI_TIME]);
    if (row->cells.count > columns->count && columns->at[SMI_PROCESS_NAME] != SMI_NO_COLUMN)
        rejoin_name(row, line, columns);
    size_t written = row->cells.count;
    if (columns->separator != ' ' && written < columns->count) { /* some may be empty */
        written = 1;
        for (const char *c = line; *c && written < columns->count; c++)
            written += *c == columns->separator;
    }
    if (written != columns->count)
        return refuse(attempt, NULL, "has another number of cells than there are column names");
    for (int field = 0; field < SMI_FIELDS; field++) {
        const char *cell = csv_cell(row, (size_t)columns->at[field]);
        bool missing = *cell && smi_is_missing(cell);
        attempt->texts[field] = *cell && !missing ? cell : NULL;
        attempt->shapes[field] = missing ? layout->shapes[field] : *cell ? SMI_BARE : SMI_EMPTY;
    }
    /* N/A makes a row only of a line that has more to say, unlike one of dashes for units. */
    if (!attempt->texts[SMI_USED] &&
        (!*csv_cell(row, (size_t)columns->at[SMI_USED]) || !*csv_cell(row, 0)))
        return refuse(attempt, NULL, "has no figure for the used memory");
    return true;
}

static bool read_units(const struct attempt *attempt, struct smi_columns *columns)
{
    for (int field = SMI_USED; field < SMI_SIZE_FIELDS; field++) {
        const char *cell = csv_cell(&attempt->cells->row, (size_t)columns->at[field]);
        cell += *cell == '[' || *cell == '(';
        int64_t unit_bytes = logged_unit_bytes(cell, strcspn(cell, "])"));
        if (unit_bytes)
            columns->unit_bytes[field] = unit_bytes;
        else if (field == SMI_USED)
            return false;
    }
    return true;
}

static bool read_size(struct attempt *attempt, int field, int64_t *bytes)
{
    const struct smi_columns *columns = attempt->columns;
    const char *text = attempt->texts[field];
    int64_t unit_bytes = columns->unit_bytes[field];
    struct csv_number number;

    *bytes = NO_VALUE;
    if (!text)
        return true;
    if (!csv_number(text, &number))
        return refuse(attempt, text, "is not a size");
    if (*number.rest) {
        unit_bytes = logged_unit_bytes(number.rest, strlen(number.rest));
        attempt->shapes[field] = SMI_MARKED;
    }
    char separator = (char)(columns->count > 1 ? columns->separator : 0);
    /* nvidia-smi prints whole MiB, so a comma groups its figures. Other programs print fractions,
     * which have a comma only where that does not separate the cells. */
    if (number.doubtful_mark == ',' && unit_bytes <= MIB &&
        (!columns->own_words || separator == ',')) {
        number.value *= 1000;
    } else if (number.doubtful_mark == ',' ||
               csv_point_may_group(&number, (double)unit_bytes, separator)) {
        attempt->ambiguous = true;
        return refuse(attempt, text, "may have a decimal mark or a thousands separator");
    }
    if (!unit_bytes || number.value * (double)unit_bytes > (double)MAX_SIZE_BYTES)
        return refuse(attempt, text, "is not a size that a GPU can have");
    *bytes = llround(number.value * (double)unit_bytes);
    return true;
}

static bool read_id(struct attempt *attempt, int field, int64_t *id)
{
    const char *text = attempt->texts[field];

    *id = text ? smi_id(text) : NO_VALUE;
    return !text || known(*id) || refuse(attempt, text, "is not an index or a pid");
}

static bool is_uuid(const char *text)
{
    return text && strlen(text) > 12 &&
           (strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0);
}

/* Columns called "gpu" or "gpu_id" hold whatever names a GPU. */
static void sort_gpu_names(struct attempt *attempt)
{
    const char **texts = attempt->texts;

    for (int field = SMI_INDEX; field <= SMI_GPU; field++) {
        const char *text = texts[field];
        if (!text || known(smi_id(text)))
            continue;
        int fits = is_uuid(text)             ? SMI_UUID
                   : smi_bus_id_length(text) ? SMI_BUS_ID
                   : field == SMI_GPU        ? SMI_GPU_NAME
                                             : field;
        texts[field] = NULL;
        if (!texts[fits] && !(fits == SMI_GPU_NAME && *text >= '0' && *text <= '9'))
            texts[fits] = text;
    }
    if (is_uuid(texts[SMI_UUID]))
        attempt->shapes[SMI_UUID] = SMI_MARKED;
    if (texts[SMI_BUS_ID] && smi_bus_id_length(texts[SMI_BUS_ID]))
        attempt->shapes[SMI_BUS_ID] = SMI_MARKED;
}

static bool read_figures(struct attempt *attempt, struct smi_row *row)
{
    for (int field = 0; field < SMI_SIZE_FIELDS; field++)
        if (!read_size(attempt, field, &row->bytes[field]))
            return false;
    if (known(row->bytes[SMI_TOTAL]) && row->bytes[SMI_USED] > row->bytes[SMI_TOTAL])
        return refuse(attempt, attempt->texts[SMI_USED], "is more than the GPU's total");
    sort_gpu_names(attempt);
    if (!read_id(attempt, SMI_INDEX, &row->index) || !read_id(attempt, SMI_PID, &row->pid) ||
        !read_id(attempt, SMI_GPU, &row->maybe_index))
        return false;
    if (row->index >= SMI_MAX_INDEX)
        return refuse(attempt, attempt->texts[SMI_INDEX], "is not the index of a GPU");
    row->of_process = attempt->columns->at[SMI_PID] != SMI_NO_COLUMN;
    if (row->of_process && !known(row->pid) && known(row->bytes[SMI_USED]))
        return refuse(attempt, NULL, "has no pid");
    const char *utilization = attempt->texts[SMI_UTILIZATION];
    row->utilization_percent = utilization ? smi_percent(utilization) : NO_VALUE;
    return true;
}

static bool keeps_shape(struct attempt *attempt, const struct smi_layout *layout)
{
    for (int field = 0; field <= SMI_BUS_ID; field++)
        if (attempt->shapes[field] < layout->shapes[field])
            return refuse(attempt, NULL, "lacks part of a cell");
    return true;
}

static bool has_any_unit(const struct attempt *attempt)
{
    for (int field = 0; field < SMI_SIZE_FIELDS; field++)
        if (attempt->shapes[field] == SMI_MARKED)
            return true;
    return attempt->texts[SMI_UTILIZATION] && strchr(attempt->texts[SMI_UTILIZATION], '%');
}

/* Without its line end, the last cell may have lost characters. A unit shows that it has not;
 * otherwise it must be as long as the one above it, and a size must not have plunged. */
static bool is_whole(struct attempt *attempt, const struct smi_layout *layout, struct smi_row *row)
{
    int last = (int)attempt->columns->count - 1;
    bool shorter = strlen(csv_cell(&attempt->cells->row, (size_t)last)) < layout->last_cell_length;

    for (int field = 0; field < SMI_FIELDS; field++) {
        if (attempt->columns->at[field] != last || field == SMI_PROCESS_NAME)
            continue;
        if (field == SMI_UTILIZATION) {
            if (shorter && !(attempt->texts[field] && strchr(attempt->texts[field], '%')))
                row->utilization_percent = NO_VALUE;
        } else if (field >= SMI_SIZE_FIELDS) {
            if (shorter)
                return refuse(attempt, NULL, "is cut short");
        } else if (attempt->shapes[field] != SMI_MARKED && known(row->bytes[field])) {
            if (shorter || has_any_unit(attempt) ||
                row->bytes[field] < layout->last_bytes[field] / 2)
                return refuse(attempt, NULL, "is cut short");
            row->maybe_cut = true;
        }
    }
    return true;
}

static struct written_time read_time(struct attempt *attempt)
{
    const char *date = attempt->texts[SMI_DATE], *time = attempt->texts[SMI_TIME];
    struct text *written = &attempt->cells->time;

    text_clear(written);
    if (!date && !time)
        return written_time_absent;
    text_puts(written, time ? time : date);
    struct written_time alone = timestamp_parse(written->bytes);
    if (!date || !time || alone.form == TIME_DATED)
        return alone;
    text_clear(written);
    text_printf(written, "%s %s", date, time);
    return timestamp_parse(written->bytes);
}

enum smi_verdict smi_cells_read(struct smi_cells *cells, struct smi_layout *layout,
                                const struct line *line, struct log *log, struct smi_row *row)
{
    struct attempt attempt = {.cells = cells, .columns = &layout->columns};
    bool fits = split(&attempt, layout, line->text);

    if (layout->shapes[SMI_USED] == SMI_EMPTY && read_units(&attempt, &layout->columns))
        return SMI_UNITS;
    if (!fits || !read_figures(&attempt, row) || !keeps_shape(&attempt, layout) ||
        (!line->ended && !is_whole(&attempt, layout, row)))
        return attempt.ambiguous ? SMI_AMBIGUOUS : SMI_NOT_A_ROW;
    row->line = line->number;
    row->time = read_time(&attempt);
    row->uuid = intern_string(&log->strings, attempt.texts[SMI_UUID]);
    row->bus_id = intern_string(&log->strings, attempt.texts[SMI_BUS_ID]);
    row->gpu_name = intern_string(&log->strings, attempt.texts[SMI_GPU_NAME]);
    row->host = intern_string(&log->strings, attempt.texts[SMI_HOST]);
    row->process_name = intern_string(&log->strings, attempt.texts[SMI_PROCESS_NAME]);
    row->process_type = intern_string(&log->strings, attempt.texts[SMI_PROCESS_TYPE]);
    if (attempt.texts[SMI_DRIVER])
        smi_set_property(log, "driver_version", attempt.texts[SMI_DRIVER]);
    memcpy(layout->shapes, attempt.shapes, sizeof layout->shapes);
    memcpy(layout->last_bytes, row->bytes, sizeof layout->last_bytes);
    layout->last_cell_length = strlen(csv_cell(&cells->row, layout->columns.count - 1));
    return SMI_ROW;
}

void smi_cells_release(struct smi_cells *cells)
{
    csv_release(&cells->row);
    text_release(&cells->time);
}
