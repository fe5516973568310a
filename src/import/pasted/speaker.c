#include "import/pasted/speaker.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "import/timestamp.h"

enum { MOST_RANKS = 1 << 16 };

/* Reads the number after a tag's name, and returns what follows the tag; else NULL. */
static const char *read_tag(const char *text, const char *name, int64_t *value)
{
    size_t length = strlen(name);

    if (tolower((unsigned char)*text) != *name || strncasecmp(text, name, length) != 0)
        return NULL;
    text += length;
    text += *text == ':' || *text == '=';
    text += *text == ' ';
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 9 || isalpha((unsigned char)text[digits]))
        return NULL;
    *value = strtol(text, NULL, 10);
    text += digits;
    return text + strspn(text, "]):");
}

struct speaker speaker_of(const char *line, size_t length)
{
    struct speaker speaker = {NO_VALUE, NO_VALUE, stamp_missing, 0, 0};
    size_t indent = strspn(line, " "), digits = strspn(line + indent, "0123456789");
    int64_t task = NO_VALUE;

    if (digits && digits <= 5 && line[indent + digits] == ':' && line[indent + digits + 1] == ' ') {
        task = strtol(line, NULL, 10);
        speaker.prefix_length = indent + digits + 1;
    }
    speaker.time = timestamp_leading(line + speaker.prefix_length);
    for (size_t i = 0; i < length; i++) {
        if (i && !strchr(" [(_", line[i - 1]))
            continue;
        if (strchr("TDP", line[i]) && line[i + 1] == 'P' && isdigit((unsigned char)line[i + 2])) {
            int64_t number = smaller(strtol(line + i + 2, NULL, 10), MOST_RANKS);
            task = line[i] == 'T' ? number : task;
            speaker.replica += line[i] == 'T' ? 0 : line[i] == 'D' ? number : number * MOST_RANKS;
        }
        if (i && line[i - 1] == '_')
            continue;
        const char *end = read_tag(line + i, "rank", &speaker.rank);
        if (!end && i && line[i - 1] == '[') /* torchrun --tee: the local rank */
            end = read_tag(line + i, "default", &task);
        if (end || (end = read_tag(line + i, "pid", &speaker.pid)))
            speaker.prefix_length = (size_t)(end - line);
    }
    if (!known(speaker.time.ns))
        speaker.time = timestamp_leading(line + speaker.prefix_length);
    if (!known(speaker.rank))
        speaker.rank = task;
    return speaker;
}

bool speaker_may_be(const struct speaker *a, const struct speaker *b)
{
    return (!known(a->rank) || !known(b->rank) || a->rank == b->rank) &&
           (!known(a->pid) || !known(b->pid) || a->pid == b->pid);
}
