#include "import/cuda/cupti_records.h"

#include <string.h>

#include "base/text.h"
#include "import/cuda/activity.h"
#include "import/cuda/cupti_fields.h"

struct cupti_draft {
    struct cuda_event event;
    int64_t end_ns;
    enum cupti_record_kind kind;
    unsigned parts; /* a bit for each enum cupti_part that came on a line of its own */
    bool garbled;
    bool cut_in; /* began while the record before it still lacked its ids */
};

static bool has_line(const struct cupti_draft *draft, enum cupti_part part)
{
    return draft->parts & 1U << part;
}

static bool awaits(const struct cupti_draft *draft, enum cupti_part part)
{
    if (!draft || has_line(draft, part))
        return false;
    if (part == CUPTI_IDS)
        return !known(draft->event.pid);
    if (draft->kind != CUPTI_MEMORY2)
        return false;
    if (part == CUPTI_POOL)
        return !known(draft->event.pool_type);
    return has_line(draft, CUPTI_POOL) &&
           (part == CUPTI_SOURCE || !known(draft->event.pool_size_bytes));
}

static struct cupti_draft *latest_with_label(const struct cupti_records *records, uint64_t label)
{
    const int64_t *index = map_find(&records->latest_by_label, label);

    return index ? &records->drafts.items[*index] : NULL;
}

void cupti_records_begin(struct cupti_records *records, uint64_t label, enum cupti_record_kind kind,
                         const char *text)
{
    struct cupti_draft draft = {.event = cuda_event_missing(), .kind = kind};
    int64_t start_ns = NO_VALUE;

    draft.cut_in = awaits(latest_with_label(records, label), CUPTI_IDS);
    draft.garbled =
        !cupti_times(&text, &start_ns, &draft.end_ns) || !cupti_fields(text, &draft.event);
    draft.event.time = activity_stamp(start_ns);
    *map_at(&records->latest_by_label, label, 0) = (int64_t)records->drafts.count;
    VEC_PUSH(&records->drafts, draft);
}

bool cupti_records_continue(struct cupti_records *records, uint64_t label, enum cupti_part part,
                            const char *text)
{
    struct cupti_draft *labelled = latest_with_label(records, label);
    /* Labels that are times differ from line to line. */
    struct cupti_draft *draft =
        awaits(labelled, part) || !records->drafts.count ? labelled : VEC_LAST(&records->drafts);

    if (!awaits(draft, part)) {
        /* Two heads and then two lines of ids: either may belong to either. */
        if (part == CUPTI_IDS && labelled && labelled->cut_in)
            labelled->garbled = true;
        else if (part == CUPTI_IDS)
            records->source->damaged_records++;
        return part != CUPTI_SOURCE;
    }
    draft->parts |= 1U << part;
    if (part != CUPTI_SOURCE)
        draft->garbled |= !cupti_fields(text, &draft->event);
    else if (*text && !starts_with(text, "(null)") && !starts_with(text, "<null>"))
        draft->event.origin = intern_string(&records->source->log.strings, text);
    return true;
}

static bool is_whole(const struct cupti_draft *draft)
{
    const struct cuda_event *event = &draft->event;

    if (draft->garbled || !known(event->pid) || !known(event->device))
        return false;
    if (draft->kind == CUPTI_MEMORY)
        return known(draft->end_ns);
    if (draft->kind == CUPTI_MEMORY_POOL)
        return event->operation >= CUDA_POOL_CREATED && known(event->correlation);
    /* Without its pool's size, a block of a pool would be taken for an allocation of its own. */
    bool pool_is_told = event->pool_type == CUDA_POOL_LOCAL
                            ? known(event->pool_used_bytes)
                            : known(event->pool_type) || event->is_async == 0;
    return event->operation <= CUDA_RELEASE && known(event->correlation) && pool_is_told;
}

/* The printer of CUDA 12.4 writes the pid as streamId, the correlation id as processId and the
 * stream as correlationId. Positive if this record shows that, negative if it shows the opposite.
 * `pids` are those of the other kinds of record, which are always right. */
static int sign_of_mislabelling(const struct cupti_draft *draft, const struct map *pids)
{
    const struct cuda_event *event = &draft->event;

    if (!has_line(draft, CUPTI_IDS) || has_line(draft, CUPTI_SOURCE) ||
        event->stream == ACTIVITY_NO_ID)
        return -1;
    if (event->correlation == ACTIVITY_NO_ID)
        return 1;
    return !!map_find(pids, (uint64_t)event->stream) - !!map_find(pids, (uint64_t)event->pid);
}

static void mend_ids(struct cupti_records *records)
{
    struct map pids = {0};
    int64_t votes = 0;
    bool mended = false;

    VEC_EACH (const struct cupti_draft, draft, &records->drafts)
        if (draft->kind != CUPTI_MEMORY2 && !draft->garbled)
            map_at(&pids, (uint64_t)draft->event.pid, 0);
    VEC_EACH (const struct cupti_draft, draft, &records->drafts)
        if (draft->kind == CUPTI_MEMORY2 && !draft->garbled)
            votes += sign_of_mislabelling(draft, &pids);
    VEC_EACH (struct cupti_draft, draft, &records->drafts) {
        struct cuda_event printed = draft->event;
        /* A small number may equal a pid by chance, so pids only vote. */
        int sign = sign_of_mislabelling(draft, &(struct map){0});

        if (draft->kind != CUPTI_MEMORY2 || draft->garbled || (sign ? sign : votes) < 0)
            continue;
        draft->event.pid = printed.stream;
        draft->event.correlation = printed.pid;
        draft->event.stream = printed.correlation;
        mended = true;
    }
    if (mended)
        source_add_note(records->source, "put right the ids that the CUDA 12.4 printer mislabels");
    map_release(&pids);
}

/* A MEMORY line ends in its pid, so a cut there would make up a process. */
static void doubt_last_pid(struct cupti_records *records)
{
    if (!records->ends_in_mid_line || records->drafts.count < 2)
        return;
    struct cupti_draft *last = VEC_LAST(&records->drafts);
    if (last->kind == CUPTI_MEMORY && last->event.pid != last[-1].event.pid)
        last->garbled = true;
}

void cupti_records_finish(struct cupti_records *records)
{
    struct map with_operations = {0}; /* pids whose MEMORY records would repeat their MEMORY2 */

    VEC_EACH (struct cupti_draft, draft, &records->drafts)
        draft->garbled = !is_whole(draft);
    mend_ids(records);
    doubt_last_pid(records);
    VEC_EACH (const struct cupti_draft, draft, &records->drafts)
        if (draft->kind == CUPTI_MEMORY2 && !draft->garbled)
            map_at(&with_operations, (uint64_t)draft->event.pid, 0);
    VEC_EACH (const struct cupti_draft, draft, &records->drafts) {
        if (draft->garbled)
            records->source->damaged_records++;
        else if (draft->kind != CUPTI_MEMORY)
            activity_add(records->source, draft->event);
        else if (!map_find(&with_operations, (uint64_t)draft->event.pid))
            activity_add_lifetime(records->source, draft->event, draft->end_ns);
    }
    map_release(&with_operations);
    map_release(&records->latest_by_label);
    VEC_RELEASE(&records->drafts);
}
