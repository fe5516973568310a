/* Findings from a trace: found in real faulty runs, absent from healthy ones, and right about the
 * patterns that merely look like faults, which are made up here with their phases given. */
#include <string.h>

#include "analysis/derive.h"
#include "analysis/findings/failures.h"
#include "analysis/findings/findings.h"
#include "analysis/replay/moment.h"
#include "base/text.h"
#include "report/findings/findings.h"
#include "support.h"

static const struct finding *finding_of(const struct trace *trace, const char *kind)
{
    VEC_EACH (const struct finding, finding, &trace->digest.findings)
        if (strcmp(detectors[finding->kind].name, kind) == 0)
            return finding;
    return NULL;
}

static int64_t bytes_of(const struct trace *trace, const char *kind)
{
    const struct finding *finding = finding_of(trace, kind);

    return finding ? finding->bytes : NO_VALUE;
}

static const char *words_of(const struct trace *trace, const char *kind)
{
    const struct finding *finding = finding_of(trace, kind);

    if (!finding)
        return "";
    struct result result = {0};
    const char *both = formatted("%s %s", finding_words(finding, "message", &result),
                                 finding_words(finding, "advice", &result));
    struct text shown = {0};

    text_append_clean(&shown, both, false);
    both = formatted("%s", shown.bytes);
    text_release(&shown);
    result_release(&result);
    return both;
}

static struct trace *load_run(const char *run)
{
    struct recording *recording =
        import_file(fixture(formatted("runs/%s/snapshot.pickle.zst", run)));

    derive_trace(recording->snapshot->traces.items[0], NULL);
    return recording->snapshot->traces.items[0];
}

static void a_real_leak_is_sized_and_named(void **state)
{
    const struct trace *trace = load_run("resnet50-leak");

    (void)state;
    assert_int_equal(bytes_of(trace, "leak"), 64 * 3 * 224 * 224 * 4);
    assert_contains(words_of(trace, "leak"), "workloads.py:");
    assert_null(finding_of(trace, "unused_graph"));
}

static void logits_kept_in_an_evaluation_are_a_leak(void **state)
{
    const char *run = fixture("findings/evaluation-leak.pickle.zst");
    const cJSON *summary = tool_json("summary", run);
    const cJSON *leak = row_where(summary, "findings", "kind", "leak");

    (void)state;
    assert_int_equal(cell_integer(leak, "bytes"), 4 * 576 * 64128 * 2);
    assert_contains(cell_text(leak, "message"), "the logits of shape [4, 576, 64128]");
    assert_contains(cell_text(leak, "message"), "tuning.py:251");
    assert_contains(cell_text(leak, "message"), "20 passes left 5.50 GiB");
    assert_int_equal(row_count(summary, "leads"), 0);
    assert_int_equal(run_tool("check", run, "--fail-on=leak").status, 3);
}

static void one_long_sample_is_a_spike(void **state)
{
    const cJSON *spike = row_where(tool_json("summary", fixture("findings/late-spike.pickle.zst")),
                                   "findings", "kind", "spike");

    (void)state;
    assert_contains(cell_text(spike, "message"), "step 19 is 6.76 GiB, against 2.79 GiB");
    assert_contains(cell_text(spike, "message"), "inputs are 6 times as large");
    assert_near(cell_integer(spike, "bytes"), 4069 * MIB, MIB);
    tool_text("check", fixture("runs/gpt2-varied-cap13-expandable"), "--fail-on=spike,leak");
    assert_int_equal(run_tool("check", fixture("runs/gpt2"), "--fail-on=spike").status, 1);
}

static void evaluation_without_no_grad_is_found(void **state)
{
    const struct trace *trace = load_run("resnet50-eval-with-grad");

    (void)state;
    assert_in_range(bytes_of(trace, "unused_graph"), 2 * GIB, 3 * GIB);
    assert_contains(words_of(trace, "unused_graph"), "3 forward passes at workloads.py:70");
    assert_null(finding_of(trace, "leak"));
}

