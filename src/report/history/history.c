/* A trace for the page: its moments, and the blocks and segments that are there at any of them.
 * No figure is null; -1 stands for "before the trace" and for "none". */
#include "report/history/history.h"

#include "analysis/replay/layout.h"
#include "analysis/replay/replay.h"
#include "analysis/timeline/excerpt.h"
#include "report/alarms.h"
#include "report/blocks.h"
#include "report/caveats.h"
#include "report/findings/findings.h"
#include "report/labels.h"

/* A browser takes about 150 bytes for each event, and half a second for this many. */
enum { EVENTS_IN_A_PAGE = 1200000 };

/* Adds a table whose first `figures` columns are integers, and the rest text. */
static struct table *add_table(struct result *history, const char *name, size_t figures,
                               const char *const *columns)
{
    struct table *table = result_add_table(history, name, NULL, NULL, 0);

    for (size_t i = 0; columns[i]; i++)
        table_add_column(table, (struct column){columns[i], NULL,
                                                i < figures ? COLUMN_INTEGER : COLUMN_TEXT, 0});
    return table;
}

#define NAMED(...) ((const char *const[]){__VA_ARGS__, NULL})

static void add_moments(const struct trace *trace, const struct chart *chart,
                        const struct excerpt *excerpt, struct result *history)
{
    struct table *table = add_table(history, "moments", 3, NAMED("event", "time_us", "reserved"));
    struct replay replay;

    if (!chart->points.count) {
        const struct moment *dump = &trace->digest.moments[MOMENT_END];
        table_put(table, dump->event, 0, dump->bytes.reserved);
        return;
    }
    if (trace->digest.moments[MOMENT_PEAK].event == EVENT_BEFORE)
        table_put(table, EVENT_BEFORE, chart->events ? chart->events[0].time_ns / 1000 : 0,
                  trace->digest.start_reserved_bytes);
    for (replay_begin(&replay, trace); replay_advance(&replay);)
        if (excerpt->keeps[replay.event])
            table_put(table, replay.event,
                      chart->events ? chart->events[replay.event].time_ns / 1000 : 0,
                      replay.bytes.reserved);
}

static void add_blocks(const struct request *request, const struct trace *trace,
                       const uint32_t *findings, const struct excerpt *excerpt,
                       struct result *history)
{
    struct table *table =
        add_table(history, "blocks", 7,
                  NAMED("born", "life", "pending", "bytes", "padding", "address", "label"));
    uint32_t *labels = history_add_labels(trace, request->subjects[0]->rules, findings, history);
    int64_t end = trace->event_count, next_kept = 0;

    /* The older blocks come first, so that all are in order of birth. */
    for (int is_traced = 0; is_traced < 2; is_traced++)
        VEC_EACH (const struct block, block, &trace->blocks) {
            if ((block->alloc_event != EVENT_BEFORE) != is_traced)
                continue;
            while (next_kept < end &&
                   (next_kept < block->alloc_event || !excerpt->keeps[next_kept]))
                next_kept++;
            int64_t done = smaller(block->done_event, end);
            if (is_traced && next_kept >= done)
                continue;
            table_put(table, block->alloc_event, done - block->alloc_event,
                      done - smaller(block->free_event, end), block->requested_bytes,
                      block->size_bytes - block->requested_bytes, (int64_t)block->address,
                      labels[block - trace->blocks.items]);
        }
    free(labels);
}

static void add_segments(const struct trace *trace, struct result *history)
{
    struct table *table =
        add_table(history, "segments", 4, NAMED("event", "address", "change", "is_expandable"));
    struct layout start;

    layout_at(trace, EVENT_BEFORE, &start);
    VEC_EACH (const struct layout_segment, segment, &start.segments)
        table_put(table, EVENT_BEFORE, (int64_t)segment->address, segment->size_bytes,
                  segment->is_expandable);
    layout_release(&start);
    VEC_EACH (const struct segment_event, event, &trace->segment_events)
        if (segment_event_change(event))
            table_put(table, event->event, (int64_t)event->address, segment_event_change(event),
                      event->action == ACTION_SEGMENT_MAP || event->action == ACTION_SEGMENT_UNMAP);
}

static void add_passes(const struct trace *trace, struct result *history)
{
    struct table *steps = add_table(history, "steps", 3, NAMED("first", "peak", "last"));
    struct table *spans = add_table(history, "spans", 2, NAMED("first", "last", "phase"));

    VEC_EACH (const struct step, step, &trace->digest.steps)
        table_put(steps, step->first_event, step->peak_event, step->last_event);
    VEC_EACH (const struct span, span, &trace->spans)
        if (span->first_event <= span->last_event)
            table_put(spans, span->first_event, span->last_event, phase_name(span->phase));
}

/* Where a finding's blocks can be seen. A detector may have looked at a later step that is like the
 * peak's, if the trace starts within that; then it is the birth of the last of them. */
