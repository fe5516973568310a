#include "analysis/stacks/frames.h"

#include <string.h>

struct known_frame {
    const char *file;     /* the start of its short file; "" for any */
    const char *function; /* its whole name; NULL for any */
    uint32_t traits;
};

static const struct known_frame python_frames[] = {
    {"", "<module>", TRAIT_MAIN_ROOT},
    {"", "_run_module_as_main", TRAIT_MAIN_ROOT},
    {"", "_bootstrap", TRAIT_THREAD_ROOT},
    {"torch/autograd/function.py", "apply", TRAIT_AUTOGRAD_ROOT},
    {"torch/utils/checkpoint.py", "unpack_hook", TRAIT_AUTOGRAD_ROOT},

    {"torch/nn/modules/module.py", "_call_impl", TRAIT_MODULE_CALL},
    {"torch/nn/modules/module.py", "_wrapped_call_impl", TRAIT_MODULE_CALL},
    {"torch/_dynamo/eval_frame.py", "compile_wrapper", TRAIT_MODULE_CALL},
    {"", "forward", TRAIT_MODULE_CALL},
    {"torch/nn/modules/loss.py", "forward", TRAIT_LOSS},
    {"torch/nn/parallel/parallel_apply.py", "_worker", TRAIT_REPLICA_THREAD | TRAIT_MODULE_CALL},

    {"torch/autograd/__init__.py", "backward", TRAIT_BACKWARD_CALL},
    {"torch/autograd/__init__.py", "grad", TRAIT_BACKWARD_CALL | TRAIT_GRAD_CALL},
    {"torch/autograd/__init__.py", "_make_grads", TRAIT_ROOT_GRADIENT},
    {"torch/_functorch/", "backward", TRAIT_COMPILED_BACKWARD},
    {"torch/utils/checkpoint.py", "recompute_fn", TRAIT_RECOMPUTE},
    {"torch/utils/checkpoint.py", "backward", TRAIT_RECOMPUTE},

    {"torch/optim/", NULL, TRAIT_OPTIMIZER},
    {"torch/optim/", "step", TRAIT_STEP},
    {"torch/optim/optimizer.py", "wrapper", TRAIT_STEP},
    {"torch/optim/adam", "adam", TRAIT_UPDATE_FORMULA},
    {"torch/optim/adam", "adamw", TRAIT_UPDATE_FORMULA},
    {"deepspeed/runtime/engine.py", "_configure_optimizer", TRAIT_OPTIMIZER},
    {"deepspeed/runtime/engine.py", "_take_model_step", TRAIT_OPTIMIZER | TRAIT_STEP},

    {"torch/nn/modules/module.py", "_apply", TRAIT_MOVES_WEIGHTS},
    {"torch/nn/modules/rnn.py", "flatten_parameters", TRAIT_MOVES_WEIGHTS},
    {"torch/nn/parameter.py", "materialize", TRAIT_MOVES_WEIGHTS},
    {"torch/nn/parameter.py", "__deepcopy__", TRAIT_MOVES_WEIGHTS},
    {"accelerate/utils/modeling.py", "set_module_tensor_to_device", TRAIT_MOVES_WEIGHTS},
    {"torch/nn/", "__init__", TRAIT_BUILDS_MODEL},
    {"torch/nn/modules/module.py", "load_state_dict", TRAIT_BUILDS_MODEL},
    {"torch/_tensor.py", "__deepcopy__", TRAIT_BUILDS_MODEL},
    {"torch/serialization.py", "load", TRAIT_BUILDS_MODEL},
    {"torch/jit/_serialization.py", "load", TRAIT_BUILDS_MODEL},
    {"torch/distributed/fsdp/", NULL, TRAIT_BUILDS_MODEL},
    {"torch/distributed/_composable/fsdp/", NULL, TRAIT_BUILDS_MODEL},
    {"torch/distributed/tensor/parallel/api.py", "parallelize_module", TRAIT_BUILDS_MODEL},
    {"torchvision/models/", "__init__", TRAIT_BUILDS_MODEL},
    {"timm/models/", "__init__", TRAIT_BUILDS_MODEL},
    {"transformers/models/", "__init__", TRAIT_BUILDS_MODEL},
    {"transformers/core_model_loading.py", NULL, TRAIT_BUILDS_MODEL},
    {"peft/", "inject_adapter", TRAIT_BUILDS_MODEL},
    {"peft/", "cast_adapter_dtype", TRAIT_BUILDS_MODEL},
    {"peft/", "prepare_model_for_kbit_training", TRAIT_BUILDS_MODEL},
    {"safetensors/", "load_file", TRAIT_BUILDS_MODEL},
    {"", "from_pretrained", TRAIT_BUILDS_MODEL},

    {"torch/nn/parallel/replicate.py", "replicate", TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "alloc_storage", TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "init_all_gather_outputs", TRAIT_GATHERS_WEIGHTS},
    {"torch/distributed/", "_alloc_padded_unsharded_flat_param", TRAIT_GATHERS_WEIGHTS},
    {"torch/nn/parallel/distributed.py", NULL, TRAIT_DDP},
    {"torch/nn/parallel/distributed.py", "_ddp_init_helper", TRAIT_BUCKETS},
    {"torch/nn/parallel/distributed.py", "_pre_forward", TRAIT_BUCKETS},
    {"torch/distributed/", "foreach_all_gather", TRAIT_COLLECTIVE},
    {"torch/distributed/", "foreach_reduce", TRAIT_COLLECTIVE},
    {"torch/distributed/", "_reduce_grad", TRAIT_COLLECTIVE},

    {"transformers/cache_utils.py", NULL, TRAIT_KV_CACHE},
    {"vllm/", "_allocate_kv_cache", TRAIT_KV_CACHE},
    {"vllm/", "_allocate_kv_cache_tensors", TRAIT_KV_CACHE},
    {"torch/_inductor/", "clear_cublass_cache", TRAIT_DROPS_WORKSPACES},
};

