#include "import/monitors/pattern.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "import/smi/figures.h"

static int64_t figure_at(const char *text, const char *after, int64_t unit, bool cut,
                         int64_t *last_digit)
{
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, digits) : 0;
    const char *rest = text + whole + (decimals ? decimals + 1 : 0), *word = rest + (*rest == ' ');
    size_t letters = 0;

    while (isalpha((unsigned char)word[letters]))
        letters++;
    int64_t own_unit = letters ? logged_unit_bytes(word, letters) : 0;
    rest = own_unit ? word + letters : rest;
    unit = own_unit ? own_unit : unit;
    /* "12,5" and "1,234" are not how any of them writes, and must not be taken for 12 and 1. */
    if (!whole || !unit || !starts_with(rest, after) ||
        (*rest == ',' && isdigit((unsigned char)rest[1])) ||
        (cut && !*rest && !own_unit && !decimals))
        return NO_VALUE;
    double value = strtod(text, NULL) * (double)unit;
    if (!(value <= (double)MAX_SIZE_BYTES))
        return NO_VALUE;
    if (last_digit)
        *last_digit = larger(*last_digit, llround((double)unit / pow(10, (double)decimals)));
    return llround(value);
}

int64_t pattern_figure(const char *text, const char *pattern, int64_t bare_unit, bool cut,
                       int64_t *last_digit)
{
    size_t length = strcspn(pattern, "#"), left = strlen(text);

    for (const char *at = text; (at = memmem(at, left - (size_t)(at - text), pattern, length));
         at++) {
        if (at > text && isalpha((unsigned char)*pattern) &&
            (isalnum((unsigned char)at[-1]) || at[-1] == '_'))
            continue;
        const char *number = at + length + strspn(at + length, " ");
        int64_t figure = figure_at(number, pattern + length + 1, bare_unit, cut, last_digit);
        if (known(figure))
            return figure;
    }
    return NO_VALUE;
}

struct gpu_sample *monitor_add_sample(struct source *source, const char *kind,
                                      struct logged_gpu gpu, int64_t used_bytes)
{
    struct log *log = &source->log;

    if (gpu.index < 0 || gpu.index >= SMI_MAX_INDEX || !known(used_bytes) ||
        (known(gpu.total_bytes) && used_bytes > gpu.total_bytes)) {
        source->damaged_records++;
        source_add_note(source, "skipped cut or broken rows");
        return NULL;
    }
    int64_t number = log_gpu(log, gpu), poll = smi_next_poll(log);
    poll -= log->gpu_samples.count && VEC_LAST(&log->gpu_samples)->gpu < number;
    struct gpu_sample *sample = log_add_gpu_sample(log);
    sample->gpu = number;
    sample->poll = poll;
    sample->used_bytes = used_bytes;
    sample->total_bytes = gpu.total_bytes;
    source_add_kind(source, kind);
    return sample;
}
