/* The roles that a forward pass shows. Size alone misleads, as a weight and an activation can be
 * equally large, so each rule also asks which operator made a tensor, and in what order. */
#include "analysis/describe/inferred/roles.h"

/* A norm's input was made by one of the last few operators, and a written-out norm has no more. */
enum { NEARBY_TENSORS = 32 };

/* The end of what one call of an operator made. Its workspace comes last. */
static struct tensor *end_of_call(const struct schedule *schedule, struct tensor *first)
{
    struct tensor *end = first + 1;

    while (end < schedule_end(schedule) && end->stack == first->stack &&
           !(end - 1 > first && end[-1].op == OP_CONVOLUTION && (end[-1].roles & IS_SCRATCH)))
        end++;
    return end;
}

/* Autocast casts the weight before the input, and the bias is slight beside both. Returns whether a
 * weight was cast. */
static bool mark_product(struct tensor *first, struct tensor *end, const struct map *casts)
{
    struct tensor *output = end - 1;
    int64_t cast_bytes = 0;

    while (output > first && (!tensor_is_of_forward(output) || (output->roles & IS_SCRATCH)))
        output--;
    tensor_infer(output, IS_OUTPUT);
    for (struct tensor *tensor = first; tensor < output; tensor++) {
        bool is_unlike =
            is_slight(cast_bytes, tensor->bytes) || is_slight(tensor->bytes, cast_bytes);
        if (!tensor_is_of_forward(tensor))
            continue;
        if (tensor->recorded & IS_WEIGHT_CAST
                ? tensor->roles & IS_WEIGHT_CAST
                : is_unlike && map_find(casts, (uint64_t)tensor->bytes)) {
            tensor_infer(tensor, IS_WEIGHT_CAST);
            cast_bytes = larger(cast_bytes, tensor->bytes);
        } else {
            tensor_infer(tensor, IS_INPUT_CAST);
        }
    }
    return cast_bytes > 0;
}

/* Marks the statistics beside the call's result, and returns that. */
static struct tensor *mark_statistics(struct tensor *first, const struct tensor *end)
{
    struct tensor *result = first;

    for (struct tensor *tensor = first; tensor < end; tensor++)
        result = tensor_is_of_forward(tensor) && !is_slight(tensor->bytes, result->bytes) ? tensor
                                                                                          : result;
    for (struct tensor *tensor = first; tensor < end; tensor++)
        tensor_infer(tensor, is_slight(tensor->bytes, result->bytes) ? IS_FIXED_TYPE : 0);
    return result;
}

/* The latest tensor of that size that is still live, from `before` back. A norm's own contiguous
 * copy of its input is not what it saves. */
static struct tensor *norm_input(const struct schedule *schedule, struct tensor *before,
                                 int64_t bytes)
{
    for (struct tensor *tensor = before;
         tensor > schedule->tensors.items && before - tensor < NEARBY_TENSORS;)
        if ((--tensor)->bytes == bytes && tensor->dies > before->born &&
            tensor_is_of_forward(tensor) &&
            !(tensor->op == OP_NORM && tensor->stack == before->stack &&
              tensor->category == CATEGORY_TEMPORARIES))
            return tensor;
    return NULL;
}

/* An RMS norm in Python begins with x.pow(2).mean(-1): squares that are freed for their means. */
static bool is_squares(const struct schedule *schedule, const struct tensor *tensor)
{
    return tensor + 2 < schedule_end(schedule) && tensor->op == OP_OTHER &&
           tensor[1].stack == tensor->stack && tensor[1].bytes > (int64_t)sizeof(double) &&
           is_slight(tensor[1].bytes, tensor->bytes) && tensor->bytes % tensor[1].bytes == 0 &&
           tensor->dies > tensor[1].born && tensor->dies < tensor[2].born;
}

/* Equal for tensors that one module made, when called from one place. */
static uint32_t callers_of(const struct trace *trace, const struct tensor *tensor)
{
    return block_origin(trace, &trace->blocks.items[tensor->block])->module_callers;
}

