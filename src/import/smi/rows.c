#include "import/smi/rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "import/smi/figures.h"

enum {
    MAX_GPUS = 32,       /* in one host, where that must be guessed */
    SURVEY_ROWS = 65536, /* two hours of eight GPUs, in 11 MiB */
    BATCH_ROWS = 256,    /* few enough to stay in the processor's cache */
};

/* Rows this close together, on either side of a midnight, are of consecutive days. */
#define OVERNIGHT_NS (DAY_NS / 4)

static enum time_form commonest_form(const struct smi_rows *rows)
{
    size_t counts[TIME_FORMS] = {0};
    enum time_form best = TIME_DATED;

    VEC_EACH (const struct smi_row, row, &rows->waiting)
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

    VEC_EACH (struct smi_row, row, &rows->waiting) {
        bool odd = row->time.form != usual && row->time.form != TIME_ABSENT;
        if (usual == TIME_UNREADABLE || (odd && row->borrowed_time))
            row->time = written_time_absent;
        else if (odd && !(usual == TIME_YEAR_LAST && row->time.form == TIME_DATED))
            continue;
        if (row != &rows->waiting.items[kept++])
            rows->waiting.items[kept - 1] = *row;
    }
    source->damaged_records += (int64_t)(rows->waiting.count - kept);
    if (kept < rows->waiting.count)
        source_add_note(source, "skipped rows whose time is unlike the others'");
    rows->waiting.count = kept;
    if (usual == TIME_UNREADABLE)
        source_add_note(source, "times such as '%.40s' are not understood and are left out",
                        rows->first_time);
}

/* Dates such as 03/07/2026: one with a 13 settles the order, and so does a midnight, across which
 * the wrong order leaps by a month. */
static void survey_days(const struct smi_rows *rows, struct smi_survey *survey)
{
    bool day_first = true, month_first = true, differ = false, one_day = true;
    bool day_follows = false, month_follows = false;
    const struct written_time *last = NULL;

    VEC_EACH (const struct smi_row, row, &rows->waiting) {
        const struct written_time *time = &row->time;
        if (time->form != TIME_YEAR_LAST)
            continue;
        day_first &= known(time->day_first_ns);
        month_first &= known(time->stamp.ns);
        differ |= time->day_first_ns != time->stamp.ns;
        if (last && day_first && month_first) {
            int64_t by_day = llabs(time->day_first_ns - last->day_first_ns);
            int64_t by_month = llabs(time->stamp.ns - last->stamp.ns);
            one_day &= by_day == by_month && by_day < DAY_NS;
            day_follows |= by_day != by_month && by_day <= OVERNIGHT_NS;
            month_follows |= by_day != by_month && by_month <= OVERNIGHT_NS;
        }
        last = time;
    }
    if (day_first != month_first)
        survey->days = day_first ? DAYS_DAY_FIRST : DAYS_MONTH_FIRST;
    else if (day_first && day_follows != month_follows)
        survey->days = day_follows ? DAYS_DAY_FIRST : DAYS_MONTH_FIRST;
    else if (day_first && one_day && last)
        survey->days = DAYS_ONE_DAY;
    else
        survey->days = differ ? DAYS_UNDECIDED : DAYS_MONTH_FIRST;
}

static void settle_days(struct smi_rows *rows)
{
    enum { MAX_DAYS = 36500 };

    VEC_EACH (struct smi_row, row, &rows->waiting) {
        struct stamp *stamp = &row->time.stamp;
        if (row->time.form == TIME_YEAR_LAST && rows->survey.days == DAYS_DAY_FIRST) {
            stamp->ns = row->time.day_first_ns;
        } else if (row->time.form == TIME_YEAR_LAST && rows->survey.days == DAYS_ONE_DAY &&
                   stamp->ns != row->time.day_first_ns) {
            *stamp =
                (struct stamp){STAMP_RELATIVE, stamp->ns % DAY_NS, stamp->resolution_ns, NO_VALUE};
            row->time.form = TIME_OF_DAY;
        }
        if (row->time.form == TIME_OF_DAY) {
            rows->midnights +=
                stamp->ns < rows->time_of_day_ns - DAY_NS / 2 && rows->midnights < MAX_DAYS;
            rows->time_of_day_ns = stamp->ns;
            stamp->ns += rows->midnights * DAY_NS;
        }
    }
}

