/* The figures that words about a server use, among them the settings that would work. */
#include "analysis/predict/serving/arithmetic.h"

/* llama.cpp rounds a context up to this many tokens. */
enum { CONTEXT_STEP = 256 };

/* The setting, in hundredths, that leaves a cache of that size; NO_VALUE if none would run. */
static int64_t share_for(const struct server *server, int64_t cache_bytes)
{
    int64_t most = smaller(server_kind(server)->most_share,
                           scaled(server->free_bytes, WHOLE_SHARE, server->total_bytes));
    int64_t share =
        known_sum(server->share, scaled(known_difference(cache_bytes, server->cache_bytes),
                                        WHOLE_SHARE, server_pool_bytes(server)));

    return share > 0 && round_up(share, HUNDREDTH) <= most ? round_up(share, HUNDREDTH) : NO_VALUE;
}

/* The tokens that there is room for, on every GPU of a server that is given its tokens. */
static int64_t fitting_tokens(const server_list *servers)
{
    int64_t least = INT32_MAX;

    VEC_EACH (const struct server, server, servers) {
        int64_t tokens = scaled(known_difference(server_cache_room(server), MARGIN_BYTES), 1,
                                server_token_bytes(server));
        if (server_kind(server)->sizing != BY_TOKENS || !known(tokens))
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

/* An early vLLM refuses with two sizes alone, each rounded to a hundredth of a GiB. */
static int64_t held_length(const struct server *server)
{
    int64_t tokens = scaled(known_difference(server->cache_bytes, GIB / 100), server->max_length,
                            server->needed_bytes);

    return positive(known(server->cache_tokens) || !known(tokens) || server->is_uneven > 0
                        ? server->cache_tokens
                        : tokens / CONTEXT_STEP * CONTEXT_STEP);
}

static int64_t sum_of_known(int64_t a, int64_t b)
{
    return known(a) && known(b) ? a + b : larger(a, b);
}

/* `is_part` is set if some GPU lacks a size that another has, as in a log that was cut. */
static struct server whole_of(const server_list *servers, bool *is_part)
{
    struct server whole = servers->items[0];

    for (const struct server *next = servers->items + 1; next <= VEC_LAST(servers); next++) {
        if (next->device > next[-1].device && known(next[-1].device)) {
            *is_part |= known(next->weights_bytes) != known(next[-1].weights_bytes);
            whole.weights_bytes = sum_of_known(whole.weights_bytes, next->weights_bytes);
            whole.cache_bytes = sum_of_known(whole.cache_bytes, next->cache_bytes);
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
    bool is_part = false;
    const struct server whole = whole_of(servers, &is_part), *server = &whole;
    const struct server_kind *kind = server_kind(server);
    int64_t token_bytes = is_part ? NO_VALUE : server_token_bytes(server),
            tokens = fitting_tokens(servers);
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
            NUMBER("needed_bytes", server->needed_bytes),
            NUMBER("model_bytes", server->model_bytes), NUMBER("is_part", is_part),
            NUMBER("starts", server->starts), NUMBER("weight_bytes", server->weights_bytes),
            NUMBER("cache_bytes", positive(server->cache_bytes)),
            NUMBER("lacking_bytes", positive(known_difference(0, server->cache_bytes))),
            NUMBER("pool_bytes", server_pool_bytes(server)), NUMBER("share", server->share),
            NUMBER("share_percent", scaled(known_sum(server->share, HUNDREDTH / 2), 1, HUNDREDTH)),
            NUMBER("cache_tokens", positive(server->cache_tokens)),
            NUMBER("held_length", held_length(server)), NUMBER("token_bytes", token_bytes),
            NUMBER("max_tokens", server->max_length),
            NUMBER("trained_tokens", server->trained_length),
            NUMBER("requests_hundredths",
                   isnan(concurrency) ? NO_VALUE : llround(concurrency * 100)),
            NUMBER("is_short", concurrency < 1), NUMBER("is_uneven", server->is_uneven),
            NUMBER("is_quantized", server->is_quantized),
            NUMBER("quantized_bytes",
                   size_of(kind->quantized_part, larger(server->cache_bytes, 0))),
            NUMBER("hundredth_tokens",
                   scaled(scaled(server_pool_bytes(server), 1, 100), 1, token_bytes)),
            NUMBER("request_share", share_for(server, request_bytes)),
            NUMBER("least_share",
                   known(least_share) ? round_up(least_share, THOUSANDTH) : NO_VALUE),
            NUMBER("working_share",
                   working_share > larger(least_share, server->share) ? working_share : NO_VALUE),
            NUMBER("fitting_context", tokens),
            NUMBER("fitting_length", known(server->max_length)
                                         ? scaled(tokens, server->max_length, server->cache_tokens)
                                         : tokens),
            NUMBER("layers", server->layers), NUMBER("gpu_layers", server->gpu_layers),
            NUMBER("fitting_layers", fitting_layers(servers))));
}
