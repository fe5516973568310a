/* The blocks' derived fields, in the packed form that the `allocations` view reads. */
#include <string.h>

#include "analysis/categories/categories.h"
#include "analysis/stacks/places.h"
#include "store/rows.h"

/* As in schemas/views.sql. */
enum { BLOCKS_PER_ROW = 64, DIGITS = 8 };

struct label {
    const char *category, *detail, *rule, *phase, *line;
    int64_t weak, padding_bytes, pool;
};

struct label_row {
    const char *digits;
};

#define ROW struct label
static const struct row_type labels =
    ROW_TYPE("derived_labels", TEXT(category), TEXT(detail), TEXT(rule), TEXT(phase), TEXT(line),
             INTEGER(weak), INTEGER(padding_bytes), INTEGER(pool));
#undef ROW

#define ROW struct label_row
static const struct row_type packed = ROW_TYPE("derived_label_rows", TEXT(digits));
#undef ROW

static uint32_t label_of(struct rows *rows, struct intern *seen, struct places *places,
                         const struct block *block)
{
    uint64_t key[] = {
        (uint64_t)(block->size_bytes - block->requested_bytes) << 16 | block->pool,
        (uint64_t)block->stack << 32 | (uint64_t)block->rule << 16 |
            (uint64_t)block->category << 8 | (uint64_t)block->phase << 1 | block->weak,
    };
    size_t count = seen->entries.count;
    uint32_t number = intern_bytes(seen, key, sizeof key);

    if (number == count) {
        struct rule_info rule = rule_info(block->rule);
        struct label label = {category_name(NULL, block->category),
                              rule.detail,
                              rule.name,
                              phase_name(block->phase),
                              place_of_block(places, block)->label,
                              block->weak,
                              block->size_bytes - block->requested_bytes,
                              block->pool};
        rows_insert(rows, &labels, number, &label, 1);
    }
    return number;
}

static char *put_digits(char *at, uint32_t number)
{
    memset(at, '0', DIGITS);
    for (int digit = DIGITS - 1; number && digit >= 0; digit--, number /= 10)
        at[digit] = (char)('0' + number % 10);
    return at + DIGITS;
}

void label_rows(struct rows *rows, const struct trace *trace)
{
    char digits[BLOCKS_PER_ROW * 2 * DIGITS + 1];
    struct intern seen = {0};

    if (!trace) {
        rows_remove(rows, &labels);
        rows_remove(rows, &packed);
        return;
    }
    struct places *places = places_new(trace, NULL);
    for (size_t first = 0; first < trace->blocks.count && rows->rc == 0; first += BLOCKS_PER_ROW) {
        char *end = digits;
        for (size_t i = first; i < first + BLOCKS_PER_ROW && i < trace->blocks.count; i++) {
            end = put_digits(end, label_of(rows, &seen, places, &trace->blocks.items[i]));
            end = put_digits(end, (uint32_t)trace->blocks.items[i].step);
        }
        *end = '\0';
        rows_insert(rows, &packed, first / BLOCKS_PER_ROW, &(struct label_row){digits}, 1);
    }
    places_free(places);
    intern_release(&seen);
}
