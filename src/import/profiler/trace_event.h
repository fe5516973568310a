/* One event of a Chrome trace, as text.
 *
 * PyTorch writes names without escaping them, so they may hold backslashes, quotes, line ends and
 * whole pieces of source code, and no JSON parser finds where such an event ends. Its layout does
 * tell, and the few members that matter are found by their keys. */
#ifndef IMPORT_PROFILER_TRACE_EVENT_H
#define IMPORT_PROFILER_TRACE_EVENT_H

#include "import/json_scan.h"

/* Consumes the next element, which is valid until the scan moves on. `searched_to` starts at 0 and
 * is kept between calls, so that a file with another layout is searched only once. */
struct json_span trace_event_next(struct json_scan *scan, int64_t *searched_to);
/* `key` includes its quotes, and may be the event's own or one of its "args". The string has its
 * quotes too, and is empty if there is none. */
struct json_span trace_event_string(struct json_span event, const char *key);
/* Times 10^decimals, or NO_VALUE. */
int64_t trace_event_number(struct json_span event, const char *key, int decimals);

#endif
