/* `summary`: where the memory went, and what to do. */
#include <string.h>

#include "base/text.h"
#include "report/summary/summary.h"

static const struct column finding_columns[] = {
    {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, 0},
    {"advice", NULL, COLUMN_TEXT, 0},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"repeated", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

int summary_choose_focuses(const struct request *request, bool each_gpu, focus_list *out,
                           struct error *err)
{
    const struct subject *subject = request->subjects[0];
    const struct alignment *alignment = &subject->alignment;
    const struct selection *selection = &request->selection;
    focus_list others = align_other_focuses(alignment, selection->rank, selection->device);
    const struct allocator *first = NULL;
    bool any_admitted = false;

    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        any_admitted |= selection_admits(selection, allocator);
    *out = (focus_list){0};
    if ((any_admitted || (alignment->allocators.count && !others.count)) &&
        subject_select(subject, selection, &first, err) < 0) {
        VEC_RELEASE(&others);
        return -1;
    }
    if (first)
        VEC_PUSH(out, (struct focus){.allocator = first});
    VEC_EACH (const struct allocator, allocator, &alignment->allocators)
        if (request->per_rank && allocator != first && selection_admits(selection, allocator))
            VEC_PUSH(out, (struct focus){.allocator = allocator});
    VEC_EACH (const struct focus, focus, &others)
        if (!out->count || (request->per_rank && (!first || focus->process)) ||
            (each_gpu && others.items[0].gpu && !first))
            VEC_PUSH(out, *focus);
    VEC_RELEASE(&others);
    if (!out->count && (known(selection->rank) || known(selection->device)))
        return error_set(err,
                         "run '%s' has no such rank or GPU; `summary --table=gpus` lists its GPUs",
                         subject->run.name);
    return 0;
}

static int draw_up(struct subject *subject, const struct selection *selection, struct focus focus,
                   struct account *out, struct error *err)
{
    const struct allocator *allocator = focus.allocator;

    *out = (struct account){.when = selection->at, .moment = moment_missing()};
    if (!allocator)
        return ledger_of_other(&subject->alignment, focus, out->when, &out->ledger, err);
    /* Without a history, a message is the one moment at which everything was seen together. */
    if (!selection->at_given && !allocator->trace && allocator->history == HISTORY_NONE &&
        allocator->messages.count)
        out->when.kind = WHEN_OOM;
    if (subject_moment(subject, allocator, out->when, &out->moment, err) < 0)
        return -1;
    if (!selection->at_given && out->when.kind == WHEN_OOM && !known(out->moment.bytes.allocated) &&
        known(allocator->peak.allocated)) {
        out->when.kind = WHEN_PEAK;
        if (subject_moment(subject, allocator, out->when, &out->moment, err) < 0)
            return -1;
    }
    out->ledger = ledger_of_allocator(&subject->alignment, allocator, &out->moment, out->when);
    return 0;
}

/* Whether the focus stands in an earlier ledger already, as a peer on its GPU. */
static bool is_shown(struct focus focus, const struct table *table)
{
    const char *gpu = focus_gpu(focus);
    const char *process = focus.allocator ? focus.allocator->process
                          : focus.process ? focus.process->process
                                          : NULL;
    size_t gpu_column = (size_t)table_column_named(table, "gpu");
    size_t process_column = (size_t)table_column_named(table, "process");

    for (size_t row = 0; row < table_row_count(table); row++)
        if (same_string(table_cell(table, row, gpu_column).text, gpu) &&
            same_string(table_cell(table, row, process_column).text, process))
            return true;
    return false;
}

static int add_other_ledgers(const struct request *request, const focus_list *focuses,
                             struct result *result, struct error *err)
{
    for (size_t i = 1; i < focuses->count; i++) {
        struct account account;
        if (is_shown(focuses->items[i], result_table(result, "ledger")))
            continue;
        /* The others need not have had an OOM. */
        if (request->selection.at.kind == WHEN_OOM && focuses->items[i].allocator &&
            !focuses->items[i].allocator->messages.count &&
            !(focuses->items[i].allocator->trace &&
              focuses->items[i].allocator->trace->digest.ooms.count))
            continue;
        if (draw_up(request->subjects[0], &request->selection, focuses->items[i], &account, err) <
            0)
            return -1;
        summary_add_ledger(request->subjects[0], &account, true, result);
        ledger_release(&account.ledger);
    }
    return 0;
}

/* By bytes, but what killed the job comes first. */
static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = COMPARE(same_string(b->kind, "oom"), same_string(a->kind, "oom"));

    order = order ? order : COMPARE(b->bytes, a->bytes);
    order = order ? order
                  : COMPARE(same_string(a->kind, "incomplete_ledger"),
                            same_string(b->kind, "incomplete_ledger"));
    order = order ? order : strcmp(a->kind, b->kind);
    return order ? order : strcmp(a->message, b->message);
}

