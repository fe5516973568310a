#include <string.h>

#include "support.h"

#define RUN "runs/resnet50-profiler/"

static const struct source *read_json(const char *text)
{
    write_file("profile.json", text);
    return &import_file("profile.json")->source;
}

static void assert_refused(const char *text, enum error_kind kind, const char *words)
{
    struct error err;

    assert_null(import_bytes(text, strlen(text), NULL, &err));
    assert_contains(err.message, words);
    assert_int_equal(err.kind, kind);
}

/* In the layout that PyTorch writes. */
static const char *event(const char *category, const char *name, const char *time, const char *args)
{
    return formatted(
        "  {\n    \"ph\": \"X\", \"cat\": \"%s\", \"name\": \"%s\", \"pid\": 7, \"tid\": "
        "8,\n    \"ts\": %s, \"dur\": 2,\n    \"args\": {\n      %s\n    }\n  }",
        category, name, time, args);
}

static const char *memory(const char *name, const char *time, int type, int allocated)
{
    return event("cpu_instant_event", name, time,
                 formatted("\"Total Reserved\": 4096, \"Total Allocated\": %d, \"Bytes\": 512, "
                           "\"Device Id\": %d, \"Device Type\": %d",
                           allocated, type ? 1 : -1, type));
}

static const char *trace(const char *first, const char *second)
{
    return formatted(
        "{\"deviceProperties\": [{\"id\": 0, \"name\": \"idle\"}, {\"id\": 1, \"name\": "
        "\"A100\", \"totalGlobalMem\": 8192}],\n\"distributedInfo\": {\"backend\": "
        "\"nccl\", \"rank\": 3},\n\"traceEvents\": [\n%s,\n%s\n  ],\n"
        "\"traceName\": \"C:\\Users\\x.json\",\n"
        "\"baseTimeNanoseconds\": 1727743122000000000}",
        first, second);
}

static void a_real_trace_gives_pytorchs_totals(void **state)
{
    (void)state;
    const struct source *source = &import_file(fixture(RUN "trace.pt.trace.json.zst"))->source;
    int64_t allocated = 0, reserved = 0, time_ns = 0;

    assert_int_equal(source->log.readings.count, 4652);
    VEC_EACH (const struct reading, reading, &source->log.readings) {
        assert_true(reading->time.ns >= time_ns);
        time_ns = reading->time.ns;
        allocated = larger(allocated, reading->allocated_bytes);
        reserved = larger(reserved, reading->reserved_bytes);
    }
    assert_int_equal(allocated, 3293413376);
    assert_int_equal(reserved, 3649044480);
    assert_int_equal(source->log.ranges.count, 6);
    assert_string_equal(source->log.gpus.items[0].name, "NVIDIA H200");
}

static void events_are_ordered_and_stamped_exactly(void **state)
{
    (void)state;
    const struct log *log = &read_json(trace(memory("[memory]", "9590677568980.403", 1, 1024),
                                             memory("[memory]", "9590677568980.402", 1, 512)))
                                 ->log;
    const struct reading *first = log->readings.items;

    assert_int_equal(first->time.ns, 1727743122000000000 + 9590677568980402);
    assert_int_equal(first->allocated_bytes, 512);
    assert_int_equal(first->rank, 3);
    assert_int_equal(first->pid, 7);
    assert_int_equal(first->device, 1);
    assert_int_equal(log->gpus.count, 1);
    assert_string_equal(log->gpus.items[0].name, "A100");
}

static void names_that_break_json_do_no_harm(void **state)
{
    (void)state;
    static const char *const names[] = {
        "torch\\cuda\\utils.py(2): f", "ends in \\",         "one \" quote",
        "{\"device\": \"cpu\"}(1): f", "x = {\n  }\n(1): f", "\x01\xff ] [ {",
    };

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct log *log =
            &read_json(trace(event("user_annotation", names[i], "1", "\"Input Dims\": ,"),
                             memory("[memory]", "2", 1, 512)))
                 ->log;
        assert_int_equal(log->readings.count, 1);
        assert_int_equal(log->readings.items[0].time.clock, STAMP_EPOCH);
        assert_string_equal(log->ranges.items[0].name, names[i]);
    }
}

