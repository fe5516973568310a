/* The boxed table, read as a sequence of cells between bars. Neither padding nor line ends matter,
 * as pastes lose both, and whatever a logger put before the first bar is one more ignored cell. */
#include <string.h>

#include "import/csv.h"
#include "import/smi/figures.h"
#include "import/smi/formats.h"
#include "import/smi/report.h"

enum part { PART_NONE, PART_GPUS, PART_INSTANCES, PART_PROCESSES };

struct smi_box {
    struct smi_report report;
    enum part part;
    struct smi_device *unmeasured; /* its first line was read, and its memory is due */
    struct smi_device *measured;   /* the last cell was its memory, so its utilization is due */
    bool in_list;                  /* below the heading of the processes */
    struct text copy;
    struct csv_row words;
};

struct smi_box *smi_box_open(struct source *source)
{
    struct smi_box *box = xcalloc(1, sizeof *box);

    box->report = smi_report_new(source, "nvidia-smi-table");
    return box;
}

static void give_up_on_memory(struct smi_box *box)
{
    if (box->unmeasured)
        smi_report_damage(&box->report, "a GPU whose line of memory is cut or missing");
    box->unmeasured = box->measured = NULL;
}

static void start_table(struct smi_box *box, struct stamp date)
{
    give_up_on_memory(box);
    smi_report_flush(&box->report);
    box->report.time = date;
    box->part = PART_GPUS;
}

static void read_version(struct smi_box *box, const char *banner, const char *label,
                         const char *key)
{
    const char *found = strstr(banner, label);

    if (!found)
        return;
    csv_split_words(&box->words, found + strlen(label), SIZE_MAX);
    smi_set_property(&box->report.source->log, key, csv_cell(&box->words, 0));
}

static struct smi_device *find_device(struct smi_box *box, int64_t index)
{
    VEC_EACH (struct smi_device, device, &box->report.devices)
        if (device->gpu.index == index)
            return device;
    return NULL;
}

/* The position of a GPU in the report, where it is added if only its processes were pasted. */
static size_t device_position(struct smi_box *box, int64_t index)
{
    struct smi_device *device = find_device(box, index);

    if (!device) {
        device = smi_report_add_device(&box->report);
        device->gpu.index = index;
    }
    return (size_t)(device - box->report.devices.items);
}

static int64_t index_in(const struct csv_row *words)
{
    int64_t index = smi_id(csv_cell(words, 0));

    return index < SMI_MAX_INDEX ? index : NO_VALUE;
}

static bool ends_in_mode(const char *title)
{
    const char *mode = strrchr(title, ' ');

    return mode && strlen(mode) > 2 && strstr(" On Off WDDM TCC MCDM", mode);
}

/* "0  Tesla P40  Off" and "00000000:88:00.0 Off". People mask the bus id before they paste. */
static bool read_gpu(struct smi_box *box, const char *title, char *address, struct stamp date)
{
    size_t length = smi_bus_id_length(address);

    if (!length && !(box->part == PART_GPUS && ends_in_mode(title)))
        return false;
    csv_split_words(&box->words, title, 2);
    int64_t index = index_in(&box->words);
    if (!known(index) || box->words.cells.count != 2)
        return false;
    if (box->part != PART_GPUS || find_device(box, index))
        start_table(box, date);
    give_up_on_memory(box);
    char *name = box->words.cells.items[1], *mode = strrchr(name, ' ');
    if (mode)
        *mode = '\0';
    address[length] = '\0';
    box->unmeasured = smi_report_add_device(&box->report);
    box->unmeasured->gpu.index = index;
    box->unmeasured->gpu.name = smi_report_string(&box->report, csv_trim(name));
    box->unmeasured->gpu.bus_id = smi_report_string(&box->report, address);
    return true;
}

/* "7668MiB / 11172MiB" */
static bool read_memory(char *cell, struct smi_memory *memory)
{
    char *slash = strstr(cell, "B /");

    if (!slash && !(slash = strstr(cell, "B/")))
        return false;
    slash = strchr(slash, '/');
    *slash = '\0';
    int64_t used_bytes = smi_size(csv_trim(cell)), total_bytes = smi_size(csv_trim(slash + 1));
    if (!known(used_bytes) || !known(total_bytes))
        return false;
    memory->used_bytes = used_bytes;
    memory->total_bytes = total_bytes;
    return true;
}

/* The cell of the memory follows that of the fan, temperature and power. */
static void read_gpu_memory(struct smi_box *box, const char *before, char *cell)
{
    bool unavailable = strchr(before, '/') && !smi_is_missing(before) &&
                       (starts_with(cell, "N/A") || starts_with(cell, "Not Supported") ||
                        starts_with(cell, "ERR!") || starts_with(cell, "Insufficient"));

    if (unavailable || read_memory(cell, &box->unmeasured->memory)) {
        box->unmeasured->sampled = true;
        box->measured = box->unmeasured;
        box->unmeasured = NULL;
    }
}

