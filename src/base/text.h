/* A growable string, and small tests on strings. A zeroed `struct text` is empty. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    char *bytes; /* NUL-terminated once anything was appended */
    size_t length, capacity;
};

void text_append(struct text *text, const char *bytes, size_t length);
void text_puts(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* Appends `string` as valid UTF-8, with '?' for each invalid byte. Unless `keep_controls`, the
 * characters that a terminal would act on (C0, C1, bidirectional overrides) become '?' too. */
void text_append_clean(struct text *text, const char *string, bool keep_controls);
/* Never NULL; valid until the next append. */
const char *text_string(const struct text *text);
void text_clear(struct text *text);
void text_release(struct text *text);

/* Writes the digits so that they end at `end`, and returns their start. For millions of numbers,
 * where printf would take most of the time. */
static inline char *digits_before(char *end, uint64_t value, unsigned base)
{
    do
        *--end = "0123456789abcdef"[value % base];
    while (value /= base);
    return end;
}

bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
/* Two NULLs are equal. */
bool same_string(const char *a, const char *b);
/* Like strcmp, but runs of digits compare as numbers: "step9" comes before "step10". */
int compare_naturally(const char *a, const char *b);
/* What follows the last slash. */
const char *path_base(const char *path);
/* The length without a compressor's ending, such as ".gz". */
size_t path_length_uncompressed(const char *path);
/* Whether they are the same up to the last slash. */
bool path_same_folder(const char *a, const char *b);

/* In our own sentences, backquotes enclose a command or code. In a user's text they mean nothing.
 * So ours are changed to this control character before the two are joined, and text_append_clean
 * changes them back. */
#define CODE_MARK '\x0e'
/* Appends words that are wholly ours, with CODE_MARK for each backquote. */
void text_append_marked(struct text *text, const char *words);

#endif
