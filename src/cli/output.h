/* Where a result goes, and in which format. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "cli/commands.h"
#include "render/render.h"

struct output {
    const struct format *format;
    const char *path; /* NULL for standard output */
    bool announce;    /* we chose the path, so the user must be told */
    char default_path[64];
    struct render_options options;
};

/* Before any work, so that a mistyped option costs nothing. The output must not move. */
int output_choose(const struct invocation *invocation, struct output *out, struct error *err);
int output_write(struct output *output, const struct result *result, struct error *err);

#endif
