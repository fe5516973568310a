/* What analysis found wrong, as figures. Strings belong to whoever holds the list. */
#ifndef MODEL_DIAGNOSIS_H
#define MODEL_DIAGNOSIS_H

#include "base/arena.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"

/* A number, whose name ends in its unit, or a name such as a file's. Missing if it has neither. */
struct finding_figure {
    const char *name;
    int64_t number;
    const char *text;
};

#define NUMBER(name, number)                                                                       \
    {                                                                                              \
        name, (int64_t)(number), NULL                                                              \
    }
#define NAME(name, text)                                                                           \
    {                                                                                              \
        name, NO_VALUE, text                                                                       \
    }
#define FIGURES(...) ((const struct finding_figure[]){__VA_ARGS__, {0}})

/* A copy of both lists, either of which may be NULL, as one. Of two with one name the first counts.
 */
const struct finding_figure *figures_join(struct arena *arena, const struct finding_figure *first,
                                          const struct finding_figure *second);

struct finding {
    int64_t kind;           /* enum finding_kind */
    const char *kind_name;  /* NULL in a digest */
    const char *variant;    /* which of the kind's cases it is: one word, such as "replaced" */
    int64_t bytes;          /* what is at stake; findings are ordered by it */
    int64_t event, time_us; /* where a trace shows it best; NO_VALUE if at no one moment */
    const char *process;    /* NULL and NO_VALUE where it concerns no one allocator, */
    int64_t rank, device;   /* and in a digest, where the trace says whose it is */
    int64_t likewise;       /* how many other allocators it stands for */
    const struct finding_figure *figures; /* ends with a NULL name */
    bool is_by_record; /* `record` made the run, so that is no advice; the report sets it */
};

typedef VEC(struct finding) finding_list;

/* NO_VALUE if it has no such figure. */
static inline int64_t finding_number(const struct finding *finding, const char *name)
{
    for (const struct finding_figure *figure = finding->figures; figure && figure->name; figure++)
        if (same_string(figure->name, name))
            return figure->number;
    return NO_VALUE;
}

/* A failed request, or the last of a run of them with nothing allocated between. A digest
 * has no cause for it, since only other files can state a cap. */
struct oom {
    int64_t event, time_us, step;
    int64_t phase; /* enum phase */
    int64_t repeats, fatal;
    int64_t still_growing;                /* 1 if no optimizer step of the job had ended yet */
    int64_t request_bytes, segment_bytes; /* the latter is what the driver was asked for */
    int64_t allocated_bytes, active_bytes, reserved_bytes, device_free_bytes;
    const char *line;

    /* The rest is for a trace's last OOM only. */
    int64_t largest_free_bytes;
    /* Free bytes in segments that are mostly free, and the live blocks that keep those. */
    int64_t pinned_bytes, pin_count, pin_bytes;
    const char *pin_line; /* of the block that keeps the most */
    /* Of a fatal one: the other setting that gets past it in the least memory, and that memory. */
    const char *remedy_conf;
    int64_t remedy_bytes;
};

/* An OOM as `summary` lists it, from a trace, a message or both. schemas/views.sql has the terms.
 */
struct oom_row {
    struct oom oom;
    const char *process, *cause;
    int64_t rank, device, capacity_bytes, limit_bytes;
};

/* All that is wrong with a run. */
struct diagnosis {
    finding_list findings;
    VEC(struct oom_row) ooms;
    struct arena arena;
};

#endif
