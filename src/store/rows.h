/* Arrays of structs as rows of a table, described once for writing, loading and removing. A row's
 * id is its owner's id times 2^32, plus its position. Only a row that owns others has an id of its
 * own, and names its owner in a column. */
#ifndef STORE_ROWS_H
#define STORE_ROWS_H

#include <stddef.h>

#include "store/sql.h"

enum field_kind {
    FIELD_INTEGER, /* int64_t or uint64_t; NO_VALUE is null */
    FIELD_TEXT,    /* const char * */
    FIELD_LIST,    /* int64_t[], as a JSON list */
};

struct field {
    const char *column;
    enum field_kind kind;
    size_t offset, size;
};

#define FIELD(column, kind, member)                                                                \
    {                                                                                              \
        column, kind, offsetof(ROW, member), sizeof(((ROW *)0)->member)                            \
    }
#define STAMP                                                                                      \
    FIELD("clock", FIELD_INTEGER, time.clock), FIELD("time_ns", FIELD_INTEGER, time.ns),           \
        FIELD("resolution_ns", FIELD_INTEGER, time.resolution_ns),                                 \
        FIELD("zone_s", FIELD_INTEGER, time.zone_s)
/* These describe members of the struct that ROW is defined as. */
#define INTEGER(member) FIELD(#member, FIELD_INTEGER, member)
#define TEXT(member) FIELD(#member, FIELD_TEXT, member)
#define LIST(member) FIELD(#member, FIELD_LIST, member)
#define COUNTER(member, name) FIELD(#member "_" #name, FIELD_INTEGER, member.name)
#define COUNTERS(member)                                                                           \
    COUNTER(member, requested), COUNTER(member, allocated), COUNTER(member, active),               \
        COUNTER(member, reserved)

struct row_type {
    const char *table;
    size_t size;
    const struct field *fields; /* ends with a NULL column */
    const char *owner_column;   /* NULL if the id tells the owner */
};

#define OWNER_TYPE(table, owner_column, ...)                                                       \
    {                                                                                              \
        table, sizeof(ROW), (const struct field[]){__VA_ARGS__, {0}}, owner_column                 \
    }
#define ROW_TYPE(table, ...) OWNER_TYPE(table, NULL, __VA_ARGS__)

extern const struct row_type source_type, snapshot_type, trace_type;

/* Where rows go or come from. After a failure it does nothing more, so check `rc` at the end. */
struct rows {
    struct store *store;
    int64_t owner;
    struct intern *strings; /* for the text of loaded rows */
    struct error *err;
    int rc;
};

/* The first item gets the position `first`. */
void rows_insert(struct rows *rows, const struct row_type *type, size_t first, const void *items,
                 size_t count);
/* For a type with an `owner_column`: inserts the item, and gives it its id. */
void rows_add(struct rows *rows, const struct row_type *type, const void *item, int64_t *id);
/* Hands over one row at a time, in order; the item is valid during the call. */
void rows_visit(struct rows *rows, const struct row_type *type,
                void (*visit)(void *context, const void *item), void *context);
/* The same for the rows of any statement that has the owner as its parameter. */
void rows_visit_statement(struct rows *rows, const struct row_type *type, sqlite3_stmt *statement,
                          void (*visit)(void *context, const void *item), void *context);
void rows_remove(struct rows *rows, const struct row_type *type);

/* Fails, as a damaged store, unless `sound`. */
static inline void rows_require(struct rows *rows, bool sound)
{
    if (!sound && rows->rc == 0)
        rows->rc = sql_damaged(rows->store, rows->err);
}

/* packed.c, for lists that a source owns. */
void packed_insert(struct rows *rows, const struct row_type *type, struct sample_walk items);
void packed_visit(struct rows *rows, const struct row_type *type,
                  void (*visit)(void *context, const void *item), void *context);
void packed_remove(struct rows *rows);

/* The last two are for logs: packing, and loading what was packed in place of the rows. */
enum rows_verb { ROWS_INSERT, ROWS_LOAD, ROWS_REMOVE, ROWS_PACK, ROWS_LOAD_PACKED };

/* Does one of these to a vector, so that an owner lists its tables once. Only loading writes to the
 * vector, as another thread may be reading one that is being inserted. */
#define ROWS_APPLY(rows, verb, type, vec)                                                          \
    ((verb) == ROWS_LOAD || (verb) == ROWS_LOAD_PACKED                                             \
         ? (void)((vec)->items = rows_load(rows, verb, type, (vec)->items, &(vec)->count),         \
                  (vec)->capacity = (vec)->count)                                                  \
         : rows_write(rows, verb, type, (vec)->items, (vec)->count))

void rows_write(struct rows *rows, enum rows_verb verb, const struct row_type *type,
                const void *items, size_t count);
/* Frees `old`, and returns the new array. */
void *rows_load(struct rows *rows, enum rows_verb verb, const struct row_type *type, void *old,
                size_t *count);

/* The tables of each owner. */
void log_rows(struct rows *rows, enum rows_verb verb, struct log *log);
void sample_rows(struct rows *rows, enum rows_verb verb, struct log *log);
void settings_rows(struct rows *rows, enum rows_verb verb, struct snapshot *snapshot);
void stacks_rows(struct rows *rows, enum rows_verb verb, struct stacks *stacks);
void names_rows(struct rows *rows, enum rows_verb verb, struct names *names);
void block_name_rows(struct rows *rows, enum rows_verb verb, struct trace *trace);
void outline_rows(struct rows *rows, enum rows_verb verb, struct trace *trace);
/* Inserting leaves out the blocks and their names, which have their own times. */
void history_rows(struct rows *rows, enum rows_verb verb, struct trace *trace);
/* Inserts the batch if it follows those before it. */
void block_rows_insert_early(struct rows *rows, struct block_batch *batch,
                             struct written_blocks *written);
void block_rows_insert_rest(struct rows *rows, const struct trace *trace,
                            struct written_blocks *written);
/* Also makes the events, so it needs the outline and the stacks. */
void block_rows_load(struct rows *rows, struct trace *trace);
void block_rows_remove(struct rows *rows);
bool rows_is_stack(const struct trace *trace, int64_t stack);
int64_t block_batch_device(const struct block_batch *batch);
void digest_rows(struct rows *rows, enum rows_verb verb, struct digest *digest);
void diagnosis_rows(struct rows *rows, enum rows_verb verb, struct digest *digest);
/* Inserting needs the history, derived. Loading gives no blocks if the trace has no excerpt. */
void excerpt_rows(struct rows *rows, enum rows_verb verb, struct trace *trace);
/* These are never loaded. With NULL they remove. */
void label_rows(struct rows *rows, const struct trace *trace, const struct labels *labels);
void alignment_rows(struct rows *rows, const struct alignment *alignment);
void run_diagnosis_rows(struct rows *rows, const struct diagnosis *diagnosis);

#endif
