#include "base/outfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static int fail(struct outfile *out, struct error *err)
{
    error_set(err, "cannot write '%s': %s; free some space or choose another place with -o",
              out->target, strerror(errno));
    outfile_discard(out);
    return -1;
}

int outfile_open(struct outfile *out, const char *path, struct error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    struct text draft = {0};

    *out = (struct outfile){0};
    if (exists && !S_ISREG(status.st_mode)) {
        out->target = xstrdup(path);
        out->file = fopen(path, "w");
        return out->file ? 0 : fail(out, err);
    }
    out->target = exists ? realpath(path, NULL) : NULL; /* replace a link's target, not the link */
    if (!out->target)
        out->target = xstrdup(path);
    text_printf(&draft, "%s.%ld.part", out->target, (long)getpid());
    out->file = fopen(draft.bytes, "wx");
    if (!out->file) {
        fail(out, err);
        text_release(&draft);
        return -1;
    }
    out->draft = draft.bytes;
    if (exists)
        fchmod(fileno(out->file), status.st_mode & 0777);
    return 0;
}

int outfile_commit(struct outfile *out, struct error *err)
{
    FILE *file = out->file;

    if (fflush(file) || ferror(file) || (out->draft && fsync(fileno(file))))
        return fail(out, err);
    out->file = NULL;
    if (fclose(file) || (out->draft && rename(out->draft, out->target)))
        return fail(out, err);
    free(out->draft);
    free(out->target);
    *out = (struct outfile){0};
    return 0;
}

void outfile_discard(struct outfile *out)
{
    if (out->file)
        fclose(out->file);
    if (out->draft)
        unlink(out->draft);
    free(out->draft);
    free(out->target);
    *out = (struct outfile){0};
}
