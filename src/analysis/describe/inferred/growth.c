/* How each tensor grows with the batch and with the length of a sequence.
 *
 * A recorded shape tells by its sizes, unless one of them is both the length and a size of some
 * weight. Otherwise the bytes tell: a multiple of the length's square is a mask or attention's
 * scores, unless a product's output has as many elements. A job without sequences has a volume for
 * its length, with which all that is batched grows. */
#include "analysis/describe/inferred/roles.h"

/* Between a softmax and its cast, its dropout and that one's mask lie no other allocations. */
enum { MOST_COPIES = 3 };

struct growth {
    struct schedule *schedule;
    const struct trace *trace;
    struct map outputs;      /* the sizes of products' outputs */
    struct map weight_sides; /* the rows and columns of weights */
    struct map grown;        /* the recorded kinds that were found to grow with the length */
    int64_t rows, length;    /* of the batch in hand; 0 if not known */
    int64_t most_length;     /* which generation adds to */
    const struct tensor *input, *other_input; /* the latest, and the latest of another length */
};

static bool is_square(const struct shape *shape)
{
    return shape->rank >= 3 && shape->sizes[shape->rank - 1] == shape->sizes[shape->rank - 2];
}

/* `x.softmax()` has no frame. It saves its result and frees its input, and both have a size that no
 * product's output has. */
static bool is_bare_softmax(const struct growth *growth, const struct tensor *tensor)
{
    const struct tensor *input = tensor - 1;

    return tensor->op == OP_OTHER && !(tensor->recorded & HAS_WIDTH) &&
           tensor->category == CATEGORY_ACTIVATIONS && input->op == OP_OTHER &&
           input->category == CATEGORY_TEMPORARIES && input->bytes == tensor->bytes &&
           !(tensor->roles & IS_NORM_INPUT) &&
           !map_find(&growth->outputs, (uint64_t)tensor->bytes) &&
           !map_find(&growth->outputs, 2 * (uint64_t)tensor->bytes) &&
           !map_find(&growth->outputs, 3 * (uint64_t)tensor->bytes);
}

/* Notes the size of a softmax, and those of its cast, its dropout and that one's mask, which come
 * right beside it at a half or a quarter of its size. */
static void note_scores(const struct schedule *schedule, const struct tensor *softmax,
                        struct map *sizes)
{
    for (const struct tensor *near = softmax - 1;
         near <= softmax + MOST_COPIES && near < schedule_end(schedule); near++)
        if (near->bytes == softmax->bytes || 2 * near->bytes == softmax->bytes ||
            (4 * near->bytes == softmax->bytes && near->op == OP_DROPOUT))
            map_at(sizes, (uint64_t)near->bytes, 0);
}

/* A softmax is attention's if it is square or, without a shape, larger than what its layer hands
 * on, which a router's never is. */
static void find_softmaxes(const struct growth *growth, struct map *sizes)
{
    const struct trace *trace = growth->trace;

    VEC_EACH (const struct layer_call, call, &trace->modules.calls) {
        int64_t result_bytes =
            call->result < 0 ? INT64_MAX : trace->blocks.items[call->result].requested_bytes;
        TENSORS_BETWEEN (tensor, growth->schedule, call->first_event + 1, call->last_event) {
            if (tensor == growth->schedule->tensors.items)
                continue;
            if (is_bare_softmax(growth, tensor))
                tensor->op = OP_SOFTMAX, tensor->doubted |= IS_SCORES;
            if (tensor->op == OP_SOFTMAX && tensor_kind(trace, tensor)->shape.rank < 0 &&
                tensor->bytes > result_bytes)
                note_scores(growth->schedule, tensor, sizes);
        }
    }
    VEC_EACH (const struct tensor, tensor, &growth->schedule->tensors)
        if (tensor > growth->schedule->tensors.items && tensor->op == OP_SOFTMAX &&
            is_square(&tensor_kind(trace, tensor)->shape))
            note_scores(growth->schedule, tensor, sizes);
}

