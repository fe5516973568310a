/* A fast 64-bit hash, for tables and for noticing that a file changed. Not for adversaries.
 * Stores keep these hashes of their source files, so the function is part of the store format. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product =
        (unsigned __int128)(a ^ 0x9e3779b97f4a7c15U) * (b ^ 0xd6e8feb86659fd93U);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    const unsigned char *next = bytes;
    uint64_t hash = seed + length, words[2];

    for (; length >= sizeof words; length -= sizeof words, next += sizeof words) {
        memcpy(words, next, sizeof words);
        hash = hash_mix(words[0], words[1] ^ hash);
    }
    words[0] = words[1] = 0;
    if (length)
        memcpy(words, next, length);
    return hash_mix(hash_mix(words[0], words[1] ^ hash), hash);
}

#endif
