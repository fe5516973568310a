#include "record/witness.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "record/child.h"
#include "record/host.h"

/* A scheduler signals the processes of a job one by one. */
enum { SENDER_DELAY_MS = 10 };

static void close_streams(const void *context)
{
    (void)context;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
}

void witness_start(struct witness *witness)
{
    pid_t pid = child_start((char *[]){"sleep", "2147483647", NULL}, close_streams, NULL);

    witness->pid = pid < 0 ? 0 : pid;
}

/* Bit N - 1 stands for signal N. */
static uint64_t pending_signals(const struct witness *witness)
{
    char line[256];
    uint64_t pending = 0;

    snprintf(line, sizeof line, "/proc/%d/status", (int)witness->pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    while (fgets(line, sizeof line, file))
        if (starts_with(line, "ShdPnd:"))
            pending = strtoull(line + strlen("ShdPnd:"), NULL, 16);
    fclose(file);
    return pending;
}

bool witness_saw(struct witness *witness, int number)
{
    host_sleep_ms(SENDER_DELAY_MS);
    bool saw = number <= 64 && (pending_signals(witness) >> (number - 1) & 1);
    witness_forget(witness);
    return saw;
}

void witness_forget(struct witness *witness)
{
    if (pending_signals(witness)) {
        witness_stop(witness);
        witness_start(witness);
    }
}

void witness_stop(struct witness *witness)
{
    if (witness->pid) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    witness->pid = 0;
}
