/* Walks JSON too large to hold, one member or element at a time; cJSON gets the small pieces.
 *
 * The first fault is latched: from then on every loop ends and every value is empty, so callers ask
 * json_check once, at the end. Strings are found by their quotes alone, so bad escapes inside one
 * matter only if it is decoded.
 *
 *     json_open(&scan, '{');
 *     while (json_member(&scan, &key))
 *         if (json_is(key, "size")) size = json_raw(&scan); else json_skip(&scan);
 */
#ifndef IMPORT_JSON_SCAN_H
#define IMPORT_JSON_SCAN_H

#include "base/stream.h"
#include "base/text.h"

enum { JSON_MAX_DEPTH = 200, JSON_MAX_KEY_BYTES = 255 };

struct json_scan {
    struct stream *stream; /* set this and zero the rest */
    int depth;
    bool at_first; /* nothing was read yet from the innermost container */
    char key[JSON_MAX_KEY_BYTES + 1];
    const char *fault;
    int64_t fault_offset;
};

struct json_span {
    const char *bytes;
    size_t length;
};

/* The first character of the next value; 0 at the end of the data or after a fault. */
char json_peek(struct json_scan *scan);
/* Enters the object ('{') or array ('[') that must come next. */
void json_open(struct json_scan *scan, char bracket);
/* Each moves to the next value, which the caller must consume, or leaves the container and returns
 * false. The key is as written, without quotes, and lasts until the next key is read. */
bool json_member(struct json_scan *scan, struct json_span *key);
bool json_element(struct json_scan *scan);
/* Consumes a value and gives its text, valid until the scan moves on. */
struct json_span json_raw(struct json_scan *scan);
/* Consumes a value of any size. */
void json_skip(struct json_scan *scan);
/* Latches a fault at the current place; `fault` must be a literal. */
void json_fail(struct json_scan *scan, const char *fault);
/* Describes the fault as "invalid JSON at byte N: ...". */
int json_check(const struct json_scan *scan, struct error *err);

bool json_is(struct json_span span, const char *text);
/* A number times 10^decimals, exact where a double is not; further digits are dropped. Integers
 * from 2^63 to 2^64 - 1 keep their bits. False for anything else. */
bool json_number(struct json_span raw, int decimals, int64_t *value);
/* Replaces `out` with the decoded string. False if `raw` is not one. */
bool json_string(struct json_span raw, struct text *out);

#endif
