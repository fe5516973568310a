#include "report/table/sheet.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_OTHER] = "other",
    [FIELD_TOTAL] = "total",
    [FIELD_PEAK_REQUESTED] = "peak_requested",
    [FIELD_PEAK_ALLOCATED] = "peak_allocated",
    [FIELD_PEAK_RESERVED] = "peak_reserved",
    [FIELD_PEAK_GPU_USED] = "peak_gpu_used",
};

/* NULL for the numbers that no category has. */
const char *sheet_field_name(const struct user_rules *rules, int field)
{
    return field < category_count(rules) ? category_name(rules, field) : field_names[field];
}

/* Whether `typed` is the name in any letter case, with spaces or hyphens for its underscores, and
 * with or without "_bytes". */
static bool spells(const char *typed, const char *name)
{
    for (; *name; typed++, name++)
        if (tolower((unsigned char)*typed) != tolower((unsigned char)*name) &&
            !(*name == '_' && (*typed == '-' || *typed == ' ')))
            return false;
    return !*typed || same_string(typed, "_bytes");
}

int sheet_field_named(const struct user_rules *rules, const char *name)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        if (field != FIELD_OTHER && sheet_field_name(rules, field) &&
            spells(name, sheet_field_name(rules, field)))
            return field;
    return -1;
}

static void show(struct sheet *sheet, int field)
{
    if (!sheet->shown[field])
        VEC_PUSH(&sheet->fields, field);
    sheet->shown[field] = true;
}

/* A published total is the sum of the paper's columns, so those are the ones to show. */
static void pick_published(struct sheet *sheet, const struct published *published)
{
    bool named[FIELD_COUNT] = {0}, any_category = false;

    VEC_EACH (const struct published_figure, figure, &published->figures) {
        int field = sheet_field_named(sheet->rules, figure->column);

        if (field >= 0)
            named[field] = true;
        any_category |= field >= 0 && field < MAX_CATEGORIES;
    }
    for (int field = 0; any_category && field < FIELD_COUNT; field++)
        if (named[field])
            show(sheet, field);
}

static void insert(struct sheet *sheet, size_t place, int field)
{
    show(sheet, field);
    memmove(sheet->fields.items + place + 1, sheet->fields.items + place,
            (sheet->fields.count - 1 - place) * sizeof field);
    sheet->fields.items[place] = field;
}

/* Parts need their total, and at one moment a column for whatever was left out. */
static void complete_parts(struct sheet *sheet)
{
    size_t after_parts = 0;
    int parts = 0;

    for (size_t i = 0; i < sheet->fields.count; i++)
        if (sheet->fields.items[i] < MAX_CATEGORIES) {
            after_parts = i + 1;
            parts++;
        }
    if (parts && parts < category_count(sheet->rules) && !sheet_at_each(sheet))
        insert(sheet, after_parts++, FIELD_OTHER);
    if (parts && !sheet->shown[FIELD_TOTAL])
        insert(sheet, after_parts, FIELD_TOTAL);
}

static void choose_fields(struct sheet *sheet)
{
    const struct request *request = sheet->request;

    VEC_EACH (const int, field, &request->columns)
        show(sheet, *field);
    if (!request->columns.count && request->against)
        pick_published(sheet, request->against);
    sheet->picked = sheet->fields.count > 0;
    for (int field = 0; !sheet->picked && field < FIELD_COUNT; field++)
        if (field != FIELD_OTHER && sheet_field_name(sheet->rules, field))
            show(sheet, field);
    complete_parts(sheet);
}

static void add_known(int64_t *sum, int64_t bytes)
{
    if (known(bytes))
        *sum = larger(*sum, 0) + bytes;
}

