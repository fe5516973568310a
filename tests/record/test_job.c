/* `record` runs any job as if it were not there, and cleans up after itself. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record_support.h"

static void assert_died_of(int status, int number)
{
    assert_true(WIFSIGNALED(status));
    assert_int_equal(WTERMSIG(status), number);
}

static void keeps_input_output_and_status(void **state)
{
    (void)state;
    write_file("input", "typed\n");
    struct outcome job = run_program(
        "input", RECORD_WORDS("--", "sh", "-c", "cat; echo \"$0\"; echo oh >&2; exit 7", "--help"));
    assert_int_equal(job.status, 7);
    assert_string_equal(job.out, "typed\n--help\n");
    assert_contains(job.err, "oh\n");
    assert_string_equal(manifest_fact("exit_status"), "7");
    assert_int_equal(count_files("run/*"), 3);
    await_end_of_processes("smi-calls");
}

static void keeps_descriptors_and_signal_settings(void **state)
{
    static const char job[] = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd";
    const char *const bare[] = {"nohup", "sh", "-c", job, NULL};
    const char *const recorded[] = {"nohup", program_path(), "record", "-o", "run",
                                    "--",    "sh",           "-c",     job,  NULL};

    (void)state;
    assert_string_equal(succeeded(run_program(NULL, recorded)), succeeded(run_program(NULL, bare)));
}

static void logs_start_before_the_job(void **state)
{
    (void)state;
    assert_contains(succeeded(record("--interval=0.25s", "--", "sh", "-c", "cat run/gpu-*.csv")),
                    "700 MiB");
    assert_contains(read_file("smi-calls", NULL), "-lms 250");
}

static void dies_of_the_signal_that_the_job_died_of(void **state)
{
    (void)state;
    pid_t recorder = start_recording("--", "sh", "-c", ": > ready; kill -KILL $$");
    assert_died_of(finish_recording(recorder), SIGKILL);
    assert_string_equal(manifest_fact("exit_signal"), "9");
    await_end_of_processes("smi-calls");
}

static void passes_signals_on(void **state)
{
    static const char job[] = "trap 'echo usr1' USR1; trap 'exit 5' TERM; : > ready; "
                              "while :; do sleep 0.02; done";

    (void)state;
    pid_t recorder = start_recording("--", "sh", "-c", job);
    kill(recorder, SIGUSR1);
    await_text("out", "usr1");
    kill(recorder, SIGTERM);
    assert_int_equal(finish_recording(recorder), W_EXITCODE(5, 0));
}

/* Through the terminal if there is one, else to the process group. */
static void assert_interrupt_arrives_once(int terminal)
{
    const char *job = python_job("signal.pthread_sigmask(signal.SIG_BLOCK, {2, 10, 15})\n"
                                 "ready()\n"
                                 "while (number := signal.sigwait({2, 10, 15})) != 15:\n"
                                 "    print(number.name, flush=True)");
    pid_t recorder =
        start_program(terminal < 0 ? NULL : ptsname(terminal), RECORD_WORDS("--", "python3", job));

    kill(recorder, SIGUSR1);
    await_text("out", "SIGUSR1");
    /* Held back, so that a second SIGINT could not merge with the first. */
    kill(recorder, SIGSTOP);
    waitpid(recorder, NULL, WUNTRACED);
    assert_true(terminal < 0 ? kill(-recorder, SIGINT) == 0 : write(terminal, "\003", 1) == 1);
    await_text("out", "SIGINT");
    kill(recorder, SIGCONT);
    kill(recorder, SIGTERM);
    assert_int_equal(finish_recording(recorder), 0);
    assert_string_equal(read_file("out", NULL), "SIGUSR1\nSIGINT\n");
}

static void one_ctrl_c_arrives_once(void **state)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);

    (void)state;
    if (terminal < 0 || unlockpt(terminal) < 0)
        skip_for("needs a pseudo-terminal");
    assert_interrupt_arrives_once(terminal);
    close(terminal);
}

static void a_signal_to_the_group_arrives_once(void **state)
{
    (void)state;
    assert_interrupt_arrives_once(-1);
}

static void a_signal_reaches_what_a_wrapper_leaves_running(void **state)
{
    (void)state;
    pid_t recorder =
        start_recording("--", "sh", "-c", "sleep 600 & echo $! > pids; : > ready; wait");
    kill(recorder, SIGTERM);
    assert_died_of(finish_recording(recorder), SIGTERM);
    await_end_of_processes("pids");
}

static void a_killed_recorder_leaves_no_process(void **state)
{
    (void)state;
    pid_t recorder = start_recording("--", "sh", "-c", "echo $$ > pids; : > ready; exec sleep 600");
    kill(recorder, SIGKILL);
    finish_recording(recorder);
    await_end_of_processes("pids");
    await_end_of_processes("smi-calls");
    assert_contains(record("--", "true").err, "earlier job");
}

static void a_stubborn_nvidia_smi_is_killed(void **state)
{
    (void)state;
    setenv("FAKE_SMI", "stubborn", 1);
    succeeded(record("--", "true"));
    await_end_of_processes("smi-calls");
}

