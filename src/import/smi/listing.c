/* The output of nvidia-smi -q: headings and "key : value" lines. Pastes lose the indentation, so
 * their order alone says what a key belongs to. */
#include <string.h>
#include <strings.h>

#include "import/csv.h"
#include "import/smi/figures.h"
#include "import/smi/formats.h"
#include "import/smi/report.h"
#include "import/timestamp.h"

enum section { SECTION_OTHER, SECTION_MEMORY, SECTION_INSTANCE_MEMORY, SECTION_PROCESSES };

struct smi_listing {
    struct smi_report report;
    bool started;
    enum section section;
    bool in_instance; /* after "MIG Device", until its memory was read */
    bool in_process;  /* the last of the report's processes is being listed */
    struct text copy;
};

struct smi_listing *smi_listing_open(struct source *source)
{
    struct smi_listing *listing = xcalloc(1, sizeof *listing);

    listing->report = smi_report_new(source, "nvidia-smi-q");
    return listing;
}

static void enter(struct smi_listing *listing, enum section section)
{
    listing->section = section;
    listing->in_process = false;
}

static void start_report(struct smi_listing *listing)
{
    smi_report_flush(&listing->report);
    enter(listing, SECTION_OTHER);
    listing->started = true;
}

static void start_device(struct smi_listing *listing, const char *bus_id)
{
    struct smi_report *report = &listing->report;

    if (report->devices.count && same_string(report->devices.items[0].gpu.bus_id, bus_id))
        start_report(listing);
    bus_id = smi_report_string(report, bus_id);
    smi_report_add_device(report)->gpu.bus_id = bus_id;
    enter(listing, SECTION_OTHER);
    listing->in_instance = false;
    listing->started = true;
}

static void read_heading(struct smi_listing *listing, const char *heading)
{
    enter(listing, SECTION_OTHER);
    if (strcmp(heading, "MIG Device") == 0) {
        smi_report_add_instance(&listing->report);
        listing->in_instance = true;
    } else if (listing->in_instance && ends_with(heading, "FB Memory Usage")) {
        enter(listing, SECTION_INSTANCE_MEMORY);
        listing->in_instance = false;
    } else if (strcmp(heading, "FB Memory Usage") == 0 || strcmp(heading, "Memory Usage") == 0) {
        enter(listing, SECTION_MEMORY);
    } else if (strcmp(heading, "Processes") == 0) {
        enter(listing, SECTION_PROCESSES);
    }
}

static void read_device_key(struct smi_listing *listing, const char *key, const char *value)
{
    struct smi_report *report = &listing->report;
    struct smi_device *device = VEC_LAST(&report->devices);

    if (strcmp(key, "Product Name") == 0) {
        device->gpu.name = smi_report_string(report, value);
    } else if (strcmp(key, "GPU UUID") == 0) {
        device->gpu.uuid = smi_report_string(report, value);
        listing->in_instance = false;
    } else if (strcmp(key, "Processes") == 0) {
        device->processes_listed = strcmp(value, "None") == 0;
    } else if (listing->in_instance && strcasecmp(key, "GPU Instance ID") == 0) {
        VEC_LAST(&report->instances)->id = smi_id(value);
    } else if (listing->section == SECTION_MEMORY) {
        smi_memory_set(&device->memory, key, value);
        device->sampled |= strcmp(key, "Used") == 0;
    } else if (listing->section == SECTION_INSTANCE_MEMORY) {
        smi_memory_set(&VEC_LAST(&report->instances)->memory, key, value);
    } else if (listing->section == SECTION_PROCESSES) {
        if (strcmp(key, "Process ID") == 0) {
            smi_report_add_process(report);
            listing->in_process = true;
        }
        if (listing->in_process)
            smi_report_set_process(report, key, value);
    } else if (strcasecmp(key, "GPU") == 0 && ends_with(value, "%")) {
        device->utilization_percent = smi_percent(value);
    }
}

static void read_key(struct smi_listing *listing, const char *key, const char *value)
{
    struct smi_report *report = &listing->report;

    if (strcmp(key, "Timestamp") == 0) {
        start_report(listing);
        report->time = timestamp_dated(value);
    } else if (report->devices.count) {
        read_device_key(listing, key, value);
    } else if (strcmp(key, "Attached GPUs") == 0) {
        report->attached_gpus = smi_id(value);
    } else if (strcmp(key, "Driver Version") == 0 || strcmp(key, "KMD Version") == 0) {
        smi_set_property(&report->source->log, "driver_version", value);
    }
}

bool smi_listing_take(struct smi_listing *listing, const struct line *line)
{
    const char *start = line->text + strspn(line->text, " \t");
    size_t bus_id_length = starts_with(start, "GPU ") ? smi_bus_id_length(start + 4) : 0;

    if (*start == '=' && strstr(start, "=NVSMI LOG=")) {
        start_report(listing);
        return true;
    }
    if (!listing->started && !bus_id_length)
        return false;
    text_clear(&listing->copy);
    text_puts(&listing->copy, start);
    char *text = csv_trim(listing->copy.bytes), *colon = strstr(text, " :");
    if (bus_id_length && !text[4 + bus_id_length]) {
        start_device(listing, text + 4);
        return true;
    }
    if (!listing->started || !colon) {
        if (listing->report.devices.count)
            read_heading(listing, text);
        return false; /* any text may pass for a heading, another format's too */
    }
    *colon = '\0';
    const char *value = csv_trim(colon + 2);
    /* A size proves itself whole by its unit; no other value of a cut line does. */
    if (line->ended || known(smi_size(value)) || strcmp(value, "None") == 0)
        read_key(listing, csv_trim(text), value);
    else if (listing->section != SECTION_OTHER)
        smi_report_damage(&listing->report, "a cut line");
    return true;
}

void smi_listing_close(struct smi_listing *listing)
{
    smi_report_release(&listing->report);
    text_release(&listing->copy);
    free(listing);
}
