/* One sentence: what changed, by how much, and mostly why. */
#include <ctype.h>

#include "base/text.h"
#include "report/diff/comparison.h"

/* Allocated memory leads, unless an outer metric moved by this share and this many times as far. */
enum { NOTABLE_PERCENT = 5, NOTABLE_FACTOR = 4 };

static enum metric most_telling(const struct comparison *comparison)
{
    static const enum metric order[] = {METRIC_ALLOCATED,    METRIC_RESERVED, METRIC_GPU_USED,
                                        METRIC_PROCESS_USED, METRIC_CUDA,     METRIC_REQUESTED};
    enum metric chosen = METRIC_COUNT;

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        int64_t delta = comparison_delta(comparison, order[i]);

        if (!known(delta))
            continue;
        if (chosen == METRIC_COUNT ||
            (llabs(delta) > NOTABLE_FACTOR * llabs(comparison_delta(comparison, chosen)) &&
             llabs(delta) * 100 > NOTABLE_PERCENT * comparison->before.bytes[order[i]]))
            chosen = order[i];
    }
    return chosen;
}

/* For a "%s%s". */
#define SIGNED_SIZE(bytes) (bytes) > 0 ? "+" : "", SIZE_TEXT(bytes)

static int64_t figure(const struct table *table, size_t row, const char *column)
{
    return table_cell(table, row, (size_t)table_column_named(table, column)).integer;
}

/* The first row from `row` on that moved the way the whole did, by a fifth of it or more. */
static size_t next_cause(const struct table *table, size_t row, int64_t whole)
{
    for (; row < table_row_count(table); row++) {
        int64_t delta = figure(table, row, "delta_bytes");

        if (known(figure(table, row, "before_bytes")) && known(figure(table, row, "after_bytes")) &&
            (delta > 0) == (whole > 0) && llabs(delta) * 5 >= llabs(whole) &&
            !same_string(table_cell(table, row, 0).text, category_name(NULL, CATEGORY_UNKNOWN)))
            break;
    }
    return row;
}

/* Names one row, or two if the first is less than two thirds of the change. NULL if none stands
 * out; else the first's name. */
static const char *blame_rows(const struct table *table, int64_t whole, struct text *sentence)
{
    size_t rows = table_row_count(table), first = next_cause(table, 0, whole);

    if (first == rows || !whole)
        return NULL;
    int64_t delta = figure(table, first, "delta_bytes");
    size_t second =
        llabs(delta) * 3 < llabs(whole) * 2 ? next_cause(table, first + 1, whole) : rows;
    int64_t named = delta + (second < rows ? figure(table, second, "delta_bytes") : 0);

    text_printf(sentence, ", %s %s (%s%s)",
                llabs(named) * 2 > llabs(whole) ? "mostly in" : "led by",
                category_words(table_cell(table, first, 0).text), SIGNED_SIZE(delta));
    if (second < rows)
        text_printf(sentence, " and %s (%s%s)", category_words(table_cell(table, second, 0).text),
                    SIGNED_SIZE(named - delta));
    return table_cell(table, first, 0).text;
}

/* The line where the category, or with -1 any, moved furthest the way the whole did. */
static void blame_line(const struct comparison *comparison, int category, int64_t whole,
                       struct text *sentence)
{
    const struct line_change *worst = NULL;
    int64_t most = 0, sign = whole > 0 ? 1 : -1;

    VEC_EACH (const struct line_change, change, &comparison->lines) {
        int64_t net = sign * (change->after_bytes - change->before_bytes);
        int64_t delta = category < 0 ? net : sign * change->category_deltas[category];

        if (change->place->file && net > 0 && delta > most) {
            worst = change;
            most = delta;
        }
    }
    if (worst && most * 10 >= llabs(whole))
        text_printf(sentence, ", above all at %s", worst->place->label);
}

/* Whether the inner metric accounts for less than half of the outer one's change. */
static bool lies_between(const struct comparison *comparison, enum metric inner, enum metric outer)
{
    int64_t part = comparison_delta(comparison, inner), whole = comparison_delta(comparison, outer);

    return known(part) && known(whole) && whole && (whole > 0 ? part : -part) * 2 < llabs(whole);
}

static void explain_gpus(const struct result *result, struct text *sentence)
{
    const struct table *gpus = result_table(result, "gpu_changes");
    int64_t whole = 0;

    for (size_t row = 0; row < table_row_count(gpus); row++)
        whole = known_sum(whole, figure(gpus, row, "delta_bytes"));
    if (known(whole) && table_row_count(gpus) > 1)
        text_printf(sentence, ", on the fullest GPU; all %zu together changed by %s%s",
                    table_row_count(gpus), SIGNED_SIZE(whole));
    if (known(whole))
        blame_rows(result_table(result, "program_changes"), whole, sentence);
}

static void explain(const struct comparison *comparison, enum metric metric,
                    const struct result *result, struct text *sentence)
{
    static const struct {
        enum metric inner;
        const char *where;
    } layers[] = {
        {METRIC_PROCESS_USED, "in other processes"},
        {METRIC_RESERVED, "outside PyTorch's allocator"},
        {METRIC_ALLOCATED, "in the allocator's cache and not in tensors"},
        {METRIC_REQUESTED, "in the allocator's rounding"},
    };

    if (!comparison->before.allocator || !comparison->after.allocator) {
        if (metric == METRIC_GPU_USED)
            explain_gpus(result, sentence);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (layers[i].inner < metric && lies_between(comparison, layers[i].inner, metric) &&
            !(metric == METRIC_CUDA && layers[i].inner == METRIC_PROCESS_USED)) {
            text_printf(sentence, ", mostly %s", layers[i].where);
            return;
        }
    int64_t whole = comparison_delta(comparison, METRIC_REQUESTED);

    if (!known(whole) || !whole)
        return;
    const char *category = blame_rows(result_table(result, "categories"), whole, sentence);

    comparison_blame_module(comparison, whole, sentence);
    blame_line(comparison, category_named(comparison->rules, category ? category : ""), whole,
               sentence);
}

void comparison_add_headline(const struct comparison *comparison, enum metric metric,
                             struct result *result)
{
    const struct side *before = &comparison->before, *after = &comparison->after;
    struct text sentence = {0};

    if (metric == METRIC_COUNT || !known(comparison_delta(comparison, metric)))
        metric = most_telling(comparison);
    if (metric == METRIC_COUNT) {
        result_add_headline(result,
                            "The recordings of %s and %s have no figure in common: record "
                            "both in the same way.",
                            before->label, after->label);
        return;
    }
    int64_t delta = comparison_delta(comparison, metric), base = before->bytes[metric];

    text_printf(&sentence, "%s%s ", comparison->of_peaks ? "peak " : "", metrics[metric].words);
    sentence.bytes[0] = (char)toupper((unsigned char)sentence.bytes[0]);
    if (!delta) {
        text_printf(&sentence, "is the same in %s and %s: %s", before->label, after->label,
                    SIZE_TEXT(base));
    } else {
        text_printf(&sentence, "%s by %s", delta > 0 ? "grew" : "fell", SIZE_TEXT(llabs(delta)));
        if (base && llabs(delta) >= base / 1000) /* else it would read 0.0% */
            text_printf(&sentence, " (%+.1f%%)", 100.0 * (double)delta / (double)base);
        text_printf(&sentence, " from %s to %s", before->label, after->label);
        explain(comparison, metric, result, &sentence);
    }
    result_add_headline(result, "%s.", result_take(result, &sentence));
}
