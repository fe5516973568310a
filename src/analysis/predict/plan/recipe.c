#include "analysis/predict/plan/recipe.h"

#include <string.h>
#include <strings.h>

#include "base/parse.h"

const struct change change_table[CHANGE_COUNT] = {
#define CHANGE(kind, ...) {__VA_ARGS__},
#include "analysis/predict/plan/changes.def"
};

int change_variant_count(enum change_kind kind)
{
    int count = 0;

    while (count < MOST_VARIANTS && change_table[kind].variants[count].name)
        count++;
    return count;
}

const struct variant *change_variant(enum change_kind kind, double value)
{
    return &change_table[kind].variants[change_variant_count(kind) ? (int)value - 1 : 0];
}

bool recipe_changes_training(const struct recipe *recipe)
{
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++)
        if (recipe->values[kind] && change_variant(kind, recipe->values[kind])->changes_training)
            return true;
    return false;
}

void recipe_format(const struct recipe *recipe, const char *separator, struct text *out)
{
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        double value = recipe->values[kind];
        if (!value)
            continue;
        text_printf(out, "%s%s", out->length ? separator : "", change_table[kind].name);
        if (change_variant_count(kind))
            text_printf(out, "=%s", change_variant(kind, value)->name);
        else if (change_table[kind].number.most)
            text_printf(out, "=%.10g", value);
    }
}

/* How the change is written: "shard=N", "precision=autocast|bf16". */
static const char *form_of(const struct change *change, struct arena *arena)
{
    const char *form = change->name;

    if (change->number.most)
        return arena_printf(arena, "%s=%s", form, change->number.is_whole ? "N" : "FACTOR");
    for (int i = 0; i < MOST_VARIANTS && change->variants[i].name; i++)
        form = arena_printf(arena, "%s%s%s", form, i ? "|" : "=", change->variants[i].name);
    return form;
}

/* 0 if the change takes no such value. `text` is NULL if none was given. */
static double parse_value(enum change_kind kind, const char *text)
{
    const struct change *change = &change_table[kind];
    char *end;

    for (int i = 0; i < change_variant_count(kind); i++)
        if (text ? strcasecmp(text, change->variants[i].name) == 0
                 : change_variant_count(kind) == 1)
            return i + 1;
    if (!change->number.most)
        return !text && !change_variant_count(kind);
    if (!text)
        return change->number.usual;
    double value = strtod(text, &end);
    if (*end == '/' && !change->number.is_whole)
        value /= strtod(end + 1, &end);
    return !*end && value >= change->number.least && value <= change->number.most &&
                   (!change->number.is_whole || value == floor(value))
               ? value
               : 0;
}

static int parse_change(char *item, struct recipe *recipe, struct arena *arena, struct error *err)
{
    char *value = strchr(item, '=');
    const char *forms = "";
    enum change_kind kind = 0;

    if (value)
        *value++ = '\0';
    for (char *underscore; (underscore = strchr(item, '_'));)
        *underscore = '-';
    for (; kind < CHANGE_COUNT && strcasecmp(item, change_table[kind].name) != 0; kind++)
        forms = arena_printf(arena, "%s%s%s", forms, kind ? ", " : "",
                             form_of(&change_table[kind], arena));
    if (kind == CHANGE_COUNT)
        return error_misuse(err, "there is no change '%.80s'; choose from %s", item, forms);
    if (recipe->values[kind])
        return error_misuse(err, "'%s' is there twice; give each recipe its own --with", item);
    recipe->values[kind] = parse_value(kind, value);
    if (recipe->values[CHANGE_length] && recipe->values[CHANGE_tokens])
        return error_misuse(err, "'length' and 'tokens' say the same; give one of them");
    if (recipe->values[kind])
        return 0;
    const struct change *change = &change_table[kind];
    const char *range =
        arena_printf(arena, ", from %g to %g", change->number.least, change->number.most);

    return error_misuse(err, "'%s%s%.80s' is no change; write %s%s", item, value ? "=" : "",
                        value ? value : "", form_of(change, arena),
                        change->number.most ? range : "");
}

int recipe_parse(const char *text, struct recipe *out, struct error *err)
{
    struct arena arena = {0};
    int status = 0;

    *out = (struct recipe){0};
    for (char **item = list_split(&arena, text, ",+ "); *item && **item && status == 0; item++)
        status = parse_change(*item, out, &arena, err);
    arena_release(&arena);
    return status;
}

void recipe_apply(const struct recipe *recipe, int lean, const struct schedule *schedule,
                  struct schedule *out)
{
    struct recipe made = *recipe;

    schedule_copy(schedule, out);
    out->lean = lean;
    made.values[CHANGE_accumulate] = fmax(made.values[CHANGE_accumulate], schedule->owes_parts);
    for (enum change_kind kind = 0; kind < CHANGE_COUNT; kind++) {
        if (!made.values[kind] || !change_table[kind].apply)
            continue;
        unsigned effects = way_for(&schedule->job, kind, made.values[kind])->effects;
        if (effects & EFFECT_CHECKPOINTS)
            made.values[CHANGE_checkpoint] =
                !job_uses(&schedule->job, USES_CHECKPOINTS) && schedule->rounds.count;
        change_table[kind].apply(out, made.values[kind], effects);
        schedule_settle(out);
    }
}

int recipe_compare(const struct recipe *a, const struct recipe *b)
{
    for (int kind = 0; kind < CHANGE_COUNT; kind++)
        if (a->values[kind] != b->values[kind])
            return COMPARE(a->values[kind] ? a->values[kind] : INFINITY,
                           b->values[kind] ? b->values[kind] : INFINITY);
    return 0;
}

int recipe_count(const struct recipe *recipe)
{
    int count = 0;

    for (int kind = 0; kind < CHANGE_COUNT; kind++)
        count += recipe->values[kind] != 0;
    return count;
}
