#include "import/smi/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/smi/figures.h"
#include "import/smi/repeats.h"

/* Further down, only nvidia-smi's own headers are looked for, which keeps long logs quick. */
enum { TOP_LINES = 100 };

struct tally {
    int64_t count, first_line;
};

struct smi_table {
    struct source *source;
    bool in_folder;
    struct smi_layout layout; /* without columns until a header is met */
    bool assumed;             /* the columns come from the user or a command, not from a header */
    struct smi_cells cells;
    struct smi_repeats repeats;
    bool may_repeat; /* `repeats` knows the present columns */
    struct smi_rows rows;
    size_t assumed_rows; /* how many of the first rows were read that way */
    int64_t block, last_row_line, last_index;
    int64_t repeated_line; /* the last that `repeats` read, which then has its time */
    uint64_t header_key;
    const char *named_kind;
    /* Lines after a header that are not rows: those with a size, and the rest. */
    struct tally broken, strays;
    int64_t top_lines, headerless_lines;
    bool failed, complained; /* either way, `error` says why */
    struct error error;
};

static bool has_columns(const struct smi_table *table)
{
    return table->layout.columns.count && !table->layout.columns.lack;
}

struct smi_table *smi_table_open(struct source *source, const struct import_options *options)
{
    struct smi_table *table = xcalloc(1, sizeof *table);
    struct smi_columns *columns = &table->layout.columns;

    table->source = source;
    table->in_folder = options->in_folder;
    if (!options->smi_columns)
        return table;
    table->assumed = true;
    if (!(smi_columns_from_command(options->smi_columns, &table->cells.row, columns) ||
          smi_columns_from_csv(options->smi_columns, &table->cells.row, columns)) ||
        columns->lack)
        table->failed = error_misuse(&table->error,
                                     "--smi-columns='%s' names neither memory.used nor pid and "
                                     "used_memory; give the fields that nvidia-smi was asked for",
                                     options->smi_columns);
    return table;
}

/* A trainer's own metrics and a host's RAM are logged under much the same words. */
static bool is_about_gpus(const char *header)
{
    return (strcasestr(header, "gpu") || strcasestr(header, "vram") || strstr(header, "MiB")) &&
           strcasestr(header, "used") && !strcasestr(header, "loss") &&
           !strcasestr(header, "step") && !strcasestr(header, "alloc");
}

static bool find_header(struct smi_table *table, const struct line *line,
                        struct smi_columns *columns, bool *assumed)
{
    struct csv_row *scratch = &table->cells.row;
    const char *text = line->text + strspn(line->text, " ");
    bool likely = line->number <= TOP_LINES || line->number == table->last_row_line + 1;

    if ((likely || *text == '#') && smi_columns_from_monitor(text, scratch, columns))
        return *text == '#' || !columns->lack;
    if (!likely && !strstr(text, "memory.used") && !strstr(text, "used_gpu_memory"))
        return false;
    if (strstr(text, "--query-")) {
        *assumed = true;
        return !table->assumed && smi_columns_from_command(text, scratch, columns);
    }
    return smi_columns_from_csv(text, scratch, columns) &&
           !(columns->own_words && table->in_folder && !is_about_gpus(text));
}

static bool take_header(struct smi_table *table, const struct line *line)
{
    struct smi_columns columns;
    bool assumed = false;

    if (!find_header(table, line, &columns, &assumed))
        return false;
    uint64_t key = smi_columns_key(&columns);
    if (key != table->header_key)
        smi_rows_change_columns(&table->rows, table->source);
    table->header_key = key;
    table->may_repeat = key == table->repeats.columns_key;
    table->layout = (struct smi_layout){.columns = columns};
    table->assumed = assumed;
    table->block++;
    if (!table->failed && !assumed) {
        table->complained = columns.lack != NULL;
        if (columns.lack)
            error_describe(&table->error, ERROR_NOT_RECORDING, "%s", columns.lack);
    }
    return true;
}

