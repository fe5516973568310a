#include "import/pasted/clues.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { MOST_BYTES = 400 /* a frame's path and function fit in this */, MOST_TEXTS = 16 };

/* A text is in lower case, with forward slashes, and does not match part of a longer word. Paths
 * name more than the package, as people call their environments "vllm" too. */
static const struct clue {
    struct clues tells;
    const char *texts[MOST_TEXTS];
} table[] = {
    {{.program = "vllm"},
     {"-packages/vllm/", "/vllm/v1/", "/vllm/worker/", "/vllm/model_executor/", "(vllmworker",
      "(vllmworkerprocess", "(enginecore", "(enginecore_",
      "multiproc_executor.py:", "worker_base.py:", "gpu_model_runner.py:", "gpu_memory_utilization",
      "--gpu-memory-utilization"}},
    {{.program = "sglang"},
     {"/sglang/srt/", "mem_fraction_static", "scheduler hit an exception", "--mem-fraction-static",
      "capture cuda graph failed"}},
    {{.program = "comfyui"},
     {"comfyui", "comfyui_", "/comfy/", "got an oom, unloading", "error occurred when executing"}},
    {{.program = "webui"}, {"stable-diffusion-webui", "/modules/call_queue.py"}},
    {{.program = "diffusers"}, {"/diffusers/pipelines/"}},
    {{.program = "ollama"}, {"/ollama/", "llama runner process"}},
    {{.program = "llama_cpp"},
     {"ggml_", "/ggml-cuda", "llama_model_load", "alloc_tensor_range",
      "error loading model: unable"}},
    {{.program = "jax"}, {"jaxlib", "/jax/_src/", "jaxruntimeerror"}},
    {{.program = "tensorflow"},
     {"/tensorflow/python/", "tensorflow/core/", "resourceexhaustederror"}},
    {{.program = "training"},
     {" in training_step", " in _inner_training_loop", " in train_step", " in train"}},

    {{.place = "context"}, {" in _lazy_init", " in set_device", " in mem_get_info"}},
    {{.place = "pinning"}, {" in pin_memory"}},
    {{.place = "checkpoint"}, {"/torch/serialization.py"}},
    {{.place = "weights"},
     {" in _apply", " in from_pretrained", " in _load_pretrained_model",
      " in _load_state_dict_into_meta_model", " in set_module_tensor_to_device",
      " in prepare_model_for_kbit_training", " in load_model", " in load_weights",
      " in create_weights"}},
    {{.place = "gathering"}, {" in nested_concat", " in torch_pad_and_concatenate"}},
    {{.place = "optimizer"},
     {"/torch/optim/", "/bitsandbytes/optim/", "/transformers/optimization.py", "/fused_adam.py",
      " in initialize_optimizer_states"}},
    {{.place = "backward"}, {" in backward", " in _engine_run_backward"}},
    {{.place = "loss"}, {" in cross_entropy", " in forcausallmloss"}},
    {{.place = "generation"}, {" in generate"}},
    {{.place = "evaluation"},
     {" in evaluate", " in evaluation_loop", " in validation_step", " in validate"}},
    {{.place = "forward"}, {" in forward", " in _call_impl"}},

    {{.platform = "windows"}, {"/lib/site-packages/", "c:/", "d:/", "e:/", "f:/"}},
    /* WSL's NVML gives 2^64 bytes for every process. */
    {{.platform = "wsl"}, {"has 17179869184.00 gib memory in use"}},
};

static bool is_word_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool has_clue(const char *line, const struct clue *clue)
{
    for (const char *const *text = clue->texts; *text; text++) {
        size_t length = strlen(*text);
        for (const char *at = line; (at = strstr(at, *text)); at++)
            if (!(at > line && is_word_letter(at[-1]) && is_word_letter(*at)) &&
                !(isalnum((unsigned char)at[length - 1]) && is_word_letter(at[length])))
                return true;
    }
    return false;
}

/* The innermost place holds, but what a forward pass was for shows only further out. */
static bool refines(const char *outer, const char *inner)
{
    return !inner || ((same_string(inner, "forward") || same_string(inner, "loss")) &&
                      (same_string(outer, "generation") || same_string(outer, "evaluation")));
}

/* IPython names a method with its class: "in module._apply(self, fn)". */
static void drop_class(char *line)
{
    char *name = strstr(line, ", in ");

    if (!name)
        return;
    name += strlen(", in ");
    const char *dot = memrchr(name, '.', strcspn(name, " ("));
    if (dot)
        memmove(name, dot + 1, strlen(dot + 1) + 1);
}

void clues_read(struct clues *clues, const char *line)
{
    char plain[MOST_BYTES + 1];
    size_t length = 0;

    for (; length < MOST_BYTES && line[length]; length++)
        plain[length] = (char)(line[length] == '\\' ? '/' : tolower((unsigned char)line[length]));
    plain[length] = '\0';
    drop_class(plain);
    for (const struct clue *clue = table; clue < table + COUNT_OF(table); clue++) {
        if (!has_clue(plain, clue))
            continue;
        clues->program = clues->program ? clues->program : clue->tells.program;
        clues->platform = clues->platform ? clues->platform : clue->tells.platform;
        if (clue->tells.place && refines(clue->tells.place, clues->place))
            clues->place = clue->tells.place;
    }
}
