#include "record_support.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "record/host.h"
#include "record/process.h"

enum { PATIENCE_MS = 60000 };

#define AWAIT(condition)                                                                           \
    for (int64_t deadline = host_uptime_ms() + PATIENCE_MS; !(condition); host_sleep_ms(10))       \
    assert_true(host_uptime_ms() < deadline)

int record_setup(void **state)
{
    static const char *const cleared[] = {
        "FAKE_SMI",           "FAKE_NSIGHT",          "RANK", "TZ", "PYTORCH_CUDA_ALLOC_CONF",
        "PYTORCH_ALLOC_CONF", "CUDA_INJECTION64_PATH"};
    static bool has_path;
    int rc = scratch_setup(state);
    const char *program = program_path();

    if (!has_path)
        setenv("PATH", formatted("%s:%s", source_path("tests/record/bin"), getenv("PATH")), 1);
    has_path = true;
    for (size_t i = 0; i < COUNT_OF(cleared); i++)
        unsetenv(cleared[i]);
    setenv("PYTHONPATH", source_path("tests/record/site"), 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 1);
    setenv("FAKE_CUPTI",
           formatted("%.*stests/libcupti-standin.so", (int)(path_base(program) - program), program),
           1);
    return rc;
}

const char *python_job(const char *body)
{
    write_file("job.py", formatted("import ctypes, os, signal, sys, time\n"
                                   "import driver, torch\n"
                                   "def ready():\n"
                                   "    open('ready', 'w').close()\n"
                                   "%s\n",
                                   body));
    return "job.py";
}

pid_t start_program(const char *terminal, const char *const *words)
{
    pid_t child = fork();

    if (child == 0) {
        setsid();
        for (int number = 1; number < SIGRTMIN; number++)
            signal(number, SIG_DFL); /* `make check &` ignores some */
        dup2(open(terminal ? terminal : "/dev/null", O_RDWR), STDIN_FILENO);
        dup2(open("out", O_WRONLY | O_CREAT, 0666), STDOUT_FILENO);
        dup2(open("err", O_WRONLY | O_CREAT, 0666), STDERR_FILENO);
        execvp(words[0], (char *const *)words);
        _exit(127);
    }
    await_file("ready");
    return child;
}

int finish_recording(pid_t recorder)
{
    int status = 0;

    AWAIT(waitpid(recorder, &status, WNOHANG) == recorder);
    return status;
}

size_t count_files(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

const char *only_file(const char *pattern)
{
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    if (found.gl_pathc != 1)
        fail_msg("%zu files match '%s'", found.gl_pathc, pattern);
    const char *path = formatted("%s", found.gl_pathc ? found.gl_pathv[0] : "");
    globfree(&found);
    return path;
}

void await_file(const char *pattern)
{
    AWAIT(count_files(pattern));
}

void await_text(const char *path, const char *text)
{
    await_file(path);
    AWAIT(strstr(read_file(only_file(path), NULL), text));
}

void await_end_of_processes(const char *path)
{
    for (const char *line = read_file(path, NULL); *line; line += strcspn(line, "\n") + 1) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);

        assert_true(pid > 0);
        AWAIT(!process_is_running(process_identify(pid)));
    }
}

const char *manifest_fact(const char *key)
{
    const struct log *log = &import_file(only_file("run/manifest-*"))->source.log;

    VEC_EACH (const struct property, property, &log->properties)
        if (same_string(property->key, key))
            return property->value;
    return NULL;
}

const char *snapshot_actions(const char *pattern)
{
    static const char script[] =
        "import pickle, sys\n"
        "events = pickle.load(open(sys.argv[1], 'rb'))['device_traces'][0]\n"
        "print(*(event['action'] for event in events), end='')\n";

    return succeeded(run_program(
        NULL, (const char *const[]){"python3", "-c", script, only_file(pattern), NULL}));
}
