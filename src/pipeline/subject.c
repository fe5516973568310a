#include "pipeline/subject.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/derive.h"
#include "analysis/describe/describe.h"
#include "analysis/findings/ranks.h"
#include "analysis/ledger/ledger.h"
#include "base/text.h"
#include "store/store.h"

enum { MOST_LISTED = 8 }; /* allocators, in the one line of an error */

static int load_history(struct subject *subject, struct trace *trace, struct error *err)
{
    struct history_slot *slot = subject->slot;

    if (slot->trace && !slot->holds_all)
        trace_drop_history(slot->trace);
    slot->trace = trace;
    if (store_load_history(subject->store, trace, err) < 0)
        return error_prefix(err, "run '%s'", subject->run.name);
    return 0;
}

/* The store's digests know nothing of the user's rules. */
static int apply_rules(struct subject *subject, struct error *err)
{
    VEC_EACH (struct snapshot *, snapshot, &subject->run.snapshots) {
        VEC_EACH (struct trace *, trace, &(*snapshot)->traces) {
            if (load_history(subject, *trace, err) < 0)
                return -1;
            derive_trace(*trace, subject->rules);
        }
    }
    return 0;
}

int subject_open(struct subject *subject, const char *name, const struct overrides *overrides,
                 struct error *err)
{
    if (store_load_run(subject->store, name, RUN_LOGS | RUN_DIGESTS, &subject->run, err) < 0 ||
        (subject->rules && apply_rules(subject, err) < 0))
        return -1;
    overrides_apply(&subject->run.overrides, overrides);
    if (align_run(&subject->run, &subject->alignment, err) < 0)
        return -1;
    ledger_fill_allocators(&subject->alignment);
    return 0;
}

void subject_drop_samples(struct subject *subject)
{
    alignment_drop_samples(&subject->alignment);
    VEC_EACH (struct source, source, &subject->run.sources) {
        SAMPLES_RELEASE(&source->log.gpu_samples);
        SAMPLES_RELEASE(&source->log.process_samples);
        VEC_RELEASE(&source->log.cuda_events);
    }
}

void subject_close(struct subject *subject)
{
    alignment_release(&subject->alignment);
    run_release(&subject->run);
}

bool selection_admits(const struct selection *selection, const struct allocator *allocator)
{
    return ranks_admit(selection->rank, selection->device, allocator);
}

static void explain_choices(const struct subject *subject, const struct selection *selection,
                            struct error *err)
{
    const struct alignment *alignment = &subject->alignment;
    struct text asked = {0}, present = {0};

    if (known(selection->rank))
        text_printf(&asked, " --rank=%" PRId64, selection->rank);
    if (known(selection->device))
        text_printf(&asked, " --device=%" PRId64, selection->device);
    for (size_t i = 0; i < alignment->allocators.count && i < MOST_LISTED; i++) {
        const struct allocator *allocator = &alignment->allocators.items[i];
        text_puts(&present, i ? ", " : "");
        if (known(allocator->rank))
            text_printf(&present, "rank %" PRId64 " on ", allocator->rank);
        text_printf(&present, "device %" PRId64, larger(allocator->device, 0));
    }
    error_describe(err, ERROR_FAILURE, "run '%s' has nothing for%s; it has %s%s", subject->run.name,
                   text_string(&asked),
                   present.length ? present.bytes : "no figures of PyTorch's allocator",
                   alignment->allocators.count > MOST_LISTED ? " and more" : "");
    text_release(&asked);
    text_release(&present);
}

int subject_select(const struct subject *subject, const struct selection *selection,
                   const struct allocator **out, struct error *err)
{
    *out = ranks_choose(&subject->alignment, selection->rank, selection->device, false);
    if (!*out && (known(selection->rank) || known(selection->device))) {
        explain_choices(subject, selection, err);
        return -1;
    }
    return 0;
}

