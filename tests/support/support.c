#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"

static struct arena arena;
static VEC(cJSON *) documents;
static VEC(struct recording *) recordings;
static char *start_folder, *scratch_folder;

const char *formatted(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *text = arena_vprintf(&arena, format, arguments);
    va_end(arguments);
    return text;
}

static const char *setting(const char *variable, const char *beside_start)
{
    const char *value = getenv(variable);

    if (!start_folder)
        start_folder = memory_check(realpath(".", NULL));
    return value ? value : formatted("%s/%s", start_folder, beside_start);
}

const char *source_path(const char *relative)
{
    return formatted("%s/%s", setting("GPUMEM_TEST_SOURCE", ".."), relative);
}

const char *fixture(const char *relative)
{
    return source_path(formatted("fixtures/%s", relative));
}

const char *program_path(void)
{
    return setting("GPUMEM_TEST_PROGRAM", "gpumem-analyze");
}

int scratch_setup(void **state)
{
    const char *temporary = getenv("TMPDIR");

    (void)state;
    program_path(); /* notes the start folder */
    scratch_folder = xstrdup(formatted("%s/gpumem-test-XXXXXX", temporary ? temporary : "/tmp"));
    unsetenv("GPUMEM_DB");
    unsetenv("COLUMNS");
    setenv("LC_ALL", "C.UTF-8", 1);
    return mkdtemp(scratch_folder) ? chdir(scratch_folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int scratch_teardown(void **state)
{
    (void)state;
    VEC_EACH (cJSON *, document, &documents)
        cJSON_Delete(*document);
    VEC_EACH (struct recording *, recording, &recordings)
        recording_release(*recording);
    VEC_RELEASE(&documents);
    VEC_RELEASE(&recordings);
    arena_release(&arena);
    int rc = chdir(start_folder) | nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(scratch_folder);
    return rc;
}

void write_bytes(const char *path, const void *bytes, size_t length)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(arena_strndup(&arena, path, (size_t)(slash - path)), 0777);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

void write_file(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

char *read_file(const char *path, size_t *length)
{
    struct stream stream;
    struct text text = {0};
    struct error err;

    if (stream_open(&stream, path, NULL, &err) < 0)
        fail_msg("%s: %s", path, err.message);
    for (size_t more; (more = stream_fill(&stream, 1)); stream.cursor += more)
        text_append(&text, (const char *)stream.cursor, more);
    assert_int_equal(stream_check(&stream, &err), 0);
    stream_close(&stream);
    if (length)
        *length = text.length;
    char *bytes = arena_strndup(&arena, text.bytes, text.length);
    text_release(&text);
    return bytes;
}

void copy_file(const char *from, const char *to)
{
    size_t length;
    const char *bytes = read_file(from, &length);

    write_bytes(to, bytes, length);
}

static const char *captured(FILE *file)
{
    size_t length = (size_t)lseek(fileno(file), 0, SEEK_END);
    char *text = arena_alloc(&arena, length + 1);

    assert_int_equal(pread(fileno(file), text, length, 0), length);
    fclose(file);
    return text;
}

struct outcome run_program(const char *input, const char *const *words)
{
    FILE *out = memory_check(tmpfile()), *err = memory_check(tmpfile());
    int status;
    pid_t child = fork();

    if (child == 0) {
        dup2(open(input ? input : "/dev/null", O_RDONLY), STDIN_FILENO);
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(err), STDERR_FILENO);
        execvp(words[0], (char *const *)words);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return (struct outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                            captured(out), captured(err)};
}

const char *succeeded(struct outcome outcome)
{
    if (outcome.status)
        fail_msg("exit %d: %s", outcome.status, outcome.err);
    return outcome.out;
}

const cJSON *parse_json(const char *text)
{
    cJSON *document = cJSON_ParseWithOpts(text, NULL, true);

    if (!document)
        fail_msg("not JSON: %.300s", text);
    VEC_PUSH(&documents, document);
    return document;
}

static const cJSON *member(const cJSON *object, const char *name)
{
    const cJSON *found = cJSON_GetObjectItemCaseSensitive(object, name);

    if (!found)
        fail_msg("no '%s'", name);
    return found;
}

int row_count(const cJSON *result, const char *table)
{
    return cJSON_GetArraySize(member(result, table));
}

const cJSON *row_at(const cJSON *result, const char *table, int index)
{
    if (index < 0 || index >= row_count(result, table))
        fail_msg("'%s' has no row %d", table, index);
    return cJSON_GetArrayItem(member(result, table), index);
}

const cJSON *row_where(const cJSON *result, const char *table, const char *column, const char *text)
{
    const cJSON *rows = member(result, table), *row;

    cJSON_ArrayForEach (row, rows)
        if (same_string(cell_text(row, column), text))
            return row;
    fail_msg("'%s' has no row whose %s is '%s'", table, column, text);
    return NULL;
}

int64_t cell_integer(const cJSON *row, const char *column)
{
    const cJSON *cell = member(row, column);

    if (cJSON_IsNull(cell))
        return NO_VALUE;
    assert_true(cJSON_IsNumber(cell) || cJSON_IsBool(cell));
    return cJSON_IsBool(cell) ? cJSON_IsTrue(cell) : (int64_t)cJSON_GetNumberValue(cell);
}

const char *cell_text(const cJSON *row, const char *column)
{
    const cJSON *cell = member(row, column);

    assert_true(cJSON_IsString(cell) || cJSON_IsNull(cell));
    return cJSON_GetStringValue(cell);
}

struct recording *import_bytes(const void *bytes, size_t length,
                               const struct import_options *options, struct error *err)
{
    static const struct import_options defaults;
    struct recording *recording = arena_alloc(&arena, sizeof *recording);
    struct stream stream;

    VEC_PUSH(&recordings, recording);
    source_init(&recording->source, "input");
    stream_open_memory(&stream, bytes, length);
    int rc = import_stream(&stream, options ? options : &defaults, recording, err);
    stream_close(&stream);
    return rc < 0 ? NULL : recording;
}

struct recording *import_file(const char *path)
{
    size_t length;
    struct error err;
    const char *bytes = read_file(path, &length);
    struct recording *recording = import_bytes(bytes, length, NULL, &err);

    if (!recording)
        fail_msg("%s: %s", path, err.message);
    return recording;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    *seed += 0x9e3779b97f4a7c15U;
    return hash_mix(*seed, *seed >> 29) % bound;
}

void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' is not in: %.2000s", part, text ? text : "(null)");
}

void assert_near(int64_t value, int64_t wanted, int64_t slack)
{
    if (value < wanted - slack || value > wanted + slack)
        fail_msg("%" PRId64 ", not %" PRId64 " +- %" PRId64, value, wanted, slack);
}
