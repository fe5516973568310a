/* A job that died had not reached its peak. This adds what it would have asked for next.
 *
 * A later step is like the one before it. In a first step, the weights tell how many layers are
 * still to come and how large the gradients and the optimizer's state will be, and the tensors that
 * are live are those that backward will free. */
#include "analysis/predict/plan/stages.h"

/* Weights of a layer's size outside the layers: a pooler, or a transform before the head. */
enum { MOST_STRAY_MATRICES = 2 };

static bool is_matrix(const struct tensor *tensor)
{
    return tensor->category == CATEGORY_PARAMETERS && tensor->bytes >= MATRIX_BYTES;
}

static bool is_of_pass(const struct tensor *tensor)
{
    return tensor->category == CATEGORY_ACTIVATIONS || tensor->category == CATEGORY_TEMPORARIES ||
           tensor->category == CATEGORY_KV_CACHE;
}

/* Whether the matrices can be dealt to that many equal layers of `products` products each, leaving
 * only the strays, two tables and a head. */
static bool can_deal(const struct map *sizes, int64_t layers, int64_t products)
{
    int64_t each = 0, strays = 0, others = 0;

    for (size_t i = 0; i < sizes->slot_count; i++) {
        int64_t count = sizes->slots[i].value;
        if (!sizes->slots[i].used || sizes->slots[i].key < (uint64_t)MATRIX_BYTES)
            continue;
        each += count / layers;
        *(count >= layers ? &strays : &others) += count % layers;
    }
    return each >= products && strays <= MOST_STRAY_MATRICES && others <= MOST_STRAY_MATRICES + 3;
}

/* Gives each weight its layer, and returns how many there are; 0 unless they are all alike. */
static int64_t deal_weights(struct schedule *schedule, const struct call *model)
{
    struct map sizes = {0}, dealt = {0};
    int64_t products = 0, layers = 0;

    weight_sizes(schedule, &sizes);
    TENSORS_BETWEEN (tensor, schedule, model->first, model->last)
        products += (tensor->roles & IS_OUTPUT) != 0;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        layers += is_matrix(tensor);
    while (layers >= (int64_t)schedule->calls.count && !can_deal(&sizes, layers, products))
        layers--;
    layers = products && layers >= (int64_t)schedule->calls.count ? layers : 0;
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        if (!layers || weight->category != CATEGORY_PARAMETERS)
            continue;
        int64_t each = *map_find(&sizes, (uint64_t)weight->bytes) / layers;
        int64_t place = (*map_at(&dealt, (uint64_t)weight->bytes, 0))++;
        weight->layer = each && place / each < layers ? (int32_t)(place / each) : NO_LAYER;
    }
    map_release(&sizes);
    map_release(&dealt);
    return layers;
}

/* Replaces the calls after `model` with copies of it. Returns when the last ends. */
static double add_layers(struct schedule *schedule, size_t model_index, int64_t layers)
{
    struct call model = schedule->calls.items[model_index], call = model;
    double length = schedule->calls.items[model_index + 1].first - model.first;

    TENSORS_BETWEEN (tensor, schedule, model.first + length, NEVER)
        tensor->bytes = is_of_pass(tensor) ? 0 : tensor->bytes;
    for (schedule->calls.count = model_index + 1; (int64_t)schedule->calls.count < layers;) {
        double shift = call.first + length - model.first;
        TENSORS_BETWEEN (tensor, schedule, model.first, model.first + length - INSTANT)
            if (is_of_pass(tensor))
                schedule_add(schedule, tensor, tensor->bytes, tensor->born + shift,
                             tensor->dies + shift);
        call = (struct call){model.first + shift,  model.last + shift, -1,         -1, call.result,
                             model.result + shift, call.layer + 1,     model.round};
        VEC_PUSH(&schedule->calls, call);
    }
    schedule->facts.layer_count = layers;
    schedule_settle(schedule);
    return call.first + length;
}

