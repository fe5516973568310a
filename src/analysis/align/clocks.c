/* Puts nvidia-smi's logs on the run's clock, which is that of the snapshots.
 *
 * Local times get the zone under which the log overlaps what was recorded inside the job; among
 * several, the one under which both step together. If no zone makes them do so, the clock is taken
 * to be wrong, and the steps alone say by how much. */
#include "analysis/align/align_state.h"
#include "analysis/align/similarity.h"

/* Every time zone is a multiple of 15 minutes between these two. */
enum { ZONE_STEP_S = 15 * 60, WESTMOST_S = -12 * 3600, EASTMOST_S = 14 * 3600 };

/* These bound the work for one log: the job's curves that it is compared with (twice the GPUs of a
 * usual host), and the pairs of a series and a curve that are searched for a shift (8 by 8). */
enum { MAX_REFERENCES = 16, MAX_SEARCHES = 64 };

/* A host that does not synchronise its clock drifts by seconds, rarely by more than a minute. */
#define LIKELY_SKEW_NS (60 * SECOND)

/* The series of one source that have one kind of stamp. They are placed together. */
struct timed_log {
    struct origin *origin;
    enum clock_kind stamps;
    log_series_list log_series;
    struct interval span;
    int64_t reach_ns; /* the longest of its series' */
    struct source_clock clock;
    bool is_sure;     /* more than an overlap speaks for its place */
    bool is_by_steps; /* placed by its rises and falls, against its own times */
    bool ambiguous;   /* it fits in several places */
    bool doubtful;    /* it was compared with the job, and found no place */
};

typedef VEC(struct timed_log) log_list;

/* The curves, already on the run's clock, that a log is compared with. */
struct references {
    const struct curve *curves[MAX_REFERENCES];
    size_t count;
    struct interval span;
    bool are_exact; /* false for another log's samples */
};

static struct references sole_reference(const struct curve *curve, bool is_exact)
{
    return (struct references){{curve}, 1, {curve->start_ns, curve->end_ns}, is_exact};
}

static log_list group_series(struct align_state *state)
{
    log_list logs = {0};

    VEC_EACH_POINTER (struct log_series, logged, &state->log_series) {
        const point_list *points = &logged->series.points;
        struct timed_log *log = NULL;
        if (!points->count)
            continue;
        for (size_t i = logs.count; i-- > 0 && logs.items[i].origin == logged->origin;)
            log = logs.items[i].stamps == logged->stamps ? &logs.items[i] : log;
        if (!log)
            log = ARENA_PUSH(&state->scratch, &logs,
                             (struct timed_log){logged->origin, logged->stamps,
                                                .span = {NO_VALUE, NO_VALUE},
                                                .clock = {NO_VALUE, NO_VALUE, NULL}});
        ARENA_PUSH(&state->scratch, &log->log_series, logged);

        log->reach_ns = larger(log->reach_ns, series_reach_ns(&logged->series));
        log->span.from_ns = smaller(log->span.from_ns, points->items[0].time_ns);
        log->span.to_ns =
            larger(log->span.to_ns, VEC_LAST(points)->time_ns + logged->series.resolution_ns);
    }
    return logs;
}

/* Ranks are much alike, so a few, spread evenly, stand for all. */
static struct references references_for(const struct lookup *timed, const char *host)
{
    struct references references = {.span = {NO_VALUE, NO_VALUE}, .are_exact = true};
    item_list found = lookup_find(timed, key_of(host));
    size_t stride = found.count / (MAX_REFERENCES + 1) + 1;

    for (size_t i = 0; i < found.count && references.count < MAX_REFERENCES;) {
        const struct device_process *recorded = found.items[i];
        bool may_be_here = names_may_equal(recorded->process->host, host);
        if (may_be_here) {
            references.curves[references.count++] = &recorded->held;
            references.span.from_ns = smaller(references.span.from_ns, recorded->held.start_ns);
            references.span.to_ns = larger(references.span.to_ns, recorded->held.end_ns);
        }
        i += may_be_here ? stride : 1;
    }
    return references;
}

static struct similarity best_similarity(const struct timed_log *log, int64_t shift_ns,
                                         const struct references *references)
{
    struct similarity best = {0};

    /* In most zones nothing overlaps. With many hosts, this test saves a third of the alignment. */
    if (log->span.to_ns + shift_ns + log->reach_ns < references->span.from_ns ||
        log->span.from_ns + shift_ns - log->reach_ns > references->span.to_ns)
        return best;
    VEC_EACH_POINTER (struct log_series, logged, &log->log_series)
        for (size_t i = 0; i < references->count && logged->kind != SERIES_OF_PROCESS_SUM; i++)
            best = similarity_better(
                best, similarity_of(&logged->series, shift_ns, references->curves[i]));
    return best;
}