/* Keeps the cause of the first failed row, for a file that turns out to have no good one. */
static void complain(struct smi_table *table, const struct line *line, enum smi_verdict verdict)
{
    const struct smi_cells *cells = &table->cells;
    bool ambiguous = verdict == SMI_AMBIGUOUS;

    if (table->failed || (!ambiguous && (table->complained || table->rows.count)))
        return;
    error_describe(&table->error, ambiguous ? ERROR_FAILURE : ERROR_NOT_RECORDING,
                   "line %" PRId64 ": '%.60s' %s; %s", line->number,
                   cells->culprit ? cells->culprit : line->text, cells->problem,
                   ambiguous        ? "save the numbers without thousands separators"
                   : table->assumed ? "--smi-columns must name every column, in order"
                                    : "the header must name every column, in order");
    table->complained = true;
    table->failed = ambiguous;
}

static void keep_row(struct smi_table *table, struct smi_row *row, const struct written_time *date)
{
    const struct smi_columns *columns = &table->layout.columns;

    row->block = table->block;
    if (row->time.form == TIME_ABSENT) {
        row->time = *date;
        row->borrowed_time = true;
    } else if (!table->rows.first_time || !table->rows.count) {
        table->rows.first_time =
            intern_string(&table->source->log.strings, text_string(&table->cells.time));
    }
    if (row->maybe_cut)
        source_add_note(table->source, "a figure without a unit or a line end was taken as whole");
    table->assumed_rows += table->assumed && table->assumed_rows == table->rows.count;
    smi_rows_add(&table->rows, row, table->source);
    table->last_index = row->index;
    table->last_row_line = row->line;
    if (table->named_kind != columns->kind) {
        source_add_kind(table->source, table->named_kind = columns->kind);
        if (columns->own_words && !table->assumed)
            source_add_note(table->source, "column %d is taken for nvidia-smi's used memory, in %s",
                            columns->at[SMI_USED] + 1,
                            unit_for(columns->unit_bytes[SMI_USED])->name);
    }
}

/* echo "$(date),$(nvidia-smi ...)" puts the time on the first of a poll's rows only. */
static bool read_unstamped(struct smi_table *table, const struct line *line, struct smi_row *row)
{
    const struct smi_columns *columns = &table->layout.columns;
    struct text text = {0};

    if (columns->at[SMI_TIME] != 0 || columns->at[SMI_INDEX] != 1 || !line->ended ||
        !table->rows.count || line->number != table->last_row_line + 1)
        return false;
    const struct text *time = table->repeated_line == table->last_row_line
                                  ? &table->repeats.time_text
                                  : &table->cells.time;
    text_printf(&text, "%s%c%s", text_string(time), columns->separator, line->text);
    struct line stamped = {text.bytes, text.length, line->number, true, false};
    bool read = smi_cells_read(&table->cells, &table->layout, &stamped, &table->source->log, row) ==
                    SMI_ROW &&
                row->index == known_sum(table->last_index, 1);
    text_release(&text);
    return read;
}

bool smi_table_take(struct smi_table *table, const struct line *line,
                    const struct written_time *date)
{
    if (has_columns(table)) {
        struct smi_row row = {0};
        if (table->assumed && !table->rows.count)
            table->layout.columns.separator = csv_separator(line->text);
        enum smi_verdict verdict =
            smi_cells_read(&table->cells, &table->layout, line, &table->source->log, &row);
        if (verdict == SMI_ROW)
            smi_repeats_learn(&table->repeats, &table->layout, line, &row);
        table->may_repeat = verdict == SMI_ROW ||
                            (table->may_repeat &&
                             smi_columns_key(&table->layout.columns) == table->repeats.columns_key);
        if (verdict == SMI_UNITS)
            return true;
        if (verdict == SMI_ROW || (verdict == SMI_NOT_A_ROW && read_unstamped(table, line, &row))) {
            keep_row(table, &row, date);
            return true;
        }
        if (strpbrk(line->text, "0123456789") && line->text[0] != '#')
            complain(table, line, verdict);
    }
    return take_header(table, line);
}

bool smi_table_take_repeat(struct smi_table *table, const struct line *line,
                           const struct written_time *date)
{
    struct smi_row row;

    if (!table->may_repeat || !smi_repeats_read(&table->repeats, &table->layout, line, &row))
        return false;
    table->repeated_line = line->number;
    keep_row(table, &row, date);
    return true;
}

void smi_table_dated(struct smi_table *table, const char *date)
{
    table->block++;
    if (!table->rows.first_time)
        table->rows.first_time = intern_string(&table->source->log.strings, date);
}

