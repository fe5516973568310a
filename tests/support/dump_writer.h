/* Writes part of a real trace as the JSON snapshot that PyTorch would have dumped at its end. */
#ifndef TESTS_DUMP_WRITER_H
#define TESTS_DUMP_WRITER_H

#include "model/snapshot.h"

struct dump_window {
    int64_t first, end; /* events; `end` is the first one left out */
    int64_t drift_us;   /* added to every time; NO_VALUE leaves the times out */
};

/* The first trace of a fixture's snapshot, derived. */
struct trace *derived_fixture(const char *relative);
void write_dump(const char *path, const struct trace *trace, struct dump_window window);

#endif
