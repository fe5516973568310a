/* The bytes of a file, standard input or a buffer, decompressed if they are zstd or gzip.
 *
 * Readers consume the window [cursor, limit) directly and call stream_fill for more. A failure
 * (I/O, damaged compression, a limit) looks like the end of the data and is latched, so a reader
 * needs no checks of its own: import_stream asks stream_check afterwards. */
#ifndef BASE_STREAM_H
#define BASE_STREAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    STREAM_MAX_WINDOW_BYTES = 64 << 20, /* the most that one string or JSON element may take */
    STREAM_MAX_LINE_BYTES = 1 << 20,
    /* Past the allowance, compressed data may grow at most this many times. */
    STREAM_MAX_EXPANSION = 2000,
    STREAM_EXPANSION_ALLOWANCE_BYTES = 256 << 20,
    /* Lines take longer to read, so their allowance is less, and each counts as at least this long.
     */
    STREAM_LINES_ALLOWANCE_BYTES = 32 << 20,
    STREAM_LEAST_LINE_BYTES = 32,
};

struct stream {
    const unsigned char *cursor, *limit;
    struct stream_state *state;
};

/* "-" is standard input. `bytes_read`, if not NULL, counts raw bytes for a progress display. */
int stream_open(struct stream *stream, const char *path, atomic_llong *bytes_read,
                struct error *err);
/* Borrows `bytes` until the stream is closed. */
void stream_open_memory(struct stream *stream, const void *bytes, size_t length);
void stream_close(struct stream *stream);

/* Makes the window at least `wanted` bytes long, unless the data ends first, and returns its
 * length. This may move the window: pointers into it do not survive. A NUL follows it. */
size_t stream_fill(struct stream *stream, size_t wanted);
/* Decompressed bytes before the cursor. */
int64_t stream_offset(const struct stream *stream);
/* The path, if the bytes are that regular file's own (not piped or decompressed); else NULL. */
const char *stream_plain_path(const struct stream *stream);
/* -1 if the stream failed. */
int stream_check(const struct stream *stream, struct error *err);

/* Drops a byte-order mark at the start and from then on yields UTF-8, through iconv. */
void stream_decode_text(struct stream *stream);

struct line {
    char *text; /* NUL-terminated and writable; valid until the stream is next used */
    size_t length;
    int64_t number; /* from 1 */
    bool ended;     /* false for a last line without a line end, which may have been cut */
    bool overlong;  /* only its first STREAM_MAX_LINE_BYTES are here */
};

/* Lines end in LF, CRLF or CR. They may hold NUL bytes. False at the end of the data. */
bool stream_line(struct stream *stream, struct line *line);

/* Reads what is left of the raw input, and gives its size and hash. */
void stream_fingerprint(struct stream *stream, int64_t *size_bytes, int64_t *hash);

#endif
