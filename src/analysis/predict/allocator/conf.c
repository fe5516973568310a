#include "analysis/predict/allocator/conf.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define OWN_SEGMENT_BYTES (10 * MIB) /* from here on, a request gets a segment of its own size */

enum { MAX_DIVISIONS = 1 << 20 };

typedef bool value_reader(char *value, struct conf *conf);

struct conf conf_default(void)
{
    return (struct conf){.sizing.max_split_bytes = INT64_MAX,
                         .max_unsplit_tail_bytes = LARGE_PAGE_BYTES,
                         .large_segment_bytes = LARGE_PAGE_BYTES};
}

static bool read_mebibytes(const char *value, int64_t least_bytes, int64_t *bytes)
{
    int64_t count;

    if (!integer_parse(value, &count) || count < least_bytes / MIB)
        return false;
    *bytes = smaller(count, MAX_SIZE_BYTES / MIB) * MIB;
    return true;
}

static bool read_max_split(char *value, struct conf *conf)
{
    return read_mebibytes(value, conf->large_segment_bytes, &conf->sizing.max_split_bytes);
}

static bool read_unsplit_tail(char *value, struct conf *conf)
{
    return read_mebibytes(value, conf->large_segment_bytes, &conf->max_unsplit_tail_bytes);
}

static bool read_large_segment(char *value, struct conf *conf)
{
    bool is_valid = read_mebibytes(value, OWN_SEGMENT_BYTES + MIB, &conf->large_segment_bytes);

    conf->max_unsplit_tail_bytes = conf->large_segment_bytes;
    return is_valid;
}

static bool read_share(const char *value, double *share)
{
    char *end;

    *share = strtod(value, &end);
    return !*end && *share > 0 && *share <= 1;
}

static bool read_collection(char *value, struct conf *conf)
{
    return read_share(value, &conf->collection_threshold) && conf->collection_threshold < 1;
}

static bool read_fraction(char *value, struct conf *conf)
{
    return read_share(value, &conf->memory_fraction);
}

static bool read_expandable(char *value, struct conf *conf)
{
    conf->expandable = strcmp(value, "True") == 0;
    return conf->expandable || strcmp(value, "False") == 0;
}

static bool read_switch(char *value, struct conf *conf)
{
    struct conf unused = *conf;

    return read_expandable(value, &unused);
}

static bool read_count(char *value, struct conf *conf)
{
    int64_t count;

    (void)conf;
    return integer_parse(value, &count) && count >= 0;
}

/* PyTorch ignores a value of these that it cannot read. */
static bool read_anything(char *value, struct conf *conf)
{
    (void)conf;
    return *value;
}

static bool read_backend(char *value, struct conf *conf)
{
    (void)conf;
    return strcmp(value, "native") == 0;
}

static bool read_power_of_two(const char *text, int64_t *value)
{
    return integer_parse(text, value) && *value >= 0 && *value <= MAX_DIVISIONS &&
           (*value & (*value - 1)) == 0;
}

static void fill_slots(struct conf *conf, int first, int end, int64_t divisions)
{
    for (int slot = first; slot < end; slot++)
        conf->sizing.divisions[slot] = (int)divisions;
}

/* "256:1,512:2,>:4". The first size also fills the slots below it, and ">" those above the last. */
static bool read_division_list(char *list, struct conf *conf)
{
    int last_slot = 0;
    bool is_first = true;

    for (char *entry; list && *list && (entry = strsep(&list, ","));) {
        char *colon = strchr(entry, ':');
        int64_t mebibytes, divisions;
        if (!colon || !read_power_of_two(colon + 1, &divisions))
            return false;
        *colon = '\0';
        if (strcmp(entry, ">") == 0) {
            fill_slots(conf, last_slot + 1, ROUNDUP_SLOTS, divisions);
            continue;
        }
        if (!read_power_of_two(entry, &mebibytes) || mebibytes == 0)
            return false;
        last_slot = (int)smaller(__builtin_ctzll((uint64_t)mebibytes), ROUNDUP_SLOTS - 1);
        fill_slots(conf, is_first ? 0 : last_slot, last_slot + 1, divisions);
        is_first = false;
    }
    return true;
}

