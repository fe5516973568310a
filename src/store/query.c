#include "store/query.h"

#include "base/text.h"
#include "store/sql.h"

static int only_reading(void *context, int action, const char *first, const char *second,
                        const char *database, const char *view)
{
    (void)context, (void)database, (void)view;
    /* The first use of json_each or a pragma's table asks for this, and writes nothing. */
    if (action == SQLITE_UPDATE && same_string(first, "sqlite_master"))
        return SQLITE_OK;
    if (action == SQLITE_PRAGMA)
        return !second || same_string(first, "table_info") ? SQLITE_OK : SQLITE_DENY;
    return action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_FUNCTION ||
                   action == SQLITE_RECURSIVE
               ? SQLITE_OK
               : SQLITE_DENY;
}

static const char *hexadecimal(sqlite3_stmt *row, int column, struct intern *strings)
{
    const unsigned char *bytes = sqlite3_column_blob(row, column);
    struct text digits = {0};

    for (int i = 0; i < sqlite3_column_bytes(row, column); i++)
        text_printf(&digits, "%02x", bytes[i]);
    const char *text = intern_string(strings, text_string(&digits));
    text_release(&digits);
    return text;
}

static struct query_cell read_cell(sqlite3_stmt *row, int column, struct intern *strings)
{
    switch (sqlite3_column_type(row, column)) {
    case SQLITE_INTEGER:
        return (struct query_cell){QUERY_INTEGER, .integer = sqlite3_column_int64(row, column)};
    case SQLITE_FLOAT:
        return (struct query_cell){QUERY_REAL, .real = sqlite3_column_double(row, column)};
    case SQLITE_TEXT:
        return (struct query_cell){QUERY_TEXT, .text = sql_text(row, column, strings)};
    case SQLITE_BLOB:
        return (struct query_cell){QUERY_TEXT, .text = hexadecimal(row, column, strings)};
    default:
        return (struct query_cell){.type = QUERY_NULL};
    }
}

static int refuse_writing(struct error *err)
{
    return error_set(err, "a query may only read; use 'ingest' and 'remove' to change the store");
}

static int explain(struct store *store, struct error *err)
{
    int code = sqlite3_errcode(store->db);

    if (code == SQLITE_AUTH)
        return refuse_writing(err);
    if (code != SQLITE_ERROR)
        return sql_fail(store, err);
    return error_set(err,
                     "the query failed: %s; 'gpumem-analyze query' without SQL lists the views "
                     "and their columns",
                     sqlite3_errmsg(store->db));
}

static int read_rows(struct store *store, sqlite3_stmt *statement, struct query_answer *out,
                     struct error *err)
{
    int columns = sqlite3_column_count(statement), status;

    for (int column = 0; column < columns; column++)
        VEC_PUSH(&out->columns,
                 intern_string(&out->strings, sqlite3_column_name(statement, column)));
    while ((status = sqlite3_step(statement)) == SQLITE_ROW)
        for (int column = 0; column < columns; column++)
            VEC_PUSH(&out->cells, read_cell(statement, column, &out->strings));
    return status == SQLITE_DONE ? 0 : explain(store, err);
}

int store_query(struct store *store, const char *sql, struct query_answer *out, struct error *err)
{
    sqlite3_stmt *statement = NULL, *another = NULL;
    int rc;

    *out = (struct query_answer){0};
    sqlite3_set_authorizer(store->db, only_reading, NULL);
    if (sqlite3_prepare_v2(store->db, sql, -1, &statement, &sql) != SQLITE_OK ||
        sqlite3_prepare_v2(store->db, sql, -1, &another, NULL) != SQLITE_OK)
        rc = explain(store, err);
    else if (!statement || another)
        rc = error_misuse(err, "a query is one SQL statement");
    else if (!sqlite3_stmt_readonly(statement))
        rc = refuse_writing(err);
    else
        rc = read_rows(store, statement, out, err);
    sqlite3_finalize(statement);
    sqlite3_finalize(another);
    sqlite3_set_authorizer(store->db, NULL, NULL);
    return rc;
}

void query_answer_release(struct query_answer *answer)
{
    VEC_RELEASE(&answer->columns);
    VEC_RELEASE(&answer->cells);
    intern_release(&answer->strings);
}