static void a_broken_nvidia_smi_is_a_warning(void **state)
{
    (void)state;
    setenv("FAKE_SMI", "broken", 1);
    struct outcome job = record("--", "echo", "ran");
    assert_string_equal(succeeded(job), "ran\n");
    assert_contains(job.err, "couldn't communicate with the NVIDIA driver");
    assert_int_equal(count_files("run/*.csv"), 0);
}

static void a_missing_nvidia_smi_is_a_warning(void **state)
{
    (void)state;
    struct outcome job =
        run_program(NULL, (const char *const[]){"env", "PATH=/nowhere", program_path(), "record",
                                                "-o", "run", "--", "/bin/sh", "-c", ":", NULL});
    succeeded(job);
    assert_contains(job.err, "cannot run nvidia-smi");
    assert_int_equal(count_files("run/*.csv"), 0);
}

static void a_log_that_ends_early_is_kept(void **state)
{
    (void)state;
    setenv("FAKE_SMI", "brief", 1);
    pid_t recorder = start_recording("--", "sh", "-c", ": > ready; exec sleep 600");
    await_text("err", "its log of GPUs ends early");
    kill(recorder, SIGTERM);
    finish_recording(recorder);
    assert_contains(read_file(only_file("run/gpu-*"), NULL), "700 MiB");
}

static void a_missing_command_leaves_the_folder_free(void **state)
{
    (void)state;
    struct outcome job = record("--", "no-such-command");
    assert_int_equal(job.status, 127);
    assert_contains(job.err, "cannot run 'no-such-command'");
    assert_contains(record("--", "python train.py").err, "without quotes");
    assert_int_equal(count_files("run/*"), 0);
}

static void refuses_an_earlier_recording(void **state)
{
    (void)state;
    write_file("run/notes.txt", "not a recording\n");
    succeeded(record("--", "true"));
    struct outcome again = record("--", "touch", "ran");
    assert_int_equal(again.status, 1);
    assert_contains(again.err, "earlier job");
    assert_int_equal(count_files("ran"), 0);
    assert_int_equal(count_files("run/*"), 4);

    write_file("own/snapshot.pickle", "");
    assert_contains(run_tool("record", "-o", "own", "--", "true").err, "'snapshot.pickle'");
    assert_contains(run_tool("record", "-o", "run/notes.txt", "--", "true").err,
                    "give -o a folder");
}

static void shares_the_folder_with_live_nodes_only(void **state)
{
    static const char node[] =
        "{\"gpumem_manifest\":1,\"event\":\"start\",\"host\":\"far-node\"}\n";

    (void)state;
    write_file("run/manifest-far-node-7.jsonl", node);
    write_file("run/gpu-far-node-7.csv", "");
    pid_t first = start_recording("--", "sh", "-c", ": > ready; exec sleep 600");
    struct outcome second = record("--", "true");
    succeeded(second);
    assert_contains(second.err, "read as one job");
    kill(first, SIGTERM);
    finish_recording(first);
    assert_int_equal(count_files("run/manifest-*"), 3);

    write_file("dead/manifest-far-node-7.jsonl", node);
    utimes("dead/manifest-far-node-7.jsonl", (struct timeval[]){{1000, 0}, {1000, 0}});
    assert_contains(run_tool("record", "-o", "dead", "--", "true").err, "earlier job");
}

static void the_manifest_has_the_zone_and_no_secret(void **state)
{
    (void)state;
    setenv("TZ", "IST-5:30", 1);
    setenv("API_TOKEN", "hunter2", 1);
    succeeded(record("--", "python3", python_job("torch.allocate()"), "it's two"));
    assert_string_equal(manifest_fact("utc_offset_s"), "19800");
    assert_string_equal(manifest_fact("command"), "python3 job.py 'it'\\''s two'");
    assert_null(strstr(read_file(only_file("run/manifest-*"), NULL), "hunter2"));
}

static void refuses_bad_options_before_anything_runs(void **state)
{
    static const char *const options[] = {
        "--steps=0",    "--steps=many",   "--max-entries=-1",   "--context=free", "--stacks=c",
        "--interval=1", "--interval=1ms", "--dump-signal=KILL", "--dump-signal=0"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        struct outcome refusal = record(options[i], "--", "true");

        assert_int_equal(refusal.status, 2);
        assert_contains(refusal.err, formatted("'%s'", strchr(options[i], '=') + 1));
    }
    assert_int_equal(count_files("run"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(keeps_input_output_and_status),
        record_test(keeps_descriptors_and_signal_settings),
        record_test(logs_start_before_the_job),
        record_test(dies_of_the_signal_that_the_job_died_of),
        record_test(passes_signals_on),
        record_test(one_ctrl_c_arrives_once),
        record_test(a_signal_to_the_group_arrives_once),
        record_test(a_signal_reaches_what_a_wrapper_leaves_running),
        record_test(a_killed_recorder_leaves_no_process),
        record_test(a_stubborn_nvidia_smi_is_killed),
        record_test(a_broken_nvidia_smi_is_a_warning),
        record_test(a_missing_nvidia_smi_is_a_warning),
        record_test(a_log_that_ends_early_is_kept),
        record_test(a_missing_command_leaves_the_folder_free),
        record_test(refuses_an_earlier_recording),
        record_test(shares_the_folder_with_live_nodes_only),
        record_test(the_manifest_has_the_zone_and_no_secret),
        record_test(refuses_bad_options_before_anything_runs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
