/* What `plan` offers to real fine-tunes, and what its verdicts mean. */
#include <string.h>

#include "support.h"

static const char *job(const char *name)
{
    return fixture(formatted("tuning/%s.pickle.zst", name));
}

/* 1, 0 or NO_VALUE. */
static int64_t fits(const cJSON *row)
{
    const cJSON *cell = cJSON_GetObjectItemCaseSensitive(row, "fits");

    return cJSON_IsNull(cell) ? NO_VALUE : cJSON_IsTrue(cell);
}

static const cJSON *row_with(const char *run, const char *changes, const char *option)
{
    return row_at(tool_json("plan", run, formatted("--with=%s", changes), option), "plans", 1);
}

static const char *line_for(const char *run, const char *change)
{
    return cell_text(row_at(tool_json("plan", run, formatted("--with=%s", change)), "advice", 0),
                     "how");
}

static void assert_refused(const char *run, const char *change, const char *reason)
{
    const cJSON *row = row_with(run, change, "--gpus=1");

    assert_false(known(cell_integer(row, "peak_allocated_bytes")));
    assert_contains(cell_text(row, "note"), reason);
}

/* Each died in its first step under half of its need. The whole recording judges the recipe. */
static void the_first_recipe_of_a_death_fits_the_whole_job(void **state)
{
    static const char *const names[] = {"deberta", "detector", "dpo",    "eager",
                                        "experts", "llama",    "llava",  "lora",
                                        "qlora",   "volumes",  "whisper"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const cJSON *first =
            row_at(tool_json("plan", job(formatted("%s-died50", names[i]))), "plans", 0);
        const char *limit =
            formatted("--limit=%lld", (long long)cell_integer(first, "limit_bytes"));
        assert_int_not_equal(fits(first), 0);
        assert_int_equal(fits(row_with(job(names[i]), cell_text(first, "changes"), limit)), 1);
    }
}

static void a_first_step_is_completed_from_the_facts(void **state)
{
    /* The whole jobs' allocated peaks. */
    static const struct {
        const char *name;
        int64_t mib;
    } jobs[] = {{"deberta", 5966}, {"eager", 3746}, {"llama", 5182}, {"llava", 4571},
                {"lora", 3151},    {"qlora", 2223}, {"sft", 1742}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        const cJSON *result = tool_json("plan", job(formatted("%s-died50", jobs[i].name)));
        assert_near(cell_integer(row_where(result, "plans", "changes", ""), "peak_allocated_bytes"),
                    jobs[i].mib * MIB, jobs[i].mib * MIB / 25);
    }
}

static void a_step_that_cannot_be_completed_gets_the_strongest_harmless_recipe(void **state)
{
    const cJSON *first = row_at(tool_json("plan", job("volumes-died50")), "plans", 0);

    (void)state;
    assert_string_equal(cell_text(first, "changes"),
                        "optimizer=adam-fused,checkpoint,accumulate=4,allocator=expandable");
    assert_false(known(fits(first)));
    assert_false(known(cell_integer(first, "high_bytes")));
}

static void the_largest_size_fits_and_the_next_is_not_sure_to(void **state)
{
    const char *limit = "--limit=12GiB";
    const cJSON *batch =
        row_at(tool_json("plan", job("llama"), "--largest=batch", limit), "limits", 0);
    const cJSON *length =
        row_at(tool_json("plan", job("llama"), "--largest=length", "--with=checkpoint", limit),
               "limits", 0);
    int64_t samples = cell_integer(batch, "largest_size"),
            tokens = cell_integer(length, "largest_size");

    (void)state;
    /* Batches of 4 and 8 really took 5,182 and 8,287 MiB. */
    assert_in_range(samples, 11, 13);
    assert_int_equal(fits(row_with(job("llama"), cell_text(batch, "changes"), limit)), 1);
    assert_int_not_equal(
        fits(row_with(job("llama"), formatted("batch=%g", (double)(samples + 1) / 4), limit)), 1);
    assert_string_equal(cell_text(length, "changes"),
                        formatted("tokens=%d,checkpoint", (int)tokens));
    assert_int_equal(fits(row_with(job("llama"), cell_text(length, "changes"), limit)), 1);
    assert_int_not_equal(
        fits(row_with(job("llama"), formatted("tokens=%d,checkpoint", (int)tokens + 32), limit)),
        1);
    assert_int_equal(
        cell_integer(
            row_at(tool_json("plan", job("llama"), "--largest=batch", "--limit=1GiB"), "limits", 0),
            "largest_size"),
        0);
    assert_int_equal(run_tool("plan", job("llama"), "--largest=batch").status, 2);
    /* A volume has no tokens, so only a factor can be given. */
    assert_contains(tool_text("plan", job("volumes"), "--largest=length", limit),
                    "times the recorded one");
    assert_int_equal(
        cell_integer(row_with(job("llama"), "tokens=1152", limit), "peak_allocated_bytes"),
        cell_integer(row_with(job("llama"), "length=2", limit), "peak_allocated_bytes"));
}

