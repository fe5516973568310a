/* The leads to `plan`, as `summary` and `whatif` word them. */
#include "report/plan/plan.h"

static const struct column columns[] = {
    {"changes", NULL, COLUMN_TEXT, 0},
    {"peak_bytes", NULL, COLUMN_BYTES, 0},
    {"saving_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"limit_bytes", NULL, COLUMN_BYTES, HIDE_IF_EMPTY},
    {"fits", NULL, COLUMN_BOOLEAN, HIDE_IF_EMPTY},
    {"changes_training", NULL, COLUMN_BOOLEAN, 0},
    {"evidence", NULL, COLUMN_TEXT, FOR_SCRIPTS},
};

const char *leads_words(const lead_list *leads, struct result *result)
{
    const struct lead *first = leads->items;
    struct text text = {0};

    if (!leads->count)
        return NULL;
    if (first->fits == 0)
        return result_printf(
            result, "No known change fits it in %s on one GPU; %s comes nearest, at %s.",
            SIZE_TEXT(first->limit_bytes), first->changes, SIZE_TEXT(first->peak_bytes));
    if (!known(first->limit_bytes))
        return result_printf(result, "The same training would take less with %s (saves %s).",
                             first->changes, SIZE_TEXT(first->saving_bytes));
    text_printf(&text, "It %s fit in %s with ", known(first->fits) ? "should" : "may",
                SIZE_TEXT(first->limit_bytes));
    VEC_EACH (const struct lead, lead, leads) {
        text_puts(&text, lead == first ? "" : lead == VEC_LAST(leads) ? " or " : "; ");
        text_printf(&text, "%s (%s%s%s)", lead->changes, known(lead->fits) ? "" : "at least ",
                    SIZE_TEXT(lead->peak_bytes),
                    lead->changes_training ? ", changes the training" : "");
    }
    text_puts(&text, ".");
    return result_take(result, &text);
}

void leads_add_table(const lead_list *leads, struct result *result)
{
    struct table *table = result_add_table(result, "leads", "Leads", columns, COUNT_OF(columns));

    table->layout = LAYOUT_NONE;
    VEC_EACH (const struct lead, lead, leads)
        table_put(table, lead->changes, lead->peak_bytes, lead->saving_bytes, lead->limit_bytes,
                  lead->fits, lead->changes_training, "estimated");
}
