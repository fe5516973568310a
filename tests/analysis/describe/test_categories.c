/* Small written-out traces, one for each behaviour. */
#include "support.h"

#include <string.h>

#include "analysis/describe/categories/rules.h"
#include "analysis/describe/describe.h"
#include "analysis/rollup/places.h"
#include "base/text.h"

/* Stacks, innermost first: "FILE:LINE:FUNCTION FILE:LINE:FUNCTION ...". */
#define LIB "/env/site-packages/"
#define MAIN(line) "/job/train.py:" #line ":<module>"
#define CALL LIB "torch/nn/modules/module.py:1:_call_impl "
#define MODEL "/job/net/model.py:5:forward " CALL
#define FORWARD LIB "torch/nn/modules/linear.py:9:forward " CALL MODEL MAIN(20)
#define SETUP LIB "torch/nn/modules/module.py:2:_apply " MAIN(10)
#define LOAD MAIN(19)
#define LOSS MAIN(21)
#define IN_BACKWARD LIB "torch/autograd/__init__.py:4:backward "
#define MAKE_ROOT LIB "torch/autograd/__init__.py:3:_make_grads "
#define AUTOGRAD ""
#define IN_STEP(line) LIB "torch/optim/adam.py:" #line ":step "
#define STEP IN_STEP(6) MAIN(23)

static struct snapshot *snapshot;
static struct trace *trace;

static int start(void **state)
{
    snapshot = snapshot_new();
    trace = snapshot_trace(snapshot, 0);
    return scratch_setup(state);
}

static int stop(void **state)
{
    snapshot_free(snapshot);
    return scratch_teardown(state);
}

static void restart(void)
{
    snapshot_free(snapshot);
    snapshot = snapshot_new();
    trace = snapshot_trace(snapshot, 0);
}

static uint32_t stack_of(const char *text)
{
    char *copy = xstrdup(text), *rest;
    uint32_t frames[16];
    size_t depth = 0;

    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        char *function = strrchr(word, ':');
        *function++ = '\0';
        char *line = strrchr(word, ':');
        *line++ = '\0';
        frames[depth++] = stacks_add_frame(
            &snapshot->stacks,
            (struct frame){.file = word, .function = function, .line = strtoll(line, NULL, 10)});
    }
    free(copy);
    return depth ? stacks_add(&snapshot->stacks, frames, depth) : STACK_EMPTY;
}

static void append(enum action action, size_t id, int64_t bytes, const char *stack)
{
    struct trace_entry entry = {action, stack_of(stack), (id + 1) << 32, 0,
                                bytes,  NO_VALUE,        NO_VALUE,       NO_VALUE};

    trace_append(trace, &entry);
}

static size_t make(int64_t bytes, const char *stack)
{
    size_t id = trace->blocks.count;

    append(ACTION_ALLOC, id, bytes, stack);
    return id;
}

static void drop(size_t id, const char *stack)
{
    append(ACTION_FREE_REQUESTED, id, trace->blocks.items[id].requested_bytes, stack);
    append(ACTION_FREE_COMPLETED, id, trace->blocks.items[id].requested_bytes, stack);
}

static size_t begin_backward(void)
{
    return make(4, MAKE_ROOT IN_BACKWARD MAIN(22));
}

static void end_backward(size_t root)
{
    drop(root, MAIN(22));
}

/* A forward and a backward pass; returns the gradient. */
static size_t differentiate(const char *forward)
{
    size_t saved = make(5000, forward), root = begin_backward(), gradient = make(1000, AUTOGRAD);

    drop(saved, AUTOGRAD);
    end_backward(root);
    return gradient;
}

static void describe_all(const struct user_rules *rules)
{
    struct code code;

    describe_blocks(trace, rules, &code);
    describe_modules(trace, &code);
    describe_job(trace);
}

static void attribute_with(const struct user_rules *rules)
{
    trace_finish(trace);
    trace->digest.history = HISTORY_WHOLE;
    describe_all(rules);
}

#define attribute() attribute_with(NULL)
#define assert_rule(id, wanted)                                                                    \
    assert_string_equal(block_rule(trace, &trace->blocks.items[id])->name, wanted)
#define assert_category(id, wanted) assert_int_equal(trace->blocks.items[id].category, wanted)

static void an_ordinary_step_has_every_kind_of_block(void **state)
{
    size_t weight = make(1000, SETUP), batch = make(300, LOAD), scratch = make(700, FORWARD);
    size_t saved = make(5000, FORWARD);
    drop(scratch, FORWARD);
    size_t for_loss = make(200, LOSS), root = begin_backward(), passing = make(5000, AUTOGRAD);
    size_t gradient = make(1000, AUTOGRAD);
    drop(for_loss, AUTOGRAD);
    drop(saved, AUTOGRAD);
    drop(passing, AUTOGRAD);
    end_backward(root);
    size_t moment = make(1000, STEP), update = make(1000, STEP);
    drop(update, STEP);

    (void)state;
    attribute();
    assert_category(weight, CATEGORY_PARAMETERS);
    assert_category(batch, CATEGORY_INPUTS);
    assert_rule(scratch, "forward_scratch");
    assert_category(saved, CATEGORY_ACTIVATIONS);
    assert_rule(for_loss, "kept_for_backward");
    assert_rule(passing, "backward_scratch");
    assert_category(gradient, CATEGORY_GRADIENTS);
    assert_category(moment, CATEGORY_OPTIMIZER_STATE);
    assert_rule(update, "optimizer_scratch");
    assert_int_equal(trace->blocks.items[weight].step, 0);
    assert_int_equal(trace->blocks.items[weight].phase, PHASE_SETUP);
    assert_int_equal(trace->blocks.items[batch].step, 1);
    assert_int_equal(trace->blocks.items[for_loss].phase, PHASE_FORWARD);
    assert_int_equal(trace->digest.caveats.count, 0);
}

