/* The Chrome traces of torch.profiler. Their events are in no order, and the base of their times
 * may come after them, so they are collected first and stamped at the end. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "import/cuda/activity.h"
#include "import/import.h"
#include "import/profiler/origins.h"
#include "import/profiler/trace_event.h"

/* The values of c10::DeviceType whose memory is the host's. */
enum { DEVICE_CPU = 0, DEVICE_MKLDNN = 2, DEVICE_IDEEP = 5 };

struct memory_event {
    int64_t time_ns, position, pid, thread, device;
    int64_t address, change_bytes, allocated_bytes, reserved_bytes;
    bool is_oom;
};

struct trace_reader {
    struct json_scan scan;
    struct source *source;
    VEC(struct memory_event) events;
    VEC(struct logged_gpu) gpus;
    struct origins origins;
    struct text string;
    const char *host;
    int64_t base_ns, rank, cuda_version;
    bool profiles_memory, has_cpu_memory, lacks_totals;
};

static bool recognises(const char *head, size_t length)
{
    const char *start = head + strspn(head, " \t\r\n");

    (void)length;
    if (*start == '[')
        return start[1 + strspn(start + 1, " \t\r\n")] == '{' && strstr(start, "\"ph\"") &&
               strstr(start, "\"pid\"");
    /* A large job's description of itself may push the events out of the head. */
    return *start == '{' &&
           (strstr(start, "\"traceEvents\"") || strstr(start, "\"distributedInfo\"") ||
            (strstr(start, "\"schemaVersion\"") && strstr(start, "\"deviceProperties\"")));
}

static const char *keep_string(struct trace_reader *reader, struct json_span raw)
{
    return json_string(raw, &reader->string)
               ? intern_string(&reader->source->log.strings, text_string(&reader->string))
               : NULL;
}

static int64_t member_up_to(struct json_span text, const char *key, int64_t most)
{
    return activity_up_to(trace_event_number(text, key, 0), most);
}

static bool is_size_or_absent(int64_t bytes)
{
    return activity_up_to(bytes, MAX_SIZE_BYTES) == bytes;
}

static void read_memory_event(struct trace_reader *reader, struct json_span text, bool is_oom)
{
    int64_t type = trace_event_number(text, "\"Device Type\"", 0);

    if (type == DEVICE_CPU || type == DEVICE_MKLDNN || type == DEVICE_IDEEP) {
        reader->has_cpu_memory = true;
        return;
    }
    struct memory_event event = {
        .time_ns = trace_event_number(text, "\"ts\"", 3),
        .position = (int64_t)reader->events.count,
        .pid = member_up_to(text, "\"pid\"", UINT32_MAX),
        .thread = trace_event_number(text, "\"tid\"", 0),
        .device = member_up_to(text, "\"Device Id\"", SNAPSHOT_MAX_DEVICES - 1),
        .address = trace_event_number(text, "\"Addr\"", 0),
        .change_bytes = trace_event_number(text, "\"Bytes\"", 0),
        .allocated_bytes = trace_event_number(text, "\"Total Allocated\"", 0),
        .reserved_bytes = trace_event_number(text, "\"Total Reserved\"", 0),
        .is_oom = is_oom};

    if (!known(type) || event.time_ns < 0 || !known(event.device) ||
        event.change_bytes < (is_oom ? 0 : -MAX_SIZE_BYTES) ||
        event.change_bytes > MAX_SIZE_BYTES || !is_size_or_absent(event.allocated_bytes) ||
        !is_size_or_absent(event.reserved_bytes))
        reader->source->damaged_records++;
    else if (!known(event.allocated_bytes) && !is_oom)
        reader->lacks_totals = true;
    else
        VEC_PUSH(&reader->events, event);
}

static bool begins(struct json_span span, const char *prefix)
{
    return span.length >= strlen(prefix) && memcmp(span.bytes, prefix, strlen(prefix)) == 0;
}

/* Older releases file steps under the operators; "gpu_user_annotation" only repeats a range. */
static bool is_annotation(struct json_span text, struct json_span name)
{
    struct json_span category = trace_event_string(text, "\"cat\"");

    if (begins(name, "\"ProfilerStep#") || begins(name, "\"Optimizer."))
        return !begins(category, "\"gpu_");
    return json_is(category, "\"user_annotation\"");
}

static void read_annotation(struct trace_reader *reader, struct json_span text,
                            struct json_span name)
{
    int64_t start_ns = trace_event_number(text, "\"ts\"", 3), end_ns;
    int64_t duration_ns = trace_event_number(text, "\"dur\"", 3);

