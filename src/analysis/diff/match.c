/* Finds each source line of one recording in another, without seeing the source.
 *
 * Files pair by the longest ending of their paths that is unique on both sides. Within a pair, an
 * edit moves all the lines below it by the same amount, so the lines are aligned in order: a pair
 * gains by how alike its two lines behave, and each change of the shift costs. Functions that moved
 * within their file, and files that were renamed, are aligned afterwards in the same way. */
#include <string.h>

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

typedef VEC(struct site *) site_list;

struct file {
    site_list sites; /* by line */
    bool paired;
};

typedef VEC(struct file) file_list;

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

struct function {
    site_list sites[2];
    bool matched;
};

static void match_moved_functions(const struct file *before, const struct file *after)
{
    const struct file *files[] = {before, after};
    VEC(struct function) functions = {0};
    struct map names = {0};

    for (int side = 0; side < 2; side++)
        VEC_EACH (struct site *const, site, &files[side]->sites) {
            struct function *function = VEC_FOR_KEY(
                &functions, &names, hash_string((*site)->function), (struct function){0});
            VEC_PUSH(&function->sites[side], *site);
            function->matched |= (*site)->match != NULL;
        }
    VEC_EACH (struct function, function, &functions) {
        if (!function->matched)
            match_lines(&function->sites[0], &function->sites[1], 1);
        VEC_RELEASE(&function->sites[0]);
        VEC_RELEASE(&function->sites[1]);
    }
    VEC_RELEASE(&functions);
    map_release(&names);
}

/* The last `components` of the file's path; with 0, all of it. */
static const char *ending(const struct file *file, int components)
{
    const char *path = file->sites.items[0]->file, *start = path + strlen(path);

    while (start > path && !(start[-1] == '/' && --components == 0))
        start--;
    return start;
}

/* The files of each side whose paths end alike. */
struct namesakes {
    struct file *file[2];
    size_t count[2];
};

static void pair_by_ending(file_list sides[2], int components)
{
    VEC(struct namesakes) groups = {0};
    struct map endings = {0};

    for (int side = 0; side < 2; side++)
        VEC_EACH (struct file, file, &sides[side]) {
            if (file->paired)
                continue;
            uint64_t key = hash_string(ending(file, components));
            struct namesakes *group = VEC_FOR_KEY(&groups, &endings, key, (struct namesakes){0});
            group->file[side] = file;
            group->count[side]++;
        }
    VEC_EACH (struct namesakes, group, &groups)
        if (group->count[0] == 1 && group->count[1] == 1) {
            group->file[0]->paired = group->file[1]->paired = true;
            match_lines(&group->file[0]->sites, &group->file[1]->sites, 0);
            match_moved_functions(group->file[0], group->file[1]);
        }
    VEC_RELEASE(&groups);
    map_release(&endings);
}

/* Only its lines can show that a file is another under a new name: three in five must be alike. */
static void pair_renamed(struct file *file, file_list *others)
{
    size_t tried = 0;

    VEC_EACH (struct file, other, others) {
        size_t most =
            file->sites.count > other->sites.count ? file->sites.count : other->sites.count;

        if (file->paired || other->paired || most < 2 || tried++ >= MOST_RENAMED_FILES)
            continue;
        if (match_lines(&file->sites, &other->sites, (3 * most + 4) / 5))
            file->paired = other->paired = true;
    }
}

static file_list files_of(struct sites *sites)
{
    file_list files = {0};

    VEC_EACH (struct site, site, &sites->list) {
        if (!files.count || VEC_LAST(&files)->sites.items[0]->file != site->file)
            VEC_PUSH(&files, (struct file){0});
        VEC_PUSH(&VEC_LAST(&files)->sites, site);
    }
    return files;
}

void sites_match(struct sites *before, struct sites *after)
{
    file_list sides[] = {files_of(before), files_of(after)};
    size_t tried = 0;

    pair_by_ending(sides, 0);
    for (int components = LONGEST_ENDING; components > 0; components--)
        pair_by_ending(sides, components);
    VEC_EACH (struct file, file, &sides[0])
        if (!file->paired && tried++ < MOST_RENAMED_FILES)
            pair_renamed(file, &sides[1]);
    for (int side = 0; side < 2; side++) {
        VEC_EACH (struct file, file, &sides[side])
            VEC_RELEASE(&file->sites);
        VEC_RELEASE(&sides[side]);
    }
}
