/* The settings that differ. One that either side did not record is not known to differ. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "report/diff/comparison.h"

static const struct column columns[] = {
    {"setting", NULL, COLUMN_TEXT, 0},
    {"before", NULL, COLUMN_TEXT, 0},
    {"after", NULL, COLUMN_TEXT, 0},
};

static const char *const property_keys[] = {
    "command", "torch_version", "cuda_version", "driver_version", "python_version",
};

static void put_if_different(struct table *table, const char *name, const char *before,
                             const char *after)
{
    if (!before || !after || same_string(before, after))
        return;
    table_put(table, name, *before ? before : "(not set)", *after ? after : "(not set)");
}

static const struct snapshot *snapshot_of(const struct side *side)
{
    return side_trace(side) ? side_trace(side)->snapshot : NULL;
}

static const char *allocator_conf(const struct side *side)
{
    return run_allocator_conf(&side->subject->run, side_trace(side));
}

/* Facts that a job has only if it uses the thing: where `record` noted none, it is not in use. */
static const char *setting_or_none(const struct snapshot *snapshot, const char *key)
{
    static const char *const optional[] = {"lora.rank", "model.quantized", "deepspeed.stage",
                                           "fsdp.version", "trainer"};
    const char *value = snapshot_setting(snapshot, key);

    for (size_t i = 0; !value && i < COUNT_OF(optional); i++)
        if (same_string(key, optional[i]) && snapshot_setting(snapshot, "model.class"))
            value = "";
    return value;
}

static void put_snapshot_settings(const struct snapshot *before, const struct snapshot *after,
                                  struct table *table)
{
    /* The divisions have a dozen entries, which repeat one word of the configuration. */
    bool said = !same_string(snapshot_allocator_conf(before), snapshot_allocator_conf(after));

    VEC_EACH (const struct setting, setting, &before->settings)
        if (!ends_with(setting->key, "ALLOC_CONF") &&
            !same_string(setting->key, "version.torch") && /* the manifest has it too */
            !(said && starts_with(setting->key, "roundup_power2_divisions.")))
            put_if_different(table, setting->key, setting->value,
                             setting_or_none(after, setting->key));
    VEC_EACH (const struct setting, setting, &after->settings)
        if (!snapshot_setting(before, setting->key))
            put_if_different(table, setting->key, setting_or_none(before, setting->key),
                             setting->value);
}

static const char *size_text(int64_t bytes, struct result *result)
{
    return known(bytes) ? result_printf(result, "%s", SIZE_TEXT(bytes)) : NULL;
}

void comparison_report_settings(const struct comparison *comparison, struct result *result)
{
    const struct side *before = &comparison->before, *after = &comparison->after;
    struct table *table =
        result_add_table(result, "settings", "Settings that differ", columns, COUNT_OF(columns));

    table->terminal_rows = 6;
    put_if_different(table, "PYTORCH_CUDA_ALLOC_CONF", allocator_conf(before),
                     allocator_conf(after));
    for (size_t i = 0; i < COUNT_OF(property_keys); i++)
        put_if_different(table, property_keys[i],
                         run_property(&before->subject->run, property_keys[i]),
                         run_property(&after->subject->run, property_keys[i]));
    if (before->gpu && after->gpu) {
        put_if_different(table, "GPU", before->gpu->name, after->gpu->name);
        put_if_different(table, "GPU memory", size_text(before->gpu->total_bytes, result),
                         size_text(after->gpu->total_bytes, result));
    }
    if (before->allocator && after->allocator) {
        put_if_different(table, "memory cap", size_text(before->allocator->cap_bytes, result),
                         size_text(after->allocator->cap_bytes, result));
        put_if_different(table, "allocators",
                         result_printf(result, "%zu", before->subject->alignment.allocators.count),
                         result_printf(result, "%zu", after->subject->alignment.allocators.count));
    }
    if (snapshot_of(before) && snapshot_of(after))
        put_snapshot_settings(snapshot_of(before), snapshot_of(after), table);
}
