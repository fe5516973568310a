/* A tree as flame-graph tools read it: "outer;inner BYTES" for each row with bytes of its own. */
#include <math.h>
#include <string.h>

#include "render/view.h"

struct level {
    size_t path_length; /* up to and with this row's name */
    double own;         /* its bytes, less those of its children so far */
};

struct fold {
    FILE *out;
    struct text path;
    VEC(struct level) levels;
};

static void close_levels(struct fold *fold, size_t depth)
{
    while (fold->levels.count > depth) {
        struct level level = fold->levels.items[--fold->levels.count];
        fold->path.length = level.path_length;
        if (level.own > 0)
            fprintf(fold->out, "%.*s %.0f\n", (int)level.path_length, fold->path.bytes, level.own);
    }
    fold->path.length = depth ? fold->levels.items[depth - 1].path_length : 0;
}

static void put_tree(FILE *out, const struct view *view, const struct view_column *size)
{
    struct fold fold = {.out = out};
    struct text name = {0};

    for (size_t row = 0; row < view->rows; row++) {
        double bytes = fmax(0, view_number(view, row, size));
        size_t depth = view_depth(view, row);
        close_levels(&fold, depth < fold.levels.count ? depth : fold.levels.count);
        if (fold.levels.count) {
            VEC_LAST(&fold.levels)->own -= bytes;
            text_puts(&fold.path, ";");
        }
        view_cell(view, row, view->columns.items, &name);
        for (char *separator = name.bytes; (separator = strchr(separator, ';'));)
            *separator = ',';
        text_puts(&fold.path, name.bytes);
        VEC_PUSH(&fold.levels, (struct level){fold.path.length, bytes});
    }
    close_levels(&fold, 0);
    VEC_RELEASE(&fold.levels);
    text_release(&fold.path);
    text_release(&name);
}

int render_folded(const struct result *result, const struct render_options *options, FILE *out,
                  struct error *err)
{
    const struct table *table = render_main_table(result, options);
    const struct view_column *size = NULL;
    struct view view = {0};

    if (table && table_column_hinted(table, IS_DEPTH) >= 0) {
        view_open(&view, table, options);
        size = view_column_hinted(&view, HAS_BAR);
    }
    if (size)
        put_tree(out, &view, size);
    view_close(&view);
    return size ? 0 : error_misuse(err, "--format=folded needs a tree; try 'top --by=stack'");
}
