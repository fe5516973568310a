/* A server on another GPU, or with another length or type of cache. */
#include "analysis/predict/serving/arithmetic.h"

/* What a CUDA context takes before a server looks at what is free. Most take 300 to 800 MiB. */
#define CONTEXT_BYTES (512 * MIB)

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
    const struct server_kind *kind = server_kind(server);
    /* What it takes beside its cache is best known from all that it took. */
    int64_t rest_bytes = known_difference(
        scaled(server_pool_bytes(server), server->share, WHOLE_SHARE), server->cache_bytes);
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
            server_pool_bytes(server) > 0
                ? smaller(scaled(change.limit_bytes, 100, server_pool_bytes(server)) * HUNDREDTH,
                          kind->most_share)
                : NO_VALUE;
    else if (!known(server->share))
        server->share = kind->usual_share;
    int64_t budget_bytes = scaled(server_pool_bytes(server), server->share, WHOLE_SHARE);
    resize_cache(server, known_difference(known(budget_bytes) ? budget_bytes : change.limit_bytes,
                                          rest_bytes));
    return is_whole;
}

static void set_length(struct server *server, int64_t length)
{
    int64_t old_length = known(server->max_length) ? server->max_length : server->cache_tokens;

    if (server_kind(server)->sizing == BY_TOKENS) {
        server->cache_bytes =
            server->is_uneven > 0 ? NO_VALUE : scaled(server->cache_bytes, length, old_length);
        server->cache_tokens = scaled(server->cache_tokens, length, old_length);
    } else if (server->is_uneven > 0 && server_kind(server)->sizing == SHARE_OF_TOTAL) {
        server->cache_tokens = NO_VALUE; /* vLLM counts them for requests of the full length */
    }
    server->needed_bytes =
        server->is_uneven > 0 ? NO_VALUE : scaled(server->needed_bytes, length, old_length);
    server->concurrency_hundredths = NO_VALUE;
    server->max_length = length;
}

static void quantize_cache(struct server *server)
{
    int64_t part = (int64_t)(server_kind(server)->quantized_part * WHOLE_SHARE);

    server->is_quantized = 1;
    if (server_kind(server)->sizing == BY_TOKENS) {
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
    int64_t spare_bytes = known_difference(server_cache_room(server), server->cache_bytes);

    if (server_kind(server)->sizing == BY_TOKENS) {
        /* It got as far as its last buffer, with a cache as large. */
        if (!is_moved && known(logged->activation_bytes) && known(server->cache_bytes) &&
            server->cache_bytes <= logged->cache_bytes)
            return 1;
        return known(spare_bytes) ? spare_bytes >= 0 : NO_VALUE;
    }
    if ((known(server->cache_bytes) && server->cache_bytes <= 0) ||
        (is_moved && server->is_fixed > 0 && known(spare_bytes) && spare_bytes < 0))
        return 0;
    if (!is_moved && server->max_length <= logged->max_length && server_concurrency(logged) >= 1)
        return 1;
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
