#include "analysis/findings/servers.h"

#include <math.h>

/* What a CUDA context takes before a server looks at what is free. Most take 300 to 800 MiB. */
#define CONTEXT_BYTES (512 * MIB)
/* llama.cpp's own fitting leaves this much free, for what it allocates while it runs. */
#define MARGIN_BYTES GIB

enum { HUNDREDTH = WHOLE_SHARE / 100, CONTEXT_STEP = 256 };

static const struct server_kind {
    const char *program, *title;
    enum { BY_TOKENS, SHARE_OF_TOTAL, SHARE_OF_FREE } sizing;
    int64_t usual_share, most_share; /* above the latter, too little is left for it to run */
    double quantized_part;           /* of a 16-bit cache. q8_0 has a scale for each 32 values */
} kinds[] = {
    {"vllm", "vLLM", SHARE_OF_TOTAL, 90 * HUNDREDTH, 97 * HUNDREDTH, 0.5},
    {"sglang", "SGLang", SHARE_OF_FREE, 85 * HUNDREDTH, 97 * HUNDREDTH, 0.5},
    {"ollama", "Ollama", BY_TOKENS, NO_VALUE, NO_VALUE, 17.0 / 32},
    {"llama.cpp", "llama.cpp", BY_TOKENS, NO_VALUE, NO_VALUE, 17.0 / 32},
};

static const struct server_kind *kind_of(const struct server *server)
{
    const struct server_kind *kind = kinds;

    while (kind < &kinds[COUNT_OF(kinds) - 1] && !same_string(kind->program, server->program))
        kind++;
    return kind;
}

/* `value` times `over` by `under`; NO_VALUE if any is, or if that is no size. */
static int64_t scaled(int64_t value, int64_t over, int64_t under)
{
    double result = under > 0 ? (double)value * (double)over / (double)under : INFINITY;

    return known(value) && known(over) && fabs(result) <= (double)MAX_SIZE_BYTES ? (int64_t)result
                                                                                 : NO_VALUE;
}

static int64_t positive(int64_t value)
{
    return value > 0 ? value : NO_VALUE;
}

/* The memory that its share is a share of. */
static int64_t pool_bytes(const struct server *server)
{
    return server->is_fixed > 0                        ? NO_VALUE
           : kind_of(server)->sizing == SHARE_OF_TOTAL ? server->total_bytes
           : kind_of(server)->sizing == SHARE_OF_FREE  ? server->free_bytes
                                                       : NO_VALUE;
}

server_list servers_of(const struct run *run, int64_t rank, int64_t device)
{
    server_list list = {0};

    VEC_EACH (const struct source, source, &run->sources)
        VEC_EACH (const struct server, stated, &source->log.servers) {
            if ((known(rank) && rank != larger(stated->rank, 0)) ||
                (known(device) && known(stated->device) && device != stated->device))
                continue;
            struct server *server = VEC_PUSH(&list, *stated);
            int64_t served = scaled(server->max_length, server->concurrency_hundredths, 100);
            /* vLLM long counted a hybrid model's tokens as if each layer kept them all. */
            if (known(served) && known(server->cache_tokens) &&
                llabs(served - server->cache_tokens) > (served + server->max_length) / 50)
                server->is_uneven = 1;
            if (kind_of(server)->sizing == SHARE_OF_FREE && !known(server->share))
                server->share = scaled(known_sum(server->weights_bytes, server->cache_bytes),
                                       WHOLE_SHARE, pool_bytes(server));
            int64_t left_bytes = known_difference(
                scaled(pool_bytes(server), server->share, WHOLE_SHARE), server->weights_bytes);
            /* SGLang refuses to start without saying how much it lacks. */
            if (!known(server->cache_bytes) && known(left_bytes) && left_bytes < 0)
                server->cache_bytes = left_bytes;
        }
    return list;
}

int64_t server_token_bytes(const struct server *server)
{
    if (server->is_uneven > 0)
        return NO_VALUE;
    return positive(known(server->needed_bytes)
                        ? scaled(server->needed_bytes, 1, server->max_length)
                        : scaled(server->cache_bytes, 1, server->cache_tokens));
}

