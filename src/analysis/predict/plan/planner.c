#include "analysis/predict/plan/planner.h"

/* How far a peak may be off, in percent, on top of what each change states: any that is rewritten
 * at all; one from a bare snapshot or with convolutions, whose workspaces cuDNN chooses anew; and
 * one whose step had to be completed. */
enum { LEAST_DOUBT = 1, GUESSED_DOUBT = 1, REPEATED_DOUBT = 1, FIRST_STEP_DOUBT = 6 };

/* A job that shows only a part of its step is as likely to have died before half way as after. */
enum { UNSEEN_FACTOR = 2 };

static void find_empties(struct planner *planner)
{
    struct workload workload;
    bool has_releases = false, is_due = false;

    VEC_EACH (const struct segment_event, event, &planner->trace->segment_events)
        has_releases |= segment_event_change(event) < 0;
    if (!has_releases)
        return;
    workload_of_trace(planner->trace, &workload);
    VEC_EACH (const struct demand, demand, &workload.demands) {
        is_due |= demand->kind == DEMAND_EMPTY;
        if (!is_due || demand->kind != DEMAND_ALLOCATE)
            continue;
        if (schedule_born_at(&planner->schedule, workload.requests.items[demand->index].event))
            VEC_PUSH(&planner->empties, workload.requests.items[demand->index].event);
        is_due = false;
    }
    workload_release(&workload);
}

/* The steps before the fullest, or before the last, only matter to the allocator's cache. */
static void make_brief(const struct schedule *schedule, struct schedule *out)
{
    size_t rounds = 0, calls = 0;

    for (size_t i = 1; i < schedule->rounds.count; i++)
        if (schedule->rounds.items[i].step != schedule->rounds.items[i - 1].step &&
            (schedule->rounds.items[i].forward_first <= schedule->peak || !rounds))
            rounds = i;
    schedule_copy(schedule, out);
    if (!rounds)
        return;
    double first = schedule->rounds.items[rounds].forward_first, last = NEVER;
    size_t end = rounds;
    while (end < schedule->rounds.count &&
           schedule->rounds.items[end].step == schedule->rounds.items[rounds].step)
        end++;
    if (end < schedule->rounds.count && !schedule->cut.is_in_step)
        last = schedule->rounds.items[end].forward_first;
    else
        end = schedule->rounds.count;
    VEC_EACH (struct tensor, tensor, &out->tensors)
        if (!(tensor->roles & IS_EVALUATED) &&
            (tensor->dies < first || (tensor->born >= last && tensor->dies < NEVER)))
            tensor->bytes = 0;
    schedule_settle(out);
    VEC_EACH (const struct call, call, &schedule->calls)
        if (call->round >= rounds && call->round < end) {
            out->calls.items[calls] = *call;
            out->calls.items[calls++].round -= (uint32_t)rounds;
        }
    out->calls.count = calls;
    for (out->rounds.count = 0; rounds < end; rounds++)
        out->rounds.items[out->rounds.count++] = schedule->rounds.items[rounds];
}

void planner_init(struct planner *planner, const struct trace *trace, struct limits limits,
                  int64_t gpus)
{
    *planner =
        (struct planner){trace, .conf = conf_recorded(trace), .limits = limits, .gpus = gpus};
    schedule_copy(&trace->description.schedule, &planner->schedule);
    planner->schedule.expands = planner->conf.expandable;
    find_empties(planner);
    planner->may_evaluate = trace_fatal_oom(trace) && planner->schedule.job.has_eval_data.value &&
                            !job_uses(&planner->schedule.job, USES_EVALUATION) &&
                            !schedule_has(&planner->schedule, CATEGORY_UNKNOWN, IS_EVALUATED);
    planner->schedule.job.uses |= planner->may_evaluate ? USES_EVALUATION : 0;
    planner->completion = schedule_complete(&planner->schedule);
    make_brief(&planner->schedule, &planner->brief);
    planner->has_doubts = planner->may_evaluate || planner->completion == COMPLETION_LOWER_BOUND;
    VEC_EACH (const struct tensor, tensor, &planner->schedule.tensors)
        planner->has_doubts |= tensor->doubted != 0;
    VEC_EACH (const struct call, call, &planner->schedule.calls)
        planner->has_doubts |= call->is_doubted;
}

void planner_release(struct planner *planner)
{
    schedule_release(&planner->schedule);
    schedule_release(&planner->brief);
    VEC_RELEASE(&planner->empties);
}

static struct conf conf_of(const struct planner *planner, const struct recipe *recipe)
{
    struct conf conf = recipe->values[CHANGE_allocator] ? conf_default() : planner->conf;

