#include "report/segment_map.h"

#include "analysis/replay/layout.h"
#include "analysis/rollup/places.h"
#include "report/blocks.h"
#include "report/labels.h"

/* A row is a free piece, or neighbouring blocks of one category and line. */
static const struct column columns[] = {
    {"segment", NULL, COLUMN_ADDRESS, 0},
    {"bytes", NULL, COLUMN_BYTES, HAS_BAR},
    {"category", NULL, COLUMN_TEXT, NAMES_CATEGORY}, /* null where free */
    {"line", NULL, COLUMN_TEXT, 0},
    {"blocks", NULL, COLUMN_INTEGER, 0},
};

struct stretch {
    int64_t bytes, blocks;
    const char *category, *line;
};

struct survey {
    struct table *table;
    struct places *places;
    const struct user_rules *rules;
    int64_t free_pieces, largest_free_bytes;
};

static void end_stretch(struct survey *survey, uint64_t segment, struct stretch *stretch)
{
    if (stretch->bytes > 0) {
        table_put(survey->table, (int64_t)segment, stretch->bytes, stretch->category, stretch->line,
                  stretch->blocks);
    }
    *stretch = (struct stretch){0};
}

static void put_free(struct survey *survey, uint64_t segment, uint64_t from, uint64_t to)
{
    struct stretch stretch = {.bytes = to > from ? (int64_t)(to - from) : 0};

    survey->free_pieces += stretch.bytes > 0;
    survey->largest_free_bytes = larger(survey->largest_free_bytes, stretch.bytes);
    end_stretch(survey, segment, &stretch);
}

static void put_segment(struct survey *survey, const struct layout *layout,
                        const struct layout_segment *segment)
{
    struct stretch stretch = {0};
    uint64_t reached = segment->address;

    for (size_t i = 0; i < segment->block_count; i++) {
        const struct block *block = layout->blocks.items[segment->first_block + i];
        const char *category = category_name(survey->rules, block->category);
        const char *line = place_of_block(survey->places, block)->label;
        if (block->address != reached || category != stretch.category || line != stretch.line)
            end_stretch(survey, segment->address, &stretch);
        put_free(survey, segment->address, reached, block->address);
        stretch =
            (struct stretch){stretch.bytes + block->size_bytes, stretch.blocks + 1, category, line};
        reached = block->address + (uint64_t)block->size_bytes;
    }
    end_stretch(survey, segment->address, &stretch);
    put_free(survey, segment->address, reached, segment->address + (uint64_t)segment->size_bytes);
}

static int largest_first(const void *left, const void *right)
{
    const struct layout_segment *a = left, *b = right;

    return a->size_bytes != b->size_bytes ? COMPARE(b->size_bytes, a->size_bytes)
                                          : COMPARE(a->address, b->address);
}

static void add_headline(const struct survey *survey, const struct layout *layout,
                         const struct moment *moment, const char *when)
{
    struct result *result = survey->table->result;

    result_add_headline(result,
                        "%s, PyTorch held %s in %zu segment%s. %s of it was free, in %lld "
                        "piece%s; the largest was %s.",
                        when, SIZE_TEXT(moment->bytes.reserved), layout->segments.count,
                        layout->segments.count == 1 ? "" : "s",
                        SIZE_TEXT(known_difference(moment->bytes.reserved, moment->bytes.active)),
                        (long long)survey->free_pieces, survey->free_pieces == 1 ? "" : "s",
                        SIZE_TEXT(survey->largest_free_bytes));
}

int report_segment_map(const struct request *request, struct result *result, struct error *err)
{
    struct subject *subject = request->subjects[0];
    const struct selection *selection = &request->selection;
    const struct allocator *allocator;
    struct moment moment;
    struct layout layout = {0};

    if (subject_select_history(subject, selection, &allocator, err) < 0)
        return -1;
    struct when when = blocks_telling_when(request, allocator);
    if (subject_moment(subject, allocator, when, &moment, err) < 0)
        return -1;
    struct survey survey = {
        .table = result_add_table(result, "segments", NULL, columns, COUNT_OF(columns)),
        .places = places_new(allocator->trace, subject->rules),
        .rules = subject->rules,
    };
    survey.table->layout = LAYOUT_DATA;
    layout_at(allocator->trace, moment.event, &layout);
    VEC_SORT(&layout.segments, largest_first);
    VEC_EACH (const struct layout_segment, segment, &layout.segments)
        put_segment(&survey, &layout, segment);
    add_headline(&survey, &layout, &moment,
                 allocator->history == HISTORY_NONE ? "At the dump"
                 : when.kind == WHEN_OOM            ? "When memory ran out"
                 : when.kind == WHEN_PEAK           ? "At the peak"
                                                    : "At the moment asked for");
    if (subject->alignment.allocators.count > 1)
        result_add_headline(result, "That is %s.", allocator_label(allocator, result));
    places_free(survey.places);
    layout_release(&layout);
    return 0;
}