double server_concurrency(const struct server *server)
{
    if (known(server->concurrency_hundredths))
        return (double)server->concurrency_hundredths / 100;
    if (!known(server->cache_tokens) || server->max_length <= 0 ||
        (server->is_uneven > 0 && kind_of(server)->sizing == SHARE_OF_TOTAL))
        return NAN;
    return (double)server->cache_tokens / (double)server->max_length;
}

/* What a server that is given its tokens could spend on the cache of this GPU. */
static int64_t cache_room(const struct server *server)
{
    int64_t rest_bytes = known(server->activation_bytes) ? server->activation_bytes : MARGIN_BYTES;

    return known_difference(
        server->free_bytes,
        known_sum(server->weights_bytes, rest_bytes + larger(server->other_bytes, 0)));
}

/* Gives the cache another size, for as many more or fewer tokens. */
static void resize_cache(struct server *server, int64_t bytes)
{
    int64_t held = larger(bytes, known(bytes) ? 0 : NO_VALUE);

    server->cache_tokens = scaled(server->cache_tokens, held, server->cache_bytes);
    server->concurrency_hundredths =
        server->is_uneven > 0 ? scaled(server->concurrency_hundredths, held, server->cache_bytes)
                              : NO_VALUE;
    server->cache_bytes = bytes;
}

/* Gives a server another GPU or another limit. False if the log leaves out its activations. */
static bool move(struct server *server, struct server_change change)
{
    const struct server_kind *kind = kind_of(server);
    /* What it takes beside its cache is best known from all that it took. */
    int64_t rest_bytes = known_difference(scaled(pool_bytes(server), server->share, WHOLE_SHARE),
                                          server->cache_bytes);
    bool is_whole =
        known(rest_bytes) || kind->sizing != SHARE_OF_TOTAL || known(server->activation_bytes);

    if (change.gpu_bytes) {
        server->least_share = NO_VALUE;
        server->total_bytes = change.gpu_bytes;
        server->free_bytes = larger(change.gpu_bytes - CONTEXT_BYTES, 0);
    }
    if (kind->sizing == BY_TOKENS || server->is_fixed > 0) {
        if (change.limit_bytes)
            server->free_bytes = larger(change.limit_bytes - CONTEXT_BYTES, 0);
        return true;
    }
    if (!known(rest_bytes))
        rest_bytes = known_sum(server->weights_bytes, larger(server->activation_bytes, 0) +
                                                          larger(server->other_bytes, 0));
    if (change.limit_bytes)
        server->share =
            pool_bytes(server) > 0
                ? smaller(scaled(change.limit_bytes, 100, pool_bytes(server)) * HUNDREDTH,
                          kind->most_share)
                : NO_VALUE;
    else if (!known(server->share))
        server->share = kind->usual_share;
    int64_t budget_bytes = scaled(pool_bytes(server), server->share, WHOLE_SHARE);
    resize_cache(server, known_difference(known(budget_bytes) ? budget_bytes : change.limit_bytes,
                                          rest_bytes));
    return is_whole;
}

static void set_length(struct server *server, int64_t length)
{
    int64_t old_length = known(server->max_length) ? server->max_length : server->cache_tokens;

    if (kind_of(server)->sizing == BY_TOKENS) {
        server->cache_bytes =
            server->is_uneven > 0 ? NO_VALUE : scaled(server->cache_bytes, length, old_length);
        server->cache_tokens = scaled(server->cache_tokens, length, old_length);
    } else if (server->is_uneven > 0 && kind_of(server)->sizing == SHARE_OF_TOTAL) {
        server->cache_tokens = NO_VALUE; /* vLLM counts them for requests of the full length */
    }
    server->needed_bytes =
        server->is_uneven > 0 ? NO_VALUE : scaled(server->needed_bytes, length, old_length);
    server->concurrency_hundredths = NO_VALUE;
    server->max_length = length;
}

static void quantize_cache(struct server *server)
{
    int64_t part = (int64_t)(kind_of(server)->quantized_part * WHOLE_SHARE);

    server->is_quantized = 1;
    if (kind_of(server)->sizing == BY_TOKENS) {
        server->cache_bytes = scaled(server->cache_bytes, part, WHOLE_SHARE);
        return;
    }
    server->cache_tokens = scaled(server->cache_tokens, WHOLE_SHARE, part);
    server->concurrency_hundredths = scaled(server->concurrency_hundredths, WHOLE_SHARE, part);
    server->needed_bytes = scaled(server->needed_bytes, part, WHOLE_SHARE);
}

