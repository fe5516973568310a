/* The figures of `table` before they become a result: its rows, and the fields chosen for them. */
#ifndef REPORT_TABLE_SHEET_H
#define REPORT_TABLE_SHEET_H

#include "report/reports.h"

/* A field is a category, or one of these. */
enum {
    FIELD_OTHER = MAX_CATEGORIES, /* the categories that --columns left out */
    FIELD_TOTAL,
    FIELD_PEAK_REQUESTED,
    FIELD_PEAK_ALLOCATED,
    FIELD_PEAK_RESERVED,
    FIELD_PEAK_GPU_USED,
    FIELD_COUNT
};

struct sheet_row {
    const struct subject *subject;
    const struct allocator *allocator; /* NULL if the run shows none */
    bool leads;                        /* it is the one that stands for its run */
    struct moment moment;
    int64_t bytes[FIELD_COUNT];
};

struct sheet {
    const struct request *request;
    const struct user_rules *rules;
    VEC(int) fields;
    bool shown[FIELD_COUNT];
    bool picked; /* the user chose the fields */
    VEC(struct sheet_row) rows;
};

static inline bool sheet_at_each(const struct sheet *sheet)
{
    return sheet->request->selection.at.kind == WHEN_EACH;
}

/* Whether the row's categories stand for a peak, and are of a moment that is known to be lower. */
static inline bool sheet_misses_peak(const struct sheet *sheet, const struct sheet_row *row)
{
    return row->allocator && row->allocator->peak_is_lost &&
           peak_may_be_missed(row->allocator, sheet->request->selection.at);
}

/* The caller releases the sheet also on failure. Rows that lack the moment become warnings. */
int sheet_fill(struct sheet *sheet, const struct request *request, struct result *result,
               struct error *err);
void sheet_release(struct sheet *sheet);

/* Without "_bytes". */
const char *sheet_field_name(const struct user_rules *rules, int field);
/* -1 if there is none. */
int sheet_field_named(const struct user_rules *rules, const char *name);

/* Adds the `ranks` table: the spread of each run that has several allocators. */
void sheet_report_ranks(const struct sheet *sheet, struct result *result);
/* Adds the `against` table. */
int sheet_report_against(const struct sheet *sheet, struct result *result, struct error *err);
/* Says under the table how its figures were measured, and what limits them. */
void sheet_add_notes(const struct sheet *sheet, struct table *table);

#endif
