#include "model/snapshot.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MIN_BLOCK_BYTES = 512, FIRST_SLOT_LOG2 = 20, MAX_DIVISIONS = 1 << 20 };

struct snapshot *snapshot_new(void)
{
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);

    snapshot->rank = NO_VALUE;
    snapshot->dumps = 1;
    stacks_init(&snapshot->stacks);
    names_init(&snapshot->names);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    VEC_EACH (struct trace *, trace, &snapshot->traces) {
        trace_release(*trace);
        free(*trace);
    }
    VEC_RELEASE(&snapshot->traces);
    VEC_RELEASE(&snapshot->settings);
    intern_release(&snapshot->strings);
    stacks_release(&snapshot->stacks);
    names_release(&snapshot->names);
    free(snapshot);
}

static int compare_devices(const void *left, const void *right)
{
    const struct trace *const *a = left, *const *b = right;

    return COMPARE((*a)->device, (*b)->device);
}

struct trace *snapshot_trace(struct snapshot *snapshot, int64_t device)
{
    VEC_EACH (struct trace *, trace, &snapshot->traces)
        if ((*trace)->device == device)
            return *trace;
    struct trace *trace = xcalloc(1, sizeof *trace);
    trace->snapshot = snapshot;
    trace->device = device;
    trace_pool(trace, (struct pool_id){0, 0});
    VEC_PUSH(&snapshot->traces, trace);
    VEC_SORT(&snapshot->traces, compare_devices);
    return trace;
}

const char *snapshot_setting(const struct snapshot *snapshot, const char *key)
{
    VEC_EACH (const struct setting, setting, &snapshot->settings)
        if (strcmp(setting->key, key) == 0)
            return setting->value;
    return NULL;
}

const char *snapshot_allocator_conf(const struct snapshot *snapshot)
{
    VEC_EACH (const struct setting, setting, &snapshot->settings)
        if (ends_with(setting->key, "_ALLOC_CONF"))
            return setting->value;
    return NULL;
}

static int64_t integer_setting(const struct snapshot *snapshot, const char *key)
{
    const char *text = snapshot_setting(snapshot, key);
    int64_t value = 0;

    return text && integer_parse(text, &value) ? value : 0;
}

struct sizing snapshot_sizing(const struct snapshot *snapshot)
{
    int64_t max_split = integer_setting(snapshot, "max_split_size");
    struct sizing sizing = {.max_split_bytes = max_split > 0 ? max_split : INT64_MAX};

    for (int slot = 0; slot < ROUNDUP_SLOTS; slot++) {
        char key[48];
        snprintf(key, sizeof key, "roundup_power2_divisions.%d", 1 << slot);
        int64_t divisions = integer_setting(snapshot, key);
        sizing.divisions[slot] = divisions > 0 && divisions <= MAX_DIVISIONS ? (int)divisions : 0;
    }
    return sizing;
}

int64_t sizing_round(const struct sizing *sizing, int64_t requested_bytes)
{
    if (requested_bytes <= MIN_BLOCK_BYTES)
        return MIN_BLOCK_BYTES;
    int power = 63 - __builtin_clzll((uint64_t)requested_bytes);
    int slot = power < FIRST_SLOT_LOG2 ? 0 : power - FIRST_SLOT_LOG2;
    int64_t divisions = sizing->divisions[slot < ROUNDUP_SLOTS ? slot : ROUNDUP_SLOTS - 1];
    if (divisions > 1 && requested_bytes > MIN_BLOCK_BYTES * divisions)
        return round_up(requested_bytes, (INT64_C(1) << power) / divisions);
    return round_up(requested_bytes, MIN_BLOCK_BYTES);
}
