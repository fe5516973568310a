/* The figures of an out-of-memory message, in the words of any release of PyTorch.
 *
 * A message is a run of known clauses. It is matched without its blanks and line ends, so that it
 * reads the same wherever a terminal or a mail program wrapped it. */
#ifndef IMPORT_PASTED_WORDING_H
#define IMPORT_PASTED_WORDING_H

#include "base/text.h"
#include "model/log.h"

enum wording_figure {
    WORDING_REQUEST,
    WORDING_DEVICE,
    WORDING_CAPACITY,
    WORDING_FREE,
    WORDING_ALLOWED,
    WORDING_ALLOCATED,
    WORDING_RESERVED,
    WORDING_UNALLOCATED,
    WORDING_PRIVATE_POOLS,
    WORDING_PROCESS,
    WORDING_FIGURES
};

/* Zeroed before its first wording_start. */
struct wording {
    int64_t figures[WORDING_FIGURES];
    VEC(struct oom_neighbour) neighbours;
    bool is_impossible; /* the request is beyond any size that we count */
    bool ended;         /* by its last clause, or by other text */
    struct text unread; /* the start of a clause that the next line may finish */
};

void wording_start(struct wording *wording);
/* Reads the message's next line. False, and nothing changes, if that does not go on with it. */
bool wording_feed(struct wording *wording, const char *text);
void wording_release(struct wording *wording);

#endif
