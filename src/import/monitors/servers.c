/* What an inference server says of its memory as it starts. The figures are spread over many lines
 * and several processes. They become one `struct server` for each GPU, of the log's last start-up.
 */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/text.h"
#include "import/line_reader.h"
#include "import/pasted/clues.h"
#include "import/pasted/speaker.h"
#include "import/pattern.h"

enum line_flag {
    OPENS = 1 << 0,     /* begins a start-up */
    LOADS = 1 << 1,     /* so does this, if the last one had got as far as its cache */
    CLOSES = 1 << 2,    /* the start-up is over */
    JOINS = 1 << 3,     /* a second model follows, whose sizes add to the first's */
    CONTEXT = 1 << 4,   /* begins a cache, which replaces any earlier one of the same model */
    ADDS = 1 << 5,      /* its sizes add to those stated before */
    POOL = 1 << 6,      /* likewise, where the cache is known to have several parts */
    ON_DEVICE = 1 << 7, /* the line names a GPU, or the host */
    ALONE = 1 << 8,     /* no later row applies to the line */
    UNEVEN = 1 << 9,    /* these three set the server's fields of those names */
    QUANTIZED = 1 << 10,
    FIXED = 1 << 11,
    WEAK = 1 << 12,   /* its figures count only where no other line gives them */
    IN_MIB = 1 << 13, /* its sizes are bare numbers */
    PAIRED = 1 << 14, /* the cache is two POOLs, and neither's size or tokens are the whole's */
    MERGED = 1 << 15, /* several GPUs go by one name */
};

static const struct wording {
    const char *program, *pattern;
    unsigned flags;
} wordings[] = {
#define LINE(pattern, flags) {PROGRAM, pattern, flags},
#include "import/monitors/server_lines.def"
#undef LINE
};

/* The figures of a process or a GPU while they are read, some of which only lead to others. */
struct account {
    struct server server;
    int64_t consumed_bytes;         /* weights and what lies outside PyTorch */
    int64_t left_bytes;             /* free after the weights were loaded */
    int64_t spare_bytes;            /* free after everything was */
    int64_t state_bytes;            /* of recurrent layers */
    int64_t blocks, cells, streams; /* of the cache */
    int64_t repeated_layers;
    int64_t pools, pools_bytes; /* how many were stated; their sum, if a line gives it */
};

#define AT(member) offsetof(struct account, member)

static const struct field {
    char letter;
    bool is_shared; /* by all the server's GPUs, whoever states it */
    size_t offset;
    int64_t scale; /* of a bare number; 0 for a size */
} fields[] = {
    {'w', false, AT(server.weights_bytes), 0},
    {'k', false, AT(server.cache_bytes), 0},
    {'v', false, AT(server.cache_bytes), 0},
    {'W', false, AT(pools_bytes), 0},
    {'s', false, AT(state_bytes), 0},
    {'S', false, AT(state_bytes), 0},
    {'a', false, AT(server.activation_bytes), 0},
    {'g', false, AT(server.graph_bytes), 0},
    {'o', false, AT(server.other_bytes), 0},
    {'C', false, AT(consumed_bytes), 0},
    {'f', false, AT(server.free_bytes), 0},
    {'F', false, AT(server.free_bytes), 0},
    {'e', false, AT(left_bytes), 0},
    {'E', false, AT(spare_bytes), 0},
    {'A', true, AT(server.cache_bytes), 0},
    {'t', true, AT(server.total_bytes), 0},
    {'K', true, AT(server.needed_bytes), 0},
    {'m', true, AT(server.model_bytes), 0},
    {'u', true, AT(server.share), WHOLE_SHARE},
    {'U', true, AT(server.least_share), WHOLE_SHARE},
    {'n', true, AT(server.cache_tokens), 1},
    {'b', true, AT(blocks), 1},
    {'N', true, AT(cells), 1},
    {'M', true, AT(streams), 1},
    {'l', true, AT(server.max_length), 1},
    {'L', true, AT(server.trained_length), 1},
    {'c', true, AT(server.concurrency_hundredths), 100},
    {'y', true, AT(repeated_layers), 1},
    {'Y', true, AT(server.layers), 1},
    {'z', true, AT(server.gpu_layers), 1},
};

