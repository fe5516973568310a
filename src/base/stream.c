/* Three stages: raw chunks, decompression, and an optional text conversion, into the window. */
#include "base/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

/* The fingerprint hashes whole chunks, so this size is part of the store format. A fuzzer's
 * inputs are short, and it would spend its time on preparing such large buffers. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { CHUNK_BYTES = 1 << 10 };
#else
enum { CHUNK_BYTES = 128 << 10 };
#endif

struct stream_state {
    int fd; /* -1 for a buffer */
    char *plain_path;
    const unsigned char *memory;
    size_t memory_left;
    atomic_llong *bytes_read;

    unsigned char *chunk;
    size_t chunk_next, chunk_length;
    int64_t raw_bytes;
    uint64_t raw_hash;
    bool raw_ended;

    ZSTD_DStream *zstd;
    z_stream *gzip;
    bool inside_frame;
    int64_t decompressed_bytes;

    bool converting;
    iconv_t converter;
    struct text unconverted;

    unsigned char *window;
    size_t window_capacity;
    int64_t window_offset;
    struct text long_line;
    int64_t lines, counted_line_bytes;

    bool ended, failed;
    struct error failure;
};

static size_t read_raw(struct stream_state *state, unsigned char *into)
{
    size_t length = 0;

    if (state->fd < 0) {
        length = state->memory_left < CHUNK_BYTES ? state->memory_left : CHUNK_BYTES;
        if (length) {
            memcpy(into, state->memory, length);
            state->memory += length;
            state->memory_left -= length;
        }
    }
    while (state->fd >= 0 && !state->raw_ended && length < CHUNK_BYTES) {
        ssize_t got = read(state->fd, into + length, CHUNK_BYTES - length);
        if (got < 0 && errno != EINTR)
            state->failed = error_set(&state->failure, "cannot read: %s", strerror(errno));
        state->raw_ended = got == 0 || state->failed;
        length += got > 0 ? (size_t)got : 0;
    }
    if (length)
        state->raw_hash = hash_bytes(state->raw_hash, into, length);
    state->raw_bytes += (int64_t)length;
    if (state->bytes_read)
        *state->bytes_read += (long long)length;
    return length;
}

static size_t chunk_left(struct stream_state *state)
{
    if (state->chunk_next == state->chunk_length) {
        state->chunk_length = read_raw(state, state->chunk);
        state->chunk_next = 0;
    }
    return state->chunk_length - state->chunk_next;
}

/* How much of the file the decompressor has taken. */
static int64_t raw_offset(const struct stream_state *state)
{
    return state->raw_bytes - (int64_t)(state->chunk_length - state->chunk_next);
}

static size_t fail_damaged(struct stream_state *state, const char *why)
{
    state->failed = error_set(&state->failure,
                              "the %s data is damaged at byte %" PRId64 " (%s); copy or compress "
                              "the file again",
                              state->zstd ? "zstd" : "gzip", raw_offset(state), why);
    return 0;
}

static size_t step_zstd(struct stream_state *state, unsigned char *into)
{
    ZSTD_inBuffer input = {state->chunk, state->chunk_length, state->chunk_next};
    ZSTD_outBuffer output = {into, CHUNK_BYTES, 0};
    size_t status = ZSTD_decompressStream(state->zstd, &output, &input);

    state->chunk_next = input.pos;
    state->inside_frame = status != 0;
    return ZSTD_isError(status) ? fail_damaged(state, ZSTD_getErrorName(status)) : output.pos;
}

static size_t step_gzip(struct stream_state *state, unsigned char *into)
{
    z_stream *gzip = state->gzip;

    gzip->next_in = state->chunk + state->chunk_next;
    gzip->avail_in = (uInt)(state->chunk_length - state->chunk_next);
    gzip->next_out = into;
    gzip->avail_out = CHUNK_BYTES;
    int status = inflate(gzip, Z_NO_FLUSH);
    state->chunk_next = state->chunk_length - gzip->avail_in;
    state->inside_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        inflateReset(gzip); /* another member may follow */
    else if (status != Z_OK && status != Z_BUF_ERROR)
        return fail_damaged(state, gzip->msg ? gzip->msg : zError(status));
    return CHUNK_BYTES - gzip->avail_out;
}

