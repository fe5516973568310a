/* A second, derived copy of the lists of a log, which is what every command loads. SQLite hands
 * over a million rows in about a second, and a blob of them in a twentieth of that.
 *
 * Each number is a varint of its difference from the row before. Each text is a byte that says
 * whether it is the same, NULL, or follows with its NUL. */
#include <assert.h>
#include <string.h>

#include "base/varint.h"
#include "store/rows.h"

enum { BLOB_BYTES = 1 << 19 }; /* about: enough that a row's overhead does not count */
enum { TEXT_SAME, TEXT_NULL, TEXT_FOLLOWS };

typedef VEC(unsigned char) byte_list;

static void pack_row(byte_list *blob, const struct row_type *type, const char *item,
                     const char *before)
{
    size_t room = type->size / sizeof(uint64_t) * VARINT_MAX_BYTES;

    VEC_RESERVE(blob, blob->count + room);
    assert(blob->items);
    unsigned char *at = blob->items + blob->count;
    for (const struct field *field = type->fields; field->column; field++) {
        const void *member = item + field->offset, *earlier = before + field->offset;
        if (field->kind != FIELD_TEXT) {
            for (size_t i = 0; i < field->size / sizeof(uint64_t); i++)
                at = varint_put(at, ((const uint64_t *)member)[i] - ((const uint64_t *)earlier)[i]);
            continue;
        }
        const char *text = *(const char *const *)member;
        bool same = text == *(const char *const *)earlier;
        *at++ = same ? TEXT_SAME : text ? TEXT_FOLLOWS : TEXT_NULL;
        if (text && !same) {
            size_t used = (size_t)(at - blob->items), length = strlen(text) + 1;
            VEC_RESERVE(blob, used + length + room);
            at = (unsigned char *)memcpy(blob->items + used, text, length) + length;
        }
    }
    blob->count = (size_t)(at - blob->items);
}

static void insert_blob(struct rows *rows, const struct row_type *type, byte_list *blob,
                        int64_t last_row)
{
    sqlite3_stmt *insert =
        sql_prepare(rows->store, rows->err, "INSERT INTO derived_packed_rows VALUES (?, ?, ?, ?)",
                    "isi", rows->owner, type->table, last_row);

    if (insert)
        sqlite3_bind_blob64(insert, 4, blob->items, blob->count, SQLITE_STATIC);
    rows->rc = sql_run(rows->store, insert, NULL, rows->err);
    blob->count = 0;
}

void packed_insert(struct rows *rows, const struct row_type *type, struct sample_walk items)
{
    char *both = xcalloc(2, type->size), *item = both, *before = both + type->size;
    byte_list blob = {0};
    int64_t row = 0;

    for (; rows->rc == 0 && samples_next(&items, item); row++) {
        pack_row(&blob, type, item, before);
        if (blob.count >= BLOB_BYTES)
            insert_blob(rows, type, &blob, row);
        char *spare = before;
        before = item;
        item = spare;
    }
    if (blob.count && rows->rc == 0)
        insert_blob(rows, type, &blob, row - 1);
    VEC_RELEASE(&blob);
    free(both);
}

/* These return what follows, or NULL if the blob ends too soon. */
static const unsigned char *unpack_text(const unsigned char *at, const unsigned char *end,
                                        struct intern *strings, const char **text)
{
    if (at == end)
        return NULL;
    if (*at != TEXT_FOLLOWS) {
        *text = *at == TEXT_SAME ? *text : NULL;
        return at + 1;
    }
    const unsigned char *last = memchr(at + 1, '\0', (size_t)(end - at - 1));
    *text = last ? intern_string(strings, (const char *)at + 1) : NULL;
    return last ? last + 1 : NULL;
}

/* `item` holds the row before, and becomes this one. */
static const unsigned char *unpack_row(const unsigned char *at, const unsigned char *end,
                                       struct rows *rows, const struct row_type *type, char *item)
{
    for (const struct field *field = type->fields; at && field->column; field++) {
        void *member = item + field->offset;
        if (field->kind == FIELD_TEXT)
            at = unpack_text(at, end, rows->strings, member);
        else
            for (size_t i = 0; at && i < field->size / sizeof(uint64_t); i++)
                at = varint_add(at, end, (uint64_t *)member + i);
    }
    return at;
}

/* Kept, as a run of many hosts asks thousands of times. */
static sqlite3_stmt *blobs_statement(struct rows *rows)
{
    VEC_EACH (const struct kept_statement, kept, &rows->store->kept)
        if (!kept->type)
            return kept->statement;
    sqlite3_stmt *statement = sql_prepare(
        rows->store, rows->err,
        "SELECT data FROM derived_packed_rows WHERE source_id = ? AND list = ? ORDER BY last_row",
        "");
    if (statement)
        VEC_PUSH(&rows->store->kept, (struct kept_statement){NULL, STATEMENT_SELECTS, statement});
    else
        rows->rc = -1;
    return statement;
}

void packed_visit(struct rows *rows, const struct row_type *type,
                  void (*visit)(void *context, const void *item), void *context)
{
    sqlite3_stmt *blobs = rows->rc == 0 ? blobs_statement(rows) : NULL;
    int status;

    if (!blobs)
        return;
    char *item = xcalloc(1, type->size);
    sqlite3_bind_int64(blobs, 1, rows->owner);
    sqlite3_bind_text(blobs, 2, type->table, -1, SQLITE_STATIC);
    while ((status = sqlite3_step(blobs)) == SQLITE_ROW) {
        const unsigned char *at = sqlite3_column_blob(blobs, 0);
        const unsigned char *end = at ? at + sqlite3_column_bytes(blobs, 0) : NULL;
        while (at && at < end && (at = unpack_row(at, end, rows, type, item)))
            visit(context, item);
        rows_require(rows, at);
    }
    free(item);
    if (status != SQLITE_DONE)
        rows->rc = sql_fail(rows->store, rows->err);
    sqlite3_reset(blobs);
}

void packed_remove(struct rows *rows)
{
    if (rows->rc == 0)
        rows->rc = sql_do(rows->store, rows->err,
                          "DELETE FROM derived_packed_rows WHERE source_id = ?", "i", rows->owner);
}
