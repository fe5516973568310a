/* Decides which of the GPUs that the logs name are the same.
 *
 * A UUID settles it. A bus id or an index recurs on every host, so it counts only while nothing
 * speaks against it, and where the files share none of the three, their samples must agree. */
#include <ctype.h>
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/text.h"

enum identity_key { BY_BUS_ID, BY_INDEX, BY_SAMPLES, IDENTITY_KEYS };

static const char *const key_evidence[] = {"the same bus id", "the same index",
                                           "no other GPU whose samples fit as well"};

/* Samples compared: enough for a majority, and quick for long logs. */
enum { DISTANCE_PROBES = 64 };

/* Two loggers of one GPU differ by less than this, which is also about what an idle GPU shows. */
#define SAME_LEVEL_BYTES (64 * MIB)

/* Takes what the GPU's description still lacks. */
static void describe(struct gpu *gpu, const struct logged_gpu *more)
{
    struct gpu_row *row = &gpu->row;

    row->uuid = row->uuid ? row->uuid : more->uuid;
    row->host = row->host ? row->host : more->host;
    row->index = known(row->index) ? row->index : more->index;
    row->total_bytes = larger(row->total_bytes, more->total_bytes);
    if (!row->name || (more->name && strstr(row->name, "...")))
        row->name = more->name;
    gpu->bus_id = gpu->bus_id ? gpu->bus_id : more->bus_id;
}

/* One for each UUID, and for each GPU that a file names without one. */
static void add_gpus(struct align_state *state)
{
    struct map places = {0};

    VEC_EACH_POINTER (struct log_series, logged, &state->log_series) {
        const struct origin *origin = logged->origin;
        struct logged_gpu named = known(logged->logged_gpu)
                                      ? origin->log->gpus.items[logged->logged_gpu]
                                      : logged_gpu_missing;
        uint64_t key = named.uuid ? hash_string(named.uuid)
                                  : hash_mix((uintptr_t)origin, (uint64_t)logged->logged_gpu);
        size_t place = (size_t)*map_at(&places, key, (int64_t)state->gpus.count);
        if (place == state->gpus.count) {
            struct gpu *gpu = arena_alloc(state->arena, sizeof *gpu);
            *gpu = (struct gpu){{.index = NO_VALUE, .total_bytes = NO_VALUE, .state = gpu},
                                .merged_by = "the same UUID"};
            ARENA_PUSH(state->arena, &state->gpus, gpu);
        }
        named.host = named.host ? named.host : origin->host;
        named.total_bytes = larger(named.total_bytes, logged->total_bytes);
        describe(state->gpus.items[place], &named);
        ARENA_PUSH(state->arena, &state->gpus.items[place]->log_series, logged);
    }
    map_release(&places);
}

/* The boxed table cuts a name with "...", perhaps in the middle; the vendor's may be left out. */
static bool models_differ(const char *a, const char *b)
{
    if (!a || !b)
        return false;
    a += starts_with(a, "NVIDIA ") ? strlen("NVIDIA ") : 0;
    b += starts_with(b, "NVIDIA ") ? strlen("NVIDIA ") : 0;
    while (*a && *a == *b)
        a++, b++;
    return *a && *b && *a != '.' && *b != '.';
}

/* Totals may differ by a tenth, since tools differ on the memory that ECC and the driver take. */
static bool described_apart(const struct gpu *a, const struct gpu *b)
{
    int64_t total_gap = known_difference(a->row.total_bytes, b->row.total_bytes);

    return !names_may_equal(a->row.uuid, b->row.uuid) || !names_may_equal(a->bus_id, b->bus_id) ||
           !may_equal(a->row.index, b->row.index) || !names_may_equal(a->row.host, b->row.host) ||
           models_differ(a->row.name, b->row.name) ||
           (known(total_gap) && llabs(total_gap) > a->row.total_bytes / 10);
}

/* "node1.csv" and "node12.csv" */
static bool differ_in_numbers_only(const char *a, const char *b)
{
    while (*a || *b) {
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, "0123456789");
            b += strspn(b, "0123456789");
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return true;
}

