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
    const char *form, *program, *place, *platform; /* of the messages about it; see model/log.h */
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

/* Its message as the job printed it; empty if there is none. */
const char *failure_text(const struct failure *failure);
/* The variable that sets the job's allocator, which also tells the maker of its GPU. */
const char *failures_conf_variable(const struct allocator *allocator);

#endif
