/* What each weight is for, and the optimizer. Without names the evidence is in sizes: a layer's
 * matrices come once for each layer, and a weight that learns has a gradient of its size. */
#include "analysis/describe/inferred/roles.h"

/* Weights of a layer's size outside the layers: a pooler, or a transform before the head. */
enum { MOST_STRAY_MATRICES = 2 };
/* Outside the layers there may also be two tables and a head. */
enum { MOST_OUTER_MATRICES = MOST_STRAY_MATRICES + 3 };

static bool is_weight(const struct tensor *tensor)
{
    return tensor->category == CATEGORY_PARAMETERS && tensor->phase != PHASE_FORWARD &&
           tensor->phase != PHASE_BACKWARD;
}

static bool is_matrix(const struct tensor *tensor)
{
    return is_weight(tensor) && tensor->bytes >= MATRIX_BYTES;
}

/* Whether the matrices can be dealt to that many equal layers of `products` products each. */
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
    return each >= products && strays <= MOST_STRAY_MATRICES && others <= MOST_OUTER_MATRICES;
}

/* A bare snapshot of a job that died in its first pass shows only the layers that ran, and no
 * gradients by which to place the weights. The weights' sizes tell how many layers there are. */
static void deal_weights(struct schedule *schedule, const struct map *sizes)
{
    const struct call *call = schedule->calls.items;
    struct map dealt = {0};
    int64_t products = 0, layers = 0;

    TENSORS_BETWEEN (tensor, schedule, call->first, call->last)
        products += (tensor->roles & IS_OUTPUT) != 0;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        layers += is_matrix(tensor);
    while (layers >= (int64_t)schedule->calls.count && !can_deal(sizes, layers, products))
        layers--;
    if (!products || layers < (int64_t)schedule->calls.count)
        return;
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        if (!is_weight(weight))
            continue;
        int64_t each = *map_find(sizes, (uint64_t)weight->bytes) / layers;
        int64_t place = (*map_at(&dealt, (uint64_t)weight->bytes, 0))++;
        weight->layer = each && place / each < layers ? (int32_t)(place / each) : NO_LAYER;
    }
    fact_infer(&schedule->job.layers, layers);
    map_release(&dealt);
}

/* A model's width is the size of its commonest vector, and of two such, the longer. */
static void infer_width(struct schedule *schedule, const struct map *sizes)
{
    int64_t most = 0, width = 0;

    VEC_EACH (const struct tensor, weight, &schedule->tensors) {
        if (!is_weight(weight) || is_matrix(weight) || !weight->width || weight->rows)
            continue;
        int64_t count = *map_find(sizes, (uint64_t)weight->bytes);
        if (count > most || (count == most && tensor_elements(weight) > width))
            most = count, width = tensor_elements(weight);
    }
    if (width)
        fact_infer(&schedule->job.width, width);
}

/* The model's width if that divides the matrix, else the size of some common vector that does, as a
 * model of two parts has two widths. Failing that, the matrix is taken to be square. */
static int64_t side_of(const struct schedule *schedule, const struct map *sizes,
                       const struct tensor *weight)
{
    int64_t elements = tensor_elements(weight), side = schedule->job.width.value;

    for (size_t i = 0; (!side || elements % side) && i < sizes->slot_count; i++)
        if (sizes->slots[i].used && sizes->slots[i].value > MOST_OUTER_MATRICES &&
            sizes->slots[i].key < (uint64_t)MATRIX_BYTES && sizes->slots[i].key > KIB)
            side = (int64_t)sizes->slots[i].key / larger(weight->width, 1);
    return side && elements % side == 0 ? side : (int64_t)sqrt((double)elements);
}

/* A matrix in a layer, or one of many of its size, is taken to be of a linear layer if the layers
 * have any. Of the other matrices, the first of the largest is the table of an embedding. */
static void infer_matrices(struct schedule *schedule, const struct trace *trace,
                           const struct map *sizes)
{
    bool has_linear = job_uses(&schedule->job, USES_QUANTIZING);
    struct map sides = {0};
    struct tensor *table = NULL;

    VEC_EACH (const struct layer_call, call, &trace->modules.calls)
        TENSORS_BETWEEN (tensor, schedule, call->first_event,
                         has_linear ? -NEVER : call->last_event)
            has_linear |= tensor->op == OP_LINEAR;
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        if (!is_matrix(weight) || weight->rows)
            continue;
        int64_t *side = map_at(&sides, (uint64_t)weight->bytes, 0);
        /* The gradient of a table that two stacks of layers share comes between their layers. */
        if (*map_find(sizes, (uint64_t)weight->bytes) >
            (weight->layer == NO_LAYER ? MOST_OUTER_MATRICES : 1))
            tensor_infer(weight, has_linear ? IS_LINEAR : 0);
        else if (!table || weight->bytes > table->bytes * (1 + job_uses(&schedule->job, USES_DPO)))
            table = weight;
        *side = *side ? *side : side_of(schedule, sizes, weight);
        weight->columns = (int32_t)*side;
        weight->rows = (int32_t)smaller(tensor_elements(weight) / *side, INT32_MAX);
    }
    if (table && job_uses(&schedule->job, USES_EMBEDDING) && !trace->modules.are_recorded)
        tensor_infer(table, IS_TABLE);
    map_release(&sides);
}