static bool overlap(const struct series *a, const struct series *b)
{
    return a->clock == b->clock && a->points.items[0].time_ns <= VEC_LAST(&b->points)->time_ns &&
           b->points.items[0].time_ns <= VEC_LAST(&a->points)->time_ns;
}

/* How far the sample lies outside the range that the series showed then; NO_VALUE in a gap. */
static int64_t gap_to(const struct series *series, struct point sample, int64_t slack_ns)
{
    const struct point *near = series_near(series, sample.time_ns);
    const struct point *first = series->points.items, *end = first + series->points.count;

    if (!near)
        return NO_VALUE;
    struct byte_range range = {near->bytes, near->bytes};
    for (int direction = -1; direction <= 1; direction += 2)
        for (ptrdiff_t i = near - first + direction; i >= 0 && i < end - first; i += direction) {
            range.low = smaller(range.low, first[i].bytes);
            range.high = larger(range.high, first[i].bytes);
            if (llabs(first[i].time_ns - sample.time_ns) > slack_ns)
                break;
        }
    return sample.bytes < range.low ? sample.bytes - range.low
                                    : larger(sample.bytes - range.high, 0);
}

/* The mean gap between two GPU-wide figures: NO_VALUE if they cannot be compared, and INT64_MAX if
 * they cannot be of one GPU. The processes' sum may lie below memory.used, but not above. */
static int64_t series_distance(const struct log_series *a, const struct log_series *b)
{
    const point_list *points = &a->series.points;
    int64_t sum = 0, compared = 0, busy = 0, contradicting = 0;

    if (!overlap(&a->series, &b->series))
        return NO_VALUE;
    size_t first = points_until(points, b->series.points.items[0].time_ns - 1);
    size_t end = points_until(points, VEC_LAST(&b->series.points)->time_ns);
    for (size_t i = first; i < end; i += (end - first) / DISTANCE_PROBES + 1) {
        int64_t gap =
            gap_to(&b->series, points->items[i], a->series.resolution_ns + b->series.resolution_ns);
        if (!known(gap))
            continue;
        bool hidden = a->kind != b->kind && (gap > 0) == (a->kind == SERIES_OF_GPU);
        sum += llabs(gap);
        compared++;
        busy += points->items[i].bytes > SAME_LEVEL_BYTES || llabs(gap) > SAME_LEVEL_BYTES;
        contradicting += llabs(gap) > SAME_LEVEL_BYTES && !hidden;
    }
    return contradicting * 2 > busy + 1 ? INT64_MAX : compared ? sum / compared : NO_VALUE;
}

static bool is_gpu_wide(const struct log_series *logged)
{
    return logged->kind != SERIES_OF_PROCESS && logged->series.points.count;
}

/* One logger, started for each host or GPU, leaves numbered files. These show different GPUs. */
static bool are_numbered_files(const struct log_series *a, const struct log_series *b)
{
    return a->origin != b->origin && a->kind == b->kind && a->stamps == b->stamps &&
           differ_in_numbers_only(a->origin->file, b->origin->file) &&
           (a->stamps == STAMP_NONE || overlap(&a->series, &b->series));
}

/* Lower is likelier; INT64_MAX if the two are not one GPU. */
static int64_t gpu_distance(const struct gpu *a, const struct gpu *b)
{
    int64_t in_time = NO_VALUE, in_peak = NO_VALUE;

    if (described_apart(a, b))
        return INT64_MAX;
    VEC_EACH_POINTER (struct log_series, one, &a->log_series)
        for (size_t i = 0; is_gpu_wide(one) && i < b->log_series.count; i++) {
            const struct log_series *other = b->log_series.items[i];
            if (!is_gpu_wide(other))
                continue;
            if (are_numbered_files(one, other))
                return INT64_MAX;
            in_time = larger(in_time, series_distance(one, other));
            in_peak = smaller(in_peak, llabs(one->peak_bytes - other->peak_bytes));
        }
    return known(in_time) ? in_time : known(in_peak) ? SAME_LEVEL_BYTES + in_peak : MAX_SIZE_BYTES;
}

