/* The command line, typed. Every value is parsed here before any run is opened, so misuse exits 2
 * whatever the data.
 *
 * An option is a row of option_table, which names its parser and the field that it fills. A command
 * lists the names of its options. The field of an option that was not given stays zero. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "pipeline/pipeline.h"
#include "record/record.h"
#include "report/reports.h"

/* Borrows its strings from argv. It must not move. */
struct options {
    struct request request;
    struct ingest_options ingest;
    struct record_options record;
    const char *name, *db, *format, *output, *table;
    const struct unit *unit;
    const char *caption, *label;
    bool no_notes;
    char **row_names; /* followed by a NULL */
    bool help;
    VEC(const char *) operands; /* followed by a NULL */

    VEC(const char *) files_read; /* by options such as --rules */
    struct user_rules rules;
    struct published published;
    struct arena arena; /* holds the items of every list */
};

/* One value on its way into its field. */
struct typing {
    const struct option *option;
    const char *text;
    void *field;
    const struct command *command;
    struct options *options;
    struct error *err;
};

typedef int option_parser(const struct typing *typing);

struct option {
    const char *name;
    const char *value; /* what --help calls it; NULL for a flag */
    option_parser *parse;
    size_t field; /* its offset in struct options */
    const char *help;
    int64_t least, most;  /* for parse_count and parse_size; a `most` of 0 sets no bound */
    const char *fallback; /* parsed if the option is not given */
    const char *only_for; /* a command, for which this row hides a later one of the same name */
    char letter;
    bool may_be_empty;
};

/* In the order in which they are parsed. Ends with a NULL name. */
extern const struct option option_table[];

/* The option that `command` means by that name; NULL if it has none. */
const struct option *option_named(const struct command *command, const char *name);
/* The position of the word that names the command; `count` if there is none. */
int options_find_command(int count, char *const *words);
/* `words` lacks the command. With --help nothing else is typed. The caller releases `out` also on
 * failure. */
int options_parse(const struct command *command, int count, char *const *words, struct options *out,
                  struct error *err);
void options_release(struct options *options);

/* values.c, each with the type of its field. */
option_parser parse_flag;                      /* bool */
option_parser parse_text, parse_run_name;      /* const char * */
option_parser parse_label;                     /* const char * */
option_parser parse_row_names, parse_tag_keys; /* char ** */
option_parser parse_choice;                    /* const char *, one of `value`'s a|b|c */
option_parser parse_count, parse_size;         /* int64_t */
option_parser parse_interval, parse_signal;    /* int64_t */
option_parser parse_rows;                      /* size_t */
option_parser parse_unit;                      /* const struct unit * */
option_parser parse_override;                  /* const char *, as the store keeps it */
option_parser parse_ordinal, parse_moment;     /* in both selections of the request */
option_parser parse_tag;                       /* tag_list */
option_parser parse_sizes;                     /* size_list */
option_parser parse_by, parse_columns, parse_conf, parse_recipe; /* their fields of the request */
option_parser parse_kinds, parse_metric, parse_threshold, parse_rules, parse_against;

#endif
