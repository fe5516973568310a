/* The rest of a first step. The weights tell which layers are still to come, whether there are
 * logits, and how large the gradients and the optimizer's state will be. The tensors that are live
 * are those that backward will free. */
#include "analysis/predict/plan/unfinished.h"

/* Weights outside the layers that take more than this share of all, in percent, are a part of the
 * model with activations of its own, such as a decoder. */
enum { MOST_OUTER_PERCENT = 10 };
/* TRL's loss takes this many tokens at a time. */
enum { CHUNK_TOKENS = 256 };

struct finishing {
    struct schedule *schedule;
    const struct job *job;
    tensor_list learning; /* the weights that get gradients, by layer */
    int64_t *layer_bytes; /* of the trained model's weights, from NO_LAYER on */
    struct tensor head;   /* without bytes if there is none */
    bool has_outer_part;  /* which is no layer, and is still to come before the loss */
    bool is_whole;        /* all of the step could be told */
    double now;
};

static bool is_of_pass(const struct tensor *tensor)
{
    return tensor_is_of_passes(tensor) || tensor->category == CATEGORY_KV_CACHE;
}

static void list_weights(struct finishing *finishing)
{
    bool has_reference = (finishing->job->uses & (USES_DPO | USES_ADAPTERS)) == USES_DPO;
    int64_t all_bytes = 0;

    finishing->layer_bytes = xcalloc((size_t)finishing->job->layers.value + 2, sizeof(int64_t));
    VEC_EACH (const struct tensor, weight, &finishing->schedule->tensors) {
        if (weight->category != CATEGORY_PARAMETERS || weight->dies < NEVER ||
            weight->phase == PHASE_FORWARD || (has_reference && (weight->roles & IS_FROZEN)))
            continue;
        finishing->head = weight->roles & IS_HEAD ? *weight : finishing->head;
        if (!(weight->roles & (IS_HEAD | IS_TABLE)) &&
            weight->layer < finishing->job->layers.value) {
            finishing->layer_bytes[weight->layer + 1] += weight->bytes;
            all_bytes += weight->bytes;
        }
        if (!(weight->roles & IS_FROZEN))
            VEC_PUSH(&finishing->learning, *weight);
    }
    finishing->has_outer_part = finishing->layer_bytes[0] > all_bytes / 100 * MOST_OUTER_PERCENT;
    tensors_sort_by_layer(&finishing->learning);
}

/* Takes the schedule back to `time`, but for the buffers that libraries make once. */
static void rewind_to(struct schedule *schedule, double time)
{
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->born > time && tensor->category != CATEGORY_WORKSPACE)
            tensor->bytes = 0;
        tensor->dies = tensor->dies > time ? NEVER : tensor->dies;
    }
    VEC_KEEP(const struct round, round, &schedule->rounds, round->backward_first <= time);
    VEC_KEEP(const struct call, call, &schedule->calls, call->first <= time);
    schedule_settle(schedule);
}

static int64_t bytes_made(const struct schedule *schedule, const struct call *call)
{
    int64_t bytes = 0;

    TENSORS_BETWEEN (tensor, schedule, call->first, call->last)
        bytes += is_of_pass(tensor) && !(tensor->roles & IS_SCRATCH) ? tensor->bytes : 0;
    return bytes;
}

static int64_t weights_of(const struct finishing *finishing, int64_t layer)
{
    return layer < finishing->job->layers.value ? finishing->layer_bytes[layer + 1] : 0;
}

/* The last call may be cut short, and so may not have freed the result of the call before. The
 * third last is thus the latest whole one. Copies of it replace all later calls, one copy for each
 * following layer whose weights are as large. */
