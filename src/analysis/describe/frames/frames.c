#include "analysis/describe/frames/frames.h"

#include <string.h>

#include "analysis/describe/frames/known_frames.h"
#include "base/hash.h"

struct classifier {
    const struct stacks *stacks;
    struct frame_facts *frames;
    bool *calls_closure; /* by frame: the line at which a step calls the user's closure */
    uint32_t pass_roots; /* the kinds of root under which passes were seen to run */
};

enum { PASS_TRAITS = TRAIT_MODULE_CALL | TRAIT_BACKWARD_CALL, NOWHERE = STACK_MAX_DEPTH + 1 };

/* The position of the innermost frame with one of the traits. */
static size_t innermost(const struct classifier *classifier, struct stack stack, uint32_t traits)
{
    for (size_t i = 0; i < stack.depth; i++)
        if (classifier->frames[stack.frames[i]].traits & traits)
            return i;
    return NOWHERE;
}

static uint32_t root_traits(const struct classifier *classifier, struct stack stack)
{
    for (size_t i = stack.depth; i-- > 0;)
        if (classifier->frames[stack.frames[i]].traits & TRAIT_PYTHON)
            return classifier->frames[stack.frames[i]].traits;
    return 0;
}

/* In optimizer.step(closure), a pass inside the step shows which line of `step` calls the closure.
 * The loss is computed under that line too, and must not be taken for the optimizer's work. */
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
    /* A stack without the main thread's root is autograd's, unless it has C++ frames: PyTorch cuts
     * such deep stacks short, and the root may be lost. */
    if ((root & TRAIT_MAIN_ROOT) || (traits & TRAIT_NATIVE) || !classifier->pass_roots)
        return THREAD_MAIN;
    return THREAD_AUTOGRAD;
}

/* A hash of what called the outermost module; 0 if that module is only a loss function. */
static uint32_t caller_of(const struct classifier *classifier, struct stack stack)
{
    uint32_t hash = 1;
    size_t i = stack.depth;

    for (; i > 0 && !(classifier->frames[stack.frames[i - 1]].traits & TRAIT_MODULE_CALL); i--)
        if (classifier->frames[stack.frames[i - 1]].traits & TRAIT_PYTHON)
            hash = (hash ^ stack.frames[i - 1]) * 16777619U;
    while (i-- > 0)
        if (same_string(stacks_frame(classifier->stacks, stack.frames[i])->function, "forward"))
            return classifier->frames[stack.frames[i]].traits & TRAIT_LOSS ? 0 : hash | 1;
    return hash | 1;
}

/* Whether the one module in the stack is one of PyTorch's layers. */
static bool is_lone_layer(const struct classifier *classifier, struct stack stack)
{
    size_t modules = 0, layers = 0;

    for (size_t i = 0; i < stack.depth; i++)
        if (same_string(stacks_frame(classifier->stacks, stack.frames[i])->function, "forward")) {
            modules++;
            layers += (classifier->frames[stack.frames[i]].traits & TRAIT_LAYER) != 0;
        }
    return modules == 1 && layers == 1;
}

/* In a backward stack, the innermost frame that runs a model's code again. The `forward` of an
 * autograd Function is no such frame: the gradients of DataParallel and of collectives call one. */
static size_t innermost_rerun(const struct classifier *classifier, struct stack stack)
{
    size_t found = NOWHERE;

    for (size_t i = 0; i < stack.depth; i++) {
        uint32_t traits = classifier->frames[stack.frames[i]].traits;
        if (!(traits & TRAIT_PYTHON))
            continue;
        if (traits & TRAIT_RECOMPUTE)
            return found == NOWHERE ? i : found;
        if (found != NOWHERE && !(traits & TRAIT_AUTOGRAD_ROOT))
            break;
        found = traits & TRAIT_MODULE_CALL ? i : NOWHERE;
    }
    return found;
}

static enum phase phase_in_backward(const struct classifier *classifier, struct stack stack,
                                    uint32_t traits)
{
    size_t inner = innermost(classifier, stack, TRAIT_BACKWARD_CALL | TRAIT_COMPILED_BACKWARD);
    size_t again = innermost_rerun(classifier, stack);

    if ((traits & TRAIT_COMPILED_BACKWARD) && !(traits & TRAIT_RECOMPUTE))
        return PHASE_BACKWARD;
    if (innermost(classifier, stack, TRAIT_ENGINE) < again)
        return PHASE_BACKWARD;
    return again < inner ? PHASE_RECOMPUTE : PHASE_BACKWARD;
}

/* The innermost function that makes buffers counts, unless a pass or step runs inside it. */
static void find_buffers(const struct classifier *classifier, struct stack stack,
                         struct stack_facts *facts)
{
    size_t direct = innermost(classifier, stack, TRAIT_PYTHON);
    size_t pass = innermost(classifier, stack, PASS_TRAITS | TRAIT_STEP);

