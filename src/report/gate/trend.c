/* `trend`: the peaks of many runs in order, and the run at which they grew the most. */
#include <string.h>

#include "analysis/findings/ranks.h"
#include "base/text.h"
#include "report/gate/gate.h"
#include "report/labels.h"

/* People see a commit's hash as git abbreviates it. */
enum { SHORT_HASH = 7, SHORTEST_FULL_HASH = 32 };

/* A change that is smaller has no cause worth naming: cuBLAS's workspaces alone vary by 1 MiB. */
#define LEAST_EXPLAINED_BYTES (2 * MIB)

struct point {
    const struct subject *subject;
    struct peak peaks[METRIC_COUNT];
    const struct point *before; /* the last earlier run that has the metric */
    int64_t delta_bytes;
    const char *cause; /* what changed most in the same direction: a category or a ledger's item */
    const char *cause_words;
    int64_t cause_bytes;
    bool died;
};

struct trend {
    enum metric metric;
    VEC(struct point) points;
    const struct point *jump; /* the largest growth; NULL if there was none */
    struct intern keys;       /* of all tags, in order of arrival */
    struct result *result;
};

static int64_t change(const struct point *point, enum metric metric)
{
    return known_difference(point->peaks[metric].bytes, point->before->peaks[metric].bytes);
}

/* The categories at the peak of the allocator that has the highest; NULL if no history has it. */
static const int64_t *categories_of(const struct point *point)
{
    const struct allocator *allocator = point->peaks[METRIC_ALLOCATED].allocator;

    return allocator && allocator->trace && allocator->history != HISTORY_NONE &&
                   !allocator->peak_is_lost
               ? allocator->trace->digest.moments[MOMENT_PEAK].category_bytes
               : NULL;
}

static void offer_cause(struct point *point, const char *cause, const char *words, int64_t bytes)
{
    if (known(bytes) && (bytes > 0) == (point->delta_bytes > 0) &&
        llabs(bytes) > (point->cause ? llabs(point->cause_bytes) : 0)) {
        point->cause = cause;
        point->cause_words = words;
        point->cause_bytes = bytes;
    }
}

static void find_cause(const struct trend *trend, struct point *point)
{
    const int64_t *after = categories_of(point), *before = categories_of(point->before);
    const struct user_rules *rules = point->subject->rules;

    if (!after || !before || llabs(point->delta_bytes) < LEAST_EXPLAINED_BYTES)
        return;
    for (int category = 0; category < category_count(rules); category++)
        offer_cause(point, category_name(rules, category),
                    category_words(category_name(rules, category)),
                    known_difference(after[category], before[category]));
    if (trend->metric >= METRIC_RESERVED)
        offer_cause(
            point, "cached", "PyTorch's cache",
            known_difference(change(point, METRIC_RESERVED), change(point, METRIC_ALLOCATED)));
    if (trend->metric > METRIC_RESERVED)
        offer_cause(point, "outside_allocator", "memory outside PyTorch",
                    known_difference(point->delta_bytes, change(point, METRIC_RESERVED)));
}

static void measure(struct trend *trend, const struct request *request)
{
    const struct point *before = NULL;

    VEC_RESERVE(&trend->points, request->subject_count); /* so that none moves */
    for (size_t i = 0; i < request->subject_count; i++) {
        const struct subject *subject = request->subjects[i];
        const struct allocator *first =
            ranks_choose(&subject->alignment, NO_VALUE, NO_VALUE, false);
        struct point *point = VEC_PUSH(
            &trend->points, (struct point){subject, .before = before, .delta_bytes = NO_VALUE,
                                           .cause_bytes = NO_VALUE,
                                           .died = gate_ending(&subject->run).failed ||
                                                   failures_last(first).oom.fatal});

        for (int metric = 0; metric < METRIC_COUNT; metric++) {
            struct peak *peak = &point->peaks[metric];
            *peak = gate_peak(subject, &request->selection, metric);
            if (peak->doubtful && metric <= METRIC_RESERVED &&
                !known(counter_of(peak->doubtful->peak, metric)))
                peak->bytes = NO_VALUE; /* one state of the allocator is no peak */
        }
        if (!known(point->peaks[trend->metric].bytes))
            continue;
        if (before) {
            point->delta_bytes = change(point, trend->metric);
            find_cause(trend, point);
        }
        if (point->delta_bytes > (trend->jump ? trend->jump->delta_bytes : 0))
            trend->jump = point;
        before = point;
    }
}

