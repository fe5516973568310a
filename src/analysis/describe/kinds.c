/* The numbers behind the texts in which the recorder writes shapes and types. */
#include "analysis/describe/stages.h"

static const struct {
    const char *start; /* of PyTorch's name for it */
    int width;
    bool is_float;
} types[] = {
    {"float32", 4, true}, {"bfloat16", 2, true},   {"float16", 2, true},      {"float64", 8, true},
    {"float8", 1, true},  {"int64", 8, false},     {"int32", 4, false},       {"int16", 2, false},
    {"int8", 1, false},   {"uint8", 1, false},     {"uint64", 8, false},      {"uint32", 4, false},
    {"bool", 1, false},   {"complex64", 8, false}, {"complex128", 16, false},
};

struct tensor_kind kind_of_name(struct name name, enum known known)
{
    struct tensor_kind kind = {.name = name, .known = known};

    shape_parse(name.shape, &kind.shape);
    for (size_t i = 0; name.dtype && !kind.width && i < COUNT_OF(types); i++)
        if (starts_with(name.dtype, types[i].start))
            kind.width = types[i].width, kind.is_float = types[i].is_float;
    return kind;
}