/* Marks the tensors of a norm that is written out in Python, and returns its result. */
static struct tensor *mark_written_norm(const struct schedule *schedule, struct tensor *squares,
                                        const struct trace *trace)
{
    struct tensor *end = squares + 1, *input = norm_input(schedule, squares, squares->bytes);

    while (end < schedule_end(schedule) && end - squares < NEARBY_TENSORS && end->op == OP_OTHER &&
           callers_of(trace, end) == callers_of(trace, squares))
        end++;
    struct tensor *result = mark_statistics(squares, end);
    for (struct tensor *tensor = squares; tensor < end; tensor++) {
        tensor->op = OP_NORM;
        if (tensor > squares && tensor < result && !(tensor->roles & IS_FIXED_TYPE))
            tensor_infer(tensor, IS_NORMALISED);
    }
    tensor_infer(squares, IS_UPCAST);
    tensor_infer(result, IS_NORM_RESULT);
    if (input)
        tensor_infer(input, IS_NORM_INPUT | IS_UPCAST);
    /* A 16-bit input is widened first, and that copy is the norm's own. */
    if (input && input->op == OP_OTHER && callers_of(trace, input) == callers_of(trace, squares))
        input->op = OP_NORM;
    return result;
}

struct evidence {
    size_t products, casting_products;
    bool has_narrow_norms; /* a norm written out in Python takes and gives 16 bits */
    bool is_narrow;        /* something shows 16-bit activations */
};

static void mark_call(struct schedule *schedule, struct tensor *first, struct tensor *end,
                      const struct map *casts, struct evidence *evidence)
{
    struct tensor *last = end - 1, *result;

    switch ((enum operator_kind)first->op) {
    case OP_LINEAR:
    case OP_CONVOLUTION:
        evidence->products++;
        evidence->casting_products += mark_product(first, end, casts);
        break;
    case OP_NORM:
        result = mark_statistics(first, end);
        tensor_infer(result, IS_NORM_RESULT);
        if ((result = norm_input(schedule, result, result->bytes)))
            tensor_infer(result, IS_NORM_INPUT);
        break;
    case OP_BATCH_NORM:
    case OP_ATTENTION:
        mark_statistics(first, end);
        break;
    case OP_DROPOUT: /* the mask has a byte for each element of the result */
        if (last > first && last[-1].bytes < last->bytes) {
            tensor_infer(last - 1, IS_FIXED_TYPE);
            evidence->is_narrow |= last->bytes == 2 * last[-1].bytes;
        }
        break;
    case OP_MAX_POOL: /* the indices have eight */
        if (last > first && last->bytes > last[-1].bytes) {
            tensor_infer(last, IS_FIXED_TYPE);
            evidence->is_narrow |= last->bytes == 4 * last[-1].bytes;
        }
        break;
    case OP_LOSS: /* a loss of two bytes, or one that needs logits of twice the size */
        evidence->is_narrow |= last->bytes == 2;
        for (result = first - 1; result > schedule->tensors.items &&
                                 first - result < NEARBY_TENSORS && !(result->roles & IS_OUTPUT);)
            result--;
        evidence->is_narrow |= (result->roles & IS_OUTPUT) && first->bytes == 2 * result->bytes &&
                               !(schedule->job.uses & USES_REPLICAS);
        break;
    default:
        break;
    }
}

static void infer_precision(struct schedule *schedule, const struct evidence *evidence)
{
    const struct tensor *largest = NULL;
    /* A few products may have a block of half a weight's size by chance. Some cast their weights if
     * a 16-bit model has 32-bit adapters or a 32-bit reference, and nearly all under autocast. */
    bool casts = 4 * evidence->casting_products > evidence->products;
    bool all_cast = 4 * evidence->casting_products > 3 * evidence->products;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors)
        if (tensor->category == CATEGORY_PARAMETERS && tensor->width &&
            (!largest || tensor_elements(tensor) > tensor_elements(largest)))
            largest = tensor;
    if (largest)
        schedule->job.precision = (struct fact){largest->width == 2 ? PRECISION_16
                                                : casts             ? PRECISION_AUTOCAST
                                                                    : PRECISION_32,
                                                KNOWN_RECORDED};
    else if (all_cast ||
             (casts && !job_uses(&schedule->job, USES_DPO) && !evidence->has_narrow_norms))
        fact_infer(&schedule->job.precision, PRECISION_AUTOCAST);
    fact_infer(&schedule->job.precision,
               evidence->is_narrow || evidence->has_narrow_norms ? PRECISION_16 : PRECISION_32);
    if (!casts)
        VEC_EACH (struct tensor, tensor, &schedule->tensors)
            tensor->roles &= tensor->recorded | ~(uint32_t)(IS_WEIGHT_CAST | IS_INPUT_CAST);
}

/* Under autocast the weights keep 32 bits, and so do norms and softmax. So does whatever is twice
 * the size of something that a product has in 16, unless it is itself such a size. */
