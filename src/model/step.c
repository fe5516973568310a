#include "model/step.h"

int64_t shape_parse(const char *text, struct shape *out)
{
    int64_t elements = 1;
    size_t rank = 0;
    char *end;

    *out = (struct shape){.rank = -1};
    if (!text || *text != '[')
        return NO_VALUE;
    for (; *text == '[' || *text == ','; text = end, rank++) {
        int64_t size = strtoll(text + 1, &end, 10);
        if (end == text + 1)
            break;
        if (size < 0 || (size && elements > MAX_SIZE_BYTES / size))
            return NO_VALUE;
        elements *= size;
        if (rank < MOST_RANK)
            out->sizes[rank] = size;
    }
    out->rank = elements && rank <= MOST_RANK ? (int)rank : -1;
    return elements;
}

size_t passes_begun(const pass_list *list, int32_t event)
{
    /* Callers mostly go through the blocks in order, so the last answer is mostly the next. */
    static _Thread_local size_t last;

    if (!list->count)
        return 0;
    if (last && last < list->count && list->items[last - 1].first <= event &&
        list->items[last].first > event)
        return last;
    VEC_BISECT(begun, list, list->items[begun].first > event);
    return last = begun;
}

const struct pass *pass_at(const pass_list *list, int32_t event)
{
    size_t begun = passes_begun(list, event);

    return begun && event <= list->items[begun - 1].last ? &list->items[begun - 1] : NULL;
}

static int compare_passes(const void *left, const void *right)
{
    const struct pass *a = left, *b = right;

    return a->first != b->first ? COMPARE(a->first, b->first) : COMPARE(a->last, b->last);
}

void passes_sort(pass_list *list)
{
    VEC_SORT(list, compare_passes);
}

void description_release(struct description *description)
{
    VEC_RELEASE(&description->places);
    VEC_RELEASE(&description->origins);
    VEC_RELEASE(&description->rules);
    VEC_RELEASE(&description->kinds);
    free(description->kind_of_block);
    VEC_RELEASE(&description->passes);
    schedule_release(&description->schedule);
    map_release(&description->casts);
    arena_release(&description->arena);
    *description = (struct description){0};
}
