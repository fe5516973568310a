/* Attention written out as softmax(q @ k) @ v makes matrices of tokens by tokens in each layer, and
 * keeps them for backward. A fused kernel makes none.
 *
 * The evidence is the result of a softmax in a repeated layer: square by its recorded shape, or
 * else by its stack and by being larger than what the layer hands on, which a router's never is. */
#include "analysis/findings/detectors.h"

/* A smaller share does not pay for the change of kernel. */
#define LEAST_BYTES (64 * MIB)
enum { LEAST_PERCENT = 5 };
/* Between a softmax and its cast, its dropout and that one's mask lie no other allocations. */
enum { MOST_COPIES = 3 };

static bool is_square_stack(const struct shape *shape)
{
    return shape->rank >= 3 && shape->sizes[shape->rank - 1] == shape->sizes[shape->rank - 2];
}

/* The size of the result of the layer call that made the block; else NO_VALUE. */
static int64_t layer_result_bytes(const struct trace *trace, const struct block *block)
{
    const struct layer_call *calls = trace->modules.calls.items;

    VEC_BISECT(i, &trace->modules.calls, calls[i].last_event >= block->alloc_event);
    if (i == trace->modules.calls.count || calls[i].first_event > block->alloc_event ||
        calls[i].result < 0)
        return NO_VALUE;
    return trace->blocks.items[calls[i].result].requested_bytes;
}

static bool is_attention_softmax(const struct trace *trace, const struct block *block)
{
    const struct name *name = &block_kind(trace, block)->name;
    bool by_name = name->role == ROLE_SAVED && name->op && ends_with(name->op, "Softmax") &&
                   !ends_with(name->op, "LogSoftmax");

    if (!by_name && block_origin(trace, block)->op != OP_SOFTMAX)
        return false;
    if (name->shape)
        return is_square_stack(&block_kind(trace, block)->shape);
    int64_t result_bytes = layer_result_bytes(trace, block);

    return known(result_bytes) && block->requested_bytes > result_bytes;
}

/* The matrix in the same or a narrower type: what follows it in attention has another shape. */
static bool is_copy(const struct trace *trace, const struct block *block,
                    const struct block *matrix)
{
    const struct shape *shape = &block_kind(trace, block)->shape;
    int64_t bytes = block->requested_bytes, whole = matrix->requested_bytes;

    return (bytes == whole || 2 * bytes == whole || 4 * bytes == whole) &&
           (shape->rank >= 0 ? is_square_stack(shape) : bytes > layer_result_bytes(trace, matrix));
}

void detect_attention(struct examination *examination)
{
    const struct trace *trace = examination->trace;
    const struct moment *peak = &trace->digest.moments[MOMENT_PEAK];
    const struct block *first = NULL, *matrix = NULL;
    int64_t bytes = 0, count = 0;

    examination_needs_modules(examination);
    VEC_EACH (const struct block, block, &trace->blocks) {
        if (!block_is_live(block, peak->event))
            continue;
        if (is_attention_softmax(trace, block)) {
            first = first ? first : block;
            matrix = block;
            count++;
        } else if (!matrix || block - matrix > MOST_COPIES || !is_copy(trace, block, matrix)) {
            continue;
        }
        bytes += block->requested_bytes;
    }
    if (!first || bytes < LEAST_BYTES || bytes < peak->bytes.requested / 100 * LEAST_PERCENT)
        return;
    const struct modules *modules = &trace->modules;

    examination_report(
        examination, "unfused", bytes,
        FIGURES(NUMBER("count", count), NAME("shape", block_kind(trace, first)->name.shape),
                NAME("module", modules->are_recorded && block_module(trace, first)
                                   ? modules->list.items[block_module(trace, first)].pattern
                                   : NULL),
                NAME("line", place_of_block(examination_places(examination), first)->label)))
        ->event = peak->event;
}
