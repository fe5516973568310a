/* Finds each recorded process among nvidia-smi's, or failing that its GPU.
 *
 * Every pair that nothing rules out is an offer, and the best offers are taken first: what the user
 * said, then an equal pid, then curves that rise and fall together, then sizes that are merely
 * plausible. A process has one pid on all its GPUs, and no two have the same. */
#include "analysis/align/constraints.h"
#include "analysis/align/similarity.h"
#include "base/hash.h"
#include "base/text.h"

enum basis { BASIS_GIVEN, BASIS_PID, BASIS_STEPS, BASIS_LEVEL };

/* Where no file names its host, each process would be compared with every GPU of the cluster. So
 * among more than FEW_GPUS, rank N is first tried on the host-sized group around the Nth. */
enum { FEW_GPUS = 64, GPUS_IN_HOST = 8 };

struct offer {
    struct device_process *recorded;
    struct gpu *gpu;
    struct smi_process *smi_process; /* NULL for an offer of the GPU alone */
    enum basis basis;
    enum link link;
    int64_t cost, level_bytes;
    struct similarity similarity;
    size_t order;
    bool has_rival;
};

typedef VEC(struct offer) offer_list;

/* Takes the highest sample to show the process at its peak or, if it is below that, at its end. */
static bool compare_levels(struct offer *offer, const struct sampled_figure *sampled)
{
    const struct curve *held = &offer->recorded->held;

    offer->level_bytes =
        sampled->peak_bytes >= held->peak_bytes ? held->peak_bytes : curve_final(held);
    offer->cost = sampled->peak_bytes - offer->level_bytes;
    offer->link = LINK_BY_PEAK;
    return offer->cost >= 0 && offer->level_bytes > 0;
}

/* Fills in how the two compare. False if they cannot be compared, or contradict each other. */
static bool compare(struct offer *offer, const struct sampled_figure *sampled)
{
    struct device_process *recorded = offer->recorded;

    if (!sampled->main || sampled->main->left_out || !recorded->has_held)
        return false;
    if (device_process_is_timed(recorded) && recorded->clock == sampled->series.clock) {
        offer->similarity = similarity_of(&sampled->series, 0, &recorded->held);
        offer->cost = similarity_cost(&offer->similarity);
        offer->link = LINK_BY_TIME;
        if (similarity_is_possible(&offer->similarity))
            return true;
        if (offer->similarity.samples && !offer->smi_process && !recorded->conflict)
            recorded->conflict = sampled->main->origin->file;
        if (offer->similarity.samples || sampled->series.points.count > 1)
            return false;
    } else if (device_process_is_timed(recorded) && recorded->clock == RUN_CLOCK &&
               !sampled->main->by_peak_only) {
        return false;
    }
    offer->basis = offer->basis == BASIS_STEPS ? BASIS_LEVEL : offer->basis;
    return compare_levels(offer, sampled);
}

/* Among equals, the usual way to lay out a job: rank N on the Nth GPU, cuda:N on GPU N. The costs
 * are far below the MiB that nvidia-smi resolves, so they only break ties. */
static int64_t layout_cost(const struct device_process *recorded, const struct gpu *gpu)
{
    int64_t rank = recorded->process->rank;

    return (known(rank) && rank != (int64_t)gpu->position ? 2 * KIB : 0) +
           (gpu->row.index != recorded->allocator.device ? KIB : 0);
}

