#include "import/cuda/cupti_fields.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

/* Each in the order of its enumeration. */
static const char *const operations[] = {
    "ALLOCATE", "RELEASE", "MEM_POOL_CREATED", "MEM_POOL_DESTROYED", "MEM_POOL_TRIMMED", NULL};
static const char *const kinds[] = {"UNKNOWN", "PAGEABLE",      "PINNED",         "DEVICE", "ARRAY",
                                    "MANAGED", "DEVICE_STATIC", "MANAGED_STATIC", NULL};
static const char *const pool_types[] = {"INVALID", "LOCAL", "IMPORTED", NULL};

struct field {
    const char *key;
    size_t key_length, offset;
    const char *const *words; /* NULL for a number */
};

#define FIELD(key, member, words)                                                                  \
    {                                                                                              \
        key, sizeof key - 1, offsetof(struct cuda_event, member), words                            \
    }

static const struct field fields[] = {
    FIELD("memoryOperationType", operation, operations),
    FIELD("memoryKind", memory_kind, kinds),
    FIELD("size", size_bytes, NULL),
    FIELD("address", address, NULL),
    FIELD("pc", pc, NULL),
    FIELD("deviceId", device, NULL),
    FIELD("contextId", context, NULL),
    FIELD("streamId", stream, NULL),
    FIELD("processId", pid, NULL),
    FIELD("correlationId", correlation, NULL),
    FIELD("isAsync", is_async, NULL),
    FIELD("memoryPool", pool_type, pool_types),
    FIELD("memoryPoolAddress", pool_address, NULL),
    FIELD("memoryPoolThreshold", pool_threshold_bytes, NULL),
    FIELD("memoryPoolSize", pool_size_bytes, NULL),
    FIELD("memoryPoolUtilizedSize", pool_used_bytes, NULL),
    FIELD("memoryPoolOperation", operation, operations),
    FIELD("utilizedSize", pool_used_bytes, NULL),
    FIELD("releaseThreshold", pool_threshold_bytes, NULL),
    /* CUDA 11 */
    FIELD("devId", device, NULL),
    FIELD("ctxId", context, NULL),
    FIELD("procId", pid, NULL),
    FIELD("corrId", correlation, NULL),
    FIELD("memoryPoolType", pool_type, pool_types),
    FIELD("memoryPoolOperationType", operation, operations),
};

static const char *past_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static size_t word_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

bool cupti_number(const char **text, int64_t *value)
{
    const char *digits = past_blanks(*text);
    char *end;

    if (!isdigit((unsigned char)*digits))
        return false;
    errno = 0;
    *value = (int64_t)strtoull(digits, &end, digits[1] == 'x' ? 16 : 10);
    *text = end;
    return errno == 0 && known(*value);
}

bool cupti_times(const char **text, int64_t *start_ns, int64_t *end_ns)
{
    const char *at = past_blanks(*text);

    *end_ns = NO_VALUE;
    if (*at++ != '[' || !cupti_number(&at, start_ns))
        return false;
    at = past_blanks(at);
    if (*at == ',' || *at == '-') {
        at++;
        if (!cupti_number(&at, end_ns))
            return false;
        at = past_blanks(at);
    }
    if (*at != ']')
        return false;
    *text = at + 1;
    return true;
}

static bool read_word(const char **text, const char *const *words, int64_t *value)
{
    /* What the printers write for a value that they have no word for. */
    static const char unnamed[] = "<unknown>";
    size_t length = word_length(*text);

    if (words != operations && strncasecmp(*text, unnamed, strlen(unnamed)) == 0) {
        *text += strlen(unnamed);
        *value = 0;
        return true;
    }
    for (*value = 0; words[*value]; ++*value) {
        if (strncasecmp(*text, words[*value], length) == 0 && !words[*value][length]) {
            *text += length;
            return true;
        }
    }
    return false;
}

static const struct field *field_named(const char *key, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].key_length == length && strncasecmp(fields[i].key, key, length) == 0)
            return &fields[i];
    return NULL;
}

static bool read_value(const char **text, const struct field *field, struct cuda_event *event)
{
    int64_t *member = (int64_t *)((char *)event + field->offset);
    const char *at = past_blanks(*text + (**text == ':'));

    if (known(*member) ||
        !(field->words ? read_word(&at, field->words, member) : cupti_number(&at, member)))
        return false;
    at = past_blanks(at);
    if (strncasecmp(at, "bytes", strlen("bytes")) == 0)
        at = past_blanks(at + strlen("bytes"));
    *text = at;
    /* A comma inside a number would otherwise cut it short. */
    return !*at || (*at == ',' && !isdigit((unsigned char)at[1]));
}

bool cupti_fields(const char *text, struct cuda_event *event)
{
    while (*text) {
        text = past_blanks(text);
        size_t length = word_length(text);
        const struct field *field = field_named(text, length);

        text += length;
        if (field && !read_value(&text, field, event))
            return false;
        text += strcspn(text, ",[");
        if (*text == '[') /* the head of another record */
            return false;
        text += *text == ',';
    }
    return true;
}