static void windows_paths_and_source_builds_are_recognised(void **state)
{
    size_t windows =
        make(1000, "C:\\py\\Lib\\site-packages\\torch\\nn\\modules\\module.py:2:_apply "
                   "C:\\job\\train.py:1:<module>");
    size_t built = make(1000, "/src/pytorch/torch/nn/modules/module.py:2:_apply " MAIN(10));
    size_t namesake = make(1000, "/home/torch/job/module.py:2:_apply " MAIN(11));

    (void)state;
    make(10, FORWARD);
    attribute();
    assert_category(windows, CATEGORY_PARAMETERS);
    assert_category(built, CATEGORY_PARAMETERS);
    assert_category(namesake, CATEGORY_INPUTS);
}

static void accumulated_passes_make_one_step(void **state)
{
    (void)state;
    for (int step = 0; step < 2; step++) {
        for (int pass = 0; pass < 3; pass++)
            differentiate(FORWARD);
        drop(make(1000, STEP), STEP);
    }
    attribute();
    assert_int_equal(trace->digest.steps.count, 2);
}

static void an_evaluation_after_training_is_no_step(void **state)
{
    differentiate(FORWARD);
    make(1000, STEP);
    size_t output = make(100, MODEL MAIN(30));

    (void)state;
    attribute();
    assert_int_equal(trace->digest.steps.count, 1);
    assert_int_equal(trace->blocks.items[output].step, 0);
    assert_int_equal(trace->blocks.items[output].phase, PHASE_FORWARD);
}

static void a_loss_inside_a_closure_is_not_the_optimizers(void **state)
{
    make(1000, SETUP);
    make(5000, MODEL "/job/train.py:40:closure " IN_STEP(5) MAIN(23));
    size_t loss = make(200, "/job/train.py:41:closure " IN_STEP(5) MAIN(23));
    end_backward(begin_backward());
    size_t moment = make(1000, STEP);

    (void)state;
    attribute();
    assert_category(loss, CATEGORY_ACTIVATIONS);
    assert_category(moment, CATEGORY_OPTIMIZER_STATE);
}

static void a_hook_may_consume_gradients_and_keep_state(void **state)
{
    make(1000, SETUP);
    make(5000, FORWARD);
    size_t root = begin_backward(), gradient = make(1000, AUTOGRAD);
    size_t moment = make(1000, IN_STEP(6) "/job/train.py:50:hook");
    drop(gradient, "/job/train.py:51:hook");
    end_backward(root);

    (void)state;
    attribute();
    assert_rule(gradient, "freed_by_hook");
    assert_category(moment, CATEGORY_OPTIMIZER_STATE);
}

static void without_free_stacks_consumed_gradients_are_null(void **state)
{
    make(5000, FORWARD);
    size_t root = begin_backward();
    drop(make(1000, AUTOGRAD), AUTOGRAD);
    drop(root, MAKE_ROOT IN_BACKWARD MAIN(22));

    (void)state;
    attribute();
    assert_false(known(trace->digest.category_peak_bytes[CATEGORY_GRADIENTS]));
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_NO_FREE_STACKS);
}

static void a_model_may_differentiate_inside_its_forward_pass(void **state)
{
    make(5000, FORWARD);
    size_t root = make(4, MAKE_ROOT LIB "torch/autograd/__init__.py:7:grad " MODEL MAIN(20));
    size_t force = make(800, AUTOGRAD);
    make(900, AUTOGRAD);
    drop(root, MODEL MAIN(20));
    size_t gradient = differentiate(FORWARD);

    (void)state;
    attribute();
    assert_category(force, CATEGORY_ACTIVATIONS);
    assert_category(gradient, CATEGORY_GRADIENTS);
    assert_int_equal(trace->digest.steps.count, 1);
}

static void what_a_fatal_oom_unwinds_was_activations(void **state)
{
    size_t saved = make(32 * MIB, FORWARD);

    (void)state;
    append(ACTION_OOM, 0, GIB, FORWARD);
    drop(saved, FORWARD);
    attribute();
    assert_category(saved, CATEGORY_ACTIVATIONS);
}

static void a_backward_pass_cut_short_leaves_temporaries(void **state)
{
    make(1000, SETUP);
    make(5000, FORWARD);
    begin_backward();
    size_t gradient = make(1000, AUTOGRAD), passing = make(5000, AUTOGRAD);

    (void)state;
    append(ACTION_OOM, 0, GIB, AUTOGRAD);
    attribute();
    assert_category(gradient, CATEGORY_GRADIENTS);
    assert_category(passing, CATEGORY_TEMPORARIES);
}

static void fsdp_gathers_parameters_through_communication_buffers(void **state)
{
    size_t buffer = make(8000, LIB "torch/distributed/fsdp/c.py:1:foreach_all_gather " FORWARD);
    size_t weight = make(8000, LIB "torch/distributed/fsdp/p.py:1:alloc_storage " FORWARD);

    (void)state;
    drop(buffer, FORWARD);
    drop(weight, FORWARD);
    attribute();
    assert_category(buffer, CATEGORY_COMMUNICATION);
    assert_category(weight, CATEGORY_PARAMETERS);
}

static void a_cache_that_is_trained_through_is_activations(void **state)
{
    size_t trained = trace->blocks.count;
    differentiate(LIB "transformers/cache_utils.py:1:update " FORWARD);
    size_t decoded = make(600, LIB "transformers/cache_utils.py:1:update " MODEL MAIN(30));

    (void)state;
    attribute();
    assert_category(trained, CATEGORY_ACTIVATIONS);
    assert_category(decoded, CATEGORY_KV_CACHE);
}

