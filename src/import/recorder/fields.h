/* The fields of a line in the recorder's own text formats, which one space separates. */
#ifndef IMPORT_RECORDER_FIELDS_H
#define IMPORT_RECORDER_FIELDS_H

#include "import/import.h"

/* The rest of a line. The first bad field is latched. */
struct fields {
    char *next;
    bool is_damaged;
};

const char *fields_word(struct fields *fields);
/* NO_VALUE for "-". An address or a threshold past 2^63 keeps its bits. */
int64_t fields_bits(struct fields *fields);
int64_t fields_number(struct fields *fields, int64_t most);
/* The last field, which may hold spaces; NULL if it is empty. */
const char *fields_text(const struct fields *fields, struct log *log);

/* Reads a file's first line: the signature and a version of at most `latest`. `what` is the
 * format's name, for messages. */
int fields_read_version(struct stream *stream, const char *signature, int64_t latest,
                        const char *what, struct error *err);

#endif
