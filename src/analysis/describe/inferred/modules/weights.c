/* Parameters and optimizer state are made outside any `forward`, so only their sizes can tie them
 * to a layer. Blocks of one size are shared out only where their count leaves no doubt about each
 * module's bytes; which of the equal blocks a module gets is a guess from their order. */
#include "analysis/describe/modules/modules.h"

enum {
    MOST_STATES = 4,       /* tensors for each parameter: a master copy, and AMSGrad's three */
    FEWEST_REPEATS = 3,    /* two equal stretches of sizes are common by chance */
    MOST_MODELS = 16,      /* lines that are tried; no job holds more */
    LONGEST_PERIOD = 2000, /* tensors in a layer, with hundreds of experts */
};

/* A tensor's size over its gradient's, in quarters: the same type, 32 bits for 16, and narrower. */
static const int64_t size_quarters[] = {4, 8, 2, 1};

struct weight {
    int64_t bytes;
    const struct block *block;
    uint32_t *module; /* its place in `of_block` */
};

typedef VEC(struct weight) weight_list;

static int by_size(const void *left, const void *right)
{
    const struct weight *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(a->bytes, b->bytes) : COMPARE(a->block, b->block);
}

/* In order of birth. */
static weight_list list_category(const struct module_search *search, enum category category)
{
    const struct block *blocks = search->trace->blocks.items;
    weight_list list = {0};

    for (size_t i = 0; i < search->trace->blocks.count; i++)
        if (blocks[i].category == category)
            ARENA_PUSH(search->scratch, &list,
                       (struct weight){blocks[i].requested_bytes, &blocks[i],
                                       &search->modules->of_block[i]});
    return list;
}

/* One gradient for each parameter. Of each model, those of the backward pass that made the most
 * bytes of them are taken. */
static weight_list list_gradients(const struct module_search *search)
{
    const pass_list *passes = &search->trace->description.passes;
    const struct outline *outlines = search->outlines.items;
    struct tally {
        size_t pass, best_pass;
        int64_t bytes, best_bytes;
    } *tallies = arena_alloc(search->scratch, search->outlines.count * sizeof *tallies);
    weight_list gradients = list_category(search, CATEGORY_GRADIENTS);

    VEC_KEEP(const struct weight, gradient, &gradients,
             gradient->block->phase == PHASE_BACKWARD && *gradient->module);
    VEC_EACH (const struct weight, gradient, &gradients) {
        size_t pass = passes_begun(passes, gradient->block->alloc_event);
        struct tally *tally = &tallies[outlines[*gradient->module].model];
        tally->bytes = (tally->pass == pass ? tally->bytes : 0) + gradient->bytes;
        tally->pass = pass;
        tally->best_pass = tally->bytes > tally->best_bytes ? pass : tally->best_pass;
        tally->best_bytes = larger(tally->best_bytes, tally->bytes);
    }
    VEC_KEEP(const struct weight, gradient, &gradients,
             passes_begun(passes, gradient->block->alloc_event) ==
                 tallies[outlines[*gradient->module].model].best_pass);
    VEC_SORT(&gradients, by_size);
    return gradients;
}

/* The weights that have no module yet. Those that were freed before the last of them was made are
 * left out: a cast of the model has replaced them. */
static weight_list list_unplaced(const struct module_search *search, enum category category)
{
    weight_list list = list_category(search, category);
    int64_t latest = EVENT_BEFORE;

    VEC_EACH (const struct weight, weight, &list)
        latest = *weight->module ? latest : larger(latest, weight->block->alloc_event);
    VEC_KEEP(const struct weight, weight, &list,
             !*weight->module && block_is_live(weight->block, latest));
    return list;
}

static size_t count_of_size(const weight_list *list, size_t first, int64_t bytes)
{
    size_t end = first;

    while (end < list->count && list->items[end].bytes == bytes)
        end++;
    return end - first;
}

/* The bytes of those weights whose count is that of the gradients of their size, or for state a
 * small multiple of it. With `places`, they also get those gradients' modules, in reverse, as
 * backward meets the last weight first. */
static int64_t match_sizes(const weight_list *weights, const weight_list *gradients,
                           int64_t quarters, bool places)
{
    int64_t matched = 0;

    for (size_t first = 0, count, other = 0; first < weights->count; first += count) {
        const struct weight *equal = &weights->items[first];
        int64_t wanted = equal->bytes * 4 / quarters;
        count = count_of_size(weights, first, equal->bytes);
        while (other < gradients->count && gradients->items[other].bytes < wanted)
            other++;
        size_t owners = count_of_size(gradients, other, wanted);
        /* A batch norm has as many buffers of its size as parameters. */
        size_t most = equal->block->category == CATEGORY_OPTIMIZER_STATE
                          ? MOST_STATES
                          : 1 + (equal->bytes < MATRIX_BYTES);
        if (!owners || count % owners || count / owners > most)
            continue;
        matched += equal->bytes * (int64_t)count;
        for (size_t i = 0; places && i < count; i++)
            *equal[i].module = *gradients->items[other + owners - 1 - i * owners / count].module;
    }
    return matched;
}

