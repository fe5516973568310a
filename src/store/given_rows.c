/* The virtual table `given_rows` shows the array that is being inserted, as the columns c0 (the
 * id), c1 and so on. SQLite takes rows from it with a third less work than from bound parameters.
 */
#include <string.h>

#include "base/text.h"
#include "store/rows.h"

enum { MOST_COLUMNS = 64 };

struct table {
    sqlite3_vtab base;
    struct store *store;
};

struct cursor {
    sqlite3_vtab_cursor base;
    struct given_rows left;
};

static int connect_table(sqlite3 *db, void *store, int count, const char *const *arguments,
                         sqlite3_vtab **out, char **message)
{
    struct text sql = {0};

    (void)count, (void)arguments, (void)message;
    for (int column = 0; column < MOST_COLUMNS; column++)
        text_printf(&sql, "%sc%d", column ? "," : "CREATE TABLE x(", column);
    text_puts(&sql, ")");
    int status = sqlite3_declare_vtab(db, sql.bytes);
    text_release(&sql);
    if (status == SQLITE_OK) {
        struct table *table = xcalloc(1, sizeof *table);
        table->store = store;
        *out = &table->base;
    }
    return status;
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int scan_whole(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    (void)table, (void)plan;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out)
{
    (void)table;
    *out = xcalloc(1, sizeof(struct cursor));
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static int start(sqlite3_vtab_cursor *cursor, int plan, const char *name, int count,
                 sqlite3_value **arguments)
{
    (void)plan, (void)name, (void)count, (void)arguments;
    ((struct cursor *)cursor)->left = ((struct table *)cursor->pVtab)->store->given;
    return SQLITE_OK;
}

static int advance(sqlite3_vtab_cursor *cursor)
{
    struct given_rows *left = &((struct cursor *)cursor)->left;

    left->items += left->type->size;
    left->id++;
    left->count--;
    return SQLITE_OK;
}

static int is_done(sqlite3_vtab_cursor *cursor)
{
    return !((struct cursor *)cursor)->left.count;
}

/* Missing figures at the end are left off. */
static void give_list(sqlite3_context *result, const int64_t *numbers, size_t count)
{
    enum { LONGEST_ITEM = sizeof ",-9223372036854775807" };

    while (count && !known(numbers[count - 1]))
        count--;
    if (!count)
        return;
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
    sqlite3_result_text(result, memmove(list, at, (size_t)length), length, free);
}

__attribute__((noinline)) static int give_other(sqlite3_context *result, const struct field *field,
                                                const void *member)
{
    if (field->kind == FIELD_TEXT)
        sqlite3_result_text(result, *(const char *const *)member, -1, SQLITE_STATIC);
    else
        give_list(result, member, field->size / sizeof(int64_t));
    return SQLITE_OK;
}

/* A column that gets no result is null. */
static int give_column(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    const struct given_rows *left = &((struct cursor *)cursor)->left;
    const void *member = &left->id;

    if (column) {
        const struct field *field = &left->type->fields[column - 1];
        member = left->items + field->offset;
        if (field->kind != FIELD_INTEGER)
            return give_other(result, field, member);
    }
    if (known(*(const int64_t *)member))
        sqlite3_result_int64(result, *(const int64_t *)member);
    return SQLITE_OK;
}

int given_rows_register(struct store *store)
{
    static const sqlite3_module module = {
        .xConnect = connect_table,
        .xDisconnect = disconnect_table,
        .xBestIndex = scan_whole,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = start,
        .xNext = advance,
        .xEof = is_done,
        .xColumn = give_column,
    };

    return sqlite3_create_module(store->db, "given_rows", &module, store);
}
