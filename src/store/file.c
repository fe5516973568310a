/* The store's file, below SQLite: why it cannot be used, and removing one that stayed empty.
 *
 * Whoever has the store open holds a shared lock on its first byte, which SQLite does not use. An
 * empty file is removed only by one who can make that lock exclusive, so nobody is left writing to
 * a file without a name. The lock belongs to our descriptor, not to the process: SQLite's unlocking
 * would otherwise drop it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/sql.h"

static int lock(int fd, int command, short type)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_len = 1});
}

static bool has_its_name(const struct store *store, struct stat *opened)
{
    struct stat named;

    return fstat(store->fd, opened) == 0 && stat(store->path, &named) == 0 &&
           opened->st_ino == named.st_ino;
}

int store_file_explain(const struct store *store, int cause, struct error *err)
{
    static const struct {
        int causes[3];
        const char *why, *remedy;
    } rows[] = {
        {{ENOENT, ENOTDIR}, "its folder does not exist", "make the folder"},
        {{EACCES, EPERM}, "permission is denied", "make it and its folder writable"},
        {{EROFS}, "its file system is read-only", "copy it"},
        {{ENOSPC}, "the disk is full", "free some space"},
        {{EDQUOT}, "your quota is used up", "free some space"},
        {{EFBIG}, "it would pass the limit on a file's size", "raise `ulimit -f`"},
        {{ENOLCK, ENOSYS, EOPNOTSUPP},
         "its file system has no locks, as Lustre without the flock option",
         "keep it on a local disk"},
    };
    const char *why = strerror(cause), *remedy = "check the disk";

    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (size_t i = 0; i < COUNT_OF(rows[row].causes); i++) {
            if (cause && rows[row].causes[i] == cause) {
                why = rows[row].why;
                remedy = rows[row].remedy;
            }
        }
    }
    if (!store->path)
        return error_set(err,
                         "cannot use a temporary store: %s; %s, or name another folder in TMPDIR",
                         why, remedy);
    return error_set(err, "cannot use the store '%s': %s; %s, or name another with --db",
                     store->path, why, remedy);
}

int store_file_hold(struct store *store, struct error *err)
{
    int flags = store->access == STORE_WRITE ? O_RDWR | O_CREAT : O_RDONLY;
    struct stat status;

    /* SQLite would take a file of one byte for an empty database, and overwrite it. */
    if (stat(store->path, &status) == 0 && (status.st_size == 1 || !S_ISREG(status.st_mode)))
        return sql_not_a_store(store, err);
    do {
        store_file_let_go(store);
        store->fd = open(store->path, flags | O_CLOEXEC, 0644);
        if (store->fd < 0 && errno == ENOENT && store->access == STORE_READ)
            return 0;
        if (store->fd < 0 || lock(store->fd, F_OFD_SETLKW, F_RDLCK) < 0)
            return store_file_explain(store, errno, err);
    } while (!has_its_name(store, &status));
    return 0;
}

void store_file_start_syncing(const struct store *store)
{
    if (store->fd >= 0)
        sync_file_range(store->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void store_file_remove_if_empty(const struct store *store)
{
    struct stat status;

    /* Where there are no locks, nobody else can be using it. */
    if (store->fd >= 0 && (lock(store->fd, F_OFD_SETLK, F_WRLCK) == 0 || errno != EAGAIN) &&
        has_its_name(store, &status) && status.st_size == 0)
        unlink(store->path);
}

void store_file_let_go(struct store *store)
{
    if (store->fd >= 0)
        close(store->fd);
    store->fd = -1;
}
