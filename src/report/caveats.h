/* The words for a trace's caveats. */
#ifndef REPORT_CAVEATS_H
#define REPORT_CAVEATS_H

#include "model/digest.h"
#include "model/modules.h"
#include "result/result.h"

/* The result owns the sentence. */
const char *caveat_text(const struct caveat *caveat, struct result *result);
/* What a reader at a terminal can do about it; may be NULL. */
const char *caveat_hint(const struct caveat *caveat);
/* For a short answer: one note on why labels were taken back, if any were. */
void caveats_explain_unknown(const struct digest *digest, struct result *result);
/* The category that it is about; -1 for all. */
int caveat_category(const struct caveat *caveat);

/* Why a trace shows no layers, or not all; NULL for LAYERS_SOUND. */
const char *layers_caveat_text(enum layers_caveat caveat);

#endif
