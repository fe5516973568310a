/* `whatif`: the recorded requests under other allocator settings and limits. */
#include "analysis/predict/plan/leads.h"
#include "analysis/predict/remedy.h"
#include "analysis/replay/moment.h"
#include "report/memory_limit.h"
#include "report/plan/plan.h"

static const struct column columns[] = {
    {"conf", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"setting", NULL, COLUMN_TEXT, FOR_PEOPLE},
    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"peak_allocated_bytes", "allocated", COLUMN_BYTES, 0},
    {"peak_reserved_bytes", "reserved", COLUMN_BYTES, HAS_BAR},
    {"retries", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"fits", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"verdict", NULL, COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"smallest_limit_bytes", "smallest limit", COLUMN_BYTES, 0},
    {"failed_event", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"in_use", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
};

struct whatif {
    struct result *result;
    const struct trace *trace;
    struct workload workload;
    struct conf in_use;
    struct memory_limit limit;
    int64_t baseline_bytes; /* what savings are measured from */
    bool may_lack_peak;
    scenario_list scenarios;
    struct arena arena;
};

static int add_asked(struct whatif *whatif, const struct asked_conf *asked, struct error *err)
{
    struct limits limits = whatif->limit.limits;
    struct conf conf = asked->conf;

    if (conf.memory_fraction > 0 && !known(whatif->limit.gpu_bytes))
        return error_misuse(err, "--conf: a memory fraction needs the GPU's size, which the run "
                                 "does not state; add --gpu-memory, or use --limit instead");
    if (conf.memory_fraction > 0)
        limits.cap_bytes =
            smaller(whatif->limit.was_given ? limits.cap_bytes : NO_VALUE,
                    (int64_t)(conf.memory_fraction * (double)whatif->limit.gpu_bytes));
    VEC_PUSH(&whatif->scenarios,
             (struct scenario){asked->text, conf, limits, conf_same(&conf, &whatif->in_use),
                               .workload = &whatif->workload});
    if (conf.collection_threshold > 0 && !known(limits.cap_bytes))
        result_warn(whatif->result, "garbage_collection_threshold does nothing without a memory "
                                    "fraction; --limit stands for one");
    return 0;
}

/* Each setting is shown as a line to paste over the user's own. */
static void add_candidates(struct whatif *whatif)
{
    const char *recorded = snapshot_allocator_conf(whatif->trace->snapshot);

    remedy_list(&whatif->workload, &whatif->in_use, whatif->limit.limits, &whatif->scenarios);
    VEC_EACH (struct scenario, scenario, &whatif->scenarios)
        scenario->text = scenario->text
                             ? conf_replace_placement(&whatif->arena, recorded, scenario->text)
                         : recorded ? recorded
                                    : "";
}

static const char *name_of(const struct scenario *scenario)
{
    return *scenario->text ? scenario->text : "the default allocator";
}

/* " in step 19", or nothing. */
static const char *where_it_dies(struct whatif *whatif, const struct scenario *scenario)
{
    int64_t event = scenario->estimate.limited.failed->event;
    const struct span *span = event < 0 ? NULL : span_at_event(whatif->trace, event);

    return span && span->step ? result_printf(whatif->result, " in step %d", span->step) : "";
}

static const char *verdict_of(struct whatif *whatif, const struct scenario *scenario)
{
    if (!scenario->estimate.limited.survived)
        return result_printf(whatif->result, "OOM%s", where_it_dies(whatif, scenario));
    return scenario->estimate.fit && whatif->workload.cut_short
               ? "gets past it"
               : verdict_words(&scenario->estimate);
}

static void add_row(struct whatif *whatif, struct table *table, const struct scenario *scenario)
{
    const struct simulation *result = &scenario->estimate.limited;

    table_put_text(table, scenario->text);
    table_put_text(table, result_printf(whatif->result, "%s%s",
                                        *scenario->text ? scenario->text : "default",
                                        scenario->in_use ? " (in use)" : ""));
    table_put_integer(table, limits_bytes(scenario->limits));
    table_put_integer(table, result->survived ? result->peak_allocated_bytes : NO_VALUE);
    table_put_integer(table, result->survived ? result->peak_reserved_bytes : NO_VALUE);
    table_put_integer(table, result->retries);
    /* Without a limit nothing can fail. */
    table_put_integer(table, scenario->estimate.fit ? estimate_fits(&scenario->estimate)
                             : scenario->estimate.is_lower_bound ? NO_VALUE
                                                                 : 1);
    table_put_text(table, verdict_of(whatif, scenario));
    table_put_integer(table, scenario->smallest_limit_bytes);
    table_put_integer(table, result->failed ? result->failed->event : NO_VALUE);
    table_put_integer(table, scenario->in_use);
    table_put_text(table, "estimated");
}

