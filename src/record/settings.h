/* The options of `record`, checked and with their defaults filled in. */
#ifndef RECORD_SETTINGS_H
#define RECORD_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "record/record.h"

struct record_settings {
    const char *context, *stacks;
    int64_t max_entries;
    int64_t steps;   /* 0 for all */
    int dump_signal; /* 0 for none */
    int64_t interval_ms;
    bool interval_is_chosen;
};

int record_settings_read(const struct record_options *options, struct record_settings *settings,
                         struct error *err);

#endif
