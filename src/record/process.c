#include "record/process.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_THREADS = 20, FIELD_START_TICKS = 22 };

/* 0 if the process has ended. */
static int64_t stat_field(pid_t pid, int wanted)
{
    char path[64], line[1024] = "";
    int64_t fields[FIELD_START_TICKS + 1] = {0};

    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    char *next = strrchr(line, ')'); /* the name before it may hold anything */
    if (!next || strlen(next) < strlen(") Z "))
        return 0;
    bool is_zombie = next[2] == 'Z';
    next += strlen(") Z");
    for (int field = FIELD_STATE + 1; field <= FIELD_START_TICKS; field++)
        fields[field] = strtoll(next, &next, 10);
    return is_zombie && fields[FIELD_THREADS] <= 1 ? 0 : fields[wanted];
}

struct process_id process_identify(pid_t pid)
{
    return (struct process_id){pid, stat_field(pid, FIELD_START_TICKS)};
}

bool process_is_running(struct process_id process)
{
    return process.start_ticks && process_identify(process.pid).start_ticks == process.start_ticks;
}

void process_signal(struct process_id process, int number)
{
    if (process_is_running(process))
        kill(process.pid, number);
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 1 && pid != ancestor)
        pid = (pid_t)stat_field(pid, FIELD_PARENT);
    return pid == ancestor;
}

void process_list_family(pid_t ancestor, process_ids *family)
{
    DIR *proc = opendir("/proc");
    int64_t pid;

    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (integer_parse(entry->d_name, &pid) && getpgid((pid_t)pid) == getpgrp() &&
            process_descends_from((pid_t)pid, ancestor))
            VEC_PUSH(family, process_identify((pid_t)pid));
    closedir(proc);
}
