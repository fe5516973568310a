/* Which host wrote each file, and how far the hosts' clocks are apart. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/spread.h"
#include "base/text.h"

/* It takes three steps to see that a lag is steady, and more than a few dozen add nothing. */
enum { FEWEST_SHARED_STEPS = 3, MOST_SHARED_STEPS = 32 };

/* A smaller lag may be real: one rank logs or saves while the others wait. */
#define SMALLEST_SKEW_NS (250 * MILLISECOND)

int64_t hosts_property(const struct align_state *state, const char *key, const char *host,
                       int64_t pid, int64_t device)
{
    int64_t number;

    ITEMS_EACH (const struct property, property, lookup_find(&state->properties, key_of(host)))
        if (property->pid == pid && may_equal(property->device, device) &&
            same_string(property->key, key) && names_may_equal(property->host, host) &&
            integer_parse(property->value, &number))
            return number;
    return NO_VALUE;
}

int64_t process_stated(const struct align_state *state, const struct process *process,
                       const char *key, int64_t device)
{
    return known(process->pid) ? hosts_property(state, key, process->host, process->pid, device)
                               : NO_VALUE;
}

/* Manifests name files without their folders, and before any compression. */
static int64_t key_of_file(const char *file)
{
    return (int64_t)hash_bytes(0, path_base(file), path_length_uncompressed(path_base(file)));
}

/* `mentions` are the properties that say which host wrote the file. */
static void take_stated_host(struct origin *origin, item_list mentions)
{
    const struct property *mention = mentions.count ? mentions.items[0] : NULL;

    origin->pid = mention ? mention->pid : NO_VALUE;
    origin->host = mention ? mention->host : NULL;
    for (size_t i = 0; !mention && !origin->host && i < origin->log->gpus.count; i++)
        origin->host = origin->log->gpus.items[i].host;
    origin->stated = mention || origin->host;
}

/* A logger is not run twice on one host, so the same kind of log in another folder comes from
 * another host. */
static bool has_same_kind_elsewhere(const struct lookup *logs, const struct source *log)
{
    ITEMS_EACH (const struct source, other, lookup_find(logs, key_of(log->kind)))
        if (!path_same_folder(other->file, log->file))
            return true;
    return false;
}

/* Every file takes the name of the innermost folder above it that holds a host's log. */
static void name_hosts_after_folders(struct align_state *state)
{
    struct lookup logs = {.arena = &state->scratch}, hosts = {.arena = &state->scratch};

    VEC_EACH (const struct source, source, &state->run->sources)
        if (source->log.gpu_samples.count + source->log.process_samples.count)
            lookup_add(&logs, key_of(source->kind), source);
    ITEMS_EACH (const struct source, log, logs.all) {
        size_t length = (size_t)(path_base(log->file) - log->file);
        if (state->origins.items[log - state->run->sources.items].stated || !length ||
            !has_same_kind_elsewhere(&logs, log))
            continue;
        const char *host = arena_strndup(state->arena, log->file, length - 1);
        lookup_add(&hosts, key_of(host), host);
        state_infer(state,
                    (struct inference){log->file, "host", host,
                                       .evidence = "another folder has the same kind of log"});
    }
    VEC_EACH (struct origin, origin, &state->origins) {
        char *folder = arena_strdup(state->arena, origin->file), *slash;
        while (!origin->stated && !origin->host && (slash = strrchr(folder, '/'))) {
            *slash = '\0';
            origin->host = lookup_find(&hosts, key_of(folder)).count ? folder : NULL;
        }
    }
}

void hosts_find(struct align_state *state)
{
    struct lookup mentions = {.arena = &state->scratch};
    int64_t number;

    VEC_EACH (const struct source, source, &state->run->sources) {
        ARENA_PUSH(state->arena, &state->alignment->clocks,
                   (struct source_clock){NO_VALUE, NO_VALUE, NULL});
        ARENA_PUSH(state->arena, &state->origins,
                   (struct origin){source->file, .log = &source->log});
        VEC_EACH (const struct property, property, &source->log.properties) {
            if (property->value && same_string(property->key, "file"))
                lookup_add(&mentions, key_of_file(property->value), property);
            else if (property->value && integer_parse(property->value, &number))
                lookup_add(&state->properties, key_of(property->host), property);
        }
    }
    for (size_t i = 0; i < state->origins.count; i++) {
        struct origin *origin = &state->origins.items[i];
        origin->clock = &state->alignment->clocks.items[i];
        origin->private_clock = FIRST_PRIVATE_CLOCK + (int64_t)i * STAMP_KINDS;
        take_stated_host(origin, lookup_find(&mentions, key_of_file(origin->file)));
    }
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

/* How far a process's clock is behind the reference's; 0 if nothing shows it. Ranks wait for each
 * other in every step, so a steady lag of more than a step must come from their clocks. */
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

static void shift_machine(struct align_state *state, const char *machine, int64_t skew_ns)
{
    bool *moved = xcalloc(state->run->sources.count, sizeof *moved);

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        if (!same_string(gpu->machine, machine))
            continue;
        VEC_EACH_POINTER (struct sampled_figure, sampled, &gpu->figures)
            if (sampled->series.clock == RUN_CLOCK)
                points_shift(&sampled->series.points, skew_ns);
        VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series)
            moved[logged->origin - state->origins.items] = true;
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        if (recorded->clock != RUN_CLOCK || !same_string(machine_of(recorded), machine))
            continue;
        device_process_shift(recorded, RUN_CLOCK, skew_ns);
        moved[recorded->origin - state->origins.items] = true;
        if (recorded->cuda)
            moved[recorded->cuda->origin - state->origins.items] = true;
    }
    for (size_t i = 0; i < state->run->sources.count; i++) {
        struct source_clock *clock = &state->alignment->clocks.items[i];
        clock->shift_ns = known_sum(clock->shift_ns, moved[i] ? skew_ns : 0);
    }
    free(moved);
}

/* The first process with timed steps stands for its machine, and the first machine is taken to be
 * right. */
void hosts_correct_skew(struct align_state *state)
{
    struct arena *arena = state->arena;
    struct lookup seen = {.arena = &state->scratch};

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        const struct process *process = recorded->process;
        const char *machine = machine_of(recorded);
        if (!has_timed_steps(recorded) || lookup_find(&seen, key_of(machine)).count)
            continue;
        lookup_add(&seen, key_of(machine), recorded);
        const struct device_process *reference = seen.all.items[0];
        int64_t skew_ns = skew_between(reference, recorded);
        if (!skew_ns || state_given_shift(state, process->file, process->host))
            continue;
        shift_machine(state, machine, skew_ns);
        struct inference clock = {
            machine, "clock", .result = arena_printf(arena, "%+.3f s", (double)skew_ns / SECOND)};
        clock.evidence = arena_printf(arena, "each step of %s ends that far from that of %s",
                                      process->file, reference->process->file);
        clock.override = arena_printf(arena, "--clock-shift=%s=0",
                                      process->host ? process->host : process->file);
        state_infer(state, clock);
    }
}