/* `--largest` writes its factors with ten digits, so that of one sample may be rounded down. */
static void a_rounded_factor_still_leaves_one_sample(void **state)
{
    (void)state;
    assert_near(
        cell_integer(row_with(job("llama"), "batch=0.2499999999", "--gpus=1"),
                     "peak_allocated_bytes"),
        cell_integer(row_with(job("llama"), "batch=0.25", "--gpus=1"), "peak_allocated_bytes"),
        MIB);
    assert_refused(job("llama"), "batch=0.24", "too small");
}

static void accumulation_divides_the_changed_batch(void **state)
{
    (void)state;
    assert_refused(job("llama"), "batch=0.25,accumulate=4", "too small");
    assert_near(
        cell_integer(row_with(job("llama"), "batch=2,accumulate=8", "--gpus=1"),
                     "peak_allocated_bytes"),
        cell_integer(row_with(job("llama"), "accumulate=4", "--gpus=1"), "peak_allocated_bytes"),
        4 * MIB);
}

static void without_a_pass_there_is_no_largest_batch(void **state)
{
    (void)state;
    write_file("loaded.json", "{\"segments\":[],\"device_traces\":[[{\"action\":\"alloc\","
                              "\"addr\":2097152,\"size\":1048576,\"stream\":0}]]}");
    assert_contains(tool_text("plan", "loaded.json", "--largest=batch", "--limit=9GiB"),
                    "has no forward pass");
    const cJSON *result = tool_json("plan", "loaded.json", "--largest=batch", "--limit=9GiB");
    assert_false(known(cell_integer(row_at(result, "limits", 0), "largest_size")));
}

static void a_job_fits_in_what_it_ran_in(void **state)
{
    const char *run = fixture("runs/gpt2-varied-cap13-expandable");
    int64_t reserved =
        cell_integer(row_at(tool_json("summary", run), "allocators", 0), "peak_reserved_bytes");
    const char *limit = formatted("--limit=%lld", (long long)reserved);

    (void)state;
    assert_int_equal(fits(row_where(tool_json("plan", run, limit), "plans", "changes", "")), 1);
    assert_int_equal(fits(row_at(tool_json("whatif", run, limit, "--conf=expandable_segments:True"),
                                 "scenarios", 0)),
                     1);
}

static void a_setting_that_is_tight_is_still_offered(void **state)
{
    const cJSON *result = tool_json("plan", fixture("runs/gpt2"), "--limit=7.2GiB");

    (void)state;
    assert_int_equal(fits(row_where(result, "plans", "changes", "allocator=expandable")), 1);
}

/* SGD and a smaller batch would save 5% more, and be no surer. */
static void a_slight_saving_does_not_change_the_training(void **state)
{
    const cJSON *first =
        row_at(tool_json("plan", job("qlora-died50"), "--limit=1.1GiB"), "plans", 0);

    (void)state;
    assert_string_equal(cell_text(first, "changes"),
                        "fused-loss,accumulate=4,allocator=expandable");
    assert_false(known(fits(first)));
}

static void summary_and_plan_give_one_saving(void **state)
{
    const cJSON *lead = row_at(tool_json("summary", job("llama")), "leads", 0);

    (void)state;
    assert_int_equal(cell_integer(lead, "saving_bytes"),
                     cell_integer(row_with(job("llama"), cell_text(lead, "changes"), "--gpus=1"),
                                  "saving_bytes"));
}

