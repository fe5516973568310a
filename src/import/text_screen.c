#include "import/text_screen.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "import/import.h"

enum {
    DATA_PATIENCE_BYTES = 1 << 20,
    UNKNOWN_PATIENCE_BYTES = 8 << 20,
    HOLE_BYTES = 8, /* binary numbers have shorter runs of NULs; a log's holes are longer */
    TAR_MAGIC_OFFSET = 257,
};

bool text_screen_is_text(const char *head, size_t length)
{
    size_t odd = 0, filled = 0, nuls = 0;

    if (length > TAR_MAGIC_OFFSET && starts_with(head + TAR_MAGIC_OFFSET, "ustar"))
        return false;
    for (size_t i = 0; i < length && i < IMPORT_HEAD_BYTES; i++) {
        unsigned char byte = (unsigned char)head[i];
        if (!byte) {
            nuls++;
            continue;
        }
        odd += nuls && nuls < HOLE_BYTES;
        odd += byte < ' ' && !strchr("\a\b\t\n\f\r\033", byte);
        filled++;
        nuls = 0;
    }
    return odd <= 1 + filled / 25;
}

/* Whether the name ends, before any compressor's ending, in one of `endings` (".a.b."). */
static bool has_ending(const char *name, const char *endings)
{
    size_t length = path_length_uncompressed(name);
    const char *dot = memrchr(name, '.', length);
    char wanted[32];

    if (!dot)
        return false;
    snprintf(wanted, sizeof wanted, "%.*s.", (int)(name + length - dot), dot);
    return strcasestr(endings, wanted) != NULL;
}

static bool has_any(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(text, words[i]))
            return true;
    return false;
}

static bool is_named_as_log(const char *name)
{
    static const char *const words[] = {"log", "stdout", "stderr", "slurm", "output", "oom"};

    return has_ending(name, ".out.err.") || has_any(name, words, COUNT_OF(words));
}

/* A job's output is full of figures and progress; prose and code are not. */
static bool reads_as_log(const char *head, size_t length)
{
    static const char *const words[] = {"loss", "epoch", "step", "iter", "it/s",
                                        "s/it", "info",  "warn", "cuda", "torch"};
    size_t digits = 0;

    for (size_t i = 0; i < length; i++)
        digits += isdigit((unsigned char)head[i]) != 0;
    return digits >= length / 16 && has_any(head, words, COUNT_OF(words));
}

int text_screen(const char *file, const char *head, size_t length, int64_t *patience_bytes,
                struct error *err)
{
    static const char written[] =
        ".py.pyi.pyx.ipynb.sh.bash.zsh.sbatch.bat.ps1.c.cc.cpp.h.hpp.cu.cuh.rs.go.java.js.ts.lua.jl"
        ".r.patch.diff.yaml.yml.toml.ini.cfg.conf.lock.md.rst.tex.html.htm.css.svg.";
    static const char data[] = ".csv.tsv.json.jsonl.ndjson.xml.bin.pt.pth.ckpt.safetensors.npy.";
    const char *name = file ? path_base(file) : "";

    if (has_ending(name, written) || (starts_with(head, "#!") && !is_named_as_log(name)))
        return error_not_recording(
            err, "code, settings or a document; name the file itself to have it searched");
    if (length >= IMPORT_HEAD_BYTES && *head && !memchr(head, '\n', length) &&
        !memchr(head, '\r', length))
        return error_not_recording(err, "data without lines, not a recording of GPU memory");
    if (has_ending(name, data))
        *patience_bytes = DATA_PATIENCE_BYTES;
    else if (is_named_as_log(name) || reads_as_log(head, length))
        *patience_bytes = INT64_MAX;
    else
        *patience_bytes = UNKNOWN_PATIENCE_BYTES;
    return 0;
}
