/* `plan`, against what PyTorch counted when the jobs were run again with each change. */
#include <stdio.h>
#include <string.h>

#include "analysis/derive.h"
#include "analysis/predict/plan/search.h"
#include "analysis/replay/layout.h"
#include "support.h"

static const char *job_path(const char *job)
{
    return fixture(formatted("plan/%s.pickle.zst", job));
}

static struct trace *load(const char *job)
{
    struct trace *trace = import_file(job_path(job))->snapshot->traces.items[0];

    derive_trace(trace, NULL);
    return trace;
}

static struct estimate estimate_for(const struct planner *planner, const char *text)
{
    struct recipe recipe;
    struct error err;

    assert_int_equal(recipe_parse(text, &recipe, &err), 0);
    return plan_estimate(planner, &recipe).estimate;
}

static double percent_off(int64_t bytes, int64_t real_bytes)
{
    return 100 * fabs((double)bytes / (double)real_bytes - 1);
}

static bool is_true(const cJSON *row, const char *column)
{
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(row, column));
}

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* Every real peak is within its range. All but `most_misses` are within 4% allocated, or 10% where
 * the types change, and 15% reserved. */
static void assert_reruns(const char *folder, size_t count, size_t most_misses)
{
    char *line = strchr(read_file(fixture(formatted("%s/reruns.tsv", folder)), NULL), '\n') + 1;
    const char *loaded = NULL;
    struct planner planner = {0};
    VEC(double) errors = {0};
    size_t misses = 0;

    for (; *line; line++) {
        const char *job = strsep(&line, "\t"), *text = strsep(&line, "\t");
        int64_t allocated = strtoll(line, &line, 10), reserved = strtoll(line, &line, 10);
        if (!same_string(job, loaded)) {
            planner_release(&planner);
            planner_init(&planner, load(formatted("../%s/%s", folder, loaded = job)), limits_none,
                         1);
        }
        struct estimate estimate = estimate_for(&planner, text);
        if (estimate.low_bytes > allocated || estimate.high_bytes < reserved)
            fail_msg("%s with %s is outside its range", job, text);
        VEC_PUSH(&errors, percent_off(estimate.allocated_bytes, allocated));
        misses +=
            *VEC_LAST(&errors) > (strstr(text, "precision") || strstr(text, "quantize") ? 10 : 4) ||
            percent_off(estimate.reserved_bytes, reserved) > 15;
    }
    planner_release(&planner);
    VEC_SORT(&errors, by_value);
    assert_int_equal(errors.count, count);
    assert_in_range(misses, 0, most_misses);
    assert_true(errors.items && errors.items[count / 2] < 0.15);
    VEC_RELEASE(&errors);
}

static void plain_loops_are_predicted_from_bare_snapshots(void **state)
{
    (void)state;
    assert_reruns("plan", 281, 4);
}

static void fine_tunes_are_predicted_from_recorded_facts(void **state)
{
    (void)state;
    assert_reruns("tuning", 95, 2);
}

/* The trace as it would be if the allocation at `event` had failed, as another device's. */
static struct trace *cut_short(const struct trace *whole, int32_t event)
{
    struct trace *cut = snapshot_trace(whole->snapshot, (int64_t)whole->snapshot->traces.count);
    struct layout layout = {0};

    for (int32_t at = 0; at <= event; at++) {
        struct trace_entry entry = trace_entry_at(whole, (size_t)at);
        entry.action = at == event ? ACTION_OOM : entry.action;
        entry.device_free_bytes = at == event ? 0 : entry.device_free_bytes;
        trace_append(cut, &entry);
    }
    layout_at(whole, event - 1, &layout);
    VEC_EACH (const struct layout_segment, segment, &layout.segments)
        VEC_PUSH(&cut->segments,
                 (struct dumped_segment){0, segment->address, segment->stream, segment->size_bytes,
                                         0, segment->is_large, 0, STACK_EMPTY});
    VEC_EACH (const struct block *, block, &layout.blocks)
        VEC_PUSH(&cut->dumped_blocks,
                 (struct dumped_block){0, (*block)->address, (*block)->stream, (*block)->size_bytes,
                                       (*block)->requested_bytes, BLOCK_ALLOCATED,
                                       (*block)->stack});
    layout_release(&layout);
    trace_finish(cut);
    derive_trace(cut, NULL);
    return cut;
}

