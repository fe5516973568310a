/* What is fuzzed: each of our parsers, and the analysis of whatever it accepts. libFuzzer calls
 * these through main.c, and tests/fuzz/test_hostile.c calls them directly. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include <stdbool.h>
#include <stddef.h>

/* Stands between the files of an input to the target "run". */
#define FUZZ_NEXT_FILE "\n--next file--\n"

struct fuzz_target {
    const char *name;
    /* True for a result, false for an error. Aborts on anything else, such as an empty message. */
    bool (*run)(const void *bytes, size_t length);
};

/* NULL if there is none. */
const struct fuzz_target *fuzz_target_named(const char *name);

#endif