    if (start_ns < 0 || !name.length)
        return;
    struct logged_range *range = log_add_range(&reader->source->log);
    range->time.ns = start_ns;
    if (duration_ns >= 0 && !__builtin_add_overflow(start_ns, duration_ns, &end_ns))
        range->end_ns = end_ns;
    range->pid = member_up_to(text, "\"pid\"", UINT32_MAX);
    range->name = keep_string(reader, name);
}

static void read_events(struct trace_reader *reader)
{
    int64_t searched_to = 0;

    json_open(&reader->scan, '[');
    while (json_element(&reader->scan)) {
        struct json_span text = trace_event_next(&reader->scan, &searched_to);
        struct json_span name = trace_event_string(text, "\"name\"");
        bool is_oom = json_is(name, "\"[OutOfMemory]\"");

        if (is_oom || json_is(name, "\"[memory]\""))
            read_memory_event(reader, text, is_oom);
        else if (is_annotation(text, name))
            read_annotation(reader, text, name);
        else
            origins_add_event(&reader->origins, text, name);
    }
}

static void read_devices(struct trace_reader *reader)
{
    json_open(&reader->scan, '[');
    while (json_element(&reader->scan)) {
        struct json_span text = json_raw(&reader->scan);
        struct logged_gpu gpu = logged_gpu_missing;

        gpu.device = member_up_to(text, "\"id\"", SNAPSHOT_MAX_DEVICES - 1);
        gpu.name = keep_string(reader, trace_event_string(text, "\"name\""));
        gpu.total_bytes = member_up_to(text, "\"totalGlobalMem\"", MAX_SIZE_BYTES);
        if (known(gpu.device) && reader->gpus.count < SNAPSHOT_MAX_DEVICES)
            VEC_PUSH(&reader->gpus, gpu);
    }
}

static int64_t read_integer(struct json_scan *scan, int64_t most)
{
    int64_t value;

    return json_number(json_raw(scan), 0, &value) ? activity_up_to(value, most) : NO_VALUE;
}

static void read_members(struct trace_reader *reader)
{
    struct json_scan *scan = &reader->scan;
    struct json_span key;

    json_open(scan, '{');
    while (json_member(scan, &key)) {
        if (json_is(key, "traceEvents"))
            read_events(reader);
        else if (json_is(key, "deviceProperties") && json_peek(scan) == '[')
            read_devices(reader);
        else if (json_is(key, "baseTimeNanoseconds"))
            reader->base_ns = larger(read_integer(scan, INT64_MAX), 0);
        else if (json_is(key, "distributedInfo"))
            reader->rank = member_up_to(json_raw(scan), "\"rank\"", INT32_MAX);
        else if (json_is(key, "host_name"))
            reader->host = keep_string(reader, json_raw(scan));
        else if (json_is(key, "cuda_runtime_version"))
            reader->cuda_version = read_integer(scan, INT32_MAX);
        else if (json_is(key, "profile_memory"))
            reader->profiles_memory = read_integer(scan, 1) == 1;
        else
            json_skip(scan);
    }
}

static struct stamp stamp_at(const struct trace_reader *reader, int64_t time_ns)
{
    return time_ns < 0 || __builtin_add_overflow(time_ns, reader->base_ns, &time_ns)
               ? stamp_missing
               : activity_stamp(time_ns);
}

static const struct logged_gpu *gpu_of(const struct trace_reader *reader, int64_t device)
{
    VEC_EACH (const struct logged_gpu, gpu, &reader->gpus)
        if (gpu->device == device)
            return gpu;
    return &logged_gpu_missing;
}

static void add_process(struct trace_reader *reader, const struct memory_event *event)
{
    struct logged_gpu gpu = *gpu_of(reader, event->device);
    struct log *log = &reader->source->log;
    struct property property = {reader->host, event->pid, NO_VALUE, NULL, NULL};
    char value[48];

    gpu.pid = event->pid;
    gpu.host = reader->host;
    if (known(gpu.device))
        log_gpu(log, gpu);
    if (known(reader->cuda_version)) {
        snprintf(value, sizeof value, "%" PRId64 ".%" PRId64, reader->cuda_version / 1000,
                 reader->cuda_version % 1000 / 10);
        property.key = "cuda_version";
        property.value = value;
        log_add_property(log, property);
    }
}

static void add_oom(struct trace_reader *reader, const struct memory_event *event,
                    struct stamp time)
{
    struct oom_message *oom = log_add_oom_message(&reader->source->log);

