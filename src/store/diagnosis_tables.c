/* The rows of OOMs and findings: a digest's, which are loaded again, and a run's, for the views. */
#include "store/rows.h"

#define ROW struct oom
static const struct row_type ooms =
    ROW_TYPE("derived_ooms", INTEGER(event), INTEGER(time_us), INTEGER(step), INTEGER(phase),
             INTEGER(repeats), INTEGER(fatal), INTEGER(still_growing), INTEGER(request_bytes),
             INTEGER(segment_bytes), INTEGER(allocated_bytes), INTEGER(active_bytes),
             INTEGER(reserved_bytes), INTEGER(device_free_bytes), TEXT(line),
             INTEGER(largest_free_bytes), INTEGER(pinned_bytes), INTEGER(pin_count),
             INTEGER(pin_bytes), TEXT(pin_line), TEXT(remedy_conf), INTEGER(remedy_bytes));
#undef ROW

#define ROW struct oom_row
#define OF_OOM(member) FIELD(#member, FIELD_INTEGER, oom.member)
static const struct row_type run_ooms =
    ROW_TYPE("derived_run_ooms", TEXT(process), TEXT(cause), FIELD("line", FIELD_TEXT, oom.line),
             INTEGER(rank), INTEGER(device), OF_OOM(step), OF_OOM(time_us), OF_OOM(event),
             OF_OOM(fatal), OF_OOM(repeats), OF_OOM(request_bytes), OF_OOM(allocated_bytes),
             OF_OOM(reserved_bytes), FIELD("free_bytes", FIELD_INTEGER, oom.device_free_bytes),
             INTEGER(capacity_bytes), INTEGER(limit_bytes), OF_OOM(largest_free_bytes));
#undef ROW

#define ROW struct finding
static const struct row_type findings = ROW_TYPE("derived_findings", INTEGER(kind), TEXT(variant),
                                                 INTEGER(bytes), INTEGER(event), INTEGER(time_us));
static const struct row_type run_findings =
    ROW_TYPE("derived_run_findings", TEXT(kind_name), TEXT(variant), INTEGER(bytes), INTEGER(event),
             INTEGER(time_us), TEXT(process), INTEGER(rank), INTEGER(device), INTEGER(likewise));
#undef ROW

struct figure_row {
    int64_t finding; /* its position among its owner's */
    struct finding_figure figure;
};

#define ROW struct figure_row
#define FIGURE_FIELDS                                                                              \
    INTEGER(finding), FIELD("name", FIELD_TEXT, figure.name),                                      \
        FIELD("number", FIELD_INTEGER, figure.number), FIELD("text", FIELD_TEXT, figure.text)
static const struct row_type figures = ROW_TYPE("derived_figures", FIGURE_FIELDS);
static const struct row_type run_figures = ROW_TYPE("derived_run_figures", FIGURE_FIELDS);
#undef ROW

static void write_figures(struct rows *rows, enum rows_verb verb, const struct row_type *type,
                          const finding_list *list)
{
    VEC(struct figure_row) all = {0};

    VEC_EACH (const struct finding, finding, list)
        for (const struct finding_figure *figure = finding->figures; figure->name; figure++)
            VEC_PUSH(&all, (struct figure_row){finding - list->items, *figure});
    rows_write(rows, verb, type, all.items, all.count);
    VEC_RELEASE(&all);
}

static void load_figures(struct rows *rows, struct digest *digest)
{
    size_t count, next = 0;
    struct figure_row *all = rows_load(rows, ROWS_LOAD, &figures, NULL, &count);
    /* Each finding's are followed by a zeroed one. */
    struct finding_figure *to =
        arena_alloc(&digest->arena, (count + digest->findings.count + 1) * sizeof *to);

    for (size_t i = 0; i < digest->findings.count; i++, to++) {
        rows_require(rows, digest->findings.items[i].variant != NULL);
        digest->findings.items[i].figures = to;
        while (next < count && all[next].finding == (int64_t)i)
            *to++ = all[next++].figure;
    }
    free(all);
}

void diagnosis_rows(struct rows *rows, enum rows_verb verb, struct digest *digest)
{
    ROWS_APPLY(rows, verb, &ooms, &digest->ooms);
    ROWS_APPLY(rows, verb, &findings, &digest->findings);
    if (verb == ROWS_LOAD)
        load_figures(rows, digest);
    else
        write_figures(rows, verb, &figures, &digest->findings);
}

void run_diagnosis_rows(struct rows *rows, const struct diagnosis *diagnosis)
{
    static const struct diagnosis nothing;
    enum rows_verb verb = diagnosis ? ROWS_INSERT : ROWS_REMOVE;

    diagnosis = diagnosis ? diagnosis : &nothing;
    rows_write(rows, verb, &run_ooms, diagnosis->ooms.items, diagnosis->ooms.count);
    rows_write(rows, verb, &run_findings, diagnosis->findings.items, diagnosis->findings.count);
    write_figures(rows, verb, &run_figures, &diagnosis->findings);
}
