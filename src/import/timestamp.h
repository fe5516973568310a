/* Times as nvidia-smi, date(1), loggers and spreadsheets spell them. */
#ifndef IMPORT_TIMESTAMP_H
#define IMPORT_TIMESTAMP_H

#include "model/log.h"

#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS (1000 * MILLISECOND_NS)
#define DAY_NS (86400 * SECOND_NS)

enum time_form {
    TIME_ABSENT,
    TIME_UNREADABLE,
    TIME_DATED,     /* a date that reads one way, or a count from the Unix epoch */
    TIME_YEAR_LAST, /* 03/04/2026: only other dates of the file can tell which is the month */
    TIME_OF_DAY,    /* relative to midnight */
    TIME_ELAPSED,   /* a small number, taken for seconds */
    TIME_FORMS
};

struct written_time {
    enum time_form form;
    /* In TIME_YEAR_LAST `stamp.ns` has the month first, and an impossible order gives NO_VALUE. */
    struct stamp stamp;
    int64_t day_first_ns;
};

extern const struct written_time written_time_absent;

/* All of `text`, which has no padding. */
struct written_time timestamp_parse(const char *text);
/* The same, but stamp_missing unless it is TIME_DATED. */
struct stamp timestamp_dated(const char *text);
/* The date and time that a logger put first on a line; else stamp_missing. */
struct stamp timestamp_leading(const char *line);

#endif