/* The head is the last matrix outside the layers that has a row for each row of the largest table.
 * Without one, a language model's head is that table itself. */
static void infer_head(struct schedule *schedule)
{
    struct job *job = &schedule->job;
    struct tensor *table = NULL, *head = NULL, *last = NULL;

    VEC_EACH (struct tensor, weight, &schedule->tensors)
        if (is_weight(weight) && (weight->roles & IS_TABLE) &&
            (!table || tensor_elements(weight) > tensor_elements(table)))
            table = weight;
    if (!table)
        return;
    bool has_bias = false;
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        if (!is_weight(weight))
            continue;
        last = weight->rows && weight->dies >= table->dies ? weight : last;
        has_bias |= !weight->rows && tensor_elements(weight) == table->rows;
        if (weight != table && weight->layer == NO_LAYER && weight->rows == table->rows &&
            !(weight->roles & IS_TABLE)) {
            head = weight;
            head->roles = (head->roles & ~(uint32_t)IS_LINEAR) | IS_HEAD;
        }
    }
    /* A classifier ends in some other matrix outside the layers. */
    if (!head && !has_bias && last && last->layer == NO_LAYER && !job->has_tied_head.value &&
        !job_uses(job, USES_CAUSAL_LOSS | USES_ADAPTERS | USES_SFT | USES_DPO))
        return;
    fact_infer(&job->vocabulary, table->rows);
    fact_infer(&job->has_tied_head, !head);
    table->roles |= head ? 0 : IS_HEAD;
}

/* With names, a weight that may learn does not if its model is never trained: a reference model.
 * Without, the gradients of a whole step tell how many weights of each size learn. Before those,
 * adapters are the weights that are slight beside the layers' matrices, and DPO trains the first of
 * its two models. */
static void infer_frozen(struct schedule *schedule, const struct trace *trace,
                         const struct round *whole)
{
    const struct modules *modules = &trace->modules;
    const struct call *call = schedule->calls.items;
    const struct tensor *made = call ? schedule_born_at(schedule, call->first) : NULL;
    struct map learning = {0};
    int64_t matrix_bytes = 0, count = 0, seen = 0;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        if (whole && tensor->category == CATEGORY_GRADIENTS &&
            tensor->dies > whole->backward_last && tensor->born <= whole->backward_last)
            ++*map_at(&learning, (uint64_t)tensor->bytes, 0);
        count += is_weight(tensor);
        if (is_weight(tensor) && (tensor->roles & IS_LINEAR))
            matrix_bytes = larger(matrix_bytes, tensor->bytes);
    }
    bool has_gradients = learning.count && !job_uses(&schedule->job, USES_PARTITIONS);
    VEC_EACH (struct tensor, weight, &schedule->tensors) {
        if (!is_weight(weight) || weight->dies < schedule->cut.time)
            continue;
        uint32_t model = modules_model_of(modules, modules->of_block[weight->block]);
        int64_t *left = map_at(&learning, (uint64_t)weight->bytes, 0);
        bool is_frozen;
        if (modules->are_recorded)
            is_frozen = job_uses(&schedule->job, USES_DPO) && made &&
                        model != modules_model_of(modules, modules->of_block[made->block]);
        else if (has_gradients)
            is_frozen = (*left)-- <= 0;
        else if (job_uses(&schedule->job, USES_ADAPTERS))
            is_frozen = !is_slight(weight->bytes, matrix_bytes);
        else
            is_frozen = job_uses(&schedule->job, USES_DPO) && 2 * seen++ >= count;
        tensor_infer(weight, is_frozen ? IS_FROZEN : 0);
    }
    map_release(&learning);
}

/* A gradient or a state is of a weight with as many elements. */
static void lend_roles(struct schedule *schedule)
{
    struct map weights = {0};

    VEC_EACH (const struct tensor, weight, &schedule->tensors)
        if (is_weight(weight) && weight->rows && !(weight->roles & IS_FROZEN))
            map_at(&weights, (uint64_t)tensor_elements(weight), weight - schedule->tensors.items);
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        if (tensor->category != CATEGORY_GRADIENTS && !tensor_is_of_update(tensor) &&
            tensor->category != CATEGORY_OPTIMIZER_STATE)
            continue;
        const int64_t *found = map_find(&weights, (uint64_t)tensor_elements(tensor));
        if (!found && tensor->width == 2) /* the state of a 16-bit weight may have 32 bits */
            found = map_find(&weights, (uint64_t)tensor->bytes / 4);
        const struct tensor *weight = found ? &schedule->tensors.items[*found] : NULL;
        if (!weight)
            continue;
        tensor_infer(tensor, weight->roles & (IS_TABLE | IS_LINEAR));
        if (tensor->rows && tensor->rows == schedule->job.vocabulary.value)
            tensor->roles &= ~(uint32_t)IS_LINEAR;
        if (!tensor->rows)
            tensor->rows = weight->rows, tensor->columns = weight->columns;
    }
    /* By size alone, the head's state looks like that of the table, which comes first. */
    int64_t tables = 0;
    VEC_EACH (struct tensor, state, &schedule->tensors)
        if (state->category == CATEGORY_OPTIMIZER_STATE && (state->roles & IS_TABLE) &&
            !(state->recorded & IS_TABLE) && tables++ >= 2)
            state->roles &= ~(uint32_t)IS_TABLE;
    map_release(&weights);
}

