/* Files that people hand over in hope, which hold no memory data or which only their own tools can
 * read. Each is known by its first bytes and answered with what to do instead. */
#include "import/unsupported.h"

#include <string.h>

#include "base/text.h"
#include "import/import.h"

#define RECORD_A_JOB "record the job with 'gpumem-analyze record -o run -- COMMAND'"
#define CHECKPOINT "which holds tensors and not where memory went; " RECORD_A_JOB
#define UNPACK(command) "unpack it with '" command "' and give what comes out"
#define NSYS_EXPORT                                                                                \
    "'nsys export --type=sqlite REPORT.nsys-rep' (it must have been recorded with 'nsys profile "  \
    "--cuda-memory-usage=true')"

struct known_format {
    size_t offset;
    const char *magic;
    size_t magic_length;
    const char *mention; /* must also stand somewhere in the head; may be NULL */
    const char *message;
};

#define AT(offset, magic) offset, magic, sizeof magic - 1

/* The first that fits is taken. */
static const struct known_format formats[] = {
    {AT(0, "NVIDIA Tegra Profiler Report"), NULL,
     "an Nsight Systems report, which only NVIDIA's tools can read; export it with " NSYS_EXPORT},
    {AT(0, "NVR\0"), NULL,
     "an Nsight Compute report, which measures kernels and has no allocations; " RECORD_A_JOB},
    {AT(0, "PK\3\4"), "/data.pkl", "a torch.save checkpoint, " CHECKPOINT},
    {AT(2, "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"), NULL,
     "a torch.save checkpoint, " CHECKPOINT},
    {AT(4, "\0\0\0\0{"), "\"data_offsets\"", "a safetensors file, " CHECKPOINT},
    {AT(4, "\0\0\0\0{\"__metadata__\""), NULL, "a safetensors file, " CHECKPOINT},
    {AT(0, "GGUF"), "general.", "a GGUF model, " CHECKPOINT},
    {AT(0, "\x93NUMPY"), NULL, "a NumPy file, " CHECKPOINT},
    {AT(0, "\x89HDF\r\n"), NULL,
     "an HDF5 file; if Nsight Systems wrote it, export the report again with " NSYS_EXPORT},
    {AT(1, "\0\0\0\0\0\0\0"), "brain.Event:",
     "a TensorBoard event file; give the profiler's *.pt.trace.json, or " RECORD_A_JOB},
    {AT(0, "PK\3\4"), "xl/w",
     "an Excel workbook; save the sheet with the log as CSV and give that"},
    {AT(0, "PK\3\4"), NULL, "a zip archive; " UNPACK("unzip FILE")},
    {AT(257, "ustar\0"), NULL, "a tar archive; " UNPACK("tar -xf FILE")},
    {AT(257, "ustar  \0"), NULL, "a tar archive; " UNPACK("tar -xf FILE")},
    {AT(0, "\3757zXZ\0"), NULL, "compressed with xz; " UNPACK("xz -dk FILE")},
    {AT(4, "1AY&SY"), "BZh", "compressed with bzip2; " UNPACK("bzip2 -dk FILE")},
    {AT(0, "\x04\x22\x4d\x18"), NULL, "compressed with lz4; " UNPACK("lz4 -d FILE")},
    {AT(0, "7z\xbc\xaf\x27\x1c"), NULL, "a 7-Zip archive; " UNPACK("7z x FILE")},
    {AT(0, "Rar!\x1a\x07"), NULL, "a RAR archive; " UNPACK("unrar x FILE")},
    {AT(0, "version https://git-lfs"), NULL,
     "only a Git LFS pointer to the file; fetch the file itself with 'git lfs pull'"},
    {AT(0, "series,"), ",requested_bytes,",
     "a timeline that this program wrote; give the recordings that it was made from"},
    {AT(0, "\x89PNG\r\n"), NULL, "a picture; give the text or the file that it shows"},
    {AT(0, "<html>"), "GPU Memory Timeline HTML",
     "a picture of a memory timeline; give export_memory_timeline a path that ends in .json"},
    {AT(0, ""), "/MemoryViz.js\"",
     "a page of PyTorch's memory viewer; give the snapshot itself, as "
     "torch.cuda.memory._dump_snapshot() writes it"},
};

static const struct known_format *format_of(const char *head, size_t length)
{
    for (const struct known_format *format = formats; format < formats + COUNT_OF(formats);
         format++)
        if (length >= format->offset + format->magic_length &&
            memcmp(head + format->offset, format->magic, format->magic_length) == 0 &&
            (!format->mention || memmem(head, length, format->mention, strlen(format->mention))))
            return format;
    return NULL;
}

static bool recognises(const char *head, size_t length)
{
    return format_of(head, length);
}

static int refuse(struct stream *stream, const struct import_options *options,
                  struct recording *out, struct error *err)
{
    const struct known_format *format =
        format_of((const char *)stream->cursor, (size_t)(stream->limit - stream->cursor));

    (void)options, (void)out;
    return error_not_recording(err, "%s", format ? format->message : NOTE_UNKNOWN_FILE);
}

const struct importer unsupported_importer = {recognises, refuse};

void unsupported_explain_by_name(const char *file, struct error *err)
{
    if (file && ends_with(file, ".qdstrm"))
        error_describe(err, ERROR_NOT_RECORDING,
                       "the raw stream of an Nsight Systems session; make a report of it with "
                       "'QdstrmImporter -i FILE', from the same release, then " NSYS_EXPORT);
}
