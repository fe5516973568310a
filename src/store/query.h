/* The user's own SQL, which may only read. */
#ifndef STORE_QUERY_H
#define STORE_QUERY_H

#include "store/store.h"

/* In the order of what can hold what. */
enum query_type { QUERY_NULL, QUERY_INTEGER, QUERY_REAL, QUERY_TEXT };

struct query_cell {
    enum query_type type;
    union {
        int64_t integer;
        double real;
        const char *text; /* a blob is given in hexadecimal */
    };
};

struct query_answer {
    name_list columns;
    VEC(struct query_cell) cells; /* row by row */
    struct intern strings;
};

/* One statement. The caller releases `out` also on failure. */
int store_query(struct store *store, const char *sql, struct query_answer *out, struct error *err);
void query_answer_release(struct query_answer *answer);

#endif
