/* Writes any result in any format. */
#ifndef RENDER_RENDER_H
#define RENDER_RENDER_H

#include <stdio.h>

#include "base/error.h"
#include "model/category.h"
#include "result/result.h"

/* Who reads it decides which notes and columns apply. */
enum medium { MEDIUM_TERMINAL, MEDIUM_FILE, MEDIUM_PAPER };

struct render_options {
    const struct unit *unit; /* --units; NULL picks one that suits */
    const char *only_table;  /* --table, which exists; else NULL */
    int width;               /* of the terminal, in columns */
    bool colour;
    bool ascii;                     /* the locale is not UTF-8 */
    const struct user_rules *rules; /* for the colours of the user's categories; may be NULL */
    const char *label;              /* --label, for LaTeX; may be NULL */
    bool no_notes;
    bool is_terse;      /* no NOTE_DETAIL */
    enum medium medium; /* each renderer sets it for itself */
};

/* The caller checks `out` for write errors. A result that the format cannot hold is a misuse. */
typedef int renderer(const struct result *result, const struct render_options *options, FILE *out,
                     struct error *err);

renderer render_text, render_csv, render_json, render_markdown, render_latex, render_xlsx;
renderer render_html, render_folded, render_perfetto;

struct format {
    const char *name;
    const char *ending; /* of a file name: ".md" */
    bool is_file;       /* never for a terminal: without -o it goes to gpumem-COMMAND.ENDING */
    renderer *write;
};

/* Ends with a NULL name. The first is text. */
extern const struct format formats[];

/* For the renderers. */

/* False if --table names another. */
bool render_admits(const struct render_options *options, const struct table *table);
/* For formats that hold one table: that of --table, else the first; NULL if there is none. */
struct table *render_main_table(const struct result *result, const struct render_options *options);

#endif
