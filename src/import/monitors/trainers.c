/* The lines in which trainers print PyTorch's counters. Each becomes a reading, as a
 * memory_summary() table does. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "import/line_reader.h"
#include "import/pasted/speaker.h"
#include "import/pattern.h"

#define MEGATRON_FIGURES "| allocated: {a} | max allocated: {A}? | *: {r} | max *: {R}"
#define YOLO_FIGURES "/{E} {r}G {x} *: {p}%"

/* {a} and {r} are allocated and reserved memory, {A} and {R} their peaks, and {n} the retries so
 * far. The first row that fits a line is taken. */
static const struct wording {
    const char *kind, *pattern;
    int64_t unit_bytes; /* of a bare number */
    const char *banner; /* must have stood on an earlier line */
    bool is_redrawn;    /* a progress bar: all its states up to a full one are one reading */
} wordings[] = {
    /* DeepSpeed 0.19: see_memory_usage(), the throughput timer, and the timers' breakdown */
    {"deepspeed", .pattern = "MA {a} Max_MA {A}? CA {r} Max_CA {R}"},
    {"deepspeed", .pattern = "MemAllocated={a}, MaxMemAllocated={A}"},
    {"deepspeed", .pattern =
                      "mem_allocated: {a} | max_mem_allocated: {A}? | cache_allocated: {r} | "
                      "max_cache_allocated: {R}"},
    /* Megatron-Core 0.20: report_memory(). Old releases say "cached", and forks count in GB. */
    {"megatron", "memory (MB) " MEGATRON_FIGURES, .unit_bytes = MIB},
    {"megatron", "memory (GB) " MEGATRON_FIGURES, .unit_bytes = GIB},
    /* torchtitan of August 2026: the most that was reserved since its last line */
    {"torchtitan", .pattern = "step: *memory: {R}({p}%)"},
    {"torchtitan", .pattern = "memory: {R}({p}%)"},
    {"torchtitan", .pattern = "memory usage for model: {R}({p}%)"},
    {"torchtitan", .pattern = "- {n} CUDA memory allocation retries"},
    /* torchvision's MetricLogger and its many copies, Detectron2 0.6, and MMEngine or MMCV */
    {"metric-logger", "data: {x} max mem: {A}", .unit_bytes = MIB},
    {"detectron2", "max_mem: {A}M", .unit_bytes = MIB},
    {"mmengine", "data_time: {x}*memory: {A}", .unit_bytes = MIB},
    /* Ultralytics 8.4 counts in GiB. The releases that have these banners count in 10^9 bytes. */
    {"ultralytics", YOLO_FIGURES, 1000000000, "YOLOv5 ", true},
    {"ultralytics", YOLO_FIGURES, 1000000000, "Ultralytics YOLOv8", true},
    {"ultralytics", YOLO_FIGURES, GIB, NULL, true},
};

/* Ranks that print at once run their lines together. */
enum { MAX_REPORTS_IN_LINE = 1024, BANNER_LINES = 200 };
/* Terminals and mails wrap lines within these widths, and a report then spans so many. */
enum { NARROWEST_BYTES = 30, WIDEST_BYTES = 400, MOST_PIECES = 3 };

/* The latest lines, joined as if they were one that had been wrapped. */
struct window {
    struct text text;
    size_t lengths[MOST_PIECES], count; /* of the lines in it */
    int64_t dropped_bytes;              /* before it; places count from the first line of all */
    int64_t line;                       /* the number of the last */
    size_t full_bytes;                  /* of the longest line so far that had no report */
};

struct trainer_reader {
    struct source *source;
    struct sieve sieve;
    struct log own; /* apart until the end, as the reader of summaries works on the source's */
    const char *kinds[COUNT_OF(wordings)];
    bool has_banner[COUNT_OF(wordings)];
    int64_t bar_percent; /* of the last reading, if that is a progress bar's */
    struct window window;
    /* The last report, which the next line may complete: its places, as the window counts them,
     * its figures, and how many readings came before it. */
    int64_t last_start, last_end;
    uint64_t last_letters;
    size_t earlier_readings;
    bool has_doubted;
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct trainer_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    reader->bar_percent = NO_VALUE;
    reader->last_start = -1;
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        sieve_add(&reader->sieve, i, wordings[i].pattern);
    return reader;
}