/* The elements of a language model's logits; 0 if it is none. Its table has a row for each word and
 * its first activation one for each id. Its head is that table again, another like it, or one with
 * a bias for each word; a classifier ends in some other matrix. */
static int64_t count_logits(const struct schedule *schedule)
{
    const struct tensor *table = NULL, *embedded = NULL, *last_matrix = NULL;
    int64_t ids = NO_VALUE;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        if (is_matrix(tensor) && tensor->layer == NO_LAYER)
            table = !table || tensor->bytes > table->bytes ? tensor : table;
        last_matrix = is_matrix(tensor) ? tensor : last_matrix;
        if (tensor->category == CATEGORY_INPUTS && !embedded)
            ids = larger(ids, tensor->bytes / 8);
        if (tensor->op == OP_EMBEDDING && !embedded)
            embedded = tensor;
    }
    if (!table || !embedded || ids < 1 || embedded->bytes % ids)
        return 0;
    int64_t words = table->bytes / (embedded->bytes / ids);
    bool is_language_model = last_matrix->layer != NO_LAYER || last_matrix->bytes == table->bytes;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        is_language_model |= tensor->category == CATEGORY_PARAMETERS &&
                             tensor->bytes == words * weight_width(&schedule->facts);
    return is_language_model && words <= MAX_SIZE_BYTES / 4 / ids ? words * ids : 0;
}

/* Puts the logits and their log-softmax in place of whatever the job had made of them. */
static double add_loss(struct schedule *schedule, struct tensor like, double after_layers,
                       double now)
{
    const struct job_facts *facts = &schedule->facts;
    int64_t elements = count_logits(schedule);
    int64_t logits_bytes = elements * (facts->precision == PRECISION_32 ? 4 : 2);
    bool is_upcast = facts->precision != PRECISION_16 || (facts->uses & USES_TRANSFORMERS);

    TENSORS_BETWEEN (tensor, schedule, after_layers, NEVER)
        if (elements && is_of_pass(tensor) && 4 * tensor->bytes >= 3 * logits_bytes)
            tensor->bytes = 0;
    like.op = OP_LINEAR;
    schedule_add(schedule, &like, logits_bytes, now + 1, now + 3)->roles = IS_OUTPUT;
    like.op = OP_LOSS;
    schedule_add(schedule, &like, is_upcast ? 4 * elements : logits_bytes, now + 2, NEVER);
    schedule->facts.uses |= elements && (facts->uses & USES_TRANSFORMERS) ? USES_CAUSAL_LOSS : 0;
    return now + 4;
}

static const struct call *model_call(const struct schedule *schedule)
{
    /* The last call may be cut short, and with it the life of the result of the one before. */
    return schedule->calls.count < 2
               ? NULL
               : &schedule->calls.items[larger((int64_t)schedule->calls.count - 3, 0)];
}

/* Returns when the pass ends. */
static double finish_forward(struct schedule *schedule, const struct cut *cut, int64_t layers,
                             const struct tensor *like)
{
    double now = cut->time, after_layers = layers ? VEC_LAST(&schedule->calls)->last : now;
    bool is_past_layers = schedule_from(schedule, after_layers + INSTANT) < schedule_end(schedule);
    bool has_loss = false;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        has_loss |= tensor->op == OP_LOSS;
    if (layers && (!is_past_layers || (int64_t)schedule->calls.count < layers)) {
        after_layers =
            add_layers(schedule, (size_t)(model_call(schedule) - schedule->calls.items), layers);
        now = fmax(now, after_layers);
    }
    if (layers && count_logits(schedule)) {
        now = add_loss(schedule, *like, after_layers, now);
    } else if (!layers || is_past_layers) {
        schedule_add(schedule, like, cut->refused_bytes, now, NEVER);
        if (!layers && !has_loss)
            schedule->facts.completion = COMPLETION_LOWER_BOUND;
    }
    schedule_settle(schedule);
    return now + 1;
}

