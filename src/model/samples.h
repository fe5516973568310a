/* A list of millions of samples, in about a tenth of the memory that an array would take.
 *
 * The latest are a plain vector. Whenever that fills, they move to `earlier`, which keeps only what
 * changed from each sample to the next. So the vector is empty only if the list is, and is all of a
 * short list; but only a walk sees all of a long one. A sample is made of 8-byte members. */
#ifndef MODEL_SAMPLES_H
#define MODEL_SAMPLES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

enum { SAMPLES_UNPACKED = 8192, SAMPLE_MAX_WORDS = 16 };

struct packed_samples {
    VEC(unsigned char) bytes;
    size_t count;
    uint64_t last[SAMPLE_MAX_WORDS];
};

#define SAMPLE_LIST(type)                                                                          \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
        struct packed_samples earlier;                                                             \
    }

/* As VEC_PUSH. The address lasts until the next push. */
#define SAMPLES_PUSH(list, ...)                                                                    \
    ((list)->count >= SAMPLES_UNPACKED                                                             \
         ? samples_pack(&(list)->earlier, (list)->items, &(list)->count, sizeof *(list)->items)    \
         : (void)0,                                                                                \
     VEC_PUSH(list, __VA_ARGS__))

#define SAMPLES_RELEASE(list) (VEC_RELEASE(list), samples_release(&(list)->earlier))

struct sample_walk {
    const struct packed_samples *earlier; /* NULL for a plain vector */
    const void *items;
    size_t count, size;
    size_t offset, next; /* in the packed bytes, and then in the items */
    uint64_t words[SAMPLE_MAX_WORDS];
};

#define SAMPLES_WALK(list)                                                                         \
    ((struct sample_walk){&(list)->earlier, (list)->items, (list)->count,                          \
                          .size = sizeof *(list)->items})

/* Copies the next sample to `out`; false after the last. */
bool samples_next(struct sample_walk *walk, void *out);

void samples_pack(struct packed_samples *earlier, const void *items, size_t *count, size_t size);
void samples_release(struct packed_samples *earlier);

#endif
