/* The line reader of out-of-memory messages, wherever they stand in a log. */
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "import/line_reader.h"
#include "import/pasted/oom_start.h"
#include "import/pasted/traceback.h"
#include "import/pasted/wording.h"
#include "import/timestamp.h"

enum {
    MAX_MESSAGES_IN_LINE = 64,
    MAX_MESSAGE_LINES = 200,
    MAX_TEXT_BYTES = 4096,
    ECHO_SECONDS = 5, /* equal messages further apart are two failures */
    CLUE_LINES = 60,  /* about a screen: further from a message, a line may be another program's */
};

/* The message being read, which the next line may go on with. */
struct pending {
    bool open, headless, in_allocator, in_traceback;
    int64_t line;
    struct speaker speaker;
    size_t prefix_length; /* of what a logger puts before each of its lines */
    const char *where, *form;
    struct clues clues; /* of its own line and its traceback */
};

struct oom_reader {
    struct source *source;
    struct sieve sieve;
    struct traceback traceback;
    struct pending pending;
    struct wording wording;
    struct text text;
    struct text recent; /* the last line if it was long, as a terminal may have wrapped a message */
    struct clues around; /* of the lines near any message */
    int64_t last_line;   /* of the last message; 0 before the first */
    const char *refusal; /* if a message was about other memory than the GPU's */
    size_t settled;      /* no later line changes the messages before this one */
    struct map latest;   /* from a message's key to the index of the last one with it */
};

static void *open_reader(struct source *source, const struct import_options *options)
{
    struct oom_reader *reader = xcalloc(1, sizeof *reader);

    (void)options;
    reader->source = source;
    oom_forms_fill_sieve(&reader->sieve);
    return reader;
}

static void keep_text(struct oom_reader *reader, const char *text)
{
    size_t room = MAX_TEXT_BYTES - reader->text.length;

    if (reader->text.length && room && *text)
        text_puts(&reader->text, " "), room--;
    text_append(&reader->text, text, strnlen(text, room));
}

static void fill_message(struct oom_reader *reader, struct oom_message *message)
{
    const struct pending *pending = &reader->pending;
    const int64_t *figures = reader->wording.figures;
    int64_t reserved_bytes = known_sum(figures[WORDING_ALLOCATED], figures[WORDING_UNALLOCATED]);

    *message = (struct oom_message){
        .time = pending->speaker.time,
        .line = pending->line,
        .pid = pending->speaker.pid,
        .rank = pending->speaker.rank,
        .device = figures[WORDING_DEVICE],
        .request_bytes = figures[WORDING_REQUEST],
        .capacity_bytes = figures[WORDING_CAPACITY],
        .free_bytes = figures[WORDING_FREE],
        .allowed_bytes = figures[WORDING_ALLOWED],
        .allocated_bytes = figures[WORDING_ALLOCATED],
        .reserved_bytes = larger(figures[WORDING_RESERVED], reserved_bytes),
        .private_pool_bytes = figures[WORDING_PRIVATE_POOLS],
        .process_bytes = figures[WORDING_PROCESS],
        .in_allocator = pending->in_allocator,
        .in_traceback = pending->in_traceback,
        .where = pending->where,
        .form = reader->wording.is_impossible ? "impossible_size" : pending->form,
        .clues = pending->clues,
        .text = intern_string(&reader->source->log.strings, text_string(&reader->text)),
    };
    clues_read(&message->clues, message->text); /* which may have been wrapped */
}

/* Equal for equal figures, and with a speaker only for that speaker. */
static uint64_t message_key(const struct oom_reader *reader, const struct speaker *speaker)
{
    uint64_t key = hash_bytes(reader->pending.in_allocator, reader->wording.figures,
                              sizeof reader->wording.figures);

    return speaker ? hash_mix(hash_mix(key, (uint64_t)speaker->rank), (uint64_t)speaker->pid) : key;
}

static bool is_echo(const struct oom_message *earlier, const struct oom_message *message)
{
    struct speaker a = {.rank = earlier->rank, .pid = earlier->pid};
    struct speaker b = {.rank = message->rank, .pid = message->pid};

    return speaker_may_be(&a, &b) &&
           (!known(earlier->time.ns) || !known(message->time.ns) ||
            llabs(message->time.ns - earlier->time.ns) <= ECHO_SECONDS * SECOND_NS);
}

/* A logger, the traceback and the launcher's summary may each print one message. */
static struct oom_message *find_original(struct oom_reader *reader,
                                         const struct oom_message *message)
{
    const struct speaker *speakers[] = {&reader->pending.speaker, NULL};

    for (size_t i = 0; i < COUNT_OF(speakers); i++) {
        const int64_t *index = map_find(&reader->latest, message_key(reader, speakers[i]));
        if (index && is_echo(&reader->source->log.oom_messages.items[*index], message))
            return &reader->source->log.oom_messages.items[*index];
    }
    return NULL;
}

