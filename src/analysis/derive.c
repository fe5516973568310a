#include "analysis/derive.h"

#include "analysis/describe/describe.h"
#include "analysis/findings/failures.h"
#include "analysis/findings/findings.h"
#include "analysis/predict/plan/leads.h"
#include "analysis/replay/moment.h"
#include "analysis/replay/replay.h"

struct deriving {
    struct trace *trace;
    const struct user_rules *rules;
    struct code code;
};

static void *size_blocks(void *trace)
{
    replay_size_blocks(trace);
    return NULL;
}

static void *categorise(void *argument)
{
    struct deriving *deriving = argument;

    describe_blocks(deriving->trace, deriving->rules, &deriving->code);
    return NULL;
}

/* Categories go by what was requested, so they need not wait for the sizes. */
static void size_and_categorise(struct deriving *deriving)
{
    struct trace *trace = deriving->trace;
    const struct parallel_call calls[] = {{size_blocks, trace}, {categorise, deriving}};

    trace->spans.count = 0;
    for (int category = category_count(deriving->rules); category < MAX_CATEGORIES; category++)
        trace->digest.category_peak_bytes[category] = NO_VALUE;
    replay_describe(trace);
    parallel_run(calls, COUNT_OF(calls));
}

static void *find_modules(void *argument)
{
    struct deriving *deriving = argument;

    describe_modules(deriving->trace, &deriving->code);
    return NULL;
}

static void raise_peak(int64_t *peak, int64_t bytes, int64_t *peak_event, int64_t event)
{
    if (bytes > *peak) {
        *peak = bytes;
        *peak_event = event;
    }
}

static void follow_step(struct step *step, const struct replay *replay)
{
    int64_t time_us = replay->trace->events.items[replay->event].time_us;

    if (replay->event == step->first_event) {
        step->start_us = time_us;
        step->peak = replay->bytes;
        step->peak_event = replay->event;
    }
    raise_peak(&step->peak.requested, replay->bytes.requested, &step->peak_event, replay->event);
    step->peak = counters_larger(step->peak, replay->bytes);
    if (replay->event == step->last_event) {
        step->end_us = time_us;
        step->end = replay->bytes;
    }
}

static void raise_category_peak(struct digest *digest, const int64_t *bytes, int category)
{
    int64_t *peak = &digest->category_peak_bytes[category];

    if (bytes[category] > 0)
        *peak = larger(*peak, bytes[category]);
}

static void start_category_peaks(struct digest *digest, const struct replay *replay)
{
    for (int category = 0; category < MAX_CATEGORIES; category++)
        raise_category_peak(digest, replay->category_bytes, category);
}

/* Fills the digest's peaks and steps, and gives the event of each named moment. */
static void find_peaks(struct trace *trace, int64_t events[NAMED_MOMENTS])
{
    struct digest *digest = &trace->digest;
    struct counters *peak = &digest->peak;
    struct replay replay;
    size_t step = 0;
    /* Set-up may hold the weights twice, so categories have their peaks in the steps. */
    int64_t first = digest->steps.count ? digest->steps.items[0].first_event : EVENT_BEFORE;
    int64_t last = digest->steps.count ? VEC_LAST(&digest->steps)->last_event : EVENT_NEVER;

    replay_begin(&replay, trace);
    *peak = replay.bytes;
    if (first <= 0)
        start_category_peaks(digest, &replay);
    while (replay_advance(&replay)) {
        const struct event *event = &trace->events.items[replay.event];
        if (replay.event == first)
            start_category_peaks(digest, &replay);
        if (event->action == ACTION_ALLOC) {
            raise_peak(&peak->requested, replay.bytes.requested, &events[MOMENT_PEAK],
                       replay.event);
            raise_peak(&peak->allocated, replay.bytes.allocated, &events[MOMENT_PEAK_ALLOCATED],
                       replay.event);
            peak->active = larger(peak->active, replay.bytes.active);
            if (replay.event > first && replay.event <= last)
                raise_category_peak(digest, replay.category_bytes,
                                    trace->blocks.items[event->index].category);
        }
        raise_peak(&peak->reserved, replay.bytes.reserved, &events[MOMENT_PEAK_RESERVED],
                   replay.event);
        if (event->action == ACTION_OOM)
            events[MOMENT_OOM] = replay.event;
        while (step < digest->steps.count && digest->steps.items[step].last_event < replay.event)
            step++;
        if (step < digest->steps.count && digest->steps.items[step].first_event <= replay.event)
            follow_step(&digest->steps.items[step], &replay);
    }
    if (digest->history == HISTORY_NONE)
        *peak = no_counters;
}

