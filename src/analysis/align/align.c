/* Runs the stages of the join, and lists what they found. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "analysis/ledger/surroundings.h"
#include "base/text.h"

static const char *gpu_name_of(struct arena *arena, const struct tenant *tenant)
{
    if (tenant->card)
        return tenant->card->gpu.gpu;
    return arena_printf(arena, "cuda:%lld", (long long)larger(tenant->allocator.device, 0));
}

/* At its OOM if it had one, else at its peak. */
static struct moment telling_moment(const struct joined *joined, const struct allocator *allocator)
{
    struct moment moment = moment_missing();
    struct error ignored;

    if (allocator->trace) {
        const struct moment *moments = allocator->trace->digest.moments;
        return moments[known(moments[MOMENT_OOM].event)    ? MOMENT_OOM
                       : known(moments[MOMENT_PEAK].event) ? MOMENT_PEAK
                                                           : MOMENT_END];
    }
    join_moment(joined, allocator,
                (struct when){allocator->messages.count ? WHEN_OOM : WHEN_PEAK, 0}, &moment,
                &ignored);
    return moment;
}

static void describe_allocator(const struct joined *joined, struct tenant *tenant)
{
    struct allocator *allocator = &tenant->allocator;
    struct moment moment = telling_moment(joined, allocator);
    struct surroundings around = surroundings_of(tenant, moment_time_ns(tenant, &moment));

    allocator->outside_allocator_bytes = around.outside.bytes;
    allocator->other_processes_bytes = known_sum(around.others.bytes, around.peer_bytes);
    if (!tenant->card)
        return;
    allocator->peak_gpu_used_bytes = tenant->card->gpu.peak_used_bytes;
    if (!known(allocator->gpu_total_bytes))
        allocator->gpu_total_bytes = tenant->card->gpu.total_bytes;
}

static int compare_allocators(const void *left, const void *right)
{
    const struct allocator *a = left, *b = right;
    int order = a->rank != b->rank ? COMPARE(a->rank, b->rank) : strcmp(a->process, b->process);

    return order ? order : COMPARE(a->device, b->device);
}

static int compare_processes(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    int order = COMPARE(known(b->rank), known(a->rank));

    order = order ? order : COMPARE(a->rank, b->rank);
    order = order ? order : COMPARE(a->pid, b->pid);
    order = order ? order : strcmp(a->process, b->process);
    return order ? order : strcmp(a->gpu, b->gpu);
}

static void add_process(struct joined *joined, const struct owner *owner, const struct card *card,
                        const char *gpu, const struct listing *listing, const struct tenant *tenant)
{
    VEC_PUSH(&joined->processes,
             (struct process){.process = owner->name,
                              .host = owner->host || !card ? owner->host : card->gpu.host,
                              .name = listing ? listing->name : NULL,
                              .gpu = gpu,
                              .pid = listing ? listing->pid : owner->pid,
                              .rank = owner->rank,
                              .samples = listing ? listing->used.samples : 0,
                              .peak_used_bytes = listing ? listing->used.peak_bytes : NO_VALUE,
                              .peak_cuda_bytes = tenant && tenant->cuda
                                                     ? tenant->cuda->total.peak_bytes
                                                     : NO_VALUE,
                              .peak_pinned_bytes = owner->peak_pinned_bytes,
                              .peak_managed_bytes = owner->peak_managed_bytes,
                              .tenant = tenant});
}

static void publish(struct joined *joined)
{
    const struct parts *parts = joined->parts;
    int64_t start_ns = parts_clock_start(parts, RUN_CLOCK);

    joined->start_us = known(start_ns) ? start_ns / MICROSECOND : NO_VALUE;
    VEC_EACH (struct tenant *const, each, &parts->tenants) {
        struct tenant *tenant = *each;
        tenant->allocator.process = tenant->owner->name;
        tenant->allocator.rank = tenant->owner->rank;
        tenant->allocator.gpu = gpu_name_of(&joined->arena, tenant);
        if (!tenant->listing)
            add_process(joined, tenant->owner, tenant->card, tenant->allocator.gpu, NULL, tenant);
        if (tenant->has_allocator) {
            describe_allocator(joined, tenant);
            VEC_PUSH(&joined->allocators, tenant->allocator);
        }
    }
    VEC_EACH (struct card *const, card, &parts->cards) {
        VEC_PUSH(&joined->gpus, (*card)->gpu);
        VEC_EACH (struct listing *const, listing, &(*card)->listings)
            add_process(joined, (*listing)->owner, *card, (*card)->gpu.gpu, *listing,
                        (*listing)->tenant);
    }
    VEC_SORT(&joined->allocators, compare_allocators);
    VEC_SORT(&joined->processes, compare_processes);
}

