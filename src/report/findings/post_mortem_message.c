/* Why an OOM happened, in a sentence or two. */
#include <inttypes.h>

#include "report/findings/post_mortem.h"

static const char *limit_words(const struct post_mortem *post_mortem)
{
    const struct verdict *verdict = &post_mortem->failure->verdict;

    switch (verdict->bound) {
    case BOUND_CAP:
        return result_printf(post_mortem->result, "its cap of %s",
                             SIZE_TEXT(verdict->most_limit_bytes));
    case BOUND_DEVICE:
        return result_printf(post_mortem->result, "the %s open to it",
                             SIZE_TEXT(verdict->most_limit_bytes));
    case BOUND_UNSTATED_CAP:
        return result_printf(post_mortem->result, "an unstated cap of %s to %s",
                             SIZE_TEXT(verdict->least_limit_bytes),
                             SIZE_TEXT(verdict->most_limit_bytes));
    default:
        return result_printf(post_mortem->result, "a GPU of %s",
                             SIZE_TEXT(post_mortem->failure->facts.capacity_bytes));
    }
}

/* Without a trace, people see no post-mortem table, so the finding itself names the line. */
static const char *line_words(const struct post_mortem *post_mortem)
{
    const char *line = post_mortem->failure->line;

    return line && !post_mortem->allocator->trace
               ? result_printf(post_mortem->result, " at %s", line)
               : "";
}

/* "With a request for 2 GiB, PyTorch needed 12 GiB, 95% of its cap of 13 GiB" */
static const char *need_words(const struct post_mortem *post_mortem)
{
    const struct verdict *verdict = &post_mortem->failure->verdict;
    const char *margin = verdict->need_bytes > verdict->most_limit_bytes ? "more than" : "under";

    if (verdict->bound != BOUND_UNSTATED_CAP && verdict->need_bytes <= verdict->most_limit_bytes &&
        verdict->most_limit_bytes > 0)
        margin = result_printf(post_mortem->result, "%" PRId64 "%% of",
                               verdict->need_bytes * 100 / verdict->most_limit_bytes);
    return result_printf(post_mortem->result, "With a request for %s%s, PyTorch needed %s, %s %s",
                         SIZE_TEXT(post_mortem->failure->facts.request_bytes),
                         line_words(post_mortem), SIZE_TEXT(verdict->need_bytes), margin,
                         limit_words(post_mortem));
}

static const char *unexplained_message(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;

    if (failure->verdict.bound == BOUND_UNSTATED_CAP && known(failure->verdict.need_bytes))
        return result_printf(post_mortem->result, "Out of memory, though the GPU had %s free. %s.",
                             SIZE_TEXT(failure->facts.free_bytes), need_words(post_mortem));
    if (known(failure->facts.request_bytes))
        return result_printf(post_mortem->result,
                             "Out of memory on a request for %s%s. The message lacks the figures "
                             "that would tell why.",
                             SIZE_TEXT(failure->facts.request_bytes), line_words(post_mortem));
    if (failure->message->in_allocator > 0)
        return "Out of memory on a request too large for any GPU, or with its figures cut off.";
    return "Out of memory outside PyTorch's allocator: CUDA or a library found no room for a "
           "context, a handle or a buffer.";
}

const char *post_mortem_message(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct verdict *verdict = &failure->verdict;

    switch (verdict->cause) {
    case CAUSE_LIVE:
        if (failure->facts.maturity == MATURITY_LEAKING)
            return result_printf(post_mortem->result,
                                 "Out of memory: a leak had used up the room. %s.",
                                 need_words(post_mortem));
        if (verdict->need_bytes > verdict->most_limit_bytes)
            return result_printf(post_mortem->result, "Out of memory: too much was live. %s.",
                                 need_words(post_mortem));
        return result_printf(
            post_mortem->result, "Out of memory: probably too much was live. %s%s.",
            need_words(post_mortem),
            failure->facts.maturity == MATURITY_GROWING ? ", before any optimizer step" : "");
    case CAUSE_FRAGMENTATION:
        return result_printf(
            post_mortem->result,
            "Out of memory by fragmentation: the bytes were there, but not in one piece. %s.",
            need_words(post_mortem));
    case CAUSE_OUTSIDE:
        return result_printf(
            post_mortem->result,
            "Out of memory because %s of the GPU was held outside this allocator. %s.",
            SIZE_TEXT(larger(verdict->outside_bytes, failure->facts.other_processes_bytes)),
            need_words(post_mortem));
    default:
        return unexplained_message(post_mortem);
    }
}
