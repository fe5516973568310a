#include "import/pasted/traceback.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/source_path.h"

enum {
    KEPT_BYTES = 128 << 10,
    MAX_LINE_BYTES = 512,
    MAX_PREFIX_BYTES = 100,
    MAX_FRAME_LINES = 60, /* IPython and rich show a frame with the source around it */
    MAX_LINES = 1500,
    MAX_OTHER_MESSAGES = 8, /* a traceback is not looked for behind more deaths of others */
    MAX_NAME_BYTES = 100,
};

struct frame {
    char path[2 * MAX_LINE_BYTES], function[MAX_NAME_BYTES];
    long line; /* 0 where only an arrow in the code under it tells */
};

void traceback_add(struct traceback *traceback, const struct line *line)
{
    struct text *lines = &traceback->lines;

    if (lines->length > 2 * KEPT_BYTES) {
        memmove(lines->bytes, lines->bytes + lines->length - KEPT_BYTES, KEPT_BYTES + 1);
        lines->length = KEPT_BYTES;
    }
    text_append(lines, line->text,
                line->length < MAX_LINE_BYTES ? line->length + 1 : MAX_LINE_BYTES);
    lines->bytes[lines->length - 1] = '\0';
}

/* The line above the one that starts at `line`; NULL at the top. */
static const char *line_above(const struct traceback *traceback, const char *line)
{
    const char *first = traceback->lines.bytes;

    if (line == first)
        return NULL;
    const char *end = memrchr(first, '\0', (size_t)(line - 1 - first));
    return end ? end + 1 : first;
}

static const char *bottom(const struct traceback *traceback)
{
    return traceback->lines.length ? traceback->lines.bytes + traceback->lines.length : NULL;
}

const char *traceback_last_line(const struct traceback *traceback)
{
    return bottom(traceback) ? line_above(traceback, bottom(traceback)) : "";
}

/* `rest` follows the path: the line's number, if any, and then " in Class.function(". */
static bool set_frame(struct frame *frame, const char *path, const char *path_end, const char *rest)
{
    const char *name = strstr(rest, " in ");

    name = name ? name + strlen(" in ") : "";
    size_t length = strcspn(name, " (");
    const char *dot = memrchr(name, '.', length), *start = dot ? dot + 1 : name;
    snprintf(frame->function, sizeof frame->function, "%.*s", (int)(name + length - start), start);
    snprintf(frame->path, sizeof frame->path, "%.*s", (int)(path_end - path), path);
    frame->line = strtol(rest, NULL, 10);
    return frame->line >= 0;
}

/* A line of code is more than a bare name, and is indented. */
static bool is_rest_of_name(const char *line)
{
    line += starts_with(line, " in ")  ? strlen(" in ")
            : starts_with(line, "in ") ? strlen("in ")
                                       : *line == ' ';
    while (isalnum((unsigned char)*line) || *line == '_')
        line++;
    return !*line;
}

/* Python's own: File "train.py", line 41, in main. A terminal may have wrapped it anywhere. */
static bool read_python_frame(const char *line, const char *end, struct frame *frame)
{
    const char *start = strstr(line, "File \"");
    char joined[2 * MAX_LINE_BYTES] = "";

    if (!start)
        return false;
    for (const char *piece = start + strlen("File \""); piece < end; piece += strlen(piece) + 1) {
        size_t length = strlen(joined);
        snprintf(joined + length, sizeof joined - length, "%s", piece);
        const char *quote = strchr(joined, '"'), *word = quote ? strstr(quote, "line") : NULL;
        const char *next = piece + strlen(piece) + 1;
        if (word && strchr(word, ',') && next < end && is_rest_of_name(next))
            snprintf(joined + strlen(joined), sizeof joined - strlen(joined), "%s%s",
                     ends_with(joined, " in") || ends_with(joined, ",") ? " " : "", next);
        if (word && strchr(word, ','))
            return word - quote <= 3 && set_frame(frame, joined, quote, word + strlen("line")) &&
                   frame->line;
        if (strlen(joined) + 1 == sizeof joined)
            break;
    }
    return false;
}

/* IPython's "Cell In[3], line 5" and "File ~/train.py:41, in main"; its older "train.py in main()"
 * and "<ipython-input-3-ab> in main()", which Colab copies as "[train.py](link) in main()"; and
 * rich's "train.py:41 in main". */
