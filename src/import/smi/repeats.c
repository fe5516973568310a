#include "import/smi/repeats.h"

#include <string.h>

#include "base/hash.h"

enum {
    MAX_PATTERNS = 4096,   /* the processes of a busy host; past that, all are learnt anew */
    MAX_DIGITS = 7,        /* so that any figure in MiB is below MAX_SIZE_BYTES */
    MAX_UNREAD_BYTES = 40, /* a longer cell may hide a message that another reader wants */
};

/* What is new in a line. */
struct scan {
    uint64_t key;
    int64_t figures[SMI_FIELDS];
    unsigned figured; /* a bit for each field that has one */
    const char *time, *time_end;
    size_t last_cell_length;
};

uint64_t smi_columns_key(const struct smi_columns *columns)
{
    uint64_t key = hash_mix(columns->count, (unsigned char)columns->separator);

    key = hash_bytes(key, columns->at, sizeof columns->at);
    return hash_bytes(key, columns->unit_bytes, sizeof columns->unit_bytes);
}

/* Takes the number off the start of a cell, and returns the rest; NULL unless that is a unit. */
static const char *scan_figure(const struct smi_columns *columns, int field, const char *cell,
                               const char *end, struct scan *scan)
{
    const char *rest = cell;
    int64_t value = 0;

    for (; rest < end && *rest >= '0' && *rest <= '9' && rest - cell < MAX_DIGITS; rest++)
        value = value * 10 + (*rest - '0');
    if (rest == cell)
        return cell;
    if (field == SMI_UTILIZATION) {
        if (value > 100 || (rest < end && (end - rest != 2 || rest[1] != '%')))
            return NULL;
    } else if (end - rest == 4 && memcmp(rest, " MiB", 4) == 0) {
        value *= MIB;
    } else if (rest == end && columns->unit_bytes[field] <= MIB) {
        value *= columns->unit_bytes[field];
    } else {
        return NULL;
    }
    scan->figures[field] = value;
    scan->figured |= 1U << field;
    return rest;
}

static bool scan_line(const struct smi_repeats *repeats, const struct smi_columns *columns,
                      const struct line *line, struct scan *scan)
{
    const char *cell = line->text, *line_end = line->text + line->length, *end = NULL;

    scan->key = repeats->columns_key;
    scan->figured = 0;
    scan->time = scan->time_end = NULL;
    for (size_t column = 0; column < columns->count; column++, cell = end + 1) {
        if (end == line_end)
            return false;
        while (*cell == ' ')
            cell++;
        end = memchr(cell, columns->separator, (size_t)(line_end - cell));
        end = end ? end : line_end;
        scan->last_cell_length = (size_t)(end - cell);
        int field = repeats->fields[column];
        if (field == SMI_FIELDS) {
            if (end - cell > MAX_UNREAD_BYTES)
                return false;
        } else if (field == SMI_DATE || field == SMI_TIME) {
            scan->time = scan->time ? scan->time : cell;
            scan->time_end = end;
        } else {
            if ((field < SMI_SIZE_FIELDS || field == SMI_UTILIZATION) &&
                !(cell = scan_figure(columns, field, cell, end, scan)))
                return false;
            scan->key = hash_bytes(scan->key, cell, (size_t)(end - cell));
        }
    }
    scan->key = hash_mix(scan->key, scan->figured);
    while (end && end < line_end && *end == ' ')
        end++;
    return end == line_end;
}

/* Puts what is new into a copy of the pattern. False if cells.c might judge it. */
static bool apply(struct smi_repeats *repeats, const struct scan *scan, struct smi_row *row)
{
    for (int field = 0; field < SMI_SIZE_FIELDS; field++)
        if (scan->figured & 1U << field)
            row->bytes[field] = scan->figures[field];
    if (scan->figured & 1U << SMI_UTILIZATION)
        row->utilization_percent = scan->figures[SMI_UTILIZATION];
    if (known(row->bytes[SMI_TOTAL]) && row->bytes[SMI_USED] > row->bytes[SMI_TOTAL])
        return false;
    if (!scan->time)
        return row->time.form == TIME_ABSENT;
    struct text *text = &repeats->time_text;
    size_t length = (size_t)(scan->time_end - scan->time);
    if (!text->bytes || length != text->length || memcmp(text->bytes, scan->time, length) != 0) {
        text_clear(text);
        text_append(text, scan->time, length);
        repeats->time = timestamp_parse(text_string(text));
    }
    bool is_alike = repeats->time.form == row->time.form && row->time.form != TIME_UNREADABLE;
    row->time = repeats->time;
    return is_alike;
}

void smi_repeats_learn(struct smi_repeats *repeats, const struct smi_layout *layout,
                       const struct line *line, const struct smi_row *row)
{
    const struct smi_columns *columns = &layout->columns;
    struct smi_pattern pattern = {.row = *row};
    struct scan scan;

    repeats->columns_key = smi_columns_key(columns);
    if (columns->count > SMI_REPEATS_MAX_COLUMNS)
        return;
    memset(repeats->fields, SMI_FIELDS, sizeof repeats->fields);
    for (int field = 0; field < SMI_FIELDS; field++)
        if (columns->at[field] != SMI_NO_COLUMN)
            repeats->fields[columns->at[field]] = (unsigned char)field;
    if (!scan_line(repeats, columns, line, &scan) || !apply(repeats, &scan, &pattern.row) ||
        memcmp(&pattern.row.time.stamp, &row->time.stamp, sizeof row->time.stamp) != 0 ||
        memcmp(pattern.row.bytes, row->bytes, sizeof row->bytes) != 0 ||
        pattern.row.utilization_percent != row->utilization_percent ||
        map_find(&repeats->places, scan.key))
        return;
    if (repeats->patterns.count == MAX_PATTERNS) {
        repeats->patterns.count = 0;
        map_release(&repeats->places);
    }
    memcpy(pattern.shapes, layout->shapes, sizeof pattern.shapes);
    map_at(&repeats->places, scan.key, (int64_t)repeats->patterns.count);
    VEC_PUSH(&repeats->patterns, pattern);
}

bool smi_repeats_read(struct smi_repeats *repeats, struct smi_layout *layout,
                      const struct line *line, struct smi_row *row)
{
    struct scan scan;
    const int64_t *place = line->ended && layout->columns.count <= SMI_REPEATS_MAX_COLUMNS &&
                                   scan_line(repeats, &layout->columns, line, &scan)
                               ? map_find(&repeats->places, scan.key)
                               : NULL;

    if (!place)
        return false;
    const struct smi_pattern *pattern = &repeats->patterns.items[*place];
    *row = pattern->row;
    if (!apply(repeats, &scan, row))
        return false;
    row->line = line->number;
    memcpy(layout->shapes, pattern->shapes, sizeof layout->shapes);
    memcpy(layout->last_bytes, row->bytes, sizeof layout->last_bytes);
    layout->last_cell_length = scan.last_cell_length;
    return true;
}

void smi_repeats_release(struct smi_repeats *repeats)
{
    map_release(&repeats->places);
    VEC_RELEASE(&repeats->patterns);
    text_release(&repeats->time_text);
}