static void describe(struct whatif *whatif, const struct scenario *scenario, const char *name)
{
    const struct simulation *result = &scenario->estimate.limited;
    int64_t limit_bytes = limits_bytes(scenario->limits);
    int64_t saving_bytes = whatif->baseline_bytes - result->peak_reserved_bytes;
    const char *baseline = whatif->trace->digest.history == HISTORY_PARTIAL
                               ? "in a replay of its own setting"
                               : "recorded";

    if (!result->survived)
        result_add_headline(whatif->result,
                            "With %s the job would run out of %s%s, on a request for %s.", name,
                            SIZE_TEXT(limit_bytes), where_it_dies(whatif, scenario),
                            SIZE_TEXT(result->failed->bytes));
    else if (whatif->workload.cut_short)
        result_add_headline(whatif->result,
                            "With %s the job would get past the request that killed it, reserving "
                            "about %s. What it would ask for next was not recorded.",
                            name, SIZE_TEXT(result->peak_reserved_bytes));
    else if (!saving_bytes)
        result_add_headline(whatif->result, "With %s the job would reserve %s, the same as %s.",
                            name, SIZE_TEXT(result->peak_reserved_bytes), baseline);
    else
        result_add_headline(whatif->result,
                            "With %s the job would reserve about %s, %s %s than %s.", name,
                            SIZE_TEXT(result->peak_reserved_bytes), SIZE_TEXT(llabs(saving_bytes)),
                            saving_bytes > 0 ? "less" : "more", baseline);
}

static void lead_to_plan(struct whatif *whatif)
{
    lead_list leads = {0};

    leads_to_fit(whatif->trace, whatif->limit.limits, &whatif->arena, &leads);
    if (leads.count)
        result_add_note(whatif->result, "%s", leads_words(&leads, whatif->result))->hint =
            "`plan` says how.";
    VEC_RELEASE(&leads);
}

static void describe_ranking(struct whatif *whatif)
{
    const struct scenario *best = whatif->scenarios.items, *leanest = best;

    VEC_EACH (const struct scenario, scenario, &whatif->scenarios)
        if (known(scenario->smallest_limit_bytes) &&
            (!known(leanest->smallest_limit_bytes) ||
             scenario->smallest_limit_bytes < leanest->smallest_limit_bytes))
            leanest = scenario;
    if (!best->estimate.limited.survived)
        result_add_headline(whatif->result, "No setting fits the job in %s.",
                            SIZE_TEXT(limits_bytes(best->limits)));
    else if (best->in_use && !whatif->workload.cut_short)
        result_add_headline(whatif->result, "No setting beats the one in use, which reserves %s%s.",
                            SIZE_TEXT(best->estimate.limited.peak_reserved_bytes),
                            best->estimate.limited.peak_reserved_bytes ==
                                    whatif->trace->digest.peak.reserved
                                ? ""
                                : " in this replay");
    else
        describe(whatif, best,
                 *best->text ? result_printf(whatif->result, "%s=%s",
                                             conf_variable(whatif->trace->snapshot), best->text)
                             : name_of(best));
    result_add_headline(
        whatif->result, "The smallest limit under which the %s is about %s, with %s.",
        whatif->workload.cut_short || whatif->may_lack_peak ? "recorded requests fit" : "job runs",
        SIZE_TEXT(leanest->smallest_limit_bytes), name_of(leanest));
}

static void note_uncertainty(struct whatif *whatif, struct table *table,
                             const struct scenario *scenario)
{
    struct simulation other =
        simulate_reversed(whatif->workload, &scenario->conf, scenario->limits);
    int64_t bytes = scenario->estimate.limited.peak_reserved_bytes;

    if (other.survived != scenario->estimate.limited.survived)
        table_add_note(table,
                       "With %s, whether the job survives turns on where the driver puts segments.",
                       name_of(scenario));
    else if (other.survived && (remedy_clearly_less(bytes, other.peak_reserved_bytes) ||
                                remedy_clearly_less(other.peak_reserved_bytes, bytes)))
        table_add_note(table, "With %s, other segment addresses from the driver would give %s.",
                       name_of(scenario), SIZE_TEXT(other.peak_reserved_bytes));
}