/* An OOM does not say exactly how high a memory cap was. The reserved peak stands for it, as the
 * job certainly had that much, so that no recipe counts on more room. */
static void find_leads(struct trace *trace)
{
    struct digest *digest = &trace->digest;

    /* A fault is to be mended before the training is changed. */
    if (digest_finding(digest, FINDING_LEAK) || digest_finding(digest, FINDING_UNUSED_GRAPH))
        return;
    if (!digest->ooms.count || !VEC_LAST(&digest->ooms)->fatal) {
        leads_to_savings(trace, &digest->arena, &digest->leads);
    } else if (digest->steps.count) {
        struct limits limits = verdict_limits_shown(digest);
        if (known(limits.cap_bytes) || !known(limits.device_bytes))
            limits.cap_bytes = digest->peak.reserved;
        leads_to_fit(trace, limits, &digest->arena, &digest->leads);
    }
}

static void *find_moments(void *argument)
{
    struct trace *trace = argument;
    struct moment *moments = trace->digest.moments;
    int64_t events[NAMED_MOMENTS] = {
        [MOMENT_PEAK] = EVENT_BEFORE,
        [MOMENT_PEAK_ALLOCATED] = EVENT_BEFORE,
        [MOMENT_PEAK_RESERVED] = EVENT_BEFORE,
        [MOMENT_END] = trace->event_count - 1,
        [MOMENT_OOM] = NO_VALUE,
    };

    find_peaks(trace, events);
    for (int i = 0; i < NAMED_MOMENTS; i++) {
        if (i && events[i] == events[i - 1])
            moments[i] = moments[i - 1];
        else
            moments[i] = known(events[i]) ? moment_at_event(trace, events[i]) : moment_missing();
    }
    /* The peak may lie outside the steps, as in an evaluation after the last. */
    for (int category = 0; category < MAX_CATEGORIES; category++)
        raise_category_peak(&trace->digest, moments[MOMENT_PEAK].category_bytes, category);
    return NULL;
}

static void *diagnose(void *argument)
{
    const struct deriving *deriving = argument;

    describe_job(deriving->trace);
    diagnose_trace(deriving->trace, deriving->rules);
    find_leads(deriving->trace);
    return NULL;
}

void derive_trace_and_tell(struct trace *trace, const struct user_rules *rules,
                           const struct parallel_call *when_labelled)
{
    struct deriving deriving = {trace, .rules = rules};

    digest_release(&trace->digest);
    size_and_categorise(&deriving);
    parallel_run((struct parallel_call[]){{find_moments, trace}, {find_modules, &deriving}}, 2);
    if (when_labelled)
        parallel_run((struct parallel_call[]){{diagnose, &deriving}, *when_labelled}, 2);
    else
        diagnose(&deriving);
}

void derive_trace(struct trace *trace, const struct user_rules *rules)
{
    derive_trace_and_tell(trace, rules, NULL);
}

void derive_history(struct trace *trace, const struct user_rules *rules)
{
    struct digest current = trace->digest; /* callers hold pointers into its lists and strings */
    struct deriving deriving = {trace, .rules = rules};

    trace->digest = (struct digest){0};
    size_and_categorise(&deriving);
    describe_modules(trace, &deriving.code);
    digest_release(&trace->digest);
    trace->digest = current;
    describe_job(trace);
}
