/* PENDING: not built yet. */
#include "import/line_reader.h"

static void *open_reader(struct source *source, const struct import_options *options)
{
    (void)options;
    return source;
}
static bool take(void *state, struct line *line)
{
    (void)state, (void)line;
    return false;
}
static int close_reader(void *state, struct error *err)
{
    (void)state, (void)err;
    return 0;
}
const struct line_reader cupti_line_reader = {open_reader, take, close_reader};