static void add_reading(struct trainer_reader *reader, const struct wording *wording,
                        const struct match *match, struct speaker speaker)
{
    int64_t unit_bytes = wording->unit_bytes, percent = match_figure(match, 'p', 1);
    bool goes_on =
        wording->is_redrawn && known(reader->bar_percent) &&
        (percent > reader->bar_percent || (percent == reader->bar_percent && percent < 100));
    struct reading *reading =
        goes_on ? VEC_LAST(&reader->own.readings) : log_add_reading(&reader->own);
    int64_t peak_bytes = match_figure(match, 'R', unit_bytes);

    reader->bar_percent = wording->is_redrawn ? percent : NO_VALUE;
    reader->kinds[wording - wordings] = wording->kind;
    reading->kind = READING_SUMMARY;
    reading->time = speaker.time;
    reading->rank = speaker.rank;
    reading->pid = speaker.pid;
    reading->retries = match_figure(match, 'n', 1);
    reading->precision_bytes = match_precision(match, unit_bytes);
    reading->allocated_bytes = match_figure(match, 'a', unit_bytes);
    reading->peak_allocated_bytes = match_figure(match, 'A', unit_bytes);
    reading->reserved_bytes = match_figure(match, 'r', unit_bytes);
    /* DeepSpeed rounds the reserved peak to whole GiB, so it may lie below what it includes. */
    if (known(peak_bytes) || wording->is_redrawn)
        reading->peak_reserved_bytes =
            larger(larger(peak_bytes, reading->peak_reserved_bytes),
                   larger(reading->reserved_bytes, reading->peak_allocated_bytes));
}

/* Adds the line, and returns it. Only lines that it may continue stay before it. */
static const char *slide(struct window *window, const struct line *line)
{
    enum { OPENING_BYTES = 4 };
    struct text *text = &window->text;
    size_t last = window->count ? window->lengths[window->count - 1] : 0;
    bool may_go_on = last >= NARROWEST_BYTES && last <= WIDEST_BYTES &&
                     line->number == window->line + 1 &&
                     (*line->text == ' ' ||
                      strncmp(text->bytes + text->length - last, line->text, OPENING_BYTES) != 0);

    if (!may_go_on) {
        window->dropped_bytes += (int64_t)text->length;
        window->count = 0;
        text_clear(text);
    } else if (window->count == MOST_PIECES) {
        window->dropped_bytes += (int64_t)window->lengths[0];
        text->length -= window->lengths[0];
        memmove(text->bytes, text->bytes + window->lengths[0], text->length + 1);
        memmove(window->lengths, window->lengths + 1, --window->count * sizeof *window->lengths);
    }
    /* Wrapping at words drops a blank, which only a unit needs after it. */
    if (may_go_on && text->bytes[text->length - 1] == 'B' && isalpha((unsigned char)*line->text)) {
        text_puts(text, " ");
        window->lengths[window->count - 1]++;
    }
    text_append(text, line->text, line->length);
    window->lengths[window->count++] = line->length;
    window->line = line->number;
    return text_string(text) + text->length - line->length;
}

static int64_t place_of(const struct window *window, const char *at)
{
    return window->dropped_bytes + (at - window->text.bytes);
}

/* `head` is where the text that tells its speaker begins. */
static void add_report(struct trainer_reader *reader, const struct wording *wording,
                       const struct match *match, const char *head)
{
    reader->last_start = place_of(&reader->window, match->start);
    reader->last_end = place_of(&reader->window, match->end);
    reader->last_letters = match->letters;
    reader->earlier_readings = reader->own.readings.count;
    /* A job on the CPU prints the same lines, with 0. */
    if (!wording->unit_bytes || larger(match_figure(match, 'r', wording->unit_bytes),
                                       match_figure(match, 'A', wording->unit_bytes)) > 0)
        add_reading(reader, wording, match, speaker_of(head, (size_t)(match->start - head)));
}

