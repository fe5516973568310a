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
    int64_t order; /* as the model defines it */
    uint32_t block;
};

typedef VEC(struct weight) weight_list;

static int by_size(const void *left, const void *right)
{
    const struct weight *a = left, *b = right;

    return a->bytes != b->bytes ? COMPARE(a->bytes, b->bytes) : COMPARE(a->order, b->order);
}

/* One gradient for each parameter. Of each model, those of the backward pass that made the most
 * bytes of them are taken. */
static weight_list list_gradients(const struct module_search *search)
{
    const struct trace *trace = search->trace;
    const struct modules *modules = search->modules;
    struct tally {
        int64_t pass, bytes, best_pass, best_bytes;
    } *tallies = xcalloc(modules->list.count, sizeof *tallies);
    weight_list gradients = {0};

    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        const struct block *block = &trace->blocks.items[i];
        if (block->category != CATEGORY_GRADIENTS || block->phase != PHASE_BACKWARD ||
            !modules->of_block[i])
            continue;
        int64_t pass = (int64_t)passes_begun(&trace->description.passes, block->alloc_event);
        struct tally *tally = &tallies[modules_model_of(modules, modules->of_block[i])];
        tally->bytes = (tally->pass == pass ? tally->bytes : 0) + block->requested_bytes;
        tally->pass = pass;
        if (tally->bytes > tally->best_bytes) {
            tally->best_bytes = tally->bytes;
            tally->best_pass = pass;
        }
        VEC_PUSH(&gradients, (struct weight){block->requested_bytes, pass, i});
    }
    VEC_KEEP(const struct weight, gradient, &gradients,
             gradient->order ==
                 tallies[modules_model_of(modules, modules->of_block[gradient->block])].best_pass);
    VEC_EACH (struct weight, gradient, &gradients)
        gradient->order = -(int64_t)gradient->block;
    VEC_SORT(&gradients, by_size);
    free(tallies);
    return gradients;
}

/* In order of birth. */
static weight_list list_category(const struct trace *trace, enum category category)
{
    weight_list list = {0};

    for (uint32_t i = 0; i < trace->blocks.count; i++)
        if (trace->blocks.items[i].category == category)
            VEC_PUSH(&list, (struct weight){trace->blocks.items[i].requested_bytes, i, i});
    return list;
}

/* The weights that have no module yet. Those that were freed before the last of them was made are
 * left out: a cast of the model has replaced them. */