/* Whether `server`, which is `logged` with changes, holds a request of full length. */
static int64_t fits(const struct server *server, const struct server *logged, bool is_moved)
{
    int64_t spare_bytes = known_difference(cache_room(server), server->cache_bytes);

    if (kind_of(server)->sizing == BY_TOKENS) {
        /* It got as far as its last buffer, with a cache as large. */
        if (!is_moved && known(logged->activation_bytes) && known(server->cache_bytes) &&
            server->cache_bytes <= logged->cache_bytes)
            return 1;
        return known(spare_bytes) ? spare_bytes >= 0 : NO_VALUE;
    }
    if ((known(server->cache_bytes) && server->cache_bytes <= 0) ||
        (is_moved && server->is_fixed > 0 && known(spare_bytes) && spare_bytes < 0))
        return 0;
    return isnan(server_concurrency(server)) ? NO_VALUE : server_concurrency(server) >= 1;
}

struct servers_estimate servers_changed(const server_list *servers, struct server_change change)
{
    struct servers_estimate estimate = {.fits = 1};
    bool is_moved = change.gpu_bytes || change.limit_bytes;

    VEC_EACH (const struct server, logged, servers) {
        struct server *server = VEC_PUSH(&estimate.servers, *logged);
        if (is_moved)
            estimate.is_upper_bound |= !move(server, change);
        if (change.length && change.length != logged->max_length)
            set_length(server, change.length);
        if (change.quantizes_cache && logged->is_quantized <= 0)
            quantize_cache(server);
        /* llama.cpp's last GPU may hold no layer, and so no cache. */
        if (estimate.fits && fits(server, logged, is_moved) != 1 &&
            (servers->count == 1 || known(logged->cache_bytes)))
            estimate.fits = fits(server, logged, is_moved);
    }
    if (estimate.fits == 1 && (estimate.is_upper_bound || !known(servers->items[0].cache_bytes)))
        estimate.fits = NO_VALUE;
    return estimate;
}

/* The setting, in hundredths, that leaves a cache of that size; NO_VALUE if none would run. */
static int64_t share_for(const struct server *server, int64_t cache_bytes)
{
    int64_t most = smaller(kind_of(server)->most_share,
                           scaled(server->free_bytes, WHOLE_SHARE, server->total_bytes));
    int64_t share =
        known_sum(server->share, scaled(known_difference(cache_bytes, server->cache_bytes),
                                        WHOLE_SHARE, pool_bytes(server)));

    return share > 0 && round_up(share, HUNDREDTH) <= most ? round_up(share, HUNDREDTH) : NO_VALUE;
}

/* The tokens that there is room for, on every GPU of a server that is given its tokens. */
static int64_t fitting_tokens(const server_list *servers)
{
    int64_t least = INT32_MAX;

    VEC_EACH (const struct server, server, servers) {
        int64_t tokens = scaled(known_difference(cache_room(server), MARGIN_BYTES), 1,
                                server_token_bytes(server));
        if (kind_of(server)->sizing != BY_TOKENS || !known(tokens))
            return NO_VALUE;
        least = smaller(least, smaller(tokens, scaled(server->trained_length, server->cache_tokens,
                                                      server->max_length)));
    }
    return positive(least / CONTEXT_STEP * CONTEXT_STEP);
}

/* The layers that there is room for, with a fifth of the memory left for the cache and the rest. */
static int64_t fitting_layers(const server_list *servers)
{
    const struct server *first = servers->items;
    int64_t free_bytes = 0;

    VEC_EACH (const struct server, server, servers)
        free_bytes = known_sum(free_bytes, server->free_bytes);
    int64_t layers = scaled(scaled(free_bytes, 4, 5), first->layers, first->model_bytes);
    return layers < smaller(first->layers, first->gpu_layers) ? positive(layers) : NO_VALUE;
}

static int64_t sum_of_known(int64_t a, int64_t b)
{
    return known(a) && known(b) ? a + b : larger(a, b);
}

static struct server whole_of(const server_list *servers)
{
    struct server whole = servers->items[0];

