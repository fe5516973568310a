/* OOMs: a trace's, with all that a post-mortem needs from the history, and their findings. */
#include "analysis/findings/detectors.h"
#include "analysis/findings/ranks.h"
#include "analysis/predict/remedy.h"
#include "analysis/replay/layout.h"
#include "analysis/replay/moment.h"
#include "analysis/replay/replay.h"

static int64_t last_oom_event(const struct trace *trace)
{
    for (size_t at = trace->segment_events.count; at-- > 0;)
        if (trace->segment_events.items[at].action == ACTION_OOM)
            return trace->segment_events.items[at].event;
    return NO_VALUE;
}

static struct oom oom_at(struct examination *examination, const struct conf *conf,
                         const struct replay *replay)
{
    const struct trace *trace = examination->trace;
    const struct event *event = &trace->events.items[replay->event];
    const struct segment_event *failure = &trace->segment_events.items[event->index];
    const struct span *span = span_at_event(trace, replay->event);
    const struct place *place = place_of_stack(examination_places(examination), event->stack);

    return (struct oom){
        .event = replay->event,
        .time_us = event->time_us,
        .step = span && span->step ? span->step : NO_VALUE,
        .phase = span ? span->phase : PHASE_UNKNOWN,
        .repeats = 1,
        .request_bytes = failure->size_bytes,
        .segment_bytes = conf_segment_bytes(conf, failure->size_bytes),
        .allocated_bytes = replay->bytes.allocated,
        .active_bytes = replay->bytes.active,
        .reserved_bytes = replay->bytes.reserved,
        .device_free_bytes = failure->device_free_bytes,
        .line = place ? arena_strdup(examination->arena, place->label) : NULL,
        .largest_free_bytes = NO_VALUE,
        .pinned_bytes = NO_VALUE,
        .pin_count = NO_VALUE,
        .pin_bytes = NO_VALUE,
        .remedy_bytes = NO_VALUE,
    };
}

static void list_ooms(struct examination *examination, int64_t last_event)
{
    struct trace *trace = examination->trace;
    struct conf conf = conf_recorded(trace->snapshot);
    const struct span *first_update = NULL;
    bool allocated_since = true;
    struct replay replay;

    VEC_EACH (const struct span, span, &trace->spans)
        if (!first_update && span->phase == PHASE_OPTIMIZER)
            first_update = span;
    for (replay_begin(&replay, trace); replay.event < last_event && replay_advance(&replay);) {
        unsigned action = trace->events.items[replay.event].action;
        allocated_since |= action == ACTION_ALLOC;
        if (action != ACTION_OOM)
            continue;
        struct oom oom = oom_at(examination, &conf, &replay);
        oom.still_growing = trace->digest.history == HISTORY_WHOLE &&
                            (!first_update || first_update->last_event >= oom.event);
        if (!allocated_since)
            oom.repeats += trace->digest.ooms.items[--trace->digest.ooms.count].repeats;
        VEC_PUSH(&trace->digest.ooms, oom);
        allocated_since = false;
    }
    replay_end(&replay);
}

static const struct block *largest_block(const struct layout *layout,
                                         const struct layout_segment *segment)
{
    const struct block *const *blocks = &layout->blocks.items[segment->first_block];
    const struct block *largest = blocks[0];

    for (size_t i = 1; i < segment->block_count; i++)
        largest = blocks[i]->size_bytes > largest->size_bytes ? blocks[i] : largest;
    return largest;
}

static void find_pins(struct examination *examination, struct oom *oom)
{
    struct layout layout = {0};
    const struct block *worst_pin = NULL;
    int64_t most_pinned_bytes = 0;

    layout_at(examination->trace, oom->event, &layout);
    oom->largest_free_bytes = oom->pinned_bytes = oom->pin_count = oom->pin_bytes = 0;
    VEC_EACH (const struct layout_segment, segment, &layout.segments) {
        int64_t pinned_bytes =
            segment->size_bytes - segment->active_bytes - segment->releasable_bytes;
        if (segment->pool > 0)
            continue;
        oom->largest_free_bytes = larger(oom->largest_free_bytes, segment->largest_free_bytes);
        if (!segment->block_count || pinned_bytes <= segment->active_bytes)
            continue;
        oom->pinned_bytes += pinned_bytes;
        oom->pin_count += (int64_t)segment->block_count;
        oom->pin_bytes += segment->active_bytes;
        if (pinned_bytes > most_pinned_bytes) {
            most_pinned_bytes = pinned_bytes;
            worst_pin = largest_block(&layout, segment);
        }
    }
    if (worst_pin)
        oom->pin_line = arena_strdup(
            examination->arena, place_of_block(examination_places(examination), worst_pin)->label);
    layout_release(&layout);
}

