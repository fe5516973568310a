/* PENDING: not built yet. */
#include "import/user_files.h"

int user_rules_read(struct stream *stream, struct user_rules *out, struct error *err)
{
    (void)stream, (void)out;
    return error_set(err, "not built yet");
}