struct zone_search {
    int64_t zone_s, overlapping;
    struct similarity best, runner_up;
};

/* Tries every zone, unless one is stated. */
static struct zone_search search_zones(const struct timed_log *log, int64_t stated_s,
                                       int64_t skew_ns, const struct references *references)
{
    struct zone_search search = {.zone_s = known(stated_s) ? stated_s : WESTMOST_S};

    for (int64_t zone_s = search.zone_s; zone_s <= (known(stated_s) ? stated_s : EASTMOST_S);
         zone_s += ZONE_STEP_S) {
        struct similarity similarity = best_similarity(log, skew_ns - zone_s * SECOND, references);
        bool is_best = similarity_cost(&similarity) < similarity_cost(&search.best);
        search.overlapping += similarity.samples > 0;
        search.runner_up = is_best ? search.best : similarity_better(search.runner_up, similarity);
        if (is_best) {
            search.best = similarity;
            search.zone_s = zone_s;
        }
    }
    return search;
}

/* It has no samples if the log's rises and falls place it nowhere. */
static struct similarity search_steps(const struct timed_log *log,
                                      const struct references *references)
{
    struct similarity best = {0};
    int searches = 0;

    for (size_t i = 0; i < references->count && references->are_exact; i++)
        VEC_EACH_POINTER (struct log_series, logged, &log->log_series)
            if (logged->kind != SERIES_OF_PROCESS_SUM &&
                logged->peak_bytes >= references->curves[i]->peak_bytes / 2 &&
                searches++ < MAX_SEARCHES)
                best = similarity_better(
                    best, similarity_at_best_shift(&logged->series, references->curves[i]));
    return best;
}

static int64_t zone_nearest(int64_t shift_ns)
{
    int64_t offset_s = -shift_ns / SECOND;
    int64_t zone_s =
        (offset_s + (offset_s < 0 ? -1 : 1) * ZONE_STEP_S / 2) / ZONE_STEP_S * ZONE_STEP_S;

    return zone_s >= WESTMOST_S && zone_s <= EASTMOST_S ? zone_s : NO_VALUE;
}

static void place_in_zone(struct timed_log *log, int64_t zone_s, int64_t skew_ns,
                          const char *evidence)
{
    log->clock = (struct source_clock){log->stamps == STAMP_LOCAL ? zone_s : NO_VALUE,
                                       skew_ns - zone_s * SECOND, evidence};
}

static const char *steps_shared(struct arena *arena, const struct similarity *similarity)
{
    return arena_printf(arena, "it follows %s of the job's changes in memory",
                        SIZE_TEXT(similarity->shared_bytes));
}

/* Places a log by the data. `zone_s` and `skew_ns` are what was stated, or NO_VALUE. */
static void infer(struct arena *arena, struct timed_log *log, int64_t zone_s, int64_t skew_ns,
                  const struct references *references)
{
    log->is_sure = known(skew_ns);
    skew_ns = known(skew_ns) ? skew_ns : 0;
    struct zone_search zones = search_zones(log, zone_s, skew_ns, references);
    log->is_sure |= similarity_is_convincing(&zones.best);
    struct similarity by_steps =
        log->is_sure ? (struct similarity){0} : search_steps(log, references);

    if (by_steps.samples &&
        (!similarity_is_close(&zones.best) || similarity_beats(&by_steps, &zones.best))) {
        log->is_sure = log->is_by_steps = true;
        log->clock.utc_offset_s = log->stamps != STAMP_LOCAL ? NO_VALUE
                                  : known(zone_s)            ? zone_s
                                                             : zone_nearest(by_steps.shift_ns);
        log->clock.shift_ns = by_steps.shift_ns;
        log->clock.evidence =
            arena_printf(arena, "its clock is off; shifted so, %s", steps_shared(arena, &by_steps));
    } else if (log->stamps == STAMP_RELATIVE) {
        log->ambiguous = true;
        log->clock.evidence =
            "its times count from an unknown start, and its steps do not place it";
    } else if (known(zone_s)) {
        place_in_zone(log, zone_s, skew_ns, "its times count from the Unix epoch");
    } else if (zones.overlapping == 1) {
        place_in_zone(log, zones.zone_s, skew_ns, "the only zone in which it overlaps the job");
    } else if (similarity_beats(&zones.best, &zones.runner_up)) {
        place_in_zone(
            log, zones.zone_s, skew_ns,
            arena_printf(arena, "of %lld zones in which it overlaps the job, the one in which %s",
                         (long long)zones.overlapping,
                         zones.best.shared_bytes ? steps_shared(arena, &zones.best)
                                                 : "its level fits the job's best"));
    } else if (zones.overlapping) {
        log->ambiguous = true;
        log->clock.evidence =
            arena_printf(arena, "it overlaps the job in %lld zones, and fits no one of them best",
                         (long long)zones.overlapping);
    } else {
        log->clock.evidence = "in no zone does it overlap the job, and it does not share its steps";
    }
}