    for (const struct server *next = servers->items + 1; next <= VEC_LAST(servers); next++) {
        if (next->device > next[-1].device && known(next[-1].device)) {
            whole.weights_bytes = sum_of_known(whole.weights_bytes, next->weights_bytes);
            whole.cache_bytes = sum_of_known(whole.cache_bytes, next->cache_bytes);
            whole.activation_bytes = sum_of_known(whole.activation_bytes, next->activation_bytes);
            whole.device = next->device;
        } else if (known(next->cache_bytes) && next->cache_bytes < whole.cache_bytes) {
            whole = *next;
        }
    }
    return whole;
}

const struct finding_figure *servers_figures(const server_list *servers, struct arena *arena)
{
    if (!servers->count)
        return NULL;
    const struct server whole = whole_of(servers), *server = &whole;
    const struct server_kind *kind = kind_of(server);
    int64_t token_bytes = server_token_bytes(server), tokens = fitting_tokens(servers);
    double concurrency = server_concurrency(server);
    int64_t request_bytes = known(server->needed_bytes)
                                ? server->needed_bytes
                                : size_of(1 / concurrency, larger(server->cache_bytes, 0));
    int64_t least_share = kind->sizing != SHARE_OF_FREE || known(server->least_share)
                              ? server->least_share
                              : scaled(server->weights_bytes, WHOLE_SHARE, server->free_bytes);
    /* Three hundredths of a GPU are a cache for a few thousand tokens. */
    int64_t working_share =
        known(least_share) && server->cache_bytes <= 0
            ? smaller(round_up(larger(least_share, server->share), HUNDREDTH) + 3 * HUNDREDTH,
                      kind->most_share)
            : share_for(server, larger(request_bytes, server->cache_bytes > 0 ? 0 : GIB));

    return figures_join(
        arena, NULL,
        FIGURES(
            NAME("server", kind->program), NAME("title", kind->title),
            NUMBER("is_by_fraction", kind->sizing != BY_TOKENS && server->is_fixed <= 0),
            NUMBER("gpus", known(server->device) ? (int64_t)servers->count : NO_VALUE),
            NUMBER("has_ranks",
                   !known(server->device) && (servers->count > 1 || known(server->rank))),
            NUMBER("starts", server->starts), NUMBER("weight_bytes", server->weights_bytes),
            NUMBER("cache_bytes", positive(server->cache_bytes)),
            NUMBER("lacking_bytes", positive(known_difference(0, server->cache_bytes))),
            NUMBER("activation_bytes", server->activation_bytes),
            NUMBER("graph_bytes", server->graph_bytes), NUMBER("pool_bytes", pool_bytes(server)),
            NUMBER("share", server->share),
            NUMBER("share_percent", scaled(known_sum(server->share, HUNDREDTH / 2), 1, HUNDREDTH)),
            NUMBER("cache_tokens", positive(server->cache_tokens)),
            NUMBER("held_length", positive(server->cache_tokens)),
            NUMBER("token_bytes", token_bytes), NUMBER("max_tokens", server->max_length),
            NUMBER("max_length", server->max_length),
            NUMBER("trained_tokens", server->trained_length),
            NUMBER("requests_hundredths",
                   isnan(concurrency) ? NO_VALUE : llround(concurrency * 100)),
            NUMBER("is_short", concurrency < 1), NUMBER("is_uneven", server->is_uneven),
            NUMBER("is_quantized", server->is_quantized),
            NUMBER("quantized_bytes",
                   size_of(kind->quantized_part, larger(server->cache_bytes, 0))),
            NUMBER("hundredth_tokens", scaled(scaled(pool_bytes(server), 1, 100), 1, token_bytes)),
            NUMBER("request_share", share_for(server, request_bytes)),
            NUMBER("least_share",
                   known(least_share) ? round_up(least_share, HUNDREDTH / 10) : NO_VALUE),
            NUMBER("working_share",
                   working_share > larger(least_share, server->share) ? working_share : NO_VALUE),
            NUMBER("fitting_context", tokens),
            NUMBER("fitting_length", known(server->max_length)
                                         ? scaled(tokens, server->max_length, server->cache_tokens)
                                         : tokens),
            NUMBER("layers", server->layers), NUMBER("gpu_layers", server->gpu_layers),
            NUMBER("fitting_layers", fitting_layers(servers))));
}
