/* Not getopt_long, which takes abbreviations: a script that used one would break with the next new
 * option. */
#include "cli/options.h"

#include <string.h>

#include "base/text.h"

const struct option_info option_table[OPTION_COUNT] = {
    [OPTION_NAME] = {"name", 0, "NAME", "make one run of all the paths, with this name"},
    [OPTION_REPLACE] = {"replace", 0, NULL, "overwrite a stored run of the same name"},
    [OPTION_FOLDER] = {"output", 'o', "DIR", "the folder to record into"},
    [OPTION_STEPS] = {"steps", 0, "N",
                      "end the recording after N optimizer steps; the job runs on"},
    [OPTION_CONTEXT] = {"context", 0, "none|state|alloc|all",
                        "which events get a stack (default: alloc)"},
    [OPTION_STACKS] = {"stacks", 0, "python|all", "all adds C++ frames (default: python)"},
    [OPTION_MAX_ENTRIES] = {"max-entries", 0, "N", "keep the last N events of each device"},
    [OPTION_DUMP_SIGNAL] = {"dump-signal", 0, "SIGNAL",
                            "also dump a snapshot at this signal, such as USR1"},
    [OPTION_INTERVAL] =
        {"interval", 0, "MS",
         "milliseconds between nvidia-smi's readings (default: 100, and 1000 after five minutes)"},
    [OPTION_COLUMNS] = {"columns", 0, "NAME,...",
                        "the categories to show, and peaks such as peak_reserved"},
    [OPTION_AGAINST] = {"against", 0, "FILE",
                        "a CSV of published figures, to set beside the measured ones"},
    [OPTION_BY] = {"by", 0, "DIM,...",
                   "nest by category|line|function|file|stack|phase|size|stream|pool|step|rule "
                   "(default: category,line)"},
    [OPTION_ROWS] = {"rows", 0, "N", "rows to show before the rest is folded, or all"},
    [OPTION_POINTS] = {"points", 0, "N", "thin to about N rows, keeping every peak"},
    [OPTION_FAIL_ABOVE] = {"fail-above", 0, "GROWTH",
                           "exit 3 if memory grew by more, such as 5% or 200MiB"},
    [OPTION_METRIC] =
        {"metric", 0, "METRIC",
         "what --fail-above tests: requested|allocated|reserved|process_used|gpu_used|cuda "
         "(default: allocated)"},
    [OPTION_CONF] =
        {"conf", 0, "SETTINGS",
         "a PYTORCH_CUDA_ALLOC_CONF to try; empty for the default allocator; may be repeated"},
    [OPTION_SIZES] = {"sizes", 0, "N,...", "the batch size of each run"},
    [OPTION_PREDICT] = {"predict", 0, "N,...", "the batch sizes to predict"},
    [OPTION_LIMIT] = {"limit", 0, "SIZE", "the most that the allocator may reserve, such as 11GiB"},
    [OPTION_GPU_MEMORY] = {"gpu-memory", 0, "SIZE",
                           "the card's memory, less the context and foreign memory"},
    [OPTION_AT] = {"at", 0, "MOMENT",
                   "peak|peak:allocated|peak:reserved|peak:gpu_used|end|oom, step:N, event:N or "
                   "time:SECONDS (default: peak)"},
    [OPTION_RANK] = {"rank", 0, "N",
                     "the rank (default: the first to die of an OOM, else the fullest)"},
    [OPTION_DEVICE] = {"device", 0, "N", "the process's CUDA device"},
    [OPTION_PER_RANK] = {"per-rank", 0, NULL, "show every rank and device"},
    [OPTION_RULES] = {"rules", 0, "FILE", "your own rules for categories"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT",
                       "text|csv|json|markdown|latex|xlsx|html|folded|perfetto"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "write to a file, whose ending picks the format"},
    [OPTION_TABLE] = {"table", 0, "NAME", "write only this table of the result"},
    [OPTION_UNITS] = {"units", 0, "UNIT",
                      "B|KiB|MiB|GiB|TiB|kB|MB|GB|TB; JSON and CSV are always in bytes"},
    [OPTION_SMI_COLUMNS] = {"smi-columns", 0, "NAME,...",
                            "the columns of nvidia-smi CSV files that have no header"},
    [OPTION_SKIP_DAMAGED] = {"skip-damaged", 0, NULL, "go on without damaged files, and list them"},
    [OPTION_JOBS] = {"jobs", 'j', "N", "files to read at once (default: the cores, up to 8)"},
    [OPTION_UTC_OFFSET] = {"utc-offset", 0, "[FILE=]ZONE",
                           "the zone of logs in local time, such as +05:30"},
    [OPTION_CLOCK_SHIFT] = {"clock-shift", 0, "[FILE=]SECONDS",
                            "seconds to add to a log's times; none leaves it unjoined"},
    [OPTION_GPU_MAP] = {"gpu-map", 0, "WHO=GPU",
                        "which GPU a device is, such as cuda:0=2 or rank3=GPU-9ab8"},
    [OPTION_PID_MAP] = {"pid-map", 0, "[WHO=]PID",
                        "which of nvidia-smi's processes a snapshot is: rank0=4242"},
    [OPTION_DB] = {"db", 0, "FILE", "the store (default: $GPUMEM_DB, else gpumem.db)"},
    [OPTION_HELP] = {"help", 'h', NULL, "show this"},
};

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* -1 if there is none. `attached` gets a value written in the same word, or NULL. */
static int find_option(const char *word, option_set among, const char **attached)
{
    size_t length = strcspn(word + 2, "=");

    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_info *option = &option_table[id];
        if (!(among >> id & 1))
            continue;
        if (word[1] == option->letter) {
            *attached = word[2] ? word + 2 : NULL;
            return id;
        }
        if (word[1] == '-' && strlen(option->name) == length &&
            !strncmp(word + 2, option->name, length)) {
            *attached = word[2 + length] ? word + 3 + length : NULL;
            return id;
        }
    }
    return -1;
}

