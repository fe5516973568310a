/* Tells whether a signal went to our whole process group, or to us alone.
 *
 * The kernel does not say. So an idle process of another name stays in the group with every signal
 * blocked, and we look at what is pending for it. When in doubt, the answer is "to us alone". */
#ifndef RECORD_WITNESS_H
#define RECORD_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

struct witness {
    pid_t pid; /* 0 if there is none */
};

/* It inherits our signal mask. */
void witness_start(struct witness *witness);
/* Both forget what it has seen. */
bool witness_saw(struct witness *witness, int number);
void witness_forget(struct witness *witness);
void witness_stop(struct witness *witness);

#endif
