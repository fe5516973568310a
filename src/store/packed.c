/* A second, derived copy of long lists that every command loads: the samples and records of logs.
 * SQLite hands over a million rows in about a second, and a blob of them in a twentieth of that.
 *
 * Each number is a varint of its difference from the row before, zigzagged. Each text is a byte
 * that says whether it is the same, NULL, or follows with its NUL. */
#include <string.h>

#include "base/text.h"
#include "store/rows.h"

enum { ROWS_WORTH_PACKING = 1024, ROWS_PER_BLOB = 32768, LONGEST_VARINT = 10 };
enum { TEXT_SAME, TEXT_NULL, TEXT_FOLLOWS };

static void pack_number(struct text *blob, uint64_t difference)
{
    uint64_t zigzag = difference << 1 ^ (0 - (difference >> 63));
    char bytes[LONGEST_VARINT];
    size_t length = 0;

    for (; zigzag >= 0x80; zigzag >>= 7)
        bytes[length++] = (char)(zigzag | 0x80);
    bytes[length++] = (char)zigzag;
    text_append(blob, bytes, length);
}

static void pack_row(struct text *blob, const struct row_type *type, const char *item,
                     const char *before)
{
    for (const struct field *field = type->fields; field->column; field++) {
        const void *member = item + field->offset, *earlier = before + field->offset;
        if (field->kind != FIELD_TEXT) {
            for (size_t i = 0; i < field->size / sizeof(uint64_t); i++)
                pack_number(blob, ((const uint64_t *)member)[i] - ((const uint64_t *)earlier)[i]);
            continue;
        }
        const char *text = *(const char *const *)member;
        bool same = text == *(const char *const *)earlier;
        char how = (char)(same ? TEXT_SAME : text ? TEXT_FOLLOWS : TEXT_NULL);
        text_append(blob, &how, 1);
        if (text && !same)
            text_append(blob, text, strlen(text) + 1);
    }
}

void packed_insert(struct rows *rows, const struct row_type *type, const void *items, size_t count)
{
    char *zeros = xcalloc(1, type->size);
    struct text blob = {0};

    for (size_t row = 0; count >= ROWS_WORTH_PACKING && row < count && rows->rc == 0; row++) {
        const char *item = (const char *)items + row * type->size;
        pack_row(&blob, type, item, row ? item - type->size : zeros);
        if ((row + 1) % ROWS_PER_BLOB && row + 1 < count)
            continue;
        sqlite3_stmt *insert = sql_prepare(rows->store, rows->err,
                                           "INSERT INTO derived_packed_rows VALUES (?, ?, ?, ?)",
                                           "isi", rows->owner, type->table, (int64_t)row);
        if (insert)
            sqlite3_bind_blob64(insert, 4, blob.bytes, blob.length, SQLITE_STATIC);
        rows->rc = sql_run(rows->store, insert, NULL, rows->err);
        text_clear(&blob);
    }
    text_release(&blob);
    free(zeros);
}

/* These return what follows, or NULL if the blob ends too soon. */
static const unsigned char *unpack_number(const unsigned char *at, const unsigned char *end,
                                          uint64_t *number)
{
    uint64_t zigzag = 0;

    for (int shift = 0; at < end && shift < 64; shift += 7) {
        zigzag |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *number += zigzag >> 1 ^ (0 - (zigzag & 1));
            return at;
        }
    }
    return NULL;
}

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
                at = unpack_number(at, end, (uint64_t *)member + i);
    }
    return at;
}

bool packed_visit(struct rows *rows, const struct row_type *type,
                  void (*visit)(void *context, const void *item), void *context)
{
    sqlite3_stmt *blobs = rows->rc < 0 ? NULL
                                       : sql_prepare(rows->store, rows->err,
                                                     "SELECT data FROM derived_packed_rows WHERE "
                                                     "source_id = ? AND list = ? ORDER BY last_row",
                                                     "is", rows->owner, type->table);
    int status;
    bool found = false;

    if (!blobs) {
        rows->rc = -1;
        return false;
    }
    char *item = xcalloc(1, type->size);
    for (; (status = sqlite3_step(blobs)) == SQLITE_ROW; found = true) {
        const unsigned char *at = sqlite3_column_blob(blobs, 0);
        const unsigned char *end = at ? at + sqlite3_column_bytes(blobs, 0) : NULL;
        while (at && at < end && (at = unpack_row(at, end, rows, type, item)))
            visit(context, item);
        rows_require(rows, at);
    }
    free(item);
    rows->rc |= sql_finish(rows->store, blobs, status, rows->err);
    return found;
}

void packed_remove(struct rows *rows)
{
    if (rows->rc == 0)
        rows->rc = sql_do(rows->store, rows->err,
                          "DELETE FROM derived_packed_rows WHERE source_id = ?", "i", rows->owner);
}
