/* The part of `summary` that says what went wrong: OOMs, and what each trace's digest found. */
#include <inttypes.h>
#include <string.h>

#include "analysis/findings/ranks.h"
#include "base/text.h"
#include "report/findings/post_mortem.h"

/* More allocators than this with one kind of finding share a row. */
enum { MOST_OF_A_KIND = 2 };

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

static void add_oom_row(struct table *table, const struct allocator *allocator,
                        const struct failure *failure)
{
    const struct verdict *verdict = &failure->verdict;

    table_put_text(table, allocator->process);
    table_put_integer(table, allocator->rank);
    table_put_integer(table, allocator->device);
    table_put_integer(table, failure->step);
    table_put_integer(table, failure->time_us);
    table_put_integer(table, failure->facts.request_bytes);
    table_put_integer(table, failure->allocated_bytes);
    table_put_integer(table, failure->facts.reserved_bytes);
    table_put_integer(table, failure->facts.free_bytes);
    table_put_integer(table, failure->facts.capacity_bytes);
    table_put_integer(table, failure->fatal);
    table_put_text(table, verdict_cause_name(verdict->cause));
    table_put_integer(table,
                      verdict->bound == BOUND_UNSTATED_CAP ? NO_VALUE : verdict->most_limit_bytes);
    table_put_integer(table, failure->oom ? failure->oom->largest_free_bytes : NO_VALUE);
    table_put_integer(table, failure->repeats);
    table_put_integer(table, failure->oom ? failure->oom->event : NO_VALUE);
    table_put_text(table, failure->line);
}

static struct finding owned_by(const struct allocator *allocator, struct finding finding)
{
    finding.process = allocator->process;
    finding.rank = allocator->rank;
    finding.device = allocator->device;
    return finding;
}

static void add_survived(const struct allocator *allocator, const failure_list *failures,
                         struct result *result, finding_list *findings)
{
    const struct failure *largest = NULL;
    int64_t count = 0;

    VEC_EACH (const struct failure, failure, failures) {
        if (failure->fatal != 0)
            continue;
        count += failure->repeats;
        if (!largest || failure->facts.request_bytes > largest->facts.request_bytes)
            largest = failure;
    }
    if (!largest)
        return;
    struct finding finding = {
        .kind = "oom_survived",
        .bytes = largest->facts.request_bytes,
        .message = result_printf(
            result, "The job carried on after %" PRId64 " failed %s, of up to %s%s%s.", count,
            count == 1 ? "request" : "requests", SIZE_TEXT(largest->facts.request_bytes),
            largest->line ? " at " : "", largest->line ? largest->line : ""),
        .advice = "cuDNN catches these and falls back on slower algorithms, and each empties the "
                  "cache. The job is at its limit: a slightly smaller batch may run faster.",
    };
    if (!largest->oom)
        finding.advice = "The job is at its limit: lower the batch size a little, unless it "
                         "searches for one on purpose.";
    VEC_PUSH(findings, owned_by(allocator, finding));
}

static struct finding explain_death(const struct subject *subject,
                                    const struct selection *selection, size_t deaths,
                                    struct table *table)
{
    const struct allocator *allocator =
        ranks_choose(&subject->alignment, selection->rank, selection->device, false);
    struct failure last = failures_last(allocator), *failure = &last;
    struct post_mortem post_mortem = {subject, allocator, failure, table->result};
    struct finding finding = {
        .kind = "oom",
        .bytes = larger(failure->verdict.need_bytes, failure->facts.request_bytes),
        .message = post_mortem_message(&post_mortem),
        .advice = post_mortem_advice(&post_mortem),
    };

    if (deaths > 1)
        finding.message = result_printf(table->result, "%s It is the first of %zu to run out.",
                                        finding.message, deaths);
    post_mortem_add_row(&post_mortem, table);
    return owned_by(allocator, finding);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    int order = strcmp(a->kind, b->kind);

    if (order || a->bytes != b->bytes)
        return order ? order : COMPARE(b->bytes, a->bytes);
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->device, b->device);
}

static void add_folded(finding_list *all, struct result *result, finding_list *findings)
{
    VEC_SORT(all, compare_findings);
    for (size_t first = 0, end = 0; first < all->count; first = end) {
        struct finding largest = all->items[first];
        while (end < all->count && same_string(all->items[end].kind, largest.kind))
            end++;
        if (end - first > MOST_OF_A_KIND) {
            largest.message = result_printf(result, "%s Likewise on %zu other ranks or devices.",
                                            largest.message, end - first - 1);
            VEC_PUSH(findings, largest);
        } else {
            for (size_t at = first; at < end; at++)
                VEC_PUSH(findings, all->items[at]);
        }
    }
}

int report_diagnosis(struct subject *subject, const struct selection *selection,
                     struct result *result, finding_list *findings, struct error *err)
{
    struct table *post_mortem = post_mortem_add_table(result);
    struct table *ooms =
        result_add_table(result, "ooms", "Failed requests", oom_columns, COUNT_OF(oom_columns));
    size_t deaths = 0;
    failure_list failures = {0};
    finding_list all = {0};

    (void)err;
    ooms->layout = LAYOUT_NONE;
    VEC_EACH (const struct allocator, allocator, &subject->alignment.allocators) {
        if (!selection_admits(selection, allocator))
            continue;
        failures.count = 0;
        failures_list(allocator, &failures);
        VEC_EACH (const struct failure, failure, &failures) {
            add_oom_row(ooms, allocator, failure);
            deaths += failure->fatal != 0;
        }
        add_survived(allocator, &failures, result, &all);
        if (allocator->trace)
            VEC_EACH (const struct finding, finding, &allocator->trace->digest.findings)
                VEC_PUSH(&all, owned_by(allocator, *finding));
    }
    if (deaths)
        VEC_PUSH(findings, explain_death(subject, selection, deaths, post_mortem));
    add_folded(&all, result, findings);
    VEC_RELEASE(&all);
    VEC_RELEASE(&failures);
    return 0;
}
