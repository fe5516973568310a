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

struct gpu_sample *log_add_gpu_sample(struct log *log)
{
    struct gpu_sample missing = {.time = stamp_missing,
                                 .gpu = NO_VALUE,
                                 .poll = NO_VALUE,
                                 .used_bytes = NO_VALUE,
                                 .total_bytes = NO_VALUE,
                                 .reserved_bytes = NO_VALUE,
                                 .free_bytes = NO_VALUE,
                                 .utilization_percent = NO_VALUE};

    return VEC_PUSH(&log->gpu_samples, missing);
}

struct process_sample *log_add_process_sample(struct log *log)
{
    struct process_sample missing = {.time = stamp_missing,
                                     .gpu = NO_VALUE,
                                     .poll = NO_VALUE,
                                     .pid = NO_VALUE,
                                     .used_bytes = NO_VALUE};

    return VEC_PUSH(&log->process_samples, missing);
}

struct cuda_event cuda_event_missing(void)
{
    return (struct cuda_event){.time = stamp_missing,
                               .operation = NO_VALUE,
                               .memory_kind = NO_VALUE,
                               .pid = NO_VALUE,
                               .device = NO_VALUE,
                               .context = NO_VALUE,
                               .stream = NO_VALUE,
                               .correlation = NO_VALUE,
                               .address = NO_VALUE,
                               .size_bytes = NO_VALUE,
                               .pc = NO_VALUE,
                               .is_async = NO_VALUE,
                               .pool_type = NO_VALUE,
                               .pool_address = NO_VALUE,
                               .pool_size_bytes = NO_VALUE,
                               .pool_used_bytes = NO_VALUE,
                               .pool_threshold_bytes = NO_VALUE};
}

struct cuda_event *log_add_cuda_event(struct log *log)
{
    return VEC_PUSH(&log->cuda_events, cuda_event_missing());
}

struct logged_range *log_add_range(struct log *log)
{
    struct logged_range missing = {.time = stamp_missing, .end_ns = NO_VALUE, .pid = NO_VALUE};

    return VEC_PUSH(&log->ranges, missing);
}

struct reading *log_add_reading(struct log *log)
{
    struct reading missing = {.time = stamp_missing,
                              .kind = NO_VALUE,
                              .pid = NO_VALUE,
                              .rank = NO_VALUE,
                              .device = NO_VALUE,
                              .requested_bytes = NO_VALUE,
                              .allocated_bytes = NO_VALUE,
                              .active_bytes = NO_VALUE,
                              .reserved_bytes = NO_VALUE,
                              .unreleasable_bytes = NO_VALUE,
                              .peak_requested_bytes = NO_VALUE,
                              .peak_allocated_bytes = NO_VALUE,
                              .peak_active_bytes = NO_VALUE,
                              .peak_reserved_bytes = NO_VALUE,
                              .precision_bytes = NO_VALUE,
                              .ooms = NO_VALUE,
                              .retries = NO_VALUE,
                              .address = NO_VALUE,
                              .change_bytes = NO_VALUE};

    for (int category = 0; category < BUILTIN_CATEGORIES; category++)
        missing.category_bytes[category] = NO_VALUE;
    return VEC_PUSH(&log->readings, missing);
}

struct oom_message *log_add_oom_message(struct log *log)
{
    struct oom_message missing = {.time = stamp_missing,
                                  .line = NO_VALUE,
                                  .pid = NO_VALUE,
                                  .rank = NO_VALUE,
                                  .device = NO_VALUE,
                                  .request_bytes = NO_VALUE,
                                  .capacity_bytes = NO_VALUE,
                                  .free_bytes = NO_VALUE,
                                  .allowed_bytes = NO_VALUE,
                                  .allocated_bytes = NO_VALUE,
                                  .reserved_bytes = NO_VALUE,
                                  .private_pool_bytes = NO_VALUE,
                                  .process_bytes = NO_VALUE,
                                  .in_allocator = NO_VALUE,
                                  .in_traceback = NO_VALUE};

    return VEC_PUSH(&log->oom_messages, missing);
}

void log_add_property(struct log *log, struct property property)
{
    property.host = intern_string(&log->strings, property.host);
    property.key = intern_string(&log->strings, property.key);
    property.value = intern_string(&log->strings, property.value);
    VEC_PUSH(&log->properties, property);
}

bool log_has_memory_data(const struct log *log)
{
    VEC_EACH (const struct gpu_sample, sample, &log->gpu_samples)
        if (known(sample->used_bytes))
            return true;
    VEC_EACH (const struct process_sample, sample, &log->process_samples)
        if (known(sample->used_bytes))
            return true;
    return log->cuda_events.count || log->readings.count || log->oom_messages.count;
}

void log_release(struct log *log)
{
    VEC_RELEASE(&log->gpus);
    VEC_RELEASE(&log->gpu_samples);
    VEC_RELEASE(&log->process_samples);
    VEC_RELEASE(&log->cuda_events);
    VEC_RELEASE(&log->ranges);
    VEC_RELEASE(&log->readings);
    VEC_RELEASE(&log->oom_messages);
    VEC_RELEASE(&log->oom_neighbours);
    VEC_RELEASE(&log->properties);
    intern_release(&log->strings);
    intern_release(&log->gpu_keys);
}