static void infer_scores(const struct growth *growth)
{
    const struct tensor *softmax = NULL; /* the latest */
    struct map sizes = {0};

    find_softmaxes(growth, &sizes);
    VEC_EACH (struct tensor, tensor, &growth->schedule->tensors) {
        if (!map_find(&sizes, (uint64_t)tensor->bytes) || !tensor_is_of_passes(tensor) ||
            tensor->op == OP_NORM ||
            (tensor->roles & (IS_OUTPUT | IS_LOGITS | IS_WEIGHT_CAST | IS_WEIGHT_SHAPED)))
            continue;
        const struct shape *shape = &tensor_kind(growth->trace, tensor)->shape;
        softmax = tensor->op == OP_SOFTMAX ? tensor : softmax;
        if (shape->rank >= 0)
            tensor_infer(tensor, is_square(shape) ? IS_SCORES : 0);
        else if ((softmax && tensor - softmax <= MOST_COPIES) ||
                 !map_find(&growth->outputs, (uint64_t)tensor->bytes))
            tensor_infer(tensor, IS_SCORES);
        else
            tensor->doubted |= HAS_LENGTH_POWER;
    }
    map_release(&sizes);
}

static bool has_length(const struct growth *growth, int64_t size, int64_t length)
{
    int64_t rows = larger(growth->rows, 1);

    return size == length - 1 || size == length || size == rows * (length - 1) ||
           (size % (rows * length) == 0 && size / (rows * length) <= SLIGHT_RATIO);
}

/* An encoder and a decoder each have a length, which counts while the input that has it lives. */
static bool is_length(const struct growth *growth, const struct tensor *tensor, int64_t size)
{
    const struct tensor *other = growth->other_input;

    return has_length(growth, size, growth->length) ||
           (size > growth->length && size <= growth->most_length) ||
           (other && other->dies > tensor->born &&
            has_length(growth, size, tensor_kind(growth->trace, other)->shape.sizes[1]));
}

/* False if the shape leaves it open. */
static bool power_by_shape(const struct growth *growth, struct tensor *tensor,
                           const struct tensor_kind *kind)
{
    int power = 0;

    for (int i = 0; i < kind->shape.rank; i++) {
        int64_t size = kind->shape.sizes[i];
        if (!is_length(growth, tensor, size))
            continue;
        if (map_find(&growth->weight_sides, (uint64_t)size) && size <= growth->most_length)
            return false;
        power += i < 2 || size <= growth->most_length ||
                 !map_find(&growth->weight_sides, (uint64_t)size);
    }
    /* Each expert's share of the tokens has no size in common with the batch. */
    for (size_t i = 0; !power && kind->shape.rank == 2 && i < COUNT_OF(kind->name.operands); i++)
        power = kind->shape.sizes[0] != growth->rows &&
                map_find(&growth->grown, (uint64_t)kind->name.operands[i]);
    if (kind->shape.rank < 1 || (!power && !kind->name.maker && kind->shape.rank <= 2))
        return false;
    /* A matrix with a row for each token of the batch is no square of the length. */
    if (kind->shape.rank == 2 && kind->shape.sizes[0] > growth->most_length)
        power = power > 0;
    tensor->length_power = (uint8_t)smaller(power, 2);
    tensor->recorded |= HAS_LENGTH_POWER;
    return true;
}

static void power_by_size(const struct growth *growth, struct tensor *tensor)
{
    int64_t bytes = tensor->bytes, length = growth->length;
    bool has_images = job_uses(&growth->schedule->job, USES_CONVOLUTION); /* beside sequences */
    bool is_multiple = length > 1 && (bytes % length == 0 || bytes % (length - 1) == 0);

    tensor->length_power = is_multiple || !has_images;
    tensor->doubted |= has_images ? HAS_LENGTH_POWER : 0;
    if ((tensor->roles & IS_SCORES) ||
        (length > SLIGHT_RATIO && bytes % (length * length) == 0 &&
         !(tensor->roles & (IS_LOGITS | IS_REDUCTION)) && !is_like_output(&growth->outputs, bytes)))
        tensor->length_power = 2;
}

