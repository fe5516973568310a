#include "model/run.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

enum { MAX_RANK_DIGITS = 7 };

void source_init(struct source *source, const char *file)
{
    *source = (struct source){.size_bytes = NO_VALUE, .hash = NO_VALUE, .snapshot_id = NO_VALUE};
    source->file = intern_string(&source->log.strings, file);
}

static const char *extended(struct source *source, const char *list, const char *separator,
                            const char *item)
{
    struct text text = {0};

    if (list && strstr(list, item))
        return list;
    text_printf(&text, "%s%s%s", list ? list : "", list ? separator : "", item);
    list = intern_string(&source->log.strings, text.bytes);
    text_release(&text);
    return list;
}

void source_add_kind(struct source *source, const char *kind)
{
    source->kind = extended(source, source->kind, "+", kind);
}

bool source_has_kind(const struct source *source, const char *kind)
{
    return source->kind && strstr(source->kind, kind);
}

bool run_has_amd_log(const struct run *run)
{
    VEC_EACH (const struct source, source, &run->sources)
        if (source_has_kind(source, "rocm-smi") || source_has_kind(source, "amd-smi"))
            return true;
    return false;
}

void source_add_note(struct source *source, const char *format, ...)
{
    struct text clause = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&clause, format, arguments);
    va_end(arguments);
    source->note = extended(source, source->note, "; ", text_string(&clause));
    text_release(&clause);
}

void overrides_apply(struct overrides *overrides, const struct overrides *newer)
{
    *overrides = (struct overrides){
        newer->utc_offset ? newer->utc_offset : overrides->utc_offset,
        newer->clock_shift ? newer->clock_shift : overrides->clock_shift,
        newer->gpu_map ? newer->gpu_map : overrides->gpu_map,
        newer->pid_map ? newer->pid_map : overrides->pid_map,
    };
}

struct overrides overrides_copy(const struct overrides *overrides, struct intern *strings)
{
    return (struct overrides){
        intern_string(strings, overrides->utc_offset),
        intern_string(strings, overrides->clock_shift),
        intern_string(strings, overrides->gpu_map),
        intern_string(strings, overrides->pid_map),
    };
}

const char *run_tag(const struct run *run, const char *key)
{
    VEC_EACH (const struct tag, tag, &run->tags)
        if (strcmp(tag->key, key) == 0)
            return tag->value;
    return NULL;
}

bool run_set_tag(struct run *run, struct tag tag)
{
    const char *old = run_tag(run, tag.key);

    tag = (struct tag){intern_string(&run->strings, tag.key),
                       intern_string(&run->strings, tag.value)};
    VEC_EACH (struct tag, own, &run->tags)
        if (own->key == tag.key)
            *own = tag;
    if (!old)
        VEC_PUSH(&run->tags, tag);
    return old != tag.value;
}

const char *run_property(const struct run *run, const char *key)
{
    VEC_EACH (const struct source, source, &run->sources)
        VEC_EACH (const struct property, property, &source->log.properties)
            if (same_string(property->key, key) && property->value)
                return property->value;
    return NULL;
}

const char *run_allocator_conf(const struct run *run, const struct trace *trace)
{
    const char *conf = trace ? snapshot_allocator_conf(trace->snapshot) : NULL;

    return conf ? conf : run_property(run, "allocator_conf");
}

void run_release(struct run *run)
{
    VEC_EACH (struct source, source, &run->sources)
        log_release(&source->log);
    VEC_EACH (struct snapshot *, snapshot, &run->snapshots)
        snapshot_free(*snapshot);
    VEC_RELEASE(&run->tags);
    VEC_RELEASE(&run->sources);
    VEC_RELEASE(&run->snapshots);
    intern_release(&run->strings);
    *run = (struct run){0};
}

int64_t rank_in_path(const char *path)
{
    int64_t rank = NO_VALUE;

    for (const char *at = path; *at; at++) {
        /* Not in "frank1", nor in the "lora_rank8" that names an adapter's size. */
        bool in_word = at > path && islower((unsigned char)at[-1]) && *at == 'r';
        if (strncasecmp(at, "rank", 4) != 0 || in_word ||
            (at - path >= 5 && strncasecmp(at - 5, "lora", 4) == 0))
            continue;
        const char *digits = at + 4 + (at[4] && strchr("_-=.", at[4]));
        size_t length = strspn(digits, "0123456789");
        if (length && length <= MAX_RANK_DIGITS)
            rank = strtoll(digits, NULL, 10);
    }
    return rank;
}