/* The first allocation from that share of the way through a step's pass. */
static int32_t event_within(const struct trace *trace, int step, enum phase phase, double share)
{
    const struct span *span = trace->spans.items;

    while (span->step != step || span->phase != phase)
        span++;
    int32_t event = span->first_event + (int32_t)(share * (span->last_event - span->first_event));
    while (trace->events.items[event].action != ACTION_ALLOC)
        event++;
    return event;
}

static void assert_completed(const struct planner *whole, int32_t event, double most_percent)
{
    struct planner cut;

    planner_init(&cut, cut_short(whole->trace, event), limits_none, 1);
    for (int i = 0; i < 2; i++) {
        struct estimate estimate = estimate_for(&cut, i ? "checkpoint" : "");
        int64_t real_bytes = estimate_for(whole, i ? "checkpoint" : "").allocated_bytes;
        assert_true(known(estimate.high_bytes));
        assert_near(estimate.allocated_bytes, real_bytes,
                    (int64_t)((double)real_bytes * most_percent * (1 + i) / 100));
    }
    planner_release(&cut);
}

static void a_step_that_was_cut_short_is_completed(void **state)
{
    static const char *const jobs[] = {"bert", "gpt2", "handmade", "llama", "neox", "qwen", "vit"};
    struct planner whole;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        planner_init(&whole, load(jobs[i]), limits_none, 1);
        assert_completed(&whole, event_within(whole.trace, 1, PHASE_FORWARD, 0.4), 2.5);
        assert_completed(&whole, event_within(whole.trace, 1, PHASE_BACKWARD, 0.5), 2.5);
        assert_completed(&whole, event_within(whole.trace, 1, PHASE_OPTIMIZER, 0.2), 1);
        assert_completed(&whole, event_within(whole.trace, 2, PHASE_FORWARD, 0.6), 1);
        planner_release(&whole);
    }
}

static void unlike_layers_give_a_lower_bound(void **state)
{
    static const char *const jobs[] = {"convnext", "resnet", "swin"};
    struct planner cut;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        const struct trace *whole = load(jobs[i]);
        const struct trace *died = cut_short(whole, event_within(whole, 1, PHASE_FORWARD, 0.5));
        planner_init(&cut, died, limits_none, 1);
        struct estimate estimate = estimate_for(&cut, "");
        assert_false(known(estimate.high_bytes));
        assert_in_range(estimate.allocated_bytes, died->digest.peak.allocated + 1,
                        whole->digest.peak.allocated);
        planner_release(&cut);
    }
}

static void a_trace_may_be_cut_anywhere(void **state)
{
    const struct trace *whole = load("encoder");
    uint64_t seed = 14;

    (void)state;
    for (int i = 0; i < 40; i++) {
        int32_t event = (int32_t)random_below(&seed, (uint64_t)whole->event_count / 2);
        prospect_list list = {0};
        struct planner cut;
        while (whole->events.items[event].action != ACTION_ALLOC)
            event++;
        planner_init(&cut, cut_short(whole, event), limits_none, 1);
        plan_list(&cut, &list);
        VEC_EACH (const struct prospect, row, &list)
            assert_true(row->estimate.low_bytes <= row->estimate.allocated_bytes &&
                        row->estimate.allocated_bytes <= row->estimate.reserved_bytes);
        VEC_RELEASE(&list);
        planner_release(&cut);
    }
}