/* Here `function` is any part of the name, which comes with its signature. */
static const struct known_frame native_frames[] = {
    {"", "autograd::Engine::thread_", TRAIT_ENGINE},
    {"", "setWorkspaceForHandle", TRAIT_WORKSPACE},
    {"", "getCurrentCUDABlasHandle", TRAIT_WORKSPACE},
    {"", "getCUDABlasLtWorkspace", TRAIT_WORKSPACE},
    {"", "Reducer::initialize_buckets", TRAIT_BUCKETS},
};

bool frame_is_python(const struct frame *frame)
{
    return ends_with(frame->file, ".py") ||
           (frame->file[0] == '<' && frame->line > 0 && !strstr(frame->function, "::"));
}

static uint32_t traits_of_frame(const struct frame *frame, struct text *scratch)
{
    uint32_t traits = 0;

    if (!frame_is_python(frame)) {
        for (size_t i = 0; i < COUNT_OF(native_frames); i++)
            if (strstr(frame->function, native_frames[i].function))
                traits |= native_frames[i].traits;
        return traits | TRAIT_NATIVE;
    }
    const char *file = source_path_short(source_path_clean(frame->file, scratch));
    if (starts_with(file, "torch/optim/swa_utils.py"))
        return TRAIT_PYTHON;
    for (size_t i = 0; i < COUNT_OF(python_frames); i++) {
        const struct known_frame *row = &python_frames[i];
        if ((!row->function || same_string(frame->function, row->function)) &&
            starts_with(file, row->file))
            traits |= row->traits;
    }
    return traits | TRAIT_PYTHON;
}

struct classifier {
    const struct stacks *stacks;
    uint32_t *traits;    /* by frame */
    bool *calls_closure; /* by frame: the line at which a step calls the user's closure */
    uint32_t pass_roots; /* the kinds of root under which passes were seen to run */
};

enum { PASS_TRAITS = TRAIT_MODULE_CALL | TRAIT_BACKWARD_CALL, NOWHERE = STACK_MAX_DEPTH + 1 };

/* The position of the innermost frame with one of the traits. */
static size_t innermost(const struct classifier *classifier, struct stack stack, uint32_t traits)
{
    for (size_t i = 0; i < stack.depth; i++)
        if (classifier->traits[stack.frames[i]] & traits)
            return i;
    return NOWHERE;
}

static uint32_t root_traits(const struct classifier *classifier, struct stack stack)
{
    for (size_t i = stack.depth; i-- > 0;)
        if (classifier->traits[stack.frames[i]] & TRAIT_PYTHON)
            return classifier->traits[stack.frames[i]];
    return 0;
}

/* A pass that runs inside a step shows which line calls the closure. The loss is computed under
 * that line too, and would otherwise pass for the optimizer's work. */
static void note_closure(struct classifier *classifier, struct stack stack)
{
    size_t pass = innermost(classifier, stack, PASS_TRAITS);
    size_t step = innermost(classifier, stack, TRAIT_STEP);

    if (step == NOWHERE || step < pass)
        return;
    for (size_t i = step; i > pass; i--) {
        if (same_string(stacks_frame(classifier->stacks, stack.frames[i])->function, "step")) {
            classifier->calls_closure[stack.frames[i]] = true;
            return;
        }
    }
}

static enum thread thread_of(const struct classifier *classifier, uint32_t traits, uint32_t root)
{
    if (!(traits & TRAIT_PYTHON) || (traits & TRAIT_ENGINE) || (root & TRAIT_AUTOGRAD_ROOT))
        return THREAD_AUTOGRAD;
    if (root & TRAIT_THREAD_ROOT)
        return classifier->pass_roots & TRAIT_MAIN_ROOT ? THREAD_SIDE : THREAD_MAIN;
    /* Deep mixed stacks are cut short, so only a Python one proves anything by its root. */
    if ((root & TRAIT_MAIN_ROOT) || (traits & TRAIT_NATIVE) || !classifier->pass_roots)
        return THREAD_MAIN;
    return THREAD_AUTOGRAD;
}