static const char *short_value(const char *value, struct result *result)
{
    bool is_hash =
        value && strlen(value) >= SHORTEST_FULL_HASH && !value[strspn(value, "0123456789abcdef")];

    return is_hash ? result_printf(result, "%.*s", SHORT_HASH, value) : value;
}

/* The run's name, and its first tag if the name does not say that already. */
static const char *name_of(const struct point *point, struct result *result)
{
    const struct run *run = &point->subject->run;
    const struct tag *tag = run->tags.count ? run->tags.items : NULL;
    const char *value = tag ? short_value(tag->value, result) : NULL;

    if (!tag || strstr(run->name, value))
        return short_value(run->name, result);
    return result_printf(result, "%s (%s %s)", short_value(run->name, result), tag->key, value);
}

/* People need no column that is the same in every row, or that repeats the names. */
static bool is_telling(const struct trend *trend, const char *key)
{
    const char *first = run_tag(&trend->points.items[0].subject->run, key);
    bool varies = false, adds = false;

    VEC_EACH (const struct point, point, &trend->points) {
        const char *value = run_tag(&point->subject->run, key);
        varies |= !same_string(value, first);
        adds |= value && !same_string(value, point->subject->run.name);
    }
    return varies && adds;
}

static struct table *add_table(const struct trend *trend)
{
    static const struct column names[] = {
        {"run", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"label", "run", COLUMN_TEXT, FOR_PEOPLE},
    };
    static const struct column changes[] = {
        {"delta_bytes", "change", COLUMN_DELTA, 0},
        {"largest_jump", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
        {"cause", NULL, COLUMN_TEXT, FOR_SCRIPTS},
        {"cause_bytes", NULL, COLUMN_DELTA, FOR_SCRIPTS},
        {"died", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
        {"peak_is_known", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
        {"remark", "mostly in", COLUMN_TEXT, FOR_PEOPLE},
    };
    struct result *result = trend->result;
    struct table *table = result_add_table(result, "trend", "Peaks", names, COUNT_OF(names));

    for (size_t i = 0; i < trend->keys.entries.count; i++) {
        const char *key = trend->keys.entries.items[i].bytes;
        table_add_column(table, (struct column){key, NULL, COLUMN_TEXT, FOR_SCRIPTS});
        table_add_column(table,
                         (struct column){result_printf(result, "%s, short", key), key, COLUMN_TEXT,
                                         FOR_PEOPLE | (is_telling(trend, key) ? 0 : FOR_SCRIPTS)});
    }
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        bool is_usual = metric == METRIC_ALLOCATED || metric == METRIC_RESERVED;
        table_add_column(
            table, (struct column){result_printf(result, "peak_%s_bytes", metrics[metric].name),
                                   metrics[metric].title, COLUMN_BYTES,
                                   metric == trend->metric ? HAS_BAR
                                   : is_usual              ? HIDE_IF_EMPTY
                                                           : FOR_SCRIPTS});
    }
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        table_add_column(table, changes[i]);
    return table;
}

static const char *remark_on(const struct trend *trend, const struct point *point)
{
    struct text text = {0};

    if (point->cause)
        text_puts(&text, point->cause_words);
    if (point == trend->jump)
        text_printf(&text, "%s<- largest jump", point->cause ? " " : "");
    if (point->died || point->peaks[trend->metric].doubtful)
        text_printf(&text, "%s(%s)", text.length ? " " : "",
                    point->died                                ? "died"
                    : known(point->peaks[trend->metric].bytes) ? "at least"
                                                               : "no peak");
    return result_take(trend->result, &text);
}

static void put_row(const struct trend *trend, const struct point *point, struct table *table)
{
    const struct run *run = &point->subject->run;

    table_put(table, run->name, short_value(run->name, trend->result));
    for (size_t i = 0; i < trend->keys.entries.count; i++) {
        const char *value = run_tag(run, trend->keys.entries.items[i].bytes);
        table_put(table, value, short_value(value, trend->result));
    }
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        table_put(table, point->peaks[metric].bytes);
    table_put(table, point->delta_bytes, point == trend->jump, point->cause, point->cause_bytes,
              point->died, point->peaks[trend->metric].is_known, remark_on(trend, point));
}

/* Text has no room for them beside the peaks, and names the one that grew most. */
static void add_categories(const struct trend *trend, const struct user_rules *rules)
{
    struct result *result = trend->result;
    struct table *table =
        result_add_table(result, "trend_categories", "Categories at each run's peak",
                         (struct column[]){{"run", NULL, COLUMN_TEXT, FOR_SCRIPTS},
                                           {"label", "run", COLUMN_TEXT, FOR_PEOPLE}},
                         2);

    table->layout = LAYOUT_NONE;
    for (int category = 0; category < category_count(rules); category++) {
        const char *name = category_name(rules, category);
        table_add_column(table, (struct column){result_printf(result, "%s_bytes", name),
                                                category_words(name), COLUMN_BYTES,
                                                IS_PART | HIDE_IF_EMPTY});
    }
    VEC_EACH (const struct point, point, &trend->points) {
        const int64_t *bytes = categories_of(point);
        if (!bytes)
            continue;
        table_put(table, point->subject->run.name, name_of(point, result));
        for (int category = 0; category < category_count(rules); category++)
            table_put(table, bytes[category]);
    }
}

static int add_headline(const struct trend *trend, struct error *err)
{
    const struct metric_info *metric = &metrics[trend->metric];
    const struct point *first = NULL, *last = NULL, *jump = trend->jump;
    struct result *result = trend->result;
    size_t count = 0;

    VEC_EACH (const struct point, point, &trend->points)
        if (known(point->peaks[trend->metric].bytes)) {
            first = count++ ? first : point;
            last = point;
        }
    if (!first)
        return error_set(
            err, "no run has a peak of %s, which takes %s; name another figure with --metric",
            metric->words, metric->source);
    int64_t from = first->peaks[trend->metric].bytes, to = last->peaks[trend->metric].bytes;

    if (count == 1)
        result_add_headline(result, "Peak %s is %s in %s; a trend takes more runs.", metric->words,
                            SIZE_TEXT(to), name_of(first, result));
    else if (!jump && from == to)
        result_add_headline(result, "Peak %s is %s in each of %zu runs.", metric->words,
                            SIZE_TEXT(to), count);
    else
        result_add_headline(result, "Peak %s went from %s to %s over %zu runs%s.", metric->words,
                            SIZE_TEXT(from), SIZE_TEXT(to), count, jump ? "" : ", and never grew");
    if (jump)
        result_add_headline(
            result, "The largest jump is %s, from %s to %s%s.", SIZE_TEXT(jump->delta_bytes),
            name_of(jump->before, result), name_of(jump, result),
            jump->cause ? result_printf(result, ", above all in %s (+%s)", jump->cause_words,
                                        SIZE_TEXT(jump->cause_bytes))
                        : "");
    return 0;
}

int report_trend(const struct request *request, struct result *result, struct error *err)
{
    struct trend trend = {.metric = request_metric(request), .result = result};

    request_tag_keys(request, &trend.keys);
    measure(&trend, request);
    struct table *table = add_table(&trend);
    VEC_EACH (const struct point, point, &trend.points)
        put_row(&trend, point, table);
    VEC_EACH (const struct point, point, &trend.points) {
        const struct peak *peak = &point->peaks[trend.metric];
        if (peak->doubtful && known(peak->bytes) && !table->notes.count)
            table_add_note(table, "\"At least\": the recording may have missed its run's peak.");
    }
    if (trend.jump)
        table_add_hint(table, "`diff` of the two runs names the source lines behind a jump.");
    add_categories(&trend, request->rules);
    int rc = add_headline(&trend, err);
    VEC_RELEASE(&trend.points);
    intern_release(&trend.keys);
    return rc;
}