static void a_dump_before_a_backward_pass_is_no_missing_no_grad(void **state)
{
    static const char *const runs[] = {"resnet50", "resnet50-late-start", "dcgan", "gpt2-wrapped"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const struct trace *whole = load_run(runs[i]);
        int64_t device = 0;
        VEC_EACH (const struct pass, pass, &whole->description.passes) {
            if (pass->phase != PHASE_BACKWARD)
                continue;
            struct trace *cut = snapshot_trace(whole->snapshot, ++device);
            for (size_t event = 0; event < (size_t)pass->first; event++) {
                struct trace_entry entry = trace_entry_at(whole, event);
                trace_append(cut, &entry);
            }
            trace_finish(cut);
            derive_trace(cut, NULL);
            assert_null(finding_of(cut, "unused_graph"));
        }
        assert_true(device > 1);
    }
}

static void healthy_runs_have_no_findings(void **state)
{
    static const char *const runs[] = {"linear",
                                       "mlp",
                                       "dcgan",
                                       "gpt2",
                                       "gpt2-checkpointed",
                                       "gpt2-cuda-graphs",
                                       "unet3d-batch4",
                                       "gpt2-varied-cap13-expandable"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const struct trace *trace = load_run(runs[i]);
        VEC_EACH (const struct finding, finding, &trace->digest.findings)
            if (!same_string(detectors[finding->kind].name, "logits")) /* a third of GPT-2's peak */
                fail_msg("%s: %s", runs[i], detectors[finding->kind].name);
    }
}

/* It calls zero_grad() after the forward pass, and only its first update makes blocks. */
static void gradients_are_held_after_an_update_that_allocates_nothing(void **state)
{
    (void)state;
    assert_int_equal(bytes_of(load_run("resnet50"), "gradients_held"), 25557032 * 4);
}

static void short_histories_are_pointed_out(void **state)
{
    (void)state;
    assert_contains(words_of(load_run("gpt2-wrapped"), "partial_history"), "started late");
    assert_contains(words_of(load_run("resnet50-no-history"), "partial_history"), "no history");
}

/* A made-up job. Each block gets a segment of its own, which is never given back. */
struct made_job {
    struct snapshot *snapshot;
    struct trace *trace;
    VEC(struct block) labels; /* category, phase and step of each block */
    VEC(struct span) spans;
    int32_t step;
    size_t first_inference; /* the spans from this one on are an evaluation or a generation */
    enum purpose purpose;   /* which of the two; else 0 */
};

enum { LINES = 8, LAYERS = 12 };

static int job_setup(void **state)
{
    struct made_job *job = *state = xcalloc(1, sizeof *job);

    job->snapshot = snapshot_new();
    job->trace = snapshot_trace(job->snapshot, 0);
    for (int line = 1; line <= LINES; line++) {
        uint32_t frame =
            stacks_add_frame(&job->snapshot->stacks,
                             (struct frame){.file = "train.py", .function = "main", .line = line});
        stacks_add(&job->snapshot->stacks, &frame, 1);
    }
    return 0;
}

static int job_teardown(void **state)
{
    struct made_job *job = *state;

    snapshot_free(job->snapshot);
    VEC_RELEASE(&job->labels);
    VEC_RELEASE(&job->spans);
    free(job);
    return 0;
}

static void begin(struct made_job *job, enum phase phase)
{
    int32_t next = (int32_t)job->trace->event_count;
    struct span span = {next, next - 1, job->step, (int32_t)job->spans.count + 1, phase};

    VEC_PUSH(&job->spans, span);
}

static void record(struct made_job *job, enum action action, size_t block)
{
    const struct block *label = &job->labels.items[block];

    trace_append(job->trace,
                 &(struct trace_entry){action, label->stack, label->address, 0,
                                       label->requested_bytes, NO_VALUE, NO_VALUE, NO_VALUE});
    VEC_LAST(&job->spans)->last_event++;
}