/* Each stage writes up to CHUNK_BYTES and returns how many; 0 is the end. */
static size_t read_decompressed(struct stream_state *state, unsigned char *into)
{
    size_t length = 0;

    if (!state->zstd && !state->gzip) {
        length = state->chunk_length - state->chunk_next; /* the chunk that told the format */
        state->chunk_next = state->chunk_length;
        return length ? (memcpy(into, state->chunk, length), length) : read_raw(state, into);
    }
    while (!length && !state->failed) {
        bool has_input = chunk_left(state) > 0;
        if (!has_input && !state->inside_frame)
            return 0;
        length = state->zstd ? step_zstd(state, into) : step_gzip(state, into);
        if (!length && !has_input && state->inside_frame && !state->failed)
            return fail_damaged(state, "it ends early");
    }
    int64_t earned_bytes = STREAM_MAX_EXPANSION * raw_offset(state);
    state->decompressed_bytes += (int64_t)length;
    if (state->decompressed_bytes > STREAM_EXPANSION_ALLOWANCE_BYTES + earned_bytes ||
        state->counted_line_bytes > STREAM_LINES_ALLOWANCE_BYTES + earned_bytes)
        state->failed = error_set(&state->failure,
                                  "it expands more than %d times, or into more lines than that "
                                  "would hold, which no recording does; "
                                  "decompress it first if it is one",
                                  STREAM_MAX_EXPANSION);
    return state->failed ? 0 : length;
}

static size_t read_converted(struct stream_state *state, unsigned char *into)
{
    struct text *pending = &state->unconverted;

    for (;;) {
        char *input = pending->bytes, *output = (char *)into;
        size_t input_left = pending->length, room = CHUNK_BYTES;
        if (iconv(state->converter, &input, &input_left, &output, &room) == (size_t)-1 &&
            errno == EILSEQ) {
            state->failed = error_set(&state->failure, "its UTF-16 text is damaged; save it as "
                                                       "UTF-8");
            return 0;
        }
        memmove(pending->bytes, input, input_left);
        pending->length = input_left;
        if (room < CHUNK_BYTES)
            return CHUNK_BYTES - room;
        size_t length = read_decompressed(state, into);
        if (!length)
            return 0;
        text_append(pending, (char *)into, length);
    }
}

static void begin(struct stream *stream, struct stream_state *state)
{
    static const unsigned char zstd_frame[] = {0x28, 0xb5, 0x2f, 0xfd}, gzip[] = {0x1f, 0x8b};
    static const unsigned char zstd_skippable[] = {0x50, 0x2a, 0x4d, 0x18}; /* pzstd's files */

    state->chunk = xreallocarray(NULL, CHUNK_BYTES, 1);
    size_t length = chunk_left(state);
    if (length >= 4 &&
        (!memcmp(state->chunk, zstd_frame, 4) || !memcmp(state->chunk, zstd_skippable, 4))) {
        state->zstd = memory_check(ZSTD_createDStream());
    } else if (length >= 2 && !memcmp(state->chunk, gzip, 2)) {
        state->gzip = xcalloc(1, sizeof *state->gzip);
        memory_check(inflateInit2(state->gzip, 16 + MAX_WBITS) == Z_OK ? state : NULL);
    }
    state->window_capacity = 2 * CHUNK_BYTES + 1;
    state->window = xreallocarray(NULL, state->window_capacity, 1);
    state->window[0] = '\0';
    *stream = (struct stream){state->window, state->window, state};
}

int stream_open(struct stream *stream, const char *path, atomic_llong *bytes_read,
                struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return error_set(err, "cannot open: %s", strerror(errno));
    struct stream_state *state = xcalloc(1, sizeof *state);
    state->fd = fd;
    state->bytes_read = bytes_read;
    begin(stream, state);
    if (!is_stdin && !state->zstd && !state->gzip && !fstat(fd, &status) && S_ISREG(status.st_mode))
        state->plain_path = xstrdup(path);
    return 0;
}

void stream_open_memory(struct stream *stream, const void *bytes, size_t length)
{
    struct stream_state *state = xcalloc(1, sizeof *state);

    state->fd = -1;
    state->memory = bytes;
    state->memory_left = length;
    begin(stream, state);
}

