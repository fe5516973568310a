#include "base/source_path.h"

#include <string.h>

#include "base/memory.h"

const char *source_path_clean(const char *path, struct text *scratch)
{
    text_clear(scratch);
    text_puts(scratch, path);
    for (char *slash = scratch->bytes; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return scratch->bytes;
}

/* Users' own folders are called "torch" too, so what follows must be PyTorch's. */
static bool starts_pytorch(const char *path)
{
    static const char *const parts[] = {
        "_",    "amp/", "autograd/", "cuda/",  "distributed/",  "fx/",
        "jit/", "nn/",  "optim/",    "utils/", "functional.py", "serialization.py",
    };

    if (!starts_with(path, "torch/"))
        return false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (starts_with(path + strlen("torch/"), parts[i]))
            return true;
    return false;
}

const char *source_path_short(const char *path)
{
    const char *start = path;

    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (starts_with(slash, "/site-packages/") || starts_with(slash, "/dist-packages/"))
            start = slash + strlen("/site-packages/");
        else if (start == path && starts_pytorch(slash + 1))
            start = slash + 1;
    }
    return start;
}

bool source_path_is_runtime(const char *short_path)
{
    return starts_with(short_path, "torch/") || strstr(short_path, "/torchinductor_") ||
           strstr(short_path, "/lib/python3") || strstr(short_path, "/lib64/python3") ||
           strstr(short_path, "/Lib/");
}
