/* Which of a result's tables are written. */
#include <string.h>

#include "render/render.h"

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