/* For the candidates from `first` to `end`. */
static void make_offers(struct device_process *recorded, const struct constraints *constraints,
                        size_t first, size_t end, bool of_smi_processes, offer_list *offers)
{
    for (size_t position = first; position < end; position++) {
        struct gpu *gpu =
            constraints->gpu ? constraints->gpu : constraints->candidates.items[position];
        size_t count = !of_smi_processes             ? 1
                       : constraints->no_smi_process ? 0
                                                     : gpu->smi_processes.count;
        if (!constraints_allow(recorded, constraints, gpu))
            continue;
        for (size_t i = 0; i < count; i++) {
            struct smi_process *smi_process = of_smi_processes ? gpu->smi_processes.items[i] : NULL;
            struct offer offer = {recorded, gpu, smi_process, BASIS_STEPS, .order = offers->count};
            if (smi_process && !may_equal(constraints->given_pid, smi_process->pid))
                continue;
            if (smi_process ? known(constraints->given_pid) : constraints->gpu != NULL)
                offer.basis = BASIS_GIVEN;
            else if (smi_process && smi_process->pid == constraints->own_pid)
                offer.basis = BASIS_PID;
            else if (smi_process && same_string(smi_process->type, "G"))
                continue;
            if (!compare(&offer, smi_process ? &smi_process->used : &gpu->used)) {
                if (offer.basis != BASIS_GIVEN)
                    continue;
                offer.link = offer.similarity.samples ? LINK_BY_TIME : LINK_NONE;
                offer.cost = MAX_SIZE_BYTES;
            }
            offer.cost += layout_cost(recorded, gpu);
            VEC_PUSH(offers, offer);
        }
    }
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;

    if (a->basis != b->basis)
        return COMPARE(a->basis, b->basis);
    return a->cost != b->cost ? COMPARE(a->cost, b->cost) : COMPARE(a->order, b->order);
}

/* Among several offers for one process, one that shares no change with it stays only if a CUDA
 * context, at twice the usual most, explains its excess. */
static void weigh_rivals(offer_list *offers, size_t first)
{
    size_t count = offers->count - first;

    if (count < 2)
        return;
    struct offer *own = offers->items + first;
    qsort(own, count, sizeof *own, compare_offers);
    offers->count = first;
    for (size_t i = 0; i < count; i++) {
        struct offer offer = own[i];
        int64_t excess = offer.link == LINK_BY_PEAK ? offer.cost : offer.similarity.excess_bytes;
        offer.has_rival = i || (own[1].basis == offer.basis && own[1].cost - offer.cost < MIB);
        if (offer.basis <= BASIS_PID || offer.similarity.shared_bytes ||
            excess <= 2 * LARGE_CONTEXT_BYTES)
            offers->items[offers->count++] = offer;
    }
}

static uint64_t pid_key(const struct offer *offer)
{
    return hash_mix(hash_string(offer->gpu->machine), (uint64_t)offer->smi_process->pid);
}

/* `owners` maps each pid of a machine that is taken to its process. */
static bool pid_is_taken(const struct map *owners, const struct offer *offer)
{
    const int64_t *owner = map_find(owners, pid_key(offer));

    return owner && *owner != (intptr_t)offer->recorded->process;
}

static bool is_open(const struct map *owners, const struct offer *offer, bool may_share)
{
    const struct process *process = offer->recorded->process;
    int64_t held_bytes = curve_final(&offer->recorded->held);

    if (offer->recorded->gpu || (offer->smi_process && offer->smi_process->device_process) ||
        (process->machine && offer->basis != BASIS_GIVEN && offer->smi_process &&
         !same_string(process->machine, offer->gpu->machine)))
        return false;
    VEC_EACH_POINTER (struct device_process, other, &offer->gpu->device_processes) {
        if (other->process == process && offer->basis != BASIS_GIVEN)
            return false;
        held_bytes += curve_final(&other->held);
    }
    if (offer->smi_process)
        return may_equal(process->smi_pid, offer->smi_process->pid) && !pid_is_taken(owners, offer);
    return offer->basis == BASIS_GIVEN || !offer->gpu->device_processes.count ||
           (may_share && held_bytes <= offer->gpu->used.peak_bytes);
}

