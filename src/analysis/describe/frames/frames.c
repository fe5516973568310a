#include "analysis/describe/frames/frames.h"

#include <string.h>

#include "analysis/describe/frames/known_frames.h"
#include "base/hash.h"

enum { PASS_TRAITS = TRAIT_MODULE_CALL | TRAIT_BACKWARD_CALL, NOWHERE = STACK_MAX_DEPTH + 1 };

/* The position of the innermost frame with one of the traits. */
static size_t innermost(const struct frame_facts *frames, struct stack stack, uint32_t traits)
{
    for (size_t i = 0; i < stack.depth; i++)
        if (frames[stack.frames[i]].traits & traits)
            return i;
    return NOWHERE;
}

/* What the frames say whatever the process's other stacks are. */
static struct stack_facts sum_frames(const struct frame_facts *frames, struct stack stack)
{
    struct stack_facts facts = {.phase = PHASE_BETWEEN};

    for (size_t i = 0; i < stack.depth; i++) {
        const struct frame_facts *frame = &frames[stack.frames[i]];
        bool is_innermost = !(facts.traits & TRAIT_PYTHON);
        /* The innermost function that makes buffers counts, unless a pass or step runs in it. */
        if (frame->buffers && !facts.buffer_maker && !(facts.traits & (PASS_TRAITS | TRAIT_STEP)) &&
            (is_innermost || frame->buffers->fit != MADE_DIRECTLY))
            facts.buffer_maker = frame;
        facts.innermost = is_innermost ? stack.frames[i] : facts.innermost;
        facts.root = frame->traits & TRAIT_PYTHON ? frame->traits : facts.root;
        if (frame->sort == SORT_COMPILED || (frame->sort == SORT_DYNAMO && facts.compiled_depth))
            facts.compiled_depth = i + 1;
        facts.traits |= frame->traits;
    }
    return facts;
}

/* In optimizer.step(closure), a pass inside the step shows which line of `step` calls the closure.
 * The loss is computed under that line too, and must not be taken for the optimizer's work. */
static void note_closure(struct frame_facts *frames, struct stack stack)
{
    size_t pass = innermost(frames, stack, PASS_TRAITS);

    for (size_t i = innermost(frames, stack, TRAIT_STEP); i != NOWHERE && i > pass; i--)
        if (same_string(frames[stack.frames[i]].frame->function, "step")) {
            frames[stack.frames[i]].calls_closure = true;
            return;
        }
}

static enum thread thread_of(uint32_t traits, uint32_t root, uint32_t pass_roots)
{
    if (!(traits & TRAIT_PYTHON) || (traits & TRAIT_ENGINE) || (root & TRAIT_AUTOGRAD_ROOT))
        return THREAD_AUTOGRAD;
    if (root & TRAIT_THREAD_ROOT)
        return pass_roots & TRAIT_MAIN_ROOT ? THREAD_SIDE : THREAD_MAIN;
    /* A stack without the main thread's root is autograd's, unless it has C++ frames: PyTorch cuts
     * such deep stacks short, and the root may be lost. */
    if ((root & TRAIT_MAIN_ROOT) || (traits & TRAIT_NATIVE) || !pass_roots)
        return THREAD_MAIN;
    return THREAD_AUTOGRAD;
}

/* A stack that calls a module is a forward pass's, unless that module is only a loss function. */
static void find_forward(const struct frame_facts *frames, struct stack stack,
                         struct stack_facts *facts)
{
    uint32_t caller = 1, modules = 0, outermost = 0; /* the traits of that module's `forward` */
    size_t i = stack.depth;

    for (; i > 0 && !(frames[stack.frames[i - 1]].traits & TRAIT_MODULE_CALL); i--)
        if (frames[stack.frames[i - 1]].traits & TRAIT_PYTHON)
            caller = (caller ^ stack.frames[i - 1]) * 16777619U;
    while (modules < 2 && i-- > 0)
        if (same_string(frames[stack.frames[i]].frame->function, "forward") && !modules++)
            outermost = frames[stack.frames[i]].traits;
    if ((outermost & TRAIT_LOSS) && !(facts->traits & TRAIT_REPLICA_THREAD))
        return;
    facts->phase = PHASE_FORWARD;
    facts->caller = facts->traits & TRAIT_REPLICA_THREAD ? 0 : caller | 1;
    facts->is_lone_layer = modules == 1 && (outermost & TRAIT_LAYER);
}

