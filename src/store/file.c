/* The store's file, below SQLite: holding it open, and removing one that stayed empty.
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
