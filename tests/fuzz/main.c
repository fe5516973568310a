/* libFuzzer's entry points. The environment variable GPUMEM_FUZZ_TARGET names the target. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/vec.h"
#include "targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct fuzz_target *target;

    if (!target && !(target = fuzz_target_named(getenv("GPUMEM_FUZZ_TARGET")))) {
        fputs("set GPUMEM_FUZZ_TARGET to a name in tests/fuzz/targets.c\n", stderr);
        _Exit(2);
    }
    target->run(bytes, length);
    return 0;
}

/* The length of the first run of digits from `*at`, which moves to it. */
static size_t find_number(const uint8_t *bytes, size_t length, size_t *at)
{
    while (*at < length && !isdigit(bytes[*at]))
        ++*at;
    while (*at > 0 && isdigit(bytes[*at - 1]))
        --*at;
    size_t end = *at;
    while (end < length && isdigit(bytes[end]))
        end++;
    return end - *at;
}

/* Random bytes seldom get past a reader. So every other time a number becomes an extreme one, or
 * another of the input's, which keeps the syntax whole and tries the arithmetic behind it. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed)
{
    static const char *const extremes[] = {"0",
                                           "1",
                                           "-1",
                                           "1023",
                                           "2147483647",
                                           "4294967295",
                                           "17592186044416",
                                           "9007199254740993",
                                           "4611686018427387904",
                                           "9223372036854775807",
                                           "-9223372036854775807",
                                           "9223372036854775808",
                                           "18446744073709551615",
                                           "1e308"};
    uint64_t choice = hash_mix(seed, 0);
    char number[32];

    if (!length || choice % 2)
        return LLVMFuzzerMutate(bytes, length, room);
    size_t at = hash_mix(seed, 1) % length, old_length = find_number(bytes, length, &at);
    size_t from = hash_mix(seed, 2) % length, new_length = find_number(bytes, length, &from);
    if (choice % 4)
        snprintf(number, sizeof number, "%.*s", (int)new_length, (const char *)bytes + from);
    else
        snprintf(number, sizeof number, "%s", extremes[choice / 4 % COUNT_OF(extremes)]);
    new_length = strlen(number);
    if (!old_length || length - old_length + new_length > room)
        return LLVMFuzzerMutate(bytes, length, room);
    memmove(bytes + at + new_length, bytes + at + old_length, length - at - old_length);
    memcpy(bytes + at, number, new_length);
    return length - old_length + new_length;
}