static void infer_widths(struct schedule *schedule)
{
    enum precision precision = (enum precision)schedule->job.precision.value;
    struct map narrow = schedule_sizes(schedule, IS_OUTPUT | IS_INPUT_CAST);

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        bool is_wide = precision == PRECISION_32 || (tensor->roles & IS_UPCAST);
        if ((tensor->recorded & HAS_WIDTH) || (tensor->roles & IS_FIXED_TYPE))
            continue;
        if (precision == PRECISION_AUTOCAST && !is_wide) {
            bool is_twice =
                map_find(&narrow, (uint64_t)tensor->bytes / 2) &&
                !(tensor->roles & (IS_OUTPUT | IS_INPUT_CAST | IS_WEIGHT_CAST | IS_SCRATCH));
            bool is_both = is_twice && map_find(&narrow, (uint64_t)tensor->bytes);
            is_wide = !tensor_is_of_passes(tensor) || tensor->op == OP_NORM ||
                      tensor->op == OP_SOFTMAX || (tensor->roles & IS_NORM_INPUT) ||
                      (is_twice && !is_both);
            tensor->doubted |= is_both && !is_wide ? HAS_WIDTH : 0;
        }
        tensor->width = is_wide ? 4 : 2;
    }
    map_release(&narrow);
}

/* Ids and class labels have eight bytes each. A model of Transformers numbers the positions of one
 * sequence just after it has looked the ids up. */
static void infer_batch(struct schedule *schedule)
{
    struct job *job = &schedule->job;
    int64_t least_bytes = NO_VALUE, loss_bytes = 0;
    const struct tensor *embedded = NULL;

    VEC_EACH (const struct tensor, tensor, &schedule->tensors) {
        if (tensor->category == CATEGORY_INPUTS && !embedded)
            least_bytes = smaller(least_bytes, tensor->bytes);
        if (tensor->op == OP_EMBEDDING && !embedded && known(least_bytes))
            embedded = tensor;
        loss_bytes = tensor->op == OP_LOSS ? larger(loss_bytes, tensor->bytes) : loss_bytes;
    }
    if (embedded) {
        const struct tensor *positions = embedded;
        while (positions + 1 < schedule_end(schedule) && positions->bytes == embedded->bytes)
            positions++; /* past the scaled embeddings */
        if (job_uses(job, USES_TRANSFORMERS) && positions->op == OP_OTHER && positions->bytes > 8 &&
            least_bytes % positions->bytes == 0) {
            fact_infer(&job->rows, least_bytes / positions->bytes);
            fact_infer(&job->length, positions->bytes / 8);
        }
    } else if (known(least_bytes) && least_bytes % 8 == 0 && is_slight(least_bytes, loss_bytes)) {
        fact_infer(&job->rows, least_bytes / 8); /* labels for each pixel would not be slight */
    }
    /* DPO runs each sample twice: with the chosen answer and with the rejected one. */
    if (!job->batch.known && job->rows.known)
        job->batch = (struct fact){larger(job->rows.value / (1 + job_uses(job, USES_DPO)), 1),
                                   job->rows.known};
}

void roles_infer_forward(struct schedule *schedule, const struct trace *trace)
{
    bool takes_ids = (schedule->job.uses & (USES_EMBEDDING | USES_CONVOLUTION)) == USES_EMBEDDING;
    struct evidence evidence = {0};
    const struct map *casts = &trace->description.casts;

    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        /* A thread's first product makes its workspace while it still holds its scratch space. */
        const struct tensor *next = tensor + 1;
        while (next < schedule_end(schedule) && next->category == CATEGORY_WORKSPACE)
            next++;
        if (next < schedule_end(schedule) && tensor->dies <= next->born)
            tensor_infer(tensor, IS_SCRATCH);
        if (tensor->category == CATEGORY_INPUTS && takes_ids)
            tensor_infer(tensor, IS_FIXED_TYPE);
    }
    for (struct tensor *tensor = schedule->tensors.items, *end; tensor < schedule_end(schedule);
         tensor = end) {
        end = tensor + 1;
        if (!tensor_is_of_forward(tensor) || tensor == schedule->tensors.items)
            continue;
        if (is_squares(schedule, tensor)) {
            end = mark_written_norm(schedule, tensor, trace) + 1;
            evidence.has_narrow_norms |= 2 * end[-1].bytes == tensor->bytes;
        } else if (tensor->op != OP_OTHER) {
            mark_call(schedule, tensor, end = end_of_call(schedule, tensor), casts, &evidence);
        }
    }
    infer_precision(schedule, &evidence);
    infer_widths(schedule);
    infer_batch(schedule);
}
