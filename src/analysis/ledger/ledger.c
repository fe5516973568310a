/* Builds the ledger's tree. A parent that was not measured is the sum of its children. */
#include "analysis/ledger/branch.h"

static const char *const item_names[ITEM_COUNT] = {
    [ITEM_GPU_USED] = "gpu_used",
    [ITEM_PROCESS] = "process",
    [ITEM_RESERVED] = "reserved",
    [ITEM_ALLOCATED] = "allocated",
    [ITEM_ROUNDING] = "rounding",
    [ITEM_PENDING_FREE] = "pending_free",
    [ITEM_CACHED] = "cached",
    [ITEM_RELEASABLE] = "releasable",
    [ITEM_FRAGMENTED] = "fragmented",
    [ITEM_PRIVATE_POOLS] = "private_pools",
    [ITEM_OUTSIDE_ALLOCATOR] = "outside_allocator",
    [ITEM_FOREIGN] = "foreign",
    [ITEM_CONTEXT] = "context",
    [ITEM_OTHER_PROCESSES] = "other_processes",
    [ITEM_UNLISTED] = "unlisted",
    [ITEM_UNEXPLAINED] = "unexplained",
};

static enum evidence weaker(enum evidence a, enum evidence b)
{
    return a > b ? a : b;
}

struct branch branch_add(struct branch branch, enum item item, int64_t bytes,
                         enum evidence evidence)
{
    struct ledger *ledger = branch.ledger;
    int depth = branch.parent == NO_PARENT ? 0 : ledger->rows.items[branch.parent].depth + 1;

    VEC_PUSH(&ledger->rows,
             (struct ledger_row){item, 0, bytes, weaker(evidence, branch.at_best), branch.process,
                                 NULL, false, depth, branch.parent, branch.of_peer});
    branch.parent = (int)ledger->rows.count - 1;
    return branch;
}

struct branch branch_add_process(struct branch branch, const struct process *process,
                                 const char *program, int64_t bytes, enum evidence evidence)
{
    branch.process = process->name;
    branch = branch_add(branch, ITEM_PROCESS, bytes, evidence);
    struct ledger_row *row = VEC_LAST(&branch.ledger->rows);

    row->program = program;
    row->has_number = known(process->rank) || known(process->pid) || process->listed;
    return branch;
}

static void add_figure(struct branch branch, enum item item, struct figure figure)
{
    if (known(figure.bytes))
        branch_add(branch, item, figure.bytes, figure.evidence);
}

static void sum_up(struct branch branch)
{
    struct ledger_row *rows = branch.ledger->rows.items, *parent = &rows[branch.parent];

    for (size_t i = (size_t)branch.parent + 1; i < branch.ledger->rows.count; i++)
        if (rows[i].parent == branch.parent) {
            parent->bytes += rows[i].bytes;
            parent->evidence = weaker(parent->evidence, rows[i].evidence);
        }
}

static int64_t allocated_in(const struct moment *moment, int category)
{
    return known_difference(moment->category_bytes[category],
                            larger(moment->pending_bytes[category], 0));
}

static void add_categories(struct branch branch, const struct moment *moment, int64_t allocated)
{
    int64_t sum = NO_VALUE;

    for (int category = 0; category < MAX_CATEGORIES; category++)
        if (allocated_in(moment, category) >= 0)
            sum = larger(sum, 0) + allocated_in(moment, category);
    if (!known(sum) || sum > allocated)
        return;
    /* Up to a tenth of the bytes may rest on weak rules before the division counts as estimated. */
    enum evidence evidence = moment->weak_bytes > sum / 10 ? EVIDENCE_ESTIMATED : EVIDENCE_DERIVED;
    for (int category = 0; category < MAX_CATEGORIES; category++) {
        int64_t bytes = allocated_in(moment, category);
        if (category >= BUILTIN_CATEGORIES && bytes <= 0)
            continue;
        branch_add(branch, ITEM_CATEGORY, bytes >= 0 ? bytes : NO_VALUE,
                   moment->measured_categories & (INT64_C(1) << category) ? EVIDENCE_MEASURED
                                                                          : evidence);
        VEC_LAST(&branch.ledger->rows)->category = category;
    }
    branch_add(branch, ITEM_ROUNDING, allocated - sum, EVIDENCE_DERIVED);
}

