/* Categories against the truth of real recordings, as recorded and with evidence taken away. Each
 * figure must be the one that the manual gives. */
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analysis/derive.h"
#include "base/text.h"

#define MANUAL "man/gpumem-analyze-categories.7"
#define FLOOR 0.99 /* of the share of bytes right, for ordinary loops that are recorded poorly */
#define MOST_WRONG 0.05 /* under a framework that is not known */

enum { NOT_SCORED = -1 };

enum kind { WHOLE, LATE, STACKLESS, DEEPSPEED, DEEPSPEED_LATE, MEGATRON, FSDP, KINDS };

static const struct {
    const char *title;
    const char *package; /* that is its framework */
} kinds[KINDS] = {
    [WHOLE] = {"PyTorch, recorded whole", NULL},
    [LATE] = {"PyTorch, late or wrapped", NULL},
    [STACKLESS] = {"PyTorch, without stacks", NULL},
    [DEEPSPEED] = {"DeepSpeed, recorded whole", "/deepspeed/"},
    [DEEPSPEED_LATE] = {"DeepSpeed, late or wrapped", "/deepspeed/"},
    [MEGATRON] = {"Megatron, whole or late", "/megatron/"},
    [FSDP] = {"FSDP 1 and 2, whole or late", "/torch/distributed/"},
};