static void find_remedy(struct examination *examination, struct oom *oom)
{
    const struct snapshot *snapshot = examination->trace->snapshot;
    struct digest *digest = &examination->trace->digest;
    struct oom_facts facts = verdict_facts_of_oom(digest, oom);
    struct verdict verdict = verdict_of(&facts);

    if (verdict.need_bytes > verdict.most_limit_bytes)
        return;
    struct conf in_use = conf_recorded(snapshot);
    struct remedy remedy = remedy_best(examination_workload(examination), &in_use, limits_none,
                                       verdict.bound == BOUND_DEVICE ? LIMIT_DEVICE : LIMIT_CAP,
                                       verdict.least_limit_bytes);
    if (remedy.conf)
        oom->remedy_conf =
            conf_replace_placement(&digest->arena, snapshot_allocator_conf(snapshot), remedy.conf);
    oom->remedy_bytes = remedy.bytes;
}

static void add_to_digest(struct examination *examination)
{
    struct trace *trace = examination->trace;
    int64_t last_event = last_oom_event(trace);

    if (known(last_event))
        list_ooms(examination, last_event);
    if (!trace->digest.ooms.count)
        return;
    struct oom *last = VEC_LAST(&trace->digest.ooms);
    last->fatal = workload_fatal_oom(trace) != NULL;
    find_pins(examination, last);
    if (last->fatal && trace->digest.history != HISTORY_NONE)
        find_remedy(examination, last);
}

static void place_finding(struct finding *finding, const struct allocator *allocator,
                          const struct failure *failure)
{
    finding_set_owner(finding, allocator);
    finding->event = failure->oom ? failure->oom->event : NO_VALUE;
    finding->time_us = failure->time_us;
}

static void report_first_death(struct examination *examination)
{
    size_t deaths = 0;

    VEC_EACH (const struct allocator, allocator, &examination->alignment->allocators)
        deaths += ranks_admit(examination->rank, examination->device, allocator) &&
                  failures_last(allocator).fatal;
    if (!deaths)
        return;
    const struct allocator *allocator =
        ranks_choose(examination->alignment, examination->rank, examination->device, false);
    struct failure failure = failures_last(allocator);
    const char *cause = verdict_cause_name(failure.verdict.cause);
    struct finding *finding =
        examination_report(examination, cause ? cause : "unknown",
                           larger(failure.verdict.need_bytes, failure.facts.request_bytes),
                           FIGURES(NUMBER("request_bytes", failure.facts.request_bytes),
                                   NAME("line", failure.line), NUMBER("deaths", deaths)));
    place_finding(finding, allocator, &failure);
}

void detect_oom(struct examination *examination)
{
    if (examination->trace)
        add_to_digest(examination);
    else
        report_first_death(examination);
}

void detect_oom_survived(struct examination *examination)
{
    const struct failure *largest = NULL;
    failure_list failures = {0};
    int64_t count = 0;

    failures_list(examination->allocator, &failures);
    VEC_EACH (const struct failure, failure, &failures) {
        if (failure->fatal != 0)
            continue;
        count += failure->repeats;
        if (!largest || failure->facts.request_bytes > largest->facts.request_bytes)
            largest = failure;
    }
    if (largest)
        place_finding(
            examination_report(examination, largest->oom ? "traced" : "logged",
                               largest->facts.request_bytes,
                               FIGURES(NUMBER("count", count), NAME("line", largest->line))),
            examination->allocator, largest);
    VEC_RELEASE(&failures);
}
