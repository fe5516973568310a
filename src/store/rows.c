#include "store/rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

enum { ROWS_WORTH_ASKING = 64 };

static void append_columns(struct text *sql, const struct row_type *type)
{
    for (const struct field *field = type->fields; field->column; field++)
        text_printf(sql, "%s[%s]", field == type->fields ? "" : ",", field->column);
}

static sqlite3_stmt *kept_statement(const struct rows *rows, const struct row_type *type,
                                    enum statement_kind kind)
{
    VEC_EACH (const struct kept_statement, kept, &rows->store->kept)
        if (kept->type == type && kept->kind == kind)
            return kept->statement;
    return NULL;
}

/* Releases `sql`. */
static sqlite3_stmt *keep_statement(struct rows *rows, const struct row_type *type,
                                    enum statement_kind kind, struct text *sql)
{
    sqlite3_stmt *statement = sql_prepare(rows->store, rows->err, sql->bytes, "");

    text_release(sql);
    if (statement)
        VEC_PUSH(&rows->store->kept, (struct kept_statement){type, kind, statement});
    else
        rows->rc = -1;
    return statement;
}

static sqlite3_stmt *insert_statement(struct rows *rows, const struct row_type *type,
                                      enum statement_kind kind)
{
    sqlite3_stmt *statement = kept_statement(rows, type, kind);
    struct text sql = {0};

    if (statement)
        return statement;
    /* Nothing can make it abort halfway, so SQLite keeps no journal for the statement. */
    text_printf(&sql, "INSERT OR REPLACE INTO %s (%s,", type->table,
                type->owner_column ? type->owner_column : "id");
    append_columns(&sql, type);
    text_puts(&sql, kind == STATEMENT_APPENDS ? ") SELECT NULL" : ") SELECT c0");
    for (int column = 1; type->fields[column - 1].column; column++)
        text_printf(&sql, ",c%d", column);
    text_puts(&sql, " FROM given_rows");
    return keep_statement(rows, type, kind, &sql);
}

static void parse_list(const char *list, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *end = NULL;
        numbers[i] = list && *list ? strtoll(++list, &end, 10) : NO_VALUE;
        if (end == list)
            numbers[i] = NO_VALUE;
        list = list ? strchr(list, ',') : NULL;
    }
}

/* Whether the table has no row from this id on. */
static bool ends_before(struct rows *rows, const struct row_type *type, int64_t id)
{
    char sql[96];
    int64_t last = NO_VALUE;

    sqlite3_snprintf(sizeof sql, sql, "SELECT max(id) FROM %s", type->table);
    if (rows->rc == 0)
        rows->rc = sql_value(rows->store, &last, rows->err, sql, "");
    return !known(last) || last < id;
}

static void insert_given(struct rows *rows, enum statement_kind kind, struct given_rows given)
{
    sqlite3_stmt *statement =
        given.count && rows->rc == 0 ? insert_statement(rows, given.type, kind) : NULL;

    if (!statement)
        return;
    rows->store->given = given;
    if (sqlite3_step(statement) != SQLITE_DONE)
        rows->rc = sql_fail(rows->store, rows->err);
    sqlite3_reset(statement);
    rows->store->given = (struct given_rows){0};
}

/* SQLite gives a row without an id the next after the table's last, and saves the search for its
 * place. So at the end of a table, only the first row is given its id. */
void rows_insert(struct rows *rows, const struct row_type *type, size_t first, const void *items,
                 size_t count)
{
    int64_t id =
        type->owner_column ? rows->owner : (int64_t)(((uint64_t)rows->owner << 32) + first);
    bool appends = count >= ROWS_WORTH_ASKING && ends_before(rows, type, id);

    insert_given(rows, STATEMENT_INSERTS,
                 (struct given_rows){type, items, appends ? 1 : count, id});
    if (appends)
        insert_given(
            rows, STATEMENT_APPENDS,
            (struct given_rows){type, (const char *)items + type->size, count - 1, id + 1});
}