static const struct fixture {
    const char *name;
    enum kind kind;
    int64_t steps;
    const char *folder, *file;
} runs[] = {
    {"alexnet-own-momentum", WHOLE, .steps = 5},
    {"cupy-and-neighbour", WHOLE, .steps = 2},
    {"dcgan", WHOLE, .steps = 4},
    {"ddp-two-ranks", WHOLE, .steps = 4, .file = "snapshot_rank0"},
    {"gpt2", WHOLE, .steps = 4},
    {"gpt2-checkpointed", WHOLE, .steps = 4},
    {"gpt2-cuda-graphs", WHOLE, .steps = 4},
    {"gpt2-generate-wrapped", LATE, .steps = 7},
    {"gpt2-wrapped", LATE, .steps = 2},
    {"linear", WHOLE, .steps = 1},
    {"llama-lora-late-start", LATE, .steps = 2},
    {"llama-trainer-wrapped", LATE, .steps = 2},
    {"llama7b-adamw", WHOLE, .steps = 3, .folder = "lomo"},
    {"llama7b-adamw-ac", WHOLE, .steps = 3, .folder = "lomo"},
    {"llama7b-lomo", WHOLE, .steps = 3, .folder = "lomo"},
    {"llama7b-lomo-ac", WHOLE, .steps = 3, .folder = "lomo"},
    {"llama7b-sgd", WHOLE, .steps = 3, .folder = "lomo"},
    {"llama7b-sgd-ac", WHOLE, .steps = 3, .folder = "lomo"},
    {"lstm-late-start", LATE, .steps = 3},
    {"mlp", WHOLE, .steps = 3},
    {"mlp-cpp-stacks", WHOLE, .steps = 3},
    {"no-modules", WHOLE, .steps = 4},
    {"own-kv-cache", WHOLE, .steps = 10},
    {"resnet18-data-parallel", WHOLE, .steps = 4},
    {"resnet18-lightning", WHOLE, .steps = 4},
    {"resnet50", WHOLE, .steps = 4},
    {"resnet50-late-start", LATE, .steps = 3},
    {"resnet50-oom", WHOLE, .steps = 1},
    {"roberta-no-stacks", STACKLESS, .steps = 5},
    {"unet3d-batch4", WHOLE, .steps = 3},
    {"vit-ema-late-start", LATE, .steps = 3},
    {"deepspeed-fp16", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"fsdp1", FSDP, .steps = 3, .folder = "trainers"},
    {"fsdp1-late-start", FSDP, .steps = 3, .folder = "trainers"},
    {"fsdp2-mixed", FSDP, .steps = 3, .folder = "trainers"},
    {"gradient-penalty", WHOLE, .steps = 3},
    {"megatron", MEGATRON, .steps = 3, .folder = "trainers"},
    {"megatron-late-start", MEGATRON, .steps = 3, .folder = "trainers"},
    {"zero1", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero1-fp16-late-start", DEEPSPEED_LATE, .steps = 2, .folder = "trainers"},
    {"zero1-fp32-gradients", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero2", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero2-groups", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero2-late-start", DEEPSPEED_LATE, .steps = 3, .folder = "trainers"},
    {"zero2-offload", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero2-wrapped", DEEPSPEED_LATE, .steps = 3, .folder = "trainers"},
    {"zero3", DEEPSPEED, .steps = 3, .folder = "trainers"},
    {"zero3-fp32-late-start", DEEPSPEED_LATE, .steps = 2, .folder = "trainers"},
    {"zero3-offload-late-start", DEEPSPEED_LATE, .steps = 2, .folder = "trainers"},
};

static struct trace *import(const struct fixture *run)
{
    const char *path = formatted("%s/%s/%s.pickle.zst", run->folder ? run->folder : "runs",
                                 run->name, run->file ? run->file : "snapshot");

    return import_file(fixture(path))->snapshot->traces.items[0];
}

static struct trace *load(const char *name)
{
    const struct fixture *run = runs;

    while (strcmp(run->name, name) != 0)
        run++;
    struct trace *trace = import(run);
    derive_trace(trace, NULL);
    return trace;
}

static uint64_t key_of(int64_t bytes, int category)
{
    return (uint64_t)bytes * MAX_CATEGORIES + (uint64_t)(category + 1);
}

/* Older blocks of one size cannot be told apart, so each takes a truth that is still to be had:
 * its own label if possible. */
static void share_out_older(const struct trace *trace, struct map *older, int *truth)
{
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < trace->blocks.count; i++) {
            const struct block *block = &trace->blocks.items[i];
            for (int category = NOT_SCORED; category < BUILTIN_CATEGORIES; category++) {
                int64_t *left = map_find(older, key_of(block->requested_bytes, category));
                if (block->alloc_event == EVENT_BEFORE && truth[i] == MAX_CATEGORIES && left &&
                    *left && (round || category == block->category)) {
                    truth[i] = category;
                    --*left;
                }
            }
        }
    }
    map_release(older);
}

/* By block; the caller frees it. */
static int *read_truth(const char *name, const struct trace *trace)
{
    char *text = read_file(fixture(formatted("truth/%s.csv.zst", name)), NULL), *rest;
    int *truth = xcalloc(trace->blocks.count, sizeof *truth);
    struct map older = {0};
    size_t next = 0;

    for (size_t i = 0; i < trace->blocks.count; i++)
        truth[i] = MAX_CATEGORIES;
    strtok_r(text, "\n", &rest);
    for (char *line; (line = strtok_r(NULL, "\n", &rest));) {
        int64_t bytes = strtoll(line + 2, NULL, 10);
        int category = category_named(NULL, strrchr(line, ',') + 1);
        if (line[0] == '1') {
            ++*map_at(&older, key_of(bytes, category), 0);
            continue;
        }
        while (trace->blocks.items[next].alloc_event == EVENT_BEFORE)
            next++;
        assert_int_equal(trace->blocks.items[next].requested_bytes, bytes);
        truth[next++] = category;
    }
    share_out_older(trace, &older, truth);
    return truth;
}

/* Shares of the bytes. Unknown ones are neither right nor wrong. */
struct score {
    double at_peak, overall, wrong_at_peak, wrong_overall;
};

/* Frees `truth`. */
static struct score score_of(const char *name, const struct trace *trace, int *truth)
{
    enum { RIGHT, WRONG, UNKNOWN };
    double at_peak[3] = {0}, overall[3] = {0};

    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        int64_t events = smaller(block->free_event, trace->event_count) - block->alloc_event;
        int verdict = block->category == CATEGORY_UNKNOWN ? UNKNOWN : truth[i] != block->category;
        if (truth[i] == NOT_SCORED)
            continue;
        overall[verdict] += (double)block->requested_bytes * (double)events;
        if (block_is_live(block, trace->digest.moments[MOMENT_PEAK].event))
            at_peak[verdict] += (double)block->requested_bytes;
    }
    free(truth);
    double peak = at_peak[RIGHT] + at_peak[WRONG] + at_peak[UNKNOWN];
    double all = overall[RIGHT] + overall[WRONG] + overall[UNKNOWN];
    struct score score = {at_peak[RIGHT] / peak, overall[RIGHT] / all, at_peak[WRONG] / peak,
                          overall[WRONG] / all};
    print_message("%-26s right %6.2f%% at the peak, %6.2f%% overall; wrong %5.2f%%, %5.2f%%\n",
                  name, 100 * score.at_peak, 100 * score.overall, 100 * score.wrong_at_peak,
                  100 * score.wrong_overall);
    return score;
}