static bool share_key(const struct gpu *a, const struct gpu *b, enum identity_key key)
{
    switch (key) {
    case BY_BUS_ID:
        return a->bus_id && same_string(a->bus_id, b->bus_id);
    case BY_INDEX:
        return known(a->row.index) && a->row.index == b->row.index;
    default:
        return !(a->row.uuid && b->row.uuid) && !(a->bus_id && b->bus_id) &&
               !(known(a->row.index) && known(b->row.index));
    }
}

static void merge(struct align_state *state, struct gpu *into, struct gpu *from,
                  enum identity_key key)
{
    const struct gpu_row *row = &from->row;

    describe(into, &(struct logged_gpu){row->index, row->uuid, from->bus_id, row->name, row->host,
                                        .total_bytes = row->total_bytes});
    into->merged_by = key_evidence[key];
    VEC_EACH_POINTER (struct log_series, logged, &from->log_series)
        ARENA_PUSH(state->arena, &into->log_series, logged);
    from->merged_into = into;
}

struct candidate {
    struct gpu *a, *b;
    int64_t distance;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *x = left, *y = right;

    if (x->distance != y->distance)
        return COMPARE(x->distance, y->distance);
    return x->a != y->a ? COMPARE(x->a->position, y->a->position)
                        : COMPARE(x->b->position, y->b->position);
}

static struct gpu *survivor(struct gpu *gpu)
{
    while (gpu->merged_into)
        gpu = gpu->merged_into;
    return gpu;
}

/* The likeliest pairs are merged first. Two GPUs that both have a UUID are known to differ, as are
 * those of two hosts, and so are not compared. */
static void merge_by(struct align_state *state, enum identity_key key)
{
    VEC(struct candidate) candidates = {0};
    struct lookup earlier = {.arena = &state->scratch}, without_uuid = {.arena = &state->scratch};

    for (size_t i = 0; i < state->gpus.count; i++) {
        struct gpu *b = state->gpus.items[i];
        int64_t host = key_of(b->row.host);
        b->position = i;
        ITEMS_EACH (struct gpu, a, lookup_find(b->row.uuid ? &without_uuid : &earlier, host)) {
            int64_t distance = share_key(a, b, key) ? gpu_distance(a, b) : INT64_MAX;
            if (distance != INT64_MAX)
                VEC_PUSH(&candidates, (struct candidate){a, b, distance});
        }
        lookup_add(&earlier, host, b);
        if (!b->row.uuid)
            lookup_add(&without_uuid, host, b);
    }
    VEC_SORT(&candidates, compare_candidates);
    VEC_EACH (const struct candidate, candidate, &candidates) {
        struct gpu *a = survivor(candidate->a), *b = survivor(candidate->b);
        if (a != b && gpu_distance(a, b) != INT64_MAX)
            merge(state, a, b, key);
    }
    VEC_KEEP(struct gpu *, gpu, &state->gpus, !(*gpu)->merged_into);
    VEC_RELEASE(&candidates);
}

static struct origin *first_on_machine(struct origin *origin)
{
    while (origin->same_machine)
        origin = origin->same_machine;
    return origin;
}

/* Files that show one GPU were written on one machine, which takes the first one's name. */
static void find_machines(struct align_state *state)
{
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        VEC_EACH_POINTER (struct log_series, logged, &gpu->log_series) {
            struct origin *a = first_on_machine(gpu->log_series.items[0]->origin);
            struct origin *b = first_on_machine(logged->origin);
            if (a < b)
                b->same_machine = a;
            else if (b < a)
                a->same_machine = b;
        }
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        const struct origin *first = first_on_machine(gpu->log_series.items[0]->origin);
        gpu->machine = first->host ? first->host : first->file;
    }
}

void gpus_identify(struct align_state *state)
{
    add_gpus(state);
    for (enum identity_key key = 0; key < IDENTITY_KEYS; key++)
        merge_by(state, key);
    find_machines(state);
}
