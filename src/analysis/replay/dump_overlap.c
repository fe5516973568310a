/* Whether one trace continues another. A loop repeats its events exactly, addresses and all, and
 * each dump scales its clock anew, so the right overlap is told by its rhythm: the times between
 * one event and the next. */
#include "analysis/replay/dumps.h"

enum {
    CLOCK_DRIFT_US = 1000000,      /* between two dumps' times for one event, at the most */
    SHORT_OVERLAP = 64,            /* events: too few for their rhythm to tell, so times must */
    SHORT_OVERLAP_DRIFT_US = 2000, /* below the length of a step, so no other step can match */
    RHYTHM_EVENTS = 256,           /* enough to tell steps apart, and cheap to try at each start */
    RHYTHM_SLACK_US = 20,          /* per event, for rounding: two steps' own jitter is larger */
    SHORTEST_UNTIMED_OVERLAP = 8,  /* fewer events agree by chance */
    COMPARISONS_PER_EVENT = 16,    /* keeps the search linear where a loop nearly repeats */
};

int64_t dump_start_us(const struct snapshot *snapshot)
{
    int64_t start = NO_VALUE;

    VEC_EACH (struct trace *const, trace, &snapshot->traces)
        start = smaller(start, (*trace)->digest.start_us);
    return start;
}

int64_t dump_end_us(const struct snapshot *snapshot)
{
    int64_t end = NO_VALUE;

    VEC_EACH (struct trace *const, trace, &snapshot->traces)
        end = larger(end, (*trace)->digest.end_us);
    return end;
}

static bool shares_segments(const struct trace *earlier, const struct trace *later)
{
    struct map addresses = {0};
    size_t shared = 0, all = 0;

    VEC_EACH (const struct dumped_segment, segment, &later->segments)
        map_at(&addresses, segment->address, 0);
    VEC_EACH (const struct segment_event, event, &later->segment_events)
        map_at(&addresses, event->address, 0);
    VEC_EACH (const struct dumped_segment, segment, &earlier->segments) {
        all += !segment->dump;
        shared += !segment->dump && map_find(&addresses, segment->address);
    }
    map_release(&addresses);
    return shared || (!all && earlier->event_count);
}

bool dumps_may_continue(const struct snapshot *earlier, const struct snapshot *later)
{
    if (earlier->rank != later->rank)
        return false;
    VEC_EACH (struct trace *const, a, &earlier->traces)
        VEC_EACH (struct trace *const, b, &later->traces)
            if ((*a)->device == (*b)->device && shares_segments(*a, *b))
                return true;
    return false;
}

static int64_t time_of_last_steps(const struct digest *digest, int64_t steps)
{
    const struct step *last = VEC_LAST(&digest->steps);

    return known_difference(last->start_us, last[-steps].start_us);
}

bool dumps_keep_step(const struct snapshot *a, const struct snapshot *b)
{
    const struct digest *one = &a->traces.items[0]->digest, *other = &b->traces.items[0]->digest;
    /* The first step may include the setup, and the last one an evaluation. */
    int64_t steps = smaller((int64_t)one->steps.count, (int64_t)other->steps.count) - 2;

    if (steps < 1)
        return true;
    int64_t taken = time_of_last_steps(one, steps);
    int64_t apart = known_difference(taken, time_of_last_steps(other, steps));
    return !known(apart) || llabs(apart) <= taken / steps / 2;
}

static int64_t common_length(const struct trace *earlier, const struct trace *later, int64_t start)
{
    return smaller(earlier->event_count - start, later->event_count);
}

static int64_t count_agreeing(const struct trace *earlier, const struct trace *later, int64_t start,
                              int64_t most)
{
    for (int64_t i = 0; i < most; i++) {
        struct trace_entry a = trace_entry_at(earlier, (size_t)(start + i));
        struct trace_entry b = trace_entry_at(later, (size_t)i);
        if (a.action != b.action || a.address != b.address || a.size_bytes != b.size_bytes)
            return i;
    }
    return most;
}

