/* FSDP2, with each repeated layer as a unit and the rest as the root. Each GPU keeps 1/N of the
 * weights and state. A unit's weights are gathered into one buffer, on a stream of its own, and
 * copied out for each pass; the root's stay until backward ends. A unit's gradients are copied into
 * one buffer and scattered, and the GPU keeps its part, on a third stream. */
#include "analysis/predict/plan/change.h"

/* No real stream has these handles. */
#define GATHER_STREAM UINT64_MAX
#define SCATTER_STREAM (UINT64_MAX - 1)

struct sharding {
    struct schedule *schedule;
    double gpus;
    bool widens;         /* the shards have 32 bits, and the passes 16 */
    tensor_list weights; /* whole, by layer. Those of NO_LAYER are the root */
    struct tensor plain, gathering, scattering; /* models for what each stream allocates */
};

enum obstacle obstacle_to_shard(const struct schedule *schedule, double gpus)
{
    const struct job *job = &schedule->job;

    if (job_uses(job, USES_PARTITIONS) && !job->shards.value)
        return OBSTACLE_PARTITIONED;
    if (job_uses(job, USES_SHARDING) && (double)job->shards.value == gpus)
        return OBSTACLE_IN_USE;
    if (job_uses(job, USES_SHARDING | USES_DEEPSPEED))
        return OBSTACLE_NONE;
    VEC_EACH (const struct tensor, weight, &schedule->tensors)
        if (weight->layer != NO_LAYER && schedule->calls.count)
            return OBSTACLE_NONE;
    return OBSTACLE_NO_LAYERS;
}

static int64_t part_of(const struct sharding *sharding, int64_t bytes)
{
    return (int64_t)ceil((double)bytes / sharding->gpus);
}

/* The buffer lives from `from` to `until`, and the copies from `first` to `last`. */
static void gather(struct sharding *sharding, int32_t layer, enum phase phase, double from,
                   double until, double first, double last)
{
    const struct tensor *weights = sharding->weights.items;
    int64_t bytes = 0;

    VEC_BISECT(begin, &sharding->weights, weights[begin].layer >= layer);
    VEC_BISECT(end, &sharding->weights, weights[end].layer > layer);
    for (size_t i = begin; i < end; i++)
        bytes += weights[i].bytes;
    sharding->gathering.phase = sharding->plain.phase = (uint8_t)phase;
    schedule_add(sharding->schedule, &sharding->gathering, bytes, from, until);
    for (size_t i = begin; i < end; i++)
        schedule_add(sharding->schedule, &sharding->plain, weights[i].bytes, first, last);
}

/* Takes the gradients born from `first` to `last` that no unit has yet, at `time`. */
static void scatter(struct sharding *sharding, double first, double last, double time,
                    double buffer_dies)
{
    double dies = time;
    int64_t bytes = 0;

    TENSORS_BETWEEN (tensor, sharding->schedule, first, last) {
        if (tensor->category != CATEGORY_GRADIENTS || tensor->dies <= time)
            continue;
        bytes += tensor->bytes;
        dies = fmax(dies, tensor->dies);
        tensor->dies = time + 2 * INSTANT;
        tensor->category = CATEGORY_TEMPORARIES;
        tensor->roles |= IS_WEIGHT_SHAPED;
    }
    sharding->plain.phase = PHASE_BACKWARD;
    schedule_add(sharding->schedule, &sharding->plain, bytes, time + INSTANT, buffer_dies);
    schedule_add(sharding->schedule, &sharding->scattering,
                 part_of(sharding, (1 + sharding->widens) * bytes), time + 3 * INSTANT, dies);
}

static double start_of(const struct call *call)
{
    return call->first - 0.5;
}

static double backward_start_of(const struct call *call)
{
    return call->backward_first - 1 + 8 * INSTANT; /* after the scatter of the one before */
}

/* In forward, a buffer is kept until the next unit's copies are made. In backward, the next unit's
 * is fetched as soon as this one's are. */
static void shard_round(struct sharding *sharding, const struct round *round,
                        const struct call *first, const struct call *end)
{
    double forward_end = round->backward_first - 1, backward_end = round->backward_last + 0.25;

    gather(sharding, NO_LAYER, PHASE_FORWARD, round->forward_first,
           first < end ? start_of(first) + 2 * INSTANT : forward_end, round->forward_first,
           backward_end);
    for (const struct call *call = first; call < end; call++) {
        bool is_last = call + 1 == end;
        gather(sharding, call->layer, PHASE_FORWARD, start_of(call),
               is_last ? forward_end : start_of(call + 1) + 2 * INSTANT, start_of(call) + INSTANT,
               call->last + INSTANT);
        gather(sharding, call->layer, PHASE_BACKWARD,
               is_last ? round->backward_first : backward_start_of(call + 1) + 2 * INSTANT,
               backward_start_of(call) + INSTANT, backward_start_of(call), call->backward_last);
        scatter(sharding, call->backward_first, call->backward_last, call->backward_last,
                call > first ? call[-1].backward_last : backward_end);
    }
    scatter(sharding, round->forward_first, round->backward_last, backward_end,
            backward_end + 4 * INSTANT);
}