static weight_list list_unplaced(const struct module_search *search, const weight_list *all)
{
    const struct block *blocks = search->trace->blocks.items;
    weight_list list = {0};
    int64_t latest = EVENT_BEFORE;

    VEC_EACH (const struct weight, weight, all)
        if (!search->modules->of_block[weight->block]) {
            VEC_PUSH(&list, *weight);
            latest = larger(latest, blocks[weight->block].alloc_event);
        }
    VEC_KEEP(const struct weight, weight, &list, block_is_live(&blocks[weight->block], latest));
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
 * small multiple of it. With `of_block`, they also get those gradients' modules. */
static int64_t match_sizes(const weight_list *weights, const weight_list *gradients,
                           int64_t quarters, bool is_state, uint32_t *of_block)
{
    int64_t matched = 0;

    for (size_t first = 0, count, other = 0; first < weights->count; first += count) {
        int64_t bytes = weights->items[first].bytes, wanted = bytes * 4 / quarters;
        count = count_of_size(weights, first, bytes);
        while (other < gradients->count && gradients->items[other].bytes < wanted)
            other++;
        size_t owners = count_of_size(gradients, other, wanted);
        /* A batch norm has as many buffers of its size as parameters. */
        size_t most = is_state ? MOST_STATES : bytes < MATRIX_BYTES ? 2 : 1;
        if (!owners || count % owners || count / owners > most)
            continue;
        matched += bytes * (int64_t)count;
        for (size_t i = 0; of_block && i < count; i++)
            of_block[weights->items[first + i].block] =
                of_block[gradients->items[other + i * owners / count].block];
    }
    return matched;
}

/* A frozen model beside the trained one spoils the counts. If one line of the user's made a
 * parameter for nearly each gradient, only its parameters are kept. */
static void keep_trained_model(const struct module_search *search, weight_list *weights,
                               const weight_list *gradients)
{
    const struct block *blocks = search->trace->blocks.items;
    struct map tried = {0};
    weight_list of_line = {0};
    int64_t gradient_bytes = 0;

    VEC_EACH (const struct weight, gradient, gradients)
        gradient_bytes += gradient->bytes;
    for (size_t i = weights->count; gradient_bytes && i-- > 0 && tried.count < MOST_MODELS;) {
        const struct place *line =
            block_origin(search->trace, &blocks[weights->items[i].block])->own_line;
        if ((*map_at(&tried, (uintptr_t)line, 0))++)
            continue;
        of_line.count = 0;
        VEC_EACH (const struct weight, weight, weights)
            if (block_origin(search->trace, &blocks[weight->block])->own_line == line)
                VEC_PUSH(&of_line, *weight);
        if (match_sizes(&of_line, gradients, size_quarters[0], false, NULL) >=
            gradient_bytes / 10 * 9) {
            weight_list all = *weights;
            *weights = of_line;
            of_line = all;
            break;
        }
    }
    VEC_RELEASE(&of_line);
    map_release(&tried);
}

static void place_by_gradients(const struct module_search *search, const weight_list *all,
                               bool is_state, const weight_list *gradients)
{
    weight_list weights = list_unplaced(search, all);
    int64_t best = size_quarters[0], most = 0;

    VEC_SORT(&weights, by_size);
    if (!is_state)
        keep_trained_model(search, &weights, gradients);
    for (size_t i = 0; i < COUNT_OF(size_quarters); i++) {
        int64_t bytes = match_sizes(&weights, gradients, size_quarters[i], is_state, NULL);
        best = bytes > most ? size_quarters[i] : best;
        most = larger(most, bytes);
    }
    match_sizes(&weights, gradients, best, is_state, search->modules->of_block);
    VEC_RELEASE(&weights);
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
static void place_by_repetition(const struct module_search *search, const weight_list *all,
                                const uint32_t *layers, int64_t trained_bytes)
{
    size_t count = (size_t)search->modules->layer_count;
    weight_list weights = list_unplaced(search, all);
    struct repetition found = find_repetition(&weights, count);

    /* If gradients have already placed a tenth as many bytes in the layers, the model is not
     * frozen, and these are the weights of another one. */
    if (weights.count && found.bytes * (int64_t)count > 10 * trained_bytes)
        for (size_t i = 0; i < found.period * count; i++)
            search->modules->of_block[weights.items[found.first + i].block] =
                layers[i / found.period];
    VEC_RELEASE(&weights);
}

/* The layers' modules in order, if there are enough and all are children of one module. */
static uint32_t *list_equal_layers(const struct module_search *search)
{
    const struct modules *modules = search->modules;
    uint32_t *layers = xcalloc((size_t)modules->layer_count + 1, sizeof *layers);
    bool are_equal = modules->layer_count >= FEWEST_REPEATS;

    for (uint32_t module = 1; module < modules->list.count; module++)
        if (known(modules->list.items[module].layer)) {
            layers[modules->list.items[module].layer] = module;
            are_equal &= modules->list.items[module].parent == modules->list.items[*layers].parent;
        }
    if (are_equal)
        return layers;
    free(layers);
    return NULL;
}

static int64_t bytes_in_layers(const struct module_search *search, const weight_list *weights)
{
    int64_t bytes = 0;

    VEC_EACH (const struct weight, weight, weights)
        if (known(modules_layer_of(search->modules, search->modules->of_block[weight->block])))
            bytes += weight->bytes;
    return bytes;
}

void modules_place_weights(struct module_search *search)
{
    static const enum category categories[] = {CATEGORY_PARAMETERS, CATEGORY_OPTIMIZER_STATE};
    weight_list gradients = list_gradients(search);
    uint32_t *layers = list_equal_layers(search);

    for (size_t i = 0; i < COUNT_OF(categories); i++) {
        weight_list all = list_category(search->trace, categories[i]);
        weight_list before = list_unplaced(search, &all);
        place_by_gradients(search, &all, categories[i] == CATEGORY_OPTIMIZER_STATE, &gradients);
        if (layers)
            place_by_repetition(search, &all, layers, bytes_in_layers(search, &before));
        VEC_RELEASE(&before);
        VEC_RELEASE(&all);
    }
    VEC_RELEASE(&gradients);
    free(layers);
}
