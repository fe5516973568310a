#include "analysis/align/align_state.h"

const struct source *parts_source(const struct parts *parts, size_t source)
{
    return &parts->run->sources.items[source];
}

int64_t parts_private_clock(size_t source, enum clock_kind stamps)
{
    return FIRST_PRIVATE_CLOCK + (int64_t)source * STAMP_KINDS + stamps;
}

static int64_t gauge_start(const struct gauge *gauge, int64_t clock)
{
    return gauge->main && gauge->series.clock == clock ? gauge->series.points.items[0].time_ns
                                                       : NO_VALUE;
}

int64_t parts_clock_start(const struct parts *parts, int64_t clock)
{
    int64_t start_ns = NO_VALUE;

    VEC_EACH (struct card *const, card, &parts->cards) {
        start_ns = smaller(start_ns, gauge_start(&(*card)->used, clock));
        start_ns = smaller(start_ns, gauge_start(&(*card)->listed, clock));
    }
    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        const struct tenant *tenant = *each;
        if (tenant->clock != clock)
            continue;
        start_ns = smaller(start_ns, tenant->reserved.start_ns);
        if (tenant->cuda && known(tenant->held.start_ns))
            start_ns = smaller(start_ns, tenant->cuda->total.start_ns);
    }
    return start_ns;
}

struct owner *parts_add_owner(struct parts *parts, size_t source)
{
    struct owner *owner = arena_alloc(parts->arena, sizeof *owner);

    *owner = (struct owner){.host = parts->origins[source].host,
                            .file = parts_source(parts, source)->file,
                            .rank = NO_VALUE,
                            .pid = parts->origins[source].pid,
                            .listed_pid = NO_VALUE,
                            .peak_pinned_bytes = NO_VALUE,
                            .peak_managed_bytes = NO_VALUE};
    VEC_PUSH(&parts->owners, owner);
    return owner;
}

struct tenant *parts_add_tenant(struct parts *parts, struct owner *owner, size_t source,
                                int64_t device)
{
    struct tenant *tenant = arena_alloc(parts->arena, sizeof *tenant);
    struct counters missing = {NO_VALUE, NO_VALUE, NO_VALUE, NO_VALUE};

    *tenant = (struct tenant){.owner = owner,
                              .source = source,
                              .allocator = {.device = device,
                                            .history = HISTORY_NONE,
                                            .events = NO_VALUE,
                                            .steps = NO_VALUE,
                                            .peak = missing,
                                            .end = missing,
                                            .peak_gpu_used_bytes = NO_VALUE,
                                            .outside_allocator_bytes = NO_VALUE,
                                            .other_processes_bytes = NO_VALUE,
                                            .gpu_total_bytes = NO_VALUE,
                                            .cap_bytes = NO_VALUE,
                                            .tenant = tenant},
                              .clock = parts_private_clock(source, STAMP_NONE),
                              .reserved = curve_flat(0),
                              .foreign = curve_flat(0),
                              .held = curve_flat(0),
                              .untimed_foreign_bytes = NO_VALUE,
                              .foreign_until_ns = NO_VALUE};
    VEC_PUSH(&parts->tenants, tenant);
    return tenant;
}

struct tenant *parts_tenant(const struct parts *parts, const struct owner *owner, int64_t device)
{
    VEC_EACH (struct tenant *const, tenant, &parts->tenants)
        if ((*tenant)->owner == owner && may_equal((*tenant)->allocator.device, device))
            return *tenant;
    return NULL;
}

void parts_infer(struct parts *parts, struct inference inference)
{
    VEC_PUSH(&parts->joined->inferences, inference);
}

static const char *clock_result(struct arena *arena, struct source_clock clock, int64_t skew_ns)
{
    const char *skew = arena_printf(arena, "%+.3f s", (double)skew_ns / SECOND);

    if (!known(clock.utc_offset_s))
        return skew_ns ? skew : "as written";
    return arena_printf(arena, "UTC%s%s%s", zone_text(arena, clock.utc_offset_s),
                        skew_ns ? ", " : "", skew_ns ? skew : "");
}

void parts_infer_clock(struct parts *parts, size_t source, struct source_clock clock, bool doubtful)
{
    struct arena *arena = parts->arena;
    const char *file = parts_source(parts, source)->file;
    struct inference inference = {file, "clock", .evidence = clock.evidence, .doubtful = doubtful};
    int64_t zone_ns = known(clock.utc_offset_s) ? clock.utc_offset_s * SECOND : 0;
    int64_t skew_ns = known_sum(clock.shift_ns, zone_ns);

    if (!known(skew_ns))
        inference.override = arena_printf(arena, "--clock-shift=%s=SECONDS", file);
    else if (skew_ns || !known(clock.utc_offset_s))
        inference.override =
            arena_printf(arena, "--clock-shift=%s=%.3f", file, (double)skew_ns / SECOND);
    else
        inference.override =
            arena_printf(arena, "--utc-offset=%s=%s", file, zone_text(arena, clock.utc_offset_s));
    if (known(skew_ns))
        inference.result = clock_result(arena, clock, skew_ns);
    parts->joined->clocks.items[source] = clock;
    parts_infer(parts, inference);
}

static void release_card(struct card *card)
{
    VEC_EACH (struct listing *, listing, &card->listings)
        VEC_RELEASE(&(*listing)->used.series.points);
    VEC_RELEASE(&card->channels);
    VEC_RELEASE(&card->used.series.points);
    VEC_RELEASE(&card->listed.series.points);
    VEC_RELEASE(&card->listings);
    VEC_RELEASE(&card->tenants);
}

static void release_tenant(struct tenant *tenant)
{
    for (int kind = 0; kind < READING_KINDS; kind++)
        VEC_RELEASE(&tenant->readings[kind]);
    VEC_RELEASE(&tenant->allocator.messages);
    VEC_RELEASE(&tenant->profiler_steps);
    VEC_RELEASE(&tenant->reserved.points);
    VEC_RELEASE(&tenant->foreign.points);
    VEC_RELEASE(&tenant->held.points);
}

void parts_release(struct parts *parts)
{
    VEC_EACH (struct channel *, channel, &parts->channels)
        VEC_RELEASE(&(*channel)->series.points);
    VEC_EACH (struct cuda_use *, use, &parts->cuda_uses) {
        VEC_RELEASE(&(*use)->allocations);
        VEC_RELEASE(&(*use)->pools.points);
        VEC_RELEASE(&(*use)->total.points);
    }
    VEC_EACH (struct card *, card, &parts->cards)
        release_card(*card);
    VEC_EACH (struct tenant *, tenant, &parts->tenants)
        release_tenant(*tenant);
    VEC_RELEASE(&parts->properties);
    VEC_RELEASE(&parts->channels);
    VEC_RELEASE(&parts->cuda_uses);
    VEC_RELEASE(&parts->cards);
    VEC_RELEASE(&parts->owners);
    VEC_RELEASE(&parts->tenants);
}