static void what_piles_up_is_unknown_and_says_so(void **state)
{
    size_t kept = 0;

    (void)state;
    for (int step = 0; step < 4; step++) {
        drop(differentiate(FORWARD), MAIN(24));
        kept = make(7000, MAIN(25));
    }
    attribute();
    assert_rule(kept, "piles_up");
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_PILES_UP);
}

static void foreign_stacks_prove_nothing(void **state)
{
    size_t block = make(1000, "/path/to/a.py:1:foo /path/to/b.py:2:bar");

    (void)state;
    attribute();
    assert_category(block, CATEGORY_UNKNOWN);
    assert_false(known(trace->digest.category_peak_bytes[CATEGORY_GRADIENTS]));
}

static void a_place_is_the_models_line_or_else_the_phase(void **state)
{
    size_t saved = trace->blocks.count, gradient = differentiate(FORWARD);

    (void)state;
    attribute();
    struct places *places = places_new(trace, NULL);
    const struct place *place = place_of_block(places, &trace->blocks.items[saved]);
    assert_string_equal(place->label, "model.py:5 (forward)");
    assert_string_equal(place->file, "net/model.py");
    assert_string_equal(place_of_block(places, &trace->blocks.items[gradient])->label,
                        "(backward: gradients)");
    places_free(places);
}

static void the_first_user_rule_to_match_any_frame_wins(void **state)
{
    struct user_rules rules = {0};
    size_t by_line = make(1000, SETUP), by_function = make(10, "/job/ema.py:3:average " LOAD);
    size_t by_file = make(10, FORWARD), untouched = make(10, MAIN(100));
    const char *const patterns[] = {"train.py:10", "aver*", "net/*.py", "odel.py", "model.py"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        VEC_PUSH(&rules.rules, (struct user_rule){patterns[i], CATEGORY_KV_CACHE, (int64_t)i + 1});
    attribute_with(&rules);
    assert_int_equal(trace->blocks.items[by_line].rule, RULE_user);
    assert_int_equal(trace->blocks.items[by_function].rule, RULE_user + 1);
    assert_int_equal(trace->blocks.items[by_file].rule, RULE_user + 2);
    assert_category(by_file, CATEGORY_KV_CACHE);
    assert_true(trace->blocks.items[untouched].rule < RULE_user);
    assert_int_equal(trace->digest.caveats.items[0].rule->line, 4);
    assert_int_equal(trace->digest.caveats.items[1].rule->line, 5);
    user_rules_release(&rules);
}

/* Frameworks. */

#define MEGATRON(place) "/checkout/megatron/core/" place " "
#define MEGATRON_BUFFER(line)                                                                      \
    MEGATRON("distributed/param_and_grad_buffer.py:" #line ":__init__") MAIN(11)
#define MEGATRON_FORWARD MEGATRON("models/gpt.py:1:forward") CALL MAIN(20)

/* Blocks that are older than the trace and have no stack. Returns the first. */
static size_t make_older(int64_t bytes, int count)
{
    size_t first = trace->blocks.count;

    while (count--)
        VEC_PUSH(&trace->blocks, (struct block){.address = (trace->blocks.count + 1) << 32,
                                                .requested_bytes = bytes,
                                                .alloc_event = EVENT_BEFORE,
                                                .free_event = EVENT_NEVER,
                                                .done_event = EVENT_NEVER});
    return first;
}

static void attribute_late(void)
{
    trace_finish(trace);
    trace->digest.history = HISTORY_PARTIAL;
    describe_all(NULL);
}

static int64_t bytes_of(enum category category)
{
    int64_t bytes = 0;

    VEC_EACH (const struct block, block, &trace->blocks)
        if (block->category == category && block->free_event == EVENT_NEVER)
            bytes += block->requested_bytes;
    return bytes;
}

static void train(const char *forward)
{
    for (int step = 0; step < 2; step++) {
        size_t batch = make(300, LOAD);
        drop(differentiate(forward), MAIN(24));
        drop(batch, MAIN(24));
    }
}

static void megatron_without_its_optimizer_has_flat_gradients_only(void **state)
{
    size_t weight = make(MIB, MEGATRON("tensor_parallel/layers.py:1:__init__") MAIN(10));
    size_t gradients = make(2 * MIB, MEGATRON_BUFFER(9));
    size_t master = make(2 * MIB, MEGATRON("optimizer/optimizer.py:1:__init__") MAIN(12));

    (void)state;
    train(MEGATRON_FORWARD);
    attribute();
    assert_category(weight, CATEGORY_PARAMETERS);
    assert_category(gradients, CATEGORY_GRADIENTS);
    assert_category(master, CATEGORY_OPTIMIZER_STATE);
}

static void flat_weights_come_before_gradients_of_their_size(void **state)
{
    size_t weights = make(3 * MIB, MEGATRON_BUFFER(5)),
           gradients = make(3 * MIB, MEGATRON_BUFFER(9));

    (void)state;
    attribute();
    assert_category(weights, CATEGORY_PARAMETERS);
    assert_category(gradients, CATEGORY_GRADIENTS);
}

static void only_the_first_of_accumulated_passes_makes_gradients(void **state)
{
    make(1000, SETUP);
    size_t first = differentiate(MEGATRON_FORWARD);
    make(5000, MEGATRON_FORWARD);
    size_t root = begin_backward(), added = make(1000, AUTOGRAD);
    drop(added, AUTOGRAD);
    drop(first, AUTOGRAD);
    end_backward(root);
    make(5000, MEGATRON_FORWARD);
    root = begin_backward();
    size_t passing = make(1000, AUTOGRAD);

    (void)state;
    drop(passing, AUTOGRAD);
    end_backward(root);
    attribute();
    assert_rule(first, "outlives_backward");
    assert_category(added, CATEGORY_TEMPORARIES);
    assert_rule(passing, "passing_gradient");
}

/* Of 31 MiB of weights, in 32 bits. Some have the size of other weights in 16. */
static void make_older_state(int copies)
{
    make_older(6 * MIB, 3 * copies);
    make_older(12 * MIB, 2 * copies);
    make_older(20 * MIB, copies);
}

static void assert_megatron_found(int64_t gradient_bytes)
{
    train(MEGATRON_FORWARD);
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_PARAMETERS), 31 * MIB);
    assert_int_equal(bytes_of(CATEGORY_GRADIENTS), gradient_bytes);
    assert_int_equal(bytes_of(CATEGORY_OPTIMIZER_STATE), 186 * MIB);
}

