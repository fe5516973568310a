#include "store/sql.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static const char *path_of(const struct store *store)
{
    return store->path ? store->path : "(temporary)";
}

int sql_damaged(const struct store *store, struct error *err)
{
    return error_set(
        err,
        "the store '%s' is damaged, or was moved after a kill without its '-journal' file; restore "
        "it from a copy, or ingest the recordings into another with --db",
        path_of(store));
}

int sql_not_a_store(const struct store *store, struct error *err)
{
    return error_set(err, "'%s' is not a gpumem-analyze store; name another with --db",
                     path_of(store));
}

int store_file_explain(const struct store *store, int cause, struct error *err)
{
    static const struct {
        int causes[3];
        const char *why, *remedy;
    } rows[] = {
        {{ENOENT, ENOTDIR}, "its folder does not exist", "make the folder"},
        {{EACCES, EPERM}, "permission is denied", "make it and its folder writable"},
        {{EROFS}, "its file system is read-only", "copy it"},
        {{ENOSPC}, "the disk is full", "free some space"},
        {{EDQUOT}, "your quota is used up", "free some space"},
        {{EFBIG}, "it would pass the limit on a file's size", "raise `ulimit -f`"},
        {{ENOLCK, ENOSYS, EOPNOTSUPP},
         "its file system has no locks, as Lustre without the flock option",
         "keep it on a local disk"},
    };
    const char *why = strerror(cause), *remedy = "check the disk";

    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (size_t i = 0; i < COUNT_OF(rows[row].causes); i++) {
            if (cause && rows[row].causes[i] == cause) {
                why = rows[row].why;
                remedy = rows[row].remedy;
            }
        }
    }
    if (!store->path)
        return error_set(err,
                         "cannot use a temporary store: %s; %s, or name another folder in TMPDIR",
                         why, remedy);
    return error_set(err, "cannot use the store '%s': %s; %s, or name another with --db",
                     store->path, why, remedy);
}

int sql_fail(struct store *store, struct error *err)
{
    int code = sqlite3_errcode(store->db), cause = sqlite3_system_errno(store->db);

    if (code == SQLITE_NOMEM)
        memory_check(NULL);
    switch (code) {
    case SQLITE_NOTADB:
        return sql_not_a_store(store, err);
    case SQLITE_CORRUPT:
    case SQLITE_CONSTRAINT:
        return sql_damaged(store, err);
    case SQLITE_FULL:
        return store_file_explain(store, ENOSPC, err);
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return store_file_explain(store, EACCES, err);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return store_file_explain(store, cause ? cause : EIO, err);
    default:
        return error_set(err, "the store '%s': %s", path_of(store), sqlite3_errmsg(store->db));
    }
}

int sql_script(struct store *store, const char *sql, struct error *err)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : sql_fail(store, err);
}

sqlite3_stmt *sql_prepare(struct store *store, struct error *err, const char *sql,
                          const char *types, ...)
{
    sqlite3_stmt *statement;
    va_list arguments;

    if (sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL) != SQLITE_OK) {
        sql_fail(store, err);
        return NULL;
    }
    va_start(arguments, types);
    for (int i = 0; types[i]; i++) {
        int64_t number = types[i] == 'i' ? va_arg(arguments, int64_t) : NO_VALUE;
        if (types[i] == 's')
            sqlite3_bind_text(statement, i + 1, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        else if (known(number))
            sqlite3_bind_int64(statement, i + 1, number);
    }
    va_end(arguments);
    return statement;
}

int sql_finish(struct store *store, sqlite3_stmt *statement, int status, struct error *err)
{
    int rc = status == SQLITE_DONE || status == SQLITE_ROW ? 0 : sql_fail(store, err);

    sqlite3_finalize(statement);
    return rc;
}

int sql_run(struct store *store, sqlite3_stmt *statement, int64_t *value, struct error *err)
{
    if (!statement)
        return -1;
    int status = sqlite3_step(statement);
    if (value)
        *value = status == SQLITE_ROW ? sql_integer(statement, 0) : NO_VALUE;
    return sql_finish(store, statement, status, err);
}

int64_t sql_integer(sqlite3_stmt *statement, int column)
{
    sqlite3_value *value = sqlite3_column_value(statement, column);

    return sqlite3_value_type(value) == SQLITE_NULL ? NO_VALUE : sqlite3_value_int64(value);
}

const char *sql_borrowed_text(sqlite3_stmt *statement, int column)
{
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return NULL;
    return memory_check((void *)sqlite3_column_text(statement, column));
}

const char *sql_text(sqlite3_stmt *statement, int column, struct intern *strings)
{
    return intern_string(strings, sql_borrowed_text(statement, column));
}
