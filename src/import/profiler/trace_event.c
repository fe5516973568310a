#include "import/profiler/trace_event.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"

/* A longer event must be valid JSON. */
enum { LOOKAHEAD_BYTES = 128 << 10 };

static const char *past_space(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

static const char *find(const char *at, const char *end, const char *text)
{
    return memmem(at, (size_t)(end - at), text, strlen(text));
}

/* Whether the end of a container follows, or a comma and then `next`. */
static bool ends_item(const char *at, const char *end, char closing, char next)
{
    at = past_space(at, end);
    if (at == end || *at != ',')
        return at < end && *at == closing;
    at = past_space(at + 1, end);
    return at < end && *at == next;
}

/* PyTorch indents an event's members by four spaces and its last brace by two. */
static const char *end_by_layout(const char *start, const char *limit)
{
    static const char closing[] = "\n  }", phase[] = "\"ph\":";
    const char *end = start;

    do {
        if (!(end = find(end, limit, closing)))
            return NULL;
        end += strlen(closing);
    } while (!ends_item(end, limit, ']', '{'));
    const char *first_phase = find(start, end, phase);
    return first_phase && !find(first_phase + 1, end, phase) ? end : NULL;
}

struct json_span trace_event_next(struct json_scan *scan, int64_t *searched_to)
{
    struct stream *stream = scan->stream;

    if (json_peek(scan) != '{' || stream_offset(stream) < *searched_to)
        return json_raw(scan);
    if (stream->limit - stream->cursor < LOOKAHEAD_BYTES)
        stream_fill(stream, 4 * LOOKAHEAD_BYTES);
    const char *start = (const char *)stream->cursor;
    int64_t length = smaller(stream->limit - stream->cursor, LOOKAHEAD_BYTES);
    if (!starts_with(start + 1 + (start[1] == '\r'), "\n    \""))
        return json_raw(scan);
    const char *end = end_by_layout(start, start + length);
    if (!end) {
        *searched_to = stream_offset(stream) + length;
        return json_raw(scan);
    }
    stream->cursor += end - start;
    return (struct json_span){start, (size_t)(end - start)};
}

/* The event's end if it lacks the key. */
static const char *value_of(struct json_span event, const char *key)
{
    const char *end = event.bytes + event.length;

    for (const char *at = event.bytes; (at = find(at, end, key));) {
        at = past_space(at + strlen(key), end);
        if (at < end && *at == ':')
            return past_space(at + 1, end);
    }
    return end;
}

static bool ends_member(const char *at, const char *end)
{
    at = past_space(at, end);
    if (at == end || *at != '}')
        return ends_item(at, end, '}', '"');
    return at + 1 == end || ends_item(at + 1, end, '}', '"');
}

struct json_span trace_event_string(struct json_span event, const char *key)
{
    const char *end = event.bytes + event.length, *start = value_of(event, key);

    if (start < end && *start == '"')
        for (const char *quote = start + 1; (quote = find(quote, end, "\"")); quote++)
            if (ends_member(quote + 1, end))
                return (struct json_span){start, (size_t)(quote + 1 - start)};
    return (struct json_span){"", 0};
}

int64_t trace_event_number(struct json_span event, const char *key, int decimals)
{
    const char *end = event.bytes + event.length, *start = value_of(event, key);
    int64_t value;

    /* Some releases quote their ids. */
    start += start < end && *start == '"';
    const char *at = start;
    while (at < end && (isalnum((unsigned char)*at) || *at == '-' || *at == '+' || *at == '.'))
        at++;
    return json_number((struct json_span){start, (size_t)(at - start)}, decimals, &value)
               ? value
               : NO_VALUE;
}