void stream_close(struct stream *stream)
{
    struct stream_state *state = stream->state;

    if (!state)
        return;
    if (state->fd >= 0)
        close(state->fd);
    if (state->gzip)
        inflateEnd(state->gzip);
    if (state->converting)
        iconv_close(state->converter);
    ZSTD_freeDStream(state->zstd);
    text_release(&state->unconverted);
    text_release(&state->long_line);
    free(state->gzip);
    free(state->plain_path);
    free(state->chunk);
    free(state->window);
    free(state);
    *stream = (struct stream){0};
}

size_t stream_fill(struct stream *stream, size_t wanted)
{
    struct stream_state *state = stream->state;
    size_t length = (size_t)(stream->limit - stream->cursor);

    if (length >= wanted || state->ended || state->failed)
        return length;
    if (wanted > STREAM_MAX_WINDOW_BYTES) {
        state->failed = error_set(&state->failure,
                                  "the value at byte %" PRId64 " is longer than the limit of %d "
                                  "MiB; the file is damaged or is no recording",
                                  stream_offset(stream), STREAM_MAX_WINDOW_BYTES >> 20);
        return length;
    }
    state->window_offset = stream_offset(stream);
    if (stream->cursor != state->window)
        memmove(state->window, stream->cursor, length);
    while (length < wanted && !state->ended) {
        if (length + CHUNK_BYTES >= state->window_capacity) {
            state->window_capacity *= 2;
            state->window = xreallocarray(state->window, state->window_capacity, 1);
        }
        size_t more = state->converting ? read_converted(state, state->window + length)
                                        : read_decompressed(state, state->window + length);
        state->ended = !more;
        length += more;
    }
    state->window[length] = '\0';
    stream->cursor = state->window;
    stream->limit = state->window + length;
    return length;
}

int64_t stream_offset(const struct stream *stream)
{
    return stream->state->window_offset + (stream->cursor - stream->state->window);
}

const char *stream_plain_path(const struct stream *stream)
{
    return stream->state->plain_path;
}

int stream_check(const struct stream *stream, struct error *err)
{
    if (!stream->state->failed)
        return 0;
    *err = stream->state->failure;
    return -1;
}

void stream_decode_text(struct stream *stream)
{
    struct stream_state *state = stream->state;
    size_t length = stream_fill(stream, 3);
    const char *head = (const char *)stream->cursor;

    if (starts_with(head, "\xef\xbb\xbf"))
        stream->cursor += 3;
    if (state->converting || !(starts_with(head, "\xff\xfe") || starts_with(head, "\xfe\xff")))
        return;
    state->converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)state->converter == -1) {
        state->failed = error_set(&state->failure, "iconv lacks UTF-16; save the file as UTF-8");
        return;
    }
    state->converting = true;
    state->ended = false;
    text_append(&state->unconverted, head, length);
    stream->limit = stream->cursor;
}

bool stream_line(struct stream *stream, struct line *line)
{
    struct stream_state *state = stream->state;
    struct text *copy = &state->long_line;

    *line = (struct line){0};
    text_clear(copy);
    while (!line->ended && stream_fill(stream, 1)) {
        const char *start = (const char *)stream->cursor;
        size_t length = strcspn(start, "\r\n"), room = STREAM_MAX_LINE_BYTES - copy->length;
        while (!start[length] && stream->cursor + length < stream->limit)
            length += 1 + strcspn(start + length + 1, "\r\n");
        line->overlong |= length > room;
        text_append(copy, start, length < room ? length : room);
        stream->cursor += length;
        line->ended = stream->cursor < stream->limit;
    }
    if (!line->ended && !copy->length)
        return false;
    if (line->ended && *stream->cursor++ == '\r' && stream_fill(stream, 1) &&
        *stream->cursor == '\n')
        stream->cursor++;
    line->text = copy->bytes;
    line->length = copy->length;
    line->number = ++state->lines;
    state->counted_line_bytes +=
        copy->length > STREAM_LEAST_LINE_BYTES ? (int64_t)copy->length : STREAM_LEAST_LINE_BYTES;
    return true;
}

void stream_fingerprint(struct stream *stream, int64_t *size_bytes, int64_t *hash)
{
    struct stream_state *state = stream->state;

    while (read_raw(state, state->chunk))
        continue;
    state->chunk_next = state->chunk_length = 0;
    *size_bytes = state->raw_bytes;
    *hash = (int64_t)(state->raw_hash >> 1);
}
