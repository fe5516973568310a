/* What aligning a run's sources found, for the views. */
#include "store/rows.h"

struct clock_row {
    int64_t source_id, utc_offset_s, shift_ns;
    const char *evidence;
};

struct allocator_row {
    int64_t trace_id;
    const char *process, *gpu, *history;
    int64_t rank, device, events, steps, peak_is_known;
    struct counters peak, end;
};

#define ROW struct clock_row
static const struct row_type clocks = ROW_TYPE(
    "derived_clocks", INTEGER(source_id), INTEGER(utc_offset_s), INTEGER(shift_ns), TEXT(evidence));
#undef ROW

#define ROW struct alignment
static const struct row_type runs = ROW_TYPE("derived_runs", INTEGER(peak_gpu_used_bytes));
#undef ROW

#define ROW struct gpu_row
static const struct row_type gpus =
    ROW_TYPE("derived_gpus", TEXT(gpu), TEXT(host), TEXT(name), TEXT(uuid), INTEGER(samples),
             INTEGER(peak_used_bytes), INTEGER(total_bytes));
#undef ROW

#define ROW struct process_row
static const struct row_type processes =
    ROW_TYPE("derived_processes", TEXT(process), TEXT(host), TEXT(name), TEXT(gpu), INTEGER(pid),
             INTEGER(rank), INTEGER(samples), INTEGER(peak_used_bytes), INTEGER(peak_cuda_bytes));
#undef ROW

#define ROW struct allocator_row
static const struct row_type allocators =
    ROW_TYPE("derived_allocators", INTEGER(trace_id), TEXT(process), TEXT(gpu), TEXT(history),
             INTEGER(rank), INTEGER(device), INTEGER(events), INTEGER(steps),
             INTEGER(peak_is_known), COUNTERS(peak), COUNTERS(end));
#undef ROW

void alignment_rows(struct rows *rows, const struct alignment *alignment)
{
    if (!alignment) {
        rows_remove(rows, &runs);
        rows_remove(rows, &clocks);
        rows_remove(rows, &gpus);
        rows_remove(rows, &processes);
        rows_remove(rows, &allocators);
        return;
    }
    rows_insert(rows, &runs, 0, alignment, 1);
    for (size_t i = 0; i < alignment->clocks.count; i++) {
        const struct source_clock *clock = &alignment->clocks.items[i];
        struct clock_row row = {alignment->run->sources.items[i].id, clock->utc_offset_s,
                                clock->shift_ns, clock->evidence};
        rows_insert(rows, &clocks, i, &row, 1);
    }
    rows_insert(rows, &gpus, 0, alignment->gpus.items, alignment->gpus.count);
    rows_insert(rows, &processes, 0, alignment->processes.items, alignment->processes.count);
    for (size_t i = 0; i < alignment->allocators.count; i++) {
        const struct allocator *from = &alignment->allocators.items[i];
        struct allocator_row row = {from->trace ? from->trace->id : NO_VALUE,
                                    from->process,
                                    from->gpu,
                                    history_name(from->history),
                                    from->rank,
                                    from->device,
                                    from->events,
                                    from->steps,
                                    from->peak_is_known[METRIC_ALLOCATED],
                                    from->peak,
                                    from->end};
        rows_insert(rows, &allocators, i, &row, 1);
    }
}
