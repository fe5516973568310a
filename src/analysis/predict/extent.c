#include "analysis/predict/extent.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

bool extent_parse(const char *text, struct extent *out)
{
    static const char times[] = "\u00d7";

    for (out->count = 0; out->count < MOST_SIDES && isdigit((unsigned char)*text);) {
        char *end;
        int64_t side = strtoimax(text, &end, 10);
        if (side < 1 || side > EXTENT_MAX_SIZE / extent_size(out))
            return false;
        out->sides[out->count++] = side;
        if (!*end)
            return true;
        if (!strchr("xX*", *end) && !starts_with(end, times))
            return false;
        text = end + (starts_with(end, times) ? strlen(times) : 1);
    }
    return false;
}

int64_t extent_size(const struct extent *extent)
{
    int64_t size = 1;

    for (int i = 0; i < extent->count; i++)
        size *= extent->sides[i];
    return size;
}

struct extent_text extent_format(const struct extent *extent)
{
    struct extent_text out = {""};

    for (int i = 0; i < extent->count; i++)
        snprintf(out.text + strlen(out.text), sizeof out.text - strlen(out.text), "%s%" PRId64,
                 i ? "x" : "", extent->sides[i]);
    return out;
}