static void add_layers(struct finishing *finishing)
{
    struct schedule *schedule = finishing->schedule;
    size_t index = (size_t)larger((int64_t)schedule->calls.count - 3, 0);
    struct call model = schedule->calls.items[index], call = model;
    double length = schedule->calls.items[index + 1].first - model.first;
    int64_t weight_bytes = weights_of(finishing, model.layer), next = model.layer + 1;

    while (weight_bytes && weights_of(finishing, next) == weight_bytes)
        next++;
    /* Equal weights may still work on smaller and smaller images. */
    if (next <= VEC_LAST(&schedule->calls)->layer ||
        (index + 2 < schedule->calls.count &&
         !is_slight(llabs(bytes_made(schedule, &model) -
                          bytes_made(schedule, &schedule->calls.items[index + 1])),
                    bytes_made(schedule, &model)))) {
        finishing->is_whole = false;
        return;
    }
    finishing->is_whole &= !weights_of(finishing, next);
    TENSORS_BETWEEN (tensor, schedule, model.first + length, NEVER)
        tensor->bytes = is_of_pass(tensor) ? 0 : tensor->bytes;
    for (schedule->calls.count = index + 1; call.layer + 1 < next;) {
        double shift = call.first + length - model.first;
        TENSORS_BETWEEN (tensor, schedule, model.first, model.first + length - INSTANT)
            if (is_of_pass(tensor))
                schedule_add(schedule, tensor, tensor->bytes, tensor->born + shift,
                             tensor->dies + shift);
        call.first += length;
        call.last += length;
        call.input = call.result;
        call.result += length;
        call.layer++;
        VEC_PUSH(&schedule->calls, call);
    }
    schedule_settle(schedule);
    finishing->now = fmax(finishing->now, call.first + length);
}

/* Each token that was looked up in the table gets a score for each word. 0 if there are no logits.
 */
static int64_t count_logits(const struct finishing *finishing)
{
    int64_t words = finishing->job->vocabulary.value, tokens = 0;

    VEC_EACH (const struct tensor, tensor, &finishing->schedule->tensors) {
        if (tensor->op == OP_EMBEDDING && tensor->phase == PHASE_FORWARD && finishing->head.columns)
            tokens = larger(tokens, tensor_elements(tensor) / finishing->head.columns);
    }
    return tokens && words <= MAX_SIZE_BYTES / 4 / tokens ? words * tokens : 0;
}

static struct tensor *add(struct finishing *finishing, struct tensor like, uint32_t roles,
                          int64_t elements, int width, double lifetime)
{
    like.roles = roles;
    like.width = (uint8_t)width;
    like.length_power = (roles & IS_BATCHED) != 0;
    finishing->now++;
    return schedule_add(finishing->schedule, &like, elements * width, finishing->now,
                        finishing->now + lifetime);
}

/* Puts the loss of a language model, forward and backward, in place of whatever the job had made of
 * it. Its log-softmax has 32 bits, unless a 16-bit model calls PyTorch's loss itself. */