static bool read_pretty_frame(const char *line, struct frame *frame)
{
    const char *cell = strstr(line, "Cell In"), *number = cell ? strstr(cell, ", line ") : NULL;
    const char *path = strstr(line, "<ipython-input"), *ending = path ? strchr(path, '>') : NULL;

    if (number)
        return set_frame(frame, cell, number, number + strlen(", line "));
    for (const char *at = line; !path && (at = strstr(at, ".py")); at++)
        ending = at + strlen(".p");
    if (!ending++)
        return false;
    for (path = ending; path > line && !strchr(" [", path[-1]);)
        path--;
    number = starts_with(ending, "](") ? ending + strcspn(ending, " ") : ending + (*ending == ':');
    const char *after = number + strspn(number, "0123456789,");
    return starts_with(after, " in ") && set_frame(frame, path, ending, number);
}

/* rich moves a function's name to the next line of its box, if a long path leaves no room. */
static void read_boxed_name(const char *line, struct frame *frame)
{
    const char *side = strstr(line, "\xe2\x94\x82 "), *name = side ? strchr(side, ' ') + 1 : "";

    snprintf(frame->function, sizeof frame->function, "%.*s", (int)strcspn(name, " "), name);
}

/* The number of the line that a notebook or rich marks as the one that failed; else 0. */
static long marked_line(const char *line)
{
    const char *arrow = strstr(line, "-> "), *rich = strstr(line, "\xe2\x9d\xb1");

    if (arrow && arrow > line && !strchr("- ", arrow[-1]))
        arrow = NULL;
    return arrow || rich ? larger(strtol((arrow ? arrow : rich) + 3, NULL, 10), 0) : 0;
}

static bool is_plumbing(const char *path)
{
    return (*path == '<' && !starts_with(path, "<ipython") && !starts_with(path, "<stdin")) ||
           source_path_is_runtime(source_path_short(path));
}

const char *traceback_where(const struct traceback *traceback, const struct speaker *speaker,
                            struct intern *strings, struct clues *clues)
{
    bool is_users = false;
    int others = 0;
    const char *end = bottom(traceback), *line = end, *where = NULL;
    const char *below = NULL, *marked = NULL; /* the lines under a frame that may be its code */
    struct text place = {0};
    struct frame frame;

    for (int seen = 0, frameless = 0; line && seen < MAX_LINES && frameless < MAX_FRAME_LINES;
         seen++) {
        if (!(line = line_above(traceback, line)))
            break;
        if (known(speaker->rank) || known(speaker->pid)) {
            struct speaker other = speaker_of(line, strnlen(line, MAX_PREFIX_BYTES));
            if (!speaker_may_be(speaker, &other) &&
                (others += strstr(line, "out of memory.") != NULL) <= MAX_OTHER_MESSAGES)
                continue;
        }
        if (strstr(line, "(most recent call last)") || strstr(line, "out of memory."))
            break;
        bool is_plain = read_python_frame(line, end, &frame);
        if (!is_plain && !read_pretty_frame(line, &frame)) {
            marked = marked_line(line) ? line : marked;
            below = line;
            frameless++;
            continue;
        }
        if (!is_plain && !isalnum((unsigned char)*frame.function) && *frame.function != '_' &&
            below)
            read_boxed_name(below, &frame);
        if (is_plain ? below : marked)
            clues_read_frame(clues, is_plain ? below : marked);
        text_clear(&place);
        text_printf(&place, "%s in %s", frame.path, frame.function);
        clues_read_frame(clues, place.bytes);
        frame.line = frame.line || !marked ? frame.line : marked_line(marked);
        below = marked = NULL;
        frameless = 0;
        const char *path = source_path_clean(frame.path, &place);
        bool is_installed = source_path_short(path) != path;
        if (is_users || !frame.line || is_plumbing(path) || (is_installed && where))
            continue;
        text_printf(&place, ":%ld", frame.line);
        where = intern_string(strings, path_base(place.bytes));
        is_users = !is_installed;
    }
    /* A paste may begin in the middle of a frame. */
    if (marked)
        clues_read_frame(clues, marked);
    text_release(&place);
    return where;
}

void traceback_read_clues(const struct traceback *traceback, int64_t count, struct clues *clues)
{
    for (const char *line = bottom(traceback);
         line && count-- > 0 && (line = line_above(traceback, line));)
        clues_read(clues, line);
}

void traceback_release(struct traceback *traceback)
{
    text_release(&traceback->lines);
}