/* A hash of what called the outermost module; 0 if that module is only a loss function. */
static uint32_t caller_of(const struct classifier *classifier, struct stack stack)
{
    uint32_t hash = 1;
    size_t i = stack.depth;

    for (; i > 0 && !(classifier->traits[stack.frames[i - 1]] & TRAIT_MODULE_CALL); i--)
        if (classifier->traits[stack.frames[i - 1]] & TRAIT_PYTHON)
            hash = (hash ^ stack.frames[i - 1]) * 16777619U;
    while (i-- > 0)
        if (same_string(stacks_frame(classifier->stacks, stack.frames[i])->function, "forward"))
            return classifier->traits[stack.frames[i]] & TRAIT_LOSS ? 0 : hash | 1;
    return hash | 1;
}

static enum phase phase_in_backward(const struct classifier *classifier, struct stack stack,
                                    uint32_t traits)
{
    size_t inner = innermost(classifier, stack, TRAIT_BACKWARD_CALL | TRAIT_COMPILED_BACKWARD);
    size_t again = innermost(classifier, stack, TRAIT_RECOMPUTE | TRAIT_MODULE_CALL);

    if ((traits & TRAIT_COMPILED_BACKWARD) && !(traits & TRAIT_RECOMPUTE))
        return PHASE_BACKWARD;
    if (innermost(classifier, stack, TRAIT_ENGINE) < again)
        return PHASE_BACKWARD;
    return again < inner ? PHASE_RECOMPUTE : PHASE_BACKWARD;
}

static struct stack_facts facts_of(const struct classifier *classifier, struct stack stack,
                                   uint32_t traits)
{
    uint32_t root = root_traits(classifier, stack);
    uint32_t caller = traits & TRAIT_MODULE_CALL ? caller_of(classifier, stack) : 0;
    struct stack_facts facts = {traits, 0, PHASE_BETWEEN, thread_of(classifier, traits, root)};

    for (size_t i = 0; (traits & TRAIT_OPTIMIZER) && i < stack.depth; i++)
        if (classifier->calls_closure[stack.frames[i]])
            facts.traits &= ~(uint32_t)(TRAIT_OPTIMIZER | TRAIT_STEP);
    /* A model that differentiates inside itself, as force fields do, is still in its forward. */
    bool is_inside_model = (traits & TRAIT_GRAD_CALL) && !(traits & TRAIT_RECOMPUTE) &&
                           (root & classifier->pass_roots) && (traits & TRAIT_MODULE_CALL);
    if (!is_inside_model &&
        (facts.thread == THREAD_AUTOGRAD || (traits & (TRAIT_BACKWARD_CALL | TRAIT_RECOMPUTE)))) {
        facts.phase = phase_in_backward(classifier, stack, traits);
        if (facts.thread == THREAD_AUTOGRAD && root &&
            !(root & (TRAIT_AUTOGRAD_ROOT | TRAIT_MAIN_ROOT)))
            facts.traits |= TRAIT_HOOK;
    } else if (facts.traits & TRAIT_STEP) {
        facts.phase = PHASE_OPTIMIZER;
    } else if ((traits & TRAIT_REPLICA_THREAD) || caller) {
        facts.phase = PHASE_FORWARD;
        facts.caller = traits & TRAIT_REPLICA_THREAD ? 0 : caller;
    } else if (traits & (TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL)) {
        facts.phase = PHASE_SETUP;
    }
    return facts;
}

struct stack_facts *frames_classify(const struct stacks *stacks)
{
    size_t frame_count = stacks_frame_count(stacks), count = stacks_count(stacks);
    struct stack_facts *facts = xcalloc(count + 1, sizeof *facts);
    struct classifier classifier = {stacks, xcalloc(frame_count + 1, sizeof(uint32_t)),
                                    xcalloc(frame_count + 1, sizeof(bool)), 0};
    struct text scratch = {0};

    for (uint32_t frame = 0; frame < frame_count; frame++)
        classifier.traits[frame] = traits_of_frame(stacks_frame(stacks, frame), &scratch);
    for (uint32_t number = 0; number < count; number++) {
        struct stack stack = stacks_get(stacks, number);
        for (size_t i = 0; i < stack.depth; i++)
            facts[number].traits |= classifier.traits[stack.frames[i]];
        if (facts[number].traits & PASS_TRAITS) {
            classifier.pass_roots |=
                root_traits(&classifier, stack) & (TRAIT_MAIN_ROOT | TRAIT_THREAD_ROOT);
            note_closure(&classifier, stack);
        }
    }
    for (uint32_t number = 0; number < count; number++)
        facts[number] = facts_of(&classifier, stacks_get(stacks, number), facts[number].traits);
    text_release(&scratch);
    free(classifier.traits);
    free(classifier.calls_closure);
    return facts;
}