static void add_loss(struct finishing *finishing, int64_t elements, struct round *round)
{
    struct schedule *schedule = finishing->schedule;
    const struct job *job = finishing->job;
    struct tensor like = tensor_like(schedule, CATEGORY_ACTIVATIONS, PHASE_FORWARD);
    int width = job->precision.value == PRECISION_32 ? 4 : 2;
    int wide = job->precision.value != PRECISION_16 || job_uses(job, USES_TRANSFORMERS) ? 4 : 2;
    int64_t weights = (int64_t)finishing->head.rows * finishing->head.columns;
    uint32_t logits = IS_LOGITS | IS_BATCHED;

    TENSORS_BETWEEN (tensor, schedule, VEC_LAST(&schedule->calls)->last, NEVER)
        tensor->bytes = tensor->roles & (IS_LOGITS | IS_HEAD) ? 0 : tensor->bytes;
    if (job_uses(job, USES_CHUNKED_LOSS | USES_FUSED_LOSS)) {
        elements = CHUNK_TOKENS * job->vocabulary.value;
        logits = IS_LOGITS;
    }
    if (finishing->head.width > width)
        add(finishing, like, IS_HEAD | IS_WEIGHT_CAST, weights, width, 8);
    like.op = OP_LINEAR;
    round->loss_first =
        add(finishing, like, logits | IS_OUTPUT, elements, width, 1.5 + (wide > width))->born;
    /* The wide copy is gone before the peak of training, but is part of an evaluation's. */
    like.op = OP_OTHER;
    if (wide > width)
        add(finishing, like, logits, elements, wide, 1.5);
    like.op = OP_LOSS;
    add(finishing, like, logits, elements, wide, 3.5);
    like = tensor_like(schedule, CATEGORY_TEMPORARIES, PHASE_BACKWARD);
    round->backward_first = ++finishing->now;
    add(finishing, like, logits, elements, wide, 1.5);
    add(finishing, like, logits, elements, wide, 1.5);
    if (!(finishing->head.roles & IS_FROZEN)) {
        like.category = CATEGORY_GRADIENTS;
        like.rows = finishing->head.rows, like.columns = finishing->head.columns;
        add(finishing, like, finishing->head.roles, weights, finishing->head.width, NEVER);
        like.category = CATEGORY_TEMPORARIES;
    }
    /* Each chunk widens the head's weight, or its gradient, and narrows it again. */
    if (logits == IS_LOGITS) {
        like.phase = PHASE_RECOMPUTE;
        add(finishing, like, IS_HEAD | IS_WEIGHT_SHAPED, weights, 4, 1.5);
        add(finishing, like, IS_HEAD | IS_WEIGHT_SHAPED, weights, 2, 0.5);
    }
    round->loss_last = finishing->now += 2;
    schedule->job.uses |= job_uses(job, USES_TRANSFORMERS) ? USES_CAUSAL_LOSS : 0;
}

static void finish_forward(struct finishing *finishing, struct round *round, bool has_ended)
{
    struct schedule *schedule = finishing->schedule;
    bool has_layers = schedule->calls.count > 1 && finishing->job->layers.known;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        has_ended |= tensor->op == OP_LOSS || (tensor->roles & IS_LOGITS);
    if (!has_ended && has_layers &&
        (weights_of(finishing, VEC_LAST(&schedule->calls)->layer + 1) ||
         schedule_from(schedule, VEC_LAST(&schedule->calls)->last + INSTANT) ==
             schedule_end(schedule)))
        add_layers(finishing);
    finishing->is_whole &= has_ended || (has_layers && !finishing->has_outer_part);
    if (has_layers && count_logits(finishing)) {
        add_loss(finishing, count_logits(finishing), round);
        return;
    }
    if (!has_ended)
        add(finishing, tensor_like(schedule, CATEGORY_ACTIVATIONS, PHASE_FORWARD), IS_BATCHED,
            schedule->cut.refused_bytes, 1, NEVER)
            ->width = 0;
    schedule_settle(schedule);
    round->backward_first = ++finishing->now;
}

/* Makes the gradients of the last weights in the list, down to the `kept` first. */
static void add_gradients(struct finishing *finishing, size_t kept, uint32_t lane)
{
    for (tensor_list *learning = &finishing->learning; learning->count > kept; learning->count--) {
        struct tensor like = *VEC_LAST(learning);
        bool is_made =
            (like.roles & IS_HEAD) && !isnan(VEC_LAST(&finishing->schedule->rounds)->loss_first);
        like.lane = lane;
        like.phase = PHASE_BACKWARD;
        like.category = is_made ? CATEGORY_TEMPORARIES : CATEGORY_GRADIENTS;
        /* A table that is also the head gets a second gradient, which is added to the first. */
        if (!is_made || (like.roles & IS_TABLE))
            add(finishing, like, is_made ? IS_WEIGHT_SHAPED : like.roles, like.bytes, 1,
                is_made ? 0.5 : NEVER)
                ->width = like.width;
    }
}

