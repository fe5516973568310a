/* Finds each recorded process among nvidia-smi's, or failing that its GPU.
 *
 * Every pair that nothing rules out is an offer, and the best offers are taken first: what the user
 * said, then an equal pid, then curves that rise and fall together, then sizes that are merely
 * plausible. A process has one pid on all its GPUs, and no two have the same. */
#include "analysis/align/align_state.h"
#include "analysis/align/similarity.h"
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

    if (!sampled->main || sampled->main->origin->left_out || !recorded->has_held)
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

static void make_offer(struct device_process *recorded, struct gpu *gpu,
                       struct smi_process *smi_process, offer_list *offers)
{
    const struct constraints *constraints = &recorded->constraints;
    struct offer offer = {recorded, gpu, smi_process, BASIS_STEPS, .order = offers->count};

    if (smi_process ? known(constraints->given_pid) : constraints->gpu_evidence != NULL)
        offer.basis = BASIS_GIVEN;
    else if (smi_process && smi_process->pid == constraints->own_pid)
        offer.basis = BASIS_PID;
    else if (smi_process && same_string(smi_process->type, "G"))
        return;
    if (!compare(&offer, smi_process ? &smi_process->used : &gpu->used)) {
        if (offer.basis != BASIS_GIVEN)
            return;
        offer.link = offer.similarity.samples ? LINK_BY_TIME : LINK_NONE;
        offer.cost = MAX_SIZE_BYTES;
    }
    offer.cost += layout_cost(recorded, gpu);
    VEC_PUSH(offers, offer);
}

/* Whether no GPU elsewhere could have a better claim: this one shows every change of the process,
 * and has its pid if that is known. */
static bool is_flawless(const struct offer *offer)
{
    const struct similarity *fit = &offer->similarity;

    return fit->shared_bytes && !fit->missed_bytes && !fit->short_samples &&
           (!known(offer->recorded->constraints.own_pid) || !offer->smi_process ||
            offer->basis <= BASIS_PID);
}

static offer_list offers_for(struct device_process *recorded, bool of_smi_processes,
                             bool only_nearby)
{
    const struct constraints *constraints = &recorded->constraints;
    int64_t rank = recorded->process->rank, first = 0, end = (int64_t)constraints->gpus.count;
    offer_list offers = {0};

    only_nearby &= end > FEW_GPUS;
    if (only_nearby) {
        first = known(rank) ? rank / GPUS_IN_HOST * GPUS_IN_HOST : end;
        end = smaller(first + GPUS_IN_HOST, end);
    }
    for (int64_t i = first; i < end; i++) {
        struct gpu *gpu = constraints->gpus.items[i];
        if (!constraints_allow(recorded, gpu))
            continue;
        if (!of_smi_processes)
            make_offer(recorded, gpu, NULL, &offers);
        else
            VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
                if (may_equal(constraints->given_pid, smi_process->pid))
                    make_offer(recorded, gpu, smi_process, &offers);
    }
    VEC_KEEP(struct offer, offer, &offers, !only_nearby || is_flawless(offer));
    return offers;
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;

    if (a->basis != b->basis)
        return COMPARE(a->basis, b->basis);
    return a->cost != b->cost ? COMPARE(a->cost, b->cost) : COMPARE(a->order, b->order);
}

/* Adds one process's offers to all. Among several, one that shares no change with the process stays
 * only if a CUDA context, at twice the usual most, explains its excess. */
static void weigh_rivals(offer_list own, offer_list *all)
{
    size_t first = all->count;

    VEC_SORT(&own, compare_offers);
    VEC_EACH (struct offer, offer, &own) {
        int64_t excess = offer->link == LINK_BY_PEAK ? offer->cost : offer->similarity.excess_bytes;
        offer->order += first;
        offer->has_rival = offer > own.items || (own.count > 1 && offer[1].basis == offer->basis &&
                                                 offer[1].cost - offer->cost < MIB);
        if (own.count == 1 || offer->basis <= BASIS_PID || offer->similarity.shared_bytes ||
            excess <= 2 * LARGE_CONTEXT_BYTES)
            VEC_PUSH(all, *offer);
    }
    VEC_RELEASE(&own);
}

/* Whether no other process has taken the offered pid, and this process has not taken another. */
static bool pid_is_free(const struct offer *offer)
{
    const struct process *process = offer->recorded->process,
                         *owner = offer->smi_process->first->process;
    const struct smi_process *listed = process->listed;

    if (offer->smi_process->device_process || (owner && owner != process))
        return false;
    return !listed || listed->first == offer->smi_process->first ||
           (offer->basis == BASIS_GIVEN && listed->pid == offer->smi_process->pid);
}

