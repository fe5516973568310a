/* The output folder. The nodes of one job may share it; an earlier job's recording is refused. */
#ifndef RECORD_FOLDER_H
#define RECORD_FOLDER_H

#include "record/session.h"

/* Makes it if need be, and sets `session->folder`. */
int folder_claim(struct session *session, struct error *err);

#endif
