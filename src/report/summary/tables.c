/* The tables of `summary` that list what a run holds: allocators, processes and GPUs, and how they
 * were joined. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "report/caveats.h"
#include "report/summary/summary.h"

/* With more allocators or GPUs than this, people see only the telling ones. */
enum { MOST_ROWS = 8 };

static const struct column allocator_columns[] = {
    {"process", NULL, COLUMN_TEXT, 0},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, 0},
    {"gpu", "GPU", COLUMN_TEXT, 0},
    {"history", NULL, COLUMN_TEXT, 0},
    {"events", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"steps", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"peak_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"peak_allocated_bytes", NULL, COLUMN_BYTES, HAS_BAR | HIDE_IF_EMPTY},
    {"peak_reserved_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"end_requested_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"end_allocated_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"end_reserved_bytes", NULL, COLUMN_BYTES, FOR_SCRIPTS},
    {"outside_allocator_bytes", "outside PyTorch", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"peak_is_known", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"hidden", NULL, COLUMN_BOOLEAN, HIDES_ROW},
};

static const struct column process_columns[] = {
    {"process", NULL, COLUMN_TEXT, 0},
    {"host", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"pid", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"gpu", "GPU", COLUMN_TEXT, 0},
    {"samples", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"peak_used_bytes", "peak, nvidia-smi", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"peak_cuda_bytes", "peak, CUPTI", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"peak_pinned_bytes", "pinned on the host", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"peak_managed_bytes", "managed", COLUMN_BYTES, HIDE_IF_EMPTY},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"name", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

static const struct column gpu_columns[] = {
    {"gpu", "GPU", COLUMN_TEXT, 0},
    {"host", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"name", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"samples", NULL, COLUMN_INTEGER, HIDE_IF_EMPTY},
    {"peak_used_bytes", NULL, COLUMN_BYTES, HAS_BAR | HIDE_IF_EMPTY},
    {"total_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"index", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"uuid", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"job_peak_used_bytes", "during the job", COLUMN_BYTES, FOR_SCRIPTS},
};

static const struct column alignment_columns[] = {
    {"subject", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"aspect", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"result", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"override", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"doubtful", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"inference", NULL, COLUMN_TEXT, FOR_PEOPLE},
    {"reason", "evidence", COLUMN_TEXT, FOR_PEOPLE},
    {"flag", "the flag that overrides it", COLUMN_TEXT, FOR_PEOPLE | FOR_TERMINAL | HIDE_IF_EMPTY},
};

static void put_counters(struct table *table, const struct counters *counters)
{
    table_put(table, counters->requested, counters->allocated, counters->reserved);
}

void summary_add_allocators(const struct alignment *alignment, const struct selection *selection,
                            const struct ledger *ledger, struct result *result)
{
    struct table *table = result_add_table(result, "allocators", "PyTorch's allocators",
                                           allocator_columns, COUNT_OF(allocator_columns));
    struct spread spread = summary_spread(alignment, selection);
    int64_t unshown[] = {spread.lowest, spread.median};
    size_t shown = 0;

    /* Without a history, the last figures are all there is to show. */
    if (ledger->focus.allocator && !known(ledger->focus.allocator->peak.allocated)) {
        table->columns.items[table_column_named(table, "end_allocated_bytes")] =
            (struct column){"end_allocated_bytes", "allocated", COLUMN_BYTES, HIDE_IF_EMPTY};
        table->columns.items[table_column_named(table, "end_reserved_bytes")] =
            (struct column){"end_reserved_bytes", "reserved", COLUMN_BYTES, HIDE_IF_EMPTY};
    }
    if (ledger->focus.allocator && ledger->focus.allocator->trace)
        caveats_explain_unknown(&ledger->focus.allocator->trace->digest, result);
    table->layout = spread.count > 1 ? LAYOUT_GRID : LAYOUT_NONE;
    VEC_EACH (const struct allocator, allocator, &alignment->allocators) {
        int64_t load = ranks_load(allocator);
        bool is_shown =
            (spread.count <= MOST_ROWS && known(load)) || allocator == ledger->focus.allocator;
        if (!selection_admits(selection, allocator))
            continue;
        for (size_t i = 0; i < COUNT_OF(unshown); i++)
            if (known(load) && load == unshown[i]) {
                unshown[i] = NO_VALUE;
                is_shown = true;
            }
        is_shown |= shown + COUNT_OF(unshown) + 1 < MOST_ROWS && spread_is_outlier(&spread, load);
        shown += is_shown;
        table_put(table, allocator->process, allocator->rank, allocator->device, allocator->gpu,
                  history_name(allocator->history), allocator->events, allocator->steps);
        put_counters(table, &allocator->peak);
        put_counters(table, &allocator->end);
        table_put(table, allocator->outside_allocator_bytes,
                  allocator->peak_is_known[METRIC_ALLOCATED], !is_shown);
    }
    if (spread.count > MOST_ROWS)
        table_add_note(table, "Of %zu: the fullest, the median, the emptiest and outliers.",
                       table_row_count(table))
            ->hint = "`--table=allocators` lists all.";
}

void summary_add_processes(const struct alignment *alignment, struct result *result)
{
    struct table *table = result_add_table(result, "processes", "Processes", process_columns,
                                           COUNT_OF(process_columns));
    const struct process_row *managed = NULL;

    table->layout = LAYOUT_NONE;
    VEC_EACH (const struct process_row, process, &alignment->processes) {
        table_put(table, process->process, process->host, process->pid, process->gpu,
                  process->samples, process->peak_used_bytes);
        table_put(table, process->peak_cuda_bytes, process->peak_pinned_bytes,
                  process->peak_managed_bytes, process->rank, process->name);
        if (process->peak_managed_bytes > (managed ? managed->peak_managed_bytes : MIB))
            managed = process;
    }
    if (managed)
        result_add_note(result,
                        "Up to %s of managed memory (%s) may lie on the host or the GPU; what lies "
                        "on the GPU counts as context.",
                        SIZE_TEXT(managed->peak_managed_bytes), managed->process);
}

void summary_add_gpus(const struct alignment *alignment, const struct ledger *ledger,
                      struct result *result)
{
    struct table *table =
        result_add_table(result, "gpus", "GPUs", gpu_columns, COUNT_OF(gpu_columns));
    bool adds_nothing = alignment->gpus.count == 1
                            ? same_string(alignment->gpus.items[0].gpu, ledger->gpu)
                            : alignment->allocators.count > 1;
    bool has_figures = false;

    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus)
        has_figures |= known(gpu->peak_used_bytes);
    adds_nothing |= !has_figures;
    table->layout = adds_nothing ? LAYOUT_NONE : LAYOUT_GRID;
    table->terminal_rows = adds_nothing ? 0 : MOST_ROWS;
    VEC_EACH (const struct gpu_row, gpu, &alignment->gpus) {
        table_put(table, gpu->gpu, gpu->host, gpu->name, gpu->samples, gpu->peak_used_bytes,
                  gpu->total_bytes, gpu->index, gpu->uuid);
        table_put(table, gpu->job_peak_used_bytes);
        if (gpu->job_peak_used_bytes != gpu->peak_used_bytes)
            table->columns.items[COUNT_OF(gpu_columns) - 1].hints = 0;
    }
}

/* A clock that was corrected on weak evidence; NULL if there is none. */
static const struct inference *doubtful_clock(const struct alignment *alignment)
{
    VEC_EACH (const struct inference, inference, &alignment->inferences)
        if (inference->doubtful && inference->result && strcmp(inference->aspect, "clock") == 0)
            return inference;
    return NULL;
}

/* One line on what was inferred about the process in focus, and about the clocks. */
static void note_alignment(const struct alignment *alignment, const struct ledger *ledger,
                           struct result *result)
{
    const char *subject = align_inference_subject(ledger->focus);
    const struct allocator *allocator = ledger->focus.allocator;
    const struct inference *clock = doubtful_clock(alignment), *gpu = NULL, *pid = NULL;
    struct text text = {0};

    VEC_EACH (const struct inference, inference, &alignment->inferences)
        if (inference->result && inference->subject == subject)
            *(strcmp(inference->aspect, "pid") == 0 ? &pid : &gpu) = inference;
    bool is_guess = gpu && (gpu->doubtful || (pid && pid->doubtful));

    if (gpu) {
        text_printf(&text, is_guess ? "with no common clock, %s is only taken to be " : "%s is ",
                    allocator && known(allocator->rank)
                        ? result_printf(result, "rank %lld", (long long)allocator->rank)
                        : "the job");
        text_printf(&text, "%s%son %s%s", pid ? pid->result : "", pid ? " " : "", gpu->result,
                    clock ? "; " : "");
    }
    if (clock)
        text_printf(&text, "the clock of %s is a guess (%s)", clock->subject, clock->result);
    if (text.length)
        note_add(&result->notes,
                 (struct note){result_printf(result, "%c%s.", toupper((unsigned char)text.bytes[0]),
                                             text.bytes + 1),
                               "`--table=alignment` says why.",
                               .kind = is_guess || clock ? NOTE_PLAIN : NOTE_DETAIL});
    text_release(&text);
}

void summary_add_alignment(const struct alignment *alignment, const struct ledger *ledger,
                           struct result *result)
{
    struct table *table = result_add_table(result, "alignment", "How the sources were joined",
                                           alignment_columns, COUNT_OF(alignment_columns));

    table->layout = LAYOUT_NONE;
    VEC_EACH (const struct inference, inference, &alignment->inferences) {
        table_put(table, inference->subject, inference->aspect, inference->result,
                  inference->evidence, inference->override, inference->doubtful,
                  result_printf(result, "%s of %s: %s", inference->aspect, inference->subject,
                                inference->result ? inference->result : "not known"));
        table_put(table, inference->evidence, inference->override);
    }
    note_alignment(alignment, ledger, result);
}
