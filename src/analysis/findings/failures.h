/* An allocator's OOMs, each once, from its trace and from the messages in the job's logs. */
#ifndef ANALYSIS_FINDINGS_FAILURES_H
#define ANALYSIS_FINDINGS_FAILURES_H

#include "analysis/align/align.h"
#include "analysis/findings/verdict.h"

struct failure {
    const struct oom *oom;             /* NULL if only a message shows it */
    const struct oom_message *message; /* NULL if only the trace does */
    const struct log *log;             /* the message's */
    const struct moment *moment;       /* NULL unless it is the trace's last */
    int64_t fatal;                     /* NO_VALUE if nothing shows what the job did next */
    int64_t repeats, time_us, step, allocated_bytes;
    const char *line;
    const char *form; /* of the messages about it, like the next; see model/log.h */
    struct clues clues;
    struct oom_facts facts;
    struct verdict verdict;
};

typedef VEC(struct failure) failure_list;

/* Appends them in order. Needs no history. */
void failures_list(const struct allocator *allocator, failure_list *out);
/* The only one that can have been fatal. If there is none, its `fatal` is 0. */
struct failure failures_last(const struct allocator *allocator);
void failures_add_rows(const struct allocator *allocator, struct diagnosis *diagnosis);

/* The limits that the job ran under, as far as its logs and OOMs show them. */
struct limits failures_limits(const struct allocator *allocator);

/* As in `struct clues`, from its messages or its snapshot. */
const char *failures_backend(const struct allocator *allocator);
/* The variable that sets the job's allocator. */
const char *failures_conf_variable(const struct allocator *allocator);

#endif