/* An operator's backward has its result's gradient, and makes its input's, before it frees what it
 * saved. All three are much alike in size. */
static void free_saved(struct finishing *finishing, struct tensor *saved)
{
    struct tensor like = *saved;

    like.category = CATEGORY_TEMPORARIES;
    like.phase = PHASE_BACKWARD;
    like.roles &= IS_BATCHED | IS_SCORES | IS_LOGITS;
    like.op = OP_OTHER;
    if (finishing->is_whole && !(saved->roles & (IS_WEIGHT_CAST | IS_FIXED_TYPE))) {
        schedule_add(finishing->schedule, &like, saved->bytes, finishing->now + 1,
                     finishing->now + 3);
        schedule_add(finishing->schedule, &like, saved->bytes, finishing->now + 2,
                     finishing->now + 4.5);
    }
    saved->dies = finishing->now + 4;
    finishing->now += 5;
}

/* A checkpointed layer runs again, and then holds about a third of all that it makes. */
static void begin_call(struct finishing *finishing, struct call *call, struct tensor like)
{
    call->backward_first = finishing->now + 1;
    like.phase = PHASE_RECOMPUTE;
    if (job_uses(finishing->job, USES_CHECKPOINTS))
        add(finishing, like, IS_BATCHED, bytes_made(finishing->schedule, call) / 3 / like.width,
            like.width, 0.5);
}

/* Frees the saved tensors, latest first, and makes the gradients as it goes. */
static void finish_backward(struct finishing *finishing, const struct round *round)
{
    struct schedule *schedule = finishing->schedule;
    struct tensor like = tensor_like(schedule, CATEGORY_TEMPORARIES, PHASE_BACKWARD);
    struct tensor *first = schedule_from(schedule, round->forward_first);
    struct tensor *end = schedule_from(schedule, round->backward_first);
    const tensor_list *learning = &finishing->learning;
    size_t calls_left = schedule->calls.count, weights = learning->count;
    bool is_by_layer = weights && VEC_LAST(learning)->layer != NO_LAYER, has_workspace = false;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        has_workspace |= tensor->category == CATEGORY_WORKSPACE &&
                         (tensor->phase == PHASE_BACKWARD || tensor->phase == PHASE_RECOMPUTE);
    VEC_EACH (struct call, call, &schedule->calls)
        call->backward_first = -1;
    for (struct tensor *tensor = end; tensor-- > first;) {
        struct call *call = calls_left ? &schedule->calls.items[calls_left - 1] : NULL;
        if (tensor->category == CATEGORY_WORKSPACE && !has_workspace) /* autograd's thread's own */
            schedule_add(schedule, tensor, tensor->bytes, round->backward_first, NEVER);
        if (call && tensor->born <= call->last && call->backward_first < 0)
            begin_call(finishing, call, like);
        if (is_of_pass(tensor) && tensor->dies == NEVER && tensor->bytes)
            free_saved(finishing, tensor);
        /* Where it is not known whose the weights are, their gradients come at an even pace. */
        if (!is_by_layer)
            add_gradients(finishing, weights * (size_t)(tensor - first) / (size_t)(end - first),
                          like.lane);
        if (!call || tensor->born > call->first)
            continue;
        size_t kept = learning->count;
        while (is_by_layer && kept && learning->items[kept - 1].layer >= call->layer)
            kept--;
        add_gradients(finishing, kept, like.lane);
        call->backward_last = ++finishing->now;
        calls_left--;
    }
    add_gradients(finishing, 0, like.lane);
    schedule_settle(schedule);
}

/* Adam makes two moments for each gradient, and unless it is fused a temporary too. A job that
 * never showed its optimizer is taken to use Adam, which under Trainer is fused. SGD allocates only
 * with momentum, so to be seen in the stacks at all it must have that. */
