#include "import/pasted/clues.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { MOST_BYTES = 1200 /* PyTorch's longest message fits in this */, MOST_TEXTS = 20 };

/* A text is in lower case, with forward slashes, and does not match part of a longer word. Paths
 * name more than the package, as people call their environments "vllm" too.
 *
 * The first row to tell something holds, and so the innermost frame does. A later one replaces only
 * the programs and places that it `refines`. The names are those of PyTorch 2.14, Transformers 4.2x
 * to 5.17, diffusers 0.40, TRL 1.10, verl of summer 2026, DeepSpeed 0.19 and Ollama 0.33. */
static const struct clue {
    struct clues tells;
    const char *texts[MOST_TEXTS];
    const char *refines;
} table[] = {
    {.tells = {.program = "vllm"},
     {"-packages/vllm/", "/vllm/v1/", "/vllm/worker/", "/vllm/model_executor/", "(vllmworker",
      "(vllmworkerprocess", "(enginecore", "(enginecore_", "(worker_tp",
      "multiproc_executor.py:", "worker_base.py:", "gpu_model_runner.py:", "gpu_memory_utilization",
      "--gpu-memory-utilization"}},
    {.tells = {.program = "sglang"},
     {"/sglang/srt/", "mem_fraction_static", "scheduler hit an exception", "--mem-fraction-static",
      "capture cuda graph failed"}},
    {.tells = {.program = "comfyui"},
     {"comfyui", "comfyui_", "/comfy/", "got an oom, unloading", "error occurred when executing"},
     .refines = "diffusers"},
    {.tells = {.program = "webui"}, {"stable-diffusion-webui", "/modules/call_queue.py"}},
    {.tells = {.program = "diffusers"}, {"/diffusers/pipelines/"}},
    {.tells = {.program = "ollama"},
     {"/ollama/", "/.ollama/", "ollama[", "ollama  |", "ollama-1  |", "ollama run", "llama runner",
      "llama-server process has", "error was encountered while running the model",
      "source=server.go", "source=sched.go", "source=llama_server.go", "source=runner.go",
      "source=ggml.go", "source=device.go"},
     .refines = "llama_cpp"},
    /* Other programs that are built on ggml have none of llama.cpp's flags. */
    {.tells = {.program = "ggml"},
     {"stable-diffusion.cpp:", "ggml_extend.hpp:", "whisper_init_", "whisper_model_load"},
     .refines = "llama_cpp"},
    {.tells = {.program = "tgi"}, {"text_generation_server", "text_generation_launcher"}},
    {.tells = {.program = "llama_cpp"},
     {"ggml_", "/ggml-cuda", "llama_model_load", "alloc_tensor_range",
      "error loading model: unable"}},
    {.tells = {.program = "jax"}, {"jaxlib", "/jax/_src/", "jaxruntimeerror"}},
    {.tells = {.program = "tensorflow"},
     {"/tensorflow/python/", "tensorflow/core/", "resourceexhaustederror", "tensorflow.python"}},
    {.tells = {.program = "ultralytics"}, {"/ultralytics/engine/"}},
    {.tells = {.program = "verl"}, {"/verl/workers/", "/verl/utils/"}},
    {.tells = {.program = "trainer"}, {"/transformers/trainer.py"}, .refines = "training"},

    {.tells = {.platform = "windows"}, {"/lib/site-packages/", "c:/", "d:/", "e:/", "f:/"}},
    /* WSL's NVML gives 2^64 bytes for every process. */
    {.tells = {.platform = "wsl"}, {"has 17179869184.00 gib memory in use"}},

    /* Current builds for ROCm say "CUDA out of memory", so other lines have to tell. */
    {.tells = {.backend = "rocm"},
     {"hip out of memory", "hip error", "hiperroroutofmemory", "hipblas_", "pytorch_hip_alloc_conf",
      "hipcachingallocator", "/opt/rocm", "+rocm", "amd instinct", "rocm error", "allocate rocm"}},
    {.tells = {.backend = "xpu"}, {"xpu out of memory"}},
    {.tells = {.backend = "npu"}, {"npu out of memory"}},

    /* PyTorch's wording changed with 2.1, which also brought expandable segments. */
    {.tells = {.expandable = "too_old"}, {"already allocated"}},
    {.tells = {.expandable = "unsupported"}, {"expandable_segments not supported"}},
    /* It writes that with a hyphen only of a request that is larger than a segment may grow. */
    {.tells = {.expandable = "outgrown"}, {"expandable-segment"}},
    {.tells = {.expandable = "on"}, {"expandable_segments is enabled"}},

    {.tells = {.weights = "quantized"},
     {"/bitsandbytes/nn/", "/bitsandbytes/autograd/", "/bitsandbytes/backends/", "/quantizers/",
      "/integrations/bitsandbytes.py", "/auto_gptq/", "/gptqmodel/", "/awq/", "load_in_4bit=true",
      "load_in_8bit=true", "quantization_config=", "/quantization/awq", "/quantization/gptq",
      " in quantize_4bit", " in dequantize_4bit"}},
    {.tells = {.weights = "quantized"}, {"-gptq", "-awq", "-bnb-4bit", "create_quantized_param"}},
    {.tells = {.weights = "sharded"}, {"/distributed/fsdp/", "/deepspeed/runtime/zero/"}},

    /* FSDP and SGLang catch the error, and print it behind these words. */
    {.tells = {.place = "state_dict"}, {"this state_dict entry could point"}},
    {.tells = {.place = "graphs"}, {"capture cuda graph failed"}},
};

