/* Which host wrote each file, and how far the hosts' clocks are apart. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/spread.h"
#include "base/text.h"

/* It takes three steps to see that a lag is steady, and more than a few dozen add nothing. */
enum { FEWEST_SHARED_STEPS = 3, MOST_SHARED_STEPS = 32 };

/* A smaller lag may be real: one rank logs or saves while the others wait. */
#define SMALLEST_SKEW_NS (250 * MILLISECOND)

bool hosts_may_equal(const char *a, const char *b)
{
    return !a || !b || strcmp(a, b) == 0;
}

int64_t hosts_property(const struct align_state *state, const char *key, const char *host,
                       int64_t pid, int64_t device)
{
    int64_t number;
    const item_list *found = lookup_find(&state->properties, host);

    for (size_t i = 0; i < found->count; i++) {
        const struct property *property = found->items[i];
        if (property->pid == pid && may_equal(property->device, device) &&
            same_string(property->key, key) && hosts_may_equal(property->host, host) &&
            integer_parse(property->value, &number))
            return number;
    }
    return NO_VALUE;
}

/* A file's base name without the ending of a compressor, which may have come later. */
static const char *stem_of(struct arena *arena, const char *file)
{
    const char *name = path_base(file);
    size_t length = strlen(name);

    return arena_strndup(arena, name,
                         length - (ends_with(name, ".gz")    ? 3
                                   : ends_with(name, ".zst") ? 4
                                                             : 0));
}

static struct origin stated_origin(const item_list *mentions, const struct source *source)
{
    for (size_t i = 0; i < mentions->count; i++) {
        const struct property *property = mentions->items[i];
        if (file_is_named(path_base(source->file), property->value))
            return (struct origin){property->host, true, property->pid};
    }
    VEC_EACH (const struct logged_gpu, gpu, &source->log.gpus)
        if (gpu->host)
            return (struct origin){gpu->host, true, NO_VALUE};
    return (struct origin){NULL, false, NO_VALUE};
}

/* One logger is not run twice on a host: the same kind of log in another folder is another's. */
static bool has_same_kind_elsewhere(const item_list *of_kind, const struct source *log)
{
    for (size_t i = of_kind->count; i-- > 0;) {
        const struct source *other = of_kind->items[i];
        if (!path_same_folder(other->file, log->file))
            return true;
    }
    return false;
}

/* Every file takes the name of the innermost folder above it that holds a host's log. */
static void name_hosts_after_folders(struct align_state *state)
{
    struct lookup kinds = {0}, hosts = {0};

    VEC_EACH (const struct source, source, &state->run->sources)
        if (source->log.gpu_samples.count + source->log.process_samples.count)
            lookup_add(&kinds, source->kind, source);
    for (size_t i = 0; i < kinds.all.count; i++) {
        const struct source *log = kinds.all.items[i];
        size_t length = (size_t)(path_base(log->file) - log->file);
        if (state->origins[log - state->run->sources.items].stated || !length ||
            !has_same_kind_elsewhere(lookup_find(&kinds, log->kind), log))
            continue;
        const char *host = arena_strndup(state->arena, log->file, length - 1);
        lookup_add(&hosts, host, host);
        state_infer(state,
                    (struct inference){log->file, "host", host,
                                       .evidence = "another folder has the same kind of log"});
    }
    for (size_t i = 0; i < state->run->sources.count && hosts.all.count; i++) {
        char *folder = arena_strdup(state->arena, state_source(state, i)->file), *slash;
        while (!state->origins[i].stated && !state->origins[i].host &&
               (slash = strrchr(folder, '/'))) {
            *slash = '\0';
            if (lookup_find(&hosts, folder)->count)
                state->origins[i].host = folder;
        }
    }
    lookup_release(&kinds);
    lookup_release(&hosts);
}

void hosts_find(struct align_state *state)
{
    size_t count = state->run->sources.count;
    struct lookup files = {0};
    int64_t number;

    VEC_EACH (const struct source, source, &state->run->sources)
        VEC_EACH (const struct property, property, &source->log.properties) {
            if (property->value && same_string(property->key, "file"))
                lookup_add(&files, stem_of(state->arena, property->value), property);
            else if (property->value && integer_parse(property->value, &number))
                lookup_add(&state->properties, property->host, property);
        }
    state->origins = arena_alloc(state->arena, (count + 1) * sizeof *state->origins);
    for (size_t i = 0; i < count; i++) {
        const struct source *source = state_source(state, i);
        state->origins[i] =
            stated_origin(lookup_find(&files, stem_of(state->arena, source->file)), source);
    }
    lookup_release(&files);
    name_hosts_after_folders(state);
}

