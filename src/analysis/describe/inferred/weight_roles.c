/* What each weight is for, and the optimizer. Without names the evidence is in sizes: a layer's
 * matrices come once for each layer, and a weight that learns has a gradient of its size. */
#include "analysis/describe/inferred/roles.h"

/* Weights of a layer's size outside the layers: a pooler, or a transform before the head. */
enum { MOST_STRAY_MATRICES = 2 };
/* Outside the layers there may also be two tables and a head. */
enum { MOST_OUTER_MATRICES = MOST_STRAY_MATRICES + 3 };

struct model {
    const struct modules *modules;
    struct schedule *schedule;
    struct job *job;
    VEC(struct tensor *) weights; /* the parameters, without the copies that a pass gathers */
    VEC(struct tensor *) states;  /* of the optimizer */
    struct size_set sizes;        /* of the weights */
    const struct round *whole;    /* one that leaves every gradient; else NULL */
};

/* Whether the matrices can be dealt to that many equal layers of `products` products each. */
static bool can_deal(const struct model *model, int64_t layers, int64_t products)
{
    int64_t each = 0, strays = 0, others = 0;

    VEC_EACH (const struct size_count, size, &model->sizes.sizes)
        if (size->bytes >= MATRIX_BYTES) {
            each += size->count / layers;
            *(size->count >= layers ? &strays : &others) += size->count % layers;
        }
    return each >= products && strays <= MOST_STRAY_MATRICES && others <= MOST_OUTER_MATRICES;
}

/* A bare snapshot of a job that died in its first pass shows only the layers that ran, and no
 * gradients by which to place the weights. The weights' sizes tell how many layers there are. */
static void deal_weights(const struct model *model)
{
    const struct call *call = model->schedule->calls.items;
    int64_t products = count_products(model->schedule, call->first, call->last);
    int64_t layers = (int64_t)model->weights.count, ran = (int64_t)model->schedule->calls.count;
    struct map dealt = {0};

    while (layers >= ran && !can_deal(model, layers, products))
        layers--;
    if (!products || layers < ran)
        return;
    VEC_EACH_POINTER (struct tensor, weight, &model->weights) {
        int64_t each = size_set_count(&model->sizes, weight->bytes) / layers;
        int64_t place = (*map_at(&dealt, (uint64_t)weight->bytes, 0))++;
        weight->layer = each && place / each < layers ? (int32_t)(place / each) : NO_LAYER;
    }
    fact_infer(&model->job->layers, layers);
    map_release(&dealt);
}

/* A model's width is the size of its commonest vector, and of two such, the longer. */
static void infer_width(const struct model *model)
{
    int64_t most = 0, width = 0;

    VEC_EACH_POINTER (struct tensor, weight, &model->weights) {
        int64_t count = size_set_count(&model->sizes, weight->bytes);
        if (weight->bytes < MATRIX_BYTES && weight->width && !weight->rows &&
            (count > most || (count == most && tensor_elements(weight) > width)))
            most = count, width = tensor_elements(weight);
    }
    if (width)
        fact_infer(&model->job->width, width);
}

/* The model's width if that divides the matrix, else the commonest vector that does, as a model of
 * two parts has two widths. Failing that, the matrix is taken to be square. */
static int64_t side_of(const struct model *model, const struct tensor *weight)
{
    int64_t elements = tensor_elements(weight), width = model->job->width.value;
    int64_t most = MOST_OUTER_MATRICES, found = (int64_t)sqrt((double)elements);

    if (width && elements % width == 0)
        return width;
    VEC_EACH (const struct size_count, size, &model->sizes.sizes) {
        int64_t side = size->bytes / larger(weight->width, 1);
        if (size->count > most && size->bytes < MATRIX_BYTES && size->bytes > KIB &&
            elements % side == 0)
            most = size->count, found = side;
    }
    return found;
}

static bool has_linear_layers(const struct model *model)
{
    VEC_EACH (const struct layer_call, call, &model->modules->calls)
        TENSORS_BETWEEN (tensor, model->schedule, call->first_event, call->last_event)
            if (tensor->op == OP_LINEAR)
                return true;
    return job_uses(model->job, USES_QUANTIZING);
}

