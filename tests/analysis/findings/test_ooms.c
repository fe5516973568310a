/* The `ooms` table and the post-mortem, from a trace, from error messages, and from both. */
#include <string.h>

#include "base/text.h"
#include "text_support.h"

static bool is_true(const cJSON *row, const char *column)
{
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(row, column));
}

static const cJSON *last_oom(const cJSON *result)
{
    return row_at(result, "ooms", row_count(result, "ooms") - 1);
}

static const cJSON *oom_finding(const cJSON *result)
{
    return row_where(result, "findings", "kind", "oom");
}

static void a_full_gpu_is_too_much_live_memory(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/resnet50-oom"));
    const cJSON *post_mortem = row_at(result, "post_mortem", 0);

    (void)state;
    assert_int_equal(row_count(result, "ooms"), 1); /* the log's message is the same OOM */
    assert_true(is_true(last_oom(result), "fatal"));
    assert_string_equal(cell_text(last_oom(result), "cause"), "live");
    assert_int_equal(cell_integer(last_oom(result), "request_bytes"), 1568 * MIB);
    assert_int_equal(cell_integer(last_oom(result), "largest_free_bytes"), 786 * MIB);
    assert_contains(cell_text(post_mortem, "request"), "resnet.py:");
    assert_contains(cell_text(post_mortem, "live"), ": activations");
    assert_contains(cell_text(oom_finding(result), "advice"), "accumulate=4");
}

