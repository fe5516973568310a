/* The rows of a trace's digest. */
#include <string.h>

#include "store/rows.h"

#define ROW struct digest
static const struct row_type digests =
    ROW_TYPE("derived_digests", INTEGER(history), INTEGER(start_us), INTEGER(end_us),
             INTEGER(start_reserved_bytes), COUNTERS(peak), LIST(category_peak_bytes),
             TEXT(contradiction), INTEGER(undecided_findings));
#undef ROW

#define ROW struct moment
static const struct row_type moments =
    ROW_TYPE("derived_moments", INTEGER(event), INTEGER(time_us), INTEGER(step), INTEGER(phase),
             COUNTERS(bytes), INTEGER(releasable_bytes), INTEGER(fragmented_bytes),
             INTEGER(private_pool_bytes), INTEGER(largest_free_bytes), INTEGER(weak_bytes),
             INTEGER(measured_categories), LIST(category_bytes), LIST(pending_bytes));
#undef ROW

#define ROW struct step
static const struct row_type steps = ROW_TYPE(
    "derived_steps", INTEGER(number), INTEGER(first_event), INTEGER(last_event), INTEGER(start_us),
    INTEGER(end_us), INTEGER(peak_event), COUNTERS(peak), COUNTERS(end));
#undef ROW

#define ROW struct caveat
static const struct row_type caveats = ROW_TYPE("derived_caveats", INTEGER(kind));
#undef ROW

#define ROW struct lead
static const struct row_type leads =
    ROW_TYPE("derived_leads", TEXT(changes), INTEGER(peak_bytes), INTEGER(saving_bytes),
             INTEGER(limit_bytes), INTEGER(fits), INTEGER(changes_training));
#undef ROW

static void load_figures(struct rows *rows, struct digest *digest)
{
    size_t digest_count, moment_count;
    struct digest *figures = rows_load(rows, ROWS_LOAD, &digests, NULL, &digest_count);
    struct moment *named = rows_load(rows, ROWS_LOAD, &moments, NULL, &moment_count);

    if (digest_count == 1 && moment_count == NAMED_MOMENTS) {
        *digest = *figures;
        memcpy(digest->moments, named, sizeof digest->moments);
    } else {
        rows_require(rows, false);
    }
    for (int i = 0; i < NAMED_MOMENTS; i++)
        rows_require(rows, (uint64_t)digest->moments[i].phase < PHASE_COUNT);
    free(figures);
    free(named);
}

void digest_rows(struct rows *rows, enum rows_verb verb, struct digest *digest)
{
    if (verb == ROWS_INSERT) {
        rows_insert(rows, &digests, 0, digest, 1);
        rows_insert(rows, &moments, 0, digest->moments, NAMED_MOMENTS);
    } else if (verb == ROWS_LOAD) {
        load_figures(rows, digest);
    } else {
        rows_remove(rows, &digests);
        rows_remove(rows, &moments);
    }
    ROWS_APPLY(rows, verb, &steps, &digest->steps);
    ROWS_APPLY(rows, verb, &leads, &digest->leads);
    VEC_EACH (const struct lead, lead, &digest->leads)
        rows_require(rows, verb != ROWS_LOAD || lead->changes);
    ROWS_APPLY(rows, verb, &caveats, &digest->caveats);
    VEC_EACH (const struct caveat, caveat, &digest->caveats)
        rows_require(rows, verb != ROWS_LOAD || (caveat->kind > CAVEAT_UNUSED_USER_RULE &&
                                                 caveat->kind < CAVEAT_KINDS));
    diagnosis_rows(rows, verb, digest);
}
