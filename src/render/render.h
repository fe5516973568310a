/* Writes any result in any format. */
#ifndef RENDER_RENDER_H
#define RENDER_RENDER_H

#include <stdio.h>

#include "base/error.h"
#include "report/result.h"

struct render_options {
    const struct unit *unit; /* --units; NULL picks one that suits */
    const char *only_table;  /* --table, which exists; else NULL */
    int width;               /* of the terminal, in columns */
    bool colour;
    bool ascii; /* the locale is not UTF-8 */
};

struct format {
    const char *name;
    const char *ending; /* of a file name: ".md" */
    bool is_file;       /* never for a terminal: without -o it goes to gpumem-COMMAND.ENDING */
    /* The caller checks `out` for write errors. */
    int (*write)(const struct result *result, const struct render_options *options, FILE *out,
                 struct error *err);
};

/* Ends with a NULL name. The first is text. */
extern const struct format formats[];

#endif