static void older_weights_are_told_from_their_state(void **state)
{
    (void)state;
    make_older(3 * MIB, 3);
    make_older(6 * MIB, 2);
    make_older(10 * MIB, 1);
    make_older(62 * MIB, 1);
    make_older_state(3);
    assert_megatron_found(62 * MIB);
}

static void the_masters_of_a_single_rank_are_not_the_weights(void **state)
{
    (void)state;
    make_older(31 * MIB, 1);
    make_older(62 * MIB, 1);
    make_older_state(3);
    assert_megatron_found(62 * MIB);
}

static void older_flat_gradients_may_have_16_bits(void **state)
{
    (void)state;
    make_older(31 * MIB, 2);
    make_older_state(3);
    assert_megatron_found(31 * MIB);
}

#define VLLM_FORWARD LIB "vllm/model_executor/models/llama.py:1:forward " CALL MAIN(20)

static void vllm_has_weights_and_a_cache(void **state)
{
    size_t weight =
        make(MIB, LIB "vllm/model_executor/layers/linear.py:1:create_weights " MAIN(10));
    size_t cache =
        make(9 * MIB, LIB "vllm/v1/worker/runner.py:1:_allocate_kv_cache_tensors " MAIN(11));

    (void)state;
    make(10, VLLM_FORWARD);
    attribute();
    assert_category(weight, CATEGORY_PARAMETERS);
    assert_category(cache, CATEGORY_KV_CACHE);
}

static void the_caches_of_current_servers_are_known(void **state)
{
#define SGLANG "/checkout/python/sglang/srt/"
#define INITIALIZE LIB "vllm/v1/worker/gpu_model_runner.py:2:initialize_kv_cache " MAIN(11)
    size_t weight = make(MIB, SGLANG "model_loader/loader.py:1:load_model " MAIN(10));
    size_t scratch = make(3 * MIB, LIB "vllm/v1/attention/flashinfer.py:1:__init__ " INITIALIZE);

    (void)state;
    make(9 * MIB, LIB "vllm/v1/worker/utils.py:1:allocate_kv_cache " MAIN(11));
    make(20 * MIB, INITIALIZE);
    make(40 * MIB, SGLANG "mem_cache/memory_pool.py:1:_create_buffers " MAIN(12));
    make(80 * MIB, SGLANG "mem_cache/memory_pool.py:2:__init__ " MAIN(12));
    make(10, VLLM_FORWARD);
    attribute();
    assert_category(weight, CATEGORY_PARAMETERS);
    assert_int_not_equal(trace->blocks.items[scratch].category, CATEGORY_KV_CACHE);
    assert_int_equal(bytes_of(CATEGORY_KV_CACHE), 149 * MIB);
}

static void a_library_in_a_checkout_is_known_as_when_installed(void **state)
{
    static const struct {
        const char *known_file, *other_file;
        enum use use;
    } libraries[] = {
        {"deepspeed/runtime/engine.py", "deepspeed/utils/nvtx.py", USES_DEEPSPEED},
        {"megatron/core/utils.py", "megatron/training/training.py", USES_MEGATRON},
        {"lightning/pytorch/trainer/call.py", "lightning/fabric/wrappers.py", USES_LIGHTNING},
        {"transformers/trainer.py", "transformers/masking_utils.py", USES_TRAINER},
    };
    static const char *const folders[] = {LIB, "/src/checkout/", "/job/"};

    for (size_t i = 0; i < COUNT_OF(libraries) * COUNT_OF(folders); i++) {
        const char *folder = folders[i % COUNT_OF(folders)];
        size_t row = i / COUNT_OF(folders);
        restart();
        make(10, formatted("%s%s:1:run " MAIN(20), folder, libraries[row].known_file));
        make(10, formatted("%s%s:1:run " MAIN(21), folder, libraries[row].other_file));
        attribute();
        assert_true(job_uses(&trace->description.schedule.job, libraries[row].use));
        assert_int_equal(block_origin(trace, &trace->blocks.items[1])->own_line->line, 21);
        assert_string_equal(trace->description.places.items[2].file, libraries[row].other_file);
    }
    (void)state;
}

static void a_users_folder_may_have_a_librarys_name(void **state)
{
    (void)state;
    make(10, "/job/lightning/module.py:1:forward " CALL MAIN(20));
    make(10, "/job/accelerate/kernels.py:1:forward " CALL MAIN(20));
    make(10, "/home/me/triton/kernels.py:1:forward " CALL MAIN(20));
    attribute();
    assert_false(job_uses(&trace->description.schedule.job, USES_LIGHTNING));
    VEC_EACH (const struct block, block, &trace->blocks)
        assert_int_equal(block_origin(trace, block)->own_line->line, 1);
}