enum { MOST_ACCOUNTS = 4096, VLLM_BLOCK_TOKENS = 16 };
#define MOST_COUNTED INT32_MAX

struct server_reader {
    struct source *source;
    struct sieve sieve;
    struct text held; /* a line that the next may go on with */
    bool held_has_ended;
    struct clues clues;
    int64_t starts;
    bool has_host_weights, has_merged_gpus;
    /* Of the present start-up. `shared` has what holds for all its GPUs. */
    struct account shared;
    VEC(struct account) accounts;
    struct map places; /* in `accounts` */
    bool has_cache, is_joined, is_paired;
    bool is_weak; /* only WEAK lines have given it sizes */
};

static int64_t *field_in(struct account *account, const struct field *field)
{
    return (int64_t *)((char *)account + field->offset);
}

static struct account account_missing(void)
{
    struct account account = {.server = server_missing()};

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        *field_in(&account, field) = NO_VALUE;
    return account;
}

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct server_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    reader->shared = account_missing();
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        sieve_add(&reader->sieve, i, wordings[i].pattern);
    return reader;
}

/* The number of the GPU that a line of ggml's names; NO_VALUE for memory anywhere else. */
static int64_t device_in(const char *line)
{
    static const char *const backends[] = {"CUDA",  "ROCm", "Vulkan", "SYCL",  "MTL",
                                           "Metal", "MUSA", "CANN",   "OpenCL"};

    for (size_t i = 0; i < COUNT_OF(backends) && !strstr(line, "_Host"); i++) {
        const char *name = strstr(line, backends[i]),
                   *number = name ? name + strlen(backends[i]) : "";
        if (name)
            return isdigit((unsigned char)*number)
                       ? smaller(strtol(number, NULL, 10), MOST_ACCOUNTS)
                       : 0;
    }
    return NO_VALUE;
}

/* NULL if it is new and not `wanted`, or one too many. */
static struct account *account_of(struct server_reader *reader, struct speaker speaker,
                                  int64_t device, bool wanted)
{
    uint64_t key = hash_mix(hash_mix((uint64_t)speaker.pid, (uint64_t)speaker.rank),
                            (uint64_t)(device + speaker.replica * (MOST_ACCOUNTS + 1)));
    const int64_t *place = map_find(&reader->places, key);

    if (place || !wanted || reader->accounts.count == MOST_ACCOUNTS)
        return place ? &reader->accounts.items[*place] : NULL;
    *map_at(&reader->places, key, 0) = (int64_t)reader->accounts.count;
    struct account *account = VEC_PUSH(&reader->accounts, account_missing());
    account->server.pid = speaker.pid;
    account->server.rank = speaker.rank;
    return account;
}

static void fill_in(int64_t *figure, int64_t otherwise)
{
    *figure = known(*figure) || otherwise < 0 ? *figure : otherwise;
}

/* A block has a power of two of tokens, which the requests that the cache holds give away. */
static int64_t block_tokens(const struct account *account)
{
    const struct server *server = &account->server;
    double tokens = (double)server->concurrency_hundredths / 100 * (double)server->max_length /
                    (double)account->blocks;

    return known(server->concurrency_hundredths) && known(server->max_length) && tokens >= 1 &&
                   tokens < 4096
               ? (int64_t)exp2(round(log2(tokens)))
               : VLLM_BLOCK_TOKENS;
}

/* A log may be cut between two pools, or between the recurrent state and the cache. One that goes
 * on to its activations is not, though a GPU may have layers of one kind only. */
