/* What the files of the store share: the connection, and running SQL on it. */
#ifndef STORE_SQL_H
#define STORE_SQL_H

#include <sqlite3.h>

#include "store/store.h"

enum { STORE_APPLICATION_ID = 0x47504d41 /* "GPMA" */ };

enum statement_kind { STATEMENT_SELECTS, STATEMENT_INSERTS, STATEMENT_APPENDS };

struct kept_statement {
    const struct row_type *type;
    enum statement_kind kind;
    sqlite3_stmt *statement;
};

struct given_rows {
    const struct row_type *type;
    const char *items;
    size_t count;
    int64_t id; /* of the first; the others count on */
};

/* What has been written of one device's blocks, until their snapshot is complete. */
struct written_blocks {
    int64_t device, trace_id;
    size_t count;
    VEC(size_t) unfinished; /* they were still live, and must be written again */
    struct intern kinds;
};

struct store {
    sqlite3 *db;
    char *path; /* NULL for a temporary store */
    int fd;     /* see file.c; -1 if the file is not held */
    enum store_access access;
    bool needs_deriving, is_writing;
    bool has_leftovers; /* see store_purge */
    void (*on_wait)(const char *path);
    VEC(struct kept_statement) kept;
    VEC(struct written_blocks) early;
    struct given_rows given; /* only during an insertion */
};

/* Describes SQLite's last error; returns -1. */
int sql_fail(struct store *store, struct error *err);
/* For rows that SQLite reads well but that make no sense; returns -1. */
int sql_damaged(const struct store *store, struct error *err);

int sql_not_a_store(const struct store *store, struct error *err);
/* Describes an errno; returns -1. */
int store_file_explain(const struct store *store, int cause, struct error *err);

/* Any number of statements, without parameters. */
int sql_script(struct store *store, const char *sql, struct error *err);

/* `types` has a letter for each parameter: 'i' for an int64_t, 's' for a string. NO_VALUE and NULL
 * are bound as null. The caller finalizes the statement; NULL on failure. */
sqlite3_stmt *sql_prepare(struct store *store, struct error *err, const char *sql,
                          const char *types, ...);
/* Runs and finalizes a statement, which may be that NULL. `value`, if not NULL, gets the first
 * column of the first row, or NO_VALUE. */
int sql_run(struct store *store, sqlite3_stmt *statement, int64_t *value, struct error *err);
#define sql_do(store, err, ...) sql_run(store, sql_prepare(store, err, __VA_ARGS__), NULL, err)
#define sql_value(store, value, err, ...)                                                          \
    sql_run(store, sql_prepare(store, err, __VA_ARGS__), value, err)
/* Finalizes a statement whose last step gave `status`. */
int sql_finish(struct store *store, sqlite3_stmt *statement, int status, struct error *err);

int64_t sql_integer(sqlite3_stmt *statement, int column);
/* Valid until the next step. */
const char *sql_borrowed_text(sqlite3_stmt *statement, int column);
const char *sql_text(sqlite3_stmt *statement, int column, struct intern *strings);

void store_forget_early_blocks(struct store *store);

/* given_rows.c. Returns SQLite's status. */
int given_rows_register(struct store *store);

/* file.c */

/* Opens and locks it; for a reader, `fd` stays -1 if it does not exist. */
int store_file_hold(struct store *store, struct error *err);
/* Has the system start on what is written so far, so that the commit waits for less. */
void store_file_start_syncing(const struct store *store);
void store_file_remove_if_empty(const struct store *store);
/* Only once SQLite has closed it, as closing any descriptor drops SQLite's locks. */
void store_file_let_go(struct store *store);

/* schema.c. Each needs a transaction. */

enum schema_state { SCHEMA_EMPTY, SCHEMA_OLDER, SCHEMA_STALE, SCHEMA_CURRENT };

/* Fails for a file that is not a store, or is from a newer release. */
int schema_inspect(struct store *store, enum schema_state *state, struct error *err);
/* Brings the tables up to date; the derived ones are then empty. */
int schema_update(struct store *store, struct error *err);

#endif
