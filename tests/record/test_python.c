/* When the Python module dumps, and when it keeps out of the way. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "record_support.h"

#define ONE "segment_alloc alloc"
#define SNAPSHOT "run/snapshot-*.pickle"

static void dumps_at_exit_and_describes_the_process(void **state)
{
    (void)state;
    setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", 1);
    const char *job = python_job("print(torch.initialized, torch.history)\n"
                                 "torch._C._cuda_setMemoryFraction(0.25, 0)\n"
                                 "torch.allocate()\n"
                                 "os.chdir('/'); os.environ.clear()\n"
                                 "print(*torch.history.values())");
    assert_string_equal(succeeded(record("--", "python3", job)),
                        "False None\nalloc python 1000000\n");
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE);
    assert_string_equal(manifest_fact("snapshot_reason"), "exit");
    assert_string_equal(manifest_fact("torch_version"), "2.11.0+standin");
    assert_string_equal(manifest_fact("allocator_conf"), "expandable_segments:True");
    assert_string_equal(manifest_fact("cap_bytes"), "2147483648");
    assert_null(manifest_fact("rank"));
    assert_int_equal(count_files("run/*") + count_files("run/.??*"), 4);
}

static void the_highest_peak_outlasts_the_jobs_resets(void **state)
{
    (void)state;
    const char *job = python_job(
        "for count in (1, 10, 1, 2):\n"
        "    for _ in range(count): torch.allocate()\n"
        "    print(torch._C._cuda_memoryStats(0)['allocated_bytes']['all']['peak'] >> 21)\n"
        "    torch.free_all(); torch._C._cuda_resetPeakMemoryStats(0)\n"
        "    torch._C._cuda_resetAccumulatedMemoryStats(0)");
    assert_string_equal(succeeded(record("--max-entries=5", "--", "python3", job)),
                        "1\n10\n1\n2\n");
    assert_string_equal(manifest_fact("peak_allocated_bytes"), "20971520");
    assert_int_equal(run_tool("check", "run/", "--max=4MiB").status, 3);
}

static void options_replace_the_defaults(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate(); print(*torch.history.values())");
    assert_string_equal(succeeded(record("--context=none", "--stacks=all", "--max-entries=1", "--",
                                         "python3", job)),
                        "None all 1\n");
}

static void each_rank_under_a_wrapper_has_its_snapshot(void **state)
{
    (void)state;
    python_job("torch.allocate()\n"
               "if 'RANK' not in os.environ:\n"
               "    class Group:\n"
               "        def rank(self): return 2\n"
               "    torch.distributed._update_default_pg(Group())\n"
               "    torch.distributed._update_default_pg(None)");
    succeeded(record("--", "sh", "-c",
                     "RANK=0 python3 job.py & RANK=1 python3 job.py & python3 job.py; wait"));
    for (int rank = 0; rank < 3; rank++)
        only_file(formatted("run/snapshot-*-rank%d.pickle", rank));
}

static void launchers_and_loader_workers_leave_nothing(void **state)
{
    (void)state;
    const char *job = python_job("if os.fork() == 0:\n"
                                 "    torch.worker_info = 'a worker'\n"
                                 "    torch.allocate(); print(torch.history, flush=True)\n"
                                 "    sys.exit()\n"
                                 "os.wait(); torch.init()");
    assert_string_equal(succeeded(record("--", "python3", job)), "None\n");
    assert_int_equal(count_files(SNAPSHOT), 0);
}

static void a_forked_child_neither_dumps_nor_delays_its_death(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate()\n"
                                 "for end in (sys.exit, lambda: os.kill(os.getpid(), 15)):\n"
                                 "    if os.fork() == 0: end()\n"
                                 "    print(os.wait()[1], flush=True)");
    assert_string_equal(succeeded(record("--", "python3", job)), "0\n15\n");
    only_file(SNAPSHOT);
}

static void a_worker_that_skips_atexit_dumps(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate(); os._exit(3)");
    assert_int_equal(record("--", "python3", job).status, 3);
    only_file(SNAPSHOT);
}

static void an_existing_sitecustomize_still_runs(void **state)
{
    static const char job[] = "import sys, sitecustomize\n"
                              "print(sitecustomize.MARK, sys.path, 'torch' in sys.modules)";

    (void)state;
    write_file("own/sitecustomize.py", "MARK = 'own'\nprint('customized')\n");
    setenv("PYTHONPATH", "own", 1);
    const char *bare = succeeded(run_program(NULL, (const char *[]){"python3", "-c", job, NULL}));
    assert_contains(bare, "customized\nown");
    assert_string_equal(succeeded(record("--", "python3", "-c", job)), bare);
}

static void the_jobs_own_history_wins(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate()\n"
                                 "torch.cuda.memory._record_memory_history(max_entries=50)\n"
                                 "torch.allocate(); print(len(torch.events))\n"
                                 "torch.cuda.memory._record_memory_history(None)\n"
                                 "torch.allocate(); print(torch.history)");
    struct outcome outcome = record("--", "python3", job);
    assert_string_equal(succeeded(outcome), "2\nNone\n");
    assert_contains(outcome.err, "its own history");
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE);
}

static void history_set_before_cuda_starts_is_left_alone(void **state)
{
    (void)state;
    const char *job = python_job("torch.cuda.memory._record_memory_history(max_entries=50)\n"
                                 "torch.allocate(); torch.step(1); print(*torch.history.values())");
    assert_string_equal(succeeded(record("--steps=1", "--", "python3", job)), "all all 50\n");
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE);
}

static void a_fatal_oom_is_dumped_before_the_unwinding(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate(); torch.run_out(caught_by_cudnn=True)\n"
                                 "print(sum('snapshot' in name for name in os.listdir('run')))\n"
                                 "try: torch.run_out()\n"
                                 "finally: torch.free_all()");
    struct outcome outcome = record("--", "python3", job);
    assert_int_equal(outcome.status, 1);
    assert_string_equal(outcome.out, "0\n");
    assert_contains(outcome.err, "OutOfMemoryError: CUDA out of memory.\n");
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE " oom oom");
}

static void a_survived_oom_does_not_end_the_recording(void **state)
{
    (void)state;
    const char *job = python_job("torch.allocate()\n"
                                 "try: torch.run_out()\n"
                                 "except RuntimeError: torch.allocate()");
    succeeded(record("--", "python3", job));
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE " oom " ONE);
}

/* Gives the wait status. */
static int signal_job(const char *body, int number)
{
    pid_t recorder = start_recording("--", "python3", python_job(body));

    kill(recorder, number);
    return finish_recording(recorder);
}