    conf.expandable |= recipe->values[CHANGE_allocator] != 0;
    return conf;
}

/* The caller releases the workload. Without one, only the peak is wanted. */
static struct schedule_peak play(const struct planner *planner, const struct recipe *recipe,
                                 int lean, struct workload *workload)
{
    struct schedule changed;

    recipe_apply(recipe, lean, workload ? &planner->schedule : &planner->brief, &changed);
    if (lean > 0 && planner->completion == COMPLETION_LOWER_BOUND)
        VEC_EACH (struct tensor, tensor, &changed.tensors)
            tensor_scale_batch(&changed, tensor, UNSEEN_FACTOR);
    if (lean <= 0 && planner->may_evaluate) {
        VEC_EACH (struct tensor, tensor, &changed.tensors)
            tensor->bytes *= !(tensor->roles & IS_EVALUATED);
        schedule_settle(&changed);
    }
    if (workload)
        *workload = (struct workload){.oldest_first = workload_prefers_oldest(planner->trace)};
    struct schedule_peak peak = schedule_play(&changed, &planner->empties, workload);

    schedule_release(&changed);
    return peak;
}

struct schedule_peak plan_requested(const struct planner *planner, const struct recipe *recipe)
{
    return play(planner, recipe, 0, NULL);
}

int64_t plan_allocated(const struct planner *planner, const struct recipe *recipe)
{
    struct conf conf = conf_of(planner, recipe);
    struct workload workload;

    if (!recipe_count(recipe) && !planner->completion)
        return planner->trace->digest.peak.allocated;
    play(planner, recipe, 0, &workload);
    int64_t bytes = simulate(&workload, &conf, limits_none, NULL).peak_allocated_bytes;

    workload_release(&workload);
    return bytes;
}

/* The changes' own errors are independent, so they add up as squares. */
int plan_doubt_percent(const struct planner *planner, const struct recipe *recipe)
{
    double squares = 0;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (recipe->values[kind])
            squares += pow(change_variant(kind, recipe->values[kind])->doubt_percent, 2);
    return LEAST_DOUBT + (int)ceil(sqrt(squares)) +
           (planner->trace->modules.are_recorded &&
                    !job_uses(&planner->schedule.job, USES_CONVOLUTION)
                ? 0
                : GUESSED_DOUBT) +
           (planner->completion > COMPLETION_REPEATED ? FIRST_STEP_DOUBT
            : planner->completion                     ? REPEATED_DOUBT
                                                      : 0);
}

/* The requests stay as they are, so all that were recorded are replayed, as `whatif` does. */
static struct estimate estimate_recorded(const struct planner *planner, const struct conf *conf)
{
    struct workload workload;

    workload_of_trace(planner->trace, &workload);
    struct estimate estimate = estimate_of(
        &workload, conf, planner->limits, (struct doubt){.is_lower_bound = planner->may_lack_peak});

    workload_release(&workload);
    return estimate;
}

struct prospect plan_estimate(const struct planner *planner, const struct recipe *recipe)
{
    struct prospect prospect = {*recipe, .estimate = estimate_missing};
    struct recipe made = *recipe;
    struct workload likely, least = {0}, most = {0};
    bool is_blocked = false;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        prospect.obstacles[kind] = recipe_obstacle(recipe, kind, &planner->schedule);
        made.values[kind] = prospect.obstacles[kind] ? 0 : recipe->values[kind];
        is_blocked |= prospect.obstacles[kind] > OBSTACLE_IN_USE;
    }
    if (is_blocked)
        return prospect;
    struct conf conf = conf_of(planner, &made);

    prospect.peak = play(planner, &made, 0, &likely);
    if (!planner->completion && recipe_count(&made) == (made.values[CHANGE_allocator] != 0)) {
        prospect.estimate = estimate_recorded(planner, &conf);
    } else {
        bool leans = planner->has_doubts;
        for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
            leans |= made.values[kind] && change_table[kind].leans;
        if (leans) {
            play(planner, &made, -1, &least);
            play(planner, &made, 1, &most);
        }
        prospect.estimate = estimate_of(
            &likely, &conf, planner->limits,
            (struct doubt){
                leans ? &least : NULL, leans ? &most : NULL, plan_doubt_percent(planner, &made),
                planner->may_lack_peak || planner->completion == COMPLETION_LOWER_BOUND});
        workload_release(&least);
        workload_release(&most);
    }
    if (!recipe_count(&made) && (!planner->completion || trace_fatal_oom(planner->trace)))
        estimate_take_recorded(&prospect.estimate, planner->trace, planner->limits);
    prospect.estimate.limited.failed = NULL; /* it pointed into the workload */
    workload_release(&likely);
    return prospect;
}
