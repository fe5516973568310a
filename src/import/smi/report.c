#include "import/smi/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/map.h"
#include "import/smi/figures.h"

static const struct smi_memory memory_missing = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

struct smi_report smi_report_new(struct source *source, const char *kind)
{
    return (struct smi_report){source, kind, stamp_missing, .attached_gpus = NO_VALUE};
}

struct smi_device *smi_report_add_device(struct smi_report *report)
{
    struct smi_device device = {logged_gpu_missing, memory_missing,
                                .utilization_percent = NO_VALUE};

    return VEC_PUSH(&report->devices, device);
}

struct smi_instance *smi_report_add_instance(struct smi_report *report)
{
    struct smi_instance instance = {report->devices.count - 1, NO_VALUE, memory_missing};

    return VEC_PUSH(&report->instances, instance);
}

struct smi_process *smi_report_add_process(struct smi_report *report)
{
    struct smi_process process = {report->devices.count - 1, NO_VALUE, NO_VALUE, NULL, NULL};

    return VEC_PUSH(&report->processes, process);
}

const char *smi_report_string(struct smi_report *report, const char *text)
{
    return *text && !smi_is_missing(text) ? intern_string(&report->source->log.strings, text)
                                          : NULL;
}

void smi_memory_set(struct smi_memory *memory, const char *name, const char *value)
{
    if (strcasecmp(name, "used") == 0)
        memory->used_bytes = smi_size(value);
    else if (strcasecmp(name, "total") == 0)
        memory->total_bytes = smi_size(value);
    else if (strcasecmp(name, "reserved") == 0)
        memory->reserved_bytes = smi_size(value);
    else if (strcasecmp(name, "free") == 0)
        memory->free_bytes = smi_size(value);
}

void smi_report_set_process(struct smi_report *report, const char *key, const char *value)
{
    struct smi_process *process = VEC_LAST(&report->processes);

    if (strcmp(key, "pid") == 0 || strcmp(key, "Process ID") == 0)
        process->pid = smi_id(value);
    else if (strcasecmp(key, "type") == 0)
        process->type = smi_report_string(report, value);
    else if (strcmp(key, "process_name") == 0 || strcmp(key, "Name") == 0)
        process->name = smi_report_string(report, value);
    else if (strcmp(key, "used_memory") == 0 || strcmp(key, "Used GPU Memory") == 0)
        process->used_bytes = smi_size(value);
}

void smi_report_damage(struct smi_report *report, const char *what)
{
    report->source->damaged_records++;
    source_add_note(report->source, "skipped %s", what);
}

static void add_memory(struct smi_report *report, int64_t poll, const struct smi_device *device,
                       const struct smi_memory *memory, const char *instance)
{
    *log_add_gpu_sample(&report->source->log) =
        (struct gpu_sample){report->time,
                            device->in_log,
                            poll,
                            memory->used_bytes,
                            memory->total_bytes,
                            memory->reserved_bytes,
                            memory->free_bytes,
                            instance ? NO_VALUE : device->utilization_percent,
                            instance};
}

static void add_process(struct smi_report *report, int64_t poll, struct smi_process process)
{
    struct smi_device *device = &report->devices.items[process.device];

    *log_add_process_sample(&report->source->log) =
        (struct process_sample){report->time,       device->in_log, poll,        process.pid,
                                process.used_bytes, process.name,   process.type};
    device->has_processes = true;
}

static void add_poll(struct smi_report *report)
{
    struct smi_device *devices = report->devices.items;
    int64_t poll = smi_next_poll(&report->source->log);
    struct map seen = {0};

    VEC_EACH (struct smi_device, device, &report->devices) {
        /* -q prints no index, but lists the GPUs in that order. */
        if (report->attached_gpus == (int64_t)report->devices.count)
            device->gpu.index = device - devices;
        device->gpu.total_bytes = device->memory.total_bytes;
        device->in_log = log_gpu(&report->source->log, device->gpu);
        if (device->sampled)
            add_memory(report, poll, device, &device->memory, NULL);
    }
    VEC_EACH (const struct smi_instance, instance, &report->instances) {
        char name[32];
        if (!known(instance->id) || !known(instance->memory.used_bytes) ||
            (*map_at(&seen, (uint64_t)instance->device << 32 | (uint64_t)instance->id, 0))++)
            continue;
        snprintf(name, sizeof name, "GI %" PRId64, instance->id);
        add_memory(report, poll, &devices[instance->device], &instance->memory,
                   smi_report_string(report, name));
    }
    map_release(&seen);
    VEC_EACH (const struct smi_process, process, &report->processes)
        if (known(process->pid))
            add_process(report, poll, *process);
    for (size_t i = 0; i < report->devices.count; i++)
        if (devices[i].processes_listed && !devices[i].has_processes)
            add_process(report, poll, (struct smi_process){i, NO_VALUE, NO_VALUE, NULL, NULL});
    source_add_kind(report->source, report->kind);
}

void smi_report_flush(struct smi_report *report)
{
    if (report->devices.count)
        add_poll(report);
    report->devices.count = report->instances.count = report->processes.count = 0;
    report->time = stamp_missing;
    report->attached_gpus = NO_VALUE;
}

void smi_report_release(struct smi_report *report)
{
    smi_report_flush(report);
    VEC_RELEASE(&report->devices);
    VEC_RELEASE(&report->instances);
    VEC_RELEASE(&report->processes);
}
