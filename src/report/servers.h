/* The `servers` table, in `summary` and in `plan`. */
#ifndef REPORT_SERVERS_H
#define REPORT_SERVERS_H

#include "analysis/predict/serving/servers.h"
#include "report/reports.h"

/* The empty table, with `count` columns of the caller's before its own. */
struct table *servers_add_table(struct result *result, const struct column *first, size_t count);
/* Fills a row's own columns. */
void servers_put_row(struct table *table, const struct server *server);

/* Adds the table, and a headline if it has a row. */
struct table *report_servers(const server_list *servers, struct result *result);

#endif
