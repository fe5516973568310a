/* Finds what NVIDIA's CUPTI samples print, from CUDA 11 to 13, among a job's own output. A record
 * may start anywhere in a line: after a launcher's label, or after a progress bar. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "import/cuda/activity.h"
#include "import/cuda/cupti_fields.h"
#include "import/cuda/cupti_records.h"
#include "import/line_reader.h"

struct marker {
    struct logged_range range; /* without a name while only its end was seen */
    bool paired;
};

struct cupti_reader {
    struct source *source;
    struct cupti_records records;
    VEC(struct marker) markers;
    struct map marker_by_id;
    VEC(struct logged_gpu) devices;
    int64_t dropped_records;
    bool is_dump; /* some line was CUPTI's */
};

static size_t trimmed_length(const char *text, size_t length)
{
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return length;
}

static uint64_t label_before(const char *line, const char *text)
{
    return hash_bytes(0, line, trimmed_length(line, (size_t)(text - line)));
}

/* Where `word` starts, if it is the last thing before `end`; else NULL. */
static const char *word_before(const char *line, const char *end, const char *word)
{
    size_t length = trimmed_length(line, (size_t)(end - line)), wanted = strlen(word);

    return length >= wanted && memcmp(line + length - wanted, word, wanted) == 0
               ? line + length - wanted
               : NULL;
}

/* What follows the first `word`; else NULL. */
static const char *after(const char *text, const char *word)
{
    const char *found = strstr(text, word);

    return found ? found + strlen(word) : NULL;
}

static const char *keep(struct cupti_reader *reader, const char *text, const char *end)
{
    return intern_span(&reader->source->log.strings, text,
                       trimmed_length(text, (size_t)(end - text)));
}

static bool take_memory_record(struct cupti_reader *reader, const char *line, const char *bracket)
{
    static const char *const heads[] = {[CUPTI_MEMORY2] = "MEMORY2",
                                        [CUPTI_MEMORY_POOL] = "MEMORY_POOL",
                                        [CUPTI_MEMORY] = "MEMORY"};

    for (size_t kind = 0; kind < COUNT_OF(heads); kind++) {
        const char *head = word_before(line, bracket, heads[kind]);
        if (!head)
            continue;
        /* "MEMORY [" alone could be anybody's. */
        const char *fields = bracket;
        int64_t start_ns, end_ns;
        if (kind == CUPTI_MEMORY && !(cupti_times(&fields, &start_ns, &end_ns) && known(end_ns)))
            return false;
        cupti_records_begin(&reader->records, label_before(line, head), kind, bracket);
        return true;
    }
    return false;
}

static bool take_continuation(struct cupti_reader *reader, const char *line)
{
    enum cupti_part part;
    const char *text;

    if ((text = strstr(line, "deviceId ")) && strstr(text, "processId ") &&
        strstr(text, "correlationId "))
        part = CUPTI_IDS;
    else if ((text = strstr(line, "memoryPool ")) && strstr(text, "memoryPoolAddress"))
        part = CUPTI_POOL;
    else if ((text = strstr(line, ", memoryPoolSize")) || (text = strstr(line, ", memoryPoolProc")))
        part = CUPTI_POOL_SIZES;
    else
        return false;
    return cupti_records_continue(&reader->records, label_before(line, text), part, text);
}

/* "source /usr/lib/libcublas.so.13", which the job's own "source activate" must not pass for. */
static bool take_source(struct cupti_reader *reader, const char *line)
{
    const char *word = strstr(line, "source ");

    if (!word || (word > line && !isspace((unsigned char)word[-1])))
        return false;
    const char *path = word + strlen("source ");
    bool indented = word - line >= 2 && isspace((unsigned char)word[-2]);
    if (!indented && !starts_with(path, "(null)") && !strstr(path, ".so") && !strstr(path, ".dll"))
        return false;
    return cupti_records_continue(&reader->records, label_before(line, word), CUPTI_SOURCE,
                                  keep(reader, path, path + strlen(path)));
}