static void add_cache(struct branch branch, const struct moment *moment, int64_t cached)
{
    int64_t fragmented = moment->fragmented_bytes, pools = moment->private_pool_bytes;
    int64_t releasable = known_difference(cached, known_sum(fragmented, larger(pools, 0)));

    branch = branch_add(branch, ITEM_CACHED, cached, EVIDENCE_DERIVED);
    if (releasable < 0 || fragmented < 0)
        return;
    branch_add(branch, ITEM_RELEASABLE, releasable, EVIDENCE_DERIVED);
    branch_add(branch, ITEM_FRAGMENTED, fragmented, EVIDENCE_DERIVED);
    if (pools >= 0)
        branch_add(branch, ITEM_PRIVATE_POOLS, pools, EVIDENCE_DERIVED);
}

static void add_allocator(struct branch branch, const struct moment *moment)
{
    struct counters bytes = moment->bytes;
    int64_t allocated = known(bytes.allocated) ? bytes.allocated : bytes.requested;
    int64_t active = larger(bytes.active, allocated);

    if (bytes.reserved >= 0)
        branch = branch_add(branch, ITEM_RESERVED, bytes.reserved, EVIDENCE_MEASURED);
    if (allocated < 0)
        return;
    if (known(bytes.reserved) && active > bytes.reserved) {
        branch.ledger->disagreement = DISAGREEMENT_ALLOCATED_ABOVE_RESERVED;
        branch.ledger->disagreement_bytes = active - larger(bytes.reserved, 0);
        return;
    }
    add_categories(branch_add(branch, ITEM_ALLOCATED, allocated,
                              known(bytes.allocated) ? EVIDENCE_MEASURED : EVIDENCE_ESTIMATED),
                   moment, allocated);
    if (!known(bytes.reserved))
        return;
    if (known(bytes.active))
        branch_add(branch, ITEM_PENDING_FREE, active - allocated, EVIDENCE_DERIVED);
    add_cache(branch, moment, bytes.reserved - active);
}

/* `moment` is NULL for a process without an allocator. */
static void add_device_process(struct branch branch, const struct device_process *recorded,
                               const struct moment *moment, const struct surroundings *around)
{
    struct figure outside = around->outside;
    const char *program = recorded->smi_process ? recorded->smi_process->name : NULL;

    branch.process = recorded->process->name;
    if (known(outside.bytes))
        branch = branch_add_process(branch, recorded->process, program, 0, EVIDENCE_DERIVED);
    struct branch process = branch;

    if (moment)
        add_allocator(branch, moment);
    if (moment && known(outside.bytes))
        branch = branch_add(branch, ITEM_OUTSIDE_ALLOCATOR, outside.bytes, outside.evidence);
    add_figure(branch, ITEM_FOREIGN, around->foreign);
    if (known(around->foreign.bytes) && known(outside.bytes))
        branch_add(branch, ITEM_CONTEXT, outside.bytes - around->foreign.bytes,
                   weaker(outside.evidence, around->foreign.evidence));
    if (known(outside.bytes))
        sum_up(process);
}

/* A peer's history is not loaded. So at any time but its end, only its reserved bytes are known. */
static void add_peer(struct branch branch, const struct device_process *peer, int64_t time_ns,
                     int64_t poll_ns, bool at_end)
{
    struct moment moment = moment_missing();
    bool by_time = peer->link == LINK_BY_TIME && known(time_ns);
    const struct point *listed =
        peer->smi_process ? series_exactly_at(&peer->smi_process->used.series, poll_ns) : NULL;

    branch.of_peer = true;
    if (at_end && peer->allocator.trace) {
        moment = peer->allocator.trace->digest.moments[MOMENT_END];
        time_ns = moment_time_ns(peer, &moment);
    } else {
        moment.bytes.reserved =
            by_time ? curve_at(&peer->reserved, time_ns) : peer->reserved.peak_bytes;
        branch.at_best = by_time ? branch.at_best : EVIDENCE_ESTIMATED;
    }
    struct surroundings around = surroundings_of(peer, by_time ? time_ns : NO_VALUE);
    int64_t reach_ns = listed ? series_reach_ns(&peer->smi_process->used.series) : 0;
    bool is_watched =
        !by_time || (time_ns >= peer->held.start_ns && time_ns <= peer->held.end_ns + reach_ns);
    if (listed && (!is_watched || !known(around.outside.bytes)))
        branch_add_process(branch, peer->process, NULL, listed->bytes, EVIDENCE_MEASURED);
    else
        add_device_process(branch, peer, peer->has_allocator ? &moment : NULL, &around);
}