/* These are looked for in frames and their code alone. */
static const struct clue places[] = {
    {.tells = {.program = "training"},
     {" in training_step", " in _inner_training_loop", " in train_step", " in train"}},

    {.tells = {.place = "context"}, {" in _lazy_init", " in set_device", " in mem_get_info"}},
    {.tells = {.place = "pinning"}, {" in pin_memory"}},
    {.tells = {.place = "checkpoint"}, {"/torch/serialization.py"}},
    {.tells = {.place = "upcast"},
     {" in prepare_model_for_kbit_training", " in prepare_model_for_int8_training"}},
    {.tells = {.place = "moving"}, {" in _apply", "/nn/modules/module.py in convert"}},
    {.tells = {.place = "weights"},
     {" in from_pretrained", " in _load_pretrained_model", " in _load_state_dict_into_meta_model",
      " in set_module_tensor_to_device", " in load_model", " in load_weights", " in create_weights",
      " in process_weights_after_loading", " in _materialize_copy", " in caching_allocator_warmup",
      " in _move_module_to_device", " in load_checkpoint_in_model"}},
    {.tells = {.place = "state_dict"},
     {"/fsdp/_state_dict_utils.py", "/distributed/_state_dict_utils.py", "/fsdp/_optim_utils.py",
      " in get_model_state_dict", " in get_state_dict", " in save_fsdp_model",
      " in _zero3_consolidated_16bit_state_dict", "/fully_sharded_data_parallel.py in state_dict"}},
    {.tells = {.place = "gathering"}, {" in nested_concat", " in torch_pad_and_concatenate"}},
    {.tells = {.place = "optimizer"},
     {"/torch/optim/", "/bitsandbytes/optim/", "/transformers/optimization.py", "/fused_adam.py",
      " in initialize_optimizer_states", " in _multi_tensor_adamw", " in _multi_tensor_adam"}},
    {.tells = {.place = "backward"}, {" in backward", " in _engine_run_backward"}},
    {.tells = {.place = "vae"},
     {"/diffusers/models/autoencoders/", "/diffusers/models/autoencoder_kl.py",
      "/diffusers/models/vae.py", " in decode_first_stage", " in encode_first_stage", "vae.decode(",
      "vae.encode(", "first_stage_model.decode(", "first_stage_model.encode("},
     .refines = "forward attention sdpa"},
    {.tells = {.place = "vae"},
     {"/diffusionmodules/model.py", "/vae.py", "_vae.py", "/autoencoder.py", " in vae_decode",
      " in decode_latents"},
     .refines = "forward attention sdpa"},
    {.tells = {.place = "attention"},
     {" in eager_attention_forward", " in _attn", " in get_attention_scores", " in attention_basic",
      "attn_weights = torch.", "attn_weights = nn.functional.", "attn_weights = f.",
      "attn_weights = attn_weights", "attention_scores = torch.",
      "attention_scores = attention_scores", "softmax(attention_scores", "attn.softmax(",
      "q @ k.transpose("}},
    {.tells = {.place = "attention"},
     {"attention_scores.softmax(", "scores.softmax(", "sim.softmax(", "softmax(scores",
      "softmax(attn", "softmax(att,", "softmax(qk", "softmax(sim", "scores = torch.matmul(",
      "scores = torch.einsum(", "sim = einsum(", "attn = torch.matmul(", "attn = torch.bmm(",
      "attn_output_weights = "}},
    {.tells = {.place = "sdpa"}, {"scaled_dot_product_attention("}},
    {.tells = {.place = "loss"},
     {" in cross_entropy", " in forcausallmloss", " in entropy_from_logits",
      " in logprobs_from_logits", " in selective_log_softmax", "self.lm_head(", "logits.float()",
      "logits.to(", "softmax(logits", "logits = logits", "shift_logits = ", "log_softmax(",
      " in fixed_cross_entropy", " in _convert_to_fp32", " in compute_log_probs"},
     .refines = "forward"},
    {.tells = {.place = "generation"}, {" in generate"}, .refines = "forward loss"},
    {.tells = {.place = "evaluation"},
     {" in evaluate", " in evaluation_loop", " in prediction_step", " in validation_step",
      " in validate", " in validation", " in evaluation", " in eval_model", " in test_step",
      "/evaluation_loop.py"},
     .refines = "forward loss"},
    /* A server tries its largest batch before it makes the cache, and captures graphs after. */
    {.tells = {.place = "profiling"},
     {" in profile_run"},
     .refines = "forward loss attention sdpa"},
    {.tells = {.place = "cache"},
     {" in initialize_kv_cache", " in _allocate_kv_cache", " in _allocate_kv_cache_tensors",
      " in _create_buffers"}},
    {.tells = {.place = "graphs"},
     {" in capture_model", " in capture_one_batch_size", " in init_cuda_graphs",
      " in init_device_graphs", " in capture_end", " in _capture_cudagraphs"},
     .refines = "forward loss attention sdpa"},
    {.tells = {.place = "forward"}, {" in forward", " in _call_impl"}},
};

