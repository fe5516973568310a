/* How a field of the description (model/step.h) is known. */
#ifndef MODEL_KNOWN_H
#define MODEL_KNOWN_H

#include <stdint.h>

enum known {
    KNOWN_NOT,
    KNOWN_INFERRED, /* from stacks and sizes */
    KNOWN_RECORDED, /* the job itself said so */
};

/* A number, or a member of an enumeration. Zeroed, it is not known. */
struct fact {
    int64_t value;
    enum known known;
};

/* Fills a gap: a fact that is known already stays as it is. */
static inline void fact_infer(struct fact *fact, int64_t value)
{
    if (!fact->known)
        *fact = (struct fact){value, KNOWN_INFERRED};
}

#endif