struct ledger ledger_new(const struct alignment *alignment, struct focus focus, int64_t clock,
                         int64_t time_ns)
{
    return (struct ledger){
        .focus = focus,
        .time_ns = known_difference(time_ns, state_clock_start(alignment->state, clock)),
        .samples = NO_VALUE,
        .other.count = NO_VALUE};
}

/* An OOM message describes the GPU at the failure. At another moment the allocator may have held so
 * much that the message's other figures cannot fit beside it; then they are dropped. Half a percent
 * is allowed for the message's rounding. */
static void drop_what_cannot_fit(struct surroundings *around, int64_t reserved_bytes,
                                 int64_t total_bytes)
{
    int64_t bytes = reserved_bytes +
                    larger(larger(around->outside.bytes, around->foreign.bytes), 0) +
                    larger(around->others.bytes, 0) + larger(around->unlisted.bytes, 0) +
                    larger(around->unexplained.bytes, 0);

    if (total_bytes <= 0 || bytes <= total_bytes + total_bytes / 200)
        return;
    around->others.bytes = around->unlisted.bytes = around->unexplained.bytes = NO_VALUE;
    around->fills_gpu = false;
}

static void add_gpu(struct branch branch, const struct device_process *recorded,
                    const struct moment *moment, int64_t time_ns, bool at_end)
{
    struct ledger *ledger = branch.ledger;
    struct surroundings around = surroundings_of(recorded, time_ns);

    ledger->gpu = recorded->allocator.gpu;
    ledger->gpu_is_logged = recorded->gpu;
    ledger->total_bytes = recorded->gpu && !around.is_from_message &&
                                  !recorded->allocator.is_mig_slice &&
                                  known(recorded->gpu->row.total_bytes)
                              ? recorded->gpu->row.total_bytes
                              : recorded->allocator.gpu_total_bytes;
    if (moment && moment->bytes.reserved < 0) {
        branch.process = recorded->process->name;
        add_allocator(branch, moment);
        return;
    }
    if (moment && around.is_from_message && around.fills_gpu)
        drop_what_cannot_fit(&around, moment->bytes.reserved, ledger->total_bytes);
    ledger->disagreement = around.disagreement;
    ledger->disagreement_bytes = around.disagreement_bytes;
    ledger->other = around.other;
    if (around.fills_gpu)
        branch = branch_add(branch, ITEM_GPU_USED, 0, EVIDENCE_DERIVED);
    add_device_process(branch, recorded, moment, &around);
    for (size_t i = 0; recorded->gpu && i < recorded->gpu->device_processes.count; i++)
        if (surroundings_has_peer(&around, recorded, recorded->gpu->device_processes.items[i]))
            add_peer(branch, recorded->gpu->device_processes.items[i], time_ns, around.poll_ns,
                     at_end);
    add_figure(branch, ITEM_OTHER_PROCESSES, around.others);
    add_figure(branch, ITEM_UNLISTED, around.unlisted);
    add_figure(branch, ITEM_UNEXPLAINED, around.unexplained);
    if (!around.fills_gpu)
        return;
    sum_up(branch);
    struct ledger_row *root = &ledger->rows.items[branch.parent];
    root->evidence = root->evidence < around.sum_evidence ? root->evidence : around.sum_evidence;
}

struct ledger ledger_of_allocator(const struct alignment *alignment,
                                  const struct allocator *allocator, const struct moment *moment,
                                  struct when when)
{
    const struct device_process *recorded = allocator->device_process;
    int64_t time_ns = moment_time_ns(recorded, moment);
    struct ledger ledger =
        ledger_new(alignment, (struct focus){.allocator = allocator}, recorded->clock, time_ns);

