#include "import/smi/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/map.h"
#include "import/smi/figures.h"

static const struct smi_memory memory_missing = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

struct smi_device *smi_report_add_device(struct smi_report *report)
{
    struct smi_device device = {logged_gpu_missing, memory_missing, NO_VALUE, false, false};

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

void smi_report_damage(struct smi_report *report, const char *what)
{
    report->source->damaged_records++;
    source_add_note(report->source, "skipped %s", what);
}

/* A device on its way into the log. */
struct entry {
    int64_t gpu, poll;
    bool has_processes;
};

static struct gpu_sample *add_memory(struct smi_report *report, const struct entry *entry,
                                     const struct smi_memory *memory)
{
    struct gpu_sample *sample = log_add_gpu_sample(&report->source->log);

    sample->time = report->time;
    sample->gpu = entry->gpu;
    sample->poll = entry->poll;
    sample->used_bytes = memory->used_bytes;
    sample->total_bytes = memory->total_bytes;
    sample->reserved_bytes = memory->reserved_bytes;
    sample->free_bytes = memory->free_bytes;
    return sample;
}

static void add_devices(struct smi_report *report, struct entry *entries)
{
    struct log *log = &report->source->log;
    int64_t poll = smi_next_poll(log);

    for (size_t i = 0; i < report->devices.count; i++) {
        struct smi_device *device = &report->devices.items[i];
        /* -q prints no index, but lists the GPUs in that order. */
        if (report->attached_gpus == (int64_t)report->devices.count)
            device->gpu.index = (int64_t)i;
        device->gpu.total_bytes = device->memory.total_bytes;
        entries[i] = (struct entry){log_gpu(log, device->gpu), poll, false};
        if (device->sampled)
            add_memory(report, &entries[i], &device->memory)->utilization_percent =
                device->utilization_percent;
    }
}

static void add_instances(struct smi_report *report, const struct entry *entries)
{
    struct map seen = {0};

    VEC_EACH (const struct smi_instance, instance, &report->instances) {
        char name[32];
        if (!known(instance->id) || !known(instance->memory.used_bytes) ||
            (*map_at(&seen, (uint64_t)instance->device << 32 | (uint64_t)instance->id, 0))++)
            continue;
        snprintf(name, sizeof name, "GI %" PRId64, instance->id);
        add_memory(report, &entries[instance->device], &instance->memory)->instance =
            smi_report_string(report, name);
    }
    map_release(&seen);
}

static struct process_sample *add_process(struct smi_report *report, struct entry *entry)
{
    struct process_sample *sample = log_add_process_sample(&report->source->log);

    sample->time = report->time;
    sample->gpu = entry->gpu;
    sample->poll = entry->poll;
    entry->has_processes = true;
    return sample;
}

static void add_processes(struct smi_report *report, struct entry *entries)
{
    VEC_EACH (const struct smi_process, process, &report->processes) {
        if (!known(process->pid))
            continue;
        struct process_sample *sample = add_process(report, &entries[process->device]);
        sample->pid = process->pid;
        sample->used_bytes = process->used_bytes;
        sample->name = process->name;
        sample->type = process->type;
    }
    for (size_t i = 0; i < report->devices.count; i++)
        if (report->devices.items[i].processes_listed && !entries[i].has_processes)
            add_process(report, &entries[i]);
}

void smi_report_flush(struct smi_report *report)
{
    if (report->devices.count) {
        struct entry *entries = xcalloc(report->devices.count, sizeof *entries);
        add_devices(report, entries);
        add_instances(report, entries);
        add_processes(report, entries);
        source_add_kind(report->source, report->kind);
        free(entries);
    }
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
