#include "import/smi/rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "import/smi/figures.h"

enum { MAX_GPUS = 32 /* in one host, where that must be guessed */ };

static enum time_form commonest_form(const struct smi_rows *rows)
{
    size_t counts[TIME_FORMS] = {0};
    enum time_form best = TIME_DATED;

    VEC_EACH (const struct smi_row, row, &rows->all)
        counts[row->time.form]++;
    for (enum time_form form = TIME_UNREADABLE; form < TIME_FORMS; form++)
        if (counts[form] > counts[best])
            best = form;
    return best;
}

/* A row that lost its start can still hold something like a time, but not one like the others'. */
static void drop_odd_times(struct smi_rows *rows, enum time_form usual, struct source *source)
{
    size_t kept = 0;

    VEC_EACH (struct smi_row, row, &rows->all) {
        bool odd = row->time.form != usual && row->time.form != TIME_ABSENT;
        if (usual == TIME_UNREADABLE || (odd && row->borrowed_time))
            row->time = written_time_absent;
        else if (odd && !(usual == TIME_YEAR_LAST && row->time.form == TIME_DATED))
            continue;
        rows->all.items[kept++] = *row;
    }
    source->damaged_records += (int64_t)(rows->all.count - kept);
    if (kept < rows->all.count)
        source_add_note(source, "skipped rows whose time is unlike the others'");
    rows->all.count = kept;
    if (usual == TIME_UNREADABLE)
        source_add_note(source, "times such as '%.40s' are not understood and are left out",
                        rows->first_time);
}

static int settle_day_order(struct smi_rows *rows, struct error *err)
{
    bool day_first = true, month_first = true, differ = false;

    VEC_EACH (const struct smi_row, row, &rows->all) {
        if (row->time.form == TIME_YEAR_LAST) {
            day_first &= known(row->time.day_first_ns);
            month_first &= known(row->time.stamp.ns);
            differ |= row->time.day_first_ns != row->time.stamp.ns;
        }
    }
    if (differ && day_first == month_first)
        return error_set(err,
                         "line %" PRId64 ": cannot tell the day from the month in dates such as "
                         "'%.40s'; write the year first, as in 2026/07/03 22:11:09",
                         rows->all.items[0].line, rows->first_time);
    VEC_EACH (struct smi_row, row, &rows->all)
        if (row->time.form == TIME_YEAR_LAST && day_first)
            row->time.stamp.ns = row->time.day_first_ns;
    return 0;
}

static void count_midnights(struct smi_rows *rows)
{
    enum { MAX_DAYS = 36500 };
    int64_t days = 0, last_ns = 0;

    VEC_EACH (struct smi_row, row, &rows->all) {
        if (row->time.form == TIME_OF_DAY) {
            days += row->time.stamp.ns < last_ns - DAY_NS / 2 && days < MAX_DAYS;
            last_ns = row->time.stamp.ns;
            row->time.stamp.ns += days * DAY_NS;
        }
    }
}

/* A column called "gpu" is the index if its values are small and come about equally often, unless
 * an index column tells the GPUs apart. */
static void settle_index_column(struct smi_rows *rows)
{
    size_t counts[MAX_GPUS] = {0}, most = 0, least = SIZE_MAX;
    int64_t index = NO_VALUE;
    bool of_processes = false;

    VEC_EACH (const struct smi_row, row, &rows->all) {
        if (!known(row->maybe_index))
            continue;
        if (row->maybe_index >= MAX_GPUS || (known(index) && row->index != index))
            return;
        index = row->index;
        counts[row->maybe_index]++;
        of_processes |= row->of_process;
    }
    for (size_t i = 0; i < MAX_GPUS; i++) {
        most = counts[i] > most ? counts[i] : most;
        least = counts[i] && counts[i] < least ? counts[i] : least;
    }
    if (!most || (least < most / 2 && !of_processes))
        return;
    VEC_EACH (struct smi_row, row, &rows->all)
        if (known(row->maybe_index))
            row->index = row->maybe_index;
}

