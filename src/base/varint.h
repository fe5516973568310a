/* Differences in as few bytes as their size needs: the sign in the lowest bit, seven bits a byte.
 */
#ifndef BASE_VARINT_H
#define BASE_VARINT_H

#include <stddef.h>
#include <stdint.h>

enum { VARINT_MAX_BYTES = 10 };

/* Returns what follows. */
static inline unsigned char *varint_put(unsigned char *at, uint64_t difference)
{
    uint64_t zigzag = difference << 1 ^ (0 - (difference >> 63));

    for (; zigzag >= 0x80; zigzag >>= 7)
        *at++ = (unsigned char)(zigzag | 0x80);
    *at++ = (unsigned char)zigzag;
    return at;
}

/* Adds the difference to `*number`. Returns what follows, or NULL if the bytes end too soon. */
static inline const unsigned char *varint_add(const unsigned char *at, const unsigned char *end,
                                              uint64_t *number)
{
    uint64_t zigzag = 0;

    for (int shift = 0; at < end && shift < 64; shift += 7) {
        zigzag |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *number += zigzag >> 1 ^ (0 - (zigzag & 1));
            return at;
        }
    }
    return NULL;
}

#endif
