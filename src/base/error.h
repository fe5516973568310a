/* Fallible functions return 0 or -1 and describe the failure in a `struct error`, which only the
 * command layer prints. A message starts in lower case, quotes its subject, gives the line or byte
 * offset and, after a semicolon, the remedy. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

enum error_kind {
    ERROR_FAILURE,      /* bad input or a failed operation: exit 1 */
    ERROR_MISUSE,       /* the command line is wrong: exit 2 */
    ERROR_NOT_RECORDING /* a file holds no GPU memory data: skipped in a folder, else exit 1 */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

void error_describe(struct error *err, enum error_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prepend(struct error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline int error_result(void)
{
    return -1;
}

/* Each evaluates to -1. They are macros so that static analysis sees it. */
#define error_set(err, ...) (error_describe(err, ERROR_FAILURE, __VA_ARGS__), error_result())
#define error_misuse(err, ...) (error_describe(err, ERROR_MISUSE, __VA_ARGS__), error_result())
#define error_not_recording(err, ...)                                                              \
    (error_describe(err, ERROR_NOT_RECORDING, __VA_ARGS__), error_result())
/* Puts "CONTEXT: " before the message and keeps its kind. */
#define error_prefix(err, ...) (error_prepend(err, __VA_ARGS__), error_result())

#endif
