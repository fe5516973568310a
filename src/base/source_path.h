/* The paths of Python source files, as stacks and tracebacks give them. */
#ifndef BASE_SOURCE_PATH_H
#define BASE_SOURCE_PATH_H

#include "base/text.h"

/* The path with forward slashes, in `scratch`. The functions below expect that form. */
const char *source_path_clean(const char *path, struct text *scratch);
/* Where the package starts, for an installed one and for PyTorch wherever it is:
 * "torch/nn/modules/linear.py". For any other file, `path` itself. */
const char *source_path_short(const char *path);
/* Whether a short path is of PyTorch, the code that it generates, or Python's own library. */
bool source_path_is_runtime(const char *short_path);

#endif
