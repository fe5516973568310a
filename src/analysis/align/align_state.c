#include "analysis/align/align_state.h"

int64_t state_clock_start(const struct align_state *state, int64_t clock)
{
    int64_t start_ns = NO_VALUE;

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        const struct series *both[] = {&gpu->used.series, &gpu->process_sum.series};
        for (size_t i = 0; i < COUNT_OF(both); i++)
            if (both[i]->points.count && both[i]->clock == clock)
                start_ns = smaller(start_ns, both[i]->points.items[0].time_ns);
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (recorded->clock != clock)
            continue;
        start_ns = smaller(start_ns, recorded->reserved.start_ns);
        if (recorded->allocator.logged_steps.count && known(recorded->reserved.start_ns))
            start_ns =
                smaller(start_ns, recorded->allocator.logged_steps.items[0]->time_us * MICROSECOND +
                                      recorded->shift_ns);
        if (recorded->cuda && known(recorded->held.start_ns))
            start_ns = smaller(start_ns, recorded->cuda->total.start_ns);
    }
    return start_ns;
}

struct process *state_add_process(struct align_state *state, struct origin *origin)
{
    struct process *process = arena_alloc(state->arena, sizeof *process);

    *process = (struct process){
        .host = origin->host, .file = origin->file, .rank = NO_VALUE, .pid = origin->pid};
    ARENA_PUSH(state->arena, &state->processes, process);
    return process;
}

struct device_process *state_add_device_process(struct align_state *state, struct process *process,
                                                struct origin *origin, int64_t device)
{
    struct device_process *recorded = arena_alloc(state->arena, sizeof *recorded);

    *recorded = (struct device_process){.process = process,
                                        .origin = origin,
                                        .allocator = {.device = device,
                                                      .history = HISTORY_NONE,
                                                      .events = NO_VALUE,
                                                      .steps = NO_VALUE,
                                                      .peak = no_counters,
                                                      .end = no_counters,
                                                      .peak_gpu_used_bytes = NO_VALUE,
                                                      .outside_allocator_bytes = NO_VALUE,
                                                      .other_processes_bytes = NO_VALUE,
                                                      .gpu_total_bytes = NO_VALUE,
                                                      .cap_bytes = NO_VALUE,
                                                      .device_process = recorded},
                                        .clock = origin->private_clock + STAMP_NONE,
                                        .reserved = curve_flat(0),
                                        .foreign = curve_flat(0),
                                        .held = curve_flat(0),
                                        .untimed_foreign_bytes = NO_VALUE,
                                        .foreign_until_ns = NO_VALUE};
    ARENA_PUSH(state->arena, &state->device_processes, recorded);
    return recorded;
}

struct device_process *state_device_process(const struct align_state *state,
                                            const struct process *process, int64_t device)
{
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes)
        if (recorded->process == process && may_equal(recorded->allocator.device, device))
            return recorded;
    return NULL;
}

void device_process_shift(struct device_process *recorded, int64_t clock, int64_t shift_ns)
{
    recorded->clock = clock;
    recorded->shift_ns += shift_ns;
    recorded->foreign_until_ns = known_sum(recorded->foreign_until_ns, shift_ns);
    curve_shift(&recorded->reserved, shift_ns);
    curve_shift(&recorded->foreign, shift_ns);
    curve_shift(&recorded->held, shift_ns);
    if (recorded->cuda)
        curve_shift(&recorded->cuda->total, shift_ns);
}

void state_infer(struct align_state *state, struct inference inference)
{
    ARENA_PUSH(state->arena, &state->alignment->inferences, inference);
}

void state_infer_clock(struct align_state *state, struct origin *origin, struct source_clock clock,
                       bool doubtful)
{
    struct arena *arena = state->arena;
    const char *file = origin->file;
    const char *zone = known(clock.utc_offset_s) ? zone_text(arena, clock.utc_offset_s) : NULL;
    struct inference inference = {file, "clock", .evidence = clock.evidence, .doubtful = doubtful};
    int64_t skew_ns = known_sum(clock.shift_ns, zone ? clock.utc_offset_s * SECOND : 0);
    double skew_s = (double)skew_ns / SECOND;

    if (!known(skew_ns)) {
        inference.override = arena_printf(arena, "--clock-shift=%s=SECONDS", file);
    } else if (zone && !skew_ns) {
        inference.result = arena_printf(arena, "UTC%s", zone);
        inference.override = arena_printf(arena, "--utc-offset=%s=%s", file, zone);
    } else {
        const char *skew = skew_ns ? arena_printf(arena, "%+.3f s", skew_s) : "as written";
        inference.result = zone ? arena_printf(arena, "UTC%s, %s", zone, skew) : skew;
        inference.override = arena_printf(arena, "--clock-shift=%s=%.3f", file, skew_s);
    }
    *origin->clock = clock;
    state_infer(state, inference);
}

const struct override *state_given_shift(const struct align_state *state, const char *file,
                                         const char *host)
{
    const struct override *given =
        override_for(&state->overrides, CLOCK_SHIFT, (struct who){file, .host = host});

    return given && given->key ? given : NULL;
}

struct source_clock state_stated_clock(const struct align_state *state, const struct origin *origin,
                                       bool on_epoch)
{
    const struct override *given = state_given_shift(state, origin->file, origin->host);

    if (given)
        return (struct source_clock){NO_VALUE, given->number, "given by --clock-shift"};
    if (on_epoch)
        return (struct source_clock){NO_VALUE, 0, "its times count from the Unix epoch"};
    return (struct source_clock){NO_VALUE, NO_VALUE, NULL};
}

void alignment_drop_samples(struct alignment *alignment)
{
    struct align_state *state = alignment->state;

    VEC_EACH_POINTER (struct log_series, logged, &state->log_series)
        VEC_RELEASE(&logged->series.points);
    VEC_EACH_POINTER (struct cuda_use, use, &state->cuda_uses)
        VEC_RELEASE(&use->total.points);
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        VEC_EACH_POINTER (struct sampled_figure, sampled, &gpu->figures)
            VEC_RELEASE(&sampled->series.points);
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        VEC_RELEASE(&recorded->reserved.points);
        VEC_RELEASE(&recorded->foreign.points);
        VEC_RELEASE(&recorded->held.points);
    }
}
