/* Out-of-memory messages other than the usual one of PyTorch's allocator. Each is a row of a table,
 * and fits on one line. */
#ifndef IMPORT_PASTED_OOM_FORMS_H
#define IMPORT_PASTED_OOM_FORMS_H

#include "import/pasted/wording.h"
#include "import/pattern.h"

struct oom_form {
    const char *name; /* the message's `form`; NULL if it is not about the GPU's memory */
    const char *pattern;
    struct clues tells;
    const char *refusal; /* without a name: what it is about instead */
};

struct form_place {
    const char *start, *end;
};

void oom_forms_fill_sieve(struct sieve *sieve);
/* The first of the sieve's `rows` that the line has, or NULL. Sets where it stands, and all the
 * figures. */
const struct oom_form *oom_form_find(const char *line, uint64_t rows, struct form_place *span,
                                     int64_t figures[WORDING_FIGURES]);
/* A later line that tells what ggml's failed buffer was for, or that it was had after all. Its name
 * is then the message's new form. NULL if the line tells neither. */
const struct oom_form *oom_sequel_find(const char *line);

#endif