/* Whether the offers taken so far leave room for this one. */
static bool is_open(const struct offer *offer, bool may_share)
{
    int64_t held_bytes = curve_final(&offer->recorded->held);

    if (offer->recorded->gpu || (offer->smi_process && !pid_is_free(offer)))
        return false;
    VEC_EACH_POINTER (struct device_process, other, &offer->gpu->device_processes) {
        if (other->process == offer->recorded->process && offer->basis != BASIS_GIVEN)
            return false;
        held_bytes += curve_final(&other->held);
    }
    return offer->smi_process || offer->basis == BASIS_GIVEN ||
           !offer->gpu->device_processes.count ||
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

static void take(struct align_state *state, const struct offer *offer)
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
        offer->smi_process->first->process = recorded->process;
        recorded->process->listed = offer->smi_process;
    }
}

static void match_round(struct align_state *state, bool of_smi_processes, bool only_nearby)
{
    offer_list offers = {0};

    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes)
        if (!recorded->gpu && !(of_smi_processes && recorded->constraints.no_smi_process))
            weigh_rivals(offers_for(recorded, of_smi_processes, only_nearby), &offers);
    VEC_SORT(&offers, compare_offers);
    /* Ranks share a GPU only if there is none that fits for each. */
    for (int may_share = 0; may_share <= !(of_smi_processes || only_nearby); may_share++)
        VEC_EACH (const struct offer, offer, &offers)
            if (is_open(offer, may_share))
                take(state, offer);
    VEC_RELEASE(&offers);
}

static bool any_smi_process_has_figures(const struct gpu *gpu)
{
    VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
        if (smi_process->used.main)
            return true;
    return false;
}

/* Says which GPU and pid the device process was given, and why. */
static void infer(struct align_state *state, struct device_process *recorded)
{
    struct arena *arena = state->arena;
    const struct constraints *constraints = &recorded->constraints;
    const struct process *process = recorded->process;
    const char *who = known(process->rank)
                          ? arena_printf(arena, "rank%lld", (long long)process->rank)
                      : state->processes.count > 1 ? process->file
                                                   : NULL;
    const char *device = who && !known(recorded->allocator.device)
                             ? who
                             : arena_printf(arena, "%s:%lld", who ? who : "cuda",
                                            (long long)larger(recorded->allocator.device, 0));
    struct inference gpu = {device, "gpu",
                            .override = arena_printf(arena, "--gpu-map=%s=INDEX", device)};
    struct inference pid = {device, "pid",
                            .override = who ? arena_printf(arena, "--pid-map=%s=PID", who)
                                            : "--pid-map=PID"};

    recorded->subject = device;
    if (recorded->gpu) {
        gpu.result = recorded->gpu->row.gpu;
        gpu.evidence = constraints->gpu_evidence ? constraints->gpu_evidence
                       : recorded->smi_process   ? "nvidia-smi lists the process there"
                                                 : recorded->evidence;
        gpu.doubtful = recorded->guessed && !recorded->smi_process;
    } else {
        gpu.evidence = constraints->no_gpu ? "left out by --gpu-map" : "no GPU in the logs fits it";
        gpu.doubtful = !constraints->no_gpu && recorded->has_held;
    }
    if (recorded->smi_process) {
        pid.result = arena_printf(arena, "pid %lld", (long long)recorded->smi_process->pid);
        pid.evidence = recorded->evidence;
        pid.doubtful = recorded->guessed;
    } else {
        pid.evidence = constraints->no_smi_process ? "left out by --pid-map"
                                                   : "no process that nvidia-smi lists fits it";
        pid.doubtful = !constraints->no_smi_process;
    }
    state_infer(state, gpu);
    if (recorded->smi_process || (recorded->gpu && any_smi_process_has_figures(recorded->gpu)))
        state_infer(state, pid);
}

int match_device_processes(struct align_state *state, struct error *err)
{
    struct lookup listed = {.arena = &state->scratch};

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes) {
            int64_t key = (int64_t)hash_mix(hash_string(gpu->machine), (uint64_t)smi_process->pid);
            lookup_add(&listed, key, smi_process);
            smi_process->first = lookup_find(&listed, key).items[0];
        }
    for (int of_smi_processes = listed.all.count > 0; of_smi_processes >= 0; of_smi_processes--) {
        if (state->gpus.count > FEW_GPUS)
            match_round(state, of_smi_processes, true);
        match_round(state, of_smi_processes, false);
    }
    VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes) {
        const struct process *process = recorded->process;
        int64_t pid = recorded->constraints.given_pid;
        if (known(pid) && (!process->listed || process->listed->pid != pid))
            return error_misuse(
                err,
                "--pid-map gives '%s' the pid %lld, which no log lists or another process "
                "has; `summary --table=processes` lists them",
                process->file, (long long)pid);
        if (state->gpus.count)
            infer(state, recorded);
    }
    /* One pid on several GPUs of a machine is one process, even if nothing else recorded it. */
    ITEMS_EACH (struct smi_process, smi_process, listed.all) {
        if (!smi_process->first->process) {
            smi_process->process =
                state_add_process(state, smi_process->gpu->log_series.items[0]->origin);
            smi_process->process->pid = smi_process->pid;
            smi_process->process->listed = smi_process;
        }
        smi_process->process = smi_process->first->process;
    }
    return 0;
}