static const char *machine_of(const struct device_process *recorded)
{
    return recorded->gpu ? recorded->gpu->machine : recorded->process->host;
}

static bool has_timed_steps(const struct device_process *recorded)
{
    return recorded->allocator.trace && recorded->clock == RUN_CLOCK && machine_of(recorded) &&
           recorded->allocator.trace->digest.steps.count >= FEWEST_SHARED_STEPS;
}

static int64_t step_end_ns(const struct device_process *recorded, size_t step)
{
    return known_sum(time_from_us(recorded->allocator.trace->digest.steps.items[step].end_us),
                     recorded->shift_ns);
}

/* Ranks wait for each other in every step, so a steady lag of more than a step is their clocks'.
 * 0 if there is none. */
static int64_t skew_between(const struct device_process *reference,
                            const struct device_process *recorded)
{
    size_t steps = reference->allocator.trace->digest.steps.count;
    size_t count = steps < MOST_SHARED_STEPS ? steps : MOST_SHARED_STEPS;
    int64_t lags[MOST_SHARED_STEPS];

    if (count < FEWEST_SHARED_STEPS || recorded->allocator.trace->digest.steps.count != steps)
        return 0;
    for (size_t i = 0; i < count; i++) {
        lags[i] = known_difference(step_end_ns(reference, i), step_end_ns(recorded, i));
        if (!known(lags[i]))
            return 0;
    }
    int64_t step_ns =
        llabs(step_end_ns(reference, count - 1) - step_end_ns(reference, 0)) / (int64_t)(count - 1);
    struct spread lag = spread_of(lags, count);
    bool steady = lag.highest - lag.lowest <= step_ns / 2 + SAMPLE_GUARD_NS;
    return steady && llabs(lag.median) > larger(step_ns, SMALLEST_SKEW_NS) ? lag.median : 0;
}

static void shift_sampled_figure(struct sampled_figure *sampled, int64_t skew_ns)
{
    if (sampled->series.clock == RUN_CLOCK)
        points_shift(&sampled->series.points, skew_ns);
}

static void shift_machine(struct align_state *state, const char *machine, int64_t skew_ns)
{
    bool *moved = xcalloc(state->run->sources.count, sizeof *moved);

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        if (!same_string(gpu->machine, machine))
            continue;
        shift_sampled_figure(&gpu->used, skew_ns);
        shift_sampled_figure(&gpu->process_sum, skew_ns);
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
            shift_sampled_figure(&smi_process->used, skew_ns);
        VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
            moved[logged->source] = true;
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (recorded->clock != RUN_CLOCK || !same_string(machine_of(recorded), machine))
            continue;
        device_process_shift(recorded, skew_ns);
        moved[recorded->source] = true;
        if (recorded->cuda)
            moved[recorded->cuda->source] = true;
    }
    for (size_t i = 0; i < state->run->sources.count; i++) {
        struct source_clock *clock = &state->alignment->clocks.items[i];
        clock->shift_ns = known_sum(clock->shift_ns, moved[i] ? skew_ns : 0);
    }
    free(moved);
}

void hosts_correct_skew(struct align_state *state)
{
    const struct device_process *reference = NULL;
    struct intern seen = {0};

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        const char *machine = machine_of(recorded);
        size_t machines = seen.entries.count;
        if (!has_timed_steps(recorded) || intern_bytes(&seen, machine, strlen(machine)) < machines)
            continue;
        reference = reference ? reference : recorded;
        int64_t skew_ns = skew_between(reference, recorded);
        if (!skew_ns || override_for_file(&state->overrides.clock_shift, recorded->process->file,
                                          recorded->process->host, false))
            continue;
        shift_machine(state, machine, skew_ns);
        const struct process *process = recorded->process;
        struct arena *arena = state->arena;
        state_infer(state,
                    (struct inference){
                        machine, "clock", arena_printf(arena, "%+.3f s", (double)skew_ns / SECOND),
                        arena_printf(arena, "each step of %s ends that far from that of %s",
                                     process->file, reference->process->file),
                        arena_printf(arena, "--clock-shift=%s=0",
                                     process->host ? process->host : process->file),
                        false});
    }
    intern_release(&seen);
}
