#include "import/snapshot/value.h"

#include <string.h>

#define WORD_TEXT(word) #word,

void values_init(struct values *values)
{
    static const char *const words[] = {SNAPSHOT_WORDS(WORD_TEXT) "", "N/A"};

    *values = (struct values){0};
    for (int action = 0; action < ACTION_OTHER; action++)
        intern_string(&values->strings, action_name(action));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        intern_string(&values->strings, words[i]);
}

void values_release(struct values *values)
{
    VEC_EACH (value_list, container, &values->containers)
        VEC_RELEASE(container);
    VEC_RELEASE(&values->containers);
    intern_release(&values->strings);
    intern_release(&values->pairs);
}

struct value value_new_string(struct values *values, const void *bytes, size_t length)
{
    return (struct value){VALUE_STRING, 0, intern_bytes(&values->strings, bytes, length)};
}

struct value value_new_container(struct values *values, enum value_type type)
{
    VEC_PUSH(&values->containers, (value_list){0});
    return (struct value){type, 0, (int64_t)values->containers.count - 1};
}

void value_extend(struct values *values, struct value container, struct items items)
{
    value_list *list = &values->containers.items[container.as];

    if (!items.count)
        return;
    VEC_RESERVE(list, list->count + items.count);
    memcpy(list->items + list->count, items.values, items.count * sizeof *items.values);
    list->count += items.count;
}

struct value value_new_filled(struct values *values, enum value_type type, struct items items)
{
    if (items.count == 2 && items.values[0].type == VALUE_INTEGER &&
        items.values[1].type == VALUE_INTEGER) {
        struct pool_id pair = {items.values[0].as, items.values[1].as};
        return (struct value){VALUE_PAIR, 0, intern_bytes(&values->pairs, &pair, sizeof pair)};
    }
    struct value container = value_new_container(values, type);

    value_extend(values, container, items);
    return container;
}

struct items value_items(const struct values *values, struct value value, enum value_type type)
{
    if (value.type != type)
        return (struct items){0};
    const value_list *list = &values->containers.items[value.as];
    return (struct items){list->items, list->count};
}

const char *value_string(const struct values *values, struct value value)
{
    return value.type == VALUE_STRING ? values->strings.entries.items[value.as].bytes : NULL;
}

bool value_pair(const struct values *values, struct value value, struct pool_id *pair)
{
    struct items items = value_items(values, value, VALUE_LIST);

    if (value.type == VALUE_PAIR) {
        memcpy(pair, values->pairs.entries.items[value.as].bytes, sizeof *pair);
        return true;
    }
    if (items.count != 2 || items.values[0].type != VALUE_INTEGER ||
        items.values[1].type != VALUE_INTEGER)
        return false;
    *pair = (struct pool_id){items.values[0].as, items.values[1].as};
    return true;
}

struct value value_member(struct items members, enum word key)
{
    for (size_t i = 0; i + 1 < members.count; i += 2)
        if (value_is_word(members.values[i], key))
            return members.values[i + 1];
    return (struct value){0};
}