void rows_add(struct rows *rows, const struct row_type *type, const void *item, int64_t *id)
{
    *id = NO_VALUE;
    rows_insert(rows, type, 0, item, 1);
    *id = sqlite3_last_insert_rowid(rows->store->db);
}

#define OF_OWNER " WHERE id BETWEEN ?1 << 32 AND (?1 << 32) + 0xffffffff"

static sqlite3_stmt *select_statement(struct rows *rows, const struct row_type *type)
{
    sqlite3_stmt *statement = kept_statement(rows, type, STATEMENT_SELECTS);
    struct text sql = {0};

    if (statement)
        return statement;
    text_puts(&sql, "SELECT ");
    append_columns(&sql, type);
    if (type->owner_column)
        text_printf(&sql, " FROM %s WHERE %s = ?", type->table, type->owner_column);
    else
        text_printf(&sql, " FROM %s" OF_OWNER, type->table);
    return keep_statement(rows, type, STATEMENT_SELECTS, &sql);
}

static void read_row(struct rows *rows, const struct row_type *type, sqlite3_stmt *statement,
                     char *item)
{
    for (int column = 0; type->fields[column].column; column++) {
        const struct field *field = &type->fields[column];
        void *member = item + field->offset;
        if (field->kind == FIELD_INTEGER)
            *(int64_t *)member = sql_integer(statement, column);
        else if (field->kind == FIELD_TEXT)
            *(const char **)member = sql_text(statement, column, rows->strings);
        else
            parse_list(sql_borrowed_text(statement, column), member, field->size / sizeof(int64_t));
    }
}

void rows_visit(struct rows *rows, const struct row_type *type,
                void (*visit)(void *context, const void *item), void *context)
{
    rows_visit_statement(rows, type, rows->rc == 0 ? select_statement(rows, type) : NULL, visit,
                         context);
}

void rows_visit_statement(struct rows *rows, const struct row_type *type, sqlite3_stmt *statement,
                          void (*visit)(void *context, const void *item), void *context)
{
    int status = SQLITE_DONE;

    if (!statement)
        return;
    char *item = xcalloc(1, type->size);
    sqlite3_bind_int64(statement, 1, rows->owner);
    while (rows->rc == 0 && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        read_row(rows, type, statement, item);
        visit(context, item);
    }
    free(item);
    if (status != SQLITE_DONE && status != SQLITE_ROW)
        rows->rc = sql_fail(rows->store, rows->err);
    sqlite3_reset(statement);
}

struct collection {
    char *items;
    size_t count, capacity, size;
};

static void collect(void *context, const void *item)
{
    struct collection *all = context;

    if (all->count == all->capacity)
        all->items = vec_grow(all->items, &all->capacity, all->count + 1, all->size);
    memcpy(all->items + all->count++ * all->size, item, all->size);
}

void rows_remove(struct rows *rows, const struct row_type *type)
{
    struct text sql = {0};

    text_printf(&sql, "DELETE FROM %s" OF_OWNER, type->table);
    if (rows->rc == 0)
        rows->rc = sql_do(rows->store, rows->err, sql.bytes, "i", rows->owner);
    text_release(&sql);
}

void rows_write(struct rows *rows, enum rows_verb verb, const struct row_type *type,
                const void *items, size_t count)
{
    if (verb == ROWS_INSERT)
        rows_insert(rows, type, 0, items, count);
    else if (verb == ROWS_PACK)
        packed_insert(rows, type, (struct sample_walk){NULL, items, count, .size = type->size});
    else
        rows_remove(rows, type);
}

void *rows_load(struct rows *rows, enum rows_verb verb, const struct row_type *type, void *old,
                size_t *count)
{
    struct collection all = {.size = type->size};

    free(old);
    (verb == ROWS_LOAD ? rows_visit : packed_visit)(rows, type, collect, &all);
    *count = all.count;
    return all.items;
}
