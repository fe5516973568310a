/* The commands that answer from the store's views. */
#ifndef REPORT_QUERY_H
#define REPORT_QUERY_H

#include "result/result.h"
#include "store/store.h"

/* Without SQL, it lists the views and their columns. */
int report_query(struct store *store, const char *sql, struct result *result, struct error *err);
int report_runs(struct store *store, struct result *result, struct error *err);

#endif