static const char *evidence_for(struct arena *arena, const struct offer *offer)
{
    if (offer->basis == BASIS_GIVEN)
        return "given by --pid-map";
    if (offer->basis == BASIS_PID)
        return "the process recorded that pid, and nvidia-smi's figure for it fits";
    const char *others = offer->has_rival ? "; another fits about as well" : "";
    if (offer->link == LINK_BY_PEAK)
        return arena_printf(arena, "with no common clock, its highest figure fits the job's %s%s",
                            SIZE_TEXT(offer->level_bytes), others);
    if (!offer->similarity.shared_bytes)
        return arena_printf(arena, "its figure lies nearest above the job's, which is steady%s",
                            others);
    return arena_printf(arena, "its figure follows %s of the job's changes in memory%s",
                        SIZE_TEXT(offer->similarity.shared_bytes), others);
}

static void take(struct align_state *state, struct map *owners, const struct offer *offer)
{
    struct device_process *recorded = offer->recorded;

    recorded->gpu = offer->gpu;
    recorded->smi_process = offer->smi_process;
    recorded->link = offer->link;
    recorded->level_bytes = offer->level_bytes;
    recorded->guessed = offer->basis == BASIS_LEVEL;
    recorded->evidence = evidence_for(state->arena, offer);
    recorded->conflict = NULL;
    ARENA_PUSH(state->arena, &offer->gpu->device_processes, recorded);
    if (offer->smi_process) {
        offer->smi_process->device_process = recorded;
        map_at(owners, pid_key(offer), (intptr_t)recorded->process);
        recorded->process->machine = offer->gpu->machine;
        recorded->process->smi_pid = offer->smi_process->pid;
    }
}

/* Whether no GPU elsewhere could have a better claim: this one shows every change of the process,
 * and has its pid if that is known. */
static bool is_flawless(const struct offer *offer, const struct constraints *constraints)
{
    const struct similarity *fit = &offer->similarity;

    return fit->shared_bytes && !fit->missed_bytes && !fit->short_samples &&
           (!known(constraints->own_pid) || !offer->smi_process || offer->basis <= BASIS_PID);
}

static void make_nearby_offers(struct device_process *recorded,
                               const struct constraints *constraints, bool of_smi_processes,
                               offer_list *offers)
{
    size_t count = constraints->candidates.count, kept = offers->count;
    const char *conflict = recorded->conflict;

    if (!known(recorded->process->rank))
        return;
    size_t first = (size_t)recorded->process->rank / GPUS_IN_HOST * GPUS_IN_HOST;
    size_t begun = offers->count, end = first + GPUS_IN_HOST < count ? first + GPUS_IN_HOST : count;
    make_offers(recorded, constraints, first, end, of_smi_processes, offers);
    for (size_t i = begun; i < offers->count; i++)
        if (is_flawless(&offers->items[i], constraints))
            offers->items[kept++] = offers->items[i];
    offers->count = kept;
    recorded->conflict = conflict;
}

static void match_round(struct align_state *state, const struct constraints *constraints,
                        struct map *owners, bool of_smi_processes, bool only_nearby)
{
    offer_list offers = {0};

    for (size_t i = 0; i < state->device_processes.count; i++) {
        struct device_process *recorded = state->device_processes.items[i];
        size_t first = offers.count,
               candidates = constraints[i].gpu ? 1 : constraints[i].candidates.count;
        if (recorded->gpu)
            continue;
        if (only_nearby && candidates > FEW_GPUS)
            make_nearby_offers(recorded, &constraints[i], of_smi_processes, &offers);
        else
            make_offers(recorded, &constraints[i], 0, candidates, of_smi_processes, &offers);
        weigh_rivals(&offers, first);
    }
    VEC_SORT(&offers, compare_offers);
    /* Ranks share a GPU only if there is none that fits for each. */
    for (int may_share = 0; may_share <= !(of_smi_processes || only_nearby); may_share++)
        VEC_EACH (const struct offer, offer, &offers)
            if (is_open(owners, offer, may_share))
                take(state, owners, offer);
    VEC_RELEASE(&offers);
}

