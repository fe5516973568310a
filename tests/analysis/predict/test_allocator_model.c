/* The model of PyTorch's caching allocator, against real recordings and small known cases. */
#include "analysis/derive.h"
#include "analysis/predict/remedy.h"
#include "support.h"

/* Plays the driver from a recording, and counts the model's events that differ from it. */
struct witness {
    const struct trace *trace;
    size_t next, matched, mismatched;
};

static bool is_observable(unsigned action)
{
    return action == ACTION_ALLOC || (action >= ACTION_SEGMENT_ALLOC && action <= ACTION_OOM);
}

static bool advance(struct witness *witness)
{
    while (witness->next < witness->trace->events.count &&
           !is_observable(witness->trace->events.items[witness->next].action))
        witness->next++;
    return witness->next < witness->trace->events.count;
}

static uint64_t recorded_address(void *context)
{
    struct witness *witness = context;

    return advance(witness) ? trace_entry_at(witness->trace, witness->next).address : 0;
}

static void compare_event(void *context, enum action action, uint64_t address, int64_t size_bytes)
{
    struct witness *witness = context;
    struct trace_entry entry = {.action = ACTION_OTHER};

    if (advance(witness))
        entry = trace_entry_at(witness->trace, witness->next++);
    if (entry.action == action && entry.size_bytes == size_bytes &&
        (action == ACTION_OOM || entry.address == address))
        witness->matched++;
    else
        witness->mismatched++;
}

static struct trace *load(const char *path)
{
    struct trace *trace = import_file(path)->snapshot->traces.items[0];

    derive_trace(trace, NULL);
    return trace;
}

static struct trace *load_run(const char *run)
{
    return load(fixture(formatted("runs/%s/snapshot.pickle.zst", run)));
}

static struct simulation follow(struct witness *witness, struct limits limits)
{
    struct conf conf = conf_recorded(witness->trace);
    struct workload workload;

    workload_of_trace(witness->trace, &workload);
    struct simulation result = simulate(&workload, &conf, limits,
                                        &(struct driver){witness, recorded_address, compare_event});
    workload_release(&workload);
    return result;
}

static void recorded_addresses_give_every_recorded_event(void **state)
{
    static const struct {
        const char *run;
        struct limits limits;
        int64_t retries; /* PyTorch's num_alloc_retries */
    } cases[] = {
        {"linear", {NO_VALUE, NO_VALUE}, 0},
        {"resnet50", {NO_VALUE, NO_VALUE}, 0},
        {"gpt2-checkpointed", {NO_VALUE, NO_VALUE}, 0},
        {"cupy-and-neighbour", {NO_VALUE, NO_VALUE}, 0},
        {"gpt2-cuda-graphs", {NO_VALUE, NO_VALUE}, 0},
        {"gpt2-varied-cap13-expandable", {13 * GIB, NO_VALUE}, 3},
        {"unet3d-cap11-batch14", {11 * GIB, NO_VALUE}, 138},
        {"resnet50-oom", {NO_VALUE, 142525 * MIB}, 1},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct witness witness = {.trace = load_run(cases[i].run)};
        struct simulation result = follow(&witness, cases[i].limits);
        assert_int_equal(witness.mismatched, 0);
        assert_false(advance(&witness));
        assert_int_equal(result.retries, cases[i].retries);
        assert_int_equal(result.survived, !trace_fatal_oom(witness.trace));
        assert_int_equal(result.peak_allocated_bytes, witness.trace->digest.peak.allocated);
        assert_int_equal(result.peak_reserved_bytes, witness.trace->digest.peak.reserved);
    }
}

static struct conf parsed(const char *text)
{
    struct conf conf;
    struct error err;

    assert_int_equal(conf_parse(text, &conf, &err), 0);
    return conf;
}

