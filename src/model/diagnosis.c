#include "model/diagnosis.h"

static size_t count_of(const struct finding_figure *figures)
{
    size_t count = 0;

    while (figures && figures[count].name)
        count++;
    return count;
}

const struct finding_figure *figures_join(struct arena *arena, const struct finding_figure *first,
                                          const struct finding_figure *second)
{
    size_t split = count_of(first), count = split + count_of(second);
    struct finding_figure *copy = arena_alloc(arena, (count + 1) * sizeof *copy);

    for (size_t i = 0; i < count; i++) {
        copy[i] = i < split ? first[i] : second[i - split];
        copy[i].text = arena_strdup(arena, copy[i].text);
    }
    return copy;
}
