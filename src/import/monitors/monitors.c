/* Monitors other than nvidia-smi. Those that give bytes are read. The rest are known by a cue, so
 * that their users are told what to log instead. */
#include "import/monitors/monitors.h"

#include <string.h>

#include "base/text.h"
#include "import/line_reader.h"
#include "import/pattern.h"
#include "import/smi/figures.h"
#include "import/timestamp.h"

/* {i} is the GPU's index, {u} its used memory, {t} its total and {s} a Unix time. A line may give
 * any but {u} for the lines after it. */
static const struct wording {
    const char *kind;
    const char *header;  /* must be the last one seen; NULL if the line needs none */
    const char *pattern; /* NULL if the rows under that header are not about whole GPUs */
    int64_t unit_bytes;  /* of a bare number; 0 if it must have a unit */
} wordings[] = {
    {"gpustat", NULL, "[{i}] *C, *| {u} / {t}", 0},
    {"rocm-smi", NULL, "GPU[{i}] : VRAM Total Memory (B): {t}", 1},
    {"rocm-smi", NULL, "GPU[{i}] : vram Total Memory (B): {t}", 1},
    {"rocm-smi", NULL, "GPU[{i}] : VRAM Total Used Memory (B): {u}", 1},
    {"rocm-smi", NULL, "GPU[{i}] : vram Total Used Memory (B): {u}", 1},
    /* ROCm 6 and 7: `amd-smi metric`, the three layouts of `amd-smi monitor`, and `amd-smi` */
    {"amd-smi", NULL, "^GPU: {i}", 0},
    {"amd-smi", NULL, "^TIMESTAMP: {s}", 0},
    {"amd-smi", NULL, "^TOTAL_VRAM: {t}", 0},
    {"amd-smi", NULL, "^USED_VRAM: {u}", 0},
    {"amd-smi", "VRAM_USED VRAM_TOTAL", "^{i} *{u} {t}", 0},
    {"amd-smi", "VRAM_USED VRAM_FREE VRAM_TOTAL", "^{i} *{u} {f} {t}", 0},
    {"amd-smi", "VRAM_USAGE", "^{i} *{u} / {t}", 0},
    {"amd-smi", "VRAM_MEM", NULL, 0},
    {"amd-smi", "AMD-SMI", "^| {i} *| *{u} / {t} |", 0},
};

#define USE_RECORD "; record the job with 'gpumem-analyze record -o run -- COMMAND'"
#define USE_SMI "; log with '" SMI_LOG_GPUS "'"
#define USE_ROCM                                                                                   \
    "; log with 'amd-smi monitor -v -w 1' or 'rocm-smi --showmeminfo vram', as plain text"

static const struct {
    const char *cue, *message;
} refusals[] = {
    {"MB (lfb ", "tegrastats counts the whole system's RAM, which the GPU shares, and not the "
                 "GPU's part of it" USE_RECORD},
    {"ROCm System Management Interface",
     "this output of rocm-smi has no used memory in bytes" USE_ROCM},
    {"VRAM Total Used Memory (B)", "rocm-smi's CSV and JSON are not read" USE_ROCM},
    {"used_vram", "amd-smi's CSV and JSON are not read" USE_ROCM},
    {"vram_used", "amd-smi's CSV and JSON are not read" USE_ROCM},
    {"mb, gtt ", "radeontop's output is not read" USE_ROCM},
    {"| npu-smi ", "npu-smi's output is not read; give a memory snapshot of the job"},
    {"HBM Usage Rate(%)", "npu-smi's output is not read; give a memory snapshot of the job"},
    {"HL-SMI Version", "hl-smi's output is not read; give a memory snapshot of the job"},
    {"GPU Memory Used (MiB)  ", "xpu-smi's output is not read; give a memory snapshot of the job"},

    {"\"query_time\":", "gpustat's JSON is not read; give its plain output"},
    {"NVITOP ", "nvitop's output is not read" USE_SMI},
    {"] PCIe GEN ", "nvtop's screen is not read" USE_SMI},
    {"verbosity = 3 (adjust with", "llama-server prints its sizes only with --log-verbosity 4"},
    {"DCGM_FI_DEV_", "dcgm-exporter's metrics are not read; log with 'dcgmi dmon -e 250,252'"},
};

