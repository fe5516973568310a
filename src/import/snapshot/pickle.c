/* PENDING: not built yet. */
#include "import/import.h"

static bool recognises(const char *head, size_t length)
{
    (void)head, (void)length;
    return false;
}

const struct importer snapshot_pickle_importer = {recognises, NULL};
