/* Figures that programs print between fixed words. The tables of messages, servers, trainers and
 * monitors all have their rows in this language:
 *
 *   {a}      a number, with its unit if it has one; the letter names it
 *   a blank  any run of blanks, or none
 *   *        skips to the words that follow it, or to the next size if a number follows
 *   ?        all after it may be absent
 *   ^        first in a pattern: only blanks may come before
 *
 * MB and GB are powers of 1024, as all of these programs mean them. */
#ifndef IMPORT_PATTERN_H
#define IMPORT_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct match {
    const char *start, *end;
    uint64_t letters; /* a bit for each figure that was found, counted from 'A' */
    struct matched_figure {
        double number, last_digit; /* the last digit of "1.25" is worth 0.01 */
        int64_t unit_bytes;        /* 0 for a bare number */
    } figures['z' - 'A' + 1];
};

/* The first place where `text` has the pattern. If the text may have been `cut`, a bare number at
 * its very end does not count. */
bool pattern_find(const char *text, const char *pattern, bool cut, struct match *out);

/* Most lines of a log fit no row of a table. In one pass over a line, a sieve finds the rows that
 * may, by four letters from each of a pattern's two longest words. Zeroed, it has no rows. */
struct sieve {
    uint64_t marks[1 << 11][2]; /* by the hash of four letters: the rows that have them */
    uint64_t always;            /* the rows without so long a word */
};

/* Rows that are 64 apart share a bit. */
static inline uint64_t sieve_bit(size_t row)
{
    return UINT64_C(1) << row % 64;
}

void sieve_add(struct sieve *sieve, size_t row, const char *pattern);
/* The bits of the rows that may fit. */
uint64_t sieve_rows(const struct sieve *sieve, const char *text);

/* A figure times its own unit, or else times `bare_unit`. NO_VALUE if it is absent, has neither
 * unit, is negative, or is above MAX_SIZE_BYTES. */
int64_t match_figure(const struct match *match, char letter, int64_t bare_unit);
/* The same, but it may be negative. */
int64_t match_signed_figure(const struct match *match, char letter, int64_t bare_unit);
/* Whether that figure was found, and has no decimals. */
bool match_is_whole(const struct match *match, char letter);
/* What the last digit of the coarsest figure is worth; at least 1. */
int64_t match_precision(const struct match *match, int64_t bare_unit);

#endif
