#include "pipeline/inputs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "store/store.h"

enum { LONGEST_ENDING = 7, MAX_FOLDER_DEPTH = 64 };

struct argument {
    const char *path;
    const char *full;  /* absolute, so that "." has a name */
    const char *label; /* what tells it from the other arguments */
    struct stat status;
    bool is_store, is_left_out;
};

struct finder {
    struct inputs *given;
    struct stat store;
    bool has_store;
    struct map folders_seen; /* links can make a loop */
    struct error *err;
};

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct run_inputs *run_named(struct inputs *given, const char *name, const char *path)
{
    VEC_EACH (struct run_inputs, run, &given->runs)
        if (strcmp(run->name, name) == 0)
            return run;
    return VEC_PUSH(&given->runs,
                    (struct run_inputs){.name = arena_strdup(&given->arena, name), .path = path});
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return compare_naturally((*a)->d_name, (*b)->d_name);
}

static int walk_folder(struct finder *finder, struct run_inputs *run, struct input folder,
                       int depth);

static int walk_entry(struct finder *finder, struct run_inputs *run, struct input input, int depth)
{
    struct stat status = {0}; /* reading reports a file that cannot be looked at */
    bool exists = stat(input.path, &status) == 0;

    if (!exists && errno == ENOENT)
        return 0; /* a dangling link, or a draft that was renamed just now */
    if (S_ISDIR(status.st_mode)) {
        int64_t *visits = map_at(&finder->folders_seen, hash_mix(status.st_dev, status.st_ino), 0);
        if (++*visits > 1)
            return 0;
        if (depth >= MAX_FOLDER_DEPTH)
            return error_set(
                finder->err,
                "'%.100s...' has folders deeper than the limit of %d levels; name the files "
                "or the inner folder",
                input.path, MAX_FOLDER_DEPTH);
        return walk_folder(finder, run, input, depth + 1);
    }
    input.size_bytes = status.st_size;
    if (!exists ||
        (S_ISREG(status.st_mode) && !(finder->has_store && same_file(&status, &finder->store))))
        VEC_PUSH(&run->inputs, input);
    return 0;
}

static int walk_folder(struct finder *finder, struct run_inputs *run, struct input folder,
                       int depth)
{
    struct arena *arena = &finder->given->arena;
    struct dirent **entries;
    int count = scandir(folder.path, &entries, is_visible, compare_entries), rc = 0;

    if (count < 0)
        return error_set(finder->err,
                         "cannot list '%s': %s; make it readable, or name the files "
                         "themselves",
                         folder.path, strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct input input = {
            .path = arena_printf(arena, "%s%s%s", folder.path,
                                 ends_with(folder.path, "/") ? "" : "/", name),
            .file = arena_printf(arena, "%s%s%s", folder.file, *folder.file ? "/" : "", name),
            .argument = folder.argument,
            .in_folder = true,
        };
        if (rc == 0)
            rc = walk_entry(finder, run, input, depth);
        free(entries[i]);
    }
    free(entries);
    return rc;
}

static int add_store(struct finder *finder, struct input input, const char *name)
{
    struct store *store;
    struct intern strings = {0};
    name_list names = {0};

    if (store_open(input.path, STORE_READ, NULL, &store, finder->err) < 0)
        return -1;
    int rc = store_run_names(store, &strings, &names, finder->err);
    VEC_EACH (const char *, stored, &names) {
        struct run_inputs *run = run_named(finder->given, name ? name : *stored, input.path);
        input.stored_run = arena_strdup(&finder->given->arena, *stored);
        VEC_PUSH(&run->inputs, input);
    }
    store_close(store);
    VEC_RELEASE(&names);
    intern_release(&strings);
    return rc;
}

/* The last `count` parts of an absolute path. */
static const char *last_parts(const char *full, int count)
{
    const char *start = full + strlen(full);

    while (start > full + 1 && (start[-1] != '/' || --count))
        start--;
    return start;
}

/* Drops endings such as ".pickle.gz", but not the ".5b" of "qwen1.5b". */
static void drop_endings(char *name)
{
    for (char *dot; (dot = strrchr(name, '.')) && dot > name && isalpha((unsigned char)dot[1]) &&
                    strlen(dot) <= LONGEST_ENDING && !strchr(dot, '/');) {
        bool is_compressed = !path_length_uncompressed(dot);
        *dot = '\0';
        if (!is_compressed)
            break;
    }
}

/* At `level` 0 an argument's own name; each further level takes in a folder above it. A loose file
 * that must name a run takes its folder's name in place of its own. */
