/* Finds the allocator that each summary, profiler trace and OOM message describes: of those that
 * its pid, rank and device allow, the one with the nearest figures. If there is none, it gets a new
 * one. */
#include "analysis/align/align_state.h"

/* A guess looks at no more processes than this, which keeps the time linear in a log of many. */
enum { MOST_COMPARED = 1024 };

/* What a message, or a file's readings of one kind and device, say about who wrote them. */
struct writer {
    struct origin *origin;
    int64_t pid, rank, device;
    int64_t allocated_bytes, reserved_bytes;
    const struct oom_message *message; /* NULL for readings */
    reading_list readings;
};

typedef VEC(struct writer) writer_list;

static int64_t distance(int64_t a, int64_t b)
{
    return known(a) && known(b) ? llabs(a - b) : 0;
}

static int64_t distance_to(const struct writer *writer, const struct device_process *recorded)
{
    const struct trace *trace = recorded->allocator.trace;
    struct counters peak = counters_larger(recorded->allocator.peak, recorded->allocator.end);
    int64_t least = distance(writer->allocated_bytes, peak.allocated) +
                    distance(writer->reserved_bytes, peak.reserved);

    if (!writer->message || !trace)
        return least;
    VEC_EACH (const struct oom, oom, &trace->digest.ooms)
        least = smaller(least, distance(writer->allocated_bytes, oom->allocated_bytes) +
                                   distance(writer->reserved_bytes, oom->reserved_bytes));
    /* A trace that shows no OOM loses to any that shows one of roughly these figures. */
    return least + (trace->digest.ooms.count ? 0 : GIB);
}

static bool may_be_from(const struct writer *writer, const struct process *process)
{
    return may_equal(writer->pid, process->pid) && may_equal(writer->rank, process->rank) &&
           names_may_equal(writer->origin->host, process->host);
}

/* Whether another rank's or pid's lines fit the allocator better. A snapshot without a rank in its
 * name must not simply take the first. */
static bool fits_another_better(const struct writer *writer, const struct device_process *recorded,
                                const writer_list *writers)
{
    bool by_rank = known(writer->rank) && !known(recorded->process->rank);
    bool by_pid = known(writer->pid) && !known(recorded->process->pid);

    for (size_t i = 0; (by_rank || by_pid) && i < writers->count && i < MOST_COMPARED; i++) {
        const struct writer *other = &writers->items[i];
        if (((by_rank && !may_equal(other->rank, writer->rank)) ||
             (by_pid && !may_equal(other->pid, writer->pid))) &&
            known(other->allocated_bytes) && may_equal(other->device, recorded->allocator.device) &&
            distance_to(other, recorded) < distance_to(writer, recorded))
            return true;
    }
    return false;
}

/* Whether the process is known to have any rank and pid that the writer gives. */
static bool is_surely_from(const struct writer *writer, const struct process *process)
{
    return (!known(writer->rank) || writer->rank == process->rank) &&
           (!known(writer->pid) || writer->pid == process->pid) && may_be_from(writer, process);
}

/* For a writer on a device that no snapshot shows: its process, if only one is possible. */
static struct process *sole_process(const struct align_state *state, const struct writer *writer)
{
    struct process *found = NULL;

    VEC_EACH_POINTER (struct process, process, &state->processes) {
        if (!is_surely_from(writer, process) ||
            state_device_process(state, process, writer->device))
            continue;
        if (found)
            return NULL;
        found = process;
    }
    return found;
}

/* The device processes so far, by their pids and ranks. */
struct candidates {
    struct lookup by_pid, by_rank;
};

/* Those that the writer may be, or the latest of them. */
static item_list candidates_for(struct candidates *candidates, const struct align_state *state,
                                const struct writer *writer)
{
    for (size_t i = candidates->by_pid.all.count; i < state->device_processes.count; i++) {
        const struct device_process *added = state->device_processes.items[i];
        lookup_add(&candidates->by_pid, added->process->pid, added);
        lookup_add(&candidates->by_rank, added->process->rank, added);
    }
    item_list by_pid = lookup_find(&candidates->by_pid, writer->pid);
    item_list by_rank = lookup_find(&candidates->by_rank, writer->rank);
    item_list list = by_pid.count < by_rank.count ? by_pid : by_rank;
    if (list.count > MOST_COMPARED)
        return (item_list){list.items + list.count - MOST_COMPARED, MOST_COMPARED, 0};
    return list;
}

