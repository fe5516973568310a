/* The user's own SQL, which may only read. */
#ifndef STORE_QUERY_H
#define STORE_QUERY_H

#include "model/query_answer.h"
#include "store/store.h"

/* One statement. The caller releases `out` also on failure. */
int store_query(struct store *store, const char *sql, struct query_answer *out, struct error *err);
void query_answer_release(struct query_answer *answer);

#endif