static bool is_nameless(const struct smi_row *row)
{
    return !row->of_process && !known(row->index) && !row->uuid && !row->bus_id;
}

/* NO_VALUE unless both have times. */
static int64_t gap_ns(const struct smi_row *earlier, const struct smi_row *later)
{
    if (!known(earlier->time.stamp.ns) || !known(later->time.stamp.ns))
        return NO_VALUE;
    return llabs(later->time.stamp.ns - earlier->time.stamp.ns);
}

static bool in_one_burst(const struct smi_row *last, const struct smi_row *row, int64_t within_ns)
{
    return last && last->block == row->block && last->host == row->host &&
           gap_ns(last, row) <= within_ns;
}

/* How many nameless rows nearly every burst has; 0 if the bursts are uneven. */
static size_t burst_size(const struct smi_rows *rows, int64_t within_ns, size_t *bursts)
{
    size_t rows_in[MAX_GPUS + 1] = {0}, total = 0, size = 0;
    const struct smi_row *last = NULL;

    *bursts = 0;
    VEC_EACH (const struct smi_row, row, &rows->all) {
        if (!is_nameless(row))
            continue;
        if (!in_one_burst(last, row, within_ns)) {
            rows_in[size <= MAX_GPUS ? size : 0] += size;
            size = 0;
            ++*bursts;
        }
        size++, total++;
        last = row;
    }
    /* The last burst may be cut short, so it only counts if it is alone. */
    if (*bursts == 1)
        return size <= MAX_GPUS ? size : 0;
    total -= size;
    for (size_t usual = size ? size : 1; total && usual <= MAX_GPUS; usual++)
        if (rows_in[usual] * 10 >= total * 9)
            return usual;
    return 0;
}

static void number_within_bursts(struct smi_rows *rows, int64_t within_ns, size_t gpus)
{
    const struct smi_row *last = NULL;

    VEC_EACH (struct smi_row, row, &rows->all) {
        if (is_nameless(row)) {
            row->index =
                last && in_one_burst(last, row, within_ns) ? (last->index + 1) % (int64_t)gpus : 0;
            last = row;
        }
    }
}

/* Rows that share a time in whole seconds may as well be quick polls of one GPU. Then each is more
 * like the row before it than like the row a burst earlier. */
static bool may_be_one_gpu(const struct smi_rows *rows, size_t burst)
{
    const struct smi_row *all = rows->all.items;
    size_t unlike_last = 0, unlike_earlier = 0;

    if (all[0].borrowed_time || all[0].time.stamp.resolution_ns < SECOND_NS)
        return false;
    for (size_t i = burst; i < rows->all.count; i++) {
        unlike_last += all[i].bytes[SMI_USED] != all[i - 1].bytes[SMI_USED];
        unlike_earlier += all[i].bytes[SMI_USED] != all[i - burst].bytes[SMI_USED];
    }
    return unlike_last <= unlike_earlier;
}

/* Without an index column, the GPUs of a host show as even bursts of rows, in the order of their
 * indices: under one header, or moments apart. */
static void number_nameless_gpus(struct smi_rows *rows, struct source *source)
{
    static const int64_t spans_ms[] = {0, 5, 15, 40, 100, 300};
    enum { LONE_BURST_MS = 15 };
    size_t untimed = 0, bursts;

    VEC_EACH (const struct smi_row, row, &rows->all)
        untimed += is_nameless(row) && !known(row->time.stamp.ns);
    for (size_t i = 0; i < COUNT_OF(spans_ms); i++) {
        size_t gpus = burst_size(rows, spans_ms[i] * MILLISECOND_NS, &bursts);
        if (!bursts)
            return;
        if (gpus > 1 && may_be_one_gpu(rows, gpus)) {
            source_add_note(source, "the rows name no GPU and share their times: read as one GPU");
            return;
        }
        if (gpus > 1 && (bursts > 2 || (!untimed && spans_ms[i] <= LONE_BURST_MS))) {
            number_within_bursts(rows, spans_ms[i] * MILLISECOND_NS, gpus);
            source_add_note(source, "the rows name no GPU and come %zu at a time: read as %zu GPUs",
                            gpus, gpus);
            return;
        }
    }
    if (untimed > bursts)
        source_add_note(source, "the rows name no GPU and have no times: read as one GPU");
}