/* A line of the manual's table. */
struct figures {
    int jobs;
    double sum_at_peak, worst_miss_at_peak, worst_miss_overall;
};

static void add_score(struct figures *line, struct score score)
{
    line->jobs++;
    line->sum_at_peak += score.at_peak;
    line->worst_miss_at_peak = fmax(line->worst_miss_at_peak, 1 - score.at_peak);
    line->worst_miss_overall = fmax(line->worst_miss_overall, 1 - score.overall);
}

static double percent_below(double share)
{
    return floor(share * 1000 + 1e-9) / 10;
}

static bool is_in_manual(const char *title, const struct figures *line)
{
    const char *text = formatted("\n%-30s%4d%9.1f%%%9.1f%%%9.1f%%\n", title, line->jobs,
                                 percent_below(line->sum_at_peak / line->jobs),
                                 percent_below(1 - line->worst_miss_at_peak),
                                 percent_below(1 - line->worst_miss_overall));

    print_message("%s", text + 1);
    return strstr(read_file(source_path(MANUAL), NULL), text) != NULL;
}

static void assert_spans_and_steps_are_sound(const struct trace *trace)
{
    int64_t next = 0;

    VEC_EACH (const struct span, span, &trace->spans) {
        assert_int_equal(span->first_event, next);
        assert_true(span->last_event >= span->first_event);
        next = span->last_event + 1;
    }
    assert_int_equal(next, trace->event_count);
    for (size_t i = 1; i < trace->digest.steps.count; i++)
        assert_int_equal(trace->digest.steps.items[i].first_event,
                         trace->digest.steps.items[i - 1].last_event + 1);
}

static void recordings_get_their_true_categories_and_steps(void **state)
{
    struct figures lines[KINDS] = {0};
    bool all_agree = true;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const struct trace *trace = load(runs[i].name);
        add_score(&lines[runs[i].kind],
                  score_of(runs[i].name, trace, read_truth(runs[i].name, trace)));
        assert_int_equal(trace->digest.steps.count, runs[i].steps);
        assert_spans_and_steps_are_sound(trace);
    }
    for (enum kind kind = 0; kind < KINDS; kind++)
        all_agree &= is_in_manual(kinds[kind].title, &lines[kind]);
    assert_true(all_agree);
}

static void a_framework_that_is_not_known_gets_few_wrong_labels(void **state)
{
    double worst = 0;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const char *package = kinds[runs[i].kind].package;
        if (!package)
            continue;
        struct trace *trace = import(&runs[i]);
        const struct stacks *stacks = &trace->snapshot->stacks;
        size_t erased = 0;
        for (uint32_t number = 0; number < stacks_frame_count(stacks); number++) {
            struct frame *frame = (struct frame *)stacks_frame(stacks, number);
            if (strstr(frame->file, package)) {
                frame->file = "/job/trainer.py";
                erased++;
            }
        }
        assert_true(erased > 0);
        derive_trace(trace, NULL);
        struct score score = score_of(runs[i].name, trace, read_truth(runs[i].name, trace));
        worst = fmax(worst, fmax(score.wrong_at_peak, score.wrong_overall));
        if (1 - score.at_peak - score.wrong_at_peak > MOST_WRONG)
            assert_true(trace->digest.caveats.count > 0);
    }
    assert_true(worst <= MOST_WRONG);
    assert_contains(read_file(source_path(MANUAL), NULL),
                    formatted("at most %.1f%% of the bytes are wrong", ceil(worst * 1000) / 10));
}