/* A column called "gpu" is the index if its values are small and come about equally often, unless
 * an index column tells the GPUs apart. */
static bool has_index_column(const struct smi_rows *rows)
{
    size_t counts[MAX_GPUS] = {0}, most = 0, least = SIZE_MAX;
    int64_t index = NO_VALUE;
    bool of_processes = false;

    VEC_EACH (const struct smi_row, row, &rows->waiting) {
        if (!known(row->maybe_index))
            continue;
        if (row->maybe_index >= MAX_GPUS || (known(index) && row->index != index))
            return false;
        index = row->index;
        counts[row->maybe_index]++;
        of_processes |= row->of_process;
    }
    for (size_t i = 0; i < MAX_GPUS; i++) {
        most = counts[i] > most ? counts[i] : most;
        least = counts[i] && counts[i] < least ? counts[i] : least;
    }
    return most && (least >= most / 2 || of_processes);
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
    return last && last->line && last->block == row->block && last->host == row->host &&
           gap_ns(last, row) <= within_ns;
}

/* How many nameless rows nearly every burst has; 0 if the bursts are uneven. */
static size_t burst_size(const struct smi_rows *rows, int64_t within_ns, size_t *bursts)
{
    size_t rows_in[MAX_GPUS + 1] = {0}, total = 0, size = 0;
    const struct smi_row *last = NULL;

    *bursts = 0;
    VEC_EACH (const struct smi_row, row, &rows->waiting) {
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

static void number_within_bursts(struct smi_rows *rows)
{
    const struct smi_survey *survey = &rows->survey;
    struct smi_row *last = &rows->last_nameless;

    VEC_EACH (struct smi_row, row, &rows->waiting)
        if (is_nameless(row)) {
            row->index = in_one_burst(last, row, survey->burst_ns)
                             ? (last->index + 1) % (int64_t)survey->burst
                             : 0;
            *last = *row;
        }
}

/* Rows that share a time in whole seconds may as well be quick polls of one GPU. Then each is more
 * like the row before it than like the row a burst earlier. */
static bool may_be_one_gpu(const struct smi_rows *rows, size_t burst)
{
    const struct smi_row *all = rows->waiting.items;
    size_t unlike_last = 0, unlike_earlier = 0;

    if (all[0].borrowed_time || all[0].time.stamp.resolution_ns < SECOND_NS)
        return false;
    for (size_t i = burst; i < rows->waiting.count; i++) {
        unlike_last += all[i].bytes[SMI_USED] != all[i - 1].bytes[SMI_USED];
        unlike_earlier += all[i].bytes[SMI_USED] != all[i - burst].bytes[SMI_USED];
    }
    return unlike_last <= unlike_earlier;
}

/* Without an index column, the GPUs of a host show as even bursts of rows, in the order of their
 * indices: under one header, or moments apart. */
static void survey_bursts(struct smi_rows *rows, struct source *source)
{
    static const int64_t spans_ms[] = {0, 5, 15, 40, 100, 300};
    enum { LONE_BURST_MS = 15 };
    size_t untimed = 0, bursts;

    VEC_EACH (const struct smi_row, row, &rows->waiting)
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
            rows->survey.burst = gpus;
            rows->survey.burst_ns = spans_ms[i] * MILLISECOND_NS;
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
        SAMPLES_PUSH(&log->process_samples,
                     (struct process_sample){row->time.stamp, gpu, poll, row->pid, bytes[SMI_USED],
                                             row->process_name, row->process_type});
    else
        SAMPLES_PUSH(&log->gpu_samples,
                     (struct gpu_sample){row->time.stamp, gpu, poll, bytes[SMI_USED],
                                         bytes[SMI_TOTAL], bytes[SMI_RESERVED], bytes[SMI_FREE],
                                         row->utilization_percent, NULL});
}

/* A poll ends where a GPU or process comes again, at a header and at a pause. One GPU's processes
 * are listed at once, while the next GPU may take a while to answer. */
static void add_samples(struct smi_rows *rows, struct log *log)
{
    const struct smi_row *last = &rows->last;

    if (!rows->has_begun) {
        rows->poll = smi_next_poll(log) - 1;
        rows->last_gpu = rows->overrun_block = NO_VALUE;
    }
    rows->has_begun = true;
    VEC_EACH (struct smi_row, row, &rows->waiting) {
        int64_t gpu = gpu_of(row, &rows->gpus, log);
        int64_t pause_ns = (gpu == rows->last_gpu ? 20 : 500) * MILLISECOND_NS;
        int64_t *seen = map_at(&rows->last_polls,
                               (uint64_t)(known(gpu) ? gpu + 1 : 0) << 33 |
                                   (uint64_t)(known(row->pid) ? row->pid + 1 : 0),
                               NO_VALUE);
        bool same_block = last->line && last->block == row->block, is_again = *seen == rows->poll;
        if (same_block && is_again)
            rows->overrun_block = row->block;
        /* A date line dates one poll, not a loop. */
        if (row->borrowed_time && row->block == rows->overrun_block)
            row->time = written_time_absent;
        rows->poll += !same_block || is_again || gap_ns(last, row) > pause_ns;
        *seen = rows->poll;
        add_sample(row, gpu, rows->poll, log);
        last = row;
        rows->last_gpu = gpu;
    }
    rows->last = *last;
}

/* Moves the waiting rows into the log, after a survey of them if there was none. Each step of a
 * survey needs the rows as the step before left them. False, with the rows still waiting, if their
 * dates read in two ways; unless `is_last`, a single day may yet be followed by a telling one. */
static bool pass_on(struct smi_rows *rows, struct source *source, bool is_last)
{
    struct smi_survey *survey = &rows->survey;
    bool surveys = !rows->is_surveyed;

    if (!rows->waiting.count)
        return true;
    if (surveys) {
        int64_t block = rows->waiting.items[0].block;
        bool is_loop = rows->waiting.count > MAX_GPUS && block == VEC_LAST(&rows->waiting)->block;
        *survey = (struct smi_survey){.undated_block = is_loop ? block : NO_VALUE};
    }
    VEC_EACH (struct smi_row, row, &rows->waiting)
        if (row->borrowed_time && row->block == survey->undated_block)
            row->time = written_time_absent;
    if (surveys)
        survey->usual_form = commonest_form(rows);
    drop_odd_times(rows, survey->usual_form, source);
    if (surveys)
        survey_days(rows, survey);
    if (survey->days == DAYS_UNDECIDED || (survey->days == DAYS_ONE_DAY && !is_last))
        return false;
    settle_days(rows);
    if (survey->days == DAYS_ONE_DAY && rows->time_of_day_ns)
        source_add_note(
            source,
            "the day cannot be told from the month in '%.40s', so only the time of day is used",
            rows->first_time);
    if (surveys)
        survey->has_index = has_index_column(rows);
    VEC_EACH (struct smi_row, row, &rows->waiting)
        if (survey->has_index && known(row->maybe_index) && row->maybe_index < MAX_GPUS)
            row->index = row->maybe_index;
    if (surveys)
        survey_bursts(rows, source);
    if (survey->burst)
        number_within_bursts(rows);
    add_samples(rows, &source->log);
    rows->waiting.count = 0;
    if (surveys)
        VEC_RELEASE(&rows->waiting);
    rows->is_surveyed = true;
    return true;
}

void smi_rows_add(struct smi_rows *rows, const struct smi_row *row, struct source *source)
{
    VEC_PUSH(&rows->waiting, *row);
    rows->count++;
    /* A survey that decided nothing is repeated at twice the rows, which keeps the work linear. */
    size_t waiting = rows->waiting.count;
    if (rows->is_surveyed ? waiting == BATCH_ROWS
                          : waiting >= SURVEY_ROWS && !(waiting & (waiting - 1)))
        pass_on(rows, source, false);
}

void smi_rows_change_columns(struct smi_rows *rows, struct source *source)
{
    if (rows->is_surveyed)
        pass_on(rows, source, false);
    rows->is_surveyed = false;
}

int smi_rows_finish(struct smi_rows *rows, struct source *source, struct error *err)
{
    if (pass_on(rows, source, true))
        return 0;
    return error_set(err,
                     "line %" PRId64 ": cannot tell the day from the month in dates such as "
                     "'%.40s'; write the year first, as in 2026/07/03 22:11:09",
                     rows->waiting.items[0].line, rows->first_time);
}

void smi_rows_release(struct smi_rows *rows)
{
    VEC_RELEASE(&rows->waiting);
    map_release(&rows->gpus);
    map_release(&rows->last_polls);
}