/* It really died under a cap of 1 GiB, and took 3,283,810,816 bytes when it was run without. */
static void a_job_that_died_gets_a_recipe_under_its_own_limit(void **state)
{
    const cJSON *result = tool_json("plan", job_path("qwen-died"));
    const cJSON *recorded = row_where(result, "plans", "changes", "");
    const char *text = tool_text("plan", job_path("qwen-died"));

    (void)state;
    assert_near(cell_integer(recorded, "peak_allocated_bytes"), 3283810816, 3283810816 / 50);
    assert_string_equal(cell_text(recorded, "evidence"), "estimated");
    assert_false(is_true(recorded, "fits"));
    assert_true(is_true(row_at(result, "plans", 0), "fits"));
    assert_contains(text, "died in its first step");
    assert_contains(text, "taken to be Adam");
    assert_contains(
        cell_text(row_where(tool_json("summary", job_path("qwen-died")), "findings", "kind", "oom"),
                  "advice"),
        "It should fit with ");
    assert_true(is_true(row_at(tool_json("summary", job_path("qwen-died")), "leads", 0), "fits"));
}

#define IN_USE "it is in use already"

static const char *note_on(const char *run, const char *change)
{
    return cell_text(row_where(tool_json("plan", run), "plans", "changes", change), "note");
}

static void the_listing_is_by_saving_and_says_why_not(void **state)
{
    const cJSON *result = tool_json("plan", job_path("llama"));
    int64_t before = 0;

    (void)state;
    assert_string_equal(cell_text(row_at(result, "plans", 0), "evidence"), "measured");
    for (int i = 1; known(cell_integer(row_at(result, "plans", i), "peak_allocated_bytes")); i++) {
        assert_true(cell_integer(row_at(result, "plans", i), "peak_allocated_bytes") >= before);
        before = cell_integer(row_at(result, "plans", i), "peak_allocated_bytes");
    }
    assert_contains(cell_text(row_where(result, "plans", "changes", "precision=bf16"), "note"),
                    "bf16 or fp16 is in use");
    assert_contains(
        cell_text(row_where(result, "plans", "changes", "optimizer=adam-fused"), "note"),
        "the peak is in the backward pass");
    assert_contains(tool_text("plan", job_path("resnet"), "--with=lora=8"), "no linear layer");
    assert_contains(tool_text("plan", job_path("resnet"), "--with=accumulate=2"), "Batch norm");
    assert_string_equal(note_on(fixture("runs/gpt2-checkpointed"), "checkpoint"), IN_USE);
}

static void cpp_frames_change_no_prediction(void **state)
{
    (void)state;
    assert_string_equal(
        tool_text("plan", fixture("runs/gpt2-cpp-stacks"), "--format=csv"),
        tool_text("plan", fixture("runs/gpt2/snapshot.pickle.zst"), "--format=csv"));
}

static void only_what_the_job_uses_is_said_to_be_in_use(void **state)
{
    const char *replicated = tool_text("plan", fixture("runs/resnet18-data-parallel"));
    const cJSON *replacing = tool_json("plan", fixture("runs/alexnet-own-momentum"));

    (void)state;
    assert_null(
        strstr(tool_text("plan", fixture("runs/resnet18-data-parallel"), "--format=csv"), IN_USE));
    assert_contains(replicated, "their numbers are uncertain");
    assert_contains(
        cell_text(row_where(replacing, "plans", "changes", "optimizer=adam-8bit"), "note"),
        "no more optimizer state");
    assert_contains(
        cell_text(row_where(replacing, "plans", "changes", "optimizer=momentum"), "note"),
        "no more optimizer state");
    assert_string_equal(note_on(fixture("runs/resnet50"), "precision=autocast"), IN_USE);
    assert_string_equal(note_on(fixture("runs/resnet50"), "optimizer=momentum"), IN_USE);
}