static void merge(struct oom_message *original, const struct oom_message *echo)
{
    original->rank = larger(original->rank, echo->rank);
    original->pid = larger(original->pid, echo->pid);
    original->in_traceback |= echo->in_traceback;
    if (!original->where)
        original->where = echo->where;
    original->form = original->form ? original->form : echo->form;
    clues_add(&original->clues, &echo->clues);
    if (!known(original->time.ns))
        original->time = echo->time;
}

/* The words alone also turn up in advice and in other allocators' messages. */
static bool is_message(const struct oom_reader *reader)
{
    const struct pending *pending = &reader->pending;
    const int64_t *figures = reader->wording.figures;

    if (pending->headless)
        return known(figures[WORDING_CAPACITY]);
    return !pending->in_allocator || pending->in_traceback || known(figures[WORDING_REQUEST]) ||
           known(figures[WORDING_DEVICE]) || reader->wording.is_impossible ||
           same_string(pending->form, "async");
}

static void finish_message(struct oom_reader *reader)
{
    struct log *log = &reader->source->log;
    bool wanted = reader->pending.open && is_message(reader);
    struct oom_message message;

    reader->pending.open = false;
    if (!wanted)
        return;
    fill_message(reader, &message);
    struct oom_message *original = find_original(reader, &message);
    int64_t index =
        original ? original - log->oom_messages.items : (int64_t)log->oom_messages.count;
    *map_at(&reader->latest, message_key(reader, &reader->pending.speaker), 0) = index;
    *map_at(&reader->latest, message_key(reader, NULL), 0) = index;
    if (original) {
        merge(original, &message);
        return;
    }
    *log_add_oom_message(log) = message;
    VEC_EACH (struct oom_neighbour, neighbour, &reader->wording.neighbours) {
        neighbour->message = index;
        VEC_PUSH(&log->oom_neighbours, *neighbour);
    }
    source_add_kind(reader->source, "oom-message");
}

/* The words "Allocation on device" are a message if little else is on their line. */
static const char *form_of(const struct oom_start *start)
{
    if (start->form)
        return start->form->name;
    if (!starts_with(start->text, ASYNC_WORDS))
        return NULL;
    const char *rest = start->text + strlen(ASYNC_WORDS);
    rest += strspn(rest, " .");
    return !*rest || strstr(rest, "would exceed") || starts_with(rest, "This error") ? "async"
                                                                                     : NULL;
}

static void read_context(struct oom_reader *reader, const struct line *line,
                         const struct oom_start *start)
{
    struct pending *pending = &reader->pending;

    pending->form = form_of(start);
    /* NCCL's reason comes on a line of its own, under the exception. */
    if (strstr(traceback_last_line(&reader->traceback), "Last error:")) {
        pending->in_traceback = true;
        pending->form = "nccl";
    }
    if (pending->in_traceback)
        pending->where = traceback_where(&reader->traceback, &pending->speaker,
                                         &reader->source->log.strings, &pending->clues);
    if (start->form)
        clues_add(&pending->clues, &start->form->tells);
    if (same_string(pending->form, "async"))
        pending->clues.expandable = "unsupported";
    clues_read(&pending->clues, line->text);
    /* Those within a screen of the last message have been read. */
    traceback_read_clues(&reader->traceback,
                         smaller(CLUE_LINES, line->number - reader->last_line -
                                                 (reader->last_line ? CLUE_LINES : 0)),
                         &reader->around);
    reader->last_line = line->number;
}

static void start_message(struct oom_reader *reader, const struct line *line,
                          const struct oom_start *start)
{
    const char *head = line->text, *words = start->text;
    const char *exception = oom_start_exception(head, words);

    finish_message(reader);
    if (start->form && !start->form->name) {
        reader->refusal = start->form->refusal;
        return;
    }
    if (!exception && start->headless) {
        head = traceback_last_line(&reader->traceback);
        words = head + strlen(head);
        exception = oom_start_exception(head, words);
    }
    size_t prefix_length = (size_t)((exception ? exception : words) - head);
    reader->pending = (struct pending){.open = true,
                                       .headless = start->headless,
                                       .in_allocator = start->clauses != NULL,
                                       .in_traceback = exception != NULL,
                                       .line = line->number,
                                       .speaker = speaker_of(head, prefix_length),
                                       .prefix_length = prefix_length};
    read_context(reader, line, start);
    text_clear(&reader->text);
    keep_text(reader, start->text);
    wording_start(&reader->wording);
    if (start->form)
        memcpy(reader->wording.figures, start->figures, sizeof start->figures);
    if (!start->clauses || !wording_feed(&reader->wording, start->clauses) || reader->wording.ended)
        finish_message(reader);
}

