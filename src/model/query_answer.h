/* The rows that a statement of SQL gave. */
#ifndef MODEL_QUERY_ANSWER_H
#define MODEL_QUERY_ANSWER_H

#include "base/intern.h"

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
    VEC(const char *) columns;
    VEC(struct query_cell) cells; /* row by row */
    struct intern strings;
};

#endif