/* In a backward stack, the innermost frame that runs a model's code again. The `forward` of an
 * autograd Function is no such frame: the gradients of DataParallel and of collectives call one. */
static size_t innermost_rerun(const struct frame_facts *frames, struct stack stack)
{
    size_t found = NOWHERE;

    for (size_t i = 0; i < stack.depth; i++) {
        uint32_t traits = frames[stack.frames[i]].traits;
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

static enum phase phase_in_backward(const struct frame_facts *frames, struct stack stack,
                                    uint32_t traits)
{
    uint32_t backward = TRAIT_BACKWARD_CALL | TRAIT_COMPILED_BACKWARD | TRAIT_ENGINE;

    if ((traits & TRAIT_COMPILED_BACKWARD) && !(traits & TRAIT_RECOMPUTE))
        return PHASE_BACKWARD;
    return innermost_rerun(frames, stack) < innermost(frames, stack, backward) ? PHASE_RECOMPUTE
                                                                               : PHASE_BACKWARD;
}

/* `pass_roots` are the kinds of root under which the process's passes run. */
static void find_phase(const struct frame_facts *frames, struct stack stack, uint32_t pass_roots,
                       struct stack_facts *facts)
{
    uint32_t traits = facts->traits, root = facts->root;

    facts->thread = thread_of(traits, root, pass_roots);
    for (size_t i = 0; (traits & TRAIT_OPTIMIZER) && i < stack.depth; i++)
        if (frames[stack.frames[i]].calls_closure)
            facts->traits &= ~(uint32_t)(TRAIT_OPTIMIZER | TRAIT_STEP);
    if (traits & (TRAIT_MOVES_WEIGHTS | TRAIT_BUILDS_MODEL))
        facts->phase = PHASE_SETUP;
    /* A model that differentiates inside itself, as force fields do, is still in its forward. */
    bool is_inside_model = (traits & TRAIT_GRAD_CALL) && !(traits & TRAIT_RECOMPUTE) &&
                           (root & pass_roots) && (traits & TRAIT_MODULE_CALL);
    if (!is_inside_model &&
        (facts->thread == THREAD_AUTOGRAD || (traits & (TRAIT_BACKWARD_CALL | TRAIT_RECOMPUTE)))) {
        facts->phase = phase_in_backward(frames, stack, traits);
        if (facts->thread == THREAD_AUTOGRAD && root &&
            !(root & (TRAIT_AUTOGRAD_ROOT | TRAIT_MAIN_ROOT)))
            facts->traits |= TRAIT_HOOK;
    } else if (facts->traits & TRAIT_STEP) {
        facts->phase = PHASE_OPTIMIZER;
    } else if (traits & TRAIT_MODULE_CALL) {
        find_forward(frames, stack, facts);
    }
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
        code->keeps = facts->keeps > code->keeps ? facts->keeps : code->keeps;
    }
    text_release(&scratch);
    map_release(&checkouts);
}

void code_classify(const struct stacks *stacks, struct arena *arena, struct code *out)
{
    uint32_t pass_roots = 0;

    *out = (struct code){xcalloc(stacks_frame_count(stacks) + 1, sizeof *out->frames),
                         xcalloc(stacks_count(stacks) + 1, sizeof *out->stacks),
                         .script_folder = find_script_folder(stacks, arena)};
    match_frames(stacks, arena, out);
    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack_facts *facts = &out->stacks[number];
        *facts = sum_frames(out->frames, stacks_get(stacks, number));
        if (facts->traits & PASS_TRAITS)
            pass_roots |= facts->root & (TRAIT_MAIN_ROOT | TRAIT_THREAD_ROOT);
        if (facts->traits & TRAIT_STEP)
            note_closure(out->frames, stacks_get(stacks, number));
    }
    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        find_phase(out->frames, stacks_get(stacks, number), pass_roots, &out->stacks[number]);
        out->traits |= out->stacks[number].traits;
    }
}

void code_release(struct code *code)
{
    free(code->frames);
    free(code->stacks);
}