static void any_layout_of_valid_json_is_read(void **state)
{
    (void)state;
    static const char members[] =
        "\"args\": {\"Device Type\": 1, \"Device Id\": 0, \"Bytes\": -8, \"Total Allocated\": 64},"
        " \"name\" : \"[memory]\", \"ph\": \"i\", \"pid\": \"12\", \"ts\": 1669783687464300";

    for (int i = 0; i < 2; i++) {
        const char *gap = i ? "\n    " : "";
        const struct log *log =
            &read_json(formatted("[{%s%s}, {%s%s\n  }]", gap, members, gap, members))->log;
        assert_int_equal(log->readings.count, 2);
        assert_int_equal(log->readings.items[0].pid, 12);
        assert_int_equal(log->readings.items[0].time.ns, 1669783687464300000);
        assert_false(known(log->readings.items[0].reserved_bytes));
    }
}

static void steps_are_kept_once(void **state)
{
    (void)state;
    const char *steps = formatted("%s,\n%s", event("cpu_op", "ProfilerStep#2", "1", ""),
                                  event("gpu_user_annotation", "ProfilerStep#2", "2", ""));
    const struct log *log = &read_json(trace(steps, memory("[memory]", "2", 1, 512)))->log;

    assert_int_equal(log->ranges.count, 1);
    assert_int_equal(log->ranges.items[0].end_ns - log->ranges.items[0].time.ns, 2000);
}

static void running_out_of_memory_is_an_oom(void **state)
{
    (void)state;
    const struct source *source =
        read_json(trace(memory("[OutOfMemory]", "1", 1, 3072), memory("[memory]", "2", 1, -5)));
    const struct oom_message *oom = source->log.oom_messages.items;

    assert_int_equal(oom->request_bytes, 512);
    assert_int_equal(oom->allocated_bytes, 3072);
    assert_int_equal(oom->capacity_bytes, 8192);
    assert_int_equal(source->damaged_records, 1);
}

static void a_trace_of_no_use_says_why(void **state)
{
    (void)state;
    const char *other = event("cpu_op", "aten::add", "1", "");
    const char *whole = trace(memory("[memory]", "2", 1, 512), other);

    assert_refused(trace(other, other), ERROR_NOT_RECORDING, "profile_memory=True");
    assert_refused(trace(other, memory("[memory]", "2", 0, 512)), ERROR_NOT_RECORDING,
                   "CPU memory");
    assert_refused(formatted("%.*s", (int)strlen(whole) - 120, whole), ERROR_FAILURE, "ends early");
}

static void both_real_timelines_agree(void **state)
{
    (void)state;
    const struct log *totals = &import_file(fixture(RUN "memory_timeline.json.zst"))->source.log;
    const struct log *raw = &import_file(fixture(RUN "memory_timeline.raw.json.zst"))->source.log;
    int64_t peak = 0;

    assert_int_equal(totals->readings.count, 5275);
    assert_int_equal(raw->readings.count, 5275);
    for (size_t i = 0; i < raw->readings.count; i++) {
        const struct reading *a = &totals->readings.items[i], *b = &raw->readings.items[i];
        assert_memory_equal(a->category_bytes, b->category_bytes, sizeof a->category_bytes);
        assert_near(a->time.ns, b->time.ns, 2000);
        peak = larger(peak, a->requested_bytes);
    }
    assert_int_equal(peak, 3293379144);
}

static void a_timeline_of_2_1_has_floats_and_nanoseconds(void **state)
{
    (void)state;
    const struct reading *point =
        read_json("[[1700000000000000001], [[0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 1.28e2]]]")
            ->log.readings.items;

    assert_int_equal(point->time.ns, 1700000000000000001);
    assert_int_equal(point->requested_bytes, 255);
    assert_int_equal(point->category_bytes[CATEGORY_OPTIMIZER_STATE], 2);
    assert_int_equal(point->category_bytes[CATEGORY_INPUTS], 4);
    assert_int_equal(point->category_bytes[CATEGORY_TEMPORARIES], 8 + 64);
    assert_int_equal(point->category_bytes[CATEGORY_GRADIENTS], 32);
    assert_false(known(point->category_bytes[CATEGORY_KV_CACHE]) || known(point->device));
}

