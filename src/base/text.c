#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/vec.h"

static char *make_room(struct text *text, size_t more)
{
    if (text->length + more + 1 > text->capacity)
        text->bytes = vec_grow(text->bytes, &text->capacity, text->length + more + 1, 1);
    return text->bytes + text->length;
}

void text_append(struct text *text, const char *bytes, size_t length)
{
    char *end = make_room(text, length);

    if (length)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

void text_puts(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    va_list again;

    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        return;
    vsnprintf(make_room(text, (size_t)length), (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

/* The length of the character at `bytes`, or 0 if none that XML and JSON allow starts there. */
static size_t decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool reserved = (*code >= 0xd800 && *code <= 0xdfff) || (*code | 1) == 0xffff;
    return *code < lowest[length] || *code > 0x10ffff || reserved ? 0 : length;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_append_clean(struct text *text, const char *string, bool keep_controls)
{
    const char *clean = string;

    while (*string) {
        uint32_t code;
        size_t length = decode((const unsigned char *)string, &code);
        if (length && (keep_controls || !is_control(code))) {
            string += length;
            continue;
        }
        text_append(text, clean, (size_t)(string - clean));
        text_append(text, *string == CODE_MARK ? "`" : "?", 1);
        string += length ? length : 1;
        clean = string;
    }
    text_append(text, clean, (size_t)(string - clean));
}

void text_append_marked(struct text *text, const char *words)
{
    size_t at = text->length;

    for (text_puts(text, words); at < text->length; at++)
        if (text->bytes[at] == '`')
            text->bytes[at] = CODE_MARK;
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

void text_clear(struct text *text)
{
    text->length = 0;
    if (text->bytes)
        text->bytes[0] = '\0';
}

void text_release(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), tail = strlen(suffix);

    return length >= tail && strcmp(string + length - tail, suffix) == 0;
}

bool same_string(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

int compare_naturally(const char *a, const char *b)
{
    while (*a || *b) {
        size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
        size_t length = a_digits && b_digits ? a_digits : 1;
        int order = a_digits && b_digits && a_digits != b_digits ? COMPARE(a_digits, b_digits)
                                                                 : memcmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return 0;
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

size_t path_length_uncompressed(const char *path)
{
    bool is_compressed =
        ends_with(path, ".gz") || ends_with(path, ".zst") || ends_with(path, ".zstd");

    return is_compressed ? (size_t)(strrchr(path, '.') - path) : strlen(path);
}

bool path_same_folder(const char *a, const char *b)
{
    return path_base(a) - a == path_base(b) - b && strncmp(a, b, (size_t)(path_base(a) - a)) == 0;
}