static size_t make(struct made_job *job, uint32_t line, enum category category, int64_t bytes)
{
    size_t block = job->labels.count;
    struct block label = {.address = (block + 1) << 32,
                          .requested_bytes = bytes,
                          .stack = line,
                          .step = job->step,
                          .category = (uint8_t)category,
                          .phase = (uint8_t)VEC_LAST(&job->spans)->phase};

    VEC_PUSH(&job->labels, label);
    record(job, ACTION_SEGMENT_ALLOC, block);
    record(job, ACTION_ALLOC, block);
    return block;
}

/* Returns the first of LAYERS blocks. */
static size_t make_layers(struct made_job *job, enum category category, int64_t bytes,
                          int64_t increment)
{
    size_t first = job->labels.count;

    for (int layer = 0; layer < LAYERS; layer++)
        make(job, 1, category, bytes + layer * increment);
    return first;
}

static void drop(struct made_job *job, size_t first, size_t count)
{
    for (size_t block = first; block < first + count; block++) {
        record(job, ACTION_FREE_REQUESTED, block);
        record(job, ACTION_FREE_COMPLETED, block);
    }
}

static void train_one_step(struct made_job *job)
{
    job->step++;
    begin(job, PHASE_FORWARD);
    size_t activations = make_layers(job, CATEGORY_ACTIVATIONS, 8 * MIB, 2 * MIB);
    begin(job, PHASE_BACKWARD);
    drop(job, activations, LAYERS);
    begin(job, PHASE_BETWEEN);
    drop(job, make(job, 2, CATEGORY_TEMPORARIES, 2 * MIB), 1);
}

static const struct trace *diagnose(struct made_job *job)
{
    struct trace *trace = job->trace;
    struct digest *digest = &trace->digest;

    VEC_EACH (const struct block, block, &trace->blocks) {
        VEC_PUSH(&trace->segments, (struct dumped_segment){.address = block->address,
                                                           .size_bytes = block->requested_bytes,
                                                           .is_large = 1});
        VEC_PUSH(&trace->dumped_blocks,
                 (struct dumped_block){.address = block->address,
                                       .size_bytes = block->requested_bytes,
                                       .requested_bytes = block->requested_bytes,
                                       .state = block->done_event == EVENT_NEVER});
    }
    trace_finish(trace);
    derive_trace(trace, NULL);
    trace->spans.count = digest->steps.count = digest->findings.count = digest->ooms.count = 0;
    trace->description.passes.count = 0;
    VEC_EACH (const struct span, span, &job->spans) {
        const struct span *backward = span;
        bool infers = job->purpose && span >= job->spans.items + job->first_inference;

        if (infers && span->phase != PHASE_FORWARD)
            continue;
        while (backward <= VEC_LAST(&job->spans) && backward->phase != PHASE_BACKWARD)
            backward++;
        VEC_PUSH(&trace->description.passes,
                 (struct pass){span->first_event, span->last_event, span->phase,
                               .next_backward = backward <= VEC_LAST(&job->spans)
                                                    ? backward->first_event
                                                    : EVENT_NEVER,
                               .end = span->last_event, .step = span->step,
                               .purpose = infers ? job->purpose : PURPOSE_TRAINING});
    }
    map_release(&trace->description.casts);
    for (size_t i = 0; i < job->labels.count; i++) {
        if (job->labels.items[i].category == CATEGORY_PARAMETERS)
            ++*map_at(&trace->description.casts, (uint64_t)job->labels.items[i].requested_bytes / 2,
                      0);
        trace->blocks.items[i].category = job->labels.items[i].category;
        trace->blocks.items[i].phase = job->labels.items[i].phase;
        trace->blocks.items[i].step = job->labels.items[i].step;
    }
    VEC_EACH (const struct span, span, &job->spans) {
        VEC_PUSH(&trace->spans, *span);
        if (span->step > (int32_t)digest->steps.count)
            VEC_PUSH(&digest->steps, (struct step){span->step, .first_event = span->first_event});
        if (span->step)
            VEC_LAST(&digest->steps)->last_event = span->last_event;
    }
    VEC_EACH (struct step, step, &digest->steps)
        for (int64_t event = step->first_event; event <= step->last_event; event++) {
            struct counters bytes = moment_at_event(trace, event).bytes;
            step->peak_event = bytes.allocated > step->peak.allocated ? event : step->peak_event;
            step->peak = counters_larger(step->peak, bytes);
        }
    memset(digest->category_peak_bytes, 0, sizeof digest->category_peak_bytes);
    digest->moments[MOMENT_PEAK] = moment_at_event(trace, digest->moments[MOMENT_PEAK].event);
    diagnose_trace(trace, NULL);
    return trace;
}

