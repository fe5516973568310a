/* Servers' start-up logs: what the cache holds, and the setting that would work. */
#include "text_support.h"

#define VLLM                                                                                       \
    "(APIServer pid=7) INFO non-default args: {'gpu_memory_utilization': 0.8}\n"                   \
    "(Worker_TP0 pid=9) INFO Model loading took 15.0 GiB memory and 4.2 seconds\n"                 \
    "(Worker_TP0 pid=9) INFO Available KV cache memory: 15.00 GiB\n"                               \
    "(EngineCore pid=8) INFO GPU KV cache size: 122,880 tokens\n"                                  \
    "(EngineCore pid=8) INFO Maximum concurrency for 40,960 tokens per request: 3.00x\n"
#define VLLM_BUDGET                                                                                \
    "(Worker_TP0 pid=9) INFO Free memory on device (39.5/40.0 GiB) on startup. Desired GPU "       \
    "memory "                                                                                      \
    "utilization is (0.8, 32.0 GiB). Actual usage is 15.5 GiB for consumed memory (weights + "     \
    "non-torch), 1.5 GiB for peak activation, and 0.5 GiB for CUDAGraph memory.\n"
#define SGLANG_LOAD                                                                                \
    "[2026-01-05 10:00:00 TP1] Load weight begin. avail mem=40.00 GB\n"                            \
    "[2026-01-05 10:00:09 TP1] Load weight end. type=X, avail mem=25.00 GB, mem usage=15.00 GB.\n"
#define SGLANG                                                                                     \
    SGLANG_LOAD                                                                                    \
    "[2026-01-05 10:00:10 TP1] KV Cache is allocated. #tokens: 122880, K size: 7.50 GB, V size: "  \
    "7.50 GB\n"
#define SGLANG_END                                                                                 \
    "[2026-01-05 10:00:20 TP1] max_total_num_tokens=122880, x=1, context_len=40960, y=2\n"
#define LLAMA_LOAD                                                                                 \
    "llama_model_load_from_file_impl: using device CUDA0 (RTX) (0000:01:00.0) - 24576 MiB free\n"  \
    "load_tensors: offloaded 33/33 layers to GPU\n"                                                \
    "load_tensors:   CPU_Mapped model buffer size =   300.00 MiB\n"                                \
    "load_tensors:        CUDA0 model buffer size = 15360.00 MiB\n"                                \
    "llama_context: n_ctx         = 122880\nllama_context: n_ctx_seq     = 40960\n"
#define LLAMA                                                                                      \
    LLAMA_LOAD "llama_kv_cache:      CUDA0 KV buffer size = 15360.00 MiB\n"                        \
               "llama_context:      CUDA0 compute buffer size =   512.00 MiB\n"                    \
               "llama_context:  CUDA_Host compute buffer size =    99.00 MiB\n"
#define NO_BUFFER(mib)                                                                             \
    "ggml_backend_cuda_buffer_type_alloc_buffer: allocating " mib " MiB on device 0: cudaMalloc "  \
    "failed: out of memory\n"

static const cJSON *summary_of(const char *log)
{
    write_file("server.log", log);
    return tool_json("summary", "./server.log");
}

static const char *advice_of(const char *log, const char *kind)
{
    return cell_text(row_where(summary_of(log), "findings", "kind", kind), "advice");
}