/* LLaMA-3-8B, with a cache of 1,237 pages in each layer: smaller than most of its matrices. */
static void an_older_cache_has_a_size_unlike_the_weights(void **state)
{
    size_t cache = make_older(1237 * (64 * KIB), 32);

    (void)state;
    make_older(1002 * MIB, 2);
    make_older(224 * MIB, 32);
    make_older(112 * MIB, 32);
    make_older(48 * MIB, 32);
    make(10, VLLM_FORWARD);
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_KV_CACHE), 32 * trace->blocks.items[cache].requested_bytes);
    assert_int_equal(bytes_of(CATEGORY_PARAMETERS), (2004 + 32 * 384) * MIB);
}

static void an_older_cache_may_be_one_block(void **state)
{
    (void)state;
    make_older(50 * GIB, 1);
    make_older(1002 * MIB, 1);
    make_older(86 * MIB, 32);
    make(10, VLLM_FORWARD);
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_KV_CACHE), 50 * GIB);
    assert_int_equal(bytes_of(CATEGORY_PARAMETERS), (1002 + 32 * 86) * MIB);
}

#define APPLY(line) LIB "torch/nn/modules/module.py:" #line ":_apply " MAIN(10)

static void moving_a_model_moves_its_gradients_and_buffers(void **state)
{
    size_t weight = make(4000, APPLY(2)), gradient = make(4000, APPLY(3));

    (void)state;
    make(40, APPLY(2));
    make(40, APPLY(3));
    size_t buffer = make(40, APPLY(4));
    attribute();
    assert_category(weight, CATEGORY_PARAMETERS);
    assert_category(gradient, CATEGORY_GRADIENTS);
    assert_category(buffer, CATEGORY_PARAMETERS);
}

static void workspaces_may_be_rocms_and_be_freed_at_the_end(void **state)
{
    make(1000, SETUP);
    size_t large = make(128 * MIB, FORWARD), small = make(76 * MIB, FORWARD);

    (void)state;
    train(FORWARD);
    drop(large, MAIN(30));
    drop(small, MAIN(30));
    attribute();
    assert_category(large, CATEGORY_WORKSPACE);
    assert_category(small, CATEGORY_WORKSPACE);
}

/* Each layer's result is as large as a workspace, and the job dies after the last. */
static void the_first_product_makes_a_workspace_in_a_pass_that_never_ends(void **state)
{
    (void)state;
    make(1000, SETUP);
    size_t positions = make(7000, MODEL MAIN(20)), workspace = make(32 * MIB, MODEL MAIN(20));
    drop(positions, MODEL MAIN(20));
    for (int layer = 0; layer < 3; layer++) {
        make(9000, FORWARD);
        make(MIB, FORWARD);
        make(32 * MIB, FORWARD);
    }
    append(ACTION_OOM, 0, GIB, FORWARD);
    attribute();
    assert_category(workspace, CATEGORY_WORKSPACE);
    assert_int_equal(bytes_of(CATEGORY_WORKSPACE), 32 * MIB);
}

static void older_blocks_beside_one_pass_and_its_loss_are_unknown(void **state)
{
    (void)state;
    for (int copy = 0; copy < 3; copy++) {
        make_older(4000, 1);
        make_older(9000, 1);
    }
    make(5000, FORWARD);
    make(4, LIB "torch/nn/functional.py:1:cross_entropy " LOSS);
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_UNKNOWN), 39000);
}

static void a_snapshots_settings_may_show_rocm(void **state)
{
    size_t workspace = make_older(128 * MIB, 1);

    (void)state;
    VEC_PUSH(&snapshot->settings, (struct setting){HIP_CONF_VARIABLE, ""});
    train(FORWARD);
    attribute_late();
    assert_category(workspace, CATEGORY_WORKSPACE);
}

static size_t make_older_at(int64_t bytes, const char *stack)
{
    size_t id = make_older(bytes, 1);

    trace->blocks.items[id].stack = stack_of(stack);
    return id;
}

static void older_workspaces_share_a_stack_without_any_pass(void **state)
{
    size_t large = make_older_at(32 * MIB, FORWARD), small = make_older_at(MIB, FORWARD);
    size_t of_autograd = make_older(32 * MIB, 1), output = make_older_at(32 * MIB, MODEL MAIN(20));

    (void)state;
    make_older_at(1000, SETUP);
    attribute_late();
    assert_category(large, CATEGORY_WORKSPACE);
    assert_category(small, CATEGORY_WORKSPACE);
    assert_category(of_autograd, CATEGORY_WORKSPACE);
    assert_category(output, CATEGORY_ACTIVATIONS);
}

static void older_activations_of_a_workspaces_size_are_no_pair(void **state)
{
    (void)state;
    for (int layer = 0; layer < 3; layer++) {
        make_older_at(32 * MIB, FORWARD);
        make_older_at(MIB, FORWARD);
    }
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_ACTIVATIONS), 99 * MIB);
}

static void autograd_has_a_workspace_in_a_trace_of_one_optimizer_step(void **state)
{
    size_t of_autograd = make_older(32 * MIB, 1);

    (void)state;
    make_older_at(32 * MIB, FORWARD);
    make_older_at(MIB, FORWARD);
    make_older_at(1000, SETUP);
    make_older_at(1000, STEP);
    drop(make(1000, STEP), STEP);
    attribute_late();
    assert_category(of_autograd, CATEGORY_WORKSPACE);
}

