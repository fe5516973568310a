/* Which host wrote each file, and how far the hosts' clocks are apart. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "analysis/findings/spread.h"
#include "base/text.h"

enum { FEWEST_SHARED_STEPS = 3, MOST_SHARED_STEPS = 32 };

#define SMALLEST_SKEW_NS (250 * MILLISECOND)

bool hosts_may_equal(const char *a, const char *b)
{
    return !a || !b || strcmp(a, b) == 0;
}

int64_t hosts_property(const struct parts *parts, const char *key, const char *host, int64_t pid,
                       int64_t device)
{
    int64_t number;

    VEC_EACH (const struct property *const, each, &parts->properties) {
        const struct property *property = *each;
        if (property->pid == pid && may_equal(property->device, device) &&
            same_string(property->key, key) && hosts_may_equal(property->host, host) &&
            property->value && integer_parse(property->value, &number))
            return number;
    }
    return NO_VALUE;
}

static struct origin stated_origin(const struct parts *parts, const struct source *source)
{
    const char *name = path_base(source->file);

    VEC_EACH (const struct property *const, each, &parts->properties) {
        const struct property *property = *each;
        if (same_string(property->key, "file") && property->value &&
            file_is_named(name, property->value))
            return (struct origin){property->host, true, property->pid};
    }
    VEC_EACH (const struct logged_gpu, gpu, &source->log.gpus)
        if (gpu->host)
            return (struct origin){gpu->host, true, NO_VALUE};
    return (struct origin){NULL, false, NO_VALUE};
}

static size_t folder_length(const char *file)
{
    return (size_t)(path_base(file) - file);
}

/* One logger is not run twice on a host: the same kind of log in another folder is another's. */
static bool has_twin_elsewhere(const struct parts *parts, const struct source *log)
{
    VEC_EACH (const struct source, other, &parts->run->sources)
        if (same_string(other->kind, log->kind) && !path_same_folder(other->file, log->file) &&
            !other->log.gpu_samples.count == !log->log.gpu_samples.count)
            return true;
    return false;
}

static void name_host_after_folder(struct parts *parts, const char *file)
{
    size_t length = folder_length(file);
    const char *host = arena_strndup(parts->arena, file, length - 1);

    for (size_t i = 0; i < parts->run->sources.count; i++) {
        struct origin *origin = &parts->origins[i];
        if (!origin->stated && strncmp(parts_source(parts, i)->file, file, length) == 0 &&
            (!origin->host || strlen(origin->host) < length))
            origin->host = host;
    }
}

void hosts_find(struct parts *parts)
{
    size_t count = parts->run->sources.count;

    VEC_EACH (const struct source, source, &parts->run->sources)
        VEC_EACH (const struct property, property, &source->log.properties)
            VEC_PUSH(&parts->properties, property);
    parts->origins = arena_alloc(parts->arena, (count + 1) * sizeof *parts->origins);
    for (size_t i = 0; i < count; i++)
        parts->origins[i] = stated_origin(parts, parts_source(parts, i));
    for (size_t i = 0; i < count; i++) {
        const struct source *source = parts_source(parts, i);
        if (parts->origins[i].stated || !folder_length(source->file) ||
            !(source->log.gpu_samples.count + source->log.process_samples.count) ||
            !has_twin_elsewhere(parts, source))
            continue;
        name_host_after_folder(parts, source->file);
        parts_infer(parts,
                    (struct inference){source->file, "host", parts->origins[i].host,
                                       .evidence = "another folder has the same kind of log"});
    }
}

static const char *machine_of(const struct tenant *tenant)
{
    return tenant->card ? tenant->card->machine : tenant->owner->host;
}

static bool has_timed_steps(const struct tenant *tenant)
{
    return tenant->allocator.trace && tenant->clock == RUN_CLOCK && machine_of(tenant) &&
           tenant->allocator.trace->digest.steps.count >= FEWEST_SHARED_STEPS;
}