/* The two records of a range share an id, and may come in either order. */
static void add_marker(struct cupti_reader *reader, uint64_t key, struct stamp time,
                       const char *name)
{
    int64_t *index = map_at(&reader->marker_by_id, key, NO_VALUE);
    const struct marker *other = known(*index) ? reader->markers.items + *index : NULL;
    bool pairs = known(*index) && !other->paired && !other->range.name != !name;

    if (!pairs) {
        *index = (int64_t)reader->markers.count;
        VEC_PUSH(&reader->markers,
                 (struct marker){.range = {stamp_missing, NO_VALUE, NO_VALUE, NULL}});
    }
    struct marker *marker = &reader->markers.items[*index];
    marker->paired = pairs;
    if (name) {
        marker->range.time = time;
        marker->range.name = name;
    } else {
        marker->range.end_ns = time.ns;
    }
}

/* "MARKER [ T ] id N, domain D, name X", or in CUDA 11 "MARKER id N [ T ], name X, domain D". */
static bool take_marker(struct cupti_reader *reader, const char *line)
{
    const char *head = strstr(line, "MARKER ");
    const char *times = head ? strchr(head, '[') : NULL;
    const char *digits = head ? after(head, " id ") : NULL;
    const char *name = head ? after(head, ", name ") : NULL;
    int64_t time_ns, end_ns, id;

    if (!times || !digits || !name || !cupti_times(&times, &time_ns, &end_ns) ||
        !cupti_number(&digits, &id))
        return false;
    const char *domain = *digits != ',' ? strstr(name, ", domain ") : NULL;
    bool is_end = starts_with(name, "<null>") || starts_with(name, "(null)");
    struct stamp time = activity_stamp(time_ns);
    /* Each process counts ids from 1. A label that is a time must not keep a pair apart. */
    uint64_t label = label_before(line, head);
    const int64_t *seen = map_find(&reader->marker_by_id, hash_mix(label, (uint64_t)id));
    uint64_t key = is_end && !seen && head > line ? (uint64_t)id : hash_mix(label, (uint64_t)id);

    if (time.clock == STAMP_NONE) {
        reader->source->damaged_records++;
        return true;
    }
    add_marker(reader, key, time,
               is_end ? NULL : keep(reader, name, domain ? domain : name + strlen(name)));
    if (!is_end)
        *map_at(&reader->marker_by_id, (uint64_t)id, 0) = *map_find(&reader->marker_by_id, key);
    return true;
}

/* "DEVICE NAME [ N ]", or in CUDA 11 "DEVICE NAME (N), capability ..., size N MB), ...". */
static bool take_device(struct cupti_reader *reader, const char *line)
{
    const char *name = after(line, "DEVICE ");
    const char *old_style = name ? strstr(name, "), capability ") : NULL;
    const char *bracket = !name ? NULL : old_style ? old_style : strrchr(name, '[');
    struct logged_gpu gpu = logged_gpu_missing;
    int64_t size_mib;

    while (old_style && bracket > name && *bracket != '(')
        bracket--;
    if (!bracket || bracket == name || (!old_style && bracket[1] != ' '))
        return false;
    const char *digits = bracket + 1, *size = old_style ? after(old_style, ", size ") : NULL;
    if (!cupti_number(&digits, &gpu.device) || (uint64_t)gpu.device >= SNAPSHOT_MAX_DEVICES ||
        (old_style ? digits != old_style : !starts_with(digits, " ]")))
        return false;
    if (size && cupti_number(&size, &size_mib) && (uint64_t)size_mib <= MAX_SIZE_BYTES / MIB)
        gpu.total_bytes = size_mib * MIB;
    gpu.name = keep(reader, name, bracket);
    VEC_PUSH(&reader->devices, gpu);
    return true;
}