static void an_older_copy_that_python_made_is_no_gradient(void **state)
{
    (void)state;
    for (int64_t bytes = 1000; bytes <= 4000; bytes += 1000) {
        make_older_at(bytes, SETUP);
        make_older_at(bytes, "/job/average.py:3:copy_weights " MAIN(11));
        make_older_at(bytes, STEP);
        make_older_at(bytes, STEP);
    }
    drop(make(1000, STEP), STEP);
    attribute_late();
    assert_int_equal(bytes_of(CATEGORY_GRADIENTS), 0);
    assert_int_equal(bytes_of(CATEGORY_PARAMETERS), 20000);
}

static void a_function_that_a_gradient_applies_is_not_recomputed(void **state)
{
#define IN_FUNCTION LIB "torch/autograd/function.py:5:apply "
#define REDUCE "/job/ops.py:3:forward " IN_FUNCTION
    size_t saved = make(5000, FORWARD), root = begin_backward();
    size_t reduced = make(1000, REDUCE "/job/ops.py:9:backward " IN_FUNCTION);
    size_t again = make(700, REDUCE MODEL "/job/ops.py:20:backward " IN_FUNCTION);

    (void)state;
    drop(again, AUTOGRAD);
    drop(saved, AUTOGRAD);
    end_backward(root);
    attribute();
    assert_int_equal(trace->blocks.items[reduced].phase, PHASE_BACKWARD);
    assert_int_equal(trace->blocks.items[again].phase, PHASE_RECOMPUTE);
}

static void older_state_that_a_step_replaces_is_no_scratch(void **state)
{
    (void)state;
    differentiate(FORWARD);
    drop(make(7000, STEP), STEP);
    make(7000, IN_STEP(7) MAIN(23));
    size_t older = trace->blocks.count;
    append(ACTION_FREE_REQUESTED, older, 7000, STEP);
    attribute_late();
    assert_category(older, CATEGORY_OPTIMIZER_STATE);
}

/* How a loop with a hand-written Adam may differ, a bit for each. */
enum { TWO_STEPS = 1, PLAIN_UPDATE = 2, NO_FREE_STACKS = 4, CLEARS_GRADIENTS = 8, LOOPS = 16 };
enum { TENSORS = 5, MOMENTS = 2 };

static void drop_in(int loop, size_t id, const char *stack)
{
    drop(id, stack);
    for (size_t back = 1; (loop & NO_FREE_STACKS) && back <= 2; back++)
        trace->events.items[trace->events.count - back].stack = trace->blocks.items[id].stack;
}

/* As in `m = beta * m + gradient`, and then `state["m"] = m` on another line. */
static void train_replacing_state(int loop, size_t moments[TENSORS * MOMENTS])
{
    const char *update = loop & PLAIN_UPDATE ? MAIN(23) : STEP;
    const char *store = loop & PLAIN_UPDATE ? MAIN(25) : IN_STEP(7) MAIN(23);

    size_t gradients = 0;

    for (int step = 0; step < 1 + (loop & TWO_STEPS); step++) {
        for (int i = 0; step && !(loop & CLEARS_GRADIENTS) && i < TENSORS; i++)
            drop_in(loop, gradients + (size_t)i, LOAD);
        size_t saved = make(777, FORWARD), root = begin_backward();
        gradients = trace->blocks.count;
        for (int i = 1; i <= TENSORS; i++)
            make(i * MIB + 512, AUTOGRAD);
        drop_in(loop, saved, AUTOGRAD);
        drop_in(loop, root, MAIN(22));
        for (int i = 0; i < TENSORS * MOMENTS; i++) {
            size_t old = moments[i];
            drop_in(loop, make((1 + i / MOMENTS) * MIB + 512, update), update);
            moments[i] = make((1 + i / MOMENTS) * MIB + 512, update);
            drop_in(loop, old, store);
        }
        for (int i = 0; (loop & CLEARS_GRADIENTS) && i < TENSORS; i++)
            drop_in(loop, gradients + (size_t)i, MAIN(24));
    }
}

static void older_state_that_an_update_replaces_is_state(void **state)
{
    (void)state;
    for (int loop = 0; loop < LOOPS; loop++) {
        size_t moments[TENSORS * MOMENTS];
        int64_t older_bytes[BUILTIN_CATEGORIES] = {0}, copy_bytes = 15 * MIB + TENSORS * 512L;
        restart();
        for (int i = 0; i < TENSORS * MOMENTS; i++) {
            moments[i] = make_older((1 + i / MOMENTS) * MIB + 512, 1 + i % MOMENTS);
            *map_at(&trace->live, trace->blocks.items[moments[i]].address, 0) = (int64_t)moments[i];
        }
        train_replacing_state(loop, moments);
        attribute_late();
        VEC_EACH (const struct block, block, &trace->blocks)
            if (block->alloc_event == EVENT_BEFORE)
                older_bytes[block->category] += block->requested_bytes;
        assert_int_equal(older_bytes[CATEGORY_PARAMETERS], copy_bytes);
        assert_int_equal(older_bytes[CATEGORY_OPTIMIZER_STATE], MOMENTS * copy_bytes);
    }
}

static void annotate_step(const char *name)
{
    VEC_PUSH(&trace->annotations, (struct annotation){.time_us = NO_VALUE, .name = name});
}

/* An embedding of 40 MiB under AdamW, and matrices of 30 MiB under Muon. */
static void train_with_muon(bool makes_momentum)
{
    restart();
    make_older(40 * MIB, 3);
    make_older(5 * MIB, makes_momentum ? 6 : 12);
    annotate_step("Optimizer.step#AdamW.step");
    annotate_step("Optimizer.step#Muon.step");
    make(777, FORWARD);
    size_t root = begin_backward();
    for (int i = 0; i < 7; i++)
        make((i ? 5 : 40) * MIB, AUTOGRAD);
    end_backward(root);
    for (int i = 0; makes_momentum && i < 6; i++)
        make(5 * MIB, STEP);
    attribute_late();
}

