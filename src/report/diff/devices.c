/* The change in peaks GPU by GPU, program by program, and rank by rank. */
#include <inttypes.h>
#include <string.h>

#include "analysis/ledger/ledger.h"
#include "base/text.h"
#include "report/diff/comparison.h"
#include "report/labels.h"

enum { SCREEN_ROWS = 8 };

struct pair {
    const void *before, *after; /* either may be NULL */
};

typedef VEC(struct pair) pair_list;

/* Moves each lone item of the after side to the first lone one of the before side that is the same
 * by the test. */
static void pair_by(pair_list *pairs, bool (*is_same)(const void *before, const void *after))
{
    size_t kept = 0;

    VEC_EACH (const struct pair, pair, pairs) {
        struct pair *partner = pair->before ? &pairs->items[kept] : pairs->items;

        while (partner < &pairs->items[kept] &&
               (partner->after || !is_same(partner->before, pair->after)))
            partner++;
        if (partner < &pairs->items[kept])
            partner->after = pair->after;
        else
            pairs->items[kept++] = *pair;
    }
    pairs->count = kept;
}

static bool same_uuid(const void *before, const void *after)
{
    const struct gpu_row *a = before, *b = after;

    return a->uuid && same_string(a->uuid, b->uuid);
}

static bool same_name(const void *before, const void *after)
{
    return same_string(((const struct gpu_row *)before)->gpu, ((const struct gpu_row *)after)->gpu);
}

static bool same_index(const void *before, const void *after)
{
    const struct gpu_row *a = before, *b = after;

    return known(a->index) && a->index == b->index;
}

static bool is_one_run(const struct comparison *comparison)
{
    return comparison->before.subject == comparison->after.subject;
}

static pair_list pair_gpus(const struct comparison *comparison)
{
    const struct side *before = &comparison->before, *after = &comparison->after;
    pair_list pairs = {0};

    if (is_one_run(comparison)) {
        if (before->gpu != after->gpu)
            VEC_PUSH(&pairs, (struct pair){before->gpu, after->gpu});
        return pairs;
    }
    VEC_EACH (const struct gpu_row, gpu, &before->subject->alignment.gpus)
        VEC_PUSH(&pairs, (struct pair){gpu, NULL});
    VEC_EACH (const struct gpu_row, gpu, &after->subject->alignment.gpus)
        VEC_PUSH(&pairs, (struct pair){NULL, gpu});
    if (pairs.count == 2 && pairs.items[0].before && pairs.items[1].after)
        pairs.items[0].after = pairs.items[--pairs.count].after;
    pair_by(&pairs, same_uuid);
    pair_by(&pairs, same_name);
    pair_by(&pairs, same_index);
    return pairs;
}

