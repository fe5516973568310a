#include "import/pasted/oom_forms.h"

#include <string.h>

#include "base/text.h"

#define HOST "the host's memory (RAM) ran out here, not the GPU's; "
#define HOST_IN_TRAINING                                                                           \
    HOST "lower the batch size or the number of DataLoader workers, or ask for more RAM"

#define TELLS(...) .tells = {__VA_ARGS__}
#define NO_CLUES TELLS(0)

/* {d} is the device. These are sizes, in bytes unless a unit follows: {r} the request, {a} what is
 * allocated, {f} what is free, {c} the GPU's capacity, {l} a limit that the program set itself. */
static const struct oom_form forms[] = {
    /* PyTorch 2.14. It prints the first before it empties its cache and tries again. */
    {"warning", "failed with OOM on device {d} while trying to *{r}?*(free: {f}*total: {c}",
     NO_CLUES},
    /* It asks NVML for the processes to name in its message, which a MIG slice may not do. */
    {"nvml_assertion", "NVML_SUCCESS == *INTERNAL ASSERT FAILED*CachingAllocator", NO_CLUES},
    {"rejected", "Allocation was preemptively rejected?*equested*{r}", NO_CLUES},
    {"mps", "MPS backend out of memory?*allocated: {a}*max allowed: {l}*Tried to allocate {r}",
     TELLS(.backend = "mps")},
    {"library", "Could not allocate tensor with {r}. There is not enough GPU video memory",
     TELLS(.backend = "directml")},
    {"library", "There is not enough GPU video memory available", TELLS(.backend = "directml")},
    /* Transformers 4.2x to 5.17 */
    {"dispatched", "Some modules are dispatched on the CPU or the disk", NO_CLUES},

    /* vLLM 0.4 to 0.30 */
    {"vllm_start", "Free memory on device*({f}/{c}) on startup is less than?*(*, {r}",
     TELLS(.program = "vllm")},
    {"vllm_kv_cache", "To serve at least one request with?*, ({r} KV cache is needed*memory ({l}",
     TELLS(.program = "vllm")},
    {"vllm_kv_cache", "is larger than the maximum number of tokens that can be stored in KV",
     TELLS(.program = "vllm")},
    {"vllm_no_cache", "No available memory for the cache blocks", TELLS(.program = "vllm")},
    {"library", "Failed to load model - not enough GPU memory",
     TELLS(.program = "vllm", .place = "weights")},
    {"vllm_warm_up", "out of memory occurred when warming up", TELLS(.program = "vllm")},
    /* SGLang 0.1 to that of autumn 2026 */
    {"sglang_no_cache", "Not enough memory. Please try to increase --mem-fraction-static",
     TELLS(.program = "sglang")},
    {"sglang_no_cache", "Loaded weights leave no GPU memory for the KV cache",
     TELLS(.program = "sglang")},
    {"sglang_no_cache", "is larger than the profiled value -", TELLS(.program = "sglang")},
    {"sglang_no_cache", "Not enough GPU memory for hybrid",
     TELLS(.program = "sglang", .place = "state")},
    /* Text Generation Inference 1 to 3 */
    {"library", "Not enough memory to handle {x} prefill tokens", TELLS(.program = "tgi")},
    /* llama.cpp, up to build 9222 */
    {"ggml", "allocating {r} on device {d}: cudaMalloc failed", NO_CLUES},
    {"ggml", "failed to allocate CUDA{d} buffer of size {r}", NO_CLUES},
    {"ggml", "failed to allocate ROCm{d} buffer of size {r}", NO_CLUES},
    {"ggml", "failed to allocate Vulkan{d} buffer of size {r}", TELLS(.backend = "vulkan")},
    {"ggml", "unable to allocate CUDA{d} buffer", TELLS(.place = "weights")},
    {"ggml", "unable to allocate ROCm{d} buffer", TELLS(.place = "weights", .backend = "rocm")},
    {"ggml", "unable to allocate Vulkan{d} buffer", TELLS(.place = "weights", .backend = "vulkan")},
    {"ggml", "ROCm error: out of memory", TELLS(.backend = "rocm")},
    {"ggml", "Device memory allocation of size {r} failed", TELLS(.backend = "vulkan")},

    {"cupy", "OutOfMemoryError: Out of memory allocating {r}", NO_CLUES},
    {"cupy", "Out of memory allocating {r} (allocated so far", NO_CLUES},
    /* JAX and TensorFlow 2. XLA prints the first for work that it can do without. */
    {"retried", "ran out of memory trying to allocate {r}*this is not a failure", NO_CLUES},
    {"xla", "of memory while trying to allocate {r}", NO_CLUES},
    {"xla", "Out of memory allocating {r}", NO_CLUES},
    {"xla", "Failed to allocate request for {r}?*device ordinal {d}", NO_CLUES},
    {"xla", "Allocator (GPU_{d}_bfc) ran out of memory trying to allocate {r}", NO_CLUES},
    {NULL, "OOM when allocating tensor*device:CPU:0 by allocator",
     .refusal = HOST "lower the batch size, or ask for more RAM"},
    {"xla", "OOM when allocating tensor?*by allocator GPU_{d}", TELLS(.program = "tensorflow")},
    {"xla", "failed to allocate memory [Op:", TELLS(.program = "tensorflow")},
    {"xla", "Dst tensor is not initialized", TELLS(.program = "tensorflow", .place = "copying")},
    {"xla_pool", "failed to allocate *({r}) from device: *OUT_OF_MEMORY", NO_CLUES},
    {"library", "Cannot allocate {r} memory on GPU {d}?*available memory is only {f}", NO_CLUES},
    {"library", "Failed to allocate memory for requested buffer of size {r}", NO_CLUES},

    {"nccl", "Failed to CUDA calloc async {r}", NO_CLUES},
    {"nccl", "Failed to CUDA calloc {r}", NO_CLUES},
    {"nccl", "NCCL WARN Cuda failure *'out of memory'", NO_CLUES},
    {"triton", "Triton Error [*]:*out of memory", NO_CLUES},
    {"cudnn", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", NO_CLUES},
    {"cuda", "CUDA_ERROR_OUT_OF_MEMORY", NO_CLUES},
    {"cuda", "cudaErrorMemoryAllocation", NO_CLUES},
    {"cuda", "hipErrorOutOfMemory", NO_CLUES},
    {"library", "CUDA failed with error out of memory", NO_CLUES},
    {"library", "OUT_OF_DEVICE_MEMORY", NO_CLUES},
    {"library", "ErrorOutOfDeviceMemory", TELLS(.backend = "vulkan")},
    {"cuda", "Cuda Runtime (out of memory", NO_CLUES},
    {"cuda", "Error out of memory at line", NO_CLUES},

    {NULL, "DefaultCPUAllocator: *memory", .refusal = HOST_IN_TRAINING},
    {NULL, "Failed to CUDA host alloc", .refusal = HOST_IN_TRAINING},
    {NULL, "model requires more system memory",
     .refusal = HOST "lower Ollama's num_ctx or OLLAMA_NUM_PARALLEL, or take a smaller model"},
    {NULL, "unable to allocate CPU buffer", .refusal = HOST "take a smaller model or quantization"},
    {NULL, "unable to allocate backend buffer",
     .refusal = "the weights found no room, but this line does not say whether on the GPU or in "
                "the host's RAM; give the server's whole log"},
    {NULL, "out of resource: shared memory",
     .refusal = "a Triton kernel wants more on-chip shared memory than this GPU has, which is not "
                "the memory "
                "that tensors take; lower its block sizes or num_stages"},
};

static const struct oom_form sequels[] = {
    {NULL, "error loading model", TELLS(.place = "weights")},
    {NULL, "failed to allocate buffer for kv cache", TELLS(.place = "cache")},
    {NULL, "failed for self-attention cache", TELLS(.place = "cache")},
    {NULL, "failed to allocate compute", TELLS(.place = "compute")},
    {NULL, "ggml_gallocr_reserve_n", TELLS(.place = "compute")},
    {"retried", "retrying without pipeline parallelism", NO_CLUES},
    {"retried", "compute buffer size = ", NO_CLUES},
    {"retried", "server is listening on", NO_CLUES},
    {"retried", "runner started in", NO_CLUES},
    {"retried", "llama-server started in", NO_CLUES},
};

void oom_forms_fill_sieve(struct sieve *sieve)
{
    for (const struct oom_form *form = forms; form < forms + COUNT_OF(forms); form++)
        sieve_add(sieve, (size_t)(form - forms), form->pattern);
}

/* TensorFlow gives a request as "shape[32,64] and type float". NO_VALUE if `text` lacks that. */
static int64_t tensor_bytes(const char *text)
{
    static const struct {
        const char *words;
        int64_t bytes;
    } types[] = {{"half", 2},  {"bfloat16", 2}, {"float", 4}, {"double", 8},   {"int32", 4},
                 {"int64", 8}, {"bool", 1},     {"uint8", 1}, {"complex64", 8}};
    const char *shape = strstr(text, "shape"), *list = shape ? strchr(shape, '[') : NULL;
    char *end = NULL;
    double elements = 1;

    for (; list && (*list == '[' || *list == ','); list = end)
        elements *= (double)strtoul(list + 1, &end, 10);
    for (size_t i = 0; end && starts_with(end, "] and type ") && i < COUNT_OF(types); i++)
        if (starts_with(end + strlen("] and type "), types[i].words) && elements > 0)
            return size_of(elements, types[i].bytes);
    return NO_VALUE;
}

const struct oom_form *oom_form_find(const char *line, uint64_t rows, struct form_place *span,
                                     int64_t figures[WORDING_FIGURES])
{
    static const char letters[WORDING_FIGURES + 1] = "rdcflaxxxx"; /* as in enum wording_figure */
    struct match match;

    for (const struct oom_form *form = forms; rows && form < forms + COUNT_OF(forms); form++) {
        if (!(rows & sieve_bit((size_t)(form - forms))) ||
            !pattern_find(line, form->pattern, false, &match))
            continue;
        *span = (struct form_place){match.start, match.end};
        for (int figure = 0; figure < WORDING_FIGURES; figure++)
            /* A number with decimals has lost its unit to the next line. */
            figures[figure] =
                match_figure(&match, letters[figure], match_is_whole(&match, letters[figure]));
        if (!known(figures[WORDING_REQUEST]))
            figures[WORDING_REQUEST] = tensor_bytes(match.start);
        return form;
    }
    return NULL;
}

const struct oom_form *oom_sequel_find(const char *line)
{
    struct match match;

    for (const struct oom_form *form = sequels; form < sequels + COUNT_OF(sequels); form++)
        if (pattern_find(line, form->pattern, false, &match))
            return form;
    return NULL;
}
