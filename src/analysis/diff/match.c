/* Finds each source line of one recording in another, without seeing the source.
 *
 * Files pair by the longest ending of their paths that is unique on both sides. Within a pair, an
 * edit moves all the lines below it by the same amount, so the lines are aligned in order: a pair
 * gains by how alike its two lines behave, and each change of the shift costs. Functions that moved
 * within their file, and files that were renamed, are aligned afterwards in the same way. */
#include "analysis/diff/sites.h"
#include "base/hash.h"
#include "base/text.h"

/* A line that is alike in all ways pays for one change of the shift, but not for a change there and
 * back: between lines that stayed put, it is another branch of the code and not an edit. */
enum {
    GAIN_FUNCTION = 2,
    GAIN_CALLEE = 10,
    GAIN_SIZE = 16,
    COST_SHIFT = 15,
    COST_FIRST_SHIFT = 3,
};

enum {
    LONGEST_ENDING = 8,      /* path components; projects are seldom nested deeper */
    MOST_PAIRS = 1 << 18,    /* of lines in one alignment, which then takes milliseconds */
    LEAST_REACH = 8,         /* lines looked at on either side, however long the file */
    MOST_RENAMED_FILES = 64, /* on one side, as each is tried against each */
};

/* The sites of both recordings that have a file or a function in common, each side by line. */
struct group {
    site_list sides[2];
};

typedef VEC(struct group) group_list;

/* The best alignment that ends with one pair of lines. Link 0 is the empty alignment. */
struct link {
    struct site *before, *after;
    int64_t score;
    size_t previous;
};

typedef VEC(struct link) link_list;

static int gain(const struct site *a, const struct site *b)
{
    if (!same_string(a->function, b->function))
        return 0;
    if (!(a->callees & b->callees))
        return GAIN_FUNCTION;
    return GAIN_FUNCTION + GAIN_CALLEE + (a->sizes & b->sizes ? GAIN_SIZE : 0);
}

static size_t better(const link_list *links, size_t a, size_t b)
{
    return links->items[b].score > links->items[a].score ? b : a;
}

/* Continues either `any` or the best alignment with the same shift; 0 if the lines differ. */
static size_t extend(link_list *links, struct map *by_shift, size_t any, struct site *a,
                     struct site *b)
{
    int64_t shift = b->line - a->line, worth = gain(a, b);

    if (!worth)
        return 0;
    int64_t *same = map_at(by_shift, (uint64_t)shift, 0);
    const struct link *last = &links->items[*same];
    struct link link = {a, b, shift ? -COST_FIRST_SHIFT : 0, 0};

    if (any && links->items[any].score - COST_SHIFT > link.score)
        link = (struct link){a, b, links->items[any].score - COST_SHIFT, any};
    if (*same && last->before != a && last->after != b && last->score >= link.score)
        link = (struct link){a, b, last->score, (size_t)*same};
    link.score += worth;
    VEC_PUSH(links, link);
    *same = (int64_t)better(links, (size_t)*same, links->count - 1);
    return links->count - 1;
}

/* The last link of the best alignment. Only generated code has so many lines that they must be
 * looked for near their own position in the list. */
static size_t align(const site_list *before, const site_list *after, link_list *links)
{
    size_t *best = xcalloc(after->count + 1, sizeof *best); /* within the first j of `after` */
    size_t reach = MOST_PAIRS / (before->count + 1) + LEAST_REACH, overall = 0;
    struct map by_shift = {0};

    VEC_PUSH(links, (struct link){0});
    for (size_t i = 0; i < before->count; i++) {
        size_t centre = i * after->count / before->count;
        size_t j = centre > reach ? centre - reach : 0, diagonal = best[j];

        for (; j < after->count && j <= centre + reach; j++) {
            size_t link = extend(links, &by_shift, diagonal, before->items[i], after->items[j]);

            diagonal = better(links, diagonal, best[j + 1]);
            best[j + 1] = better(links, better(links, best[j], diagonal), link);
            overall = better(links, overall, link);
        }
    }
    map_release(&by_shift);
    free(best);
    return overall;
}