/* Where Adam has three tensors of each size, the first is a master copy. */
static void infer_masters(struct schedule *schedule, int64_t state_bytes, int64_t gradient_bytes)
{
    int64_t largest_bytes = 0, count = 0;
    struct map seen = {0};

    VEC_EACH (const struct tensor, state, &schedule->tensors) {
        if (state->category != CATEGORY_OPTIMIZER_STATE || state->bytes < largest_bytes)
            continue;
        count = state->bytes > largest_bytes ? 1 : count + 1;
        largest_bytes = state->bytes;
    }
    if (count % 3 || is_slight(llabs(state_bytes - 2 * gradient_bytes), 2 * gradient_bytes))
        return;
    count_sizes(schedule, CATEGORY_OPTIMIZER_STATE, 0, &seen);
    /* Counting down by three marks the first third, and leaves the count at 0. */
    VEC_EACH (struct tensor, state, &schedule->tensors) {
        int64_t *left = map_find(&seen, (uint64_t)state->bytes);
        if (state->category != CATEGORY_OPTIMIZER_STATE)
            continue;
        state->width = state->recorded & HAS_WIDTH ? state->width : 4;
        tensor_infer(state, *left > 0 ? IS_MASTER : 0);
        *left -= 3;
    }
    map_release(&seen);
}

static void infer_optimizer(struct schedule *schedule, const struct round *whole)
{
    struct job *job = &schedule->job;
    /* An optimizer may replace its state in each step, so only what one pass sees of it counts. */
    double when = VEC_LAST(&schedule->rounds) == whole ? schedule->cut.time
                                                       : VEC_LAST(&schedule->rounds)->backward_last;
    int64_t state_bytes = schedule_bytes(schedule, when, CATEGORY_OPTIMIZER_STATE, 0);
    int64_t gradient_bytes = schedule_bytes(schedule, whole->backward_last, CATEGORY_GRADIENTS, 0);
    int64_t update_bytes = 0;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        update_bytes += tensor_is_of_update(tensor) ? tensor->bytes : 0;
    job->uses |= is_slight(update_bytes, state_bytes) ? USES_FUSED_UPDATE : 0;
    /* An optimizer that is not known by name is judged by which its state is nearer to. */
    if (!state_bytes || (!job_uses(job, USES_ADAM) && is_slight(state_bytes, gradient_bytes)))
        fact_infer(&job->optimizer, OPTIMIZER_STATELESS);
    else if (job_uses(job, USES_ADAM | USES_8BIT_STATE) ||
             (!job_uses(job, USES_SGD) && 2 * state_bytes > 3 * gradient_bytes))
        fact_infer(&job->optimizer, OPTIMIZER_TWO_MOMENTS);
    else
        fact_infer(&job->optimizer, OPTIMIZER_ONE_MOMENT);
    if (job->optimizer.value == OPTIMIZER_TWO_MOMENTS)
        infer_masters(schedule, state_bytes, gradient_bytes);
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
    /* The last round of the first step leaves every gradient, unless the recording ends before. */
    const struct round *whole = schedule->rounds.items;
    bool is_first_cut = schedule->cut.is_in_step && isnan(schedule->cut.before_first);
    struct map sizes = {0};

    while (whole && whole < VEC_LAST(&schedule->rounds) && whole[1].step == whole->step)
        whole++;
    whole = is_first_cut ? NULL : whole;
    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        *map_at(&sizes, (uint64_t)tensor->bytes, 0) += is_weight(tensor);
    if (is_first_cut && !trace->modules.are_recorded && schedule->calls.count > 1)
        deal_weights(schedule, &sizes);
    else if (trace->modules.layer_count && (!is_first_cut || trace->modules.are_recorded))
        fact_infer(&schedule->job.layers, trace->modules.layer_count);
    infer_width(schedule, &sizes);
    infer_matrices(schedule, trace, &sizes);
    infer_head(schedule);
    infer_frozen(schedule, trace, whole);
    lend_roles(schedule);
    if (whole) {
        infer_optimizer(schedule, whole);
        infer_shards(schedule, whole);
    }
    map_release(&sizes);
}
