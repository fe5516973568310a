/* `report`: the other commands' results, each as a part of one. A page has the same parts as the
 * other formats, but puts the answer and the chart first, and folds what few readers need. */
#include <string.h>

#include "report/blocks.h"
#include "report/history/history.h"
#include "report/labels.h"
#include "report/plan/plan.h"
#include "report/segment_map.h"

enum {
    DETAILED_RUNS = 8,
    /* Points of a timeline, which make up most of a workbook. */
    POINTS_IN_ALL = 24000,
    MOST_POINTS = 16000,
    FEWEST_POINTS = 300,
};

/* The tables of `summary` that say what was recorded rather than what it shows. */
static const char *const source_tables[] = {"sources", "alignment", "gpus", "processes",
                                            "allocators"};

struct assembly {
    struct result *result;
    const struct request *asked;
    struct request request; /* for the part being built */
    const char *run;
    bool is_page;
    struct error *err;
};

static void pass_on_warnings(const struct result *part, struct result *result)
{
    VEC_EACH (const char *const, warning, &part->warnings) {
        const char *copy = result_printf(result, "%s", *warning);
        bool repeated = false;
        VEC_EACH (const char *const, earlier, &result->warnings)
            repeated |= *earlier == copy;
        if (!repeated)
            VEC_PUSH(&result->warnings, copy);
    }
}

static struct result *add_part(struct assembly *assembly, const char *command, const char *title,
                               report_builder *build)
{
    struct result *result = assembly->result;
    struct result *part = result_add_part(result, command, title, assembly->run);

    if (build(&assembly->request, part, assembly->err) < 0) {
        result_drop_part(result);
        return NULL;
    }
    pass_on_warnings(part, result);
    return part;
}

/* A part that the recording may not allow: the report then says why it is missing. */
static struct result *try_part(struct assembly *assembly, const char *command, const char *title,
                               report_builder *build, enum prominence prominence)
{
    struct result *part = add_part(assembly, command, title, build);

    if (part) {
        part->prominence = prominence;
        return part;
    }
    /* An error gives its cause and then, after a semicolon, what to type instead. */
    const char *message = assembly->err->message;
    result_add_note(assembly->result, "Left out: %s%s%s (%.*s).", title,
                    assembly->run ? " of " : "", assembly->run ? assembly->run : "",
                    (int)strcspn(message, ";"), message);
    return NULL;
}

/* Gives whether the page got the blocks with it. */
static bool add_timeline(struct assembly *assembly, size_t allocators)
{
    struct request *request = &assembly->request;
    bool per_rank = allocators > 1 && allocators <= MOST_HISTORIES;
    size_t each = per_rank     ? allocators
                  : allocators ? 1
                               : request->subjects[0]->alignment.gpus.count;
    int64_t charts = larger((int64_t)(each * (1 + request->other_runs)), 1);

    request->usual_points = smaller(MOST_POINTS, larger(FEWEST_POINTS, POINTS_IN_ALL / charts));
    request->per_rank = per_rank;
    struct result *part = try_part(assembly, "timeline", "Timeline", report_timeline, PART_OPEN);
    request->per_rank = false;
    return part && part->attachments.count;
}

/* For a snapshot that has no chart. */
static int report_tensors(const struct request *request, struct result *result, struct error *err)
{
    const struct allocator *allocator;

    if (subject_select_history(request->subjects[0], &request->selection, &allocator, err) < 0)
        return -1;
    history_attach(request, allocator, &(struct chart){0}, NULL, 1, result);
    return 0;
}

static void add_blocks(struct assembly *assembly)
{
    struct result *part = try_part(assembly, "modules", "Modules", report_modules, PART_STAND_IN);

    if (part && table_row_count(part->tables.items[0]) == 1) /* only "(no module)" */
        result_drop_part(assembly->result);
    assembly->request.by = (struct dimensions){{BY_LINE}, 1};
    if (!(part = try_part(assembly, "top", "Top lines", report_top, PART_STAND_IN)))
        return;
    part->tables.items[0]->name = "top_lines";
    if (assembly->is_page)
        return;
    assembly->request.by = (struct dimensions){{BY_STACK}, 1};
    assembly->request.for_flame_graph = true;
    if ((part = try_part(assembly, "top", "Stacks", report_top, PART_OPEN))) {
        part->tables.items[0]->name = "stacks";
        part->tables.items[0]->layout = LAYOUT_DATA;
        part->notes.count = 0; /* those of the lines again */
    }
    assembly->request.for_flame_graph = false;
    try_part(assembly, "report", "Segments", report_segment_map, PART_OPEN);
}

static bool asks_for_recipes(const struct request *request)
{
    return request->limit_bytes || request->gpu_memory_bytes || request->gpus ||
           request->recipes.count || request->largest;
}

