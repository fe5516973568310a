#include "analysis/diff/sites.h"

#include <string.h>

#include "base/hash.h"

struct numbered_site {
    struct site site; /* first, so that compare_sites serves both */
    uint32_t frame;
};

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;

    if (a->file != b->file)
        return strcmp(a->file, b->file);
    return a->line != b->line ? COMPARE(a->line, b->line) : strcmp(a->function, b->function);
}

static void list_sites(const struct description *description, struct sites *sites)
{
    VEC(struct numbered_site) found = {0};

    VEC_EACH (const struct place, place, &description->places) {
        if (!place->path)
            continue;
        struct site site = {.file = intern_string(&sites->strings, place->path),
                            .function = intern_string(&sites->strings, place->function),
                            .line = place->line};
        VEC_PUSH(&found, (struct numbered_site){site, place->frame});
    }
    VEC_SORT(&found, compare_sites);
    VEC_RESERVE(&sites->list, found.count); /* so that no site moves */
    sites->of_frame = xcalloc(description->places.count + 1, sizeof *sites->of_frame);
    VEC_EACH (const struct numbered_site, entry, &found) {
        if (!sites->list.count || compare_sites(VEC_LAST(&sites->list), &entry->site) != 0)
            VEC_PUSH(&sites->list, entry->site);
        sites->of_frame[entry->frame] = VEC_LAST(&sites->list);
    }
    VEC_RELEASE(&found);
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

void sites_release(struct sites *sites)
{
    VEC_RELEASE(&sites->list);
    free(sites->of_frame);
    intern_release(&sites->strings);
}
