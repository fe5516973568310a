/* What `watch nvidia-smi > file` leaves: one screen, and then only the characters that changed.
 * They are played on a screen here, as ncurses draws for an xterm, screen or the Linux console. */
#include "import/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"
#include "import/pattern.h"

enum { ROWS = 200, COLUMNS = 400, TAB = 8 };

struct watch {
    char cells[ROWS][COLUMNS]; /* NUL where nothing stands */
    int row, column, rows_used;
    int top, bottom; /* the rows that scroll */
    char last;       /* the character drawn last */
    int drawn_at;    /* its place, in reading order; -1 if this refresh has drawn nothing yet */
    int next_row;    /* to hand over; -1 while the screen is being drawn */
    int64_t lines;
    char line[COLUMNS + 1];
};

bool watch_recognises(const char *head)
{
    char start[64];
    struct match match;

    /* ncurses begins by letting the whole screen scroll. */
    snprintf(start, sizeof start, "%s", head);
    return *start == '\033' && pattern_find(start, "\033[1;{n}r", false, &match);
}

struct watch *watch_new(void)
{
    struct watch *watch = xcalloc(1, sizeof *watch);

    watch->bottom = ROWS - 1;
    watch->drawn_at = watch->next_row = -1;
    return watch;
}

static int within(int64_t value, int count)
{
    return (int)larger(0, smaller(value, count - 1));
}

/* Moves `length` bytes toward their end, or for a negative distance their start. */
static void shift(char *bytes, int length, int distance)
{
    size_t gap = (size_t)smaller(abs(distance), length), kept = (size_t)length - gap;

    memmove(bytes + (distance > 0 ? gap : 0), bytes + (distance > 0 ? 0 : gap), kept);
    memset(bytes + (distance > 0 ? 0 : kept), 0, gap);
}

static void scroll(struct watch *watch, int top, int rows)
{
    if (top <= watch->bottom)
        shift((char *)&watch->cells + (size_t)top * COLUMNS, (watch->bottom + 1 - top) * COLUMNS,
              rows * COLUMNS);
    watch->rows_used = within(watch->rows_used + larger(rows, 0), ROWS + 1);
}

static void draw(struct watch *watch, char c)
{
    watch->cells[watch->row][watch->column] = watch->last = c;
    watch->drawn_at = watch->row * COLUMNS + watch->column;
    watch->rows_used = (int)larger(watch->rows_used, watch->row + 1);
    watch->column = within(watch->column + 1, COLUMNS);
}

/* Obeys the control sequence at `text`, which is past its ESC [, and returns its end. */
static const char *obey(struct watch *watch, const char *text)
{
    char *end, *cell = &watch->cells[watch->row][watch->column];
    size_t length = strspn(text, "0123456789;?");
    int first = within(strtol(text, &end, 10), COLUMNS), count = first ? first : 1;
    int second = *end == ';' ? within(strtol(end + 1, NULL, 10), COLUMNS) : 0;
    int rest = COLUMNS - watch->column, place = watch->row * COLUMNS + watch->column;
    char command = text[length];

    if (command == 'H' || command == 'd' || command == 'A' || command == 'B')
        watch->row = within(command == 'A'   ? watch->row - count
                            : command == 'B' ? watch->row + count
                                             : count - 1,
                            ROWS);
    if (command == 'H' || command == 'G' || command == 'C' || command == 'D')
        watch->column = within(command == 'C'   ? watch->column + count
                               : command == 'D' ? watch->column - count
                                                : (command == 'H' ? second : first) - 1,
                               COLUMNS);
    for (int i = 0; command == 'b' && i < count; i++)
        draw(watch, watch->last);
    if (command == 'X' || command == 'K')
        memset(command == 'K' && first ? watch->cells[watch->row] : cell, 0,
               (size_t)(command == 'X' ? smaller(count, rest)
                        : first        ? watch->column + 1
                                       : rest));
    if (command == 'J')
        memset((char *)&watch->cells + (first ? 0 : place), 0,
               sizeof watch->cells - (size_t)(first ? 0 : place));
    if (command == 'P' || command == '@')
        shift(cell, rest, command == 'P' ? -count : count);
    if (command && strchr("LMST", command))
        scroll(watch, command <= 'M' ? watch->row : watch->top,
               command == 'L' || command == 'T' ? count : -count);
    if (command == 'r') {
        watch->top = within(count - 1, ROWS);
        watch->bottom = within(second ? second - 1 : ROWS, ROWS);
    }
    return text + length + (command != '\0');
}

/* Plays the input up to the end of a refresh, which draws in reading order. False if it drew
 * nothing. */
static bool refresh(struct watch *watch, struct stream *stream)
{
    enum { LONGEST_SEQUENCE = 32 };

    watch->drawn_at = -1;
    for (int row = 0; stream_fill(stream, LONGEST_SEQUENCE);) {
        const char *text = (const char *)stream->cursor;
        if (watch->drawn_at >= 0 &&
            (watch->row < row ||
             (*text >= ' ' && watch->row * COLUMNS + watch->column < watch->drawn_at)))
            break;
        row = watch->row;
        stream->cursor++;
        if (*text == '\033' && text[1] == '[')
            stream->cursor = (const unsigned char *)obey(watch, text + 2);
        else if (*text == '\033' && text[1]) {
            if (text[1] == 'M' && watch->row == watch->top)
                scroll(watch, watch->top, 1);
            else if (text[1] == 'M')
                watch->row = within(watch->row - 1, ROWS);
            stream->cursor += 1 + (strchr("()", text[1]) && text[2]);
        } else if (*text == '\n' && watch->row == watch->bottom)
            scroll(watch, watch->top, -1);
        else if (*text == '\n')
            watch->row = within(watch->row + 1, ROWS);
        else if (*text == '\r' || *text == '\b' || *text == '\t')
            watch->column = within(*text == '\r'   ? 0
                                   : *text == '\b' ? watch->column - 1
                                                   : round_up(watch->column + 1, TAB),
                                   COLUMNS);
        else if ((unsigned char)*text >= ' ' && (*text & 0xc0) != 0x80)
            draw(watch, (char)(*text & 0x80 ? '?' : *text));
    }
    return watch->drawn_at >= 0;
}

bool watch_line(struct watch *watch, struct stream *stream, struct line *line)
{
    size_t length = 0;

    if (watch->next_row < 0 || watch->next_row == watch->rows_used) {
        if (!refresh(watch, stream))
            return false;
        watch->next_row = 0;
    }
    const char *cells = watch->cells[watch->next_row++];
    for (size_t at = 0; at < COLUMNS; at++) {
        watch->line[at] = (char)(cells[at] ? cells[at] : ' ');
        length = watch->line[at] == ' ' ? length : at + 1;
    }
    watch->line[length] = '\0';
    *line = (struct line){watch->line, length, ++watch->lines, .ended = true};
    return true;
}