static struct device_process *device_process_for(struct align_state *state, struct candidates *all,
                                                 const struct writer *writer,
                                                 const writer_list *writers)
{
    item_list candidates = candidates_for(all, state, writer);
    struct device_process *best = NULL;
    int64_t least = INT64_MAX;

    ITEMS_EACH (struct device_process, recorded, candidates)
        if ((known(writer->rank) || known(writer->pid)) &&
            writer->device == recorded->allocator.device &&
            is_surely_from(writer, recorded->process))
            return recorded;
    ITEMS_EACH (struct device_process, recorded, candidates)
        if (least && may_equal(writer->device, recorded->allocator.device) &&
            may_be_from(writer, recorded->process) && distance_to(writer, recorded) < least &&
            !fits_another_better(writer, recorded, writers)) {
            best = recorded;
            least = distance_to(writer, recorded);
        }
    if (!best) {
        struct process *process =
            state->processes.count <= MOST_COMPARED ? sole_process(state, writer) : NULL;
        best = state_add_device_process(
            state, process ? process : state_add_process(state, writer->origin), writer->origin,
            writer->device);
        best->has_allocator = true;
    }
    struct process *process = best->process;
    process->pid = known(process->pid) ? process->pid : writer->pid;
    process->rank = known(process->rank) ? process->rank : writer->rank;
    if (!known(best->allocator.device))
        best->allocator.device = writer->device;
    return best;
}

static void infer_allocator(struct align_state *state, const struct writer *writer,
                            const struct device_process *recorded)
{
    const char *file = writer->origin->file;

    if (recorded->origin == writer->origin)
        return;
    VEC_EACH (const struct inference, said, &state->alignment->inferences)
        if (said->subject == file && said->result == recorded->process->file)
            return;
    state_infer(state,
                (struct inference){
                    file, "allocator", recorded->process->file,
                    .evidence = "the nearest in size of those that its rank and device allow"});
}

static int64_t rank_or_file(int64_t rank, const struct origin *origin)
{
    return known(rank) ? rank : rank_in_path(origin->file);
}

static void add_writers_of_readings(struct align_state *state, struct origin *origin, int64_t kind,
                                    writer_list *writers)
{
    struct intern keys = {0};
    size_t first = writers->count;

    VEC_EACH (const struct reading, reading, &origin->log->readings) {
        int64_t key[] = {reading->pid, reading->rank, reading->device};
        if (reading->kind != kind)
            continue;
        size_t at = first + intern_bytes(&keys, key, sizeof key);
        if (at >= writers->count)
            VEC_PUSH(writers,
                     (struct writer){origin, reading->pid, rank_or_file(reading->rank, origin),
                                     reading->device, .message = NULL});
        ARENA_PUSH(&state->scratch, &writers->items[at].readings, reading);
    }
    for (size_t i = first; i < writers->count; i++) {
        struct writer *writer = &writers->items[i];
        struct counters peak = readings_peak(&writer->readings);
        writer->allocated_bytes = known(peak.allocated) ? peak.allocated : peak.requested;
        writer->reserved_bytes = peak.reserved;
    }
    intern_release(&keys);
}

static void assign(struct align_state *state, struct candidates *candidates,
                   const writer_list *writers)
{
    VEC_EACH (const struct writer, writer, writers) {
        const struct log *log = writer->origin->log;
        /* Some trainers print a summary for every device, also for those that they never used. */
        if (!writer->message && !writer->reserved_bytes && state->run->snapshots.count)
            continue;
        struct device_process *recorded = device_process_for(state, candidates, writer, writers);
        if (writer->message)
            ARENA_PUSH(state->arena, &recorded->allocator.messages,
                       (struct message_ref){log, writer->message - log->oom_messages.items});
        else
            readings_add(state->arena, recorded, &writer->readings, log);
        if (!writer->message || recorded->allocator.messages.count == 1)
            infer_allocator(state, writer, recorded);
    }
}

void device_processes_from_logs(struct align_state *state)
{
    /* Those that say most about their process come first. */
    static const int64_t kinds[] = {READING_PROFILER, READING_SUMMARY, READING_TIMELINE};
    struct candidates candidates = {.by_pid.arena = &state->scratch,
                                    .by_rank.arena = &state->scratch};
    writer_list writers = {0};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        VEC_EACH (struct origin, origin, &state->origins)
            add_writers_of_readings(state, origin, kinds[i], &writers);
    assign(state, &candidates, &writers);
    writers.count = 0;
    VEC_EACH (struct origin, origin, &state->origins)
        VEC_EACH (const struct oom_message, message, &origin->log->oom_messages)
            VEC_PUSH(&writers,
                     (struct writer){origin, message->pid, rank_or_file(message->rank, origin),
                                     message->device, message->allocated_bytes,
                                     message->reserved_bytes, .message = message});
    assign(state, &candidates, &writers);
    VEC_RELEASE(&writers);
}
