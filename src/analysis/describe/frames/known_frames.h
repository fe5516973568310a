/* All that is known of PyTorch's and the frameworks' code, as rows of one table. A row names a file
 * and a function, never a line, so that it holds from release to release. */
#ifndef ANALYSIS_DESCRIBE_FRAMES_KNOWN_FRAMES_H
#define ANALYSIS_DESCRIBE_FRAMES_KNOWN_FRAMES_H

#include "analysis/describe/frames/frames.h"

/* Which of a function's blocks are the buffer that its row describes. A function that makes several
 * kinds has a row for each, all together, and a block takes the first that fits. All but
 * MADE_DIRECTLY are about blocks that are kept, and compare the bytes of one line with those of the
 * lines above and below it in the same function. */
enum fit {
    NO_BUFFER,
    MADE_DIRECTLY, /* by the function itself and not one that it calls, however long it lives */
    KEPT,
    KEPT_FIRST,
    KEPT_LAST,          /* of several */
    KEPT_BEFORE_LARGER, /* the lines below keep at least as much */
    KEPT_AS_SHARD,      /* one rank's part of what the lines above keep, at most twice as wide */
    KEPT_LIKE_WEIGHTS,  /* once or twice the weights that the last row for parameters found */
    KEPT_AGAIN,         /* the sizes of most blocks of the lines above, and no others */
};

struct known_frame {
    const char *file;     /* how its path goes on from the package's folder; "" for any */
    const char *function; /* its name, or the start of it and "*"; NULL for any */
    uint32_t traits;
    enum keeping keeps;
    enum fit fit;
    enum category category; /* of the buffer */
    uint32_t uses;
    enum module_sort sort; /* of the rows that match, the first with one counts */
    enum operator_kind op; /* likewise; it holds where this is a stack's innermost Python frame */
};

/* For a file that is not installed. If a row shows it to be a library's, run from a checkout: the
 * length of the path up to and with the package's folder and its slash. Else 0. */
size_t known_frames_find_package(const char *path, const char *function);
/* `file` is the frame's path from its package's folder on; the whole path for the user's code. */
struct frame_facts known_frames_match(const struct frame *frame, const char *file);

#endif