static void settle_pools(struct account *account, bool is_paired)
{
    struct server *server = &account->server;

    if (!known(server->activation_bytes) &&
        (!known(server->cache_bytes) || (is_paired && account->pools == 1)))
        server->cache_bytes = account->state_bytes = NO_VALUE;
    server->cache_bytes = larger(server->cache_bytes, account->pools_bytes);
}

/* Works out what the log states only in other terms. */
static void complete(struct account *account, struct account *shared)
{
    struct server *server = &account->server;

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        fill_in(field_in(account, field), *field_in(shared, field));
    server->program = shared->server.program;
    server->is_uneven = shared->server.is_uneven;
    server->is_quantized = shared->server.is_quantized;
    server->is_fixed = shared->server.is_fixed;
    fill_in(&server->weights_bytes, known_difference(server->free_bytes, account->left_bytes));
    fill_in(&server->free_bytes, known_sum(account->left_bytes, server->weights_bytes));
    fill_in(&server->free_bytes,
            known_sum(known_sum(account->spare_bytes, server->weights_bytes),
                      known_sum(server->cache_bytes, server->activation_bytes)));
    fill_in(&server->other_bytes, known_difference(account->consumed_bytes, server->weights_bytes));
    /* Then the weights include what lies outside PyTorch, which is rarely a twentieth of them. */
    fill_in(&server->weights_bytes, account->consumed_bytes);
    if (known(account->state_bytes))
        server->cache_bytes = larger(server->cache_bytes, 0) + account->state_bytes;
    if (known(account->cells) && server->is_uneven <= 0)
        fill_in(&server->cache_tokens,
                smaller(account->cells * larger(account->streams, 1), MOST_COUNTED));
    if (known(account->blocks))
        fill_in(&server->cache_tokens,
                smaller(account->blocks * block_tokens(account), MOST_COUNTED));
    if (known(account->streams) && server->cache_tokens >= account->streams)
        fill_in(&server->max_length, server->cache_tokens / account->streams);
    fill_in(&server->layers, known_sum(account->repeated_layers, 1));
}

static int parts_stated(const struct server *server)
{
    return known(server->weights_bytes) + known(server->cache_bytes);
}

static int by_place(const void *left, const void *right)
{
    const struct server *a = left, *b = right;

    return a->rank != b->rank ? COMPARE(a->rank, b->rank)
           : a->pid != b->pid ? COMPARE(a->pid, b->pid)
                              : COMPARE(a->device, b->device);
}

/* Puts the present start-up in the log, in place of any earlier one, if it has any figure. */
static void end_start(struct server_reader *reader)
{
    struct log *log = &reader->source->log;
    const struct account *shared = &reader->shared;
    int most_parts = 0;

    /* Tokens alone are a part of an account, unless they may be of a cache on the host. */
    if (!reader->accounts.count && !reader->has_host_weights &&
        known(larger(larger(shared->server.cache_tokens, shared->blocks),
                     larger(shared->server.needed_bytes, shared->server.least_share))) &&
        (shared->server.gpu_layers > 0 ||
         (!known(shared->streams) && !same_string(shared->server.program, "llama.cpp"))))
        VEC_PUSH(&reader->accounts, account_missing());
    VEC_EACH (struct account, account, &reader->accounts) {
        settle_pools(account, reader->is_paired);
        complete(account, &reader->shared);
        most_parts = (int)larger(most_parts, parts_stated(&account->server));
        log->servers.count = 0;
    }
    /* Only some workers print each line, so one with fewer parts is not that worker's whole. The
     * GPUs of one process may each lack a part. */
    VEC_EACH (const struct account, account, &reader->accounts)
        if (parts_stated(&account->server) >=
            (known(account->server.device) ? most_parts > 0 : most_parts))
            VEC_PUSH(&log->servers, account->server);
    VEC_SORT(&log->servers, by_place);
    reader->starts += most_parts > 0 && !reader->is_weak;
    reader->shared = account_missing();
    reader->accounts.count = 0;
    map_release(&reader->places);
    reader->has_cache = reader->is_joined = reader->is_paired = reader->is_weak = false;
}

