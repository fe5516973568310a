/* Where the memory was at an OOM. */
#include <inttypes.h>

#include "analysis/findings/failures.h"
#include "base/text.h"
#include "report/findings/findings.h"
#include "report/labels.h"

enum { CATEGORIES_NAMED = 4, BUFFERS_NAMED = 5 };

static const struct column columns[] = {
    {"request", NULL, COLUMN_TEXT, 0},
    {"live", "Live", COLUMN_TEXT, 0},
    {"cached", "Cached", COLUMN_TEXT, 0},
    {"rest_of_gpu", "Rest of the GPU", COLUMN_TEXT, 0},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
};

static const struct column buffer_columns[] = {
    {"bytes", "size", COLUMN_BYTES, 0},
    {"shape", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"line", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
    {"operation", NULL, COLUMN_TEXT, HIDE_IF_EMPTY},
};

struct post_mortem {
    const struct subject *subject;
    const struct allocator *allocator;
    const struct failure *failure;
    struct result *result;
};

static const char *finish(const struct post_mortem *post_mortem, struct text *text)
{
    const char *words =
        text->length ? result_printf(post_mortem->result, "%s", text_string(text)) : NULL;

    text_release(text);
    return words;
}

static const char *request_words(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct moment *moment = post_mortem->failure->moment;
    const char *place = moment ? place_label(post_mortem->allocator, moment->step, moment->phase,
                                             post_mortem->result)
                               : NULL;
    struct text text = {0};

    text_printf(&text, "A request for %s failed", SIZE_TEXT(failure->oom.request_bytes));
    if (place)
        text_printf(&text, " in %s", place);
    if (failure->oom.line)
        text_printf(&text, "%s at %s", place ? "," : "", failure->oom.line);
    text_puts(&text, ".");
    return finish(post_mortem, &text);
}

static void append_categories(const struct post_mortem *post_mortem, const struct moment *moment,
                              struct text *text)
{
    const struct user_rules *rules = post_mortem->subject->rules;
    int64_t rest_bytes = post_mortem->failure->oom.active_bytes;
    uint64_t named = 0;

    for (int place = 0; place < CATEGORIES_NAMED; place++) {
        int largest = -1;
        for (int category = 0; category < category_count(rules); category++)
            if (!(named >> category & 1) && moment->category_bytes[category] >
                                                (largest < 0 ? 0 : moment->category_bytes[largest]))
                largest = category;
        if (largest < 0)
            break;
        text_printf(text, "%s%s %s", named ? ", " : ": ",
                    category_words(category_name(rules, largest)),
                    SIZE_TEXT(moment->category_bytes[largest]));
        named |= UINT64_C(1) << largest;
        rest_bytes -= moment->category_bytes[largest];
    }
    if (named && rest_bytes > 0)
        text_printf(text, ", the rest %s", SIZE_TEXT(rest_bytes));
}

static const char *live_words(const struct post_mortem *post_mortem)
{
    const struct moment *moment = post_mortem->failure->moment;
    struct text text = {0};

    if (known(post_mortem->failure->oom.active_bytes))
        text_puts(&text, SIZE_TEXT(post_mortem->failure->oom.active_bytes));
    if (moment)
        append_categories(post_mortem, moment, &text);
    return finish(post_mortem, &text);
}

static const char *cache_words(const struct post_mortem *post_mortem)
{
    const struct oom *oom = &post_mortem->failure->oom;
    int64_t cached_bytes = known_difference(oom->reserved_bytes, oom->active_bytes);
    struct text text = {0};

    if (cached_bytes >= 0)
        text_puts(&text, SIZE_TEXT(cached_bytes));
    if (cached_bytes > 0 && known(oom->largest_free_bytes))
        text_printf(&text, ", in pieces of at most %s", SIZE_TEXT(oom->largest_free_bytes));
    if (oom->pin_line && oom->pinned_bytes >= larger(cached_bytes, oom->request_bytes) / 4)
        text_printf(&text,
                    "; %s of it cannot be given back, as it shares %s with %" PRId64
                    " live %s (%s%s from %s)",
                    SIZE_TEXT(oom->pinned_bytes), oom->pin_count == 1 ? "a segment" : "segments",
                    oom->pin_count, oom->pin_count == 1 ? "tensor" : "tensors",
                    SIZE_TEXT(oom->pin_bytes), oom->pin_count == 1 ? "" : " in all, the worst",
                    oom->pin_line);
    return finish(post_mortem, &text);
}

/* Only where the message tells this process from the others: in a container it may not. */
static const struct oom_neighbour *largest_neighbour(const struct failure *failure)
{
    const struct oom_neighbour *largest = NULL;

    if (failure->log && known(failure->message->process_bytes))
        VEC_EACH (const struct oom_neighbour, neighbour, &failure->log->oom_neighbours)
            if (neighbour->message == failure->message - failure->log->oom_messages.items &&
                (!largest || neighbour->used_bytes > largest->used_bytes))
                largest = neighbour;
    return largest;
}

static void append_part(struct text *text, int64_t bytes, const char *what)
{
    if (known(bytes))
        text_printf(text, "%s%s %s", text->length ? ", " : "", SIZE_TEXT(bytes), what);
}

static const char *gpu_words(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct oom_neighbour *neighbour = largest_neighbour(failure);
    int64_t others_bytes = failure->other_processes_bytes;
    int64_t own_bytes = post_mortem->allocator->outside_allocator_bytes;
    struct text text = {0};

    append_part(&text, failure->oom.device_free_bytes, "free");
    if (known(own_bytes) && known(others_bytes))
        append_part(&text, own_bytes, "in this process outside the allocator");
    else if (!known(others_bytes))
        append_part(&text, failure->outside_bytes, "in contexts and other processes");
    if (others_bytes > 0)
        append_part(&text, others_bytes, "in other processes");
    if (others_bytes > 0 && neighbour)
        text_printf(&text, " (pid %" PRId64 " has %s)", neighbour->pid,
                    SIZE_TEXT(neighbour->used_bytes));
    return finish(post_mortem, &text);
}

void report_post_mortem(const struct subject *subject, const struct allocator *allocator,
                        struct result *result)
{
    struct table *table =
        result_add_table(result, "post_mortem", "Post-mortem", columns, COUNT_OF(columns));
    struct failure failure = failures_last(allocator);
    const struct post_mortem *post_mortem =
        &(struct post_mortem){subject, allocator, &failure, result};
    struct table *buffers = result_add_table(result, "buffers", "XLA's largest buffers",
                                             buffer_columns, COUNT_OF(buffer_columns));

    table->layout = LAYOUT_PROSE;
    buffers->terminal_rows = BUFFERS_NAMED;
    if (failure.log)
        VEC_EACH (const struct oom_buffer, buffer, &failure.log->oom_buffers)
            table_put(buffers, buffer->size_bytes, buffer->shape, buffer->where, buffer->operation);
    if (!allocator || !failure.oom.fatal || !known(failure.oom.request_bytes))
        return;
    /* A request alone tells nothing that the finding does not. */
    if (!known(failure.oom.active_bytes) && !known(failure.capacity_bytes))
        return;
    if (!allocator->trace)
        table->layout = LAYOUT_NONE; /* the ledger shows the message's figures */
    table_put(table, request_words(post_mortem), live_words(post_mortem), cache_words(post_mortem),
              gpu_words(post_mortem), allocator->process, allocator->rank, allocator->device);
}
