/* The store's format: recognising it, making it, and migrating it. */
#include <inttypes.h>
#include <string.h>

#include "base/secrets.h"
#include "base/text.h"
#include "store/sql.h"

static const unsigned char facts_sql[] = {
#include "store/facts_sql.inc"
};

static const unsigned char format2_sql[] = {
#include "store/format2_sql.inc"
};

static const unsigned char format3_sql[] = {
#include "store/format3_sql.inc"
};

static const unsigned char derived_sql[] = {
#include "store/derived_sql.inc"
};

/* Entry N takes the facts from format N to N + 1, and a new store runs them all. Released entries
 * never change: a new format is a new entry, and a store of it a new fixture. */
static const unsigned char *const migrations[] = {facts_sql, format2_sql, format3_sql};

enum { STORE_FORMAT = COUNT_OF(migrations) };

#define IS_DERIVED "type = 'table' AND name GLOB 'derived_*'"

static int is_derived_current(struct store *store, bool *current, struct error *err)
{
    int64_t found;

    if (sql_value(store, &found, err, "SELECT 1 FROM sqlite_master WHERE name = 'derived_state'",
                  "") < 0)
        return -1;
    if (known(found) &&
        sql_value(store, &found, err,
                  "SELECT 1 FROM derived_state WHERE analysis_version = ? AND tables = "
                  "(SELECT count(*) FROM sqlite_master WHERE " IS_DERIVED ")",
                  "i", (int64_t)ANALYSIS_VERSION) < 0)
        return -1;
    *current = known(found);
    return 0;
}

int schema_inspect(struct store *store, enum schema_state *state, struct error *err)
{
    int64_t application, format, objects;
    bool current;

    if (sql_value(store, &application, err, "PRAGMA application_id", "") < 0 ||
        sql_value(store, &format, err, "PRAGMA user_version", "") < 0 ||
        sql_value(store, &objects, err, "SELECT count(*) FROM sqlite_master", "") < 0)
        return -1;
    if (!application && !format && !objects) {
        *state = SCHEMA_EMPTY;
        return 0;
    }
    if (application != STORE_APPLICATION_ID || format < 1)
        return sql_not_a_store(store, err);
    if (format > STORE_FORMAT)
        return error_set(err,
                         "the store '%s' has format %" PRId64 ", from a newer release (this one "
                         "reads up to %d); upgrade gpumem-analyze, or name another with --db",
                         store->path, format, STORE_FORMAT);
    if (is_derived_current(store, &current, err) < 0)
        return -1;
    *state = format < STORE_FORMAT ? SCHEMA_OLDER : current ? SCHEMA_CURRENT : SCHEMA_STALE;
    return 0;
}

/* Views that the user added stay. */
static int drop_derived(struct store *store, struct error *err)
{
    struct text script = {0};
    int status;
    sqlite3_stmt *drops = sql_prepare(
        store, err,
        "SELECT printf('DROP %s \"%w\";', type, name) FROM sqlite_master WHERE " IS_DERIVED
        " OR type = 'view' AND instr(?, 'CREATE VIEW ' || name || ' AS')",
        "s", derived_sql);

    if (!drops)
        return -1;
    while ((status = sqlite3_step(drops)) == SQLITE_ROW)
        text_puts(&script, sql_borrowed_text(drops, 0));
    int rc = sql_finish(store, drops, status, err);
    if (rc == 0)
        rc = sql_script(store, text_string(&script), err);
    text_release(&script);
    return rc;
}

struct masker {
    const char *name;
    void (*mask)(const char *text, char *out);
};

static void mask_value(sqlite3_context *context, int count, sqlite3_value **values)
{
    const struct masker *masker = sqlite3_user_data(context);

    (void)count;
    if (sqlite3_value_type(values[0]) == SQLITE_NULL)
        return;
    const char *text = memory_check((void *)sqlite3_value_text(values[0]));
    char *masked = xcalloc(SECRETS_ROOM(strlen(text)), 1);
    masker->mask(text, masked);
    sqlite3_result_text(context, masked, -1, free);
}

/* The SQL functions that migrations call. */
static int add_functions(struct store *store, struct error *err)
{
    static const struct masker maskers[] = {{"mask_command", secrets_mask_command},
                                            {"mask_source", secrets_mask_source}};

    for (size_t i = 0; i < COUNT_OF(maskers); i++)
        if (sqlite3_create_function(store->db, maskers[i].name, 1, SQLITE_UTF8, (void *)&maskers[i],
                                    mask_value, NULL, NULL) != SQLITE_OK)
            return sql_fail(store, err);
    return 0;
}

int schema_update(struct store *store, struct error *err)
{
    char stamp[96];
    int64_t format;

    if (sql_value(store, &format, err, "PRAGMA user_version", "") < 0 ||
        /* What a migration masks must not stay in the file's free pages. */
        (format && format < STORE_FORMAT &&
         sql_script(store, "PRAGMA secure_delete = ON", err) < 0) ||
        add_functions(store, err) < 0 || drop_derived(store, err) < 0)
        return -1;
    for (; format < STORE_FORMAT; format++)
        if (sql_script(store, (const char *)migrations[format], err) < 0)
            return -1;
    sqlite3_snprintf(sizeof stamp, stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                     STORE_APPLICATION_ID, STORE_FORMAT);
    if (sql_script(store, stamp, err) < 0 || sql_script(store, (const char *)derived_sql, err) < 0)
        return -1;
    return sql_do(
        store, err,
        "INSERT INTO derived_state SELECT ?, count(*) FROM sqlite_master WHERE " IS_DERIVED, "i",
        (int64_t)ANALYSIS_VERSION);
}
