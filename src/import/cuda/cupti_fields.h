/* The "key value, key value" lists of NVIDIA's sample printers, under every release's keys. */
#ifndef IMPORT_CUDA_CUPTI_FIELDS_H
#define IMPORT_CUDA_CUPTI_FIELDS_H

#include "model/log.h"

/* Reads an unsigned number, decimal or after "0x", and moves past it. One from 2^63 keeps its
 * bits. Blanks before it are skipped. */
bool cupti_number(const char **text, int64_t *value);
/* Reads "[ T ]", "[ T, T ]" or "[ T - T ]" and moves past it. A lone time has no end. */
bool cupti_times(const char **text, int64_t *start_ns, int64_t *end_ns);
/* Sets the members of `event` that the list names. False if a value is garbled or was set before,
 * as when two processes' output ran together. Unknown keys are ignored. */
bool cupti_fields(const char *text, struct cuda_event *event);

#endif
