#include "base/intern.h"

#include <string.h>

#include "base/hash.h"

static void grow_slots(struct intern *table)
{
    free(table->slots);
    table->slot_count = table->slot_count ? table->slot_count * 4 : 64;
    table->slots = xcalloc(table->slot_count, sizeof *table->slots);
    for (size_t number = 0; number < table->entries.count; number++) {
        size_t slot = table->entries.items[number].hash & (table->slot_count - 1);
        while (table->slots[slot])
            slot = (slot + 1) & (table->slot_count - 1);
        table->slots[slot] = (uint32_t)number + 1;
    }
}

uint32_t intern_bytes(struct intern *table, const void *bytes, size_t length)
{
    uint32_t hash = (uint32_t)hash_bytes(0, bytes, length);

    if (table->entries.count * 2 >= table->slot_count)
        grow_slots(table);
    size_t slot = hash & (table->slot_count - 1);
    for (; table->slots[slot]; slot = (slot + 1) & (table->slot_count - 1)) {
        const struct interned *entry = &table->entries.items[table->slots[slot] - 1];
        if (entry->hash == hash && entry->length == length &&
            (!length || memcmp(entry->bytes, bytes, length) == 0))
            return table->slots[slot] - 1;
    }
    struct interned entry = {arena_strndup(&table->arena, bytes, length), (uint32_t)length, hash};
    VEC_PUSH(&table->entries, entry);
    table->slots[slot] = (uint32_t)table->entries.count;
    return table->slots[slot] - 1;
}

const char *intern_span(struct intern *table, const char *bytes, size_t length)
{
    uint32_t number = intern_bytes(table, bytes, length);

    return table->entries.items[number].bytes;
}

const char *intern_string(struct intern *table, const char *string)
{
    return string ? intern_span(table, string, strlen(string)) : NULL;
}

void intern_release(struct intern *table)
{
    VEC_RELEASE(&table->entries);
    free(table->slots);
    arena_release(&table->arena);
    *table = (struct intern){0};
}