/* Positions and their masks are the same for each sample. Instance norm folds the batch into the
 * channels instead. */
static bool lacks_batch(const struct growth *growth, const struct shape *shape)
{
    return growth->rows > 1 && ((shape->rank > 2 && shape->sizes[0] == 1 &&
                                 (growth->length || shape->sizes[1] % growth->rows)) ||
                                (shape->rank == 2 && shape->sizes[0] == growth->length &&
                                 shape->sizes[1] == growth->length));
}

static void infer_growth(struct growth *growth, struct tensor *tensor)
{
    const struct tensor_kind *kind = tensor_kind(growth->trace, tensor);
    bool is_chunk = (tensor->roles & IS_LOGITS) && !(tensor->roles & IS_EVALUATED) &&
                    job_uses(&growth->schedule->job, USES_CHUNKED_LOSS);

    if (is_chunk || (tensor->roles & (IS_WEIGHT_SHAPED | IS_WEIGHT_CAST)) ||
        !(tensor_is_of_passes(tensor) || tensor->category == CATEGORY_INPUTS ||
          tensor->category == CATEGORY_KV_CACHE))
        return;
    if (tensor->category == CATEGORY_INPUTS && growth->length && kind->shape.rank == 2 &&
        kind->width == sizeof(int64_t) && kind->shape.sizes[1] > 0 &&
        !job_uses(&growth->schedule->job, USES_GENERATE)) {
        if (kind->shape.sizes[1] != growth->length)
            growth->other_input = growth->input;
        growth->input = tensor;
        growth->most_length = growth->length = kind->shape.sizes[1];
    }
    tensor_infer(tensor, lacks_batch(growth, &kind->shape) ? 0 : IS_BATCHED);
    /* cuDNN chooses its algorithm, and with it its workspace, anew for each size. */
    if ((tensor->roles & IS_SCRATCH) && !(tensor->roles & IS_REDUCTION) &&
        job_uses(&growth->schedule->job, USES_CONVOLUTION))
        tensor->doubted |= IS_BATCHED;
    if (!growth->length)
        tensor->length_power = tensor->roles & IS_SCORES ? 2 : (tensor->roles & IS_BATCHED) != 0;
    else if (!power_by_shape(growth, tensor, kind))
        power_by_size(growth, tensor);
    if (tensor->length_power && kind->known == KNOWN_RECORDED)
        map_at(&growth->grown, growth->trace->blocks.items[tensor->block].name, 0);
}

/* An evaluation's batch is to the training's as their largest outputs are. */
static void infer_eval_batch(struct schedule *schedule)
{
    int64_t most[2] = {0, 0};

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        int64_t *bytes = &most[(tensor->roles & IS_EVALUATED) != 0];
        *bytes = tensor->roles & IS_OUTPUT ? larger(*bytes, tensor->bytes) : *bytes;
    }
    if (most[0] && most[1] && schedule->job.batch.known)
        fact_infer(&schedule->job.eval_batch,
                   larger(schedule->job.batch.value * most[1] / most[0], 1));
}

void roles_infer_growth(struct schedule *schedule, const struct trace *trace)
{
    const struct job *job = &schedule->job;
    struct growth growth = {schedule, trace, .rows = job->rows.value, .length = job->length.value};

    growth.most_length =
        growth.length +
        (job_uses(job, USES_GENERATE) ? (int64_t)trace->description.passes.count : 0);
    growth.outputs = schedule_sizes(schedule, IS_OUTPUT);
    VEC_EACH (const struct tensor, weight, &schedule->tensors)
        if (weight->rows) {
            map_at(&growth.weight_sides, (uint64_t)weight->rows, 0);
            map_at(&growth.weight_sides, (uint64_t)weight->columns, 0);
        }
    infer_scores(&growth);
    infer_eval_batch(schedule);
    VEC_EACH (struct tensor, tensor, &schedule->tensors)
        infer_growth(&growth, tensor);
    map_release(&growth.outputs);
    map_release(&growth.weight_sides);
    map_release(&growth.grown);
}