static int64_t step_end_ns(const struct tenant *tenant, size_t step)
{
    return known_sum(time_from_us(tenant->allocator.trace->digest.steps.items[step].end_us),
                     tenant->shift_ns);
}

/* Ranks wait for each other in every step, so a steady lag of more than a step is their clocks'.
 * 0 if there is none. */
static int64_t skew_between(const struct tenant *reference, const struct tenant *tenant)
{
    size_t steps = reference->allocator.trace->digest.steps.count;
    size_t count = steps < MOST_SHARED_STEPS ? steps : MOST_SHARED_STEPS;
    int64_t lags[MOST_SHARED_STEPS];

    if (count < FEWEST_SHARED_STEPS || tenant->allocator.trace->digest.steps.count != steps)
        return 0;
    for (size_t i = 0; i < count; i++) {
        lags[i] = known_difference(step_end_ns(reference, i), step_end_ns(tenant, i));
        if (!known(lags[i]))
            return 0;
    }
    int64_t step_ns =
        llabs(step_end_ns(reference, count - 1) - step_end_ns(reference, 0)) / (int64_t)(count - 1);
    struct spread lag = spread_of(lags, count);
    bool steady = lag.highest - lag.lowest <= step_ns / 2 + SAMPLE_GUARD_NS;
    return steady && llabs(lag.median) > larger(step_ns, SMALLEST_SKEW_NS) ? lag.median : 0;
}

static void shift_gauge(struct gauge *gauge, int64_t skew_ns)
{
    if (gauge->series.clock == RUN_CLOCK)
        points_shift(&gauge->series.points, skew_ns);
}

static void shift_machine(struct parts *parts, const char *machine, int64_t skew_ns)
{
    bool *moved = xcalloc(parts->run->sources.count, sizeof *moved);

    VEC_EACH (struct card *, each, &parts->cards) {
        struct card *card = *each;
        if (!same_string(card->machine, machine))
            continue;
        shift_gauge(&card->used, skew_ns);
        shift_gauge(&card->listed, skew_ns);
        VEC_EACH (struct listing *, listing, &card->listings)
            shift_gauge(&(*listing)->used, skew_ns);
        VEC_EACH (struct channel *, channel, &card->channels)
            moved[(*channel)->source] = true;
    }
    VEC_EACH (struct tenant *, each, &parts->tenants) {
        struct tenant *tenant = *each;
        if (tenant->clock != RUN_CLOCK || !same_string(machine_of(tenant), machine))
            continue;
        tenant_shift(tenant, skew_ns);
        moved[tenant->source] = true;
        if (tenant->cuda)
            moved[tenant->cuda->source] = true;
    }
    for (size_t i = 0; i < parts->run->sources.count; i++) {
        struct source_clock *clock = &parts->joined->clocks.items[i];
        clock->shift_ns = known_sum(clock->shift_ns, moved[i] ? skew_ns : 0);
    }
    free(moved);
}

void hosts_correct_skew(struct parts *parts)
{
    const struct tenant *reference = NULL;
    struct intern seen = {0};

    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        const struct tenant *tenant = *each;
        const char *machine = machine_of(tenant);
        size_t machines = seen.entries.count;
        if (!has_timed_steps(tenant) || intern_bytes(&seen, machine, strlen(machine)) < machines)
            continue;
        reference = reference ? reference : tenant;
        int64_t skew_ns = skew_between(reference, tenant);
        if (!skew_ns || override_for_file(&parts->overrides.clock_shift, tenant->owner->file,
                                          tenant->owner->host, false))
            continue;
        shift_machine(parts, machine, skew_ns);
        parts_infer(
            parts,
            (struct inference){
                machine, "clock", arena_printf(parts->arena, "%+.3f s", (double)skew_ns / SECOND),
                arena_printf(parts->arena, "each step of %s ends that far from that of %s",
                             tenant->owner->file, reference->owner->file),
                arena_printf(parts->arena, "--clock-shift=%s=0",
                             tenant->owner->host ? tenant->owner->host : tenant->owner->file),
                false});
    }
    intern_release(&seen);
}
