/* Monitors other than nvidia-smi that print a line for each GPU. Those that give bytes are read.
 * The rest are known by a cue, so that their users are told what to log instead. */
#include <string.h>

#include "import/line_reader.h"
#include "import/monitors/pattern.h"
#include "import/smi/figures.h"
#include "import/timestamp.h"

/* A line may give the total alone, which then holds for the GPU's later lines. */
struct wording {
    const char *kind, *cue;
    const char *index, *used, *total;
    int64_t unit_bytes, total_unit_bytes; /* of a bare number; 0 if it must have a unit */
};

static const struct wording wordings[] = {
    {"gpustat", "C, ", "[#] ", "|# / ", " /#", MIB, 0},
    {"rocm-smi", " Memory (B)", "GPU[#]", "VRAM Total Used Memory (B):#", "VRAM Total Memory (B):#",
     1, 1},
    {"rocm-smi", " Memory (B)", "GPU[#]", "vram Total Used Memory (B):#", "vram Total Memory (B):#",
     1, 1},
};

#define USE_RECORD "; record the job with 'gpumem-analyze record -o run -- COMMAND'"
#define USE_SMI "; log with '" SMI_LOG_GPUS "'"
#define USE_ROCM "; log with 'rocm-smi --showmeminfo vram', as plain text"

static const struct {
    const char *cue, *message;
} refusals[] = {
    {"MB (lfb ", "tegrastats counts the whole system's RAM, which the GPU shares, and not the "
                 "GPU's part of it" USE_RECORD},
    {"ROCm System Management Interface",
     "this output of rocm-smi has no used memory in bytes" USE_ROCM},
    {"VRAM Total Used Memory (B)", "rocm-smi's CSV and JSON are not read" USE_ROCM},
    {"VRAM_USED", "amd-smi's output is not read" USE_ROCM},
    {"USED_VRAM", "amd-smi's output is not read" USE_ROCM},
    {"| AMD-SMI ", "amd-smi's output is not read" USE_ROCM},
    {"mb, gtt ", "radeontop's output is not read" USE_ROCM},
    {"| npu-smi ", "npu-smi's output is not read; give a memory snapshot of the job"},
    {"HBM Usage Rate(%)", "npu-smi's output is not read; give a memory snapshot of the job"},
    {"HL-SMI Version", "hl-smi's output is not read; give a memory snapshot of the job"},
    {"GPU Memory Used (MiB)  ", "xpu-smi's output is not read; give a memory snapshot of the job"},

    {"\"query_time\":", "gpustat's JSON is not read; give its plain output"},
    {"NVITOP ", "nvitop's output is not read" USE_SMI},
    {"] PCIe GEN ", "nvtop's screen is not read" USE_SMI},
    {"DCGM_FI_DEV_", "dcgm-exporter's metrics are not read; log with 'dcgmi dmon -e 250,252'"},
};

enum { TOP_LINES = 100 }; /* such a file shows itself at once, and long logs stay quick */

struct monitor_reader {
    struct source *source;
    int64_t total_bytes[SMI_MAX_INDEX]; /* 0 until stated */
    const char *refusal;
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct monitor_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    return reader;
}

static bool read_line(struct monitor_reader *reader, const struct wording *wording,
                      const struct line *line)
{
    struct logged_gpu gpu = logged_gpu_missing;
    int64_t used_bytes =
        pattern_figure(line->text, wording->used, wording->unit_bytes, !line->ended, NULL);
    int64_t total_bytes =
        pattern_figure(line->text, wording->total, wording->total_unit_bytes, !line->ended, NULL);

    gpu.index = pattern_figure(line->text, wording->index, 1, false, NULL);
    if (!known(gpu.index) || gpu.index >= SMI_MAX_INDEX ||
        (!known(used_bytes) && !known(total_bytes)))
        return false;
    if (known(total_bytes))
        reader->total_bytes[gpu.index] = total_bytes;
    if (reader->total_bytes[gpu.index])
        gpu.total_bytes = reader->total_bytes[gpu.index];
    struct gpu_sample *sample =
        known(used_bytes) ? monitor_add_sample(reader->source, wording->kind, gpu, used_bytes)
                          : NULL;
    if (sample)
        sample->time = timestamp_leading(line->text);
    return true;
}

static bool take(void *state, struct line *line)
{
    struct monitor_reader *reader = state;

    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        if (strstr(line->text, wordings[i].cue) && read_line(reader, &wordings[i], line))
            return true;
    for (size_t i = 0; i < COUNT_OF(refusals) && line->number <= TOP_LINES && !reader->refusal; i++)
        if (strstr(line->text, refusals[i].cue))
            reader->refusal = refusals[i].message;
    return false;
}

static int close_reader(void *state, struct error *err)
{
    const char *refusal = ((struct monitor_reader *)state)->refusal;

    free(state);
    return refusal ? error_not_recording(err, "%s", refusal) : 0;
}

const struct line_reader monitor_line_reader = {open_reader, take, close_reader, NULL};
