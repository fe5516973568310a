/* A tree as flame-graph tools read it: "outer;inner BYTES" for each row with bytes of its own. */
#include <math.h>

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

    for (size_t row = 0; row < view->rows; row++) {
        double bytes = fmax(0, view_number(view, row, size));
        size_t depth = view_depth(view, row);
        close_levels(&fold, depth < fold.levels.count ? depth : fold.levels.count);
        if (fold.levels.count) {
            VEC_LAST(&fold.levels)->own -= bytes;
            text_puts(&fold.path, ";");
        }
        for (const char *name = view_cell(view, row, view->columns.items); *name; name++)
            text_append(&fold.path, *name == ';' ? "," : name, 1);
        VEC_PUSH(&fold.levels, (struct level){fold.path.length, bytes});
    }
    close_levels(&fold, 0);
    VEC_RELEASE(&fold.levels);
    text_release(&fold.path);
}

int render_folded(const struct result *result, const struct render_options *options, FILE *out,
                  struct error *err)
{
    const struct table *table = render_main_table(result, options);
    struct view view;

    if (!table || table_column_hinted(table, IS_DEPTH) < 0 ||
        table_column_hinted(table, HAS_BAR) < 0)
        return error_misuse(err, "--format=folded needs a tree; try 'top --by=stack'");
    view_open(&view, table, options);
    put_tree(out, &view, view_column_hinted(&view, HAS_BAR));
    view_close(&view);
    return 0;
}