    facts->innermost = direct == NOWHERE ? 0 : stack.frames[direct];
    for (size_t i = 0; i < stack.depth; i++) {
        const struct frame_facts *frame = &classifier->frames[stack.frames[i]];
        facts->is_compiled |= frame->sort == SORT_COMPILED;
        facts->keeps = frame->keeps > facts->keeps ? frame->keeps : facts->keeps;
        if (frame->buffers && !facts->buffers && i <= pass &&
            (frame->buffers->fit != MADE_DIRECTLY || i == direct)) {
            facts->buffers = frame->buffers;
            facts->buffer_line = stacks_frame(classifier->stacks, stack.frames[i])->line;
        }
    }
}

static struct stack_facts facts_of(const struct classifier *classifier, struct stack stack,
                                   uint32_t traits)
{
    uint32_t root = root_traits(classifier, stack);
    uint32_t caller = traits & TRAIT_MODULE_CALL ? caller_of(classifier, stack) : 0;
    struct stack_facts facts = {traits, .phase = PHASE_BETWEEN,
                                thread_of(classifier, traits, root)};

    find_buffers(classifier, stack, &facts);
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
        facts.is_lone_layer = is_lone_layer(classifier, stack);
    } else if (traits & (TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL)) {
        facts.phase = PHASE_SETUP;
    }
    return facts;
}

/* The main script is the outermost `<module>` frame that is not in an installed package. */
static const char *find_script_folder(const struct stacks *stacks, struct arena *arena)
{
    struct text scratch = {0};
    const char *folder = "";

    for (uint32_t number = 0; number < stacks_count(stacks) && !*folder; number++) {
        struct stack stack = stacks_get(stacks, number);
        for (size_t i = stack.depth; i-- > 0 && !*folder;) {
            const struct frame *frame = stacks_frame(stacks, stack.frames[i]);
            if (!same_string(frame->function, "<module>"))
                continue;
            const char *file = source_path_short(source_path_clean(frame->file, &scratch));
            if (file == scratch.bytes && !source_path_is_runtime(file) &&
                path_base(file) > file + 1)
                folder = arena_strndup(arena, file, (size_t)(path_base(file) - file));
        }
    }
    text_release(&scratch);
    return folder;
}

/* One known frame shows where a library is checked out, and then all the files in that folder are
 * treated as if installed. The folder of the job's own script is never a library's. */
static void match_frames(const struct stacks *stacks, struct arena *arena, struct code *code)
{
    struct map checkouts = {0}; /* the hashes of their folders */
    struct text scratch = {0};

    for (uint32_t number = 0; number < stacks_frame_count(stacks); number++) {
        const struct frame *frame = stacks_frame(stacks, number);
        const char *path = arena_strdup(arena, source_path_clean(frame->file, &scratch));
        size_t length =
            source_path_short(path) == path ? known_frames_find_package(path, frame->function) : 0;
        if (length &&
            (strlen(code->script_folder) != length || !starts_with(path, code->script_folder)))
            map_at(&checkouts, hash_bytes(0, path, length), 0);
        code->frames[number].path = path;
    }
    for (uint32_t number = 0; number < stacks_frame_count(stacks); number++) {
        struct frame_facts *facts = &code->frames[number];
        const char *path = facts->path, *file = source_path_short(path);
        bool is_library = file != path;
        for (const char *name = path, *slash; !is_library && (slash = strchr(name, '/'));
             name = slash + 1)
            if ((is_library =
                     map_find(&checkouts, hash_bytes(0, path, (size_t)(slash + 1 - path)))))
                file = name;
        *facts = known_frames_match(stacks_frame(stacks, number), file);
        facts->path = path;
        facts->file = file;
        facts->is_library = is_library;
        code->uses |= facts->uses;
    }
    text_release(&scratch);
    map_release(&checkouts);
}

void code_classify(const struct stacks *stacks, struct arena *arena, struct code *out)
{
    size_t frame_count = stacks_frame_count(stacks), count = stacks_count(stacks);
    struct stack_facts *facts = xcalloc(count + 1, sizeof *facts);
    struct classifier classifier = {stacks, xcalloc(frame_count + 1, sizeof(struct frame_facts)),
                                    xcalloc(frame_count + 1, sizeof(bool)), 0};

    *out =
        (struct code){classifier.frames, facts, .script_folder = find_script_folder(stacks, arena)};
    match_frames(stacks, arena, out);
    for (uint32_t number = 0; number < count; number++) {
        struct stack stack = stacks_get(stacks, number);
        for (size_t i = 0; i < stack.depth; i++)
            facts[number].traits |= classifier.frames[stack.frames[i]].traits;
        if (facts[number].traits & PASS_TRAITS) {
            classifier.pass_roots |=
                root_traits(&classifier, stack) & (TRAIT_MAIN_ROOT | TRAIT_THREAD_ROOT);
            note_closure(&classifier, stack);
        }
    }
    for (uint32_t number = 0; number < count; number++) {
        facts[number] = facts_of(&classifier, stacks_get(stacks, number), facts[number].traits);
        out->traits |= facts[number].traits;
        out->keeps = facts[number].keeps > out->keeps ? facts[number].keeps : out->keeps;
    }
    free(classifier.calls_closure);
}

void code_release(struct code *code)
{
    free(code->frames);
    free(code->stacks);
}