static bool is_word_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* A text that ends in a letter may be followed by a number, as in "rocm6". */
static bool has_clue(const char *line, const struct clue *clue)
{
    for (const char *const *text = clue->texts; *text; text++) {
        for (const char *at = line; (at = strstr(at, *text)); at++) {
            const char *end = at + strlen(*text);
            if (!(at > line && is_word_letter(at[-1]) && is_word_letter(*at)) &&
                !(isalnum((unsigned char)end[-1]) && (isalpha((unsigned char)*end) || *end == '_')))
                return true;
        }
    }
    return false;
}

static void read_rows(struct clues *clues, const char *line, const struct clue *rows, size_t count)
{
    char plain[MOST_BYTES + 1];
    size_t length = 0;

    for (; length < MOST_BYTES && line[length]; length++)
        plain[length] = (char)(line[length] == '\\' ? '/' : tolower((unsigned char)line[length]));
    plain[length] = '\0';
    for (const struct clue *clue = rows; clue < rows + count; clue++) {
        const char **told = clue->tells.place ? &clues->place : &clues->program;
        if (!has_clue(plain, clue))
            continue;
        if (clue->refines && *told && strstr(clue->refines, *told))
            *told = NULL;
        clues_add(clues, &clue->tells);
    }
}

void clues_read(struct clues *clues, const char *line)
{
    read_rows(clues, line, table, COUNT_OF(table));
}

void clues_read_frame(struct clues *clues, const char *frame)
{
    clues_read(clues, frame);
    read_rows(clues, frame, places, COUNT_OF(places));
}