/* The figures are PyTorch's own, from running the job under each setting. */
static void one_recording_predicts_other_settings(void **state)
{
    static const struct {
        const char *conf;
        int64_t cap_bytes, reserved_mib, retries;
        bool survives;
    } cases[] = {
        {"", NO_VALUE, 40978, 0, true},
        {"", 16 * GIB, 16364, 3, true},
        {"", 14 * GIB, 13642, 6, true},
        {"", 13 * GIB, 13300, 7, false},
        {EXPANDABLE_CONF, NO_VALUE, 14206, 0, true},
        {EXPANDABLE_CONF, 14 * GIB, 12826, 2, true},
        {"max_split_size_mb:128", NO_VALUE, 112242, 0, true},
        {"roundup_power2_divisions:4", NO_VALUE, 36496, 0, true},
        {"garbage_collection_threshold:0.6", 24 * GIB, 16434, 0, true},
    };
    struct workload workload;

    (void)state;
    workload_of_trace(load_run("gpt2-varied-cap13-expandable"), &workload);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct conf conf = parsed(cases[i].conf);
        struct simulation result =
            simulate(&workload, &conf, (struct limits){cases[i].cap_bytes, NO_VALUE}, NULL);
        assert_int_equal(result.survived, cases[i].survives);
        assert_int_equal(result.peak_reserved_bytes, cases[i].reserved_mib * MIB);
        assert_int_equal(result.retries, cases[i].retries);
    }
    struct conf conf = conf_default();
    int64_t smallest = simulate_smallest_limit(&workload, &conf, LIMIT_CAP);
    assert_in_range(smallest, 13 * GIB, 14 * GIB);
    assert_true(simulate(&workload, &conf, (struct limits){smallest, NO_VALUE}, NULL).survived);
    workload_release(&workload);
}

static const struct lane lanes[] = {{0, 0}, {0, 7}, {1, 0}};

static struct caching *allocator_with(const char *conf, struct limits limits)
{
    static struct caching caching;

    caching = (struct caching){parsed(conf), limits, lanes, .lane_count = 3};
    caching_begin(&caching);
    return &caching;
}

static void oversize_blocks_are_released_before_a_retry(void **state)
{
    struct caching *caching =
        allocator_with("max_split_size_mb:64", (struct limits){300 * MIB, NO_VALUE});
    uint32_t blocks[] = {caching_allocate(caching, 0, 100 * MIB),
                         caching_allocate(caching, 0, 100 * MIB),
                         caching_allocate(caching, 0, 30 * MIB)};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        caching_deallocate(caching, blocks[i]);
    assert_true(caching_allocate(caching, 0, 150 * MIB));
    assert_int_equal(caching->retries, 0);
    assert_int_equal(caching->reserved_bytes, 180 * MIB);
    caching_release(caching);
}

static void lanes_do_not_share_and_private_pools_outlast_a_flush(void **state)
{
    struct caching *caching = allocator_with("", limits_none);

    (void)state;
    for (size_t lane = 0; lane < COUNT_OF(lanes); lane++)
        caching_deallocate(caching, caching_allocate(caching, lane, 19 * MIB));
    assert_int_equal(caching->peak_allocated_bytes, 20 * MIB);
    assert_int_equal(caching->reserved_bytes, 60 * MIB);
    caching_empty(caching, 0);
    assert_int_equal(caching->reserved_bytes, 20 * MIB);
    caching_release(caching);
}

static void random_requests_keep_the_limit_and_give_everything_back(void **state)
{
    static const char *const confs[] = {
        "",
        EXPANDABLE_CONF,
        "expandable_segments:True,max_split_size_mb:32",
        "max_split_size_mb:21,roundup_power2_divisions:8,garbage_collection_threshold:0.5",
        "large_segment_size_mb:12,max_split_size_mb:40,max_non_split_rounding_mb:500",
    };
    uint64_t seed = 5;

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(confs); i++) {
        struct limits limits =
            i % 2 ? (struct limits){GIB, NO_VALUE} : (struct limits){NO_VALUE, GIB};
        struct caching *caching = allocator_with(confs[i / 2], limits);
        uint32_t blocks[256] = {0};
        for (int turn = 0; turn < 20000; turn++) {
            uint32_t *block = &blocks[random_below(&seed, COUNT_OF(blocks))];
            if (*block)
                caching_deallocate(caching, *block);
            uint64_t bytes = 1 + random_below(&seed, UINT64_C(1) << (8 + random_below(&seed, 19)));
            *block = caching_allocate(caching, random_below(&seed, 2), (int64_t)bytes);
            assert_in_range(caching->allocated_bytes, 0, caching->reserved_bytes);
        }
        /* Pages of 20 MiB can overshoot a cap that is tested against a smaller segment. */
        assert_in_range(caching->peak_reserved_bytes, GIB / 2, GIB + (i % 2 ? 20 * MIB : 0));
        for (size_t at = 0; at < COUNT_OF(blocks); at++)
            if (blocks[at])
                caching_deallocate(caching, blocks[at]);
        caching_empty(caching, 0);
        assert_int_equal(caching->allocated_bytes, 0);
        assert_int_equal(caching->reserved_bytes, 0);
        caching_release(caching);
    }
}