static void other_lists_are_not_timelines(void **state)
{
    (void)state;
    assert_refused("[[], []]", ERROR_NOT_RECORDING, "an empty memory timeline");
    assert_refused("[[1, 2, 3, 4], [5, 2, 7, 0]]", ERROR_NOT_RECORDING, "");
    assert_refused("[[1700000000000000], [0.5]]", ERROR_NOT_RECORDING, "");
    assert_refused("[[-1, 1, 8, 0], [1700000000000000000, 2, 8, 9]]", ERROR_FAILURE, "category");
}

static const char *block_event(const char *name, int thread, int time, int address, int bytes,
                               int total)
{
    return formatted("{\"cat\": \"cpu_instant_event\", \"name\": \"%s\", \"pid\": 7, \"tid\": %d, "
                     "\"ts\": %d, \"args\": {\"Total Allocated\": %d, \"Total Reserved\": 65536, "
                     "\"Bytes\": %d, \"Addr\": %d, \"Device Id\": 0, \"Device Type\": 1}}",
                     name, thread, time, total, bytes, address);
}

static const char *span(const char *category, const char *name, int thread, int time, int duration)
{
    return formatted(
        "{\"cat\": \"%s\", \"name\": \"%s\", \"pid\": 7, \"tid\": %d, \"ts\": %d, \"dur\": %d}",
        category, name, thread, time, duration);
}

static int64_t top_bytes(const cJSON *top, const char *name)
{
    return cell_integer(row_where(top, "top", "name", name), "bytes");
}

static void top_divides_a_trace_by_function_and_operator(void **state)
{
    const char *events[] = {
        block_event("[memory]", 1, 13, 4096, 1024, 1536),
        span("cpu_op", "aten::empty", 1, 12, 2),
        span("cpu_op", "aten::linear", 1, 11, 5),
        span("python_function", "torch/nn/modules/linear.py(130): forward", 1, 10, 7),
        span("python_function", "train.py(4): main", 1, 1, 99),
        span("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 2, 20, 5),
        block_event("[memory]", 2, 21, 8192, 2048, 3584),
        block_event("[memory]", 1, 30, 4096, -1024, 2560),
        block_event("[memory]", 1, 40, 4096, 512, 3072),
        block_event("[OutOfMemory]", 1, 50, 0, 99999, 3072),
    };
    const char *list = events[0];

    (void)state;
    for (size_t i = 1; i < COUNT_OF(events); i++)
        list = formatted("%s,\n%s", list, events[i]);
    write_file("t.json", formatted("{\"traceEvents\": [%s]}", list));
    const cJSON *peak = tool_json("top", "t.json"), *oom = tool_json("top", "t.json", "--at=oom");
    assert_int_equal(top_bytes(peak, "train.py (main)"), 1024);
    assert_int_equal(top_bytes(peak, "aten::linear"), 1024);
    assert_int_equal(top_bytes(peak, "(backward)"), 2048);
    assert_int_equal(top_bytes(peak, "MmBackward0"), 2048);
    assert_int_equal(top_bytes(peak, "(before the trace)"), 512);
    assert_int_equal(top_bytes(oom, "train.py (main)"), 512);
    assert_int_equal(top_bytes(oom, "MmBackward0"), 2048);
    const cJSON *largest = row_at(tool_json("top", "t.json", "--by=stack"), "top", 0);
    assert_string_equal(cell_text(largest, "name"), "(backward)");
    assert_false(known(cell_integer(largest, "line")));
    assert_contains(run_tool("top", "t.json", "--by=category").err,
                    "cannot be divided by category");

    const cJSON *real = tool_json("top", fixture(RUN), "--by=size", "--rows=all");
    int64_t sum = 0;
    for (int i = 0; i < row_count(real, "top"); i++)
        sum += cell_integer(row_at(real, "top", i), "bytes");
    assert_int_equal(sum, 3293413376);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_real_trace_gives_pytorchs_totals),
        scratch_test(events_are_ordered_and_stamped_exactly),
        scratch_test(names_that_break_json_do_no_harm),
        scratch_test(any_layout_of_valid_json_is_read),
        scratch_test(steps_are_kept_once),
        scratch_test(running_out_of_memory_is_an_oom),
        scratch_test(top_divides_a_trace_by_function_and_operator),
        scratch_test(a_trace_of_no_use_says_why),
        scratch_test(both_real_timelines_agree),
        scratch_test(a_timeline_of_2_1_has_floats_and_nanoseconds),
        scratch_test(other_lists_are_not_timelines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
