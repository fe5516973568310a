/* Every option of every command, and the parsing of a command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

/* In the order of --help. */
enum option_id {
    OPTION_NAME,
    OPTION_REPLACE,
    OPTION_FOLDER,
    OPTION_STEPS,
    OPTION_CONTEXT,
    OPTION_STACKS,
    OPTION_MAX_ENTRIES,
    OPTION_DUMP_SIGNAL,
    OPTION_INTERVAL,
    OPTION_COLUMNS,
    OPTION_AGAINST,
    OPTION_BY,
    OPTION_ROWS,
    OPTION_POINTS,
    OPTION_FAIL_ABOVE,
    OPTION_METRIC,
    OPTION_CONF,
    OPTION_SIZES,
    OPTION_PREDICT,
    OPTION_LIMIT,
    OPTION_GPU_MEMORY,
    OPTION_AT,
    OPTION_RANK,
    OPTION_DEVICE,
    OPTION_PER_RANK,
    OPTION_RULES,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_TABLE,
    OPTION_UNITS,
    OPTION_SMI_COLUMNS,
    OPTION_SKIP_DAMAGED,
    OPTION_JOBS,
    OPTION_UTC_OFFSET,
    OPTION_CLOCK_SHIFT,
    OPTION_GPU_MAP,
    OPTION_PID_MAP,
    OPTION_DB,
    OPTION_HELP,
    OPTION_COUNT
};

typedef uint64_t option_set;
#define HAS(name) ((option_set)1 << OPTION_##name)

struct option_info {
    const char *name;
    char letter;       /* 0 for none */
    const char *value; /* what --help calls it; NULL for a flag */
    const char *help;
};

extern const struct option_info option_table[OPTION_COUNT];

/* Borrows its strings from argv. */
struct arguments {
    const char *program;
    const char *values[OPTION_COUNT]; /* the last given; "" for a flag; else NULL */
    VEC(const char *) confs;          /* every --conf */
    VEC(const char *) operands;       /* followed by a NULL */
};

/* The position of the word that names the command; `count` if there is none. */
int arguments_find_command(int count, char *const *words);
/* `words` lacks the command. With `ends_at_operand`, all from the first operand on are operands. */
int arguments_parse(int count, char *const *words, option_set allowed, bool ends_at_operand,
                    struct arguments *out, struct error *err);
void arguments_release(struct arguments *arguments);

#endif
