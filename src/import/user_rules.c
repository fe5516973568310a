/* A --rules file: one "CATEGORY = PATTERN" to a line, and comments after '#'. It may also be a
 * two-column sheet, so a colon, comma, semicolon or tab does for '=', and fields may be quoted. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "import/user_files.h"

#define SEPARATORS "=:,;|\t"
#define PADDING " \"'" SEPARATORS
#define EXAMPLE "as in 'teacher = train.py:build_teacher'"

enum { MAX_RULES = 1000, MAX_NAME_BYTES = 40, MAX_PATTERN_BYTES = 1000 };

static char *trimmed(char *text)
{
    char *end;

    text += strspn(text, PADDING);
    for (end = text + strlen(text); end > text && strchr(PADDING, end[-1]);)
        *--end = '\0';
    return text;
}

/* Cuts the comment off, and turns no-break spaces into plain ones and backslashes into slashes. */
static void tidy_line(char *text)
{
    for (char *at = text; *at; at++) {
        if (*at == '#' && (at == text || strchr(PADDING, at[-1]))) {
            *at = '\0';
            return;
        }
        if (starts_with(at, "\xc2\xa0"))
            at[0] = at[1] = ' ';
        else if (*at == '\\')
            *at = '/';
    }
}

/* "Optimizer state" becomes "optimizer_state". False if that makes no column's name. */
static bool normalise_name(char *name)
{
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(" -_", *at))
            return false;
    }
    for (char *at = name; *at; at++)
        *at = (char)(strchr(" -", *at) ? '_' : tolower((unsigned char)*at));
    return isalpha((unsigned char)name[0]) && strlen(name) <= MAX_NAME_BYTES;
}

/* Whether one letter added, dropped or changed, or two swapped, makes them equal. */
static bool is_one_slip_from(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return (*a && same_string(a + 1, b)) || (*b && same_string(a, b + 1)) ||
           (*a && *b && same_string(a + 1, b + 1)) ||
           (*a && *b && a[0] == b[1] && a[1] == b[0] && same_string(a + 2, b + 2));
}

static int find_category(struct user_rules *rules, const char *name, int *out, struct error *err)
{
    if ((*out = category_named(rules, name)) >= 0)
        return 0;
    for (int category = 0; category < BUILTIN_CATEGORIES; category++)
        if (is_one_slip_from(name, category_name(NULL, category)))
            return error_set(err, "'%s' looks like a slip for '%s'; write that, or another name",
                             name, category_name(NULL, category));
    if (same_string(name, "other") || same_string(name, "total") || same_string(name, "run") ||
        starts_with(name, "peak_"))
        return error_set(err, "'%s' names a column of `table`; choose another name", name);
    if (category_count(rules) == MAX_CATEGORIES)
        return error_set(err, "more than %d new categories; merge some",
                         MAX_CATEGORIES - BUILTIN_CATEGORIES);
    *out = category_count(rules);
    VEC_PUSH(&rules->new_categories, arena_strdup(&rules->arena, name));
    return 0;
}

/* A sheet may have the pattern first, if its header says so. A pattern may hold a colon itself. */
static char *find_separator(char *text, bool pattern_is_first)
{
    char *last = NULL;

    for (char *at = strpbrk(text, SEPARATORS); at; at = strpbrk(at + 1, SEPARATORS)) {
        if (!pattern_is_first)
            return at;
        last = at;
    }
    return last;
}

static int read_rule(struct user_rules *rules, struct line *line, bool *pattern_is_first,
                     struct error *err)
{
    struct user_rule rule = {.line = line->number};

    if (strlen(line->text) != line->length)
        return error_set(err, "not text; write one rule to a line, " EXAMPLE);
    tidy_line(line->text);
    char *text = trimmed(line->text), *separator = find_separator(text, *pattern_is_first);
    if (!*text || strcasecmp(text, "sep") == 0)
        return 0;
    if (!separator)
        return error_set(err, "'%.60s' is no rule; write CATEGORY = PATTERN, " EXAMPLE, text);
    *separator++ = '\0';
    char *name = trimmed(*pattern_is_first ? separator : text);
    char *pattern = trimmed(*pattern_is_first ? text : separator);
    if (strcasecmp(name, "pattern") == 0 && strcasecmp(pattern, "category") == 0) {
        *pattern_is_first = true;
        return 0;
    }
    if (!normalise_name(name))
        return error_set(err,
                         "'%.60s' is no name for a category; put one of up to %d letters, digits "
                         "and underscores first, " EXAMPLE,
                         name, MAX_NAME_BYTES);
    if (same_string(name, "category") && strncasecmp(pattern, "pattern", strlen("pattern")) == 0)
        return 0;
    if (strpbrk(pattern, "=,;|\t\""))
        return error_set(err, "'%.60s' is more than one pattern; give each a line of its own",
                         pattern);
    if (strlen(pattern) > MAX_PATTERN_BYTES || rules->rules.count == MAX_RULES)
        return error_set(err, "past the limit of %d rules of %d bytes; let a '*' match more",
                         MAX_RULES, MAX_PATTERN_BYTES);
    if (find_category(rules, name, &rule.category, err) < 0)
        return -1;
    rule.pattern = arena_strdup(&rules->arena, pattern);
    VEC_PUSH(&rules->rules, rule);
    return 0;
}

int user_rules_read(struct stream *stream, struct user_rules *out, struct error *err)
{
    struct line line;
    bool pattern_is_first = false;

    stream_decode_text(stream);
    while (stream_line(stream, &line))
        if (read_rule(out, &line, &pattern_is_first, err) < 0)
            return error_prefix(err, "line %" PRId64, line.number);
    if (stream_check(stream, err) < 0)
        return -1;
    return out->rules.count ? 0 : error_set(err, "no rules; write one to a line, " EXAMPLE);
}
