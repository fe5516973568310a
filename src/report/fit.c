/* `fit`: the peak at batch sizes that were not run, and the largest that fits. */
#include <assert.h>
#include <inttypes.h>

#include "analysis/predict/remedy.h"
#include "analysis/predict/scaling.h"
#include "report/memory_limit.h"

enum { DEFAULT_PREDICTIONS = 3, TOLERATED_PERCENT = 3 };

static const struct column prediction_columns[] = {
    {"size", "batch", COLUMN_INTEGER, 0},
    {"sides", "size", COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"peak_allocated_bytes", "allocated", COLUMN_BYTES, 0},
    {"peak_reserved_bytes", "reserved", COLUMN_BYTES, HAS_BAR},
    {"fits", NULL, COLUMN_BOOLEAN, FOR_SCRIPTS},
    {"verdict", NULL, COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"shape", NULL, COLUMN_TEXT, FOR_SCRIPTS},
};

static const struct column limit_columns[] = {
    {"limit_bytes", NULL, COLUMN_BYTES, 0},
    {"largest_size", NULL, COLUMN_INTEGER, 0},
    {"largest_size_expandable", NULL, COLUMN_INTEGER, 0},
    {"evidence", NULL, COLUMN_TEXT, 0},
    {"largest_shape", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

static const struct column model_columns[] = {
    {"fixed_bytes", NULL, COLUMN_BYTES, 0},
    {"per_sample_bytes", NULL, COLUMN_BYTES, 0},
    {"paired_percent", NULL, COLUMN_PERCENT, 0},
    {"method", NULL, COLUMN_TEXT, 0},
};

static const struct column measurement_columns[] = {
    {"size", "batch", COLUMN_INTEGER, 0},
    {"sides", "size", COLUMN_TEXT, FOR_PEOPLE | HIDE_IF_EMPTY},
    {"peak_allocated_bytes", "allocated", COLUMN_BYTES, 0},
    {"peak_reserved_bytes", "reserved", COLUMN_BYTES, 0},
    {"run", NULL, COLUMN_TEXT, 0},
    {"shape", NULL, COLUMN_TEXT, FOR_SCRIPTS},
};

struct sized_run {
    const char *name;
    const struct allocator *allocator;
    struct extent extent;
    int64_t size; /* of the extent */
};

struct fit {
    struct result *result;
    size_list wanted;
    VEC(struct sized_run) runs; /* by size, without those that died */
    int64_t outside_bytes;      /* the most that one of them measured outside the allocator */
    bool may_lack_peak;
    struct memory_limit limit;
    struct scaling scaling;
};

int report_fit_check(const struct request *request, size_t run_count, struct error *err)
{
    const size_list *sizes = &request->sizes;

    if (!sizes->count)
        return error_misuse(err, "fit needs two runs of one job and their batch sizes, as in "
                                 "'fit small/ large/ --sizes=2,4'");
    if (run_count && sizes->count != run_count)
        return error_misuse(err, "--sizes has %zu for %zu runs; give one size for each, in order",
                            sizes->count, run_count);
    for (size_t i = 0; i < sizes->count + request->predict.count; i++) {
        const struct extent *extent =
            i < sizes->count ? &sizes->items[i] : &request->predict.items[i - sizes->count];
        if (extent->count != sizes->items[0].count)
            return error_misuse(err,
                                "%s and %s differ in their number of sides; write all sizes alike",
                                EXTENT_TEXT(sizes->items), EXTENT_TEXT(extent));
        for (size_t j = 0; i < sizes->count && j < i; j++)
            if (extent_size(extent) == extent_size(&sizes->items[j]))
                return error_misuse(err, "--sizes has %" PRId64 " twice; give each run its own",
                                    extent_size(extent));
    }
    return 0;
}

static int compare_runs(const void *left, const void *right)
{
    const struct sized_run *a = left, *b = right;

    return COMPARE(a->size, b->size);
}

static int open_runs(struct fit *fit, const struct request *request, struct error *err)
{
    for (size_t i = 0; i < request->sizes.count; i++) {
        struct sized_run run = {request->subjects[i]->run.name, .extent = request->sizes.items[i],
                                .size = extent_size(&request->sizes.items[i])};
        if (memory_limit_select(request->subjects[i], &request->selection, &run.allocator, err) < 0)
            return -1;
        if (!trace_fatal_oom(run.allocator->trace))
            VEC_PUSH(&fit->runs, run);
        else if (fit->runs.count + request->sizes.count - i > 2)
            result_warn(fit->result, "'%s' is left out: an OOM cut it short", run.name);
        else
            return error_set(err,
                             "an OOM cut '%s' short of its peak; record two batch sizes that fit",
                             run.name);
    }
    assert(fit->runs.count); /* the command takes two runs or more */
    VEC_EACH (const struct sized_run, run, &fit->runs)
        fit->outside_bytes = larger(fit->outside_bytes, run->allocator->outside_allocator_bytes);
    VEC_SORT(&fit->runs, compare_runs);
    return 0;
}

static bool differs(int64_t value, int64_t wanted)
{
    return known(value) && known(wanted) &&
           llabs(value - wanted) * 100 > wanted * TOLERATED_PERCENT;
}

static void warn_of_unlike_runs(struct fit *fit, const struct sized_run *small,
                                const struct sized_run *large)
{
    const struct trace *a = small->allocator->trace, *b = large->allocator->trace;
    int64_t a_weights = a->digest.category_peak_bytes[CATEGORY_PARAMETERS];
    int64_t b_weights = b->digest.category_peak_bytes[CATEGORY_PARAMETERS];
    struct conf small_conf = conf_recorded(a);

    if (fit->scaling.paired_share < SCALING_SAME_JOB_SHARE)
        result_warn(
            fit->result,
            "'%s' and '%s' do not look like one job at sizes %s and %s: only %d%% of their bytes "
            "pair up%s",
            small->name, large->name, EXTENT_TEXT(&small->extent), EXTENT_TEXT(&large->extent),
            (int)(100 * fit->scaling.paired_share),
            fit->scaling.replays ? "" : ", so the figures are a mere line through the two peaks");
    else if (differs(a_weights, b_weights))
        result_warn(fit->result,
                    "'%s' and '%s' do not look like one job: their parameters take "
                    "%s and %s",
                    small->name, large->name, SIZE_TEXT(a_weights), SIZE_TEXT(b_weights));
    if (!conf_same(&small_conf, &fit->scaling.conf))
        result_warn(fit->result, "the runs' allocator settings differ; those of '%s' are used",
                    large->name);
    if (b->digest.ooms.count)
        result_warn(fit->result, "'%s' survived OOMs, so it may have used smaller workspaces",
                    large->name);
    for (const struct sized_run *run = small; run <= large; run++)
        if (peak_may_be_missed(run->allocator, (struct when){WHEN_PEAK, 0})) {
            fit->may_lack_peak = true;
            result_warn(fit->result,
                        "the history of '%s' is partial, so it may lack the job's peak; record "
                        "it from the start",
                        run->name);
        }
    for (const struct sized_run *run = fit->runs.items; run < small; run++) {
        int64_t bytes =
            scaling_predict(&fit->scaling, &run->extent, limits_none).peak_allocated_bytes;
        if (differs(bytes, run->allocator->peak.allocated))
            result_warn(fit->result,
                        "the two largest runs predict %s for '%s', which took %s: it is another "
                        "job, or memory is not linear in this size",
                        SIZE_TEXT(bytes), run->name, SIZE_TEXT(run->allocator->peak.allocated));
    }
}

/* The two largest runs are the nearest to what people ask about; the others serve as a check. */
static int make_model(struct fit *fit, struct error *err)
{
    const struct sized_run *large = VEC_LAST(&fit->runs), *small = large - 1;

    if (remedy_clearly_less(large->allocator->peak.requested, small->allocator->peak.requested))
        return error_set(err,
                         "'%s' at size %s took less memory than '%s' at size %s"
                         "; give --sizes in the order of the runs, which must be of one job",
                         large->name, EXTENT_TEXT(&large->extent), small->name,
                         EXTENT_TEXT(&small->extent));
    scaling_init(&fit->scaling,
                 (struct sized_trace){small->allocator->trace, small->extent, small->size},
                 (struct sized_trace){large->allocator->trace, large->extent, large->size});
    warn_of_unlike_runs(fit, small, large);
    return 0;
}

static bool has_shapes(const struct fit *fit)
{
    return fit->runs.items[0].extent.count > 1;
}

/* NULL for a plain batch size. */
static const char *shape_of(const struct fit *fit, const struct extent *extent)
{
    return has_shapes(fit) ? result_printf(fit->result, "%s", EXTENT_TEXT(extent)) : NULL;
}

/* People see a shape in place of its product. */
static struct table *add_sized_table(const struct fit *fit, const char *name, const char *title,
                                     const struct column *columns, size_t count)
{
    struct table *table = result_add_table(fit->result, name, title, columns, count);

    table->columns.items[0].hints |= has_shapes(fit) ? FOR_SCRIPTS : 0;
    return table;
}

/* Under a limit that it survives, the peak is that of the limited allocator; else it is what the
 * job would take if it could. */
static void add_prediction(struct fit *fit, struct table *table, const struct extent *size)
{
    struct estimate estimate =
        scaling_estimate(&fit->scaling, size, fit->limit.limits, fit->may_lack_peak);
    const struct simulation *limited = &estimate.limited;

    table_put(table, extent_size(size), shape_of(fit, size),
              limited->survived ? limited->peak_allocated_bytes : estimate.allocated_bytes,
              limited->survived ? limited->peak_reserved_bytes : estimate.reserved_bytes,
              estimate_fits(&estimate), verdict_words(&estimate));
    table_put(table, "estimated", shape_of(fit, size));
}

static void describe_limit(struct fit *fit, int64_t largest, int64_t largest_expandable)
{
    int64_t limit_bytes = limits_bytes(fit->limit.limits);
    struct extent plain = scaling_extent(&fit->scaling, larger(largest, 1));
    struct extent paged = scaling_extent(&fit->scaling, largest_expandable);
    const char *noun = has_shapes(fit) ? "size" : "batch";

    if (!known(largest))
        result_add_headline(fit->result, "Memory does not grow with the size, so %s sets no bound.",
                            SIZE_TEXT(limit_bytes));
    else if (largest == 0)
        result_add_headline(fit->result, "Not even a %s of %s is likely to fit in %s.", noun,
                            EXTENT_TEXT(&plain), SIZE_TEXT(limit_bytes));
    else
        result_add_headline(fit->result, "The largest %s that %s in %s is about %s.", noun,
                            fit->may_lack_peak ? "may fit" : "fits", SIZE_TEXT(limit_bytes),
                            EXTENT_TEXT(&plain));
    const struct snapshot *snapshot = fit->runs.items[0].allocator->trace->snapshot;
    if (known(largest) && largest_expandable > largest &&
        !conf_recorded(fit->runs.items[0].allocator->trace).cannot_expand)
        result_add_headline(fit->result, "With %s=" EXPANDABLE_CONF " it is about %s.",
                            conf_variable(snapshot), EXTENT_TEXT(&paged));
}

static int64_t size_at(const struct fit *fit, int64_t length)
{
    struct extent extent = scaling_extent(&fit->scaling, length);

    return known(length) ? extent_size(&extent) : NO_VALUE;
}

/* Returns the largest length of the side that varies, or NO_VALUE. */
static int64_t add_limit(struct fit *fit, struct table *table)
{
    struct conf own = fit->scaling.conf;

    if (!known(limits_bytes(fit->limit.limits)))
        return NO_VALUE;
    int64_t largest = scaling_largest_length(&fit->scaling, fit->limit.limits);
    int64_t largest_expandable = own.expandable ? largest : NO_VALUE;
    if (!own.expandable && fit->scaling.replays) {
        fit->scaling.conf = conf_default();
        fit->scaling.conf.expandable = true;
        largest_expandable = scaling_largest_length(&fit->scaling, fit->limit.limits);
        fit->scaling.conf = own;
    }
    struct extent extent = scaling_extent(&fit->scaling, largest);
    table_put(table, limits_bytes(fit->limit.limits), size_at(fit, largest),
              size_at(fit, largest_expandable), "estimated",
              largest > 0 ? shape_of(fit, &extent) : NULL);
    describe_limit(fit, largest, largest_expandable);
    return largest;
}

/* Powers of two times the largest run, up to the size that still fits. */
static void choose_sizes(struct fit *fit, int64_t largest)
{
    int64_t size = VEC_LAST(&fit->runs)->extent.sides[fit->scaling.side];

    for (int i = 0; i < DEFAULT_PREDICTIONS && (!known(largest) || 2 * size < largest); i++) {
        size *= 2;
        VEC_PUSH(&fit->wanted, scaling_extent(&fit->scaling, size));
    }
    if (largest > 0)
        VEC_PUSH(&fit->wanted, scaling_extent(&fit->scaling, largest));
    if (known(largest))
        VEC_PUSH(&fit->wanted, scaling_extent(&fit->scaling, largest + 1));
}

/* The peak can move from the optimizer step to backward as the batch grows, so the line is the one
 * that holds for the largest size in view. */
static void add_model(struct fit *fit, int64_t largest)
{
    struct table *table =
        result_add_table(fit->result, "model", "Model", model_columns, COUNT_OF(model_columns));
    int64_t size = larger(largest, VEC_LAST(&fit->runs)->extent.sides[fit->scaling.side]);

    VEC_EACH (const struct extent, wanted, &fit->wanted)
        size = larger(size, wanted->sides[fit->scaling.side]);
    struct memory_line line = scaling_line(&fit->scaling, size);
    table->layout = LAYOUT_NONE;
    table_put_integer(table, line.fixed_bytes);
    table_put_integer(table, line.per_sample_bytes);
    table_put_real(table, 100 * fit->scaling.paired_share);
    table_put_text(table, fit->scaling.replays ? "replay" : "line");
    if (known(line.fixed_bytes))
        result_add_headline(fit->result, "The peak is about %s fixed plus %s %s.",
                            SIZE_TEXT(line.fixed_bytes), SIZE_TEXT(line.per_sample_bytes),
                            has_shapes(fit) ? "an element" : "a sample");
    if (line.per_sample_bytes == 0)
        result_warn(fit->result, "the peak does not grow from one run to the next; check that "
                                 "their batch sizes differ");
}

static void add_tables(struct fit *fit)
{
    struct table *predictions = add_sized_table(fit, "predictions", "Estimated peaks",
                                                prediction_columns, COUNT_OF(prediction_columns));
    struct table *limits =
        result_add_table(fit->result, "limits", "Limits", limit_columns, COUNT_OF(limit_columns));
    struct table *measurements = add_sized_table(
        fit, "measurements", "Measured peaks", measurement_columns, COUNT_OF(measurement_columns));
    int64_t largest = add_limit(fit, limits);

    limits->layout = LAYOUT_NONE;
    if (!fit->wanted.count)
        choose_sizes(fit, largest);
    VEC_EACH (const struct extent, size, &fit->wanted)
        add_prediction(fit, predictions, size);
    add_model(fit, largest);
    VEC_EACH (const struct sized_run, run, &fit->runs)
        table_put(measurements, run->size, shape_of(fit, &run->extent),
                  run->allocator->peak.allocated, run->allocator->peak.reserved, run->name,
                  shape_of(fit, &run->extent));
    if (fit->limit.note)
        result_add_note(fit->result, "%s", fit->limit.note)->hint = fit->limit.hint;
    else if (!fit->limit.was_given)
        result_add_hint(fit->result, "--gpu-memory or --limit gives the largest batch that fits.");
}

int report_fit(const struct request *request, struct result *result, struct error *err)
{
    struct fit fit = {.result = result, .outside_bytes = NO_VALUE};
    int status = -1;

    VEC_EACH (const struct extent, size, &request->predict)
        VEC_PUSH(&fit.wanted, *size);
    if (open_runs(&fit, request, err) == 0 &&
        memory_limit_resolve(request, VEC_LAST(&fit.runs)->allocator, fit.outside_bytes, result,
                             &fit.limit, err) == 0 &&
        make_model(&fit, err) == 0) {
        add_tables(&fit);
        status = 0;
    }
    scaling_release(&fit.scaling);
    VEC_RELEASE(&fit.runs);
    VEC_RELEASE(&fit.wanted);
    return status;
}
