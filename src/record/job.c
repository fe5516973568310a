#include "record/job.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/child.h"

void job_init(struct job *job, int dump_signal)
{
    /* Left alone: faults of our own, and a background group's touching the terminal. */
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU};
    struct sigaction by_default = {.sa_handler = SIG_DFL};

    *job = (struct job){.dump_signal = dump_signal};
    sigemptyset(&job->passed_on);
    sigfillset(&job->caught);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(&job->caught, own[i]);
    sigprocmask(SIG_BLOCK, &job->caught, &job->original_mask);
    sigaction(SIGCHLD, &by_default, &job->original_on_child); /* if ignored, no status is kept */
}

static void restore_signals(const struct job *job)
{
    sigaction(SIGCHLD, &job->original_on_child, NULL);
    sigprocmask(SIG_SETMASK, &job->original_mask, NULL);
}

static void prepare_job(const void *context)
{
    const struct job *job = context;

    environment_apply(job->environment);
    restore_signals(job);
}

int job_start(struct job *job, char *const *command, const struct environment *environment)
{
    sigset_t early;

    job->environment = environment;
    sigpending(&early);
    job->pid = child_start(command, prepare_job, job);
    if (job->pid < 0)
        return -1;
    witness_start(&job->witness);
    /* A Ctrl-C from before the job's time did not reach it by itself. */
    if (sigismember(&early, SIGINT))
        kill(job->pid, SIGINT);
    return 0;
}

/* Passing on a signal that the job got as well would make one Ctrl-C two. */
static bool is_for_job(struct job *job, const siginfo_t *signal)
{
    if (signal->si_code == SI_KERNEL) {
        /* A terminal signals its whole foreground group, but hangs up on the session's leader. */
        bool ours_alone =
            signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
        return ours_alone || getpgid(job->pid) != getpgrp();
    }
    if (signal->si_pid == getpid() || process_descends_from(signal->si_pid, job->pid))
        return false; /* our own SIGPIPE, or the job's `kill 0` */
    return !witness_saw(&job->witness, signal->si_signo) || getpgid(job->pid) != getpgrp();
}

static void suspend(void)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void pass_on(struct job *job, const siginfo_t *signal)
{
    int number = signal->si_signo;
    bool is_fatal = number == SIGTERM || number == SIGINT || number == SIGHUP;

    job->was_signalled |= is_fatal;
    if (!job->has_ended && is_for_job(job, signal)) {
        if (is_fatal && job->before_ending)
            job->before_ending(job->context);
        job->family.count = 0;
        process_list_family(job->pid, &job->family);
        sigaddset(&job->passed_on, number);
        kill(job->pid, number);
    }
    if (number == SIGTSTP)
        suspend();
}

static void reap(struct job *job)
{
    if (job->has_ended || waitpid(job->pid, &job->wait_status, WNOHANG) != job->pid)
        return;
    job->has_ended = true;
    /* A shell script dies of a signal without handing it down, and would leave its work running. */
    if (WIFSIGNALED(job->wait_status) && sigismember(&job->passed_on, WTERMSIG(job->wait_status))) {
        VEC_EACH (const struct process_id, member, &job->family)
            process_signal(*member, WTERMSIG(job->wait_status));
    } else {
        job->family.count = 0;
    }
}

bool job_wait(struct job *job, int64_t timeout_ms)
{
    struct timespec timeout = host_duration(timeout_ms);
    siginfo_t signal;
    int number = sigtimedwait(&job->caught, &signal, &timeout);

    if (number > 0 && number != SIGCHLD && number != job->dump_signal)
        pass_on(job, &signal);
    else if (number < 0 && errno == EAGAIN)
        witness_forget(&job->witness); /* a signal that missed us says nothing of the next */
    reap(job);
    return number == job->dump_signal;
}

bool job_is_hurried(void)
{
    sigset_t pending;

    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

bool job_has_family(const struct job *job)
{
    VEC_EACH (const struct process_id, member, &job->family)
        if (process_is_running(*member))
            return true;
    return false;
}

void job_release(struct job *job)
{
    struct timespec no_time = {0};

    witness_stop(&job->witness);
    /* One that came after the job's end must not replace the job's status. */
    while (sigtimedwait(&job->caught, NULL, &no_time) > 0)
        continue;
    restore_signals(job);
    VEC_RELEASE(&job->family);
}
