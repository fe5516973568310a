#include "import/smi/figures.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "import/csv.h"

bool smi_is_missing(const char *text)
{
    static const char *const words[] = {"N/A", "-", "ERR!", "Not Supported", "NaN", "NA", "#N/A"};

    if (*text == '[')
        return ends_with(text, "]") && !strpbrk(text, "0123456789");
    if (*text >= '0' && *text <= '9')
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (toupper((unsigned char)*text) == *words[i] && strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

int64_t smi_size(const char *text)
{
    struct csv_number number;

    if (!csv_number(text, &number) || number.doubtful_mark)
        return NO_VALUE;
    return size_of(number.value, logged_unit_bytes(number.rest, strlen(number.rest)));
}

int64_t smi_id(const char *text)
{
    struct csv_number number;

    if (!csv_number(text, &number) || *number.rest)
        return NO_VALUE;
    double value = number.doubtful_mark ? round(number.value * 1000) : number.value;
    return value <= UINT32_MAX && fabs(value - round(value)) < 1e-6 ? llround(value) : NO_VALUE;
}

int64_t smi_percent(const char *text)
{
    struct csv_number number;

    return csv_number(text, &number) && number.value <= 100 ? llround(number.value) : NO_VALUE;
}

size_t smi_bus_id_length(const char *text)
{
    static const char hex[] = "0123456789abcdefABCDEF";
    size_t domain = strspn(text, hex);
    const char *rest = text + domain;

    if ((domain != 4 && domain != 8) || rest[0] != ':' || strspn(rest + 1, hex) != 2 ||
        rest[3] != ':' || strspn(rest + 4, hex) != 2 || rest[6] != '.' ||
        strspn(rest + 7, hex) != 1)
        return 0;
    return domain + 8;
}

int64_t smi_next_poll(const struct log *log)
{
    int64_t last = log->gpu_samples.count ? VEC_LAST(&log->gpu_samples)->poll : -1;

    if (log->process_samples.count)
        last = larger(last, VEC_LAST(&log->process_samples)->poll);
    return last + 1;
}

void smi_set_property(struct log *log, const char *key, const char *value)
{
    VEC_EACH (const struct property, property, &log->properties)
        if (same_string(property->key, key))
            return;
    if (*value && !smi_is_missing(value))
        log_add_property(log, (struct property){NULL, NO_VALUE, NO_VALUE, key, value});
}
