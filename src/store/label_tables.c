/* The blocks' labels, as the `allocations` view reads them. A row for each block would slow an
 * ingest by a third, so one row lists the labels of a stretch of blocks born in the same step. */
#include "store/rows.h"

enum { STRETCH_BLOCKS = 256 };

struct stretch {
    int64_t step, labels[STRETCH_BLOCKS];
};

#define NAMING(member, kind) FIELD(#member, kind, naming.member)
#define ROW struct label
static const struct row_type distinct =
    ROW_TYPE("derived_labels", TEXT(category), TEXT(detail), TEXT(rule), TEXT(phase), TEXT(line),
             INTEGER(weak), INTEGER(padding_bytes), INTEGER(pool), NAMING(module, FIELD_TEXT),
             NAMING(layer, FIELD_INTEGER), NAMING(op, FIELD_TEXT), NAMING(tensor, FIELD_TEXT),
             NAMING(shape, FIELD_TEXT), NAMING(dtype, FIELD_TEXT), NAMING(maker, FIELD_TEXT));
#undef ROW

#define ROW struct stretch
static const struct row_type stretches = ROW_TYPE("derived_stretches", INTEGER(step), LIST(labels));
#undef ROW

void label_rows(struct rows *rows, const struct trace *trace, const struct labels *labels)
{
    if (!trace) {
        rows_remove(rows, &distinct);
        rows_remove(rows, &stretches);
        return;
    }
    rows_insert(rows, &distinct, 0, labels->distinct.items, labels->distinct.count);
    for (size_t first = 0, end = 0; first < trace->blocks.count; first = end) {
        int32_t step = trace->blocks.items[first].step;
        struct stretch stretch = {.step = step ? step : NO_VALUE};
        for (size_t i = 0; i < STRETCH_BLOCKS; i++) {
            bool goes_on = end < trace->blocks.count && trace->blocks.items[end].step == step;
            stretch.labels[i] = goes_on ? labels->of_block.items[end++] : NO_VALUE;
        }
        rows_insert(rows, &stretches, first, &stretch, 1);
    }
}
