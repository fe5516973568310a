/* PENDING: not built yet. */
#include "analysis/attribution/places.h"

struct places *places_new(const struct trace *trace, const struct user_rules *rules)
{
    (void)trace, (void)rules;
    return NULL;
}
void places_free(struct places *places)
{
    (void)places;
}
const struct place *place_of_stack(struct places *places, uint32_t stack)
{
    (void)places, (void)stack;
    return NULL;
}
const struct place *place_of_block(struct places *places, const struct block *block)
{
    static const struct place none = {.label = "(unknown)"};
    (void)places, (void)block;
    return &none;
}
