#include "base/error.h"

#include <stdio.h>

#include "base/text.h"

void error_describe(struct error *err, enum error_kind kind, const char *format, ...)
{
    struct text message = {0}; /* the arguments may point into `err` */
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    err->kind = kind;
    snprintf(err->message, sizeof err->message, "%s", text_string(&message));
    text_release(&message);
}

void error_prepend(struct error *err, const char *format, ...)
{
    struct text context = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&context, format, arguments);
    va_end(arguments);
    error_describe(err, err->kind, "%s: %s", text_string(&context), err->message);
    text_release(&context);
}
