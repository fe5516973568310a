/* The modules that a stack passes through: its frames of `forward`, less those of wrappers. */
#ifndef ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_PATHS_H
#define ANALYSIS_DESCRIBE_INFERRED_MODULES_CALL_PATHS_H

#include "analysis/describe/frames/frames.h"
#include "base/text.h"

/* One module's call, as far as a stack shows it. */
struct hop {
    /* Stands for the calling lines within the module outside, and the file of this `forward`. The
     * layers of a loop share one, and so may classes of one file in a Sequential. */
    uint32_t site;
    uint32_t frame; /* of its `forward` */
    int64_t line;   /* likewise */
    enum module_sort sort;
    const struct place *caller; /* NULL where PyTorch's own code calls it */
    const char *type;           /* "layer_norm" for a module of PyTorch's, else "gpt.py:71" */
};

struct call_path {
    size_t depth;
    struct hop hops[]; /* outermost first */
};

/* Its paths and their strings die with it. */
struct call_paths {
    const struct stacks *stacks;
    const struct frame_facts *frames;
    const struct place *places;
    const struct call_path **by_stack;
    struct intern sites, strings;
    struct text scratch;
    struct arena arena;
};

void call_paths_init(struct call_paths *paths, const struct trace *trace, const struct code *code);
void call_paths_release(struct call_paths *paths);
const struct call_path *call_path_of(struct call_paths *paths, uint32_t stack);

#endif