/* A matrix in a layer, or one of many of its size, is taken to be of a linear layer if the layers
 * have any. Of the other matrices, the first of the largest is the table of an embedding. */
static void infer_matrices(const struct model *model)
{
    bool has_linear = has_linear_layers(model);
    struct tensor *table = NULL;

    VEC_EACH_POINTER (struct tensor, weight, &model->weights) {
        if (weight->bytes < MATRIX_BYTES || weight->rows)
            continue;
        /* The gradient of a table that two stacks of layers share comes between their layers. */
        if (size_set_count(&model->sizes, weight->bytes) >
            (weight->layer == NO_LAYER ? MOST_OUTER_MATRICES : 1))
            tensor_infer(weight, has_linear ? IS_LINEAR : 0);
        else if (!table || weight->bytes > table->bytes * (1 + job_uses(model->job, USES_DPO)))
            table = weight;
        weight->columns = (int32_t)side_of(model, weight);
        weight->rows = (int32_t)smaller(tensor_elements(weight) / weight->columns, INT32_MAX);
    }
    if (table && job_uses(model->job, USES_EMBEDDING) && !model->modules->are_recorded)
        tensor_infer(table, IS_TABLE);
}

/* The head is the last matrix outside the layers that has a row for each row of the largest table.
 * Without one, a language model's head is that table itself. */
static void infer_head(const struct model *model)
{
    struct job *job = model->job;
    struct tensor *table = NULL, *last = NULL;
    bool has_head = false, has_bias = false;

    VEC_EACH_POINTER (struct tensor, weight, &model->weights)
        if ((weight->roles & IS_TABLE) &&
            (!table || tensor_elements(weight) > tensor_elements(table)))
            table = weight;
    if (!table)
        return;
    VEC_EACH_POINTER (struct tensor, weight, &model->weights) {
        last = weight->rows && weight->dies >= table->dies ? weight : last;
        has_bias |= !weight->rows && tensor_elements(weight) == table->rows;
        if (weight->layer == NO_LAYER && weight->rows == table->rows &&
            !(weight->roles & IS_TABLE)) {
            has_head = true;
            weight->roles = (weight->roles & ~(uint32_t)IS_LINEAR) | IS_HEAD;
        }
    }
    /* A classifier ends in some other matrix outside the layers. */
    if (!has_head && !has_bias && last && last->layer == NO_LAYER && !job->has_tied_head.value &&
        !job_uses(job, USES_CAUSAL_LOSS | USES_ADAPTERS | USES_SFT | USES_DPO))
        return;
    fact_infer(&job->vocabulary, table->rows);
    fact_infer(&job->has_tied_head, !has_head);
    table->roles |= has_head ? 0 : IS_HEAD;
}

/* Names say which weights need no gradient, but not that DPO never trains its reference model.
 * Without names, the gradients of a whole step tell how many weights of each size learn. Without
 * those, adapters are slight beside the matrices, and DPO trains the first of two models. */
static void infer_frozen(const struct model *model)
{
    const struct modules *modules = model->modules;
    const struct schedule *schedule = model->schedule;
    const struct call *call = schedule->calls.items;
    const struct tensor *made = call ? schedule_born_at(schedule, call->first) : NULL;
    double end = model->whole ? model->whole->backward_last : -NEVER;
    struct map learning = {0};
    int64_t matrix_bytes = 0;
    size_t seen = 0;

    TENSORS_BETWEEN (tensor, schedule, -NEVER, end)
        if (tensor->category == CATEGORY_GRADIENTS && tensor->dies > end)
            ++*map_at(&learning, (uint64_t)tensor->bytes, 0);
    VEC_EACH_POINTER (struct tensor, weight, &model->weights)
        matrix_bytes = larger(matrix_bytes, weight->roles & IS_LINEAR ? weight->bytes : 0);
    VEC_EACH_POINTER (struct tensor, weight, &model->weights) {
        bool is_frozen;
        if (weight->dies < schedule->cut.time)
            continue;
        if (modules->are_recorded)
            is_frozen = job_uses(model->job, USES_DPO) && made &&
                        modules_model_of(modules, modules->of_block[weight->block]) !=
                            modules_model_of(modules, modules->of_block[made->block]);
        else if (learning.count && !job_uses(model->job, USES_PARTITIONS))
            is_frozen = (*map_at(&learning, (uint64_t)weight->bytes, 0))-- <= 0;
        else if (job_uses(model->job, USES_ADAPTERS))
            is_frozen = !is_slight(weight->bytes, matrix_bytes);
        else
            is_frozen = job_uses(model->job, USES_DPO) && 2 * seen++ >= model->weights.count;
        tensor_infer(weight, is_frozen ? IS_FROZEN : 0);
    }
    map_release(&learning);
}