void comparison_report_gpus(const struct comparison *comparison, struct result *result)
{
    static const struct column columns[] = {
        {"gpu", "GPU", COLUMN_TEXT, 0},
        {"before_gpu", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"name", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    };
    struct table *table = result_add_table(result, "gpu_changes", "Peak memory in use by GPU",
                                           columns, COUNT_OF(columns));
    pair_list pairs = pair_gpus(comparison);

    change_add_columns(table, 0);
    table->terminal_rows = SCREEN_ROWS;
    VEC_EACH (const struct pair, pair, &pairs) {
        const struct gpu_row *before = pair->before, *after = pair->after;
        const struct gpu_row *either = after ? after : before;

        table_put(table, either->gpu, before ? before->gpu : NULL, either->name);
        change_put(table, before ? before->job_peak_used_bytes : NO_VALUE,
                   after ? after->job_peak_used_bytes : NO_VALUE);
    }
    if (pairs.count == 1)
        table->layout = LAYOUT_NONE; /* the totals have said it */
    VEC_RELEASE(&pairs);
}

struct program {
    const char *name;
    int64_t bytes[2];
};

static int largest_first(const void *a, const void *b)
{
    const struct program *x = a, *y = b;
    int order = COMPARE(llabs(y->bytes[1] - y->bytes[0]), llabs(x->bytes[1] - x->bytes[0]));

    return order ? order : strcmp(x->name, y->name);
}

/* Pids differ from run to run, so processes are known by the names of their programs. */
void comparison_report_processes(const struct comparison *comparison, struct result *result)
{
    static const struct column name = {"program", NULL, COLUMN_TEXT, 0};
    struct table *table = result_add_table(result, "program_changes",
                                           "By program, its processes' peaks summed", &name, 1);
    const struct side *sides[] = {&comparison->before, &comparison->after};
    VEC(struct program) programs = {0};
    struct intern names = {0};
    bool listed[2] = {0};

    change_add_columns(table, 0);
    table->terminal_rows = SCREEN_ROWS;
    for (int side = 0; side < 2 && !is_one_run(comparison); side++)
        VEC_EACH (const struct process_row, process, &sides[side]->subject->alignment.processes) {
            const char *program = process->name ? ledger_program_name(process->name) : "(unnamed)";

            if (!known(process->job_peak_used_bytes))
                continue;
            uint32_t number = intern_bytes(&names, program, strlen(program));

            while (number >= programs.count)
                VEC_PUSH(&programs, (struct program){program, {0}});
            programs.items[number].bytes[side] += process->job_peak_used_bytes;
            listed[side] = true;
        }
    VEC_SORT(&programs, largest_first);
    for (size_t i = 0; listed[0] && listed[1] && i < programs.count; i++) {
        table_put_text(table, programs.items[i].name);
        change_put(table, programs.items[i].bytes[0], programs.items[i].bytes[1]);
    }
    if (programs.count == 1)
        table->layout = LAYOUT_NONE;
    VEC_RELEASE(&programs);
    intern_release(&names);
}

static bool same_rank_and_device(const void *before, const void *after)
{
    const struct allocator *a = before, *b = after;

    return a->rank == b->rank && a->device == b->device;
}

static bool same_rank(const void *before, const void *after)
{
    const struct allocator *a = before, *b = after;

    return known(a->rank) && a->rank == b->rank;
}

static int64_t peak_of(const struct allocator *allocator)
{
    return allocator ? allocator->peak.allocated : NO_VALUE;
}

static int largest_pair_first(const void *a, const void *b)
{
    const struct pair *x = a, *y = b;
    const struct allocator *of_x = x->after ? x->after : x->before;
    const struct allocator *of_y = y->after ? y->after : y->before;
    int order = COMPARE(llabs(larger(peak_of(y->after), 0) - larger(peak_of(y->before), 0)),
                        llabs(larger(peak_of(x->after), 0) - larger(peak_of(x->before), 0)));

    if (order)
        return order;
    return of_x->rank != of_y->rank ? COMPARE(of_x->rank, of_y->rank)
                                    : COMPARE(of_x->device, of_y->device);
}

void comparison_report_allocators(const struct comparison *comparison, struct result *result)
{
    static const struct column columns[] = {
        {"allocator", NULL, COLUMN_TEXT, FOR_PEOPLE},
        {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
        {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    };
    struct table *table =
        result_add_table(result, "allocator_changes", "Peak allocated memory by rank and device",
                         columns, COUNT_OF(columns));
    const struct alignment *before = &comparison->before.subject->alignment;
    const struct alignment *after = &comparison->after.subject->alignment;
    pair_list pairs = {0};

    change_add_columns(table, 0);
    table->terminal_rows = SCREEN_ROWS;
    if (is_one_run(comparison) || !before->allocators.count || !after->allocators.count ||
        before->allocators.count + after->allocators.count == 2)
        return;
    VEC_EACH (const struct allocator, allocator, &before->allocators)
        VEC_PUSH(&pairs, (struct pair){allocator, NULL});
    VEC_EACH (const struct allocator, allocator, &after->allocators)
        VEC_PUSH(&pairs, (struct pair){NULL, allocator});
    pair_by(&pairs, same_rank_and_device);
    pair_by(&pairs, same_rank);
    VEC_SORT(&pairs, largest_pair_first);
    VEC_EACH (const struct pair, pair, &pairs) {
        const struct allocator *either = pair->after ? pair->after : pair->before;

        table_put(table, allocator_label(either, result), either->rank, either->device);
        change_put(table, peak_of(pair->before), peak_of(pair->after));
    }
    VEC_RELEASE(&pairs);
}