int subject_select_trace(const struct subject *subject, const struct selection *selection,
                         const struct allocator **out, struct error *err)
{
    *out = ranks_choose(&subject->alignment, selection->rank, selection->device, true);
    if (*out)
        return 0;
    if (subject->run.snapshots.count) {
        explain_choices(subject, selection, err);
        return -1;
    }
    return error_set(err,
                     "run '%s' has no PyTorch snapshot, which this needs; record one with "
                     "'gpumem-analyze record -o run/ -- python train.py'",
                     subject->run.name);
}

int subject_select_history(struct subject *subject, const struct selection *selection,
                           const struct allocator **out, struct error *err)
{
    if (subject_select_trace(subject, selection, out, err) < 0)
        return -1;
    return subject_need_history(subject, (*out)->trace, err);
}

int subject_need_history(struct subject *subject, struct trace *trace, struct error *err)
{
    if (trace->has_history)
        return 0;
    if (load_history(subject, trace, err) < 0)
        return -1;
    derive_history(trace, subject->rules);
    return 0;
}

int subject_need_blocks(struct subject *subject, struct trace *trace, int64_t event,
                        struct error *err)
{
    if (trace->has_history || subject->rules || event != trace->digest.moments[MOMENT_PEAK].event)
        return subject_need_history(subject, trace, err);
    if (store_load_excerpt(subject->store, trace, err) < 0)
        return -1;
    if (!trace->blocks.count)
        return subject_need_history(subject, trace, err);
    describe_excerpt(trace);
    return 0;
}

static int find_step_peak(const struct subject *subject, const struct digest *digest,
                          int64_t number, int64_t *event, struct error *err)
{
    const struct step *step = digest_step(digest, number);

    if (!step)
        return error_set(err,
                         "run '%s' has no step %" PRId64 ": %zu were found in its trace; "
                         "choose another moment with --at",
                         subject->run.name, number, digest->steps.count);
    *event = step->peak_event;
    return 0;
}

static int find_event(struct subject *subject, const struct allocator *allocator, struct when when,
                      int64_t *event, struct error *err)
{
    struct trace *trace = allocator->trace;
    int64_t time_us;

    *event = when.value;
    if (when.kind == WHEN_STEP)
        return find_step_peak(subject, &trace->digest, when.value, event, err);
    if (when.kind == WHEN_EVENT && when.value >= trace->event_count)
        return error_set(
            err, "run '%s' has no event %" PRId64 ": its trace has %" PRId64 ", counted from 0",
            subject->run.name, when.value, trace->event_count);
    if (when.kind == WHEN_EVENT)
        return 0;
    if (align_trace_time(&subject->alignment, allocator, when, &time_us, err) < 0)
        return error_prefix(err, "run '%s'", subject->run.name);
    *event = moment_event_at_time(trace, time_us);
    return 0;
}

int subject_moment(struct subject *subject, const struct allocator *allocator, struct when when,
                   struct moment *out, struct error *err)
{
    int64_t event;

    if (!allocator->trace)
        return align_moment(&subject->alignment, allocator, when, out, err) < 0
                   ? error_prefix(err, "run '%s'", subject->run.name)
                   : 0;
    const struct digest *digest = &allocator->trace->digest;
    if (when.kind == WHEN_EACH) {
        *out = digest->moments[MOMENT_PEAK];
        memcpy(out->category_bytes, digest->category_peak_bytes, sizeof out->category_bytes);
        return 0;
    }
    if (when.kind <= WHEN_OOM) {
        *out = digest->moments[when.kind];
        if (known(out->event))
            return 0;
        return error_set(err, "the trace of run '%s' has no OOM; choose another moment with --at",
                         subject->run.name);
    }
    if (subject_need_history(subject, allocator->trace, err) < 0 ||
        find_event(subject, allocator, when, &event, err) < 0)
        return -1;
    *out = moment_at_event(allocator->trace, event);
    return 0;
}
