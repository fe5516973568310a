/* A chart's attachment, packed for the page's script; script/packed.js reads it.
 *
 * A million events would be 60 MB of JSON. So each column is a run of varints, each the change from
 * the row before, and all are deflated together, which finds what one step repeats of the last. A
 * column of text holds numbers into a list of its words, with 0 for null. */
#include <string.h>
#include <zlib.h>

#include "base/map.h"
#include "base/varint.h"
#include "render/html/page.h"
#include "render/palette.h"

typedef VEC(unsigned char) byte_list;

static void put_words(struct page *page, const struct column *about, const char *const *words,
                      size_t count)
{
    struct text line = {0};

    fputs(",\"words\":[null", page->out);
    for (size_t i = 0; i < count; i++) {
        text_clear(&line);
        view_append_line(&line,
                         about->hints & NAMES_CATEGORY ? category_words(words[i]) : words[i]);
        page_json(page, ",", text_string(&line));
    }
    fputs("]", page->out);
    text_release(&line);
    if (!(about->hints & NAMES_CATEGORY))
        return;
    fputs(",\"colours\":[null", page->out);
    for (size_t i = 0; i < count; i++)
        fprintf(page->out, ",\"#%06x\"", palette_named(page->options->rules, words[i]));
    fputs("]", page->out);
}

static void pack_column(struct page *page, const struct table *table, size_t column,
                        byte_list *packed)
{
    const struct column *about = &table->columns.items[column];
    VEC(const char *) words = {0};
    struct map numbers = {0}; /* a result's equal strings are equal pointers */
    uint64_t before = 0;

    for (size_t row = 0, rows = table_row_count(table); row < rows; row++) {
        union cell cell = table_cell(table, row, column);
        uint64_t value = about->type != COLUMN_TEXT ? (uint64_t)cell.integer
                         : !cell.text               ? 0
                                      : (uint64_t)*map_at(&numbers, (uintptr_t)cell.text,
                                                          (int64_t)words.count + 1);
        if (about->type == COLUMN_TEXT && value > words.count)
            VEC_PUSH(&words, cell.text);
        VEC_RESERVE(packed, packed->count + VARINT_MAX_BYTES);
        packed->count =
            (size_t)(varint_put(packed->items + packed->count, value - before) - packed->items);
        before = value;
    }
    page_json(page, column ? ",{\"name\":" : "{\"name\":", about->name);
    if (about->type == COLUMN_TEXT)
        put_words(page, about, words.items, words.count);
    fputs("}", page->out);
    VEC_RELEASE(&words);
    map_release(&numbers);
}

static void put_base64(FILE *out, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (size_t at = 0; at < count; at += 3) {
        size_t taken = count - at < 3 ? count - at : 3;
        unsigned char three[3] = {0};
        memcpy(three, bytes + at, taken);
        unsigned bits = (unsigned)three[0] << 16 | (unsigned)three[1] << 8 | three[2];
        for (size_t i = 0; i < 4; i++)
            fputc(i <= taken ? digits[bits >> (18 - 6 * i) & 63] : '=', out);
    }
}

static void put_deflated(FILE *out, const byte_list *packed)
{
    uLongf length = compressBound(packed->count);
    unsigned char *deflated = xcalloc(length, 1);

    /* With that much room, it fails only for want of memory. */
    if (compress(deflated, &length, packed->items, packed->count) != Z_OK)
        memory_check(NULL);
    put_base64(out, deflated, length);
    free(deflated);
}

void page_history(struct page *page, const struct result *history, size_t number)
{
    const char **notes = view_notes(&page->arena, &history->notes, page->options);
    byte_list packed = {0};

    fprintf(page->out, "<script type=application/json id=history%zu>{\"tables\":[", number);
    VEC_EACH_POINTER (struct table, table, &history->tables) {
        page_json(page,
                  table == history->tables.items[0] ? "{\"name\":" : ",\n{\"name\":", table->name);
        fprintf(page->out, ",\"rows\":%zu,\"columns\":[", table_row_count(table));
        for (size_t column = 0; column < table->columns.count; column++)
            pack_column(page, table, column, &packed);
        fputs("]}", page->out);
    }
    fputs("],\n\"notes\":[", page->out);
    for (const char **note = notes; *note; note++)
        page_json(page, note == notes ? "" : ",", *note);
    fputs("],\n\"packed\":\"", page->out);
    put_deflated(page->out, &packed);
    fputs("\"}</script>\n", page->out);
    VEC_RELEASE(&packed);
}
