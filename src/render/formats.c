#include <string.h>

#include "render/render.h"

const struct format formats[] = {
    {"text", ".txt", false, render_text},           {"csv", ".csv", false, render_csv},
    {"json", ".json", false, render_json},          {"markdown", ".md", false, render_markdown},
    {"latex", ".tex", false, render_latex},         {"xlsx", ".xlsx", true, render_xlsx},
    {"html", ".html", true, render_html},           {"folded", ".folded", false, render_folded},
    {"perfetto", ".trace", false, render_perfetto}, {NULL, NULL, false, NULL},
};

bool render_admits(const struct render_options *options, const struct table *table)
{
    return !options->only_table || strcmp(options->only_table, table->name) == 0;
}

struct table *render_main_table(const struct result *result, const struct render_options *options)
{
    if (options->only_table)
        return result_table(result, options->only_table);
    if (result->tables.count)
        return result->tables.items[0];
    return result->parts.count ? render_main_table(result->parts.items[0], options) : NULL;
}