enum loss { NO_FREE_STACKS, NO_STACKS, LATE_START };

/* The same job as a poorer recording would show it, from the event `first` on. */
static struct trace *record_again(struct trace *whole, enum loss loss, int32_t first)
{
    struct trace *trace = snapshot_trace(whole->snapshot, 1);

    for (size_t event = (size_t)first; event < whole->events.count; event++) {
        struct trace_entry entry = trace_entry_at(whole, event);
        if (loss == NO_STACKS)
            entry.stack = STACK_EMPTY;
        else if (loss == NO_FREE_STACKS && action_is_about_block(entry.action))
            entry.stack = whole->blocks.items[whole->events.items[event].index].stack;
        trace_append(trace, &entry);
    }
    VEC_EACH (const struct dumped_segment, segment, &whole->segments)
        VEC_PUSH(&trace->segments, *segment);
    VEC_EACH (const struct annotation, annotation, &whole->annotations)
        VEC_PUSH(&trace->annotations, *annotation);
    VEC_EACH (const struct dumped_block, block, &whole->dumped_blocks) {
        VEC_PUSH(&trace->dumped_blocks, *block);
        VEC_LAST(&trace->dumped_blocks)->stack = STACK_EMPTY;
    }
    trace_finish(trace);
    derive_trace(trace, NULL);
    return trace;
}

static struct score score_despite(enum loss loss, const char *name)
{
    struct trace *whole = load(name);
    int32_t first = loss == LATE_START ? (int32_t)whole->digest.steps.items[1].first_event : 0;
    struct trace *trace = record_again(whole, loss, first);
    int *whole_truth = read_truth(name, whole), *truth = xcalloc(trace->blocks.count, sizeof(int));
    struct map older = {0};

    for (size_t i = 0; i < trace->blocks.count; i++) {
        int32_t birth = trace->blocks.items[i].alloc_event;
        truth[i] = birth == EVENT_BEFORE ? MAX_CATEGORIES
                                         : whole_truth[whole->events.items[first + birth].index];
    }
    for (size_t i = 0; i < whole->blocks.count; i++)
        if (block_is_live(&whole->blocks.items[i], first - 1))
            ++*map_at(&older, key_of(whole->blocks.items[i].requested_bytes, whole_truth[i]), 0);
    free(whole_truth);
    share_out_older(trace, &older, truth);
    if (trace->spans.count)
        assert_spans_and_steps_are_sound(trace);
    return score_of(name, trace, truth);
}

static void assert_ordinary_loops_survive(enum loss loss)
{
    static const char *const names[] = {"gpt2",          "mlp",        "resnet50",
                                        "unet3d-batch4", "no-modules", "llama7b-adamw"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct score score = score_despite(loss, names[i]);
        assert_true(score.at_peak >= FLOOR && score.overall >= FLOOR);
    }
}

static void frees_need_no_stacks(void **state)
{
    (void)state;
    assert_ordinary_loops_survive(NO_FREE_STACKS);
}

static void training_needs_no_stacks_at_all(void **state)
{
    (void)state;
    assert_ordinary_loops_survive(NO_STACKS);
}

static void the_manual_says_what_erasing_the_stacks_costs(void **state)
{
    struct figures plain = {0}, frameworks = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        if (runs[i].kind != STACKLESS)
            add_score(kinds[runs[i].kind].package ? &frameworks : &plain,
                      score_despite(NO_STACKS, runs[i].name));
    bool agrees = is_in_manual("PyTorch, stacks erased", &plain);
    assert_true(is_in_manual("Frameworks, stacks erased", &frameworks) && agrees);
}

