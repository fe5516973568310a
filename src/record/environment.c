#include "record/environment.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "record/installed.h"

#define ASSIGN(...) VEC_PUSH(&environment->assignments, arena_printf(&session->arena, __VA_ARGS__))

/* NULL if there is no such file. */
static char *resolve(struct arena *arena, const char *path)
{
    char *absolute = path ? realpath(path, NULL) : NULL, *copy = arena_strdup(arena, absolute);

    free(absolute);
    return copy;
}

/* Beside the program in a build folder, else where it was installed, even if that tree has moved.
 */
static const char *find_recorder_folder(struct session *session)
{
    struct arena *arena = &session->arena;
    char *home = resolve(arena, "/proc/self/exe");

    if (!home)
        home = resolve(arena, session->options->program);
    if (home)
        *strrchr(home, '/') = '\0';
    const char *folders[] = {
        home ? arena_printf(arena, "%s/recorder", home) : NULL,
        home ? arena_printf(arena, "%s/../%s", home, RECORDER_FOLDER_IN_PREFIX) : NULL,
        RECORDER_FOLDER,
    };
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i] && access(arena_printf(arena, "%s/gpumem_recorder", folders[i]), F_OK) == 0)
            return resolve(arena, folders[i]);
    return NULL;
}

static void add_python(struct environment *environment, struct session *session, const char *folder)
{
    const struct record_options *options = session->options;
    const char *own = getenv("PYTHONPATH");

    if (strchr(folder, ':')) {
        session_tell(session, "no snapshots, as PYTHONPATH cannot hold the colon in '%s'", folder);
        return;
    }
    /* An empty entry would stand for the working folder. */
    ASSIGN("PYTHONPATH=%s%s%s", folder, own && *own ? ":" : "", own ? own : "");
    ASSIGN("GPUMEM_RECORD_CONTEXT=%s", options->context);
    ASSIGN("GPUMEM_RECORD_NAMES=%s", options->names);
    ASSIGN("GPUMEM_RECORD_STACKS=%s", options->stacks);
    ASSIGN("GPUMEM_RECORD_MAX_ENTRIES=%" PRId64, options->max_entries);
    ASSIGN("GPUMEM_RECORD_STEPS=%" PRId64, options->steps);
    ASSIGN("GPUMEM_RECORD_SECONDS=%" PRId64, options->seconds);
    ASSIGN("GPUMEM_RECORD_DUMP_SIGNAL=%" PRId64, options->dump_signal);
    environment->has_python = true;
}

/* These load a library of their own, and some refuse to start if ours is named. NULL for none. */
static const char *find_cuda_tool(struct session *session)
{
    static const char *const tools[] = {"nsys",   "ncu",      "nv-nsight-cu-cli",
                                        "nvprof", "cuda-gdb", "compute-sanitizer"};
    static const char separators[] = " \t\n;&|()"; /* for `sh -c "..."` */

    for (char *const *argument = session->options->command; *argument; argument++) {
        char *rest = arena_strdup(&session->arena, *argument);

        for (const char *word; (word = strsep(&rest, separators));)
            for (size_t i = 0; i < COUNT_OF(tools); i++)
                if (same_string(path_base(word), tools[i]))
                    return tools[i];
    }
    return NULL;
}

static void add_cupti(struct environment *environment, struct session *session, const char *folder)
{
    const char *library = arena_printf(&session->arena, "%s/libgpumem-cupti.so", folder);
    const char *own = getenv("CUDA_INJECTION64_PATH"), *tool = find_cuda_tool(session);

    if (access(library, F_OK) < 0) {
        session_tell(session, "no CUPTI dump, as this build had no CUDA toolkit; memory that other "
                              "libraries allocate will not be told from the CUDA context");
    } else if (tool) {
        session_tell(session, "no CUPTI dump, as '%s' needs CUPTI to itself", tool);
    } else if (own && *own && !same_string(own, library)) {
        session_tell(session, "no CUPTI dump, as CUDA_INJECTION64_PATH names another tool, '%s'",
                     own);
    } else {
        ASSIGN("CUDA_INJECTION64_PATH=%s", library);
        environment->has_cupti = true;
    }
}

void environment_prepare(struct environment *environment, struct session *session,
                         const char *manifest_path)
{
    const char *folder = find_recorder_folder(session);

    *environment = (struct environment){0};
    if (!folder) {
        session_tell(session, "no snapshots and no CUPTI dump, as '%s' is missing; install again",
                     RECORDER_FOLDER);
        return;
    }
    ASSIGN("GPUMEM_RECORD_MANIFEST=%s", manifest_path);
    add_python(environment, session, folder);
    add_cupti(environment, session, folder);
}

void environment_apply(const struct environment *environment)
{
    VEC_EACH (char *const, assignment, &environment->assignments)
        putenv(*assignment);
}

void environment_release(struct environment *environment)
{
    VEC_RELEASE(&environment->assignments);
}