static void add_plan(struct assembly *assembly, struct result *summary,
                     const struct allocator *shown)
{
    bool is_asked = asks_for_recipes(assembly->asked);

    if (!is_asked && !(shown && shown->trace && shown->trace->digest.steps.count))
        return;
    struct result *plan = try_part(assembly, "plan", "Ways to use less", report_plan, PART_OPEN);
    struct table *advice = plan ? result_table(plan, "advice") : NULL;

    if (!plan && is_asked)
        result_warn(assembly->result, "the report has no recipes: %s", assembly->err->message);
    if (!advice)
        return;
    /* Savings stand in one part: the plan takes the place of the summary's leads to it. */
    result_table(summary, "leads")->layout = LAYOUT_DATA;
    /* A reader who picks the second recipe cannot ask for its lines, as one at a terminal can. */
    size_t hiding = (size_t)table_column_hinted(advice, HIDES_ROW);
    bool has_recipes = is_asked || trace_fatal_oom(shown->trace);
    for (size_t row = 0; has_recipes && row < table_row_count(advice); row++)
        advice->cells.items[row * advice->columns.count + hiding].integer = false;
}

/* The ledger is as tall as the chart, and would push that off the first screen. */
static void move_ledger(struct assembly *assembly, struct result *summary, const char *moment)
{
    struct result *ledger = result_add_part(assembly->result, "summary", "Ledger", assembly->run);

    result_table(summary, "ledger")->title = result_printf(summary, "Every byte at %s", moment);
    result_move_table(summary, ledger, "ledger");
    result_move_table(summary, ledger, "ooms");
    VEC_EACH (const struct note, note, &summary->notes)
        note_add(&ledger->notes, *note);
    summary->notes.count = 0;
}

static int add_run(struct assembly *assembly, struct subject **subject, size_t runs)
{
    struct request *request = &assembly->request;
    const struct allocator *shown;
    size_t allocators = 0;

    *request = *assembly->asked;
    request->subjects = subject;
    request->subject_count = 1;
    request->other_runs = runs - 1;
    request->is_for_report = true;
    assembly->run = (*subject)->run.name;
    if (subject_select(*subject, &request->selection, &shown, assembly->err) < 0)
        return -1;
    VEC_EACH (const struct allocator, allocator, &(*subject)->alignment.allocators)
        allocators += selection_admits(&request->selection, allocator);
    bool has_blocks = shown && shown->trace, is_explored = has_blocks && assembly->is_page;
    /* A page opens at one moment, so that a job that died has one set of figures. */
    struct selection opening = request->selection;
    if (is_explored) {
        opening.at = blocks_telling_when(request, shown);
        opening.at_given |= opening.at.kind == WHEN_OOM;
    }
    request->selection = opening;
    struct result *summary = add_part(assembly, "summary", "Summary", report_summary);
    if (!summary)
        return -1;
    request->selection = assembly->asked->selection;

    bool plan_leads = assembly->is_page && asks_for_recipes(request);
    if (plan_leads)
        add_plan(assembly, summary, shown);
    if (!add_timeline(assembly, allocators) && is_explored)
        try_part(assembly, "allocations", "Tensors", report_tensors, PART_OPEN);
    if (assembly->is_page && !plan_leads)
        add_plan(assembly, summary, shown);
    if (is_explored && shown->history != HISTORY_NONE)
        move_ledger(assembly, summary, when_label_of(shown, opening.at, summary));
    request->per_rank = allocators > 1;
    if (allocators > 1 || (allocators && runs == 1))
        try_part(assembly, "table", allocators > 1 ? "Ranks" : "Table", report_table,
                 allocators > 1 ? PART_OPEN : PART_FOLDED);
    request->per_rank = false;
    request->selection = opening;
    if (has_blocks)
        add_blocks(assembly);
    if (!assembly->is_page)
        add_plan(assembly, summary, shown);
    struct result *sources = result_add_part(assembly->result, "summary", "Sources", assembly->run);
    sources->prominence = has_blocks ? PART_FOLDED : PART_OPEN;
    for (size_t i = 0; i < COUNT_OF(source_tables); i++)
        result_move_table(summary, sources, source_tables[i]);
    return 0;
}

int report_everything(const struct request *request, struct result *result, struct error *err)
{
    struct assembly assembly = {result, request, *request,
                                .is_page = request->target == TARGET_PAGE, .err = err};
    size_t runs = (size_t)smaller((int64_t)request->subject_count, DETAILED_RUNS);

    if (request->subject_count == 2)
        try_part(&assembly, "diff", "Diff", report_diff, PART_OPEN);
    if (request->subject_count > 1 && !add_part(&assembly, "table", "Table", report_table))
        return -1;
    for (size_t i = 0; i < runs; i++)
        if (add_run(&assembly, &request->subjects[i], runs) < 0)
            return error_prefix(err, "run '%s'", assembly.run);
    if (runs < request->subject_count)
        result_add_note(result, "Only the first %zu runs are shown in detail.", runs);
    return 0;
}