/* A frozen model beside the trained one spoils the counts. If one line of the user's made a
 * parameter for nearly each gradient, only its parameters are kept. */
static void keep_trained_model(const struct trace *trace, weight_list *weights,
                               const weight_list *gradients)
{
    struct map tried = {0};
    weight_list of_line = {0};
    int64_t gradient_bytes = 0;

    VEC_EACH (const struct weight, gradient, gradients)
        gradient_bytes += gradient->bytes;
    for (size_t i = weights->count; gradient_bytes && i-- > 0 && tried.count < MOST_MODELS;) {
        const struct place *line = block_origin(trace, weights->items[i].block)->own_line;
        if ((*map_at(&tried, (uintptr_t)line, 0))++)
            continue;
        of_line.count = 0;
        VEC_EACH (const struct weight, weight, weights)
            if (block_origin(trace, weight->block)->own_line == line)
                VEC_PUSH(&of_line, *weight);
        if (match_sizes(&of_line, gradients, size_quarters[0], false) >= gradient_bytes / 10 * 9) {
            VEC_KEEP(const struct weight, weight, weights,
                     block_origin(trace, weight->block)->own_line == line);
            break;
        }
    }
    VEC_RELEASE(&of_line);
    map_release(&tried);
}

/* Returns the bytes that it has placed in layers. */
static int64_t place_by_gradients(const struct module_search *search, enum category category,
                                  const weight_list *gradients)
{
    weight_list weights = list_unplaced(search, category);
    int64_t best = size_quarters[0], most = 0, layer_bytes = 0;

    VEC_SORT(&weights, by_size);
    if (category == CATEGORY_PARAMETERS)
        keep_trained_model(search->trace, &weights, gradients);
    for (size_t i = 0; i < COUNT_OF(size_quarters); i++) {
        int64_t bytes = match_sizes(&weights, gradients, size_quarters[i], false);
        best = bytes > most ? size_quarters[i] : best;
        most = larger(most, bytes);
    }
    match_sizes(&weights, gradients, best, true);
    VEC_EACH (const struct weight, weight, &weights)
        layer_bytes +=
            known(modules_layer_of(search->modules, *weight->module)) ? weight->bytes : 0;
    return layer_bytes;
}

struct repetition {
    size_t first, period;
    int64_t bytes;
};

/* The stretch of weights in which one list of sizes comes exactly `times` times in a row. It has no
 * bytes if there is none, or if another such stretch might as well be the layers. */
static struct repetition find_repetition(const weight_list *weights, size_t times)
{
    struct repetition best = {0};
    int64_t rival = 0;

    for (size_t period = 1; period <= LONGEST_PERIOD && period * times <= weights->count; period++)
        for (size_t first = 0, end; first + period < weights->count; first = end + 1) {
            for (end = first; end + period < weights->count &&
                              weights->items[end].bytes == weights->items[end + period].bytes;)
                end++;
            struct repetition found = {first, period, 0};
            for (size_t i = 0; (end - first) / period + 1 == times && i < period; i++)
                found.bytes += weights->items[first + i].bytes;
            if (!found.bytes || first >= best.first + best.period * times ||
                best.first >= first + period * times)
                rival = larger(rival, smaller(found.bytes, best.bytes));
            best = found.bytes > best.bytes ? found : best;
        }
    return rival > best.bytes / 10 ? (struct repetition){0} : best;
}

/* Frozen weights have no gradients, but equal layers make their weights in an equal order. */
static void place_by_repetition(const struct module_search *search, enum category category,
                                int64_t trained_bytes)
{
    size_t count = search->layers.count;
    weight_list weights = list_unplaced(search, category);
    struct repetition found = find_repetition(&weights, count);

    /* If gradients have already placed a tenth as many bytes in the layers, the model is not
     * frozen, and these are the weights of another one. */
    if (weights.count && found.bytes * (int64_t)count > 10 * trained_bytes)
        for (size_t i = 0; i < found.period * count; i++)
            *weights.items[found.first + i].module = search->layers.items[i / found.period];
}

void modules_place_weights(struct module_search *search)
{
    static const enum category categories[] = {CATEGORY_PARAMETERS, CATEGORY_OPTIMIZER_STATE};
    const struct module *list = search->modules->list.items;
    weight_list gradients = list_gradients(search);
    bool are_layers_equal = search->layers.count >= FEWEST_REPEATS;

    VEC_EACH (const uint32_t, layer, &search->layers)
        are_layers_equal &= list[*layer].parent == list[search->layers.items[0]].parent;
    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        int64_t trained_bytes = place_by_gradients(search, categories[i], &gradients);
        if (are_layers_equal)
            place_by_repetition(search, categories[i], trained_bytes);
    }
}
