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

/* Reads the last 1 to 8 bytes of something with loads of fixed sizes, which may overlap. */
static inline uint64_t hash_short_word(const unsigned char *bytes, size_t length)
{
    uint32_t low, high;

    if (length < sizeof low)
        return bytes[0] | (uint64_t)bytes[length / 2] << 8 | (uint64_t)bytes[length - 1] << 16;
    memcpy(&low, bytes, sizeof low);
    memcpy(&high, bytes + length - sizeof high, sizeof high);
    return low | (uint64_t)high << 32;
}

static inline uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    const unsigned char *next = bytes;
    uint64_t hash = seed + length, other = ~seed, words[4];

    for (; length >= sizeof words; length -= sizeof words, next += sizeof words) {
        memcpy(words, next, sizeof words);
        hash = hash_mix(words[0], words[1] ^ hash); /* two chains, which the CPU overlaps */
        other = hash_mix(words[2], words[3] ^ other);
    }
    for (size_t part; length; length -= part, next += part) {
        part = length < sizeof *words ? length : sizeof *words;
        hash = hash_mix(hash_short_word(next, part), hash);
    }
    return hash_mix(hash, other);
}

static inline uint64_t hash_string(const char *text)
{
    return hash_bytes(0, text, strlen(text));
}

#endif