/* A wrapped line goes on bare; a message of several lines has the logger's prefix on each. */
static bool continue_message(struct oom_reader *reader, const struct line *line)
{
    struct pending *pending = &reader->pending;
    struct speaker speaker = speaker_of(
        line->text, line->length < pending->prefix_length ? line->length : pending->prefix_length);
    const size_t skips[] = {speaker.prefix_length, 0, pending->prefix_length};
    bool near = line->number - pending->line < MAX_MESSAGE_LINES;

    if (near && speaker.prefix_length && !speaker_may_be(&speaker, &pending->speaker))
        return false;
    for (size_t i = 0; near && i < COUNT_OF(skips); i++) {
        const char *text = line->text + skips[i];
        if (skips[i] < line->length && wording_feed(&reader->wording, text)) {
            keep_text(reader, text + strspn(text, " "));
            if (reader->wording.ended)
                finish_message(reader);
            return true;
        }
    }
    if (line->length || !near)
        finish_message(reader);
    return false;
}

static void read_sequel(struct oom_reader *reader, const char *line)
{
    struct log *log = &reader->source->log;
    const struct oom_form *sequel =
        reader->settled < log->oom_messages.count ? oom_sequel_find(line) : NULL;

    for (; sequel && sequel->name && reader->settled < log->oom_messages.count; reader->settled++) {
        struct oom_message *message = &log->oom_messages.items[reader->settled];
        if (same_string(message->form, "ggml") || same_string(message->clues.backend, "vulkan")) {
            message->form = sequel->name;
            message->clues.place = NULL;
            map_release(&reader->latest); /* an equal message is a new failure */
        }
    }
    if (sequel && same_string(VEC_LAST(&log->oom_messages)->form, "ggml"))
        clues_add(&VEC_LAST(&log->oom_messages)->clues, &sequel->tells);
}

/* `recent` has the line behind the last one, whose length is `before`. */
static bool read_wrapped(struct oom_reader *reader, const struct line *line, size_t before,
                         uint64_t rows)
{
    enum { NARROWEST_BYTES = 60, WIDEST_BYTES = 320 };
    struct text *recent = &reader->recent;
    struct oom_start start;
    bool found = before && line->length &&
                 oom_start_find_wrapped(rows, recent->bytes, recent->bytes + before, &start);

    if (found)
        start_message(
            reader,
            &(struct line){recent->bytes, recent->length, line->number, .ended = line->ended},
            &start);
    text_clear(recent);
    if (line->length >= NARROWEST_BYTES && line->length <= WIDEST_BYTES)
        text_append(recent, line->text, line->length);
    return found;
}

static bool take(void *state, struct line *line)
{
    struct oom_reader *reader = state;
    struct oom_start start = {.rest = line->text};
    bool continued = reader->pending.open && continue_message(reader, line);
    size_t before = reader->recent.length;
    int found = 0;

    text_append(&reader->recent, line->text, line->length);
    uint64_t rows = sieve_rows(&reader->sieve, text_string(&reader->recent));
    bool is_wrapped = read_wrapped(reader, line, before, rows);
    while (!continued && !is_wrapped && found < MAX_MESSAGES_IN_LINE &&
           oom_start_find(rows, line->text, start.rest, &start)) {
        start_message(reader, line, &start);
        found++;
    }
    read_sequel(reader, line->text);
    /* PyTorch warns of expandable segments long before it fails. */
    if ((reader->last_line && line->number - reader->last_line < CLUE_LINES) ||
        strstr(line->text, "expandable_segments not"))
        clues_read(&reader->around, line->text);
    traceback_add(&reader->traceback, line);
    /* A paste that lost its line ends has its tables on the message's line. */
    return found && !strchr(line->text, '|');
}

static void add_clues_around(const struct oom_reader *reader, struct oom_message *message)
{
    const struct log *log = &reader->source->log;
    const char *server = log->servers.count ? log->servers.items[0].program : NULL;
    struct clues *clues = &message->clues, around = reader->around;

    if (server)
        around.program = same_string(server, "llama.cpp") ? "llama_cpp" : server;
    if (same_string(clues->program, "llama_cpp") &&
        (same_string(around.program, "ollama") || same_string(around.program, "ggml")))
        clues->program = NULL;
    /* A trainer's log may have a server's lines too, so they do not overrule a traceback. */
    if (same_string(clues->place, "backward") || same_string(clues->place, "optimizer"))
        around.program = "training";
    else if (server && message->where)
        around.program = NULL;
    around.weights = NULL;
    clues_add(clues, &around);
}

static int close_reader(void *state, struct error *err)
{
    struct oom_reader *reader = state;

    finish_message(reader);
    VEC_EACH (struct oom_message, message, &reader->source->log.oom_messages)
        add_clues_around(reader, message);
    int rc = reader->refusal ? error_not_recording(err, "%s", reader->refusal) : 0;
    text_release(&reader->recent);
    traceback_release(&reader->traceback);
    wording_release(&reader->wording);
    text_release(&reader->text);
    map_release(&reader->latest);
    free(reader);
    return rc;
}

const struct line_reader oom_line_reader = {open_reader, take, close_reader, NULL};
