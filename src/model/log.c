#include "model/log.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

const struct stamp stamp_missing = {STAMP_NONE, NO_VALUE, NO_VALUE, NO_VALUE};

const struct logged_gpu logged_gpu_missing = {
    .index = NO_VALUE, .total_bytes = NO_VALUE, .pid = NO_VALUE, .device = NO_VALUE};

static const char *spell_uuid(struct log *log, const char *uuid)
{
    struct text spelled = {0};

    if (!uuid || strncasecmp(uuid, "MIG-", 4) == 0)
        return intern_string(&log->strings, uuid);
    text_printf(&spelled, "GPU-%s", strncasecmp(uuid, "GPU-", 4) == 0 ? uuid + 4 : uuid);
    for (size_t i = 4; i < spelled.length; i++)
        spelled.bytes[i] = (char)tolower((unsigned char)spelled.bytes[i]);
    uuid = intern_string(&log->strings, spelled.bytes);
    text_release(&spelled);
    return uuid;
}

static const char *spell_bus_id(struct log *log, const char *bus_id)
{
    static const char follows[] = "::."; /* domain:bus:device.function */
    unsigned long part[4];
    const char *next = bus_id;
    char spelled[80];

    for (size_t i = 0; i < COUNT_OF(part); i++) {
        char *end = NULL;
        part[i] = next ? strtoul(next, &end, 16) : 0;
        if (!next || end == next || *end != follows[i])
            return intern_string(&log->strings, bus_id);
        next = end + 1;
    }
    snprintf(spelled, sizeof spelled, "%04lx:%02lx:%02lx.%lx", part[0], part[1], part[2], part[3]);
    return intern_string(&log->strings, spelled);
}

int64_t log_gpu(struct log *log, struct logged_gpu gpu)
{
    gpu.uuid = spell_uuid(log, gpu.uuid);
    gpu.bus_id = spell_bus_id(log, gpu.bus_id);
    gpu.name = intern_string(&log->strings, gpu.name);
    gpu.host = intern_string(&log->strings, gpu.host);
    uint32_t index = intern_bytes(&log->gpu_keys, &gpu, sizeof gpu);
    if (index == log->gpus.count)
        VEC_PUSH(&log->gpus, gpu);
    return index;
}

/* A record is a stamp, then numbers up to the offset `end`, then any strings. It comes zeroed. */
static void *as_missing(void *record, size_t end)
{
    *(struct stamp *)record = stamp_missing;
    for (size_t at = sizeof(struct stamp); at < end; at += sizeof(int64_t))
        *(int64_t *)((char *)record + at) = NO_VALUE;
    return record;
}

#define ADD_MISSING(vec, type, first_string)                                                       \
    as_missing(VEC_PUSH(vec, (type){0}), offsetof(type, first_string))

struct gpu_sample *log_add_gpu_sample(struct log *log)
{
    return as_missing(SAMPLES_PUSH(&log->gpu_samples, (struct gpu_sample){0}),
                      offsetof(struct gpu_sample, instance));
}

struct process_sample *log_add_process_sample(struct log *log)
{
    return as_missing(SAMPLES_PUSH(&log->process_samples, (struct process_sample){0}),
                      offsetof(struct process_sample, name));
}

struct cuda_event cuda_event_missing(void)
{
    struct cuda_event event = {0};

    as_missing(&event, offsetof(struct cuda_event, origin));
    return event;
}

struct server server_missing(void)
{
    struct server server = {0};

    for (size_t at = 0; at < offsetof(struct server, program); at += sizeof(int64_t))
        *(int64_t *)((char *)&server + at) = NO_VALUE;
    return server;
}

void clues_add(struct clues *clues, const struct clues *more)
{
    clues->program = clues->program ? clues->program : more->program;
    clues->place = clues->place ? clues->place : more->place;
    clues->platform = clues->platform ? clues->platform : more->platform;
    clues->backend = clues->backend ? clues->backend : more->backend;
    clues->expandable = clues->expandable ? clues->expandable : more->expandable;
    clues->weights = clues->weights ? clues->weights : more->weights;
}

struct cuda_event *log_add_cuda_event(struct log *log)
{
    return VEC_PUSH(&log->cuda_events, cuda_event_missing());
}

struct logged_range *log_add_range(struct log *log)
{
    return ADD_MISSING(&log->ranges, struct logged_range, name);
}

struct reading *log_add_reading(struct log *log)
{
    return ADD_MISSING(&log->readings, struct reading, operation);
}

struct oom_message *log_add_oom_message(struct log *log)
{
    return ADD_MISSING(&log->oom_messages, struct oom_message, where);
}

void log_add_property(struct log *log, struct property property)
{
    property.host = intern_string(&log->strings, property.host);
    property.key = intern_string(&log->strings, property.key);
    property.value = intern_string(&log->strings, property.value);
    VEC_PUSH(&log->properties, property);
}

const char *step_kind_name(enum step_kind kind)
{
    return kind == STEP_OF_OPTIMIZER ? "step" : "call";
}

bool log_has_memory_data(const struct log *log)
{
    struct gpu_sample gpu;
    struct process_sample process;

    for (struct sample_walk walk = SAMPLES_WALK(&log->gpu_samples); samples_next(&walk, &gpu);)
        if (known(gpu.used_bytes))
            return true;
    for (struct sample_walk walk = SAMPLES_WALK(&log->process_samples);
         samples_next(&walk, &process);)
        if (known(process.used_bytes))
            return true;
    return log->cuda_events.count || log->readings.count || log->oom_messages.count ||
           log->servers.count;
}

void log_release(struct log *log)
{
    VEC_RELEASE(&log->gpus);
    SAMPLES_RELEASE(&log->gpu_samples);
    SAMPLES_RELEASE(&log->process_samples);
    VEC_RELEASE(&log->cuda_events);
    VEC_RELEASE(&log->ranges);
    VEC_RELEASE(&log->readings);
    VEC_RELEASE(&log->steps);
    VEC_RELEASE(&log->oom_messages);
    VEC_RELEASE(&log->oom_neighbours);
    VEC_RELEASE(&log->oom_buffers);
    VEC_RELEASE(&log->servers);
    VEC_RELEASE(&log->properties);
    intern_release(&log->strings);
    intern_release(&log->gpu_keys);
}