static void buckets_and_flat_buffers_are_found_after_a_late_start(void **state)
{
    static const char *const names[] = {"ddp-two-ranks", "deepspeed-fp16", "zero1",   "zero2",
                                        "zero2-offload", "zero3",          "megatron"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_true(score_despite(LATE_START, names[i]).at_peak >= 1 - MOST_WRONG);
}

/* Megatron makes its weights, and then copies them into a flat buffer. */
static void weights_copied_during_setup_count_once(void **state)
{
    const struct digest *digest = &load("megatron")->digest;

    (void)state;
    assert_int_equal(digest->category_peak_bytes[CATEGORY_PARAMETERS],
                     digest->moments[MOMENT_PEAK].category_bytes[CATEGORY_PARAMETERS]);
}

static void recording_may_start_after_the_first_step(void **state)
{
    (void)state;
    assert_ordinary_loops_survive(LATE_START);
}

static void recording_may_start_within_an_update_that_replaces_its_state(void **state)
{
    (void)state;
    for (int32_t percent = 35; percent <= 50; percent += 15) {
        struct trace *whole = load("alexnet-own-momentum");
        const int64_t *wanted = whole->digest.moments[MOMENT_END].category_bytes;
        const struct trace *late =
            record_again(whole, LATE_START, (int32_t)whole->events.count * percent / 100);
        const int64_t *got = late->digest.moments[MOMENT_END].category_bytes;

        assert_near(got[CATEGORY_PARAMETERS], wanted[CATEGORY_PARAMETERS], MIB);
        assert_near(got[CATEGORY_OPTIMIZER_STATE], wanted[CATEGORY_OPTIMIZER_STATE], MIB);
    }
}

static void inference_of_no_telling_shape_is_unknown_without_stacks(void **state)
{
    const struct trace *trace = record_again(load("own-kv-cache"), NO_STACKS, 0);

    (void)state;
    VEC_EACH (const struct block, block, &trace->blocks)
        assert_true(block->category == CATEGORY_UNKNOWN || block->category == CATEGORY_WORKSPACE);
    assert_false(known(trace->digest.category_peak_bytes[CATEGORY_PARAMETERS]));
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_NO_EVIDENCE);
}

/* As with context="state": the events have no stacks, and the blocks of the dump have theirs. */
static void the_dumps_stacks_tell_what_was_recomputed_before_an_oom(void **state)
{
    struct trace *whole = load("gpt2-checkpointed"), *trace = snapshot_trace(whole->snapshot, 1);
    const struct block *last = VEC_LAST(&whole->blocks);
    int64_t recomputed_bytes = 0;

    (void)state;
    while (last->phase != PHASE_RECOMPUTE)
        last--;
    for (int32_t event = 0; event <= last->alloc_event; event++) {
        struct trace_entry entry = trace_entry_at(whole, (size_t)event);
        entry.stack = STACK_EMPTY;
        entry.action = event == last->alloc_event ? ACTION_OOM : entry.action;
        trace_append(trace, &entry);
    }
    VEC_EACH (const struct block, block, &whole->blocks) {
        if (!block_is_live(block, last->alloc_event - 1))
            continue;
        VEC_PUSH(&trace->dumped_blocks,
                 (struct dumped_block){0, block->address, block->stream, block->size_bytes,
                                       block->requested_bytes, BLOCK_ALLOCATED, block->stack});
        if (block->phase == PHASE_RECOMPUTE && block->category != CATEGORY_WORKSPACE)
            recomputed_bytes += block->requested_bytes;
    }
    trace_finish(trace);
    derive_trace(trace, NULL);
    assert_true(recomputed_bytes > MIB);
    VEC_EACH (const struct block, block, &trace->blocks)
        if (same_string(block_rule(trace, block)->name, "outlives_recompute"))
            recomputed_bytes -= block->requested_bytes;
    assert_int_equal(recomputed_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(recordings_get_their_true_categories_and_steps),
        scratch_test(a_framework_that_is_not_known_gets_few_wrong_labels),
        scratch_test(the_manual_says_what_erasing_the_stacks_costs),
        scratch_test(buckets_and_flat_buffers_are_found_after_a_late_start),
        scratch_test(weights_copied_during_setup_count_once),
        scratch_test(recording_may_start_within_an_update_that_replaces_its_state),
        scratch_test(the_dumps_stacks_tell_what_was_recomputed_before_an_oom),
        scratch_test(frees_need_no_stacks),
        scratch_test(training_needs_no_stacks_at_all),
        scratch_test(recording_may_start_after_the_first_step),
        scratch_test(inference_of_no_telling_shape_is_unknown_without_stacks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