/* Decides whether the line begins another start-up, a second model, or another cache. */
static void follow_course(struct server_reader *reader, unsigned flags, const struct match *match,
                          const struct account *account)
{
    int64_t free_bytes = match_figure(match, 'f', 0);

    /* A model that finds no more room than the last one left is loaded beside it. */
    reader->is_joined |= flags & JOINS || (account && known(free_bytes) &&
                                           free_bytes <= known_sum(account->left_bytes, GIB / 2));
    if (flags & OPENS ? reader->accounts.count
                      : flags & LOADS && !reader->is_joined &&
                            (reader->has_cache ||
                             (account && known(free_bytes) && known(account->server.free_bytes))))
        end_start(reader);
    if (flags & CONTEXT && !reader->is_joined)
        VEC_EACH (struct account, each, &reader->accounts) {
            each->server.cache_bytes = NO_VALUE;
            each->pools = 0;
        }
    reader->is_paired |= (flags & PAIRED) != 0;
    reader->is_joined &= !(flags & CLOSES);
}

static void set_figures(struct server_reader *reader, const struct wording *wording,
                        const struct match *match, struct speaker speaker, int64_t device)
{
    unsigned flags = wording->flags;
    bool is_on_host = flags & ON_DEVICE && !known(device);
    bool adds =
        flags & ADDS || reader->is_joined || (flags & POOL && reader->shared.server.is_uneven > 0);

    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        /* Only what is left for the cache can be less than nothing. */
        int64_t unit = field->scale ? field->scale : flags & IN_MIB ? MIB : 0;
        int64_t figure = field->letter == 'k' ? match_signed_figure(match, 'k', unit)
                                              : match_figure(match, field->letter, unit);
        if (!known(figure) || (field->scale && (!figure || figure > MOST_COUNTED)) ||
            (field->scale == WHOLE_SHARE && figure > 2 * WHOLE_SHARE) ||
            (field->letter == 'n' && flags & POOL && reader->is_paired))
            continue;
        reader->has_cache |= strchr("knb", field->letter) && !(flags & OPENS);
        reader->has_host_weights |= is_on_host;
        /* A trainer prints the settings of every server that it could use. */
        if (!reader->shared.server.program || !field->is_shared || field->letter == 'n')
            reader->shared.server.program = wording->program;
        struct account *own =
            is_on_host ? NULL : account_of(reader, speaker, larger(device, 0), !field->is_shared);
        struct account *both[] = {own, field->is_shared ? &reader->shared : NULL};
        if (own && known(device))
            own->server.device = device;
        if (own && field->letter == 'k' && flags & POOL)
            own->pools++;
        for (size_t i = 0; i < COUNT_OF(both); i++) {
            int64_t *value = both[i] ? field_in(both[i], field) : &(int64_t){0};
            if (known(*value) && flags & WEAK)
                continue;
            /* A second model changes the sums alone. */
            if (known(*value) &&
                (field->letter == 'v' || (adds && strchr("wksSago", field->letter))))
                *value = smaller(*value + figure, MAX_SIZE_BYTES);
            else if (!known(*value) || !reader->is_joined || field->letter == 'e')
                *value = figure;
        }
    }
}

static bool has_own_size(const struct match *match)
{
    return known(match_figure(match, 'w', 1)) || known(match_figure(match, 'k', 1)) ||
           known(match_figure(match, 'n', 1));
}

/* Ollama prints llama.cpp's lines among its own. */
static bool is_other_program(const char *a, const char *b)
{
    return a && !same_string(a, b) && !(strstr(a, "llama") && strstr(b, "llama"));
}

