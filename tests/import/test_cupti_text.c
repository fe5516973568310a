#include <string.h>

#include "support.h"

#define HEAD(time, operation, size, address)                                                       \
    "MEMORY2 [ " time " ] memoryOperationType " operation ", memoryKind DEVICE, size " size        \
    ", address " address ", pc 0,\n"
#define IDS(a, b, c)                                                                               \
    "  deviceId 1, contextId 1, streamId " a ", processId " b ", correlationId " c ", isAsync "    \
    "0,\n"
#define NO_POOL "  memoryPool INVALID, memoryPoolAddress 0,  memoryPoolThreshold 0\n"
#define RECORD_12_4 HEAD("10", "ALLOCATE", "512", "4096") IDS("77", "5", "4294967295") NO_POOL

static const struct source *read_text(const char *text)
{
    struct error err;
    const struct recording *recording = import_bytes(text, strlen(text), NULL, &err);

    if (!recording)
        fail_msg("%s", err.message);
    return &recording->source;
}

static const struct cuda_event *events_of(const struct source *source, size_t count, int damaged)
{
    assert_int_equal(source->log.cuda_events.count, count);
    assert_int_equal(source->damaged_records, damaged);
    return source->log.cuda_events.items;
}

static void a_real_dump_of_a_pool_is_read(void **state)
{
    (void)state;
    const struct source *source =
        &import_file(fixture("runs/cupy-async-pool/cupti.log.zst"))->source;
    const struct cuda_event *events = events_of(source, 10, 0);

    assert_string_equal(source->kind, "cupti");
    for (int i = 0; i < 10; i++)
        assert_int_equal(events[i].pid, 1204);
    assert_int_equal(events[0].operation, CUDA_POOL_CREATED);
    assert_int_equal(events[0].pool_size_bytes, 32 * MIB);
    assert_int_equal(events[1].memory_kind, CUDA_MEMORY_PINNED);
    assert_false(known(events[1].stream) || known(events[1].pool_address));
    assert_int_equal(events[3].time.clock, STAMP_EPOCH);
    assert_int_equal(events[3].time.ns, 1798199570189272913);
    assert_int_equal(events[3].size_bytes, 2 * GIB);
    assert_int_equal(events[3].stream, 7);
    assert_int_equal(events[3].correlation, 3);
    assert_int_equal(events[3].pool_size_bytes, 3 * GIB);
    assert_int_equal(events[3].pool_threshold_bytes, INT64_MAX);
    assert_int_equal(events[9].operation, CUDA_POOL_TRIMMED);
}

static void kernels_and_copies_are_not_allocations(void **state)
{
    (void)state;
    events_of(&import_file(fixture("runs/mlp/cupti.log.zst"))->source, 728, 0);
}

static void cuda_13_has_sources_and_right_ids(void **state)
{
    (void)state;
    const struct source *source = read_text(
        "MEMORY2 [ 10 ] memoryOperationType ALLOCATE, memoryKind DEVICE, size 8, address 64, pc "
        "0,\n"
        "  deviceId 0, contextId 1, streamId 13, processId 77, correlationId 5, isAsync 1,\n"
        "  memoryPool LOCAL, memoryPoolAddress 64,  memoryPoolThreshold 0\n"
        "  source /opt/a, b/libcublas.so.13\n"
        ", memoryPoolSize: 32, memoryPoolUtilizedSize: 8\n"
        "MEMORY_POOL [ 20 ] memoryPoolOperation MEM_POOL_DESTROYED, memoryPool LOCAL, address 64, "
        "size 32, utilizedSize 0, 0 isManagedPool, releaseThreshold 9,\n"
        "  deviceId 0, processId 77, correlationId 6\n");
    const struct cuda_event *events = events_of(source, 2, 0);

    assert_null(source->note);
    assert_int_equal(events[0].time.clock, STAMP_RELATIVE);
    assert_int_equal(events[0].pid, 77);
    assert_int_equal(events[0].stream, 13);
    assert_int_equal(events[0].pool_size_bytes, 32);
    assert_string_equal(events[0].origin, "/opt/a, b/libcublas.so.13");
    assert_int_equal(events[1].operation, CUDA_POOL_DESTROYED);
    assert_int_equal(events[1].pool_threshold_bytes, 9);
}

