#include "import/recorder/fields.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"

const char *fields_word(struct fields *fields)
{
    char *word = fields->next;

    fields->next += strcspn(word, " ");
    if (*fields->next)
        *fields->next++ = '\0';
    fields->is_damaged |= !*word;
    return word;
}

int64_t fields_bits(struct fields *fields)
{
    const char *word = fields_word(fields);
    char *end;

    if (same_string(word, "-"))
        return NO_VALUE;
    errno = 0;
    uint64_t number = strtoull(word, &end, 10);
    fields->is_damaged |= errno || *end || *word < '0' || *word > '9';
    return (int64_t)number;
}

int64_t fields_number(struct fields *fields, int64_t most)
{
    int64_t number = fields_bits(fields);

    if (!known(number) || (number >= 0 && number <= most))
        return number;
    fields->is_damaged = true;
    return NO_VALUE;
}

const char *fields_text(const struct fields *fields, struct log *log)
{
    return *fields->next ? intern_string(&log->strings, fields->next) : NULL;
}

int fields_read_version(struct stream *stream, const char *signature, int64_t latest,
                        const char *what, struct error *err)
{
    struct line line;
    int64_t version = 0;

    if (!stream_line(stream, &line) || !integer_parse(line.text + strlen(signature), &version) ||
        version < 1)
        return error_set(err, "line 1: the %s's version is damaged; record it again", what);
    if (version > latest)
        return error_set(err,
                         "line 1: a %s of version %" PRId64
                         "; read it with the later release that recorded it",
                         what, version);
    return 0;
}