static void apply(struct server_reader *reader, const struct wording *wording,
                  const struct match *match, const char *line)
{
    struct speaker speaker = speaker_of(line, (size_t)(match->start - line));
    int64_t device = wording->flags & ON_DEVICE ? device_in(line) : NO_VALUE;
    struct server *shared = &reader->shared.server;
    int64_t unaccounted = match_signed_figure(match, 'p', 1);

    /* llama.cpp prints its table for sizes that it only tries, too. Those do not add up. */
    if (known(unaccounted) && unaccounted < 0)
        return;
    if (reader->accounts.count && is_other_program(shared->program, wording->program) &&
        has_own_size(match))
        end_start(reader);
    reader->is_weak |= wording->flags & WEAK && has_own_size(match) && !reader->accounts.count;
    /* Ray prints a line that other workers repeated once more, and late. */
    if (!strstr(line, " [repeated "))
        follow_course(reader, wording->flags, match,
                      account_of(reader, speaker, larger(device, 0), false));
    reader->has_merged_gpus |= (wording->flags & MERGED) != 0;
    shared->is_uneven = wording->flags & UNEVEN ? 1 : shared->is_uneven;
    shared->is_quantized = wording->flags & QUANTIZED ? 1 : shared->is_quantized;
    shared->is_fixed = wording->flags & FIXED ? 1 : shared->is_fixed;
    set_figures(reader, wording, match, speaker, device);
}

static void read_line(struct server_reader *reader, const char *text, bool has_ended)
{
    uint64_t rows = sieve_rows(&reader->sieve, text);
    bool is_servers = strstr(text, ".go:");
    struct match match;

    for (const struct wording *wording = wordings; rows && wording < wordings + COUNT_OF(wordings);
         wording++) {
        if (!(rows & sieve_bit((size_t)(wording - wordings))) ||
            !pattern_find(text, wording->pattern, !has_ended, &match))
            continue;
        apply(reader, wording, &match, text);
        is_servers = true;
        if (wording->flags & ALONE)
            break;
    }
    if (is_servers && !same_string(reader->clues.program, "ollama"))
        clues_read(&reader->clues, text);
}

/* A terminal or a mail wraps the long lines of Python's loggers and errors. The rest of such a line
 * does not begin as a logger's does. */
static bool goes_on(const struct text *held, const char *next)
{
    static const char *const openings[] = {"INFO", "WARNING", "ERROR", "DEBUG", "[", "Traceback"};
    enum { NARROWEST_BYTES = 60, MOST_BYTES = 2000, SHARED_BYTES = 3 };

    if (held->length < NARROWEST_BYTES || held->length > MOST_BYTES || !*next ||
        strncmp(held->bytes, next, SHARED_BYTES) == 0 || strstr(next, "pid="))
        return false;
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (starts_with(next, openings[i]))
            return false;
    return strstr(held->bytes, "] ") || strstr(held->bytes, "Error: ");
}

/* It takes no line, as a server's refusal is also a message about running out of memory. */
static bool take(void *state, struct line *line)
{
    struct server_reader *reader = state;

    if (!goes_on(&reader->held, line->text)) {
        read_line(reader, text_string(&reader->held), true);
        text_clear(&reader->held);
    }
    text_append(&reader->held, line->text, line->length);
    reader->held_has_ended = line->ended;
    return false;
}

static int close_reader(void *state, struct error *err)
{
    struct server_reader *reader = state;

    read_line(reader, text_string(&reader->held), reader->held_has_ended);
    text_release(&reader->held);
    const char *refusal =
        reader->has_merged_gpus
            ? "with --split-mode tensor, llama.cpp's log names no GPU; give nvidia-smi's output"
        : reader->has_host_weights
            ? "this server put nothing on a GPU: all its buffers are in the host's memory"
            : NULL;
    end_start(reader);
    VEC_EACH (struct server, server, &reader->source->log.servers) {
        server->starts = larger(reader->starts, 1);
        if (same_string(reader->clues.program, "ollama"))
            server->program = "ollama";
        source_add_kind(reader->source, server->program);
    }
    VEC_RELEASE(&reader->accounts);
    free(reader);
    return refusal ? error_not_recording(err, "%s", refusal) : 0;
}

const struct line_reader server_line_reader = {open_reader, take, close_reader, NULL};
