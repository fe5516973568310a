/* vLLM's budget. At start-up it takes a share of the GPU (gpu_memory_utilization), loads the
 * weights, measures one forward pass, and gives all that is left of the share to the KV cache. The
 * figures are spread over several lines, whose words change from release to release.
 *
 * The fullest account among the workers becomes properties, for the finding about it, and each
 * worker's tensors a reading. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "import/line_reader.h"
#include "import/monitors/pattern.h"
#include "import/pasted/speaker.h"

enum part { WEIGHTS, ACTIVATIONS, KV_CACHE, NON_TORCH, GRAPHS, TOTAL, SHARE, PARTS };

static const char *const keys[PARTS] = {
    "vllm_weight_bytes", "vllm_activation_bytes", "vllm_kv_cache_bytes", "vllm_non_torch_bytes",
    "vllm_graph_bytes",  "vllm_total_bytes",      "vllm_share_permille"};

struct wording {
    const char *cue; /* must stand in the line, before the pattern or around it */
    enum part part;
    const char *pattern;
};

static const struct wording wordings[] = {
    /* These two begin a start-up. */
    {"Loading model weights took", WEIGHTS, "weights took#"},
    {"Model loading took", WEIGHTS, "loading took#"},
    /* 0.6.4 */
    {"Memory profiling results", TOTAL, "total_gpu_memory=#"},
    {"Memory profiling results", NON_TORCH, "non_torch_memory=#"},
    {"Memory profiling results", KV_CACHE, "kv_cache_size=#"},
    {"Memory profiling results", SHARE, "gpu_memory_utilization=#"},
    /* The later V0 engine */
    {"vLLM instance can use", TOTAL, "total_gpu_memory (#)"},
    {"vLLM instance can use", SHARE, "gpu_memory_utilization (#)"},
    {"model weights take", WEIGHTS, "weights take#"},
    {"model weights take", NON_TORCH, "non_torch_memory takes#"},
    {"model weights take", ACTIVATIONS, "activation peak memory takes#"},
    {"model weights take", KV_CACHE, "reserved for KV Cache is#"},
    /* The V1 engine */
    {"Available KV cache memory", KV_CACHE, "memory:#"},
    {"Initial free memory", KV_CACHE, "reserved# memory for KV Cache"},
    {"Graph capturing finished", GRAPHS, "took#"},
    {"Free memory on device (", TOTAL, "/#) on startup. Desired"},
    {"Desired GPU memory utilization is", SHARE, "is (#,"},
    {"Actual usage is", WEIGHTS, "is# for weight"},
    {"Actual usage is", ACTIVATIONS, ",# for peak activation"},
    {"Actual usage is", NON_TORCH, ",# for non-torch memory"},
    {"Actual usage is", GRAPHS, "and# for CUDAGraph memory"},
    {"Current kv cache memory in use", KV_CACHE, "use is#"},
    /* The server's settings, which it prints before it starts its workers */
    {"non-default args", SHARE, "'gpu_memory_utilization':#"},
    {"args: Namespace(", SHARE, "gpu_memory_utilization=#"},
};

enum { STARTING_WORDINGS = 2, PERMILLE = 1000 };

struct budget {
    int64_t pid, rank, figures[PARTS];
};

struct vllm_reader {
    struct source *source;
    VEC(struct budget) budgets;
    struct map places; /* of each worker's */
    int64_t share;     /* the last that any process stated */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct vllm_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    *reader = (struct vllm_reader){source, .share = NO_VALUE};
    return reader;
}

static struct budget *budget_of(struct vllm_reader *reader, struct speaker speaker, bool starts)
{
    uint64_t key = (uint64_t)larger(speaker.pid, -1) << 32 ^ (uint32_t)larger(speaker.rank, -1);
    size_t place = (size_t)*map_at(&reader->places, key, (int64_t)reader->budgets.count);

