/* What `fit` varies: a batch size, or the sides of a patch or a batch of sequences ("64x96x96"). */
#ifndef ANALYSIS_PREDICT_EXTENT_H
#define ANALYSIS_PREDICT_EXTENT_H

#include <stdbool.h>
#include <stdint.h>

/* A batch, channels and three dimensions, with one to spare. */
enum { MOST_SIDES = 6 };
#define EXTENT_MAX_SIZE INT64_C(1000000000)

struct extent {
    int64_t sides[MOST_SIDES];
    int count;
};

/* False unless all of `text` is one, of at most EXTENT_MAX_SIZE. */
bool extent_parse(const char *text, struct extent *out);
/* The product of the sides. */
int64_t extent_size(const struct extent *extent);

struct extent_text {
    char text[MOST_SIDES * 21];
};

struct extent_text extent_format(const struct extent *extent);
/* For use as an argument, like SIZE_TEXT. */
#define EXTENT_TEXT(extent) (extent_format(extent).text)

#endif
