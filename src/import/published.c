/* PENDING: not built yet. */
#include "import/user_files.h"

int published_read(struct stream *stream, struct published *out, struct error *err)
{
    (void)stream, (void)out;
    return error_set(err, "not built yet");
}
