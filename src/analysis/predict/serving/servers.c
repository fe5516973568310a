/* The servers of a run, and what follows from their logs as they stand. */
#include "analysis/predict/serving/arithmetic.h"

static const struct server_kind kinds[] = {
    {"vllm", "vLLM", SHARE_OF_TOTAL, 90 * HUNDREDTH, 97 * HUNDREDTH, 0.5},
    {"sglang", "SGLang", SHARE_OF_FREE, 85 * HUNDREDTH, 97 * HUNDREDTH, 0.5},
    {"ollama", "Ollama", BY_TOKENS, NO_VALUE, NO_VALUE, 17.0 / 32},
    {"llama.cpp", "llama.cpp", BY_TOKENS, NO_VALUE, NO_VALUE, 17.0 / 32},
};

const struct server_kind *server_kind(const struct server *server)
{
    const struct server_kind *kind = kinds;

    while (kind < &kinds[COUNT_OF(kinds) - 1] && !same_string(kind->program, server->program))
        kind++;
    return kind;
}

int64_t server_pool_bytes(const struct server *server)
{
    return server->is_fixed > 0                            ? NO_VALUE
           : server_kind(server)->sizing == SHARE_OF_TOTAL ? server->total_bytes
           : server_kind(server)->sizing == SHARE_OF_FREE  ? server->free_bytes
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
            int64_t taken = scaled(known_sum(server->weights_bytes, server->cache_bytes),
                                   WHOLE_SHARE, server_pool_bytes(server));
            if (server_kind(server)->sizing == SHARE_OF_FREE && !known(server->share) &&
                known(taken))
                server->share = (taken + THOUSANDTH / 2) / THOUSANDTH * THOUSANDTH;
            int64_t left_bytes =
                known_difference(scaled(server_pool_bytes(server), server->share, WHOLE_SHARE),
                                 server->weights_bytes);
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
        (server->is_uneven > 0 && server_kind(server)->sizing == SHARE_OF_TOTAL))
        return NAN;
    return (double)server->cache_tokens / (double)server->max_length;
}

int64_t server_cache_room(const struct server *server)
{
    int64_t rest_bytes = known(server->activation_bytes) ? server->activation_bytes : MARGIN_BYTES;

    return known_difference(
        server->free_bytes,
        known_sum(server->weights_bytes, rest_bytes + larger(server->other_bytes, 0)));
}
