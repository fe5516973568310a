#include "record/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "record/manifest.h"

static int make_folders(struct session *session, const char *path)
{
    char *part = arena_strdup(&session->arena, path);

    for (char *slash = strchr(part + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(part, 0777);
        *slash = '/';
    }
    return mkdir(path, 0777) < 0 && errno != EEXIST ? -1 : 0;
}

/* Any file that the analyzer would take for part of the new recording. */
static const char *find_recording(struct session *session, DIR *folder)
{
    static const char *const patterns[] = {"snapshot*.pickle*", "cupti*.log*", "gpu*.csv*",
                                           "apps*.csv*", "manifest-*.jsonl.*"};

    for (const struct dirent *entry; (entry = readdir(folder));)
        for (size_t i = 0; i < COUNT_OF(patterns); i++)
            if (fnmatch(patterns[i], entry->d_name, 0) == 0)
                return arena_strdup(&session->arena, entry->d_name);
    return NULL;
}

/* A node writes its manifest first, so one is found for any file that was seen before. */
static const char *find_earlier_job(struct session *session, DIR *folder)
{
    const char *earlier = find_recording(session, folder);
    bool has_stranger = false;

    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch("manifest-*.jsonl", entry->d_name, 0) != 0)
            continue;
        enum manifest_state state = manifest_state(
            session, arena_printf(&session->arena, "%s/%s", session->folder, entry->d_name));
        if (state == MANIFEST_ENDED)
            return arena_strdup(&session->arena, entry->d_name);
        has_stranger |= state == MANIFEST_OTHER_COMMAND;
        earlier = NULL;
    }
    if (has_stranger)
        session_tell(session,
                     "another command on this host is being recorded into '%s'; the two will be "
                     "read as one job",
                     session->options->folder);
    return earlier;
}

int folder_claim(struct session *session, struct error *err)
{
    const char *typed = session->options->folder;
    char *absolute = make_folders(session, typed) < 0 ? NULL : realpath(typed, NULL);
    DIR *folder = absolute ? opendir(absolute) : NULL;

    if (!folder) {
        error_describe(err, ERROR_FAILURE, "cannot record into '%s': %s; give -o a folder", typed,
                       strerror(errno));
        free(absolute);
        return -1;
    }
    session->folder = arena_strdup(&session->arena, absolute);
    free(absolute);
    const char *earlier = find_earlier_job(session, folder);
    closedir(folder);
    if (earlier)
        return error_set(err,
                         "'%s' holds an earlier job's recording ('%s'); give -o another folder, "
                         "or empty this one",
                         typed, earlier);
    return 0;
}