static bool take_loss(struct cupti_reader *reader, const char *line)
{
    const char *digits = after(line, "Dropped ");
    int64_t count;

    if (!digits || !cupti_number(&digits, &count) || (uint64_t)count > UINT32_MAX ||
        !starts_with(digits, " activity records"))
        return false;
    reader->dropped_records += count;
    return true;
}

/* Lines that say nothing of memory, but show that this is a dump. */
static bool is_other_output(const char *line)
{
    static const char *const starts[] = {
        "RUNTIME [ ",     "DRIVER [ ",          "CONCURRENT_KERNEL [ ", "KERNEL [ ",
        "MEMSET [ ",      "MEMCPY \"",          "RUNTIME cbid=",        "DRIVER cbid=",
        "CONC KERNEL \"", "CONTEXT computeApi", "Calling CUPTI API:",   "Activity buffer size =",
    };

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (*line == *starts[i] && starts_with(line, starts[i]))
            return true;
    return false;
}

static bool take_line(struct cupti_reader *reader, const char *line)
{
    const char *first_bracket = strchr(line, '[');

    if (is_other_output(line))
        return true;
    for (const char *bracket = first_bracket; bracket; bracket = strchr(bracket + 1, '['))
        if (take_memory_record(reader, line, bracket))
            return true;
    if ((reader->is_dump && (take_continuation(reader, line) || take_source(reader, line))) ||
        (first_bracket && take_marker(reader, line)))
        return true;
    return strchr(line, 'D') && (take_device(reader, line) || take_loss(reader, line));
}

static bool take(void *state, struct line *line)
{
    struct cupti_reader *reader = state;
    bool taken = take_line(reader, line->text);

    reader->is_dump |= taken;
    reader->records.ends_in_mid_line = taken && !line->ended;
    return taken;
}

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct cupti_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = reader->records.source = source;
    return reader;
}

/* Markers and devices name no process, so they get one only if the dump has no other. */
static void add_surroundings(struct cupti_reader *reader)
{
    struct log *log = &reader->source->log;
    int64_t pid = activity_only_pid(log);

    VEC_EACH (struct marker, marker, &reader->markers) {
        marker->range.pid = pid;
        if (marker->range.end_ns < marker->range.time.ns)
            marker->range.end_ns = NO_VALUE;
        if (marker->range.name)
            *log_add_range(log) = marker->range;
    }
    VEC_EACH (struct logged_gpu, gpu, &reader->devices) {
        gpu->pid = pid;
        log_gpu(log, *gpu);
    }
    if (reader->dropped_records)
        source_add_note(reader->source,
                        "CUPTI dropped %" PRId64
                        " records, so allocations or releases may be missing",
                        reader->dropped_records);
}

static int close_reader(void *state, struct error *err)
{
    struct cupti_reader *reader = state;
    bool had_memory_records = reader->records.drafts.count;
    int rc = 0;

    cupti_records_finish(&reader->records);
    if (reader->source->log.cuda_events.count) {
        source_add_kind(reader->source, "cupti");
        add_surroundings(reader);
    } else if (had_memory_records) {
        rc = error_not_recording(
            err, "none of its CUPTI memory records is whole; give the output as it was printed, "
                 "with the indented lines that follow each MEMORY2 line");
    } else if (reader->is_dump) {
        rc = error_not_recording(
            err, "a CUPTI dump without memory records; enable CUPTI_ACTIVITY_KIND_MEMORY2 and "
                 "CUPTI_ACTIVITY_KIND_MEMORY_POOL in the tracing library, or run the job under "
                 "'gpumem-analyze record -o run -- COMMAND'");
    }
    VEC_RELEASE(&reader->markers);
    VEC_RELEASE(&reader->devices);
    map_release(&reader->marker_by_id);
    free(reader);
    return rc;
}

const struct line_reader cupti_line_reader = {open_reader, take, close_reader, NULL};