/* The result is half as large as the weight, as a 16-bit copy of that would be. */
static void a_products_scratch_space_is_not_its_result(void **state)
{
    enum { WEIGHT, RESULT, SCRATCH, WORKSPACE, LATER };
    const int64_t sizes[] = {400 * MIB, 200 * MIB, MIB, 8 * MIB + 128 * KIB, 512};
    const int blocks[] = {WEIGHT, RESULT, SCRATCH, WORKSPACE, SCRATCH, LATER};
    const char *events = "";

    (void)state;
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        int block = blocks[i];
        events = formatted(
            "%s%s{\"action\":\"%s\",\"addr\":%d000000000,\"size\":%lld,\"stream\":0,\"frames\":[{"
            "\"filename\":\"/env/torch/nn/modules/%s.py\",\"name\":\"%s\",\"line\":1}]}",
            events, i ? "," : "", block < (int)i - 1 ? "free_completed" : "alloc", block + 1,
            (long long)sizes[block], block == LATER ? "loss" : "linear",
            block == WEIGHT ? "__init__" : "forward");
    }
    write_file("linear.json", formatted("{\"segments\":[],\"device_traces\":[[%s]]}", events));
    const cJSON *result = tool_json("plan", "linear.json", "--with=batch=0.5");
    assert_near(
        cell_integer(row_where(result, "plans", "changes", "batch=0.5"), "peak_allocated_bytes"),
        509 * MIB, MIB);
}

static void a_search_prefers_what_leaves_the_training_alone(void **state)
{
    const char *run = fixture("lomo/llama7b-adamw");
    const cJSON *one = row_at(tool_json("plan", run, "--gpu-memory=80GiB"), "plans", 0);
    const cJSON *two = row_at(tool_json("plan", run, "--gpu-memory=80GiB", "--gpus=4"), "plans", 0);
    const cJSON *again = tool_json("plan", run, formatted("--with=%s", cell_text(two, "changes")));

    (void)state;
    assert_string_equal(cell_text(one, "changes"), "optimizer=adam-8bit,checkpoint");
    assert_true(is_true(one, "changes_training"));
    assert_string_equal(cell_text(two, "changes"), "shard=4");
    assert_true(is_true(two, "fits") && !is_true(two, "tight") &&
                !is_true(two, "changes_training"));
    assert_int_equal(cell_integer(row_at(again, "plans", 1), "peak_reserved_bytes"),
                     cell_integer(two, "peak_reserved_bytes"));
    assert_contains(tool_text("whatif", run, "--gpu-memory=80GiB"),
                    "optimizer=adam-8bit,checkpoint");
}

static void a_limit_is_met_with_a_margin_tightly_or_not_at_all(void **state)
{
    const char *job = job_path("vit");
    const cJSON *loose = row_at(tool_json("plan", job, "--with=checkpoint"), "plans", 1);
    long long reserved = cell_integer(loose, "peak_reserved_bytes");
    const cJSON *tight =
        tool_json("plan", job, "--with=checkpoint", formatted("--limit=%lld", reserved));
    const cJSON *none = tool_json("plan", job, "--limit=100MiB");

    (void)state;
    assert_true(is_true(row_at(tight, "plans", 1), "tight"));
    for (int i = 0; i < row_count(none, "plans"); i++)
        assert_false(is_true(row_at(none, "plans", i), "fits"));
    assert_contains(tool_text("plan", job, "--limit=100MiB"), "The least is about");
    assert_contains(tool_text("plan", job, "--limit=80GiB"), "fits in 80.00 GiB as it is");
}

/* Its batch is of 4 sequences, which only their positions show. */
static void a_search_divides_the_batch_no_further_than_it_goes(void **state)
{
    const char *text = tool_text("plan", job_path("gemma"), "--limit=1700MiB", "--format=csv");

    (void)state;
    assert_contains(text, "accumulate=4");
    assert_null(strstr(tool_text("plan", job_path("gemma"), "--limit=1GiB"), "accumulate=8"));
}

static void generation_takes_only_another_batch(void **state)
{
    const cJSON *result = tool_json("plan", job_path("generate"), "--with=checkpoint");

    (void)state;
    assert_false(known(cell_integer(row_at(result, "plans", 1), "peak_allocated_bytes")));
    assert_contains(cell_text(row_at(result, "plans", 1), "note"), "no backward pass");
}

