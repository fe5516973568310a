/* A packed sample is two bytes with a bit for each word that changed, and then those changes. */
#include "model/samples.h"

#include <string.h>

#include "base/varint.h"

enum { MASK_BYTES = 2 };

void samples_pack(struct packed_samples *earlier, const void *items, size_t *count, size_t size)
{
    size_t words = size / sizeof(uint64_t);

    VEC_RESERVE(&earlier->bytes,
                earlier->bytes.count + *count * (MASK_BYTES + words * VARINT_MAX_BYTES));
    unsigned char *at = earlier->bytes.items + earlier->bytes.count;
    for (const char *from = items, *end = from + *count * size; from < end;) {
        unsigned char *mask = at;
        unsigned changed = 0;
        at += MASK_BYTES;
        for (size_t i = 0; i < words; i++, from += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, from, sizeof word);
            if (word == earlier->last[i])
                continue;
            at = varint_put(at, word - earlier->last[i]);
            earlier->last[i] = word;
            changed |= 1U << i;
        }
        mask[0] = (unsigned char)changed;
        mask[1] = (unsigned char)(changed >> 8);
    }
    earlier->bytes.count = (size_t)(at - earlier->bytes.items);
    earlier->count += *count;
    *count = 0;
}

bool samples_next(struct sample_walk *walk, void *out)
{
    if (!walk->earlier || walk->offset == walk->earlier->bytes.count) {
        if (walk->next == walk->count)
            return false;
        memcpy(out, (const char *)walk->items + walk->next++ * walk->size, walk->size);
        return true;
    }
    const unsigned char *bytes = walk->earlier->bytes.items, *at = bytes + walk->offset;
    unsigned changed = at[0] | (unsigned)at[1] << 8;
    for (at += MASK_BYTES; changed; changed &= changed - 1)
        at = varint_add(at, bytes + walk->earlier->bytes.count,
                        &walk->words[__builtin_ctz(changed)]);
    walk->offset = (size_t)(at - bytes);
    memcpy(out, walk->words, walk->size);
    return true;
}

void samples_release(struct packed_samples *earlier)
{
    VEC_RELEASE(&earlier->bytes);
    *earlier = (struct packed_samples){0};
}
