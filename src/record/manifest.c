#include "record/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cJSON.h>

#include "base/secrets.h"
#include "base/text.h"

/* A node that stopped touching its manifest was killed. The margin is for clocks and caches. */
enum { TOUCH_PERIOD_MS = 10000, SILENCE_OF_THE_DEAD_S = 120 };

static const char *text_of(const cJSON *entry, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, key));

    return text ? text : "";
}

static int64_t number_of(const cJSON *entry, const char *key)
{
    double number = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(entry, key));

    return number > 0 && number < 0x1p53 ? (int64_t)number : 0;
}

static struct process_id process_of(const struct session *session, const cJSON *entry)
{
    bool is_here = same_string(text_of(entry, "host"), session->host.text);

    return (struct process_id){(pid_t)number_of(entry, "pid"),
                               is_here ? number_of(entry, "start_ticks") : 0};
}

/* NULL at the end. A line that is still being written is left for the next call. */
static cJSON *next_entry(FILE *file)
{
    char *line = NULL;
    size_t capacity = 0;
    cJSON *entry = NULL;

    clearerr(file);
    for (ssize_t length; !entry && (length = getline(&line, &capacity, file)) > 0;) {
        if (line[length - 1] != '\n') {
            fseeko(file, -length, SEEK_CUR);
            break;
        }
        entry = cJSON_Parse(line);
    }
    free(line);
    return entry;
}

static cJSON *command_array(const struct session *session)
{
    cJSON *words = memory_check(cJSON_CreateArray());
    struct text clean = {0};
    const char *previous = "";

    for (char *const *word = session->options->command; *word; previous = *word++) {
        char *masked = xcalloc(SECRETS_ROOM(strlen(*word)), 1);

        secrets_mask_word(previous, *word, masked);
        text_clear(&clean);
        text_append_clean(&clean, masked, true);
        free(masked);
        cJSON_AddItemToArray(words, cJSON_CreateString(text_string(&clean)));
    }
    text_release(&clean);
    return words;
}

static enum manifest_state state_by_header(const struct session *session, const cJSON *header)
{
    if (!same_string(text_of(header, "host"), session->host.text))
        return MANIFEST_RUNNING;
    if (!process_is_running(process_of(session, header)))
        return MANIFEST_ENDED;
    cJSON *ours = command_array(session);
    bool is_same = cJSON_Compare(ours, cJSON_GetObjectItemCaseSensitive(header, "command"), true);
    cJSON_Delete(ours);
    return is_same ? MANIFEST_RUNNING : MANIFEST_OTHER_COMMAND;
}

enum manifest_state manifest_state(const struct session *session, const char *path)
{
    enum manifest_state state = MANIFEST_RUNNING;
    FILE *file = fopen(path, "re");
    struct stat status;

    if (!file)
        return MANIFEST_ENDED;
    if (fstat(fileno(file), &status) < 0 || time(NULL) - status.st_mtime > SILENCE_OF_THE_DEAD_S)
        state = MANIFEST_ENDED;
    for (cJSON *entry; state != MANIFEST_ENDED && (entry = next_entry(file)); cJSON_Delete(entry)) {
        if (number_of(entry, "gpumem_manifest"))
            state = state_by_header(session, entry);
        else if (same_string(text_of(entry, "event"), "end"))
            state = MANIFEST_ENDED;
    }
    fclose(file);
    return state;
}

/* cJSON would write a large number with an exponent. */
static void add_integer(cJSON *entry, const char *key, int64_t value)
{
    char digits[24];

    snprintf(digits, sizeof digits, "%" PRId64, value);
    cJSON_AddRawToObject(entry, key, digits);
}

static cJSON *new_entry(const struct session *session, const char *event)
{
    cJSON *entry = memory_check(cJSON_CreateObject());

    if (same_string(event, "start"))
        add_integer(entry, "gpumem_manifest", 1);
    cJSON_AddStringToObject(entry, "event", event);
    cJSON_AddStringToObject(entry, "host", session->host.text);
    add_integer(entry, "time_us", host_time_ns(CLOCK_REALTIME) / 1000);
    return entry;
}

/* In one write. Deletes the entry. */
static int append(const struct manifest *manifest, int flags, cJSON *entry)
{
    char *json = memory_check(cJSON_PrintUnformatted(entry));
    const char *line = arena_printf(&manifest->session->arena, "%s\n", json);

    cJSON_free(json);
    cJSON_Delete(entry);
    int file = open(manifest->path, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666);
    if (file < 0)
        return -1;
    bool is_whole = write(file, line, strlen(line)) == (ssize_t)strlen(line);
    return close(file) == 0 && is_whole ? 0 : -1;
}

