#include "import/pasted/wording.h"

#include <ctype.h>
#include <string.h>

enum { NO_FIGURE = WORDING_FIGURES, NEIGHBOUR };
enum { MAX_CLAUSE_BYTES = 200, MAX_FEED_BYTES = 32 << 10 };

/* In a pattern, blanks mean nothing, $ is a size and # a whole number. The last of those is the
 * clause's figure. A clause's words reach far enough to show that its figure is whole. */
static const struct clause {
    const char *pattern;
    int figure;
    bool last;
} clauses[] = {
    {"out of memory", NO_FIGURE, false},
    {"tried to allocate more than 1eb memory", WORDING_REQUEST, true},
    {"tried to allocate $", WORDING_REQUEST, false},
    /* Up to 2.0 */
    {"gpu #;", WORDING_DEVICE, false},
    {"npu #;", WORDING_DEVICE, false},
    {"$ current active", NO_FIGURE, false},
    {"$ total capacity", WORDING_CAPACITY, false},
    {"$ already allocated", WORDING_ALLOCATED, false},
    {"$ free", WORDING_FREE, false},
    {"$ allowed", WORDING_ALLOWED, false},
    {"$ cached", WORDING_UNALLOCATED, true},
    {"$ reserved in total", WORDING_RESERVED, true},
    /* From 2.1, which has the misspelling. 2.3 may print a control character for the device. */
    {"gpu # has a total", WORDING_DEVICE, false},
    {"gpu has a total", NO_FIGURE, false},
    {"capacity of $", WORDING_CAPACITY, false},
    {"capacty of $", WORDING_CAPACITY, false},
    {"of which $ is free", WORDING_FREE, false},
    {"including non-pytorch memory, this process has $ memory in use", WORDING_PROCESS, false},
    {"process # has $ memory in use", NEIGHBOUR, false},
    {"of the allocated memory $ is allocated by pytorch", WORDING_ALLOCATED, false},
    {"with $ allocated in private pools", WORDING_PRIVATE_POOLS, false},
    {"e.g., cuda graphs", NO_FIGURE, false},
    {"e.g., hip graphs", NO_FIGURE, false},
    {"e.g., xpu graphs", NO_FIGURE, false},
    {"and $ is reserved by pytorch", WORDING_UNALLOCATED, true},
    /* backend:cudaMallocAsync */
    {"allocation on device # would exceed allowed memory", WORDING_DEVICE, false},
    {"currently allocated: $", WORDING_ALLOCATED, false},
    {"requested: $", WORDING_REQUEST, false},
    {"device limit: $", WORDING_CAPACITY, false},
    {"free (according to cuda): $", WORDING_FREE, false},
    {"pytorch limit (set by user-supplied memory fraction): $", WORDING_ALLOWED, true},
};

enum match { MATCH_NONE, MATCH_BEGUN /* the text ends first */, MATCH_WHOLE };

struct captures {
    int64_t number, figure;
};

static enum match match_word(const char **text, const char *word)
{
    size_t length = strlen(word), left = strnlen(*text, length);

    if (strncmp(*text, word, left) != 0)
        return MATCH_NONE;
    *text += left;
    return left == length ? MATCH_WHOLE : MATCH_BEGUN;
}

/* A size too large for any GPU, such as the 2^64 bytes that stand for "unknown", is NO_VALUE. */
static enum match match_size(const char **text, int64_t *bytes)
{
    static const char *const units[] = {"bytes", "kib", "mib", "gib", "tib", "kb", "mb", "gb"};
    const char *unit = *text + strspn(*text, "0123456789.");
    enum match best = MATCH_NONE;
    char *end;
    double number = strtod(*text, &end);

    if (unit == *text || end != unit)
        return MATCH_NONE;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        *text = unit;
        enum match match = match_word(text, units[i]);
        if (match == MATCH_WHOLE) {
            *bytes = size_of(number, logged_unit_bytes(units[i], strlen(units[i])));
            return match;
        }
        best = match > best ? match : best;
    }
    return best;
}

static enum match match_clause(const char *pattern, const char **text, struct captures *captures)
{
    for (; *pattern; pattern++) {
        if (*pattern == ' ')
            continue;
        if (!**text)
            return MATCH_BEGUN;
        if (*pattern == '$') {
            enum match match = match_size(text, &captures->figure);
            if (match != MATCH_WHOLE)
                return match;
        } else if (*pattern == '#') {
            size_t digits = strspn(*text, "0123456789");
            if (!digits || digits > 10)
                return MATCH_NONE;
            captures->figure = captures->number = strtoll(*text, NULL, 10);
            *text += digits;
        } else if (*(*text)++ != *pattern) {
            return MATCH_NONE;
        }
    }
    return MATCH_WHOLE;
}

static enum match read_clause(struct wording *wording, const char **text)
{
    enum match best = MATCH_NONE;

    for (const struct clause *clause = clauses; clause < clauses + COUNT_OF(clauses); clause++) {
        struct captures captures = {NO_VALUE, NO_VALUE};
        const char *end = *text;
        /* A figure that comes again belongs to another message. */
        if (clause->figure < NO_FIGURE && known(wording->figures[clause->figure]))
            continue;
        enum match match = match_clause(clause->pattern, &end, &captures);
        best = match > best ? match : best;
        if (match != MATCH_WHOLE)
            continue;
        /* In a container NVML may give 0 for each process, though a context alone takes more. */
        if (!captures.figure && (clause->figure == NEIGHBOUR || clause->figure == WORDING_PROCESS))
            captures.figure = NO_VALUE;
        wording->is_impossible |= clause->figure == WORDING_REQUEST && !known(captures.figure);
        if (clause->figure == NEIGHBOUR)
            VEC_PUSH(&wording->neighbours,
                     (struct oom_neighbour){NO_VALUE, captures.number, captures.figure});
        else if (clause->figure != NO_FIGURE)
            wording->figures[clause->figure] = captures.figure;
        wording->ended = clause->last;
        *text = end;
        break;
    }
    return best;
}

/* Leaves out blanks, control characters, frames around the text and a repr's "\n". */
static void squeeze(struct text *out, const char *text)
{
    for (size_t i = 0; text[i] && i < MAX_FEED_BYTES; i++) {
        char c = (char)tolower((unsigned char)text[i]);
        if (c == '\\' && text[i + 1] == 'n')
            i++;
        else if (isgraph((unsigned char)c) && !strchr("|>*`", c))
            text_append(out, &c, 1);
    }
}

void wording_start(struct wording *wording)
{
    for (int figure = 0; figure < WORDING_FIGURES; figure++)
        wording->figures[figure] = NO_VALUE;
    wording->neighbours.count = 0;
    wording->ended = wording->is_impossible = false;
    text_clear(&wording->unread);
}

bool wording_feed(struct wording *wording, const char *text)
{
    struct text squeezed = {0};
    enum match match = MATCH_WHOLE;
    bool advanced = false;

    text_puts(&squeezed, text_string(&wording->unread));
    squeeze(&squeezed, text);
    const char *next = squeezed.bytes;
    while (match == MATCH_WHOLE && !wording->ended) {
        next += strspn(next, ".,;()");
        match = read_clause(wording, &next);
        advanced |= match != MATCH_NONE;
    }
    if (advanced) {
        wording->ended |= match == MATCH_NONE || strlen(next) > MAX_CLAUSE_BYTES;
        text_clear(&wording->unread);
        text_puts(&wording->unread, next);
    }
    text_release(&squeezed);
    return advanced;
}

void wording_release(struct wording *wording)
{
    VEC_RELEASE(&wording->neighbours);
    text_release(&wording->unread);
}