static void a_printer_that_its_user_mended_is_left_alone(void **state)
{
    (void)state;
    const struct cuda_event *events = events_of(
        read_text(HEAD("10", "ALLOCATE", "8", "64") IDS("4294967295", "77", "5")
                      NO_POOL HEAD("20", "RELEASE", "8", "64") IDS("7", "77", "6") NO_POOL),
        2, 0);

    assert_int_equal(events[0].pid, 77);
    assert_int_equal(events[1].pid, 77);
}

static void cuda_11_prints_one_line_a_record(void **state)
{
    (void)state;
    const struct source *source = read_text(
        "DEVICE Tesla T4 (PCIe) (1), capability 7.5, global memory (bandwidth 305 GB/s, size 15109 "
        "MB), multiprocessors 40, clock 1590 MHz\n"
        "  MEMORY2 [ 10 ] memoryOperationType ALLOCATE, address 64, size 8, pc 0, memoryKind "
        "DEVICE, "
        "devId 1, ctxId 1, procId 77, corrId 5, streamId 7, isAsync 0, memoryPoolType <unknown>, "
        "memoryPoolAddress 0, memoryPoolThreshold 0\n"
        "MARKER id 1 [ 5 ], name load, domain <default>\n"
        "Warning: Dropped 12 activity records\n");
    const struct cuda_event *events = events_of(source, 1, 0);

    assert_int_equal(events[0].pid, 77);
    assert_int_equal(events[0].pool_type, CUDA_POOL_NONE);
    assert_string_equal(source->log.gpus.items[0].name, "Tesla T4 (PCIe)");
    assert_int_equal(source->log.gpus.items[0].device, 1);
    assert_int_equal(source->log.gpus.items[0].total_bytes, 15109 * MIB);
    assert_string_equal(source->log.ranges.items[0].name, "load");
    assert_contains(source->note, "dropped 12 records");
}

static void a_lifetime_is_two_events_unless_they_are_there(void **state)
{
    (void)state;
    static const char lifetimes[] =
        "MEMORY [ 10, 30 ] duration 20, size 8 bytes, address 64, memoryKind DEVICE, deviceId 0, "
        "contextId 1, processId 77\n"
        "MEMORY [ 20, 0 ] duration 18446744073709551596, size 4 bytes, address 96, memoryKind "
        "DEVICE, deviceId 0, contextId 1, processId 77\n";
    const struct cuda_event *events = events_of(read_text(lifetimes), 3, 0);

    assert_int_equal(events[1].operation, CUDA_RELEASE);
    assert_int_equal(events[1].time.ns, 30);
    events_of(read_text(formatted("%.*s", (int)strlen(lifetimes) - 2, lifetimes)), 2, 1);
    events_of(read_text(formatted("%s%s", lifetimes, RECORD_12_4)), 1, 0);
}

static void markers_pair_up_in_either_order(void **state)
{
    (void)state;
    const struct log *log = &read_text("DEVICE NVIDIA H100 80GB HBM3 [ 1 ]\n"
                                       "MARKER [ 9 ] id 2, domain <default domain>, name <null>\n"
                                       "MARKER [ 3 ] id 2, domain <default domain>, name a, b [0]\n"
                                       "MARKER [ 4 ] id 3, domain d, name instant\n" RECORD_12_4)
                                 ->log;

    assert_int_equal(log->ranges.count, 2);
    assert_string_equal(log->ranges.items[0].name, "a, b [0]");
    assert_int_equal(log->ranges.items[0].time.ns, 3);
    assert_int_equal(log->ranges.items[0].end_ns, 9);
    assert_false(known(log->ranges.items[1].end_ns));
    assert_string_equal(log->gpus.items[0].name, "NVIDIA H100 80GB HBM3");
    assert_int_equal(log->gpus.items[0].pid, 77);
}

static void labels_keep_ranks_apart(void **state)
{
    (void)state;
    const struct source *source =
        read_text(formatted("0: %s1: %s0: %s1: %s1: %s0: %s", HEAD("1", "ALLOCATE", "8", "64"),
                            HEAD("2", "ALLOCATE", "9", "64"), IDS("70", "5", "4294967295"),
                            IDS("71", "5", "4294967295"), NO_POOL, NO_POOL));
    const struct cuda_event *events = events_of(source, 2, 0);

    assert_int_equal(events[0].pid, 70);
    assert_int_equal(events[1].pid, 71);
}

