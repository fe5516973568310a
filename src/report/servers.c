#include "report/servers.h"

#include "report/findings/findings.h"

static const struct column columns[] = {
    {"server", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"device", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"weights_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"cache_bytes", "KV cache", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"activation_bytes", "activations", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"graph_bytes", "CUDA graphs", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"other_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"cache_tokens", "tokens", COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"token_bytes", "a token", COLUMN_BYTES, FOR_SCRIPTS},
    {"max_length", "length", COLUMN_INTEGER, FOR_SCRIPTS},
    {"concurrency", "requests", COLUMN_REAL, FOR_SCRIPTS},
};

struct table *servers_add_table(struct result *result, const struct column *first, size_t count)
{
    enum { MOST_ROWS = 16 };
    struct table *table = result_add_table(result, "servers", NULL, first, count);

    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table_add_column(table, columns[i]);
    table->terminal_rows = MOST_ROWS;
    return table;
}

void servers_put_row(struct table *table, const struct server *server)
{
    /* What is left for a cache may be less than nothing, but no cache is. */
    int64_t cache_bytes = known(server->cache_bytes) ? larger(server->cache_bytes, 0) : NO_VALUE;

    table_put(table, server->program, server->rank, server->device, server->weights_bytes,
              cache_bytes, server->activation_bytes, server->graph_bytes, server->other_bytes);
    table_put(table, server->cache_tokens, server_token_bytes(server), server->max_length,
              server_concurrency(server));
}

struct table *report_servers(const server_list *servers, struct result *result)
{
    struct table *table = servers_add_table(result, NULL, 0);
    struct arena arena = {0};
    const char *words = figures_words("server", servers_figures(servers, &arena), result);

    VEC_EACH (const struct server, server, servers)
        servers_put_row(table, server);
    if (*words)
        VEC_PUSH(&result->headlines, words);
    arena_release(&arena);
    return table;
}
