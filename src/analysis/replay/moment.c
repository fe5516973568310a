#include "analysis/replay/moment.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "analysis/replay/layout.h"
#include "base/parse.h"

#define LATEST_S 1e9 /* 31 years, which leaves room to add a date in nanoseconds */

static const char *after_word(const char *text, const char *word)
{
    return strncasecmp(text, word, strlen(word)) == 0 ? text + strlen(word) : NULL;
}

int when_parse(const char *text, struct when *out, struct error *err)
{
    static const struct {
        const char *name;
        enum when_kind kind;
    } names[] = {
        {"peak", WHEN_PEAK},
        {"peak:requested", WHEN_PEAK},
        {"peak:allocated", WHEN_PEAK_ALLOCATED},
        {"peak:reserved", WHEN_PEAK_RESERVED},
        {"peak:gpu_used", WHEN_PEAK_GPU_USED},
        {"end", WHEN_END},
        {"oom", WHEN_OOM},
        {"each", WHEN_EACH},
    };
    const char *rest;
    double seconds;

    *out = (struct when){0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        out->kind = names[i].kind;
        if (strcasecmp(text, names[i].name) == 0)
            return 0;
    }
    out->kind = WHEN_STEP;
    if ((rest = after_word(text, "step:")) && integer_parse(rest, &out->value) && out->value)
        return 0;
    out->kind = WHEN_EVENT;
    if ((rest = after_word(text, "event:")) && integer_parse(rest, &out->value) && out->value >= 0)
        return 0;
    out->kind = WHEN_TIME;
    if ((rest = after_word(text, "time:")) && duration_parse(rest, 1, &seconds) && seconds >= 0 &&
        seconds < LATEST_S) {
        out->value = llround(seconds * 1e6);
        return 0;
    }
    return error_misuse(
        err,
        "'%s' is no moment; use peak, peak:allocated, peak:reserved, peak:gpu_used, "
        "end, oom, step:N (from 1, or back from -1), event:N or time:SECONDS",
        text);
}

const struct span *span_at_event(const struct trace *trace, int64_t event)
{
    VEC_BISECT(i, &trace->spans, trace->spans.items[i].last_event >= event);
    bool inside = i < trace->spans.count && trace->spans.items[i].first_event <= event;

    return inside ? &trace->spans.items[i] : NULL;
}

int64_t moment_event_at_time(const struct trace *trace, int64_t time_us)
{
    VEC_BISECT(later, &trace->events, trace->events.items[later].time_us > time_us);
    return (int64_t)later - 1;
}

/* Whether the job itself named the block's category: by its role or, for a temporary, by giving it
 * none in a pass that the recorder watched. */
static bool is_measured(const struct trace *trace, const struct block *block)
{
    if (!block->name)
        return false;
    const struct name *name = names_get(&trace->snapshot->names, block->name);
    enum category category = role_category((enum role)name->role);

    return block->category == (category == CATEGORY_UNKNOWN ? CATEGORY_TEMPORARIES : category);
}

static void count_blocks(const struct trace *trace, const struct layout *layout,
                         struct moment *moment)
{
    enum { STRAY_SHARE = 1000 }; /* a few scalars, such as the loss, have no name */
    int64_t measured[MAX_CATEGORIES] = {0};

    for (int category = 0; category < MAX_CATEGORIES; category++)
        if (known(trace->digest.category_peak_bytes[category]))
            moment->category_bytes[category] = 0;
    moment->weak_bytes = 0;
    VEC_EACH_POINTER (const struct block, block, &layout->blocks) {
        int64_t *of_category = &moment->category_bytes[block->category];
        *of_category = larger(*of_category, 0) + block->requested_bytes;
        measured[block->category] += is_measured(trace, block) ? block->requested_bytes : 0;
        moment->bytes.requested += block->requested_bytes;
        moment->bytes.active += block->size_bytes;
        moment->weak_bytes += block->weak ? block->requested_bytes : 0;
        if (block->free_event > moment->event)
            moment->bytes.allocated += block->size_bytes;
        else
            moment->pending_bytes[block->category] += block->requested_bytes;
    }
    for (int category = 0; category < MAX_CATEGORIES; category++) {
        int64_t bytes = moment->category_bytes[category];
        if (measured[category] && bytes - measured[category] <= bytes / STRAY_SHARE)
            moment->measured_categories |= INT64_C(1) << category;
    }
}

/* Leaves the parts missing where a contradictory file keeps them from adding up. */
static void divide_cache(const struct layout *layout, struct moment *moment)
{
    int64_t releasable = 0, fragmented = 0, in_pools = 0, largest = 0;

    VEC_EACH (const struct layout_segment, segment, &layout->segments) {
        int64_t pinned = segment->size_bytes - segment->active_bytes - segment->releasable_bytes;
        if (pinned < 0)
            return;
        releasable += segment->releasable_bytes;
        *(segment->pool ? &in_pools : &fragmented) += pinned;
        largest = larger(largest, segment->pool ? 0 : segment->largest_free_bytes);
    }
    if (releasable + fragmented + in_pools != moment->bytes.reserved - moment->bytes.active)
        return;
    moment->releasable_bytes = releasable;
    moment->fragmented_bytes = fragmented;
    moment->private_pool_bytes = in_pools;
    moment->largest_free_bytes = largest;
}

struct moment moment_at_event(const struct trace *trace, int64_t event)
{
    struct moment moment = moment_missing();
    const struct span *span = span_at_event(trace, event);
    struct layout layout;

    moment.event = event;
    moment.time_us = event < 0 ? trace->digest.start_us : trace->events.items[event].time_us;
    moment.step = span && span->step ? span->step : NO_VALUE;
    moment.phase = span ? span->phase : PHASE_UNKNOWN;
    moment.bytes = (struct counters){.reserved = trace->digest.start_reserved_bytes};
    VEC_EACH (const struct segment_event, change, &trace->segment_events)
        moment.bytes.reserved += change->event <= event ? segment_event_change(change) : 0;
    layout_at(trace, event, &layout);
    count_blocks(trace, &layout, &moment);
    divide_cache(&layout, &moment);
    layout_release(&layout);
    return moment;
}