static void ctrl_c_dumps(void **state)
{
    (void)state;
    int status = signal_job("torch.allocate(); ready()\nwhile True: time.sleep(0.01)", SIGINT);
    assert_int_equal(status, W_EXITCODE(0, SIGINT));
    assert_contains(read_file("err", NULL), "KeyboardInterrupt");
    only_file(SNAPSHOT);
}

static void sigterm_in_native_code_dumps_and_kills(void **state)
{
    (void)state;
    int status = signal_job("torch.allocate(); assert signal.getsignal(15) == signal.SIG_DFL\n"
                            "lock = ctypes.create_string_buffer(64); ready()\n"
                            "for _ in 'ab': ctypes.CDLL(None).pthread_mutex_lock(lock)",
                            SIGTERM);
    assert_int_equal(status, W_EXITCODE(0, SIGTERM));
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE);
    assert_string_equal(manifest_fact("snapshot_reason"), "signal");
}

static void sigterm_kills_even_if_python_never_runs_again(void **state)
{
    (void)state;
    /* The call keeps the interpreter's lock. */
    int status = signal_job("torch.allocate()\n"
                            "ctypes.PyDLL(None).system(b': > ready; exec sleep 600')",
                            SIGTERM);
    assert_int_equal(status, W_EXITCODE(0, SIGTERM));
    assert_contains(read_file("err", NULL), "no time to dump");
}

static void sigterm_through_a_wrapper_waits_for_the_dump(void **state)
{
    (void)state;
    python_job("torch.allocate(); ready(); time.sleep(600)");
    pid_t recorder = start_recording("--", "sh", "-c", "python3 job.py; echo not reached");
    kill(recorder, SIGTERM);
    assert_int_equal(finish_recording(recorder), W_EXITCODE(0, SIGTERM));
    only_file(SNAPSHOT);
}

static void the_jobs_own_handler_decides(void **state)
{
    (void)state;
    int status = signal_job("signal.signal(15, lambda *_: sys.exit(4))\n"
                            "torch.allocate(); ready()\n"
                            "while True: time.sleep(0.01)",
                            SIGTERM);
    assert_int_equal(status, W_EXITCODE(4, 0));
    only_file(SNAPSHOT);
}