static void a_leak_is_found_though_teardown_frees_it(void **state)
{
    struct made_job *job = *state;
    size_t kept[6];

    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        train_one_step(job);
        kept[i] = make(job, 3, CATEGORY_UNKNOWN, 4 * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        drop(job, kept[i], 1);
    assert_int_equal(bytes_of(diagnose(job), "leak"), 4 * MIB);
}

static void a_leak_is_the_cause_of_the_oom_that_ends_it(void **state)
{
    struct made_job *job = *state;

    while (job->step < 8) {
        train_one_step(job);
        make(job, 3, CATEGORY_UNKNOWN, 4 * MIB);
    }
    trace_append(job->trace, &(struct trace_entry){ACTION_OOM, .size_bytes = 12 * MIB,
                                                   .time_us = NO_VALUE, .pool = NO_VALUE});
    const struct digest *digest = &diagnose(job)->digest;
    assert_int_equal(digest->ooms.count, 1);
    struct failure failure = verdict_of_oom(digest, digest->ooms.items);
    assert_string_equal(failure.cause, "live");
    assert_int_equal(failure.maturity, MATURITY_LEAKING);
}

static void a_leak_every_few_steps_is_given_per_step(void **state)
{
    struct made_job *job = *state;

    while (job->step < 18) {
        train_one_step(job);
        if (job->step % 4 == 0)
            make(job, 3, CATEGORY_UNKNOWN, 8 * MIB);
    }
    assert_int_equal(bytes_of(diagnose(job), "leak"), 2 * MIB);
}

static void warm_up_queues_caches_and_scalars_are_no_leaks(void **state)
{
    struct made_job *job = *state;
    size_t queue[5] = {0}, epoch[7] = {0};

    for (size_t i = 0; i < 13; i++) {
        train_one_step(job);
        if (i < 5)
            make(job, 3, CATEGORY_UNKNOWN, 4 * MIB);
        if (i >= COUNT_OF(queue))
            drop(job, queue[i % COUNT_OF(queue)], 1);
        queue[i % COUNT_OF(queue)] = make(job, 4, CATEGORY_INPUTS, (int64_t)(2 + i) * 2 * MIB);
        for (size_t at = 0; i == COUNT_OF(epoch) && at < i; at++)
            drop(job, epoch[at], 1);
        epoch[i % COUNT_OF(epoch)] = make(job, 5, CATEGORY_UNKNOWN, 2 * MIB);
        make(job, 6, CATEGORY_KV_CACHE, 2 * MIB);
        make(job, 7, CATEGORY_UNKNOWN, 512);
    }
    assert_null(finding_of(diagnose(job), "leak"));
}

/* Makes a block on line 3 and drops the one before, which block 0 never is. */
static size_t replace(struct made_job *job, size_t old, int64_t bytes)
{
    size_t block = make(job, 3, CATEGORY_INPUTS, bytes);

    drop(job, old, old > 0);
    return block;
}

static void a_tensor_that_keeps_growing_is_a_leak(void **state)
{
    struct made_job *job = *state;
    size_t all = 0;

    while (job->step < 5) {
        train_one_step(job);
        all = replace(job, all, 4 * MIB * job->step);
    }
    replace(job, all, 4 * MIB * 6);
    assert_int_equal(bytes_of(diagnose(job), "leak"), 4 * MIB);
    assert_contains(words_of(job->trace, "leak"), "torch.cat()");
}

static void a_tensor_that_fills_up_or_starts_over_is_no_leak(void **state)
{
    struct made_job *job = *state;

    for (size_t queue = 0, epoch = 0; job->step < 14;) {
        train_one_step(job);
        queue = replace(job, queue, 4 * MIB * smaller(job->step, 10));
        size_t longer = make(job, 4, CATEGORY_INPUTS, 2 * MIB * (1 + job->step % 8));
        drop(job, epoch, epoch > 0);
        epoch = longer;
    }
    assert_null(finding_of(diagnose(job), "leak"));
}

static void batches_that_grow_are_no_leak(void **state)
{
    struct made_job *job = *state;
    size_t batch = 0;

    for (job->step = 1; job->step <= 10; job->step++) {
        begin(job, PHASE_FORWARD);
        size_t activations = make_layers(job, CATEGORY_ACTIVATIONS, 8 * MIB * job->step, 0);
        begin(job, PHASE_BACKWARD);
        drop(job, activations, LAYERS);
        begin(job, PHASE_BETWEEN);
        batch = replace(job, batch, 2 * MIB * job->step);
    }
    assert_null(finding_of(diagnose(job), "leak"));
}

/* Ends the training, after one step. */
static void begin_inference(struct made_job *job, enum purpose purpose)
{
    train_one_step(job);
    job->step = 0;
    job->purpose = purpose;
    job->first_inference = job->spans.count;
}

/* Leaves the pass open. */
static void infer(struct made_job *job, int64_t scratch_bytes)
{
    begin(job, PHASE_FORWARD);
    drop(job, make(job, 1, CATEGORY_TEMPORARIES, scratch_bytes), 1);
}

static void outputs_gathered_by_cat_in_an_evaluation_are_a_leak(void **state)
{
    struct made_job *job = *state;
    size_t all = 0;

    begin_inference(job, PURPOSE_EVALUATION);
    for (int64_t batch = 1; batch <= 6; batch++) {
        infer(job, 8 * MIB);
        begin(job, PHASE_BETWEEN);
        all = replace(job, all, batch * 40 * MIB);
    }
    drop(job, all, 1);
    make(job, 4, CATEGORY_UNKNOWN, MIB);
    assert_int_equal(bytes_of(diagnose(job), "leak"), 40 * MIB);
    assert_contains(words_of(job->trace, "leak"), "40.00 MiB a pass: made at train.py:3");
    assert_contains(words_of(job->trace, "leak"), "until their loop ended");
}

static void predictions_and_sorted_batches_in_an_evaluation_are_no_leak(void **state)
{
    struct made_job *job = *state;
    size_t batch = 0, masks[8];

    begin_inference(job, PURPOSE_EVALUATION);
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        infer(job, (int64_t)(i + 1) * 8 * MIB);
        begin(job, PHASE_BETWEEN);
        batch = replace(job, batch, (int64_t)(i + 1) * 2 * MIB);
        make(job, 4, CATEGORY_UNKNOWN, 64 * KIB);
        masks[i] = make(job, 5, CATEGORY_UNKNOWN, 2 * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(masks); i++)
        drop(job, masks[i], 1);
    make(job, 6, CATEGORY_UNKNOWN, MIB);
    assert_null(finding_of(diagnose(job), "leak"));
}

/* Generations of unequal lengths, whose cache gains a block with each token. */
static void generate(struct made_job *job, bool keeps_caches)
{
    begin_inference(job, PURPOSE_GENERATION);
    for (size_t generation = 0; generation < 5; generation++) {
        size_t cache[16], tokens = 6 + generation * 7 % 5;

        for (size_t token = 0; token < tokens; token++) {
            infer(job, token ? 2 * MIB : 64 * MIB);
            cache[token] = make(job, 3, CATEGORY_KV_CACHE, 2 * MIB);
        }
        begin(job, PHASE_BETWEEN);
        for (size_t token = 0; !keeps_caches && token < tokens; token++)
            drop(job, cache[token], 1);
    }
}

static void a_cache_that_grows_within_a_generation_is_no_leak(void **state)
{
    generate(*state, false);
    assert_null(finding_of(diagnose(*state), "leak"));
}

static void caches_kept_from_generation_to_generation_are_a_leak(void **state)
{
    generate(*state, true);
    assert_contains(words_of(diagnose(*state), "leak"), "16.00 MiB a generation: the KV cache");
}

static void a_spike_from_other_code_names_its_line(void **state)
{
    struct made_job *job = *state;

    while (job->step < 8) {
        train_one_step(job);
        if (job->step == 6)
            drop(job, make(job, 7, CATEGORY_TEMPORARIES, 2 * GIB), 1);
    }
    assert_contains(words_of(diagnose(job), "spike"), "The peak of step 6 is 2.00 GiB");
    assert_contains(words_of(job->trace, "spike"), "does not run, as at train.py:7");
}

static void a_history_without_a_step_blames_no_cache(void **state)
{
    struct made_job *job = *state;

    VEC_PUSH(&job->trace->segments,
             (struct dumped_segment){.address = 1 << 30, .size_bytes = 2 * GIB, .is_large = 1});
    begin(job, PHASE_BETWEEN);
    make(job, 1, CATEGORY_TEMPORARIES, 2 * MIB);
    assert_non_null(finding_of(diagnose(job), "partial_history"));
    assert_null(finding_of(job->trace, "cache"));
}

static void evaluate(struct made_job *job, int64_t bytes, int64_t increment)
{
    job->purpose = PURPOSE_EVALUATION;
    job->step++;
    begin(job, PHASE_FORWARD);
    size_t kept = make_layers(job, CATEGORY_ACTIVATIONS, bytes, increment);
    begin(job, PHASE_BETWEEN);
    drop(job, kept, LAYERS);
}

static void a_graph_of_equal_layers_is_found(void **state)
{
    struct made_job *job = *state;

    VEC_PUSH(&job->snapshot->names.lines,
             (struct source_line){"train.py", 1, "out = model(batch)"});
    evaluate(job, 4 * MIB, 0);
    evaluate(job, 4 * MIB, 0);
    assert_int_equal(bytes_of(diagnose(job), "unused_graph"), LAYERS * 4 * MIB);
    assert_contains(words_of(job->trace, "unused_graph"),
                    "train.py:1 (main) (`out = model(batch)`)");
}

static void an_unlabelled_kv_cache_is_no_graph(void **state)
{
    for (int64_t tokens = 10; tokens < 14; tokens++)
        evaluate(*state, tokens * 2 * MIB, 0);
    assert_null(finding_of(diagnose(*state), "unused_graph"));
}

static void autocast_copies_of_the_weights_are_no_graph(void **state)
{
    begin(*state, PHASE_SETUP);
    make_layers(*state, CATEGORY_PARAMETERS, 8 * MIB, 4 * MIB);
    evaluate(*state, 4 * MIB, 2 * MIB);
    assert_null(finding_of(diagnose(*state), "unused_graph"));
}

static void gradients_cleared_after_forward_are_found(void **state)
{
    struct made_job *job = *state;
    size_t gradients = 0;

    for (job->step = 1; job->step <= 2; job->step++) {
        begin(job, PHASE_FORWARD);
        size_t activations = make(job, 1, CATEGORY_ACTIVATIONS, 500 * MIB);
        begin(job, PHASE_BETWEEN);
        drop(job, make(job, 2, CATEGORY_TEMPORARIES, 2 * MIB), 1);
        drop(job, gradients, job->step > 1);
        begin(job, PHASE_BACKWARD);
        size_t scratch = make(job, 0, CATEGORY_TEMPORARIES, 42 * MIB);
        drop(job, activations, 1);
        drop(job, scratch, 1);
        gradients = make(job, 0, CATEGORY_GRADIENTS, 100 * MIB);
        begin(job, PHASE_OPTIMIZER);
        drop(job, make(job, 3, CATEGORY_TEMPORARIES, 2 * MIB), 1);
    }
    assert_int_equal(bytes_of(diagnose(job), "gradients_held"), 100 * MIB);
    assert_contains(words_of(job->trace, "gradients_held"), "60"); /* backward is then the peak */
}

static void a_cache_of_outgrown_blocks_gets_a_setting(void **state)
{
    struct made_job *job = *state;

    VEC_PUSH(&job->snapshot->settings,
             (struct setting){"PYTORCH_CUDA_ALLOC_CONF", "pinned_use_cuda_host_register:True"});
    begin(job, PHASE_BETWEEN);
    for (int64_t bytes = 200 * MIB; bytes <= 1000 * MIB; bytes += 200 * MIB)
        drop(job, make(job, 1, CATEGORY_TEMPORARIES, bytes), 1);
    assert_int_equal(bytes_of(diagnose(job), "cache"), 2000 * MIB);
    assert_contains(words_of(job->trace, "cache"),
                    "=pinned_use_cuda_host_register:True,expandable_segments:True to save about "
                    "1.95 GiB");
}

#define job_test(test) cmocka_unit_test_setup_teardown(test, job_setup, job_teardown)

static void a_cache_is_older_than_the_recording_only_if_it_was_there(void **state)
{
    struct made_job *job = *state;

    train_one_step(job);
    for (int64_t bytes = 200 * MIB; bytes <= 1000 * MIB; bytes += 200 * MIB)
        drop(job, make(job, 1, CATEGORY_TEMPORARIES, bytes), 1);
    VEC_PUSH(&job->trace->gaps, (struct gap){0, 0});
    assert_string_equal(finding_of(diagnose(job), "cache")->variant, "partial");
}

static void expandable_segments_that_pytorch_refused_are_not_advised(void **state)
{
    struct made_job *job = *state;

    VEC_PUSH(&job->snapshot->settings,
             (struct setting){"PYTORCH_HIP_ALLOC_CONF", "expandable_segments:True"});
    VEC_PUSH(&job->snapshot->settings, (struct setting){"expandable_segments", "False"});
    begin(job, PHASE_BETWEEN);
    for (int64_t bytes = 200 * MIB; bytes <= 1000 * MIB; bytes += 200 * MIB)
        drop(job, make(job, 1, CATEGORY_TEMPORARIES, bytes), 1);
    assert_contains(words_of(diagnose(job), "cache"), "No other allocator setting");
}

static void a_leak_across_missing_steps_has_no_rate_per_step(void **state)
{
    struct made_job *job = *state;

    while (job->step < 6) {
        train_one_step(job);
        int64_t first = job->trace->event_count;
        make(job, 3, CATEGORY_UNKNOWN, 400 * MIB);
        VEC_PUSH(&job->trace->gaps, (struct gap){first, job->trace->event_count - 1});
    }
    assert_contains(words_of(diagnose(job), "leak"), "train.py:3");
    assert_contains(words_of(job->trace, "leak"), "growth per step is not known");
    assert_int_equal(bytes_of(job->trace, "leak"), NO_VALUE);
}

static bool summaries_show_growth(const int *mebibytes)
{
    const char *log = "";

    for (; *mebibytes; mebibytes++)
        log = formatted("%s|  PyTorch CUDA memory summary, device ID 0  |\n"
                        "| Allocated memory | %d MiB | 9000 MiB | 9000 MiB | 0 B |\n"
                        "| GPU reserved memory | 9100 MiB | 9100 MiB | 9100 MiB | 0 B |\n",
                        log, *mebibytes);
    write_file("log.txt", log);
    return strstr(tool_text("summary", "log.txt", "--format=csv", "--table=findings"), "\ngrowth,");
}

static void summaries_that_climb_are_growth(void **state)
{
    (void)state;
    assert_true(summaries_show_growth((const int[]){1000, 1200, 1410, 1600, 0}));
    assert_false(summaries_show_growth((const int[]){1000, 1200, 1400, 1400, 0}));
    assert_false(summaries_show_growth((const int[]){100, 1100, 1300, 4300, 0})); /* a start-up */
}

static void every_kind_has_its_words(void **state)
{
    const char *wording = read_file(source_path("src/report/findings/wording.txt"), NULL);
    const char *manual = read_file(source_path("docs/findings.md"), NULL);

    (void)state;
    for (size_t kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        const char *parts[] = {"title", "message", "advice", "needs"};
        for (size_t i = 0; i < COUNT_OF(parts) - !detectors[kind].needs; i++)
            assert_contains(wording, formatted("\n%s.%s ", detectors[kind].name, parts[i]));
        assert_contains(manual, formatted("`%s`", detectors[kind].name));
    }
    for (const char *key = wording; (key = strstr(key + 1, "{@"));)
        if (strncmp(key, "{@key}", 6) != 0) /* the file's own explanation */
            assert_contains(wording, formatted("\n%.*s ", (int)strcspn(key + 2, "}"), key + 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_real_leak_is_sized_and_named),
        scratch_test(logits_kept_in_an_evaluation_are_a_leak),
        scratch_test(one_long_sample_is_a_spike),
        scratch_test(evaluation_without_no_grad_is_found),
        scratch_test(a_dump_before_a_backward_pass_is_no_missing_no_grad),
        scratch_test(healthy_runs_have_no_findings),
        scratch_test(gradients_are_held_after_an_update_that_allocates_nothing),
        scratch_test(short_histories_are_pointed_out),
        job_test(a_leak_is_found_though_teardown_frees_it),
        job_test(a_leak_is_the_cause_of_the_oom_that_ends_it),
        job_test(a_leak_every_few_steps_is_given_per_step),
        job_test(warm_up_queues_caches_and_scalars_are_no_leaks),
        job_test(a_tensor_that_keeps_growing_is_a_leak),
        job_test(a_tensor_that_fills_up_or_starts_over_is_no_leak),
        job_test(batches_that_grow_are_no_leak),
        job_test(outputs_gathered_by_cat_in_an_evaluation_are_a_leak),
        job_test(predictions_and_sorted_batches_in_an_evaluation_are_no_leak),
        job_test(a_cache_that_grows_within_a_generation_is_no_leak),
        job_test(caches_kept_from_generation_to_generation_are_a_leak),
        job_test(a_spike_from_other_code_names_its_line),
        job_test(a_history_without_a_step_blames_no_cache),
        job_test(a_graph_of_equal_layers_is_found),
        job_test(an_unlabelled_kv_cache_is_no_graph),
        job_test(autocast_copies_of_the_weights_are_no_graph),
        job_test(gradients_cleared_after_forward_are_found),
        job_test(a_cache_is_older_than_the_recording_only_if_it_was_there),
        job_test(expandable_segments_that_pytorch_refused_are_not_advised),
        job_test(a_leak_across_missing_steps_has_no_rate_per_step),
        scratch_test(summaries_that_climb_are_growth),
        scratch_test(every_kind_has_its_words),
        job_test(a_cache_of_outgrown_blocks_gets_a_setting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
