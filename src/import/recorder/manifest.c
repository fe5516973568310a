/* The manifest that `record` writes, as docs/formats.md specifies it. Its facts become properties
 * of a host, a process or a device; where one is stated again, the later line wins. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <cJSON.h>

#include "base/secrets.h"
#include "base/text.h"
#include "import/import.h"

#define SIGNATURE "{\"gpumem_manifest\":"

enum { FORMAT_VERSION = 1, MAX_UTC_OFFSET_S = 24 * 3600 };

static const char *const text_keys[] = {
    "file",           "allocator_conf",  "torch_version",    "cuda_version", "driver_version",
    "python_version", "snapshot_reason", "recorder_version", "context",      "stacks"};

static const struct {
    const char *key;
    int64_t least, most;
} number_keys[] = {
    {"utc_offset_s", -MAX_UTC_OFFSET_S, MAX_UTC_OFFSET_S},
    {"rank", 0, INT32_MAX},
    {"cap_bytes", 0, MAX_SIZE_BYTES},
    {"peak_allocated_bytes", 0, MAX_SIZE_BYTES},
    {"peak_reserved_bytes", 0, MAX_SIZE_BYTES},
    {"trace_is_complete", 0, 1},
    {"max_entries", 0, INT64_C(1) << 53},
    {"steps", 0, INT64_C(1) << 53},
    {"exit_status", 0, 255},
    {"exit_signal", 0, 255},
};

struct reader {
    struct source *source;
    struct intern stated; /* numbers the log's properties */
};

static const char *text_member(const cJSON *entry, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, key));
}

static int64_t number_member(const cJSON *entry, const char *key, int64_t least, int64_t most)
{
    double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(entry, key));

    return number >= (double)least && number <= (double)most ? (int64_t)number : NO_VALUE;
}

static void state(struct reader *reader, struct property subject, const char *key,
                  const char *value)
{
    struct log *log = &reader->source->log;

    if (!value)
        return;
    value = intern_string(&log->strings, value);
    subject.key = intern_string(&log->strings, key);
    subject.value = same_string(key, "file") ? value : NULL; /* there are several of those */
    uint32_t index = intern_bytes(&reader->stated, &subject, sizeof subject);
    if (index == log->properties.count)
        log_add_property(log, subject);
    log->properties.items[index].value = value;
}

/* As one would type it, but a mask needs no quotes. */
static void append_word(struct text *command, const char *word)
{
    const char *quote = !*word || strpbrk(word, " \t\n\"'\\$`&|;<>()?[]{}#~!") ||
                                (strchr(word, '*') && !strstr(word, "***"))
                            ? "'"
                            : "";

    text_printf(command, "%s%s", command->length ? " " : "", quote);
    for (; *word; word++)
        text_append(command, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_puts(command, quote);
}

/* Releases up to 1.1.0 wrote secrets down. */
static void state_command(struct reader *reader, struct property subject, const cJSON *words)
{
    struct text command = {0};
    const cJSON *element;
    const char *previous = "";

    cJSON_ArrayForEach (element, words) {
        const char *word = cJSON_GetStringValue(element);

        if (!word)
            continue;
        char *masked = xcalloc(SECRETS_ROOM(strlen(word)), 1);
        secrets_mask_word(previous, word, masked);
        append_word(&command, masked);
        free(masked);
        previous = word;
    }
    state(reader, subject, "command", command.bytes);
    text_release(&command);
}

static void add_gpu(struct log *log, struct property subject, const cJSON *entry)
{
    struct logged_gpu gpu = logged_gpu_missing;

    gpu.host = subject.host;
    gpu.pid = subject.pid;
    gpu.device = subject.device;
    gpu.uuid = text_member(entry, "uuid");
    gpu.name = text_member(entry, "name");
    gpu.total_bytes = number_member(entry, "total_bytes", 0, MAX_SIZE_BYTES);
    log_gpu(log, gpu);
}

static bool read_entry(struct reader *reader, const cJSON *entry)
{
    struct log *log = &reader->source->log;
    const char *event = text_member(entry, "event");
    struct property subject = {
        .host = intern_string(&log->strings, text_member(entry, "host")),
        /* The first line's pid is that of `record`. */
        .pid = same_string(event, "start") ? NO_VALUE : number_member(entry, "pid", 1, INT32_MAX),
        .device = number_member(entry, "device", 0, SNAPSHOT_MAX_DEVICES - 1),
    };

    if (!event || !subject.host)
        return false;
    for (size_t i = 0; i < COUNT_OF(text_keys); i++)
        state(reader, subject, text_keys[i], text_member(entry, text_keys[i]));
    for (size_t i = 0; i < COUNT_OF(number_keys); i++) {
        const char *key = number_keys[i].key;
        int64_t number = number_member(entry, key, number_keys[i].least, number_keys[i].most);
        char digits[24];

        snprintf(digits, sizeof digits, "%" PRId64, number);
        state(reader, subject, key, known(number) ? digits : NULL);
    }
    state_command(reader, subject, cJSON_GetObjectItemCaseSensitive(entry, "command"));
    if (same_string(event, "device") && known(subject.pid) && known(subject.device))
        add_gpu(log, subject, entry);
    return true;
}

static int read_manifest(struct stream *stream, const struct import_options *options,
                         struct recording *out, struct error *err)
{
    struct reader reader = {.source = &out->source};
    long version = strtol((const char *)stream->cursor + strlen(SIGNATURE), NULL, 10);

    (void)options;
    if (version > FORMAT_VERSION)
        return error_set(
            err, "line 1: a manifest of version %ld; read it with the later release that wrote it",
            version);
    for (struct line line; stream_line(stream, &line);) {
        cJSON *entry = cJSON_ParseWithLength(line.text, line.length);

        if (line.length && !read_entry(&reader, entry))
            out->source.damaged_records++;
        cJSON_Delete(entry);
    }
    intern_release(&reader.stated);
    source_add_kind(&out->source, "manifest");
    return 0;
}

static bool recognises(const char *head, size_t length)
{
    (void)length;
    return starts_with(head, SIGNATURE);
}

const struct importer manifest_importer = {recognises, read_manifest};
