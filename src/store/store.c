/* Opening, locking and closing. The journal is SQLite's default one, not a write-ahead log: that
 * would write everything twice, and fails on the network file systems of clusters. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "base/text.h"
#include "store/sql.h"

enum { WAIT_STEP_MS = 20, STEPS_BEFORE_NOTICE = 100, APPLICATION_ID_OFFSET = 68 };

bool store_recognises(const char *path)
{
    char head[APPLICATION_ID_OFFSET + 4];
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;

    if (fd < 0)
        return false;
    bool whole = read(fd, head, sizeof head) == (ssize_t)sizeof head;
    close(fd);
    return whole && memcmp(head, "SQLite format 3", 16) == 0 &&
           memcmp(head + APPLICATION_ID_OFFSET, "GPMA", 4) == 0;
}

static int keep_waiting(void *context, int steps)
{
    struct store *store = context;

    if (steps == STEPS_BEFORE_NOTICE && store->on_wait) {
        store->on_wait(store->path);
        store->on_wait = NULL;
    }
    sqlite3_sleep(WAIT_STEP_MS);
    return 1;
}

static void disconnect(struct store *store)
{
    VEC_EACH (struct kept_statement, kept, &store->kept)
        sqlite3_finalize(kept->statement);
    VEC_RELEASE(&store->kept);
    sqlite3_close(store->db);
    store->db = NULL;
}

/* Even a reader opens for writing where it may, to roll back after an ingest that was killed. */
static int connect_to(struct store *store, const char *path, int flags, struct error *err)
{
    struct text name = {0}; /* with a folder, SQLite takes no name as ":memory:" or a URI */

    text_printf(&name, "%s%s", path && *path != '/' ? "./" : "", path ? path : "");
    int status = sqlite3_open_v2(name.bytes, &store->db,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | flags, NULL);
    text_release(&name);
    if (status != SQLITE_OK || given_rows_register(store) != SQLITE_OK)
        return sql_fail(store, err);
    sqlite3_busy_handler(store->db, keep_waiting, store);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    return sql_script(store, "PRAGMA page_size = 8192; PRAGMA secure_delete = OFF", err);
}

static void set_writing(struct store *store, bool is_writing)
{
    if (store->path && store->is_writing != is_writing) {
        store->is_writing = is_writing;
        interrupt_note_store(is_writing ? store->path : NULL);
    }
}

static int begin_writing(struct store *store, enum schema_state *state, struct error *err)
{
    disconnect(store);
    set_writing(store, true);
    if (connect_to(store, store->path, store->path ? 0 : SQLITE_OPEN_CREATE, err) < 0 ||
        sql_script(store, "BEGIN IMMEDIATE", err) < 0)
        return -1;
    if (schema_inspect(store, state, err) < 0)
        return -1;
    store->needs_deriving = *state == SCHEMA_OLDER || *state == SCHEMA_STALE;
    store->has_leftovers = *state == SCHEMA_OLDER;
    return *state == SCHEMA_CURRENT ? 0 : schema_update(store, err);
}

static int update_temporary_copy(struct store *store, struct error *err)
{
    struct store original = {.path = store->path, .fd = -1};

    disconnect(store);
    int rc = connect_to(&original, store->path, 0, err);
    if (rc == 0)
        rc = connect_to(store, NULL, SQLITE_OPEN_CREATE, err);
    if (rc == 0) {
        sqlite3_backup *copy = sqlite3_backup_init(store->db, "main", original.db, "main");
        if (copy)
            sqlite3_backup_step(copy, -1);
        rc = copy && sqlite3_backup_finish(copy) == SQLITE_OK ? 0 : sql_fail(store, err);
    }
    disconnect(&original);
    store->needs_deriving = true;
    return rc < 0 || sql_script(store, "BEGIN", err) < 0 ? -1 : schema_update(store, err);
}

static int begin_reading(struct store *store, struct error *err)
{
    enum schema_state state = SCHEMA_EMPTY;

    if (store->fd >= 0 &&
        (connect_to(store, store->path, 0, err) < 0 || sql_script(store, "BEGIN", err) < 0 ||
         schema_inspect(store, &state, err) < 0))
        return -1;
    if (state == SCHEMA_CURRENT)
        return 0;
    if (state == SCHEMA_EMPTY) {
        disconnect(store);
        if (connect_to(store, NULL, SQLITE_OPEN_CREATE, err) < 0 ||
            sql_script(store, "BEGIN", err) < 0)
            return -1;
        return schema_update(store, err);
    }
    /* Reading never changes the format of a file, which an older release may still need. */
    if (state == SCHEMA_STALE && begin_writing(store, &state, err) == 0)
        return 0;
    return update_temporary_copy(store, err);
}

int store_open(const char *path, enum store_access access, void (*on_wait)(const char *path),
               struct store **out, struct error *err)
{
    struct store *store = xcalloc(1, sizeof *store);
    enum schema_state state;

    /* Counting its allocations takes SQLite a lock for each. Only the first call has an effect. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    *store = (struct store){
        .path = path ? xstrdup(path) : NULL, .fd = -1, .access = access, .on_wait = on_wait};
    set_writing(store, access == STORE_WRITE);
    if ((path && store_file_hold(store, err) < 0) ||
        (path && access == STORE_READ ? begin_reading(store, err)
                                      : begin_writing(store, &state, err)) < 0) {
        store_close(store);
        return -1;
    }
    *out = store;
    return 0;
}

bool store_needs_deriving(const struct store *store)
{
    return store->needs_deriving;
}

int store_commit(struct store *store, struct error *err)
{
    if (sql_script(store, "COMMIT", err) < 0)
        return -1;
    store->needs_deriving = false;
    set_writing(store, false);
    return store->access == STORE_READ ? sql_script(store, "BEGIN", err) : 0;
}

int store_purge(struct store *store, struct error *err)
{
    if (!store->has_leftovers || !store->path)
        return 0;
    set_writing(store, true);
    if (sql_script(store, "VACUUM", err) < 0)
        return -1;
    set_writing(store, false);
    return 0;
}

/* After a failed write SQLite leaves the rollback to whoever reads the file next, so we do. If
 * another process holds it, that one has done so. */
static void undo(struct store *store)
{
    struct error ignored;

    if (store->fd >= 0 && connect_to(store, store->path, 0, &ignored) == 0) {
        sqlite3_busy_handler(store->db, NULL, NULL);
        /* Only a write takes away a journal whose header was never completed. */
        sql_script(store, "BEGIN IMMEDIATE; PRAGMA user_version = 0; ROLLBACK", &ignored);
    }
    disconnect(store);
    store_file_remove_if_empty(store);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    disconnect(store);
    if (store->is_writing)
        undo(store);
    set_writing(store, false);
    store_file_let_go(store);
    store_forget_early_blocks(store);
    free(store->path);
    free(store);
}

void store_undo(const char *path)
{
    struct store store = {.path = (char *)path, .fd = -1, .access = STORE_WRITE};
    struct error ignored;

    if (store_file_hold(&store, &ignored) == 0)
        undo(&store);
    store_file_let_go(&store);
}
