/* `plan` of a server's log: what its cache would hold with another GPU or setting. The words are
 * the rows of wording.txt that begin with "plan_". */
#include "report/servers.h"
#include "report/findings/findings.h"
#include "report/plan/plan.h"

static const struct column lead_columns[] = {
    {"changes", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"recipe", "changes", COLUMN_TEXT, FOR_PEOPLE},
    {"fits", NULL, COLUMN_BOOLEAN, 0},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
};

struct table *plan_add_servers(struct result *result)
{
    return servers_add_table(result, lead_columns, COUNT_OF(lead_columns));
}

static int change_of(const struct request *request, const struct recipe *recipe,
                     const struct server *server, struct server_change *out, struct error *err)
{
    const double *values = recipe->values;

    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (values[kind] && kind != CHANGE_tokens && kind != CHANGE_length && kind != CHANGE_cache)
            return error_misuse(err,
                                "'%s' is for a recorded job; a server takes tokens=N, "
                                "length=FACTOR and cache=fp8",
                                change_table[kind].name);
    if (values[CHANGE_length] && server->max_length <= 0)
        return error_set(err, "the log does not show the server's length; give tokens=N");
    *out = (struct server_change){
        .gpu_bytes = request->gpu_memory_bytes,
        .limit_bytes = request->limit_bytes,
        .length = values[CHANGE_length]
                      ? (int64_t)ceil(values[CHANGE_length] * (double)server->max_length)
                      : (int64_t)values[CHANGE_tokens],
        .quantizes_cache = values[CHANGE_cache] != 0};
    return 0;
}

/* Where the arithmetic is not the whole truth. Each is said once. */
static void add_caveats(const struct finding_figure *figures, struct table *table)
{
    static const char *const keys[] = {"plan_share", "plan_bound", "plan_uneven", "plan_longer",
                                       "plan_partial"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *caveat = figures_words(keys[i], figures, table->result);
        VEC_EACH (const struct note, note, &table->notes)
            caveat = same_string(note->text, caveat) ? "" : caveat;
        if (*caveat)
            note_add(&table->notes, (struct note){.text = caveat});
    }
}

/* Adds a row for each GPU, and the recipe's answer in words. */
static int plan_recipe(const struct request *request, const server_list *servers,
                       const struct recipe *recipe, bool is_told, struct table *table,
                       struct error *err)
{
    struct result *result = table->result;
    struct server_change change;
    struct arena arena = {0};
    struct text text = {0};

    if (change_of(request, recipe, servers->items, &change, err) < 0)
        return -1;
    recipe_format(recipe, ",", &text);
    const char *changes = result_take(result, &text);
    struct servers_estimate estimate = servers_changed(servers, change);
    bool is_moved = change.gpu_bytes || change.limit_bytes;
    VEC_EACH (const struct server, server, &estimate.servers) {
        table_put(table, changes,
                  *changes   ? changes
                  : is_moved ? "none"
                             : "as logged",
                  estimate.fits, *changes || is_moved ? "estimated" : "measured");
        servers_put_row(table, server);
    }
    const struct finding_figure *figures = figures_join(
        &arena,
        FIGURES(NAME("changes", *changes ? changes : NULL), NUMBER("fits", estimate.fits),
                NUMBER("is_upper_bound", estimate.is_upper_bound), NUMBER("is_moved", is_moved),
                NUMBER("gpu_bytes", change.gpu_bytes ? change.gpu_bytes : NO_VALUE),
                NUMBER("limit_bytes", change.limit_bytes ? change.limit_bytes : NO_VALUE),
                NUMBER("new_length", change.length ? change.length : NO_VALUE),
                NUMBER("has_length", change.length > 0),
                NUMBER("is_limited", change.limit_bytes > 0),
                NUMBER("old_length", servers->items[0].max_length),
                NUMBER("quantizes", change.quantizes_cache),
                NUMBER("was_quantized", servers->items[0].is_quantized)),
        servers_figures(&estimate.servers, &arena));
    if (is_told) {
        VEC_PUSH(&result->headlines, figures_words("plan_server", figures, result));
        add_caveats(figures, table);
    }
    VEC_RELEASE(&estimate.servers);
    arena_release(&arena);
    return 0;
}

int plan_servers(const struct request *request, const server_list *servers, struct result *result,
                 struct error *err)
{
    struct table *table = plan_add_servers(result);
    bool is_asked = request->recipes.count;

    if (request->gpus)
        return error_misuse(err, "--gpus is for a recorded job; a server's log does not show how "
                                 "its model would divide");
    if (plan_recipe(request, servers, &(struct recipe){0}, !is_asked, table, err) < 0)
        return -1;
    VEC_EACH (const struct recipe, recipe, &request->recipes)
        if (plan_recipe(request, servers, recipe, true, table, err) < 0)
            return -1;
    if (is_asked)
        return 0;
    result_add_hint(result,
                    "--gpu-memory=SIZE tries another GPU, and --with=tokens=N another length.");
    /* Where there is no cache, or none of a known size, 8 bits change nothing. */
    if (servers->items[0].is_quantized > 0 ||
        table_cell(table, 0, (size_t)table_column_named(table, "cache_bytes")).integer <= 0)
        return 0;
    return plan_recipe(request, servers, &(struct recipe){.values[CHANGE_cache] = 1}, true, table,
                       err);
}
