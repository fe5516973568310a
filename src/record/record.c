/* The order of things: claim the folder, start nvidia-smi, run the job, and say what came of it.
 * Once the folder is ours, every problem is a warning. */
#include "record/record.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "record/folder.h"
#include "record/job.h"
#include "record/loggers.h"
#include "record/manifest.h"

enum {
    TURN_MS = 100,
    /* Unless the user chose the interval, a long job's logs grow more slowly. */
    SLOW_AFTER_MS = 5 * 60 * 1000,
    SLOW_INTERVAL_MS = 1000,
    WORKER_DEADLINE_MS = 15000, /* a full ring takes about a third of that */
    STRAGGLER_DEADLINE_MS = 30000,
    LONGEST_LAST_POLL_MS = 500,
};

struct recorder {
    struct session session;
    struct manifest manifest;
    struct environment environment;
    struct loggers loggers;
    struct job job;
};

static int64_t wanted_interval_ms(const struct recorder *recorder, int64_t elapsed_ms)
{
    const struct record_options *options = recorder->session.options;
    bool steps_are_done =
        (options->steps || options->seconds) && recorder->manifest.processes.count;

    VEC_EACH (const struct recorded_process, process, &recorder->manifest.processes)
        steps_are_done &= process->has_stopped && process->has_snapshot;
    if (steps_are_done)
        return 0;
    if (options->interval_ms)
        return options->interval_ms;
    return elapsed_ms < SLOW_AFTER_MS ? DEFAULT_INTERVAL_MS : SLOW_INTERVAL_MS;
}

/* Not to the job itself: a launcher or a shell would die of it. */
static void request_dumps(const struct recorder *recorder)
{
    bool was_sent = false;

    VEC_EACH (const struct recorded_process, process, &recorder->manifest.processes) {
        if (process->takes_requests && !process->has_stopped && process_is_running(process->id)) {
            process_signal(process->id, (int)recorder->session.options->dump_signal);
            was_sent = true;
        }
    }
    if (!was_sent)
        session_tell(&recorder->session, "no process is recording a snapshot at present");
}

static bool is_answer_owed(const struct manifest *manifest)
{
    VEC_EACH (const struct recorded_process, process, &manifest->processes)
        if (process->owes_answer && !process->has_stopped && process_is_running(process->id))
            return true;
    return false;
}

/* A server answers a fatal signal by killing its workers, so they dump before it gets one. */
static void dump_workers(void *context)
{
    struct recorder *recorder = context;
    struct manifest *manifest = &recorder->manifest;
    int64_t deadline_ms = host_uptime_ms() + WORKER_DEADLINE_MS;

    manifest_follow(manifest);
    VEC_EACH (struct recorded_process, process, &manifest->processes) {
        process->owes_answer = process->urgent_signal && !process->has_stopped &&
                               process->id.pid != recorder->job.pid &&
                               process_is_running(process->id);
        if (process->owes_answer)
            process_signal(process->id, process->urgent_signal);
    }
    while (is_answer_owed(manifest) && !job_is_hurried() && host_uptime_ms() < deadline_ms) {
        host_sleep_ms(TURN_MS / 10);
        manifest_follow(manifest);
    }
}

static void supervise(struct recorder *recorder)
{
    int64_t began_ms = host_uptime_ms(), interval_ms = recorder->loggers.interval_ms;

    while (!recorder->job.has_ended) {
        bool wants_dumps = job_wait(&recorder->job, TURN_MS);

        /* A turn late, so that the logs cover the last step. */
        loggers_set_interval(&recorder->loggers, interval_ms);
        loggers_check(&recorder->loggers);
        manifest_follow(&recorder->manifest);
        interval_ms = wanted_interval_ms(recorder, host_uptime_ms() - began_ms);
        if (wants_dumps)
            request_dumps(recorder);
    }
}

static bool is_any_recording(const struct manifest *manifest)
{
    VEC_EACH (const struct recorded_process, process, &manifest->processes)
        if (!process->has_stopped && process_is_running(process->id))
            return true;
    return false;
}

/* A signal ends a wrapper at once, while the processes under it are still dumping. A second one
 * ends our wait. */
static void await_stragglers(struct recorder *recorder)
{
    struct job *job = &recorder->job;
    int64_t deadline_ms = host_uptime_ms() + STRAGGLER_DEADLINE_MS;

    if (!job->was_signalled)
        return;
    job->was_signalled = false;
    while ((is_any_recording(&recorder->manifest) || job_has_family(job)) && !job->was_signalled &&
           host_uptime_ms() < deadline_ms) {
        job_wait(job, TURN_MS / 5);
        manifest_follow(&recorder->manifest);
    }
}