static void the_jobs_output_may_stand_before_and_between_lines(void **state)
{
    (void)state;
    const struct source *source = read_text(formatted(
        "%s 50%%|# | 1/2 [00:01<00:01]%sstep 3\n12:00:01 %s12:00:02 %ssource activate base\n",
        RECORD_12_4, HEAD("20", "RELEASE", "512", "4096"), IDS("77", "6", "7"), NO_POOL));
    const struct cuda_event *events = events_of(source, 2, 0);

    assert_int_equal(events[1].pid, 77);
    assert_null(events[1].origin);
}

static void garbled_records_are_counted_and_never_guessed(void **state)
{
    (void)state;
    static const char *const heads[] = {
        HEAD("1", "ALLOCATE", "12step", "64"),
        HEAD("1", "ALLOCATE", "1,024", "64"),
        HEAD("1", "ALLOCATE", "-8", "64"),
        HEAD("1", "ALLOCATE", "18446744073709551615", "64"),
        HEAD("1", "ALLOC", "8", "64"),
        HEAD("99999999999999999999", "ALLOCATE", "8", "64"),
        "MEMORY2 [ 1 ] memoryOperationType RELEASE, memo" HEAD("2", "ALLOCATE", "8", "64"),
        "",
    };

    for (size_t i = 0; i < COUNT_OF(heads); i++)
        events_of(
            read_text(formatted("%s%s%s", RECORD_12_4, heads[i], IDS("77", "6", "7") NO_POOL)), 1,
            1);
    /* Nothing tells whose ids are whose. */
    events_of(read_text(formatted("%s%s%s%s%s", RECORD_12_4, HEAD("1", "ALLOCATE", "8", "64"),
                                  HEAD("2", "ALLOCATE", "9", "64"), IDS("70", "5", "7"),
                                  IDS("71", "5", "7"))),
              1, 2);
}

static void no_cut_changes_a_size_or_an_owner(void **state)
{
    (void)state;
    size_t length;
    const char *path = fixture("runs/cupy-async-pool/cupti.log.zst"),
               *text = read_file(path, &length);
    const struct cuda_event *whole = import_file(path)->source.log.cuda_events.items;
    struct error err;

    for (size_t cut = length / 4; cut < length / 2; cut++) {
        const struct recording *part = import_bytes(text, cut, NULL, &err);
        assert_non_null(part);
        size_t last = part->source.log.cuda_events.count - 1;
        const struct cuda_event *event = &part->source.log.cuda_events.items[last];
        assert_int_equal(event->size_bytes, whole[last].size_bytes);
        assert_int_equal(event->pool_size_bytes, whole[last].pool_size_bytes);
        assert_int_equal(event->pid, 1204);
    }
}

static void a_dump_of_no_use_says_why(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"RUNTIME [ 1, 2 ] duration 1, \"cudaMalloc_v3020\", cbid 20, processId 7, threadId 7, "
         "correlationId 1\n",
         "CUPTI_ACTIVITY_KIND_MEMORY2"},
        {HEAD("1", "ALLOCATE", "8", "64"), "indented lines"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(import_bytes(cases[i][0], strlen(cases[i][0]), NULL, &err));
        assert_int_equal(err.kind, ERROR_NOT_RECORDING);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_real_dump_of_a_pool_is_read),
        scratch_test(kernels_and_copies_are_not_allocations),
        scratch_test(cuda_13_has_sources_and_right_ids),
        scratch_test(a_printer_that_its_user_mended_is_left_alone),
        scratch_test(cuda_11_prints_one_line_a_record),
        scratch_test(a_lifetime_is_two_events_unless_they_are_there),
        scratch_test(markers_pair_up_in_either_order),
        scratch_test(labels_keep_ranks_apart),
        scratch_test(the_jobs_output_may_stand_before_and_between_lines),
        scratch_test(garbled_records_are_counted_and_never_guessed),
        scratch_test(no_cut_changes_a_size_or_an_owner),
        scratch_test(a_dump_of_no_use_says_why),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
