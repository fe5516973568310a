/* Runs `record` against the stand-ins of this folder. Recordings go into ./run. */
#ifndef TESTS_RECORD_SUPPORT_H
#define TESTS_RECORD_SUPPORT_H

#include <sys/types.h>

#include "support.h"

#define record_test(test) cmocka_unit_test_setup_teardown(test, record_setup, scratch_teardown)
int record_setup(void **state);

/* The arguments are options, "--" and the command. */
#define record(...) run_tool("record", "-o", "run", __VA_ARGS__)
/* A job that has `torch`, `driver` and some of the standard library imported. It calls ready() to
 * let start_recording return. Gives the script's name. */
const char *python_job(const char *body);

/* In a process group of its own, with its output in ./out and ./err. Returns when ./ready exists.
 */
pid_t start_program(const char *terminal, const char *const *words);
#define RECORD_WORDS(...)                                                                          \
    ((const char *const[]){program_path(), "record", "-o", "run", __VA_ARGS__, NULL})
#define start_recording(...) start_program(NULL, RECORD_WORDS(__VA_ARGS__))
/* As waitpid gives it. */
int finish_recording(pid_t recorder);

size_t count_files(const char *pattern);
/* Asserts that there is exactly one. */
const char *only_file(const char *pattern);
void await_file(const char *pattern);
void await_text(const char *path, const char *text);
/* Each line of the file starts with a pid. */
void await_end_of_processes(const char *path);

/* The value in the manifest; NULL if it has none. */
const char *manifest_fact(const char *key);
/* The actions of a snapshot's first device, separated by spaces. */
const char *snapshot_actions(const char *pattern);

#endif
