#include "import/json_scan.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char ends_early[] = "the file ends early";
static const char too_deep[] = "it is nested more than 200 deep";

void json_fail(struct json_scan *scan, const char *fault)
{
    if (scan->fault)
        return;
    scan->fault = fault;
    scan->fault_offset = stream_offset(scan->stream);
}

int json_check(const struct json_scan *scan, struct error *err)
{
    if (!scan->fault)
        return 0;
    return error_set(err, "invalid JSON at byte %" PRId64 ": %s", scan->fault_offset, scan->fault);
}

static bool is_space(unsigned char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

char json_peek(struct json_scan *scan)
{
    struct stream *stream = scan->stream;

    while (!scan->fault) {
        while (is_space(*stream->cursor))
            stream->cursor++;
        if (stream->cursor < stream->limit)
            return (char)*stream->cursor;
        if (!stream_fill(stream, 1))
            break;
    }
    return 0;
}

static bool expect(struct json_scan *scan, char wanted, const char *fault)
{
    if (json_peek(scan) == wanted) {
        scan->stream->cursor++;
        return true;
    }
    json_fail(scan, scan->stream->cursor < scan->stream->limit ? fault : ends_early);
    return false;
}

void json_open(struct json_scan *scan, char bracket)
{
    if (!expect(scan, bracket, bracket == '{' ? "an object is expected" : "a list is expected"))
        return;
    if (++scan->depth > JSON_MAX_DEPTH)
        json_fail(scan, too_deep);
    scan->at_first = true;
}

static bool next_item(struct json_scan *scan, char closing)
{
    bool is_first = scan->at_first;

    scan->at_first = false;
    if (json_peek(scan) == closing) {
        scan->stream->cursor++;
        scan->depth--;
        return false;
    }
    return is_first ? !scan->fault : expect(scan, ',', "a comma is missing");
}

bool json_element(struct json_scan *scan)
{
    return next_item(scan, ']');
}

bool json_member(struct json_scan *scan, struct json_span *key)
{
    if (!next_item(scan, '}'))
        return false;
    if (json_peek(scan) != '"')
        return expect(scan, '"', "a key is expected");
    struct json_span raw = json_raw(scan);
    if (scan->fault)
        return false;
    size_t length = raw.length - 2 < JSON_MAX_KEY_BYTES ? raw.length - 2 : JSON_MAX_KEY_BYTES;
    memcpy(scan->key, raw.bytes + 1, length);
    scan->key[length] = '\0';
    *key = (struct json_span){scan->key, length};
    return expect(scan, ':', "a colon is missing");
}

/* The measuring functions return the end of what starts at `at`, or NULL if the window ends first.
 */
static const char *string_end(const char *at, const char *limit)
{
    for (const char *quote = at; (quote = memchr(quote + 1, '"', (size_t)(limit - quote - 1)));) {
        const char *escapes = quote;
        while (escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0)
            return quote + 1;
    }
    return NULL;
}

static const char *container_end(struct json_scan *scan, const char *at, const char *limit)
{
    int depth = 0;

    while (at && at < limit) {
        if (*at == '"') {
            at = string_end(at, limit);
            continue;
        }
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at++;
        if (scan->depth + depth > JSON_MAX_DEPTH)
            json_fail(scan, too_deep);
        if (!depth || scan->fault)
            return at;
    }
    return NULL;
}

static const char *word_end(const char *at, const char *limit)
{
    while ((*at >= '0' && *at <= '9') || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z') ||
           *at == '-' || *at == '+' || *at == '.')
        at++;
    return at < limit ? at : NULL;
}

struct json_span json_raw(struct json_scan *scan)
{
    struct stream *stream = scan->stream;
    char first = json_peek(scan);

    while (!scan->fault) {
        const char *at = (const char *)stream->cursor, *limit = (const char *)stream->limit;
        const char *end = first == '"'                   ? string_end(at, limit)
                          : first == '[' || first == '{' ? container_end(scan, at, limit)
                                                         : word_end(at, limit);
        size_t length = (size_t)(limit - at);
        if (end == at)
            json_fail(scan, "a value is expected");
        else if (!end && stream_fill(stream, 2 * length + 1) == length)
            json_fail(scan, ends_early);
        if (end && !scan->fault) {
            stream->cursor += end - at;
            return (struct json_span){at, (size_t)(end - at)};
        }
    }
    return (struct json_span){"", 0};
}

void json_skip(struct json_scan *scan)
{
    char first = json_peek(scan);
    struct json_span key;

    if (first != '{' && first != '[') {
        json_raw(scan);
        return;
    }
    const char *at = (const char *)scan->stream->cursor;
    const char *end = container_end(scan, at, (const char *)scan->stream->limit);
    if (end) {
        scan->stream->cursor += end - at;
        return;
    }
    json_open(scan, first);
    while (first == '{' ? json_member(scan, &key) : json_element(scan))
        json_skip(scan);
}

bool json_is(struct json_span span, const char *text)
{
    return strlen(text) == span.length && memcmp(span.bytes, text, span.length) == 0;
}

static bool push_digit(uint64_t *number, int digit)
{
    return !__builtin_mul_overflow(*number, 10U, number) &&
           !__builtin_add_overflow(*number, (unsigned)digit, number);
}

static const char *skip_digits(const char *at, const char *end)
{
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at;
}

bool json_number(struct json_span raw, int decimals, int64_t *value)
{
    const char *end = raw.bytes + raw.length;
    bool negative = raw.length && raw.bytes[0] == '-';
    const char *first = raw.bytes + negative, *point = skip_digits(first, end), *last = point;
    long exponent = 0;
    uint64_t number = 0;

    if (last < end && *last == '.')
        last = skip_digits(last + 1, end);
    if (last < end) {
        const char *digits = last + 1 + (last + 1 < end && (last[1] == '-' || last[1] == '+'));
        if ((*last | 0x20) != 'e' || digits == end || end - digits > 3 ||
            skip_digits(digits, end) != end)
            return false;
        for (; digits < end; digits++)
            exponent = exponent * 10 + (*digits - '0');
        exponent *= last[1] == '-' ? -1 : 1;
    }
    const char *at = first;
    for (long left = point - first + exponent + decimals; left > 0; left--) {
        at += at == point && at < last;
        if (!push_digit(&number, at < last ? *at++ - '0' : 0))
            return false;
    }
    if (first == point || (negative && number > INT64_MAX))
        return false;
    *value = negative ? -(int64_t)number : (int64_t)number;
    return true;
}

bool json_string(struct json_span raw, struct text *out)
{
    text_clear(out);
    if (raw.length < 2 || raw.bytes[0] != '"')
        return false;
    cJSON *decoded =
        memchr(raw.bytes, '\\', raw.length) ? cJSON_ParseWithLength(raw.bytes, raw.length) : NULL;
    const char *string = cJSON_GetStringValue(decoded);
    if (string)
        text_puts(out, string);
    else /* broken escapes stay as written */
        text_append(out, raw.bytes + 1, raw.length - 2);
    cJSON_Delete(decoded);
    return true;
}
