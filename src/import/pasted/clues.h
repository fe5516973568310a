/* What the lines around an OOM message tell of the job. The advice is chosen by these three; their
 * values are those of the table in clues.c. */
#ifndef IMPORT_PASTED_CLUES_H
#define IMPORT_PASTED_CLUES_H

/* Each is static, or NULL while nothing tells. */
struct clues {
    const char *program, *place, *platform;
};

/* Takes what one more line tells. A traceback is given from its innermost frame outward. */
void clues_read(struct clues *clues, const char *line);

#endif
