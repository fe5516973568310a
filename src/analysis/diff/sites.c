#include "analysis/diff/sites.h"

#include "base/hash.h"

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = *(struct site *const *)left, *b = *(struct site *const *)right;

    if (a->file != b->file)
        return strcmp(a->file, b->file);
    return a->line != b->line ? COMPARE(a->line, b->line) : strcmp(a->function, b->function);
}

/* Frames that differ only in what torch.fx noted of them are one site. */
static void list_sites(const struct description *description, struct sites *sites)
{
    struct arena *arena = &sites->strings.arena;
    struct intern numbers = {0};

    sites->of_frame = arena_alloc(arena, description->places.count * sizeof *sites->of_frame);
    VEC_EACH (const struct place, place, &description->places) {
        if (!place->path)
            continue;
        struct site site = {intern_string(&sites->strings, place->path),
                            intern_string(&sites->strings, place->function), .line = place->line};
        uint32_t number = intern_bytes(&numbers, &site, offsetof(struct site, callees));
        if (number == sites->list.count)
            ARENA_PUSH(arena, &sites->list,
                       memcpy(arena_alloc(arena, sizeof site), &site, sizeof site));
        sites->of_frame[place->frame] = sites->list.items[number];
    }
    VEC_SORT(&sites->list, compare_sites);
    intern_release(&numbers);
}

static uint64_t bit_for(uint64_t hash)
{
    return UINT64_C(1) << (hash & 63);
}

static void fingerprint(struct sites *sites, struct stack stack, int64_t size_bytes)
{
    uint64_t callee = 0;

    for (size_t i = 0; i < stack.depth; i++) {
        struct site *site = sites->of_frame[stack.frames[i]];

        if (!site)
            continue;
        site->callees |= bit_for(callee);
        site->sizes |= bit_for(hash_mix((uint64_t)size_bytes, 0));
        /* Every module is called through the same plumbing, so all that lies within counts. */
        callee = hash_bytes(callee, site->function, strlen(site->function));
    }
}

void sites_collect(const struct trace *trace, struct sites *out)
{
    const struct stacks *stacks = &trace->snapshot->stacks;
    bool *seen = xcalloc(stacks_count(stacks) + 1, sizeof *seen);

    *out = (struct sites){0};
    list_sites(&trace->description, out);
    VEC_EACH (const struct block, block, &trace->blocks)
        if (!seen[block->stack]) {
            seen[block->stack] = true;
            fingerprint(out, stacks_get(stacks, block->stack), block->requested_bytes);
        }
    free(seen);
}