/* A log of the same host and hours that is placed already; NULL if there is none. */
static const struct timed_log *placed_neighbour(const struct lookup *logs,
                                                const struct timed_log *log)
{
    ITEMS_EACH (const struct timed_log, other, lookup_find(logs, key_of(log->origin->host)))
        if (other->stamps == log->stamps && log->stamps != STAMP_RELATIVE && other != log &&
            known(other->clock.shift_ns) && (other->is_sure || log->doubtful) &&
            names_may_equal(other->origin->host, log->origin->host) &&
            other->span.from_ns <= log->span.to_ns && log->span.from_ns <= other->span.to_ns)
            return other;
    return NULL;
}

static void follow(struct align_state *state, struct timed_log *log,
                   const struct timed_log *neighbour)
{
    log->ambiguous = log->doubtful = false;
    log->is_sure = neighbour->is_sure;
    log->clock = neighbour->clock;
    log->clock.evidence =
        arena_printf(state->arena, "it was written beside %s", neighbour->origin->file);
}

/* Whether the log should take its neighbour's place. Two loggers of one host may write in different
 * zones, but a wrong clock that one of them revealed is wrong for both. */
static bool is_corrected_by(const struct timed_log *log, const struct timed_log *neighbour)
{
    return !known(log->clock.shift_ns) ||
           (neighbour->is_by_steps && log->clock.shift_ns != neighbour->clock.shift_ns);
}

/* What the user or the host said; NO_VALUE if neither did. */
static int64_t stated_zone(const struct align_state *state, const struct timed_log *log,
                           const struct references *references, const char **evidence)
{
    const struct origin *origin = log->origin;
    const struct override *given = override_for(&state->overrides, UTC_OFFSET,
                                                (struct who){origin->file, .host = origin->host});

    if (log->stamps != STAMP_LOCAL)
        return 0;
    *evidence = given ? "given by --utc-offset" : "the zone that was recorded for its host";
    if (given)
        return given->number;
    int64_t zone_s = hosts_property(state, "utc_offset_s", origin->host, NO_VALUE, NO_VALUE);
    if (zone_s < WESTMOST_S || zone_s > EASTMOST_S)
        return NO_VALUE;
    /* Unless a manifest names the log, its logger may have had a TZ of its own. */
    struct similarity similarity = best_similarity(log, -zone_s * SECOND, references);
    return origin->stated || similarity_is_possible(&similarity) ? zone_s : NO_VALUE;
}

static void place(struct align_state *state, const struct lookup *logs, struct timed_log *log,
                  const struct references *references)
{
    const struct override *shift = override_for(
        &state->overrides, CLOCK_SHIFT, (struct who){log->origin->file, .host = log->origin->host});
    const char *stated = NULL;
    int64_t zone_s = stated_zone(state, log, references, &stated);

    if (shift && !known(shift->number)) {
        log->origin->left_out = log->is_sure = true;
        log->clock.evidence = "left out by --clock-shift";
    } else if (log->stamps == STAMP_NONE) {
        log->clock.evidence = "it has no times";
    } else if (known(zone_s) && (shift || stated)) {
        log->is_sure = true;
        place_in_zone(log, zone_s, shift ? shift->number : 0,
                      shift ? "given by --clock-shift" : stated);
    } else if (references->count || log->stamps == STAMP_EPOCH) {
        const struct timed_log *neighbour = shift ? NULL : placed_neighbour(logs, log);
        struct similarity similarity = {0};
        if (neighbour && neighbour->is_by_steps)
            similarity = best_similarity(log, neighbour->clock.shift_ns, references);
        if (neighbour && similarity_is_close(&similarity))
            follow(state, log, neighbour);
        else
            infer(state->arena, log, zone_s, shift ? shift->number : NO_VALUE, references);
        if (shift && !known(log->clock.shift_ns))
            place_in_zone(log, 0, shift->number, "given by --clock-shift");
        log->doubtful = !known(log->clock.shift_ns);
    } else {
        log->clock.evidence = "nothing else has times that could place it";
    }
}

/* A large shift is doubtful: the log may show another run of the same job, which has the same rises
 * and falls. */