static void muon_leaves_a_second_moment_to_some_weights_only(void **state)
{
    (void)state;
    for (int makes_momentum = 0; makes_momentum <= 1; makes_momentum++) {
        train_with_muon(makes_momentum);
        assert_int_equal(bytes_of(CATEGORY_PARAMETERS), 70 * MIB);
        assert_int_equal(bytes_of(CATEGORY_OPTIMIZER_STATE), 110 * MIB);
    }
}

static void without_a_pass_a_frameless_block_beside_weights_is_unknown(void **state)
{
    size_t frameless = make_older(300 * MIB, 1);

    (void)state;
    make_older_at(500 * MIB, SETUP);
    make_older_at(8000, FORWARD);
    attribute_late();
    assert_category(frameless, CATEGORY_UNKNOWN);
    assert_int_equal(bytes_of(CATEGORY_PARAMETERS), 500 * MIB);
}

static void leave_graph(const char *forward)
{
    for (int layer = 0; layer < 20; layer++)
        make(5000, forward);
}

static void a_dump_may_be_taken_before_the_first_backward_pass(void **state)
{
    size_t weights_and_state = make_older(3 * MIB, 3);

    (void)state;
    leave_graph(FORWARD);
    size_t for_loss = make(9000, LOSS);
    attribute_late();
    assert_int_equal(VEC_LAST(&trace->description.passes)->purpose, PURPOSE_TRAINING);
    assert_category(weights_and_state, CATEGORY_UNKNOWN);
    assert_category(for_loss, CATEGORY_ACTIVATIONS);
}

static enum purpose purpose_after_training(const char *forward, int passes)
{
    restart();
    train(FORWARD);
    while (passes--) {
        drop(make(300, LOAD), LOAD);
        leave_graph(forward);
    }
    attribute_late();
    return VEC_LAST(&trace->description.passes)->purpose;
}

static void a_graph_that_is_left_is_for_training_only_where_training_would_leave_it(void **state)
{
    (void)state;
    assert_int_equal(purpose_after_training(FORWARD, 1), PURPOSE_TRAINING);
    assert_int_equal(purpose_after_training(FORWARD, 3), PURPOSE_EVALUATION);
    assert_int_equal(purpose_after_training(MODEL MAIN(30), 1), PURPOSE_EVALUATION);
}

#define GENERATE LIB "transformers/generation/utils.py:1:generate " MAIN(30)

static void a_jobs_own_cache_is_kept_by_each_layer(void **state)
{
    size_t keys = make(9000, "/job/cache.py:1:update " MODEL GENERATE);

    (void)state;
    make(9000, "/job/cache.py:1:update " MODEL GENERATE);
    size_t logits = make(9000, MODEL GENERATE);
    attribute();
    assert_category(keys, CATEGORY_KV_CACHE);
    assert_category(logits, CATEGORY_ACTIVATIONS);
}

static void a_static_cache_may_be_among_the_older_blocks(void **state)
{
    size_t weights_or_cache = make_older(3 * MIB, 8);

    (void)state;
    make(9000, MODEL GENERATE);
    attribute_late();
    assert_category(weights_or_cache, CATEGORY_UNKNOWN);
}

#define LAYER(line) LIB "torch/nn/modules/conv.py:1:forward " CALL MAIN(line)

static void layers_that_a_script_calls_make_one_pass(void **state)
{
    size_t between = 0;

    (void)state;
    for (int step = 0; step < 2; step++) {
        size_t first = make(900, LAYER(40));
        between = make(900, LIB "torch/nn/functional.py:1:relu " MAIN(41));
        drop(first, MAIN(41));
        make(900, LAYER(42));
    }
    attribute();
    assert_int_equal(trace->digest.steps.count, 2);
    assert_category(between, CATEGORY_ACTIVATIONS);
}

static void inputs_come_and_go(void **state)
{
    make(1000, SETUP);
    size_t kept = make(9000, MAIN(11));

    (void)state;
    train(FORWARD);
    attribute();
    assert_category(kept, CATEGORY_UNKNOWN);
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_DOUBTFUL_INPUTS);
}

static void training_without_parameters_shows_none(void **state)
{
    make(8, SETUP);
    size_t flat = make(9000, MAIN(11));

    (void)state;
    differentiate(FORWARD);
    attribute();
    assert_rule(flat, "doubtful_input");
    assert_false(known(trace->digest.category_peak_bytes[CATEGORY_PARAMETERS]));
}

static void the_only_batch_may_stay_but_is_not_certain(void **state)
{
    make(1000, SETUP);
    size_t kept = make(9000, MAIN(11));

    (void)state;
    differentiate(FORWARD);
    attribute();
    assert_category(kept, CATEGORY_INPUTS);
    assert_int_equal(trace->digest.caveats.items[0].kind, CAVEAT_RESIDENT_DATA);
}

static void gradients_are_at_most_twice_the_weights(void **state)
{
    make(1000, SETUP);
    make(5000, FORWARD);
    size_t root = begin_backward(), gradient = make(1000, AUTOGRAD);
    size_t bucket = make(9000, "/job/trainer.py:1:hook");

    (void)state;
    end_backward(root);
    attribute();
    assert_category(gradient, CATEGORY_GRADIENTS);
    assert_rule(bucket, "doubtful_gradient");
}