/* A report ended its line with a bare number, and `match` has more digits from the next. Those are
 * its own if they stand alone, and the line is just as wide as others were let be. */
static bool digits_go_on(struct trainer_reader *reader, const struct match *match)
{
    const struct window *window = &reader->window;

    if (*match->end && !starts_with(match->end, "  ") && !starts_with(match->end, ", ") &&
        !starts_with(match->end, " |"))
        return false;
    if (window->lengths[window->count - 2] == window->full_bytes)
        return true;
    if (!reader->has_doubted)
        source_add_note(reader->source,
                        "line %" PRId64 " may be wrapped within its last figure, which is then "
                        "read too low",
                        window->line - 1);
    reader->has_doubted = true;
    return false;
}

/* Reads a report that begins on an earlier line and ends on this one. Returns its end, or NULL. */
static const char *take_wrapped(struct trainer_reader *reader, const struct wording *wording,
                                const char *line, bool cut)
{
    const struct window *window = &reader->window;
    const char *head = window->text.bytes;
    struct match match, own;

    for (const char *rest = head + larger(reader->last_start - window->dropped_bytes, 0);;
         rest = match.end) {
        if (rest >= line || !pattern_find(rest, wording->pattern, cut, &match) ||
            match.start >= line)
            return NULL;
        if (match.end > line)
            break;
    }
    bool completes = place_of(window, match.start) == reader->last_start;
    if ((pattern_find(line, wording->pattern, cut, &own) && own.start < match.end) ||
        (!completes && place_of(window, match.start) < reader->last_end) ||
        (completes && match.letters == reader->last_letters &&
         isdigit((unsigned char)match.end[-1]) && !digits_go_on(reader, &match)))
        return NULL;
    if (completes)
        reader->own.readings.count = reader->earlier_readings;
    for (const size_t *length = window->lengths; head + *length <= match.start; length++)
        head += *length;
    add_report(reader, wording, &match, head);
    return match.end;
}

static bool take(void *state, struct line *line)
{
    struct trainer_reader *reader = state;
    struct window *window = &reader->window;
    const char *text = slide(window, line);
    uint64_t rows = sieve_rows(&reader->sieve, text_string(&window->text));
    int found = 0;

    for (size_t row = 0; row < COUNT_OF(wordings) && !found; row++) {
        const struct wording *wording = &wordings[row];
        struct match match;
        if (wording->banner && !reader->has_banner[row]) {
            reader->has_banner[row] = line->number <= BANNER_LINES && strstr(text, wording->banner);
            continue;
        }
        if (!(rows & sieve_bit(row)))
            continue;
        const char *rest =
            window->count > 1 ? take_wrapped(reader, wording, text, !line->ended) : NULL;
        found = rest != NULL;
        for (rest = rest ? rest : text; found < MAX_REPORTS_IN_LINE &&
                                        pattern_find(rest, wording->pattern, !line->ended, &match);
             rest = match.end, found++)
            add_report(reader, wording, &match, rest);
    }
    if (!found && line->length > window->full_bytes)
        window->full_bytes = line->length;
    return found;
}

static int close_reader(void *state, struct error *err)
{
    struct trainer_reader *reader = state;

    (void)err;
    VEC_EACH (const struct reading, reading, &reader->own.readings)
        VEC_PUSH(&reader->source->log.readings, *reading);
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        if (reader->kinds[i])
            source_add_kind(reader->source, reader->kinds[i]);
    log_release(&reader->own);
    text_release(&reader->window.text);
    free(reader);
    return 0;
}

const struct line_reader trainer_line_reader = {open_reader, take, close_reader, NULL};
