/* Figures that may be absent, and sizes as people write them. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* "No data", in any int64_t: NULL in the store, null in JSON. It sorts below every real figure. */
#define NO_VALUE INT64_MIN

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Readers refuse any one size above this (16 TiB), so that sums of sizes cannot overflow. */
#define MAX_SIZE_BYTES (16384 * GIB)

static inline bool known(int64_t value)
{
    return value != NO_VALUE;
}

/* NO_VALUE if either is. */
static inline int64_t known_sum(int64_t a, int64_t b)
{
    return known(a) && known(b) ? a + b : NO_VALUE;
}

static inline int64_t known_difference(int64_t a, int64_t b)
{
    return known(a) && known(b) ? a - b : NO_VALUE;
}

/* The other one if either is NO_VALUE. */
static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t smaller(int64_t a, int64_t b)
{
    return !known(b) || (known(a) && a < b) ? a : b;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

struct unit {
    const char *name;
    int64_t bytes;
};

/* B, KiB to TiB, or kB to TB (powers of 1000), in any letter case; else NULL. */
const struct unit *unit_named(const char *name, size_t length);
/* The largest binary unit in which the magnitude of `bytes` is at least 1. */
const struct unit *unit_for(int64_t bytes);

/* A unit as PyTorch and NVIDIA's tools write it, whose "MB" is a MiB; 0 if it is none. */
int64_t logged_unit_bytes(const char *word, size_t length);
/* NO_VALUE without a unit, or above MAX_SIZE_BYTES. */
int64_t size_of(double number, int64_t unit_bytes);

/* All of `text` as bytes ("1024") or a number with a unit ("11GiB", "1.5 MB"). */
bool size_parse(const char *text, int64_t *bytes);
/* All of `text` as a decimal integer. */
bool integer_parse(const char *text, int64_t *value);

/* The nearest size at or above `bytes` that size_format does not round down: for a least size,
 * which a reader will type as it is shown. NO_VALUE stays. */
int64_t size_round_up(int64_t bytes);

struct size_text {
    char text[32];
};

/* --units, for every size that size_format words from now on; NULL gives each its own. Call it
 * before any thread starts. */
void size_set_unit(const struct unit *unit);
/* "1.53 GiB", "512 B", or "-" for NO_VALUE. */
struct size_text size_format(int64_t bytes);
struct size_text size_format_in(int64_t bytes, const struct unit *unit);
/* For use as an argument: the string lives until the end of the full expression. */
#define SIZE_TEXT(bytes) (size_format(bytes).text)

#endif