static void settings_are_read_as_pytorch_reads_them(void **state)
{
    struct conf conf =
        parsed("export PYTORCH_CUDA_ALLOC_CONF=\"roundup_power2_divisions:[256:1, "
               "1024:2, >:4], pinned_num_register_threads:8,expandable_segments:True\"");
    struct arena arena = {0};

    (void)state;
    assert_true(conf.expandable);
    assert_int_equal(conf.sizing.divisions[0], 1);
    assert_int_equal(conf.sizing.divisions[9], 0);
    assert_int_equal(conf.sizing.divisions[10], 2);
    assert_int_equal(sizing_round(&conf.sizing, 1200 * MIB), 1536 * MIB);
    assert_int_equal(sizing_round(&conf.sizing, 2100 * MIB), 2560 * MIB);
    assert_int_equal(parsed("large_segment_size_mb:40").max_unsplit_tail_bytes, 40 * MIB);
    assert_int_equal(parsed("max_split_size_mb:16,large_segment_size_mb:12").sizing.max_split_bytes,
                     16 * MIB);
    assert_string_equal(
        conf_replace_placement(&arena, "max_split_size_mb:64, pinned_use_cuda_host_register:True",
                               EXPANDABLE_CONF),
        "pinned_use_cuda_host_register:True," EXPANDABLE_CONF);
    arena_release(&arena);
}

static void wrong_settings_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"expandable_segment:True", "no allocator option"},
        {"expandable_segments:true", "True or False"},
        {"expandable_segments=True", "colon"},
        {"expandable_segments", "colon"},
        {"max_split_size_mb:8", "from the segment size"},
        {"max_split_size_mb:32,large_segment_size_mb:64", "from the segment size"},
        {"roundup_power2_divisions:0", "power of two"},
        {"roundup_power2_divisions:[,256:2]", "power of two"},
        {"pinned_anything:1", "no allocator option"},
        {"pinned_use_background_threads:yes", "True or False"},
        {"backend:native,,expandable_segments:True", "comma"},
        {"roundup_power2_divisions:3", "power of two"},
        {"roundup_power2_divisions:[3:2]", "power of two"},
        {"roundup_power2_divisions:[", "power of two"},
        {"garbage_collection_threshold:1", "between 0 and 1"},
        {"garbage_collection_threshold:nan", "between 0 and 1"},
        {"backend:cudaMallocAsync", "not modelled"},
    };
    struct conf conf;
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(conf_parse(cases[i][0], &conf, &err), -1);
        assert_int_equal(err.kind, ERROR_MISUSE);
        assert_contains(err.message, cases[i][1]);
    }
}

static uint32_t ask(struct workload *workload, int64_t bytes)
{
    uint32_t index = (uint32_t)workload->requests.count;

    VEC_PUSH(&workload->requests, (struct workload_request){bytes, (int32_t)index, 0});
    VEC_PUSH(&workload->demands, (struct demand){index & 0xffU, DEMAND_ALLOCATE});
    return index;
}

static void give_back(struct workload *workload, uint32_t index)
{
    VEC_PUSH(&workload->demands, (struct demand){index & 0xffU, DEMAND_FREE});
}

static void late_fragmentation_raises_the_smallest_limit(void **state)
{
    struct workload workload = {0};
    struct conf conf = conf_default();

    (void)state;
    VEC_PUSH(&workload.lanes, (struct lane){0});
    for (int step = 0; step < 20; step++)
        give_back(&workload, ask(&workload, 100 * MIB));
    assert_int_equal(simulate_smallest_limit(&workload, &conf, LIMIT_CAP), 100 * MIB);

    uint32_t first = ask(&workload, 30 * MIB);
    ask(&workload, 30 * MIB);
    give_back(&workload, first);
    ask(&workload, 60 * MIB);
    assert_int_equal(simulate_smallest_limit(&workload, &conf, LIMIT_CAP), 160 * MIB);
    workload_release(&workload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_fragmentation_raises_the_smallest_limit),
        scratch_test(recorded_addresses_give_every_recorded_event),
        scratch_test(one_recording_predicts_other_settings),
        cmocka_unit_test(oversize_blocks_are_released_before_a_retry),
        cmocka_unit_test(lanes_do_not_share_and_private_pools_outlast_a_flush),
        cmocka_unit_test(random_requests_keep_the_limit_and_give_everything_back),
        cmocka_unit_test(settings_are_read_as_pytorch_reads_them),
        cmocka_unit_test(wrong_settings_are_refused_by_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
