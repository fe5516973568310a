#include "import/pasted/oom_forms.h"

#include <ctype.h>
#include <string.h>

#include "base/stream.h"

#define HOST                                                                                       \
    "the host's memory (RAM) ran out here, not the GPU's; lower the batch size or the number of "  \
    "DataLoader workers, or ask for more RAM"

/* In a pattern, * skips to the text that follows it, and all after a ? may be absent. %d is the
 * device. These are sizes, in bytes unless a unit follows: %r the request, %a what is allocated,
 * %f what is free, %c the GPU's capacity, %l a limit that the program set itself. */
static const struct oom_form forms[] = {
    /* PyTorch prints this before it empties its cache and tries again. */
    {"warning", "failed with OOM on device %d while trying to * %r?*(free: %f*total: %c", NULL},
    /* PyTorch asks NVML for the processes to name in its message, which a MIG slice may not do. */
    {"nvml_assertion", "NVML_SUCCESS == *INTERNAL ASSERT FAILED*CachingAllocator", NULL},
    {"mps", "MPS backend out of memory?*allocated: %a*max allowed: %l*Tried to allocate %r", NULL},

    {"vllm_start", "Free memory on device*(%f/%c) on startup is less than?*(*, %r", NULL},
    {"vllm_kv_cache", "To serve at least one request with?*, (%r KV cache is needed*memory (%l",
     NULL},
    {"vllm_kv_cache", "is larger than the maximum number of tokens that can be stored in KV", NULL},
    {"vllm_no_cache", "No available memory for the cache blocks", NULL},
    {"library", "Failed to load model - not enough GPU memory", NULL},
    {"vllm_warm_up", "out of memory occurred when warming up", NULL},
    {"sglang_no_cache", "Not enough memory. Please try to increase --mem-fraction-static", NULL},
    {"ggml", "allocating %r on device %d: cudaMalloc failed", NULL},
    {"ggml", "failed to allocate CUDA%d buffer of size %r", NULL},
    {"ggml", "failed to allocate ROCm%d buffer of size %r", NULL},
    {"ggml", "unable to allocate CUDA%d buffer", NULL},
    {"ggml", "Device memory allocation of size %r failed", NULL},

    {"cupy", "OutOfMemoryError: Out of memory allocating %r", NULL},
    {"cupy", "Out of memory allocating %r (allocated so far", NULL},
    {"xla", "of memory while trying to allocate %r", NULL},
    {"xla", "Out of memory allocating %r", NULL},
    {"xla", "Failed to allocate request for %r?*device ordinal %d", NULL},
    {"xla", "Allocator (GPU_%d_bfc) ran out of memory trying to allocate %r", NULL},
    {"xla", "OOM when allocating tensor*by allocator GPU_%d", NULL},
    {"xla", "failed to allocate memory [Op:", NULL},
    {"xla_pool", "failed to allocate *(%r) from device: *OUT_OF_MEMORY", NULL},
    {"library", "Cannot allocate %r memory on GPU %d?*available memory is only %f", NULL},
    {"library", "Failed to allocate memory for requested buffer of size %r", NULL},

    {"nccl", "Failed to CUDA calloc async %r", NULL},
    {"nccl", "Failed to CUDA calloc %r", NULL},
    {"nccl", "NCCL WARN Cuda failure *'out of memory'", NULL},
    {"triton", "Triton Error [*]:*out of memory", NULL},
    {"cudnn", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", NULL},
    {"cuda", "CUDA_ERROR_OUT_OF_MEMORY", NULL},
    {"cuda", "cudaErrorMemoryAllocation", NULL},
    {"cuda", "hipErrorOutOfMemory", NULL},
    {"library", "CUDA failed with error out of memory", NULL},
    {"library", "OUT_OF_DEVICE_MEMORY", NULL},
    {"library", "ErrorOutOfDeviceMemory", NULL},
    {"cuda", "Cuda Runtime (out of memory", NULL},
    {"cuda", "Error out of memory at line", NULL},

    {NULL, "DefaultCPUAllocator: *memory", HOST},
    {NULL, "Failed to CUDA host alloc", HOST},
    {NULL, "out of resource: shared memory",
     "a Triton kernel wants more on-chip shared memory than this GPU has, which is not the memory "
     "that tensors take; lower its block sizes or num_stages"},
};

/* The gaps in these messages are shorter. It bounds the work on a long line. */
enum { MOST_SKIPPED_BYTES = 400, MOST_DIGITS = 32 };

/* "1,024 bytes", "4.44GiB", or the "31.44" of "31.44/47.38 GiB". NULL if there is no number. */
static const char *read_size(const char *text, int64_t *bytes)
{
    char digits[MOST_DIGITS + 1];
    size_t count = 0;

    for (; count < MOST_DIGITS &&
           isdigit((unsigned char)text[count && (*text == '.' || *text == ',')]);
         text++)
        if (*text != ',')
            digits[count++] = *text;
    digits[count] = '\0';
    const char *unit = text + strspn(text, *text == '/' ? "/0123456789. " : " ");
    size_t length = strspn(unit, "BGKMTbeikstyg");
    int64_t unit_bytes = isalpha((unsigned char)unit[length]) ? 0 : logged_unit_bytes(unit, length);

    *bytes = size_of(strtod(digits, NULL), unit_bytes ? unit_bytes : 1);
    return !count ? NULL : unit_bytes && *text != '/' ? unit + length : text;
}

/* Where the literal text that `pattern` starts with comes next. */
static const char *find_literal(const char *text, size_t within, const char *pattern)
{
    return memmem(text, strnlen(text, within), pattern, strcspn(pattern, "*%?"));
}

static bool matches(const char *pattern, const char *text, int64_t figures[WORDING_FIGURES])
{
    static const char codes[] = "rdcfla"; /* in the order of enum wording_figure */
    bool is_enough = false;

    for (; *pattern && text; pattern++) {
        int64_t value;
        if (*pattern == '?')
            is_enough = true;
        else if (*pattern == '*')
            text = find_literal(text, MOST_SKIPPED_BYTES, pattern + 1);
        else if (*pattern != '%')
            text = *text == *pattern ? text + 1 : NULL;
        else if ((text = read_size(text, &value)))
            figures[strchr(codes, *++pattern) - codes] = value;
    }
    return text || is_enough;
}

const struct oom_form *oom_form_find(const char *line, const char **start,
                                     int64_t figures[WORDING_FIGURES])
{
    for (const struct oom_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        *start = find_literal(line, STREAM_MAX_LINE_BYTES, form->pattern);
        for (int figure = 0; *start && figure < WORDING_FIGURES; figure++)
            figures[figure] = NO_VALUE;
        if (*start && matches(form->pattern, *start, figures))
            return form;
    }
    return NULL;
}
