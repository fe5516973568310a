/* Jobs that outlast the ring, and servers that never end by themselves. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "record_support.h"

#define MODEL                                                                                      \
    "class Net(torch.nn.Module): pass\n"                                                           \
    "model = Net(first=torch.nn.Linear(10, 20), second=torch.nn.Linear(20, 30))\n"
/* The stand-in gives each block 2 MiB, so a step's peak is a count of blocks. */
#define TRAINING                                                                                   \
    MODEL                                                                                          \
    "optimizer = torch.optim.Optimizer(layer.weight for layer in model._modules.values())\n"       \
    "def step(batch=5, extra=0):\n"                                                                \
    "    held = [torch.Tensor(1 << 19) for _ in range(extra)]\n"                                   \
    "    model(input=torch.Tensor(batch, 10)).backward(); del held; optimizer.step()\n"
#define WORKER                                                                                     \
    "import subprocess\n"                                                                          \
    "if len(sys.argv) > 1:\n"                                                                      \
    "    torch.allocate(); print(flush=True); time.sleep(600)\n"                                   \
    "worker = subprocess.Popen([sys.executable, 'job.py', 'worker'], stdout=subprocess.PIPE,\n"    \
    "                          start_new_session=True)\n"                                          \
    "worker.stdout.readline()\n"

static void every_step_is_logged_and_the_highest_keeps_its_history(void **state)
{
    (void)state;
    const char *job =
        python_job(TRAINING "for n in range(1, 301): step(*{40: (7, 9), 90: (6, 30)}.get(n, ()))");
    assert_contains(record("--max-entries=600", "--", "python3", job).err, "recorded 2 snapshots");
    only_file("run/snapshot-*-peak.pickle");
    const cJSON *timeline = tool_json("timeline", "run/");
    assert_int_equal(row_count(timeline, "step_log"), 300);
    const cJSON *before = row_at(timeline, "step_log", 88),
                *highest = row_at(timeline, "step_log", 89);
    assert_int_equal(cell_integer(highest, "number"), 90);
    assert_string_equal(cell_text(highest, "inputs"), "[6, 10]");
    assert_int_equal(cell_integer(highest, "peak_allocated_bytes") -
                         cell_integer(before, "peak_allocated_bytes"),
                     21 * 2 * MIB);
    /* Only step 90 had so many blocks at once. */
    assert_true(row_count(tool_json("allocations", "run/", "--at=peak"), "allocations") > 30);
    assert_contains(tool_text("timeline", "run/"), "[6, 10]");
}

static void a_highest_step_that_the_ring_still_has_gets_no_file(void **state)
{
    (void)state;
    const char *job =
        python_job(TRAINING "step(5, 9)\n"
                            "while not any('peak' in name for name in os.listdir('run')):"
                            " step()");
    assert_contains(record("--max-entries=2000", "--", "python3", job).err, "recorded 1 snapshot,");
    only_file("run/snapshot-*");
}

static void a_job_that_the_kernel_kills_leaves_its_highest_step_and_its_log(void **state)
{
    (void)state;
    python_job(TRAINING "for n in range(50): step()\n"
                        "time.sleep(1.1); step(5, 50); signal.raise_signal(signal.SIGKILL)");
    record("--max-entries=2000", "--", "sh", "-c", "python3 job.py; true");
    only_file("run/snapshot-*-peak.pickle");
    assert_int_equal(run_tool("check", "run/", "--max=100MiB").status, 3);
}

static void steps_count_a_servers_calls(void **state)
{
    (void)state;
    const char *job =
        python_job(MODEL "for _ in range(4):\n"
                         "    model(input=torch.Tensor(5, 10)); print(bool(torch.history))");
    assert_string_equal(succeeded(record("--steps=3", "--", "python3", job)),
                        "True\nTrue\nFalse\nFalse\n");
    assert_string_equal(manifest_fact("snapshot_reason"), "steps");
    assert_contains(read_file(only_file("run/steps-*"), NULL), "\ncall 3 ");
}

static void steps_do_not_count_the_calls_of_a_job_with_an_optimizer(void **state)
{
    (void)state;
    const char *job = python_job(TRAINING "for _ in range(4): model(input=torch.Tensor(5, 10))\n"
                                          "step(); print(bool(torch.history))");
    assert_string_equal(succeeded(record("--steps=2", "--", "python3", job)), "True\n");
}

static void seconds_end_the_recording_and_not_the_job(void **state)
{
    (void)state;
    const char *job = python_job(TRAINING "step()\n"
                                          "while torch.history: time.sleep(0.01)\n"
                                          "step(); print('on')");
    assert_string_equal(succeeded(record("--seconds=1", "--", "python3", job)), "on\n");
    assert_string_equal(manifest_fact("snapshot_reason"), "seconds");
    assert_null(strstr(read_file(only_file("run/steps-*"), NULL), "\nstep 2 "));
}

static void a_worker_dumps_before_its_parent_kills_it(void **state)
{
    static const char *const kills[] = {"worker.kill()", "os.killpg(worker.pid, signal.SIGKILL)"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(kills); i++) {
        const char *job = python_job(formatted(WORKER "%s; print(worker.wait())", kills[i]));
        const char *folder = formatted("run%zu", i);
        assert_string_equal(tool_text("record", "-o", folder, "--", "python3", job), "-9\n");
        assert_string_equal(snapshot_actions(formatted("%s/snapshot-*", folder)),
                            "segment_alloc alloc");
    }
}

static void workers_dump_before_a_signal_is_passed_on(void **state)
{
    (void)state;
    /* It kills in native code, where the recorder does not see it. */
    python_job(WORKER "def shut_down(*_): ctypes.CDLL(None).kill(worker.pid, 9); sys.exit(5)\n"
                      "signal.signal(signal.SIGTERM, shut_down); ready()\n"
                      "while True: time.sleep(0.01)");
    pid_t recorder = start_recording("--", "python3", "job.py");
    kill(recorder, SIGTERM);
    assert_int_equal(finish_recording(recorder), W_EXITCODE(5, 0));
    assert_string_equal(snapshot_actions("run/snapshot-*"), "segment_alloc alloc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(every_step_is_logged_and_the_highest_keeps_its_history),
        record_test(a_highest_step_that_the_ring_still_has_gets_no_file),
        record_test(a_job_that_the_kernel_kills_leaves_its_highest_step_and_its_log),
        record_test(steps_count_a_servers_calls),
        record_test(steps_do_not_count_the_calls_of_a_job_with_an_optimizer),
        record_test(seconds_end_the_recording_and_not_the_job),
        record_test(a_worker_dumps_before_its_parent_kills_it),
        record_test(workers_dump_before_a_signal_is_passed_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
