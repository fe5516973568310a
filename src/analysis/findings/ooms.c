/* A trace's OOMs, with all that a post-mortem needs from the history. */
#include "analysis/findings/detectors.h"
#include "analysis/predict/remedy.h"
#include "analysis/replay/layout.h"
#include "analysis/replay/moment.h"
#include "analysis/replay/replay.h"

static struct oom oom_at(struct trace *trace, const struct conf *conf, const struct replay *replay)
{
    const struct event *event = &trace->events.items[replay->event];
    const struct segment_event *failure = &trace->segment_events.items[event->index];
    const struct span *span = span_at_event(trace, replay->event);
    const struct place *place = trace->description.origins.items[event->stack].line;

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
        .line = place ? arena_strdup(&trace->digest.arena, place->label) : NULL,
        .largest_free_bytes = NO_VALUE,
        .pinned_bytes = NO_VALUE,
        .pin_count = NO_VALUE,
        .pin_bytes = NO_VALUE,
        .remedy_bytes = NO_VALUE,
    };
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
        struct block_sum pins = {0};

        for (size_t i = 0; i < segment->block_count; i++)
            block_sum_add(&pins, layout.blocks.items[segment->first_block + i]);
        oom->pinned_bytes += pinned_bytes;
        oom->pin_count += pins.count;
        oom->pin_bytes += segment->active_bytes;
        if (pinned_bytes > most_pinned_bytes) {
            most_pinned_bytes = pinned_bytes;
            worst_pin = pins.largest;
        }
    }
    if (worst_pin)
        oom->pin_line =
            arena_strdup(examination->arena, place_of_block(examination->places, worst_pin)->label);
    layout_release(&layout);
}

static void find_remedy(struct trace *trace, struct oom *oom)
{
    struct failure failure = verdict_of_oom(&trace->digest, oom);
    enum limit_kind kind = failure.bound == BOUND_DEVICE ? LIMIT_DEVICE : LIMIT_CAP;

    if (failure.need_bytes > failure.most_limit_bytes)
        return;
    struct remedy remedy = remedy_best(trace, limits_none, kind, failure.least_limit_bytes);
    oom->remedy_conf = remedy.conf;
    oom->remedy_bytes = remedy.bytes;
}

void examination_list_ooms(struct examination *examination)
{
    struct trace *trace = examination->trace;
    struct digest *digest = &trace->digest;
    struct conf conf = conf_recorded(trace);
    int64_t last_event = digest->moments[MOMENT_OOM].event, first_update_end = EVENT_NEVER;
    bool allocated_since = true;
    struct replay replay;

    if (!known(last_event))
        return;
    VEC_EACH (const struct pass, pass, &trace->description.passes)
        if (pass->phase == PHASE_OPTIMIZER)
            first_update_end = smaller(first_update_end, pass->last);
    for (replay_begin(&replay, trace); replay.event < last_event && replay_advance(&replay);) {
        unsigned action = trace->events.items[replay.event].action;
        allocated_since |= action == ACTION_ALLOC;
        if (action != ACTION_OOM)
            continue;
        struct oom oom = oom_at(trace, &conf, &replay);
        oom.still_growing = digest->history == HISTORY_WHOLE && oom.event <= first_update_end;
        if (!allocated_since)
            oom.repeats += digest->ooms.items[--digest->ooms.count].repeats;
        VEC_PUSH(&digest->ooms, oom);
        allocated_since = false;
    }
    struct oom *last = VEC_LAST(&digest->ooms);
    last->fatal = trace_fatal_oom(trace) != NULL;
    find_pins(examination, last);
    if (last->fatal && digest->history != HISTORY_NONE)
        find_remedy(trace, last);
}