/* A gradient or a state is of a weight with as many elements. */
static void lend_roles(const struct model *model)
{
    struct tensor *tensors = model->schedule->tensors.items;
    struct map matrices = {0}; /* by elements: the index of the first that learns */
    int64_t table_states = 0;

    VEC_EACH_POINTER (struct tensor, weight, &model->weights)
        if (weight->rows && !(weight->roles & IS_FROZEN))
            map_at(&matrices, (uint64_t)tensor_elements(weight), weight - tensors);
    VEC_EACH (struct tensor, tensor, &model->schedule->tensors) {
        if (tensor->category != CATEGORY_GRADIENTS && !tensor_is_of_update(tensor) &&
            tensor->category != CATEGORY_OPTIMIZER_STATE)
            continue;
        const int64_t *found = map_find(&matrices, (uint64_t)tensor_elements(tensor));
        if (!found && tensor->width == 2) /* the state of a 16-bit weight may have 32 bits */
            found = map_find(&matrices, (uint64_t)tensor->bytes / 4);
        if (!found)
            continue;
        tensor_infer(tensor, tensors[*found].roles & (IS_TABLE | IS_LINEAR));
        if (tensor->rows && tensor->rows == model->job->vocabulary.value)
            tensor->roles &= ~(uint32_t)IS_LINEAR;
        if (!tensor->rows)
            tensor->rows = tensors[*found].rows, tensor->columns = tensors[*found].columns;
    }
    /* By size alone, the head's state looks like the table's two moments, which come first. */
    VEC_EACH_POINTER (struct tensor, state, &model->states)
        if ((state->roles & ~state->recorded & IS_TABLE) && table_states++ >= 2)
            state->roles &= ~(uint32_t)IS_TABLE;
    map_release(&matrices);
}

/* Where Adam has three tensors for each weight, the first third of each size are master copies. */
static void infer_masters(const struct model *model)
{
    int64_t largest_bytes = 0;
    struct size_set left = {0};

    VEC_EACH_POINTER (struct tensor, state, &model->states) {
        size_set_add(&left, state->bytes, 1);
        largest_bytes = larger(largest_bytes, state->bytes);
    }
    if (size_set_count(&left, largest_bytes) % 3 == 0)
        VEC_EACH_POINTER (struct tensor, state, &model->states) {
            state->width = state->recorded & HAS_WIDTH ? state->width : 4;
            tensor_infer(state, size_set_count(&left, state->bytes) > 0 ? IS_MASTER : 0);
            size_set_add(&left, state->bytes, -3);
        }
    size_set_release(&left);
}

