/* Who printed a line of a shared log, from what launchers and loggers put before it. */
#ifndef IMPORT_PASTED_SPEAKER_H
#define IMPORT_PASTED_SPEAKER_H

#include "model/log.h"

struct speaker {
    int64_t rank, pid;
    struct stamp time;
    size_t prefix_length; /* up to the end of the last tag with a rank or pid */
    int64_t replica;      /* tells apart the stages and copies of a server, which repeat ranks */
};

/* Reads "[rank3]:", "3: " (srun -l), "(Worker_TP3 pid=41)" and a leading time, from the first
 * `length` bytes of a line. */
struct speaker speaker_of(const char *line, size_t length);

/* Whether nothing shows them to be different processes. */
bool speaker_may_be(const struct speaker *a, const struct speaker *b);

#endif
