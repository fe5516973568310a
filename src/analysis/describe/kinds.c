/* The one place that reads the texts in which the recorder writes shapes and types. */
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

/* "[8, 512, 768]". A shape with no elements, or more than a block can hold, is not known. */
static struct shape shape_of(const char *text)
{
    const struct shape unknown = {.rank = -1};
    struct shape shape = {0};
    int64_t room = MAX_SIZE_BYTES;
    char *end;

    if (!text || *text != '[')
        return unknown;
    for (; *text == '[' || *text == ','; text = end) {
        int64_t size = strtoll(text + 1, &end, 10);
        if (end == text + 1)
            break;
        if (shape.rank == MOST_RANK || size < 1 || !(room /= size))
            return unknown;
        shape.sizes[shape.rank++] = size;
    }
    return shape;
}

struct tensor_kind kind_of_name(struct name name, enum known known)
{
    struct tensor_kind kind = {name, known, .shape = shape_of(name.shape)};

    for (size_t i = 0; name.dtype && !kind.width && i < COUNT_OF(types); i++)
        if (starts_with(name.dtype, types[i].start))
            kind.width = types[i].width, kind.is_float = types[i].is_float;
    return kind;
}