/* Matches the aligned lines, if at least `least_alike` of them call the same code. */
static bool match_lines(const site_list *before, const site_list *after, size_t least_alike)
{
    link_list links = {0};
    size_t last = align(before, after, &links), alike = 0;

    for (size_t i = last; i; i = links.items[i].previous)
        alike += gain(links.items[i].before, links.items[i].after) > GAIN_FUNCTION;
    for (size_t i = last; i && alike >= least_alike; i = links.items[i].previous) {
        links.items[i].before->match = links.items[i].after;
        links.items[i].after->match = links.items[i].before;
    }
    VEC_RELEASE(&links);
    return alike >= least_alike;
}

/* What sites are grouped by: their function, all of their path, or so many of its last components.
 */
enum { BY_FUNCTION_NAME = -1, BY_WHOLE_PATH };

static const char *key_of(const struct site *site, int components)
{
    const char *start = site->file + strlen(site->file);

    if (components == BY_FUNCTION_NAME)
        return site->function;
    while (start > site->file && !(start[-1] == '/' && --components == 0))
        start--;
    return start;
}

/* Leaves out the sites of paired files. */
static group_list divide(struct arena *arena, const struct group *whole, int components)
{
    group_list groups = {0};
    struct map numbers = {0};

    for (int side = 0; side < 2; side++)
        VEC_EACH_POINTER (struct site, site, &whole->sides[side]) {
            if (site->file_is_paired)
                continue;
            uint64_t key = hash_string(key_of(site, components));
            size_t number = (size_t)*map_at(&numbers, key, (int64_t)groups.count);
            if (number >= groups.count)
                ARENA_PUSH(arena, &groups, (struct group){0});
            ARENA_PUSH(arena, &groups.items[number].sides[side], site);
        }
    map_release(&numbers);
    return groups;
}

static void match_moved_functions(struct arena *arena, const struct group *file)
{
    group_list functions = divide(arena, file, BY_FUNCTION_NAME);

    VEC_EACH (struct group, function, &functions) {
        bool is_matched = false;
        VEC_EACH_POINTER (struct site, site, &function->sides[0])
            is_matched |= site->match != NULL;
        if (!is_matched)
            match_lines(&function->sides[0], &function->sides[1], 1);
    }
}

static bool is_one_file(const site_list *sites)
{
    return sites->count && sites->items[0]->file == (*VEC_LAST(sites))->file;
}

static void pair_by_ending(struct arena *arena, const struct group *all, int components)
{
    group_list endings = divide(arena, all, components);

    VEC_EACH (struct group, file, &endings) {
        if (!is_one_file(&file->sides[0]) || !is_one_file(&file->sides[1]))
            continue;
        match_lines(&file->sides[0], &file->sides[1], 0);
        match_moved_functions(arena, file);
        for (int side = 0; side < 2; side++)
            VEC_EACH_POINTER (struct site, site, &file->sides[side])
                site->file_is_paired = true;
    }
}

/* Only its lines can show that a file is another under a new name: three in five must be alike. */
static void pair_renamed(const site_list *before, const group_list *files)
{
    size_t tried = 0;

    VEC_EACH (struct group, file, files) {
        site_list *after = &file->sides[1];
        size_t most = before->count > after->count ? before->count : after->count;

        if (after->count && most >= 2 && tried++ < MOST_RENAMED_FILES &&
            match_lines(before, after, (3 * most + 4) / 5)) {
            after->count = 0; /* it is taken */
            return;
        }
    }
}

void sites_match(struct sites *before, struct sites *after)
{
    const struct group all = {{before->list, after->list}};
    struct arena arena = {0};

    pair_by_ending(&arena, &all, BY_WHOLE_PATH);
    for (int components = LONGEST_ENDING; components > 0; components--)
        pair_by_ending(&arena, &all, components);
    /* Each of these is on one side only, and those of `before` come first. */
    group_list files = divide(&arena, &all, BY_WHOLE_PATH);

    for (size_t i = 0; i < files.count && i < MOST_RENAMED_FILES && files.items[i].sides[0].count;
         i++)
        pair_renamed(&files.items[i].sides[0], &files);
    arena_release(&arena);
}
