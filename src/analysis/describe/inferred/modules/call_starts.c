/* Three signs, each looked for within the pieces that the one before leaves:
 *
 * 1. The lines fall in groups that do not take turns: those are different classes of one file.
 * 2. The line jumps from the end of `forward` back to its start.
 * 3. `forward` is a single line, and what it calls comes round again.
 *
 * Where the lines turn out to be alternatives, each of them a whole call, that replaces the last
 * two. */
#include <assert.h>

#include "analysis/describe/inferred/modules/call_paths.h"

/* From one class's last line to the first in the next one's `forward`: `class`, `def __init__`, two
 * lines of that, and `def forward` lie between. */
enum { LEAST_CLASS_GAP = 6 };

struct run {
    struct allocation *items;
    size_t count, depth;
};

struct line_use {
    int64_t line;
    int64_t visits;    /* times that the run came to it from another line */
    int64_t crossings; /* times that the run went from it or an earlier line to a later one */
    size_t group;
};

typedef VEC(struct line_use) line_uses;

static int64_t line_at(struct run run, size_t i)
{
    return run.items[i].path->hops[run.depth].line;
}

static void mark(struct run run, size_t i)
{
    run.items[i].starts |= UINT32_C(1) << run.depth;
}

/* The allocations from `first` on, as far as they are on one line. */
static struct run line_from(struct run run, size_t first)
{
    size_t end = first + 1;

    while (end < run.count && line_at(run, end) == line_at(run, first))
        end++;
    return (struct run){run.items + first, end - first, run.depth};
}

static int by_line(const void *a, const void *b)
{
    return COMPARE(((const struct line_use *)a)->line, ((const struct line_use *)b)->line);
}

static struct line_use *use_at(const line_uses *uses, struct run run, size_t i)
{
    struct line_use key = {.line = line_at(run, i)};

    return memory_check(bsearch(&key, uses->items, uses->count, sizeof key, by_line));
}

/* Each line of the run, in the order of the file. */
static line_uses survey(struct run run)
{
    line_uses uses = {0};
    size_t distinct = 0;

    assert(run.count);
    for (size_t i = 0; i < run.count; i += line_from(run, i).count)
        VEC_PUSH(&uses, (struct line_use){.line = line_at(run, i)});
    VEC_SORT(&uses, by_line);
    VEC_EACH (const struct line_use, use, &uses) {
        if (!distinct || use->line != uses.items[distinct - 1].line)
            uses.items[distinct++] = *use;
        uses.items[distinct - 1].visits++;
    }
    uses.count = distinct;
    for (size_t i = 1; i < run.count; i++)
        if (line_at(run, i) > line_at(run, i - 1)) {
            use_at(&uses, run, i - 1)->crossings++;
            use_at(&uses, run, i)->crossings--;
        }
    for (size_t i = 1; i < uses.count; i++)
        uses.items[i].crossings += uses.items[i - 1].crossings;
    return uses;
}

static void mark_classes(struct run run)
{
    line_uses uses = survey(run);
    bool in_sequential = run.items->path->hops[run.depth - 1].sort == SORT_SEQUENTIAL;
    /* Otherwise these may be the lines before, in and after a loop of one `forward`. */
    bool is_loop = in_sequential || use_at(&uses, run, 0)->visits > 1 ||
                   line_at(run, run.count - 1) + LEAST_CLASS_GAP < line_at(run, 0);
    /* A statement of several lines may come to one of them twice. */
    int64_t often = in_sequential ? 2 : 3;

    for (size_t i = 1; is_loop && i < uses.count; i++) {
        struct line_use *below = &uses.items[i], *above = below - 1;
        below->group =
            above->group + (below->line - above->line >= LEAST_CLASS_GAP && above->crossings <= 1 &&
                            larger(above->visits, below->visits) >= often);
    }
    for (size_t i = 1; VEC_LAST(&uses)->group && i < run.count; i++)
        if (use_at(&uses, run, i)->group != use_at(&uses, run, i - 1)->group)
            mark(run, i);
    VEC_RELEASE(&uses);
}

/* The lowest line on which a call may end. That is the run's last, or the latest line that came up
 * more than once, as the last call may go further than the others did. */
static int64_t closing_line(struct run run)
{
    line_uses uses = survey(run);
    int64_t repeated = NO_VALUE;

    VEC_EACH (const struct line_use, use, &uses)
        if (use->visits > 1 && use->line > line_at(run, 0))
            repeated = use->line;
    VEC_RELEASE(&uses);
    return smaller(line_at(run, run.count - 1), repeated);
}

static void mark_jumps(struct run run)
{
    int64_t opening = line_at(run, 0), last = line_at(run, run.count - 1);
    int64_t closing = closing_line(run);
    /* The calls of a model all count as one module's, so a loop in it must not pass for them. And a
     * single statement runs its inner lines first, so that it ends above its start. */
    bool is_strict = run.depth == 0 || last < opening;

    for (size_t i = 1; i < run.count; i++) {
        int64_t from = line_at(run, i - 1), to = line_at(run, i);
        if (is_strict ? from == last && to == opening && from != to
                      : from >= closing && to < from && (to < closing || to <= opening))
            mark(run, i);
    }
}