static void add_table(struct whatif *whatif)
{
    const struct digest *digest = &whatif->trace->digest;
    int64_t limit_bytes = limits_bytes(whatif->limit.limits);
    const char *title = known(limit_bytes)
                            ? result_printf(whatif->result, "Estimated peaks under a limit of %s",
                                            SIZE_TEXT(limit_bytes))
                            : "Estimated peaks";
    struct table *table =
        result_add_table(whatif->result, "scenarios", title, columns, COUNT_OF(columns));

    if (known(limit_bytes)) /* the verdicts need the bar's room */
        table->columns.items[table_column_named(table, "peak_reserved_bytes")].hints = 0;
    VEC_EACH (const struct scenario, scenario, &whatif->scenarios)
        add_row(whatif, table, scenario);
    table_add_detail(table,
                     "Recorded: %s allocated, %s reserved. Limits are on the allocator; the CUDA "
                     "context comes on top.",
                     SIZE_TEXT(digest->peak.allocated), SIZE_TEXT(digest->peak.reserved));
    if (whatif->limit.note)
        table_add_note(table, "%s", whatif->limit.note)->hint = whatif->limit.hint;
    note_uncertainty(whatif, table, whatif->scenarios.items);
    if (digest->history == HISTORY_PARTIAL)
        table_add_note(
            table,
            "The history is partial: the blocks older than it are replayed in a guessed order.");
}

static int answer(struct whatif *whatif, const struct request *request, struct error *err)
{
    VEC_EACH (const struct asked_conf, asked, &request->confs)
        if (add_asked(whatif, asked, err) < 0)
            return -1;
    if (!request->confs.count)
        add_candidates(whatif);
    remedy_play(&whatif->scenarios);
    VEC_EACH (struct scenario, scenario, &whatif->scenarios) {
        scenario->estimate.is_lower_bound |= whatif->may_lack_peak;
        if (!scenario->in_use || whatif->workload.cut_short)
            continue;
        estimate_take_recorded(&scenario->estimate, whatif->trace, scenario->limits);
        scenario->smallest_limit_bytes =
            smaller(scenario->smallest_limit_bytes, whatif->trace->digest.peak.reserved);
    }
    if (request->confs.count) {
        VEC_EACH (const struct scenario, scenario, &whatif->scenarios)
            describe(whatif, scenario, name_of(scenario));
    } else {
        remedy_rank(&whatif->scenarios);
        describe_ranking(whatif);
        if (!whatif->scenarios.items[0].estimate.limited.survived)
            lead_to_plan(whatif);
    }
    memory_limit_warn_of_faults(whatif->trace, whatif->result);
    add_table(whatif);
    return 0;
}

int report_whatif(const struct request *request, struct result *result, struct error *err)
{
    struct whatif whatif = {.result = result};
    const struct allocator *allocator;

    if (memory_limit_select(request->subjects[0], &request->selection, &allocator, err) < 0 ||
        memory_limit_resolve(request, allocator, allocator->outside_allocator_bytes, result,
                             &whatif.limit, err) < 0)
        return -1;
    whatif.trace = allocator->trace;
    whatif.may_lack_peak = peak_may_be_missed(allocator, (struct when){WHEN_PEAK, 0});
    whatif.in_use = conf_recorded(whatif.trace);
    workload_of_trace(whatif.trace, &whatif.workload);
    /* What the cache gathered before a partial history began is no saving that a setting can claim.
     */
    whatif.baseline_bytes =
        whatif.trace->digest.history == HISTORY_PARTIAL
            ? simulate(&whatif.workload, &whatif.in_use, limits_none, NULL).peak_reserved_bytes
            : whatif.trace->digest.peak.reserved;

    int status = answer(&whatif, request, err);
    workload_release(&whatif.workload);
    VEC_RELEASE(&whatif.scenarios);
    arena_release(&whatif.arena);
    return status;
}