static bool is_far_off(const struct timed_log *log)
{
    int64_t zone_ns = known(log->clock.utc_offset_s) ? log->clock.utc_offset_s * SECOND : 0;

    return log->is_by_steps && log->stamps != STAMP_RELATIVE &&
           llabs(log->clock.shift_ns + zone_ns) > LIKELY_SKEW_NS;
}

static void apply(struct align_state *state, const struct timed_log *log, bool has_company)
{
    struct source_clock *noted = log->origin->clock;
    int64_t written_zone_s = log->log_series.items[0]->zone_s;

    VEC_EACH_POINTER (struct log_series, logged, &log->log_series) {
        /* A single pasted table rarely overlaps the trace, but may still show the job's size. */
        logged->by_peak_only |=
            log->ambiguous || (logged->origin->most_samples == 1 && !known(log->clock.shift_ns));
        if (known(log->clock.shift_ns)) {
            points_shift(&logged->series.points, log->clock.shift_ns);
            logged->series.clock = RUN_CLOCK;
        } else if (log->stamps == STAMP_LOCAL && !log->origin->left_out) {
            logged->series.clock = LOCAL_CLOCK;
        }
    }
    if (known(noted->shift_ns) && !known(log->clock.shift_ns))
        return;
    if (log->stamps != STAMP_NONE && (has_company || known(log->clock.utc_offset_s)))
        state_infer_clock(state, log->origin, log->clock,
                          is_far_off(log) || (log->doubtful && log->origin->most_samples > 1));
    *noted = log->clock;
    if (known(written_zone_s))
        noted->utc_offset_s = written_zone_s;
}

/* With nothing recorded inside the job, a log that is on the epoch is all there is to go by. */
static struct curve epoch_log_curve(const struct align_state *state)
{
    struct curve curve = curve_flat(0);

    VEC_EACH_POINTER (struct log_series, logged, &state->log_series) {
        const point_list *points = &logged->series.points;
        if (logged->stamps != STAMP_EPOCH || !points->count)
            continue;
        VEC_EACH (const struct point, point, points)
            curve_add(&curve, point->time_ns, point->bytes);
        curve.start_ns = points->items[0].time_ns;
        curve.end_ns = VEC_LAST(points)->time_ns;
        break;
    }
    return curve;
}

/* Outside Linux, CUPTI counts from an unknown start. If no snapshot ties it to a clock, a log that
 * rises and falls with it may. */
static void place_by_log(struct align_state *state, const log_list *logs,
                         struct device_process *recorded)
{
    struct references references = sole_reference(&recorded->held, true);

    VEC_EACH (const struct timed_log, log, logs) {
        if (log->stamps == STAMP_NONE || log->origin->left_out)
            continue;
        struct similarity found = search_steps(log, &references);
        if (found.samples) {
            device_process_shift(recorded, log->log_series.items[0]->series.clock, -found.shift_ns);
            const char *evidence =
                arena_printf(state->arena, "shifted so, it steps with %s", log->origin->file);
            state_infer_clock(state, recorded->origin,
                              (struct source_clock){NO_VALUE, -found.shift_ns, evidence}, false);
            return;
        }
    }
}

void clocks_place(struct align_state *state)
{
    log_list logs = group_series(state);
    struct lookup timed = {.arena = &state->scratch}, logs_by_host = {.arena = &state->scratch};

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes)
        if (device_process_is_timed(recorded) && recorded->clock == RUN_CLOCK)
            lookup_add(&timed, key_of(recorded->process->host), recorded);
    VEC_EACH (const struct timed_log, log, &logs)
        lookup_add(&logs_by_host, key_of(log->origin->host), log);
    struct references all = references_for(&timed, NULL);
    struct curve sampled = all.count || logs.count < 2 ? curve_flat(0) : epoch_log_curve(state);

    if (known(sampled.start_ns))
        all = sole_reference(&sampled, false);
    VEC_EACH (struct timed_log, log, &logs) {
        struct references own = references_for(&timed, log->origin->host);
        place(state, &logs_by_host, log, own.count ? &own : &all);
    }
    VEC_EACH (struct timed_log, log, &logs) {
        const struct timed_log *neighbour =
            log->is_sure ? NULL : placed_neighbour(&logs_by_host, log);
        if (neighbour && is_corrected_by(log, neighbour))
            follow(state, log, neighbour);
        apply(state, log, all.count > 0);
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (device_process_is_timed(recorded) && recorded->clock != RUN_CLOCK &&
            !state_given_shift(state, recorded->origin->file, recorded->process->host))
            place_by_log(state, &logs, recorded);
    }
    VEC_RELEASE(&sampled.points);
}
