/* Any text: cleans each line of what terminals and careless writers leave in it, and offers it to
 * the line readers. */
#include "import/line_reader.h"
#include "import/smi/formats.h"

#include <string.h>

#include "base/text.h"
#include "import/line_cleaning.h"
#include "import/text_screen.h"
#include "import/watch.h"

static const struct line_reader *const readers[] = {
#define FILE_FORMAT(name)
#define LINE_FORMAT(name) &name##_line_reader,
#include "import/formats.def"
};

enum { MOST_BLANKS = 3 };

struct dispatch {
    void *states[COUNT_OF(readers)];
    bool taken; /* any line, so far */
    size_t last_taker;
};

static void offer(struct dispatch *dispatch, struct line line)
{
    const struct line_reader *last = readers[dispatch->last_taker];

    if (last->take_familiar && last->take_familiar(dispatch->states[dispatch->last_taker], &line))
        return;
    line_clean(&line);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (readers[i]->take(dispatch->states[i], &line)) {
            dispatch->taken = true;
            dispatch->last_taker = i;
            return;
        }
    }
}

/* A log in JSON, such as Docker's, and a traceback in a Python string have their line ends spelt
 * out. */
static void offer_unescaped(struct dispatch *dispatch, struct line line)
{
    static const char docker[] = "{\"log\":\"";
    char *to = line.text;

    for (const char *from = to + (starts_with(to, docker) ? strlen(docker) : 0); *from; from++) {
        if (*from == '\\' && from[1] == 'n') {
            from++;
            *to = '\0';
            offer(dispatch,
                  (struct line){line.text, (size_t)(to - line.text), line.number, .ended = true});
            to = line.text;
        } else {
            bool is_escape = *from == '\\' && from[1] && strchr("\\\"'t", from[1]);
            from += is_escape;
            *to++ = (char)(is_escape && *from == 't' ? '\t' : *from);
        }
    }
    *to = '\0';
    line.length = (size_t)(to - line.text);
    /* What follows the closing quote is no line of the log. */
    if (*line.text != '"')
        offer(dispatch, line);
}

/* A run of NULs stands for lost text, so what precedes it is a cut line and what follows another.
 * A lone NUL is padding. */
static void offer_pieces(struct dispatch *dispatch, struct line line)
{
    char *end = line.text + line.length;

    line.ended &= !line.overlong;
    for (char *gap = line.text; (gap += strlen(gap)) < end;) {
        if (gap[1] || gap + 1 == end) {
            *gap = ' ';
            continue;
        }
        offer(dispatch, (struct line){.text = line.text,
                                      .length = (size_t)(gap - line.text),
                                      .number = line.number});
        while (gap < end && !*gap)
            gap++;
        line.text = gap;
    }
    line.length = (size_t)(end - line.text);
    if (memchr(line.text, '\\', line.length) &&
        strstr(line.text, starts_with(line.text, "{\"") ? "\\n" : "\\n  File "))
        offer_unescaped(dispatch, line);
    else
        offer(dispatch, line);
}

/* Passes the hole that truncating a log under its writer leaves, which may outgrow any line. */
static void skip_hole(struct stream *stream, int64_t last_offset)
{
    while (stream_fill(stream, 1) && !*stream->cursor && stream_offset(stream) <= last_offset)
        while (stream->cursor < stream->limit && !*stream->cursor)
            stream->cursor++;
}

/* A quoted cell of a CSV may hold line ends. If `line` stops within one, it becomes the whole row,
 * which is kept in `row`. */
