#include "report/post_mortem.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/allocator/remedy.h"
#include "base/text.h"

enum { CATEGORIES_NAMED = 4 };

#define say(post_mortem, ...) result_printf((post_mortem)->result, __VA_ARGS__)

static const struct column columns[] = {
    {"request", NULL, COLUMN_TEXT, 0},
    {"live", "Live", COLUMN_TEXT, 0},
    {"cached", "Cached", COLUMN_TEXT, 0},
    {"rest_of_gpu", "Rest of the GPU", COLUMN_TEXT, 0},
    {"process", NULL, COLUMN_TEXT, FOR_SCRIPTS},
    {"rank", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
    {"device", NULL, COLUMN_INTEGER, FOR_SCRIPTS},
};

/* NULL unless the trace shows this very OOM. */
static const struct moment *moment_of(const struct post_mortem *post_mortem)
{
    const struct oom *oom = post_mortem->failure->oom;
    const struct moment *moment =
        oom ? &post_mortem->allocator->trace->digest.moments[MOMENT_OOM] : NULL;

    return moment && oom == VEC_LAST(&post_mortem->allocator->trace->digest.ooms) &&
                   known(moment->event)
               ? moment
               : NULL;
}

static bool message_says(const struct post_mortem *post_mortem, const char *words)
{
    const struct oom_message *message = post_mortem->failure->message;

    return message && message->text && strstr(message->text, words);
}

static const char *limit_words(const struct post_mortem *post_mortem)
{
    const struct verdict *verdict = &post_mortem->failure->verdict;

    switch (verdict->bound) {
    case BOUND_CAP:
        return say(post_mortem, "its cap of %s", SIZE_TEXT(verdict->most_limit_bytes));
    case BOUND_DEVICE:
        return say(post_mortem, "the %s open to it", SIZE_TEXT(verdict->most_limit_bytes));
    case BOUND_UNSTATED_CAP:
        return say(post_mortem, "an unstated cap of %s to %s",
                   SIZE_TEXT(verdict->least_limit_bytes), SIZE_TEXT(verdict->most_limit_bytes));
    default:
        return say(post_mortem, "a GPU of %s",
                   SIZE_TEXT(post_mortem->failure->facts.capacity_bytes));
    }
}

/* "With a request for 2 GiB, PyTorch needed 12 GiB, 95% of its cap of 13 GiB" */
static const char *need_words(const struct post_mortem *post_mortem)
{
    const struct verdict *verdict = &post_mortem->failure->verdict;
    const char *margin = verdict->need_bytes > verdict->most_limit_bytes ? "more than" : "under";

    if (verdict->bound != BOUND_UNSTATED_CAP && verdict->need_bytes <= verdict->most_limit_bytes &&
        verdict->most_limit_bytes > 0)
        margin = say(post_mortem, "%" PRId64 "%% of",
                     verdict->need_bytes * 100 / verdict->most_limit_bytes);
    return say(post_mortem, "With a request for %s, PyTorch needed %s, %s %s",
               SIZE_TEXT(post_mortem->failure->facts.request_bytes), SIZE_TEXT(verdict->need_bytes),
               margin, limit_words(post_mortem));
}

static const char *unexplained_message(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;

    if (failure->verdict.bound == BOUND_UNSTATED_CAP && known(failure->verdict.need_bytes))
        return say(post_mortem, "Out of memory, though the GPU had %s free. %s.",
                   SIZE_TEXT(failure->facts.free_bytes), need_words(post_mortem));
    if (known(failure->facts.request_bytes))
        return say(post_mortem,
                   "Out of memory on a request for %s. The message lacks the figures that would "
                   "tell why.",
                   SIZE_TEXT(failure->facts.request_bytes));
    if (failure->message->in_allocator > 0)
        return "Out of memory on a request too large for any GPU, or with its figures cut off.";
    return "Out of memory outside PyTorch's allocator: CUDA or a library found no room for a "
           "context, a handle or a buffer.";
}

const char *post_mortem_message(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct verdict *verdict = &failure->verdict;

    switch (verdict->cause) {
    case CAUSE_LIVE:
        if (verdict->need_bytes > verdict->most_limit_bytes)
            return say(post_mortem, "Out of memory: too much was live. %s.",
                       need_words(post_mortem));
        return say(post_mortem, "Out of memory: probably too much was live. %s%s.",
                   need_words(post_mortem),
                   failure->facts.maturity == MATURITY_GROWING ? ", before any optimizer step"
                                                               : "");
    case CAUSE_FRAGMENTATION:
        return say(
            post_mortem,
            "Out of memory by fragmentation: the bytes were there, but not in one piece. %s.",
            need_words(post_mortem));
    case CAUSE_OUTSIDE:
        return say(post_mortem,
                   "Out of memory because %s of the GPU was held outside this allocator. %s.",
                   SIZE_TEXT(larger(verdict->outside_bytes, failure->facts.other_processes_bytes)),
                   need_words(post_mortem));
    default:
        return unexplained_message(post_mortem);
    }
}

static bool has_finding(const struct post_mortem *post_mortem, const char *kind)
{
    const struct trace *trace = post_mortem->allocator->trace;

    if (trace)
        VEC_EACH (const struct finding, finding, &trace->digest.findings)
            if (same_string(finding->kind, kind))
                return true;
    return false;
}

static int64_t category_bytes(const struct moment *moment, enum category category)
{
    return larger(moment->category_bytes[category], 0);
}

static const char *advise_less_live(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct moment *moment = moment_of(post_mortem);
    int64_t room_bytes = larger(failure->verdict.most_limit_bytes, failure->facts.capacity_bytes);

    if (failure->facts.request_bytes > room_bytes)
        return "That one tensor is larger than the GPU: check its shape for a stray broadcast, or "
               "compute it in chunks.";
    if (has_finding(post_mortem, "leak"))
        return "Mend the leak first.";
    if (has_finding(post_mortem, "unused_graph"))
        return "First run evaluation under torch.no_grad().";
    if (!moment)
        return "Lower the batch size or sequence length, checkpoint activations or use mixed "
               "precision. `gpumem-analyze record` shows what was live.";
    int64_t model_bytes = category_bytes(moment, CATEGORY_PARAMETERS) +
                          category_bytes(moment, CATEGORY_GRADIENTS) +
                          category_bytes(moment, CATEGORY_OPTIMIZER_STATE);
    if (model_bytes * 4 > failure->verdict.need_bytes * 3)
        return "Most of it is the model's own state, which a smaller batch will not shrink: shard "
               "it (FSDP, ZeRO), or keep the weights or the optimizer's state in fewer bits.";
    if (category_bytes(moment, CATEGORY_KV_CACHE) > category_bytes(moment, CATEGORY_ACTIVATIONS))
        return "Decode fewer or shorter sequences at once, or quantize the KV cache.";
    return "Lower the batch size (and accumulate gradients), or checkpoint activations. "
           "`gpumem-analyze fit` finds the largest batch from two small runs.";
}

static const char *conf_in_use(const struct post_mortem *post_mortem)
{
    const struct trace *trace = post_mortem->allocator->trace;

    if (trace && snapshot_allocator_conf(trace->snapshot))
        return snapshot_allocator_conf(trace->snapshot);
    VEC_EACH (const struct source, source, &post_mortem->subject->run.sources)
        VEC_EACH (const struct property, property, &source->log.properties)
            if (same_string(property->key, "allocator_conf") && property->value)
                return property->value;
    return "";
}

/* Without a trace there is nothing to simulate, and the advice is what usually works. */
static const char *advise_untested_setting(const struct post_mortem *post_mortem)
{
    const char *variable =
        message_says(post_mortem, "HIP ") ? "PYTORCH_HIP_ALLOC_CONF" : "PYTORCH_CUDA_ALLOC_CONF";
    const char *in_use = conf_in_use(post_mortem);
    struct arena arena = {0};

    if (strstr(in_use, EXPANDABLE_CONF))
        return say(post_mortem, "Expandable segments are on already. %s",
                   advise_less_live(post_mortem));
    if (message_says(post_mortem, "already allocated"))
        return say(post_mortem,
                   "Try %s=max_split_size_mb:128, or from PyTorch 2.1 on " EXPANDABLE_CONF
                   ". Failing that, lower the batch size.",
                   variable);
    const char *advice = say(post_mortem, "Try %s=%s. Failing that, lower the batch size.",
                             variable, conf_replace_placement(&arena, in_use, EXPANDABLE_CONF));
    arena_release(&arena);
    return advice;
}

static const char *advise_setting(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct oom *oom = failure->oom;

    if (!oom || !oom->remedy_conf)
        return advise_untested_setting(post_mortem);
    if (oom->remedy_bytes > failure->verdict.most_limit_bytes)
        return say(post_mortem, "No allocator setting gets past it in simulation. %s",
                   advise_less_live(post_mortem));
    return say(post_mortem,
               "Set PYTORCH_CUDA_ALLOC_CONF=%s. In simulation that gets past this request within "
               "%s; what the job would ask for next was not recorded.",
               oom->remedy_conf, SIZE_TEXT(oom->remedy_bytes));
}

static const char *advise_without_cause(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;

    if (failure->oom && failure->verdict.bound == BOUND_UNSTATED_CAP && !failure->message)
        return say(post_mortem, "%s Add the job's log, whose error message states the cap.",
                   advise_setting(post_mortem));
    if (failure->verdict.bound == BOUND_UNSTATED_CAP)
        return "Look for set_per_process_memory_fraction() in the job, and raise it.";
    if (!known(failure->facts.request_bytes) && failure->message->in_allocator <= 0)
        return "See in nvidia-smi who holds the GPU. If it is this job's own cache, call "
               "torch.cuda.empty_cache() before that step.";
    return "Give the whole message, or run the job under `gpumem-analyze record`. A smaller batch "
           "is the usual cure.";
}

const char *post_mortem_advice(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct verdict *verdict = &failure->verdict;

    switch (verdict->cause) {
    case CAUSE_LIVE:
        if (verdict->bound == BOUND_DEVICE ||
            failure->facts.free_bytes < failure->facts.request_bytes)
            return advise_less_live(post_mortem);
        return say(post_mortem,
                   "The GPU had %s free: raise set_per_process_memory_fraction(), if you may. %s",
                   SIZE_TEXT(failure->facts.free_bytes), advise_less_live(post_mortem));
    case CAUSE_FRAGMENTATION:
        return advise_setting(post_mortem);
    case CAUSE_OUTSIDE:
        if (failure->facts.other_processes_bytes > verdict->outside_bytes / 2)
            return "Stop the other processes, or pick a free GPU with CUDA_VISIBLE_DEVICES.";
        return "Find its holder with nvidia-smi: another process, or a library in this one with a "
               "pool of its own (CuPy, JAX, TensorFlow, NCCL).";
    default:
        return advise_without_cause(post_mortem);
    }
}

static const char *finish(const struct post_mortem *post_mortem, struct text *text)
{
    const char *words = text->length ? say(post_mortem, "%s", text_string(text)) : NULL;

    text_release(text);
    return words;
}

static const char *request_words(const struct post_mortem *post_mortem)
{
    const struct failure *failure = post_mortem->failure;
    const struct moment *moment = moment_of(post_mortem);
    struct arena arena = {0};
    const char *place =
        moment ? moment_place(&arena, moment, post_mortem->allocator->history) : NULL;
    struct text text = {0};

    text_printf(&text, "A request for %s failed", SIZE_TEXT(failure->facts.request_bytes));
    if (place)
        text_printf(&text, " in %s", place);
    if (failure->line)
        text_printf(&text, "%s at %s", place ? "," : "", failure->line);
    text_puts(&text, ".");
    arena_release(&arena);
    return finish(post_mortem, &text);
}

static void append_categories(const struct post_mortem *post_mortem, const struct moment *moment,
                              struct text *text)
{
    const struct user_rules *rules = post_mortem->subject->rules;
    int64_t rest_bytes = post_mortem->failure->facts.active_bytes;
    uint64_t named = 0;

    for (int place = 0; place < CATEGORIES_NAMED; place++) {
        int largest = -1;
        for (int category = 0; category < category_count(rules); category++)
            if (!(named >> category & 1) && moment->category_bytes[category] >
                                                (largest < 0 ? 0 : moment->category_bytes[largest]))
                largest = category;
        if (largest < 0)
            break;
        text_printf(text, "%s%s %s", named ? ", " : ": ", category_name(rules, largest),
                    SIZE_TEXT(moment->category_bytes[largest]));
        named |= UINT64_C(1) << largest;
        rest_bytes -= moment->category_bytes[largest];
    }
    if (named && rest_bytes > 0)
        text_printf(text, ", the rest %s", SIZE_TEXT(rest_bytes));
}

static const char *live_words(const struct post_mortem *post_mortem)
{
    const struct moment *moment = moment_of(post_mortem);
    struct text text = {0};

    if (known(post_mortem->failure->facts.active_bytes))
        text_puts(&text, SIZE_TEXT(post_mortem->failure->facts.active_bytes));
    if (moment)
        append_categories(post_mortem, moment, &text);
    return finish(post_mortem, &text);
}

static const char *cache_words(const struct post_mortem *post_mortem)
{
    const struct oom_facts *facts = &post_mortem->failure->facts;
    const struct oom *oom = post_mortem->failure->oom;
    int64_t cached_bytes = known_difference(facts->reserved_bytes, facts->active_bytes);
    struct text text = {0};

    if (cached_bytes >= 0)
        text_puts(&text, SIZE_TEXT(cached_bytes));
    if (cached_bytes > 0 && oom && known(oom->largest_free_bytes))
        text_printf(&text, ", in pieces of at most %s", SIZE_TEXT(oom->largest_free_bytes));
    if (oom && oom->pin_line)
        text_printf(&text, "; %s of it is pinned by %" PRId64 " %s of %s%s from %s",
                    SIZE_TEXT(oom->pinned_bytes), oom->pin_count,
                    oom->pin_count == 1 ? "block" : "blocks", SIZE_TEXT(oom->pin_bytes),
                    oom->pin_count == 1 ? "" : " in all, the worst", oom->pin_line);
    return finish(post_mortem, &text);
}

/* Only where the message tells this process from the others: in a container it may not. */
static const struct oom_neighbour *largest_neighbour(const struct failure *failure)
{
    const struct oom_neighbour *largest = NULL;

    if (failure->message && known(failure->message->process_bytes))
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
    int64_t others_bytes = failure->facts.other_processes_bytes;
    int64_t own_bytes = post_mortem->allocator->outside_allocator_bytes;
    struct text text = {0};

    append_part(&text, failure->facts.free_bytes, "free");
    if (known(own_bytes) && known(others_bytes))
        append_part(&text, own_bytes, "in this process outside the allocator");
    else if (!known(others_bytes))
        append_part(&text, failure->verdict.outside_bytes, "in contexts and other processes");
    if (others_bytes > 0)
        append_part(&text, others_bytes, "in other processes");
    if (others_bytes > 0 && neighbour)
        text_printf(&text, " (pid %" PRId64 " has %s)", neighbour->pid,
                    SIZE_TEXT(neighbour->used_bytes));
    return finish(post_mortem, &text);
}

struct table *post_mortem_add_table(struct result *result)
{
    struct table *table =
        result_add_table(result, "post_mortem", "Post-mortem", columns, COUNT_OF(columns));

    table->layout = LAYOUT_PROSE;
    return table;
}

void post_mortem_add_row(const struct post_mortem *post_mortem, struct table *table)
{
    if (!known(post_mortem->failure->facts.request_bytes))
        return;
    table_put_text(table, request_words(post_mortem));
    table_put_text(table, live_words(post_mortem));
    table_put_text(table, cache_words(post_mortem));
    table_put_text(table, gpu_words(post_mortem));
    table_put_text(table, post_mortem->allocator->process);
    table_put_integer(table, post_mortem->allocator->rank);
    table_put_integer(table, post_mortem->allocator->device);
}