static bool any_smi_process_has_figures(const struct gpu *gpu)
{
    VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
        if (smi_process->used.main)
            return true;
    return false;
}

static void infer(struct align_state *state, struct device_process *recorded,
                  const struct constraints *constraints)
{
    struct arena *arena = state->arena;
    const struct process *process = recorded->process;
    const struct gpu *gpu = recorded->gpu;
    const char *who = known(process->rank)
                          ? arena_printf(arena, "rank%lld", (long long)process->rank)
                      : state->processes.count > 1 ? process->file
                                                   : NULL;
    const char *device = who && !known(recorded->allocator.device)
                             ? who
                             : arena_printf(arena, "%s:%lld", who ? who : "cuda",
                                            (long long)larger(recorded->allocator.device, 0));
    struct inference which_gpu = {device, "gpu",
                                  .override = arena_printf(arena, "--gpu-map=%s=INDEX", device)};
    struct inference pid = {device, "pid",
                            .override = who ? arena_printf(arena, "--pid-map=%s=PID", who)
                                            : "--pid-map=PID"};

    recorded->subject = device;
    if (!gpu) {
        which_gpu.evidence =
            constraints->no_gpu ? "left out by --gpu-map" : "no GPU in the logs fits it";
        which_gpu.doubtful = !constraints->no_gpu && recorded->has_held;
        state_infer(state, which_gpu);
        return;
    }
    which_gpu.result = gpu->row.gpu;
    which_gpu.evidence = constraints->gpu        ? constraints->gpu_evidence
                         : recorded->smi_process ? "nvidia-smi lists the process there"
                                                 : recorded->evidence;
    which_gpu.doubtful = recorded->guessed && !recorded->smi_process;
    state_infer(state, which_gpu);
    if (!recorded->smi_process && !any_smi_process_has_figures(gpu))
        return;
    pid.result = recorded->smi_process
                     ? arena_printf(arena, "pid %lld", (long long)recorded->smi_process->pid)
                     : NULL;
    pid.evidence = recorded->smi_process         ? recorded->evidence
                   : constraints->no_smi_process ? "left out by --pid-map"
                                                 : "no process that nvidia-smi lists fits it";
    pid.doubtful = recorded->smi_process ? recorded->guessed : !constraints->no_smi_process;
    state_infer(state, pid);
}

static int check_given_pid(const struct device_process *recorded,
                           const struct constraints *constraints, struct error *err)
{
    if (!known(constraints->given_pid) || recorded->process->smi_pid == constraints->given_pid)
        return 0;
    return error_misuse(err,
                        "--pid-map gives '%s' the pid %lld, which no log lists or another process "
                        "has; `summary --table=processes` lists them",
                        recorded->process->file, (long long)constraints->given_pid);
}

int match_device_processes(struct align_state *state, struct error *err)
{
    size_t count = state->device_processes.count;
    struct constraints *constraints = arena_alloc(state->arena, (count + 1) * sizeof *constraints);
    struct gpu_lookups gpus = gpu_lookups_make(state);
    struct map owners = {0};
    int rc = 0;

    for (size_t i = 0; i < count && rc == 0; i++)
        rc = constraints_find(state, &gpus, state->device_processes.items[i], &constraints[i], err);
    bool any_listed = false;
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        any_listed |= gpu->smi_processes.count > 0;
    for (int of_smi_processes = any_listed; of_smi_processes >= 0 && rc == 0; of_smi_processes--) {
        if (state->gpus.count > FEW_GPUS)
            match_round(state, constraints, &owners, of_smi_processes, true);
        match_round(state, constraints, &owners, of_smi_processes, false);
    }

    map_release(&owners);
    for (size_t i = 0; i < count && rc == 0; i++) {
        rc = check_given_pid(state->device_processes.items[i], &constraints[i], err);
        if (state->gpus.count)
            infer(state, state->device_processes.items[i], &constraints[i]);
    }
    return rc;
}