static void divide(const struct sheet *sheet, struct sheet_row *row)
{
    int64_t *bytes = row->bytes, requested = row->moment.bytes.requested;
    int64_t all = NO_VALUE, shown = NO_VALUE;

    for (int category = 0; category < category_count(sheet->rules); category++) {
        bytes[category] = row->moment.category_bytes[category];
        add_known(&all, bytes[category]);
    }
    /* A memory_summary() table gives the total and nothing of its parts. */
    if (!known(all))
        all = bytes[CATEGORY_UNKNOWN] = requested;
    for (int category = 0; category < category_count(sheet->rules); category++)
        if (sheet->shown[category])
            add_known(&shown, bytes[category]);
    bool sums_shown = sheet_at_each(sheet) && memchr(sheet->shown, true, MAX_CATEGORIES);

    bytes[FIELD_TOTAL] = sums_shown ? shown : all;
    bytes[FIELD_OTHER] = known_difference(all, larger(shown, 0));
}

static struct sheet_row *add_row(struct sheet *sheet, const struct subject *subject,
                                 const struct allocator *allocator, bool leads)
{
    struct sheet_row row = {subject, allocator, leads, moment_missing(), {0}};

    for (int field = 0; field < FIELD_COUNT; field++)
        row.bytes[field] = NO_VALUE;
    if (allocator) {
        row.bytes[FIELD_PEAK_REQUESTED] = allocator->peak.requested;
        row.bytes[FIELD_PEAK_ALLOCATED] = allocator->peak.allocated;
        row.bytes[FIELD_PEAK_RESERVED] = allocator->peak.reserved;
        row.bytes[FIELD_PEAK_GPU_USED] = allocator->peak_gpu_used_bytes;
    }
    return VEC_PUSH(&sheet->rows, row);
}

static void add_row_of_gpus(struct sheet *sheet, const struct subject *subject)
{
    add_row(sheet, subject, NULL, true)->bytes[FIELD_PEAK_GPU_USED] =
        peak_of_run(&subject->alignment, NO_VALUE, NO_VALUE, METRIC_GPU_USED).bytes;
}

static int add_measured_row(struct sheet *sheet, struct subject *subject,
                            const struct allocator *allocator, bool leads, struct error *err)
{
    struct sheet_row *row = add_row(sheet, subject, allocator, leads);
    int rc = subject_moment(subject, allocator, sheet->request->selection.at, &row->moment, err);

    if (rc < 0)
        row->moment = moment_missing();
    divide(sheet, row);
    return rc;
}

/* One run that lacks the rank or the moment must not cost the user the other rows. */
struct failures {
    VEC(const char *) messages;
    struct error last;
};

static void note_failure(struct failures *failures, struct result *result)
{
    VEC_PUSH(&failures->messages, result_printf(result, "%s", failures->last.message));
}

static void add_run(struct sheet *sheet, struct subject *subject, struct failures *failures,
                    struct result *result)
{
    const struct request *request = sheet->request;
    const struct allocator *leader = NULL;

    if (subject_select(subject, &request->selection, &leader, &failures->last) < 0) {
        add_row(sheet, subject, NULL, true);
        note_failure(failures, result);
        return;
    }
    if (!leader)
        add_row_of_gpus(sheet, subject);
    VEC_EACH (const struct allocator, allocator, &subject->alignment.allocators) {
        bool leads = allocator == leader;

        if ((leads || (request->per_rank && selection_admits(&request->selection, allocator))) &&
            add_measured_row(sheet, subject, allocator, leads, &failures->last) < 0)
            note_failure(failures, result);
    }
}

int sheet_fill(struct sheet *sheet, const struct request *request, struct result *result,
               struct error *err)
{
    struct failures failures = {0};
    int rc = 0;

    *sheet = (struct sheet){.request = request, .rules = request->rules};
    choose_fields(sheet);
    for (size_t i = 0; i < request->subject_count; i++)
        add_run(sheet, request->subjects[i], &failures, result);
    if (failures.messages.count && failures.messages.count == sheet->rows.count) {
        *err = failures.last;
        rc = -1;
    }
    for (size_t i = 0; rc == 0 && i < failures.messages.count; i++)
        if (!i || failures.messages.items[i] != failures.messages.items[i - 1])
            result_warn(result, "%s", failures.messages.items[i]);
    VEC_RELEASE(&failures.messages);
    return rc;
}

void sheet_release(struct sheet *sheet)
{
    VEC_RELEASE(&sheet->fields);
    VEC_RELEASE(&sheet->rows);
}
