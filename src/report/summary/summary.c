/* `summary`: where the memory went, and what to do. */
#include "report/summary/summary.h"
#include "base/text.h"
#include "report/findings/findings.h"
#include "report/plan/plan.h"
#include "report/servers.h"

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
    server_list servers = servers_of(&subject->run, selection->rank, selection->device);
    bool is_empty = !out->count && !servers.count;
    VEC_RELEASE(&servers);
    if (is_empty && (known(selection->rank) || known(selection->device)))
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
    if (!selection->at_given)
        out->when = ranks_telling_when(&subject->alignment, allocator, &out->moment);
    else if (subject_moment(subject, allocator, out->when, &out->moment, err) < 0)
        return -1;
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
    result_add_note(result, "Skipped %s%s%s (%s%s).", skipped ? files : "",
                    skipped && damaged ? " and " : "", damaged ? records : "",
                    skipped + (damaged > 0) > 1 ? "as in " : "", example->file)
        ->hint = "`--table=sources` says why.";
}

int report_summary(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    const struct alignment *alignment = &subject->alignment;
    struct account first = {.when = request->selection.at, .moment = moment_missing()};
    server_list servers =
        servers_of(&subject->run, request->selection.rank, request->selection.device);
    struct diagnosis diagnosis = {0};
    focus_list focuses;
    int rc = -1;

    if (summary_choose_focuses(request, false, &focuses, err) < 0 ||
        (focuses.count && draw_up(subject, &request->selection, focuses.items[0], &first, err) < 0))
        goto done;
    diagnosis =
        diagnose_run(alignment, request->selection.rank, request->selection.device, &first.ledger);
    summary_add_headlines(subject, &request->selection, &first, &diagnosis, servers.count, result);
    summary_add_ledger(subject, &first, focuses.count > 1, result);
    if (add_other_ledgers(request, &focuses, result, err) < 0)
        goto done;
    bool shows_parts = servers.count == 1 && !table_row_count(result_table(result, "ledger"));
    if (shows_parts)
        summary_add_server_parts(servers.items, result);
    report_servers(&servers, result)->layout = shows_parts ? LAYOUT_NONE : LAYOUT_GRID;
    /* What would lower a moment that is not the peak may save nothing. */
    const struct allocator *allocator = first.ledger.focus.allocator;
    const lead_list *leads = allocator && allocator->trace && !allocator->peak_is_lost
                                 ? &allocator->trace->digest.leads
                                 : &(lead_list){0};
    /* After an OOM, its finding gives them. */
    bool are_savings =
        leads->count && !known(leads->items[0].limit_bytes) && !request->is_for_report;

    report_findings(request, &first.ledger, &diagnosis,
                    are_savings ? leads_words(leads, result) : NULL, result);
    summary_add_allocators(alignment, &request->selection, &first.ledger, result);
    summary_add_processes(alignment, result);
    summary_add_gpus(alignment, &first.ledger, result);
    summary_add_alignment(alignment, &first.ledger, result);
    leads_add_table(leads, result);
    add_sources(subject, result);
    rc = 0;
done:
    diagnosis_release(&diagnosis);
    ledger_release(&first.ledger);
    VEC_RELEASE(&focuses);
    VEC_RELEASE(&servers);
    return rc;
}
