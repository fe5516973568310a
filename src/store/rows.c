#include "store/rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* A statement's parameters stay under 999, the limit before SQLite 3.32. */
enum { BATCH_ROWS = 32, ROWS_WORTH_ASKING = 512 };

static void append_columns(struct text *sql, const struct row_type *type)
{
    for (const struct field *field = type->fields; field->column; field++)
        text_printf(sql, "%s[%s]", field == type->fields ? "" : ",", field->column);
}

static sqlite3_stmt *kept_statement(const struct rows *rows, const struct row_type *type,
                                    size_t inserted)
{
    VEC_EACH (const struct kept_statement, kept, &rows->store->kept)
        if (kept->type == type && kept->inserted == inserted)
            return kept->statement;
    return NULL;
}

/* Releases `sql`. */
static sqlite3_stmt *keep_statement(struct rows *rows, const struct row_type *type, size_t inserted,
                                    struct text *sql)
{
    sqlite3_stmt *statement = sql_prepare(rows->store, rows->err, sql->bytes, "");

    text_release(sql);
    if (statement)
        VEC_PUSH(&rows->store->kept, (struct kept_statement){type, inserted, statement});
    else
        rows->rc = -1;
    return statement;
}

static sqlite3_stmt *insert_statement(struct rows *rows, const struct row_type *type, size_t count)
{
    sqlite3_stmt *statement = kept_statement(rows, type, count);
    struct text sql = {0};

    if (statement)
        return statement;
    /* Nothing can make it abort halfway, so SQLite keeps no journal for the statement. */
    text_printf(&sql, "INSERT OR REPLACE INTO %s (%s,", type->table,
                type->owner_column ? type->owner_column : "id");
    append_columns(&sql, type);
    for (size_t row = 0; row < count; row++) {
        text_puts(&sql, row ? "),(?" : ") VALUES (?");
        for (const struct field *field = type->fields; field->column; field++)
            text_puts(&sql, ",?");
    }
    text_puts(&sql, ")");
    return keep_statement(rows, type, count, &sql);
}

/* Missing figures at the end are left off. */
static void bind_list(sqlite3_stmt *statement, int parameter, const int64_t *numbers, size_t count)
{
    enum { LONGEST_ITEM = sizeof ",-9223372036854775807" };

    while (count && !known(numbers[count - 1]))
        count--;
    if (!count) {
        sqlite3_bind_null(statement, parameter);
        return;
    }
    char *list = xreallocarray(NULL, count + 1, LONGEST_ITEM), *end = list + count * LONGEST_ITEM;
    char *at = end;
    *at = ']';
    for (size_t i = count; i-- > 0;) { /* digits come last to first, so the list does too */
        if (!known(numbers[i]))
            at = memcpy(at - strlen("null"), (const char[]){'n', 'u', 'l', 'l'}, strlen("null"));
        else
            at = digits_before(at, (uint64_t)llabs(numbers[i]), 10);
        if (known(numbers[i]) && numbers[i] < 0)
            *--at = '-';
        *--at = i ? ',' : '[';
    }
    int length = (int)(end + 1 - at);
    sqlite3_bind_text(statement, parameter, memmove(list, at, (size_t)length), length, free);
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

static inline void bind_integer(sqlite3_stmt *statement, int parameter, int64_t number)
{
    if (known(number))
        sqlite3_bind_int64(statement, parameter, number);
    else
        sqlite3_bind_null(statement, parameter);
}

static inline void bind_field(sqlite3_stmt *statement, int parameter, const struct field *field,
                              const void *member)
{
    if (field->kind == FIELD_TEXT)
        sqlite3_bind_text(statement, parameter, *(const char *const *)member, -1, SQLITE_STATIC);
    else if (field->kind == FIELD_LIST)
        bind_list(statement, parameter, member, field->size / sizeof(int64_t));
    else
        bind_integer(statement, parameter, *(const int64_t *)member);
}

/* Whether a row without an id would get this one. SQLite then appends it without a search. */
static bool comes_next(struct rows *rows, const struct row_type *type, int64_t id)
{
    char sql[96];
    int64_t last = NO_VALUE;

    sqlite3_snprintf(sizeof sql, sql, "SELECT max(id) FROM %s", type->table);
    if (rows->rc == 0)
        rows->rc = sql_value(rows->store, &last, rows->err, sql, "");
    return last == id - 1;
}

void rows_insert(struct rows *rows, const struct row_type *type, size_t first, const void *items,
                 size_t count)
{
    int64_t id =
        type->owner_column ? rows->owner : (int64_t)(((uint64_t)rows->owner << 32) + first);
    bool appends = false;

    for (size_t done = 0; done < count && rows->rc == 0;) {
        size_t batch = count - done >= BATCH_ROWS ? BATCH_ROWS : 1;
        sqlite3_stmt *statement = insert_statement(rows, type, batch);
        int parameter = 1;
        if (done == BATCH_ROWS && count >= ROWS_WORTH_ASKING)
            appends = comes_next(rows, type, id);
        for (; statement && batch; batch--, done++, id++) {
            const char *item = (const char *)items + done * type->size;
            bind_integer(statement, parameter++, appends ? NO_VALUE : id);
            for (const struct field *field = type->fields; field->column; field++)
                bind_field(statement, parameter++, field, item + field->offset);
        }
        if (!statement || sqlite3_step(statement) != SQLITE_DONE)
            rows->rc = statement ? sql_fail(rows->store, rows->err) : -1;
        sqlite3_reset(statement);
    }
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
    sqlite3_stmt *statement = kept_statement(rows, type, 0);
    struct text sql = {0};

    if (statement)
        return statement;
    text_puts(&sql, "SELECT ");
    append_columns(&sql, type);
    if (type->owner_column)
        text_printf(&sql, " FROM %s WHERE %s = ?", type->table, type->owner_column);
    else
        text_printf(&sql, " FROM %s" OF_OWNER, type->table);
    return keep_statement(rows, type, 0, &sql);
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

void rows_require(struct rows *rows, bool sound)
{
    if (!sound && rows->rc == 0)
        rows->rc = sql_damaged(rows->store, rows->err);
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