static int add_findings(const struct request *request, const struct ledger *ledger,
                        struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    struct table *table = result_add_table(result, "findings", "Findings", finding_columns,
                                           COUNT_OF(finding_columns));
    finding_list findings = {0};
    struct arena arena = {0};
    struct intern messages = {0};
    int rc = report_diagnosis(subject, &request->selection, result, &findings, err);

    table->layout = LAYOUT_PROSE;
    ledger_add_findings(&subject->alignment, ledger, &arena, &findings);
    VEC_SORT(&findings, compare_findings);
    VEC_EACH (const struct finding, finding, &findings) {
        table_put_text(table, finding->kind);
        table_put_integer(table, finding->bytes);
        table_put_text(table, finding->message);
        table_put_text(table, finding->advice);
        table_put_text(table, finding->process);
        table_put_integer(table, finding->rank);
        table_put_integer(table, finding->device);
        size_t said = messages.entries.count;
        table_put_integer(
            table, intern_bytes(&messages, finding->message, strlen(finding->message)) < said);
    }
    VEC_RELEASE(&findings);
    intern_release(&messages);
    arena_release(&arena);
    return rc;
}

/* People are told of the files only where one was not read in full. */
static void add_sources(const struct subject *subject, struct result *result)
{
    const struct source *example = NULL;
    int64_t skipped = 0, damaged = 0;

    report_sources(&subject->run, &subject->alignment, result)->layout = LAYOUT_NONE;
    VEC_EACH (const struct source, source, &subject->run.sources) {
        skipped += source->skipped > 0;
        damaged += larger(source->damaged_records, 0);
        if (!example && (source->skipped > 0 || source->damaged_records > 0))
            example = source;
    }
    if (!example)
        return;
    const char *files =
        result_printf(result, "%lld file%s", (long long)skipped, skipped == 1 ? "" : "s");
    const char *records =
        result_printf(result, "%lld damaged record%s", (long long)damaged, damaged == 1 ? "" : "s");
    result_add_note(result, "Skipped %s%s%s (%s%s); `--table=sources` says why.",
                    skipped ? files : "", skipped && damaged ? " and " : "", damaged ? records : "",
                    skipped + (damaged > 0) > 1 ? "as in " : "", example->file);
}

int report_summary(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    const struct alignment *alignment = &subject->alignment;
    struct account first = {.when = request->selection.at, .moment = moment_missing()};
    focus_list focuses;
    int rc = -1;

    if (summary_choose_focuses(request, false, &focuses, err) < 0 ||
        (focuses.count && draw_up(subject, &request->selection, focuses.items[0], &first, err) < 0))
        goto done;
    summary_add_headlines(subject, &request->selection, &first, result);
    summary_add_ledger(subject, &first, focuses.count > 1, result);
    if (add_other_ledgers(request, &focuses, result, err) < 0 ||
        add_findings(request, &first.ledger, result, err) < 0)
        goto done;
    summary_add_allocators(alignment, &request->selection, &first.ledger, result);
    summary_add_processes(alignment, result);
    summary_add_gpus(alignment, &first.ledger, result);
    summary_add_alignment(alignment, &first.ledger, result);
    add_sources(subject, result);
    rc = 0;
done:
    ledger_release(&first.ledger);
    VEC_RELEASE(&focuses);
    return rc;
}
