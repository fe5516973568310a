/* The output of nvidia-smi -q -x. A loop writes one document after another, so expat is given each
 * from its root element on. That leaves out the DOCTYPE too, and with it any entities. */
#include <expat.h>
#include <string.h>

#include "import/csv.h"
#include "import/smi/figures.h"
#include "import/smi/formats.h"
#include "import/smi/report.h"
#include "import/timestamp.h"

#define ROOT "nvidia_smi_log"

enum { MAX_PATH_BYTES = 1024, MAX_VALUE_BYTES = 4096 };

struct smi_xml {
    struct smi_report report;
    XML_Parser parser; /* NULL between documents */
    bool broken;
    struct text path; /* of the open element: "/nvidia_smi_log/gpu/uuid" */
    struct text value, input;
};

struct smi_xml *smi_xml_open(struct source *source)
{
    struct smi_xml *xml = xcalloc(1, sizeof *xml);

    xml->report = smi_report_new(source, "nvidia-smi-xml");
    return xml;
}

/* The rest of `path` after a start; else NULL. */
static const char *below(const char *path, const char *start)
{
    return path && starts_with(path, start) ? path + strlen(start) : NULL;
}

static void start_element(void *state, const XML_Char *name, const XML_Char **attributes)
{
    struct smi_xml *xml = state;
    struct smi_report *report = &xml->report;

    text_puts(&xml->path, "/");
    text_puts(&xml->path, name);
    text_clear(&xml->value);
    if (xml->path.length > MAX_PATH_BYTES)
        XML_StopParser(xml->parser, XML_FALSE);
    const char *path = below(xml->path.bytes, "/" ROOT "/gpu");
    if (same_string(path, "")) {
        struct smi_device *device = smi_report_add_device(report);
        for (; *attributes; attributes += 2)
            if (strcmp(attributes[0], "id") == 0)
                device->gpu.bus_id = smi_report_string(report, attributes[1]);
    } else if (same_string(path, "/mig_devices/mig_device")) {
        smi_report_add_instance(report);
    } else if (same_string(path, "/processes/process_info")) {
        smi_report_add_process(report);
    }
}

static void characters(void *state, const XML_Char *text, int length)
{
    struct smi_xml *xml = state;

    for (; length && !xml->value.length && strchr(" \t\n", *text); length--)
        text++;
    if (length && xml->value.length < MAX_VALUE_BYTES)
        text_append(&xml->value, text, (size_t)length);
}

static void read_device(struct smi_report *report, const char *path, const char *value)
{
    struct smi_device *device = VEC_LAST(&report->devices);
    const char *key;

    if ((key = below(path, "fb_memory_usage/")) || (key = below(path, "memory_usage/"))) {
        smi_memory_set(&device->memory, key, value);
        device->sampled |= strcmp(key, "used") == 0;
    } else if ((key = below(path, "processes/process_info/"))) {
        smi_report_set_process(report, key, value);
    } else if ((key = below(path, "mig_devices/mig_device/"))) {
        if (strstr(key, "fb_memory_usage/"))
            smi_memory_set(&VEC_LAST(&report->instances)->memory, path_base(key), value);
        else if (strcmp(key, "gpu_instance_id") == 0)
            VEC_LAST(&report->instances)->id = smi_id(value);
    } else if (strcmp(path, "product_name") == 0) {
        device->gpu.name = smi_report_string(report, value);
    } else if (strcmp(path, "uuid") == 0) {
        device->gpu.uuid = smi_report_string(report, value);
    } else if (strcmp(path, "utilization/gpu_util") == 0) {
        device->utilization_percent = smi_percent(value);
    } else if (strcmp(path, "processes") == 0) {
        device->processes_listed = !smi_is_missing(value);
    }
}

static void end_element(void *state, const XML_Char *name)
{
    struct smi_xml *xml = state;
    struct smi_report *report = &xml->report;
    const char *path = below(xml->path.bytes, "/" ROOT "/"), *in_gpu = below(path, "gpu/");

    while (xml->value.length && strchr(" \t\n", xml->value.bytes[xml->value.length - 1]))
        xml->value.bytes[--xml->value.length] = '\0';
    const char *value = text_string(&xml->value);
    if (in_gpu) {
        read_device(report, in_gpu, value);
    } else if (same_string(path, "timestamp")) {
        if (known(report->time.ns))
            smi_report_flush(report);
        report->time = timestamp_dated(value);
    } else if (same_string(path, "attached_gpus")) {
        report->attached_gpus = smi_id(value);
    } else if (same_string(path, "driver_version")) {
        smi_set_property(&report->source->log, "driver_version", value);
    }
    xml->path.length -= strlen(name) + 1;
    xml->path.bytes[xml->path.length] = '\0';
    text_clear(&xml->value);
}

/* Of a damaged document, the elements that were closed are kept. */
static void end_document(struct smi_xml *xml)
{
    if (!xml->parser)
        return;
    if (xml->broken || XML_Parse(xml->parser, "", 0, XML_TRUE) != XML_STATUS_OK)
        smi_report_damage(&xml->report, "the rest of a cut or malformed XML document");
    XML_ParserFree(xml->parser);
    xml->parser = NULL;
    smi_report_flush(&xml->report);
}

static void start_document(struct smi_xml *xml)
{
    end_document(xml);
    xml->parser = memory_check(XML_ParserCreate("UTF-8"));
    xml->broken = false;
    text_clear(&xml->path);
    XML_SetUserData(xml->parser, xml);
    XML_SetElementHandler(xml->parser, start_element, end_element);
    XML_SetCharacterDataHandler(xml->parser, characters);
}

static void feed(struct smi_xml *xml, const char *text, size_t length)
{
    if (xml->parser && !xml->broken)
        xml->broken = XML_Parse(xml->parser, text, (int)length, XML_FALSE) != XML_STATUS_OK;
}

bool smi_xml_take(struct smi_xml *xml, const struct line *line)
{
    const char *tag = strchr(line->text, '<');

    if ((!xml->parser || xml->broken) && !(tag && strstr(tag, "<" ROOT)))
        return false;
    /* Process names come in whatever encoding the system uses. */
    text_clear(&xml->input);
    text_append_clean(&xml->input, line->text, true);
    text_puts(&xml->input, "\n");
    const char *fed = xml->input.bytes;
    for (const char *root = fed; (root = strstr(root, ROOT)); root += strlen(ROOT)) {
        size_t before = (size_t)(root - fed);
        if (before >= 1 && root[-1] == '<') {
            feed(xml, fed, before - 1);
            start_document(xml);
            fed = root - 1;
        } else if (before >= 2 && root[-2] == '<' && root[-1] == '/' && root[strlen(ROOT)] == '>') {
            feed(xml, fed, before + strlen(ROOT ">"));
            end_document(xml);
            fed = root + strlen(ROOT ">");
        }
    }
    feed(xml, fed, strlen(fed));
    return true;
}

void smi_xml_close(struct smi_xml *xml)
{
    end_document(xml);
    smi_report_release(&xml->report);
    text_release(&xml->path);
    text_release(&xml->value);
    text_release(&xml->input);
    free(xml);
}

bool smi_xml_is_whole_file(const char *head, size_t length)
{
    (void)length;
    return head[strspn(head, " \t\r\n")] == '<' && strstr(head, "<" ROOT);
}