    if (place == reader->budgets.count) {
        VEC_PUSH(&reader->budgets, (struct budget){speaker.pid, speaker.rank, {0}});
        starts = true;
    }
    struct budget *budget = &reader->budgets.items[place];
    for (int part = 0; starts && part < PARTS; part++)
        budget->figures[part] = NO_VALUE;
    return budget;
}

static bool take(void *state, struct line *line)
{
    struct vllm_reader *reader = state;
    const char *cue = NULL;
    bool taken = false;

    if (!strstr(line->text, "GiB") && !strstr(line->text, " GB") &&
        !strstr(line->text, "gpu_memory_utilization"))
        return false;
    for (size_t i = 0; i < COUNT_OF(wordings); i++) {
        const struct wording *wording = &wordings[i];
        if (!i || strcmp(wording->cue, wording[-1].cue) != 0)
            cue = strstr(line->text, wording->cue);
        int64_t figure =
            cue ? pattern_figure(cue, wording->pattern, wording->part == SHARE ? PERMILLE : 0,
                                 !line->ended, NULL)
                : NO_VALUE;
        if (!known(figure) || (wording->part == SHARE && figure > PERMILLE))
            continue;
        struct speaker speaker = speaker_of(line->text, (size_t)(cue - line->text));
        budget_of(reader, speaker, i < STARTING_WORDINGS)->figures[wording->part] = figure;
        reader->share = wording->part == SHARE ? figure : reader->share;
        taken = true;
    }
    return taken;
}

/* Higher for an account with more parts; 0 without the two that matter. */
static int fullness(const struct budget *budget)
{
    int count = known(budget->figures[KV_CACHE]) ? PARTS : 0;

    for (int part = 0; part < PARTS && (count || known(budget->figures[WEIGHTS])); part++)
        count += known(budget->figures[part]);
    return count;
}

/* A sum of what vLLM measured at different times, so it is not given as memory_allocated(). */
static void add_reading(struct log *log, const struct budget *budget)
{
    static const int categories[] = {[WEIGHTS] = CATEGORY_PARAMETERS,
                                     [ACTIVATIONS] = CATEGORY_TEMPORARIES,
                                     [KV_CACHE] = CATEGORY_KV_CACHE};
    struct reading *reading = log_add_reading(log);

    reading->kind = READING_SUMMARY;
    reading->pid = budget->pid;
    reading->rank = budget->rank;
    reading->requested_bytes = 0;
    for (size_t part = 0; part < COUNT_OF(categories); part++) {
        reading->category_bytes[categories[part]] = budget->figures[part];
        reading->requested_bytes += larger(budget->figures[part], 0);
    }
}

static int close_reader(void *state, struct error *err)
{
    struct vllm_reader *reader = state;
    struct log *log = &reader->source->log;
    const struct budget *best = NULL;

    (void)err;
    VEC_EACH (const struct budget, budget, &reader->budgets)
        if (fullness(budget) > (best ? fullness(best) : 0))
            best = budget;
    /* After an OOM, the message says what the allocator really held. Ray drops lines that repeat
     * another worker's, so an account with fewer parts is not that worker's whole. */
    VEC_EACH (const struct budget, budget, &reader->budgets)
        if (best && !log->oom_messages.count && fullness(budget) == fullness(best))
            add_reading(log, budget);
    for (int part = 0; best && part < PARTS; part++) {
        int64_t figure =
            part == SHARE && !known(best->figures[part]) ? reader->share : best->figures[part];
        char value[24];
        snprintf(value, sizeof value, "%" PRId64, figure);
        if (known(figure))
            log_add_property(log, (struct property){NULL, NO_VALUE, NO_VALUE, keys[part], value});
    }
    if (best)
        source_add_kind(reader->source, "vllm");
    VEC_RELEASE(&reader->budgets);
    map_release(&reader->places);
    free(reader);
    return 0;
}

const struct line_reader vllm_line_reader = {open_reader, take, close_reader, NULL};
