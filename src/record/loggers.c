#include "record/loggers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/child.h"

/* Without persistence mode, nvidia-smi takes seconds to wake a node's GPUs. */
enum { FIRST_ROW_DEADLINE_MS = 10000, STOP_DEADLINE_MS = 1000, POLL_MS = 5 };

/* Only fields that every driver knows: one unknown field fails the whole query. */
static const struct {
    const char *kind, *query, *subject;
    int lines_when_ready; /* with no process on a GPU, there is only a header */
} logs[LOGGER_COUNT] = {
    {"gpu", "--query-gpu=timestamp,index,uuid,pci.bus_id,name,memory.total,memory.used", "GPUs", 2},
    {"apps", "--query-compute-apps=timestamp,gpu_uuid,pid,process_name,used_memory", "processes",
     0},
};

struct launch {
    int output;
    char zone[32];
};

static void prepare_logger(const void *context)
{
    const struct launch *launch = context;
    int nothing = open("/dev/null", O_RDWR);
    sigset_t none;

    setpgid(0, 0); /* out of reach of Ctrl-C */
    dup2(launch->output, STDOUT_FILENO);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDERR_FILENO);
    setenv("TZ", launch->zone, 1);
    signal(SIGTERM, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void launch_logger(struct loggers *loggers, int which)
{
    struct session *session = loggers->session;
    struct logger *logger = &loggers->each[which];
    char period[24];
    const char *words[] = {"nvidia-smi", logs[which].query, "--format=csv", "-lms", period, NULL};
    struct launch launch = {
        .output = open(logger->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
    long minutes = labs(session->utc_offset_s) / 60;

    snprintf(period, sizeof period, "%" PRId64, loggers->interval_ms);
    /* Local time at a fixed offset, which a change to summer time does not move. TZ counts west. */
    snprintf(launch.zone, sizeof launch.zone, "LOC%c%d:%02d", session->utc_offset_s > 0 ? '-' : '+',
             (int)(minutes / 60), (int)(minutes % 60));
    pid_t pid = launch.output < 0 ? -1 : child_start((char *const *)words, prepare_logger, &launch);
    if (pid < 0) {
        session_tell(session, "cannot run nvidia-smi: %s; its logs will be missing",
                     strerror(errno));
        loggers->each[LOGGER_GPUS].has_failed = loggers->each[LOGGER_PROCESSES].has_failed = true;
    } else {
        logger->pid = pid;
    }
    if (launch.output >= 0)
        close(launch.output);
}

static bool has_ended(struct logger *logger)
{
    if (logger->pid && waitpid(logger->pid, NULL, WNOHANG) != 0)
        logger->pid = 0;
    return !logger->pid;
}

static void stop_loggers(struct loggers *loggers)
{
    int64_t deadline = host_uptime_ms() + STOP_DEADLINE_MS;
    struct logger *end = loggers->each + LOGGER_COUNT;

    /* The whole group, as nvidia-smi is a wrapper script on some clusters. */
    for (struct logger *logger = loggers->each; logger < end; logger++)
        if (logger->pid)
            kill(-logger->pid, SIGTERM);
    for (struct logger *logger = loggers->each; logger < end; logger++) {
        /* One that hangs inside the driver survives even SIGKILL, and must not hold us. */
        while (!has_ended(logger) && host_uptime_ms() < deadline + STOP_DEADLINE_MS) {
            if (host_uptime_ms() >= deadline)
                kill(-logger->pid, SIGKILL);
            host_sleep_ms(POLL_MS);
        }
        if (logger->pid)
            kill(-logger->pid, SIGKILL);
        logger->pid = 0;
    }
}

struct log_head {
    char first_line[200];
    int lines;
};

static struct log_head read_head(const char *path)
{
    struct log_head head = {0};
    char bytes[1024] = "";
    FILE *file = fopen(path, "re");

    if (file) {
        bytes[fread(bytes, 1, sizeof bytes - 1, file)] = '\0';
        fclose(file);
    }
    for (const char *at = bytes; (at = strchr(at, '\n')); at++)
        head.lines++;
    snprintf(head.first_line, sizeof head.first_line, "%.*s", (int)strcspn(bytes, "\n"), bytes);
    return head;
}

static bool is_log(const struct log_head *head)
{
    return strncmp(head->first_line, "timestamp", strlen("timestamp")) == 0;
}

static void remove_unless_log(struct logger *logger)
{
    if (!logger->path)
        return;
    struct log_head head = read_head(logger->path);
    if (!is_log(&head)) {
        unlink(logger->path);
        logger->path = NULL;
    }
}

void loggers_check(struct loggers *loggers)
{
    for (int which = 0; which < LOGGER_COUNT; which++) {
        struct logger *logger = &loggers->each[which];

        if (!logger->pid || !has_ended(logger))
            continue;
        /* It prints its errors where the log should be. */
        struct log_head head = read_head(logger->path);
        if (is_log(&head))
            session_tell(loggers->session, "nvidia-smi has stopped; its log of %s ends early",
                         logs[which].subject);
        else
            session_tell(loggers->session, "no log of %s, as nvidia-smi failed%s%s",
                         logs[which].subject, *head.first_line ? ": " : "", head.first_line);
        logger->has_failed = true;
        remove_unless_log(logger);
    }
}

void loggers_set_interval(struct loggers *loggers, int64_t interval_ms)
{
    if (interval_ms == loggers->interval_ms)
        return;
    loggers_check(loggers);
    stop_loggers(loggers);
    loggers->interval_ms = interval_ms;
    for (int which = 0; interval_ms && which < LOGGER_COUNT; which++)
        if (!loggers->each[which].has_failed)
            launch_logger(loggers, which);
}

static bool is_ready(const struct loggers *loggers, int which)
{
    const struct logger *logger = &loggers->each[which];

    if (!logger->pid)
        return true;
    struct log_head head = read_head(logger->path);
    return head.lines >= logs[which].lines_when_ready && (!head.lines || is_log(&head));
}

void loggers_start(struct loggers *loggers, struct session *session)
{
    int64_t deadline = host_uptime_ms() + FIRST_ROW_DEADLINE_MS;

    *loggers = (struct loggers){.session = session};
    for (int which = 0; which < LOGGER_COUNT; which++)
        loggers->each[which].path = session_path(session, logs[which].kind, "csv");
    loggers_set_interval(loggers, session->options->interval_ms ? session->options->interval_ms
                                                                : DEFAULT_INTERVAL_MS);
    for (int which = 0; which < LOGGER_COUNT; which++)
        if (loggers->each[which].has_failed)
            remove_unless_log(&loggers->each[which]);
    while (!is_ready(loggers, LOGGER_GPUS) || !is_ready(loggers, LOGGER_PROCESSES)) {
        if (host_uptime_ms() > deadline) {
            session_tell(session, "nvidia-smi does not answer; the job starts without a baseline");
            break;
        }
        host_sleep_ms(POLL_MS);
        loggers_check(loggers);
    }
}
