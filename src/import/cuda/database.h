/* Reads an SQLite file that another program wrote, and that nothing vouches for: only its plain
 * tables, never a view, and with no more work than its size warrants. The first failure is latched,
 * and from then on every table is empty. */
#ifndef IMPORT_CUDA_DATABASE_H
#define IMPORT_CUDA_DATABASE_H

#include <sqlite3.h>

#include "base/stream.h"
#include "model/run.h"

struct database {
    sqlite3 *connection;
    int64_t work_left;
    char failure[160]; /* empty if there was none */
};

/* A compressed or piped file is first copied to a temporary one. The caller closes the connection,
 * even after a failure. */
int database_open(struct database *database, struct stream *stream, struct error *err);

bool database_has(struct database *database, const char *table);
/* The columns, named with spaces between, in that order. Tools omit tables and columns by release:
 * a missing column reads as NULL, and a missing table gives NULL, which has no rows. */
sqlite3_stmt *database_select(struct database *database, const char *table, const char *columns);
/* NULL if the query names something that is missing. */
sqlite3_stmt *database_query(struct database *database, const char *sql);
/* Moves to the next row. After the last one it frees `rows` and returns false. */
bool database_next(struct database *database, sqlite3_stmt *rows);
/* The text that `lookup`, a query with one parameter, gives for `id`; else NULL. */
const char *database_lookup(struct database *database, sqlite3_stmt *lookup, int64_t id,
                            struct intern *strings);

/* NO_VALUE, or NULL, unless the cell has that type. */
int64_t database_integer(sqlite3_stmt *row, int column);
/* Reads the cells from `column` on into each integer, up to a NULL. */
void database_integers(sqlite3_stmt *row, int column, ...) __attribute__((sentinel));
const char *database_text(sqlite3_stmt *row, int column, struct intern *strings);

/* Each fills the source's log from one profiler's tables. */
void nsight_read(struct database *database, struct source *source);
void nvprof_read(struct database *database, struct source *source);

#endif