static void each_wording_gives_the_same_server(void **state)
{
    static const char *const logs[][2] = {
        {"vllm", VLLM VLLM_BUDGET},
        {"vllm", VLLM "INFO Overriding num_gpu_blocks=0 with num_gpu_blocks_override=512\n"},
        {"vllm", "INFO Model loading took 30.0 GiB and 9 seconds\nINFO GPU KV cache size: 16 "
                 "tokens\n" VLLM},
        {"vllm",
         "INFO model weights take 15.00GiB; non_torch_memory takes -0.50GiB; PyTorch activation "
         "peak memory takes 2.00GiB; the rest of the memory reserved for KV Cache is 15.00GiB.\n"
         "INFO # cuda blocks: 7680, # CPU blocks: 9\n"
         "INFO Maximum concurrency for 40960 tokens per request: 3.00x\n"
         "INFO Loading model weights took 15.0000 GB [repeated 3x across cluster]\n"},
        /* Blocks of 64 tokens */
        {"vllm",
         "INFO Loading model weights took 15.0000 GB\nINFO Available KV cache memory: 15.00 GiB\n"
         "INFO # GPU blocks: 1920\nINFO Maximum concurrency for 40960 tokens per request: 3.00x\n"},
        {"sglang", SGLANG SGLANG_END},
        {"sglang", SGLANG_LOAD
         "[2026-01-05 10:00:10 TP1] KV Cache VA upper bound. #tokens: 400000, KV size: 48.83 GB\n"
         "[2026-01-05 10:00:15 TP1] Post-capture KV sizing: KV cache allocated. dtype: x, #tokens: "
         "122880, KV size: 15.00 GB, avail mem=1.10 GB\n" SGLANG_END},
        {"ollama", "source=llama_server.go:4 msg=\"starting llama-server\" cmd=\"llama-server "
                   "--no-webui --offline -c 122880 -np 3\"\n"
                   "load_tensors: CUDA0 model buffer size = 15360.00 MiB\n"
                   "llama_kv_cache: CUDA0 KV buffer size = 15360.00 MiB\n"},
        /* A table of sizes that were only tried, and one of those that it has */
        {"llama.cpp",
         "common_memory_breakdown_print: | - CUDA0 (X) | 40000 = 39000 + (9 = 3 + 3 + 3) + -900 |\n"
         "llama_context: n_ctx = 122880\nllama_context: n_ctx_seq (40960) < n_ctx_train (99999)\n"
         "common_memory_breakdown_print: | - CUDA0 (X) | 40000 = 8000 + (31000 = 15360 + 15360 + "
         "280) + 1000 |\n"},
        {"llama.cpp", LLAMA "slot init: id 0 | new slot, n_ctx = 40960\n"},
        {"ollama", "time=1 level=INFO source=server.go:9 msg=x\n" LLAMA},
        {"ollama",
         "source=runner.go:1 msg=load request=\"{Parallel:3 BatchSize:512 KvSize:122880}\"\n"
         "source=device.go:2 msg=\"model weights\" device=CUDA0 size=\"15.0 GiB\"\n"
         "source=device.go:3 msg=\"model weights\" device=CPU size=\"300.0 MiB\"\n"
         "source=device.go:4 msg=\"kv cache\" device=CUDA0 size=\"15.0 GiB\"\n"},
    };
    static const char *const prefixes[] = {
        "\n", "\nweb-1  | ", "\r\n2026-01-05T10:00:00.1Z \033[36m", "\n[pod/api-5d/main] "};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(logs) * COUNT_OF(prefixes); i++) {
        const char *const *log = logs[i / COUNT_OF(prefixes)];
        const cJSON *summary =
            summary_of(replaced(formatted("\n%s", log[1]), "\n", prefixes[i % COUNT_OF(prefixes)]));
        const cJSON *row = row_where(summary, "servers", "server", log[0]);
        assert_int_equal(row_count(summary, "servers"), 1);
        assert_int_equal(cell_integer(row, "weights_bytes"), 15 * GIB);
        assert_int_equal(cell_integer(row, "cache_bytes"), 15 * GIB);
        assert_int_equal(cell_integer(row, "cache_tokens"), 122880);
        assert_int_equal(cell_integer(row, "token_bytes"), 128 * KIB);
        assert_int_equal(cell_integer(row, "max_length"), 40960);
        assert_int_equal(cell_integer(row, "concurrency"), 3);
        assert_int_equal(
            cell_integer(row_where(summary, "findings", "kind", "serving_budget"), "bytes"),
            15 * GIB);
    }
}

static void a_part_is_not_the_whole(void **state)
{
    const cJSON *summary = summary_of("INFO Available KV cache memory: 5.00 GiB\n");

    (void)state;
    assert_int_equal(row_count(summary, "ledger"), 1);
    assert_false(known(cell_integer(row_at(summary, "servers", 0), "weights_bytes")));
    assert_contains(tool_text("summary", "./server.log"), "no size for its weights");
    assert_refused("load_tensors: CPU_Mapped model buffer size = 300.00 MiB\n", NULL,
                   ERROR_NOT_RECORDING, "nothing on a GPU");
    assert_refused("load_tensors: CPU_Mapped model buffer size = 300.00 MiB\n"
                   "load_tensors: Meta() model buffer size = 7000.00 MiB\n",
                   NULL, ERROR_NOT_RECORDING, "--split-mode tensor");
    assert_refused("0.00.094.293 I log_info: verbosity = 3 (adjust with the `-lv N` CLI arg)\n"
                   "0.02.000.100 I slot load_model: id 0 | task -1 | new slot, n_ctx = 4096\n",
                   NULL, ERROR_NOT_RECORDING, "--log-verbosity 4");
}

