/* The list of largest buffers that XLA prints under its message, in JAX and TensorFlow. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "import/line_reader.h"
#include "import/pattern.h"

enum { MOST_BUFFERS = 100 /* it lists 15 */, MOST_GAP_LINES = 12, MOST_TEXT_BYTES = 400 };

struct buffer_reader {
    struct log *log;
    int64_t last_line; /* of the list; 0 outside one */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct buffer_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->log = &source->log;
    return reader;
}

/* What follows `key` up to one of `ends`, interned; NULL if the line lacks it. */
static const char *value_of(struct log *log, const char *line, const char *key, const char *ends)
{
    const char *start = strstr(line, key);
    char value[MOST_TEXT_BYTES];

    if (!start)
        return NULL;
    start += strlen(key);
    snprintf(value, sizeof value, "%.*s", (int)strcspn(start, ends), start);
    return intern_string(&log->strings, value);
}

static void describe(struct log *log, struct oom_buffer *buffer, const char *line)
{
    const char *file = value_of(log, line, "source_file=\"", "\"");
    const char *number = value_of(log, line, "source_line=", " ");
    const char *shape = value_of(log, line, "hape: ", " {");
    struct text where = {0};

    buffer->shape = buffer->shape ? buffer->shape : shape;
    if (!buffer->operation)
        buffer->operation = value_of(log, line, "op_name=\"", "[\"");
    if (file && number) {
        text_printf(&where, "%s:%s", path_base(file), number);
        buffer->where = intern_string(&log->strings, where.bytes);
        text_release(&where);
    }
}

static bool take(void *state, struct line *line)
{
    struct buffer_reader *reader = state;
    struct log *log = reader->log;
    struct match match;

    if (!log->oom_messages.count)
        return false;
    /* A log and the exception each have the list, and only the last failure's is kept. */
    if (strstr(line->text, "Peak buffers:")) {
        log->oom_buffers.count = 0;
        reader->last_line = line->number;
    }
    if (!reader->last_line || line->number - reader->last_line > MOST_GAP_LINES)
        return false;
    if (pattern_find(line->text, "Size: {s}", false, &match) &&
        known(match_figure(&match, 's', 0))) {
        bool has_room = log->oom_buffers.count < MOST_BUFFERS;
        reader->last_line = has_room ? line->number : 0;
        if (has_room)
            VEC_PUSH(&log->oom_buffers,
                     (struct oom_buffer){.message = (int64_t)log->oom_messages.count - 1,
                                         .size_bytes = match_figure(&match, 's', 0)});
    } else if (log->oom_buffers.count) {
        describe(log, VEC_LAST(&log->oom_buffers), line->text);
    }
    return false;
}

static int close_reader(void *state, struct error *err)
{
    (void)err;
    free(state);
    return 0;
}

const struct line_reader xla_buffers_line_reader = {open_reader, take, close_reader, NULL};
