#include "base/outfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"

static int fail(struct outfile *out, struct error *err)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

    error_set(err, "cannot write '%s': %s; %schoose another place with -o", out->target,
              strerror(errno),
              is_full           ? "free some space or "
              : errno == ENOENT ? "make its folder or "
                                : "");
    outfile_discard(out);
    return -1;
}

static void release(struct outfile *out)
{
    if (out->draft)
        interrupt_forget_draft(out->draft);
    free(out->draft);
    free(out->target);
    *out = (struct outfile){0};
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
    interrupt_defer(true);
    out->file = fopen(draft.bytes, "wx");
    if (out->file)
        interrupt_note_draft(draft.bytes);
    interrupt_defer(false);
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
    release(out);
    return 0;
}

void outfile_discard(struct outfile *out)
{
    if (out->file)
        fclose(out->file);
    if (out->draft)
        unlink(out->draft);
    release(out);
}