static void a_peak_in_an_evaluation_gets_advice_for_that(void **state)
{
    const char *summary = tool_text("summary", job("evaluated"));

    (void)state;
    assert_contains(summary, "per_device_eval_batch_size");
    assert_null(strstr(summary, "accumulate="));
    assert_contains(tool_text("plan", job("evaluated")), "in an evaluation");
    assert_string_equal(line_for(job("evaluated"), "eval-batch=0.25"),
                        "TrainingArguments(per_device_eval_batch_size=2)");
    assert_refused(job("llama"), "eval-batch=0.5", "no evaluation");
}

/* The script calls evaluate() after train(), which no setting shows. Whole, it peaks there. */
static void a_trainer_with_data_to_evaluate_keeps_room_for_it(void **state)
{
    const char *died = job("evaluated-died50");
    const cJSON *row = row_with(died, "accumulate=4,allocator=expandable", "--gpus=1");

    (void)state;
    assert_in_range(cell_integer(row, "high_bytes"), 3683 * MIB, 3683 * MIB / 100 * 130);
    assert_int_not_equal(fits(row), 1);
    assert_contains(cell_text(row_at(tool_json("plan", died), "plans", 0), "changes"),
                    "eval-batch=");
}

static void each_trainer_gets_its_own_lines(void **state)
{
    const char *megatron = fixture("trainers/megatron");

    (void)state;
    assert_string_equal(line_for(job("zero"), "batch=0.5"),
                        "\"train_micro_batch_size_per_gpu\": 2");
    assert_string_equal(line_for(job("dpo"), "accumulate=4"),
                        "DPOConfig(per_device_train_batch_size=1, gradient_accumulation_steps=4)");
    assert_contains(line_for(job("zero"), "fused-loss"), "AutoLigerKernelForCausalLM");
    assert_contains(line_for(megatron, "checkpoint"), "--recompute-granularity");
    assert_contains(line_for(fixture("plan/llama.pickle.zst"), "fused-loss"), "labels[:, 1:]");
    assert_contains(line_for(job("volumes"), "checkpoint"), "in {\"Stage\"}");
    assert_refused(job("zero"), "optimizer=adam-8bit", "no setting");
    assert_refused(megatron, "lora=16", "");
}

static void what_would_do_nothing_is_not_offered(void **state)
{
    (void)state;
    assert_refused(job("eager"), "fused-loss", "does not support this type");
    assert_refused(job("deberta"), "attention=fused", "does not support this type");
    assert_refused(fixture("plan/gemma.pickle.zst"), "quantize=4bit", "add lora");
    assert_refused(job("qlora"), "precision=bf16", "no setting");
    assert_refused(job("dpo"), "accumulate=8", "too small");
    assert_refused(job("volumes"), "tokens=100", "length=FACTOR");
    /* It died before its first update, but its optimizer had been made. */
    assert_contains(
        cell_text(row_with(job("llama-died50"), "optimizer=adam-fused", "--gpus=1"), "note"),
        "in use already");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_first_recipe_of_a_death_fits_the_whole_job),
        scratch_test(a_first_step_is_completed_from_the_facts),
        scratch_test(a_step_that_cannot_be_completed_gets_the_strongest_harmless_recipe),
        scratch_test(the_largest_size_fits_and_the_next_is_not_sure_to),
        scratch_test(a_rounded_factor_still_leaves_one_sample),
        scratch_test(accumulation_divides_the_changed_batch),
        scratch_test(without_a_pass_there_is_no_largest_batch),
        scratch_test(a_job_fits_in_what_it_ran_in),
        scratch_test(a_setting_that_is_tight_is_still_offered),
        scratch_test(a_slight_saving_does_not_change_the_training),
        scratch_test(summary_and_plan_give_one_saving),
        scratch_test(a_peak_in_an_evaluation_gets_advice_for_that),
        scratch_test(a_trainer_with_data_to_evaluate_keeps_room_for_it),
        scratch_test(each_trainer_gets_its_own_lines),
        scratch_test(what_would_do_nothing_is_not_offered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
