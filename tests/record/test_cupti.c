/* The injection library, against a stand-in for CUPTI; built only with the CUDA toolkit. */
#include <signal.h>

#include "record/host.h"
#include "record_support.h"

#define DUMP "run/cupti-*.log"

static void what_is_written_is_read_back(void **state)
{
    int64_t began_ns = host_time_ns(CLOCK_REALTIME);

    (void)state;
    succeeded(record("--", "python3",
                     python_job("cupti = driver.start()\n"
                                "cupti.fake_allocate(1234); cupti.fake_make_pool()\n"
                                "if os.fork() == 0: sys.exit()\n"
                                "os.wait()")));
    const struct source *source = &import_file(only_file(DUMP))->source;
    const struct cuda_event *events = source->log.cuda_events.items;
    assert_null(source->note);
    assert_int_equal(source->damaged_records, 0);
    assert_int_equal(source->log.cuda_events.count, 2);
    assert_in_range(events[0].time.ns, began_ns, host_time_ns(CLOCK_REALTIME));
    assert_int_equal(events[0].memory_kind, CUDA_MEMORY_DEVICE);
    assert_int_equal(events[0].address, 0x7f0000000000);
    assert_int_equal(events[0].size_bytes, 1234);
    assert_int_equal(events[0].stream, NO_VALUE);
    assert_string_equal(events[0].origin, "two?lines");
    assert_int_equal(events[1].operation, CUDA_POOL_CREATED);
    assert_int_equal(events[1].pool_size_bytes, 32 * MIB);
    assert_int_equal(source->log.gpus.count, 1);
    assert_string_equal(source->log.gpus.items[0].uuid, "GPU-ab000000-0000-0000-0000-000000000000");
}

static void a_process_that_allocates_nothing_leaves_no_dump(void **state)
{
    (void)state;
    succeeded(record("--", "python3", python_job("driver.start()")));
    assert_int_equal(count_files(DUMP), 0);
}

static void a_killed_job_leaves_its_records(void **state)
{
    (void)state;
    const char *job = python_job("driver.start().fake_allocate(1234); ready(); time.sleep(600)");
    pid_t recorder = start_recording("--", "python3", job);
    await_text(DUMP, " 1234 ");
    kill(-recorder, SIGKILL);
    finish_recording(recorder);
    assert_contains(import_file(only_file(DUMP))->source.note, "killed");
}

static void the_profiler_gets_cupti_to_itself(void **state)
{
    (void)state;
    const char *job = python_job("cupti = driver.start(); cupti.fake_allocate(1)\n"
                                 "torch.profiler._prepare_profiler()\n"
                                 "print(cupti.fake_is_in_use())");
    struct outcome outcome = record("--", "python3", job);
    assert_string_equal(succeeded(outcome), "0\n");
    assert_contains(outcome.err, "torch.profiler");
    assert_contains(import_file(only_file(DUMP))->source.note, "torch.profiler");
}

static void a_profiler_that_comes_first_keeps_it(void **state)
{
    (void)state;
    const char *job = python_job("torch.profiler._prepare_profiler()\n"
                                 "print(driver.start().fake_is_in_use())");
    assert_string_equal(succeeded(record("--", "python3", job)), "0\n");
}

static void another_subscriber_is_a_warning(void **state)
{
    (void)state;
    setenv("FAKE_NSIGHT", "1", 1);
    struct outcome outcome = record("--", "python3", python_job("driver.start().fake_allocate(1)"));
    succeeded(outcome);
    assert_contains(outcome.err, "a profiler or debugger is using CUPTI");
    assert_int_equal(count_files(DUMP), 0);
}

static void another_injection_is_left_in_place(void **state)
{
    (void)state;
    setenv("CUDA_INJECTION64_PATH", "/opt/tool.so", 1);
    struct outcome outcome = record("--", "printenv", "CUDA_INJECTION64_PATH");
    assert_string_equal(succeeded(outcome), "/opt/tool.so\n");
    assert_contains(outcome.err, "names another tool");
}

static void nsight_in_the_command_gets_no_injection(void **state)
{
    (void)state;
    struct outcome outcome =
        record("--", "sh", "-c", ": /opt/nsight/ncu; echo ${CUDA_INJECTION64_PATH-unset}");
    assert_string_equal(succeeded(outcome), "unset\n");
    assert_contains(outcome.err, "'ncu' needs CUPTI");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(what_is_written_is_read_back),
        record_test(a_process_that_allocates_nothing_leaves_no_dump),
        record_test(a_killed_job_leaves_its_records),
        record_test(the_profiler_gets_cupti_to_itself),
        record_test(a_profiler_that_comes_first_keeps_it),
        record_test(another_subscriber_is_a_warning),
        record_test(another_injection_is_left_in_place),
        record_test(nsight_in_the_command_gets_no_injection),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
