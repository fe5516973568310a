#include "analysis/align/overrides.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "analysis/align/curve.h"
#include "base/parse.h"
#include "base/text.h"

#define MAX_SHIFT_S 4e9 /* enough to move a log that counts from 0 to any date until 2096 */

static const struct {
    const char *name, *example;
} flags[] = {
    [UTC_OFFSET] = {"--utc-offset", "+05:30 or gpu.csv=-8"},
    [CLOCK_SHIFT] = {"--clock-shift", "-2.5 or gpu.csv=none"},
    [GPU_MAP] = {"--gpu-map", "cuda:0=2,rank1=GPU-9ab8"},
    [PID_MAP] = {"--pid-map", "rank0=4242,rank1=4243"},
};

/* "UTC", "Z", "-8", "+05:30", "UTC+0530" */
static bool parse_zone(const char *value, int64_t *offset_s)
{
    const char *offset = value + (strncasecmp(value, "UTC", 3) == 0 ? 3 : 0);

    *offset_s = 0;
    return !*offset || strcasecmp(offset, "Z") == 0 ||
           (!*zone_take(offset, offset_s) && known(*offset_s));
}

static bool parse_value(struct override *item)
{
    double seconds;

    if (item->flag == UTC_OFFSET)
        return parse_zone(item->value, &item->number);
    item->number = strcasecmp(item->value, "none") == 0 ? NO_VALUE : 0;
    if (!known(item->number) || item->flag == GPU_MAP)
        return true;
    if (item->flag == PID_MAP)
        return integer_parse(item->value, &item->number) && item->number >= 0;
    if (!duration_parse(item->value, 1, &seconds) || fabs(seconds) > MAX_SHIFT_S)
        return false;
    item->number = llround(seconds * SECOND);
    return true;
}

static int parse_list(const char *text, enum override_flag flag, struct arena *arena,
                      override_list *out, struct error *err)
{
    const char *name = flags[flag].name, *example = flags[flag].example;
    bool has_default = false, after_number = false;

    for (char **next = list_split(arena, text, ","); *next; next++) {
        char *equals = strrchr(*next, '=');
        struct override item = {flag, equals ? *next : NULL, .value = equals ? equals + 1 : *next};
        if (equals)
            *equals = '\0';
        if (!*item.value || !parse_value(&item))
            return error_misuse(err, "cannot read '%s' in %s; write it like %s=%s", item.value,
                                name, name, example);
        /* Only the last would count, and "0,5" is how half the world writes 0.5. */
        if (!equals && has_default)
            return error_misuse(err,
                                "%s='%s' has two values without a name; write a decimal with a "
                                "point, and a list like %s=%s",
                                name, text, name, example);
        if (!equals && after_number && isdigit((unsigned char)*item.value) && flag <= CLOCK_SHIFT)
            return error_misuse(err,
                                "%s='%s' may have a decimal comma; write it with a point, or put "
                                "the value without a name first",
                                name, text);
        has_default |= !equals;
        after_number = isdigit((unsigned char)item.value[strlen(item.value) - 1]);
        ARENA_PUSH(arena, out, item);
    }
    return 0;
}

int overrides_parse(const struct overrides *typed, struct arena *arena, override_list *out,
                    struct error *err)
{
    const char *texts[] = {typed->utc_offset, typed->clock_shift, typed->gpu_map, typed->pid_map};

    *out = (override_list){0};
    for (enum override_flag flag = 0; flag < COUNT_OF(flags); flag++)
        if (texts[flag] && *texts[flag] && parse_list(texts[flag], flag, arena, out, err) < 0)
            return -1;
    return 0;
}

/* Whether `name` is the file's, perhaps before it was compressed. */
static bool file_is_named(const char *file, const char *name)
{
    return starts_with(file, name) &&
           (!file[strlen(name)] || strlen(name) == path_length_uncompressed(file));
}

static bool names_file(const char *key, const char *file)
{
    size_t length = strlen(key);

    return file_is_named(file, key) || file_is_named(path_base(file), key) ||
           (length && starts_with(file, key) && (file[length] == '/' || key[length - 1] == '/'));
}

static bool names_device(const char *key, struct who who)
{
    const char *colon = strrchr(key, ':');
    int64_t number;
    bool has_device = colon && integer_parse(colon + 1, &number);

    if (has_device && number != larger(who.device, 0))
        return false;
    char *name = memory_check(strndup(key, has_device ? (size_t)(colon - key) : strlen(key)));
    bool named = (has_device && strcasecmp(name, "cuda") == 0) || names_file(name, who.file) ||
                 (strncasecmp(name, "rank", 4) == 0 &&
                  integer_parse(name + 4 + (name[4] == ' '), &number) && number == who.rank);
    free(name);
    return named;
}

const struct override *override_for(const override_list *list, enum override_flag flag,
                                    struct who who)
{
    const struct override *found = NULL;

    VEC_EACH (struct override, item, list) {
        if (item->flag != flag || (found && !item->key))
            continue;
        if (!item->key || (flag <= CLOCK_SHIFT
                               ? names_file(item->key, who.file) || same_string(item->key, who.host)
                               : names_device(item->key, who))) {
            item->used = true;
            found = item;
        }
    }
    return found;
}

int overrides_check_used(const override_list *list, struct error *err)
{
    VEC_EACH (const struct override, item, list)
        if (item->key && !item->used)
            return error_misuse(err,
                                "%s names '%s', but the run has nothing of that name that it "
                                "applies to; `summary --table=alignment` lists what there is",
                                flags[item->flag].name, item->key);
    return 0;
}

const char *zone_text(struct arena *arena, int64_t offset_s)
{
    return arena_printf(arena, "%c%02lld:%02lld", offset_s < 0 ? '-' : '+', llabs(offset_s) / 3600,
                        llabs(offset_s) / 60 % 60);
}
