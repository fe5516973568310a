#ifndef IMPORT_UNSUPPORTED_H
#define IMPORT_UNSUPPORTED_H

#include "base/error.h"

/* For a file that proved to be no recording: gives a better remedy if its name tells of a format
 * that has no published signature. */
void unsupported_explain_by_name(const char *file, struct error *err);

#endif