/* Lower is likelier; NO_VALUE where the times rule this start out. */
static int64_t timing_mismatch(const struct trace *earlier, const struct trace *later,
                               int64_t start)
{
    const struct event *a = &earlier->events.items[start], *b = later->events.items;
    int64_t length = smaller(common_length(earlier, later, start), RHYTHM_EVENTS), offbeat = 0;
    int64_t drift = known_difference(a->time_us, b->time_us);

    if (!known(drift) ||
        llabs(drift) > (length < SHORT_OVERLAP ? SHORT_OVERLAP_DRIFT_US : CLOCK_DRIFT_US) ||
        count_agreeing(earlier, later, start, length) < length)
        return NO_VALUE;
    for (int64_t i = 1, previous = drift; i < length; i++) {
        int64_t apart = known_difference(a[i].time_us, b[i].time_us);
        if (!known(apart) || (offbeat += llabs(apart - previous)) > RHYTHM_SLACK_US * length)
            return NO_VALUE;
        previous = apart;
    }
    return offbeat / length * CLOCK_DRIFT_US + llabs(drift);
}

static int64_t timed_overlap(const struct trace *earlier, const struct trace *later)
{
    int64_t best = -1, least = INT64_MAX;

    for (int64_t start = earlier->event_count - 1; start >= 0; start--) {
        if (earlier->events.items[start].time_us < later->events.items[0].time_us - CLOCK_DRIFT_US)
            break;
        int64_t mismatch = timing_mismatch(earlier, later, start);
        if (known(mismatch) && mismatch <= least) {
            least = mismatch;
            best = start;
        }
    }
    int64_t length = best < 0 ? 0 : common_length(earlier, later, best);
    return count_agreeing(earlier, later, best, length) == length ? best : -1;
}

/* The longest, as that assumes the least. */
static int64_t untimed_overlap(const struct trace *earlier, const struct trace *later)
{
    int64_t budget = COMPARISONS_PER_EVENT * earlier->event_count;

    for (int64_t start = 0; start < earlier->event_count && budget > 0; start++) {
        int64_t length = common_length(earlier, later, start);
        int64_t agreeing = count_agreeing(earlier, later, start, length);
        if (agreeing == length && (length >= SHORTEST_UNTIMED_OVERLAP || !start))
            return start;
        budget -= agreeing;
    }
    return -1;
}

int64_t dump_overlap(const struct trace *earlier, const struct trace *later)
{
    if (!earlier->event_count || !later->event_count)
        return -1;
    return known(later->events.items[0].time_us) ? timed_overlap(earlier, later)
                                                 : untimed_overlap(earlier, later);
}

bool dump_inherits_blocks(const struct trace *earlier, const struct trace *later)
{
    int64_t ended = 0, begun = 0, inherited = 0;
    struct map last = {0};

    if (earlier->event_count && later->event_count && known(later->events.items[0].time_us) &&
        later->events.items[0].time_us <
            VEC_LAST(&earlier->events)->time_us - SHORT_OVERLAP_DRIFT_US)
        return false; /* they ran at the same time, and saw different events */
    VEC_EACH (const struct dumped_block, block, &earlier->dumped_blocks) {
        if (!block->dump && block->state != BLOCK_INACTIVE) {
            *map_at(&last, block->address, 0) = block->requested_bytes;
            ended += block->requested_bytes;
        }
    }
    VEC_EACH (const struct block, block, &later->blocks) {
        if (block->alloc_event == EVENT_BEFORE) {
            const int64_t *size = map_find(&last, block->address);
            begun += block->requested_bytes;
            inherited += size && *size == block->requested_bytes ? *size : 0;
        }
    }
    map_release(&last);
    /* Weights stay in place, while the activations that may dwarf them come and go. */
    return inherited && inherited >= smaller(ended, begun) / 100;
}