    oom->time = time;
    oom->pid = event->pid;
    oom->rank = reader->rank;
    oom->device = event->device;
    oom->request_bytes = event->change_bytes;
    oom->capacity_bytes = gpu_of(reader, event->device)->total_bytes;
    oom->allocated_bytes = event->allocated_bytes;
    oom->reserved_bytes = event->reserved_bytes;
    oom->in_allocator = 1;
    oom->in_traceback = 0;
    oom->text = intern_string(&reader->source->log.strings, "[OutOfMemory]");
}

static void add_reading(struct trace_reader *reader, const struct memory_event *event,
                        struct stamp time)
{
    struct reading *reading = log_add_reading(&reader->source->log);

    reading->time = time;
    reading->kind = READING_PROFILER;
    reading->pid = event->pid;
    reading->rank = reader->rank;
    reading->device = event->device;
    reading->allocated_bytes = event->allocated_bytes;
    /* An allocator that keeps no such count reports 0. */
    if (event->reserved_bytes >= event->allocated_bytes)
        reading->reserved_bytes = event->reserved_bytes;
    reading->precision_bytes = 1;
    reading->address = event->address;
    reading->change_bytes = event->change_bytes;
    if (event->change_bytes > 0)
        origins_add_allocation(&reader->origins, event->thread, event->time_ns,
                               reader->source->log.readings.count - 1);
}

static int compare_events(const void *left, const void *right)
{
    const struct memory_event *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
                                    : COMPARE(a->position, b->position);
}

static void add_events(struct trace_reader *reader)
{
    struct map seen = {0}; /* pids with devices */

    VEC_SORT(&reader->events, compare_events);
    VEC_EACH (const struct memory_event, event, &reader->events) {
        struct stamp time = stamp_at(reader, event->time_ns);
        uint64_t key = (uint64_t)event->pid * SNAPSHOT_MAX_DEVICES + (uint64_t)event->device;

        if (time.clock == STAMP_NONE) {
            reader->source->damaged_records++;
            continue;
        }
        if (!(*map_at(&seen, key, 0))++)
            add_process(reader, event);
        (event->is_oom ? add_oom : add_reading)(reader, event, time);
    }
    map_release(&seen);
}

/* Longer ones first, so that a range comes before those inside it. */
static int compare_ranges(const void *left, const void *right)
{
    const struct logged_range *a = left, *b = right;

    if (a->time.ns != b->time.ns)
        return COMPARE(a->time.ns, b->time.ns);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : strcmp(a->name, b->name);
}

static void stamp_ranges(struct trace_reader *reader)
{
    VEC_EACH (struct logged_range, range, &reader->source->log.ranges) {
        range->time = stamp_at(reader, range->time.ns);
        range->end_ns = stamp_at(reader, range->end_ns).ns;
    }
    VEC_SORT(&reader->source->log.ranges, compare_ranges);
}

static int explain_absence(const struct trace_reader *reader, struct error *err)
{
    if (reader->lacks_totals)
        return error_not_recording(err, "a torch.profiler trace whose [memory] events have no "
                                        "totals; record it again with PyTorch 1.13 or later");
    if (reader->has_cpu_memory)
        return error_not_recording(
            err, "a torch.profiler trace whose [memory] events are all of CPU memory; profile "
                 "steps that allocate on the GPU, with torch.profiler.profile(activities=[CPU, "
                 "CUDA], profile_memory=True)");
    return error_not_recording(err, "a Chrome trace without GPU [memory] events; record it with "
                                    "torch.profiler.profile(profile_memory=True)");
}

static int read_trace(struct stream *stream, const struct import_options *options,
                      struct recording *out, struct error *err)
{
    struct trace_reader reader = {.scan = {.stream = stream},
                                  .source = &out->source,
                                  .rank = NO_VALUE,
                                  .cuda_version = NO_VALUE};
    int rc = 0;

    (void)options;
    (json_peek(&reader.scan) == '[' ? read_events : read_members)(&reader);
    add_events(&reader);
    origins_finish(&reader.origins, &out->source.log);
    stamp_ranges(&reader);
    /* Events are in no order, so a part of a trace does not give the peak of any stretch of time.
     */
    if ((reader.events.count || reader.profiles_memory) && json_check(&reader.scan, err) < 0) {
        struct error fault = *err;
        rc = error_set(err, "%s; copy the trace again, or export it again", fault.message);
    } else if (!log_has_memory_data(&out->source.log)) {
        rc = explain_absence(&reader, err);
    }
    source_add_kind(&out->source, "torch-profiler");
    VEC_RELEASE(&reader.events);
    VEC_RELEASE(&reader.gpus);
    text_release(&reader.string);
    return rc;
}

const struct importer chrome_trace_importer = {recognises, read_trace};
