/* The lines in which DeepSpeed and Megatron print PyTorch's counters. Each becomes a reading, as a
 * memory_summary() table does. */
#include <string.h>

#include "base/text.h"
#include "import/line_reader.h"
#include "import/monitors/pattern.h"
#include "import/pasted/speaker.h"

struct wording {
    const char *kind;
    const char *cue; /* stands before the figures, or is the first one's words */
    const char *allocated, *peak_allocated, *reserved, *peak_reserved;
    int64_t unit_bytes;
};

static const struct wording wordings[] = {
    /* see_memory_usage(), the throughput timer, and the wall-clock timer's memory breakdown */
    {"deepspeed", "MA ", "MA #", "Max_MA #", "CA #", "Max_CA #", 0},
    {"deepspeed", "MemAllocated=", "MemAllocated=#", "MaxMemAllocated=#", NULL, NULL, 0},
    {"deepspeed", "| mem_allocated:", "mem_allocated:#", "max_mem_allocated:#", "cache_allocated:#",
     "max_cache_allocated:#", 0},
    /* report_memory(); old releases say "cached", and some forks count in GB */
    {"megatron", "memory (MB) |", "| allocated:#", "max allocated:#", "| reserved:#",
     "max reserved:#", MIB},
    {"megatron", "memory (MB) |", "| allocated:#", "max allocated:#", "| cached:#", "max cached:#",
     MIB},
    {"megatron", "memory (GB) |", "| allocated:#", "max allocated:#", "| reserved:#",
     "max reserved:#", GIB},
};

/* Ranks that print at once run their lines together. The longest of these lines is much shorter. */
enum { MAX_REPORTS_IN_LINE = 1024, REPORT_BYTES = 256 };

struct trainer_reader {
    struct source *source;
    struct log own; /* apart until the end, as the reader of summaries works on the source's */
    const char *kinds[COUNT_OF(wordings)];
    struct text report;
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct trainer_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    return reader;
}

static void read_report(struct trainer_reader *reader, const struct wording *wording, bool cut,
                        const char *prefix, const char *cue)
{
    const char *patterns[] = {wording->allocated, wording->peak_allocated, wording->reserved,
                              wording->peak_reserved};
    int64_t bytes[COUNT_OF(patterns)], precision_bytes = 1;

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        bytes[i] = patterns[i] ? pattern_figure(reader->report.bytes, patterns[i],
                                                wording->unit_bytes, cut, &precision_bytes)
                               : NO_VALUE;
        if (patterns[i] && !known(bytes[i]) && (i < 2 || !cut))
            return;
    }
    struct speaker speaker = speaker_of(prefix, (size_t)(cue - prefix));
    struct reading *reading = log_add_reading(&reader->own);
    reading->kind = READING_SUMMARY;
    reading->time = speaker.time;
    reading->rank = speaker.rank;
    reading->pid = speaker.pid;
    reading->precision_bytes = precision_bytes;
    reading->allocated_bytes = bytes[0];
    reading->peak_allocated_bytes = bytes[1];
    reading->reserved_bytes = bytes[2];
    /* DeepSpeed rounds this one to whole GiB, so it may lie below what it includes. */
    reading->peak_reserved_bytes =
        known(bytes[3]) ? larger(bytes[3], larger(bytes[2], bytes[1])) : NO_VALUE;
    reader->kinds[wording - wordings] = wording->kind;
}

/* The next cue that starts a word. */
static const char *find_cue(const char *line, const char *from, const char *cue)
{
    while ((from = strstr(from, cue)) && from > line && !strchr(" \t]):", from[-1]))
        from++;
    return from;
}

static bool take(void *state, struct line *line)
{
    struct trainer_reader *reader = state;
    size_t before = reader->own.readings.count;

    for (const struct wording *wording = wordings;
         wording < wordings + COUNT_OF(wordings) && reader->own.readings.count == before;
         wording++) {
        const char *prefix = line->text, *cue = find_cue(prefix, prefix, wording->cue);
        for (int i = 0; cue && i < MAX_REPORTS_IN_LINE; i++) {
            const char *next = find_cue(line->text, cue + 1, wording->cue);
            size_t length = (size_t)((next ? next : line->text + line->length) - cue);
            text_clear(&reader->report);
            text_append(&reader->report, cue, length < REPORT_BYTES ? length : REPORT_BYTES);
            read_report(reader, wording, !next && !line->ended, prefix, cue);
            /* The next report's own prefix starts after this one's last bar. */
            const char *bar = memrchr(cue, '|', length);
            prefix = bar ? bar : cue;
            cue = next;
        }
    }
    return reader->own.readings.count > before;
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
    text_release(&reader->report);
    free(reader);
    return 0;
}

const struct line_reader trainer_line_reader = {open_reader, take, close_reader, NULL};
