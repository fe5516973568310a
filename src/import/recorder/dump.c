/* The CUPTI dump that `record` writes, as docs/formats.md specifies it. */
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "import/recorder/fields.h"

#define SIGNATURE "gpumem-cupti-dump "

enum { FORMAT_VERSION = 1 };

struct dump {
    struct source *source;
    const char *host;
    int64_t pid, dropped;
    bool has_end;
    VEC(struct logged_gpu) visible;
    struct map used; /* the devices with a record */
};

static void read_event(struct dump *dump, enum cuda_operation operation, struct fields *fields)
{
    struct log *log = &dump->source->log;
    struct cuda_event *event = log_add_cuda_event(log);

    event->operation = operation;
    event->pid = dump->pid;
    event->time = (struct stamp){STAMP_EPOCH, fields_number(fields, INT64_MAX), 1, NO_VALUE};
    event->device = fields_number(fields, UINT32_MAX);
    event->correlation = fields_number(fields, UINT32_MAX);
    event->memory_kind = fields_number(fields, INT32_MAX);
    event->address = fields_bits(fields);
    event->size_bytes = fields_number(fields, MAX_SIZE_BYTES);
    event->context = fields_number(fields, UINT32_MAX);
    event->stream = fields_number(fields, UINT32_MAX);
    event->is_async = fields_number(fields, 1);
    event->pool_type = fields_number(fields, CUDA_POOL_IMPORTED);
    event->pool_address = fields_bits(fields);
    event->pool_size_bytes = fields_number(fields, MAX_SIZE_BYTES);
    event->pool_used_bytes = fields_number(fields, MAX_SIZE_BYTES);
    event->pool_threshold_bytes = fields_bits(fields);
    event->origin = fields_text(fields, &dump->source->log);
    if (known(event->pool_threshold_bytes) && event->pool_threshold_bytes < 0)
        event->pool_threshold_bytes = INT64_MAX; /* "never release" */
    if (event->memory_kind > CUDA_MEMORY_MANAGED_STATIC)
        event->memory_kind = CUDA_MEMORY_UNKNOWN;
    if (event->device == UINT32_MAX) /* host memory */
        event->device = NO_VALUE;
    if (operation >= CUDA_POOL_CREATED) {
        event->address = event->pool_address;
        event->size_bytes = event->pool_size_bytes;
    } else {
        fields->is_damaged |= !known(event->size_bytes) || !known(event->memory_kind);
    }
    fields->is_damaged |= !known(event->time.ns) || !known(event->address);
    if (fields->is_damaged)
        log->cuda_events.count--;
    else
        map_at(&dump->used, (uint64_t)event->device, 0);
}

static void read_process(struct dump *dump, struct fields *fields)
{
    int64_t pid = fields_number(fields, INT32_MAX);

    fields_word(fields); /* CUPTI's version */
    if (!fields->is_damaged) {
        dump->pid = pid;
        dump->host = fields_text(fields, &dump->source->log);
    }
}

static void read_device(struct dump *dump, struct fields *fields)
{
    struct logged_gpu gpu = logged_gpu_missing;

    gpu.host = dump->host;
    gpu.pid = dump->pid;
    gpu.device = fields_number(fields, UINT32_MAX);
    gpu.total_bytes = fields_number(fields, MAX_SIZE_BYTES);
    gpu.uuid = intern_string(&dump->source->log.strings, fields_word(fields));
    gpu.name = fields_text(fields, &dump->source->log);
    if (!fields->is_damaged)
        VEC_PUSH(&dump->visible, gpu);
}

static void read_end(struct dump *dump, struct fields *fields)
{
    const char *time = fields_word(fields), *reason = fields->next;
    int64_t time_ns;

    fields->is_damaged |= !integer_parse(time, &time_ns) || time_ns < 0;
    if (fields->is_damaged || dump->has_end)
        return;
    dump->has_end = true;
    if (same_string(reason, "exit") || same_string(reason, "signal"))
        return;
    log_add_property(&dump->source->log,
                     (struct property){dump->host, dump->pid, NO_VALUE, "cupti_ended_ns", time});
    source_add_note(dump->source, "it ends before the job did%s",
                    same_string(reason, "profiler") ? ", where torch.profiler took CUPTI" : "");
}

static bool read_line(struct dump *dump, char *text)
{
    static const char *const operations[] = {"alloc", "free", "pool_created", "pool_destroyed",
                                             "pool_trimmed"};
    struct fields fields = {text, false};
    const char *word = fields_word(&fields);
    size_t operation = 0;

    while (operation < COUNT_OF(operations) && strcmp(word, operations[operation]) != 0)
        operation++;
    if (operation < COUNT_OF(operations))
        read_event(dump, (enum cuda_operation)operation, &fields);
    else if (same_string(word, "process"))
        read_process(dump, &fields);
    else if (same_string(word, "device"))
        read_device(dump, &fields);
    else if (same_string(word, "dropped"))
        dump->dropped += larger(fields_number(&fields, UINT32_MAX), 0);
    else if (same_string(word, "end"))
        read_end(dump, &fields);
    else
        return false;
    return !fields.is_damaged;
}

static int read_dump(struct stream *stream, const struct import_options *options,
                     struct recording *out, struct error *err)
{
    struct source *source = &out->source;
    struct dump dump = {.source = source, .pid = NO_VALUE};
    struct line line;

    (void)options;
    if (fields_read_version(stream, SIGNATURE, FORMAT_VERSION, "CUPTI dump", err) < 0)
        return -1;
    while (stream_line(stream, &line))
        if (line.length && (!line.ended || line.overlong || !read_line(&dump, line.text)))
            source->damaged_records++;
    VEC_EACH (const struct logged_gpu, gpu, &dump.visible)
        if (map_find(&dump.used, (uint64_t)gpu->device))
            log_gpu(&source->log, *gpu);
    VEC_RELEASE(&dump.visible);
    map_release(&dump.used);
    if (!source->log.cuda_events.count)
        return error_not_recording(err, "a CUPTI dump without memory records; record a job that "
                                        "allocates GPU memory");
    source_add_kind(source, "cupti");
    if (dump.dropped)
        source_add_note(source, "CUPTI dropped %" PRId64 " records", dump.dropped);
    if (!dump.has_end)
        source_add_note(source, "the process was killed or still runs, so its last records may "
                                "be missing");
    return 0;
}

static bool recognises(const char *head, size_t length)
{
    (void)length;
    return starts_with(head, SIGNATURE);
}

const struct importer recorder_dump_importer = {recognises, read_dump};