static void add_driver_version(cJSON *entry)
{
    FILE *file = fopen("/sys/module/nvidia/version", "re");
    char version[64];

    if (!file)
        return;
    if (fscanf(file, "%63[0-9.]", version) == 1)
        cJSON_AddStringToObject(entry, "driver_version", version);
    fclose(file);
}

int manifest_create(struct manifest *manifest, struct session *session, struct error *err)
{
    const struct record_options *options = session->options;
    cJSON *entry = new_entry(session, "start");

    *manifest =
        (struct manifest){.session = session, .path = session_path(session, "manifest", "jsonl")};
    add_integer(entry, "pid", getpid());
    add_integer(entry, "start_ticks", process_identify(getpid()).start_ticks);
    cJSON_AddItemToObject(entry, "command", command_array(session));
    add_integer(entry, "utc_offset_s", session->utc_offset_s);
    cJSON_AddStringToObject(entry, "recorder_version", PACKAGE_VERSION);
    add_driver_version(entry);
    cJSON_AddStringToObject(entry, "context", options->context);
    cJSON_AddStringToObject(entry, "stacks", options->stacks);
    add_integer(entry, "max_entries", options->max_entries);
    if (options->steps)
        add_integer(entry, "steps", options->steps);
    if (append(manifest, O_CREAT | O_EXCL, entry) == 0 &&
        (manifest->file = fopen(manifest->path, "re")))
        return 0;
    int cause = errno;
    if (cause != EEXIST)
        unlink(manifest->path);
    return error_set(err, "cannot write '%s': %s; give -o another folder", manifest->path,
                     strerror(cause));
}

void manifest_add_file(struct manifest *manifest, const char *path)
{
    cJSON *entry = new_entry(manifest->session, "log");

    cJSON_AddStringToObject(entry, "file", path_base(path));
    append(manifest, 0, entry);
}

void manifest_add_end(struct manifest *manifest, int wait_status)
{
    cJSON *entry = new_entry(manifest->session, "end");

    if (WIFSIGNALED(wait_status))
        add_integer(entry, "exit_signal", WTERMSIG(wait_status));
    else
        add_integer(entry, "exit_status", WEXITSTATUS(wait_status));
    if (append(manifest, 0, entry) < 0)
        session_tell(manifest->session, "cannot write '%s': %s; the recording is incomplete",
                     manifest->path, strerror(errno));
}

static struct recorded_process *find_process(const struct manifest *manifest, const cJSON *entry)
{
    for (size_t i = manifest->processes.count; i-- > 0;) {
        struct recorded_process *process = &manifest->processes.items[i];

        if (process->id.pid == number_of(entry, "pid") &&
            same_string(process->host, text_of(entry, "host")))
            return process;
    }
    return NULL;
}

static void take_entry(struct manifest *manifest, const cJSON *entry)
{
    struct session *session = manifest->session;
    struct recorded_process *process = find_process(manifest, entry);
    const char *event = text_of(entry, "event");

    if (same_string(event, "process")) {
        struct recorded_process added = {
            .id = process_of(session, entry),
            .host = arena_strdup(&session->arena, text_of(entry, "host")),
            .urgent_signal = (int)number_of(entry, "urgent_signal"),
            .takes_requests = cJSON_IsTrue(cJSON_GetObjectItem(entry, "takes_requests"))};
        VEC_PUSH(&manifest->processes, added);
    } else if (same_string(event, "snapshot") && process) {
        const char *reason = text_of(entry, "snapshot_reason");

        process->has_snapshot = true;
        intern_string(&manifest->snapshots, text_of(entry, "file"));
        if (same_string(reason, "request") || same_string(reason, "steps") ||
            same_string(reason, "seconds"))
            session_tell(session, "wrote '%s'; the job runs on", text_of(entry, "file"));
    } else if (same_string(event, "stopped") && process) {
        process->has_stopped = true;
    } else if (same_string(event, "answered") && process) {
        process->owes_answer = false;
    } else if (same_string(event, "cupti")) {
        manifest->cupti_dumps++;
    } else if (same_string(event, "warning")) {
        intern_string(&manifest->warnings, text_of(entry, "message"));
    }
}

void manifest_follow(struct manifest *manifest)
{
    for (cJSON *entry; (entry = next_entry(manifest->file)); cJSON_Delete(entry))
        take_entry(manifest, entry);
    if (host_uptime_ms() - manifest->touched_ms >= TOUCH_PERIOD_MS) {
        futimens(fileno(manifest->file), NULL);
        manifest->touched_ms = host_uptime_ms();
    }
}

void manifest_release(struct manifest *manifest)
{
    if (manifest->file)
        fclose(manifest->file);
    VEC_RELEASE(&manifest->processes);
    intern_release(&manifest->snapshots);
    intern_release(&manifest->warnings);
}