static void review_processes(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    size_t running = 0, cut_short = 0;

    VEC_EACH (const struct recorded_process, process, &recorder->manifest.processes) {
        if (process->has_stopped || !process->id.start_ticks)
            continue;
        if (process_is_running(process->id)) {
            running++;
            continue;
        }
        cut_short += !process->has_snapshot;
        unlink(arena_printf(&session->arena, "%s/.snapshot-%s-%d.draft", session->folder,
                            process->host, (int)process->id.pid));
    }
    if (running)
        session_tell(session, "%zu of the job's processes still run, and will dump when they end",
                     running);
    if (cut_short)
        session_tell(session,
                     "no snapshot of %zu process%s that ended with no time to dump; --steps or "
                     "--dump-signal gets one earlier",
                     cut_short, cut_short == 1 ? "" : "es");
}

static void conclude(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    const struct manifest *manifest = &recorder->manifest;
    bool cupti_is_explained = !recorder->environment.has_cupti, python_is_explained = false;
    size_t logs = 0;

    VEC_EACH (const struct interned, warning, &manifest->warnings.entries) {
        session_tell(session, "%s", warning->bytes);
        cupti_is_explained |= strstr(warning->bytes, "CUPTI") != NULL;
        python_is_explained |= strstr(warning->bytes, "snapshot") != NULL;
    }
    review_processes(recorder);
    size_t snapshots = 0, dumps = manifest->cupti_dumps;
    VEC_EACH (const struct interned, file, &manifest->snapshots.entries) /* some were replaced */
        snapshots +=
            access(arena_printf(&session->arena, "%s/%s", session->folder, file->bytes), F_OK) == 0;
    if (!manifest->processes.count && recorder->environment.has_python && !python_is_explained)
        session_tell(session, "no snapshot: the job did not use PyTorch on a GPU, or its Python "
                              "ran without our PYTHONPATH");
    if (snapshots && !dumps && !cupti_is_explained)
        session_tell(session, "no CUPTI dump: CUDA did not load our library, as happens under "
                              "Nsight, which loads its own");
    for (int which = 0; which < LOGGER_COUNT; which++)
        logs += recorder->loggers.each[which].path != NULL;
    if (snapshots || dumps || logs)
        session_tell(session,
                     "recorded %zu snapshot%s, %zu CUPTI dump%s and %zu nvidia-smi log%s; next: "
                     "gpumem-analyze summary %s%s",
                     snapshots, snapshots == 1 ? "" : "s", dumps, dumps == 1 ? "" : "s", logs,
                     logs == 1 ? "" : "s", session->options->folder,
                     strchr(session->options->folder, '/') ? "" : "/");
}

/* Answers as a shell would, and leaves the folder free for the next try. */
static int give_up(struct recorder *recorder, int cause)
{
    const char *program = recorder->session.options->command[0];
    bool is_quoted_whole = cause == ENOENT && strchr(program, ' ');

    session_tell(&recorder->session, "cannot run '%s': %s%s", program, strerror(cause),
                 is_quoted_whole ? "; write the command without quotes around it" : "");
    loggers_set_interval(&recorder->loggers, 0);
    for (int which = 0; which < LOGGER_COUNT; which++)
        if (recorder->loggers.each[which].path)
            unlink(recorder->loggers.each[which].path);
    unlink(recorder->manifest.path);
    return W_EXITCODE(cause == ENOENT ? 127 : 126, 0);
}

static int run_job(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    struct loggers *loggers = &recorder->loggers;

    environment_prepare(&recorder->environment, session, recorder->manifest.path);
    loggers_start(loggers, session);
    for (int which = 0; which < LOGGER_COUNT; which++)
        if (loggers->each[which].path)
            manifest_add_file(&recorder->manifest, loggers->each[which].path);
    if (job_start(&recorder->job, session->options->command, &recorder->environment) < 0)
        return give_up(recorder, errno);
    supervise(recorder);
    await_stragglers(recorder);
    if (loggers->each[LOGGER_GPUS].pid) /* one more poll shows what the job left behind */
        host_sleep_ms(smaller(loggers->interval_ms * 3 / 2, LONGEST_LAST_POLL_MS));
    loggers_set_interval(loggers, 0);
    manifest_follow(&recorder->manifest);
    manifest_add_end(&recorder->manifest, recorder->job.wait_status);
    conclude(recorder);
    return recorder->job.wait_status;
}

int record_job(const struct record_options *options, int *wait_status, struct error *err)
{
    struct recorder recorder = {.session = {.options = options, .host = host_name()}};
    struct session *session = &recorder.session;
    time_t now = time(NULL);
    struct tm local;
    int rc = -1;

    tzset();
    session->utc_offset_s = localtime_r(&now, &local) ? local.tm_gmtoff : 0;
    if (folder_claim(session, err) == 0 && manifest_create(&recorder.manifest, session, err) == 0) {
        job_init(&recorder.job, (int)options->dump_signal);
        recorder.job.before_ending = dump_workers;
        recorder.job.context = &recorder;
        *wait_status = run_job(&recorder);
        job_release(&recorder.job);
        rc = 0;
    }
    environment_release(&recorder.environment);
    manifest_release(&recorder.manifest);
    arena_release(&session->arena);
    return rc;
}
