/* The rows of a source's log. */
#include "store/rows.h"

#define ROW struct logged_gpu
static const struct row_type gpus =
    ROW_TYPE("fact_gpus", INTEGER(index), TEXT(uuid), TEXT(bus_id), TEXT(name), TEXT(host),
             INTEGER(total_bytes), INTEGER(pid), INTEGER(device));
#undef ROW

#define ROW struct cuda_event
static const struct row_type cuda_events =
    ROW_TYPE("fact_cuda_events", STAMP, INTEGER(operation), INTEGER(memory_kind), INTEGER(pid),
             INTEGER(device), INTEGER(context), INTEGER(stream), INTEGER(correlation),
             INTEGER(address), INTEGER(size_bytes), INTEGER(pc), INTEGER(is_async),
             INTEGER(pool_type), INTEGER(pool_address), INTEGER(pool_size_bytes),
             INTEGER(pool_used_bytes), INTEGER(pool_threshold_bytes), TEXT(origin));
#undef ROW

#define ROW struct logged_range
static const struct row_type ranges =
    ROW_TYPE("fact_ranges", STAMP, INTEGER(end_ns), INTEGER(pid), TEXT(name));
#undef ROW

#define ROW struct reading
static const struct row_type readings = ROW_TYPE(
    "fact_readings", STAMP, INTEGER(kind), INTEGER(pid), INTEGER(rank), INTEGER(device),
    INTEGER(requested_bytes), INTEGER(allocated_bytes), INTEGER(active_bytes),
    INTEGER(reserved_bytes), INTEGER(unreleasable_bytes), INTEGER(peak_requested_bytes),
    INTEGER(peak_allocated_bytes), INTEGER(peak_active_bytes), INTEGER(peak_reserved_bytes),
    INTEGER(precision_bytes), INTEGER(ooms), INTEGER(retries), INTEGER(address),
    INTEGER(change_bytes), LIST(category_bytes), TEXT(operation), TEXT(caller));
#undef ROW

#define ROW struct logged_step
static const struct row_type steps = ROW_TYPE(
    "fact_steps", INTEGER(kind), INTEGER(number), INTEGER(time_us), INTEGER(pid), INTEGER(device),
    INTEGER(allocated_bytes), INTEGER(reserved_bytes), INTEGER(peak_allocated_bytes),
    INTEGER(peak_reserved_bytes), INTEGER(input_elements), TEXT(inputs));
#undef ROW

#define ROW struct oom_message
#define CLUE(name) FIELD(#name, FIELD_TEXT, clues.name)
static const struct row_type oom_messages =
    ROW_TYPE("fact_oom_messages", STAMP, INTEGER(line), INTEGER(pid), INTEGER(rank),
             INTEGER(device), INTEGER(request_bytes), INTEGER(capacity_bytes), INTEGER(free_bytes),
             INTEGER(allowed_bytes), INTEGER(allocated_bytes), INTEGER(reserved_bytes),
             INTEGER(private_pool_bytes), INTEGER(process_bytes), INTEGER(in_allocator),
             INTEGER(in_traceback), TEXT(where), TEXT(text), TEXT(form), CLUE(program), CLUE(place),
             CLUE(platform), CLUE(backend), CLUE(expandable), CLUE(weights));
#undef ROW

#define ROW struct oom_buffer
static const struct row_type oom_buffers =
    ROW_TYPE("fact_oom_buffers", INTEGER(message), INTEGER(size_bytes), TEXT(shape), TEXT(where),
             TEXT(operation));
#undef ROW

#define ROW struct server
static const struct row_type servers =
    ROW_TYPE("fact_servers", INTEGER(pid), INTEGER(rank), INTEGER(device), INTEGER(starts),
             INTEGER(weights_bytes), INTEGER(activation_bytes), INTEGER(graph_bytes),
             INTEGER(other_bytes), INTEGER(cache_bytes), INTEGER(total_bytes), INTEGER(free_bytes),
             INTEGER(share), INTEGER(cache_tokens), INTEGER(max_length), INTEGER(trained_length),
             INTEGER(concurrency_hundredths), INTEGER(needed_bytes), INTEGER(least_share),
             INTEGER(model_bytes), INTEGER(layers), INTEGER(gpu_layers), INTEGER(is_uneven),
             INTEGER(is_quantized), INTEGER(is_fixed), TEXT(program));
#undef ROW

#define ROW struct oom_neighbour
static const struct row_type oom_neighbours =
    ROW_TYPE("fact_oom_neighbours", INTEGER(message), INTEGER(pid), INTEGER(used_bytes));
#undef ROW

#define ROW struct property
static const struct row_type properties =
    ROW_TYPE("fact_properties", TEXT(host), INTEGER(pid), INTEGER(device), TEXT(key), TEXT(value));
#undef ROW

void log_rows(struct rows *rows, enum rows_verb verb, struct log *log)
{
    ROWS_APPLY(rows, verb, &gpus, &log->gpus);
    sample_rows(rows, verb, log);
    ROWS_APPLY(rows, verb, &cuda_events, &log->cuda_events);
    ROWS_APPLY(rows, verb, &ranges, &log->ranges);
    ROWS_APPLY(rows, verb, &readings, &log->readings);
    ROWS_APPLY(rows, verb, &steps, &log->steps);
    VEC_EACH (const struct logged_step, step, &log->steps)
        rows_require(rows, (uint64_t)step->allocated_bytes <= MAX_SIZE_BYTES &&
                               (uint64_t)step->time_us <= INT64_MAX / 2000);
    ROWS_APPLY(rows, verb, &oom_messages, &log->oom_messages);
    ROWS_APPLY(rows, verb, &oom_neighbours, &log->oom_neighbours);
    ROWS_APPLY(rows, verb, &oom_buffers, &log->oom_buffers);
    ROWS_APPLY(rows, verb, &servers, &log->servers);
    ROWS_APPLY(rows, verb, &properties, &log->properties);
}