int join_run(const struct run *run, struct joined *out, struct error *err)
{
    *out = (struct joined){.run = run, .start_us = NO_VALUE};
    struct parts *parts = out->parts = arena_alloc(&out->arena, sizeof *parts);
    *parts = (struct parts){out, run, .arena = &out->arena};
    for (size_t i = 0; i < run->sources.count; i++)
        VEC_PUSH(&out->clocks, (struct source_clock){NO_VALUE, NO_VALUE, NULL});
    if (overrides_parse(&run->overrides, &out->arena, &parts->overrides, err) < 0)
        return -1;

    channels_gather(parts);
    hosts_find(parts);
    tenants_from_snapshots(parts);
    cuda_gather(parts);
    cuda_join_snapshots(parts);
    tenants_from_logs(parts);
    readings_finish(parts);
    cuda_add_tenants(parts);
    tenants_finish(parts);
    clocks_place(parts);
    cards_identify(parts);
    cards_fill(parts);
    names_give_cards(parts);
    if (match_tenants(parts, err) < 0 || overrides_check_used(&parts->overrides, err) < 0)
        return -1;
    hosts_correct_skew(parts);
    names_give_owners(parts);
    publish(out);
    return 0;
}

void joined_release(struct joined *joined)
{
    if (joined->parts)
        parts_release(joined->parts);
    VEC_RELEASE(&joined->clocks);
    VEC_RELEASE(&joined->gpus);
    VEC_RELEASE(&joined->processes);
    VEC_RELEASE(&joined->allocators);
    VEC_RELEASE(&joined->inferences);
    arena_release(&joined->arena);
    *joined = (struct joined){0};
}

static int64_t fullness(const struct focus *focus)
{
    return focus->process
               ? focus->process->peak_cuda_bytes
               : larger(focus->gpu->peak_used_bytes, focus->gpu->card->listed.peak_bytes);
}

static int compare_foci(const void *left, const void *right)
{
    const struct focus *a = left, *b = right;

    if (!a->process != !b->process)
        return a->process ? -1 : 1;
    if (fullness(a) != fullness(b))
        return COMPARE(fullness(b), fullness(a));
    return a->process ? COMPARE(a->process, b->process) : COMPARE(a->gpu, b->gpu);
}

focus_list join_other_foci(const struct joined *joined, int64_t rank, int64_t device)
{
    focus_list foci = {0};

    VEC_EACH (const struct process, process, &joined->processes)
        if (process->tenant && !process->tenant->has_allocator &&
            (!known(rank) || rank == process->rank) &&
            (!known(device) || device == process->tenant->allocator.device))
            VEC_PUSH(&foci, (struct focus){.process = process});
    VEC_EACH (const struct gpu, gpu, &joined->gpus) {
        struct focus focus = {.gpu = gpu};
        int64_t index = known(gpu->index) ? gpu->index : gpu - joined->gpus.items;
        bool is_shown = false;
        VEC_EACH (struct tenant *const, tenant, &gpu->card->tenants)
            is_shown |= (*tenant)->link != LINK_NONE;
        if (!is_shown && !known(rank) && may_equal(device, index) && known(fullness(&focus)))
            VEC_PUSH(&foci, focus);
    }
    VEC_SORT(&foci, compare_foci);
    return foci;
}

const char *join_inference_subject(struct focus focus)
{
    return focus_tenant(focus) ? focus_tenant(focus)->subject : NULL;
}

const char *join_main_log(const struct joined *joined, struct focus focus)
{
    const struct tenant *tenant = focus_tenant(focus);
    const struct card *card = tenant ? tenant->card : focus.gpu ? focus.gpu->card : NULL;
    const struct channel *channel = !card             ? NULL
                                    : card->used.main ? card->used.main
                                                      : card->listed.main;

    return channel ? parts_source(joined->parts, channel->source)->file : NULL;
}