enum { TOP_LINES = 100 }; /* such a file shows itself at once, and long logs stay quick */

struct monitor_reader {
    struct source *source;
    struct sieve sieve; /* the headers share the row after the last */
    const char *header, *refusal;
    int64_t index;
    struct stamp time;
    int64_t total_bytes[SMI_MAX_INDEX]; /* 0 until stated */
};

struct gpu_sample *monitor_add_sample(struct source *source, const char *kind,
                                      struct logged_gpu gpu, int64_t used_bytes)
{
    struct log *log = &source->log;

    if (gpu.index < 0 || gpu.index >= SMI_MAX_INDEX || !known(used_bytes) ||
        (known(gpu.total_bytes) && used_bytes > gpu.total_bytes)) {
        source->damaged_records++;
        source_add_note(source, "skipped cut or broken rows");
        return NULL;
    }
    int64_t number = log_gpu(log, gpu), poll = smi_next_poll(log);
    poll -= log->gpu_samples.count && VEC_LAST(&log->gpu_samples)->gpu < number;
    struct gpu_sample *sample = log_add_gpu_sample(log);
    sample->gpu = number;
    sample->poll = poll;
    sample->used_bytes = used_bytes;
    sample->total_bytes = gpu.total_bytes;
    source_add_kind(source, kind);
    return sample;
}

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct monitor_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    reader->index = NO_VALUE;
    reader->time = stamp_missing;
    for (size_t i = 0; i < COUNT_OF(wordings); i++) {
        if (wordings[i].pattern)
            sieve_add(&reader->sieve, i, wordings[i].pattern);
        if (wordings[i].header)
            sieve_add(&reader->sieve, COUNT_OF(wordings), wordings[i].header);
    }
    return reader;
}

static bool read_line(struct monitor_reader *reader, const struct wording *wording,
                      const struct line *line)
{
    enum { EARLIEST_S = 1000000000, LATEST_S = 2 * EARLIEST_S };
    struct logged_gpu gpu = logged_gpu_missing;
    struct match match;

    if (!pattern_find(line->text, wording->pattern, !line->ended, &match))
        return false;
    int64_t time_s = larger(match_figure(&match, 's', 1), match_figure(&match, 'i', 1));
    if (time_s > EARLIEST_S && time_s < LATEST_S) {
        reader->time = (struct stamp){STAMP_EPOCH, time_s * SECOND_NS, SECOND_NS, NO_VALUE};
        /* A table that is watched has the time as its first column. */
        if (wording->header && !pattern_find(match.start + strspn(match.start, "0123456789"),
                                             wording->pattern, !line->ended, &match))
            return false;
    }
    int64_t used_bytes = match_figure(&match, 'u', wording->unit_bytes);
    int64_t total_bytes = match_figure(&match, 't', wording->unit_bytes);
    if (known(match_figure(&match, 'i', 1)))
        reader->index = match_figure(&match, 'i', 1);
    gpu.index = reader->index;
    if (!known(gpu.index) || gpu.index >= SMI_MAX_INDEX)
        return false;
    if (known(total_bytes))
        reader->total_bytes[gpu.index] = total_bytes;
    if (reader->total_bytes[gpu.index])
        gpu.total_bytes = reader->total_bytes[gpu.index];
    struct gpu_sample *sample =
        known(used_bytes) ? monitor_add_sample(reader->source, wording->kind, gpu, used_bytes)
                          : NULL;
    if (sample)
        sample->time = known(reader->time.ns) ? reader->time : timestamp_leading(line->text);
    return known(used_bytes) || known(total_bytes);
}

static bool take(void *state, struct line *line)
{
    struct monitor_reader *reader = state;
    uint64_t rows = sieve_rows(&reader->sieve, line->text);
    bool may_be_header = rows & sieve_bit(COUNT_OF(wordings));
    struct match match;

    for (const struct wording *wording = wordings; wording < wordings + COUNT_OF(wordings);
         wording++)
        if (wording->header && may_be_header &&
            pattern_find(line->text, wording->header, false, &match))
            reader->header = wording->header;
        else if (rows & sieve_bit((size_t)(wording - wordings)) &&
                 (!wording->header || wording->header == reader->header) &&
                 read_line(reader, wording, line))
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
