/* `report`: the other commands' results, each as a part of one. */
#include <string.h>

#include "report/segment_map.h"

enum {
    DETAILED_RUNS = 8,
    CHARTED_ALLOCATORS = 8,
    /* Points of a timeline, which make up most of a page. */
    POINTS_IN_ALL = 24000,
    MOST_POINTS = 16000,
    FEWEST_POINTS = 300,
};

/* The tables of `summary` that say what was recorded rather than what it shows. */
static const char *const source_tables[] = {"sources", "alignment", "gpus", "processes",
                                            "allocators"};

struct assembly {
    struct result *result;
    struct request request; /* for the part being built */
    const char *run;
    struct error *err;
};

static struct result *add_part(struct assembly *assembly, const char *command, const char *title,
                               report_builder *build)
{
    struct result *result = assembly->result;
    struct result *part = result_add_part(result, command, title, assembly->run);

    if (build(&assembly->request, part, assembly->err) < 0) {
        result_drop_part(result);
        return NULL;
    }
    VEC_EACH (const char *const, warning, &part->warnings) {
        const char *copy = result_printf(result, "%s", *warning);
        bool repeated = false;
        VEC_EACH (const char *const, earlier, &result->warnings)
            repeated |= *earlier == copy;
        if (!repeated)
            VEC_PUSH(&result->warnings, copy);
    }
    return part;
}

/* A part that the recording may not allow: the report then says why it is missing. */
static struct result *try_part(struct assembly *assembly, const char *command, const char *title,
                               report_builder *build)
{
    struct result *part = add_part(assembly, command, title, build);

    if (part)
        return part;
    /* An error gives its cause and then, after a semicolon, what to type instead. */
    const char *message = assembly->err->message;
    result_add_note(assembly->result, "Left out: %s%s%s (%.*s).", title,
                    assembly->run ? " of " : "", assembly->run ? assembly->run : "",
                    (int)strcspn(message, ";"), message);
    return NULL;
}

static void add_timeline(struct assembly *assembly, size_t allocators, size_t runs)
{
    const struct alignment *alignment = &assembly->request.subjects[0]->alignment;
    bool per_rank = allocators > 1 && allocators <= CHARTED_ALLOCATORS;
    int64_t charts = (int64_t)(runs * (per_rank     ? allocators
                                       : allocators ? 1
                                                    : alignment->gpus.count));
    int64_t asked = assembly->request.points;

    assembly->request.points =
        asked ? asked
              : smaller(MOST_POINTS, larger(FEWEST_POINTS, POINTS_IN_ALL / larger(charts, 1)));
    assembly->request.per_rank = per_rank;
    try_part(assembly, "timeline", "Timeline", report_timeline);
    assembly->request.points = asked;
    assembly->request.per_rank = false;
}

static void add_blocks(struct assembly *assembly)
{
    struct result *part = try_part(assembly, "modules", "Modules", report_modules);

    if (part && table_row_count(part->tables.items[0]) == 1) /* only "(no module)" */
        result_drop_part(assembly->result);
    assembly->request.by = (struct dimensions){{BY_LINE}, 1};
    if (!(part = try_part(assembly, "top", "Top lines", report_top)))
        return;
    part->tables.items[0]->name = "top_lines";
    assembly->request.by = (struct dimensions){{BY_STACK}, 1};
    assembly->request.for_flame_graph = true;
    if ((part = try_part(assembly, "top", "Stacks", report_top))) {
        part->tables.items[0]->name = "stacks";
        part->tables.items[0]->layout = LAYOUT_ICICLE;
        part->notes.count = 0; /* those of the lines again */
    }
    assembly->request.for_flame_graph = false;
    try_part(assembly, "report", "Segments", report_segment_map);
}

static int add_run(struct assembly *assembly, struct subject **subject, size_t runs)
{
    struct request *request = &assembly->request;
    const struct allocator *shown;
    size_t allocators = 0;

    request->subjects = subject;
    request->subject_count = 1;
    assembly->run = (*subject)->run.name;
    struct result *summary = add_part(assembly, "summary", "Summary", report_summary);
    if (!summary || subject_select(*subject, &request->selection, &shown, assembly->err) < 0)
        return -1;
    VEC_EACH (const struct allocator, allocator, &(*subject)->alignment.allocators)
        allocators += selection_admits(&request->selection, allocator);
    if (!table_row_count(result_table(summary, "findings")))
        result_add_headline(summary, "There are no findings.");
    add_timeline(assembly, allocators, runs);
    request->per_rank = allocators > 1;
    if (allocators > 1 || (allocators && runs == 1))
        try_part(assembly, "table", allocators > 1 ? "Ranks" : "Table", report_table);
    request->per_rank = false;
    if (shown && shown->trace)
        add_blocks(assembly);
    if (shown && shown->trace && shown->trace->digest.steps.count)
        try_part(assembly, "plan", "Ways to use less", report_plan);
    struct result *sources = result_add_part(assembly->result, "summary", "Sources", assembly->run);
    for (size_t i = 0; i < COUNT_OF(source_tables); i++)
        result_move_table(summary, sources, source_tables[i]);
    return 0;
}

int report_everything(const struct request *request, struct result *result, struct error *err)
{
    struct assembly assembly = {.result = result, .request = *request, .err = err};
    size_t runs = (size_t)smaller((int64_t)request->subject_count, DETAILED_RUNS);

    if (request->subject_count == 2)
        try_part(&assembly, "diff", "Diff", report_diff);
    if (request->subject_count > 1 && !add_part(&assembly, "table", "Table", report_table))
        return -1;
    for (size_t i = 0; i < runs; i++)
        if (add_run(&assembly, &request->subjects[i], runs) < 0)
            return error_prefix(err, "run '%s'", assembly.run);
    if (runs < request->subject_count)
        result_add_note(result, "Only the first %zu runs are shown in detail.", runs);
    return 0;
}