/* Whether a line could come from --format=csv,noheader: it has a size with its unit, or starts
 * with a time or a number and ends with a number. */
static bool looks_headerless(struct csv_row *row, const char *text)
{
    struct csv_number number;

    csv_split(row, text, csv_separator(text));
    VEC_EACH (char *const, cell, &row->cells)
        if (ends_with(*cell, " MiB") && known(smi_size(*cell)))
            return true;
    return (row->cells.count == 1 || strstr(text, ", ")) &&
           timestamp_parse(csv_cell(row, 0)).form != TIME_UNREADABLE &&
           csv_number(csv_cell(row, row->cells.count - 1), &number) && !*number.rest;
}

/* What a wrapper prints between polls: a command, as `set -x`, a prompt or a batch file echoes it;
 * or a date without a time, as `date /T` gives. */
static bool is_echo(const char *text)
{
    char dated[64];
    const char *prompt = strpbrk(text, ">$#");

    if (starts_with(text, "+ ") || starts_with(text, "++ ") || starts_with(text, "nvidia-smi -") ||
        (prompt && !memchr(text, ',', (size_t)(prompt - text)) &&
         (*prompt == '>' ? memchr(text, '\\', (size_t)(prompt - text)) != NULL : prompt[1] == ' ')))
        return true;
    int length = snprintf(dated, sizeof dated, "%s 00:00", text);
    enum time_form form =
        length < (int)sizeof dated ? timestamp_parse(dated).form : TIME_UNREADABLE;
    return form == TIME_DATED || form == TIME_YEAR_LAST;
}

void smi_table_passed_over(struct smi_table *table, const struct line *line)
{
    const char *text = line->text + strspn(line->text, " ");

    if (*text == '#') /* a comment, or the units of dmon and pmon */
        return;
    if (has_columns(table)) {
        const char *unit = strstr(text, " MiB");
        bool in_table = unit && (!unit[4] || unit[4] == table->layout.columns.separator);
        struct tally *tally = in_table || !line->ended ? &table->broken : &table->strays;
        if ((in_table || !is_echo(text)) && !tally->count++)
            tally->first_line = line->number;
    } else if (line->number <= TOP_LINES) {
        table->top_lines++;
        table->headerless_lines += looks_headerless(&table->cells.row, text);
    }
}

static int explain_absence(struct smi_table *table, struct error *err)
{
    if (table->complained) {
        *err = table->error;
        return -1;
    }
    if (has_columns(table) && !table->assumed)
        return error_not_recording(err, "nvidia-smi's header has no rows under it; %s",
                                   table->layout.columns.at[SMI_PID] == SMI_NO_COLUMN
                                       ? "log with '>', as '-f' loses its rows when it is killed"
                                       : "no process was visible on a GPU while it ran");
    if (table->headerless_lines * 2 > table->top_lines)
        return error_not_recording(
            err, "rows without a header; if nvidia-smi wrote them, name the fields that it was "
                 "asked for, as in --smi-columns=timestamp,memory.used,memory.total");
    return 0;
}

static void count_damage(struct source *source, const struct tally *tally, const char *what)
{
    source->damaged_records += tally->count;
    if (tally->count)
        source_add_note(source, "skipped %s, first at line %" PRId64, what, tally->first_line);
}

static int finish(struct smi_table *table, struct error *err)
{
    int64_t rows = (int64_t)table->rows.count;
    /* Where other lines outnumber the rows, they are a job's output and not damage. */
    bool mixed = table->strays.count > rows;

    if (table->failed) {
        *err = table->error;
        return -1;
    }
    /* --smi-columns reaches every file of a folder, and stray lines of any log may fit it. */
    if (!rows || (mixed && !table->rows.has_begun && table->in_folder &&
                  table->assumed_rows == (size_t)rows))
        return explain_absence(table, err);
    count_damage(table->source, &table->broken, "cut or broken rows");
    if (!mixed)
        count_damage(table->source, &table->strays, "lines that are not rows");
    return smi_rows_finish(&table->rows, table->source, err);
}

int smi_table_close(struct smi_table *table, struct error *err)
{
    int rc = finish(table, err);

    smi_cells_release(&table->cells);
    smi_repeats_release(&table->repeats);
    smi_rows_release(&table->rows);
    free(table);
    return rc;
}
