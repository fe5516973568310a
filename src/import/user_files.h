/* Files that users write themselves. Errors give the line; the caller names the file and releases
 * `out`, also on failure. */
#ifndef IMPORT_USER_FILES_H
#define IMPORT_USER_FILES_H

#include "base/stream.h"
#include "model/category.h"
#include "model/published.h"

int user_rules_read(struct stream *stream, struct user_rules *out, struct error *err);
int published_read(struct stream *stream, struct published *out, struct error *err);

#endif