static void fragmentation_gets_a_simulated_remedy(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/unet3d-cap11-batch14"));

    (void)state;
    assert_int_equal(row_count(result, "ooms"), 5);
    assert_false(is_true(row_at(result, "ooms", 0), "fatal"));
    assert_string_equal(cell_text(last_oom(result), "cause"), "fragmentation");
    assert_int_equal(cell_integer(last_oom(result), "limit_bytes"), 11 * GIB);
    assert_contains(cell_text(oom_finding(result), "advice"),
                    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    assert_contains(cell_text(row_at(result, "post_mortem", 0), "cached"),
                    "shares a segment with 1 live tensor");
}

static void ooms_that_cudnn_caught_are_no_death(void **state)
{
    const cJSON *result = tool_json("summary", fixture("runs/unet3d-cap11-batch15"));

    (void)state;
    assert_contains(cell_text(row_where(result, "findings", "kind", "oom_survived"), "message"),
                    "133 failed requests");
    assert_int_equal(row_count(result, "post_mortem"), 0);
    for (int i = 0; i < row_count(result, "findings"); i++)
        assert_string_not_equal(cell_text(row_at(result, "findings", i), "kind"), "oom");
}

static const char *message(const char *request, const char *free_size, const char *clauses,
                           const char *allocated, const char *cached)
{
    return formatted(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %s. GPU 0 has a "
        "total capacity of 24.00 GiB of which %s is free. %sOf the allocated memory %s "
        "is allocated by PyTorch, and %s is reserved by PyTorch but unallocated.\n",
        request, free_size, clauses, allocated, cached);
}

static const cJSON *summary_of(const char *text)
{
    write_file("pasted.txt", text);
    return tool_json("summary", "pasted.txt");
}

static void one_message_gives_a_cause_and_advice(void **state)
{
    static const char neighbour[] = "Process 77 has 15.00 GiB memory in use. Including non-PyTorch "
                                    "memory, this process has 8.90 GiB memory in use. ";
    const struct {
        const char *text, *cause, *advice;
    } cases[] = {
        {message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB"), "live", "batch size"},
        {message("2.00 GiB", "500.00 MiB", "", "16.00 GiB", "6.90 GiB"), "fragmentation",
         "expandable_segments:True"},
        {message("2.00 GiB", "90.00 MiB", neighbour, "8.00 GiB", "300.00 MiB"), "outside",
         "other processes"},
        {message("20.00 GiB", "90.00 MiB", neighbour, "8.00 GiB", "300.00 MiB"), "live", "batch"},
        {message("90.00 GiB", "20.00 GiB", "", "3.00 GiB", "100.00 MiB"), "live", "shape"},
        {message("2.00 GiB", "18.00 GiB", "6.00 GiB allowed; ", "5.00 GiB", "100.00 MiB"), "live",
         "set_per_process_memory_fraction"},
        {"RuntimeError: CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 16.00 GiB total "
         "capacity; 9.00 GiB already allocated; 300.00 MiB free; 15.00 GiB reserved in total by "
         "PyTorch)\n",
         "fragmentation", "max_split_size_mb"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *result = summary_of(cases[i].text);
        assert_string_equal(cell_text(last_oom(result), "cause"), cases[i].cause);
        assert_contains(cell_text(oom_finding(result), "advice"), cases[i].advice);
    }
}

static void a_message_without_figures_has_no_cause(void **state)
{
    const cJSON *result = summary_of("RuntimeError: CUDA error: out of memory\n");

    (void)state;
    assert_null(cell_text(last_oom(result), "cause"));
    assert_int_equal(cell_integer(last_oom(result), "request_bytes"), NO_VALUE);
    assert_contains(cell_text(oom_finding(result), "message"), "outside PyTorch's allocator");
}

static const char *words_about(const char *log)
{
    const cJSON *finding = oom_finding(summary_of(log));

    return formatted("%s %s", cell_text(finding, "message"), cell_text(finding, "advice"));
}

/* Each of `frames` is "path:function", the outermost first; it ends with NULL. */
static const char *traceback(const char *error, const char *const *frames)
{
    const char *text = "Traceback (most recent call last):\n";

    for (; *frames; frames++) {
        const char *colon = strrchr(*frames, ':');
        text = formatted("%s  File \"%.*s\", line 7, in %s\n    go()\n", text,
                         (int)(colon - *frames), *frames, colon + 1);
    }
    return formatted("%s%s", text, error);
}

#define LIB "/env/lib/python3.12/site-packages/"

static void advice_fits_the_program_and_the_place(void **state)
{
    static const struct {
        const char *frames[4], *says, *never;
    } cases[] = {
        {{LIB "vllm/v1/worker/gpu_worker.py:execute_model"},
         "--gpu-memory-utilization by 0.08",
         "checkpoint"},
        {{LIB "vllm/model_executor/loader.py:load_model"}, "--tensor-parallel-size", "Lower"},
        {{"/src/sglang/srt/scheduler.py:run_batch"}, "--mem-fraction-static", "checkpoint"},
        {{"/srv/ComfyUI/nodes.py:sample"}, "resolution", "checkpoint"},
        {{LIB "diffusers/pipelines/flux.py:__call__"}, "enable_model_cpu_offload", "checkpoint"},
        {{"/a/run.py:train", LIB "torch/nn/modules/module.py:_apply"},
         "weights do not fit",
         "Lower"},
        {{LIB "torch/nn/modules/module.py:Module._apply(self)"}, "weights do not fit", "Lower"},
        {{"/a/run.py:main", LIB "torch/serialization.py:load"}, "map_location", "Lower"},
        {{"/a/run.py:main", LIB "torch/optim/adamw.py:step"}, "8-bit optimizer", "Lower"},
        {{LIB "transformers/trainer_pt_utils.py:nested_concat"},
         "eval_accumulation_steps",
         "Lower"},
        {{LIB "transformers/utils.py:generate", "/a/net.py:forward"}, "KV cache", "checkpoint"},
        {{"/a/run.py:validate", "/a/net.py:forward"}, "no_grad", "checkpoint"},
        {{LIB "torch/nn/functional.py:cross_entropy"}, "logits", "checkpoint"},
        {{LIB "torch/distributed/fsdp/_state_dict_utils.py:_full_pre_state_dict_hook"},
         "offload_to_cpu",
         "Lower"},
        {{LIB "transformers/models/x.py:eager_attention_forward",
          LIB "torch/nn/functional.py:softmax"},
         "\"sdpa\"",
         "checkpoint"},
        {{LIB "peft/utils/other.py:prepare_model_for_kbit_training"}, "Skip it", "Lower"},
        {{LIB "diffusers/models/autoencoders/vae.py:forward",
          LIB "torch/nn/modules/conv.py:forward"},
         "enable_tiling",
         "checkpoint"},
        {{LIB "transformers/trainer.py:prediction_step", "/a/net.py:forward"},
         "per_device_eval_batch_size",
         "checkpoint"},
        {{LIB "transformers/modeling_utils.py:from_pretrained",
          LIB "bitsandbytes/nn/modules.py:to"},
         "smaller model",
         "quantized"},
        {{LIB "vllm/v1/worker/gpu_model_runner.py:profile_run", "/a/net.py:forward"},
         "does not matter",
         "checkpoint"},
        /* Lightning runs the whole step inside the optimizer's. */
        {{LIB "torch/optim/adam.py:step", "/a/net.py:training_step", "/a/net.py:forward"},
         "checkpoint activations",
         "8-bit"},
        {{"/envs/vllm/lib/python3.12/site-packages/torch/_tensor.py:backward"},
         "checkpoint activations",
         "gpu_memory"},
    };
    const char *full = message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *log = traceback(full, cases[i].frames);
        const char *advice = cell_text(oom_finding(summary_of(log)), "advice");
        assert_contains(advice, cases[i].says);
        if (strstr(advice, formatted("%s ", cases[i].never)))
            fail_msg("%s: %s", cases[i].frames[0], advice);
    }
}

static void notebooks_frames_tell_the_place_and_the_line(void **state)
{
    static const char *const frames[] = {
        "File /a/net.py:41, in Block.forward(self, x)\n     40 q = x\n---> 41 %s\n     42 y = "
        "1\n\n",
        "/a/net.py in forward(self, x)\n---> 41 %s\n\n",
        "[/a/net.py](https://localhost:8080/#) in forward(self, x)\n--> 41     %s\n\n",
        "\u2502 /a/net.py:41 in forward \u2502\n\u2502 \u2771 41 \u2502 %s \u2502\n",
        "  File \"/a/net.py\", line 41, in forward\n    %s\n    ^^^^\n",
        /* Logged as JSON, and with colours that lost their escape characters */
        "{\"log\":\"  File \\\"/a/net.py\\\", line 41, in forward\\n\"}\n{\"log\":\"    %s\\n\"}\n",
        "File [0;32m/a/net.py:41[0m, in [0;36mBlock.forward[0;34m(self)[0m\n[0;32m---> 41[0m "
        "%s\n\n",
    };
    const char *full = message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        assert_contains(
            words_about(formatted(
                "%s%s", replaced(frames[i], "%s", "attn_weights = torch.matmul(q, k)"), full)),
            "in attention: too much was live. With a request for 2.00 GiB at net.py:41");
}

static void a_place_is_found_where_its_frame_is_wrapped_or_missing(void **state)
{
    static const char *const cases[][2] = {
        {"  File \"/a/other.py\", line 9, in prepare_model_fo\nr_kbit_training\n    go()\n",
         "PEFT"},
        {"  File \"/a/other.py\", line 9, in\nprepare_model_for_kbit_training\n    go()\n", "PEFT"},
        {"\u2502 /a/other.py:9 in \u2502\n\u2502 prepare_model_for_kbit_training \u2502\n", "PEFT"},
        {"\u2502 \u2771 41 \u2502 p = scores.softmax(-1) \u2502\n", "in attention"},
        {"UserWarning: this state_dict entry could point to invalid memory. Error: ",
         "offload_to_cpu"},
    };
    const char *full = message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(words_about(formatted("%s%s", cases[i][0], full)), cases[i][1]);
}

static void a_small_card_is_not_told_to_shard(void **state)
{
    const char *log = traceback(
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 2.00 GiB total "
        "capacity; 1.70 GiB already allocated; 0 bytes free; 1.71 GiB reserved in total by "
        "PyTorch)\n",
        (const char *const[]){LIB "torch/optim/adam.py:step", NULL});

    (void)state;
    assert_null(strstr(words_about(log), "FSDP"));
    assert_contains(words_about(replaced(log, "GPU 0", "GPU 1")), "FSDP");
}

/* Six hours of a GPU of 24 GiB, with a sample each minute. */
static const cJSON *summary_of_course(int start_mib, int rise_mib, int spike_mib, int busy_minutes)
{
    const char *log = "timestamp, memory.used [MiB], memory.total [MiB]\n";

    for (int minute = 0; minute <= 360; minute++)
        log = formatted("%s2026/01/05 %02d:%02d:00, %d MiB, 24576 MiB\n", log, minute / 60,
                        minute % 60,
                        minute > busy_minutes ? 5
                                              : start_mib + minute * rise_mib + minute % 3 +
                                                    (minute == 99) * spike_mib);
    return summary_of(log);
}

static void a_log_alone_shows_a_climb_or_a_spike(void **state)
{
    (void)state;
    assert_contains(
        cell_text(row_where(summary_of_course(6144, 17, 0, 360), "findings", "kind", "growth"),
                  "message"),
        "are full 12.1 h after");
    assert_contains(
        cell_text(row_where(summary_of_course(6144, 50, 0, 200), "findings", "kind", "growth"),
                  "message"),
        "Then it fell");
    assert_near(
        cell_integer(row_where(summary_of_course(6144, 0, 4096, 360), "findings", "kind", "spike"),
                     "bytes"),
        4 * GIB, 2 * MIB);
    /* A spike far above a small job is one, and does not end a climb. */
    assert_non_null(row_where(summary_of_course(3000, 0, 19000, 360), "findings", "kind", "spike"));
    assert_contains(
        cell_text(row_where(summary_of_course(3000, 10, 19000, 360), "findings", "kind", "growth"),
                  "message"),
        "are full");
    /* Neither a steady job nor a short one has more than the hint to record it. */
    assert_int_equal(row_count(summary_of_course(6144, 0, 0, 360), "findings"), 1);
    assert_int_equal(row_count(summary_of_course(6144, 0, 0, 5), "findings"), 1);
}

static void only_settings_that_work_there_are_advised(void **state)
{
    const char *scattered = message("2.00 GiB", "500.00 MiB", "", "16.00 GiB", "6.90 GiB");
    const char *logs[] = {
        traceback(scattered, (const char *const[]){"D:\\work\\train.py:main", NULL}),
        formatted("UserWarning: expandable_segments not supported on this platform\n%s",
                  scattered)};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        assert_contains(words_about(logs[i]), "max_split_size_mb");
        assert_null(strstr(words_about(logs[i]), "expandable"));
    }
    assert_contains(
        words_about(formatted("torch.OutOfMemoryError: HIP%s", strstr(scattered, " out of"))),
        "PYTORCH_HIP_ALLOC_CONF=");
}

static void other_programs_messages_are_read(void **state)
{
    static const struct {
        const char *log;
        int64_t request_bytes;
        const char *cause, *says;
    } cases[] = {
        {"h:1:2 [0] NCCL WARN Cuda failure 2 'out of memory'\nh:1:2 [0] NCCL WARN Failed to CUDA "
         "calloc 2097152 bytes",
         2 * MIB, NULL, "NCCL found no room"},
        {"RuntimeError: Triton Error [CUDA]: out of memory", NO_VALUE, NULL, "Triton found"},
        {"RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
         NO_VALUE, NULL, "cuDNN found"},
        {"XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 3.00GiB "
         "(3221225472B) on device ordinal 1",
         3 * GIB, NULL, "jax.checkpoint"},
        {"ResourceExhaustedError: failed to allocate memory [Op:Mul]", NO_VALUE, NULL,
         "TensorFlow takes"},
        {"cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,048,576 bytes (allocated "
         "so far: 5,120 bytes).",
         MIB, NULL, "free_all_blocks"},
        {"ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9216.00 MiB on device 0: "
         "cudaMalloc failed: out of memory",
         9 * GIB, NULL, "--n-gpu-layers"},
        {"Error: llama runner process has terminated: CUDA error: out of memory", NO_VALUE, NULL,
         "num_ctx"},
        {"ValueError: Free memory on device cuda:0 (8.0/24.0 GiB) on startup is less than desired "
         "GPU memory utilization (0.75, 18.0 GiB).",
         18 * GIB, "outside", "only 8.00 GiB of 24.00 GiB"},
        {"ValueError: To serve at least one request with the model's max seq len (8192), (4.00 GiB "
         "KV cache is needed, which is larger than the available KV cache memory (1.50 GiB).",
         4 * GIB, "live", "leaves 1.50 GiB. Set `--max-model-len 2816`"},
        {"alloc_tensor_range: failed to allocate CUDA1 buffer of size 1073741824", GIB, NULL,
         "--ctx-size"},
        {"ERROR Failed to load model - not enough GPU memory. Try lowering "
         "--gpu-memory-utilization",
         NO_VALUE, NULL, "The weights do not fit"},
        {"RuntimeError: Resource exhausted: Out \nof memory while trying to allocate 1048576 "
         "bytes.",
         MIB, NULL, "JAX"},
        {"ValueError: No available memory for the cache blocks.", NO_VALUE, "live",
         "Raise --gpu-memory-utilization"},
        {"RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "
         "\"c10/cuda/CUDACachingAllocator.cpp\":995",
         NO_VALUE, NULL, "MIG"},
        {"RuntimeError: MPS backend out of memory (MPS allocated: 8.00 GB, other allocations: 1.00 "
         "GB, max allowed: 9.00 GB). Tried to allocate 256.00 MB on private pool.",
         256 * MIB, "live", "Mac"},
        {"RuntimeError: Could not allocate tensor with 1048576 bytes. There is not enough GPU "
         "video memory available!",
         MIB, NULL, "size of the inputs."},
        {"InternalError: Failed copying input tensor: Dst tensor is not initialized.", NO_VALUE,
         NULL, "tf.data"},
        {"ValueError: Some modules are dispatched on the CPU or the disk.", NO_VALUE, "live",
         "fp32_cpu_offload"},
        {"torch.OutOfMemoryError: CUDA out of memory. Allocation was preemptively rejected because "
         "it would exceed per_process_memory_fraction limit",
         NO_VALUE, NULL, "throw_on_cudamalloc_oom"},
        {"CUDA out of memory. Tried to allocate 16.00 GiB. GPU 0 has a total capacity of 80.00 GiB "
         "of which 70.00 GiB is free. Of the allocated memory 8.50 GiB is allocated by PyTorch, "
         "and 37.56 MiB is reserved by PyTorch but unallocated. (expandable-segment reserve)",
         16 * GIB, NULL, "drop expandable_segments_reserve"},
        {"XlaRuntimeError: Out of memory while trying to allocate 1048576 bytes.\nPeak "
         "buffers:\n\tBuffer 1:\n\t\tSize: 2.00GiB\n\t\tOperator: op_name=\"f/exp\" "
         "source_file=\"/a/net.py\" source_line=7\n\t\tShape: f32[8,64]",
         MIB, NULL, "2.00 GiB, of shape f32[8,64], from net.py:7"},
        {"XlaRuntimeError: Out of memory while trying to allocate 1048576 bytes.\nPeak "
         "buffers:\n\tBuffer 1:\n\t\tSize: 1.00MiB",
         MIB, NULL, "the room went elsewhere"},
        {"ResourceExhaustedError: OOM when allocating tensor with shape[64,1024,16] and type half "
         "on /device:GPU:0 by allocator GPU_0_bfc",
         2 * MIB, NULL, "TensorFlow takes"},
        {"W op_kernel.cc:1] Resource exhausted: OOM when allocating tensor with shape[5,5]\n"
         "W Allocator (GPU_0_bfc) ran out of memory trying to allocate 8.00MiB. The caller "
         "indicates that this is not a failure",
         NO_VALUE, NULL, "TensorFlow takes"},
        {"jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while try\ning "
         "to allocate 1048576 bytes.",
         MIB, NULL, "JAX"},
        {"[INFO] stable-diffusion.cpp:9 - loading\nalloc_tensor_range: failed to allocate CUDA0 "
         "buffer of size 1048576",
         MIB, NULL, "more quantized model, or smaller inputs"},
        {"RuntimeError: Not enough memory to handle 4096 prefill tokens.", NO_VALUE, NULL,
         "--max-batch-prefill-tokens"},
        {"llama_model_load: error loading model: unable to allocate ROCm0 buffer", NO_VALUE, NULL,
         "for its weights"},
        {"ollama[7]: ROCm error: out of memory", NO_VALUE, NULL, "num_ctx"},
        {"Exception: Capture cuda graph failed: CUDA out of memory. Tried to allocate 2.00 MiB.",
         2 * MIB, NULL, "--cuda-graph-max-bs"},
        {"torch.OutOfMemoryError: Allocation on device", NO_VALUE, NULL, "has no figures"},
        {"Allocation on device 0 would exceed allowed memory. (out of memory)\nCurrently allocated "
         ": 7.25 GiB\nRequested : 64.00 MiB\nDevice limit : 8.00 GiB\nFree (according to CUDA): 0 "
         "bytes",
         64 * MIB, "live", "the GPU has 8.00 GiB"},
        {"RuntimeError: CUDA out of memory. Tried to allocate more than 1EB memory.", NO_VALUE,
         NULL, "bug in a shape"},
        {"RuntimeError: CUDA out of memory. Tried to allocate 131072.00 GiB (GPU 0; 8.00 GiB total "
         "capacity; 1.00 GiB already allocated; 6.00 GiB free; 1.00 GiB reserved in total by "
         "PyTorch)",
         NO_VALUE, NULL, "bug in a shape"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *result = summary_of(formatted("%s\n", cases[i].log));
        assert_contains(words_about(formatted("%s\n", cases[i].log)), cases[i].says);
        assert_int_equal(row_count(result, "ooms"), 1);
        assert_int_equal(cell_integer(last_oom(result), "request_bytes"), cases[i].request_bytes);
        assert_true(same_string(cell_text(last_oom(result), "cause"), cases[i].cause));
    }
}

static void a_gpu_with_room_gets_no_cause_and_no_cap(void **state)
{
    const char *log = message("20.00 MiB", "9.00 GiB", "", "14.00 GiB", "200.00 MiB");

    (void)state;
    assert_null(cell_text(last_oom(summary_of(log)), "cause"));
    assert_contains(words_about(log), "had room");
    assert_null(strstr(words_about(log), "cap"));
}

static void under_a_cap_the_neighbours_are_not_blamed(void **state)
{
    const cJSON *result =
        summary_of(message("2.00 GiB", "8.00 GiB",
                           "Process 7 has 10.00 GiB memory in use. Including non-PyTorch memory, "
                           "this process has 6.00 GiB memory in use. 6.00 GiB allowed; ",
                           "5.00 GiB", "100.00 MiB"));

    (void)state;
    assert_contains(cell_text(oom_finding(result), "message"), "Out of memory under a cap of 6.00");
    for (int i = 0; i < row_count(result, "findings"); i++)
        assert_string_not_equal(cell_text(row_at(result, "findings", i), "kind"),
                                "other_processes");
}

static void fragmentation_under_a_cap_is_told_to_raise_it(void **state)
{
    const char *log =
        message("1.00 GiB", "17.00 GiB", "6.00 GiB allowed; ", "4.00 GiB", "1.90 GiB");

    (void)state;
    assert_string_equal(cell_text(last_oom(summary_of(log)), "cause"), "fragmentation");
    assert_contains(words_about(log), "raise set_per_process_memory_fraction(), if you may. Try ");
}

static void a_fragmented_image_generator_gets_the_setting_and_its_own_advice(void **state)
{
    const char *log = formatted("!!! ComfyUI !!! %s",
                                message("4.00 GiB", "1.00 GiB", "", "12.00 GiB", "10.50 GiB"));

    (void)state;
    assert_contains(words_about(log), "expandable_segments:True. Failing that: Lower the resol");
}

static void an_amd_gpu_is_watched_with_its_own_monitor(void **state)
{
    const char *crowded = message("2.00 GiB", "100.00 MiB", "", "8.00 GiB", "10.00 MiB");
    const char *log = formatted("torch.OutOfMemoryError: HIP%s", strstr(crowded, " out of"));

    (void)state;
    assert_contains(words_about(crowded), "Find its holder with `nvidia-smi` (or `amd-smi`):");
    assert_contains(words_about(log), "Find its holder with `amd-smi` or `rocm-smi`:");
    write_file("amd.log", log);
    assert_contains(tool_text("summary", "amd.log"), "rocm-smi shows");
    assert_null(strstr(tool_text("summary", "amd.log"), "nvidia-smi"));
    write_file("rocm.txt", "GPU[0]\t\t: VRAM Total Used Memory (B): 11018240\n");
    assert_contains(tool_text("summary", "rocm.txt"), "rocm-smi shows");
}

static void pytorchs_warning_is_a_death_only_with_its_error(void **state)
{
    static const char warning[] =
        "[W101 CUDACachingAllocator.cpp:3900] memory allocation failed with OOM on device 0 while "
        "trying to allocate 2147483648 bytes (free: 524288000, total: 25769803776).\n";
    const cJSON *result = summary_of(warning);

    (void)state;
    assert_int_equal(cell_integer(last_oom(result), "free_bytes"), 500 * MIB);
    assert_string_equal(cell_text(row_at(result, "findings", 0), "kind"), "oom_survived");
    result = summary_of(formatted(
        "%s%s", warning, message("2.00 GiB", "500.00 MiB", "", "22.80 GiB", "100.00 MiB")));
    assert_int_equal(row_count(result, "ooms"), 1);
    assert_string_equal(cell_text(last_oom(result), "cause"), "live");
}

static void the_hosts_memory_is_refused_by_name(void **state)
{
    (void)state;
    write_file("log.txt", "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to "
                          "allocate 4096 bytes.\n");
    assert_contains(run_tool("summary", "log.txt").err, "the host's memory");
}

static void many_ranks_share_one_finding(void **state)
{
    const char *text = "", *line = message("2.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB");

    (void)state;
    for (int rank = 0; rank < 8; rank++)
        text = formatted("%s[rank%d]: %s", text, rank, line);
    const cJSON *result = summary_of(text);
    assert_int_equal(row_count(result, "ooms"), 8);
    assert_contains(cell_text(oom_finding(result), "message"), "first of 8");
}

static void a_crowded_gpu_is_not_taken_for_a_small_one(void **state)
{
    (void)state;
    write_file("oom.json", "{\"segments\": [], \"device_traces\": [[{\"action\": \"oom\", "
                           "\"size\": 1073741824, \"device_free\": 1048576, \"stream\": 0}]]}");
    const cJSON *finding = row_where(tool_json("summary", "oom.json"), "findings", "kind", "oom");
    assert_contains(cell_text(finding, "advice"), "who else holds the GPU");
}

static void the_views_hold_what_summary_lists(void **state)
{
    static const char *const tables[][2] = {
        {"findings", "SELECT kind, bytes, process, rank, device FROM findings"},
        {"ooms", "SELECT process, step, request_bytes, cause, limit_bytes, line FROM ooms"}};
    const char *runs[] = {fixture("runs/resnet50-oom"), fixture("runs/cupy-and-neighbour"),
                          fixture("runs/resnet50-leak"), "crowded.txt", "error.txt"};

    (void)state;
    write_file("error.txt", message("2.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB"));
    /* Only the list of processes shows that more than a context is outside. */
    write_file("crowded.txt",
               message("1.00 GiB", "100.00 MiB",
                       "Process 77 has 1.50 GiB memory in use. Including non-PyTorch memory, this "
                       "process has 22.40 GiB memory in use. ",
                       "22.00 GiB", "10.00 MiB"));
    assert_string_equal(cell_text(last_oom(tool_json("summary", "crowded.txt")), "cause"),
                        "outside");
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        tool_text("ingest", runs[i], "--name=run", "--replace");
        const cJSON *summary = tool_json("summary", "run"), *cell;
        assert_true(row_count(summary, "findings") > 0);
        for (size_t t = 0; t < COUNT_OF(tables); t++) {
            const cJSON *view = tool_json("query", tables[t][1]);
            assert_int_equal(row_count(view, "rows"), row_count(summary, tables[t][0]));
            for (int row = 0; row < row_count(view, "rows"); row++)
                cJSON_ArrayForEach (cell, row_at(view, "rows", row))
                    assert_true(cJSON_Compare(
                        cell, cJSON_GetObjectItem(row_at(summary, tables[t][0], row), cell->string),
                        true));
        }
    }
    assert_contains(
        tool_text("query", "SELECT figures FROM findings WHERE kind = 'oom'", "--format=csv"),
        "2147483648");
}

static void the_ledger_and_the_verdict_are_of_the_first_rank_to_die(void **state)
{
    const char *fuller = message("3.00 GiB", "9.00 MiB", "", "23.00 GiB", "10.00 MiB");
    const char *first = message("2.00 GiB", "9.00 MiB", "", "18.00 GiB", "5.00 GiB");
    const cJSON *result = summary_of(formatted("[rank1]: %s[rank0]: %s", first, fuller));

    (void)state;
    assert_int_equal(cell_integer(oom_finding(result), "rank"), 1);
    assert_int_equal(cell_integer(row_where(result, "ledger", "item", "allocated"), "bytes"),
                     18 * GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_crowded_gpu_is_not_taken_for_a_small_one),
        scratch_test(a_full_gpu_is_too_much_live_memory),
        scratch_test(fragmentation_gets_a_simulated_remedy),
        scratch_test(ooms_that_cudnn_caught_are_no_death),
        scratch_test(one_message_gives_a_cause_and_advice),
        scratch_test(a_message_without_figures_has_no_cause),
        scratch_test(the_views_hold_what_summary_lists),
        scratch_test(the_ledger_and_the_verdict_are_of_the_first_rank_to_die),
        scratch_test(advice_fits_the_program_and_the_place),
        scratch_test(notebooks_frames_tell_the_place_and_the_line),
        scratch_test(a_place_is_found_where_its_frame_is_wrapped_or_missing),
        scratch_test(a_small_card_is_not_told_to_shard),
        scratch_test(a_log_alone_shows_a_climb_or_a_spike),
        scratch_test(only_settings_that_work_there_are_advised),
        scratch_test(other_programs_messages_are_read),
        scratch_test(a_gpu_with_room_gets_no_cause_and_no_cap),
        scratch_test(under_a_cap_the_neighbours_are_not_blamed),
        scratch_test(fragmentation_under_a_cap_is_told_to_raise_it),
        scratch_test(a_fragmented_image_generator_gets_the_setting_and_its_own_advice),
        scratch_test(an_amd_gpu_is_watched_with_its_own_monitor),
        scratch_test(pytorchs_warning_is_a_death_only_with_its_error),
        scratch_test(the_hosts_memory_is_refused_by_name),
        scratch_test(many_ranks_share_one_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