    add_gpu((struct branch){&ledger, .parent = NO_PARENT}, recorded, moment, time_ns,
            when.kind == WHEN_END);
    /* Some rows are only estimates here: a printed summary's peaks of allocated and reserved bytes
     * may be of different moments, and an OOM message describes the GPU at the failure. */
    if (!allocator->trace && device_process_readings(recorded)->count && when.kind != WHEN_OOM &&
        (when.kind == WHEN_EVENT || !device_process_message_is_highest(recorded)))
        VEC_EACH (struct ledger_row, row, &ledger.rows) {
            bool of_summary = allocator->history == HISTORY_NONE && when_is_peak(when);
            bool in_allocator = row->item >= ITEM_RESERVED && row->item <= ITEM_PRIVATE_POOLS;
            if (in_allocator
                    ? of_summary && row->item != ITEM_ALLOCATED && known(moment->bytes.allocated)
                    : allocator->messages.count > 0)
                row->evidence = EVIDENCE_ESTIMATED;
        }
    return ledger;
}

/* The middle of the first stretch at the peak, where a sample is likeliest to be quiet. */
static int64_t time_of_peak(const struct curve *curve)
{
    VEC_EACH (const struct point, point, &curve->points)
        if (point->bytes == curve->peak_bytes) {
            int64_t until_ns = point == VEC_LAST(&curve->points) ? curve->end_ns : point[1].time_ns;
            return point->time_ns + larger(until_ns - point->time_ns - 1, 0) / 2;
        }
    return curve->start_ns;
}

int ledger_of_process(const struct alignment *alignment, struct focus focus, struct when when,
                      struct ledger *out, struct error *err)
{
    const struct device_process *recorded = focus.process->device_process;
    int64_t time_ns = recorded->held.end_ns;

    if (when_is_peak(when) && device_process_is_timed(recorded)) {
        time_ns = when.kind == WHEN_PEAK_GPU_USED ? moment_fullest_gpu(recorded) : NO_VALUE;
        time_ns = known(time_ns) ? time_ns : time_of_peak(&recorded->held);
    } else if (when.kind == WHEN_TIME) {
        int64_t time_us;
        if (align_trace_time(alignment, &recorded->allocator, when, &time_us, err) < 0)
            return -1;
        time_ns = time_us * MICROSECOND + recorded->shift_ns;
    }
    *out = ledger_new(alignment, focus, recorded->clock, time_ns);
    add_gpu((struct branch){out, .parent = NO_PARENT}, recorded, NULL, time_ns,
            when.kind == WHEN_END);
    return 0;
}

void ledger_fill_allocators(struct alignment *alignment)
{
    VEC_EACH (struct allocator, allocator, &alignment->allocators) {
        struct moment moment = moment_missing();
        struct error ignored;
        if (allocator->trace) {
            const struct moment *moments = allocator->trace->digest.moments;
            moment = moments[known(moments[MOMENT_OOM].event)    ? MOMENT_OOM
                             : known(moments[MOMENT_PEAK].event) ? MOMENT_PEAK
                                                                 : MOMENT_END];
        } else {
            struct when when = {allocator->messages.count ? WHEN_OOM : WHEN_PEAK, 0};
            align_moment(alignment, allocator, when, &moment, &ignored);
        }
        const struct device_process *recorded = allocator->device_process;
        struct surroundings around = surroundings_of(recorded, moment_time_ns(recorded, &moment));
        allocator->outside_allocator_bytes = around.outside.bytes;
        allocator->other_processes_bytes = known_sum(around.others.bytes, around.peer_bytes);
    }
}

void ledger_release(struct ledger *ledger)
{
    VEC_RELEASE(&ledger->rows);
}

const struct ledger_row *ledger_find(const struct ledger *ledger, enum item item)
{
    VEC_EACH (const struct ledger_row, row, &ledger->rows)
        if (row->item == item && !row->of_peer)
            return row;
    return NULL;
}

int64_t ledger_bytes(const struct ledger *ledger, enum item item)
{
    const struct ledger_row *row = ledger_find(ledger, item);

    return row ? row->bytes : NO_VALUE;
}

const char *ledger_program_name(const char *path)
{
    const char *name = path;

    for (const char *at = path; *at; at++)
        if ((*at == '/' || *at == '\\') && at[1])
            name = at + 1;
    return name;
}

const char *ledger_item_name(const struct ledger_row *row, const struct user_rules *rules)
{
    return row->item == ITEM_CATEGORY ? category_name(rules, row->category) : item_names[row->item];
}

const char *ledger_evidence_name(enum evidence evidence)
{
    static const char *const names[] = {"measured", "derived", "estimated"};

    return names[evidence];
}
