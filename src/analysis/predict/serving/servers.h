/* The arithmetic of inference servers: what a cache holds, and what it would hold with another
 * setting or GPU. vLLM and SGLang take a share of the GPU and give the cache what is left of it.
 * llama.cpp and Ollama are given a number of tokens, and take what those need. */
#ifndef ANALYSIS_PREDICT_SERVING_SERVERS_H
#define ANALYSIS_PREDICT_SERVING_SERVERS_H

#include "model/diagnosis.h"
#include "model/run.h"

typedef VEC(struct server) server_list;

/* Those that --rank and --device admit. The caller releases the list. */
server_list servers_of(const struct run *run, int64_t rank, int64_t device);

/* NO_VALUE where the log does not tell, or tokens have no one size. */
int64_t server_token_bytes(const struct server *server);
/* How many requests of full length the cache holds; else NaN. */
double server_concurrency(const struct server *server);

/* Each is 0 where it stays as logged. */
struct server_change {
    int64_t gpu_bytes, length;
    int64_t limit_bytes; /* the most that the server may take of its GPU */
    bool quantizes_cache;
};

struct servers_estimate {
    server_list servers; /* the caller releases it */
    int64_t fits;        /* whether it starts and holds a request of full length; else NO_VALUE */
    bool is_upper_bound; /* the log leaves out something that takes from the cache */
};

struct servers_estimate servers_changed(const server_list *servers, struct server_change change);

/* The figures that words about a list of them may use; figures.c names them. A server whose layers
 * lie on several GPUs counts as their sum, and of ranks the one with the least cache counts. */
const struct finding_figure *servers_figures(const server_list *servers, struct arena *arena);

#endif