int arguments_find_command(int count, char *const *words)
{
    int position = 0;

    for (const char *attached; position < count && is_option(words[position]); position++) {
        int id = find_option(words[position], ~(option_set)0, &attached);
        position += id >= 0 && option_table[id].value && !attached;
    }
    return position < count ? position : count;
}

/* Returns the number of words taken, or -1. */
static int take_option(const char *word, const char *next, option_set allowed,
                       struct arguments *out, struct error *err)
{
    const char *attached;
    int id = find_option(word, allowed, &attached);

    if (id < 0)
        return error_misuse(err, "there is no option '%.*s' here", (int)strcspn(word, "="), word);
    const struct option_info *option = &option_table[id];
    if (!option->value && attached)
        return error_misuse(err, "--%s takes no value", option->name);
    const char *value = !option->value ? "" : attached ? attached : next;
    bool is_missing =
        !value || (!attached && starts_with(value, "--")) || (!*value && id != OPTION_CONF);
    if (option->value && is_missing)
        return error_misuse(err, "--%s needs a value: --%s=%s", option->name, option->name,
                            option->value);
    out->values[id] = value;
    if (id == OPTION_CONF)
        VEC_PUSH(&out->confs, value);
    return option->value && !attached ? 2 : 1;
}

int arguments_parse(int count, char *const *words, option_set allowed, bool ends_at_operand,
                    struct arguments *out, struct error *err)
{
    bool only_operands = false;

    for (int i = 0, taken; i < count; i += taken) {
        taken = 1;
        if (only_operands || !is_option(words[i])) {
            VEC_PUSH(&out->operands, words[i]);
            only_operands |= ends_at_operand;
        } else if (strcmp(words[i], "--") == 0) {
            only_operands = true;
        } else if ((taken = take_option(words[i], i + 1 < count ? words[i + 1] : NULL, allowed, out,
                                        err)) < 0) {
            return -1;
        }
    }
    VEC_PUSH(&out->operands, NULL);
    out->operands.count--;
    return 0;
}

void arguments_release(struct arguments *arguments)
{
    VEC_RELEASE(&arguments->confs);
    VEC_RELEASE(&arguments->operands);
}