static void gpus_add_up_in_any_order_unless_lines_are_missing(void **state)
{
    static const char weights[] = "load_tensors: CUDA1 model buffer size = 1024.00 MiB\n"
                                  "load_tensors: CUDA0 model buffer size = 2048.00 MiB\n";

    (void)state;
    summary_of(weights);
    assert_contains(tool_text("summary", "./server.log"), "holds 3.00 GiB of weights on 2 GPUs");
    summary_of(formatted("%sllama_kv_cache: CUDA2 KV buffer size = 64.00 MiB\n", weights));
    assert_contains(tool_text("summary", "./server.log"), "at least 3.00 GiB");
}

static void two_programs_are_not_mixed(void **state)
{
    const cJSON *row = row_at(
        summary_of(VLLM "KV Cache is allocated. #tokens: 8, KV size: 1.00 GB\n"), "servers", 0);

    (void)state;
    assert_string_equal(cell_text(row, "server"), "sglang");
    assert_false(known(cell_integer(row, "weights_bytes")));
}

static void second_models_and_pools_add_up(void **state)
{
    const cJSON *row = row_at(
        summary_of(
            SGLANG
            "[2026-01-05 10:00:11 TP1] Load weight begin. avail mem=9.00 GB\n"
            "[2026-01-05 10:00:12 TP1] Load weight end. avail mem=8.00 GB, mem usage=1.00 GB.\n"
            "[2026-01-05 10:00:13 TP1] KV Cache is allocated. #tokens: 122880, KV size: 2.00 "
            "GB\n" SGLANG_END),
        "servers", 0);

    (void)state;
    assert_int_equal(cell_integer(row, "rank"), 1);
    assert_int_equal(cell_integer(row, "weights_bytes"), 16 * GIB);
    assert_int_equal(cell_integer(row, "cache_bytes"), 17 * GIB);
    row = row_at(summary_of(LLAMA_LOAD
                            "llama_kv_cache_iswa: creating non-SWA KV cache, size = 122880 cells\n"
                            "llama_kv_cache: CUDA0 KV buffer size = 1024.00 MiB\n"
                            "llama_kv_cache: CUDA0 KV buffer size = 512.00 MiB\n"),
                 "servers", 0);
    assert_int_equal(cell_integer(row, "cache_bytes"), 1536 * MIB);
    assert_false(known(cell_integer(row, "token_bytes")));
}

static void one_pool_is_not_the_cache(void **state)
{
#define TWO_POOLS "Use sliding window memory pool. full_layer_tokens=1000, swa_layer_tokens=800\n"
#define WINDOW_POOL "KV Cache is allocated. #tokens: 800, K size: 2.00 GB, V size: 2.00 GB\n"
#define FULL_POOL "KV Cache is allocated. #tokens: 1000, K size: 0.50 GB, V size: 0.50 GB\n"
#define STATE "Mamba Cache is allocated. x: 9, conv_state size: 1.00GB, ssm_state size: 1.00GB "
    static const struct {
        const char *log;
        int64_t cache_bytes, tokens;
    } cases[] = {
        {TWO_POOLS WINDOW_POOL FULL_POOL, 5 * GIB, 1000},
        {TWO_POOLS "Full " FULL_POOL "SWA " WINDOW_POOL, 5 * GIB, 1000},
        {"Full " FULL_POOL "SWA " WINDOW_POOL, 5 * GIB, 1000},
        {FULL_POOL "SWAKVPool mem usage: 5.00 GB, swa size: 800, full size: 1000\n", 5 * GIB, 1000},
        {STATE "intermediate_ssm_state_cache size: 1.50GB intermediate_conv_window_cache size: "
               "0.50GB\n" FULL_POOL,
         5 * GIB, 1000},
        {TWO_POOLS WINDOW_POOL, NO_VALUE, 1000},
        {"Full " FULL_POOL, NO_VALUE, 1000},
        {"SWA " WINDOW_POOL, NO_VALUE, NO_VALUE},
        {STATE "\n", NO_VALUE, NO_VALUE},
        {LLAMA_LOAD "llama_kv_cache_iswa: creating non-SWA KV cache, size = 122880 cells\n"
                    "llama_kv_cache: CUDA0 KV buffer size = 1024.00 MiB\n",
         NO_VALUE, 122880},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *row = row_at(summary_of(cases[i].log), "servers", 0);
        assert_int_equal(cell_integer(row, "cache_bytes"), cases[i].cache_bytes);
        assert_int_equal(cell_integer(row, "cache_tokens"), cases[i].tokens);
        if (!known(cases[i].cache_bytes))
            assert_contains(tool_text("summary", "./server.log"), "log has no size");
    }
}