/* "0  2  0  0" (GPU, GI, CI, device) and its memory. BAR1's follows an empty cell. */
static void read_instance(struct smi_box *box, const char *before, char *cell)
{
    struct smi_memory memory = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

    csv_split_words(&box->words, before, SIZE_MAX);
    if (box->words.cells.count != 4 || !known(index_in(&box->words)) || !read_memory(cell, &memory))
        return;
    size_t device = device_position(box, index_in(&box->words));
    *smi_report_add_instance(&box->report) =
        (struct smi_instance){device, smi_id(csv_cell(&box->words, 1)), memory};
}

static bool is_process_type(const char *word)
{
    return *word && strlen(word) <= 5 && !word[strspn(word, "CGMO+")];
}

/* "0  N/A  N/A  10291  C  python  2566MiB"; old drivers lack the second and third word. */
static bool read_process(struct smi_box *box, const char *cell)
{
    csv_split_words(&box->words, cell, 6);
    size_t type = is_process_type(csv_cell(&box->words, 2)) ? 2 : 4;
    csv_split_words(&box->words, cell, type + 2);
    int64_t index = index_in(&box->words), pid = smi_id(csv_cell(&box->words, type - 1));
    if (box->words.cells.count != type + 2 || !known(index) || !known(pid) ||
        !is_process_type(csv_cell(&box->words, type)))
        return false;
    char *name = box->words.cells.items[type + 1], *gap = strrchr(name, ' ');
    const char *size = gap ? gap + 1 : name;
    if (!known(smi_size(size)) && !smi_is_missing(size))
        return false;
    struct smi_process process = {device_position(box, index), pid, smi_size(size), NULL,
                                  smi_report_string(&box->report, csv_cell(&box->words, type))};
    if (gap) {
        *gap = '\0';
        process.name = smi_report_string(&box->report, csv_trim(name));
    }
    *smi_report_add_process(&box->report) = process;
    return true;
}

static void read_list_cell(struct smi_box *box, const char *cell, bool enclosed)
{
    if (starts_with(cell, "===") || read_process(box, cell)) {
        box->in_list = true;
    } else if (box->in_list && (strstr(cell, "+---") || starts_with(cell, "No running"))) {
        VEC_EACH (struct smi_device, device, &box->report.devices)
            device->processes_listed = true;
        box->part = PART_NONE;
    } else if (box->in_list && enclosed && *cell >= '0' && *cell <= '9') {
        smi_report_damage(&box->report, "a cut or broken line of a process");
    }
}

static void start_part(struct smi_box *box, enum part part)
{
    if (box->part == PART_NONE || box->part >= part)
        start_table(box, stamp_missing);
    give_up_on_memory(box);
    box->part = part;
    box->in_list = false;
}

static void read_cell(struct smi_box *box, const char *before, char *cell, bool after_bar,
                      struct stamp date)
{
    struct smi_device *measured = box->measured;

    box->measured = NULL;
    if (starts_with(cell, "NVIDIA-SMI ") && strstr(cell, "Version")) {
        start_table(box, date);
        read_version(box, cell, "Driver Version:", "driver_version");
        read_version(box, cell, "KMD Version:", "driver_version");
    } else if (starts_with(cell, "Processes:")) {
        start_part(box, PART_PROCESSES);
    } else if (starts_with(cell, "MIG devices:")) {
        start_part(box, PART_INSTANCES);
    } else if (read_gpu(box, before, cell, date)) {
        return;
    } else if (measured && strchr(cell, '%')) {
        measured->utilization_percent = smi_percent(cell);
    } else if (box->unmeasured) {
        read_gpu_memory(box, before, cell);
    } else if (box->part == PART_INSTANCES) {
        read_instance(box, before, cell);
    } else if (box->part == PART_PROCESSES) {
        read_list_cell(box, cell, after_bar);
    }
}

/* Progress bars and loggers print bars too. A table starts with its banner or, where only part of
 * it was pasted, with a bus id or the heading of the processes. */
static bool may_start_table(const char *bar)
{
    for (; bar; bar = strchr(bar + 1, '|')) {
        const char *cell = bar + 1;
        while (*cell == ' ')
            cell++;
        if ((*cell == 'N' && starts_with(cell, "NVIDIA-SMI ")) ||
            (*cell == 'P' && starts_with(cell, "Processes:")) ||
            (*cell == '0' && smi_bus_id_length(cell)))
            return true;
    }
    return false;
}

bool smi_box_take(struct smi_box *box, const struct line *line, struct stamp date)
{
    const char *bar = strchr(line->text, '|'), *before = "";
    const char *corner = strchr(line->text, '+');
    bool border = corner && strstr(corner, "+----");

    if (box->part == PART_NONE ? !may_start_table(bar) : !bar && !border)
        return border;
    text_clear(&box->copy);
    text_puts(&box->copy, line->text);
    for (char *cell = box->copy.bytes, *end; cell; cell = end) {
        bool after_bar = cell != box->copy.bytes;
        if ((end = strchr(cell, '|')))
            *end++ = '\0';
        cell = csv_trim(cell);
        read_cell(box, before, cell, after_bar, date);
        before = cell;
    }
    return true;
}

void smi_box_close(struct smi_box *box)
{
    give_up_on_memory(box);
    smi_report_release(&box->report);
    text_release(&box->copy);
    csv_release(&box->words);
    free(box);
}
