#include "report/caveats.h"

#include <inttypes.h>

#define RECORD_WITH_STACKS                                                                         \
    "call torch.cuda.memory._record_memory_history(stacks=\"python\") before building the model"

#define NAME_THEM "`top --by=category,line` shows the lines that make them, and --rules names them."

static const struct {
    int category;
    const char *text, *hint;
} wordings[CAVEAT_KINDS] = {
    [CAVEAT_UNUSED_USER_RULE] = {-1,
                                 "labels no block; `top --by=stack` shows the frames to match."},
    [CAVEAT_NO_EVIDENCE] = {-1, "Categories are unknown, as the snapshot has neither PyTorch's "
                                "call stacks nor a backward pass: " RECORD_WITH_STACKS "."},
    [CAVEAT_NO_STACKS] = {-1, "The snapshot has no call stacks, so categories rest on lifetimes "
                              "and sizes, and miss recomputed activations, gathered weights, "
                              "communication buffers and most caches: " RECORD_WITH_STACKS "."},
    [CAVEAT_UNEXPLAINED] = {-1, "Some lasting blocks have no evidence, and may be parameters, "
                                "gradients or optimizer state: " RECORD_WITH_STACKS
                                ", and record a whole step."},
    [CAVEAT_NO_PASS] = {-1,
                        "The snapshot has no forward or backward pass, so categories rest on call "
                        "stacks alone: record with enabled=\"all\" and a large max_entries."},
    [CAVEAT_NO_FREE_STACKS] = {CATEGORY_GRADIENTS,
                               "No gradient outlives its backward pass, and without the stacks of "
                               "frees they count as temporaries: record with context=\"all\"."},
    [CAVEAT_WEIGHTS_BY_LASTING] = {CATEGORY_PARAMETERS,
                                   "Some blocks count as parameters only because they last from "
                                   "the start; they may be data or state."},
    [CAVEAT_COPY_OF_WEIGHTS] =
        {CATEGORY_PARAMETERS,
         "A further copy of the weights counts as parameters; it may be optimizer state."},
    [CAVEAT_GRADIENTS_BY_SIZE] =
        {CATEGORY_GRADIENTS,
         "Gradients that are older than the trace were recognised by their sizes."},
    [CAVEAT_STATE_BY_SIZE] = {CATEGORY_OPTIMIZER_STATE,
                              "Optimizer state was recognised by its sizes, which match the "
                              "parameters'; an averaged or second model would look the same."},
    [CAVEAT_CACHE_BY_GROWTH] =
        {CATEGORY_KV_CACHE,
         "The KV cache was recognised as equal blocks that each forward pass keeps for the next."},
    [CAVEAT_PILES_UP] = {CATEGORY_UNKNOWN, "Unknown blocks pile up from step to step.",
                         "`top --at=end` shows the line that makes them."},
    [CAVEAT_FRAMEWORK_BY_SIZE] =
        {-1, "The framework's buffers are older than the trace, and were told apart by the ratios "
             "of their sizes: to be sure, " RECORD_WITH_STACKS "."},
    [CAVEAT_DOUBTFUL_INPUTS] =
        {-1,
         "Large blocks that are made outside the model are unknown: they stay too long to be "
         "inputs, or the job trains and shows no parameters. They may be a framework's flat "
         "buffers, a cache or a data set.",
         NAME_THEM},
    [CAVEAT_RESIDENT_DATA] = {CATEGORY_INPUTS,
                              "Large blocks that stay from step to step count as inputs, as a data "
                              "set or a fixed batch would; they may be weights, state or a cache.",
                              NAME_THEM},
    [CAVEAT_DOUBTFUL_GRADIENTS] =
        {-1,
         "Blocks that hooks keep after the backward pass are unknown, as they are more than the "
         "parameters' gradients can be. They may be a framework's buckets.",
         NAME_THEM},
    [CAVEAT_MADE_AROUND_LAYERS] =
        {-1,
         "Some blocks are unknown, as the same code makes them in both the forward and the "
         "backward pass. They may be weights that a framework gathers or loads for each layer.",
         NAME_THEM},
};

const char *caveat_text(const struct caveat *caveat, struct result *result)
{
    const char *text = wordings[caveat->kind].text;

    if (!caveat->rule)
        return result_printf(result, "%s", text);
    return result_printf(result, "Line %" PRId64 " of the rules, '%s', %s", caveat->rule->line,
                         caveat->rule->pattern, text);
}

const char *caveat_hint(const struct caveat *caveat)
{
    return wordings[caveat->kind].hint;
}

void caveats_explain_unknown(const struct digest *digest, struct result *result)
{
    VEC_EACH (const struct caveat, caveat, &digest->caveats)
        if (caveat->kind == CAVEAT_DOUBTFUL_INPUTS || caveat->kind == CAVEAT_DOUBTFUL_GRADIENTS ||
            caveat->kind == CAVEAT_MADE_AROUND_LAYERS) {
            result_add_note(result, "%s", wordings[caveat->kind].text)->hint = caveat_hint(caveat);
            return;
        }
}

int caveat_category(const struct caveat *caveat)
{
    return wordings[caveat->kind].category;
}

const char *layers_caveat_text(enum layers_caveat caveat)
{
    static const char *const texts[LAYERS_CAVEATS] = {
        [LAYERS_VARY] =
            "The forward passes do not all call the same layers, so their numbers are uncertain.",
        [LAYERS_CUT_BY_OOM] =
            "The job ran out of memory in its only forward pass, so later layers are missing.",
        [LAYERS_COMPILED] =
            "The model is compiled, and compiled code does not show which module it is in.",
        [LAYERS_NO_HISTORY] =
            "The snapshot has no history, so the calls of a repeated layer cannot be counted.",
        [LAYERS_NO_MODULES] =
            "No stack in the snapshot passes through the forward method of a module.",
        [LAYERS_NO_WHOLE_PASS] =
            "The trace has no whole forward pass, so the calls of a layer cannot be counted.",
        [LAYERS_NOT_REPEATED] = "The model's forward pass shows no repeated layers.",
    };

    return texts[caveat];
}
