/* What an out-of-memory message says about the rest of the GPU. */
#include "analysis/ledger/surroundings.h"

/* Sizes are printed with two decimals. */
static int64_t rounding_of(int64_t bytes)
{
    return known(bytes) ? unit_for(bytes)->bytes / 200 + 1 : 0;
}

/* `whole` less `part`, where a shortfall that rounding explains is none. */
static int64_t remainder_of(int64_t whole, int64_t part, int64_t rounding)
{
    int64_t rest = known_difference(whole, part);

    return known(rest) && rest < 0 && -rest <= rounding ? 0 : rest;
}

/* In a container, PyTorch does not recognise its own process and lists it among the others, under
 * the host's pid. It is taken to be the smallest one that is large enough to hold the allocator. */
static const struct oom_neighbour *find_caller(const struct oom_neighbour *first, size_t count,
                                               int64_t reserved_bytes)
{
    const struct oom_neighbour *caller = NULL;

    for (size_t i = 0; i < count; i++)
        if (first[i].used_bytes >= reserved_bytes &&
            (!caller || first[i].used_bytes < caller->used_bytes))
            caller = &first[i];
    return caller;
}

void surroundings_from_message(const struct device_process *recorded, const struct message_ref *ref,
                               struct surroundings *around)
{
    const struct oom_message *message = message_of(ref);
    const struct oom_neighbour *all = ref->log->oom_neighbours.items;
    VEC_BISECT(first, &ref->log->oom_neighbours, all[first].message >= ref->index);
    VEC_BISECT(end, &ref->log->oom_neighbours, all[end].message > ref->index);
    size_t count = end - first;
    int64_t reserved = message->reserved_bytes, process = message->process_bytes, others = 0;
    int64_t used = known_difference(message->capacity_bytes, message->free_bytes);
    int64_t rounding = rounding_of(message->capacity_bytes) + rounding_of(message->free_bytes) +
                       2 * rounding_of(reserved);
    /* A snapshot's moment is not the message's, and the figures have only two decimals. */
    enum evidence evidence = recorded->allocator.trace ? EVIDENCE_ESTIMATED : EVIDENCE_DERIVED;
    int64_t foreign = larger(around->foreign.bytes, 0);

    around->is_from_message = true;
    if (!known(reserved))
        return;
    const struct oom_neighbour *neighbours = count ? &all[first] : NULL;
    const struct oom_neighbour *caller =
        known(process) ? NULL : find_caller(neighbours, count, reserved);
    process = caller ? caller->used_bytes : process;
    around->other.count = known(process) ? 0 : NO_VALUE;
    /* On a MIG slice the message lists the processes of all slices, so none counts as a neighbour.
     */
    for (size_t i = 0; i < count && known(process) && !recorded->allocator.is_mig_slice; i++)
        if (&neighbours[i] != caller && known(neighbours[i].used_bytes)) {
            others += neighbours[i].used_bytes;
            rounding += rounding_of(neighbours[i].used_bytes);
            other_processes_add(&around->other, neighbours[i].pid, neighbours[i].used_bytes, NULL);
        }

    int64_t outside = remainder_of(process, reserved + foreign, rounding);
    int64_t rest =
        remainder_of(used, known(process) ? process + others : reserved + foreign, rounding);
    if (outside >= 0) {
        around->outside =
            (struct figure){outside + foreign, caller && count > 1 ? EVIDENCE_ESTIMATED : evidence};
        around->others = (struct figure){others, evidence};
    }
    if (rest >= 0 && (outside >= 0 || !known(process))) {
        *(known(process) ? &around->unlisted : &around->unexplained) =
            (struct figure){rest, evidence};
        around->fills_gpu = true;
        around->sum_evidence = evidence;
    } else if (known(rest) || known(outside)) {
        around->disagreement_bytes = -smaller(rest, outside);
        if (around->disagreement_bytes > 0)
            around->disagreement = DISAGREEMENT_MESSAGE_PARTS;
    }
}