static void advice_has_the_servers_own_flag_and_a_value(void **state)
{
    static const char *const cases[][3] = {
        /* 10 GiB less, of 40 */
        {VLLM VLLM_BUDGET, "serving_budget", "`--gpu-memory-utilization 0.55`"},
        {SGLANG SGLANG_END, "serving_budget", "`--mem-fraction-static 0.5`"},
        {"ValueError: The model's max seq len (32768) is larger than the maximum number of tokens "
         "that can be stored in KV cache (9120).\n",
         "oom", "`--max-model-len 9120`"},
        /* Wrapped by a terminal, and of a release that estimates no length */
        {"ValueError: To serve at least one request with the model's max seq len (40000), (4.00 "
         "GiB KV ca\n"
         "che is needed, which is larger than the available KV cache memory (1.00\nGiB).\n",
         "oom", "`--max-model-len 9728`"},
        {"ValueError: Free memory on device (10.0/40.0 GiB) on startup is less than desired GPU "
         "memory utilization (0.9, 36.0 GiB).\n",
         "oom", "`--gpu-memory-utilization 0.24`"},
        {"server_args=ServerArgs(mem_fraction_static=0.3)\n" SGLANG_LOAD
         "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.\n",
         "oom", "`--mem-fraction-static 0.41`; it must be above 0.375"},
        {"server_args={'model_path': '/m', 'mem_fraction_static': 0.3, 'max_total_tokens': "
         "None}\n" SGLANG_LOAD "Not enough memory. Please try to increase --mem-fraction-static.\n",
         "oom", "`--mem-fraction-static 0.41`"},
        {"server_args={'mem_fraction_static': 0.9, 'max_total_tokens': 122880, 'x': 1}\n" SGLANG,
         "serving_budget", "set outright"},
        {"ValueError: Loaded weights leave no GPU memory for the KV cache under "
         "--mem-fraction-static=0.85. "
         "Raise --mem-fraction-static above 1.000 (minimum viable = 1 - available/pre = 1.0000).\n",
         "oom", "No --mem-fraction-static leaves room"},
        /* 24 GiB less 15 of weights and 2 to spare, at 128 KiB a token */
        {LLAMA_LOAD NO_BUFFER(
             "15360.00") "llama_init_from_model: failed to allocate buffer for kv cache\n",
         "oom", "`--ctx-size 57344`"},
        {LLAMA_LOAD NO_BUFFER(
             "15360.00") "failed to allocate buffer for kv cache\nsource=sched.go:1 error\n",
         "oom", "Set num_ctx to 19114"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(advice_of(cases[i][0], cases[i][1]), cases[i][2]);
}

static void a_buffer_that_was_had_later_is_no_death(void **state)
{
    const cJSON *summary = summary_of(NO_BUFFER("900.00") LLAMA);

    (void)state;
    assert_true(cJSON_IsFalse(cJSON_GetObjectItem(row_at(summary, "ooms", 0), "fatal")));
    assert_null(strstr(tool_text("summary", "./server.log"), "ran out"));
    assert_contains(
        advice_of(NO_BUFFER("900.00") "W retrying without pipeline parallelism\n", "oom_survived"),
        "slower");
    assert_contains(advice_of(NO_BUFFER("900.00") LLAMA NO_BUFFER("900.00"), "oom"),
                    "--n-gpu-layers");
}

static const cJSON *planned(const char *log, const char *flag, const char *with)
{
    write_file("server.log", log);
    const cJSON *plan = tool_json("plan", "./server.log", flag, with);
    return row_at(plan, "servers", row_count(plan, "servers") - 1);
}

static void plan_follows_each_servers_arithmetic(void **state)
{
    static const struct {
        const char *log, *flag, *with;
        int64_t cache_bytes, tokens, fits;
        const char *words;
    } cases[] = {
        /* 0.8 of 80 GiB, less the 17 that it took beside the cache */
        {VLLM VLLM_BUDGET, "--gpu-memory=80GiB", "--with=", 47 * GIB, 385024, 1, "0.8`"},
        {VLLM VLLM_BUDGET, "--gpu-memory=20GiB", "--with=", 0, 0, 0, "lacks 1.00 GiB"},
        {VLLM VLLM_BUDGET, "--limit=24GiB", "--with=", 7 * GIB, 57344, 1, "utilization 0.6`"},
        {VLLM VLLM_BUDGET, "--rank=0", "--with=cache=fp8", 15 * GIB, 245760, 1, "dtype fp8`"},
        {VLLM VLLM_BUDGET, "--rank=0", "--with=tokens=163840", 15 * GIB, 122880, 0, "0.93`"},
        {VLLM VLLM_BUDGET, "--rank=0", "--with=tokens=200000", 15 * GIB, 122880, 0, "len 122880`"},
        {VLLM, "--gpu-memory=80GiB", "--with=", 49 * GIB, 401408, NO_VALUE, "at most"},
        /* 0.75 of what is free beside a context of 512 MiB */
        {SGLANG SGLANG_END, "--gpu-memory=80.5GiB", "--with=", 45 * GIB, 368640, 1, "0.75`"},
        {LLAMA, "--rank=0", "--with=tokens=20480", 7680 * MIB, 61440, 1, "`--ctx-size 61440`"},
        {LLAMA, "--rank=0", "--with=length=2", 30 * GIB, 245760, 0, "`--ctx-size 61440`"},
        {LLAMA, "--rank=0", "--with=cache=fp8", 8160 * MIB, 122880, 1, "q8_0"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const cJSON *row = planned(cases[i].log, cases[i].flag, cases[i].with);
        const cJSON *fits = cJSON_GetObjectItem(row, "fits");
        assert_int_equal(cell_integer(row, "cache_bytes"), cases[i].cache_bytes);
        assert_int_equal(cell_integer(row, "cache_tokens"), cases[i].tokens);
        assert_int_equal(cJSON_IsNull(fits) ? NO_VALUE : cJSON_IsTrue(fits), cases[i].fits);
        assert_contains(tool_text("plan", "./server.log", cases[i].flag, cases[i].with),
                        cases[i].words);
    }
}

static void plan_does_not_scale_a_cache_of_uneven_layers(void **state)
{
    const cJSON *row =
        planned(LLAMA_LOAD "llama_kv_cache_iswa: creating SWA KV cache, size = 512 cells\n"
                           "llama_kv_cache: CUDA0 KV buffer size = 512.00 MiB\n",
                "--rank=0", "--with=length=2");

    (void)state;
    assert_false(known(cell_integer(row, "cache_bytes")));
    assert_true(cJSON_IsNull(cJSON_GetObjectItem(row, "fits")));
}

static void a_server_is_stored(void **state)
{
    const cJSON *summary = summary_of(VLLM VLLM_BUDGET);

    (void)state;
    tool_text("ingest", "./server.log", "--name=kept");
    assert_true(cJSON_Compare(cJSON_GetObjectItem(summary, "servers"),
                              cJSON_GetObjectItem(tool_json("summary", "kept"), "servers"), true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_wording_gives_the_same_server),
        scratch_test(a_part_is_not_the_whole),
        scratch_test(gpus_add_up_in_any_order_unless_lines_are_missing),
        scratch_test(two_programs_are_not_mixed),
        scratch_test(second_models_and_pools_add_up),
        scratch_test(one_pool_is_not_the_cache),
        scratch_test(advice_has_the_servers_own_flag_and_a_value),
        scratch_test(a_buffer_that_was_had_later_is_no_death),
        scratch_test(plan_follows_each_servers_arithmetic),
        scratch_test(plan_does_not_scale_a_cache_of_uneven_layers),
        scratch_test(a_server_is_stored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