/* Whether all of the run lies in one module further in, whose calls then explain a repetition. */
static bool only_wraps(struct run run)
{
    const struct call_path *first = run.items->path;

    for (size_t depth = run.depth + 1; depth < first->depth; depth++) {
        for (size_t i = 1; i < run.count; i++)
            if (run.items[i].path->depth <= depth ||
                run.items[i].path->hops[depth].site != first->hops[depth].site)
                return false;
        if (first->hops[depth].sort != SORT_SEQUENTIAL)
            return true;
    }
    return false;
}

static bool is_same_request(struct run run, size_t a, size_t b)
{
    const struct block *x = run.items[a].block, *y = run.items[b].block;

    return x->stack == y->stack && (run.depth || x->requested_bytes == y->requested_bytes);
}

/* Marks the repetitions, if the run is a whole number of them. With `skips_repeats`, a stack that
 * comes twice in a row counts once, as kernels take scratch space for some shapes only. */
static bool mark_period(struct run run, bool skips_repeats)
{
    size_t *kept = xcalloc(run.count, sizeof *kept);
    size_t count = 0, period = 0, alike = 0;

    for (size_t i = 0; i < run.count; i++)
        if (run.items[i].block->category != CATEGORY_WORKSPACE &&
            !(skips_repeats && i && run.items[i].path == run.items[i - 1].path))
            kept[count++] = i;
    /* The whole run is a period of itself, so this ends. */
    while (alike < count)
        for (alike = ++period; count % period == 0 && alike < count &&
                               is_same_request(run, kept[alike], kept[alike - period]);)
            alike++;
    for (size_t i = period; period > 1 && i < count; i += period)
        mark(run, kept[i]);
    free(kept);
    return period > 1 && period < count;
}

static void mark_repeats(struct run run)
{
    bool calls_modules = false;

    for (size_t i = 0; i < run.count; i++)
        calls_modules |= run.items[i].path->depth > run.depth + 1;
    if (calls_modules && line_from(run, 0).count == run.count && !only_wraps(run) &&
        !mark_period(run, false))
        mark_period(run, true);
}

/* Whether two allocations are in modules of the same files, from this depth inward. */
static bool is_same_inside(struct run run, size_t a, size_t b)
{
    const struct call_path *x = run.items[a].path, *y = run.items[b].path;

    for (size_t depth = run.depth + 2; depth < x->depth && x->depth == y->depth; depth++)
        if (x->hops[depth].site != y->hops[depth].site)
            return false;
    return x->depth == y->depth;
}

/* Marks where the Sequential that a line calls opens again right after it has closed. */
static bool mark_reopenings(struct run line)
{
    bool reopens = false;

    for (size_t i = 1; i < line.count; i++)
        if (is_same_inside(line, 0, i) && is_same_inside(line, line.count - 1, i - 1) &&
            !is_same_inside(line, 0, i - 1)) {
            mark(line, i);
            reopens = true;
        }
    return reopens;
}

/* As in `if skips: return x + self.body(x)` and `else: return self.body(x)`, within a Sequential.
 * Each line opens with a Sequential, and one of them runs several times on end, which two
 * statements in a row never do. That shows in a period that ends with the line's own work or, where
 * lines that open alike take turns, in a Sequential that reopens. */
static bool mark_alternatives(struct run run)
{
    bool open_alike = true, take_turns = false, repeats = false;

    if (run.items->path->hops[run.depth - 1].sort != SORT_SEQUENTIAL ||
        line_from(run, 0).count == run.count)
        return false;
    for (size_t i = 0; i < run.count; i += line_from(run, i).count) {
        const struct call_path *path = run.items[i].path;
        if (path->depth < run.depth + 2 || path->hops[run.depth + 1].sort != SORT_SEQUENTIAL)
            return false;
        open_alike &= path->depth > run.depth + 2 && is_same_inside(run, 0, i);
        take_turns |= i && line_at(run, i) == line_at(run, 0);
    }
    for (size_t i = 0; i < run.count; i += line_from(run, i).count) {
        struct run line = line_from(run, i);
        repeats |= (open_alike && take_turns && mark_reopenings(line)) ||
                   (line.items[line.count - 1].path->depth == run.depth + 1 &&
                    (mark_period(line, false) || mark_period(line, true)));
    }
    for (size_t i = line_from(run, 0).count; repeats && i < run.count; i += line_from(run, i).count)
        mark(run, i);
    return repeats;
}

static void in_each_piece(struct run run, void (*mark_piece)(struct run piece))
{
    for (size_t first = 0, end = 1; first < run.count; end++)
        if (end == run.count || run.items[end].starts >> run.depth & 1) {
            mark_piece((struct run){run.items + first, end - first, run.depth});
            first = end;
        }
}

bool call_starts_mark(struct allocation *items, size_t count, size_t depth, bool leads_to_backward)
{
    struct run run = {items, count, depth};
    enum module_sort sort = items->path->hops[depth].sort;

    if (sort == SORT_OWN && depth && mark_alternatives(run))
        return true;
    if (sort == SORT_OWN && depth)
        mark_classes(run);
    if (sort == SORT_OWN)
        in_each_piece(run, mark_jumps);
    /* Only an evaluation calls a whole model again and again with nothing between. */
    if (depth ? sort == SORT_OWN : !leads_to_backward)
        in_each_piece(run, mark_repeats);
    return false;
}