static void join_quoted(struct stream *stream, struct line *line, struct text *row)
{
    enum { MOST_CELL_BYTES = 1024, MOST_CELLS = 16 };

    for (int cells = 0; cells < MOST_CELLS; cells++) {
        const char *last = NULL;
        bool is_open = false;
        for (const char *quote = line->text; (quote = strchr(quote, '"')); last = quote++)
            is_open = !is_open;
        if (!is_open || last == line->text || !strchr(",;\t", last[-1]))
            return;
        size_t length =
            (size_t)smaller((int64_t)stream_fill(stream, MOST_CELL_BYTES + 1), MOST_CELL_BYTES);
        const char *closing = memchr(stream->cursor, '"', length);
        if (!closing || !strchr(",;\t\r\n", closing[1]))
            return;
        int64_t end = stream_offset(stream) + (closing - (const char *)stream->cursor);
        if (!cells) {
            text_clear(row);
            text_puts(row, line->text);
        }
        for (struct line next; stream_offset(stream) <= end && stream_line(stream, &next);
             line->ended = next.ended)
            text_printf(row, "\n%s", next.text);
        line->text = row->bytes;
        line->length = row->length;
    }
}

/* A reader's failure stands. Its complaint of missing data stands if the file has none at all. */
static int close_readers(struct dispatch *dispatch, const struct source *source, struct error *err)
{
    bool failed = false, complained = false;

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        struct error own;
        if (readers[i]->close(dispatch->states[i], &own) == 0 || failed)
            continue;
        failed = own.kind != ERROR_NOT_RECORDING;
        if (failed || !complained)
            *err = own;
        complained = true;
    }
    if (!failed && log_has_memory_data(&source->log))
        return 0;
    if (complained)
        return -1;
    return error_not_recording(
        err, "no GPU memory data in this text; give a PyTorch snapshot, an out-of-memory message "
             "or nvidia-smi's output, or record a job with 'gpumem-analyze record'");
}

/* Offers the lines to the readers. Gives up if none takes one of the first `patience_bytes`. */
static int read_lines(struct stream *stream, const struct import_options *options,
                      int64_t patience_bytes, struct source *source, struct error *err)
{
    struct dispatch dispatch = {0};
    struct watch *watch = stream_fill(stream, 1) && watch_recognises((const char *)stream->cursor)
                              ? watch_new()
                              : NULL;
    struct text row = {0};
    struct line line;
    int blanks = 0;
    bool gave_up = false;

    for (size_t i = 0; i < COUNT_OF(readers); i++)
        dispatch.states[i] = readers[i]->open(source, options);
    while (!gave_up) {
        skip_hole(stream, dispatch.taken ? INT64_MAX : patience_bytes);
        gave_up = !dispatch.taken && stream_offset(stream) > patience_bytes;
        if (gave_up || !(watch ? watch_line(watch, stream, &line) : stream_line(stream, &line)))
            break;
        /* No reader tells a few empty lines from many. */
        if ((blanks = line.length ? 0 : blanks + (blanks <= MOST_BLANKS)) > MOST_BLANKS)
            continue;
        if (!watch)
            join_quoted(stream, &line, &row);
        if (line.overlong)
            source_add_note(source, "lines are read up to %s", SIZE_TEXT(STREAM_MAX_LINE_BYTES));
        offer_pieces(&dispatch, line);
    }
    free(watch);
    text_release(&row);
    int rc = close_readers(&dispatch, source, err);
    if (rc < 0 && gave_up && err->kind == ERROR_NOT_RECORDING)
        return error_not_recording(
            err, "no GPU memory data in its first %s; name the file itself to have all of it read",
            SIZE_TEXT(patience_bytes));
    return rc;
}

static int read_text(struct stream *stream, const struct import_options *options,
                     struct recording *out, struct error *err)
{
    int64_t patience_bytes = INT64_MAX;

    if (options->in_folder &&
        text_screen(out->source.file, (const char *)stream->cursor,
                    (size_t)(stream->limit - stream->cursor), &patience_bytes, err) < 0)
        return -1;
    return read_lines(stream, options, patience_bytes, &out->source, err);
}

/* nvidia-smi's XML is not screened as other text is, whatever its name or its lines' length. */
static int read_xml(struct stream *stream, const struct import_options *options,
                    struct recording *out, struct error *err)
{
    return read_lines(stream, options, INT64_MAX, &out->source, err);
}

const struct importer smi_xml_importer = {smi_xml_is_whole_file, read_xml};
const struct importer text_log_importer = {text_screen_is_text, read_text};