static void finish_update(struct finishing *finishing)
{
    struct schedule *schedule = finishing->schedule;
    struct job *job = &schedule->job;
    bool has_state = false;
    double now = finishing->now;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->phase == PHASE_OPTIMIZER && tensor->category != CATEGORY_WORKSPACE)
            tensor->bytes = 0;
        has_state |= tensor->category == CATEGORY_OPTIMIZER_STATE && tensor->bytes;
    }
    if (!job->optimizer.known && !job_uses(job, USES_SGD))
        job->uses |= job_uses(job, USES_TRAINER) ? USES_FUSED_UPDATE : 0;
    fact_infer(&job->optimizer,
               job_uses(job, USES_SGD) ? OPTIMIZER_ONE_MOMENT : OPTIMIZER_TWO_MOMENTS);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        struct tensor like = *tensor;
        like.phase = PHASE_OPTIMIZER;
        like.category = CATEGORY_OPTIMIZER_STATE;
        if (tensor->category == CATEGORY_GRADIENTS && tensor->dies == NEVER) {
            for (int moment = 0; !has_state && moment < job->optimizer.value; moment++)
                schedule_add(schedule, &like, tensor->bytes, now + 1, NEVER);
            like.category = CATEGORY_TEMPORARIES;
            if (job->optimizer.value == OPTIMIZER_TWO_MOMENTS && !job_uses(job, USES_FUSED_UPDATE))
                schedule_add(schedule, &like, tensor->bytes, now + 2, now + 3);
        }
        if (tensor->category == CATEGORY_GRADIENTS || tensor->category == CATEGORY_INPUTS)
            tensor->dies = fmin(tensor->dies, now + 4);
    }
    schedule_settle(schedule);
    if (!has_state && job_uses(job, USES_8BIT_STATE | USES_ADAFACTOR))
        apply_optimizer(schedule, job_uses(job, USES_ADAFACTOR) ? TO_ADAFACTOR : TO_ADAM_8BIT,
                        job_uses(job, USES_TRAINER) ? EFFECT_WIDE_TABLES | EFFECT_WIDE_UPDATE : 0);
    schedule_settle(schedule);
    finishing->now += 5;
}

bool first_step_finish(struct schedule *schedule, double *end)
{
    struct finishing finishing = {schedule, &schedule->job, .is_whole = true,
                                  .now = schedule->cut.time};
    struct round first = schedule->rounds.count
                             ? schedule->rounds.items[0]
                             : (struct round){schedule->cut.step_first, NEVER, NEVER, NAN, NAN, 1};
    bool is_in_pass = schedule->cut.phase == PHASE_FORWARD ||
                      schedule->cut.phase == PHASE_BACKWARD ||
                      schedule->cut.phase == PHASE_RECOMPUTE;
    bool is_in_first = schedule->cut.time <= first.backward_last;

    /* A backward pass that was cut short is made anew, and a later round is a copy of the first. */
    schedule->owes_parts = is_in_pass && (!is_in_first || schedule->job.parts.value > 1);
    rewind_to(schedule, fmin(schedule->cut.time, is_in_first  ? first.backward_first - 1
                                                 : is_in_pass ? first.backward_last
                                                              : NEVER));
    list_weights(&finishing);
    if (is_in_first) {
        bool has_ended = first.backward_first < NEVER;
        first.loss_first = NAN;
        finish_forward(&finishing, &first, has_ended);
        VEC_PUSH(&schedule->rounds, first);
        finish_backward(&finishing, &first);
        VEC_LAST(&schedule->rounds)->backward_last = ++finishing.now;
    }
    /* A trainer that partitions has buffers, and a share of the state, that nothing here tells. */
    finishing.is_whole &= !job_uses(&schedule->job, USES_PARTITIONS);
    finishing.now++;
    if (!job_uses(&schedule->job, USES_DEEPSPEED | USES_MEGATRON))
        finish_update(&finishing);
    *end = finishing.now;
    VEC_RELEASE(&finishing.learning);
    free(finishing.layer_bytes);
    return finishing.is_whole;
}
