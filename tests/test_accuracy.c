/* Categories against the truth of real recordings, as recorded and with evidence taken away. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#include "analysis/derive.h"
#include "base/text.h"

#define FLOOR 0.99 /* of the share of bytes right */

enum { NOT_SCORED = -1 };

static const struct {
    const char *name, *folder, *file;
    int64_t steps;
} runs[] = {
    {"alexnet-own-momentum", .steps = 5},
    {"cupy-and-neighbour", .steps = 2},
    {"dcgan", .steps = 4},
    {"ddp-two-ranks", .file = "snapshot_rank0", .steps = 4},
    {"gpt2", .steps = 4},
    {"gpt2-checkpointed", .steps = 4},
    {"gpt2-cuda-graphs", .steps = 4},
    {"gpt2-generate-wrapped", .steps = 7},
    {"gpt2-wrapped", .steps = 2},
    {"linear", .steps = 1},
    {"llama-lora-late-start", .steps = 2},
    {"llama-trainer-wrapped", .steps = 2},
    {"llama7b-adamw", "lomo", .steps = 3},
    {"llama7b-adamw-ac", "lomo", .steps = 3},
    {"llama7b-lomo", "lomo", .steps = 3},
    {"llama7b-lomo-ac", "lomo", .steps = 3},
    {"llama7b-sgd", "lomo", .steps = 3},
    {"llama7b-sgd-ac", "lomo", .steps = 3},
    {"lstm-late-start", .steps = 3},
    {"mlp", .steps = 3},
    {"mlp-cpp-stacks", .steps = 3},
    {"no-modules", .steps = 4},
    {"own-kv-cache", .steps = 10},
    {"resnet18-data-parallel", .steps = 4},
    {"resnet18-lightning", .steps = 4},
    {"resnet50", .steps = 4},
    {"resnet50-late-start", .steps = 3},
    {"resnet50-oom", .steps = 1},
    {"roberta-no-stacks", .steps = 5},
    {"unet3d-batch4", .steps = 3},
    {"vit-ema-late-start", .steps = 3},
};

static struct trace *load(const char *name, const char *folder, const char *file)
{
    const char *path =
        formatted("%s/%s/%s.pickle.zst", folder ? folder : "runs", name, file ? file : "snapshot");
    struct trace *trace = import_file(fixture(path))->snapshot->traces.items[0];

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

/* Frees `truth`. */
static void assert_accurate(const char *name, const struct trace *trace, int *truth)
{
    double at_peak[2] = {0}, overall[2] = {0}; /* wrong and right */

    for (size_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        int64_t events = smaller(block->free_event, trace->event_count) - block->alloc_event;
        if (truth[i] == NOT_SCORED)
            continue;
        overall[truth[i] == block->category] += (double)block->requested_bytes * (double)events;
        if (block_is_live(block, trace->digest.moments[MOMENT_PEAK].event))
            at_peak[truth[i] == block->category] += (double)block->requested_bytes;
    }
    free(truth);
    double peak_share = at_peak[1] / (at_peak[0] + at_peak[1]);
    double overall_share = overall[1] / (overall[0] + overall[1]);
    print_message("%-24s %7.2f%% at the peak %7.2f%% overall\n", name, 100 * peak_share,
                  100 * overall_share);
    assert_true(peak_share >= FLOOR && overall_share >= FLOOR);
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
    (void)state;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const struct trace *trace = load(runs[i].name, runs[i].folder, runs[i].file);
        assert_accurate(runs[i].name, trace, read_truth(runs[i].name, trace));
        assert_int_equal(trace->digest.steps.count, runs[i].steps);
        assert_spans_and_steps_are_sound(trace);
    }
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

static void assert_accurate_despite(enum loss loss, const char *name, const char *folder)
{
    struct trace *whole = load(name, folder, NULL);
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
    assert_accurate(name, trace, truth);
    assert_spans_and_steps_are_sound(trace);
}

static void assert_ordinary_loops_survive(enum loss loss)
{
    static const char *const names[] = {"gpt2", "mlp", "resnet50", "unet3d-batch4", "no-modules"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_accurate_despite(loss, names[i], NULL);
    assert_accurate_despite(loss, "llama7b-adamw", "lomo");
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

static void recording_may_start_after_the_first_step(void **state)
{
    (void)state;
    assert_ordinary_loops_survive(LATE_START);
}

static void inference_without_stacks_is_unknown(void **state)
{
    const struct trace *trace = record_again(load("own-kv-cache", NULL, NULL), NO_STACKS, 0);

    (void)state;
    VEC_EACH (const struct block, block, &trace->blocks)
        assert_int_equal(block->category, CATEGORY_UNKNOWN);
    assert_false(known(trace->digest.category_peak_bytes[CATEGORY_PARAMETERS]));
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_NO_EVIDENCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(recordings_get_their_true_categories_and_steps),
        scratch_test(frees_need_no_stacks),
        scratch_test(training_needs_no_stacks_at_all),
        scratch_test(recording_may_start_after_the_first_step),
        scratch_test(inference_without_stacks_is_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
