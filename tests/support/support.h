/* What the tests share. `make check` sets GPUMEM_TEST_SOURCE and GPUMEM_TEST_PROGRAM; without them
 * a test must be started in a build folder directly inside the source tree.
 *
 * Whatever these functions return lasts until scratch_teardown. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cJSON.h>
#include <cmocka.h>

#include "import/import.h"

/* Runs the test in an empty working folder of its own, where the store is ./gpumem.db. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)
int scratch_setup(void **state);
int scratch_teardown(void **state);

/* scripts/test repeats the reason. */
#define skip_for(reason) (print_message("skipped: %s\n", reason), skip())

const char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Absolute paths: source_path("README.md"), fixture("runs/mlp"). */
const char *source_path(const char *relative);
const char *fixture(const char *relative);
const char *program_path(void);

/* Makes the folders on the way. */
void write_bytes(const char *path, const void *bytes, size_t length);
void write_file(const char *path, const char *text);
/* Decompressed, and followed by a NUL. `length` may be NULL. */
char *read_file(const char *path, size_t *length);
/* Decompresses. */
void copy_file(const char *from, const char *to);

struct outcome {
    int status; /* 128 + N after signal N */
    const char *out, *err;
};

/* `words` ends with NULL, and its first is looked up in PATH. `input` is a file, or NULL. */
struct outcome run_program(const char *input, const char *const *words);
#define run_tool(...) run_program(NULL, (const char *const[]){program_path(), __VA_ARGS__, NULL})
/* These two assert success. */
#define tool_text(...) succeeded(run_tool(__VA_ARGS__))
#define tool_json(...) parse_json(tool_text(__VA_ARGS__, "--format=json"))
const char *succeeded(struct outcome outcome);
const cJSON *parse_json(const char *text);

/* Each asserts that what it is asked for exists. Null is NO_VALUE or NULL. */
int row_count(const cJSON *result, const char *table);
const cJSON *row_at(const cJSON *result, const char *table, int index);
const cJSON *row_where(const cJSON *result, const char *table, const char *column,
                       const char *text);
int64_t cell_integer(const cJSON *row, const char *column);
const char *cell_text(const cJSON *row, const char *column);

/* Through import_stream. `options` may be NULL. NULL on failure. */
struct recording *import_bytes(const void *bytes, size_t length,
                               const struct import_options *options, struct error *err);
/* Asserts success. */
struct recording *import_file(const char *path);

/* Seeded, for property tests: from 0 to `bound` - 1. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

void assert_contains(const char *text, const char *part);
void assert_near(int64_t value, int64_t wanted, int64_t slack);

#endif
