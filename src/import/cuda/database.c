#include "import/cuda/database.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

enum {
    MAX_VALUE_BYTES = 1 << 20,
    /* In instructions of SQLite's engine. Reading a sound table takes less than one a byte. */
    WORK_PER_BYTE = 20,
    WORK_BETWEEN_CHECKS = 1000,
};

static void fail(struct database *database)
{
    if (!*database->failure)
        snprintf(database->failure, sizeof database->failure, "%s",
                 database->work_left < 0 ? "reading it takes far more work than its size warrants"
                                         : sqlite3_errmsg(database->connection));
}

static int is_overworked(void *state)
{
    struct database *database = state;

    database->work_left -= WORK_BETWEEN_CHECKS;
    return database->work_left < 0;
}

/* "immutable" keeps SQLite from locking the file, or making a journal beside it. */
static int open_path(struct database *database, const char *path, struct error *err)
{
    struct text uri = {0};
    struct stat status;

    text_puts(&uri, "file:");
    for (const char *at = path; *at; at++)
        text_printf(&uri, "%%%02x", (unsigned char)*at);
    text_puts(&uri, "?immutable=1");
    int rc = sqlite3_open_v2(uri.bytes, &database->connection,
                             SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    text_release(&uri);
    if (rc != SQLITE_OK || stat(path, &status) < 0)
        return error_set(err, "cannot open it as a database: %s", sqlite3_errstr(rc));

    sqlite3 *connection = database->connection;
    sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_drop_modules(connection, NULL);
    sqlite3_limit(connection, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    database->work_left = (status.st_size + MIB) * WORK_PER_BYTE;
    sqlite3_progress_handler(connection, WORK_BETWEEN_CHECKS, is_overworked, database);
    if (sqlite3_exec(connection, "PRAGMA cell_size_check = ON; SELECT count(*) FROM sqlite_master",
                     NULL, NULL, NULL) != SQLITE_OK)
        fail(database);
    return 0;
}

static bool copy_out(struct stream *stream, int fd)
{
    while (stream_fill(stream, 1)) {
        ssize_t written = write(fd, stream->cursor, (size_t)(stream->limit - stream->cursor));
        if (written < 0)
            return false;
        stream->cursor += written;
    }
    return true;
}

int database_open(struct database *database, struct stream *stream, struct error *err)
{
    const char *folder = getenv("TMPDIR");
    struct text path = {0};
    int rc;

    *database = (struct database){0};
    if (stream_plain_path(stream))
        return open_path(database, stream_plain_path(stream), err);
    text_printf(&path, "%s/gpumem-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkstemp(path.bytes);
    if (fd >= 0 && copy_out(stream, fd))
        rc = open_path(database, path.bytes, err);
    else
        rc = error_set(err, "cannot unpack it to '%s': %s; set TMPDIR to a folder with room",
                       path.bytes, strerror(errno));
    if (fd >= 0) {
        unlink(path.bytes);
        close(fd);
    }
    text_release(&path);
    return rc;
}

/* A NULL `column` asks for the table itself. */
static bool has_column(struct database *database, const char *table, const char *column)
{
    return !*database->failure &&
           sqlite3_table_column_metadata(database->connection, NULL, table, column, NULL, NULL,
                                         NULL, NULL, NULL) == SQLITE_OK;
}

bool database_has(struct database *database, const char *table)
{
    return has_column(database, table, NULL);
}

sqlite3_stmt *database_query(struct database *database, const char *sql)
{
    sqlite3_stmt *rows = NULL;

    sqlite3_prepare_v2(database->connection, sql, -1, &rows, NULL);
    return rows;
}

sqlite3_stmt *database_select(struct database *database, const char *table, const char *columns)
{
    struct text sql = {0}, name = {0};

    if (!database_has(database, table))
        return NULL;
    for (const char *at = columns; *at; at += name.length + (at[name.length] == ' ')) {
        text_clear(&name);
        text_append(&name, at, strcspn(at, " "));
        text_puts(&sql, at == columns ? "SELECT " : ", ");
        if (has_column(database, table, name.bytes))
            text_printf(&sql, "\"%s\"", name.bytes);
        else
            text_puts(&sql, "NULL");
    }
    text_printf(&sql, " FROM %s", table);
    sqlite3_stmt *rows = database_query(database, sql.bytes);
    if (!rows)
        fail(database);
    text_release(&sql);
    text_release(&name);
    return rows;
}

static bool step(struct database *database, sqlite3_stmt *rows)
{
    if (!rows || *database->failure)
        return false;
    int rc = sqlite3_step(rows);
    if (rc != SQLITE_ROW && rc != SQLITE_DONE)
        fail(database);
    return rc == SQLITE_ROW;
}

bool database_next(struct database *database, sqlite3_stmt *rows)
{
    if (step(database, rows))
        return true;
    sqlite3_finalize(rows);
    return false;
}

const char *database_lookup(struct database *database, sqlite3_stmt *lookup, int64_t id,
                            struct intern *strings)
{
    if (!lookup || !known(id))
        return NULL;
    sqlite3_reset(lookup);
    sqlite3_bind_int64(lookup, 1, id);
    return step(database, lookup) ? database_text(lookup, 0, strings) : NULL;
}

int64_t database_integer(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_INTEGER ? sqlite3_column_int64(row, column)
                                                              : NO_VALUE;
}

void database_integers(sqlite3_stmt *row, int column, ...)
{
    va_list integers;

    va_start(integers, column);
    for (int64_t *integer; (integer = va_arg(integers, int64_t *));)
        *integer = database_integer(row, column++);
    va_end(integers);
}

const char *database_text(sqlite3_stmt *row, int column, struct intern *strings)
{
    if (sqlite3_column_type(row, column) != SQLITE_TEXT || !sqlite3_column_bytes(row, column))
        return NULL;
    return intern_string(strings, (const char *)sqlite3_column_text(row, column));
}
