#include "import/pasted/oom_start.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define OUT_OF_MEMORY "ut of memory"
#define TRIED "Tried to allocate"
#define LIBRARY "_STATUS_ALLOC_FAILED"

/* How far before a message its exception's name may stand. */
enum { LEAD_BYTES = 64 };

static const char *lead_start(const char *line, const char *at)
{
    return at - line > LEAD_BYTES ? at - LEAD_BYTES : line;
}

static const char *word_start(const char *line, const char *at)
{
    while (at > line && (isalnum((unsigned char)at[-1]) || at[-1] == '.' || at[-1] == '_'))
        at--;
    return at;
}

/* What follows a phrase of the message that starts at `at`, or else the message's first letters. */
static const char *past(const char *at, const char *phrase, size_t within)
{
    const char *found = memmem(at, strnlen(at, within), phrase, strlen(phrase));

    return found ? found + strlen(phrase) : at + 2;
}

/* Code that tests for a message, and advice on avoiding one, have it between quotes. */
static bool is_quoted(const char *line, const char *text, size_t length)
{
    return text > line && (text[-1] == '"' || text[-1] == '\'') &&
           text[strnlen(text, length)] == text[-1] && !(text - 1 > line && text[-2] == '(');
}

/* "CUDA out of memory" is the allocator's. "CUDA error: out of memory" and its like are from the
 * runtime, the driver, NCCL or CuPy. */
static bool read_out_of_memory(const char *line, const char *at, struct oom_start *start)
{
    const char *from = lead_start(line, at);
    char lead[LEAD_BYTES + 1];

    snprintf(lead, sizeof lead, "%.*s", (int)(at - from), from);
    if (ends_with(lead, "CUDA ") || ends_with(lead, "HIP ") || ends_with(lead, "XPU ") ||
        ends_with(lead, "NPU ")) {
        *start = (struct oom_start){.text = at - (ends_with(lead, "CUDA ") ? 5 : 4),
                                    .clauses = at,
                                    .rest = past(at, TRIED, strlen(OUT_OF_MEMORY TRIED) + 8)};
        return true;
    }
    const char *api = strstr(lead, "HIP");
    for (const char *later = lead; (later = strcasestr(later, "cuda")); later++)
        api = later;
    if (!api)
        return false;
    *start = (struct oom_start){.text = word_start(line, from + (api - lead)), .rest = at + 2};
    return (strcasestr(api, "error") || strcasestr(api, "fail")) &&
           (ends_with(lead, ": ") || ends_with(lead, "'") || ends_with(lead, "(")) &&
           !is_quoted(line, start->text, (size_t)(at + 1 - start->text) + strlen(OUT_OF_MEMORY));
}

static bool read_start(const char *line, const char *at, struct oom_start *start)
{
    if (starts_with(at, OUT_OF_MEMORY))
        return at > line && read_out_of_memory(line, at - 1, start);
    if (starts_with(at, LIBRARY)) {
        *start = (struct oom_start){.text = word_start(line, at), .rest = at + 1};
        return !is_quoted(line, start->text, (size_t)(at - start->text) + strlen(LIBRARY));
    }
    bool headless = starts_with(at, TRIED);
    *start = (struct oom_start){.text = at,
                                .clauses = at,
                                .rest = headless ? at + 1 : past(at, OUT_OF_MEMORY, 80),
                                .headless = headless};
    return true;
}

bool oom_start_find(uint64_t rows, const char *line, const char *from, struct oom_start *start)
{
    /* A message is too short between them for wrapping to break both of the first two. */
    static const char *const phrases[] = {OUT_OF_MEMORY, TRIED, ASYNC_WORDS, LIBRARY};
    enum { MAX_FALSE_STARTS = 8 };

    struct form_place span;
    const struct oom_form *form =
        from == line ? oom_form_find(line, rows, &span, start->figures) : NULL;
    /* PyTorch's own figures say more than any other message on their line. */
    if (form && !strstr(line, "total capac") &&
        !is_quoted(line, span.start, strlen(form->pattern))) {
        start->text = span.start;
        start->form = form;
        start->rest = start->text + strlen(start->text);
        return true;
    }
    for (int tries = 0; tries < MAX_FALSE_STARTS; tries++) {
        const char *first = NULL;
        for (size_t i = 0; i < COUNT_OF(phrases); i++) {
            const char *found = strstr(from, phrases[i]);
            first = found && (!first || found < first) ? found : first;
        }
        if (!first)
            return false;
        if (read_start(line, first, start))
            return true;
        from = first + 1;
    }
    return false;
}

bool oom_start_find_wrapped(uint64_t rows, const char *lines, const char *last,
                            struct oom_start *start)
{
    struct form_place span;

    *start = (struct oom_start){0};
    start->form = oom_form_find(lines, rows, &span, start->figures);
    if (!start->form || !start->form->name || span.start >= last || span.end <= last)
        return false;
    start->text = span.start;
    /* A number that ends a line does not go on in the date that begins the next. */
    return !isdigit((unsigned char)last[-1]) || !isdigit((unsigned char)span.end[-1]);
}

const char *oom_start_exception(const char *line, const char *message)
{
    const char *from = lead_start(line, message);
    const char *ending = memmem(from, (size_t)(message - from), "Error:", strlen("Error:"));

    if (!ending) { /* the message starts with the exception's name, as CuPy's does */
        ending = message + strcspn(message, " :") - strlen("Error");
        if (ending < message || !starts_with(ending, "Error:"))
            return NULL;
    }
    const char *name = word_start(line, ending), *before = name;
    while (before > line && before[-1] == ' ')
        before--;
    bool in_sentence = before - line > 1 && islower((unsigned char)before[-1]);
    return name == ending || in_sentence ? NULL : name;
}