static void write_random_trace(uint64_t seed)
{
    static const char *const stacks[] = {
        FORWARD,
        SETUP,
        LOAD,
        STEP,
        MAKE_ROOT IN_BACKWARD MAIN(22),
        AUTOGRAD,
        LIB "torch/utils/checkpoint.py:1:recompute_fn",
        MEGATRON_BUFFER(5),
        LAYER(40),
    };
    static const int64_t sizes[] = {4, 4, 1000, 2000, 3000, MIB, 32 * MIB};
    bool has_stacks = seed % 3;
    const char *stack = AUTOGRAD;

    for (uint64_t left = random_below(&seed, 300); left > 0; left--) {
        size_t id = random_below(&seed, trace->blocks.count + 1);
        int64_t bytes = sizes[random_below(&seed, COUNT_OF(sizes))];
        if (has_stacks && !random_below(&seed, 4))
            stack = stacks[random_below(&seed, COUNT_OF(stacks))];
        if (!random_below(&seed, 60))
            append(ACTION_OOM, 0, bytes, stack);
        else if (id == trace->blocks.count)
            append(ACTION_FREE_COMPLETED, id, bytes, stack); /* of an older block */
        else if (trace->blocks.items[id].free_event == EVENT_NEVER)
            drop(id, stack);
        else
            make(bytes, stack);
    }
}

static void any_trace_gets_ordered_spans_and_steps(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 1500; seed++) {
        int64_t next = 0;
        restart();
        write_random_trace(seed);
        trace_finish(trace);
        trace->digest.history = seed % 2 ? HISTORY_WHOLE : HISTORY_PARTIAL;
        describe_all(NULL);
        VEC_EACH (const struct span, span, &trace->spans) {
            assert_int_equal(span->first_event, next);
            next = span->last_event + 1;
            assert_in_range(span->last_event, span->first_event, trace->event_count - 1);
        }
        next = 0;
        VEC_EACH (const struct step, step, &trace->digest.steps) {
            assert_in_range(step->first_event, next, step->last_event);
            next = step->last_event + 1;
        }
        VEC_EACH (const struct block, block, &trace->blocks)
            assert_true(known(trace->digest.category_peak_bytes[block->category]));
    }
}

#define trace_test(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        trace_test(an_ordinary_step_has_every_kind_of_block),
        trace_test(windows_paths_and_source_builds_are_recognised),
        trace_test(accumulated_passes_make_one_step),
        trace_test(an_evaluation_after_training_is_no_step),
        trace_test(a_loss_inside_a_closure_is_not_the_optimizers),
        trace_test(a_hook_may_consume_gradients_and_keep_state),
        trace_test(without_free_stacks_consumed_gradients_are_null),
        trace_test(a_model_may_differentiate_inside_its_forward_pass),
        trace_test(what_a_fatal_oom_unwinds_was_activations),
        trace_test(a_backward_pass_cut_short_leaves_temporaries),
        trace_test(fsdp_gathers_parameters_through_communication_buffers),
        trace_test(a_cache_that_is_trained_through_is_activations),
        trace_test(what_piles_up_is_unknown_and_says_so),
        trace_test(foreign_stacks_prove_nothing),
        trace_test(a_place_is_the_models_line_or_else_the_phase),
        trace_test(the_first_user_rule_to_match_any_frame_wins),
        trace_test(megatron_without_its_optimizer_has_flat_gradients_only),
        trace_test(flat_weights_come_before_gradients_of_their_size),
        trace_test(only_the_first_of_accumulated_passes_makes_gradients),
        trace_test(older_weights_are_told_from_their_state),
        trace_test(the_masters_of_a_single_rank_are_not_the_weights),
        trace_test(older_flat_gradients_may_have_16_bits),
        trace_test(vllm_has_weights_and_a_cache),
        trace_test(the_caches_of_current_servers_are_known),
        trace_test(a_library_in_a_checkout_is_known_as_when_installed),
        trace_test(a_users_folder_may_have_a_librarys_name),
        trace_test(an_older_cache_has_a_size_unlike_the_weights),
        trace_test(moving_a_model_moves_its_gradients_and_buffers),
        trace_test(workspaces_may_be_rocms_and_be_freed_at_the_end),
        trace_test(the_first_product_makes_a_workspace_in_a_pass_that_never_ends),
        trace_test(older_blocks_beside_one_pass_and_its_loss_are_unknown),
        trace_test(a_snapshots_settings_may_show_rocm),
        trace_test(older_workspaces_share_a_stack_without_any_pass),
        trace_test(older_activations_of_a_workspaces_size_are_no_pair),
        trace_test(autograd_has_a_workspace_in_a_trace_of_one_optimizer_step),
        trace_test(an_older_copy_that_python_made_is_no_gradient),
        trace_test(a_function_that_a_gradient_applies_is_not_recomputed),
        trace_test(older_state_that_a_step_replaces_is_no_scratch),
        trace_test(older_state_that_an_update_replaces_is_state),
        trace_test(muon_leaves_a_second_moment_to_some_weights_only),
        trace_test(without_a_pass_a_frameless_block_beside_weights_is_unknown),
        trace_test(a_dump_may_be_taken_before_the_first_backward_pass),
        trace_test(a_graph_that_is_left_is_for_training_only_where_training_would_leave_it),
        trace_test(a_static_cache_may_be_among_the_older_blocks),
        trace_test(an_older_cache_may_be_one_block),
        trace_test(a_jobs_own_cache_is_kept_by_each_layer),
        trace_test(layers_that_a_script_calls_make_one_pass),
        trace_test(inputs_come_and_go),
        trace_test(training_without_parameters_shows_none),
        trace_test(the_only_batch_may_stay_but_is_not_certain),
        trace_test(gradients_are_at_most_twice_the_weights),
        trace_test(any_trace_gets_ordered_spans_and_steps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
