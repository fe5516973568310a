#include "analysis/align/overrides.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "analysis/align/curve.h"
#include "base/parse.h"
#include "base/text.h"

#define MAX_SHIFT_S 4e9 /* enough to move a log that counts from 0 to any date until 2096 */

typedef bool value_parser(const char *value, int64_t *number);

static bool is_none(const char *value, int64_t *number)
{
    *number = NO_VALUE;
    return strcasecmp(value, "none") == 0;
}

/* "UTC", "Z", "-8", "+05:30", "UTC+0530" */
static bool parse_zone(const char *value, int64_t *offset_s)
{
    const char *offset = value + (strncasecmp(value, "UTC", 3) == 0 ? 3 : 0);

    *offset_s = 0;
    return !*offset || strcasecmp(offset, "Z") == 0 ||
           (!*zone_take(offset, offset_s) && known(*offset_s));
}

static bool parse_shift(const char *value, int64_t *shift_ns)
{
    double seconds;

    if (is_none(value, shift_ns))
        return true;
    if (!duration_parse(value, 1, &seconds) || fabs(seconds) > MAX_SHIFT_S)
        return false;
    *shift_ns = llround(seconds * SECOND);
    return true;
}

static bool parse_gpu(const char *value, int64_t *number)
{
    if (!is_none(value, number))
        *number = 0;
    return true;
}

static bool parse_pid(const char *value, int64_t *pid)
{
    return is_none(value, pid) || (integer_parse(value, pid) && *pid >= 0);
}

static int parse_list(const char *text, const char *flag, value_parser *parse, const char *example,
                      struct arena *arena, struct override_list *out, struct error *err)
{
    bool has_default = false, after_number = false;

    *out = (struct override_list){.flag = flag};
    if (!text || !*text)
        return 0;
    out->items = arena_alloc(arena, strlen(text) * sizeof *out->items);
    for (char **next = list_split(arena, text, ","); *next; next++) {
        char *item = *next, *equals = strrchr(item, '=');
        struct override *override = &out->items[out->count++];
        if (equals)
            *equals = '\0';
        override->key = equals ? item : NULL;
        override->value = equals ? equals + 1 : item;
        if (!*override->value || !parse(override->value, &override->number))
            return error_misuse(err, "cannot read '%s' in %s; write it like %s=%s", override->value,
                                flag, flag, example);
        /* Only the last would count, and "0,5" is how half the world writes 0.5. */
        if (!equals && has_default)
            return error_misuse(err,
                                "%s='%s' has two values without a name; write a decimal with a "
                                "point, and a list like %s=%s",
                                flag, text, flag, example);
        has_default |= !equals;
        if (!equals && after_number && isdigit((unsigned char)*item) &&
            (parse == parse_shift || parse == parse_zone))
            return error_misuse(err,
                                "%s='%s' may have a decimal comma; write it with a point, or put "
                                "the value without a name first",
                                flag, text);
        after_number = isdigit((unsigned char) override->value[strlen(override->value) - 1]);
    }
    return 0;
}

int overrides_parse(const struct overrides *typed, struct arena *arena, struct override_set *out,
                    struct error *err)
{
    if (parse_list(typed->utc_offset, "--utc-offset", parse_zone, "+05:30 or gpu.csv=-8", arena,
                   &out->utc_offset, err) < 0 ||
        parse_list(typed->clock_shift, "--clock-shift", parse_shift, "-2.5 or gpu.csv=none", arena,
                   &out->clock_shift, err) < 0 ||
        parse_list(typed->gpu_map, "--gpu-map", parse_gpu, "cuda:0=2,rank1=GPU-9ab8", arena,
                   &out->gpu_map, err) < 0)
        return -1;
    return parse_list(typed->pid_map, "--pid-map", parse_pid, "rank0=4242,rank1=4243", arena,
                      &out->pid_map, err);
}

size_t file_stem_length(const char *file)
{
    bool is_compressed = ends_with(file, ".gz") || ends_with(file, ".zst");

    return is_compressed ? (size_t)(strrchr(file, '.') - file) : strlen(file);
}

bool file_is_named(const char *file, const char *name)
{
    return starts_with(file, name) &&
           (!file[strlen(name)] || strlen(name) == file_stem_length(file));
}

static bool names_file(const char *key, const char *file)
{
    size_t length = strlen(key);

    return file_is_named(file, key) || file_is_named(path_base(file), key) ||
           (length && starts_with(file, key) && (file[length] == '/' || key[length - 1] == '/'));
}

static const struct override *default_item(const struct override_list *list)
{
    for (size_t i = list->count; i-- > 0;)
        if (!list->items[i].key)
            return &list->items[i];
    return NULL;
}

const struct override *override_for_file(const struct override_list *list, const char *file,
                                         const char *host, bool or_default)
{
    const struct override *found = or_default ? default_item(list) : NULL;

    for (struct override *item = list->items; item && item < list->items + list->count; item++)
        if (item->key && (names_file(item->key, file) || same_string(item->key, host))) {
            item->used = true;
            found = item;
        }
    return found;
}

static bool names_device(const char *key, const char *file, int64_t rank, int64_t device)
{
    const char *colon = strrchr(key, ':');
    int64_t number;
    bool has_device = colon && integer_parse(colon + 1, &number);
    struct text who = {0};

    if (has_device && number != larger(device, 0))
        return false;
    text_append(&who, key, has_device ? (size_t)(colon - key) : strlen(key));
    const char *name = text_string(&who);
    bool named = (has_device && strcasecmp(name, "cuda") == 0) || names_file(name, file) ||
                 (strncasecmp(name, "rank", 4) == 0 &&
                  integer_parse(name + 4 + (name[4] == ' '), &number) && number == rank);
    text_release(&who);
    return named;
}

const struct override *override_for_device(const struct override_list *list, const char *file,
                                           int64_t rank, int64_t device)
{
    const struct override *found = default_item(list);

    for (struct override *item = list->items; item && item < list->items + list->count; item++)
        if (item->key && names_device(item->key, file, rank, device)) {
            item->used = true;
            found = item;
        }
    return found;
}

int overrides_check_used(const struct override_set *set, struct error *err)
{
    const struct override_list *lists[] = {&set->utc_offset, &set->clock_shift, &set->gpu_map,
                                           &set->pid_map};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            if (lists[i]->items[j].key && !lists[i]->items[j].used)
                return error_misuse(err,
                                    "%s names '%s', but the run has nothing of that name that it "
                                    "applies to; `summary --table=alignment` lists what there is",
                                    lists[i]->flag, lists[i]->items[j].key);
    return 0;
}

const char *zone_text(struct arena *arena, int64_t offset_s)
{
    return arena_printf(arena, "%c%02lld:%02lld", offset_s < 0 ? '-' : '+', llabs(offset_s) / 3600,
                        llabs(offset_s) / 60 % 60);
}
