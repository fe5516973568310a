/* The part of `summary` that says what went wrong. */
#include "report/findings/findings.h"

#include <string.h>

#include "report/alarms.h"
#include "report/gate/gate.h"

static const struct column finding_columns[] = {
    {"kind", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"message", NULL, COLUMN_TEXT, 0},
    {"advice", NULL, COLUMN_TEXT, NOT_FOR_PAPERS},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column oom_columns[] = {
    {"process", NULL, COLUMN_TEXT, 0},
    {"rank", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"device", NULL, COLUMN_INTEGER, 0},
    {"step", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"time_us", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"request_bytes", NULL, COLUMN_BYTES, 0},
    {"allocated_bytes", NULL, COLUMN_BYTES, 0},
    {"reserved_bytes", NULL, COLUMN_BYTES, 0},
    {"free_bytes", NULL, COLUMN_BYTES, 0},
    {"capacity_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"fatal", NULL, COLUMN_BOOLEAN, 0},
    {"cause", NULL, COLUMN_TEXT, 0},
    {"limit_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"largest_free_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"repeats", NULL, COLUMN_INTEGER, 0},
    {"event", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"line", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

/* An opportunity is worth the reader's time on a GPU with room if it is this much of the job. */
enum { LARGE_PERCENT = 50, MOST_OPPORTUNITIES = 3 };

static bool is_large(const struct finding *finding, const struct ledger *ledger)
{
    const struct allocator *allocator = ledger->focus.allocator;
    int64_t job_bytes =
        larger(ledger_bytes(ledger, ITEM_PROCESS), allocator ? allocator->peak.reserved : NO_VALUE);
    /* What others hold costs the job nothing until they crowd the GPU. */
    int64_t whole = finding->kind == FINDING_OTHER_PROCESSES && ledger->total_bytes > 0
                        ? ledger->total_bytes
                        : job_bytes;

    /* Who does not know that the peak is in an evaluation would shrink the training in vain. */
    return finding->kind == FINDING_EVALUATION || finding->bytes >= whole / 100 * LARGE_PERCENT;
}

static void put_finding(struct table *table, const struct finding *finding, bool is_hidden)
{
    table_put(table, finding->kind_name, finding->bytes,
              finding_words(finding, "message", table->result),
              finding_words(finding, "advice", table->result), finding->process, finding->rank,
              finding->device, is_hidden);
}

static bool is_repeated(const struct finding *finding, struct intern *said, struct result *result)
{
    const char *message = finding_words(finding, "message", result);
    size_t count = said->entries.count;

    return intern_bytes(said, message, strlen(message)) < count;
}

/* Scripts find them among the findings too. */
static void add_opportunities(const struct request *request, const struct ledger *ledger,
                              const struct diagnosis *diagnosis, const char *leads,
                              struct result *result)
{
    struct table *table = result_add_table(result, "opportunities", "Opportunities",
                                           finding_columns, COUNT_OF(finding_columns));
    bool shows_all = request->verbose || request->target == TARGET_PAGE;
    bool is_tight = alarms_is_tight(ledger, diagnosis);
    struct intern said = {0};

    table->layout = LAYOUT_PROSE;
    VEC_EACH (const struct finding, finding, &diagnosis->findings)
        if (detectors[finding->kind].gravity == GRAVITY_WASTE &&
            (shows_all || (said.entries.count < MOST_OPPORTUNITIES &&
                           (is_tight || is_large(finding, ledger)))) &&
            !is_repeated(finding, &said, result))
            put_finding(table, finding, false);
    if (leads && (shows_all || is_tight))
        table_put(table, "plan", NO_VALUE, leads,
                  result_printf(result, "`gpumem-analyze plan` says how."), NULL, NO_VALUE,
                  NO_VALUE, false);
    intern_release(&said);
}

/* How to record better is one line for people, however many findings say it. Returns whether the
 * finding is of that sort. */
static bool add_footer(const struct finding *finding, bool has_fault, bool *has_footer,
                       struct result *result)
{
    const char *footer = finding_words(finding, "footer", result),
               *hint = finding_words(finding, "hint", result);
    const char *text = *footer ? footer : finding_words(finding, "detail", result);
    /* Who has a fault to mend need not hear what else could be recorded. */
    bool matters = *footer && !(has_fault && finding->kind == FINDING_INCOMPLETE_LEDGER);

    if (*text && !*has_footer)
        note_add(&result->notes, (struct note){text, *hint ? hint : NULL,
                                               .kind = matters ? NOTE_PLAIN : NOTE_DETAIL});
    *has_footer |= matters;
    return *text;
}

void report_findings(const struct request *request, const struct ledger *ledger,
                     struct diagnosis *diagnosis, const char *leads, struct result *result)
{
    const struct subject *subject = request->subjects[0];
    struct table *table = result_add_table(result, "findings", "Findings", finding_columns,
                                           COUNT_OF(finding_columns));
    struct intern said = {0};
    bool has_footer = false, is_by_record = gate_ending(&subject->run).has_manifest;

    table->layout = LAYOUT_PROSE;
    VEC_EACH (struct finding, finding, &diagnosis->findings) {
        finding->is_by_record = is_by_record;
        put_finding(
            table, finding,
            add_footer(finding, finding_is_fault(diagnosis->findings.items), &has_footer, result) ||
                is_repeated(finding, &said, result) ||
                detectors[finding->kind].gravity == GRAVITY_WASTE);
    }
    report_post_mortem(subject, ledger->focus.allocator, result);
    add_opportunities(request, ledger, diagnosis, leads, result);
    struct table *ooms =
        result_add_table(result, "ooms", "Failed requests", oom_columns, COUNT_OF(oom_columns));

    ooms->layout = LAYOUT_NONE;
    VEC_EACH (const struct oom_row, row, &diagnosis->ooms) {
        const struct oom *oom = &row->oom;
        table_put(ooms, row->process, row->rank, row->device, oom->step, oom->time_us);
        table_put(ooms, oom->request_bytes, oom->allocated_bytes, oom->reserved_bytes,
                  oom->device_free_bytes, row->capacity_bytes, oom->fatal, row->cause);
        table_put(ooms, row->limit_bytes, oom->largest_free_bytes, oom->repeats, oom->event,
                  oom->line);
    }
    intern_release(&said);
}