struct backward {
    struct schedule *schedule;
    struct tensor like;
    VEC(struct tensor *) waiting; /* the weights that have no gradient yet, in order */
    double now;
};

/* Those of a job with adapters are not known, and small. */
static void list_waiting(struct backward *backward)
{
    struct schedule *schedule = backward->schedule;
    struct map missing = {0};

    weight_sizes(schedule, &missing);
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_GRADIENTS && tensor->dies == NEVER)
            --*map_at(&missing, (uint64_t)tensor->bytes, 0);
    VEC_EACH (struct tensor, weight, &schedule->tensors)
        if (weight->category == CATEGORY_PARAMETERS && weight->dies == NEVER &&
            !(schedule->facts.uses & USES_ADAPTERS) && !schedule->facts.has_frozen_weights &&
            (*map_at(&missing, (uint64_t)weight->bytes, 0))-- > 0)
            VEC_PUSH(&backward->waiting, weight);
    map_release(&missing);
}

static void add_gradient(struct backward *backward, size_t index)
{
    struct tensor **weight = &backward->waiting.items[index];

    if (*weight)
        schedule_add(backward->schedule, &backward->like, (*weight)->bytes, ++backward->now, NEVER)
            ->category = CATEGORY_GRADIENTS;
    *weight = NULL;
}

/* An operator's backward has its result's gradient, and makes its input's, before it frees what it
 * saved. All three are much alike in size. */
static void free_saved(struct backward *backward, struct tensor *saved)
{
    double now = backward->now;

    if (backward->schedule->facts.completion != COMPLETION_LOWER_BOUND &&
        !(saved->roles & (IS_WEIGHT_CAST | IS_FIXED_TYPE))) {
        schedule_add(backward->schedule, &backward->like, saved->bytes, now + 1, now + 3);
        schedule_add(backward->schedule, &backward->like, saved->bytes, now + 2, now + 4.5);
    }
    saved->dies = now + 4;
    backward->now += 5;
}

/* The head's gradient is the first: that of the largest weight outside the layers. */
static void add_head_gradient(struct backward *backward)
{
    struct tensor **waiting = backward->waiting.items, **head = NULL;

    VEC_EACH (struct tensor *, weight, &backward->waiting)
        if (*weight && (*weight)->layer == NO_LAYER &&
            (!head || (*weight)->bytes >= (*head)->bytes))
            head = weight;
    if (head)
        add_gradient(backward, (size_t)(head - waiting));
}

static void finish_call(struct backward *backward, struct call *call, double first)
{
    for (size_t i = backward->waiting.count; i-- > 0;)
        if (backward->waiting.items[i] && backward->waiting.items[i]->layer == call->layer)
            add_gradient(backward, i);
    if (call->backward_first < 0)
        call->backward_first = first;
    call->backward_last = backward->now++;
}

/* Frees the saved tensors, latest first, and makes the gradients as it goes. */
static double finish_backward(struct schedule *schedule, const struct tensor *like, double now,
                              bool has_layers)
{
    struct backward backward = {schedule, *like, .now = now};
    const struct round *round = VEC_LAST(&schedule->rounds);
    struct tensor *first = schedule_from(schedule, round->forward_first);
    struct tensor *end = schedule_from(schedule, round->backward_first);
    size_t calls_left = schedule->calls.count;
    double window_first = NAN;

    backward.like.category = CATEGORY_TEMPORARIES;
    backward.like.phase = PHASE_BACKWARD;
    list_waiting(&backward);
    for (struct tensor *tensor = end; tensor < schedule_end(schedule); tensor++)
        tensor->dies = is_of_pass(tensor) ? fmin(tensor->dies, now + 2) : tensor->dies;
    for (struct tensor *tensor = end; tensor-- > first;) {
        struct call *call = calls_left ? &schedule->calls.items[calls_left - 1] : NULL;
        /* Where it is not known whose the weights are, their gradients come at an even pace. */
        size_t due = backward.waiting.count * (size_t)(tensor - first) / (size_t)(end - first);
        if (tensor->category == CATEGORY_WORKSPACE && now <= round->backward_first)
            schedule_add(schedule, tensor, tensor->bytes, now, NEVER); /* autograd's thread's */
        if (is_of_pass(tensor) && tensor->dies == NEVER) {
            if (call && tensor->born <= call->last && isnan(window_first))
                window_first = backward.now + 1;
            free_saved(&backward, tensor);
            if (tensor->op == OP_LOSS && has_layers && tensor->bytes >= MATRIX_BYTES)
                add_head_gradient(&backward);
        }
        for (; !has_layers && backward.waiting.count && due < backward.waiting.count &&
               backward.waiting.items[due];
             due++)
            add_gradient(&backward, due);
        if (call && tensor->born <= call->first) {
            if (!isnan(window_first))
                finish_call(&backward, call, window_first);
            window_first = NAN;
            calls_left--;
        }
    }
    for (size_t i = backward.waiting.count; i-- > 0;)
        add_gradient(&backward, i);
    VEC_RELEASE(&backward.waiting);
    schedule_settle(schedule);
    return VEC_LAST(&schedule->rounds)->backward_last = backward.now + 1;
}

