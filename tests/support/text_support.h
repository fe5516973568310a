/* Shorthands for the tests of the text readers. */
#ifndef TESTS_TEXT_SUPPORT_H
#define TESTS_TEXT_SUPPORT_H

#include <string.h>

#include "base/text.h"
#include "support.h"

static inline const struct source *source_with(const char *text,
                                               const struct import_options *options)
{
    struct error err = {0};
    const struct recording *recording = import_bytes(text, strlen(text), options, &err);

    assert_string_equal(recording ? "" : err.message, "");
    return &recording->source;
}

static inline const struct log *log_of(const char *text)
{
    return &source_with(text, NULL)->log;
}

static inline void assert_refused(const char *text, const struct import_options *options,
                                  enum error_kind kind, const char *cause)
{
    struct error err;

    assert_null(import_bytes(text, strlen(text), options, &err));
    assert_contains(err.message, cause);
    assert_int_equal(err.kind, kind);
}

/* With every `old` replaced. */
static inline const char *replaced(const char *text, const char *old, const char *with)
{
    struct text result = {0};

    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        text_printf(&result, "%.*s%s", (int)(found - text), text, with);
    text = formatted("%s%s", text_string(&result), text);
    text_release(&result);
    return text;
}

/* As a web page shows it: runs of spaces are one, and lines start with none. */
static inline const char *without_padding(const char *text)
{
    while (strstr(text, "  "))
        text = replaced(text, "  ", " ");
    return replaced(text, "\n ", "\n");
}

#endif