static int64_t event_of(const struct finding *finding, const struct trace *trace,
                        const uint32_t *blamed)
{
    int64_t last_birth = NO_VALUE;

    VEC_EACH (const struct block, block, &trace->blocks) {
        if (!(blamed[block - trace->blocks.items] >> finding->kind & 1))
            continue;
        if (block_is_live(block, finding->event))
            return finding->event;
        last_birth = larger(last_birth, block->alloc_event);
    }
    return last_birth >= 0 && finding->event >= 0 ? last_birth : finding->event;
}

static void add_alarms(const struct allocator *allocator, const uint32_t *blamed,
                       struct result *history)
{
    const struct digest *digest = &allocator->trace->digest;
    struct table *ooms =
        add_table(history, "ooms", 4, NAMED("event", "request", "segment", "room", "limit"));
    struct table *findings =
        add_table(history, "findings", 2, NAMED("event", "bit", "kind", "title"));
    struct ceiling ceiling = alarms_ceiling(allocator, history);

    /* What the GPU had for the allocator is known only for the last failure. */
    VEC_EACH (const struct oom, oom, &digest->ooms)
        table_put(ooms, oom->event, oom->request_bytes, oom->segment_bytes,
                  ceiling.bytes >= oom->reserved_bytes &&
                          (ceiling.is_cap || oom == VEC_LAST(&digest->ooms))
                      ? ceiling.bytes - oom->reserved_bytes
                      : -1,
                  ceiling.words);
    VEC_EACH (const struct finding, finding, &digest->findings)
        if (finding->event >= 0)
            table_put(findings, event_of(finding, allocator->trace, blamed), finding->kind,
                      detectors[finding->kind].name, finding_words(finding, "title", history));
}

static void add_thinned(const struct trace *trace, const struct excerpt *excerpt,
                        struct result *history)
{
    struct table *table = add_table(history, "thinned", 2, NAMED("first", "last"));
    int64_t kept = 0;

    VEC_EACH (const struct event_range, range, &excerpt->thinned)
        table_put(table, range->first, range->last);
    for (int64_t event = 0; event < trace->event_count; event++)
        kept += excerpt->keeps[event];
    if (kept < trace->event_count)
        result_add_note(history,
                        "The page has %lld of the trace's %lld events. The stretches marked as "
                        "thinned keep their outline and each step's peak, and the figures of a "
                        "moment are exact there too.",
                        (long long)kept, (long long)trace->event_count);
}

static void add_caveats(const struct allocator *allocator, struct result *history)
{
    const struct modules *modules = &allocator->trace->modules;

    if (allocator->peak_is_lost)
        result_add_note(history, "%s.", lost_peak_words(allocator, history));
    blocks_add_caveats(allocator->trace, history);
    if (modules->caveat)
        result_add_note(history, "%s", layers_caveat_text(modules->caveat));
    if (!modules->are_recorded)
        result_add_note(history, "The snapshot has no names, shapes or types of tensors%s.",
                        modules->list.count > 1
                            ? ", and its modules are estimated from stacks: each is named by the "
                              "line that calls it"
                            : "");
}

void history_attach(const struct request *request, const struct allocator *allocator,
                    const struct chart *chart, const char *series, size_t charts,
                    struct result *result)
{
    struct subject *subject = request->subjects[0];
    struct trace *trace = allocator->trace;
    const struct moment *moments = trace->digest.moments;
    struct result *history = result_attach(result, series, subject->run.name);
    struct when peak = {WHEN_PEAK, 0};
    struct moment opening;
    struct error unused; /* another rank may lack the step or the OOM that was asked for */

    if (subject_moment(subject, allocator, blocks_telling_when(request, allocator), &opening,
                       &unused) < 0)
        opening = moments[MOMENT_PEAK];
    int64_t budget = EVENTS_IN_A_PAGE / (int64_t)(charts * (1 + request->other_runs));
    uint32_t *blamed = findings_of_blocks(trace, subject->rules);
    wanted_events wanted = {0};

    VEC_PUSH(&wanted, opening.event);
    VEC_PUSH(&wanted, moments[MOMENT_PEAK].event);
    VEC_PUSH(&wanted, moments[MOMENT_OOM].event);
    VEC_EACH (const struct finding, finding, &trace->digest.findings)
        VEC_PUSH(&wanted, event_of(finding, trace, blamed));
    struct excerpt excerpt =
        excerpt_take(trace, chart, &wanted, request->points ? request->points : budget);
    struct table *about =
        add_table(history, "about", 3,
                  NAMED("events", "opening", "peak", "peak_name", "step_name", "process"));

    table_put(about, trace->event_count, opening.event, moments[MOMENT_PEAK].event,
              allocator->history == HISTORY_NONE ? "the dump"
                                                 : when_label_of(allocator, peak, history),
              allocator->history == HISTORY_WHOLE ? "step" : "recorded step", allocator->process);
    add_moments(trace, chart, &excerpt, history);
    add_blocks(request, trace, blamed, &excerpt, history);
    add_segments(trace, history);
    add_passes(trace, history);
    add_alarms(allocator, blamed, history);
    add_thinned(trace, &excerpt, history);
    add_caveats(allocator, history);
    excerpt_release(&excerpt);
    VEC_RELEASE(&wanted);
    free(blamed);
}