static void to_fsdp(struct schedule *schedule, double gpus, bool widens)
{
    struct tensor plain = tensor_like(schedule, CATEGORY_COMMUNICATION, PHASE_FORWARD);
    struct sharding sharding = {schedule, gpus, widens, {0}, plain, plain, plain};

    sharding.gathering.lane = schedule_lane(schedule, (struct lane){0, GATHER_STREAM});
    sharding.scattering.lane = schedule_lane(schedule, (struct lane){0, SCATTER_STREAM});
    sharding.scattering.category = CATEGORY_GRADIENTS;
    sharding.scattering.phase = PHASE_BACKWARD;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        bool is_weight = tensor->category == CATEGORY_PARAMETERS;
        if (is_weight && tensor->dies > schedule->rounds.items[0].backward_last)
            VEC_PUSH(&sharding.weights, *tensor);
        if (is_weight || tensor->category == CATEGORY_OPTIMIZER_STATE ||
            tensor_is_of_update(tensor))
            tensor->bytes = part_of(&sharding, (1 + widens) * tensor->bytes);
        else if (tensor->category == CATEGORY_COMMUNICATION) /* DDP's buckets */
            tensor->bytes = 0;
    }
    tensors_sort_by_layer(&sharding.weights);
    const struct call *call = schedule->calls.items;
    for (uint32_t round = 0; round < schedule->rounds.count; round++) {
        const struct call *first = call;
        while (call <= VEC_LAST(&schedule->calls) && call->round == round)
            call++;
        shard_round(&sharding, &schedule->rounds.items[round], first, call);
    }
    /* Gradients that are older than any round, as when they are never set to None. */
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_GRADIENTS)
            tensor->bytes = part_of(&sharding, tensor->bytes);
    VEC_RELEASE(&sharding.weights);
}

/* A job that has shards already gets smaller or larger ones. */
static void reshard(struct schedule *schedule, double gpus)
{
    double factor = fmax((double)schedule->job.shards.value, 1) / gpus;
    bool has_shards = job_uses(&schedule->job, USES_SHARDING);

    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_OPTIMIZER_STATE || tensor->phase == PHASE_OPTIMIZER ||
            (has_shards && tensor_is_shard(schedule, tensor)))
            tensor_scale(schedule, tensor, factor);
}

/* ZeRO-3 has a lasting share of the weights and of the gradients, and a lasting bucket. It keeps a
 * gathered weight if fewer than 1e9 elements are used before its next use, so the last half of that
 * stays from forward to backward, and it fetches 5e7 ahead. */
static void to_zero_3(struct schedule *schedule, double gpus)
{
    static const double kept_elements = 5e8 + 5e7, default_bucket_elements = 5e8;
    const struct round *first = schedule->rounds.items;
    struct tensor like = tensor_like(schedule, CATEGORY_COMMUNICATION, PHASE_SETUP);
    int64_t weight_bytes = schedule_bytes(schedule, first->forward_first, CATEGORY_PARAMETERS, 0);
    int64_t bucket_bytes = schedule->job.bucket_elements.value * like.width;
    int64_t kept_bytes = smaller(weight_bytes, (int64_t)kept_elements * like.width);
    double start = schedule->tensors.items[0].born;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        /* Stage 2's bucket is the first buffer that lasts through most of a backward pass. */
        bool is_buffer =
            tensor->phase == PHASE_BACKWARD &&
            (tensor->category == CATEGORY_GRADIENTS ||
             tensor->category == CATEGORY_COMMUNICATION) &&
            tensor->dies - tensor->born > (first->backward_last - first->backward_first) / 2;
        bucket_bytes = is_buffer && !bucket_bytes ? tensor->bytes : bucket_bytes;
        if (is_buffer || tensor_is_shard(schedule, tensor))
            tensor->bytes = 0;
    }
    schedule_add(schedule, &like,
                 bucket_bytes ? bucket_bytes : (int64_t)default_bucket_elements * like.width, start,
                 NEVER);
    for (int i = 0; i < 2; i++)
        schedule_add(schedule, &like, (int64_t)((double)weight_bytes / gpus), start, NEVER);
    like.phase = PHASE_FORWARD;
    /* The stream that scatters gradients caches about as much again, which only it can use. */
    like.lane = schedule_lane(schedule, (struct lane){0, SCATTER_STREAM});
    schedule_add(schedule, &like, kept_bytes, first->forward_first - 2 * INSTANT,
                 first->forward_first - INSTANT);
    like.lane = schedule_lane(schedule, (struct lane){0, GATHER_STREAM});
    VEC_EACH (const struct round, round, &schedule->rounds)
        for (int i = 0; i < SLIGHT_RATIO; i++) /* in pieces, as the layers are */
            schedule_add(schedule, &like, kept_bytes / SLIGHT_RATIO, round->forward_first,
                         round->backward_last);
}

void apply_shard(struct schedule *schedule, double gpus, unsigned effects)
{
    const struct job *job = &schedule->job;
    bool is_mixed = job->has_autocast.known ? job->has_autocast.value : schedule->lean >= 0;

    if (!job_uses(job, USES_SHARDING | USES_DEEPSPEED)) {
        to_fsdp(schedule, gpus,
                (effects & EFFECT_WIDE_WEIGHTS) && job->precision.value == PRECISION_16 &&
                    is_mixed);
        return;
    }
    reshard(schedule, gpus);
    if (!job_uses(job, USES_SHARDING))
        to_zero_3(schedule, gpus);
}
