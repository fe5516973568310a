/* The one colour of each category and line, in every format. Colours are 0xRRGGBB. */
#ifndef RENDER_PALETTE_H
#define RENDER_PALETTE_H

#include "model/category.h"
#include "result/result.h"

/* Of bytes that are not one category's. */
enum { COLOUR_PLAIN = 0x7a8ca3 };

/* COLOUR_PLAIN unless `name`, which may be NULL, names a category. */
uint32_t palette_named(const struct user_rules *rules, const char *name);
/* Of a column drawn as a series: its category's if it is named CATEGORY_bytes. */
uint32_t palette_column(const struct user_rules *rules, const struct table *table, size_t column);
/* Of the row's category, if it names one. */
uint32_t palette_row(const struct user_rules *rules, const struct table *table, size_t row);

#endif