/* Adam makes two moments for each weight that has a gradient, and then a temporary for each. SGD
 * allocates only with momentum, so to be seen in the stacks at all it must have that. */
static double finish_update(struct schedule *schedule, struct tensor like, double now)
{
    struct job_facts *facts = &schedule->facts;
    bool is_adam = !(facts->uses & USES_SGD), has_state = false;
    double end = now + 2;

    like.phase = PHASE_OPTIMIZER;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->phase == PHASE_OPTIMIZER && tensor->category != CATEGORY_WORKSPACE)
            tensor->bytes = 0;
        has_state |= tensor->category == CATEGORY_OPTIMIZER_STATE && tensor->bytes;
    }
    facts->optimizer_is_assumed = !(facts->uses & (USES_ADAM | USES_SGD)) && !has_state;
    facts->uses |= facts->optimizer_is_assumed ? USES_ADAM : 0;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_GRADIENTS && tensor->dies == NEVER) {
            like.category = CATEGORY_OPTIMIZER_STATE;
            for (int moment = 0; !has_state && moment <= is_adam; moment++)
                schedule_add(schedule, &like, tensor->bytes, now, NEVER);
            like.category = CATEGORY_TEMPORARIES;
            schedule_add(schedule, &like, is_adam ? tensor->bytes : 0, now + 1, end);
        }
        if (tensor->category == CATEGORY_GRADIENTS || tensor->category == CATEGORY_INPUTS)
            tensor->dies = fmin(tensor->dies, end + 1);
    }
    schedule_settle(schedule);
    return end + 1;
}

double first_step_finish(struct schedule *schedule, const struct cut *cut)
{
    struct tensor like = {.lane = schedule->tensors.count
                                      ? VEC_LAST(&schedule->tensors)->lane
                                      : schedule_lane(schedule, (struct lane){0}),
                          .layer = NO_LAYER,
                          .category = CATEGORY_ACTIVATIONS,
                          .phase = PHASE_FORWARD};
    bool is_in_forward = cut->phase == PHASE_FORWARD || !schedule->rounds.count;
    bool is_in_backward = cut->phase == PHASE_BACKWARD || cut->phase == PHASE_RECOMPUTE;
    double now = cut->time + 1;

    /* Only the last of several rounds, as under accumulation, is still open. */
    size_t open = 0;
    VEC_EACH (const struct call, call, &schedule->calls)
        open += call->round + !is_in_forward >= schedule->rounds.count;
    bool is_only_round = open == schedule->calls.count;
    int64_t layers = is_only_round && model_call(schedule) && (is_in_forward || is_in_backward)
                         ? deal_weights(schedule, model_call(schedule))
                         : 0;

    schedule->facts.completion = COMPLETION_FIRST_STEP;
    if (is_in_forward) {
        double first = schedule->rounds.count ? VEC_LAST(&schedule->rounds)->backward_last + 1
                                              : cut->step_first;
        now = finish_forward(schedule, cut, layers, &like);
        VEC_PUSH(&schedule->rounds, (struct round){first, now, now, 1});
    }
    if (is_in_forward || is_in_backward)
        now = finish_backward(schedule, &like, now, layers > 0) + 1;
    if (schedule->facts.uses & (USES_PARTITIONS | USES_ADAPTERS) ||
        schedule->facts.has_frozen_weights)
        schedule->facts.completion = COMPLETION_LOWER_BOUND;
    /* A trainer that partitions the state has a share of it that nothing here tells. */
    return schedule->facts.uses & USES_PARTITIONS ? now : finish_update(schedule, like, now);
}