static void the_advice_is_for_the_framework_in_the_stacks(void **state)
{
    static const char *const cases[][2] = {
        {"plan/handmade.pickle.zst", "torch.autocast"},
        {"runs/resnet18-lightning", "accumulate_grad_batches"},
        {"runs/llama-trainer-wrapped", "gradient_accumulation_steps"},
        {"plan/llama.pickle.zst", "gradient_checkpointing_enable"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(tool_text("plan", fixture(cases[i][0]), "--table=advice", "--format=csv"),
                        cases[i][1]);
}

static void a_summary_leads_to_the_best_changes(void **state)
{
    const cJSON *lead = row_at(tool_json("summary", job_path("vit")), "leads", 0);

    (void)state;
    assert_string_equal(cell_text(lead, "changes"), "checkpoint");
    assert_near(cell_integer(lead, "peak_bytes"), 1991 * MIB, 40 * MIB);
    assert_int_equal(row_count(tool_json("summary", fixture("runs/mlp")), "leads"), 0);
}

static void a_fault_comes_before_any_change(void **state)
{
    const char *leaking = fixture("runs/resnet50-leak");

    (void)state;
    assert_contains(tool_text("plan", leaking, "--limit=3GiB"), "leaks 36.75 MiB a step");
    assert_contains(tool_text("whatif", leaking), "leaks 36.75 MiB a step");
    assert_int_equal(
        row_count(tool_json("summary", fixture("runs/resnet50-eval-with-grad")), "leads"), 0);
}

static void recipes_are_read_as_people_type_them(void **state)
{
    static const char *const refused[] = {
        "checkpoints", "checkpoint=2", "optimizer", "shard=1",         "shard=2.5",    "batch=0",
        "batch=1/0",   "batch=nan",    "lora=x",    "batch=2,batch=3", "precision=fp8"};
    struct text text = {0};
    struct recipe recipe;
    struct error err;

    (void)state;
    assert_int_equal(recipe_parse("Checkpoint, fused_loss,batch=1/4,optimizer=SGD", &recipe, &err),
                     0);
    recipe_format(&recipe, ",", &text);
    assert_string_equal(text.bytes, "optimizer=sgd,fused-loss,batch=0.25,checkpoint");
    text_release(&text);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(run_tool("plan", "absent/", formatted("--with=%s", refused[i])).status, 2);
}

/* A rerun with 4 sequences of 2,048 took these bytes. */
static void fit_follows_attention_to_longer_sequences(void **state)
{
    const cJSON *result = tool_json("fit", job_path("seq256"), job_path("seq512"),
                                    "--sizes=8x256,8x512", "--predict=4x2048");

    (void)state;
    assert_int_equal(cell_integer(row_at(result, "predictions", 0), "peak_allocated_bytes"),
                     4334507008);
    assert_int_equal(cell_integer(row_at(result, "predictions", 0), "peak_reserved_bytes"),
                     4997513216);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(plain_loops_are_predicted_from_bare_snapshots),
        scratch_test(fine_tunes_are_predicted_from_recorded_facts),
        scratch_test(a_step_that_was_cut_short_is_completed),
        scratch_test(unlike_layers_give_a_lower_bound),
        scratch_test(a_trace_may_be_cut_anywhere),
        scratch_test(a_job_that_died_gets_a_recipe_under_its_own_limit),
        scratch_test(the_listing_is_by_saving_and_says_why_not),
        scratch_test(cpp_frames_change_no_prediction),
        scratch_test(only_what_the_job_uses_is_said_to_be_in_use),
        scratch_test(a_products_scratch_space_is_not_its_result),
        scratch_test(a_search_prefers_what_leaves_the_training_alone),
        scratch_test(a_limit_is_met_with_a_margin_tightly_or_not_at_all),
        scratch_test(a_search_divides_the_batch_no_further_than_it_goes),
        scratch_test(generation_takes_only_another_batch),
        scratch_test(the_advice_is_for_the_framework_in_the_stacks),
        scratch_test(a_summary_leads_to_the_best_changes),
        scratch_test(a_fault_comes_before_any_change),
        scratch_test(recipes_are_read_as_people_type_them),
        scratch_test(fit_follows_attention_to_longer_sequences),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