/* `seen` spares log_gpu from spelling a UUID anew for every row. */
static int64_t gpu_of(const struct smi_row *row, struct map *seen, struct log *log)
{
    struct logged_gpu gpu = {row->index,    row->uuid, row->bus_id,
                             row->gpu_name, row->host, row->bytes[SMI_TOTAL],
                             NO_VALUE,      NO_VALUE};

    if (row->of_process && !known(row->index) && !row->uuid && !row->bus_id && !row->gpu_name &&
        !row->host)
        return NO_VALUE;
    int64_t *index = map_at(seen, hash_bytes(0, &gpu, sizeof gpu), NO_VALUE);
    if (!known(*index))
        *index = log_gpu(log, gpu);
    return *index;
}

static void add_sample(const struct smi_row *row, int64_t gpu, int64_t poll, struct log *log)
{
    const int64_t *bytes = row->bytes;

    if (row->of_process)
        *log_add_process_sample(log) = (struct process_sample){
            row->time.stamp,  gpu, poll, row->pid, bytes[SMI_USED], row->process_name,
            row->process_type};
    else
        *log_add_gpu_sample(log) = (struct gpu_sample){row->time.stamp,
                                                       gpu,
                                                       poll,
                                                       bytes[SMI_USED],
                                                       bytes[SMI_TOTAL],
                                                       bytes[SMI_RESERVED],
                                                       bytes[SMI_FREE],
                                                       row->utilization_percent,
                                                       NULL};
}

/* A poll ends where a GPU or process comes again, at a header and at a pause. One GPU's processes
 * are listed at once, while the next GPU may take a while to answer. */
static void add_samples(struct smi_rows *rows, struct log *log)
{
    struct map gpus = {0}, last_poll = {0};
    const struct smi_row *last = NULL;
    int64_t poll = smi_next_poll(log) - 1, last_gpu = NO_VALUE, overrun_block = NO_VALUE;

    VEC_EACH (struct smi_row, row, &rows->all) {
        int64_t gpu = gpu_of(row, &gpus, log);
        int64_t pause_ns = (gpu == last_gpu ? 20 : 500) * MILLISECOND_NS;
        int64_t *seen = map_at(&last_poll,
                               (uint64_t)(known(gpu) ? gpu + 1 : 0) << 33 |
                                   (uint64_t)(known(row->pid) ? row->pid + 1 : 0),
                               NO_VALUE);
        bool same_block = last && last->block == row->block;
        if (same_block && *seen == poll)
            overrun_block = row->block;
        if (row->borrowed_time && row->block == overrun_block) /* it dates one poll, not a loop */
            row->time = written_time_absent;
        poll += !same_block || *seen == poll || gap_ns(last, row) > pause_ns;
        *seen = poll;
        add_sample(row, gpu, poll, log);
        last = row;
        last_gpu = gpu;
    }
    map_release(&gpus);
    map_release(&last_poll);
}

/* A date line above one long loop dates none of its rows. */
static void drop_lone_date(struct smi_rows *rows)
{
    if (rows->all.count <= MAX_GPUS || rows->all.items[0].block != VEC_LAST(&rows->all)->block)
        return;
    VEC_EACH (struct smi_row, row, &rows->all)
        if (row->borrowed_time)
            row->time = written_time_absent;
}

int smi_rows_settle(struct smi_rows *rows, struct source *source, struct error *err)
{
    drop_lone_date(rows);
    drop_odd_times(rows, commonest_form(rows), source);
    if (settle_day_order(rows, err) < 0)
        return -1;
    count_midnights(rows);
    settle_index_column(rows);
    number_nameless_gpus(rows, source);
    add_samples(rows, &source->log);
    return 0;
}