static void a_handler_that_kills_its_own_process_dumps_first(void **state)
{
    (void)state;
    int status = signal_job("def leave(number, frame):\n"
                            "    signal.signal(number, signal.SIG_DFL)\n"
                            "    os.kill(os.getpid(), number)\n"
                            "torch.allocate(); signal.signal(15, leave); ready()\n"
                            "while True: time.sleep(0.01)",
                            SIGTERM);
    assert_int_equal(status, W_EXITCODE(0, SIGTERM));
    only_file(SNAPSHOT);
}

static void the_dump_signal_passes_a_wrapper_by(void **state)
{
    (void)state;
    python_job("torch.allocate(); ready()\n"
               "while not os.path.exists('go'): time.sleep(0.01)\n"
               "torch.allocate()");
    pid_t recorder =
        start_recording("--dump-signal=sigusr1", "--", "sh", "-c", "python3 job.py; echo on");
    kill(recorder, SIGUSR1);
    await_text("err", "-dump1.pickle'; the job runs on");
    write_file("go", "");
    assert_int_equal(finish_recording(recorder), 0);
    assert_string_equal(read_file("out", NULL), "on\n");
    assert_string_equal(snapshot_actions("run/*-dump1.pickle"), ONE);
    assert_int_equal(count_files(SNAPSHOT), 2);
    const cJSON *summary = tool_json("summary", "run/");
    assert_int_equal(row_count(summary, "allocators"), 1);
    assert_int_equal(cell_integer(row_at(summary, "allocators", 0), "events"), 4);
}

static void steps_end_the_recording_and_not_the_job(void **state)
{
    (void)state;
    const char *job = python_job("for _ in range(5):\n"
                                 "    for optimizer in ('critic', 'generator'):\n"
                                 "        torch.allocate(); torch.step(optimizer)\n"
                                 "ready()\n"
                                 "while not os.path.exists('go'): time.sleep(0.01)\n"
                                 "print(len(torch.live), torch.history)");
    pid_t recorder = start_recording("--steps=2", "--", "python3", job);
    await_end_of_processes("smi-calls");
    write_file("go", "");
    assert_int_equal(finish_recording(recorder), 0);
    assert_string_equal(read_file("out", NULL), "10 None\n");
    assert_string_equal(snapshot_actions(SNAPSHOT), ONE " " ONE " " ONE " " ONE);
}

static void a_failure_of_the_recorder_is_a_warning(void **state)
{
    (void)state;
    const char *job = python_job("torch.cuda.memory._snapshot = lambda: {'x': lambda: 0}\n"
                                 "torch.allocate(); print('done')");
    struct outcome outcome = record("--", "python3", job);
    assert_string_equal(succeeded(outcome), "done\n");
    assert_contains(outcome.err, "cannot write a snapshot");
    assert_null(strstr(outcome.err, "Traceback"));
    assert_int_equal(count_files(SNAPSHOT) + count_files("run/.??*"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(dumps_at_exit_and_describes_the_process),
        record_test(the_highest_peak_outlasts_the_jobs_resets),
        record_test(options_replace_the_defaults),
        record_test(each_rank_under_a_wrapper_has_its_snapshot),
        record_test(launchers_and_loader_workers_leave_nothing),
        record_test(a_forked_child_neither_dumps_nor_delays_its_death),
        record_test(a_worker_that_skips_atexit_dumps),
        record_test(an_existing_sitecustomize_still_runs),
        record_test(the_jobs_own_history_wins),
        record_test(history_set_before_cuda_starts_is_left_alone),
        record_test(a_fatal_oom_is_dumped_before_the_unwinding),
        record_test(a_survived_oom_does_not_end_the_recording),
        record_test(ctrl_c_dumps),
        record_test(sigterm_in_native_code_dumps_and_kills),
        record_test(sigterm_kills_even_if_python_never_runs_again),
        record_test(sigterm_through_a_wrapper_waits_for_the_dump),
        record_test(the_jobs_own_handler_decides),
        record_test(a_handler_that_kills_its_own_process_dumps_first),
        record_test(the_dump_signal_passes_a_wrapper_by),
        record_test(steps_end_the_recording_and_not_the_job),
        record_test(a_failure_of_the_recorder_is_a_warning),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