static bool read_divisions(char *value, struct conf *conf)
{
    int64_t divisions;

    if (value[0] == '[' && ends_with(value, "]")) {
        value[strlen(value) - 1] = '\0';
        return read_division_list(value + 1, conf);
    }
    if (!read_power_of_two(value, &divisions) || !divisions)
        return false;
    fill_slots(conf, 0, ROUNDUP_SLOTS, divisions);
    return true;
}

/* Those from `pinned_` on have no effect on the model, and are only checked. */
static const struct option {
    const char *key;
    value_reader *read;
    const char *wants;
    bool places_blocks;
} options[] = {
    {"expandable_segments", read_expandable, "True or False", true},
    {"max_split_size_mb", read_max_split,
     "a whole number from the segment size (20, or large_segment_size_mb)", true},
    {"max_non_split_rounding_mb", read_unsplit_tail,
     "a whole number from the segment size (20, or large_segment_size_mb)", true},
    {"large_segment_size_mb", read_large_segment, "a whole number above 10", true},
    {"roundup_power2_divisions", read_divisions, "a power of two, or a list like [256:1,>:4]",
     true},
    {"garbage_collection_threshold", read_collection, "a number between 0 and 1", true},
    {"per_process_memory_fraction", read_fraction, "a number above 0, at most 1", false},
    {"backend", read_backend, "native here, as cudaMallocAsync is not modelled", false},
    {"pinned_use_cuda_host_register", read_switch, "True or False", false},
    {"pinned_use_hip_host_register", read_switch, "True or False", false},
    {"pinned_use_background_threads", read_switch, "True or False", false},
    {"pinned_free_catch_all", read_switch, "True or False", false},
    {"release_lock_on_cudamalloc", read_switch, "True or False", false},
    {"release_lock_on_hipmalloc", read_switch, "True or False", false},
    {"throw_on_cudamalloc_oom", read_switch, "True or False", false},
    {"graph_capture_record_stream_reuse", read_switch, "True or False", false},
    {"pinned_num_register_threads", read_count, "a whole number", false},
    {"pinned_reserve_segment_size_mb", read_count, "a whole number", false},
    {"pinned_max_round_threshold_mb", read_count, "a whole number", false},
    {"pinned_max_cached_size_mb", read_count, "a whole number", false},
    {"expandable_segments_reserve", read_anything, "a share of the GPU, or a size like 40G", false},
    {"expandable_segments_reserve_by_class", read_anything, "a list like [name:0.5]", false},
};

static const struct option *option_of(const char *entry)
{
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *key = options[i].key;
        if (starts_with(entry, key) && strchr(":=", entry[strlen(key)]))
            return &options[i];
    }
    return NULL;
}

/* A copy without spaces, quotes or the variable's name. */
static char *bare_copy(const char *text)
{
    const char *name = strstr(text, "_ALLOC_CONF=");
    char *copy = xstrdup(name ? strchr(name, '=') + 1 : text), *end = copy;

    for (const char *next = copy; *next; next++)
        if (!isspace((unsigned char)*next) && *next != '"' && *next != '\'')
            *end++ = *next;
    *end = '\0';
    return copy;
}

/* Cuts off the next "key:value", at a comma outside brackets. NULL at the end. */
static char *next_entry(char **rest)
{
    char *entry = *rest + strspn(*rest, ","), *end = entry;

    for (bool in_list = false; *end && (in_list || *end != ','); end++)
        in_list = *end == '[' || (in_list && *end != ']');
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return *entry ? entry : NULL;
}

static int read_entry(char *entry, struct conf *conf, struct error *err)
{
    const struct option *option = option_of(entry);
    char *value = entry + strcspn(entry, ":=");

    if (!option)
        return error_misuse(err,
                            "'%.80s' is no allocator option; try expandable_segments:True, "
                            "max_split_size_mb:N, roundup_power2_divisions:N or "
                            "garbage_collection_threshold:X",
                            entry);
    if (*value != ':')
        return error_misuse(err, "'%.80s' lacks a colon; write it as key:value", entry);
    if (!option->read(value + 1, conf))
        return error_misuse(err, "'%s' must be %s", option->key, option->wants);
    return 0;
}