static const char *label_at(struct arena *arena, const struct argument *argument, int level,
                            bool names_run)
{
    char *label = arena_strdup(arena, last_parts(argument->full, level + 1));
    bool is_file = !S_ISDIR(argument->status.st_mode);

    if (!names_run)
        return label;
    char *last_slash = strrchr(label, '/');
    if (is_file && last_slash)
        *last_slash = '\0';
    else if (is_file)
        drop_endings(label);
    for (char *slash; (slash = strchr(label, '/'));)
        *slash = '-';
    return *label ? label : "root";
}

static bool clash(const struct argument *a, const struct argument *b)
{
    return !a->is_store && !b->is_store && !strcmp(a->label, b->label) &&
           strcmp(a->full, b->full) != 0;
}

static void choose_labels(struct arena *arena, struct argument *arguments, size_t count,
                          bool names_run)
{
    const char **next = xcalloc(count, sizeof *next);
    bool any = true;

    for (size_t i = 0; i < count; i++)
        next[i] = label_at(arena, &arguments[i], 0, names_run);
    for (int level = 1; any && level < MAX_FOLDER_DEPTH; level++) {
        for (size_t i = 0; i < count; i++)
            arguments[i].label = next[i];
        any = false;
        for (size_t i = 0; i < count; i++) {
            size_t j = 0;
            while (j < count && !clash(&arguments[i], &arguments[j]))
                j++;
            if (j == count)
                continue;
            any = true;
            /* No folder tells apart files that differ only in their endings. */
            next[i] = path_same_folder(arguments[i].full, arguments[j].full)
                          ? path_base(arguments[i].full)
                          : label_at(arena, &arguments[i], level, names_run);
        }
    }
    free(next);
}

/* A link keeps its own name, as that is what the user sees. */
static const char *absolute(struct arena *arena, const char *path)
{
    char *copy = arena_strdup(arena, path);

    for (size_t length = strlen(copy); length > 1 && copy[length - 1] == '/';)
        copy[--length] = '\0';
    const char *base = path_base(copy);
    bool is_dots = !strcmp(base, ".") || !strcmp(base, "..");
    char *folder =
        realpath(is_dots ? copy : arena_printf(arena, "%.*s.", (int)(base - copy), copy), NULL);
    const char *full = arena_printf(arena, "%s%s%s", folder ? folder : "", is_dots ? "" : "/",
                                    is_dots ? "" : base);
    free(folder);
    return full;
}

static int examine(struct finder *finder, const char *path, struct argument *argument)
{
    *argument =
        (struct argument){.path = arena_strdup(&finder->given->arena, path), .full = "/stdin"};
    if (strcmp(path, "-") == 0)
        return 0;
    if (stat(path, &argument->status) < 0)
        return error_set(finder->err, "cannot read '%s': %s; check the path", path,
                         strerror(errno));
    argument->full = absolute(&finder->given->arena, path);
    argument->is_left_out = finder->has_store && same_file(&argument->status, &finder->store);
    argument->is_store = argument->is_left_out || store_recognises(path);
    return 0;
}

static int add_argument(struct finder *finder, const struct argument *argument, size_t index,
                        const char *name, bool is_alone)
{
    struct input input = {
        .path = argument->path,
        .file = name ? argument->label : path_base(argument->full),
        .argument = index,
        .size_bytes = S_ISREG(argument->status.st_mode) ? argument->status.st_size : -1,
    };

    if (argument->is_left_out)
        return 0;
    if (argument->is_store)
        return add_store(finder, input, name);
    struct run_inputs *run =
        run_named(finder->given, name ? name : argument->label, argument->path);
    if (!S_ISDIR(argument->status.st_mode)) {
        VEC_PUSH(&run->inputs, input);
        return 0;
    }
    if (!name || is_alone)
        input.file = "";
    map_release(&finder->folders_seen);
    map_at(&finder->folders_seen, hash_mix(argument->status.st_dev, argument->status.st_ino), 1);
    return walk_folder(finder, run, input, 0);
}

int inputs_find(const char *const *paths, size_t count, const char *name, const char *store_path,
                struct inputs *out, struct error *err)
{
    struct finder finder = {.given = out, .err = err};
    struct argument *arguments = xcalloc(count, sizeof *arguments);
    int rc = 0;

    *out = (struct inputs){0};
    finder.has_store = store_path && stat(store_path, &finder.store) == 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = examine(&finder, paths[i], &arguments[i]);
    if (rc == 0)
        choose_labels(&out->arena, arguments, count, !name);
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = add_argument(&finder, &arguments[i], i, name, count == 1);
    if (rc == 0 && !out->runs.count)
        rc = error_set(err, "'%s' has no run to add; name a folder of recordings, or another store",
                       paths[0]);
    free(arguments);
    map_release(&finder.folders_seen);
    return rc;
}

void inputs_release(struct inputs *given)
{
    VEC_EACH (struct run_inputs, run, &given->runs)
        VEC_RELEASE(&run->inputs);
    VEC_RELEASE(&given->runs);
    arena_release(&given->arena);
}