static void infer_optimizer(const struct model *model)
{
    const struct schedule *schedule = model->schedule;
    const struct round *whole = model->whole, *last = VEC_LAST(&schedule->rounds);
    struct job *job = model->job;
    /* An optimizer may replace its state in each step, so only what one pass sees of it counts. */
    double when = last == whole ? schedule->cut.time : last->backward_last;
    int64_t state_bytes = schedule_bytes(schedule, when, CATEGORY_OPTIMIZER_STATE, 0);
    int64_t gradient_bytes = schedule_bytes(schedule, whole->backward_last, CATEGORY_GRADIENTS, 0);
    int64_t update_bytes = 0;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        update_bytes += tensor_is_of_update(tensor) ? tensor->bytes : 0;
    job->uses |= is_slight(update_bytes, state_bytes) ? USES_FUSED_UPDATE : 0;
    /* An optimizer that is not known by name is judged by its state's size beside the gradients. */
    if (!state_bytes || (!job_uses(job, USES_ADAM) && is_slight(state_bytes, gradient_bytes)))
        fact_infer(&job->optimizer, OPTIMIZER_STATELESS);
    else if (job_uses(job, USES_ADAM | USES_8BIT_STATE) ||
             (!job_uses(job, USES_SGD) && 2 * state_bytes > 3 * gradient_bytes))
        fact_infer(&job->optimizer, OPTIMIZER_TWO_MOMENTS);
    else
        fact_infer(&job->optimizer, OPTIMIZER_ONE_MOMENT);
    if (job->optimizer.value == OPTIMIZER_TWO_MOMENTS &&
        !is_slight(llabs(state_bytes - 2 * gradient_bytes), 2 * gradient_bytes))
        infer_masters(model);
}

/* Under FSDP a unit's gradients are reduced in one buffer, just before the rank's share of it is
 * made. ZeRO has the weights whole, and a share of 12 bytes of Adam's state for each. */
static void infer_shards(struct schedule *schedule, const struct round *whole)
{
    struct job *job = &schedule->job;
    int64_t weight_bytes = schedule_bytes(schedule, whole->forward_first, CATEGORY_PARAMETERS, 0);
    int64_t state_bytes = schedule_bytes(schedule, schedule->cut.time, CATEGORY_OPTIMIZER_STATE, 0);
    int64_t buffer_bytes = 0;

    if (job_uses(job, USES_DEEPSPEED) && !job_uses(job, USES_SHARDING) && state_bytes &&
        job->precision.value == PRECISION_16 && job->optimizer.value == OPTIMIZER_TWO_MOMENTS)
        fact_infer(&job->shards, llround(6 * (double)weight_bytes / (double)state_bytes));
    TENSORS_BETWEEN (tensor, schedule, job_uses(job, USES_FSDP) ? whole->backward_first : NEVER,
                     whole->backward_last) {
        if (tensor->category == CATEGORY_COMMUNICATION && tensor->bytes >= MATRIX_BYTES)
            buffer_bytes = tensor->bytes;
        if (tensor->category == CATEGORY_GRADIENTS && tensor->dies > whole->backward_last + 1 &&
            buffer_bytes > tensor->bytes && buffer_bytes % tensor->bytes == 0)
            fact_infer(&job->shards, buffer_bytes / tensor->bytes);
    }
}

void roles_infer_weights(struct schedule *schedule, const struct trace *trace)
{
    const struct modules *modules = &trace->modules;
    struct model model = {modules, schedule, .job = &schedule->job};
    bool is_first_cut = schedule->cut.is_in_step && isnan(schedule->cut.before_first);

    /* The last round of the first step leaves every gradient, unless the recording ends before. */
    VEC_EACH (const struct round, round, &schedule->rounds)
        if (!is_first_cut && round->step == schedule->rounds.items->step)
            model.whole = round;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_OPTIMIZER_STATE)
            VEC_PUSH(&model.states, tensor);
        if (tensor->category == CATEGORY_PARAMETERS && tensor->phase != PHASE_FORWARD &&
            tensor->phase != PHASE_BACKWARD) {
            VEC_PUSH(&model.weights, tensor);
            size_set_add(&model.sizes, tensor->bytes, 1);
        }
    }
    if (is_first_cut && !modules->are_recorded && schedule->calls.count > 1)
        deal_weights(&model);
    else if (modules->layer_count && (!is_first_cut || modules->are_recorded))
        fact_infer(&schedule->job.layers, modules->layer_count);
    infer_width(&model);
    infer_matrices(&model);
    infer_head(&model);
    infer_frozen(&model);
    lend_roles(&model);
    if (model.whole) {
        infer_optimizer(&model);
        infer_shards(schedule, model.whole);
    }
    if (modules->caveat == LAYERS_COMPILED)
        calls_infer_compiled(schedule, &model.sizes);
    VEC_RELEASE(&model.weights);
    VEC_RELEASE(&model.states);
    size_set_release(&model.sizes);
}