/* Goes on after a fault, and reports the last. PyTorch reads the segment size before the rest,
 * wherever it stands, since two other options depend on it. */
int conf_parse(const char *text, struct conf *conf, struct error *err)
{
    int status = 0;

    *conf = conf_default();
    for (int pass = 0; pass < 2; pass++) {
        char *copy = bare_copy(text), *rest = copy, *entry;
        if (*copy == ',' || strstr(copy, ",,"))
            status = error_misuse(err, "'%.80s' has a comma too many", text);
        while ((entry = next_entry(&rest)))
            if (starts_with(entry, "large_segment_size_mb") == !pass &&
                read_entry(entry, conf, err) < 0)
                status = -1;
        free(copy);
    }
    return status;
}

const char *conf_variable(const struct snapshot *snapshot)
{
    return snapshot && snapshot_is_rocm(snapshot) ? HIP_CONF_VARIABLE : "PYTORCH_CUDA_ALLOC_CONF";
}

struct conf conf_recorded(const struct trace *trace)
{
    const struct snapshot *snapshot = trace->snapshot;
    const char *text = snapshot_allocator_conf(snapshot);
    const char *threshold = snapshot_setting(snapshot, "garbage_collection_threshold");
    const char *expandable = snapshot_setting(snapshot, "expandable_segments");
    struct conf conf;
    struct error ignored; /* a later PyTorch has options that the model does not know */

    (void)conf_parse(text ? text : "", &conf, &ignored);

    /* The text is only the last one given; the resolved values hold the earlier ones too. */
    conf.sizing = snapshot_sizing(snapshot);
    if (threshold && !read_share(threshold, &conf.collection_threshold))
        conf.collection_threshold = 0;
    conf.cannot_expand = (conf.expandable && same_string(expandable, "False")) ||
                         job_uses(&trace->description.schedule.job, USES_WINDOWS);
    conf.expandable = !conf.cannot_expand && (conf.expandable || same_string(expandable, "True"));
    VEC_EACH (struct trace *const, each, &snapshot->traces)
        VEC_EACH (const struct dumped_segment, segment, &(*each)->segments)
            conf.expandable |= segment->is_expandable > 0;
    return conf;
}

bool conf_same(const struct conf *a, const struct conf *b)
{
    return a->sizing.max_split_bytes == b->sizing.max_split_bytes &&
           memcmp(a->sizing.divisions, b->sizing.divisions, sizeof a->sizing.divisions) == 0 &&
           a->max_unsplit_tail_bytes == b->max_unsplit_tail_bytes &&
           a->large_segment_bytes == b->large_segment_bytes &&
           a->collection_threshold == b->collection_threshold && a->expandable == b->expandable;
}

const char *conf_replace_placement(struct arena *arena, const char *in_use, const char *placement)
{
    char *copy = bare_copy(in_use ? in_use : ""), *rest = copy, *entry;
    struct text kept = {0};

    while ((entry = next_entry(&rest))) {
        const struct option *option = option_of(entry);
        if (!option || !option->places_blocks)
            text_printf(&kept, "%s%s", kept.length ? "," : "", entry);
    }
    const char *line = arena_printf(arena, "%s%s%s", text_string(&kept),
                                    kept.length && *placement ? "," : "", placement);
    text_release(&kept);
    free(copy);
    return line;
}

int64_t conf_segment_bytes(const struct conf *conf, int64_t rounded_bytes)
{
    if (rounded_bytes <= SMALL_REQUEST_BYTES)
        return SMALL_SEGMENT_BYTES;
    if (rounded_bytes < OWN_SEGMENT_BYTES)
        return conf->large_segment_bytes;
    return round_up(rounded_bytes, SMALL_SEGMENT_BYTES);
}