/* How much larger the step that was cut short is than the one before, as far as both go. */
static double growth_of(const struct schedule *schedule, double first, double next_first)
{
    const struct tensor *before = schedule_from(schedule, first);
    double before_bytes = 0, cut_bytes = 0;

    TENSORS_BETWEEN (tensor, schedule, next_first, NEVER) {
        /* The very last may be a cast, made for a product that then failed. */
        if (tensor->phase != PHASE_FORWARD || !(tensor->roles & IS_OUTPUT) ||
            tensor + 1 == schedule_end(schedule))
            continue;
        while (before->born < next_first && !(before->roles & IS_OUTPUT))
            before++;
        if (before->born >= next_first)
            break;
        before_bytes += (double)before++->bytes;
        cut_bytes += (double)tensor->bytes;
    }
    return before_bytes > 0 ? cut_bytes / before_bytes : 1;
}

void step_repeat(struct schedule *schedule, double first, double next_first)
{
    double shift = next_first - first, growth = growth_of(schedule, first, next_first);

    while (schedule->rounds.count && VEC_LAST(&schedule->rounds)->forward_first >= next_first)
        schedule->rounds.count--;
    while (schedule->calls.count && VEC_LAST(&schedule->calls)->first >= next_first)
        schedule->calls.count--;
    size_t rounds = schedule->rounds.count, calls = schedule->calls.count, repeated = 0;
    double backward_first = NEVER;
    for (size_t i = 0; i < rounds; i++) {
        struct round round = schedule->rounds.items[i];
        if (round.forward_first < first)
            continue;
        repeated++;
        backward_first = fmin(backward_first, round.backward_first + shift);
        VEC_PUSH(&schedule->rounds,
                 (struct round){round.forward_first + shift, round.backward_first + shift,
                                round.backward_last + shift, round.step + 1});
    }
    for (size_t i = 0; i < calls; i++) {
        struct call call = schedule->calls.items[i];
        if (call.first >= first)
            VEC_PUSH(&schedule->calls,
                     (struct call){call.first + shift, call.last + shift,
                                   call.backward_first + shift, call.backward_last + shift,
                                   call.input + shift, call.result + shift, call.layer,
                                   call.round + (uint32_t)repeated});
    }
    TENSORS_BETWEEN (tensor, schedule, first, NEVER) {
        bool is_made_once =
            tensor->dies == NEVER &&
            (tensor->category == CATEGORY_PARAMETERS ||
             tensor->category == CATEGORY_OPTIMIZER_STATE ||
             tensor->category == CATEGORY_COMMUNICATION || tensor->category == CATEGORY_WORKSPACE);
        if (is_made_once)
            continue;
        if (tensor->born >= next_first) {
            tensor->bytes = 0;
            continue;
        }
        tensor_scale_batch(schedule_add(schedule, tensor, tensor->bytes, tensor->born + shift,
                                        tensor->dies + shift),
                           growth);
        /* The job may have been about to call zero_grad(). */
        if (tensor->category == CATEGORY_GRADIENTS)
            tensor->dies = fmin(tensor->dies, backward_first - INSTANT);
    }
    schedule_settle(schedule);
}
